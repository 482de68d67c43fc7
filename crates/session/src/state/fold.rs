//! What each record does to the state.

use std::time::Duration;

use candor_protocol::{
    AgentId, CallId, CallState, CheckpointId, ContinueReason, Stage, Task, TaskStatus, ToolKind, TurnId,
};

use super::{
    Agent, Checkpoint, Conversation, Exchange, FileSpan, Gate, OpenCall, Report, RunProgress, State, agents::ChildRun,
    conversation::Urgency, notices,
};
use crate::{
    ending::Ending,
    record::{Attempt, AttemptOutcome, CallResult, Ended, Entry, Prompt, Record, StateUpdate, StopReason, Verdict},
};

/// How many ended children keep their conversations, and so can be resumed.
const MAX_RESUMABLE_CHILDREN: usize = 64;
/// How many looks at files an agent is known to have had. Forgetting one only costs another read.
const MAX_FILES_SEEN: usize = 1024;

impl State {
    /// Folds in the next record, or more text for the last one.
    pub fn apply(&mut self, entry: &Entry) {
        (self.head, self.head_at) = (entry.id, entry.at);
        let (at, agent, turn) = (entry.id, entry.by.agent, entry.by.turn.unwrap_or_default());
        self.note_for_waking(entry);
        match &entry.record {
            Record::Queued { prompt, interrupts } => {
                self.turns.admit(turn, entry, prompt);
                self.turns.queued(turn, prompt, *interrupts);
            }
            Record::Began(prompt) => {
                self.turns.admit(turn, entry, prompt);
                self.turns.began(turn, entry, prompt);
                self.learnt.values_mut().for_each(|learnt| learnt.affordable_output = None);
                self.turns.warnings.clear();
                (self.root.stage, self.root.progress) = (Stage::LoadState, RunProgress::default());
                self.prompted(entry, prompt, false);
            }
            Record::Withdrawn(_) => self.turns.withdrawn(turn, entry),
            Record::Steered(prompt) => {
                self.turns.admit(turn, entry, prompt);
                self.prompted(entry, prompt, true);
            }
            Record::Continued { reason } => {
                self.turns.crashes += u32::from(*reason == ContinueReason::Crash);
                if std::mem::take(&mut self.has_daemons) {
                    self.root.conversation.notify(at, notices::PROCESSES_ENDED, Urgency::Later);
                }
            }
            Record::Stopping { cause, origin } => {
                let ending = Some(Ending::Failed(cause.clone(), origin.clone()));
                match &mut self.agent_mut(agent).run {
                    Some(child) => child.stopping = ending,
                    None => self.turns.stopping = ending,
                }
            }
            Record::ChildBegan { call, goal, background, timeout_seconds, .. } => {
                self.child_began(entry, *call, goal, *background, timeout_seconds.map(Duration::from_secs));
            }
            Record::Asked { nudge, .. } => {
                self.advance(entry, Stage::RunModel);
                if let Some(nudge) = nudge {
                    self.conversation(agent).notify(at, nudge, Urgency::Later);
                }
                self.conversation(agent).deliver();
            }
            Record::Text(text) => self.wrote(entry).draft().text.push_str(text),
            Record::Thinking(text) => self.wrote(entry).draft().thinking.push_str(text),
            Record::CallOpened { name, kind, .. } => self.calls.opened(CallId(at), entry.by, name, *kind),
            Record::Attempted(attempt) => self.attempted(entry, attempt),
            Record::CheckOpened { when, place } => self.check_opened(entry, *when, *place),
            Record::CallMade { call, arguments, .. } if self.calls.is_check(*call) => {
                self.advance(entry, Stage::RunTools);
                self.check_made(agent, *call, arguments);
            }
            Record::CallMade { call, name, arguments, native_id, cut, in_order } => {
                self.calls.made(*call, arguments, OpenCall { cut: *cut, in_order: *in_order, ..OpenCall::default() });
                if entry.by.turn.is_some() {
                    self.advance(entry, Stage::RunTools);
                    self.conversation(agent).add_call(Exchange {
                        id: *call,
                        native_id: native_id.clone(),
                        name: name.clone(),
                        arguments: arguments.clone(),
                        result: String::new(),
                        is_error: true,
                        images: Vec::new(),
                    });
                }
            }
            Record::Retrying { learnt, recount, .. } => {
                self.void_reply(agent);
                let conversation = self.conversation(agent);
                conversation.calibration = recount.or(conversation.calibration);
                match learnt {
                    Some(tried) if tried.trial.is_some() => self.agent_mut(agent).progress.on_trial = learnt.clone(),
                    _ => self.learnt.extend(learnt.iter().map(|learnt| (learnt.model.clone(), (**learnt).clone()))),
                }
            }
            Record::Switched { model, .. } => {
                self.turns.switched_to = Some(model.clone());
                self.children.values_mut().chain([&mut self.root]).for_each(|agent| agent.progress.switched(entry.at));
            }
            Record::Trimmed { trim, left_out, .. } => {
                if self.compacts_without_refused(&self.root.conversation) {
                    self.root.withhold_refused(&self.calls);
                }
                self.conversation(agent).trim(trim);
                if left_out.tool_results + left_out.messages > 0 {
                    // A file that it read may be among what is gone, and must not be overwritten from memory.
                    self.agent_mut(agent).files_seen.clear();
                }
            }
            Record::Warned(warning) => drop(self.turns.warnings.insert(warning.clone())),
            Record::HookSaid(text) => self.conversation(agent).notify(at, text, Urgency::Later),
            Record::ApprovalAsked { approval, grant, edit } => {
                self.approvals.asked(entry, approval, grant.clone());
                let deadline = entry.at.plus(Duration::from_secs(approval.timeout_seconds));
                let gate = Gate::Asked { request_id: approval.request_id.clone(), deadline };
                self.calls.advance(approval.tool_call.call_id, gate, edit);
            }
            Record::ApprovalAnswered(answer) => {
                self.approvals.answered(answer);
                self.calls.answered(answer);
                // A denial's feedback is in the call's result.
                if let Some(feedback) =
                    answer.feedback.as_deref().filter(|text| answer.approved && !text.trim().is_empty())
                {
                    self.conversation(agent).notify(at, &notices::approved_with(feedback), Urgency::Later);
                }
            }
            Record::Started { call, kind, before, edit, .. } => {
                self.calls.advance(*call, Gate::Started(entry.at), edit);
                self.calls.started(*call, *kind);
                if *kind != ToolKind::Read && !self.touched_files {
                    (self.touched_files, self.baseline) = (true, before.clone());
                }
                if let Some(turn) = self.turns.of(entry).filter(|turn| *kind != ToolKind::Read && !turn.touched_files) {
                    (turn.touched_files, turn.before) = (true, before.clone());
                }
            }
            Record::QuestionAsked(question) => self.calls.asked(entry, question),
            Record::Claimed { call } => self.calls.update(*call, |call| call.claimed = true),
            Record::Output { call, text, .. } => self.calls.update(*call, |call| call.output_bytes += text.len()),
            Record::Settled { call, result, .. } => self.settled(entry, *call, result),
            Record::TaskEnded(task) => self.task_ended(entry, task),
            Record::Ended(ended) if agent.is_root() => self.turn_ended(entry, turn, ended),
            Record::Ended(ended) => self.child_ended(entry, ended),
            Record::Checkpointed { label, files, .. } => {
                let (conversation, history) = (self.root.conversation.clone(), self.turns.history.clone());
                let checkpoint =
                    Checkpoint { at: entry.at, label: label.clone(), files: files.clone(), conversation, history };
                self.checkpoints.insert(CheckpointId(at), checkpoint);
            }
            Record::Restored { checkpoint, files, not_undone, .. } => {
                self.begin_file_work(at, files);
                let not_undone = not_undone.iter().filter(|call| !self.calls.is_quiet(call.call_id)).count();
                self.restored(entry, *checkpoint, &notices::restored(files.is_some(), not_undone));
            }
            Record::Reverted { files, .. } => {
                self.begin_file_work(at, files);
                if let Some(turn) = self.turns.of(entry).filter(|_| files.is_some()) {
                    self.root.conversation.notify(at, &notices::reverted(&turn.brief), Urgency::Later);
                }
            }
            Record::RevertUndone { revert, files, conversation, .. } => {
                self.revert_undone(entry, *revert, files, *conversation);
            }
            Record::FileSaved { path } => drop(self.writes.saved.insert(at, path.clone())),
            Record::FilesRestored { .. } => self.file_work = None,
            // Any change of options between turns is also the way to have a model's limits learnt afresh.
            Record::Updated { .. } if self.turns.running.is_some() => {}
            Record::Updated { .. } => (self.learnt, self.root.conversation.calibration) = Default::default(),
            Record::Forked { .. } => self.turns.forget_request_keys(),
            Record::Closed => self.closed = true,
        }
        self.requests.apply(entry);
        self.note_for_checks(entry);
        self.agent_mut(agent).progress.apply(entry);
    }

