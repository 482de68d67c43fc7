//! Putting back what one turn changed.

use super::*;

#[test]
fn every_kind_of_change_is_put_back_and_the_commands_are_named() {
    let rig = Rig::start();
    rig.sh(&format!("{ASSORTMENT}; mkdir empty; chmod 600 crlf"));
    let (before, session) = (tree(&rig, "."), rig.session(script![]));
    rig.model.script(script![read("run.sh"), write("note", "x"), bash(format!("{UPHEAVAL}; rmdir empty; mkdir void"))]);
    let turn = session.prompt("Tidy up.").ok();
    let mut events = session.events("");

    let not_undone = json!([{"tool_name": "bash_run", "kind": "exec", "state": "completed", "turn_id": turn.id}]);
    revert(&session, &turn).ok().assert_fits(json!({"not_undone": not_undone, "skipped": []}));
    assert_eq!(tree(&rig, "."), before);
    events.until("TurnReverted").assert_fits(json!({"turn_id": turn.id, "not_undone": not_undone}));
    events.until("FilesRestored").assert_fits(json!({"error": null}));

    revert(&session, &turn).ok();
    assert_eq!(tree(&rig, "."), before);
    session.prompt("And?").ok();
    assert_contains(rig.model.last().news(), "reverted");
}

#[test]
fn later_work_is_never_overwritten() {
    let rig = Rig::start();
    for (later_work, named) in [
        ("echo mine > added", "added"),
        ("echo mine > changed", "changed"),
        ("rm changed", "changed"),
        ("echo mine > deleted", "deleted"),
        ("mkdir deleted; echo mine > deleted/file", "deleted"),
        ("rm changed; ln -s ../outside changed", "changed"),
    ] {
        rig.sh("rm -rf ./*; echo old > changed; echo old > deleted; echo new > ../outside");
        let session = rig.session(script![]);
        let turn = turn_that_runs(&rig, &session, "echo new > added; echo new > changed; rm deleted");
        rig.sh(later_work);
        let (files, journal) = (tree(&rig, "."), session.journal());
        assert!(revert(&session, &turn).refused(409).ends_with(&format!(": {named}")), "{later_work}");
        assert_eq!((tree(&rig, "."), session.journal()), (files, journal));
    }
}

#[test]
fn a_new_folder_stays_if_someone_has_put_a_file_in_it() {
    let rig = Rig::start();
    let session = rig.session(script![write("new/deep/agents", "x")]);
    let turn = session.prompt("Go.").ok();
    rig.write("new/mine", "y");
    assert_eq!(revert(&session, &turn).ok()["not_undone"], json!([]));
    assert_eq!(rig.sh("find ."), ".\n./new\n./new/mine");
}

#[test]
fn a_file_that_was_ignored_before_the_turn_is_not_taken_for_new() {
    let rig = Rig::start();
    rig.sh("printf 'data\\n.env\\n' > .gitignore; mkdir data; echo precious > data/db; echo secret > .env");
    let (before, session) = (tree(&rig, "."), rig.session(script![]));
    revert(&session, &turn_that_runs(&rig, &session, "rm .gitignore")).ok();
    assert_eq!(tree(&rig, "."), before);
}

#[test]
fn turns_that_share_a_file_are_reverted_newest_first() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let turns = ["echo 1 > n", "echo 2 > n", "echo 3 > other"].map(|command| turn_that_runs(&rig, &session, command));
    revert(&session, &turns[0]).refused(409);
    revert(&session, &turns[1]).ok();
    assert_eq!(rig.read("n"), "1\n");
    revert(&session, &turns[0]).ok();
    assert_eq!(rig.sh("ls"), "other");
}

#[test]
fn nothing_is_undone_while_a_turn_runs() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let checkpoint = session.post("/checkpoints", json!({})).ok();
    let turn = turn_that_runs(&rig, &session, "echo 1 > n");
    rig.model.script(script![reply!["a", &Gate::new()]]);
    session.start("Go.").until("StreamDelta");
    let restore = format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str());
    for route in [&format!("/turns/{}/revert", turn.id), &restore, "/checkpoints", "/fork"] {
        assert_eq!(session.post(route, json!({})).expect(409)["code"], "turn_in_progress");
    }
    assert!(rig.exists("n"));
}

#[test]
fn a_revert_that_a_crash_cut_short_is_finished() {
    const FILES: u32 = 1500;
    let rig = Rig::start();
    let fill = |text| format!("for n in $(seq {FILES}); do echo {text} > $n; done");
    rig.sh(&fill("old"));
    let (before, session) = (tree(&rig, "."), rig.session(script![]));
    let turn = turn_that_runs(&rig, &session, &fill("new"));
    let route = session.path(&format!("/turns/{}/revert", turn.id));
    std::thread::scope(|scope| {
        let request = scope.spawn(|| session.client.try_send("POST", &route, "").map(drop));
        // Polling with pauses would let the revert finish.
        while rig.read("1") != "old\n" && !request.is_finished() {}
        rig.server.kill();
    });
    assert_eq!(rig.read("999"), "new\n", "the crash came half-way");
    rig.write("998", "typed while the server was down");

    rig.server.start();
    session.events("?after=0").until("FilesRestored").assert_fits(json!({"skipped": ["998"], "error": null}));
    assert_eq!(rig.read("998"), "typed while the server was down");
    rig.write("998", "old\n");
    let after = tree(&rig, ".");
    assert_eq!(after.lines().filter(|line| !before.contains(line)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(after.len(), before.len());
}

#[test]
fn an_undo_keeps_what_a_client_saved_during_the_turn() {
    let rig = Rig::start();
    for by_restore in [false, true] {
        let gate = Gate::new();
        rig.sh("rm -f *; echo old > mine");
        let session = rig.session(script![write("theirs", "agent"), reply![&gate, "Done."]]);
        let checkpoint = session.post("/checkpoints", json!({})).ok()["checkpoint_id"].clone();
        let mut stream = session.start("Go.");
        stream.until("ToolResultDelta");
        for path in ["./mine", "notes"] {
            session.send("PUT", &format!("/files/content?path={path}"), "typed").ok();
        }
        gate.open();
        let turn = stream.turn().ok();
        let undone = match by_restore {
            true => session.post(&format!("/checkpoints/{}/restore", checkpoint.str()), json!({"files": true})),
            false => revert(&session, &turn),
        };
        assert_eq!(undone.ok()["skipped"], json!(["mine", "notes"]));
        assert_eq!(rig.sh("grep . *"), "mine:typed\nnotes:typed");
    }
}

#[test]
fn an_edit_that_no_snapshot_holds_is_named() {
    let rig = Rig::start();
    rig.sh("printf '.env\\nlib/\\n' > .gitignore; touch .env; mkdir lib");
    let session = rig.session(script![write("lib/a.py", "new")]);
    let turn = session.prompt("Go.").ok();
    let left_out = json!({"left_out": [{"path": "lib", "edited": true}, {"path": ".env", "edited": false}]});
    for reply in [session.get("/diff"), session.get(&diff_route(&turn)), revert(&session, &turn)] {
        reply.ok().assert_fits(left_out.clone());
    }
    for route in ["/checkpoints", "/fork"] {
        session.post(route, json!({})).ok().assert_fits(json!({"left_out": [{"path": ".env"}, {"path": "lib"}]}));
    }
}
