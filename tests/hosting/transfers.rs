//! A slow upload or download holds up no other tenant, overlaps no turn, and ends with its key.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::*;

/// Returns once the server asks for the body.
fn stalled_upload(rig: &Rig, key: &str, session: &Session, length: usize) -> TcpStream {
    stall_before_body(&rig.server, &format!("x-api-key: {key}"), "PUT", &session.path("/workspace"), length)
}

#[test]
fn an_upload_that_a_turn_has_overtaken_changes_nothing() {
    let rig = hosted().database(Database::Postgres).start();
    let (other, key) = (rig.node(), rig.server.new_key("one"));
    rig.sh("echo plum > a; tar -cf a.tar a");
    let tar = fs::read(rig.repo.join("a.tar")).unwrap();
    for node in [&other, &rig.server] {
        let (session, gate) = (managed(&node.with_key(&key)), Gate::new());
        let mut upload = stalled_upload(&rig, &key, &session, tar.len());
        rig.model.script(script![reply!["Working.", &gate]]);
        let mut running = session.start("Go.");
        running.until("StreamDelta");
        upload.write_all(&tar).unwrap();
        assert_eq!(status(&mut upload), 409);
        assert!(!session.workspace().join("a").exists());
        gate.open();
        running.turn().ok();
    }
}

#[test]
fn a_tenant_has_only_its_share_of_transfers_and_they_end_with_its_key() {
    let rig = hosted().start();
    let admin = admin(&rig.server);
    let made = admin.post("/admin/keys", json!({"tenant": "one"})).ok();
    let (key, client) = (made["key"].str(), rig.server.tenant("one"));
    let (big, session) = (managed(&client), managed(&client));
    let size = 128 << 20;
    fs::File::create(big.workspace().join("big")).unwrap().set_len(size).unwrap();
    let mut download = send_head(&rig.server, &format!("x-api-key: {key}"), "GET", &big.path("/workspace"), 0);
    assert_eq!(status(&mut download), 200);
    let uploads = [(); 7].map(|()| stalled_upload(&rig, key, &managed(&client), 1024));

    assert_contains(session.get("/workspace").refused(429), "`transfers`");
    assert_contains(session.with("accept", "text/x-diff").get("/diff").refused(429), "`transfers`");
    assert_eq!(managed(&rig.server.tenant("two")).get("/workspace").status, 200);

    admin.delete(&format!("/admin/keys/{}", made["id"].str())).ok();
    for mut upload in uploads {
        assert_eq!(status(&mut upload), 401);
    }
    let mut received = Vec::new();
    let _ = download.read_to_end(&mut received);
    assert!((received.len() as u64) < size && !received.ends_with(b"0\r\n\r\n"));
    wait_until("the share is free again", || session.get("/workspace").status == 200);
}
