//! Who is asked, and what an answer does.

use crate::harness::*;

#[test]
fn each_policy_asks_for_its_own_kinds() {
    let rig = Rig::start();
    for (policy, asked) in [
        ("yolo", json!([])),
        ("auto", json!(["file_write", "bash_run"])),
        ("interactive", json!(["glob_files", "file_write", "bash_run"])),
    ] {
        let write = call("file_write", json!({"path": policy, "content": "x"}));
        let calls = reply![call("glob_files", json!({"pattern": "*"})), write, bash("true")];
        let session = rig.session_with(json!({"approval_policy": policy}), script![calls]);
        let mut stream = session.start("Go.");
        let requests = stream.by_ref().filter(|event| event["type"] == "ApprovalRequest");
        let approved = requests.inspect(|request| session.approve(request, true));
        assert_eq!(approved.map(|request| request["tool_call"]["tool_name"].clone()).collect::<Value>(), asked);
        assert_eq!(stream.turn().ok().effects["tool_calls"]["completed"], 3);
    }
}

#[test]
fn a_denied_call_never_runs_and_the_model_hears_why() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": null}), script![bash("touch ran")]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    asked.assert_fits(json!({"timeout_seconds": 120, "tool_call": {"arguments": {"command": "touch ran"}}}));
    assert_eq!(session.get("").ok()["pending_approval"], true);
    session.get("/approvals").ok()["approvals"].assert_fits(json!([{"request_id": asked["request_id"]}]));

    let denial = json!({"request_id": asked["request_id"], "approved": false, "feedback": "Mind the cat."});
    let answer = session.post("/approve", denial.clone()).ok();
    answer.assert_fits(json!({"status": "ok", "request_id": asked["request_id"], "decision": "denied"}));
    let turn = stream.turn().ok().with_effects("tool_call_emitted", "repeats_output");
    assert_eq!((turn.end["denied_calls"].int(), rig.exists("ran")), (1, false));
    assert_contains(rig.model.last().news(), "Mind the cat.");

    assert_eq!(session.post("/approve", denial).ok(), answer);
    session.post("/approve", json!({"request_id": asked["request_id"], "approved": true})).refused(400);
    session.post("/approve", json!({"request_id": "nonesuch", "approved": true})).refused(400);
    assert_eq!(session.get("/approvals").ok()["approvals"], json!([]));
}

#[test]
fn an_answer_can_come_in_the_query() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
    let mut stream = session.start("Go.");
    let route = format!("/approve?request_id={}&approved=true", stream.until("ApprovalRequest")["request_id"].str());
    assert_eq!(session.send("POST", &route, "").ok()["decision"], "approved");
    stream.turn().ok();
    assert!(rig.exists("ran"));
}

#[test]
fn a_blocked_or_unanswered_call_never_runs() {
    let rig = Rig::start();
    let unanswered = json!({"approval_policy": "auto", "approval_timeout_seconds": 1});
    for options in [json!({"blocked_tools": ["bash_run"]}), unanswered] {
        let turn = rig.session_with(options, script![bash("touch ran")]).prompt("Go.").ok();
        turn.results()[0].assert_fits(json!({"is_error": true, "outcome": "not_run"}));
        assert!(!rig.exists("ran"));
    }
    assert!(!rig.model.request(0).tools().contains(&"bash_run"), "a blocked tool is not offered");
}

#[test]
fn a_cancel_withdraws_the_question() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
    let mut stream = session.start("Go.");
    let asked = stream.until("ApprovalRequest");
    session.cancel();
    stream.turn().failed("cancelled").with_effects("tool_call_emitted", "repeats_output");
    assert_eq!(session.get("").ok()["pending_approval"], false);
    session.post("/approve", json!({"request_id": asked["request_id"], "approved": true})).refused(400);
    session.prompt("Again.").ok();
    assert!(!rig.exists("ran"));
}
