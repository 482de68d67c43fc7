//! The one way to end a run: close all that it opened, innermost first, then fold its effects.
//!
//! A live turn and crash recovery both come here. Each step is worked out from the state alone, so a journal that is
//! cut in the middle of a closing is closed like any other.

use candor_protocol::{
    AgentId, CallId, Effects, EffectsState, Origin, Outcome, Retry, Stage, Task, TaskId, TaskStatus, Timestamp, TurnId,
    stored::SnapshotId, task_text::describe,
};

use super::{Call, State};
use crate::{
    ending::{Cancel, Cause, Ending},
    record::{Answer, Author, CallResult, Ended, Record, Verdict},
};

/// What the journal cannot know of itself.
#[derive(Debug, Clone)]
pub struct Closing {
    pub ending: Ending,
    pub still_running: bool,
    /// The workspace as the turn leaves it.
    pub after: Option<SnapshotId>,
    /// What is known of commands that the server lost sight of. A runner may know how one ended.
    pub lost: Vec<Task>,
    /// Background tasks that run on, on a runner.
    pub kept: Vec<CallId>,
    /// False if more may have happened than the journal holds, as after a restore from a backup.
    pub is_vouched: bool,
}

type NextRecord = Option<(Author, Record)>;

impl Closing {
    pub fn new(ending: Ending, still_running: bool) -> Self {
        Self { ending, still_running, after: None, lost: Vec::new(), kept: Vec::new(), is_vouched: true }
    }

    fn lost_task(&self, call: CallId) -> Task {
        let task_id = TaskId(call.0);
        let logged = self.lost.iter().find(|task| task.task_id == task_id);
        let task = logged.cloned().unwrap_or(Task { task_id, ..Task::default() });
        Task { reach: if self.is_vouched { task.reach } else { task.reach.unvouched() }, ..task }
    }
}

impl State {
    /// The next record that closes the run of `by`, or nothing once it has ended.
    pub fn close_run(&self, by: Author, closing: &Closing) -> NextRecord {
        let turn = by.turn.filter(|_| by.turn == self.turns.running_id())?;
        if !by.agent.is_root() && self.agent(by.agent).run.is_none() {
            return None;
        }
        if let Some(pending) = self.approvals.pending().find(|pending| pending.agent_id == by.agent) {
            let answer = Answer::lapsed(pending.approval.request_id.clone(), "The turn ended before an answer came.");
            return Some((by, Record::ApprovalAnswered(answer)));
        }
        if let Some((child, _)) = self.running_children().find(|(_, child)| child.parent == by.agent) {
            let ending = closing.ending.for_child(self.origin(child));
            return self.close_run(Author { agent: child, ..by }, &Closing { ending, after: None, ..closing.clone() });
        }
        if let Some((id, call)) = self.calls.open().find(|(_, call)| call.by == by) {
            return Some(self.close_call(id, call, closing));
        }
        Some((by, Record::Ended(Box::new(self.ended(turn, by.agent, closing)))))
    }

    /// The next record that closes a session whose server is gone, its turn included, or nothing once all is closed.
    pub fn close_orphan(&self, closing: &Closing) -> NextRecord {
        let turn = || {
            let ending = self.turns.stopping.as_ref().unwrap_or(&closing.ending).clone();
            self.close_run(Author::root(self.turns.running_id()?), &Closing { ending, ..closing.clone() })
        };
        self.close_lost_command(closing).or_else(turn).or_else(|| self.close_doomed(closing.still_running))
    }

    /// The next record that closes a background task, or a client's command, whose server is gone.
    pub fn close_lost_command(&self, closing: &Closing) -> NextRecord {
        let task = || {
            let (id, call) = self.calls.running().find(|(id, _)| !closing.kept.contains(id))?;
            Some((call.by, Record::TaskEnded(Box::new(Task { tty: call.has_tty, ..closing.lost_task(id) }))))
        };
        let clients_command = || {
            let (id, call) = self.calls.open().find(|(_, call)| call.by.turn.is_none())?;
            Some(self.close_call(id, call, closing))
        };
        task().or_else(clients_command)
    }

