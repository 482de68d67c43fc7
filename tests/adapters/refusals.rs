//! Bad input is refused by name, and changes nothing.

use super::*;

#[test]
fn a_bad_first_request_leaves_no_session() {
    let rig = Rig::start();
    let refuses = |route, request: Value, wanted| assert_contains(rig.server.post(route, request).refused(422), wanted);
    for (route, request) in PROTOCOLS {
        refuses(route, json!({}), "missing field");
        refuses(route, request("", "Hi.", json!({})), "256 bytes");
        refuses(route, request(&"a".repeat(257), "Hi.", json!({})), "256 bytes");
        refuses(route, request("a\0", "Hi.", json!({})), "control character");
        refuses(route, request("a", " ", json!({})), "some text");
        refuses(route, request("a", "Hi.", json!({"sesion": {}})), "sesion");
        refuses(route, request("a", "Hi.", json!({"session": {"approval_policy": "maybe"}})), "approval_policy");
        refuses(route, request("a", "Hi.", json!({"if_busy": "steer"})), "if_busy");
        refuses(route, request("a", "Hi.", json!({"budget": {"tokens": 0}})), "budget.tokens");
        refuses(route, with(request("a", "Hi.", json!({})), "messages", json!([7])), "messages");
        rig.server.send("POST", route, "{").expect(400);
    }
    for (url, wanted) in [("https://example.com/a.png", "data: URL"), ("data:image/png;base64,AAAA", "images[0]")] {
        let mut request = chat("a", "Hi.", json!({}));
        request["messages"][0]["parts"].as_array_mut().unwrap().push(json!({"type": "file", "url": url}));
        refuses(CHAT, request, wanted);

        let mut request = run("a", "Hi.", json!({}));
        request["messages"][0]["content"] =
            json!([{"type": "text", "text": "Hi."}, {"type": "image", "source": {"type": "url", "value": url}}]);
        refuses(AG_UI, request, wanted);
    }
    refuses(CHAT, json!({"id": "a", "messages": []}), "messages");
    assert_eq!(rig.server.get("/sessions").ok()["sessions"], json!([]));

    let mended = Chunks::of(rig.server.post(CHAT, chat("a", "Hi.", json!({"session": {"title": "Mended"}}))));
    assert_eq!(rig.server.attach(mended.session_id()).get("").ok()["title"], "Mended");
}

#[test]
fn an_answer_to_what_was_never_asked_is_refused_and_the_question_stays_open() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
    let asked = Chunks::of(rig.server.post(CHAT, chat(&session.id, "Go.", json!({}))));
    let request = asked.one("tool-approval-request");

    for (field, value) in [("approvalId", "other"), ("toolCallId", "call_999"), ("toolCallId", ""), ("toolCallId", "x")]
    {
        let answer = chat_approval(&session.id, &with(request.clone(), field, json!(value)), true);
        assert_contains(rig.server.post(CHAT, answer).refused(422), "never asked");
    }
    let made_up =
        json!({"type": "tool-x", "toolCallId": request["toolCallId"], "state": "output-available", "output": "ok"});
    assert_contains(rig.server.post(CHAT, chat_answer(&session.id, made_up)).refused(422), "never asked");
    assert_contains(rig.server.post(CHAT, chat_answer(&session.id, json!({"type": "text"}))).refused(422), "no new");
    rig.server.post(CHAT, chat_approval("unknown", request, true)).expect(404);

    let id = format!("{}:{}", request["toolCallId"].str(), request["approvalId"].str());
    for (payload, wanted) in [(json!(null), "approved"), (json!({"approved": true, "editedArgs": {}}), "editedArgs")] {
        let resume = json!([{"interruptId": id, "status": "resolved", "payload": payload}]);
        let answer = with(run(&session.id, "Go.", json!({})), "resume", resume);
        assert_contains(rig.server.post(AG_UI, answer).refused(422), wanted);
    }
    assert_eq!(session.get("").ok()["pending_approval"], true);
    assert!(!rig.exists("ran"));
}

#[test]
fn any_name_stays_a_name_and_unknown_fields_are_passed_over() {
    let rig = Rig::start();
    let request = with(chat("../é ?/x", "Hi.", json!({})), "system", json!("From the page."));
    let first = Chunks::of(rig.server.post(CHAT, request));
    let second = Chunks::of(rig.server.post(AG_UI, with(run("../é ?/x", "Again.", json!({})), "state", json!({}))));
    assert_eq!(first.session_id(), second.session_id());
    assert!(rig.server.attach(first.session_id()).workspace().ends_with(first.session_id()));
    rig.server.get("/ai-sdk/chat/..%2F%C3%A9%20%3F%2Fx/stream").expect(204);
}
