//! Servers that others have published, as a session's own in the sandbox. It needs npm, and Python with `venv`:
//!
//! ```sh
//! cargo test -p candor --test e2e -- --ignored own_mcp::published
//! ```

use std::process::Command;

use super::*;

const INSTALL: &str = "npm install --silent --prefix . @modelcontextprotocol/server-filesystem
    /usr/bin/python3 -m venv venv && venv/bin/pip install --quiet mcp-server-git";

#[test]
#[ignore = "installs servers from npm and PyPI"]
fn a_server_from_npm_and_one_from_pypi_work_in_the_sandbox() {
    let rig = sandboxed(&[]).on_server().start();
    // Outside the sandbox, with this user's settings for the two registries.
    Ran::of(Command::new("bash").args(["-ec", INSTALL]).current_dir(&rig.repo)).ok();
    rig.sh("git init --quiet");
    let servers = json!([
        {"name": "files", "command": "npx", "args": ["@modelcontextprotocol/server-filesystem", "."], "required": true},
        {"name": "git", "command": "venv/bin/mcp-server-git", "required": true},
    ]);
    let script = script![
        call("mcp__files__write_file", json!({"path": rig.repo.join("plum.txt"), "content": "ripe"})),
        call("mcp__git__git_status", json!({"repo_path": rig.repo})),
    ];
    let turn = rig.session_with(json!({"mcp_servers": servers}), script).prompt("Go.").ok();
    assert_eq!(rig.read("plum.txt"), "ripe");
    assert_contains(said(&turn)[1], "plum.txt");
}
