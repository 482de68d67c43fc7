//! How much may pile up, over many requests.

use std::{sync::LazyLock, thread};

use super::{MEMORY_CAP, MIB, capped, text};
use crate::harness::*;

#[test]
fn queued_and_steering_prompts() {
    let (rig, gate) = (capped(MEMORY_CAP).start(), Gate::new());
    let session = rig.session(script![&gate]);
    let running = session.start("Go.");
    rig.model.request(0);
    let impatient = session.with("prefer", "respond-async");
    for (if_busy, bound) in [("queue", 32), ("steer", 100)] {
        let send = || impatient.post("/prompt", json!({"prompt": "More.", "if_busy": if_busy}));
        for _ in 0..bound {
            send().expect(202);
        }
        assert_contains(send().refused(409), &bound.to_string());
    }
    rig.model.script(script!["Steered."]);
    gate.open();
    assert_eq!(running.turn().ok().all("PromptSteered").len(), 100);
    wait_until("the queue has run", || session.get("").ok()["turn_in_progress"] == false);
    let turns = session.get("/turns").ok();
    assert_eq!(turns["turns"].list().iter().filter(|turn| turn["status"] == "completed").count(), 1 + 32);
}

#[test]
fn checkpoints() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    let mark = || session.post("/checkpoints", json!({"files": false}));
    for _ in 0..1000 {
        mark().ok();
    }
    assert_contains(mark().refused(413), "1000");
    assert_eq!(session.journal().len(), 1000);
    session.prompt("Go.").ok();
}

#[test]
fn previews() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![]);
    let link = |port| session.post("/previews", json!({"port": port}));
    for port in 1..=100 {
        link(port).ok();
    }
    assert_contains(link(101).refused(409), "100");
}

#[test]
fn a_patch_inside_json() {
    let rig = capped(MEMORY_CAP).start();
    let diff_of = |bytes: usize| {
        let session = rig.session_with(json!({"repo_path": null}), script![bash(format!("printf %{bytes}s > big"))]);
        session.prompt("Go.").ok();
        (session.get("/diff").ok(), session.with("accept", "text/x-diff").get("/diff").body.len())
    };
    let framing = diff_of(1).1 - 1;
    for (bytes, truncated) in [(4 * MIB, false), (4 * MIB + 1, true)] {
        let (diff, whole) = diff_of(bytes - framing);
        assert_eq!((whole, &diff["truncated"]), (bytes, &json!(truncated)));
    }
}

#[test]
fn files_that_a_refused_revert_names() {
    let rig = capped(MEMORY_CAP).start();
    let session = rig.session(script![bash("touch file-{1..21}")]);
    let revert = format!("/turns/{}/revert", session.prompt("Go.").ok().id);
    for (changed, has_more) in [(20, false), (21, true)] {
        (1..=changed).for_each(|n| rig.write(&format!("file-{n}"), "later work"));
        let detail = session.post(&revert, json!({})).refused(409);
        assert_eq!((detail.matches("file-").count(), detail.contains("1 more")), (20, has_more), "{detail}");
    }
}

#[test]
fn idle_sessions_in_memory() {
    let rig = capped(MEMORY_CAP).start();
    let first = rig.session(script![]);
    first.prompt("Remember the word heron.").ok();
    for _ in 0..40 {
        rig.server.create(json!({})).patch(json!({"title": "used"})).ok();
    }
    let in_memory = || {
        let metrics = rig.server.get("/metrics").text();
        metrics.lines().find_map(|line| line.strip_prefix("candor_sessions_in_memory ")?.parse::<usize>().ok())
    };
    wait_until("sessions are let go", || in_memory() == Some(32));
    first.prompt("Which word?").ok();
    assert_contains(rig.model.last().text(), "heron");
}

#[test]
fn sessions_that_one_pass_of_recovery_adopts() {
    let (rig, gate) = (capped(MEMORY_CAP).database(Database::Sqlite).start(), Gate::new());
    rig.model.fallback(&gate);
    let sessions: Vec<_> = (0..128 + 1).map(|_| rig.server.create(json!({}))).collect();
    for session in &sessions {
        session.with("prefer", "respond-async").post("/prompt", json!({"prompt": "Go."})).expect(202);
    }
    rig.server.crash();
    gate.open();
    // The listing reads only the store, so it shows what was recovered unprompted.
    let listed = rig.server.get("/sessions?limit=1000").ok();
    assert!(listed["sessions"].list().iter().all(|session| session["turn_in_progress"] == false));
    sessions.iter().for_each(|session| assert_eq!(session.journal().last().unwrap()["code"], "interrupted"));
}

#[test]
fn connections() {
    let rig = capped(MEMORY_CAP).toml("http.max_connections = 4").start();
    let session = rig.session(script![]);
    let mut watchers: Vec<_> = (0..4).map(|_| session.events("")).collect();
    thread::scope(|scope| {
        let waiting = scope.spawn(|| session.prompt("Go.").ok());
        // A keep-alive comment shows that the server has had ample time to let the prompt in.
        for _ in 0..2 {
            assert!(watchers[0].next_frame().unwrap().starts_with(':'));
        }
        assert_eq!(rig.model.count(), 0);
        watchers.pop();
        waiting.join().unwrap();
    });
}

/// Only a few are in memory at once. All of them together would not fit under the cap.
#[test]
fn large_bodies_at_once() {
    const SENDERS: usize = 48;
    static TOO_DEEP: LazyLock<String> = LazyLock::new(|| "[".repeat(65) + &text(32 * MIB - 65));
    let rig = capped(MEMORY_CAP).start();
    thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| rig.server.send("POST", "/sessions", TOO_DEEP.as_str()).refused(400));
        }
    });
    rig.session(script![]).prompt("Go.").ok();
}
