//! Webhooks: what is sent, and to whom.

mod delivery;
mod receiver;
mod tenants;

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use receiver::*;

use crate::harness::*;

const SECRET: &str = "whsec_Q0FOQVJZLXNpZ25pbmctc2VjcmV0LW9uZQ==";

/// A server that retries quickly.
fn eager() -> Setup {
    Setup::new().toml("outbox = { base_delay_ms = 20, max_delay_ms = 100 }")
}

/// A server whose operator has these receivers.
fn telling(urls: &[String]) -> Setup {
    let tables: Vec<_> =
        urls.iter().map(|url| format!("[[webhooks]]\nurl = '{url}'\nsecret_env = 'SIGNING'")).collect();
    eager().toml(tables.join("\n")).env("SIGNING", SECRET)
}

fn kinds(bodies: &[Value]) -> Vec<&str> {
    bodies.iter().map(|body| body["type"].str()).collect()
}

#[track_caller]
fn wait_for_metric(operator: &Client, line: &str) {
    wait_until(line, || operator.get("/metrics").text().lines().any(|shown| shown == line));
}

#[test]
fn approvals_and_root_endings_are_sent_signed_and_with_no_payload() {
    let receiver = Receiver::answering(OK);
    let rig = telling(&[receiver.url()]).start();
    let replies = script![
        call("subagent", json!({"goal": "CANARY"})),
        bash("echo CANARY $SIGNING"),
        "CANARY",
        "CANARY",
        call("CANARY", json!({})),
        Http::error(401)
    ];
    let session = rig.session_with(json!({"approval_policy": "auto", "title": "CANARY"}), replies);
    let mut stream = session.start("CANARY");
    let asked = stream.until("ApprovalRequest");
    receiver.accepted(1);
    session.approve(&asked, true);
    let (done, failed) = (stream.turn().ok(), session.prompt("CANARY").failed("provider_auth"));

    let told = |event: &Value, more: &[&str]| -> Value {
        let names = ["type", "session_id", "turn_id", "timestamp"].iter().chain(more);
        names.map(|name| (*name, event[name].clone())).chain([("event_id", event["id"].clone())]).collect()
    };
    let endings = [told(&done.end, &["completion_status", "effects"]), told(&failed.end, &["code", "effects"])];
    assert_eq!(receiver.accepted(3).split_first().unwrap(), (&told(&asked, &[]), &endings[..]));
    for attempt in receiver.attempts() {
        assert!(attempt.is_signed_with(SECRET) && attempt.headers["content-type"] == "application/json");
        assert_lacks(attempt.text, "CANARY");
    }
    assert_lacks(json!(session.journal()).to_string(), SECRET);
}

#[test]
fn a_receiver_gets_the_events_that_it_names_also_of_a_deleted_session() {
    let receiver = Receiver::answering(DOWN);
    let events = "['TurnBegin', 'Error', 'TaskEnded', 'SessionClosed', 'QuestionAsked']";
    let list = format!("[{{ url = '{}', secret_env = 'SIGNING', events = {events} }}]", receiver.url());
    let rig = eager().env("CANDOR_WEBHOOKS", list).env("SIGNING", SECRET).start();
    let session = rig.session(script!["Done.", reply!["Waiting.", &Gate::new()]]);
    let task = session.post("/tasks?wait_seconds=50", json!({"command": "true"})).ok();
    session.prompt("One.").ok();
    session.start("Two.").until("StreamDelta");
    session.delete("").ok();

    receiver.answer(OK);
    let bodies = receiver.accepted(5);
    assert_eq!(kinds(&bodies), ["TaskEnded", "TurnBegin", "TurnBegin", "Error", "SessionClosed"]);
    assert_eq!((&bodies[0]["task_id"], bodies[3]["code"].str()), (&task["task_id"], "cancelled"));
}

#[test]
fn endless_interim_replies_are_cut_off_and_turns_go_on() {
    let (listener, other) = (TcpListener::bind("127.0.0.1:0").unwrap(), Receiver::answering(OK));
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let rig = telling(&[url, other.url()]).toml("outbox.timeout_ms = 2000").start();
    let session = rig.session(script!["One.", "Two."]);
    session.prompt("Go.").ok();

    let (mut socket, _) = listener.accept().unwrap();
    assert!(socket.read(&mut [0; 4096]).unwrap() > 0);
    let hints = "HTTP/1.1 103 Early Hints\r\n\r\n".repeat(1000);
    let flood = thread::spawn(move || while socket.write_all(hints.as_bytes()).is_ok() {});
    session.prompt("Go on.").ok();
    wait_until("the server hangs up", || flood.is_finished());
    assert_eq!(kinds(&other.accepted(2))[0], "TurnEnd");
}

#[test]
fn wrong_settings_are_refused_by_name_and_no_secret_is_quoted() {
    let entry = |fields: &str| format!("[[webhooks]]\nurl = 'http://127.0.0.1:1/CANARY'\n{fields}");
    for (settings, wanted) in [
        (entry("secret_env = 'SIGNING'\nevents = ['TurnEnded']"), "TurnEnded"),
        (entry("secret_env = 'SIGNING'\nevents = []"), "webhooks[0].events"),
        (entry("secret_env = 'whsec_CANARY'"), "webhooks[0].secret_env"),
        (entry("secret_env = 'WEAK'"), "24 to 64 bytes"),
        (entry("secret = 'whsec_CANARY'"), "unknown field `secret`"),
        (entry("secret_env = 'SIGNING'").replace("http:", "ftp:"), "webhooks[0].url"),
        ("outbox.give_up_seconds = 0".to_owned(), "outbox.give_up_seconds"),
    ] {
        let rig = Setup::new().toml(settings).env("SIGNING", SECRET).env("WEAK", "whsec_CANARY").prepare();
        let refusal = rig.server.refuses_to_start();
        assert_contains(&refusal, wanted);
        assert_lacks(refusal, "CANARY");
    }
}

#[test]
fn a_question_is_announced_without_its_words() {
    let receiver = Receiver::answering(OK);
    let rig = telling(&[receiver.url()]).start();
    let session = rig.session_with(json!({"ask_user": true}), script![crate::questions::ask()]);
    let asked = session.start("Go.").until("QuestionAsked");
    let told = &receiver.accepted(1)[0];
    assert_lacks(told.assert_fits(json!({"type": "QuestionAsked", "event_id": asked["id"]})).to_string(), "fruit");
}
