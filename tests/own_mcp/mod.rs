//! MCP servers that a session brings itself.

mod floods;
mod options;
mod programs;
mod published;
mod urls;

use std::fs;

use crate::harness::*;

const SECRET: &str = "CANARY-own-server-key";

fn with_key() -> Setup {
    Setup::new().env("CANDOR_SECRET_KEY", "k".repeat(32))
}

/// Sessions are sandboxed, and may reach these hosts.
fn sandboxed(hosts: &[&str]) -> Setup {
    with_key().toml(format!("sandbox = {{ always = true, allowed_hosts = {hosts:?} }}"))
}

/// The stdio server `desk`, with more fields.
fn desk(more: Value) -> Value {
    let mut server = json!({"name": "desk", "command": "bash", "args": ["-c", include_str!("server.sh")]});
    server.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    server
}

/// A call of `desk`, whose result is what the script puts in the variable `said`.
fn sh(script: &str) -> Part {
    call("mcp__desk__sh", json!({"script": script}))
}

#[track_caller]
fn session(rig: &Rig, server: Value, replies: Vec<Reply>) -> Session {
    rig.session_with(json!({"repo_path": null, "mcp_servers": [server]}), replies)
}

fn said(turn: &Turn) -> Vec<&str> {
    turn.results().iter().map(|result| result["display_result"].str()).collect()
}

/// The process id of each start of `desk`. Only outside a sandbox is it the host's.
fn starts(session: &Session) -> Vec<String> {
    fs::read_to_string(session.workspace().join("starts")).unwrap_or_default().lines().map(str::to_owned).collect()
}

#[track_caller]
fn wait_for_death(pid: &str) {
    wait_until("the server is gone", || !is_alive(pid));
}

#[track_caller]
fn notice(turn: &Turn) -> &str {
    turn.one("Notice").assert_fits(json!({"code": "mcp_unreachable"}))["message"].str()
}
