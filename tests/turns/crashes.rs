//! The server dies, or is told to stop.

use super::long_command;
use crate::harness::*;

#[test]
fn history_and_events_outlive_the_process() {
    let rig = Rig::start();
    let session = rig.session(script!["The word is plum."]);
    let turn = session.prompt("Pick a word.").ok();
    rig.server.crash();
    assert_eq!(session.journal(), turn.events);
    session.prompt("Say it again.").ok();
    assert_contains(rig.model.last().text(), "plum");
}

#[test]
fn a_crash_before_any_output_is_provably_safe() {
    let rig = Rig::start();
    let session = rig.session(script![&Gate::new()]);
    let begin = session.start("Go.").until("TurnBegin");
    rig.model.request(0);
    rig.server.crash();
    session.stored_turn(begin["turn_id"].str()).failed("interrupted").with_effects("none", "safe");
    session.resume().ok();
    assert_contains(rig.model.last().text(), "Go.");
}

#[test]
fn on_sqlite_the_ending_is_there_before_the_server_is_ready() {
    let rig = Setup::new().database(Database::Sqlite).start();
    let session = rig.session(script![reply!["Half", &Gate::new()]]);
    session.start("Go.").until("StreamDelta");
    rig.server.crash();
    assert_eq!(session.get("").ok()["turn_in_progress"], false);
    Turn::new(session.journal(), &[]).failed("interrupted").with_effects("assistant_output", "repeats_output");
}

#[test]
fn a_crash_while_waiting_for_approval_runs_nothing() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
    let asked = session.start("Go.").until("ApprovalRequest");
    rig.server.crash();
    let turn = session.stored_turn(asked["turn_id"].str());
    turn.failed("interrupted").with_effects("tool_call_emitted", "repeats_output");
    session.post("/approve", json!({"request_id": asked["request_id"], "approved": true})).refused(400);
    session.resume().ok();
    assert!(!rig.exists("ran"));
}

#[test]
fn a_crash_while_a_command_runs() {
    let rig = Rig::start();
    let session = rig.session(script![long_command()]);
    let mut stream = session.start("Go.");
    let (started, pid) = (stream.until("ToolStarted"), rig.written("pid"));
    rig.server.crash();

    let turn = session.stored_turn(started["turn_id"].str()).failed("interrupted").with_effects("unknown", "unsafe");
    assert!(turn.events.starts_with(&stream.drain()), "an event that was shown is lost");
    wait_until("the command dies with the server", || !is_alive(&pid));
    rig.server.crash();
    assert_eq!(session.journal(), turn.events, "a second recovery has nothing to add");
    session.resume().ok();
    assert_contains(rig.model.last().news(), "unknown: bash_run");
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_command_that_kills_the_server_at_once_was_written_first() {
    let rig = Rig::start();
    let session = rig.session(script![bash(format!("kill -9 {}", rig.server.pid()))]);
    // The server may die before it has answered.
    let _reply = rig.server.try_send("POST", &session.path("/prompt"), r#"{"prompt": "Go."}"#);
    rig.server.wait();
    rig.server.start();
    let turn_id = session.journal()[0]["turn_id"].clone();
    session.stored_turn(turn_id.str()).failed("interrupted").with_effects("unknown", "unsafe");
}

#[test]
fn a_drain_lets_a_turn_finish_and_takes_no_new_one() {
    let rig = Setup::new().toml("cluster.drain_ms = 60000").start();
    let (busy, idle) =
        (rig.session_with(json!({"approval_policy": "auto"}), script![bash("true")]), rig.session(script![]));
    let (mut stream, watcher) = (busy.start("Go."), idle.events(""));
    let asked = stream.until("ApprovalRequest");

    rig.server.signal(Signal::TERM);
    wait_until("readiness fails", || rig.server.get("/readyz").status == 503);
    rig.server.get("/healthz").ok();
    assert_eq!(idle.post("/prompt", json!({"prompt": "Go."})).expect(503)["code"], "draining");
    busy.approve(&asked, true);
    stream.turn().ok();
    assert!(rig.server.wait().success());
    assert_eq!(watcher.drain().len(), 0);
}

#[test]
fn a_drain_that_runs_out_interrupts_the_turn() {
    let rig = Setup::new().toml("cluster.drain_ms = 100").start();
    let session = rig.session(script![long_command()]);
    let stream = session.start("Go.");
    let pid = rig.written("pid");
    assert!(rig.server.stop().success());
    let turn = stream.turn().failed("interrupted").with_effects("unknown", "unsafe");
    assert!(!is_alive(pid));

    rig.server.start();
    assert_eq!(session.journal(), turn.events);
    session.resume().ok();
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_second_server_on_one_sqlite_folder_is_refused_and_harms_nothing() {
    let (rig, gate) = (Setup::new().database(Database::Sqlite).start(), Gate::new());
    let mut stream = rig.session(script![reply!["Half", &gate]]).start("Go.");
    stream.until("StreamDelta");
    assert_contains(rig.prepare_node(Setup::new()).refuses_to_start(), "data_dir");
    gate.open();
    stream.turn().ok();
}
