//! What a content filter refuses ends one turn as a `refusal`, and does not block the next.

use super::{on, screenshot, strict};
use crate::harness::*;

/// A reply that is filtered, one that an error breaks off, and errors under two statuses.
fn refusals() -> [Reply; 4] {
    let flagged = json!({"error": {"code": 403, "metadata": {"reasons": ["fruit"], "flagged_input": "quince"}}});
    [
        reply!["A quince is", raw(chunk(json!({}), Some("content_filter")) + DONE)],
        reply!["A quince is", raw(frame(json!({"error": {"code": "1301"}})))],
        Http::new(403, flagged).into(),
        Http::saying(400, "Content Exists Risk").into(),
    ]
}

fn refuse_quinces(rig: &Rig, refusal: Reply, steps: Vec<Part>) {
    strict(rig, steps, move |request| request.text().contains("quince").then(|| refusal.clone()));
}

fn filtered() -> Reply {
    Http::new(400, json!({"error": {"code": "content_filter"}})).into()
}

#[test]
fn a_refused_prompt_does_not_block_the_next() {
    let rig = Rig::start();
    for refusal in refusals() {
        refuse_quinces(&rig, refusal, vec![]);
        let session = rig.session(script![]);
        session.prompt("A plum.").ok();
        for _ in 0..5 {
            session.prompt("A quince.").blocked("refusal");
        }
        session.resume().blocked("refusal");
        session.prompt("A pear.").ok();
        assert_contains(rig.model.last().text(), "A plum.");
        assert_contains(rig.model.last().news(), "the provider refused");
    }
}

#[test]
fn a_refused_result_is_withheld_and_the_model_learns_that_its_call_ran() {
    let rig = Rig::start();
    rig.write("fruit", "quince");
    for refusal in refusals() {
        refuse_quinces(&rig, refusal, vec![bash("cat fruit")]);
        let session = rig.session(script![]);
        session.prompt("Read it.").blocked("refusal");
        session.prompt("Never mind.").ok();
        for kept in ["Read it.", "cat fruit", "This call ran."] {
            assert_contains(rig.model.last().json.to_string(), kept);
        }
    }
}

#[test]
fn a_refused_image_is_withheld() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        strict(&rig, vec![screenshot(&rig, 0)], |request| (!request.images().is_empty()).then(filtered));
        let session = rig.session_with(on(provider), script![]);
        assert_eq!(session.prompt("Look.").blocked("refusal").one("Notice")["code"], "content_policy");
        session.prompt("Never mind.").ok();
    }
}

#[test]
fn the_models_own_words_go_after_a_second_refusal() {
    let rig = Rig::start();
    let refuse = |request: &Request| request.json.to_string().contains("quince").then(filtered);
    strict(&rig, vec!["Noted.".into(), bash("echo quince")], refuse);
    let session = rig.session(script![]);
    session.prompt("A plum.").ok();
    session.prompt("Go.").blocked("refusal");
    session.prompt("Never mind.").blocked("refusal");
    session.prompt("A pear.").ok();
    assert_contains(rig.model.last().text(), "Noted.");
    assert_contains(rig.model.last().text(), "This call ran.");
}

#[test]
fn a_history_that_another_model_refuses_goes_last() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    session.prompt("A quince.").ok();
    session.patch(on("claude")).ok();
    refuse_quinces(&rig, filtered(), vec![]);
    for _ in 0..4 {
        session.prompt("A pear.").blocked("refusal");
    }
    session.prompt("A pear.").ok();
}

#[test]
fn a_summary_does_not_repeat_what_was_refused() {
    let rig = Rig::start();
    refuse_quinces(&rig, filtered(), vec![]);
    let session = rig.session(script![]);
    session.prompt("A plum.").ok();
    session.prompt("A quince.").blocked("refusal");
    assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["by_digest"], false);
    session.prompt("A pear.").ok();
}

#[test]
fn a_refused_child_can_be_resumed() {
    let rig = Rig::start();
    rig.write("fruit", "quince");
    strict(&rig, vec![call("subagent", json!({"goal": "Read it."})), bash("cat fruit")], |request| {
        let news = request.news();
        let child = news.split_once("resume: \"").and_then(|(_, rest)| rest.split('"').next());
        let resume = child.map(|child| call("subagent", json!({"goal": "Never mind.", "resume": child})).into());
        resume.or_else(|| request.text().contains("quince").then(filtered))
    });
    let turn = rig.session(script![]).prompt("Delegate.").ok();
    let reports = turn.results().into_iter().filter(|result| result["tool_name"] == "subagent");
    let endings: Vec<_> =
        reports.map(|report| json!([report["result"]["status"], report["result"]["reason"]])).collect();
    assert_eq!(endings, [json!(["blocked", "refusal"]), json!(["completed", null])]);
}

#[test]
fn a_refused_report_from_the_background_is_withheld() {
    let rig = Rig::start();
    rig.write("fruit", "quince");
    let task = call(
        "bash_run",
        json!({"command": "until [ -e go ]; do sleep 0.02; done; cat fruit", "run_in_background": true}),
    );
    refuse_quinces(&rig, filtered(), vec![task]);
    let session = rig.session(script![]);
    session.prompt("Start it.").ok();
    rig.write("go", "");
    session.events("?after=0").until("TaskEnded");
    session.prompt("And?").blocked("refusal");
    session.prompt("Never mind.").ok();
    assert_contains(rig.model.last().news(), "has ended");
}
