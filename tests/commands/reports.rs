//! What the model is told of its tasks and subagents, and when.

use super::*;

/// A call of `tool` on the first id with this prefix that the conversation holds.
fn on_first(prefix: &'static str, tool: &'static str, arguments: Value) -> Reply {
    Reply::with(move |request| {
        let (text, mut arguments) = (request.text(), arguments.clone());
        let is_id = |word: &&str| word.strip_prefix(prefix).is_some_and(|rest| rest.parse::<u64>().is_ok());
        arguments["task_id"] = json!(text.split([' ', '.']).find(is_id).unwrap());
        call(tool, arguments)
    })
}

#[test]
fn only_a_task_that_fails_during_the_last_reply_earns_another_step() {
    let rig = Rig::start();
    for (code, last_words) in [(3, "It broke."), (0, "It builds.")] {
        rig.sh("rm -f go");
        let (gate, build) = (Gate::new(), in_background(format!("{UNTIL_GO}; echo ref$((6*7)) >&2; exit {code}")));
        let session = rig.session(script![build, reply!["It builds.", &gate], "It broke."]);
        let mut stream = session.start("Go.");
        stream.until("StreamDelta");
        rig.write("go", "");
        stream.until("TaskEnded");
        gate.open();
        let turn = stream.turn().ok();
        assert_eq!(turn.end["running_tasks"], json!([]));
        assert_eq!(rig.model.last().news().contains("ref42"), code != 0);
        assert_eq!(session.get(&format!("/turns/{}", turn.id)).ok()["final_text"], last_words);
    }
}

#[test]
fn output_is_one_plain_text_for_the_model_and_two_streams_for_clients() {
    let rig = Rig::start();
    let command = format!(r"printf '\033[31mone\033[0m\n' >&2; {UNTIL_GO}; printf '1%%\rtwo\n'");
    let mut stream = rig.session(script![bash(command)]).start("Go.");
    stream.until("ToolOutputDelta");
    rig.write("go", "");
    stream.turn().ok().results()[0].assert_fits(json!({
        "display_result": "Exit code 0.\n\nOutput:\none\ntwo",
        "result": {"stdout": "1%\rtwo\n", "stderr": "\x1b[31mone\x1b[0m\n", "output": "one\ntwo\n"},
    }));
}

#[test]
fn what_was_left_out_is_read_by_offset() {
    let rig = Rig::start();
    let read = |offset: u64| on_first("task_", "task_output", json!({"offset": offset}));
    let print = bash(r"printf '\033[1m%s\033[0m\n' $(seq 1000000 1009999) >&2");
    let turn = rig.session(script![print, read(4096), read(999_999)]).prompt("Go.").ok();
    let [cut, slice, beyond] = [0, 1, 2].map(|place| turn.results()[place]["display_result"].str());
    assert_contains(cut, "1000511\n\n[… 63616 bytes left out; task_output with task_id task_");
    assert_contains(slice, "Output from offset 4096, of 80000 bytes:\n1000512\n");
    assert_contains(slice, "1002559\n\n[… To read on, call task_output with offset 20480 …]");
    assert_contains(beyond, "the log holds 80000 bytes");
}

#[test]
fn a_long_result_that_names_its_task_still_counts_as_repeated() {
    let rig = Rig::start();
    rig.model.fallback(bash("seq 9000"));
    rig.session_with(json!({"max_steps": 8}), script![]).prompt("Go.").blocked("repeated_calls");
}

#[test]
fn a_parent_waits_for_its_child_and_reads_the_report_once() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let look = |seconds: u64| on_first("agent_", "task_output", json!({"wait_seconds": seconds}));
    cast(
        &rig,
        [("LEAD", script![background_child("SCOUT"), look(0), look(600)]), ("SCOUT", script![reply!["plums", &gate]])],
    );
    let mut stream = rig.session(script![]).start("LEAD");
    for _ in 0..2 {
        stream.until_fits(json!({"type": "ToolStarted", "tool_name": "task_output"}));
    }
    gate.open();
    let turn = stream.turn().ok();
    turn.results()[1].assert_fits(json!({"outcome": "completed", "result": {"status": "running"}}));
    turn.results()[2].assert_fits(json!({"result": {"status": "completed", "report": "plums"}}));
    assert_eq!(last_of(&rig, "LEAD").text().matches("plums").count(), 1);
}

#[test]
fn a_stopped_child_ends_with_all_that_it_started_and_the_turn_goes_on() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let lead = script![
        background_child("MIDDLE"),
        reply![&gate, call("todo_read", json!({}))],
        on_first("agent_", "task_stop", json!({})),
        on_first("agent_", "task_stop", json!({})),
    ];
    let middle = script![in_background("echo $$ > task; sleep 300"), child("DEEP")];
    cast(&rig, [("LEAD", lead), ("MIDDLE", middle), ("DEEP", script![bash("echo $$ > command; sleep 300")])]);
    let stream = rig.session(script![]).start("LEAD");
    let processes = [rig.written("task"), rig.written("command")];
    gate.open();
    let turn = stream.turn().ok();
    let stops: Vec<_> = turn.results().into_iter().filter(|result| result["tool_name"] == "task_stop").collect();
    assert_eq!((stops.len(), turn.all("SubagentFailed").len()), (2, 2));
    for stop in stops {
        stop.assert_fits(json!({"is_error": false, "result": {"status": "failed", "failure": {"code": "cancelled"}}}));
    }
    processes.iter().for_each(|pid| wait_for_death(pid));
}

#[test]
fn a_stop_is_not_fatal_and_a_child_cannot_name_itself() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let own_id = Arc::new(Mutex::new(Value::Null));
    let (known, named) = (Gate::new(), own_id.clone());
    let stop_itself = Reply::with(move |_| call("task_stop", json!({"task_id": *named.lock().unwrap()})));
    let scout = script![reply![&known, call("todo_read", json!({}))], stop_itself, reply!["a", &Gate::new()]];
    let lead = script![
        background_child("SCOUT"),
        reply![&gate, call("todo_read", json!({}))],
        on_first("agent_", "task_stop", json!({})),
    ];
    cast(&rig, [("LEAD", lead), ("SCOUT", scout)]);
    let mut stream = rig.session_with(json!({"fatal_tools": ["subagent"]}), script![]).start("LEAD");
    *own_id.lock().unwrap() = stream.until("ToolResultDelta")["result"]["agent_id"].clone();
    known.open();
    stream.until_fits(json!({"type": "ToolResultDelta", "tool_name": "task_stop", "is_error": true}));
    stream.until("StreamDelta");
    gate.open();
    assert_eq!(stream.turn().ok().one("SubagentFailed")["failure"]["code"], "cancelled");
}
