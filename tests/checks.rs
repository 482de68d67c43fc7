//! `checks`, through the real binary. The session crate tests when they run, at every cut of the journal.

use crate::harness::*;

const TEST: &str = "grep -q right a || { echo WRONG''-VALUE >&2; exit 1; }";

fn before_end(command: &str) -> Value {
    json!({"checks": [{"when": "before_end", "command": command}]})
}

fn with(mut options: Value, more: Value) -> Value {
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options
}

fn write(content: &str) -> Part {
    call("file_write", json!({"path": "a", "content": content}))
}

/// Of each check, whether it is the root agent's, and its time.
fn checks(turn: &Turn) -> Vec<(bool, &str)> {
    let opened = turn.all("ToolCallOpened").into_iter();
    opened.filter_map(|event| Some((event["agent_id"] == "", event["check"].as_str()?))).collect()
}

#[test]
fn the_model_reads_a_failure_and_mends_it_on_every_api() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let more = json!({"model": format!("{provider}/m"), "repo_path": null, "fatal_tools": ["bash_run"]});
        let replies =
            script![write("wrong"), reply![thinking("Hm."), r#"{"try": 1}"#], write("right"), r#"{"try": 2}"#];
        let (asked, session) = (rig.model.count(), rig.session_with(with(before_end(TEST), more), replies));
        let turn = session.prompt_with(json!({"prompt": "Go.", "output_schema": {"type": "object"}})).ok();
        assert_contains(rig.model.request(asked).system(), "grep -q right a");
        assert_contains(rig.model.request(asked + 2).news(), "WRONG-VALUE");
        assert_eq!((checks(&turn), &turn.end["output"]), (vec![(true, "before_end"); 2], &json!({"try": 2})));
        assert!(checks(&session.prompt("Change nothing.").ok()).is_empty());
    }
}

#[test]
fn three_failed_rounds_block_a_turn_and_a_resume_still_has_to_pass() {
    let rig = Rig::start();
    let replies = script![call("subagent", json!({"goal": "Write."})), bash("echo wrong > a")];
    let session = rig.session_with(before_end(TEST), replies);
    assert_eq!(checks(&session.prompt("Go.").blocked("checks_failed")), [(true, "before_end"); 3]);
    assert_eq!(checks(&session.resume().blocked("checks_failed")).len(), 3);
    rig.write("a", "right");
    assert_eq!(checks(&session.resume().ok()).len(), 1);
}

#[test]
fn a_check_needs_no_approval_and_follows_only_edits_that_were_made() {
    let rig = Rig::start();
    let options = json!({"approval_policy": "interactive", "checks": [{"when": "AFTER_EDIT", "command": TEST}]});
    let miss = call("file_replace", json!({"path": "none", "old": "x", "new": "y"}));
    let session = rig.session_with(options, script![call("subagent", json!({"goal": "Write."})), miss, write("wrong")]);
    let stream = session.start("Go.");
    for event in stream.take_while(|event| !is_ending(event)).filter(|event| event["type"] == "ApprovalRequest") {
        assert_ne!(event["tool_call"]["tool_name"], "bash_run");
        session.approve(&event, true);
    }
    assert_eq!(checks(&session.stored_turn("turn_1").ok()), [(false, "after_edit")]);
    assert_contains(rig.model.request(3).news(), "WRONG-VALUE");
}

#[test]
fn a_limit_never_turns_a_check_that_did_not_pass_into_completed() {
    let rig = Rig::start();
    let run = |options: Value| rig.session_with(options, script![bash("true")]).prompt("Go.");
    run(with(before_end("false"), json!({"max_steps": 2}))).blocked("max_steps");
    run(with(before_end("true"), json!({"max_steps": 2}))).ok();
    run(with(before_end("sleep 60"), json!({"budget": {"seconds": 2}}))).blocked("budget");
    run(json!({"checks": [{"when": "before_end", "command": "sleep 60", "timeout": 1}]})).blocked("checks_failed");
}

