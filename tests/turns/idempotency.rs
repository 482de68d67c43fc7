//! A request that is sent twice with one `Idempotency-Key` runs once.

use std::{collections::HashSet, thread};

use crate::harness::*;

const KEY: &str = "idempotency-key";

#[test]
fn a_repeat_gets_the_first_turn_while_it_runs_after_it_and_after_a_crash() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply!["Counting.", &gate, bash("echo x >> count")]]);
    let keyed = session.with(KEY, "k1");
    let mut first = keyed.start("Count.");
    first.until("StreamDelta");
    let repeat = keyed.start("Count.");
    gate.open();
    let turn = first.turn().ok();
    assert_eq!(repeat.turn(), turn);

    session.prompt("Something else.").ok();
    assert_eq!(keyed.prompt("Count."), turn);
    rig.server.crash();
    assert_eq!(keyed.prompt("Count."), turn);
    assert_eq!((rig.read("count").as_str(), rig.model.count()), ("x\n", 3));
}

#[test]
fn a_repeat_of_a_failed_prompt_gets_the_failure_and_is_no_retry() {
    let rig = Rig::start();
    let session = rig.session(script![Http::error(401)]).with(KEY, "k1");
    let failed = session.prompt("Go.").failed("provider_auth");
    assert_eq!(session.prompt("Go."), failed);
    // A key counts for one route.
    let resumed = session.resume().ok();
    assert_eq!((session.resume(), rig.model.count()), (resumed, 2));
}

#[test]
fn a_key_stands_for_one_body_however_it_is_spelt() {
    let rig = Rig::start();
    let session = rig.session(script![]).with(KEY, "k1");
    let turn = session.send("POST", "/prompt", r#"{"prompt":"Go.","stream":false}"#).ok();
    assert_eq!(session.send("POST", "/prompt", "{ \"stream\": false,\n \"prompt\": \"Go.\" }").ok(), turn);
    assert_contains(session.post("/prompt", json!({"prompt": "Other."})).refused(422), "Idempotency-Key");
    assert_contains(session.with(KEY, "k".repeat(256)).post("/resume", json!({})).refused(422), "Idempotency-Key");
}

#[test]
fn a_refused_request_does_not_use_up_its_key() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "First."]]);
    let running = session.start("One.");
    session.with(KEY, "k1").post("/prompt", json!({"prompt": "Two."})).refused(409);
    gate.open();
    running.turn().ok();
    assert_eq!(session.with(KEY, "k1").prompt("Two.").ok().text(), "Done.");
}

#[test]
fn repeats_that_race_make_one_session_and_one_turn() {
    let rig = Rig::start();
    let client = rig.server.with(KEY, "k1");
    let create_and_prompt = || {
        let session = client.create(json!({"title": "Once"}));
        (session.prompt("Go.").ok().id, session.id)
    };
    let results: HashSet<_> = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(create_and_prompt)).map(|racer| racer.join().unwrap()).into()
    });
    assert_eq!((results.len(), rig.model.count()), (1, 1));

    rig.server.crash();
    assert!(results.contains(&create_and_prompt()));
    client.post("/sessions", json!({"title": "Twice"})).refused(422);
    assert_eq!(rig.server.get("/sessions").ok()["sessions"].list().len(), 1);
}
