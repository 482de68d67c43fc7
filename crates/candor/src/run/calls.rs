//! How tool calls read on stderr: a heading, live output, and how each ended.

use std::{collections::BTreeMap, mem};

use candor_protocol::{AgentId, CallId, Outcome, OutputStream, Task, TaskStatus, ToolKind, ToolResult};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    report::{self, speaker},
    terminal::{self, Tone, gist},
};

const MAX_REMEMBERED: usize = 10_000;
const MAX_SUBJECT_LETTERS: usize = 100;
const MAX_RESULT_LETTERS: usize = 200;
/// Output with no line break is shown once there is this much of it.
const MAX_PARTIAL_BYTES: usize = 4096;

#[derive(Default)]
pub struct Calls {
    known: BTreeMap<CallId, Call>,
    /// The call whose heading the next line would stand under.
    current: Option<CallId>,
}

struct Call {
    agent: AgentId,
    tool: String,
    subject: String,
    kind: Option<ToolKind>,
    is_running: bool,
    /// The start of a line of stdout, and of stderr.
    partial: [String; 2],
}

impl Calls {
    pub fn remember(&mut self, id: CallId, agent: AgentId, tool: &str, arguments: &Value) {
        let (tool, subject) = (gist(tool, MAX_SUBJECT_LETTERS), gist(report::subject(arguments), MAX_SUBJECT_LETTERS));
        self.known
            .insert(id, Call { agent, tool, subject, kind: None, is_running: false, partial: Default::default() });
        if self.known.len() > MAX_REMEMBERED {
            self.known.pop_first();
        }
    }

    /// Calls run side by side, so a heading is repeated whenever something else has come between.
    pub fn announce(&mut self, id: CallId) {
        let Some(call) = self.known.get(&id).filter(|_| self.current != Some(id)) else { return };
        self.current = Some(id);
        let subject = if call.subject.is_empty() { String::new() } else { format!(" {}", call.subject) };
        terminal::say(&[
            Tone::Accent.of("● "),
            Tone::Faint.of(speaker(call.agent)),
            Tone::Strong.of(&call.tool),
            Tone::Plain.of(subject),
        ]);
    }

    /// Something else has been written since the last heading.
    pub fn interrupt(&mut self) {
        self.current = None;
    }

    pub fn start(&mut self, id: CallId, kind: ToolKind) {
        self.announce(id);
        if let Some(call) = self.known.get_mut(&id) {
            (call.kind, call.is_running) = (Some(kind), true);
        }
    }

    pub fn output(&mut self, id: CallId, stream: OutputStream, text: &str) {
        let Some(call) = self.known.get_mut(&id) else { return };
        let partial = &mut call.partial[usize::from(stream == OutputStream::Stderr)];
        partial.push_str(text);
        let whole = partial.rfind('\n').map_or(0, |end| end + 1);
        let ready = if partial.len() - whole > MAX_PARTIAL_BYTES { partial.len() } else { whole };
        let lines: String = partial.drain(..ready).collect();
        self.quote(id, &lines);
    }

    pub fn finish(&mut self, id: CallId, result: &ToolResult) {
        let kind = self.settle(id);
        let task = result.result.as_ref().and_then(|result| Task::deserialize(result).ok());
        let said = gist(&result.display_result, MAX_RESULT_LETTERS);
        match (result.outcome, task) {
            (Outcome::Running, _) => self.verdict(id, Tone::Faint, "… goes on in the background"),
            (Outcome::Unknown, _) => self.verdict(id, Tone::Bad, "? cut off: it may have taken effect"),
            (_, Some(task)) if kind == Some(ToolKind::Exec) => self.end_task(id, &task),
            _ if result.is_error => self.verdict(id, Tone::Bad, &format!("✗ {said}")),
            _ if kind == Some(ToolKind::Read) => {}
            _ => self.verdict(id, Tone::Good, &format!("✓ {said}")),
        }
    }

    pub fn end_task(&mut self, id: CallId, task: &Task) {
        self.settle(id);
        let how = match (task.status, task.exit_code, task.signal) {
            (TaskStatus::Exited, Some(code), _) => format!("exit {code}"),
            (TaskStatus::Exited, None, Some(signal)) => format!("signal {signal}"),
            (status, ..) => candor_protocol::wire_name(status).replace('_', " "),
        };
        let (tone, mark) = if task.succeeded() { (Tone::Good, '✓') } else { (Tone::Bad, '✗') };
        let after = match task.elapsed_ms {
            ..1000 => String::new(),
            elapsed => format!(" after {:.1} s", elapsed as f64 / 1000.0),
        };
        self.verdict(id, tone, &format!("{mark} {how}{after}"));
    }

    /// The tool of the latest call that has started and has no result.
    pub fn running(&self) -> Option<&str> {
        self.known.values().rfind(|call| call.is_running).map(|call| call.tool.as_str())
    }

    /// A failure holds no arguments, and may name calls of an earlier turn, of which only the id is known here.
    pub fn label(&self, id: CallId, agent: AgentId, tool: &str) -> String {
        let subject = self.known.get(&id).map_or_else(|| format!("({id})"), |call| call.subject.clone());
        format!("{}{tool} {subject}", speaker(agent)).trim_end().to_owned()
    }

    pub fn describe(&self, id: CallId) -> String {
        self.known.get(&id).map_or_else(|| id.to_string(), |call| self.label(id, call.agent, &call.tool))
    }

    fn settle(&mut self, id: CallId) -> Option<ToolKind> {
        let call = self.known.get_mut(&id)?;
        call.is_running = false;
        let (kind, partial) = (call.kind, mem::take(&mut call.partial));
        partial.iter().for_each(|rest| self.quote(id, rest));
        kind
    }

    fn quote(&mut self, id: CallId, lines: &str) {
        for line in lines.lines() {
            self.announce(id);
            terminal::say(&[Tone::Faint.of(format_args!("  │ {}", report::output_line(line)))]);
        }
    }

    fn verdict(&mut self, id: CallId, tone: Tone, text: &str) {
        self.announce(id);
        terminal::say(&[tone.of(format_args!("  {text}"))]);
    }
}
