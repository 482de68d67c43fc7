//! A turn that needs the client goes on in the next request.

use super::*;

fn with_client_tool(rig: &Rig, timeout_seconds: u64) -> Session {
    let options = json!({"client_tools": [{"name": "pick"}], "client_tool_timeout_seconds": timeout_seconds});
    rig.session_with(options, script![call("pick", json!({})), "Picked."])
}

#[test]
fn an_answer_may_go_to_another_node_and_may_be_sent_twice() {
    let rig = Setup::new().database(Database::Postgres).start();
    let other = rig.node();
    let replies = script![reply!["Before.", bash("echo x >> marks")], "After."];
    let session = rig.session_with(json!({"approval_policy": "auto"}), replies);
    let asked = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let answer = chat_approval(&session.id, asked.one("tool-approval-request"), true);
    let rest = Chunks::of(other.post(CHAT, answer.clone()));
    assert_eq!([asked.text(), rest.text()], ["Before.", "After."]);
    assert_eq!(rest.0, Chunks::of(rig.server.post(CHAT, answer)).0);
    assert_eq!(rig.read("marks"), "x\n");
}

#[test]
fn approvals_that_wait_side_by_side_are_asked_one_at_a_time() {
    let rig = Rig::start();
    let reads = ["a", "b", "c"].map(|pattern| call("glob_files", json!({"pattern": pattern})));
    let session = rig.session_with(json!({"approval_policy": "interactive"}), script![Vec::from(reads)]);
    let mut response = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let (mut announced, mut results) = (0, 0);
    for _ in 0..3 {
        announced += response.all("tool-input-available").len();
        let answer = chat_approval(&session.id, response.one("tool-approval-request"), true);
        response = Chunks::of(rig.server.post(CHAT, answer));
        results += response.all("tool-output-available").len();
    }
    assert_eq!((announced, results, response.text().as_str()), (3, 3, "Done."));
}

#[test]
fn a_denial_that_came_second_does_not_hide_that_the_call_ran() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("true")]);
    let asked = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let request = asked.one("tool-approval-request");
    session.approve(&json!({"request_id": request["approvalId"]}), true);
    let rest = Chunks::of(rig.server.post(CHAT, chat_approval(&session.id, request, false)));
    assert_eq!(rest.one("tool-output-available")["output"]["outcome"], "completed");
    assert!(rest.all("tool-output-denied").is_empty());
}

#[test]
fn an_answer_after_a_crash_gets_the_turns_failure() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
    let request = run(&session.id, "Go.", json!({}));
    let asked = Chunks::of(rig.server.post(AG_UI, request.clone()));
    let id = &asked.one("RUN_FINISHED")["outcome"]["interrupts"][0]["id"];
    rig.server.crash();
    let resume = json!([{"interruptId": id, "status": "resolved", "payload": {"approved": true}}]);
    let rest = Chunks::of(rig.server.post(AG_UI, with(request, "resume", resume)));
    assert_eq!(rest.one("TOOL_CALL_RESULT")["metadata"]["outcome"], "not_run");
    let error = rest.one("RUN_ERROR");
    assert!(
        error.fits(&json!({"code": "interrupted", "metadata": {"effects": {"retry": "repeats_output"}}})),
        "{error}"
    );
    assert!(!rig.exists("ran"));
}

#[test]
fn only_one_tab_is_handed_a_client_tools_call() {
    let rig = Rig::start();
    let session = with_client_tool(&rig, 300);
    let handed = |chunks: &Chunks| chunks.0.iter().filter(|chunk| chunk["providerExecuted"] == false).count();
    let first = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let second = Chunks::of(rig.server.get(&format!("/ai-sdk/chat/{}/stream", session.id)));
    assert_eq!((handed(&first), handed(&second)), (1, 0));
    assert_eq!(second.one("finish")["messageMetadata"]["status"], "waiting");

    let call = &first.all("tool-input-available")[0]["toolCallId"];
    let part = json!({"type": "tool-pick", "toolCallId": call, "state": "output-error", "errorText": "No colours."});
    assert_eq!(Chunks::of(rig.server.post(CHAT, chat_answer(&session.id, part))).text(), "Picked.");
    assert_contains(rig.model.last().news(), "No colours.");
}

