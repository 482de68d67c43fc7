//! `subagent`: begins a child's run in the journal. The pipeline then runs the child, and answers the call.

use candor_protocol::AgentId;
use candor_session::{
    State,
    record::{Author, Record},
    state::Report,
};

use super::prelude::*;

pub const ABOUT: About = About {
    name: "subagent",
    kind: ToolKind::Read,
    description: "Give a self-contained job to another agent in this workspace, and get its report. It sees only \
        `goal`, so include all it needs and what to report.",
    example: r#"{"goal": "Find where logins are checked. Report the files."}"#,
};

const MAX_TIMEOUT_SECONDS: u64 = 24 * 3600;

#[derive(Deserialize, ToSchema)]
pub struct Subagent {
    goal: String,
    /// Return at once; the report comes by itself
    #[serde(default)]
    background: bool,
    /// An earlier agent_id, to continue it
    resume: Option<String>,
    /// Seconds
    #[schema(minimum = 1)]
    timeout: Option<u64>,
}

#[async_trait]
impl Tool for Subagent {
    fn prompt(&self) -> Option<&str> {
        Some(&self.goal)
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        let (call, goal, background) = (started.call(), self.goal.clone(), self.background);
        let timeout = self.timeout.unwrap_or(run.session.services.settings.subagents.timeout_seconds);
        let timeout_seconds = Some(timeout.min(MAX_TIMEOUT_SECONDS));
        run.session.journal.write(|journal| {
            let agent = self.choose_agent(run, journal).map_err(ToolError::Mistake)?;
            let resumed_from = journal.child(agent).and_then(|child| child.last_turn);
            let began = Record::ChildBegan { call, goal, background, resumed_from, timeout_seconds };
            journal.append(Author { agent, ..run.by }, began);
            if background {
                journal.settle(call, Report::running(agent));
            }
            Ok(None)
        })
    }
}

impl Subagent {
    fn choose_agent(&self, run: &Run, state: &State) -> Result<AgentId, String> {
        let limits = &run.session.services.settings.subagents;
        if self.goal.trim().is_empty() {
            return Err("`goal` is empty. Say what the subagent should do.".to_owned());
        }
        if !run.may_have_children() {
            return Err(format!("Subagents nest at most {} deep. Do this yourself.", limits.max_depth));
        }
        if state.turns.children_begun >= limits.max_per_turn {
            return Err(format!("A turn may run at most {} subagents. Do this yourself.", limits.max_per_turn));
        }
        if state.running_children().count() >= limits.max_running {
            return Err(format!(
                "At most {} subagents may run at once. Try again when one has ended.",
                limits.max_running
            ));
        }
        let Some(id) = self.resume.as_deref().map(str::trim).filter(|id| !id.is_empty()) else {
            return Ok(AgentId(state.next_id()));
        };
        let id = id.parse().unwrap_or_default();
        let is_awaited = state.calls.open().any(|(_, call)| call.child == Some(id));
        match state.child(id).filter(|child| child.parent == run.by.agent) {
            None => Err("`resume` names no subagent of yours. Leave it out to start a new one.".to_owned()),
            Some(child) if child.run.is_some() || is_awaited => {
                Err(format!("{id} is still running. Its report will reach you by itself."))
            }
            Some(child) if child.retired => Err(format!("{id} is too old to resume. Start a new one.")),
            Some(_) => Ok(id),
        }
    }
}
