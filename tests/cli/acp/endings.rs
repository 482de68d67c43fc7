//! Failures, cancels, and what happens when the editor or the server goes away.

use std::io::{BufRead, BufReader};

use super::*;

const SLEEP: &str = "echo $$ > pid; sleep 600";

#[test]
fn a_failure_is_an_error_with_the_failure_and_only_a_safe_one_invites_a_repeat() {
    let rig = Rig::start();
    let editor = Editor::start(&rig, &[YOLO]);
    let cases = [
        (script![Http::error(401)], "safe", -32603),
        (script![call("glob_files", json!({"pattern": "*"})), Http::error(401)], "repeats_output", -32010),
        (script![bash("echo ran >> marks"), Http::error(401)], "unsafe", -32010),
    ];
    for (replies, retry, code) in cases {
        rig.model.script(replies);
        let session = editor.new_session(&rig);
        let error = editor.prompt(&session, "Go.")["error"].clone();
        error.assert_fits(json!({"code": code, "data": {"code": "provider_auth", "effects": {"retry": retry}}}));
        assert_eq!(error["data"], rig.server.attach(&session).get("/turns").ok()["turns"][0]["failure"]);
        assert_lacks(editor.text("agent_message_chunk").replace("Done.", ""), " ");
        editor.completes(&session, "/resume");
    }
    assert_eq!(rig.read("marks"), "ran\n");
}

#[test]
fn a_blocked_turn_says_why() {
    let rig = without_server(script![bash("true"), bash("true")]);
    let editor = Editor::start(&rig, &[YOLO, "--max-steps", "1"]);
    let stop = json!({"stopReason": "max_turn_requests", "_meta": {"candor": {"reason": "max_steps"}}});
    editor.prompt(&editor.new_session(&rig), "Go.")["result"].assert_fits(stop);
    assert_contains(editor.notices(), "used all of its steps");
}

#[test]
fn a_cancel_stops_the_command_and_says_that_it_may_have_had_effects() {
    let rig = without_server(script![bash(SLEEP)]);
    let editor = Editor::start(&rig, &[YOLO]);
    let session = editor.new_session(&rig);
    let (turn, waiting) = (editor.begin(&session, "Go."), editor.begin(&session, "And then."));
    let pid = rig.written("pid");
    editor.cancel(&session);
    let next = editor.begin(&session, "Something else.");
    let stop = json!({"stopReason": "cancelled", "_meta": {"candor": {"effects": {"retry": "unsafe"}}}});
    editor.response(turn)["result"].assert_fits(stop);
    assert!(!is_alive(pid));
    assert_contains(editor.calls()[0].assert_fits(json!({"status": "failed"})).to_string(), "may have taken effect");
    assert_contains(editor.notices(), "unsafe");
    assert_eq!(editor.response(waiting)["result"]["stopReason"], "cancelled");
    assert_eq!(editor.response(next)["result"]["stopReason"], "end_turn");
    assert_lacks(rig.model.last().text(), "And then.");
}

#[test]
fn a_cancel_right_behind_its_prompt_leaves_no_turn_running() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.fallback(reply![&gate, "Late."]);
    let editor = Editor::start(&rig, &[]);
    let session = editor.new_session(&rig);
    for _ in 0..5 {
        let turn = editor.begin(&session, "Go.");
        editor.cancel(&session);
        assert_eq!(editor.response(turn)["result"]["stopReason"], "cancelled");
        assert_eq!(rig.server.attach(&session).get("").ok()["turn_in_progress"], false);
    }
    gate.open();
}

#[test]
fn another_clients_cancel_is_a_failure_that_invites_no_repeat() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.script(script![reply![&gate, "Late."]]);
    let editor = Editor::start(&rig, &[]);
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    rig.model.request(0);
    rig.server.attach(&session).cancel();
    editor.response(turn)["error"].assert_fits(json!({"code": -32010, "data": {"code": "cancelled"}}));
    gate.open();
}

#[test]
fn an_editor_that_quits_cancels_its_turn() {
    let rig = Rig::start();
    rig.model.script(script![bash(SLEEP)]);
    let editor = Editor::start(&rig, &[YOLO]);
    let session = editor.new_session(&rig);
    editor.begin(&session, "Go.");
    let pid = rig.written("pid");
    editor.quit();
    assert_eq!(rig.server.attach(&session).get("/turns").ok()["turns"][0]["failure"]["code"], "cancelled");
    assert!(!is_alive(pid));
}

