//! Every call of a session, and how far each got. Effects are read from here.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeBounds,
};

use candor_protocol::{
    AgentId, CallEffect, CallId, CallState, EventId, Outcome, PendingQuestion, Question, Reach, SessionOptions, Task,
    TaskStatus, Timestamp, ToolKind,
    stored::{FileEdit, OneOrMany},
};
use serde::Deserialize;

use crate::{
    record::{Answer, Author, CallResult, Entry, Record, StateUpdate},
    text::start,
};

/// Stands in for a name that the model made up, which is payload.
const UNKNOWN_TOOL: &str = "unknown_tool";
const BRIEF_BYTES: usize = 200;

#[derive(Debug, Default)]
pub struct Calls {
    all: BTreeMap<CallId, Call>,
    /// Made in full, and still without a result.
    open: BTreeMap<CallId, OpenCall>,
    /// Commands that run on in the background.
    running: BTreeSet<CallId>,
    has_run_a_command: bool,
}

#[derive(Debug)]
pub struct Call {
    pub by: Author,
    /// As the model wrote it.
    pub name: String,
    /// Absent if no tool has that name.
    pub kind: Option<ToolKind>,
    pub state: CallState,
    /// Unknown until its command has ended.
    pub reach: Reach,
    /// The start of its arguments, to remind the model by.
    pub brief: String,
    pub child: Option<AgentId>,
    pub claimed: bool,
    /// A digest of the client's answer.
    pub answer: Option<String>,
    pub in_background: bool,
    /// A client's own command that runs on a terminal.
    pub has_tty: bool,
    /// A client's own command that no model is told of.
    pub is_quiet: bool,
    /// One of the session's `checks`, which no model made.
    pub is_check: bool,
    pub is_settled_by_restart: bool,
    /// The record that says how it came out.
    pub outcome_at: Option<EventId>,
    /// How much of a command's live output the journal holds.
    pub output_bytes: usize,
}

/// What is kept of a call only until it has its result.
#[derive(Debug, Clone, Default)]
pub struct OpenCall {
    pub gate: Gate,
    /// The output limit broke it off.
    pub cut: bool,
    pub in_order: bool,
    /// For an edit: the change that was shown for approval, and then the one that started.
    pub edit: Option<OneOrMany<FileEdit>>,
    /// For `ask_user`, once it has asked.
    pub question: Option<Box<PendingQuestion>>,
}

/// How far a call has come on its way to running.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Gate {
    #[default]
    New,
    Asked {
        request_id: String,
        deadline: Timestamp,
    },
    Approved,
    /// With what to tell the model.
    Denied(String),
    Started(Timestamp),
}

impl Call {
    /// Whether it is of a tool that the session's client runs.
    pub fn is_for_client(&self, options: &SessionOptions) -> bool {
        options.client_tools.iter().any(|tool| tool.name == self.name)
    }

    /// Whether all that it does is to begin a child in the journal. With no such record, it has done nothing.
    pub fn is_subagent(&self) -> bool {
        self.name == "subagent"
    }

    /// Whether all that it does is to put a question in the journal. A client's tool of that name is no read.
    pub fn is_question(&self) -> bool {
        self.name == "ask_user" && self.kind == Some(ToolKind::Read)
    }

    /// Whether it only gets a web page.
    pub fn is_fetch(&self) -> bool {
        self.name == "web_fetch"
    }

    /// Whether a runner carries it out and keeps its record, so that any node can take it up where another left off.
    pub fn is_on_runner(&self, options: &SessionOptions) -> bool {
        options.runner.is_some() && matches!(&*self.name, "bash_run" | "task_stop")
    }

    /// The record that gives this call its result.
    pub fn settled(&self, id: CallId, result: CallResult) -> Record {
        Record::Settled { call: id, name: self.name.clone(), result: Box::new(result) }
    }

