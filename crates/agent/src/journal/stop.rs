//! The ways to stop a run. Each happens under the journal's lock, so no request or call starts after it.

use std::time::Duration;

use candor_protocol::{AgentId, CallId, Timestamp};
use candor_session::{
    ending::{Cause, Ending, Fatal},
    record::{Author, Record},
    state::lists_tool,
};

use super::JournalWriter;
use crate::halt::{Halt, Halted};

impl JournalWriter {
    /// Stops the run of `agent`, whose stop signal is `halt`.
    pub fn stop_run(&mut self, agent: AgentId, halt: &Halt, ending: Ending) -> Halted {
        halt.trip(ending.clone());
        if agent.is_root() || ending.reaches_root() {
            self.record_stop(ending);
        }
        Halted
    }

    /// Stops the running turn or compaction, wherever it has got to.
    pub fn stop_turn(&mut self, cause: Cause) {
        self.stop_root(Ending::failed(cause, self.origin(AgentId::ROOT)));
    }

    /// Ends the turn that made this call, if that turn still runs.
    pub fn fail_turn(&mut self, call: CallId, fatal: Fatal) {
        if self.is_current(call) {
            self.stop_root(Ending::failed(Cause::ToolFatal(fatal), self.origin_in_call(call)));
        }
    }

    /// Ends the turn that made this call, if that turn still runs, because the call's runner has lost it or is lost.
    pub fn lose_runner(&mut self, call: CallId) {
        if self.is_current(call) {
            self.stop_root(Ending::failed(Cause::RunnerUnavailable, self.origin_in_call(call)));
        }
    }

    /// As [`Self::fail_turn`], if the session lists the call's tool in `fatal_tools`. A check's failure is for the model.
    pub fn fail_if_listed(&mut self, id: CallId) {
        if self.calls.get(id).is_some_and(|call| !call.is_check && lists_tool(&self.options().fatal_tools, &call.name))
        {
            self.fail_turn(id, Fatal::Listed);
        }
    }

    /// Whether the running turn has chosen its ending, or been given one.
    pub fn is_ending(&self) -> bool {
        self.turns.stopping.is_some() || self.halt.as_ref().is_some_and(|halt| halt.has_ending())
    }

    /// Lets go of the running turn's task, if the turn only waits, and has no deadline within `soon`.
    pub fn park(&self, soon: Duration) {
        let now = Timestamp::now();
        if self.waits_until(self.options(), now).is_some_and(|deadline| deadline > now.plus(soon)) {
            self.release_turn();
        }
    }

    /// For a server that is stopping: lets go of the running turn's task, if it has `on_restart: continue` and no call would be lost.
    ///
    /// True if the turn should start nothing more, because that is so now, or will be when its calls have ended. A turn
    /// with a background task on this machine works on instead: the task may never end, and the turn may finish in time.
    pub fn hand_over(&self) -> bool {
        if !self.goes_on() || self.calls_on_server(self.options()).any(|(_, call)| call.in_background) {
            return false;
        }
        if self.calls_on_server(self.options()).next().is_none() {
            self.release_turn();
        }
        true
    }

    pub fn release_turn(&self) {
        if let Some(halt) = &self.halt {
            halt.release();
        }
    }

    fn stop_root(&mut self, ending: Ending) {
        if let Some(halt) = self.halt.as_ref().or(self.compaction.as_ref()) {
            halt.trip(ending.clone());
        }
        self.record_stop(ending);
    }

    /// Appends `Stopping` for a turn with `on_restart: continue`. The stop signal is only in memory, so without this
    /// record the next server would carry on a turn that was cancelled or has failed.
    fn record_stop(&mut self, ending: Ending) {
        let Some(turn) = self.turns.running_id().filter(|_| self.goes_on() && self.abandoned.is_none()) else { return };
        let first = self.halt.as_ref().and_then(|halt| halt.ending(&self.origin(AgentId::ROOT)));
        if let Ending::Failed(cause, origin) = first.unwrap_or(ending) {
            self.append(Author::root(turn), Record::Stopping { cause, origin });
        }
    }
}
