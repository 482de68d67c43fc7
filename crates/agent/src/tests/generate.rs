//! Writes journals as a server might: turns, children side by side, retries, approvals, tasks, queues and failures.

use std::{collections::BTreeMap, sync::Arc};

use candor_models::{Fault, FaultKind, Rejection};
use candor_protocol::{
    AgentId, Approval, BlockReason, CallId, Outcome, Task, TaskId, TaskStatus, ToolCall, ToolKind, TrimReason, TurnId,
};
use candor_session::{
    ending::{Cancel, Cause, Ending, Fatal, Interruption},
    record::{
        Answer, Attempt, AttemptOutcome, Author, CallResult, Entry, Prompt, Record, StateUpdate, StopReason,
        StoredImage, Trim,
    },
    state::{Closing, Report},
};
use fastrand::Rng;

use crate::{journal::JournalWriter, run::provider_cause};

const TEXTS: [&str; 8] =
    ["Done.", "", " \n\t", "nul \0 byte", "é🙂\u{2028}", "</notice>", "{\"a\":", "data: [DONE]\n\n"];
const ARGUMENTS: [&str; 6] = ["{}", "", "{\"path\": \"a\"}", "{\"path\": \"cut of", "[1]", "null"];
const TOOLS: [(&str, Option<ToolKind>); 6] = [
    ("file_read", Some(ToolKind::Read)),
    ("file_write", Some(ToolKind::Write)),
    ("bash_run", Some(ToolKind::Exec)),
    ("subagent", Some(ToolKind::Read)),
    ("open_tab", Some(ToolKind::External)),
    ("made up/PAYLOAD", None),
];
/// A server of each API, each preset, and each family of models behind a gateway.
pub const MODELS: [&str; 19] = [
    "chat/m",
    "responses/m",
    "messages/m",
    "chat/claude-opus-5-6",
    "chat/mistral-nemo",
    "anthropic/claude-sonnet-5-6",
    "anthropic/claude-haiku-4-5",
    "openai/gpt-6.2-sol",
    "azure/mine",
    "openrouter/openrouter/auto",
    "openrouter/google/gemini-3.8-flash",
    "deepseek/deepseek-flash",
    "gemini/m",
    "glm/glm-5.3",
    "ollama/m",
    "mistral/mistral-medium-latest",
    "mistral/m",
    "groq/openai/gpt-oss-120b",
    "xai/grok-4.7",
];
/// The tools that a search may find.
pub const FINDABLE: [&str; 3] = ["mcp__a__one", "mcp__a__two", "mcp__a__three"];

/// Where an agent is between two records.
enum Phase {
    Ready,
    Streaming { after: u64, opened: Vec<CallId> },
    Calling,
}

struct Generator {
    rng: Rng,
    journal: JournalWriter,
    entries: Vec<Entry>,
    phases: BTreeMap<AgentId, Phase>,
}

pub fn journal(seed: u64, length: usize) -> Vec<Entry> {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        journal: JournalWriter::new(Default::default()),
        entries: vec![],
        phases: BTreeMap::new(),
    };
    while generator.entries.len() < length {
        generator.step();
        generator.entries.extend(generator.journal.take_pending().into_iter().flat_map(|pending| pending.entries));
    }
    generator.entries
}

