//! Tools that the client runs.

use super::*;

fn session(rig: &Rig, mut options: Value, script: Vec<Reply>) -> Session {
    let parameters = json!({"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}}});
    options["client_tools"] = json!([{"name": "open_tab", "description": "Opens a tab.", "parameters": parameters}]);
    rig.session_with(options, script)
}

fn open_tab() -> Part {
    call("open_tab", json!({"path": "a.rs"}))
}

#[test]
fn one_of_many_tabs_claims_a_call_and_one_answer_counts() {
    let rig = Rig::start();
    let session = session(&rig, json!({}), script![open_tab()]);
    let mut stream = session.start("Go.");
    let id = stream.until("ToolStarted").assert_fits(json!({"kind": "external"}))["call_id"].clone();
    let mut statuses = std::thread::scope(|scope| {
        let claim = || session.post("/tool-claims", json!({"call_id": id})).status;
        [(); 4].map(|()| scope.spawn(claim)).map(|tab| tab.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409]);

    let answer = |content: &str| session.post("/tool-results", json!({"call_id": id, "content": content}));
    answer(&"x".repeat((1 << 20) + 1)).refused(413);
    answer("tab 7").ok();
    stream.turn().ok().with_effects("tool_completed", "unsafe");
    assert_contains(rig.model.last().news(), "tab 7");
    rig.server.crash();
    answer("tab 7").ok();
    answer("tab 8").refused(409);
}

#[test]
fn a_call_is_not_the_clients_until_it_has_passed_its_schema_and_its_approval() {
    let rig = Rig::start();
    let session = session(&rig, json!({"approval_policy": "auto"}), script![call("open_tab", json!({})), open_tab()]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    let id = &asked["tool_call"]["call_id"];
    session.post("/tool-claims", json!({"call_id": id})).refused(409);
    session.post("/tool-results", json!({"call_id": id, "content": "early"})).refused(409);
    session.approve(&asked, false);
    let turn = stream.turn().ok().with_effects("tool_call_emitted", "repeats_output");
    assert_contains(turn.results()[0]["display_result"].str(), "path");
}

#[test]
fn a_client_cannot_answer_for_a_built_in_tool() {
    let rig = Rig::start();
    let session = session(&rig, json!({}), script![bash("sleep 300")]);
    let id = session.start("Go.").until("ToolStarted")["call_id"].clone();
    session.post("/tool-results", json!({"call_id": id, "content": "forged"})).refused(409);
}

#[test]
fn an_error_ends_the_turn_only_if_it_is_fatal_or_the_tool_is_listed() {
    let rig = Rig::start();
    for (fatal_tools, fatal, code) in [
        (json!([]), false, json!(null)),
        (json!([]), true, json!("tool_fatal")),
        (json!(["open_tab"]), false, json!("tool_fatal")),
    ] {
        let session = session(&rig, json!({"fatal_tools": fatal_tools}), script![open_tab()]);
        let mut stream = session.start("Go.");
        let id = stream.until("ToolStarted")["call_id"].clone();
        session
            .post("/tool-results", json!({"call_id": id, "content": "CANARY", "is_error": true, "fatal": fatal}))
            .ok();
        let turn = stream.turn().with_effects("tool_completed", "unsafe");
        assert_eq!((&turn.end["code"], &turn.results()[0]["is_error"]), (&code, &json!(true)));
        assert_lacks(turn.end.to_string() + &rig.server.log(), "CANARY");
    }
}

#[test]
fn a_call_that_gets_no_answer_is_unknown() {
    let rig = Rig::start();
    for (cause, seconds) in [("timeout", 1), ("cancel", 300), ("crash", 300)] {
        let session = session(&rig, json!({"client_tool_timeout_seconds": seconds}), script![open_tab()]);
        let started = session.start("Go.").until("ToolStarted");
        match cause {
            "cancel" => drop(session.cancel()),
            "crash" => rig.server.crash(),
            _ => {}
        }
        let turn = session.stored_turn(started["turn_id"].str()).with_effects("unknown", "unsafe");
        assert_eq!(turn.end["type"] == "TurnEnd", cause == "timeout");
        session.post("/tool-claims", json!({"call_id": started["call_id"]})).refused(409);
        session.post("/tool-results", json!({"call_id": started["call_id"], "content": "late"})).refused(409);
        session.prompt("And?").ok();
        assert_contains(rig.model.last().text(), "unknown");
    }
}

#[test]
fn a_tool_that_no_provider_would_take_is_refused() {
    let rig = Rig::start();
    for tools in [
        json!([{"name": "bash_run"}]),
        json!([{"name": "open tab"}]),
        json!([{"name": "x".repeat(200)}]),
        json!([{"name": "twin"}, {"name": "twin"}]),
        json!([{"name": "odd", "parameters": {"type": "thing"}}]),
    ] {
        assert_contains(rig.server.post("/sessions", json!({"client_tools": tools})).refused(422), "client_tools[");
    }
}
