//! For any two workspaces: `apply`, the patch as real git reads it, and the archive are all exact.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&[u8]; 6] = [b"a", b"a.b", b"two words", b"q\"\\\t\n", "-é ".as_bytes(), b"\xff"];
const LINES: [&str; 7] = ["a\n", "b\n", "c\r\n", "\n", "-- é\n", "\\ x\n", "no end"];

#[derive(Debug, Clone)]
enum Content {
    File(Vec<u8>, bool),
    Link(&'static [u8]),
}

type Files = Vec<(Vec<&'static [u8]>, Content)>;

fn text(lines: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(&LINES), 0..lines).prop_map(|lines| lines.concat().into_bytes())
}

fn files() -> impl Strategy<Value = Files> {
    let bytes = prop_oneof![3 => text(30), 1 => text(1), 1 => prop::collection::vec(any::<u8>(), 0..200)];
    let content = prop_oneof![
        4 => (bytes, any::<bool>()).prop_map(|(bytes, runs)| Content::File(bytes, runs)),
        1 => prop::sample::select(&NAMES).prop_map(Content::Link),
    ];
    prop::collection::vec((prop::collection::vec(prop::sample::select(&NAMES), 1..3), content), 1..12)
}

fn lay_out(fixture: &Fixture, files: &Files) {
    fs::remove_dir_all(&fixture.workspace).unwrap();
    for (at, (names, content)) in files.iter().enumerate() {
        let clashes = |(other, _): &(Vec<_>, _)| other.starts_with(names) || names.starts_with(other);
        if files[..at].iter().any(clashes) {
            continue;
        }
        let path = fixture.workspace.join(OsStr::from_bytes(&names.join(&b'/')));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content {
            Content::Link(target) => symlink(OsStr::from_bytes(target), path).unwrap(),
            Content::File(bytes, runs) => {
                fs::write(&path, bytes).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(if *runs { 0o755 } else { 0o644 })).unwrap();
            }
        }
    }
}

fn check(old: &Files, new: &Files) {
    let fixture = Fixture::new("");
    let [(before, old_tree), (after, new_tree)] = [old, new].map(|files| {
        lay_out(&fixture, files);
        (fixture.take(), fixture.tree())
    });
    assert!(fixture.apply(&after, &before).is_empty());
    assert_eq!(fixture.tree(), old_tree);

    let patch = fixture.patch(&before, &after);
    fs::write(fixture.root.path().join("patch"), &patch).unwrap();
    fixture.sh("umask 022; git apply --allow-empty ../patch");
    assert_eq!(fixture.tree(), new_tree, "{patch}");

    let (mut tar, copy) = (Vec::new(), Fixture::new(""));
    archive::export(&fixture.workspace, &mut tar, u64::MAX).unwrap();
    archive::Staged::read(&tar[..], copy.root.path(), u64::MAX).unwrap().unpack(&copy.workspace).unwrap();
    assert_eq!(copy.tree(), new_tree);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_two_workspaces(old in files(), new in files()) {
        check(&old, &new);
    }

    #[test]
    fn scattered_edits_to_one_text(parts in prop::collection::vec((text(14), text(3), text(3)), 1..6)) {
        let old = parts.iter().flat_map(|(kept, old, _)| [&old[..], kept].concat()).collect();
        let new = parts.iter().flat_map(|(kept, _, new)| [&new[..], kept].concat()).collect();
        let [old, new] = [old, new].map(|bytes| vec![(vec![NAMES[0]], Content::File(bytes, false))]);
        check(&old, &new);
    }
}

#[test]
fn a_patch_is_the_one_that_git_would_write() {
    let fixture = Fixture::new("git init -q; seq 40 > 'a b'; echo x > gone; touch run; git add .");
    let (before, after) = fixture.turn("sed -i '1i top\n12d;30s/$/!/' 'a b'; rm gone; chmod +x run");
    assert_eq!(fixture.patch(&before, &after), fixture.sh("git diff --full-index"));
}
