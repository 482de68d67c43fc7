//! The backup and restore that `docs/guides/hosting/backup.md` describes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use candor_store::testing::Postgres;

use super::*;
use crate::ide::preview_app::Link;

/// A turn that a restore ended.
fn unvouched() -> Value {
    json!({"failure": {"code": "interrupted", "effects": {"state": "unknown", "retry": "unsafe"}}})
}

/// A server in another folder, with a new database, filled from `repo/backup`.
fn restored(rig: &Rig, database: &Database) -> Server {
    let mut server = rig.prepare_node(Setup::new());
    let folder = rig.folder().join(format!("elsewhere/{}", server.port));
    server.env.insert("CANDOR_DATA_DIR".into(), folder.display().to_string());
    let mut settings: toml::Table = fs::read_to_string(&server.config).unwrap().parse().unwrap();
    match database {
        Database::Sqlite => settings.remove("database_url"),
        _ => settings.insert("database_url".into(), Postgres::shared().new_database().into()),
    };
    fs::write(&server.config, settings.to_string()).unwrap();
    server.cli(&["restore", "repo/backup"]).ok();
    server.start();
    server
}

#[test]
fn a_backup_of_either_database_opens_in_another_folder_on_either() {
    for source in [Database::Sqlite, Database::Postgres] {
        let rig = hosted().database(source).env("CANDOR_SECRET_KEY", SECRET_KEY).start();
        let key = rig.server.new_key("one");
        let client = rig.server.with_key(&key);
        client.put("/provider-keys/chat", json!({"api_key": "sk-own"})).expect(204);
        let (session, deleted) = (managed(&client), managed(&client));
        rig.model.script(script![bash("echo plum > a; chmod 755 a"), "Written \u{0} \u{1}."]);
        let done = session.prompt_with(json!({"prompt": "Write.", "images": [image(&png(4, 4, 9))]})).ok();
        let (journal, usage) = (session.journal(), client.get("/usage").ok());
        let link = Link::new(&session, json!({"port": 3000}));
        deleted.delete("").ok();

        assert_contains(rig.server.cli(&["backup", "repo/backup"]).ok(), "Sessions: 1.");
        session.prompt("After the backup.").ok();
        session.delete("").ok();

        for target in [Database::Sqlite, Database::Postgres] {
            let server = restored(&rig, &target);
            let client = server.with_key(&key);
            let session = client.attach(&session.id);
            assert_eq!((session.journal(), client.get("/usage").ok()), (journal.clone(), usage.clone()));
            assert_contains(link.through(&server).get("/").refused(502), "Port 3000");
            let file = session.workspace().join("a");
            assert!(file.starts_with(&server.env["CANDOR_DATA_DIR"]), "{file:?}");
            assert_eq!(rig.sh(&format!("cat {0}; stat -c %a {0}", file.display())), "plum\n755");

            session.post(&format!("/turns/{}/revert", done.id), json!({})).ok();
            assert!(!file.exists());
            session.prompt("Again.").ok();
            assert_eq!(rig.model.last().headers["authorization"], "Bearer sk-own");
            managed(&client).prompt("New.").ok();
            wait_until("both sessions are counted", || server.get("/healthz").ok()["sessions"] == 2);
        }
    }
}

