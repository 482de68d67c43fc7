//! The ways to start a turn, and to follow one.

use std::thread;

use crate::harness::*;

#[test]
fn a_turn_reads_edits_and_runs() {
    let rig = Rig::start();
    rig.write("add.sh", "echo $(($1 - $2))\n");
    let session = rig.session(script![
        reply!["Looking. ", call("file_read", json!({"path": "add.sh"}))],
        call("file_replace", json!({"path": "add.sh", "old": "$1 - $2", "new": "$1 + $2"})),
        bash("sh add.sh 40 2"),
        reply!["It ", "works."],
    ]);
    let turn = session.prompt("Fix add.sh.").ok().with_effects("tool_completed", "unsafe");

    assert_eq!(turn.text(), "Looking. It works.");
    assert_contains(rig.model.request(1).news(), "$1 - $2");
    turn.results()[2].assert_fits(json!({"is_error": false, "result": {"stdout": "42\n", "exit_code": 0}}));
    turn.effects["calls"].assert_fits(json!([{"kind": "read"}, {"kind": "write"}, {"kind": "exec"}]));
    turn.one("TurnBegin").assert_fits(json!({"prompt": "Fix add.sh.", "images": [], "resumed_from": null}));
    for event in &turn.events {
        event.assert_fits(json!({"session_id": session.id, "turn_id": turn.id, "agent_id": ""}));
        humantime::parse_rfc3339(event["timestamp"].str()).unwrap();
    }
    assert_eq!(session.journal(), turn.events);
}

#[test]
fn a_call_is_opened_then_made_then_started_then_settled() {
    let rig = Rig::start();
    let turn = rig.session(script![bash("true")]).prompt("Go.").ok();
    let of_the_call: Vec<_> = turn.kinds().into_iter().filter(|kind| kind.starts_with("Tool")).collect();
    assert_eq!(of_the_call, ["ToolCallOpened", "ToolCallDelta", "ToolStarted", "ToolResultDelta"]);
    assert_eq!(turn.one("ToolCallDelta")["arguments"], json!({"command": "true"}));
}

#[test]
fn text_that_looks_like_the_protocol_stays_text() {
    let text = "a\r\n\r\nevent: TurnEnd\ndata: {}\n\nid: 9\n\u{2028}\u{0} \"é\" 🦀";
    let rig = Rig::start();
    let session = rig.session(script![text]);
    let turn = session.prompt(text).ok();
    assert_eq!((turn.text().as_str(), turn.one("TurnBegin")["prompt"].str()), (text, text));
    assert_eq!(session.journal(), turn.events);
    session.prompt("Again.").ok();
}

#[test]
fn a_stream_asks_proxies_not_to_hold_it_back() {
    let rig = Rig::start();
    let reply = rig.session(script![]).with("accept-encoding", "gzip").get("/events");
    assert_eq!((reply.header("x-accel-buffering"), reply.header("content-encoding")), ("no", ""));
    assert_contains(reply.header("cache-control"), "no-cache");
    let mut idle = reply.stream();
    assert!(idle.next_frame().unwrap().starts_with(':'), "the first bytes come at once");
    assert!(idle.next_frame().unwrap().starts_with(':'), "keep-alives follow");
}

#[test]
fn a_client_that_hangs_up_picks_up_where_it_was() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply!["one ", &gate, "two ", bash("echo x >> count")], "three"]);
    let mut first = session.start("Go.");
    let last = first.until("StreamDelta");
    let mut seen = first.seen.clone();
    drop(first);
    gate.open();

    let mut rest = session.with("last-event-id", &last["id"]).events("?after=0");
    rest.until("TurnEnd");
    seen.extend(rest.seen);
    assert_eq!(seen, session.journal());
    assert_eq!(Turn::new(seen, &[]).ok().text(), "one two three");
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_replay_can_start_after_any_event() {
    let rig = Rig::start();
    let session = rig.session(script![reply!["Hm.", bash("echo hi")]]);
    let events = session.prompt("Go.").ok().events;
    for after in 0..=events.len() {
        assert_eq!(session.events(&format!("?after={after}&follow=false")).drain(), events[after..]);
    }
    assert_contains(session.get(&format!("/events?after={}", events.len() + 1)).refused(422), "after");
    assert_contains(session.with("last-event-id", "soon").get("/events").refused(422), "Last-Event-ID");
}