    /// The name that a failure may hold.
    pub fn public_name(&self) -> &str {
        if self.kind.is_some() { &self.name } else { UNKNOWN_TOOL }
    }

    /// Whether it started a command, and so has a task.
    pub fn is_command(&self) -> bool {
        self.name == "bash_run" && self.state.has_started()
    }

    pub fn effect(&self, call_id: CallId) -> CallEffect {
        let effect = CallEffect {
            call_id,
            turn_id: self.by.turn,
            agent_id: self.by.agent,
            tool_name: self.public_name().to_owned(),
            kind: self.kind.unwrap_or(ToolKind::External),
            state: self.state,
            reach: None,
        };
        effect.with_reach(self.reach)
    }
}

impl Calls {
    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.all.get(&id)
    }

    /// In the order in which they were opened.
    pub fn range(&self, ids: impl RangeBounds<CallId>) -> impl DoubleEndedIterator<Item = (&CallId, &Call)> {
        self.all.range(ids)
    }

    pub fn has_run_a_command(&self) -> bool {
        self.has_run_a_command
    }

    pub fn is_quiet(&self, id: CallId) -> bool {
        self.get(id).is_some_and(|call| call.is_quiet)
    }

    pub fn is_check(&self, id: CallId) -> bool {
        self.get(id).is_some_and(|call| call.is_check)
    }

    /// Those that have no answer yet, oldest call first.
    pub fn questions(&self) -> impl Iterator<Item = &PendingQuestion> {
        self.open.values().filter_map(|open| open.question.as_deref())
    }

    pub fn is_open(&self, id: CallId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn get_open(&self, id: CallId) -> Option<&OpenCall> {
        self.open.get(&id)
    }

    pub fn open(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.among(self.open.keys())
    }

    pub fn running(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.among(self.running.iter())
    }

    /// The commands that have started and not ended, in the foreground or the background.
    pub fn unfinished_commands(&self) -> impl Iterator<Item = CallId> {
        self.open().chain(self.running()).filter(|(_, call)| call.is_command()).map(|(id, _)| id)
    }

    fn among<'a>(&'a self, ids: impl Iterator<Item = &'a CallId>) -> impl Iterator<Item = (CallId, &'a Call)> {
        ids.filter_map(|&id| Some((id, self.get(id)?)))
    }

    /// The calls whose outcome is unknown, for a model to be warned of.
    pub fn in_doubt(&self, ids: impl RangeBounds<CallId>) -> impl DoubleEndedIterator<Item = (&CallId, &Call)> {
        self.range(ids).filter(|(_, call)| call.state == CallState::Unknown && !call.is_quiet)
    }

    /// The calls that putting files back does not undo.
    pub fn beyond_files(&self, ids: impl RangeBounds<CallId>) -> impl Iterator<Item = CallEffect> {
        let started = self.range(ids).filter(|(_, call)| call.state.has_started());
        started
            .map(|(&id, call)| call.effect(id))
            .filter(|call| matches!(call.kind, ToolKind::Exec | ToolKind::External))
    }

    pub(super) fn opened(&mut self, id: CallId, by: Author, name: &str, kind: Option<ToolKind>) {
        let call = Call {
            by,
            name: name.to_owned(),
            kind,
            state: CallState::Emitted,
            reach: Reach::Unknown,
            brief: String::new(),
            child: None,
            claimed: false,
            answer: None,
            in_background: false,
            has_tty: false,
            is_quiet: false,
            is_check: false,
            is_settled_by_restart: false,
            outcome_at: None,
            output_bytes: 0,
        };
        self.all.insert(id, call);
    }

    pub(super) fn made(&mut self, id: CallId, arguments: &str, open: OpenCall) {
        self.update(id, |call| {
            // Release 0.1.0 journalled the `env` of a client's own command, which the model must not be told.
            let own = call.by.turn.is_none().then(|| serde_json::from_str::<candor_protocol::TaskRequest>(arguments));
            let own = own.and_then(Result::ok);
            (call.has_tty, call.is_quiet) = own.as_ref().map(|own| (own.tty, own.quiet)).unwrap_or_default();
            let public = own.map(|request| request.public_arguments());
            call.brief = start(public.as_deref().unwrap_or(arguments), BRIEF_BYTES).into_owned();
        });
        self.open.insert(id, open);
    }

    /// Takes back a call whose reply was voided.
    pub(super) fn voided(&mut self, id: CallId) {
        self.open.remove(&id);
    }

    pub(super) fn advance(&mut self, id: CallId, gate: Gate, edit: &Option<OneOrMany<FileEdit>>) {
        if let Some(open) = self.open.get_mut(&id) {
            (open.gate, open.edit) = (gate, edit.clone());
        }
    }

    pub(super) fn asked(&mut self, entry: &Entry, question: &Question) {
        if let Some(open) = self.open.get_mut(&question.call_id) {
            let (question, turn_id, agent_id) = (question.clone(), entry.by.turn, entry.by.agent);
            open.question = Some(Box::new(PendingQuestion { question, turn_id, agent_id, asked_at: entry.at }));
        }
    }

    pub(super) fn answered(&mut self, answer: &Answer) {
        let is_asked = |gate: &Gate| matches!(gate, Gate::Asked { request_id, .. } if *request_id == answer.request_id);
        let Some(open) = self.open.values_mut().find(|open| is_asked(&open.gate)) else { return };
        let feedback = answer.feedback.as_deref().unwrap_or_default();
        open.gate = match (answer.approved, answer.by_client) {
            (true, _) => Gate::Approved,
            (false, true) => Gate::Denied(format!("Not run: the user denied this call. {feedback}").trim_end().into()),
            (false, false) => Gate::Denied(format!("Not run: it needed approval. {feedback}")),
        };
    }

    pub(super) fn started(&mut self, id: CallId, kind: ToolKind) {
        self.update(id, |call| (call.state, call.kind) = (CallState::Started, Some(kind)));
        self.has_run_a_command |= kind == ToolKind::Exec;
    }

    pub(super) fn settled(&mut self, id: CallId, at: EventId, result: &CallResult) {
        self.open.remove(&id);
        let Some(call) = self.all.get_mut(&id) else { return };
        if let Some(StateUpdate::Answered(digest)) = &result.update {
            call.answer = Some(digest.clone());
        }
        call.is_settled_by_restart = result.update == Some(StateUpdate::SettledByRestart);
        if call.kind == Some(ToolKind::Exec) && result.outcome != Outcome::Running {
            let of_task = result.data.as_ref().and_then(|task| Reach::deserialize(task.get("reach")?).ok());
            // A stop has the task that it stopped, whose connections may all have come earlier.
            call.reach = of_task.filter(|&reach| call.is_command() || reach == Reach::Workspace).unwrap_or_default();
        }
        match result.outcome {
            // A `subagent` call stands or falls with its child's ending, which may already be in.
            _ if call.child.is_some() => {}
            Outcome::Running => {
                call.in_background = true;
                self.running.insert(id);
            }
            Outcome::Completed => (call.state, call.outcome_at) = (CallState::Completed, Some(at)),
            Outcome::Unknown => (call.state, call.outcome_at) = (CallState::Unknown, Some(at)),
            Outcome::NotRun => {}
        }
    }

    pub(super) fn task_ended(&mut self, at: EventId, task: &Task) {
        let id = CallId(task.task_id.0);
        let state = if task.status == TaskStatus::Exited { CallState::Completed } else { CallState::Unknown };
        self.running.remove(&id);
        self.update(id, |call| (call.state, call.outcome_at, call.reach) = (state, Some(at), task.reach));
    }

    pub(super) fn update(&mut self, id: CallId, change: impl FnOnce(&mut Call)) {
        self.all.get_mut(&id).map(change);
    }
}
