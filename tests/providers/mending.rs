//! A provider refuses a field, a tool or an image, and the turn goes on without it.

use super::{is_for_a_summary, on, retry_codes, screenshot, strict};
use crate::harness::*;

fn refuse_if(rig: &Rig, refusal: Http, is_refused: impl Fn(&Request) -> bool + Send + Sync + 'static) {
    strict(rig, vec![], move |request| is_refused(request).then(|| refusal.clone().into()));
}

fn has(request: &Request, field: &str) -> bool {
    request.json.to_string().contains(&format!("\"{field}\":"))
}

fn with_tools(provider: &str, names: impl IntoIterator<Item = impl ToString>) -> Value {
    let tool = |name: String| json!({"name": name, "description": "A tool.", "parameters": {"type": "object"}});
    let tools = Vec::from_iter(names.into_iter().map(|name| tool(name.to_string())));
    json!({"model": format!("{provider}/m"), "client_tools": tools})
}

fn with_image() -> Value {
    json!({"prompt": "Look.", "images": [image(&png(16, 16, 0))]})
}

#[test]
fn a_refused_field_is_given_up_and_that_outlasts_a_restart() {
    let rig = Rig::start();
    let mut sessions = Vec::new();
    let fields = ["stream_options", "strict", "cache_control"];
    strict(&rig, vec![], move |request| {
        let field = fields.into_iter().find(|field| has(request, field))?;
        Some(Http::saying(400, &format!("Unknown parameter: '{field}'.")).into())
    });
    for provider in PROVIDERS {
        let session = rig.session_with(on(provider), script![]);
        assert_eq!(retry_codes(&session.prompt("Go.").ok()), ["rejected"], "{provider}");
        sessions.push(session);
    }
    rig.server.crash();
    for session in sessions {
        assert!(retry_codes(&session.prompt("Again.").ok()).is_empty());
    }
}

#[test]
fn a_summary_is_mended_too() {
    let rig = Rig::start();
    refuse_if(&rig, Http::saying(400, "Unsupported parameter: 'max_tokens'"), |request| has(request, "max_tokens"));
    let session = rig.session(script![]);
    session.prompt("Go.").ok();
    assert_ne!(session.post("/compact", json!({})).ok()["left_out"]["by_digest"], true);
    assert!(is_for_a_summary(&rig.model.last()) && has(&rig.model.last(), "max_completion_tokens"));
}

#[test]
fn reasoning_that_may_not_go_back_is_refused_only_once() {
    let rig = Rig::start();
    let refusal = Http::saying(400, "property 'reasoning_content' is unsupported");
    rig.model.fallback(Reply::with(move |request| match has(request, "reasoning_content") {
        true => refusal.clone().into(),
        false => reply![thinking("Hm."), "Done."],
    }));
    let session = rig.session(script![]);
    assert_eq!([(); 3].map(|()| retry_codes(&session.prompt("Go.").ok()).len()), [0, 1, 0]);
}

#[test]
fn a_setting_that_is_given_up_is_told_of() {
    let rig = Setup::new().provider("reasoning_effort = 'low'").start();
    refuse_if(&rig, Http::saying(400, "reasoning_effort: no"), |request| has(request, "reasoning_effort"));
    assert_eq!(rig.session(script![]).prompt("Go.").ok().one("Notice")["code"], "setting_ignored");
}

#[test]
fn tools_that_cannot_be_sent_are_left_out_with_a_notice_in_each_turn() {
    let rig = Rig::start();
    strict(&rig, vec![], |request| {
        let index = request.tools().iter().position(|name| name.starts_with("bad"))?;
        Some(Http::saying(400, &format!("tools.{index}.input_schema: CANARY")).into())
    });
    for provider in PROVIDERS {
        let names = (0..10).map(|number| format!("bad_{number}")).chain(["good".to_owned()]);
        let session = rig.session_with(with_tools(provider, names), script![]);
        for refusals in [10, 0] {
            let turn = session.prompt("Go.").ok();
            assert_eq!((retry_codes(&turn).len(), turn.all("Notice").len()), (refusals, 10));
            assert_eq!(turn.all("Notice")[0]["code"], "tool_left_out");
            assert_contains(turn.all("Notice")[0]["message"].str(), "`bad_0`");
            assert_lacks(json!(turn.events).to_string(), "CANARY");
        }
        assert!(rig.model.last().tools().contains(&"good"));
        assert_contains(rig.model.last().text(), "bad_9");
    }
}

#[test]
fn a_mend_that_does_not_help_is_forgotten_and_the_failure_names_the_part() {
    let rig = Setup::new().provider("extra_body = { temperature = 0 }").start();
    for (message, named) in [
        ("'stream_options' CANARY", "the field `stream_options`"),
        ("tools[0] CANARY", "the tool `"),
        ("temperature CANARY", "the field `temperature` of `extra_body`"),
    ] {
        let (session, before) = (rig.session(script![]), rig.model.count());
        rig.model.fallback(Http::saying(400, message));
        let turn = session.prompt("Go.").failed("provider_rejected");
        assert_contains(turn.end["error"].str(), named);
        assert_lacks(json!(turn.events).to_string() + &rig.server.log(), "CANARY");
        rig.model.fallback("Done.");
        session.prompt("Again.").ok();
        assert!(has(&rig.model.last(), "stream_options"));
        assert_eq!(rig.model.last().tools(), rig.model.request(before).tools());
    }
}

