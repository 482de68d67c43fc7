//! What is erased is gone from the disk, and nothing else is.

use super::*;

/// A session that has `word` in its journal, its workspace, a task's log and a snapshot.
fn leave_traces(rig: &Rig, client: &Client, word: &str) -> Session {
    let session = client.create(json!({"approval_policy": "yolo", "title": word}));
    rig.model.script(script![bash(format!("mkdir -p a; echo {word} | tee a/file; chmod 500 a")), word]);
    session.prompt_with(json!({"prompt": word, "images": [image(&png(4, 4, 9))]})).ok();
    assert!(is_stored(rig, word));
    session
}

#[track_caller]
fn assert_erased(rig: &Rig, session: &Session, word: &str) {
    for folder in ["sessions", "workspaces"] {
        assert!(!rig.data_dir.join(folder).join(&session.id).exists(), "{folder}");
    }
    assert!(!is_stored(rig, word));
}

#[test]
fn a_deleted_session_leaves_nothing_after_a_vacuum() {
    for database in [Database::Sqlite, Database::Postgres] {
        let rig = hosted().database(database).start();
        let client = rig.server.tenant("one");
        let (doomed, kept) = (leave_traces(&rig, &client, "DOOMED"), leave_traces(&rig, &client, "KEPT"));
        doomed.delete("").ok();
        rig.server.cli(&["vacuum"]).ok();
        assert_erased(&rig, &doomed, "DOOMED");
        kept.prompt("Again.").ok();
        assert_contains(rig.model.last().text(), "KEPT");
    }
}

#[test]
fn erasing_a_tenant_stops_its_work_on_every_node_and_spares_its_folder() {
    let rig = hosted().database(Database::Postgres).env("CANDOR_SECRET_KEY", SECRET_KEY).start();
    let (other, admin) = (rig.node(), admin(&rig.server));
    let client = tenant_with(&other, "doomed", json!({"folders": [rig.repo]}));
    client.put("/provider-keys/chat", json!({"api_key": "sk-own"})).expect(204);
    let (idle, kept) = (leave_traces(&rig, &client, "DOOMED"), leave_traces(&rig, &other.tenant("kept"), "KEPT"));
    let busy = client.create(json!({"repo_path": rig.repo, "approval_policy": "yolo"}));
    rig.model.script(script![bash("exec 9> lock; flock 9; echo x > began; sleep 600")]);
    let stream = busy.start("DOOMED");
    rig.written("began");

    admin.delete("/admin/tenants/doomed").expect(204);
    stream.drain();
    rig.sh("flock --nonblock lock true");
    client.get("/sessions").expect(401);
    assert_erased(&rig, &idle, "DOOMED");
    assert_eq!(rig.read("began"), "x\n");
    assert_eq!(admin.get("/admin/tenants/doomed/usage").ok()["attempts"].list().len(), 3);
    other.tenant("doomed").get("/provider-keys").ok().assert_fits(json!({"provider_keys": []}));

    admin.delete("/admin/tenants/doomed?usage=true").expect(204);
    assert!(!is_stored(&rig, "doomed"));
    admin.delete("/admin/tenants/doomed").expect(404);
    kept.prompt("Again.").ok();
}

#[test]
fn the_command_erases_a_tenant_from_sqlite_once_the_server_has_stopped() {
    let rig = hosted().database(Database::Sqlite).start();
    let session = leave_traces(&rig, &rig.server.tenant("doomed"), "DOOMED");
    let erase = || rig.server.cli(&["tenants", "erase", "doomed", "--usage"]);
    assert_contains(erase().stderr, "another Candor server");
    session.get("").ok();
    assert!(rig.server.stop().success());
    erase().ok();
    assert_erased(&rig, &session, "DOOMED");
    assert!(!is_stored(&rig, "doomed"));
}

