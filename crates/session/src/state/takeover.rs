//! A turn with `on_restart: continue`, between two servers: when one may let go of it, and how the next takes it over.

use std::collections::{BTreeMap, BTreeSet};

use candor_protocol::{AgentId, CallId, ContinueReason, SessionOptions, Timestamp, ToolKind, stored::FileEdit};
use serde_json::json;

use super::{Call, Situation, State, Step, step::earlier};
use crate::{
    ending::Cause,
    record::{Author, CallResult, RESTART, Record, StateUpdate},
};

/// A turn that has been continued after this many crashes, with no reply or result in between, may be their cause.
const MAX_CRASHES: u32 = 3;

/// What the new server knows that the journal does not.
pub struct Takeover {
    pub reason: ContinueReason,
    /// Why the turn fails, if it cannot go on.
    pub cause: Cause,
    /// For each path of the [started edits](State::started_edits): its version now, or `None` if the file does not
    /// exist. A file that cannot be read is left out.
    pub versions: BTreeMap<String, Option<String>>,
}

impl State {
    /// Whether a turn is running that must outlive its server: it continues, and has not been told to stop.
    pub fn goes_on(&self) -> bool {
        self.turns.continues() && self.turns.stopping.is_none()
    }

    /// The running turn's calls that this server is carrying out, and so would be lost with it.
    pub fn calls_on_server<'a>(&'a self, options: &'a SessionOptions) -> impl Iterator<Item = (CallId, &'a Call)> {
        let is_here = |call: &Call| {
            call.state.has_started()
                && !call.is_subagent()
                && !call.is_question()
                && !call.is_for_client(options)
                && !call.is_on_runner(options)
        };
        let unfinished = self.calls.open().chain(self.calls.running());
        unfinished.filter(move |(id, call)| is_here(call) && self.is_current(*id))
    }

    /// If the running turn goes on, and each of its agents only waits: the first of their deadlines. Until then, or
    /// until a client's record comes, the session needs no task and no node.
    pub fn waits_until(&self, options: &SessionOptions, now: Timestamp) -> Option<Timestamp> {
        if !self.goes_on() || self.is_busy_outside_turn() || self.calls_on_server(options).next().is_some() {
            return None;
        }
        let situation = Situation { options, now, in_flight: &BTreeSet::new() };
        self.running_agents().try_fold(None, |first, agent| match self.next_step(agent, situation) {
            Step::Wait(until) => Some(earlier(first, until)),
            _ => None,
        })?
    }

    /// The files of the edits that had started, and have no result.
    pub fn started_edits(&self) -> impl Iterator<Item = &FileEdit> {
        let started = self.calls.open().filter(|(_, call)| call.state.has_started());
        started.filter_map(|(id, _)| self.calls.get_open(id)?.edit.as_deref()).flatten()
    }

    /// The records with which a server takes over a turn that continues. They begin with `Continued` if it goes on. If
    /// it does not, [`Self::close_orphan`] must follow them.
    pub fn take_over(&self, options: &SessionOptions, takeover: &Takeover) -> Vec<(Author, Record)> {
        let Some(turn) = self.turns.running_id().filter(|_| self.turns.continues()) else { return Vec::new() };
        let (mut settled, mut has_unknown_effect) = (Vec::new(), false);
        for (id, call) in self.calls_on_server(options) {
            match self.result_after_restart(id, call, takeover) {
                Some(result) => {
                    settled.push((call.by, call.settled(id, result.with_update(StateUpdate::SettledByRestart))))
                }
                None => has_unknown_effect = true,
            }
        }
        if self.turns.stopping.is_some() {
            return settled;
        }
        let keeps_crashing = takeover.reason == ContinueReason::Crash && self.turns.crashes >= MAX_CRASHES;
        if has_unknown_effect || keeps_crashing || !matches!(takeover.cause, Cause::Interrupted(_)) {
            let (cause, origin) = (takeover.cause.clone(), Box::new(self.origin(AgentId::ROOT)));
            return [(Author::root(turn), Record::Stopping { cause, origin })].into_iter().chain(settled).collect();
        }
        let voided = self.running_agents().filter_map(|agent| {
            let progress = &self.agent(agent).progress;
            let retrying = Record::retrying(progress.faults.attempt(), 0, RESTART, progress.open_request?);
            Some((Author { turn: Some(turn), agent }, retrying))
        });
        let continued = (Author::root(turn), Record::Continued { reason: takeover.reason });
        [continued].into_iter().chain(voided).chain(settled).collect()
    }

    /// `None` if the call may have had an effect, and nothing shows whether it did.
    fn result_after_restart(&self, id: CallId, call: &Call, takeover: &Takeover) -> Option<CallResult> {
        let are_all = |files: &[FileEdit], version: fn(&FileEdit) -> &Option<String>| {
            files.iter().all(|file| takeover.versions.get(&file.path) == Some(version(file)))
        };
        match (call.kind?, self.calls.get_open(id)?.edit.as_deref()) {
            (ToolKind::Read, _) => Some(CallResult::unknown("the server restarted while this call ran")),
            (ToolKind::Write, Some(files)) if are_all(files, |file| &file.after) => Some(applied(files)),
            (ToolKind::Write, Some(files)) if are_all(files, |file| &file.before) => {
                Some(CallResult::failed("Not applied: the server restarted. No file was changed. Make the edit again."))
            }
            _ => None,
        }
    }

    fn running_agents(&self) -> impl Iterator<Item = AgentId> {
        [AgentId::ROOT].into_iter().chain(self.running_children().map(|(id, _)| id))
    }
}

fn applied(files: &[FileEdit]) -> CallResult {
    let entry = |file: &FileEdit| json!({"path": file.path, "change": file.kind()});
    let data = match files {
        [only] => entry(only),
        _ => json!({"files": Vec::from_iter(files.iter().map(entry))}),
    };
    let states = files.iter().map(|FileEdit { path, after, .. }| match after {
        Some(_) => format!("{path} has the new content"),
        None => format!("{path} is gone"),
    });
    let states = Vec::from_iter(states).join(", ");
    CallResult::done(format!("The edit was made: the server restarted meanwhile, and {states}.")).with_data(data)
}
