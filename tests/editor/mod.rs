//! What an editor and a CI job need: to see a turn's work, undo it, and steer it.

mod approvals;
mod archives;
mod checkpoints;
mod client_tools;
mod diffs;
mod files;
mod instructions;
mod patches;
mod recipe;
mod revert;
mod several_sessions;
mod steering;
mod surroundings;
mod unattended;
mod undoing;

use crate::harness::*;

fn write(path: &str, content: &str) -> Part {
    call("file_write", json!({"path": path, "content": content}))
}

fn read(path: &str) -> Part {
    call("file_read", json!({"path": path}))
}

/// Runs a turn that is one command, which must succeed.
#[track_caller]
fn turn_that_runs(rig: &Rig, session: &Session, command: &str) -> Turn {
    rig.model.script(script![bash(command)]);
    let turn = session.prompt("Go.").ok();
    turn.one("ToolResultDelta").assert_fits(json!({"is_error": false}));
    turn
}

#[track_caller]
fn revert(session: &Session, turn: &Turn) -> Response {
    session.post(&format!("/turns/{}/revert", turn.id), json!({}))
}

/// Each file of the diff at `route`, as `CHANGE PATH`.
#[track_caller]
fn changes(session: &Session, route: &str) -> Vec<String> {
    let describe = |file: &Value| format!("{} {}", file["change"].str(), file["path"].str());
    session.get(route).ok()["files"].list().iter().map(describe).collect()
}

fn diff_route(turn: &Turn) -> String {
    format!("/turns/{}/diff", turn.id)
}

/// Every path under `folder` with its type, mode, link target and checksum. `folder` is relative to `repo`.
#[track_caller]
fn tree(rig: &Rig, folder: &str) -> String {
    rig.sh(&format!("cd {folder}; find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort"))
}

/// Files of every kind that a snapshot holds.
const ASSORTMENT: &str = r"
    mkdir -p old/deep to-file; echo a > old/deep/a; echo b > to-file/b; echo c > to-folder; echo d > run.sh
    printf 'x\r\ny' > crlf; printf '\0\1\2' > binary; printf 'caf\351\n' > latin; ln -s crlf link";

/// Changes each of the [`ASSORTMENT`], and adds more.
const UPHEAVAL: &str = r#"
    rm -r old to-file to-folder; echo e > to-file; mkdir -p to-folder new/deep; echo f > to-folder/f; : > new/deep/empty
    chmod +x run.sh; printf 'x\r\nz' > crlf; printf '\0\377' > binary; printf 'th\351\n' > latin; ln -sf binary link
    echo g > 'odd "name" é'"#;
