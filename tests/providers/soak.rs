//! 500 steps with 100 screenshots, a limit of 8 images, a window of 32,000 tokens, and one request in five failing.

use std::sync::Mutex;

use super::{is_for_a_summary, retry_codes, screenshot, strict, too_long, too_many_images};
use crate::harness::*;

const STEPS: u32 = 500;
const REQUEST: &str = "Work through the list, and never touch quince.txt.";

fn soak(setup: Setup, model: &str) -> Turn {
    let rig = setup.toml("retry = { max_attempts = 10, base_delay_ms = 1 }").start();
    let is_command = |step: &u32| !step.is_multiple_of(5);
    let step = |step| match is_command(&step) {
        true => bash(format!("echo {step} >> ran; seq {step}000 {step}150")),
        false => screenshot(&rig, step / 5),
    };
    let random = Mutex::new(fastrand::Rng::with_seed(3));
    strict(&rig, (0..STEPS).map(step).collect(), move |request| match random.lock().unwrap().u8(..25) {
        0 => Some(Http::error(500).into()),
        1 => Some(Http::error(429).header("retry-after-ms", 2).into()),
        2 => Some(Http::new(200, "<html>").into()),
        3 => Some(reply![thinking("Voided."), "Voided.", CUT]),
        4 => Some(reply![bash("echo voided >> ran"), CUT]),
        _ if request.images().len() > 8 => Some(too_many_images()),
        _ => (request.tokens() > 32_000).then(too_long),
    });

    let turn = rig.session_with(json!({"model": model, "max_steps": STEPS + 1}), script![]).prompt(REQUEST).ok();
    let each_once: String = (0..STEPS).filter(is_command).map(|step| format!("{step}\n")).collect();
    assert_eq!(rig.read("ran"), each_once);
    assert_eq!((turn.text().as_str(), turn.effects["tool_calls"]["completed"].int()), ("Done.", STEPS.into()));
    assert!(turn.results().iter().all(|result| result["is_error"] == false));
    assert!(retry_codes(&turn).len() > 100);

    let (summaries, steps): (Vec<_>, Vec<_>) = rig.model.requests().into_iter().partition(|it| is_for_a_summary(it));
    assert!((1..50).contains(&summaries.len()), "{} summaries", summaries.len());
    assert!(steps.iter().all(|request| request.opening().contains(REQUEST)));
    turn
}

fn refusals(turn: &Turn) -> [usize; 2] {
    ["too_many_images", "context_overflow"].map(|code| retry_codes(turn).iter().filter(|it| **it == code).count())
}

#[test]
fn with_its_limits_stated_no_request_is_refused() {
    let turn = soak(Setup::new().provider("max_images = 8\ncontext_window = 32000"), "claude/m");
    assert_eq!(refusals(&turn), [0, 0]);
}

#[test]
fn with_no_limit_stated_they_are_learnt() {
    let [images, tokens] = refusals(&soak(Setup::new(), "chat/m"));
    assert!(images == 1 && (1..=4).contains(&tokens), "{images} and {tokens} refusals");
}
