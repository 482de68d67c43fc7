//! A session's state: a fold over its journal, and nothing more.

mod agents;
mod approvals;
mod backup;
mod calls;
mod checks;
mod closing;
mod conversation;
mod fold;
pub mod notices;
mod progress;
mod refusals;
mod repeats;
mod requests;
mod skills;
mod step;
mod takeover;
mod turns;
mod undo;
mod waking;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use candor_protocol::{
    AgentId, CallId, CallState, CheckpointId, Effects, EventId, Origin, Stage, Timestamp, ToolKind, TurnId,
    stored::SnapshotId,
};

use crate::record::{FileWork, LearntLimits};

pub use agents::{Agent, Report};
pub use calls::{Call, Calls, Gate, OpenCall};
pub use closing::Closing;
pub use conversation::{Conversation, Exchange, Item, Reply, SHORT_RESULT};
pub use progress::{Faults, RunProgress};
pub use skills::{SkillRead, Skills};
pub use step::{Situation, Step, lists_tool};
pub use takeover::Takeover;
pub use turns::Admitted;
pub use undo::{FileSpan, Undoable};
pub use writes::Paths;

#[derive(Debug, Default)]
pub struct State {
    /// The last record folded.
    pub head: EventId,
    /// The time of that record.
    pub head_at: Timestamp,
    pub turns: turns::Turns,
    pub calls: Calls,
    pub approvals: approvals::Approvals,
    pub requests: requests::Requests,
    root: Agent,
    children: BTreeMap<AgentId, Agent>,
    pub checkpoints: BTreeMap<CheckpointId, Checkpoint>,
    /// By model name.
    pub learnt: HashMap<String, LearntLimits>,
    /// Whether a call that can change files has ever started.
    pub touched_files: bool,
    /// The workspace before the first such call, if that snapshot could be taken.
    pub baseline: Option<SnapshotId>,
    /// The ending of the last turn that may have changed files, but has no snapshots to show which. A restore to before
    /// it cannot tell what to put back.
    pub unfollowed_at: Option<EventId>,
    /// Each change to the files that was the session's own doing, oldest first.
    pub file_history: Vec<FileSpan>,
    reverts: undo::Reverts,
    pub writes: writes::Writes,
    /// A revert or restore that has not finished with the files.
    pub file_work: Option<FileWork>,
    pub closed: bool,
    /// Whether a process was still alive when the last foreground command ended.
    has_daemons: bool,
    waking: waking::Waking,
    /// The last record at which the latest turn, or one that it carries on from, may have changed something.
    changed_at: Option<EventId>,
}

#[derive(Debug)]
pub struct Checkpoint {
    pub at: Timestamp,
    pub label: Option<String>,
    pub files: Option<SnapshotId>,
    pub conversation: Conversation,
    history: Vec<TurnId>,
}

impl State {
    /// The id that the next record will have.
    pub fn next_id(&self) -> EventId {
        self.head + 1
    }

    /// The root agent, if there is no such child.
    pub fn agent(&self, id: AgentId) -> &Agent {
        self.children.get(&id).unwrap_or(&self.root)
    }

    fn agent_mut(&mut self, id: AgentId) -> &mut Agent {
        self.children.get_mut(&id).unwrap_or(&mut self.root)
    }

    pub fn child(&self, id: AgentId) -> Option<&Agent> {
        self.children.get(&id)
    }

    pub fn running_children(&self) -> impl Iterator<Item = (AgentId, &Agent)> {
        self.children.iter().filter(|(_, child)| child.run.is_some()).map(|(&id, child)| (id, child))
    }

    pub fn has_running_children(&self, parent: AgentId) -> bool {
        self.running_children().any(|(_, child)| child.parent == parent)
    }

    /// Whether `agent` is `ancestor`, or one of its descendants.
    pub fn is_under(&self, mut agent: AgentId, ancestor: AgentId) -> bool {
        // A child's id is above its parent's, so this walk ends.
        while agent > ancestor {
            agent = self.agent(agent).parent;
        }
        agent == ancestor
    }

    /// Whether anything is unfinished.
    pub fn is_busy(&self) -> bool {
        self.turns.in_progress() || self.is_busy_outside_turn()
    }

    /// Whether anything is unfinished that no turn waits for: a background task, a client's command, a revert, an erasure.
    pub fn is_busy_outside_turn(&self) -> bool {
        self.calls.running().next().is_some()
            || self.calls.open().any(|(_, call)| call.by.turn.is_none())
            || self.file_work.is_some()
            || self.closed
    }

    /// What is known to have been written while a turn ran.
    pub fn paths_of(&self, id: TurnId) -> Paths {
        let span = |turn: &turns::TurnState| Some(turn.began?.0..=turn.ended.unwrap_or(self.head));
        self.turns.all.get(&id).and_then(span).map(|span| self.writes.paths(span)).unwrap_or_default()
    }

    /// The files that were written while a turn ran, if the journal names them all: no call in it but an edit that came to
    /// its end can have changed one.
    pub fn only_edits_of(&self, id: TurnId) -> Option<BTreeSet<String>> {
        let is_edit = |call: &Call| call.kind == Some(ToolKind::Write) && call.state == CallState::Completed;
        let is_harmless = |call: &Call| !call.state.has_started() || call.kind == Some(ToolKind::Read) || is_edit(call);
        let Paths { edited, saved } = self.paths_of(id);
        self.calls.range(CallId(id.0)..).all(|(_, call)| is_harmless(call)).then(|| &edited | &saved)
    }

    /// Whether a call is the running turn's, or that of a turn which it carries on from.
    pub fn is_current(&self, id: CallId) -> bool {
        self.turns.running_state().is_some_and(|turn| id.0 >= turn.effects_from)
            && self.calls.get(id).is_some_and(|call| call.by.turn.is_some())
    }

    /// The effects of a turn that has not ended, and of the turns that it carries on from.
    pub fn turn_effects(&self, id: TurnId, still_running: bool) -> Effects {
        let Some(turn) = self.turns.all.get(&id).filter(|_| self.turns.running_id() == Some(id)) else {
            return Effects::of(Vec::new(), false, still_running);
        };
        let calls = self.calls.range(CallId(turn.effects_from)..).filter(|(_, call)| call.by.turn.is_some());
        Effects::of(calls.map(|(&id, call)| call.effect(id)).collect(), turn.wrote, still_running)
    }

    /// The effects of all of a child's runs, its own children included.
    fn child_effects(&self, child: AgentId, still_running: bool) -> Effects {
        let calls = self.calls.range(CallId(child.0)..).filter(|(_, call)| self.is_under(call.by.agent, child));
        let wrote = self.children.range(child..).any(|(&id, agent)| agent.wrote && self.is_under(id, child));
        Effects::of(calls.map(|(&id, call)| call.effect(id)).collect(), wrote, still_running)
    }

    /// Where an agent is now, for a failure that comes from outside it.
    pub fn origin(&self, agent: AgentId) -> Origin {
        let mut open = self.calls.open().filter(|(_, call)| call.by.agent == agent && call.by.turn.is_some());
        match open.find(|(_, call)| call.state == CallState::Started) {
            Some((id, _)) => self.origin_in_call(id),
            None => Origin { stage: self.agent(agent).stage, agent_id: agent, call_id: None, tool_name: None },
        }
    }

    pub fn origin_in_call(&self, id: CallId) -> Origin {
        let call = self.calls.get(id);
        Origin {
            stage: Stage::RunTools,
            agent_id: call.map(|call| call.by.agent).unwrap_or_default(),
            call_id: Some(id),
            tool_name: call.map(|call| call.public_name().to_owned()),
        }
    }
}
