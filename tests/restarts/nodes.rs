//! Another node carries the turn on.

use super::*;

fn cluster() -> (Rig, Server) {
    let rig = continuing().database(Database::Postgres).toml("cluster.drain_ms = 600000").start();
    let other = rig.node();
    (rig, other)
}

#[test]
fn another_node_goes_on_with_the_fallback_that_had_taken_over() {
    for signal in [Signal::KILL, Signal::TERM] {
        let (rig, other) = cluster();
        let gate = Gate::new();
        let script = script![Http::error(402), reply!["Wait.", &gate, bash("true")], "Kept."];
        let here = rig.session_with(json!({"fallback_models": ["claude/m"]}), script);
        let delta = here.start("Go.").until("StreamDelta");
        rig.server.signal(signal);
        wait_until("the node has heard the signal", || {
            rig.server.try_send("GET", "/readyz", "").map_or(true, |response| response.status != 200)
        });
        gate.open();

        let turn = turn_of(&other.attach(&here.id), &delta).ok();
        assert_eq!((continuations(&turn).len(), turn.all("ModelSwitched").len()), (1, 1));
        let apis: Vec<_> = rig.model.requests().iter().map(|request| request.api).collect();
        assert_eq!(apis, [Api::OpenaiChat, Api::Anthropic, Api::Anthropic]);
    }
}

#[test]
fn a_watcher_on_another_node_sees_the_whole_turn() {
    for (signal, reason) in [(Signal::KILL, "crash"), (Signal::TERM, "handover"), (Signal::STOP, "crash")] {
        let (rig, other) = cluster();
        let here = rig.session(script![bash("echo x >> count"), reply!["Lost", &Gate::new()], "Kept."]);
        let there = other.attach(&here.id);
        let mut watcher = there.events("");
        let lost = here.start("Go.").until("StreamDelta");
        rig.server.signal(signal);

        watcher.until("TurnEnd");
        let turn = turn_of(&there, &lost).ok();
        assert_eq!((turn.text().as_str(), continuations(&turn)), ("Kept.", vec![reason]));
        assert_eq!((watcher.seen, rig.read("count")), (turn.events, "x\n".into()));
        rig.server.kill();
    }
}

#[test]
fn a_node_that_thaws_runs_nothing_of_a_turn_that_went_on_without_it() {
    let ((rig, other), gate) = (cluster(), Gate::new());
    let here = rig.session(script![reply!["Lost", &gate, bash("echo stale >> log")], bash("echo fresh >> log")]);
    let mut stream = here.start("Go.");
    let lost = stream.until("StreamDelta");
    rig.server.signal(Signal::STOP);
    let turn = turn_of(&other.attach(&here.id), &lost).ok();
    gate.open();
    rig.server.signal(Signal::CONT);
    assert_eq!(stream.turn(), turn);
    here.prompt("Again.").ok();
    assert_eq!(rig.read("log"), "fresh\n");
}

#[test]
fn two_nodes_that_are_answered_at_once_run_a_parked_call_once() {
    let (rig, other) = cluster();
    let here = rig.session_with(asking(), script![bash("echo x >> count")]);
    let asked = here.start("Go.").until("ApprovalRequest");
    until_parked(&rig, &here);
    std::thread::scope(|scope| {
        for session in [here.clone(), other.attach(&here.id)] {
            let asked = &asked;
            scope.spawn(move || session.approve(asked, true));
        }
    });
    turn_of(&here, &asked).ok();
    assert_eq!((rig.read("count").as_str(), rig.model.count()), ("x\n", 2));
}

#[test]
fn of_two_nodes_that_are_asked_at_once_only_one_grants_a_claim() {
    let (rig, other) = cluster();
    let begin = |_| {
        let session = rig.session_with(with_client_tool(), script![call("open_tab", json!({}))]);
        let claim = json!({"call_id": session.start("Go.").until("ToolStarted")["call_id"]});
        (session, claim)
    };
    for (here, claim) in Vec::from_iter((0..16).map(begin)) {
        until_parked(&rig, &here);
        let (sessions, start) = ([other.attach(&here.id), here.clone()], std::sync::Barrier::new(2));
        let claim = |session: &Session| {
            session.get("/approvals").ok();
            start.wait();
            session.post("/tool-claims", claim.clone()).status
        };
        let statuses = std::thread::scope(|scope| {
            sessions.each_ref().map(|session| scope.spawn(|| claim(session))).map(|asked| asked.join().unwrap())
        });
        assert!(matches!(statuses, [200, 409] | [409, 200]), "{statuses:?}");
        until_parked(&rig, &here);
    }
}

#[test]
fn a_command_that_a_short_freeze_killed_is_never_built_upon() {
    let (rig, _other) = cluster();
    let session = rig.session(script![bash("echo $$ > pid; sleep 600"), bash("touch after")]);
    let started = session.start("Go.").until("ToolStarted");
    let pid = rig.written("pid");
    rig.server.signal(Signal::STOP);
    wait_until("the supervisor has killed the command", || !is_alive(&pid));
    // The freeze may have kept the last renewal from the supervisor. A node gives up with a tenth of its lease left.
    let has_time = "SELECT CAST(node AS TEXT) FROM nodes JOIN heads ON node = owner
                    WHERE expires_at - EXTRACT(EPOCH FROM clock_timestamp()) * 1000 > 500";
    wait_until("the node's own deadline has passed", || query(&rig, has_time).is_empty());
    rig.server.signal(Signal::CONT);
    turn_of(&session, &started).failed("interrupted");
    assert!(!rig.exists("after"));
}

#[test]
fn a_question_is_parked_and_outlives_its_node_and_is_answered_on_another() {
    let (rig, other) = cluster();
    let here = rig.session_with(json!({"ask_user": true}), script![crate::questions::ask()]);
    let asked = here.start("Go.").until("QuestionAsked");
    until_parked(&rig, &here);
    rig.server.crash();
    let there = other.attach(&here.id);
    there.get("").ok().assert_fits(json!({"pending_questions": [{"call_id": asked["call_id"]}]}));
    there.post("/answers", json!({"call_id": asked["call_id"], "answer": "quince"})).ok();
    turn_of(&there, &asked).ok().one("QuestionAsked");
    assert_contains(rig.model.last().news(), "quince");
}

#[test]
fn a_question_holds_up_no_deploy() {
    let rig = continuing().toml("cluster.drain_ms = 600000").start();
    let session = rig.session_with(json!({"ask_user": true}), script![crate::questions::ask()]);
    let asked = session.start("Go.").until("QuestionAsked");
    rig.server.stop();
    rig.server.start();
    session.post("/answers", json!({"call_id": asked["call_id"], "declined": true})).ok();
    turn_of(&session, &asked).ok().one("QuestionAsked");
    assert_contains(rig.model.last().news(), "declined");
}
