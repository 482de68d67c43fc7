//! Commands, background tasks, subagents and MCP servers.

mod background;
mod child_failures;
mod foreground;
mod leaks;
mod lifetime;
mod mcp;
mod reports;
mod routes;
mod subagents;
mod waking;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use crate::harness::*;

/// Keeps a command running until the test writes the file `go`.
const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";
/// Leaves a process that has quit the command's process session, and whose id is in the file `daemon`.
const DAEMON: &str = "setsid sh -c 'echo $$ > daemon; exec sleep 300' & until [ -s daemon ]; do sleep 0.02; done";

fn in_background(command: impl AsRef<str>) -> Part {
    call("bash_run", json!({"command": command.as_ref(), "run_in_background": true}))
}

fn child(goal: &str) -> Part {
    call("subagent", json!({"goal": goal}))
}

fn background_child(goal: &str) -> Part {
    call("subagent", json!({"goal": goal, "background": true}))
}

/// Gives each agent a script of its own, chosen by the word that its first prompt or its goal holds.
fn cast<const N: usize>(rig: &Rig, scripts: [(&'static str, Vec<Reply>); N]) {
    let scripts = Mutex::new(scripts.map(|(word, script)| (word, VecDeque::from(script))));
    rig.model.fallback(Reply::with(move |request| {
        let mut scripts = scripts.lock().unwrap();
        let (_, script) = scripts.iter_mut().find(|(word, _)| request.opening().contains(word)).unwrap();
        script.pop_front().unwrap_or_else(|| "Done.".into())
    }));
}

/// The last request of the agent that [`cast`] knows by this word.
#[track_caller]
fn last_of(rig: &Rig, word: &str) -> Arc<Request> {
    rig.model.requests().into_iter().rfind(|request| request.opening().contains(word)).expect(word)
}

/// The route of the task that a call's result names.
#[track_caller]
fn task_route(result: &Value) -> String {
    format!("/tasks/{}", result["result"]["task_id"].str())
}

#[track_caller]
fn wait_for_death(pid: &str) {
    wait_until("the process is gone", || !is_alive(pid));
}
