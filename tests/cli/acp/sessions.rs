//! Loading, listing and setting up sessions.

use super::*;

#[test]
fn a_later_process_replays_a_session_before_it_responds_and_goes_on_in_it() {
    let rig = without_server(script![reply!["Writing.", write("a.txt", "new")], Http::error(401)]);
    let first = Editor::start(&rig, &[YOLO]);
    let session = first.new_session(&rig);
    first.prompt(&session, "Write it.");
    let calls = first.calls();
    first.quit();

    let editor = Editor::start(&rig, &[]);
    let listed = editor.call("session/list", json!({"cwd": rig.repo}));
    listed["sessions"].assert_fits(json!([{"sessionId": session, "title": "Write it.", "cwd": rig.repo}]));
    assert_eq!(editor.call("session/list", json!({"cwd": rig.folder()}))["sessions"], json!([]));
    editor.load(&rig, &session).assert_fits(json!({"modes": {"currentModeId": "yolo"}}));
    assert_eq!([editor.text("user_message_chunk"), editor.text("agent_message_chunk")], ["Write it.", "Writing."]);
    json!(editor.calls()).assert_fits(json!([calls[0], {"title": "The turn failed", "status": "failed"}]));
    editor.completes(&session, "Next.");
    assert_contains(rig.model.last().text(), "Write it.");

    editor.call("session/close", json!({"sessionId": session}));
    editor.call("session/resume", json!({"sessionId": session, "cwd": rig.repo}));
    editor.completes(&session, "Last.");
    assert_eq!(editor.text("agent_message_chunk"), "Writing.Done.Done.");
    editor.call("session/delete", json!({"sessionId": session}));
    assert_eq!(editor.call("session/list", json!({}))["sessions"], json!([]));
}

#[test]
fn the_editor_chooses_the_model_and_when_to_ask() {
    let rig = without_server(script![bash("touch a")]);
    let editor = Editor::start(&rig, &[]);
    let session = editor.new_session(&rig);
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "yolo"}));
    let set = |value: &str| json!({"sessionId": session, "configId": "model", "value": value});
    let options = editor.call("session/set_config_option", set("claude/other"))["configOptions"].clone();
    options.assert_fits(json!([{"currentValue": "yolo"}, {"currentValue": "claude/other"}]));
    assert_contains(editor.refusal("session/set_config_option", set("nonesuch/m"))["message"].str(), "model");
    assert_eq!(editor.refusal("session/set_mode", json!({"sessionId": session, "modeId": "never"}))["code"], -32602);
    editor.completes(&session, "Go.");
    assert!(rig.exists("a"));
    assert_eq!(rig.model.last().json["model"], "other");
}

#[test]
fn two_sessions_work_at_once_and_another_clients_turn_is_shown() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.script(script![reply![&gate, "Slow."], "Quick.", "Theirs."]);
    let editor = Editor::start(&rig, &[]);
    let (first, second) = (editor.new_session(&rig), editor.new_session(&rig));
    let slow = editor.begin(&first, "One.");
    rig.model.request(0);
    editor.completes(&second, "Two.");
    gate.open();
    editor.response(slow);
    rig.server.attach(&second).prompt("From the console.").ok();
    editor.agent.until("Theirs.");
    assert_eq!(
        [editor.text("agent_message_chunk"), editor.text("user_message_chunk")],
        ["Quick.Slow.Theirs.", "From the console."]
    );
}

fn desk(name: &str, env: Value) -> Value {
    json!({"name": name, "command": "bash", "args": ["-c", include_str!("../../own_mcp/server.sh")], "env": env})
}

#[test]
fn the_editors_mcp_servers_become_the_sessions_until_it_lists_others() {
    let rig = Setup::new().env("CANDOR_SECRET_KEY", "k".repeat(32)).prepare();
    rig.model.script(script![call("mcp__My_desk__sh", json!({"script": "said=$MODE-$(basename $PWD)"}))]);
    let editor = Editor::start(&rig, &[YOLO]);
    let servers = json!([desk("My desk!", json!([{"name": "MODE", "value": "on"}]))]);
    let session = editor.call("session/new", json!({"cwd": rig.repo, "mcpServers": servers}))["sessionId"].clone();
    editor.completes(session.str(), "Go.");
    assert_contains(rig.model.last().news(), "on-repo");
    editor.load(&rig, session.str());
    editor.completes(session.str(), "Again.");
    assert!(!rig.model.last().tools().contains(&"mcp__My_desk__sh"));
}