#[test]
fn a_text_only_model_loses_its_images_however_it_says_so() {
    let rig = Rig::start();
    let messages = ["content must be a string", "unknown variant `input_image`", "This model is text-only."];
    for (provider, message) in PROVIDERS.into_iter().zip(messages) {
        refuse_if(&rig, Http::saying(400, message), |request| !request.images().is_empty());
        let session = rig.session_with(on(provider), script![]);
        assert_eq!(session.prompt_with(with_image()).ok().one("Notice")["code"], "images_left_out");
        assert_contains(rig.model.last().news(), "cannot be sent to this model");
        assert!(retry_codes(&session.prompt_with(with_image()).ok()).is_empty());
    }
}

#[test]
fn images_stay_if_they_were_not_the_cause() {
    let rig = Rig::start();
    let down = || Http::error(529).header("x-should-retry", false);
    for refusals in [vec![Http::error(400)], vec![down(), down(), down()]] {
        let session = rig.session(refusals.iter().cloned().map(Reply::from).collect());
        for _ in &refusals {
            session.prompt_with(with_image()).failed("provider_rejected");
        }
        session.prompt("Again.").ok();
        assert_eq!(rig.model.last().images().len(), refusals.len());
    }
}

#[test]
fn the_first_tool_goes_only_after_a_second_refusal_and_any_other_at_once() {
    let rig = Rig::start();
    rig.session(script![]).prompt("Go.").ok();
    for index in [0, 1] {
        let name = rig.model.request(0).tools()[index].to_owned();
        let refusal = Http::saying(400, &format!("tools.{index}.input_schema: no"));
        refuse_if(&rig, refusal, move |request| request.tools().contains(&name.as_str()));
        let session = rig.session(script![]);
        if index == 0 {
            session.prompt("Go.").failed("provider_rejected");
        }
        assert_eq!(session.prompt("Go.").ok().one("Notice")["code"], "tool_left_out");
    }
}

#[test]
fn a_summary_keeps_within_the_cap_that_the_model_or_the_credit_allows() {
    let rig = Rig::start();
    for refusal in
        [Http::saying(400, "max_tokens is too large: at most 4096"), Http::saying(402, "can only afford 4096")]
    {
        refuse_if(&rig, refusal, |request| request.json["max_tokens"].as_u64() > Some(4096));
        let session = rig.session(script![]);
        session.prompt("Go.").ok();
        assert_eq!(session.post("/compact", json!({})).ok()["left_out"]["by_digest"], false);
    }
}

#[test]
fn a_wrong_extra_field_costs_no_prompt() {
    let rig = Setup::new().provider("extra_body = { temperature = 9 }").start();
    let session = rig.session(vec![Http::saying(400, "temperature is too high").into(); 3]);
    for prompt in ["The task.", "Again.", "Once more."] {
        session.prompt(prompt).failed("provider_rejected");
    }
    session.prompt("Go on.").ok();
    assert_contains(rig.model.last().text(), "The task.");
}

#[test]
fn images_and_the_order_of_roles_are_guessed_at_too() {
    let rig = Rig::start();
    let is_wrong: [fn(&Request) -> bool; 2] = [
        |request| !request.images().is_empty(),
        |request| request.messages().windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user"),
    ];
    for (images_left, is_refused) in is_wrong.into_iter().enumerate() {
        strict(&rig, vec![screenshot(&rig, 0)], move |request| is_refused(request).then(|| Http::new(400, "").into()));
        let session = rig.session(script![]);
        session.prompt("Look.").failed("provider_rejected");
        session.prompt("Again.").ok();
        assert!(retry_codes(&session.prompt("More.").ok()).is_empty());
        assert_eq!(rig.model.last().images().len(), images_left);
    }
}

#[test]
fn after_a_refusal_that_names_nothing_the_next_prompt_finds_the_cause() {
    let rig = Rig::start();
    let is_wrong: [fn(&Request) -> bool; 2] =
        [|request| has(request, "stream_options"), |request| request.tools().contains(&"bad")];
    for (cause, is_refused) in is_wrong.into_iter().enumerate() {
        refuse_if(&rig, Http::new(400, ""), is_refused);
        let session = rig.session_with(with_tools("chat", ["bad", "good"]), script![]);
        session.prompt("The task.").failed("provider_rejected");
        session.prompt("Again.").ok();
        assert!(retry_codes(&session.prompt("More.").ok()).is_empty());
        let last = rig.model.last();
        assert!(is_wrong[1 - cause](&last) && last.tools().contains(&"good"), "nothing else is given up");
        assert_contains(last.text(), "The task.");
    }
}