#[test]
fn what_a_steer_or_a_background_task_changes_during_a_check_is_checked_too() {
    let rig = Rig::start();
    let slow = "grep -q right a; passed=$?; echo > began; until test -e go; do sleep 0.05; done; exit $passed";
    let spoil = "until test -e began; do sleep 0.05; done; echo wrong > a";
    let task = call("bash_run", json!({"command": spoil, "run_in_background": true}));
    let session = rig.session_with(before_end(slow), script![write("right"), task]);
    let mut stream = session.start("Go.");
    stream.until("TaskEnded");
    rig.write("go", "");
    stream.turn().blocked("checks_failed");

    rig.sh("rm a go began");
    let session = rig.session_with(before_end(slow), script![write("right"), "Done.", write("wrong")]);
    let stream = session.start("Go.");
    rig.written("began");
    let steer = json!({"prompt": "Spoil it.", "if_busy": "steer"});
    session.with("prefer", "respond-async").post("/prompt", steer).expect(202);
    rig.write("go", "");
    stream.turn().blocked("checks_failed");
}

/// Kills the server in the middle of a check, which then fails once and passes from then on.
fn crash_in_a_check(rig: &Rig) -> Session {
    let command = "echo began; until test -e go; do sleep 0.05; done; test -e again || ! touch again";
    let options = with(before_end(command), json!({"on_restart": "continue", "repo_path": null}));
    let session = rig.session_with(options, script![write("a")]);
    session.start("Go.").until("ToolOutputDelta");
    rig.server.crash();
    session.events("?after=0").find(|event| event["type"] == "TurnContinued" || is_ending(event));
    std::fs::write(session.workspace().join("go"), "").unwrap();
    session
}

#[test]
fn a_check_on_a_runner_goes_on_through_a_crash() {
    let rig = Setup::new().runner("").start();
    let turn = crash_in_a_check(&rig).stored_turn("turn_1").ok();
    assert_eq!((checks(&turn).len(), turn.effects["state"].str()), (2, "tool_completed"));
}

#[test]
fn a_check_that_is_lost_with_its_server_ends_the_turn_and_a_resume_runs_it_again() {
    let rig = Setup::new().on_server().start();
    let session = crash_in_a_check(&rig);
    session.stored_turn("turn_1").failed("interrupted");
    assert_eq!(checks(&session.resume().ok()).len(), 2);
}

#[test]
fn the_options_are_bounded_shown_and_patched_between_turns() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script!["Plain.", reply![&gate, "Waited."]]);
    let check = json!({"when": "before_end", "command": "true"});
    for (wrong, status, field) in [
        (json!({"checks": vec![&check; 17]}), 413, "checks"),
        (before_end(&"x".repeat(9000)), 413, "checks[0].command"),
        (before_end(" "), 422, "checks[0].command"),
        (json!({"checks": [with(check.clone(), json!({"timeout": 0}))]}), 422, "checks[0].timeout"),
        (json!({"checks": [with(check.clone(), json!({"when": "later"}))]}), 422, "before_end"),
    ] {
        assert_contains(rig.server.post("/sessions", wrong.clone()).refused(status), field);
        assert_contains(session.patch(wrong).refused(status), field);
    }
    let taken = rig.server.create(json!({"blocked_tools": ["bash*"], "client_tools": [{"name": "ask_user"}]}));
    assert_contains(taken.patch(before_end("true")).refused(422), "blocked_tools");
    assert_contains(taken.patch(json!({"ask_user": true})).refused(422), "client_tools");

    let offered = || ["ask_user", "web_fetch"].map(|tool| rig.model.last().tools().contains(&tool));
    session.prompt("Go.").ok();
    assert_eq!(offered(), [false; 2]);
    let options = json!({"checks": [check], "ask_user": true, "web_fetch": true});
    session.patch(options.clone()).ok().assert_fits(options);
    let mut stream = session.start("Go.");
    stream.until("TurnStatusDelta");
    session.patch(json!({"checks": []})).refused(409);
    gate.open();
    stream.turn().ok();
    assert_eq!(offered(), [true; 2]);
}
