//! A conversation outgrows the window, and goes on.

use super::{is_for_a_summary, most, on, retry_codes, screenshot, strict, too_long};
use crate::harness::*;

const WINDOW: u64 = 8192;
const REQUEST: &str = "Count, and never touch quince.txt.";

fn small_window() -> Rig {
    Setup::new().provider(&format!("context_window = {WINDOW}")).start()
}

fn past_the_window(request: &Request) -> Option<Reply> {
    (request.tokens() > WINDOW).then(too_long)
}

/// Steps whose bulk is in their results, which can be dropped.
fn long_results(count: usize) -> Vec<Part> {
    (1..=count).map(|step| bash(format!("seq {step}000 {step}400"))).collect()
}

/// Steps whose bulk is in their arguments, which only a summary can shorten.
fn long_calls(count: usize) -> Vec<Part> {
    let write = |step| call("file_write", json!({"path": format!("part-{step}"), "content": "words ".repeat(400)}));
    (0..count).map(write).collect()
}

fn summaries(rig: &Rig) -> usize {
    rig.model.requests().iter().filter(|request| is_for_a_summary(request)).count()
}

#[test]
fn old_output_goes_first_and_needs_no_model() {
    let rig = small_window();
    strict(&rig, long_results(12), past_the_window);
    let turn = rig.session(script![]).prompt(REQUEST).ok();
    turn.all("ContextTrimmed")[0].assert_fits(json!({"reason": "tokens", "left_out": {"messages": 0}}));
    assert_eq!((summaries(&rig), retry_codes(&turn).len(), turn.results().len()), (0, 0, 12));
    assert_lacks(rig.model.last().text(), "\n1399");
    assert_contains(rig.model.last().news(), "12399");
}

#[test]
fn a_summary_comes_before_the_window_is_full() {
    let rig = small_window();
    for provider in PROVIDERS {
        strict(&rig, long_calls(20), past_the_window);
        let before = rig.model.count();
        let turn = rig.session_with(on(provider), script![]).prompt(REQUEST).ok();
        assert_eq!((turn.text().as_str(), turn.results().len()), ("Done.", 20), "a summary is not shown as a reply");
        assert_eq!(turn.end["usage"]["output_tokens"], 10 * (rig.model.count() - before), "summaries count");
        assert_contains(rig.model.last().opening(), "The model's own summary.");
        assert_contains(rig.model.last().opening(), REQUEST);
    }
    assert!(most(&rig, Request::tokens) <= WINDOW);
}

#[test]
fn a_summary_keeps_the_request_the_rules_the_todos_and_the_doubts_word_for_word() {
    let rig = small_window();
    rig.write("AGENTS.md", "Use tabs.");
    rig.write("lib/AGENTS.md", "Name things after fruit.");
    rig.write("lib/code", "code");
    let session = rig.session(script!["Long ago."]);
    session.prompt("An old request.").ok();
    let mut steps = vec![
        call("file_read", json!({"path": "lib/code"})),
        call("todo_write", json!({"tasks": [{"title": "Pick the plums", "status": "pending"}]})),
        call("bash_run", json!({"command": "sleep 600 # deploy", "timeout": 1})),
        screenshot(&rig, 0),
    ];
    steps.extend(long_calls(30));
    strict(&rig, steps, past_the_window);
    session.prompt(REQUEST).ok();

    assert!(summaries(&rig) >= 2, "they survive a summary of a summary");
    assert!(rig.model.requests().iter().all(|request| !is_for_a_summary(request) || request.images().is_empty()));
    let last = rig.model.last();
    for kept in [REQUEST, "Name things after fruit.", "Pick the plums", "unknown: bash_run", "sleep 600 # deploy"] {
        assert_contains(last.opening(), kept);
    }
    assert_contains(last.system(), "Use tabs.");
    assert_lacks(last.text(), "An old request.");
}

#[test]
fn with_no_usable_summary_a_digest_stands_in() {
    let rig = small_window();
    let failures = script![Http::error(500), Http::error(400), too_long(), " \n", reply!["Half a summ", CUT]];
    for failure in failures {
        let refuse = move |request: &Request| is_for_a_summary(request).then(|| failure.clone());
        strict(&rig, long_calls(10), refuse);
        assert_eq!(rig.session(script![]).prompt(REQUEST).ok().text(), "Done.");
        let opening = rig.model.last().opening();
        for kept in ["summarised", "part-0", REQUEST] {
            assert_contains(&opening, kept);
        }
        assert_lacks(opening, "Half a summ");
    }
    assert!(most(&rig, Request::tokens) <= WINDOW);
}

#[test]
fn a_summary_that_rambles_is_cut() {
    let rig = small_window();
    strict(&rig, long_calls(20), |request| is_for_a_summary(request).then(|| "and so on ".repeat(20_000).into()));
    rig.session(script![]).prompt(REQUEST).ok();
    assert!(summaries(&rig) > 0 && most(&rig, Request::tokens) <= WINDOW);
}

