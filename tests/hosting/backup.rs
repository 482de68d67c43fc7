//! The backup and restore that `docs/hosting.md` describes.

use candor_store::testing::Postgres;

use super::*;

#[test]
fn a_backup_of_a_running_server_restores_its_sessions_and_keys() {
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
    rig.server.start();

    assert_eq!(session.stored_turn(&done.id), done);
    session.stored_turn(open["turn_id"].str()).failed("interrupted");
    assert_contains(session.get("/diff").ok()["patch"].str(), "+plum");
    session.resume().ok();
    assert_eq!(rig.model.last().headers["authorization"], "Bearer sk-own");
}
