//! SIGTERM. Each server here would wait far longer than its test does, so a turn that held it up would fail the test.

use super::*;

fn patient() -> Setup {
    continuing().toml("cluster.drain_ms = 600000")
}

#[test]
fn a_stop_waits_for_neither_a_model_nor_a_person_nor_a_client() {
    let rig = patient().start();
    let (approving, answering) =
        (rig.session_with(asking(), script![bash("touch ran")]), rig.session_with(with_client_tool(), script![]));
    let asked = approving.start("Go.").until("ApprovalRequest");
    rig.model.script(script![call("open_tab", json!({})), reply!["Lost", &Gate::new()], "Kept."]);
    let started = answering.start("Go.").until("ToolStarted");
    let streaming = rig.session(script![]);
    let mut stream = streaming.start("Go.");
    let lost = stream.until("StreamDelta");

    assert!(rig.server.stop().success());
    assert!(!stream.drain().iter().any(is_ending));
    rig.server.start();

    let turn = turn_of(&streaming, &lost).ok();
    assert_eq!((turn.text().as_str(), continuations(&turn)), ("Kept.", vec!["handover"]));
    approving.approve(&asked, true);
    answering.post("/tool-results", json!({"call_id": started["call_id"], "content": "Open."})).ok();
    turn_of(&approving, &asked).ok();
    turn_of(&answering, &started).ok();
    assert!(rig.exists("ran"));
}

#[test]
fn a_stop_waits_for_a_command_and_leaves_the_next_to_the_next_server() {
    let rig = patient().start();
    let first = bash("echo x > began; until [ -e go ]; do sleep 0.05; done; echo first >> log");
    let session = rig.session(script![reply![first, bash("echo second >> log")]]);
    let started = session.start("Go.").until("ToolStarted");
    rig.written("began");
    rig.server.signal(Signal::TERM);
    wait_until("it is not ready", || rig.server.get("/readyz").status == 503);
    rig.write("go", "");
    assert!(rig.server.wait().success());
    assert_eq!(rig.read("log"), "first\n");

    rig.server.start();
    turn_of(&session, &started).ok().with_effects("tool_completed", "unsafe");
    assert_eq!(rig.read("log"), "first\nsecond\n");
}

#[test]
fn a_command_line_on_the_same_data_leaves_the_turn_for_a_server() {
    for signal in [Signal::TERM, Signal::KILL] {
        let rig = patient().database(Database::Sqlite).start();
        let session = rig.session(script![reply!["Lost", &Gate::new()], "Its own.", "Kept."]);
        let lost = session.start("Go.").until("StreamDelta");
        rig.server.signal(signal);
        rig.server.wait();

        rig.server.cli(&["sessions", "show", &session.id]).ok();
        let mut run = rig.server.command(&["run", "Something else."]);
        assert_eq!(Ran::of(run.current_dir(&rig.repo)).ok(), "Its own.");
        rig.server.start();
        assert_eq!(turn_of(&session, &lost).ok().text(), "Kept.");
    }
}

#[test]
fn a_command_that_outlasts_the_drain_ends_its_turn() {
    let rig = continuing().toml("cluster.drain_ms = 100").start();
    let session = rig.session(script![bash("echo x >> count; sleep 600")]);
    let stream = session.start("Go.");
    rig.written("count");
    assert!(rig.server.stop().success());
    stream.turn().failed("interrupted").with_effects("unknown", "unsafe");
}

#[test]
fn what_an_earlier_turn_left_running_holds_up_nothing() {
    let rig = patient().start();
    let serve = call("bash_run", json!({"command": "echo $$ > pid; sleep 600", "run_in_background": true}));
    let session = rig.session(script![serve, "Serving.", reply!["Lost", &Gate::new()], "Kept."]);
    session.prompt("Serve.").ok();
    let (pid, lost) = (rig.written("pid"), session.start("Go.").until("StreamDelta"));
    assert!(rig.server.stop().success() && !is_alive(pid));

    rig.server.start();
    let turn = turn_of(&session, &lost).ok();
    assert_eq!((turn.text().as_str(), continuations(&turn)), ("Kept.", vec!["handover"]));
    assert_contains(rig.model.last().text(), "has ended");
}

#[test]
fn a_stop_waits_for_a_slow_database_to_take_its_sessions_back() {
    let rig = patient().database(Database::Postgres).toml("cluster.storage_patience_ms = 120000").start();
    // The daemon keeps the waiting turn on this server, whose last commit then has no record.
    let script = script![bash("sleep 600 >/dev/null 2>&1 & echo $! > pid"), call("open_tab", json!({}))];
    let session = rig.session_with(with_client_tool(), script);
    let mut stream = session.start("Go.");
    stream.until("ToolStarted");
    let (started, pid) = (stream.until("ToolStarted"), rig.written("pid"));
    let mut outsider = Outsider::of(&rig);
    outsider.run("BEGIN; SELECT FROM heads FOR UPDATE");
    rig.server.signal(Signal::TERM);
    wait_until("the stop has ended the daemon", || !is_alive(&pid));
    // Time for a server that would not wait to exit.
    std::thread::sleep(std::time::Duration::from_millis(500));
    outsider.run("COMMIT");
    assert!(rig.server.wait().success());

    rig.server.start();
    session.post("/tool-results", json!({"call_id": started["call_id"], "content": "Open."})).ok();
    assert_eq!(continuations(&turn_of(&session, &started).ok()), ["handover"]);
}
