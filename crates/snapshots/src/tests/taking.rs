use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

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
fn a_pattern_that_is_too_complex_leaves_the_others_in_force() {
    let nested = |depth| format!("{}c{}", "{a,b".repeat(depth), "}".repeat(depth));
    for pattern in [nested(99), nested(20_000), "*a".repeat(60_000)] {
        let fixture = Fixture::new("touch .env kept");
        fs::write(fixture.workspace.join(".gitignore"), format!("{pattern}\n.env\n")).unwrap();
        let left_out = fixture.snapshots.left_out_of(&fixture.take()).unwrap();
        assert_eq!(Vec::from_iter(left_out.iter().map(|it| &it.path)), [".env"], "{pattern:.20}");
    }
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
    let first = fixture.store_bytes();
    fixture.take();
    assert_eq!(fixture.store_bytes(), first);
    fixture.turn("echo new > 1000a");
    assert!(fixture.store_bytes() - first < first / 5);
}

#[test]
fn what_a_crash_leaves_is_cleared_away() {
    let fixture = Fixture::new("echo 1 > a");
    let (before, after) =
        fixture.turn("echo 2 > a; cd ../data/store; echo half > 1.partial; ln -s x 2.partial; echo half >> stamps");
    assert!(!fixture.sh("ls ../data/store").contains("partial"));
    assert!(fixture.patch(&before, &after).ends_with("@@ -1 +1 @@\n-1\n+2\n"));
}

#[test]
fn a_damaged_store_never_reaches_the_workspace() {
    let fixture = Fixture::new("echo precious > a");
    let (before, after) = fixture.turn("echo 2 > a");
    fixture.sh("sed -i s/precious/rotten!!/ ../data/store/*.objects");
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
        assert_eq!(fixture.sh("find .. -name '*.partial' -o -name '*.objects' -o -name '*.retired'"), "");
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
    assert!(!fixture.sh("cat ../data/store/*.objects").contains("SECRET"));
    assert!(!display(&exported).contains("SECRET"));
}

#[test]
fn a_scan_that_builds_on_the_last_agrees_with_a_fresh_one() {
    let fixture = Fixture::new("mkdir -p a/b/c wide; echo 1 | tee a/f a/b/f a/b/c/f; cd wide; seq 1200 | xargs touch");
    for (round, script) in [
        "echo 2 > a/b/c/f",
        "echo 2 > wide/999",
        "touch a/b/new wide/5a",
        "echo f > a/.gitignore",
        "echo c > a/.gitignore",
        "rm a/.gitignore",
        "chmod 700 a/b/c",
        "mv a/b a/x; mkdir a/b",
        "rmdir a/b; ln -s x a/b",
        "rm a/f; mkdir a/f; rm wide/7*",
        "mkdir a/x/.git",
    ]
    .into_iter()
    .enumerate()
    {
        // Only stamps that have settled are built on.
        fixture.sh("sleep 0.07");
        let (before, after) = fixture.turn(script);
        let store = fixture.root.path().join(round.to_string());
        let fresh = Snapshots::new(store, fixture.workspace.clone(), SnapshotSettings::default());
        assert_eq!(after, fresh.take().unwrap(), "{script}");
        assert_ne!(after, before, "{script}");
    }
}

#[test]
fn a_content_is_stored_once_and_compressed() {
    let fixture =
        Fixture::new("for n in a b; do head -c 100000 /dev/urandom > ../$n; done; yes | head -c 900000 > text");
    for name in ["a", "b"].repeat(4) {
        fixture.turn(&format!("cp ../{name} asset; cp asset copy-of-{name}"));
    }
    assert!((200_000..220_000).contains(&fixture.store_bytes()), "{}", fixture.store_bytes());
}

#[test]
fn a_comparison_with_now_stores_nothing() {
    let fixture = Fixture::new("mkdir d; echo 1 | tee d/a gone");
    let (before, store) = (fixture.take(), || fixture.sh("find ../data -printf '%p %s %T@\\n' | sort"));
    fixture.sh("echo 2 | tee d/a brief; rm gone");
    let stored = store();
    let Comparison { files, mut patch, .. } = fixture.snapshots.compare(&before, None, &[].into()).unwrap();
    assert_eq!(files.iter().map(|file| &file.path).collect::<Vec<_>>(), ["brief", "d/a", "gone"]);
    fixture.sh("rm brief");
    let text = std::io::read_to_string(&mut patch).unwrap();
    assert!(text.contains("-1\n+2\n") && text.contains("a/gone") && !text.contains("brief"), "{text}");
    assert_eq!(store(), stored);

    fixture.sh("rm -r ../data");
    assert_eq!(fixture.snapshots.compare(&before, None, &[].into()).err(), Some(SnapshotError::Damaged));
    assert!(!fixture.root.path().join("data").exists());
}

#[test]
fn a_scan_that_is_stopped_leaves_nothing() {
    let fixture = Fixture::new("for n in $(seq 50); do echo $n > $n; done");
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let stop = Stop::when(move || asked.fetch_add(1, Ordering::Relaxed) >= 20);
    assert_eq!(fixture.snapshots.clone().until(stop).take(), Err(SnapshotError::Stopped));
    assert_eq!(fixture.sh("find ../data -type f"), "");
}

#[test]
fn a_damaged_listing_does_not_spoil_later_snapshots() {
    let fixture = Fixture::new("echo 1 | tee listed other; sleep 0.07");
    fixture.take();
    fixture.sh("sed -i s/listed/rotten/ ../data/store/*.objects; echo 2 > other");
    let (before, after) = fixture.turn("rm listed");
    assert!(fixture.patch(&before, &after).ends_with("-1\n"));
}
