//! Requests that wait for a turn while its server hands it over.

use std::thread;

use crate::harness::*;

/// Stops the server while `request` waits for a turn that the model holds up, and starts it again.
fn cut(rig: &Rig, session: &Session, request: impl FnOnce() -> Response + Send) -> (Value, Option<String>) {
    let gate = Gate::new();
    rig.model.script(script![reply!["Lost", &gate], "Kept."]);
    let refusal = thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            let response = request();
            let location = response.headers.get("location").map(|path| path.to_str().unwrap().to_owned());
            assert_eq!(response.headers.contains_key("retry-after"), response.status == 503);
            (response.expect(response.status), location)
        });
        session.events("?after=0").until("StreamDelta");
        assert!(rig.server.stop().success());
        waiting.join().unwrap()
    });
    rig.server.start();
    gate.open();
    refusal
}

fn continuing(rig: &Rig) -> Session {
    rig.session_with(json!({"on_restart": "continue"}), script![])
}

#[test]
fn a_prompt_with_a_key_is_told_to_repeat_itself_and_gets_its_turn() {
    let rig = Rig::start();
    let session = continuing(&rig);
    let prompt = || session.with("Idempotency-Key", "k").post("/prompt", json!({"prompt": "Go.", "stream": false}));
    let (refusal, _) = cut(&rig, &session, prompt);
    refusal.assert_fits(json!({"status": 503, "code": "handed_over"}));
    assert_contains(refusal["detail"].str(), "same Idempotency-Key");
    prompt().ok().assert_fits(json!({"turn_id": "turn_1", "status": "completed", "text": "Kept."}));
}

#[test]
fn a_prompt_with_no_key_gets_a_status_that_nothing_repeats_and_the_way_to_its_turn() {
    let rig = Rig::start();
    let session = continuing(&rig);
    let (refusal, location) =
        cut(&rig, &session, || session.post("/prompt", json!({"prompt": "Go.", "stream": false})));
    refusal.assert_fits(json!({"status": 409, "code": "handed_over"}));
    assert_contains(refusal["detail"].str(), location.as_ref().unwrap());
    assert_eq!(rig.server.get(&format!("{}?wait_seconds=50", location.unwrap())).ok()["text"], "Kept.");
}

#[test]
fn a_wait_is_told_to_repeat_itself() {
    for route in ["/turns/turn_1?wait_seconds=600", "/turns?wait_seconds=600"] {
        let (rig, gate) = (Rig::start(), Gate::new());
        // Another turn keeps the stopping server up.
        let (session, other) = (continuing(&rig), rig.session(script![reply!["Slow", &gate]]));
        other.start("Go.").until("StreamDelta");
        let held = Gate::new();
        rig.model.script(script![reply!["Lost", &held], "Kept."]);
        session.start("Go.").until("StreamDelta");
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", rig.server.port)).unwrap();
        // The wait goes in one write with another request, whose reply shows that the server has read both.
        let heads =
            ["/healthz", &session.path(route)].map(|path| format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n"));
        std::io::Write::write_all(&mut socket, heads.concat().as_bytes()).unwrap();
        assert_eq!(status(&mut socket), 200);
        rig.server.signal(Signal::TERM);
        wait_until("it is stopping", || rig.server.get("/readyz").status == 503);
        assert_eq!(session.get("/turns/turn_1").ok()["status"], "running", "a request that does not wait is answered");
        gate.open();

        let reply = std::io::read_to_string(socket).unwrap();
        assert!(reply.contains("HTTP/1.1 503") && reply.contains("handed_over"), "{reply}");
        rig.server.wait();
        rig.server.start();
        assert_contains(session.get(route).ok().to_string(), "Kept.");
        held.open();
    }
}

#[test]
fn a_stream_says_whether_its_turn_would_outlive_the_server() {
    let rig = Rig::start();
    for (session, said) in [(continuing(&rig), true), (rig.session(script![]), false)] {
        for response in [session.post("/prompt", json!({"prompt": "Go."})), session.get("/events?follow=false")] {
            assert_eq!(response.headers.get("candor-on-restart").is_some_and(|value| value == "continue"), said);
            response.stream().drain();
        }
    }
}
