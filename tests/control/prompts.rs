//! Each way in for a prompt meets the operator's `prompt` hooks, and only once.

use super::{
    hooks::{answer_to, asked, hook},
    *,
};

/// Its hook refuses a `CANARY`, and adds context to any other prompt.
fn guarded() -> Setup {
    let deny = answer_to("CANARY", json!({"decision": "deny", "reason": "No birds."}));
    Setup::new().toml(hook("prompt", &format!(r#"{deny} | grep . || echo '{{"context": "Be brief."}}'"#)))
}

fn prompts(rig: &Rig) -> Vec<String> {
    asked(rig).iter().map(|question| question["prompt"].str().to_owned()).collect()
}

#[test]
fn a_busy_session_screens_what_it_would_take_and_nothing_else() {
    let (rig, gate) = (guarded().start(), Gate::new());
    let session = rig.session(script![reply!["Wait.", &gate]]);
    let running = session.start("First.").until("StreamDelta")["turn_id"].clone();
    let send = |text: &str, if_busy: &str| {
        session.with("prefer", "respond-async").post("/prompt", json!({"prompt": text, "if_busy": if_busy}))
    };
    send("Refused anyway.", "reject").refused(409);
    for if_busy in ["steer", "queue", "interrupt"] {
        assert_contains(send("CANARY", if_busy).refused(403), "No birds.");
    }
    send("Steer.", "steer").expect(202);
    let queued = send("Queue.", "queue").expect(202);
    gate.open();
    session.stored_turn(running.str()).ok();
    session.stored_turn(queued["turn_id"].str()).ok();

    assert_eq!(prompts(&rig), ["First.", "CANARY", "CANARY", "CANARY", "Steer.", "Queue."]);
    assert_eq!([&asked(&rig)[4]["turn_id"], &asked(&rig)[5]["turn_id"]], [&running, &Value::Null]);
    assert_eq!(rig.model.last().text().matches("Be brief.").count(), 3);
    assert!(!rig.stores("CANARY"));
}

#[test]
fn a_repeat_under_its_key_is_not_screened_again_and_a_refusal_uses_no_key() {
    let rig = guarded().start();
    let session = rig.session(script![]).with("idempotency-key", "once");
    session.post("/prompt", json!({"prompt": "CANARY"})).refused(403);
    let first = session.prompt("Go.").ok().id;
    rig.server.crash();
    assert_eq!(session.prompt("Go.").ok().id, first);
    session.post("/prompt", json!({"prompt": "Another."})).refused(422);
    assert_eq!(prompts(&rig), ["CANARY", "Go."]);
}

#[test]
fn a_frontends_message_is_screened_once_however_often_it_is_sent() {
    let rig = guarded().start();
    let chat = |text: &str| {
        let message = json!({"id": text, "role": "user", "parts": [{"type": "text", "text": text}]});
        rig.server.post("/ai-sdk/chat", json!({"id": "chat", "messages": [message], "trigger": "submit-message"}))
    };
    let run = |text: &str| {
        let message = json!({"id": text, "role": "user", "content": text});
        rig.server.post("/ag-ui", json!({"threadId": "thread", "runId": "run", "messages": [message]}))
    };
    for send in [&chat as &dyn Fn(&str) -> Response, &run] {
        assert_contains(send("CANARY").refused(403), "No birds.");
        send("Go.").stream().drain();
        send("Go.").stream().drain();
    }
    assert_eq!(prompts(&rig), ["CANARY", "Go.", "CANARY", "Go."]);
    assert_eq!(rig.model.count(), 2);
}