#[test]
fn a_server_that_stays_away_leaves_the_ending_unknown_until_it_is_back() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.script(script![reply!["Begun.", &gate]]);
    let editor = Editor::start(&rig, &["--reconnect-for", "300ms"]);
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    editor.agent.until("Begun.");
    rig.server.kill();
    editor.response(turn)["error"].assert_fits(json!({"code": -32010, "data": {"effects": {"retry": "unsafe"}}}));
    gate.open();
    rig.server.start();
    rig.server.attach(&session).get("/turns?wait_seconds=50").ok();
    editor.completes(&session, "Again.");
    json!(editor.calls()).assert_fits(json!([{"status": "failed", "rawOutput": {"code": "interrupted"}}]));
    assert_eq!(editor.text("agent_message_chunk"), "Begun.Done.");
}

#[test]
fn voided_text_is_marked_as_it_happens_and_left_out_of_a_replay() {
    let rig = without_server(script![reply!["Lost", pause(100), CUT], "Kept."]);
    let editor = Editor::able_to(json!({}), &mut candor(&rig, &["acp"]));
    let session = editor.new_session(&rig);
    editor.completes(&session, "Go.");
    assert_contains(editor.text("agent_thought_chunk"), "Its text above is void");
    let chunks = editor.updates("agent_message_chunk");
    assert_ne!(chunks[0]["messageId"], chunks.last().unwrap()["messageId"]);
    let later = Editor::start(&rig, &[]);
    later.load(&rig, &session);
    assert_eq!(later.text("agent_message_chunk"), "Kept.");
}

#[test]
fn prompts_that_wait_do_not_run_on_top_of_a_failure() {
    let rig = without_server(script![bash("true"), Http::error(401)]);
    let editor = Editor::start(&rig, &[]);
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    let permission = editor.asked("session/request_permission", 0);
    let waiting: Vec<_> = (0..17).map(|_| editor.begin(&session, "And then.")).collect();
    assert_contains(editor.response(waiting[16])["error"]["message"].str(), "16 prompts are waiting");
    editor.choose(&permission, "once");
    assert_eq!(editor.response(turn)["error"]["code"], -32010);
    for &prompt in &waiting[..16] {
        assert_contains(editor.response(prompt)["error"]["message"].str(), "was not sent");
    }
    editor.completes(&session, "Next.");
    assert_lacks(rig.model.last().text(), "And then.");
}

#[test]
fn a_turn_that_outlasts_a_long_outage_asks_the_editor_again() {
    let rig = Setup::new().toml("cluster.on_restart = 'continue'").start();
    rig.model.script(script![bash("touch a"), "Finished."]);
    let editor = Editor::start(&rig, &["--reconnect-for", "300ms"]);
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    let first = editor.asked("session/request_permission", 0);
    assert!(rig.server.stop().success());
    assert_eq!(editor.response(turn)["error"]["code"], -32010);
    assert_eq!(editor.asked("$/cancel_request", 0)["params"]["requestId"], first["id"]);
    rig.server.start();
    assert_contains(editor.prompt(&session, "Hello?")["error"]["message"].str(), "busy");
    // This is how an editor answers a request that was withdrawn. It must not count as a no to the new one.
    editor.write(json!({"id": first["id"], "error": {"code": -32800, "message": "Cancelled."}}));
    editor.choose(&editor.asked("session/request_permission", 1), "once");
    editor.agent.until("Finished.");
    assert!(rig.exists("a"));
}

#[test]
fn an_editor_that_has_stopped_reading_can_still_cancel() {
    let rig = Rig::start();
    // Their updates are more than the pipe and the agent's outbox hold.
    let read = |offset: usize| call("file_read", json!({"path": "long.txt", "offset": offset}));
    let reads = |first: usize| Reply::Stream((first..first + 30).map(read).collect());
    rig.write("long.txt", "a line that is long enough to fill a pipe\n".repeat(500));
    let session = rig.session_with(json!({"repo_path": rig.repo}), script![reads(1), reads(31), bash(SLEEP)]);
    let mut agent = candor(&rig, &["acp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (agent.stdin.take().unwrap(), BufReader::new(agent.stdout.take().unwrap()));
    let mut send = |message: Value| writeln!(input, "{message}").unwrap();
    send(json!({"id": 1, "method": "session/resume", "params": {"sessionId": session.id, "cwd": rig.repo}}));
    output.read_line(&mut String::new()).unwrap();
    let prompt = json!({"sessionId": session.id, "prompt": [{"type": "text", "text": "Go."}]});
    send(json!({"id": 2, "method": "session/prompt", "params": prompt}));
    let pid = rig.written("pid");
    send(json!({"method": "session/cancel", "params": {"sessionId": session.id}}));
    wait_until("the command is stopped", || !is_alive(&pid));
    let mut lines = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert_eq!(lines.find(|message| message["id"] == 2).unwrap()["result"]["stopReason"], "cancelled");
    drop(input);
    assert!(agent.wait().unwrap().success());
}
