//! What a model plainly means is accepted. Anything else is explained.

use crate::harness::*;

#[test]
fn values_sent_as_strings_are_accepted() {
    let rig = Rig::start();
    rig.write("fruit", "pear pear");
    let tasks = json!([{"title": "Ship it", "status": "pending"}]).to_string();
    let session = rig.session(script![
        call("todo_write", json!({"tasks": tasks})),
        raw_call("todo_read", ""),
        call("bash_run", json!({"command": "echo $FRUIT", "timeout": "50", "env": r#"{"FRUIT": "quince"}"#})),
        call("file_replace", json!({"path": "fruit", "old": "pear", "new": "plum", "all": "true"})),
    ]);
    let turn = session.prompt("Go.").ok();
    assert_contains(turn.results()[1]["display_result"].str(), "Ship it");
    assert_eq!((turn.results()[2]["result"]["stdout"].str(), rig.read("fruit").as_str()), ("quince\n", "plum plum"));
}

#[test]
fn a_wrong_call_does_not_run_and_is_told_what_is_wrong() {
    let rig = Rig::start();
    for (wrong, told) in [
        (call("file_write", json!({"path": "a"})), "content"),
        (call("bash_run", json!({"command": "touch a", "timeout": "soon"})), "timeout"),
        (call("todo_write", json!({"tasks": [{"title": "a", "status": "someday"}]})), "in_progress"),
        (raw_call("bash_run", r#"{"command": touch a}"#), "JSON"),
        (call("run_shell", json!({"command": "touch a"})), "bash_run"),
    ] {
        let turn = rig.session(script![wrong]).prompt("Go.").ok().with_effects("tool_call_emitted", "repeats_output");
        assert_eq!(turn.results()[0]["is_error"], true);
        assert_contains(rig.model.last().news(), told);
    }
    assert!(!rig.exists("a"));
}

#[test]
fn the_explanation_shows_a_call_that_is_right() {
    let rig = Rig::start();
    let as_shown = Reply::with(|request| {
        let told = request.messages().pop().unwrap()["content"].str();
        raw_call("file_write", &told[told.find('{').unwrap()..=told.rfind('}').unwrap()])
    });
    let turn = rig.session(script![call("file_write", json!({})), as_shown]).prompt("Go.").ok();
    assert_eq!(turn.results()[1]["outcome"], "completed", "{}", turn.results()[0]);
}
