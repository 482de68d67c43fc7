//! The turns of a session: which runs, which wait, and what each has spent.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use candor_protocol::{Budget, EventId, FailureCode, OnRestart, Timestamp, TurnId, Usage, stored::SnapshotId};
use serde::{Deserialize, Serialize};

use crate::{
    ending::{Cancel, Ending},
    record::{Attempt, Ended, Entry, Idempotency, Prompt, Verdict, Warning},
    text::start,
};

#[derive(Debug, Default)]
pub struct Turns {
    pub all: BTreeMap<TurnId, TurnState>,
    pub running: Option<(TurnId, Arc<Prompt>)>,
    /// How the running turn must end, if a `Stopping` record has said so.
    pub stopping: Option<Ending>,
    /// The fallback model that has taken over since the last turn began.
    pub switched_to: Option<String>,
    /// How many runs of children the running turn has begun.
    pub children_begun: usize,
    /// What clients have been warned of since the last turn began.
    pub warnings: HashSet<Warning>,
    /// How often the running turn has been continued after a crash, since its last reply or result.
    pub(super) crashes: u32,
    pub queue: VecDeque<Waiting>,
    /// The last turn that ran, if it failed or was blocked.
    pub resumable: Option<(TurnId, Arc<Prompt>)>,
    /// The turns that make up the conversation, in the order in which they ran. A restore takes some away.
    pub history: Vec<TurnId>,
    pub spent: Spent,
    keys: HashMap<String, (String, Admitted)>,
}

/// What is kept in memory of every turn. The rest is read from the journal when it is asked for.
#[derive(Debug, Clone, Default)]
pub struct TurnState {
    /// The start of its prompt, to remind the model by.
    pub brief: String,
    pub began: Option<(EventId, Timestamp)>,
    pub ended: Option<EventId>,
    /// When it last made progress. Time that the server spent dead is not charged to a budget.
    pub active_at: Timestamp,
    /// Where its effects start: at its own beginning, or that of the first turn that it carries on from.
    pub effects_from: EventId,
    pub wrote: bool,
    /// It, or a turn that it carries on from, may have done more than the journal holds.
    pub is_unvouched: bool,
    pub spent: Spent,
    pub denied_calls: u64,
    /// Whether a call that can change files has started.
    pub touched_files: bool,
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
}

#[derive(Debug)]
pub struct Waiting {
    pub id: TurnId,
    pub prompt: Arc<Prompt>,
    interrupts: bool,
    /// Why it must not run, if it must not.
    pub doomed: Option<Cancel>,
}

/// Where a prompt went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admitted {
    pub turn: TurnId,
    /// The event that admitted it.
    pub at: EventId,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub usage: Usage,
    unreported_tokens: u64,
    pub cost: Option<f64>,
    pub time: Duration,
}

impl Idempotency {
    /// How the key of a frontend's message starts.
    pub const OF_MESSAGE: &str = "message ";
}

impl Waiting {
    fn doom(&mut self, why: Cancel) {
        self.doomed.get_or_insert(why);
    }
}

impl Spent {
    pub fn charge(&mut self, attempt: &Attempt) {
        self.usage += attempt.usage;
        self.unreported_tokens += attempt.unreported.unwrap_or_default().total();
        self.cost = attempt.cost.map(|cost| cost + self.cost.unwrap_or(0.0)).or(self.cost);
    }

    pub fn exhausts(&self, budget: &Budget) -> bool {
        budget.tokens.is_some_and(|tokens| self.usage.total().saturating_add(self.unreported_tokens) >= tokens)
            || budget.cost.is_some_and(|cost| self.cost.unwrap_or(0.0) >= cost)
            || self.time_left(budget) == Some(Duration::ZERO)
    }

    pub fn time_left(&self, budget: &Budget) -> Option<Duration> {
        budget.seconds.map(|seconds| Duration::from_secs(seconds).saturating_sub(self.time))
    }
}

impl Turns {
    pub fn running_id(&self) -> Option<TurnId> {
        self.running.as_ref().map(|(id, _)| *id)
    }

    pub fn running_state(&self) -> Option<&TurnState> {
        self.all.get(&self.running_id()?)
    }

    pub fn in_progress(&self) -> bool {
        self.running.is_some() || !self.queue.is_empty()
    }

    /// Whether the running turn has `on_restart: continue`.
    pub fn continues(&self) -> bool {
        self.running.as_ref().is_some_and(|(_, prompt)| prompt.on_restart == OnRestart::Continue)
    }

    /// Whether the running turn has started a call that can change files.
    pub fn has_touched_files(&self) -> bool {
        self.running_state().is_some_and(|turn| turn.touched_files)
    }