#[test]
fn no_restored_turn_is_said_to_be_safe_to_retry_or_runs_again() {
    let rig = hosted().start();
    let key = rig.server.new_key("one");
    let (client, gate) = (rig.server.with_key(&key), Gate::new());
    let (failed, silent, working) = (managed(&client), managed(&client), managed(&client));
    rig.model.script(script![Http::error(400), reply![&gate, "Late."], bash("echo pear > b; echo begun; sleep 600")]);
    let refused = failed.prompt("Fail.").failed("provider_rejected").with_effects("none", "safe");
    let begin = |session: &Session, body| session.with("prefer", "respond-async").post("/prompt", body).expect(202);
    let open = begin(&silent, json!({"prompt": "Open."}));
    wait_until("the model is asked", || rig.model.count() == 2);
    let queued = begin(&silent, json!({"prompt": "Queued.", "if_busy": "queue"}));
    let running = working.start("Work.").until("ToolOutputDelta");

    assert_contains(
        rig.server.cli(&["backup", "repo/backup"]).stderr,
        "at work, whose files may be newer than their journals: 2",
    );
    rig.server.kill();
    gate.open();
    let server = restored(&rig, &if rig.database_url.is_some() { Database::Postgres } else { Database::Sqlite });
    let [failed, silent, working] = [failed, silent, working].map(|session| server.with_key(&key).attach(&session.id));

    for (session, turn) in [(&silent, &open), (&silent, &queued), (&working, &running)] {
        session.get(&format!("/turns/{}", turn["turn_id"].str())).ok().assert_fits(unvouched());
    }
    assert_contains(working.get(&format!("/turns/{}/diff", running["turn_id"].str())).ok()["patch"].str(), "+pear");
    // What was shown stays, but a client may have resumed that turn since.
    let events = failed.events("?after=0&follow=false").drain();
    assert_eq!(events[..refused.events.len()], refused.events);
    failed
        .get(&format!("/turns/{}", refused.id))
        .ok()
        .assert_fits(json!({"failure": {"effects": {"retry": "unsafe"}}}));
    let last = events.last().unwrap();
    last.assert_fits(unvouched()["failure"].clone());
    server.with_key(&key).get(&format!("/failures/{}", last["trace_id"].str())).ok();
    assert_eq!(rig.model.count(), 3);

    // A turn that carries on from a restored one knows no more than that one did.
    server.stop();
    server.start();
    rig.model.fallback(Http::error(400));
    let resumed = silent.post("/resume", json!({})).stream().drain().pop().unwrap();
    resumed.assert_fits(json!({"code": "provider_rejected", "effects": {"state": "unknown", "retry": "unsafe"}}));
    let fresh = silent.post("/prompt", json!({"prompt": "Something else."})).stream().drain().pop().unwrap();
    fresh.assert_fits(json!({"effects": {"retry": "safe"}}));
}

#[test]
fn a_restore_ends_the_turns_that_a_restart_would_continue() {
    for is_handed_over in [false, true] {
        let rig = hosted().toml("cluster.drain_ms = 0").start();
        let key = rig.server.new_key("one");
        let (client, gate) = (rig.server.with_key(&key), Gate::new());
        let [asking, talking] = [(); 2].map(|()| client.create(json!({"on_restart": "continue"})));
        rig.model.script(script![bash("touch ran"), reply!["Early.", &gate, "Late."]]);
        let asked = asking.start("Ask.").until("ApprovalRequest");
        let spoke = talking.start("Talk.").until("StreamDelta");
        if is_handed_over {
            assert!(rig.server.stop().success());
        }
        rig.server.cli(&["backup", "repo/backup"]).ok();
        rig.server.kill();
        gate.open();

        let server = restored(&rig, &if rig.database_url.is_some() { Database::Postgres } else { Database::Sqlite });
        for (session, event) in [(asking, asked), (talking, spoke)] {
            let session = server.with_key(&key).attach(&session.id);
            session.get("").ok().assert_fits(json!({"turn_in_progress": false, "pending_approval": false}));
            session.get(&format!("/turns/{}", event["turn_id"].str())).ok().assert_fits(unvouched());
        }
        assert_eq!(rig.model.count(), 2);
    }
}

#[test]
fn a_backup_among_turns_forks_and_deletes_holds_only_whole_sessions() {
    let rig = hosted().start();
    let key = rig.server.new_key("one");
    let (client, stop) = (rig.server.with_key(&key), AtomicBool::new(false));
    let churn = || {
        let mut session = managed(&client);
        session.send("PUT", "/files/content?path=kept", "plum").ok();
        for round in (0..200).take_while(|_| !stop.load(Relaxed)) {
            session
                .post("/tasks?wait_seconds=20", json!({"command": format!("rm -rf d; mkdir d; touch d/{round}")}))
                .ok();
            session.post("/checkpoints", json!({})).ok();
            let fork = client.attach(session.post("/fork", json!({})).ok()["id"].str());
            std::mem::replace(&mut session, fork).delete("").ok();
        }
    };
    let steady = managed(&client);
    steady.send("PUT", "/files/content?path=kept", "plum").ok();
    let ran = std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(churn)));
        wait_until("they have begun", || {
            let sessions = client.get("/sessions").ok();
            sessions["sessions"].list().iter().filter(|session| session["last_event_id"].as_u64() > Some(8)).count()
                >= 3
        });
        let ran = rig.server.cli(&["backup", "repo/backup"]);
        stop.store(true, Relaxed);
        ran
    });
    ran.ok();

    let server = restored(&rig, &Database::Sqlite);
    let client = server.with_key(&key);
    let sessions = client.get("/sessions").ok()["sessions"].clone();
    assert!(sessions.list().iter().any(|session| session["id"] == steady.id));
    for session in sessions.list().iter().map(|session| client.attach(session["id"].str())) {
        assert_eq!(fs::read_to_string(session.workspace().join("kept")).unwrap(), "plum");
        for checkpoint in session.get("/checkpoints").ok()["checkpoints"].list() {
            session.post("/fork", json!({"checkpoint_id": checkpoint["checkpoint_id"]})).ok();
        }
    }
}

