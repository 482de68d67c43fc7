//! The session's `checks`: when they run, and what their results mean for a turn.
//!
//! A round runs every check for one time, in order. Each is a `bash_run` call in the journal, but not in the conversation:
//! the model never made it, and a provider may refuse a call that it did not sign. A failure reaches the model as a notice.

use candor_protocol::{AgentId, BlockReason, CallId, Check, CheckTime, EventId, Outcome, SessionOptions, ToolKind};
use serde_json::json;

use super::{Gate, OpenCall, Situation, State, Step, conversation::Urgency, notices};
use crate::record::{CHECK_TOOL, CallResult, Entry, Record};

/// A turn is blocked once this many rounds of its `before_end` checks have failed.
const MAX_FAILED_ROUNDS: u32 = 3;

/// Where one run stands with its checks.
#[derive(Debug, Default)]
pub(super) struct CheckProgress {
    latest: Option<Round>,
    /// A file tool of its own has changed a file since the last `after_edit` round.
    has_edited: bool,
    failed_rounds: u32,
}

#[derive(Debug)]
struct Round {
    when: CheckTime,
    began: EventId,
    /// The place of the check that is under way, or comes next.
    place: usize,
    /// That check's call, until it has a result.
    call: Option<CallId>,
    /// That call's arguments, once it is made.
    arguments: Option<String>,
    has_failed: bool,
    /// The model has been asked again since.
    is_told: bool,
}

fn checks_for(when: CheckTime, options: &SessionOptions) -> impl Iterator<Item = &Check> {
    options.checks.iter().filter(move |check| check.when == when)
}

/// Opens the call of a check, if there is one at that place.
fn open(when: CheckTime, place: usize, options: &SessionOptions) -> Option<Step> {
    checks_for(when, options).nth(place).map(|_| Step::Append(Box::new(Record::CheckOpened { when, place })))
}

fn make(call: CallId, check: &Check) -> Step {
    let mut arguments = json!({"command": check.command});
    if let Some(seconds) = check.timeout {
        arguments["timeout"] = seconds.into();
    }
    let (name, arguments, (native_id, cut, in_order)) =
        (CHECK_TOOL.to_owned(), arguments.to_string(), Default::default());
    Step::Append(Box::new(Record::CallMade { call, name, arguments, native_id, cut, in_order }))
}

impl State {
    /// The arguments of a check that has no result yet.
    pub fn check_arguments(&self, id: CallId) -> Option<&str> {
        self.round(self.calls.get(id)?.by.agent).filter(|round| round.call == Some(id))?.arguments.as_deref()
    }

    /// The next step of a round that is under way. Nothing else comes between its checks.
    pub(super) fn step_of_round(&self, agent: AgentId, situation: Situation<'_>) -> Option<Step> {
        let round = self.round(agent).filter(|round| !round.is_told)?;
        match round.call {
            _ if !situation.in_flight.is_empty() => Some(Step::Wait(None)),
            Some(call) if round.arguments.is_some() => self.step_of_call(call, situation),
            Some(call) => checks_for(round.when, situation.options).nth(round.place).map(|check| make(call, check)),
            None => open(round.when, round.place, situation.options),
        }
    }

    /// Begins an `after_edit` round, if one is due.
    pub(super) fn check_edits(&self, agent: AgentId, options: &SessionOptions) -> Option<Step> {
        open(CheckTime::AfterEdit, 0, options).filter(|_| self.agent(agent).progress.checks.has_edited)
    }

    /// What must come before a run is `completed`, if anything must. A child's work is judged with its turn's.
    pub(super) fn check_ending(&self, agent: AgentId, situation: Situation<'_>) -> Option<Step> {
        let changed_at = self.changed_at.filter(|_| agent.is_root())?;
        let rounds_left = MAX_FAILED_ROUNDS.saturating_sub(self.root.progress.checks.failed_rounds);
        match self.round(agent).filter(|round| round.when == CheckTime::BeforeEnd) {
            Some(round) if !round.has_failed && round.began > changed_at => None,
            Some(round) if round.has_failed && !round.is_told => Some(match rounds_left {
                0 => self.block(agent, BlockReason::ChecksFailed),
                _ => self.ask(agent, situation, Some(notices::not_done(rounds_left))),
            }),
            _ => open(CheckTime::BeforeEnd, 0, situation.options),
        }
    }