#[test]
fn a_run_that_only_follows_leaves_a_call_to_the_client_that_has_the_tool() {
    let rig = Rig::start();
    let session = with_client_tool(&rig, 300);
    let mut turn = session.start("Go.");
    let call = turn.until("ToolStarted")["call_id"].clone();
    let mut follower = rig.server.post(AG_UI, json!({"threadId": session.id, "runId": "run", "messages": []})).stream();
    follower.until("TOOL_CALL_END");
    session.post("/tool-claims", json!({"call_id": call})).ok();
    let part = json!({"type": "tool-pick", "toolCallId": call, "state": "output-available", "output": "red"});
    Chunks::of(rig.server.post(CHAT, chat_answer(&session.id, part)));
    assert_eq!(Chunks(follower.drain()).text(), "Picked.");
}

#[test]
fn the_question_after_a_client_tools_result_has_a_step_of_its_own() {
    for next in [bash("true"), call("pick", json!({"again": true}))] {
        let rig = Rig::start();
        let options = json!({"approval_policy": "auto", "client_tools": [{"name": "pick"}]});
        let session = rig.session_with(options, script![reply![call("pick", json!({})), next]]);
        let send = |request| Chunks::of(rig.server.post(CHAT, request));
        let asked = send(chat(&session.id, "Go.", json!({})));
        let handed = send(chat_approval(&session.id, asked.one("tool-approval-request"), true));
        let call = &handed.one("tool-input-available")["toolCallId"];
        let part = json!({"type": "tool-pick", "toolCallId": call, "state": "output-available", "output": "red"});
        let rest = send(chat_answer(&session.id, part));
        assert_eq!(rest.0[1]["type"], "start-step");
        rest.one("tool-approval-request");
    }
}

#[test]
fn a_result_that_comes_too_late_gives_way_to_what_the_model_read() {
    let rig = Rig::start();
    let session = with_client_tool(&rig, 1);
    let mut request = with(run(&session.id, "Go.", json!({})), "tools", json!([{"name": "pick"}]));
    let asked = Chunks::of(rig.server.post(AG_UI, request.clone()));
    session.stored_turn(asked.0[0]["metadata"]["turn_id"].str()).ok();

    let late =
        json!({"id": "late", "role": "tool", "toolCallId": asked.one("TOOL_CALL_END")["toolCallId"], "content": "red"});
    request["messages"].as_array_mut().unwrap().push(late);
    let rest = Chunks::of(rig.server.post(AG_UI, request));
    assert_lacks(rest.one("MESSAGES_SNAPSHOT").to_string(), "late");
    assert_eq!(rest.one("TOOL_CALL_RESULT")["metadata"]["outcome"], "unknown");
}

#[test]
fn the_ai_sdk_is_handed_a_question_as_a_tool_to_run() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"ask_user": true}), script![crate::questions::ask(), "Thanks."]);
    let asked = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let handed = *asked.all("tool-input-available").last().unwrap();
    handed
        .assert_fits(json!({"providerExecuted": false, "toolName": "ask_user", "input": {"options": ["plum", "fig"]}}));
    let part = json!({"type": "tool-ask_user", "toolCallId": handed["toolCallId"], "state": "output-available", "output": "quince"});
    assert_eq!(Chunks::of(rig.server.post(CHAT, chat_answer(&session.id, part))).text(), "Thanks.");
    assert_contains(rig.model.last().news(), "quince");
    let replay = Chunks::of(rig.server.get(&format!("/ai-sdk/chat/{}/stream?turn=turn_1", session.id)));
    assert_eq!(
        (replay.text().as_str(), &replay.one("tool-input-available")["providerExecuted"]),
        ("Thanks.", &json!(true))
    );
}

#[test]
fn in_ag_ui_a_question_is_an_interrupt() {
    let rig = Rig::start();
    for (status, payload, told) in
        [("resolved", json!({"answer": "quince"}), "quince"), ("cancelled", Value::Null, "declined")]
    {
        let session = rig.session_with(json!({"ask_user": true}), script![crate::questions::ask(), "Thanks."]);
        let request = run(&session.id, "Go.", json!({}));
        let asked = Chunks::of(rig.server.post(AG_UI, request.clone()));
        let interrupt = &asked.one("RUN_FINISHED")["outcome"]["interrupts"][0];
        interrupt.assert_fits(json!({"reason": "input_required", "message": "Which fruit?"}));
        let resume = |status, payload| {
            let resume = json!([{"interruptId": interrupt["id"], "status": status, "payload": payload}]);
            rig.server.post(AG_UI, with(request.clone(), "resume", resume))
        };
        resume("resolved", json!({"approved": true})).refused(422);
        assert_eq!(Chunks::of(resume(status, payload)).text(), "Thanks.");
        assert_contains(rig.model.last().news(), told);
    }
}
