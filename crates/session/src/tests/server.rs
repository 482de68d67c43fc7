//! A server in miniature. Like the real one, it knows where a turn stands only from `State::next_step`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use candor_protocol::{
    AgentId, Approval, ApprovalScope, CallId, ContinueReason, OnRestart, Outcome, Question, SessionOptions, Task,
    TaskId, TaskStatus, Timestamp, ToolCall, TurnId, stored::FileEdit,
};
use fastrand::Rng;

use super::script::{CHILD_TIMEOUT_SECONDS, CLIENT_TOOL, MAX_ATTEMPTS, Script, kind_of};
use crate::{
    State,
    ending::{Cancel, Cause, Ending, Interruption},
    record::{Answer, Attempt, AttemptOutcome, Author, CallResult, Entry, Prompt, Record},
    state::{Closing, Gate, Item, Situation, Step, Takeover},
};

/// No script comes near this many moves.
const MAX_MOVES: usize = 5000;

/// What outlives a server, besides its journal.
#[derive(Debug, Clone, Default)]
pub struct World {
    /// The label of each call that took effect, once for each time.
    pub effects: Vec<String>,
    /// Each file's version. A call writes the file that its label names.
    pub files: BTreeMap<String, String>,
}

pub struct Server {
    pub state: State,
    pub journal: Vec<Entry>,
    pub world: World,
    /// The world as each record was written.
    pub worlds: Vec<World>,
    pub options: SessionOptions,
    script: Script,
    now: Timestamp,
    scheduler: Rng,
    /// The agents whose model is streaming, and the calls that are running. A crash loses both.
    streaming: BTreeSet<AgentId>,
    in_flight: BTreeSet<CallId>,
}

impl Server {
    /// A session whose first turn has just begun.
    pub fn new(script: Script) -> Self {
        let mut server = Self::load(script, &[], World::default());
        server.append(Author::root(TurnId(1)), Record::Began(prompt()));
        server
    }

    /// A new server that finds this journal, as it is stored, and takes it over.
    pub fn restart(script: Script, journal: &[Entry], world: World, reason: ContinueReason) -> Self {
        let mut server = Self::load(script, journal, world);
        let version = |edit: &FileEdit| server.world.files.get(&edit.path).cloned();
        let versions = server.state.started_edits().map(|edit| (edit.path.clone(), version(edit))).collect();
        let cause = Cause::Interrupted(Interruption::Crash);
        let closing = Closing::new(Ending::failed(cause.clone(), server.state.origin(AgentId::ROOT)), false);
        for (by, record) in server.state.take_over(&server.options, &Takeover { reason, cause, versions }) {
            server.append(by, record);
        }
        let goes_on = server.state.goes_on();
        let runs_on = |id: &CallId| script.has_runner && (goes_on || !server.state.is_current(*id));
        let closing =
            Closing { kept: server.state.calls.running().map(|(id, _)| id).filter(runs_on).collect(), ..closing };
        server.append_all(
            |state| if goes_on { state.close_lost_command(&closing) } else { state.close_orphan(&closing) },
        );
        server
    }

    fn load(script: Script, journal: &[Entry], world: World) -> Self {
        let mut state = State::default();
        journal.iter().for_each(|entry| state.apply(&Entry::decode(entry.id, &entry.encode().unwrap()).unwrap()));
        let (now, scheduler) = (state.head_at, Rng::with_seed(script.seed + journal.len() as u64));
        let (journal, options, (worlds, streaming, in_flight)) =
            (journal.to_vec(), script.options(), Default::default());
        Self { state, journal, world, worlds, options, script, now, scheduler, streaming, in_flight }
    }

    /// Runs until every turn and task has ended.
    pub fn run(mut self) -> Self {
        let moves = (0..MAX_MOVES).take_while(|_| self.make_a_move()).count();
        assert!(moves < MAX_MOVES && !self.state.is_busy(), "{:?} is stuck: {:#?}", self.script, self.journal);
        self
    }

    /// False if nothing is left to do.
    pub fn make_a_move(&mut self) -> bool {
        let Some(turn) = self.state.turns.running_id() else { return self.end_a_task() || self.begin_queued_turn() };
        let mut agents: Vec<_> =
            [AgentId::ROOT].into_iter().chain(self.state.running_children().map(|(id, _)| id)).collect();
        for &agent in &agents {
            if let Step::End(ending) = self.next_step(agent) {
                self.end(Author { turn: Some(turn), agent }, ending);
                return true;
            }
        }
        if self.script.is_interleaved {
            self.scheduler.shuffle(&mut agents)
        } else {
            agents.reverse()
        }
        self.interject(turn)
            || agents.iter().any(|&agent| self.work(Author { turn: Some(turn), agent }))
            || self.end_a_task()
            || self.let_time_pass(&agents)
    }

    fn next_step(&self, agent: AgentId) -> Step {
        let own = self.in_flight.iter().copied().filter(|&id| self.state.calls.get(id).unwrap().by.agent == agent);
        self.state.next_step(agent, Situation { options: &self.options, now: self.now, in_flight: &own.collect() })
    }