    /// Folds in what a record means for the checks. It must see each one after the calls and the turns have.
    pub(super) fn note_for_checks(&mut self, entry: &Entry) {
        let (at, agent) = (entry.id, entry.by.agent);
        match &entry.record {
            // A resumed turn answers for the changes of those that it carries on from, which a backup may lack.
            Record::Began(prompt) => {
                let is_unvouched = self.turns.of(entry).is_some_and(|turn| turn.is_unvouched);
                let has_changed = prompt.resumed_from.is_some() && (self.changed_at.is_some() || is_unvouched);
                self.changed_at = has_changed.then_some(at);
            }
            Record::Asked { .. } => self.round_mut(agent).into_iter().for_each(|round| round.is_told = true),
            Record::Settled { call, result, .. } if self.is_current(*call) => self.note_change(entry, *call, result),
            // What the checks saw may be from before the task's last writes.
            Record::TaskEnded(_) if entry.by.turn.is_some() => self.changed_at = self.changed_at.and(Some(at)),
            _ => {}
        }
    }

    pub(super) fn check_opened(&mut self, entry: &Entry, when: CheckTime, place: usize) {
        let call = CallId(entry.id);
        self.calls.opened(call, entry.by, CHECK_TOOL, Some(ToolKind::Exec));
        self.calls.update(call, |call| call.is_check = true);
        let checks = &mut self.agent_mut(entry.by.agent).progress.checks;
        checks.has_edited &= when != CheckTime::AfterEdit;
        let earlier = checks.latest.take().filter(|_| place > 0);
        let (began, has_failed) = earlier.map_or((entry.id, false), |round| (round.began, round.has_failed));
        checks.latest =
            Some(Round { when, began, place, call: Some(call), arguments: None, has_failed, is_told: false });
    }

    /// Whoever set the check has approved it.
    pub(super) fn check_made(&mut self, agent: AgentId, call: CallId, arguments: &str) {
        self.calls.made(call, arguments, OpenCall { gate: Gate::Approved, ..OpenCall::default() });
        self.round_mut(agent).into_iter().for_each(|round| round.arguments = Some(arguments.to_owned()));
    }

    pub(super) fn check_settled(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        let CheckProgress { latest: Some(round), failed_rounds, .. } =
            &mut self.agent_mut(entry.by.agent).progress.checks
        else {
            return;
        };
        (round.place, round.call, round.arguments) = (round.place + 1, None, None);
        if result.is_error {
            *failed_rounds += u32::from(round.when == CheckTime::BeforeEnd && !round.has_failed);
            round.has_failed = true;
            let notice = notices::check_failed(self.calls.get(call).map_or("", |call| &call.brief), &result.text);
            self.agent_mut(entry.by.agent).conversation.notify(entry.id, &notice, Urgency::CheckFailed);
        }
    }

    /// Nothing shows what a command or an outside tool did, so each one that started counts as a change.
    fn note_change(&mut self, entry: &Entry, id: CallId, result: &CallResult) {
        let Some(call) = self.calls.get(id).filter(|call| call.state.has_started() && !call.is_check) else { return };
        let is_edit = call.kind == Some(ToolKind::Write);
        let is_refused_edit = is_edit && result.is_error && result.outcome == Outcome::Completed;
        if call.kind != Some(ToolKind::Read) && !call.is_fetch() && !is_refused_edit {
            self.changed_at = Some(entry.id);
            self.agent_mut(entry.by.agent).progress.checks.has_edited |= is_edit;
        }
    }

    fn round(&self, agent: AgentId) -> Option<&Round> {
        self.agent(agent).progress.checks.latest.as_ref()
    }

    fn round_mut(&mut self, agent: AgentId) -> Option<&mut Round> {
        self.agent_mut(agent).progress.checks.latest.as_mut()
    }
}
