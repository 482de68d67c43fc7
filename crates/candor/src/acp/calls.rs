//! Tool calls as an editor shows them: a title, a kind, the files that they touch, and their diff, output or result.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
};

use candor_protocol::{
    Approval, CallEffect, CallId, Event, EventBody, Outcome, Task, TaskStatus, ToolResult, wire_name,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::diffs::{self, fenced};
use crate::{report, terminal::gist};

const MAX_REMEMBERED: usize = 10_000;
const MAX_TITLE_LETTERS: usize = 200;
/// Each update replaces a call's content, so only the end of its live output is sent.
const MAX_LIVE_BYTES: usize = 8 << 10;
const CUT_OFF: &str = "This call was cut off. It may have taken effect.";

pub struct Calls {
    root: PathBuf,
    known: BTreeMap<CallId, Call>,
    /// The checks that have been opened, until their arguments come.
    checks: BTreeSet<CallId>,
}

#[derive(Default)]
struct Call {
    title: String,
    /// Until it has a result: what it would change.
    diffs: Vec<Value>,
    /// Whether those are the server's own, and not read from the arguments.
    is_previewed: bool,
    output: String,
}

impl Calls {
    pub fn new(root: PathBuf) -> Self {
        Self { root, known: BTreeMap::new(), checks: BTreeSet::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn translate(&mut self, event: &Event, images: Vec<Value>) -> Vec<Value> {
        match &event.body {
            EventBody::ToolCallOpened { call_id, check: Some(_), .. } => {
                self.checks.insert(*call_id);
                Vec::new()
            }
            EventBody::ToolCallDelta { call_id, tool_name, arguments, .. } => {
                vec![self.open(event, *call_id, tool_name, arguments)]
            }
            EventBody::ApprovalRequest { approval: Approval { preview: Some(preview), tool_call, .. } } => {
                let Some(call) = self.known.get_mut(&tool_call.call_id) else { return Vec::new() };
                (call.diffs, call.is_previewed) = (diffs::of_patch(preview, None, &self.root), true);
                vec![update(tool_call.call_id, "pending", call.diffs.clone())]
            }
            EventBody::ToolStarted { call_id, .. } => {
                vec![json!({"sessionUpdate": "tool_call_update", "toolCallId": call_id, "status": "in_progress"})]
            }
            EventBody::ToolOutputDelta { call_id, text, .. } => {
                let Some(Call { output, .. }) = self.known.get_mut(call_id) else { return Vec::new() };
                output.push_str(text);
                output.drain(..output.ceil_char_boundary(output.len().saturating_sub(MAX_LIVE_BYTES)));
                let lines: Vec<_> = output.lines().map(report::output_line).collect();
                vec![update(*call_id, "in_progress", vec![fenced("text", &lines.join("\n"))])]
            }
            EventBody::ToolResultDelta { call_id, tool_name, result } => {
                let is_plan = tool_name == "todo_write" && event.agent_id.is_root() && !result.is_error;
                let plan = is_plan.then(|| plan(&result.display_result));
                self.finish(*call_id, tool_name, result, images).into_iter().chain(plan).collect()
            }
            EventBody::TaskEnded { call_id, task } if self.known.contains_key(call_id) => {
                vec![end_task(*call_id, task)]
            }
            _ => Vec::new(),
        }
    }

    fn open(&mut self, event: &Event, id: CallId, tool: &str, arguments: &Value) -> Value {
        let subject = gist(report::subject(arguments), MAX_TITLE_LETTERS);
        let name = match tool {
            _ if self.checks.remove(&id) => "Check: ".to_owned(),
            "bash_run" if !subject.is_empty() => String::new(),
            _ => gist(tool, MAX_TITLE_LETTERS) + " ",
        };
        let title = format!("{}{name}{subject}", report::speaker(event.agent_id)).trim_end().to_owned();
        let call = Call { title, diffs: diffs::of_arguments(tool, arguments, &self.root), ..Call::default() };
        let file = arguments["path"].as_str().filter(|_| tool.starts_with("file_"));
        let locations: Vec<_> = file.into_iter().map(|path| json!({"path": self.root.join(path)})).collect();
        let opened = json!({
            "sessionUpdate": "tool_call", "toolCallId": id, "title": call.title, "name": tool, "kind": kind(tool),
            "status": "pending", "locations": locations, "rawInput": arguments,
        });
        self.known.insert(id, call);
        if self.known.len() > MAX_REMEMBERED {
            self.known.pop_first();
        }
        opened
    }

    fn finish(&mut self, id: CallId, tool: &str, result: &ToolResult, images: Vec<Value>) -> Option<Value> {
        let call = self.known.get_mut(&id)?;
        let (mut diffs, _live_output) = (mem::take(&mut call.diffs), mem::take(&mut call.output));
        // The arguments of a write do not have the text that it replaced, and a diff without that would show a new file.
        let is_new_file = result.result.as_ref().is_some_and(|result| result["change"] == "added");
        diffs.retain(|_| call.is_previewed || tool != "file_write" || is_new_file);
        let task = result.result.as_ref().filter(|_| tool == "bash_run").and_then(|task| Task::deserialize(task).ok());
        let status = match result.outcome {
            Outcome::Running => "in_progress",
            Outcome::Completed if !result.is_error && task.is_none_or(|task| task.succeeded()) => "completed",
            _ => "failed",
        };
        let mut content = if status == "completed" && !diffs.is_empty() {
            diffs
        } else {
            vec![fenced("text", &result.display_result)]
        };
        content.extend((result.outcome == Outcome::Unknown).then(|| diffs::text(CUT_OFF)));
        content.extend(images.into_iter().map(|image| json!({"type": "content", "content": image})));
        let mut finished = update(id, status, content);
        finished["rawOutput"] = json!({"outcome": result.outcome, "result": result.result});
        Some(finished)
    }

    /// The call with all that is being approved: its diff, or else all of its arguments. A title may be cut short.
    pub fn for_approval(&self, Approval { tool_call, preview, .. }: &Approval) -> Value {
        let (tool, arguments) = (&tool_call.tool_name, &tool_call.arguments);
        let only_command =
            arguments["command"].as_str().filter(|_| arguments.as_object().is_some_and(|all| all.len() == 1));
        let content = match (preview.as_deref().filter(|diff| !diff.trim().is_empty()), only_command) {
            (Some(preview), _) => diffs::of_patch(preview, None, &self.root),
            (None, Some(command)) if !command.contains(|letter: char| letter.is_control() && letter != '\n') => {
                vec![fenced("sh", command)]
            }
            (None, _) => vec![fenced("json", &format!("{arguments:#}"))],
        };
        let title = self.known.get(&tool_call.call_id).map_or(tool, |call| &call.title);
        json!({"toolCallId": tool_call.call_id, "title": title, "kind": kind(tool), "rawInput": arguments, "content": content})
    }

    pub fn label(&self, effect: &CallEffect) -> String {
        let by_id = || format!("{} ({})", effect.tool_name, effect.call_id);
        self.known.get(&effect.call_id).map_or_else(by_id, |call| call.title.clone())
    }
}

fn update(id: CallId, status: &str, content: Vec<Value>) -> Value {
    json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "content": content})
}

fn end_task(id: CallId, task: &Task) -> Value {
    let output = task.output.clone().unwrap_or_else(|| [&*task.stdout, &task.stderr].concat());
    let how = match (task.status, task.exit_code) {
        (TaskStatus::Exited, Some(code)) => format!("exit {code}"),
        (status, _) => wire_name(status).replace('_', " "),
    };
    let content = vec![fenced("text", &output), diffs::text(&format!("The background command has ended: {how}."))];
    update(id, if task.succeeded() { "completed" } else { "failed" }, content)
}

/// Clients approve by kind, so a tool that is not known to be harmless is `other`.
fn kind(tool: &str) -> &'static str {
    match tool {
        "file_read" | "task_output" => "read",
        "glob_files" | "grep_search" | "search_tools" => "search",
        "file_write" | "file_replace" | "file_patch" => "edit",
        "bash_run" | "task_stop" => "execute",
        "todo_read" | "todo_write" => "think",
        "web_fetch" => "fetch",
        _ => "other",
    }
}

/// Reads the list from the result, a line of `[status] title` for each task. The arguments may use other names for them.
fn plan(list: &str) -> Value {
    let entry = |line: &str| {
        let (status, title) = line.strip_prefix('[')?.split_once("] ")?;
        let is_status = matches!(status, "pending" | "in_progress" | "completed");
        is_status.then(|| json!({"content": title, "status": status, "priority": "medium"}))
    };
    json!({"sessionUpdate": "plan", "entries": list.lines().filter_map(entry).collect::<Vec<_>>()})
}