#[test]
fn retention_erases_only_what_is_older_than_it_allows() {
    let mut rig = hosted().start();
    let client = rig.server.tenant("one");
    let session = leave_traces(&rig, &client, "DOOMED");
    let usage = || client.get("/usage").ok()["attempts"].list().len();
    let mut restart_keeping = |session_days: &str, usage_days: &str| {
        rig.server.env.insert("CANDOR_RETENTION_SESSION_DAYS".into(), session_days.into());
        rig.server.env.insert("CANDOR_RETENTION_USAGE_DAYS".into(), usage_days.into());
        assert!(rig.server.stop().success());
        rig.server.start();
    };

    // Sessions are pruned before usage is, so this one has been looked at once the ledger is empty.
    restart_keeping("1", "0.000001");
    wait_until("old usage is deleted", || usage() == 0);
    session.prompt("Again.").ok();

    restart_keeping("0.000001", "1");
    wait_until("the old session is erased", || {
        session.get("").status == 404 && client.get("/healthz").ok()["sessions"] == 0
    });
    assert_eq!(usage(), 1);
    // Its records go only after it has stopped counting.
    wait_until("a vacuum leaves nothing of it", || {
        rig.server.cli(&["vacuum"]).ok();
        !is_stored(&rig, "DOOMED")
    });
    assert_erased(&rig, &session, "DOOMED");
}

#[test]
fn read_only_folders_of_any_depth_are_erased() {
    // Even under root, the server then has no right to pass over a folder's mode.
    let rig = hosted().wrapper(&["unshare", "--map-user=1000", "--map-group=1000"]).start();
    let session = managed(&rig.server.tenant("one"));
    let nest = "mkdir -p $(printf 'a-long-name/%.0s' $(seq 2000)); chmod -R 500 .";
    rig.sh(&format!("cd {}; {nest}", session.workspace().display()));
    session.delete("").ok();
    assert_eq!(fs::read_dir(rig.data_dir.join("workspaces")).unwrap().count(), 0);
}

#[test]
fn an_erasure_fails_for_as_long_as_a_file_stays_and_holds_up_no_other() {
    let mut rig = hosted().start();
    let (client, admin) = (rig.server.tenant("one"), admin(&rig.server));
    let (stuck, old) = (leave_traces(&rig, &client, "STUCK"), managed(&rig.server.tenant("two")));
    let (mount, old_workspace) = (stuck.workspace().join("a"), old.workspace());
    rig.server.env.insert("CANDOR_RETENTION_SESSION_DAYS".into(), "0.000001".into());
    rig.server.restart_unable_to_remove(&mount);
    wait_until("retention gets past the stuck session", || !old_workspace.exists());
    assert_contains(rig.server.log(), "files cannot be removed");

    for _ in 0..2 {
        assert_eq!(stuck.delete("").expect(500)["code"], "erasure_incomplete");
    }
    let later = managed(&client).workspace();
    for _ in 0..2 {
        assert_contains(admin.delete("/admin/tenants/one").refused(500), &stuck.id);
    }
    assert!(!later.exists());

    rig.sh(&format!("chmod 700 {0}; rm -r {0}", mount.display()));
    admin.delete("/admin/tenants/one").expect(204);
    rig.server.cli(&["vacuum"]).ok();
    assert_erased(&rig, &stuck, "STUCK");
}

#[test]
fn nothing_is_erased_from_the_wrong_volume() {
    let rig = hosted().database(Database::Postgres).start();
    let (key, admin_key) = (rig.server.new_key("one"), rig.server.cli(&["keys", "create", "--admin"]).ok());
    let session = leave_traces(&rig, &rig.server.with_key(&key), "KEPT");
    let elsewhere = |name| rig.prepare_node(Setup::new().toml(format!("data_dir = {:?}", rig.repo.join(name))));
    let (stray, command) = (elsewhere("stray"), elsewhere("command"));
    let erase = || command.cli(&["tenants", "erase", "one"]).stderr;
    stray.spawn();
    eventually("it answers", || stray.try_send("GET", "/readyz", "").ok());
    let there = stray.with_key(&key).attach(&session.id);
    for reply in [
        there.delete(""),
        there.client.post("/sessions", json!({})),
        stray.with_key(&admin_key).delete("/admin/tenants/one"),
    ] {
        assert_eq!(reply.expect(503)["code"], "wrong_volume");
    }
    assert_contains(erase(), "same volume");

    // With no other node to compare with.
    assert!(rig.server.stop().success());
    assert_eq!(there.delete("").expect(503)["code"], "wrong_volume");
    assert!(stray.stop().success());
    assert_contains(erase(), "same volume");
    rig.server.start();
    session.prompt("Again.").ok();
}
