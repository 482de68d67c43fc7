//! Any node serves any request, whichever of them owns the session.

use super::*;

/// Two nodes, and one session as each of them serves it. Turns that are begun `here` make the first node the owner.
pub struct Pair {
    pub here: Session,
    pub there: Session,
    pub other: Server,
    pub rig: Rig,
}

impl Pair {
    pub fn on(setup: Setup, options: Value, replies: Vec<Reply>) -> Self {
        let rig = setup.start();
        let (other, here) = (rig.node(), rig.session_with(options, replies));
        Self { there: other.attach(&here.id), here, other, rig }
    }

    pub fn new(options: Value, replies: Vec<Reply>) -> Self {
        Self::on(Setup::new().database(Database::Postgres), options, replies)
    }
}

#[test]
fn a_turn_is_watched_and_approved_from_another_node() {
    let Pair { here, there, rig, .. } =
        &Pair::new(json!({"approval_policy": "auto"}), script![bash("printf 'a\\0b'"), "plum"]);
    let (mut watcher, stream) = (there.events(""), here.start("Go."));
    let asked = watcher.until("ApprovalRequest");
    there.get("").ok().assert_fits(json!({"turn_in_progress": true, "pending_approval": true}));
    there.get("/approvals").ok().assert_fits(json!({"approvals": [{"request_id": asked["request_id"]}]}));
    assert_eq!(there.get("/messages").ok(), here.get("/messages").ok());
    there.post("/prompt", json!({"prompt": "Too soon."})).expect(409);
    there.patch(json!({"model": "claude/m"})).expect(409);
    there.approve(&asked, true);
    there.approve(&asked, true);

    let turn = there.get(&format!("/turns/{}?wait_seconds=50", asked["turn_id"].str())).ok();
    turn.assert_fits(json!({"status": "completed", "text": "plum"}));
    watcher.until("TurnEnd");
    assert_eq!(watcher.seen, stream.turn().ok().events);

    there.prompt("mango").ok();
    here.prompt("Again.").ok();
    ["plum", "mango"].iter().for_each(|word| assert_contains(rig.model.last().text(), word));
}

#[test]
fn a_busy_session_is_steered_queued_for_and_interrupted_from_another_node() {
    let (gate, never) = (Gate::new(), Gate::new());
    let Pair { here, there, rig, .. } =
        &Pair::new(json!({}), script![reply!["a", &gate], "Steered.", reply!["b", &never]]);
    let mut first = here.start("Go.");
    first.until("StreamDelta");
    let steer = there.start_with(json!({"prompt": "Left.", "if_busy": "steer"}));
    let mut queued = there.start_with(json!({"prompt": "Next.", "if_busy": "queue"}));
    gate.open();
    assert_eq!(steer.drain().last(), Some(&first.turn().ok().end));
    assert_contains(rig.model.request(1).news(), "Left.");

    queued.until("StreamDelta");
    let last = there.start_with(json!({"prompt": "Stop.", "if_busy": "interrupt"}));
    queued.turn().failed("cancelled");
    last.turn().ok();
    never.open();
}

#[test]
fn a_turn_is_cancelled_from_another_node_and_resumed_there() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![bash("echo $$ > pid; sleep 600")]);
    let stream = here.start("Go.");
    let pid = rig.written("pid");
    let cancelled = there.cancel();
    let turn = stream.turn().failed("cancelled").with_effects("unknown", "unsafe");
    assert!(cancelled == turn.id && !is_alive(pid));
    there.client.get(&format!("/failures/{}", turn.end["trace_id"].str())).ok();
    there.resume().ok();
}

#[test]
fn a_client_tool_is_claimed_once_over_all_nodes() {
    let Pair { here, there, rig, .. } =
        &Pair::new(json!({"client_tools": [{"name": "pick"}]}), script![call("pick", json!({}))]);
    let mut stream = here.start("Go.");
    let call_id = stream.until("ToolStarted")["call_id"].clone();
    there.post("/tool-claims", json!({"call_id": call_id})).ok();
    here.post("/tool-claims", json!({"call_id": call_id})).expect(409);
    there.post("/tool-results", json!({"call_id": call_id, "content": "plum\u{0}"})).ok();
    stream.turn().ok();
    assert_contains(rig.model.last().news(), "plum");
}