    /// Forgets what a failed attempt streamed, or a reply that the journal holds only in part.
    fn void_reply(&mut self, agent: AgentId) {
        self.conversation(agent).void_draft();
        if self.agent(agent).progress.has_partial_reply()
            && let Some(reply) = self.conversation(agent).items.pop()
        {
            reply.calls().iter().for_each(|call| self.calls.voided(call.id));
        }
    }

    fn conversation(&mut self, agent: AgentId) -> &mut Conversation {
        &mut self.agent_mut(agent).conversation
    }

    fn advance(&mut self, entry: &Entry, stage: Stage) {
        self.agent_mut(entry.by.agent).stage = stage;
        if let Some(turn) = self.turns.of(entry) {
            turn.active_at = entry.at;
        }
    }

    fn wrote(&mut self, entry: &Entry) -> &mut Conversation {
        if let Some(turn) = self.turns.of(entry) {
            turn.wrote = true;
        }
        self.agent_mut(entry.by.agent).wrote = true;
        self.conversation(entry.by.agent)
    }

    fn prompted(&mut self, entry: &Entry, prompt: &Prompt, steers: bool) {
        if !steers && prompt.resumed_from.is_none() {
            self.root.withhold_refused(&self.calls);
        }
        match prompt.resumed_from {
            Some(_) => self.root.conversation.notify(entry.id, notices::RESUME, Urgency::NeedsReply),
            None if prompt.woken_by.is_some() => {
                self.root.conversation.notify(entry.id, notices::WOKEN, Urgency::NeedsReply);
            }
            None => self.root.conversation.request(entry.id, notices::prompt(prompt), prompt.images.clone(), steers),
        }
    }

