//! What keeps a model in bounds: a session's rules and `read_only`, the scopes of an approval, and the operator's hooks.

mod hooks;
mod manual;
mod rules;

use crate::harness::*;

fn outcomes(turn: &Turn) -> Vec<&str> {
    turn.results().into_iter().map(|result| result["outcome"].str()).collect()
}

fn told(turn: &Turn) -> Vec<&str> {
    turn.results().into_iter().map(|result| result["display_result"].str()).collect()
}

fn write(path: &str) -> Part {
    call("file_write", json!({"path": path, "content": "new\n"}))
}

fn child(goal: &str) -> Part {
    call("subagent", json!({"goal": goal}))
}
