//! Snapshots, diffs and archives that stall, pile up or race a deletion.

use std::{fs, thread};

use super::*;

/// A session whose diff needs a scan.
fn with_a_change(rig: &Rig, client: &Client) -> Session {
    let session = managed(client);
    edits(rig, &session);
    session
}

#[track_caller]
fn edits(rig: &Rig, session: &Session) {
    rig.model.script(script![bash("echo x >> a"), "Done."]);
    let turn = session.prompt("Go.").ok();
    session.get(&format!("/turns/{}/diff", turn.id)).ok().assert_fits(json!({"files": [{"path": "a"}]}));
}

fn folder_of(rig: &Rig, session: &Session) -> std::path::PathBuf {
    rig.data_dir.join("sessions").join(&session.id)
}

fn tar(rig: &Rig) -> Vec<u8> {
    rig.sh("echo uploaded > b; tar -cf ../upload.tar b; rm b");
    fs::read(rig.folder().join("upload.tar")).unwrap()
}

#[test]
fn a_flood_of_diffs_holds_no_threads_and_stalls_no_other_session() {
    let rig = hosted().start();
    let key = rig.server.new_key("busy");
    let session = with_a_change(&rig, &rig.server.with_key(&key));
    let trap = ScanTrap::set(&rig, &session);
    let mut flood: Vec<_> = (0..200).map(|_| begin(&rig.server, &key, "GET", &session.path("/diff"), 0)).collect();
    let stall = trap.catch();

    with_a_change(&rig, &rig.server.tenant("quiet"));
    with_a_change(&rig, &rig.server.with_key(&key));
    let threads = fs::read_dir(format!("/proc/{}/task", rig.server.pid())).unwrap().count();
    assert!(threads < 100 + thread::available_parallelism().unwrap().get(), "{threads} threads");

    drop(stall);
    assert!(flood.iter_mut().all(|socket| status(socket) == 200));
}

#[test]
fn a_tenant_that_has_its_share_of_scans_leaves_room_for_another() {
    let rig = hosted().toml("snapshots.max_at_once = 2").start();
    let key = rig.server.new_key("busy");
    let sessions = [(); 2].map(|()| with_a_change(&rig, &rig.server.with_key(&key)));
    let [first, second] = sessions.each_ref().map(|session| ScanTrap::set(&rig, session));
    let ask = |session: &Session| begin(&rig.server, &key, "GET", &session.path("/diff"), 0);
    let (mut running, stall, mut waiting) = (ask(&sessions[0]), first.catch(), ask(&sessions[1]));

    // Had the second scan begun, it would stand still in the pool's only other place.
    with_a_change(&rig, &rig.server.tenant("quiet"));
    drop(stall);
    drop(second.catch());
    assert_eq!([status(&mut running), status(&mut waiting)], [200; 2]);
}

#[test]
fn a_cancel_does_not_wait_for_a_first_snapshot_and_stops_it() {
    let rig = Rig::start();
    rig.write("a", "old\n");
    let session = rig.session(script![bash("echo ran > a")]);
    let trap = ScanTrap::set(&rig, &session);
    let (stream, stall) = (session.start("Go."), trap.catch());
    session.cancel();
    stream.turn().failed("cancelled");
    drop(stall);

    // A checkpoint waits for the scan before it, so by now that one has ended.
    session.post("/checkpoints", json!({})).ok();
    let roots = rig.sh(&format!("ls {}/snapshots/roots", folder_of(&rig, &session).display()));
    assert!(roots.ends_with(".checkpoint") && roots.lines().count() == 1, "{roots}");
    assert_eq!(rig.read("a"), "old\n");
}

#[test]
fn a_diff_that_races_a_delete_leaves_nothing() {
    let rig = hosted().start();
    let key = rig.server.new_key("one");
    let session = with_a_change(&rig, &rig.server.with_key(&key));
    let trap = ScanTrap::set(&rig, &session);
    let (mut diff, stall) = (begin(&rig.server, &key, "GET", &session.path("/diff"), 0), trap.catch());
    session.delete("").ok();
    drop(stall);
    assert_eq!(status(&mut diff), 404);
    assert!(!folder_of(&rig, &session).exists());
}

#[test]
fn an_archive_that_is_refused_or_races_a_delete_leaves_nothing() {
    for database in [Database::Sqlite, Database::Postgres] {
        let rig = hosted().database(database).start();
        let (key, tar) = (rig.server.new_key("one"), tar(&rig));
        let session = managed(&rig.server.with_key(&key));
        let listing =
            || rig.sh(&format!("find {} -not -name '*.db*' -not -name '*.spare' | sort", rig.data_dir.display()));
        let before = listing();
        session.send("PUT", "/workspace", tar[..600].to_vec()).refused(422);
        assert_eq!(listing(), before);

        let mut upload = begin(&rig.server, &key, "PUT", &session.path("/workspace"), tar.len());
        upload.write_all(&tar[..600]).unwrap();
        let staged = format!("find /proc/{}/fd -lname '{}/#*' || true", rig.server.pid(), rig.data_dir.display());
        wait_until("the upload is being staged", || !rig.sh(&staged).is_empty());
        session.delete("").ok();
        upload.write_all(&tar[600..]).unwrap();
        assert_eq!(status(&mut upload), 404);
        assert_lacks(listing(), &session.id);
        wait_until("the staged file is closed", || rig.sh(&staged).is_empty());
    }
}

#[test]
fn a_node_that_is_frozen_in_a_snapshot_is_taken_over() {
    let rig = Setup::new().database(Database::Postgres).toml("cluster.lease_ms = 3000").start();
    let (other, gate) = (rig.node(), Gate::new());
    let session = rig.session(script![bash("echo x > a"), reply![&gate, "Done."]]);
    let mut stream = session.start("Go.");
    let turn = stream.until("ToolResultDelta")["turn_id"].clone();
    let trap = ScanTrap::set(&rig, &session);
    gate.open();
    let _stall = trap.catch();
    rig.server.signal(Signal::STOP);

    let there = other.attach(&session.id);
    wait_until("an ending", || there.get("").ok()["turn_in_progress"] == false);
    there.post(&format!("/turns/{}/revert", turn.str()), json!({})).ok();
    assert!(!rig.exists("a"));
    rig.server.kill();
}

#[test]
fn the_claim_of_a_node_that_stopped_in_an_upload_lapses() {
    let rig = Setup::new().database(Database::Postgres).start();
    let session = rig.session(script![]);
    let claim = folder_of(&rig, &session).join("changing");
    fs::create_dir_all(claim.parent().unwrap()).unwrap();
    fs::write(&claim, "").unwrap();
    edits(&rig, &session);
    assert!(!claim.exists());
    session.send("PUT", "/workspace", tar(&rig)).ok();
    wait_until("the upload's own claim is gone", || !claim.exists());
}