    fn attempted(&mut self, entry: &Entry, attempt: &Attempt) {
        self.turns.spent.charge(attempt);
        if let Some(turn) = self.turns.of(entry) {
            turn.spent.charge(attempt);
        }
        self.each_run_above(entry.by.agent, |run| run.usage += attempt.usage);
        self.conversation(entry.by.agent).refusals.note_request(&attempt.gauge.model);
        if let AttemptOutcome::Replied { native, guess, stop, .. } = &attempt.outcome {
            self.turns.crashes = 0;
            let tried = self.agent_mut(entry.by.agent).progress.on_trial.take();
            let proven = tried.filter(|tried| tried.model == attempt.gauge.model).map(|tried| tried.proven());
            self.learnt.extend(proven.map(|proven| (proven.model.clone(), proven)));
            let conversation = self.conversation(entry.by.agent);
            conversation.accept_draft(entry.id, native.clone(), *stop == StopReason::Refusal);
            conversation.calibration = Some((attempt.usage.input_tokens, *guess));
        }
    }

    /// Visits the run of `agent` and of each of its ancestors, the root left out.
    fn each_run_above(&mut self, mut agent: AgentId, visit: impl Fn(&mut ChildRun)) {
        while let Some(child) = self.children.get_mut(&agent) {
            child.run.as_mut().map(&visit);
            agent = child.parent;
        }
    }

    fn settled(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        self.calls.settled(call, entry.id, result);
        if self.calls.get(call).is_some_and(|call| call.is_command() && !call.in_background) {
            self.has_daemons = result.left_processes;
        }
        let is_edit = self.calls.get(call).is_some_and(|call| call.kind == Some(ToolKind::Write));
        if let Some(data) = result.data.as_ref().filter(|_| is_edit) {
            self.writes.note_edit(entry.id, data);
        }
        let Some(turn) = self.turns.of(entry) else { return };
        if result.update == Some(StateUpdate::Denied) {
            turn.denied_calls += 1;
            self.each_run_above(entry.by.agent, |run| run.denied_calls += 1);
        }
        self.turns.crashes = 0;
        if self.calls.is_check(call) {
            return self.check_settled(entry, call, result);
        }
        if self.calls.get(call).is_some_and(|call| matches!(&*call.name, "task_output" | "task_stop"))
            && let Some(child) = Report::child_in(result)
        {
            self.conversation(entry.by.agent).withdraw_report(child);
        }
        let was_last = self.calls.open().all(|(_, call)| call.by != entry.by);
        let Agent { conversation, progress, files_seen, .. } = self.agent_mut(entry.by.agent);
        conversation.settle(entry.id, call, result);
        let read_by = (!is_edit).then_some(call);
        files_seen.extend(result.seen.as_deref().unwrap_or_default().iter().map(|file| (file.clone(), read_by)));
        files_seen.drain(..files_seen.len().saturating_sub(MAX_FILES_SEEN));
        if was_last {
            progress.repeats.extend(conversation.latest_calls());
        }
    }