    /// Whether the session has spent `for_session`, or the running turn its own budget.
    pub fn is_over_budget(&self, for_session: &Budget) -> bool {
        let own = self.running.as_ref().and_then(|(id, prompt)| Some((self.all.get(id)?, &prompt.budget)));
        self.spent.exhausts(for_session) || own.is_some_and(|(turn, budget)| turn.spent.exhausts(budget))
    }

    /// The digest of the request that first came with this key, and where it went.
    pub fn by_key(&self, key: &str) -> Option<&(String, Admitted)> {
        self.keys.get(key)
    }

    pub(super) fn of(&mut self, entry: &Entry) -> Option<&mut TurnState> {
        self.all.get_mut(&entry.by.turn?)
    }

    pub(super) fn admit(&mut self, id: TurnId, entry: &Entry, prompt: &Prompt) {
        self.all
            .entry(id)
            .or_insert_with(|| TurnState { brief: start(&prompt.text, 80).into_owned(), ..TurnState::default() });
        if let Some(sent) = prompt.idempotency.as_ref().filter(|sent| !self.keys.contains_key(&sent.key)) {
            self.keys.insert(sent.key.clone(), (sent.digest.clone(), Admitted { turn: id, at: entry.id }));
        }
    }

    /// A fork gets requests of its own, but a chat that moves to it still shows the messages that have run.
    pub(super) fn forget_request_keys(&mut self) {
        self.keys.retain(|key, _| key.starts_with(Idempotency::OF_MESSAGE));
    }

    pub(super) fn queued(&mut self, id: TurnId, prompt: &Arc<Prompt>, interrupts: bool) {
        if interrupts {
            self.queue.iter_mut().for_each(|waiting| waiting.doom(Cancel::ByPrompt));
        }
        self.queue.push_back(Waiting { id, prompt: prompt.clone(), interrupts, doomed: None });
    }

    pub(super) fn began(&mut self, id: TurnId, entry: &Entry, prompt: &Arc<Prompt>) {
        let earlier = prompt.resumed_from.and_then(|earlier| self.all.get(&earlier));
        let carried = earlier.map(|earlier| (earlier.effects_from, earlier.wrote));
        let is_unvouched = earlier.is_some_and(|earlier| earlier.is_unvouched);
        self.mark_begun(entry, carried);
        self.all.entry(id).and_modify(|turn| turn.is_unvouched = is_unvouched);
        self.queue.retain(|waiting| waiting.id != id);
        self.running = Some((id, prompt.clone()));
        self.switched_to = None;
        self.resumable = None;
        self.history.push(id);
    }

    pub(super) fn withdrawn(&mut self, id: TurnId, entry: &Entry) {
        self.mark_begun(entry, None);
        self.queue
            .iter_mut()
            .filter(|waiting| waiting.id == id)
            .for_each(|waiting| waiting.doom(Cancel::BehindFailure));
    }

    fn mark_begun(&mut self, entry: &Entry, carried: Option<(EventId, bool)>) {
        if let Some(turn) = self.of(entry) {
            (turn.began, turn.active_at) = (Some((entry.id, entry.at)), entry.at);
            (turn.effects_from, turn.wrote) = carried.unwrap_or((entry.id, false));
        }
    }

    pub(super) fn ended(&mut self, id: TurnId, entry: &Entry, ended: &Ended) {
        let code = ended.verdict.failure().map(|failure| failure.code);
        if let Some(turn) = self.all.get_mut(&id) {
            let until = if code == Some(FailureCode::Interrupted) { turn.active_at } else { entry.at };
            turn.spent.time = until.since(Timestamp(ended.began_at));
            (turn.ended, turn.after) = (Some(entry.id), ended.after.clone());
            turn.is_unvouched |= super::backup::is_unvouched(ended.verdict.effects());
            self.spent.time += turn.spent.time;
        }
        self.queue.retain(|waiting| waiting.id != id);
        let Some(ran) = self.running.take_if(|(running, _)| *running == id) else { return };
        (self.stopping, self.children_begun, self.crashes) = Default::default();
        self.resumable = Some(ran).filter(|_| !matches!(ended.verdict, Verdict::Completed { .. }));
        if let Some(code) = code {
            // The prompt that asked for this cancellation is the one thing that may run on top of it.
            let spared = self.queue.iter().rposition(|waiting| waiting.interrupts && code == FailureCode::Cancelled);
            for (place, waiting) in self.queue.iter_mut().enumerate() {
                if spared.is_none_or(|spared| place < spared) {
                    waiting.doom(Cancel::BehindFailure);
                }
                waiting.interrupts = false;
            }
        }
    }
}
