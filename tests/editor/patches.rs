//! Patches over several files, what counts as having read a file, and the names that models use for things.

use std::{fs, time::Instant};

use super::*;

const PATCH: &str = "*** Begin Patch\n*** Update File: a\n@@\n-1\n+one\n*** Delete File: b\n*** Update File: c\n\
    *** Move to: sub/d\n*** Add File: e\n+5\n*** End Patch";

fn patch(text: &str) -> Part {
    call("file_patch", json!({"patch": text}))
}

#[test]
fn a_patch_over_several_files_is_previewed_made_and_undone_as_one() {
    let rig = Rig::start();
    rig.sh("echo 1 > a; echo 2 > b; echo 3 > c");
    let before = tree(&rig, ".");
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![patch(PATCH)]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    for part in ["-1\n+one\n", "--- a/b\n+++ /dev/null\n", "--- a/c\n+++ b/sub/d\n", "+++ b/e\n"] {
        assert_contains(asked["preview"].str(), part);
    }
    session.approve(&asked, true);
    let turn = stream.turn().ok();

    let expected = ["modified a", "deleted b", "deleted c", "added sub/d", "added e"];
    let describe = |file: &Value| format!("{} {}", file["change"].str(), file["path"].str());
    assert_eq!(Vec::from_iter(turn.results()[0]["result"]["files"].list().iter().map(describe)), expected);
    assert_eq!(rig.sh("cat a sub/d e; ls"), "one\n3\n5\na\ne\nsub");
    assert_eq!(
        changes(&session, &diff_route(&turn)),
        ["modified a", "deleted b", "deleted c", "added e", "added sub/d"]
    );
    revert(&session, &turn).ok();
    assert_eq!(tree(&rig, "."), before);
}

#[test]
fn no_file_changes_if_one_changed_after_the_preview() {
    let rig = Rig::start();
    rig.sh("echo 1 > a; echo 2 > b; echo 3 > c");
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![patch(PATCH)]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    rig.write("b", "mine\n");
    let before = tree(&rig, ".");
    session.approve(&asked, true);
    assert_eq!(stream.turn().ok().results()[0]["outcome"], "not_run");
    assert_eq!(tree(&rig, "."), before);
}

/// The process that has the files is killed once the first of a hundred has been replaced.
#[test]
fn a_patch_that_a_crash_cuts_off_is_whole_or_absent() {
    for is_on_runner in [false, true] {
        let rig = if is_on_runner { Setup::new().runner("") } else { Setup::new().on_server() }.start();
        let parts = String::from_iter((1..=100).map(|number| format!("*** Update File: {number}\n-old\n+new\n")));
        let session = rig.session_with(json!({"on_restart": "continue", "repo_path": null}), script![patch(&parts)]);
        let folder = session.workspace();
        (1..=100).for_each(|number| fs::write(folder.join(number.to_string()), "old\n").unwrap());
        let mut stream = session.start("Go.");
        let turn_id = stream.until("TurnBegin")["turn_id"].clone();
        let began = Instant::now();
        while fs::read(folder.join("1")).unwrap() != b"new\n" {
            assert!(began.elapsed() < PATIENCE, "the patch never began");
        }
        if is_on_runner {
            rig.runner().crash();
        } else {
            rig.server.crash();
        }

        let turn = session.stored_turn(turn_id.str());
        let found = rig.sh(&format!("cd {folder:?}; cat * | uniq; ls -A | wc -l"));
        assert!(["old\n100", "new\n100"].contains(&found.as_str()), "{found}");
        if !is_on_runner {
            turn.ok().results()[0].assert_fits(json!({"outcome": "completed", "is_error": found.starts_with("old")}));
        }
    }
}

#[test]
fn a_read_counts_only_once_the_model_has_its_result() {
    let rig = Rig::start();
    rig.write("a", "theirs\n");
    let blind = reply![read("a"), write("a", "blind\n")];
    let own_work = reply![write("a", "informed\n"), read("a"), write("a", "revised\n")];
    let turn = rig.session(script![blind, own_work]).prompt("Go.").ok();
    let errors = Vec::from_iter(turn.results().iter().map(|result| result["is_error"] == true));
    assert_eq!(errors, [false, true, false, false, false]);
    assert_contains(turn.results()[1]["display_result"].str(), "in the same reply");
    assert_eq!(rig.read("a"), "revised\n");
}

#[test]
fn a_call_with_foreign_names_is_approved_under_ours() {
    let rig = Rig::start();
    rig.write("a", "old\n");
    let edit = call("file_replace", json!({"file_path": "a", "old_string": "old", "new_string": "new"}));
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![edit]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    assert_eq!(asked["tool_call"]["arguments"], json!({"path": "a", "old": "old", "new": "new"}));
    session.approve(&asked, true);
    stream.turn().ok();
    assert_eq!(rig.read("a"), "new\n");
}

#[test]
fn a_workspace_that_is_named_through_a_link_takes_paths_under_that_name() {
    let rig = Setup::new().on_server().start();
    rig.sh("ln -s \"$PWD\" ../alias; echo secret > ../beside");
    let alias = rig.folder().join("alias");
    let under = |path: &str| format!("{}/{path}", alias.display());
    let script = script![write(&under("a"), "mine\n"), read(&under("../beside"))];
    rig.session_with(json!({"repo_path": alias}), script).prompt("Go.").ok();
    assert_eq!(rig.read("a"), "mine\n");
    assert_contains(rig.model.last().news(), "outside the workspace");
}
