//! Requests that find their session, and whose bodies come only after it has been deleted.

use super::*;

/// A request whose session the server has looked up, and whose body it awaits.
struct Stalled {
    what: String,
    socket: TcpStream,
    body: String,
}

impl Stalled {
    fn begin(server: &Server, method: &str, path: &str, body: Value) -> Self {
        let body = body.to_string();
        let socket = stall_before_body(server, "content-type: application/json", method, path, body.len());
        Self { what: format!("{method} {path}"), socket, body }
    }

    fn assert_finds_no_session(mut self) {
        self.socket.write_all(self.body.as_bytes()).unwrap();
        assert_eq!(status(&mut self.socket), 404, "{}", self.what);
    }
}

/// Begins each request that changes a session or its files. `turn` and `checkpoint` need not exist.
fn stall_changes(node: &Server, session: &Session, turn: &str, checkpoint: &str) -> Vec<Stalled> {
    // This gives the node a copy of the session in memory.
    node.attach(&session.id).get("/messages").ok();
    let stall = |method, route: &str, body| Stalled::begin(node, method, &session.path(route), body);
    vec![
        // First, since it may append nothing. A refused append would tell the node that its copy is old.
        stall("POST", "/compact", json!({})),
        stall("POST", "/checkpoints", json!({"files": true})),
        stall("POST", "/fork", json!({})),
        stall("POST", "/tasks", json!({"command": "touch late"})),
        stall("PUT", "/files/content?path=late", json!("late")),
        stall("POST", &format!("/checkpoints/{checkpoint}/restore"), json!({"files": true})),
        stall("POST", &format!("/turns/{turn}/revert"), json!({})),
        stall("POST", "/prompt", json!({"prompt": "Look.", "images": [image(&png(8, 8, 1))]})),
        stall("POST", "/prompt", json!({"prompt": "Go on."})),
        stall("PATCH", "", json!({"title": "Late"})),
    ]
}

/// Each change stalls on `node` while the rig's own server deletes its session.
fn assert_none_is_carried_out(rig: &Rig, node: &Server) {
    let new = [managed(&rig.server), rig.session(script![])];
    let used = [managed(&rig.server), rig.session(script![])];
    let mut stalled = Vec::new();
    for session in &new {
        stalled.extend(stall_changes(node, session, "turn_1", "checkpoint_1"));
    }
    for session in &used {
        let checkpoint = session.post("/checkpoints", json!({"files": true})).ok();
        rig.model.script(script![bash("echo x >> a"), "Done."]);
        stalled.extend(stall_changes(node, session, &session.prompt("Go.").ok().id, checkpoint["checkpoint_id"].str()));
    }
    let (sessions, asked) = ([new, used].concat(), rig.model.count());
    for session in &sessions {
        session.delete("").ok();
    }

    stalled.into_iter().for_each(Stalled::assert_finds_no_session);
    let listing = rig.sh(&format!("find {}", rig.data_dir.display()));
    sessions.iter().for_each(|session| assert_lacks(&listing, &session.id));
    assert_eq!((rig.model.count(), rig.sh("ls").trim(), rig.read("a").as_str()), (asked, "a", "x\n"));
}

#[test]
fn a_change_that_outlasts_its_session_is_refused_and_leaves_nothing() {
    let rig = Rig::start();
    assert_none_is_carried_out(&rig, &rig.server);
}

#[test]
fn a_change_on_another_node_is_refused_too() {
    let rig = Setup::new().database(Database::Postgres).start();
    assert_none_is_carried_out(&rig, &rig.node());
}

/// Only a finished erasure is announced to other nodes, so here one keeps its old copy of the session.
#[test]
fn a_node_that_has_not_heard_of_the_deletion_changes_nothing() {
    let mut rig = Setup::new().database(Database::Postgres).start();
    let session = managed(&rig.server);
    let mount = session.workspace().join("a");
    std::fs::create_dir(&mount).unwrap();
    rig.server.restart_unable_to_remove(&mount);
    let other = rig.node();
    let stalled = stall_changes(&other, &session, "turn_1", "checkpoint_1");

    assert_eq!(session.delete("").expect(500)["code"], "erasure_incomplete");
    stalled.into_iter().for_each(Stalled::assert_finds_no_session);
    assert!(!rig.data_dir.join("sessions").join(&session.id).exists());
    assert_eq!(rig.model.count(), 0);
}

#[test]
fn a_change_never_reaches_a_later_chat_of_the_same_name() {
    let rig = Rig::start();
    let chat = || {
        rig.model.script(script!["Hello."]);
        let message = json!({"id": "first", "role": "user", "parts": [{"type": "text", "text": "Hi."}]});
        rig.server.post("/ai-sdk/chat", json!({"id": "room", "messages": [message]})).stream().drain();
        rig.server.attach(rig.server.get("/sessions").ok()["sessions"][0]["session_id"].str())
    };
    let first = chat();
    let stalled = stall_changes(&rig.server, &first, "turn_1", "checkpoint_1");
    first.delete("").ok();
    let second = chat();
    assert_eq!(second.id, first.id);
    let before = second.get("").ok();

    stalled.into_iter().for_each(Stalled::assert_finds_no_session);
    assert_eq!((second.get("").ok(), rig.model.count()), (before, 2));
    assert!(!second.workspace().join("late").exists());
}
