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
        let (headers, body) = ("content-type: application/json\r\nexpect: 100-continue", body.to_string());
        let mut socket = begin_with(server, headers, method, path, body.len());
        assert_eq!(status(&mut socket), 100, "{method} {path}");
        socket.read_exact(&mut [0; " Continue\r\n\r\n".len()]).unwrap();
        Self { what: format!("{method} {path}"), socket, body }
    }

    fn finish(mut self) -> (String, u16) {
        self.socket.write_all(self.body.as_bytes()).unwrap();
        (self.what, status(&mut self.socket))
    }
}

/// Begins each request that changes a session or its files. `turn` and `checkpoint` need not exist.
fn stall_changes(node: &Server, session: &Session, turn: &str, checkpoint: &str) -> Vec<Stalled> {
    // This gives the node a copy of the session in memory.
    node.attach(&session.id).get("/messages").ok();
    let stall = |method, route: &str, body| Stalled::begin(node, method, &session.path(route), body);
    vec![
        stall("POST", "/checkpoints", json!({"files": true})),
        stall("POST", "/fork", json!({})),
        stall("POST", "/tasks", json!({"command": "touch late"})),
        stall("PUT", "/files/content?path=late", json!("late")),
        stall("POST", &format!("/checkpoints/{checkpoint}/restore"), json!({"files": true})),
        stall("POST", &format!("/turns/{turn}/revert"), json!({})),
        stall("POST", "/compact", json!({})),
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

    for request in stalled {
        let (what, status) = request.finish();
        assert_eq!(status, 404, "{what}");
    }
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
fn a_node_with_an_old_copy_of_a_deleted_session_changes_nothing() {
    let rig = Setup::new().database(Database::Postgres).start();
    assert_none_is_carried_out(&rig, &rig.node());
}
