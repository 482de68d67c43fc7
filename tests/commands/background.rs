//! Tasks that go on while the model does.

use super::*;

/// A call of `tool` on the first task that the conversation names.
fn on_the_task(tool: &'static str, mut arguments: Value) -> Reply {
    arguments["task_id"] = json!("TASK");
    Reply::with(move |request| {
        let text = request.text();
        let id = text.split([' ', '.']).find(|word| word.starts_with("task_")).unwrap();
        raw_call(tool, &arguments.to_string().replace("TASK", id))
    })
}

#[test]
fn a_failed_build_reaches_the_model_without_polling() {
    let rig = Rig::start();
    let build = "sh -c 'echo Unresolved ref$((6*7)) >&2; exit 37'";
    for plumbing in ["", "> build.log 2>&1", "| tail -n 5"] {
        rig.sh("rm -f go daemon");
        let (gate, command) = (Gate::new(), format!("{DAEMON}; {UNTIL_GO}; {build} {plumbing}"));
        let session = rig.session(script![in_background(command), reply!["a", &gate, call("todo_read", json!({}))]]);
        let mut stream = session.start("Go.");
        stream.until("ToolResultDelta").assert_fits(json!({"outcome": "running", "result": {"status": "running"}}));
        stream.until("StreamDelta");
        rig.write("go", "");
        stream.until("TaskEnded").assert_fits(json!({"status": "exited", "exit_code": 37}));
        gate.open();
        let turn = stream.turn().ok().with_effects("tool_completed", "unsafe");
        assert_eq!(turn.effects["still_running"], true, "the daemon is alive");
        assert_contains(rig.model.last().news(), "exit code 37");
        assert_contains(rig.model.last().news(), "Unresolved ref42");
    }
}

#[test]
fn a_task_outlives_its_turn_and_is_reported_once_at_the_next() {
    let rig = Rig::start();
    let session = rig.session(script![in_background(format!("{UNTIL_GO}; echo late$((6*7)); exit 3"))]);
    let first = session.prompt("Go.").ok().with_effects("tool_started", "unsafe");
    let mut events = session.events("");
    rig.write("go", "");
    events.until("ToolOutputDelta").assert_fits(json!({"text": "late42\n", "turn_id": null}));
    events.until("TaskEnded").assert_fits(json!({"exit_code": 3, "turn_id": first.id}));
    assert_eq!(session.get(&format!("/turns/{}", first.id)).ok()["effects"], first.effects);
    assert_eq!(rig.model.count(), 2);

    session.prompt("And?").ok().with_effects("assistant_output", "repeats_output");
    assert_contains(rig.model.last().news(), "late42");
    session.prompt("And?").ok();
    assert_eq!(rig.model.last().text().matches("late42").count(), 1);
}

#[test]
fn task_output_returns_as_soon_as_a_silent_task_ends() {
    let rig = Rig::start();
    let build = in_background(format!("({UNTIL_GO}; exit 1) > build.log 2>&1"));
    let session = rig.session(script![build, on_the_task("task_output", json!({"wait_seconds": 3600}))]);
    let mut stream = session.start("Go.");
    stream.until_fits(json!({"type": "ToolStarted", "tool_name": "task_output", "kind": "read"}));
    rig.write("go", "");
    let turn = stream.turn().ok();
    turn.results()[1]["result"].assert_fits(json!({"status": "exited", "exit_code": 1, "stdout": ""}));
    assert_eq!(rig.model.last().news().matches("exit code 1").count(), 1, "what was just read is no news");
}

#[test]
fn task_stop_kills_one_task_and_is_not_fatal() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let script = script![
        reply![in_background(format!("{DAEMON}; sleep 300")), in_background("echo $$ > other; sleep 300")],
        reply![&gate, call("todo_read", json!({}))],
        on_the_task("task_stop", json!({})),
    ];
    let stream = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script).start("Go.");
    let (daemon, other) = (rig.written("daemon"), rig.written("other"));
    gate.open();
    let turn = stream.turn().ok().with_effects("unknown", "unsafe");
    turn.one("TaskEnded").assert_fits(json!({"status": "stopped"}));
    wait_for_death(&daemon);
    assert!(is_alive(other));
}

#[test]
fn a_wrong_task_id_is_answered_with_the_right_ones() {
    let rig = Rig::start();
    let session = rig.session(script![in_background("sleep 300"), call("task_output", json!({"task_id": "build"}))]);
    let turn = session.prompt("Go.").ok();
    let [started, mistake] = turn.results()[..] else { panic!("{:?}", turn.kinds()) };
    assert_eq!(mistake["is_error"], true);
    assert_contains(mistake["display_result"].str(), started["result"]["task_id"].str());
}

#[test]
fn a_task_that_times_out_is_unknown_to_the_model() {
    let rig = Rig::start();
    let arguments = json!({"command": "sleep 300", "run_in_background": true, "timeout": 1});
    let session = rig.session(script![call("bash_run", arguments)]);
    let route = task_route(session.prompt("Go.").ok().results()[0]);
    assert_eq!(session.get(&format!("{route}?wait_seconds=50")).ok()["status"], "timed_out");
    session.prompt("And?").ok();
    assert_contains(rig.model.last().text(), "unknown");
}

#[test]
fn a_cancel_stops_its_own_turns_tasks_and_a_failure_stops_none() {
    let rig = Rig::start();
    let session = rig.session(script![
        in_background("echo $$ > first; sleep 300"),
        Http::error(401),
        in_background("echo $$ > second; sleep 300"),
        reply!["a", &Gate::new()],
    ]);
    let failed = session.prompt("Go.").failed("provider_auth").with_effects("tool_started", "unsafe");
    assert_eq!(failed.effects["still_running"], true);

    let mut stream = session.start("Again.");
    stream.until("StreamDelta");
    let second = rig.written("second");
    session.cancel();
    let cancelled = stream.turn().failed("cancelled").with_effects("unknown", "unsafe");
    cancelled.one("TaskEnded").assert_fits(json!({"status": "stopped", "turn_id": cancelled.id}));
    wait_for_death(&second);
    assert!(is_alive(rig.written("first")));
}

#[test]
fn a_fatal_tool_is_fatal_in_the_background_too() {
    let rig = Rig::start();
    let script = script![in_background(format!("{UNTIL_GO}; echo CANARY >&2; exit 1")), reply!["a", &Gate::new()]];
    let mut stream = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script).start("Go.");
    stream.until("StreamDelta");
    rig.write("go", "");
    let turn = stream.turn().failed("tool_fatal").with_effects("tool_completed", "unsafe");
    turn.end["origin"].assert_fits(json!({"tool_name": "bash_run", "call_id": turn.one("TaskEnded")["call_id"]}));
    assert_lacks(turn.end.to_string() + &rig.server.log(), "CANARY");
    assert_eq!(rig.model.count(), 2);
}

#[test]
fn an_earlier_turns_task_is_not_fatal_to_this_one() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let script = script![in_background(format!("{UNTIL_GO}; exit 1")), "Started.", reply!["a", &gate]];
    let session = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script);
    let route = task_route(session.prompt("Go.").ok().results()[0]);
    let mut stream = session.start("Next.");
    stream.until("StreamDelta");
    rig.write("go", "");
    assert_eq!(session.get(&format!("{route}?wait_seconds=50")).ok()["exit_code"], 1);
    gate.open();
    stream.turn().ok();
}
