//! A failure at each point of a turn: one `Error`, true effects, and a session that takes the next prompt.

use std::fs;

use super::long_command;
use crate::harness::*;

/// Runs the script to its failure with no retries, and proves that the session then goes on.
#[track_caller]
fn check(script: Vec<Reply>, code: &str, state: &str, retry: &str) -> (Rig, Turn) {
    let rig = Setup::new().toml("retry.max_attempts = 1").start();
    let session = rig.session(script);
    let turn = session.prompt("Go.").failed(code).with_effects(state, retry);
    assert_eq!(turn.end["origin"]["stage"], "run_model");
    session.prompt("Again.").ok();
    (rig, turn)
}

#[test]
fn before_any_model_event() {
    let (_, turn) = check(script![Http::error(401)], "provider_auth", "none", "safe");
    assert_eq!(turn.text(), "");
    turn.end["provider"].assert_fits(json!({"status": 401, "attempts": 1}));
    turn.effects.assert_fits(json!({"still_running": false, "calls": []}));
}

#[test]
fn after_text() {
    let (rig, turn) =
        check(script![reply!["Half a", CUT]], "provider_unavailable", "assistant_output", "repeats_output");
    assert_eq!(turn.text(), "Half a");
    assert_contains(rig.model.last().text(), "Half a");
}

#[test]
fn after_thinking() {
    check(script![reply![thinking("Hm."), CUT]], "provider_unavailable", "assistant_output", "repeats_output");
}

#[test]
fn after_a_call_that_never_ran() {
    let script = script![reply![bash("touch ran"), CUT]];
    let (rig, _) = check(script, "provider_unavailable", "tool_call_emitted", "repeats_output");
    assert!(!rig.exists("ran"));
}

#[test]
fn after_a_read() {
    let script = script![call("glob_files", json!({"pattern": "*"})), Http::error(503)];
    check(script, "provider_unavailable", "tool_completed", "repeats_output");
}

#[test]
fn after_a_write() {
    let script = script![call("file_write", json!({"path": "a", "content": "x"})), Http::error(402)];
    check(script, "provider_quota", "tool_completed", "unsafe");
}

#[test]
fn after_a_command_that_failed() {
    check(script![bash("exit 1"), Http::error(400)], "provider_rejected", "tool_completed", "unsafe");
}

#[test]
fn while_a_background_task_runs() {
    let task = call("bash_run", json!({"command": "sleep 600", "run_in_background": true}));
    let (_, turn) = check(script![task, Http::error(401)], "provider_auth", "tool_started", "unsafe");
    assert_eq!(turn.effects["still_running"], true);
}

#[test]
fn a_long_list_of_calls_keeps_those_in_doubt() {
    let reads: Vec<_> = (0..110).map(|n| call("glob_files", json!({"pattern": format!("{n}*")}))).collect();
    let cut_off = call("bash_run", json!({"command": "sleep 600", "timeout": 1}));
    let (rig, turn) = check(script![reads, cut_off, Http::error(401)], "provider_auth", "unknown", "unsafe");
    turn.effects["calls"][0].assert_fits(json!({"tool_name": "bash_run", "state": "unknown"}));
    let whole = rig.server.attach(turn.end["session_id"].str()).get(&format!("/turns/{}", turn.id)).ok();
    assert_eq!(whole["effects"]["calls"].list().len(), 111);
}

#[test]
fn the_same_failure_is_in_the_event_the_turn_the_record_and_the_log() {
    let (rig, turn) = check(script![bash("true"), Http::error(403)], "provider_auth", "tool_completed", "unsafe");
    let session = rig.server.attach(turn.end["session_id"].str());
    let failure = session.get(&format!("/turns/{}", turn.id)).ok()["failure"].clone();
    turn.end.assert_fits(failure.clone());
    let record = rig.server.get(&format!("/failures/{}", failure["trace_id"].str())).ok();
    record.assert_fits(failure.clone()).assert_fits(json!({"session_id": session.id, "turn_id": turn.id}));
    assert!(record["elapsed_ms"].is_u64());
    assert_eq!(rig.server.log().lines().filter(|line| line.contains(&failure.to_string())).count(), 1);
    rig.server.get(&format!("/failures/{}", "0".repeat(32))).refused(404);
}

#[test]
fn a_fatal_tool_failure_is_one_error_and_nothing_else() {
    let rig = Rig::start();
    let script = script![bash("true"), reply![bash("exit 3"), bash("touch ran")]];
    let session = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script);
    let turn = session.prompt("Go.").failed("tool_fatal").with_effects("tool_completed", "unsafe");

    let (failed, skipped) = (turn.results()[1], turn.results()[2]);
    turn.end["origin"]
        .assert_fits(json!({"stage": "run_tools", "tool_name": "bash_run", "call_id": failed["call_id"]}));
    assert_eq!((skipped["outcome"].str(), rig.exists("ran")), ("not_run", false));
    assert_eq!((turn.text().as_str(), rig.model.count()), ("", 2));
    assert_eq!(session.get("").ok()["turn_in_progress"], false);
    session.prompt("Again.").ok();
}

#[test]
fn a_fatal_tool_that_never_started_is_only_a_mistake() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script![call("bash_run", json!({}))]);
    session.prompt("Go.").ok().with_effects("tool_call_emitted", "repeats_output");
}

