//! `ask_user` on the API. Restarts, frontends, webhooks and the command line have their own tests of it.

use crate::harness::*;

pub fn ask() -> Part {
    call("ask_user", json!({"question": "Which fruit?", "options": ["plum", "fig"]}))
}

#[test]
fn a_subagents_question_is_listed_until_it_has_its_one_answer() {
    let rig = Setup::new().env("CANDOR_SECRET_KEY", "k".repeat(32)).start();
    let options = json!({"ask_user": true, "approval_policy": "auto", "secrets": {"KEY": "CANARY-secret"}});
    let session = rig.session_with(options, script![call("subagent", json!({"goal": "Ask."})), ask()]);
    let mut stream = session.start("Go.");
    let asked = stream.until("QuestionAsked");
    let id = &asked["call_id"];
    let question =
        json!({"call_id": id, "question": "Which fruit?", "options": ["plum", "fig"], "agent_id": asked["agent_id"]});
    session.get("").ok().assert_fits(json!({"pending_questions": [question]}));

    let answer = |text: &str| session.post("/answers", json!({"call_id": id, "answer": text}));
    answer(" ").refused(422);
    answer(&"x".repeat(70_000)).refused(413);
    session.post("/tool-results", json!({"call_id": id, "content": "forged"})).refused(409);
    session.post("/answers", json!({"call_id": "call_1", "answer": "fig"})).refused(409);
    answer("quince CANARY-secret").ok();
    answer("quince CANARY-secret").ok();
    answer("fig").refused(409);
    stream.turn().ok().with_effects("tool_completed", "repeats_output");
    assert_contains(rig.model.request(2).news(), "quince [masked secret]");
    assert_eq!(session.get("").ok()["pending_questions"], json!([]));
}

#[test]
fn a_question_with_no_answer_leaves_nothing_in_doubt() {
    let rig = Rig::start();
    let blank = call("ask_user", json!({"question": " "}));
    let session = rig.session_with(json!({"ask_user": true, "approval_timeout_seconds": 1}), script![blank, ask()]);
    let turn = session.prompt("Go.").ok().with_effects("tool_completed", "repeats_output");
    assert_contains(rig.model.last().news(), "Nobody answered within 1 s");
    session.post("/answers", json!({"call_id": turn.one("QuestionAsked")["call_id"], "answer": "Late."})).refused(409);

    let session = rig.session_with(json!({"ask_user": true}), script![ask()]);
    let mut stream = session.start("Go.");
    stream.until("QuestionAsked");
    session.cancel();
    stream.turn().failed("cancelled").with_effects("tool_completed", "repeats_output");
}
