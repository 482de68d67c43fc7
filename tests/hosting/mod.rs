//! Tenants, the sandbox, operations, and several nodes on PostgreSQL.

mod access;
mod accounts;
mod backup;
mod bucket;
mod cluster;
mod doctor;
mod doctor_model;
mod erasure;
mod failover;
mod limits;
mod models;
mod network;
mod nginx;
mod observing;
mod policies;
mod rolling;
mod routes;
mod sandbox;
mod storm;
#[cfg(feature = "otlp")]
mod traces;
mod transfers;

use std::{fs, path::Path};

use crate::harness::*;

const SECRET_KEY: &str = "0123456789abcdef0123456789abcdef";
const OWNER_KEY: &str = "the-one-key-of-this-server";

/// A server that wants a key.
fn hosted() -> Setup {
    Setup::new().toml("auth.required = true")
}

pub fn admin(server: &Server) -> Client {
    server.with_key(&server.cli(&["keys", "create", "--admin"]).ok())
}

/// A client of a tenant that has this policy from now on.
fn tenant_with(server: &Server, name: &str, policy: Value) -> Client {
    admin(server).put(&format!("/admin/tenants/{name}"), policy).ok();
    server.tenant(name)
}

/// A session in a managed workspace, which asks for no approval.
#[track_caller]
fn managed(client: &Client) -> Session {
    client.create(json!({"approval_policy": "yolo"}))
}

/// Runs a client's own command to its end, and gives the task.
#[track_caller]
fn run(session: &Session, command: &str) -> Value {
    let task = session.post("/tasks?wait_seconds=50", json!({"command": command})).ok();
    assert_ne!(task["status"], "running", "{task}");
    task
}

/// Waits for a command to write that file, and gives its trimmed text.
#[track_caller]
fn written(file: &Path) -> String {
    let read = || fs::read_to_string(file).ok().filter(|text| text.ends_with('\n'));
    eventually("a command writes its file", read).trim().to_owned()
}

/// The names of the files below `folder` that hold this text.
fn files_holding(folder: &Path, text: &str) -> String {
    let found = Ran::of(std::process::Command::new("grep").args(["-rlaF", text]).arg(folder));
    assert_eq!(found.code, Some(found.stdout.is_empty().into()), "{found:?}");
    found.stdout
}

/// Whether the database's rows, or any file in the data folder, hold this text.
pub fn is_stored(rig: &Rig, text: &str) -> bool {
    let dump = |url: &String| Ran::of(std::process::Command::new("pg_dump").arg(url)).ok();
    rig.database_url.as_ref().is_some_and(|url| dump(url).contains(text))
        || !files_holding(&rig.data_dir, text).is_empty()
}
