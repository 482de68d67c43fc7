use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn store_bytes(fixture: &Fixture) -> u64 {
    fixture.sh("cat ../data/store/*.pack | wc -c").trim().parse().unwrap()
}

#[test]
fn changes_cover_nested_repositories_links_and_modes_but_never_dot_git() {
    let fixture = Fixture::new("git init -q; git init -q inner; echo 1 | tee a gone run inner/b; ln -s a link");
    let (before, after) = fixture
        .turn("echo 2 | tee a inner/b new .git/x inner/.git/x; rm gone; chmod +x run; ln -sf new link; mkdir empty");
    assert_eq!(
        fixture.changes(&before, &after),
        ["Modified a", "Deleted gone", "Modified inner/b", "Modified link", "Added new", "Modified run"]
    );
    assert_eq!(fixture.take(), after);
}

#[test]
fn what_is_left_out_is_listed() {
    let settings = SnapshotSettings { max_file_bytes: 40, ..Default::default() };
    let fixture = Fixture::with(
        settings,
        r"printf '\357\273\277build/\r\n*.log\r\n/top\r\n[z-a]\r\n' > .gitignore
          mkdir -p build/deep sub; touch build/deep/a a.log top sub/top sub/b.log sub/keep.log sub/here sub/build
          printf '!keep.log\n/here\n' > sub/.gitignore
          head -c 41 /dev/zero > big; head -c 40 /dev/zero > fits; mkfifo pipe",
    );
    let left_out = fixture.snapshots.left_out(&fixture.take(), &fixture.take(), &[].into()).unwrap();
    let left_out: Vec<_> = left_out.iter().map(|it| format!("{:?} {}", it.reason, it.path)).collect();
    assert_eq!(
        left_out,
        [
            "Ignored a.log",
            "TooLarge big",
            "Ignored build",
            "Special pipe",
            "Ignored sub/b.log",
            "Ignored sub/here",
            "Ignored top"
        ]
    );
}

#[test]
fn a_bottomless_folder_is_left_out() {
    let fixture = Fixture::new(&format!("mkdir -p {}", "d/".repeat(300)));
    let left_out = fixture.snapshots.left_out(&fixture.take(), &fixture.take(), &[].into()).unwrap();
    assert!(matches!(left_out[..], [LeftOut { reason: LeftOutReason::TooDeep, .. }]));
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let fixture = Fixture::new("echo 1 > a; touch -r a ../time; sleep 0.1");
    let (before, after) = fixture.turn("echo 2 > a; touch -r ../time a");
    assert_eq!(fixture.changes(&before, &after), ["Modified a"]);
    let mut last = after;
    for round in 10..40 {
        fs::write(fixture.workspace.join("a"), round.to_string()).unwrap();
        let next = fixture.take();
        assert_ne!(std::mem::replace(&mut last, next.clone()), next);
    }
}

#[test]
fn a_snapshot_stores_only_what_is_new() {
    let fixture = Fixture::new("for n in $(seq 2000); do echo $n > $n; done; sleep 0.1");
    fixture.take();
    let first = store_bytes(&fixture);
    fixture.take();
    assert_eq!(store_bytes(&fixture), first);
    fixture.turn("echo new > 1000a");
    assert!(store_bytes(&fixture) - first < first / 5);
}

#[test]
fn what_a_crash_leaves_is_cleared_away() {
    let fixture = Fixture::new("echo 1 > a");
    let (before, after) =
        fixture.turn("echo 2 > a; cd ../data/store; echo half > 1.partial; ln -s x 2.partial; ln -sf lost.pack latest");
    assert!(!fixture.sh("ls ../data/store").contains("partial"));
    assert!(fixture.patch(&before, &after).ends_with("@@ -1 +1 @@\n-1\n+2\n"));
}

#[test]
fn a_damaged_store_never_reaches_the_workspace() {
    let fixture = Fixture::new("echo precious > a");
    let (before, after) = fixture.turn("echo 2 > a");
    fixture.sh("sed -i s/precious/rotten!!/ ../data/store/*.pack");
    assert_eq!(fixture.snapshots.apply(&after, &before), Err(SnapshotError::Damaged));
    assert_eq!(fixture.sh("cat a"), "2\n");
    assert_eq!(
        fixture.snapshots.left_out(&SnapshotId("../store/latest".into()), &fixture.take(), &[].into()),
        Err(SnapshotError::Damaged)
    );
}

#[test]
fn each_limit_gives_its_error() {
    let usual = SnapshotSettings::default;
    for (settings, error) in [
        (SnapshotSettings { enabled: false, ..usual() }, SnapshotError::Disabled),
        (SnapshotSettings { max_files: 2, ..usual() }, SnapshotError::TooManyFiles(2)),
        (SnapshotSettings { max_store_bytes: 9, ..usual() }, SnapshotError::StoreFull(9)),
        (SnapshotSettings { timeout_seconds: 0, ..usual() }, SnapshotError::TimedOut(0)),
    ] {
        let fixture = Fixture::with(settings, "mkdir d; echo 1 > d/a; seq 9 > d/b");
        assert_eq!(fixture.snapshots.take(), Err(error));
        assert_eq!(fixture.sh("find .. -name '*.pa*'"), "");
    }
    let fixture = Fixture::new("");
    let inside = Snapshots::new(fixture.workspace.join("data"), fixture.workspace.clone(), usual());
    assert_eq!(inside.take(), Err(SnapshotError::StoreInWorkspace));
    fixture.sh("echo data > .gitignore");
    inside.take().unwrap();
}

#[test]
fn a_fork_outlives_its_origin() {
    let (origin, fork) = (Fixture::new("mkdir d empty; echo 1 > d/a; chmod 700 d/a; ln -s d l"), Fixture::new(""));
    let tree = origin.tree();
    let (before, after) = origin.turn("echo 2 > d/a");
    origin.snapshots.fork(&before, &fork.snapshots).unwrap();
    drop(origin);
    assert_eq!((fork.tree(), fork.take()), (tree, before.clone()));
    assert!(fork.apply(&before, &after).is_empty());
    assert_eq!(fork.sh("cat d/a"), "2\n");
}

#[test]
fn a_folder_swapped_for_a_link_leads_nowhere() {
    let fixture = Fixture::new("mkdir d; echo 1 > d/file");
    let (before, after) = fixture.turn("echo 2 | tee d/file d/new; ln -s ../outside swap");
    let at = |name| fixture.workspace.join(name);
    let done = AtomicBool::new(false);
    let mut exported = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for (from, to) in [("d", "aside"), ("swap", "d"), ("d", "swap"), ("aside", "d")] {
                    let _ = fs::rename(at(from), at(to));
                }
            }
        });
        // Each of these may fail, or see half a swap. What matters is where none of them gets to.
        for _ in 0..40 {
            let _ = fixture.snapshots.take();
            let _ = archive::export(&fixture.workspace, &mut exported, u64::MAX);
            let _ = fixture.snapshots.apply(&after, &before);
            let _ = fixture.snapshots.apply(&before, &after);
        }
        done.store(true, Ordering::Relaxed);
    });
    fixture.assert_outside_untouched();
    assert!(!fixture.sh("cat ../data/store/*.pack").contains("SECRET"));
    assert!(!display(&exported).contains("SECRET"));
}
