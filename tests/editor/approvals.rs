//! Previews, and approvals that last for the session.

use super::*;

fn asking(rig: &Rig, script: Vec<Reply>) -> Session {
    rig.session_with(json!({"approval_policy": "auto"}), script)
}

fn replace() -> Part {
    call("file_replace", json!({"path": "a", "old": "old", "new": "new"}))
}

/// Runs a turn of one call, and says whether it asked. If it does, it gets `answer`.
#[track_caller]
fn asks(rig: &Rig, session: &Session, call: Part, mut answer: Value) -> bool {
    rig.model.script(script![call]);
    let mut stream = session.start("Go.");
    if let Some(asked) = stream.find(|event| event["type"] == "ApprovalRequest") {
        answer["request_id"] = asked["request_id"].clone();
        session.post("/approve", answer).ok();
    }
    !stream.turn().ok().all("ApprovalRequest").is_empty()
}

fn for_the_session() -> Value {
    json!({"approved": true, "scope": "session"})
}

fn no() -> Value {
    json!({"approved": false})
}

#[test]
fn each_edit_is_previewed_before_anything_is_written() {
    let rig = Rig::start();
    let patch = call("file_patch", json!({"path": "a", "patch": "@@ -1 +1 @@\n-old\n+new\n"}));
    for edit in [replace(), patch, write("a", "new\n")] {
        rig.write("a", "old\n");
        let session = asking(&rig, script![read("a"), edit]);
        let mut stream = session.start("Go.");
        let asked = stream.until("ApprovalRequest");
        assert_contains(asked["preview"].str(), "-old\n+new\n");
        session.get("/approvals").ok().assert_fits(json!({"approvals": [{"preview": asked["preview"]}]}));
        assert_eq!(rig.read("a"), "old\n");
        session.approve(&asked, true);
        stream.turn().ok();
        assert_eq!(rig.read("a"), "new\n");
    }
}

#[test]
fn an_edit_does_not_run_if_its_file_changed_after_the_preview() {
    let rig = Rig::start();
    rig.write("a", "old\n");
    for (edit, path) in [(replace(), "a"), (write("fresh", "new\n"), "fresh")] {
        let session = asking(&rig, script![edit]);
        let mut stream = session.start("Go.");
        let asked = stream.until("ApprovalRequest");
        rig.write(path, "old\nand mine\n");
        session.approve(&asked, true);
        stream.turn().ok().with_effects("tool_call_emitted", "repeats_output");
        assert_contains(rig.model.last().news(), "changed after the preview");
        assert_eq!(rig.read(path), "old\nand mine\n");
    }
}

#[test]
fn nobody_is_asked_about_an_edit_that_cannot_apply() {
    let rig = Rig::start();
    rig.write("a", "something else\n");
    assert!(!asks(&rig, &asking(&rig, script![]), replace(), no()));
}

#[test]
fn the_session_scope_covers_one_tool_in_one_session_even_after_a_restart() {
    let rig = Rig::start();
    let session = asking(&rig, script![]);
    assert!(asks(&rig, &session, write("a", "old"), json!({"approved": true})));
    assert!(asks(&rig, &session, write("b", "x"), json!({"approved": false, "scope": "session"})));
    assert!(asks(&rig, &session, write("c", "x"), for_the_session()));
    rig.server.crash();
    assert!(!asks(&rig, &session, write("d", "x"), no()));
    assert!(asks(&rig, &session, replace(), no()));
    assert!(asks(&rig, &asking(&rig, script![]), write("e", "x"), no()));
    assert_eq!(rig.sh("ls"), "a\nc\nd");
}

#[test]
fn the_session_scope_covers_only_commands_of_the_same_programs() {
    let rig = Rig::start();
    let session = asking(&rig, script![]);
    assert!(asks(&rig, &session, bash("echo one | cat"), for_the_session()));
    for covered in ["echo two", "echo 'a; touch x' | cat -n", "cat /dev/null && echo three"] {
        assert!(!asks(&rig, &session, bash(covered), no()), "{covered}");
    }
    for other in
        ["echo a; touch x", "echo a > x", "echo $(touch x)", "echo `touch x`", "./echo a", "PATH=. cat", "echo '"]
    {
        assert!(asks(&rig, &session, bash(other), no()), "{other}");
    }
    assert!(asks(&rig, &session, call("bash_run", json!({"command": "cat", "env": {"PATH": "."}})), no()));
    for _ in 0..2 {
        assert!(asks(&rig, &session, bash("echo $(pwd)"), for_the_session()), "it is not fully understood");
    }
    assert!(!rig.exists("x"));
}