#[test]
fn tasks_are_run_read_and_stopped_from_another_node() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![]);
    let task = here.post("/tasks", json!({"command": "echo early; echo $$ > pid; sleep 600"})).ok();
    let (route, pid) = (format!("/tasks/{}", task["task_id"].str()), rig.written("pid"));
    wait_until("its output is seen", || there.get(&route).ok()["stdout"] == "early\n");
    assert_contains(there.get(&format!("{route}/log")).text(), "early");
    run(there, "echo second").assert_fits(json!({"exit_code": 0, "stdout": "second\n"}));
    there.get("/tasks").ok().assert_fits(json!({"tasks": [{"status": "running"}, {"status": "exited"}]}));
    assert_eq!(there.delete(&route).ok()["status"], "stopped");
    assert!(!is_alive(pid));
}

#[test]
fn history_and_files_are_handled_from_another_node_while_a_daemon_holds_the_session() {
    let Pair { here, there, rig, other } = &Pair::new(json!({}), script![bash("sleep 600 & echo $! > pid"), "Up."]);
    here.prompt("Start a daemon.").ok();
    let checkpoint = there.post("/checkpoints", json!({"files": true})).ok();
    rig.model.script(script![bash("echo plum > a")]);
    let turn = there.prompt_with(json!({"prompt": "Write.", "images": [image(&png(4, 4, 9))]})).ok();
    here.get(&format!("/blobs/{}", turn.events[0]["images"][0]["blob_id"].str())).ok();
    there.get(&format!("/turns/{}/diff", turn.id)).ok().assert_fits(json!({"files": [{"path": "a"}]}));
    assert_eq!(there.get("/files/content?path=a").text(), "plum\n");

    let (fork, tar) = (there.post("/fork", json!({})).ok(), there.get("/workspace").body);
    assert_eq!(rig.server.attach(fork["id"].str()).get("/files/content?path=a").text(), "plum\n");
    there.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    assert!(!rig.exists("a"));
    there.send("PUT", "/workspace", tar).ok();
    assert!(rig.exists("a"));
    there.post("/compact", json!({})).ok();
    there.post(&format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str()), json!({})).ok();
    assert_eq!(there.patch(json!({"title": "Moved"})).ok()["title"], "Moved");

    let (watcher, daemon) = (other.attach(&here.id).events(""), rig.written("pid"));
    assert!(is_alive(&daemon));
    there.delete("").ok();
    assert_eq!(watcher.drain().last().unwrap()["type"], "SessionClosed");
    assert!(!is_alive(daemon));
    here.get("").expect(404);
}

#[test]
fn of_two_prompts_that_race_on_two_nodes_one_runs() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![]);
    let race = |sessions: [Session; 2]| {
        let send = |session: Session| std::thread::spawn(move || session.post("/prompt", json!({"prompt": "Go."})));
        sessions.map(send).map(|thread| thread.join().unwrap())
    };
    for round in 1..=5 {
        let gate = Gate::new();
        rig.model.script(script![reply![&gate, "Won."]]);
        let mut replies = race([here.clone(), there.clone()]);
        replies.sort_by_key(|reply| reply.status);
        let [won, lost] = replies;
        lost.expect(409);
        gate.open();
        won.stream().turn().ok();

        let [one, two] = race([here, there].map(|session| session.with("idempotency-key", round)));
        assert_eq!(one.stream().turn().ok(), two.stream().turn());
        assert_eq!(rig.model.count(), 2 * round);
    }
}

#[test]
fn a_node_on_the_wrong_volume_is_not_ready() {
    let rig = Setup::new().database(Database::Postgres).start();
    let stray = rig.prepare_node(Setup::new().toml(format!("data_dir = {:?}", rig.repo)));
    stray.spawn();
    let reply = eventually("it answers", || stray.try_send("GET", "/readyz", "").ok());
    reply.expect(503).assert_fits(json!({"checks": {"data_dir": "failed", "database": "ok"}}));
    rig.server.get("/readyz").ok();
}

#[test]
fn what_a_sandbox_keeps_in_memory_never_comes_back_from_before_a_move() {
    let rig = hosted().database(Database::Postgres).start();
    let (other, here) = (rig.node(), managed(&rig.server.tenant("one")));
    let there = other.tenant("one").attach(&here.id);
    assert_eq!(run(&here, "echo old | tee ~/a > /tmp/a")["exit_code"], 0);
    assert_eq!(run(&here, "cat /tmp/a ~/a")["stdout"], "old\nold\n");
    // Until the first node has let the session go, it runs the command itself.
    wait_until("the session moves", || run(&there, "cat /tmp/a")["exit_code"] == 1);
    assert_eq!(run(&here, "cat /tmp/a ~/a")["stdout"], "");
}
