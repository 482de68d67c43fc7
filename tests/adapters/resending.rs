//! A message runs once, however often it is sent.

use super::*;

#[test]
fn a_resent_message_joins_or_replays_its_turn_even_after_a_restart() {
    for (route, request) in PROTOCOLS {
        let (rig, gate) = (Rig::start(), Gate::new());
        let session = rig.session(script![bash("echo x >> marks"), reply![&gate, "Marked."]]);
        let send = || rig.server.post(route, request(&session.id, "Mark.", json!({})));
        let (first, second) = (send(), send());
        gate.open();
        let first = Chunks::of(first);
        assert_eq!(first.text(), "Marked.");
        assert_eq!(first.0, Chunks::of(second).0);
        rig.server.crash();
        assert_eq!(first.0, Chunks::of(send()).0);
        assert_eq!((rig.read("marks").as_str(), rig.model.count()), ("x\n", 2));
    }
}

#[test]
fn first_requests_that_race_make_one_session_and_one_turn() {
    let rig = Rig::start();
    let send = || Chunks::of(rig.server.post(CHAT, chat("new", "Hi.", json!({})))).text();
    std::thread::scope(|scope| {
        for sender in [(); 6].map(|()| scope.spawn(send)) {
            assert_eq!(sender.join().unwrap(), "Done.");
        }
    });
    assert_eq!(rig.model.count(), 1);
    assert_eq!(rig.server.get("/sessions").ok()["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn an_edited_message_and_the_same_words_under_a_new_id_are_new_prompts() {
    let rig = Rig::start();
    let mut request = chat("a", "Hi.", json!({}));
    Chunks::of(rig.server.post(CHAT, request.clone()));
    request["messages"][0]["parts"][0]["text"] = json!("Hello.");
    Chunks::of(rig.server.post(CHAT, request.clone()));
    request["messages"][0]["id"] = json!("another");
    Chunks::of(rig.server.post(CHAT, request));
    assert_eq!(rig.model.count(), 3);
}

#[test]
fn regenerate_joins_a_running_try_and_refuses_an_earlier_message() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.script(script!["One.", reply![&gate, "Two."]]);
    let regenerate =
        || rig.server.post(CHAT, with(chat("a", "Hi.", json!({})), "trigger", json!("regenerate-message")));
    assert_eq!(Chunks::of(regenerate()).text(), "One.");
    let tries = [regenerate(), regenerate()];
    gate.open();
    assert_eq!(tries.map(|each| Chunks::of(each).text()), ["Two.", "Two."]);

    Chunks::of(rig.server.post(CHAT, chat("a", "Next.", json!({}))));
    assert_eq!(regenerate().expect(409)["code"], "not_last_message");
    assert_eq!(rig.model.count(), 3);
}

#[test]
fn a_message_can_wait_behind_a_turn_or_be_refused() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "First."], "Second."]);
    let running = session.start("One.");
    rig.server.post(CHAT, chat(&session.id, "Two.", json!({"if_busy": "reject"}))).expect(409);
    let queued = rig.server.post(CHAT, chat(&session.id, "Two.", json!({"if_busy": "queue"})));
    gate.open();
    assert_eq!(Chunks::of(queued).text(), "Second.");
    running.turn().ok();
}
