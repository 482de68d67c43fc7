use tar::{Builder, EntryType, Header};

use super::*;
use crate::archive::{ArchiveError, Imported, Staged, export};

const LIMIT: u64 = 1024 * 1024;

/// An entry's type, its name, and its content or link target.
type Member<'a> = (EntryType, &'a str, &'a str);

/// A tar that starts with a harmless file, with names that `Builder` would not allow.
fn tar_of(members: &[Member]) -> Vec<u8> {
    let mut tar = Builder::new(Vec::new());
    for &(kind, name, content) in [&[(EntryType::Regular, "first", "1")], members].concat().iter() {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let (target, body) = if is_link { (content, "") } else { ("", content) };
        header.set_link_name_literal(target).unwrap();
        header.set_size(body.len() as u64);
        header.set_cksum();
        tar.append(&header, body.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

fn import_into(fixture: &Fixture, tar: &[u8]) -> Result<Imported, ArchiveError> {
    Staged::read(tar, &fixture.root.path().join("staging"), LIMIT)?.unpack(&fixture.workspace)
}

fn made_by(script: &str) -> Vec<u8> {
    let fixture = Fixture::new(&format!("({script}) > ../made"));
    fs::read(fixture.root.path().join("made")).unwrap()
}

#[test]
fn real_tar_reads_ours_and_we_read_its() {
    let long = "n".repeat(150);
    let origin = Fixture::new(&format!(
        "mkdir -p .git empty d/{long}; echo 1 > d/{long}/{long}; echo 2 > .git/a; chmod 750 .git/a
         ln .git/a hard; ln -s /absent link; ln -s ./d/{long} far; ln -s ./d/ near; touch -t 200102030405 hard"
    ));
    for options in ["", "--format=posix", "--gzip"] {
        origin.sh(&format!("tar {options} -cf ../theirs ."));
        let copy = Fixture::new("");
        let imported = import_into(&copy, &fs::read(origin.root.path().join("theirs")).unwrap()).unwrap();
        assert_eq!(imported, Imported { files: 3, folders: 4, symlinks: 3, bytes: 6 });
        assert_eq!(copy.tree(), origin.tree());
        assert_eq!(copy.sh("date -r hard +%Y"), "2001\n");
    }
    let copy = Fixture::new("");
    export(&origin.workspace, fs::File::create(copy.root.path().join("ours")).unwrap(), LIMIT).unwrap();
    copy.sh("tar -xpf ../ours");
    assert_eq!(copy.tree(), origin.tree());
}

#[test]
fn git_archive_is_read() {
    let tar =
        made_by("git init -q; touch a; git add a; git -c user.name=a -c user.email=a commit -qm a; git archive HEAD");
    assert_eq!(import_into(&Fixture::new(""), &tar).unwrap().files, 1);
}

#[test]
fn a_refused_import_changes_nothing() {
    use EntryType::{Char, Directory, Fifo, GNULongName, Link, Regular, Symlink};
    let fixture = Fixture::new("ln -s ../outside door; mkdir folder");
    let absolute = fixture.root.path().join("outside/new");
    let whole = tar_of(&[(Regular, "a", &"x".repeat(2000))]);
    let gzipped = made_by("seq 999 > a; tar -cz a");
    let cases = [
        (tar_of(&[(Regular, "../outside/new", "")]), "outside the workspace"),
        (tar_of(&[(Regular, absolute.to_str().unwrap(), "")]), "outside the workspace"),
        (tar_of(&[(Symlink, "l", "../outside"), (Regular, "l/new", "")]), "in another"),
        (tar_of(&[(Directory, "l", ""), (Symlink, "l", "../outside")]), "in another"),
        (tar_of(&[(Regular, "door/new", "")]), "link in the workspace"),
        (tar_of(&[(Regular, "folder", "")]), "folder in the workspace"),
        (tar_of(&[(Link, "l", "../outside/file")]), "outside the workspace"),
        (tar_of(&[(Link, "l", "door/file")]), "no earlier file"),
        (tar_of(&[(Char, "device", "")]), "not a file, folder or link"),
        (tar_of(&[(Fifo, "pipe", "")]), "not a file, folder or link"),
        (tar_of(&[(Regular, ".", "")]), "not a name"),
        (tar_of(&[(GNULongName, "x", &"n".repeat(300)), (Regular, "a", "")]), "not a name"),
        (tar_of(&[(GNULongName, "x", &"n/".repeat(300)), (Regular, "a", "")]), "too deeply"),
        (tar_of(&[(GNULongName, "x", &"n".repeat(99_000)), (Regular, "a", "")]), "bytes of headers"),
        (made_by("truncate -s 9M a; tar -cS a"), "sparse"),
        (made_by("truncate -s 9M a; tar --format=posix -cS a"), "sparse"),
        (made_by("head -c 2000000 /dev/zero > a; tar -cz a"), "over a limit"),
        (made_by("head -c 400000 /dev/zero > a; ln a b; ln a c; tar -c a b c"), "over a limit"),
        (whole[..1024].to_vec(), "not a whole tar"),
        (whole[..2000].to_vec(), "not a whole tar"),
        (gzipped[..gzipped.len() - 4].to_vec(), "not a whole tar"),
        ([&whole[..], &whole].concat(), "not a whole tar"),
        (Vec::new(), "not a whole tar"),
        (b"PK\x03\x04 and more".to_vec(), "is zip"),
    ];
    let tree = fixture.tree();
    for (tar, wanted) in cases {
        let refusal = import_into(&fixture, &tar).unwrap_err().to_string();
        assert!(refusal.contains(wanted), "{wanted}: {refusal}");
        assert_eq!(fixture.tree(), tree);
    }
    fixture.assert_outside_untouched();
    assert_eq!(fixture.sh("ls -A ../staging"), "");
}

#[test]
fn an_import_replaces_links_and_drops_setuid() {
    let fixture = Fixture::new("ln -s ../outside/file soft; ln ../outside/file hard; echo mine > kept");
    import_into(&fixture, &tar_of(&[(EntryType::Regular, "soft", "2"), (EntryType::Regular, "hard", "3")])).unwrap();
    assert_eq!(fixture.sh("cat soft hard kept"), "23mine\n");
    assert_eq!(fixture.tree()[Path::new("soft")], "100755 2");
    fixture.assert_outside_untouched();
}

#[test]
fn an_export_over_the_limit_writes_nothing() {
    let fixture = Fixture::new("seq 999 > a");
    let (mut whole, mut refused) = (Vec::new(), Vec::new());
    export(&fixture.workspace, &mut whole, LIMIT).unwrap();
    export(&fixture.workspace, std::io::sink(), whole.len() as u64).unwrap();
    let result = export(&fixture.workspace, &mut refused, whole.len() as u64 - 1);
    assert!(matches!(result, Err(ArchiveError::TooLarge)) && refused.is_empty());
}
