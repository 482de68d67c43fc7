//! A model that goes round in circles is warned, and then stopped.

use crate::harness::*;

fn read(path: &str) -> Part {
    call("file_read", json!({"path": path}))
}

#[test]
fn the_same_call_is_warned_at_the_third_time_and_blocked_at_the_fifth() {
    let rig = Rig::start();
    rig.model.fallback(read("absent"));
    let session = rig.session(script![]);
    session.prompt("Go.").blocked("repeated_calls");
    let warned = rig.model.requests().into_iter().map(|request| request.news().contains("the same call"));
    assert_eq!(warned.collect::<Vec<_>>(), [false, false, false, true, true]);

    rig.model.fallback("Done.");
    session.resume().ok();
    assert_contains(rig.model.last().news(), "another approach");
}

#[test]
fn a_repeated_command_is_noticed_too() {
    let rig = Rig::start();
    rig.model.fallback(bash("echo no; exit 1"));
    let turn = rig.session_with(json!({"max_steps": 12}), script![]).prompt("Go.").blocked("repeated_calls");
    assert_eq!(turn.results().len(), 5);
}

#[test]
fn a_cycle_of_calls_is_a_loop() {
    let rig = Rig::start();
    rig.model.fallback(Reply::with(|request| read(["a", "b"][request.replies() % 2])));
    assert_eq!(rig.session(script![]).prompt("Go.").blocked("repeated_calls").results().len(), 10);
}

#[test]
fn the_same_call_with_a_new_result_is_progress() {
    let rig = Rig::start();
    rig.session(vec![bash("echo x >> count; wc -l count").into(); 8]).prompt("Go.").ok();
    assert_lacks(rig.model.last().text(), "the same call");
}

#[test]
fn a_model_that_heeds_the_warning_goes_on() {
    let rig = Rig::start();
    rig.session(script![vec![read("a"); 6], read("b"), read("a"), read("a")]).prompt("Go.").ok();
    assert_contains(rig.model.request(1).news(), "the same call");
}

#[test]
fn max_steps_blocks_a_turn_and_resume_carries_on() {
    let rig = Rig::start();
    let steps = (1..=4).flat_map(|step| script![Http::error(500), bash(format!("echo {step} >> steps"))]);
    let session = rig.session_with(json!({"max_steps": 3}), steps.collect());
    session.prompt("Go.").blocked("max_steps").with_effects("tool_completed", "unsafe");
    assert_eq!(rig.read("steps"), "1\n2\n3\n");
    session.resume().ok();
    assert_eq!(rig.read("steps"), "1\n2\n3\n4\n");
}