#[test]
fn a_tool_that_panics_ends_its_turn_and_no_more() {
    let rig = Setup::new().env("DEBUG_PANIC_IN_TOOL", 1).start();
    let session = rig.session(script![call("file_write", json!({"path": "a", "content": "x"}))]);
    let turn = session.prompt("Go.").failed("tool_fatal").with_effects("unknown", "unsafe");
    assert_eq!((turn.end["origin"]["tool_name"].str(), rig.model.count()), ("file_write", 1));
    session.resume().ok();
    assert_contains(rig.model.last().news(), "unknown: file_write");
}

#[test]
fn a_lost_workspace_is_fatal_until_it_is_back() {
    let rig = Rig::start();
    let write = call("file_write", json!({"path": "a", "content": "x"}));
    let session = rig.session(script![write.clone(), write]);
    fs::remove_dir(&rig.repo).unwrap();
    let turn = session.prompt("Go.").failed("tool_fatal").with_effects("tool_call_emitted", "repeats_output");
    assert_contains(turn.end["error"].str(), "workspace");
    fs::create_dir(&rig.repo).unwrap();
    session.resume().ok();
    assert_eq!(rig.read("a"), "x");
}

#[test]
fn a_failed_resume_does_not_make_the_prompt_look_safe() {
    let rig = Rig::start();
    let session = rig.session(script![bash("echo x >> count"), Http::error(401), Http::error(401)]);
    session.post("/resume", json!({})).refused(409);
    let first = session.prompt("Go.").failed("provider_auth");
    let second = session.resume().failed("provider_auth").with_effects("tool_completed", "unsafe");
    assert_eq!(second.one("TurnBegin")["resumed_from"], first.id);
    assert_ne!(first.end["trace_id"], second.end["trace_id"]);
    session.resume().ok().with_effects("tool_completed", "unsafe");
    session.post("/resume", json!({})).refused(409);
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_new_prompt_starts_with_no_effects() {
    let rig = Rig::start();
    let session = rig.session(script![bash("true"), Http::error(401), Http::error(401)]);
    session.prompt("One.").with_effects("tool_completed", "unsafe");
    session.prompt("Two.").failed("provider_auth").with_effects("none", "safe");
}

#[test]
fn cancel_while_the_model_is_silent_or_writing() {
    let (rig, never) = (Rig::start(), Gate::new());
    let session = rig.session(script![&never, reply!["Half", bash("touch ran"), &never]]);
    let silent = session.start("One.");
    rig.model.request(0);
    let cancelled = session.cancel();
    assert_eq!(cancelled, silent.turn().failed("cancelled").with_effects("none", "safe").id);

    let mut writing = session.start("Two.");
    writing.until("ToolCallOpened");
    session.cancel();
    writing.turn().failed("cancelled").with_effects("tool_call_emitted", "repeats_output");
    session.resume().ok();
    assert!(!rig.exists("ran"));
}

#[test]
fn cancel_while_a_command_runs() {
    let rig = Rig::start();
    let session = rig.session(script![reply![long_command(), bash("touch ran")]]);
    let stream = session.start("Go.");
    let pid = rig.written("pid");
    session.cancel();
    let turn = stream.turn().failed("cancelled").with_effects("unknown", "unsafe");
    turn.effects.assert_fits(json!({"still_running": false, "calls": [{"state": "unknown"}, {"state": "emitted"}]}));
    assert!(!is_alive(pid) && !rig.exists("ran"));

    session.prompt("What now?").ok();
    assert_contains(rig.model.last().news(), "unknown: bash_run");
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_cancel_at_any_moment_tells_the_truth() {
    let rig = Rig::start();
    for moment in 1..=9 {
        let mark = format!("mark-{moment}");
        let write = call("file_write", json!({"path": mark, "content": "x"}));
        let never = Gate::new();
        rig.model.fallback(Reply::with(move |request| match request.replies() {
            0 => reply!["Writing.", write.clone()],
            _ => reply!["Written.", &never],
        }));
        let session = rig.session(script![]);
        let mut stream = session.start("Go.");
        stream.nth(moment - 1).unwrap();
        session.cancel();
        let turn = stream.turn().failed("cancelled");
        assert_eq!(rig.exists(&mark), turn.effects["retry"] == "unsafe", "{}", turn.end);
    }
}

#[test]
fn a_resumed_turn_answers_for_the_tasks_that_it_carries_on_from() {
    let rig = Rig::start();
    for ending in ["tool_fatal", "cancelled"] {
        let task = json!({"command": format!("until [ -e {ending} ]; do sleep 0.05; done; exit 3"), "run_in_background": true});
        let replies = script![call("bash_run", task), Http::error(401), reply!["Waiting.", &Gate::new()]];
        let session = rig.session_with(json!({"fatal_tools": ["bash_run"]}), replies);
        session.prompt("Go.").failed("provider_auth");
        let mut resumed = session.post("/resume", json!({})).stream();
        resumed.until("StreamDelta");
        if ending == "cancelled" {
            drop(session.cancel())
        } else {
            rig.write(ending, "")
        }
        resumed.drain().last().unwrap().assert_fits(json!({"code": ending}));
        assert_ne!(session.get("/tasks").ok()["tasks"][0]["status"], "running");
    }
}