#[test]
fn a_backup_keeps_odd_files_as_they_are_and_follows_no_link() {
    let rig = hosted().start();
    let session = managed(&rig.server.tenant("one"));
    rig.write("outside/secret", "OUTSIDE");
    rig.sh(&format!(
        "cd {}; ln -s {}/outside link; mkfifo pipe; truncate -s 4G sparse; echo end >> sparse; echo x > one; ln one two
         mkdir shut; echo y > shut/in; chmod 500 shut; cp one setuid; chmod 4755 setuid; mkdir -p $(printf 'd/%.0s' $(seq 600))",
        session.workspace().display(),
        rig.repo.display()
    ));

    let ran = rig.server.cli(&["backup", "repo/backup"]);
    assert_contains(&ran.stderr, "paths that the backup lacks: 1.");
    ran.ok();
    assert_contains(rig.read("backup/backup.json"), "nested too deeply");
    let look = "cd backup/workspaces/*; readlink link; ls; tail -c 4 sparse; stat -c %h two; stat -c %a shut setuid; cat shut/in";
    let expected = format!("{}/outside d link one setuid shut sparse two end 2 500 755 y", rig.repo.display());
    assert_eq!(rig.sh(look).replace('\n', " "), expected);
    assert!(rig.sh("du -sm backup | cut -f1").parse::<u64>().unwrap() < 20);
    rig.sh(&format!("chmod -R u+w backup {}", session.workspace().display()));
}

#[test]
fn a_backup_or_a_restore_that_would_lose_something_is_refused() {
    let rig = hosted().start();
    let session = managed(&rig.server.tenant("one"));
    let refusal = |args: &[&str]| {
        let ran = rig.server.cli(args);
        assert_eq!(ran.code, Some(1), "{ran:?}");
        ran.stderr
    };
    rig.write("taken/file", "kept");
    assert_contains(refusal(&["backup", "repo/taken"]), "is not empty");
    assert_contains(refusal(&["backup", "data/inside"]), "inside data_dir");
    assert!(!rig.data_dir.join("inside").exists());
    assert_contains(refusal(&["restore", "repo/taken"]), "not a complete backup");

    rig.server.cli(&["backup", "repo/backup"]).ok();
    assert_contains(refusal(&["restore", "repo/backup"]), "Set data_dir to an empty folder");
    session.prompt("Go.").ok();
    assert_eq!(rig.read("taken/file"), "kept");

    rig.write("backup/candor.db", "This is no database, though it is long enough to be looked at.".repeat(50));
    let mut restore = rig.server.command(&["restore", "repo/backup"]);
    assert_eq!(Ran::of(restore.env("CANDOR_DATA_DIR", rig.repo.join("new"))).code, Some(1));
    assert_eq!(rig.sh("ls new"), "");
}

#[test]
fn a_backup_of_the_first_release_leaves_its_schema_alone_and_restores() {
    let rig = Setup::new().database(Database::Sqlite).prepare();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/trust/format/v1/data.tar");
    rig.sh(&format!("mkdir ../data; tar -xf {fixture} -C ../data"));
    rig.server.cli(&["backup", "repo/backup"]).ok();
    assert_eq!(rig.sh("cat ../data/candor.db* | grep -c token_totals || true"), "0");

    let server = restored(&rig, &Database::Sqlite);
    let sessions = server.get("/sessions").ok()["sessions"].clone();
    assert!(!sessions.list().is_empty());
    for session in sessions.list() {
        server.attach(session["id"].str()).get("/messages").ok();
    }
}

