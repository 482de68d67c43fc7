//! The journal cannot be written. Nothing is shown or run meanwhile, and the turn gets its ending afterwards.

use std::{fs, io};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use sqlx::Connection;

use crate::harness::*;

fn impatient() -> Setup {
    Setup::new().database(Database::Sqlite).toml("cluster.storage_patience_ms = 300")
}

/// Breaks storage in the middle of a reply. `fault` returns what mends it.
#[track_caller]
fn check<Mend: FnOnce()>(rig: &Rig, fault: impl FnOnce() -> Mend) {
    let gate = Gate::new();
    let session = rig.session(script![reply!["Early.", &gate, "Late.".repeat(20_000), bash("touch ran")]]);
    let (watcher, mut stream) = (session.events(""), session.start("Go."));
    let early = stream.until("StreamDelta");
    let mend = fault();
    gate.open();

    for mut events in [stream.drain(), watcher.drain()] {
        events.pop().unwrap().assert_fits(json!({
            "type": "Error", "id": null, "provisional": true, "code": "storage_unavailable",
            "turn_id": early["turn_id"], "effects": {"state": "unknown", "retry": "unsafe"}
        }));
        assert_eq!(events.last(), Some(&early), "shown, but not written");
    }
    let refused = session.post("/prompt", json!({"prompt": "Meanwhile."}));
    assert_eq!((refused.status, refused.header("retry-after")), (503, "1"), "{}", refused.text());
    rig.server.get("/healthz").ok();

    mend();
    let turn = session.stored_turn(early["turn_id"].str()).failed("storage_unavailable");
    assert_eq!(turn.with_effects("assistant_output", "repeats_output").text(), "Early.");
    assert!(!rig.exists("ran"));
    session.resume().ok();
    rig.server.crash();
    rig.session(script![]).prompt("After a restart.").ok();
}

fn limit_file_size(server: &Server, bytes: Option<u64>) {
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
}

#[test]
fn a_full_disk() {
    let mount = r#"mkdir -p data && mount -t tmpfs -o size=8m tmpfs data && exec "$0" "$@""#;
    let rig = impatient().wrapper(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount]).start();
    check(&rig, || {
        let filler = format!("/proc/{}/root{}/filler", rig.server.pid(), rig.data_dir.display());
        let mut zeros = io::Read::take(io::repeat(0), 16 << 20);
        let full = io::copy(&mut zeros, &mut fs::File::create(&filler).unwrap()).unwrap_err();
        assert_eq!(full.kind(), io::ErrorKind::StorageFull);
        || fs::remove_file(filler).unwrap()
    });
}

#[test]
fn a_limit_on_file_size() {
    let rig = impatient().start();
    check(&rig, || {
        limit_file_size(&rig.server, Some(1));
        || limit_file_size(&rig.server, None)
    });
}

#[test]
fn another_writer_holds_the_database() {
    let rig = impatient().start();
    check(&rig, || {
        let files = fs::read_dir(&rig.data_dir).unwrap().map(|file| file.unwrap().path().display().to_string());
        let database = files.filter_map(|file| file.strip_suffix("-wal").map(str::to_owned)).next().unwrap();
        let mut rival = block_on(sqlx::SqliteConnection::connect(&database)).unwrap();
        block_on(sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut rival)).unwrap();
        || block_on(rival.close()).unwrap()
    });
}

#[test]
fn a_result_that_cannot_be_written_leaves_its_call_unknown() {
    let rig = impatient().start();
    let session = rig.session(script![bash("echo x >> count; until [ -e go ]; do sleep 0.05; done")]);
    let stream = session.start("Go.");
    rig.written("count");
    limit_file_size(&rig.server, Some(1));
    rig.write("go", "");
    let provisional = stream.drain().pop().unwrap();
    assert_eq!((provisional["provisional"].as_bool(), rig.model.count()), (Some(true), 1));

    limit_file_size(&rig.server, None);
    session.stored_turn(provisional["turn_id"].str()).failed("storage_unavailable").with_effects("unknown", "unsafe");
    session.resume().ok();
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_prompt_that_cannot_be_written_is_refused_and_leaves_no_trace() {
    let rig = impatient().start();
    let session = rig.session(script![]);
    let before = session.prompt("One.").ok().events;
    rig.model.fallback(bash("touch ran"));
    limit_file_size(&rig.server, Some(1));
    session.post("/prompt", json!({"prompt": "Lost."})).expect(503);
    rig.server.post("/sessions", json!({})).expect(503);

    limit_file_size(&rig.server, None);
    assert_eq!((session.journal(), rig.exists("ran")), (before, false));
    rig.model.fallback("Done.");
    session.prompt("Two.").ok();
    assert_lacks(rig.model.last().text(), "Lost.");
}
