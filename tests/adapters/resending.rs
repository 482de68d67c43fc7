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
    let regenerate = || regenerate(&rig, "a", "Hi.");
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

fn regenerate(rig: &Rig, id: &str, text: &str) -> Response {
    rig.server.post(CHAT, with(chat(id, text, json!({})), "trigger", json!("regenerate-message")))
}

#[test]
fn a_fork_knows_the_messages_that_have_run() {
    let rig = Rig::start();
    let session = rig.session(script![bash("echo x >> marks"), "Marked."]);
    Chunks::of(rig.server.post(CHAT, chat(&session.id, "Mark.", json!({}))));
    let fork = session.post("/fork", json!({})).ok();
    assert_eq!(regenerate(&rig, fork["id"].str(), "Mark.").expect(409)["code"], "retry_unsafe");
    for (route, request) in PROTOCOLS {
        assert_eq!(Chunks::of(rig.server.post(route, request(fork["id"].str(), "Mark.", json!({})))).text(), "Marked.");
    }
    assert_eq!(rig.model.count(), 2);
}

#[test]
fn an_old_message_that_ran_by_another_route_is_found_by_its_text() {
    let rig = Rig::start();
    let session = rig.session(script![bash("echo x >> marks"), Http::error(401), "Marked."]);
    session.prompt("Mark.");
    Chunks::of(regenerate(&rig, &session.id, "Mark.")).one("data-resumed");
    assert_eq!(regenerate(&rig, &session.id, "Mark.").expect(409)["code"], "retry_unsafe");

    let mut shown = run(&session.id, "Mark.", json!({}));
    shown["messages"].as_array_mut().unwrap().push(json!({"id": "reply", "role": "assistant", "content": "Marked."}));
    assert_eq!(Chunks::of(rig.server.post(AG_UI, shown)).text(), "Marked.");
    assert_eq!((rig.read("marks").as_str(), rig.model.count()), ("x\n", 3));
}

#[test]
fn a_restore_makes_an_earlier_message_the_last_again() {
    for first in [script!["One."], script![Http::error(401)]] {
        let rig = Rig::start();
        let session = rig.session(first);
        Chunks::of(rig.server.post(CHAT, chat(&session.id, "Hi.", json!({}))));
        let checkpoint = session.post("/checkpoints", json!({})).ok();
        session.prompt("Next.").ok();
        session.post(&format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str()), json!({})).ok();
        for _ in 0..2 {
            assert_eq!(Chunks::of(regenerate(&rig, &session.id, "Hi.")).text(), "Done.");
        }
        assert_eq!(rig.model.count(), 4);
    }
}