#[test]
fn a_dump_of_postgres_is_restored_in_place_with_its_sessions_and_keys() {
    let mut rig = hosted().database(Database::Postgres).env("CANDOR_SECRET_KEY", SECRET_KEY).start();
    let (session, gate) = (managed(&rig.server.tenant("one")), Gate::new());
    session.client.put("/provider-keys/chat", json!({"api_key": "sk-own"})).expect(204);
    rig.model.script(script![bash("echo plum > a"), "Written.", reply!["Working.", &gate]]);
    let done = session.prompt("Write.").ok();
    let open = session.start("Go on.").until("StreamDelta");

    let (old, new) = (rig.database_url.clone().unwrap(), Postgres::shared().new_database());
    rig.sh(&format!("pg_dump --format=custom --exclude-table-data=nodes --file=candor.dump {old}; cp -a ../data/sessions ../data/workspaces ."));
    rig.server.kill();
    gate.open();
    rig.sh(&format!("pg_restore --no-owner --dbname={new} candor.dump"));
    rig.sh("rm -r ../data; mkdir ../data; cp -a sessions workspaces ../data");
    rig.server.env.insert("CANDOR_DATABASE_URL".into(), new);
    let storage_only = Ran::of(rig.server.command(&["doctor"]).env("CANDOR_PROVIDERS", "{}"));
    assert_contains(storage_only.stdout, "ok       data folder");
    assert_contains(rig.server.cli(&["restore", "--in-place"]).ok(), "interrupted: 1.");
    assert_contains(rig.server.cli(&["restore", "--in-place"]).ok(), "interrupted: 0.");
    rig.server.start();
    assert_contains(rig.server.cli(&["restore", "--in-place"]).stderr, "a server is using this database");

    assert_eq!(session.stored_turn(&done.id), done);
    session.get(&format!("/turns/{}", open["turn_id"].str())).ok().assert_fits(unvouched());
    assert_contains(session.get("/diff").ok()["patch"].str(), "+plum");
    session.post("/resume", json!({"stream": false})).ok();
    assert_eq!(rig.model.last().headers["authorization"], "Bearer sk-own");
}

#[test]
fn a_backup_of_postgres_with_the_wrong_data_folder_is_refused() {
    let rig = Setup::new().database(Database::Postgres).start();
    rig.session(script![]).prompt("Go.").ok();
    rig.sh("mkdir wrong");
    let mut backup = rig.server.command(&["backup", "repo/backup"]);
    let ran = Ran::of(backup.env("CANDOR_DATA_DIR", rig.repo.join("wrong")));
    assert!(ran.code == Some(1) && ran.stderr.contains("no server has used this data_dir"), "{ran:?}");
}

/// No backup can be aimed at so short a moment, so its journal is cut back to it.
#[test]
fn a_revert_that_was_under_way_is_not_replayed_on_a_repo_path() {
    let rig = Setup::new().database(Database::Sqlite).start();
    let session = rig.session(script![bash("echo work > a")]);
    let turn = session.prompt("Go.").ok();
    session.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    rig.write("a", "work\n");
    rig.server.cli(&["backup", "repo/backup"]).ok();
    rig.server.kill();
    let cut = "DELETE FROM records WHERE body LIKE '%FilesRestored%'; UPDATE heads SET head = head - 1";
    rig.sh(&format!(
        "python3 -c 'import sqlite3, sys; sqlite3.connect(\"backup/candor.db\").executescript(sys.argv[1])' \"{cut}\""
    ));

    let server = restored(&rig, &Database::Sqlite);
    let last = server.attach(&session.id).journal().pop().unwrap();
    assert_contains(last["error"].str(), "restored from a backup");
    assert_eq!(rig.read("a"), "work\n");
}

#[test]
fn a_command_that_ran_on_after_the_backup_is_not_said_to_have_stayed_inside() {
    let rig = Setup::new().toml("sandbox.always = true").start();
    let session = rig.session(script![bash("true"), bash("echo > ready; sleep 600")]);
    let started = session.start("Go.").until("ToolStarted");
    rig.written("ready");
    rig.server.cli(&["backup", "repo/backup"]).ok();

    let server = restored(&rig, &Database::Sqlite);
    let turn = server.attach(&session.id).get(&format!("/turns/{}", started["turn_id"].str())).ok();
    let calls = json!([{"state": "unknown", "reach": "unknown"}, {"state": "completed", "reach": "workspace"}]);
    turn["effects"]["calls"].assert_fits(calls);
}
