//! A request that a provider refuses must not take the session with it, nor cost more history than it has to.

use super::{is_for_a_summary, on, retry_codes, screenshot, strict};
use crate::harness::*;

fn window_of(tokens: u64) -> Reply {
    Http::saying(400, &format!("This model's maximum context length is {tokens} tokens.")).into()
}

fn refuse_quinces(rig: &Rig, refusal: Http, steps: Vec<Part>) {
    strict(rig, steps, move |request| request.text().contains("quince").then(|| refusal.clone().into()));
}

#[test]
fn a_refusal_with_no_reason_costs_the_prompt_only_if_it_comes_twice() {
    let rig = Rig::start();
    let session = rig.session(script![Http::error(400)]);
    session.prompt("The task.").failed("provider_rejected");
    session.prompt("Try again.").ok();
    assert_contains(rig.model.last().text(), "The task.");

    refuse_quinces(&rig, Http::error(400), vec![]);
    session.prompt("A quince.").failed("provider_rejected");
    session.prompt("A pear.").failed("provider_rejected");
    session.prompt("A plum.").ok();
}

#[test]
fn an_output_cap_that_overflows_the_window_is_lowered() {
    let rig = Rig::start();
    let is_over = |request: &Request| request.tokens() + request.json["max_tokens"].as_u64().unwrap() > 32_768;
    strict(&rig, vec![], move |request| is_over(request).then(|| window_of(32_768)));
    assert_eq!(retry_codes(&rig.session_with(on("claude"), script![]).prompt("Hello.").ok()).len(), 1);
}

#[test]
fn dense_text_corrects_the_count_and_leaves_the_window_whole() {
    let rig = Setup::new().provider("context_window = 8192").start();
    let is_over = |request: &Request| request.text().matches(|digit: char| digit.is_ascii_digit()).count() > 6000;
    strict(&rig, vec![bash("seq 10000 11500")], move |request| is_over(request).then(|| window_of(8192)));
    let session = rig.session(script![]);
    assert!(!retry_codes(&session.prompt("Count.").ok()).is_empty());
    session.prompt(&"words ".repeat(2800)).ok();
}

#[test]
fn a_count_of_dense_text_never_stops_a_request_that_fits() {
    let rig = Setup::new().toml("providers.claude.context_window = 4096").start();
    let dense =
        Reply::with(|request| reply!["One.", Part::Usage { input: request.tokens() * 4, output: 10, cached: 0 }]);
    let session = rig.session(script![dense]);
    session.prompt("Go.").ok();
    session.patch(on("claude")).ok();
    session.prompt("Hi.").ok();
}

#[test]
fn only_the_new_images_are_blamed_and_each_keeps_its_id() {
    let rig = Rig::start();
    let bad = Http::saying(400, "Could not process image");
    rig.session(script![screenshot(&rig, 0), screenshot(&rig, 1), bad]).prompt("Look.").ok();
    assert_eq!(rig.model.last().images(), [png(16, 16, 0)]);
    assert_contains(rig.model.last().news(), "blob:");
}

#[test]
fn a_file_whose_text_was_trimmed_away_is_not_overwritten() {
    let rig = Setup::new().provider("context_window = 6000").start();
    let content = "a line that matters a lot\n".repeat(650);
    rig.write("a.py", &content);
    let calls = script![
        call("file_read", json!({"path": "a.py"})),
        call("file_write", json!({"path": "a.py", "content": "x"}))
    ];
    assert_eq!(rig.session(calls).prompt("Go.").ok().results()[1]["is_error"], true);
    assert_eq!(rig.read("a.py"), content);
}

#[test]
fn a_compaction_says_when_the_model_had_no_part_in_it() {
    let rig = Rig::start();
    let session = rig.session(script!["Remember this.", Http::error(401), Http::error(400)]);
    session.prompt("Go.").ok();
    assert_contains(session.post("/compact", json!({})).refused(409), "key");
    assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["by_digest"], true);
}

#[test]
fn a_compaction_that_waits_can_be_stopped() {
    let rig = Rig::start();
    strict(&rig, vec![], |request| {
        is_for_a_summary(request).then(|| Http::error(429).header("retry-after", 600).into())
    });
    let stops: [fn(&Session); 2] = [|session| drop(session.cancel()), |session| drop(session.delete("").ok())];
    for stop in stops {
        let session = rig.session(script![]);
        session.prompt("Go.").ok();
        let mut events = session.events("");
        std::thread::scope(|scope| {
            let compaction = scope.spawn(|| session.post("/compact", json!({})));
            events.until("ProviderRetry");
            assert_eq!(session.post("/prompt", json!({"prompt": "Now."})).expect(409)["code"], "compacting");
            stop(&session);
            assert_contains(compaction.join().unwrap().refused(409), "stopped");
        });
    }
}
