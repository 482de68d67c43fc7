//! Sessions that between them write every kind of record.

use std::fs;

use super::fixture::{frames, replay};
use crate::harness::*;

/// In the order in which they are made.
pub const NAMES: [&str; 8] = ["tools", "tasks", "queue", "failures", "trims", "history", "fork", "closed"];
pub const KEY: &str = "the-first-prompt";

/// Something in each session's next request to the model, which only its journal can have supplied.
pub const REMEMBERED: [(&str, &str); 7] = [
    ("tools", "seal-of-Reading comes first."),
    ("tasks", "The child's report."),
    ("queue", "Also this."),
    ("failures", "unknown"),
    ("trims", "The summary."),
    ("history", "Write the last."),
    ("fork", "Write the first."),
];

pub struct Told {
    pub name: &'static str,
    pub session_id: String,
    pub sse: String,
}

pub fn tell(rig: &Rig) -> Vec<Told> {
    let mut sessions = vec![tools(rig), tasks(rig), queue(rig), failures(rig), trims(rig)];
    let history = history(rig);
    let fork = rig.server.attach(history.post("/fork", json!({})).ok()["session_id"].str());
    sessions.extend([history, fork]);
    let mut streams: Vec<_> = sessions.iter().map(|session| (session.id.clone(), replay(session))).collect();
    streams.push(closed(rig));
    NAMES.into_iter().zip(streams).map(|(name, (session_id, sse))| Told { name, session_id, sse }).collect()
}

pub fn picture() -> Vec<u8> {
    png(4, 3, 200)
}

pub fn first_prompt() -> Value {
    json!({"prompt": "Tidy up. ✨\n\"Please\"", "images": [image(&picture())], "budget": {"tokens": 1_000_000}})
}

/// In a managed workspace, so that its files are part of the data folder.
fn managed(rig: &Rig, mut options: Value, replies: Vec<Reply>) -> Session {
    options["repo_path"] = Value::Null;
    rig.session_with(options, replies)
}

fn tools(rig: &Rig) -> Session {
    let todos = call("todo_write", json!({"tasks": [{"title": "Tidy", "status": "in_progress"}]}));
    let replies = script![
        reply![thinking("Reading comes first."), "Looking.", call("file_read", json!({"path": "src/a.txt"})), todos],
        call("file_replace", json!({"path": "src/a.txt", "old": "untidy", "new": "tidy"})),
        bash("echo out; echo err >&2"),
        bash("rm src/a.txt"),
        reply![call("ask", json!({})), call("no_such_tool", json!({})), raw_call("file_read", "{broken")],
        "Tidy.",
    ];
    let options = json!({"model": "claude/m", "approval_policy": "auto", "client_tools": [{"name": "ask"}]});
    let session = managed(rig, options, replies);
    let folder = session.workspace().join("src");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("a.txt"), "untidy\n").unwrap();
    fs::write(folder.join("AGENTS.md"), "Keep it tidy.\n").unwrap();

    let mut stream = session.with("idempotency-key", KEY).start_with(first_prompt());
    for (approved, scope) in [(true, "session"), (true, "session"), (false, "once"), (true, "once")] {
        let id = &stream.until("ApprovalRequest")["request_id"];
        session
            .post("/approve", json!({"request_id": id, "approved": approved, "scope": scope, "feedback": "Hm."}))
            .ok();
    }
    let id = &stream.until("ToolStarted")["call_id"];
    session.post("/tool-claims", json!({"call_id": id})).ok();
    session.post("/tool-results", json!({"call_id": id, "content": "An answer."})).ok();
    stream.turn().ok();
    session
}

fn tasks(rig: &Rig) -> Session {
    let session = managed(rig, json!({"model": "responses/m"}), script![]);
    let task = session.post("/tasks", json!({"command": "echo built; exit 3"})).json()["task_id"].clone();
    rig.model.script(script![
        reply![thinking("A task."), call("task_output", json!({"task_id": task, "wait_seconds": 60}))],
        call("subagent", json!({"goal": "Succeed."})),
        "The child's report.",
        call("subagent", json!({"goal": "Fail."})),
        Http::error(400),
        r#"{"done": true}"#,
    ]);
    session.prompt_with(json!({"prompt": "Delegate.", "output_schema": {"type": "object"}})).ok();
    session
}

fn queue(rig: &Rig) -> Session {
    let (gate, asked) = (Gate::new(), rig.model.count());
    let session = managed(rig, json!({}), script![reply![&gate, "One."], "Steered.", "Two."]);
    let running = session.start("First.");
    rig.model.request(asked);
    let add = |prompt: &str, if_busy: &str| {
        session
            .with("prefer", "respond-async")
            .post("/prompt", json!({"prompt": prompt, "if_busy": if_busy}))
            .expect(202)
    };
    let second = add("Second.", "queue");
    session.post("/cancel", add("Never.", "queue")).expect(202);
    add("Also this.", "steer");
    session.send("PUT", "/files/content?path=mine.txt", "mine").ok();
    gate.open();
    running.drain();
    session.stored_turn(second["turn_id"].str()).ok();
    session
}

fn failures(rig: &Rig) -> Session {
    let replies = script![
        reply!["Void", CUT],
        Http::error(401),
        "Resumed.",
        call("glob_files", json!({"pattern": "*"})),
        call("bash_run", json!({"command": "sleep 120", "run_in_background": true})),
        bash("echo started; sleep 120"),
    ];
    let session = managed(rig, json!({}), replies);
    session.prompt("Fail.").failed("provider_auth");
    session.resume().ok();
    session.prompt_with(json!({"prompt": "Overspend.", "budget": {"tokens": 1}})).blocked("budget");
    session.start("Crash.").until("ToolOutputDelta");
    rig.server.crash();
    session
}

fn trims(rig: &Rig) -> Session {
    let refusal = Http::saying(400, "Too many images in request. Max is 1.");
    let session = managed(rig, json!({}), script![refusal, "Seen.", "More. ".repeat(200), "The summary."]);
    session.prompt_with(json!({"prompt": "Look.", "images": [image(&png(2, 2, 1)), image(&png(2, 2, 2))]})).ok();
    session.prompt("Say more.").ok();
    session.post("/compact", json!({})).ok();
    session
}

fn history(rig: &Rig) -> Session {
    let session = managed(rig, json!({"title": "Before", "metadata": {"kept": [1, "two"]}}), script![]);
    let write = |word: &str| {
        rig.model.script(script![bash(format!("echo {word} > notes.txt")), "Written."]);
        session.prompt(&format!("Write the {word}.")).ok()
    };
    write("first");
    let checkpoint = session.post("/checkpoints", json!({"label": "First"})).ok();
    write("second");
    session.post(&format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str()), json!({"files": true})).ok();
    session.post(&format!("/turns/{}/revert", write("third").id), json!({})).ok();
    session.patch(json!({"title": "After"})).ok();
    write("last");
    session
}

/// Erasure follows `Closed` at once. A file in place of the session's folder stops it, so that the record stays.
fn closed(rig: &Rig) -> (String, String) {
    let session = rig.server.create(json!({}));
    let obstacle = rig.data_dir.join("sessions").join(&session.id);
    fs::write(&obstacle, "").unwrap();
    let watcher = session.events("");
    assert_ne!(session.delete("").status, 200);
    let sse = frames(watcher);
    rig.server.kill();
    fs::remove_file(obstacle).unwrap();
    (session.id, sse)
}