    fn task_ended(&mut self, entry: &Entry, task: &Task) {
        self.calls.task_ended(entry.id, task);
        let Some(call) = self.calls.get(CallId(task.task_id.0)).filter(|call| !call.is_quiet) else { return };
        let notice = notices::task_ended(task, call);
        let reader = if self.agent(entry.by.agent).run.is_some() { entry.by.agent } else { AgentId::ROOT };
        let has_failed = call.by.turn.is_some() && !task.succeeded() && task.status != TaskStatus::Stopped;
        let urgency = if has_failed { Urgency::TaskFailed(task.task_id) } else { Urgency::TaskNews(task.task_id) };
        self.conversation(reader).notify(entry.id, &notice, urgency);
    }

    fn turn_ended(&mut self, entry: &Entry, id: TurnId, ended: &Ended) {
        let ran = self.turns.running_id() == Some(id);
        self.turns.ended(id, entry, ended);
        if let Some(turn) = self.turns.all.get(&id).filter(|_| ran) {
            match turn.before.clone().zip(turn.after.clone()) {
                Some((from, to)) if from != to => {
                    let turn = turn.began.map(|(_, began)| (began, entry.at));
                    self.file_history.push(FileSpan { id: entry.id, from, to, turn });
                }
                None if turn.touched_files => self.unfollowed_at = Some(entry.id),
                _ => {}
            }
            self.explain(entry, CallId(turn.effects_from), ended);
        }
    }

    /// Leaves word of how a run ended, and of the calls that it left in doubt, for its model's next request.
    fn explain(&mut self, entry: &Entry, since: CallId, ended: &Ended) {
        let agent = entry.by.agent;
        self.conversation(agent).note_ending(ended);
        let cause = match &ended.verdict {
            Verdict::Completed { .. } => return,
            Verdict::Blocked { reason, .. } => notices::blocked(*reason).map(str::to_owned),
            Verdict::Failed(failure) => Some(notices::failed(failure)),
        };
        let in_doubt = self.calls.in_doubt(since..).filter(|(_, call)| self.is_under(call.by.agent, agent));
        let doubts = notices::doubts(in_doubt, &self.agent(agent).conversation);
        let notice = cause.into_iter().chain(doubts).collect::<Vec<_>>().join("\n");
        self.conversation(agent).salvage_draft(entry.id, ended.refused.is_some());
        if !notice.is_empty() {
            self.conversation(agent).notify(entry.id, &notice, Urgency::Later);
        }
    }

    fn child_began(&mut self, entry: &Entry, call: CallId, goal: &str, background: bool, timeout: Option<Duration>) {
        let id = entry.by.agent;
        let parent = self.calls.get(call).map(|call| call.by.agent).filter(|parent| *parent < id).unwrap_or_default();
        self.calls.update(call, |call| call.child = Some(id));
        self.turns.children_begun += 1;
        let child = self.children.entry(id).or_insert_with(|| Agent { parent, ..Agent::default() });
        child.withhold_refused(&self.calls);
        child.conversation.request(entry.id, goal.to_owned(), Vec::new(), child.last_turn.is_some());
        child.run = Some(ChildRun {
            call,
            background,
            began: (entry.id, entry.at),
            deadline: timeout.map(|timeout| entry.at.plus(timeout)),
            usage: Default::default(),
            denied_calls: 0,
            stopping: None,
        });
        (child.stage, child.report, child.last_turn) = (Stage::LoadState, None, entry.by.turn);
    }

    fn child_ended(&mut self, entry: &Entry, ended: &Ended) {
        let id = entry.by.agent;
        let Some(run) = self.agent_mut(id).run.take() else { return };
        self.calls.update(run.call, |call| call.state = CallState::Completed);
        self.explain(entry, CallId(run.began.0), ended);
        let report = Report::new(id, self.agent(id), run.began.0, &ended.verdict, &self.calls);
        let (parent, task_news) = (self.agent(id).parent, self.conversation(id).take_task_news());
        self.conversation(parent).receive(task_news);
        if run.background {
            self.conversation(parent).notify(entry.id, &report.text(), Urgency::Report(id));
        }
        let child = self.agent_mut(id);
        (child.report, child.progress, child.files_seen) = (Some(report), RunProgress::default(), Default::default());
        let resumable = self.children.iter_mut().rev().filter(|(_, child)| child.run.is_none() && !child.retired);
        for (_, old) in resumable.filter(|(_, child)| child.last_turn != entry.by.turn).skip(MAX_RESUMABLE_CHILDREN) {
            (old.retired, old.conversation, old.report) = (true, Conversation::default(), None);
        }
    }
}
