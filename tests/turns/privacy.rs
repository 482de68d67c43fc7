//! Failures and logs hold no payload. Here every payload, and the provider's key, has the word CANARY in it.

use crate::harness::*;

fn work() -> Vec<Reply> {
    script![
        reply![thinking("CANARY"), "CANARY", call("file_write", json!({"path": "CANARY.txt", "content": "CANARY"}))],
        Http::saying(500, "CANARY"),
        Http::new(200, "<html>CANARY</html>"),
        raw("data: {CANARY\n\n"),
        reply![call("CANARY_tool", json!({"CANARY": 1})), raw_call("file_read", "{CANARY")],
        bash("echo CANARY; echo CANARY >&2"),
    ]
}

/// Does the work, fails with `last`, and looks everywhere that the failure is told.
#[track_caller]
fn check(rig: &Rig, last: impl Into<Reply>, code: &str, provoke: impl FnOnce(&Session)) {
    let options = json!({
        "title": "CANARY", "instructions": "CANARY", "metadata": {"CANARY": "CANARY"}, "fatal_tools": ["file_patch"]
    });
    let session = rig.session_with(options, work());
    rig.model.fallback(last);
    let begin = session.send("POST", "/prompt?prompt=CANARY", "").stream().until("TurnBegin");
    provoke(&session);
    let turn = session.stored_turn(begin["turn_id"].str()).failed(code);
    let trace_id = turn.end["trace_id"].str();
    wait_until("the failure is logged", || rig.server.log().contains(trace_id));

    assert_contains(turn.effects.to_string(), "unknown_tool");
    let record = rig.server.get(&format!("/failures/{trace_id}")).ok();
    let failure = session.get(&format!("/turns/{}", turn.id)).ok()["failure"].clone();
    assert_lacks(json!([turn.end, record, failure, turn.all("ProviderRetry")]).to_string(), "CANARY");
    assert_lacks(rig.server.log(), "CANARY");
    assert_lacks(rig.server.get("/metrics").text(), "CANARY");
}

#[test]
fn in_a_failure_of_the_provider() {
    let rig = Rig::start();
    let codes = [(400, "rejected"), (401, "auth"), (402, "quota"), (503, "unavailable")];
    for (status, code) in codes {
        let error = json!({"error": {"message": format!("CANARY {PROVIDER_KEY}"), "code": "CANARY", "type": "CANARY"}});
        check(&rig, Http::new(status, error).header("x-note", "CANARY"), &format!("provider_{code}"), |_| {});
    }
    check(&rig, Http::saying(400, "prompt is too long: CANARY"), "context_overflow", |_| {});
}

#[test]
fn in_a_failure_of_a_tool_even_in_the_fullest_log() {
    let rig = Setup::new().toml("log = { level = 'trace', format = 'json' }").start();
    check(&rig, call("file_patch", json!({"path": "CANARY/absent", "patch": "CANARY"})), "tool_fatal", |_| {});
}

#[test]
fn in_a_cancel_or_a_crash() {
    let rig = Rig::start();
    let command = |mark: &str| bash(format!("echo CANARY | tee {mark}; sleep 600"));
    check(&rig, command("first"), "cancelled", |session| {
        rig.written("first");
        session.cancel();
    });
    check(&rig, command("second"), "interrupted", |_| {
        rig.written("second");
        rig.server.crash();
    });
}

#[test]
fn in_the_log_of_refused_requests() {
    let rig = Rig::start();
    rig.server.post("/sessions", json!({"CANARY": "CANARY"})).refused(422);
    rig.server.send("POST", "/sessions", "CANARY").refused(400);
    rig.server.with_key("CANARY").get("/CANARY?CANARY");
    assert!(rig.server.stop().success());
    assert_lacks(rig.server.log(), "CANARY");
}

#[test]
fn provider_bodies_are_logged_on_request_but_never_the_key() {
    let rig = Setup::new().toml("log.provider_bodies = true").start();
    let session = rig.session(script![Http::saying(401, &format!("No quince for {PROVIDER_KEY}"))]);
    session.prompt("A plum, please.").failed("provider_auth");
    assert_contains(rig.server.log(), "A plum, please.");
    assert_contains(rig.server.log(), "No quince");
    assert_lacks(rig.server.log(), PROVIDER_KEY);
}
