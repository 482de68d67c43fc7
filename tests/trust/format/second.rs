//! Format 2: turns that outlive their server, reverts that are undone, and snapshots that store each content once.

use std::{env, fs, path::Path};

use super::{
    assert_covers,
    fixture::{Fixture, replay},
    kinds_in,
    stories::Told,
};
use crate::harness::*;

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/trust/format/v2");
const NAMES: [&str; 4] = ["continued", "stopped", "undone", "waiting"];

pub fn pinned() -> Fixture {
    Fixture::at(PINNED, &NAMES)
}

/// With `RECORD_FIXTURE=1` this replaces `v2/`. Without, it shows that the stories can still be told.
#[test]
fn recording() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = if env::var_os("RECORD_FIXTURE").is_some() { Path::new(PINNED) } else { scratch.path() };
    let hook =
        r#"hooks = [{ on = "after_tool", tools = ["todo_write"], command = ["echo", '{"context": "Noted."}'] }]"#;
    let rig = Setup::new().toml(hook).database(Database::Sqlite).start();
    let sessions = NAMES.into_iter().zip([continued(&rig), stopped(&rig), undone(&rig), waiting(&rig)]);
    let told: Vec<_> =
        sessions.map(|(name, session)| Told { name, sse: replay(&session), session_id: session.id }).collect();
    assert!(kinds_in(&Fixture::record(&rig, &told, folder)).is_superset(&kinds_in(&pinned())));
}

#[test]
fn the_fixture_works_on_sqlite() {
    check(Database::Sqlite);
}

#[test]
fn the_same_records_work_on_postgres() {
    check(Database::Postgres);
}

fn check(database: Database) {
    let (fixture, rig) = (pinned(), Setup::new().database(database).prepare());
    fixture.install(&rig);
    rig.model.script(script!["Nobody came."]);
    rig.server.start();
    let session = |name: &str| rig.server.attach(&fixture.session_id(name));

    // Its approval timed out long ago, so it goes on with no request for it.
    rig.model.request(0);
    assert_contains(rig.model.last().news(), "Nobody answered");
    assert_eq!(session("waiting").stored_turn("turn_1").ok().text(), "Nobody came.");
    for name in NAMES {
        let pinned = fixture.sse(name);
        let replayed: String = replay(&session(name)).split_inclusive('\n').take(pinned.lines().count()).collect();
        assert_covers(&replayed, &pinned);
    }

    // Only the journal knows that the agent has seen all of this file.
    rig.model.script(script![call("file_write", json!({"path": "a.txt", "content": "newer\n"}))]);
    let continued = session("continued");
    continued.patch(json!({"approval_policy": "yolo"})).ok().assert_fits(json!({"on_restart": "continue"}));
    assert_eq!(continued.prompt("Again.").ok().results()[0]["is_error"], false);

    let (undone, notes) = (session("undone"), session("undone").workspace().join("notes.txt"));
    assert_eq!(fs::read_to_string(&notes).unwrap(), "written\n");
    undone.post("/turns/turn_1/revert", json!({})).ok();
    assert_eq!(fs::read_to_string(&notes).unwrap(), "mine\n");
}

/// In a managed workspace, so that its files are part of the data folder.
fn continuing(rig: &Rig, mut options: Value, replies: Vec<Reply>) -> Session {
    (options["repo_path"], options["on_restart"]) = (Value::Null, json!("continue"));
    rig.session_with(options, replies)
}

fn continued(rig: &Rig) -> Session {
    let replies = script![
        reply![call("file_read", json!({"path": "a.txt"})), call("todo_write", json!({"tasks": []}))],
        call("file_write", json!({"path": "a.txt", "content": "new\n"})),
        call("subagent", json!({"goal": "Look.", "timeout": 600})),
        reply!["Lost", &Gate::new()],
        "The child's report.",
        reply![raw_call("file_read", "{\"path\": \"cut"), Part::OutputLimit],
        "Not JSON.",
        r#"{"done": true}"#,
    ];
    let session = continuing(rig, json!({"approval_policy": "auto"}), replies);
    fs::write(session.workspace().join("a.txt"), "old\n").unwrap();
    let asked =
        session.start_with(json!({"prompt": "Go.", "output_schema": {"type": "object"}})).until("ApprovalRequest");
    rig.server.crash();
    session.approve(&asked, true);
    session.events("?after=0").until("StreamDelta");
    rig.server.stop();
    rig.server.start();
    session.stored_turn(asked["turn_id"].str()).ok();
    session
}

fn stopped(rig: &Rig) -> Session {
    let replies = script![Http::error(402), Http::error(401), bash("false"), reply!["Half", &Gate::new()]];
    let session = continuing(rig, json!({"fatal_tools": ["bash_run"], "fallback_models": ["claude/m"]}), replies);
    session.prompt("Fail.").failed("provider_auth");
    session.resume().failed("tool_fatal");
    let mut stream = session.start("Wait.");
    stream.until("StreamDelta");
    session.cancel();
    stream.turn().failed("cancelled");
    session.patch(json!({"on_restart": "fail"})).ok();
    session
}

fn undone(rig: &Rig) -> Session {
    let checks = json!([{"when": "before_end", "command": "true"}]);
    let options = json!({"repo_path": null, "checks": checks, "ask_user": true, "approval_timeout_seconds": 1});
    let session = rig.session_with(options, script![crate::questions::ask(), bash("echo written > notes.txt")]);
    fs::write(session.workspace().join("notes.txt"), "mine\n").unwrap();
    // Not UTF-8, so the turn has a `Notice`.
    fs::write(session.workspace().join("AGENTS.md"), b"caf\xe9\n").unwrap();
    let turn = session.prompt("Write.").ok();
    let revert = session.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    session.post(&format!("/reverts/{}/undo", revert["revert_id"].str()), json!({})).ok();
    session
}

fn waiting(rig: &Rig) -> Session {
    let session =
        continuing(rig, json!({"approval_policy": "auto", "approval_timeout_seconds": 30}), script![bash("true")]);
    session.start("Ask.").until("ApprovalRequest");
    session
}
