//! Retries, order and limits, with receivers that fail and servers that die.

use std::collections::HashSet;

use super::*;

fn field<'a>(bodies: impl IntoIterator<Item = &'a Value>, name: &str) -> Vec<Value> {
    bodies.into_iter().map(|body| body[name].clone()).collect()
}

#[test]
fn messages_outlive_a_crash_in_order_and_keep_their_ids() {
    let receiver = Receiver::answering(DOWN);
    let rig = telling(&[receiver.url()]).start();
    let session = rig.session(script!["One.", "Two.", reply!["Three.", &Gate::new()]]);
    let first = session.prompt("One.").ok();
    session.prompt("Two.").ok();
    session.start("Three.").until("StreamDelta");
    receiver.attempted(3);
    receiver.answer(STALL);
    wait_until("an attempt is on its way", || receiver.attempts().iter().any(|attempt| attempt.answer == STALL));
    receiver.answer(OK);
    rig.server.crash();

    let bodies = receiver.accepted(3);
    assert_eq!((kinds(&bodies), bodies[2]["code"].str()), (vec!["TurnEnd", "TurnEnd", "Error"], "interrupted"));
    assert_eq!(field(&bodies, "event_id"), field(session.journal().iter().filter(|it| is_ending(it)), "id"));
    let attempts = receiver.attempts();
    assert!(attempts.iter().all(|attempt| attempt.answer == OK || attempt.body["event_id"] == first.end["id"]));
    assert_eq!(attempts.iter().map(|attempt| &attempt.headers["webhook-id"]).collect::<HashSet<_>>().len(), 3);
    wait_for_metric(&rig.server, "candor_webhook_attempts_total{receiver=\"operator\",outcome=\"delivered\"} 3");
}

#[test]
fn nodes_send_each_message_once_and_in_order_and_one_takes_over_from_the_dead() {
    let receiver = Receiver::answering(OK);
    let rig = telling(&[receiver.url()]).database(Database::Postgres).start();
    let other = rig.node();
    let sessions: Vec<_> = (0..4).map(|_| rig.session(script![])).collect();
    let mut count = 0;
    receiver.decide(move |_| {
        count += 1;
        if count % 3 == 0 { DOWN } else { OK }.to_owned()
    });
    for node in [&rig.server, &other, &rig.server, &other, &rig.server] {
        sessions.iter().for_each(|session| drop(node.attach(&session.id).prompt("Go.").ok()));
    }
    let bodies = receiver.accepted(20);
    assert_eq!(receiver.attempts().iter().filter(|attempt| attempt.answer == OK).count(), 20);
    for session in &sessions {
        let own = bodies.iter().filter(|body| body["session_id"] == session.id);
        assert_eq!(field(own, "event_id"), field(session.journal().iter().filter(|it| is_ending(it)), "id"));
    }

    rig.server.stop();
    receiver.answer(STALL);
    let last = other.attach(&sessions[0].id).prompt("Go.").ok();
    wait_until("an attempt is on its way", || receiver.attempts().iter().any(|attempt| attempt.answer == STALL));
    rig.server.start();
    other.kill();
    receiver.answer(OK);
    assert_eq!(receiver.accepted(21)[20]["event_id"], last.end["id"]);
}

#[test]
fn a_receiver_that_stalls_or_never_stops_talking_holds_up_no_turn_and_no_other() {
    let receivers = [STALL, ENDLESS, OK].map(Receiver::answering);
    let rig = telling(&receivers.each_ref().map(Receiver::url)).toml("outbox.timeout_ms = 300000").start();
    for _ in 0..12 {
        rig.session(script![]).prompt("Go.").ok();
    }
    receivers[2].accepted(12);
    wait_for_metric(&rig.server, "candor_webhook_attempts_total{receiver=\"operator\",outcome=\"delivered\"} 24");
    wait_for_metric(&rig.server, "candor_webhooks_waiting 12");
    assert_eq!(receivers[0].attempted(8).len(), 8);
    assert!(rig.server.stop().success());
}