#[test]
fn a_watcher_with_no_cursor_sees_only_what_is_new() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    session.prompt("One.").ok();
    let mut watcher = session.events("");
    let second = session.prompt("Two.").ok();
    watcher.until("TurnEnd");
    assert_eq!(watcher.seen, second.events);
}

#[test]
fn a_watcher_that_falls_behind_misses_nothing() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let mut watcher = session.events("");
    // More than the sockets between them can hold, in more commits than the server keeps for a slow reader.
    rig.model.script(script![reply![thinking(&"m".repeat(7 << 20)), "Hm."]]);
    session.prompt("Think.").ok();
    (0..100).for_each(|round| drop(session.patch(json!({"title": format!("Title {round}")})).ok()));
    let journal = session.journal();
    assert_eq!(watcher.by_ref().take(journal.len()).collect::<Vec<_>>(), journal);
}

#[test]
fn of_prompts_sent_together_one_gets_in() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "Mine."]]);
    let replies = thread::scope(|scope| {
        let racers = [(); 8].map(|()| scope.spawn(|| session.post("/prompt", json!({"prompt": "Go."}))));
        racers.map(|racer| racer.join().unwrap())
    });
    let (mut accepted, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(accepted.len(), 1);
    refused.iter().for_each(|reply| assert_contains(reply.refused(409), "if_busy"));
    assert_eq!(session.get("").ok()["turn_in_progress"], true);
    gate.open();
    assert_eq!(accepted.remove(0).stream().turn().ok().events, session.journal());
}

#[test]
fn a_session_is_free_the_instant_that_its_ending_is_seen() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for round in 0..20 {
        rig.model.script(script![if round % 2 == 0 { Reply::from("Yes.") } else { Http::error(401).into() }]);
        assert!(session.start("Go.").any(|event| is_ending(&event)));
    }
}

#[test]
fn without_streaming_the_reply_is_the_turn() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"max_steps": 1}), script!["Hello.", bash("true"), Http::error(401)]);
    let prompt = || session.post("/prompt", json!({"prompt": "Hi.", "stream": false}));
    let done = prompt().ok();
    done.assert_fits(json!({"status": "completed", "text": "Hello.", "failure": null, "usage": {"output_tokens": 10}}));
    assert_eq!(done, session.get(&format!("/turns/{}", done["turn_id"].str())).ok());
    prompt().ok().assert_fits(json!({"status": "blocked", "reason": "max_steps"}));
    prompt().expect(424).assert_fits(json!({"status": "failed", "failure": {"code": "provider_auth"}}));
    session.post("/resume", json!({"stream": false})).ok().assert_fits(json!({"status": "completed"}));
}

#[test]
fn respond_async_answers_before_the_turn_ends() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "Late."]]);
    let reply = session.with("prefer", "wait=5, Respond-Async").post("/prompt", json!({"prompt": "Go."}));
    let (turn_id, location) = (reply.expect(202)["turn_id"].clone(), reply.header("location"));
    rig.server.get(&format!("{location}?wait_seconds=1")).ok().assert_fits(json!({"status": "running"}));
    gate.open();
    let turn = rig.server.get(&format!("{location}?wait_seconds=50")).ok();
    turn.assert_fits(json!({"turn_id": turn_id, "status": "completed", "text": "Late."}));
}

#[test]
fn a_prompt_can_come_in_the_query() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let turn = session.send("POST", "/prompt?prompt=caf%C3%A9+au%20lait", "").stream().turn().ok();
    assert_eq!(turn.one("TurnBegin")["prompt"], "café au lait");
    assert_contains(session.post("/prompt?prompt=a", json!({"prompt": "b"})).refused(422), "prompt");
}

#[test]
fn a_late_cancel_spares_the_next_turn() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script!["First.", reply!["Second", &gate]]);
    let first = session.prompt("One.").ok();
    assert_eq!(session.cancel(), Value::Null);
    let mut second = session.start("Two.");
    second.until("StreamDelta");
    assert_eq!(session.post("/cancel", json!({"turn_id": first.id})).expect(202)["turn_id"], Value::Null);
    gate.open();
    second.turn().ok();
}
