//! What the streams carry.

use super::*;

#[test]
fn live_text_arrives_before_its_reply_is_whole() {
    for ((route, request), query, delta) in
        [(PROTOCOLS[0], "?live=true", "text-delta"), (PROTOCOLS[1], "", "TEXT_MESSAGE_CONTENT")]
    {
        let (rig, gate) = (Rig::start(), Gate::new());
        rig.model.script(script![reply!["One\n\ndata: x", &gate, " two."]]);
        let mut stream = rig.server.post(&format!("{route}{query}"), request("a", "Hi.", json!({}))).stream();
        stream.until(delta);
        gate.open();
        assert_eq!(Chunks(stream.drain()).text(), "One\n\ndata: x two.");
    }
}

#[test]
fn a_voided_reply_leaves_no_call_and_no_thinking_behind() {
    let rig = Rig::start();
    let replies = || script![reply![thinking("Hm."), "Void.", bash("touch ran"), pause(50), CUT], "Kept."];
    rig.model.script(replies());
    let response = rig.server.post(CHAT, chat("a", "Hi.", json!({})));
    assert_eq!(response.header("x-vercel-ai-ui-message-stream"), "v1");
    let chunks = Chunks::of(response);
    assert_eq!((chunks.text().as_str(), chunks.all("tool-input-available").len()), ("Kept.", 0));
    assert_eq!(chunks.0.last().unwrap(), "[DONE]");

    rig.model.script(replies());
    let events = Chunks::of(rig.server.post(AG_UI, run("b", "Hi.", json!({}))));
    let kept = events.one("MESSAGES_SNAPSHOT")["messages"].as_array().unwrap();
    assert_eq!(kept.iter().map(|message| message["content"].str()).collect::<Vec<_>>(), ["Hi.", ""]);
    assert!(events.all("TOOL_CALL_START").is_empty());
}

#[test]
fn a_failure_ends_with_its_part_and_then_an_error() {
    let rig = Rig::start();
    rig.model.script(script![Http::error(401)]);
    let chunks = Chunks::of(rig.server.post(CHAT, chat("a", "Hi.", json!({}))));
    let [.., failure, error, _done] = &chunks.0[..] else { panic!("{:?}", chunks.0) };
    let wanted = json!({"type": "data-failure", "data": {"code": "provider_auth", "effects": {"retry": "safe"}}});
    assert!(failure.fits(&wanted), "{failure}");
    assert_eq!(*error, json!({"type": "error", "errorText": failure["data"]["error"]}));
    assert!(chunks.text().is_empty() && chunks.all("finish").is_empty());
}

#[test]
fn a_failed_child_is_told_apart_from_a_failed_turn() {
    let rig = Rig::start();
    let replies = || script![call("subagent", json!({"goal": "Look."})), Http::error(400), "It failed."];
    rig.model.script(replies());
    let chunks = Chunks::of(rig.server.post(CHAT, chat("a", "Hi.", json!({}))));
    assert_eq!(chunks.all("data-subagent")[1]["data"]["failure"]["code"], "provider_rejected");
    assert_eq!(chunks.one("finish")["finishReason"], "stop");

    rig.model.script(replies());
    let events = Chunks::of(rig.server.post(AG_UI, run("b", "Hi.", json!({}))));
    assert_eq!(events.one("SUBAGENT_ERROR")["code"], "provider_rejected");
    assert_eq!(events.one("RUN_FINISHED")["result"]["completion_status"], "completed");
}

#[test]
fn text_that_a_childs_question_cuts_in_two_arrives_once() {
    for query in ["", "?live=true"] {
        let (rig, child_may_ask, root_may_end) = (Rig::start(), Gate::new(), Gate::new());
        let (first, second) = (child_may_ask.clone(), root_may_end.clone());
        rig.model.fallback(Reply::with(move |request| {
            match (request.opening().contains("Child."), request.replies()) {
                (true, 0) => Reply::from(vec![Part::from(&first), bash("true")]),
                (false, 0) => call("subagent", json!({"goal": "Child.", "background": true})).into(),
                (false, 1) => vec![Part::from("One"), Part::from(&second), Part::from(" two.")].into(),
                _ => "End.".into(),
            }
        }));
        let session = rig.session_with(json!({"approval_policy": "auto"}), Vec::new());
        let (mut events, route) = (session.events("?after=0"), format!("{CHAT}{query}"));
        let response = rig.server.post(&route, chat(&session.id, "Go.", json!({})));
        events.until("StreamDelta");
        child_may_ask.open();
        let asked = Chunks::of(response);
        root_may_end.open();
        let rest = rig.server.post(&route, chat_approval(&session.id, asked.one("tool-approval-request"), true));
        assert_eq!(asked.text() + &Chunks::of(rest).text(), "One two.End.");
    }
}

#[test]
fn a_turns_validated_output_is_given_with_its_ending() {
    let rig = Rig::start();
    rig.model.fallback(r#"{"ok": true}"#);
    let options = json!({"output_schema": {"type": "object", "required": ["ok"]}});
    let chunks = Chunks::of(rig.server.post(CHAT, chat("a", "Hi.", options.clone())));
    assert_eq!(chunks.one("finish")["messageMetadata"]["output"], json!({"ok": true}));
    let events = Chunks::of(rig.server.post(AG_UI, run("b", "Hi.", options)));
    assert_eq!(events.one("RUN_FINISHED")["result"]["output"], json!({"ok": true}));
}