    /// The next record that ends a turn which was queued behind a failure, or ahead of an interrupt.
    pub fn close_doomed(&self, still_running: bool) -> NextRecord {
        let (id, why) = self.turns.queue.iter().find_map(|waiting| Some((waiting.id, waiting.doomed?)))?;
        self.close_queued(id, why, still_running)
    }

    /// The next record that withdraws a queued turn. It too has a beginning and an ending.
    pub fn close_queued(&self, id: TurnId, why: Cancel, still_running: bool) -> NextRecord {
        let waiting = self.turns.queue.iter().find(|waiting| waiting.id == id)?;
        if self.turns.all.get(&id)?.began.is_none() {
            return Some((Author::root(id), Record::Withdrawn(waiting.prompt.clone())));
        }
        let origin = Origin { stage: Stage::ResolveSession, agent_id: AgentId::ROOT, call_id: None, tool_name: None };
        let closing = Closing::new(Ending::failed(Cause::Cancelled(why), origin), still_running);
        Some((Author::root(id), Record::Ended(Box::new(self.ended(id, AgentId::ROOT, &closing)))))
    }

    fn close_call(&self, id: CallId, call: &Call, closing: &Closing) -> (Author, Record) {
        let result = if let Some(report) = call.child.and_then(|child| self.agent(child).report.as_ref()) {
            report.result()
        } else if call.is_command() {
            let task = closing.lost_task(id);
            if task.status == TaskStatus::Exited {
                CallResult::new(Outcome::Completed, !task.succeeded(), describe(&task)).with_data(task)
            } else {
                let text = format!("{}\n{}", CallResult::unknown("it was cut off").text, describe(&task));
                CallResult::new(Outcome::Unknown, true, text).with_data(task)
            }
        } else if call.is_question() && call.state.has_started() {
            CallResult::failed("The turn ended before an answer came.")
        } else if call.state.has_started() {
            CallResult::unknown("the turn ended while this call ran")
        } else {
            CallResult::not_run("Not run: the turn ended before this call started.")
        };
        (call.by, call.settled(id, result))
    }

    pub(super) fn ended(&self, turn: TurnId, agent: AgentId, closing: &Closing) -> Ended {
        let (effects, usage, denied_calls, began) = match (&self.agent(agent).run, self.turns.all.get(&turn)) {
            (Some(run), _) => {
                (self.child_effects(agent, closing.still_running), run.usage, run.denied_calls, Some(run.began))
            }
            (None, Some(own)) => {
                (self.turn_effects(turn, closing.still_running), own.spent.usage, own.denied_calls, own.began)
            }
            (None, None) => (Effects::unvouched(), Default::default(), 0, None),
        };
        let inherits_doubt = agent.is_root() && self.turns.all.get(&turn).is_some_and(|turn| turn.is_unvouched);
        let effects = match closing.is_vouched && !inherits_doubt {
            true => effects,
            false => Effects { state: EffectsState::Unknown, retry: Retry::Unsafe, ..effects },
        };
        let verdict = match &closing.ending {
            Ending::Completed { output } => Verdict::Completed { effects, output: output.clone() },
            Ending::Blocked(reason) => Verdict::Blocked { effects, reason: *reason },
            Ending::Failed(cause, origin) => Verdict::Failed(cause.failure((**origin).clone(), effects)),
        };
        let Timestamp(began_at) = began.map(|(_, at)| at).unwrap_or_default();
        let running = self.calls.running().filter(|(_, call)| !call.is_quiet && self.is_under(call.by.agent, agent));
        Ended {
            running_tasks: running.map(|(id, _)| TaskId(id.0)).collect(),
            verdict,
            usage,
            denied_calls,
            began_at,
            after: closing.after.clone(),
            refused: closing.ending.refused(),
        }
    }
}
