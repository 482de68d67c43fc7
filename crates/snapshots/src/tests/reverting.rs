use super::*;

#[test]
fn a_revert_puts_back_bytes_modes_and_folders() {
    let fixture = Fixture::new(
        r"echo '* text eol=lf' > .gitattributes; printf 'a\r\n' | tee crlf key private; chmod 600 key private
          mkdir -p empty old/deep; touch old/deep/a",
    );
    let tree = fixture.tree();
    let (before, after) =
        fixture.turn("echo b | tee crlf private empty/a; rm -r key old; mkdir -p new/deep; touch new/deep/a");
    assert!(fixture.apply(&after, &before).is_empty());
    assert_eq!(fixture.tree(), tree);
}

#[test]
fn later_work_is_never_overwritten() {
    // The workspace at first, the turn, the later work, and the paths in conflict.
    let cases: [(_, _, _, &[&str]); 9] = [
        ("echo 1 > a", "echo 2 > a", "echo 3 > a", &["a"]),
        ("echo 1 > a", "echo 2 > a", "rm a", &["a"]),
        ("echo 1 > a", "echo 2 > a", "chmod +x a", &["a"]),
        ("", "mkdir d; echo 2 > d/a", "seq 99 >> d/a", &["d/a"]),
        ("echo 1 > a", "rm a", "mkdir a; touch a/mine", &["a"]),
        ("echo 1 > a", "rm a", "mkfifo a", &["a"]),
        ("mkdir d; echo 1 > d/a", "rm -r d", "touch d", &["d/a"]),
        ("mkdir d; echo 1 > d/a", "rm -r d", "ln -s ../outside d", &["d/a"]),
        ("mkdir d .git; echo 1 > d/a", "rm -r d", "ln -s .git d", &["d/a"]),
    ];
    for (first, turn, later, conflicts) in cases {
        let fixture = Fixture::new(first);
        let (before, after) = fixture.turn(turn);
        fixture.sh(later);
        let tree = fixture.tree();
        assert_eq!(fixture.apply(&after, &before), conflicts, "{later}");
        assert_eq!(fixture.tree(), tree, "{later}");
        fixture.assert_outside_untouched();
    }
}

#[test]
fn a_folder_with_later_files_in_it_stays() {
    let fixture = Fixture::new("touch a");
    let (before, after) = fixture.turn("rm a; mkdir a b; touch a/turn b/turn");
    fixture.sh("touch a/mine b/mine");
    assert_eq!(fixture.apply(&after, &before), ["a"]);
    assert_eq!(fixture.sh("echo */*"), "a/mine b/mine\n");
}

#[test]
fn a_file_that_enters_or_leaves_the_snapshot_is_not_touched() {
    let settings = SnapshotSettings { max_file_bytes: 20, ..Default::default() };
    let fixture =
        Fixture::with(settings, "echo was > .gitignore; mkdir was now; touch was/a now/a grows; seq 99 > shrinks");
    let (before, after) = fixture.turn("echo now > .gitignore; seq 99 > grows; echo 1 > shrinks");
    assert_eq!(fixture.changes(&before, &after), ["Modified .gitignore"]);
    assert!(fixture.apply(&after, &before).is_empty());
    assert_eq!(fixture.sh("ls */a; cat shrinks; tail -n 1 grows"), "now/a\nwas/a\n1\n99\n");
}

#[test]
fn a_second_run_finishes_one_that_was_cut_short() {
    // What the revert does, step by step, with the half-written files that a crash would leave.
    let steps = [
        "true",
        "rm was_file/b",
        "rm was_folder",
        "rmdir was_file",
        "mkdir was_folder",
        "echo half > .candor-partial",
        "rm .candor-partial; echo 1 > a",
        "touch was_file; echo half > was_folder/.candor-partial",
    ];
    for done in 1..=steps.len() {
        let fixture = Fixture::new("echo 1 > a; mkdir was_folder; touch was_file was_folder/b");
        let tree = fixture.tree();
        let (before, after) = fixture.turn("echo 2 > a; rm -r was_*; mkdir was_file; touch was_folder was_file/b");
        fixture.sh(&steps[..done].join("; "));
        assert!(fixture.apply(&after, &before).is_empty());
        assert_eq!(fixture.tree(), tree, "after {done} steps");
    }
}

#[test]
fn a_revert_does_not_write_through_a_hard_link() {
    let fixture = Fixture::new("echo 1 > a");
    let (before, after) = fixture.turn("ln -f ../outside/file a");
    assert!(fixture.apply(&after, &before).is_empty());
    fixture.assert_outside_untouched();
}
