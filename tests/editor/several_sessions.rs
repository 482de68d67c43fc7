//! One stream that follows several sessions.

use super::*;

fn route(sessions: &[Session]) -> String {
    format!("/events?sessions={}", sessions.iter().map(|session| session.id.as_str()).collect::<Vec<_>>().join(","))
}

#[test]
fn a_stream_that_is_cut_after_every_event_misses_and_repeats_nothing() {
    let rig = Rig::start();
    let sessions = [rig.session(script![]), rig.session(script![])];
    for session in &sessions {
        session.prompt("Go.").ok();
    }
    let journals = sessions.each_ref().map(Session::journal);
    let (mut seen, mut client) = (Vec::new(), Client::clone(&rig.server));
    for _ in journals.iter().flatten() {
        let event = client.get(&format!("{}&after=0,0", route(&sessions))).stream().next().unwrap();
        client = client.with("last-event-id", event["id"].str());
        seen.push(event);
    }
    for (session, journal) in sessions.iter().zip(journals) {
        let own = seen.iter().filter(|event| event["session_id"] == session.id);
        let own: Vec<_> = own.map(|event| (&event["event_id"], &event["type"])).collect();
        assert_eq!(own, journal.iter().map(|event| (&event["id"], &event["type"])).collect::<Vec<_>>());
    }
}

#[test]
fn with_no_cursor_only_new_events_come_and_a_deleted_session_stops_no_other() {
    let rig = Rig::start();
    let sessions = [rig.session(script![]), rig.session(script![])];
    sessions[1].prompt("Old.").ok();
    let mut stream = rig.server.get(&route(&sessions)).stream();
    sessions[0].delete("").ok();
    stream.next().unwrap().assert_fits(json!({"type": "SessionClosed", "session_id": sessions[0].id}));
    sessions[1].prompt("New.").ok();
    stream.next().unwrap().assert_fits(json!({"type": "TurnBegin", "prompt": "New."}));

    let cursor = stream.until("TurnEnd")["id"].clone();
    sessions[1].prompt("Newer.").ok();
    let mut again = rig.server.with("last-event-id", cursor.str()).get(&route(&sessions)).stream();
    assert_eq!(again.until("TurnBegin")["prompt"], "Newer.");
}

#[test]
fn a_wrong_selection_is_refused() {
    let rig = Rig::start();
    let id = rig.session(script![]).id;
    for (query, status) in [
        (String::new(), 422),
        (format!("sessions={id},missing"), 404),
        (format!("sessions={id}&after=0,0"), 422),
        (format!("sessions={id}&after=99"), 422),
        (format!("sessions={}", [id.as_str(); 65].join(",")), 413),
    ] {
        rig.server.get(&format!("/events?{query}")).refused(status);
    }
}