#[test]
fn a_session_that_is_told_to_wait_holds_up_no_other_and_a_redirect_is_a_failure() {
    let (receiver, elsewhere) = (Receiver::answering("429 Slow Down\r\nRetry-After: 3600"), Receiver::answering(OK));
    let rig = telling(&[receiver.url()]).start();
    let (waiting, other) = (rig.session(script![]), rig.session(script![]));
    waiting.prompt("Go.").ok();
    receiver.attempted(1);
    receiver.answer(&format!("307 Moved\r\nLocation: {}", elsewhere.url()));
    waiting.prompt("Go.").ok();
    other.prompt("Go.").ok();
    // Enough for the first session's message to have been sent again, had its delay been ours.
    receiver.attempted(20);
    receiver.answer(OK);
    assert_eq!(field(&receiver.accepted(1), "session_id"), [json!(other.id)]);
    assert_eq!(receiver.attempts().iter().filter(|attempt| attempt.body["session_id"] == waiting.id).count(), 1);
    assert_eq!(elsewhere.attempts().len(), 0);
}

#[test]
fn a_message_is_given_up_in_time_or_on_410_and_the_log_holds_no_credentials() {
    let (receiver, closed) = (Receiver::answering(STALL), Port::reserve());
    let urls = [receiver.port, closed.number].map(|port| format!("http://me:CANARY@127.0.0.1:{port}/CANARY?CANARY"));
    let rig = telling(&urls).toml("outbox = { give_up_seconds = 1, timeout_ms = 500 }").start();
    let session = rig.session(script![]);
    session.prompt("One.").ok();
    wait_for_metric(&rig.server, "candor_webhooks_dropped_total{reason=\"expired\"} 2");
    let metrics = rig.server.get("/metrics").text();
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_contains(include_str!("../../../docs/guides/hosting/monitoring.md"), &format!("`{name}`"));
    }
    wait_until("the log names both", || rig.server.log().matches("a webhook is given up").count() == 2);
    let log = rig.server.log();
    for wanted in
        ["outbox.timeout_ms", "Connection refused", &format!("http://127.0.0.1:{}", closed.number), &session.id]
    {
        assert_contains(&log, wanted);
    }
    assert_lacks(log, "CANARY");

    rig.server.stop();
    let patient = rig.prepare_node(Setup::new().toml("outbox = { give_up_seconds = 3600, timeout_ms = 60000 }"));
    patient.start();
    receiver.answer("410 Gone");
    patient.attach(&session.id).prompt("Two.").ok();
    wait_for_metric(&patient, "candor_webhooks_dropped_total{reason=\"gone\"} 1");
    receiver.answer(OK);
    let third = patient.attach(&session.id).prompt("Three.").ok();
    assert_eq!(field(&receiver.accepted(1), "event_id"), [third.end["id"].clone()]);
    assert_eq!(receiver.attempts().last().unwrap().headers["authorization"], "Basic bWU6Q0FOQVJZ");
}

#[test]
fn a_full_queue_loses_its_oldest_messages() {
    let receiver = Receiver::answering(DOWN);
    let rig = telling(&[receiver.url()]).toml("outbox.max_messages = 2").start();
    let session = rig.session(script![]);
    let endings = [(); 5].map(|()| session.prompt("Go.").ok().end);
    wait_for_metric(&rig.server, "candor_webhooks_dropped_total{reason=\"overflow\"} 3");
    receiver.answer(OK);
    wait_for_metric(&rig.server, "candor_webhooks_waiting 0");
    // One that was on its way as it was dropped may have arrived too.
    assert!(field(&receiver.accepted(2), "event_id").ends_with(&field(&endings[3..], "id")));
    assert!(receiver.accepted(2).len() <= 3);
}

#[test]
fn a_server_that_is_stopped_sends_the_endings_that_it_writes() {
    let receiver = Receiver::answering(OK);
    let rig = telling(&[receiver.url()]).toml("cluster.drain_ms = 0").start();
    rig.session(script![reply!["Waiting.", &Gate::new()]]).start("Go.").until("StreamDelta");
    assert!(rig.server.stop().success());
    assert_eq!(receiver.accepted(1)[0]["code"], "interrupted");
}
