//! Each of a tenant's limits refuses with 429, changes nothing, and leaves other tenants alone.

use super::*;

fn limited(limits: Value) -> (Rig, Client) {
    let rig = hosted().start();
    let client = tenant_with(&rig.server, "one", json!({"limits": limits}));
    (rig, client)
}

#[track_caller]
fn assert_over(reply: Response, limit: &str) {
    assert_contains(reply.refused(429), &format!("`{limit}`"));
    assert!(reply.header("retry-after").parse::<u32>().unwrap() > 0);
}

fn try_prompt(session: &Session) -> Response {
    session.post("/prompt", json!({"prompt": "Go."}))
}

#[test]
fn requests_per_minute() {
    let (rig, client) = limited(json!({"requests_per_minute": 2}));
    let second_key = rig.server.tenant("one");
    client.get("/sessions").ok();
    client.get("/sessions").ok();
    assert_over(second_key.post("/sessions", json!({})), "requests_per_minute");
    rig.server.tenant("two").get("/sessions").ok();
    tenant_with(&rig.server, "one", json!({}));
    client.get("/sessions").ok().assert_fits(json!({"sessions": []}));
}

#[test]
fn sessions() {
    let (rig, client) = limited(json!({"sessions": 2}));
    let replies: Vec<_> = std::thread::scope(|scope| {
        let asked: Vec<_> = (0..6).map(|_| scope.spawn(|| client.post("/sessions", json!({})))).collect();
        asked.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (made, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(made.len(), 2);
    refused.into_iter().for_each(|reply| assert_over(reply, "sessions"));
    let session = client.attach(made[0].ok()["id"].str());
    assert_over(session.post("/fork", json!({})), "sessions");
    assert_eq!(fs::read_dir(rig.data_dir.join("workspaces")).unwrap().count(), 2);

    managed(&rig.server.tenant("two"));
    session.delete("").ok();
    managed(&client);
}

#[test]
fn running_turns_over_all_nodes() {
    let rig = hosted().database(Database::Postgres).start();
    let other = rig.node();
    let first = managed(&tenant_with(&rig.server, "one", json!({"limits": {"running_turns": 1}})));
    let (second, gate) = (managed(&other.tenant("one")), Gate::new());
    rig.model.script(script![reply!["Working.", &gate]]);
    let mut running = first.start("Go.");
    running.until("StreamDelta");

    assert_over(try_prompt(&second), "running_turns");
    assert!(second.journal().is_empty());
    managed(&other.tenant("two")).prompt("Go.").ok();
    gate.open();
    running.turn().ok();
    second.prompt("Go.").ok();
}

#[test]
fn a_tasks_end_waits_for_room_among_running_turns() {
    let (rig, client) = limited(json!({"running_turns": 1}));
    let sleeper = |client: &Client| {
        rig.model.script(script![call("bash_run", json!({"command": "sleep 300", "run_in_background": true}))]);
        let session = client.create(json!({"approval_policy": "yolo", "wake_on_task_end": true}));
        let task = session.prompt("Go.").ok().end["running_tasks"][0].str().to_owned();
        (session, format!("/tasks/{task}"))
    };
    let is_woken = |session: &Session| session.get("/turns").ok()["turns"][1]["status"] == "completed";
    let (waiting, neighbour, gate) = (sleeper(&client), sleeper(&rig.server.tenant("other")), Gate::new());
    rig.model.script(script![reply!["Working.", &gate]]);
    let mut running = managed(&client).start("Go.");
    running.until("StreamDelta");

    for (session, task) in [&waiting, &neighbour] {
        session.delete(task).ok();
    }
    wait_until("the other tenant's session is woken", || is_woken(&neighbour.0));
    assert!(waiting.0.get("/turns").ok()["turns"][1].is_null());
    gate.open();
    running.turn().ok();
    wait_until("the first is woken too", || is_woken(&waiting.0));
}

#[test]
fn streams() {
    let (rig, client) = limited(json!({"streams": 2}));
    let session = managed(&client);
    let open = [session.events(""), client.get(&format!("/events?sessions={}", session.id)).stream()];
    assert_over(session.get("/events"), "streams");
    assert_over(try_prompt(&session), "streams");
    assert_over(session.post("/tasks?wait_seconds=5", json!({"command": "true"})), "streams");
    assert_eq!(session.get("").ok()["last_event_id"], 0);
    managed(&rig.server.tenant("two")).prompt("Go.").ok();

    drop(open);
    wait_until("a stream that was closed no longer counts", || session.get("/events").status == 200);
}

#[test]
fn tokens_per_day() {
    let (rig, client) = limited(json!({"tokens_per_day": 1000}));
    let session = managed(&client);
    rig.model.script(script![reply![call("todo_read", json!({})), Part::Usage { input: 990, output: 10, cached: 0 }]]);
    session.prompt("Go.").blocked("budget");
    assert_over(try_prompt(&session), "tokens_per_day");
    assert_over(session.post("/resume", json!({})), "tokens_per_day");
    assert_over(session.post("/compact", json!({})), "tokens_per_day");

    session.delete("").ok();
    assert_over(try_prompt(&managed(&client)), "tokens_per_day");
    assert_eq!(rig.model.count(), 1);
    managed(&rig.server.tenant("two")).prompt("Go.").ok();
}

#[test]
fn a_cancelled_reply_counts_against_the_days_tokens() {
    let rig = hosted().start();
    let client = tenant_with(&rig.server, "one", json!({"limits": {"tokens_per_day": 100}}));
    rig.model.script(script![reply!["Words.", &Gate::new()]]);
    let session = managed(&client);
    let mut stream = session.start("Go.");
    stream.until("StreamDelta");
    session.cancel();
    stream.turn().failed("cancelled");
    assert!(client.get("/usage").ok()["attempts"][0]["unreported_tokens"].as_u64() > Some(100));
    session.post("/prompt", json!({"prompt": "Again."})).refused(429);
}