impl Generator {
    fn step(&mut self) {
        let turn = self.journal.turns.running_id();
        match (turn, self.rng.u8(..40)) {
            (_, 0) => self.end_a_task(),
            (_, 1) if self.one_in(3) => self.crash(),
            (None, _) => self.between_turns(),
            (Some(turn), 2) => self.interject(turn),
            (Some(turn), roll) => {
                let agents: Vec<_> = self.journal.running_children().map(|(id, _)| id).chain([AgentId::ROOT]).collect();
                let by = Author { turn: Some(turn), agent: self.pick(&agents) };
                if roll == 3 { self.fail(by) } else { self.work(by) }
            }
        }
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())]
    }

    fn text(&mut self) -> String {
        let repeats = if self.one_in(6) { 700 } else { 1 };
        self.pick(&TEXTS).repeat(repeats)
    }

    fn images(&mut self) -> Vec<StoredImage> {
        let count = if self.one_in(4) { self.rng.usize(1..4) } else { 0 };
        vec![
            StoredImage { blob: "b".into(), media_type: "image/png".into(), bytes: 3000, width: 300, height: 200 };
            count
        ]
    }

    fn prompt(&mut self) -> Arc<Prompt> {
        Arc::new(Prompt { text: format!("Go. {}", self.text()), images: self.images(), ..Prompt::default() })
    }

    fn between_turns(&mut self) {
        let state = &*self.journal;
        let (id, resumable, checkpoint) = (
            state.next_id(),
            state.turns.resumable.as_ref().map(|(id, _)| *id),
            state.checkpoints.keys().next().copied(),
        );
        let (by, record) =
            match (state.turns.queue.front().map(|next| (next.id, next.prompt.clone())), checkpoint, self.rng.u8(..12))
            {
                (Some((id, prompt)), ..) => (Author::root(id), Record::Began(prompt)),
                (_, _, 0) => (Author::SESSION, Record::Checkpointed { label: None, files: None, idempotency: None }),
                (_, Some(checkpoint), 1) => (
                    Author::SESSION,
                    Record::Restored { checkpoint, files: None, not_undone: vec![], idempotency: None },
                ),
                (_, _, 2) => {
                    let trim = Trim::Summary { items: self.rng.usize(1..9), text: "A summary.".into() };
                    (
                        Author::SESSION,
                        Record::Trimmed { reason: TrimReason::Tokens, left_out: Default::default(), trim },
                    )
                }
                (_, _, 3..7) if resumable.is_some() => (
                    Author::root(TurnId(id)),
                    Record::Began(Arc::new(Prompt { resumed_from: resumable, ..Prompt::default() })),
                ),
                _ => (Author::root(TurnId(id)), Record::Began(self.prompt())),
            };
        self.phases.clear();
        self.journal.append(by, record);
    }

    fn interject(&mut self, turn: TurnId) {
        let (prompt, id) = (self.prompt(), TurnId(self.journal.next_id()));
        match (self.rng.u8(..3), self.journal.turns.queue.back().map(|waiting| waiting.id)) {
            (0, _) => self.journal.append(Author::root(turn), Record::Steered(prompt)),
            (1, Some(queued)) => self.journal.append_all(|state| state.close_queued(queued, Cancel::ByClient, false)),
            _ => self.journal.append(Author::root(id), Record::Queued { prompt, interrupts: self.rng.bool() }),
        }
    }

    fn work(&mut self, by: Author) {
        let next = match self.phases.remove(&by.agent).unwrap_or(Phase::Ready) {
            Phase::Ready => {
                self.journal.append(by, Record::Asked { gauge: Default::default(), nudge: None });
                Phase::Streaming { after: self.journal.head, opened: vec![] }
            }
            Phase::Streaming { after, opened } => self.stream(by, after, opened),
            Phase::Calling => self.call(by),
        };
        self.phases.insert(by.agent, next);
    }

    fn stream(&mut self, by: Author, after: u64, mut opened: Vec<CallId>) -> Phase {
        let record = match self.rng.u8(..10) {
            0 | 1 => Record::Text(self.text()),
            2 => Record::Thinking(self.text()),
            3..6 => {
                let (name, kind) = self.pick(&TOOLS);
                opened.push(CallId(self.journal.next_id()));
                Record::CallOpened { name: name.into(), kind, idempotency: None }
            }
            6 => {
                self.attempt(by, AttemptOutcome::Faulted);
                self.journal.append(by, Record::retrying(1, 0, "cut", after));
                return Phase::Ready;
            }
            _ => return self.reply(by, opened),
        };
        self.journal.append(by, record);
        Phase::Streaming { after, opened }
    }

    fn attempt(&mut self, by: Author, outcome: AttemptOutcome) {
        let attempt =
            Attempt { gauge: Default::default(), usage: Default::default(), unreported: None, cost: None, outcome };
        self.journal.append(by, Record::Attempted(Box::new(attempt)));
    }

    fn reply(&mut self, by: Author, opened: Vec<CallId>) -> Phase {
        let field = self.pick(&[None, Some("reasoning"), Some("reasoning_content")]);
        let native = serde_json::json!({"model": self.pick(&MODELS), "reasoning_field": field});
        let native = serde_json::from_value(native).unwrap();
        let is_refusal = opened.is_empty() && self.one_in(5);
        self.attempt(
            by,
            AttemptOutcome::Replied {
                native: Some(native),
                guess: 0,
                stop: if is_refusal { StopReason::Refusal } else { StopReason::Done },
                calls: opened.len(),
                output: None,
            },
        );
        for &call in &opened {
            let name = self.journal.calls.get(call).unwrap().name.clone();
            let (arguments, native_id) =
                (self.pick(&ARGUMENTS).into(), Some(self.pick(&["same", "", "odd id!", "Mistral09"]).into()));
            self.journal.append(by, Record::CallMade { call, name, arguments, native_id, cut: false, in_order: false });
        }
        let has_children = self.journal.running_children().any(|(_, child)| child.parent == by.agent);
        if opened.is_empty() && !has_children {
            let ending = if is_refusal {
                Ending::Blocked(BlockReason::Refusal)
            } else if self.one_in(4) {
                Ending::Blocked(BlockReason::MaxSteps)
            } else {
                Ending::Completed { output: None }
            };
            self.close(by, ending);
        }
        if opened.is_empty() { Phase::Ready } else { Phase::Calling }
    }

    /// Takes the agent's first open call one step further.
    fn call(&mut self, by: Author) -> Phase {
        let state = &*self.journal;
        let Some((id, call)) = state.calls.open().find(|(_, call)| call.by == by) else { return Phase::Ready };
        let (name, kind, started, child) = (call.name.clone(), call.kind, call.state.has_started(), call.child);
        let pending = state.approvals.pending().find(|pending| pending.agent_id == by.agent).cloned();
        let report = child.and_then(|child| state.agent(child).report.as_ref()).map(Report::result);
        match (pending, kind, self.rng.u8(..6)) {
            (Some(pending), ..) => {
                self.journal.append(by, Record::ApprovalAnswered(Answer::lapsed(pending.approval.request_id, "")))
            }
            _ if child.is_some() => report.into_iter().for_each(|report| self.journal.settle(id, report)),
            (_, _, 0) if !started => {
                let tool_call = ToolCall { call_id: id, tool_name: name, arguments: Default::default() };
                let approval = Approval {
                    request_id: self.journal.next_id().to_string(),
                    tool_call,
                    timeout_seconds: 1,
                    preview: None,
                    covers: None,
                };
                self.journal
                    .append(by, Record::ApprovalAsked { approval: Box::new(approval), grant: None, edit: None });
            }
            (_, Some(kind), 2..) if !started => {
                self.journal.append(by, Record::Started { call: id, name, kind, before: None, edit: None })
            }
            _ if !started => self.journal.settle(id, CallResult::not_run("No.")),
            (_, _, roll) if name == "subagent" => self.begin_child(by, id, roll < 3),
            (_, _, roll) if name == "bash_run" && roll < 3 => {
                self.journal.settle(id, CallResult::new(Outcome::Running, false, "Running."))
            }
            (_, _, 3) => self.journal.settle(id, CallResult::unknown("it timed out")),
            _ => {
                let result = CallResult {
                    images: self.images(),
                    update: self.one_in(4).then(|| StateUpdate::Found(vec![self.pick(&FINDABLE).into()])),
                    ..CallResult::new(Outcome::Completed, self.rng.bool(), self.text())
                };
                self.journal.settle(id, result);
            }
        }
        Phase::Calling
    }

    fn begin_child(&mut self, parent: Author, call: CallId, background: bool) {
        let state = &*self.journal;
        let earlier =
            state.calls.range(..).filter(|(_, call)| call.by.agent == parent.agent).filter_map(|(_, call)| call.child);
        let is_idle = |id: &AgentId| {
            state.agent(*id).run.is_none() && state.calls.open().all(|(_, call)| call.child != Some(*id))
        };
        let agent = { earlier }.find(is_idle).filter(|_| self.rng.bool()).unwrap_or(AgentId(state.next_id()));
        self.phases.remove(&agent);
        self.journal.append(
            Author { agent, ..parent },
            Record::ChildBegan { call, goal: "Look.".into(), background, resumed_from: None, timeout_seconds: None },
        );
        if background {
            self.journal.settle(call, Report::running(agent));
        }
    }

    fn end_a_task(&mut self) {
        let status = self.pick(&[TaskStatus::Exited, TaskStatus::TimedOut]);
        let first = self.journal.calls.running().next().map(|(id, call)| (id, call.by));
        if let Some((id, by)) = first {
            self.journal
                .append(by, Record::TaskEnded(Box::new(Task { task_id: TaskId(id.0), status, ..Task::default() })));
        }
    }

    fn fail(&mut self, by: Author) {
        let cause = match self.rng.u8(..5) {
            0 => Cause::Cancelled(Cancel::ByClient),
            1 => Cause::ToolFatal(Fatal::Listed),
            2 => Cause::ContextOverflow,
            roll => {
                let kind = FaultKind::Rejected(if roll == 3 { Rejection::Policy } else { Rejection::Invalid });
                provider_cause(
                    &Fault {
                        kind,
                        status: Some(400),
                        request_id: None,
                        retry_after: None,
                        tokens_per_minute: None,
                        blame: None,
                    },
                    1,
                )
            }
        };
        self.close(by, Ending::failed(cause, self.journal.origin(by.agent)));
    }

    fn close(&mut self, by: Author, ending: Ending) {
        let closing = Closing::new(ending, false);
        self.journal.append_all(|state| state.close_run(by, &closing).or_else(|| state.close_doomed(false)));
    }

    fn crash(&mut self) {
        recover(&mut self.journal);
    }
}

pub fn recover(journal: &mut JournalWriter) {
    let ending = Ending::failed(Cause::Interrupted(Interruption::Crash), journal.origin(AgentId::ROOT));
    let closing = Closing::new(ending, false);
    journal.append_all(|state| state.close_orphan(&closing));
}

/// A session as a server that has only these stored entries finds it.
pub fn load(entries: &[Entry]) -> JournalWriter {
    let mut journal = JournalWriter::new(Default::default());
    entries.iter().for_each(|entry| journal.catch_up(entry));
    journal
}