#[test]
fn an_mcp_server_that_cannot_be_used_is_named_and_the_rest_work() {
    let rig = without_server(script![]);
    let editor = Editor::start(&rig, &[]);
    let servers = json!([
        desk("secretive", json!([{"name": "TOKEN", "value": "CANARY"}])),
        {"type": "sse", "name": "old", "url": rig.model.url(), "headers": []},
        desk("plain", json!([])),
    ]);
    let session = editor.call("session/new", json!({"cwd": rig.repo, "mcpServers": servers}))["sessionId"].clone();
    editor.completes(session.str(), "Go.");
    assert!(rig.model.last().tools().contains(&"mcp__plain__sh"));
    for wanted in ["secretive is left out", "CANDOR_SECRET_KEY", "old is left out"] {
        assert_contains(editor.notices(), wanted);
    }
    assert_lacks(editor.quit().stdout, "CANARY");
}

#[test]
fn a_turn_of_a_run_beside_the_editor_is_shown_and_is_not_the_editors_to_stop() {
    let (rig, gate) = (Setup::new().database(Database::Sqlite).prepare(), Gate::new());
    rig.model.script(script![reply![&gate, "Theirs."]]);
    let running = Running::start(&mut candor(&rig, &["run", "Go."]));
    rig.model.request(0);
    let editor = Editor::start(&rig, &[]);
    let session = editor.call("session/list", json!({}))["sessions"][0]["sessionId"].clone();
    editor.load(&rig, session.str());
    assert_contains(editor.prompt(session.str(), "Mine.")["error"]["message"].str(), "Another candor command");
    gate.open();
    running.end().exits(0);
    editor.agent.until("Theirs.");
    editor.completes(session.str(), "Mine.");
}

#[test]
fn read_only_is_a_mode_and_a_check_is_shown_as_one() {
    let rig = without_server(script![write("early", ""), "A plan.", write("late", "")]);
    let editor = Editor::start(&rig, &["--check", "true"]);
    let session = editor.new_session(&rig);
    for mode in ["read_only", "yolo"] {
        editor.call("session/set_mode", json!({"sessionId": session, "modeId": mode}));
        editor.completes(&session, "Go.");
    }
    assert_eq!(rig.sh("ls"), "late");
    json!(editor.updates("current_mode_update"))
        .assert_fits(json!([{"currentModeId": "read_only"}, {"currentModeId": "yolo"}]));
    editor.calls()[2].assert_fits(json!({"title": "Check: true", "status": "completed"}));
}

#[test]
fn a_flood_of_new_sessions_stops_at_the_limit_and_the_editor_is_still_heard() {
    let rig = without_server(script![]);
    let editor = Editor::start(&rig, &[]);
    let asked: Vec<_> = (0..300).map(|_| editor.send("session/new", json!({"cwd": rig.repo}))).collect();
    let answers = || editor.messages().into_iter().filter(|message| message["id"].as_u64() >= Some(asked[0]));
    wait_until("each has its response", || answers().count() == asked.len());
    let opened: Vec<_> =
        answers().map(|answer| answer["result"]["sessionId"].clone()).filter(Value::is_string).collect();
    assert_eq!(opened.len(), 64);
    editor.completes(opened[0].str(), "Go.");
    editor.call("session/close", json!({"sessionId": opened[0]}));
    editor.new_session(&rig);
    editor.quit();
}

#[test]
fn loading_a_session_again_does_not_cancel_its_prompt() {
    let gate = Gate::new();
    let rig = without_server(script![reply![&gate, "Late."]]);
    let editor = Editor::start(&rig, &[]);
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    rig.model.request(0);
    let refusal = editor.refusal("session/load", json!({"sessionId": session, "cwd": rig.repo}));
    assert_contains(refusal["message"].str(), "has a prompt running");
    gate.open();
    assert_eq!(editor.response(turn)["result"]["stopReason"], "end_turn");
    editor.load(&rig, &session);
}

#[test]
fn the_turn_of_a_run_that_is_killed_beside_the_editor_gets_its_ending_unasked() {
    let (rig, gate) = (Setup::new().database(Database::Sqlite).prepare(), Gate::new());
    rig.model.script(script![reply![&gate, "Lost."]]);
    let running = Running::start(&mut candor(&rig, &["run", "Go."]));
    rig.model.request(0);
    let editor = Editor::start(&rig, &[]);
    editor.load(&rig, editor.call("session/list", json!({}))["sessions"][0]["sessionId"].str());
    running.signal(Signal::KILL);
    editor.agent.until("Failed (interrupted)");
    gate.open();
}

#[test]
fn continue_passes_over_a_session_in_which_only_the_mode_was_chosen() {
    let rig = without_server(script![]);
    run(&rig, &["The real one."]).exits(0);
    let editor = Editor::start(&rig, &[]);
    editor.call("session/set_mode", json!({"sessionId": editor.new_session(&rig), "modeId": "yolo"}));
    run(&rig, &["--continue", "Go on."]).exits(0);
    assert_contains(rig.model.last().text(), "The real one.");
}