    fn work(&mut self, by: Author) -> bool {
        if self.streaming.remove(&by.agent) {
            self.finish_reply(by);
            return true;
        }
        match self.next_step(by.agent) {
            Step::AskModel { nudge, .. } => {
                self.append(by, Record::Asked { gauge: Default::default(), nudge });
                self.append(by, Record::Text("Some words.".into()));
                self.streaming.insert(by.agent);
            }
            Step::RunCalls(ids) => ids.into_iter().for_each(|id| self.admit(by, id)),
            Step::Append(record) => self.append(by, *record),
            Step::End(_) => unreachable!("endings come first"),
            Step::Wait(_) => {
                let open: Vec<_> =
                    self.state.calls.open().filter(|(_, call)| call.by == by).map(|(id, _)| id).collect();
                return open.into_iter().any(|id| self.finish_call(by, id) || self.answer(by, id));
            }
        }
        true
    }

    fn finish_reply(&mut self, by: Author) {
        let agent = self.state.agent(by.agent);
        let goal = match agent.conversation.requests.first().map(|request| &**request) {
            Some(Item::User { text, .. }) if !by.agent.is_root() => text.as_str(),
            _ => "root",
        };
        let (reply, faults) = (self.script.reply(goal, self.replies(by.agent)), agent.progress.faults);
        if faults.transient < reply.faults {
            self.attempt(by, AttemptOutcome::Faulted);
            return match faults.attempt() {
                MAX_ATTEMPTS => self.end(by, Ending::failed(Cause::ContextOverflow, self.state.origin(by.agent))),
                attempt => self.append(by, Record::retrying(attempt, 7, "overloaded", 0)),
            };
        }
        let first = self.state.next_id();
        for &(name, _) in &reply.calls {
            self.append(by, Record::CallOpened { name: name.into(), kind: Some(kind_of(name)), idempotency: None });
        }
        let (stop, calls, output) = (reply.stop, reply.calls.len(), reply.output);
        self.attempt(by, AttemptOutcome::Replied { native: None, guess: 0, stop, calls, output });
        for ((name, arguments), id) in reply.calls.into_iter().zip(first..) {
            let (call, name, (native_id, cut, in_order)) = (CallId(id), name.to_owned(), Default::default());
            self.append(by, Record::CallMade { call, name, arguments, native_id, cut, in_order });
        }
    }

    /// The gate.
    fn admit(&mut self, by: Author, id: CallId) {
        let (name, label) = self.name_and_label(id);
        let gate = self.state.calls.get_open(id).unwrap().gate.clone();
        if gate == Gate::New && self.script.one_in(3, (&label, "asks")) {
            let tool_call = ToolCall { call_id: id, tool_name: name, arguments: label.into() };
            let (request_id, timeout_seconds) = (id.to_string(), self.options.approval_timeout_seconds);
            let approval = Box::new(Approval { request_id, tool_call, timeout_seconds, preview: None, covers: None });
            return self.append(by, Record::ApprovalAsked { approval, grant: None, edit: None });
        }
        if !matches!(gate, Gate::Started(_)) {
            let change = FileEdit { path: label.clone(), before: None, after: Some("written".into()) };
            let (kind, edit) = (kind_of(&name), (name == "file_write").then(|| vec![change].into()));
            self.append(by, Record::Started { call: id, name: name.clone(), kind, before: None, edit });
        }
        if name == "subagent" {
            let (background, timeout_seconds) = (self.script.one_in(2, &label), Some(CHILD_TIMEOUT_SECONDS));
            let began = Record::ChildBegan { call: id, goal: label, background, resumed_from: None, timeout_seconds };
            self.append(Author { agent: AgentId(self.state.next_id()), ..by }, began);
        } else if name == "ask_user" {
            let timeout_seconds = self.options.approval_timeout_seconds;
            let question = Question { call_id: id, question: label, options: Vec::new(), timeout_seconds };
            self.append(by, Record::QuestionAsked(Box::new(question)));
        } else if name != CLIENT_TOOL {
            self.in_flight.insert(id);
        }
    }

    fn finish_call(&mut self, by: Author, id: CallId) -> bool {
        if !self.in_flight.remove(&id) {
            return false;
        }
        let (name, label) = self.name_and_label(id);
        if self.state.calls.is_check(id) {
            let fails = self.script.one_in(3, (&label, self.replies(by.agent)));
            self.settle(by, id, CallResult::new(Outcome::Completed, fails, "A verdict."));
            return true;
        }
        if name == "file_write" {
            self.world.files.insert(label.clone(), "written".into());
        }
        self.world.effects.extend((name != "file_read").then(|| label.clone()));
        let outcome =
            if name == "bash_run" && self.script.one_in(4, &label) { Outcome::Running } else { Outcome::Completed };
        let is_error = outcome == Outcome::Completed && self.script.one_in(3, (&label, "fails"));
        self.settle(by, id, CallResult::new(outcome, is_error, "A result."));
        true
    }