#[test]
fn a_window_that_nobody_stated_is_learnt_from_an_overflow() {
    let rig = Rig::start();
    let named = Http::saying(400, &format!("This model's maximum context length is {WINDOW} tokens."));
    for (refusal, most_refusals) in [(named.into(), 1), (too_long(), 3)] {
        let steps = long_results(15).into_iter().zip(long_calls(15)).flat_map(<[Part; 2]>::from).collect();
        strict(&rig, steps, move |request| (request.tokens() > WINDOW).then(|| Reply::clone(&refusal)));
        let turn = rig.session(script![]).prompt(REQUEST).ok();
        assert!((1..=most_refusals).contains(&retry_codes(&turn).len()), "{:?}", retry_codes(&turn));
        assert_eq!(turn.results().len(), 30);
        assert_contains(rig.model.last().opening(), REQUEST);
    }
}

#[test]
fn text_that_takes_more_tokens_than_usual_is_allowed_for() {
    let rig = Setup::new().provider("context_window = 24000").start();
    let steps = std::sync::Mutex::new(long_calls(20).into_iter());
    rig.model.fallback(Reply::with(move |request| {
        let next = if is_for_a_summary(request) { None } else { steps.lock().unwrap().next() };
        reply![next.unwrap_or("Done.".into()), Part::Usage { input: request.tokens() * 3, output: 10, cached: 0 }]
    }));
    rig.session(script![]).prompt(REQUEST).ok();
    assert!(most(&rig, Request::tokens) * 3 <= 24_000);
}

#[test]
fn one_result_or_call_larger_than_the_window_is_got_past() {
    let rig = small_window();
    let giant_call = call("file_write", json!({"path": "giant", "content": "words ".repeat(20_000)}));
    strict(&rig, vec![bash("seq 100000; seq 100000 >&2"), giant_call], past_the_window);
    let turn = rig.session(script![]).prompt(REQUEST).ok();
    assert_eq!((retry_codes(&turn).len(), rig.read("giant").len()), (0, 120_000));
    assert_contains(rig.model.request(1).news(), "100000");
}

#[test]
fn a_giant_prompt_fails_with_its_cause_and_does_not_wedge_the_session() {
    for rig in [small_window(), Rig::start()] {
        strict(&rig, vec![], past_the_window);
        let session = rig.session(script![]);
        let turn = session.prompt(&"words ".repeat(20_000)).failed("context_overflow").with_effects("none", "safe");
        assert_contains(turn.end["error"].str(), "window");
        session.prompt("A short one.").ok();
        assert_contains(rig.model.last().news(), "A short one.");
    }
}

#[test]
fn a_giant_prompt_costs_the_session_none_of_its_history() {
    let rig = small_window();
    strict(&rig, long_calls(4), past_the_window);
    let session = rig.session(script![]);
    session.prompt(REQUEST).ok();
    let history = rig.model.last().text();
    session.prompt(&"words ".repeat(20_000)).failed("context_overflow");
    session.prompt("A short one.").ok();
    assert!(rig.model.last().text().starts_with(&history), "{} summaries were made", summaries(&rig));
}

#[test]
fn instructions_larger_than_the_window_fail_with_no_request() {
    let rig = Setup::new().toml(format!("providers.chat.context_window = {WINDOW}")).start();
    let session = rig.session_with(json!({"instructions": "words ".repeat(10_000)}), script![]);
    assert_eq!(session.prompt("Go.").failed("context_overflow").end["origin"]["stage"], "build_context");
    assert_eq!(rig.model.count(), 0);
    session.patch(on("claude")).ok();
    session.resume().ok();
}

#[test]
fn a_cancel_or_a_crash_during_a_summary_loses_nothing() {
    let (rig, gate) = (small_window(), Gate::new());
    let held = gate.clone();
    strict(&rig, long_calls(12), move |request| is_for_a_summary(request).then(|| reply![&held, "At last."]));
    let session = rig.session(script![]);
    let stream = session.start(REQUEST);
    wait_until("a summary is asked for", || summaries(&rig) == 1);
    session.cancel();
    stream.turn().failed("cancelled");

    let resumed = session.post("/resume", json!({})).stream().until("TurnBegin");
    wait_until("it is asked for again", || summaries(&rig) == 2);
    rig.server.crash();
    session.stored_turn(resumed["turn_id"].str()).failed("interrupted");
    gate.open();
    assert_eq!(session.resume().ok().effects["tool_calls"]["completed"], 12);
    assert_contains(rig.model.last().opening(), REQUEST);
}

#[test]
fn compaction_on_request_comes_between_turns_and_keeps_the_journal() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![bash("echo $((6 * 700))"), reply![&gate, "Counted."], "It was counted."]);
    assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["messages"], 0);
    let running = session.start(REQUEST);
    session.post("/compact", json!({})).refused(409);
    gate.open();
    let turn = running.turn().ok();

    let messages = session.get("/messages").ok()["messages"].clone();
    assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["messages"], 3);
    assert_contains(rig.model.last().text(), "4200");
    assert!(session.journal().starts_with(&turn.events));
    session.journal().pop().unwrap().assert_fits(json!({"type": "ContextTrimmed", "turn_id": null}));
    assert_eq!(session.get("/messages").ok()["messages"], messages);

    rig.server.crash();
    session.prompt("Next.").ok();
    assert_contains(rig.model.last().text(), "It was counted.");
    assert_lacks(rig.model.last().text(), "4200");
}
