//! `wake_on_task_end`: when the end of a background task starts a turn.

use candor_protocol::{BlockReason, Budget, CallId, SessionOptions, TaskId};

use super::State;
use crate::record::{Entry, Prompt, Record, Verdict};

/// Each woken turn can start another task, so without a bound a session could run for ever with nobody looking.
const MAX_WAKES_IN_A_ROW: u32 = 10;

#[derive(Debug, Default)]
pub(super) struct Waking {
    /// The last turn neither failed nor ran out of budget.
    is_allowed: bool,
    /// A task has ended since the history was last changed. News that a restore or a fork brings along wakes nobody.
    has_news: bool,
    /// Since a client last sent a prompt.
    wakes: u32,
    /// That of the last turn, which a woken one gets too.
    budget: Budget,
}

impl State {
    /// The task whose end should start a turn now, if there is one.
    pub fn wake_due(&self, options: &SessionOptions) -> Option<TaskId> {
        let Waking { is_allowed, has_news, wakes, .. } = self.waking;
        let may_wake = options.wake_on_task_end && is_allowed && has_news && wakes < MAX_WAKES_IN_A_ROW;
        let is_idle = !self.turns.in_progress() && self.file_work.is_none() && !self.closed;
        if !may_wake || !is_idle || self.turns.spent.exhausts(&options.budget) {
            return None;
        }
        // A terminal ends when its user closes it, and a fork never ran the tasks that it was copied with.
        let counts = |task: &TaskId| {
            Some(task.0) > self.requests.forked_at && self.calls.get(CallId(task.0)).is_some_and(|call| !call.has_tty)
        };
        self.root.conversation.ended_tasks().find(counts)
    }

    /// What the turn that `task` starts is asked.
    pub fn wake_prompt(&self, task: TaskId) -> Prompt {
        Prompt { woken_by: Some(task), budget: self.waking.budget, ..Prompt::default() }
    }

    /// Must see each record before the turns do.
    pub(super) fn note_for_waking(&mut self, entry: &Entry) {
        let waking = &mut self.waking;
        match &entry.record {
            Record::Began(prompt) => {
                waking.wakes = if prompt.woken_by.is_some() { waking.wakes + 1 } else { 0 };
                waking.budget = prompt.budget;
            }
            Record::Steered(_) => waking.wakes = 0,
            Record::TaskEnded(_) => waking.has_news = true,
            Record::Restored { .. } | Record::RevertUndone { .. } | Record::Forked { .. } => waking.has_news = false,
            Record::Ended(ended) if entry.by.agent.is_root() && entry.by.turn == self.turns.running_id() => {
                waking.is_allowed =
                    !matches!(ended.verdict, Verdict::Failed(_) | Verdict::Blocked { reason: BlockReason::Budget, .. });
            }
            _ => {}
        }
    }
}