    /// A person or a client answers, unless they never will.
    fn answer(&mut self, by: Author, id: CallId) -> bool {
        let (name, label) = self.name_and_label(id);
        match self.state.calls.get_open(id).unwrap().gate.clone() {
            Gate::Asked { request_id, .. } if !self.script.one_in(4, (&label, "is away")) => {
                let (approved, scope) = (!self.script.one_in(4, (&label, "denies")), ApprovalScope::Once);
                let answer = Answer { request_id, approved, feedback: None, scope, by_client: true };
                self.append(by, Record::ApprovalAnswered(answer));
            }
            Gate::Started(_) if name == CLIENT_TOOL && !self.script.one_in(3, (&label, "is gone")) => {
                self.settle(by, id, CallResult::done("Opened."));
            }
            Gate::Started(_) if name == "ask_user" && !self.script.one_in(3, (&label, "is away")) => {
                self.settle(by, id, CallResult::done("An answer."));
            }
            _ => return false,
        }
        true
    }

    /// The client steers, queues a prompt or cancels, each at most once, and only in the first turn.
    fn interject(&mut self, turn: TurnId) -> bool {
        let (plan, replies) = (self.script.interjections(), self.replies(AgentId::ROOT));
        let is_due = |at: Option<usize>| turn == TurnId(1) && at.is_some_and(|at| replies >= at);
        let never = |is_it: fn(&Record) -> bool| !self.journal.iter().any(|entry| is_it(&entry.record));
        if is_due(plan.steer) && never(|record| matches!(record, Record::Steered(_))) {
            self.append(Author::root(turn), Record::Steered(prompt()));
        } else if is_due(plan.queue) && never(|record| matches!(record, Record::Queued { .. })) {
            self.append(
                Author::root(TurnId(self.state.next_id())),
                Record::Queued { prompt: prompt(), interrupts: false },
            );
        } else if is_due(plan.cancel) {
            let origin = self.state.origin(AgentId::ROOT);
            self.end(Author::root(turn), Ending::failed(Cause::Cancelled(Cancel::ByClient), origin));
        } else {
            return false;
        }
        true
    }

    fn end(&mut self, by: Author, ending: Ending) {
        let by = if ending.reaches_root() { Author { agent: AgentId::ROOT, ..by } } else { by };
        if let (Ending::Failed(cause, origin), true) = (ending.clone(), by.agent.is_root()) {
            self.append(by, Record::Stopping { cause, origin });
        }
        let closing = Closing::new(ending, false);
        self.append_all(|state| state.close_run(by, &closing).or_else(|| state.close_doomed(false)));
        self.in_flight.retain(|&id| self.state.calls.is_open(id));
        self.streaming.retain(|&agent| !by.agent.is_root() && !self.state.is_under(agent, by.agent));
    }

    fn end_a_task(&mut self) -> bool {
        let Some((id, by)) = self.state.calls.running().map(|(id, call)| (id, call.by)).next() else { return false };
        let task = Task { task_id: TaskId(id.0), status: TaskStatus::Exited, ..Task::default() };
        self.append(by, Record::TaskEnded(Box::new(task)));
        true
    }

    fn begin_queued_turn(&mut self) -> bool {
        let Some(id) = self.state.turns.queue.front().map(|next| next.id) else { return false };
        self.append(Author::root(id), Record::Began(prompt()));
        true
    }

    /// Every agent only waits, so the turn could be parked: it must say so, and name the first deadline.
    fn let_time_pass(&mut self, agents: &[AgentId]) -> bool {
        let deadline = |&agent: &AgentId| if let Step::Wait(until) = self.next_step(agent) { until } else { None };
        let first = agents.iter().filter_map(deadline).min();
        assert_eq!(self.state.waits_until(&self.options, self.now), first);
        self.now = first.unwrap_or(self.now);
        first.is_some()
    }

    fn replies(&self, agent: AgentId) -> usize {
        self.state.agent(agent).conversation.items.iter().filter(|item| matches!(***item, Item::Assistant(_))).count()
    }

    fn name_and_label(&self, id: CallId) -> (String, String) {
        let call = self.state.calls.get(id).unwrap();
        (call.name.clone(), call.brief.clone())
    }

    fn attempt(&mut self, by: Author, outcome: AttemptOutcome) {
        let (gauge, usage, unreported, cost) = Default::default();
        self.append(by, Record::Attempted(Box::new(Attempt { gauge, usage, unreported, cost, outcome })));
    }

    fn settle(&mut self, by: Author, id: CallId, result: CallResult) {
        self.append(by, self.state.calls.get(id).unwrap().settled(id, result));
    }

    fn append_all(&mut self, next: impl Fn(&State) -> Option<(Author, Record)>) {
        while let Some((by, record)) = next(&self.state) {
            self.append(by, record);
        }
    }

    fn append(&mut self, by: Author, record: Record) {
        let entry = Entry { id: self.state.next_id(), at: self.now, by, record };
        self.state.apply(&entry);
        self.journal.push(entry);
        self.worlds.push(self.world.clone());
    }
}

fn prompt() -> Arc<Prompt> {
    Arc::new(Prompt { text: "Go.".into(), on_restart: OnRestart::Continue, ..Prompt::default() })
}
