//! The root agent and its children, and what a child hands back.

use std::{collections::VecDeque, fmt::Write};

use candor_protocol::{
    AgentId, BlockReason, CallId, EventId, Failure, Outcome, Stage, Timestamp, TurnId, TurnStatus, Usage,
    stored::FileSeen, wire_name,
};
use serde::Serialize;

use super::{Calls, Conversation, Item, RunProgress};
use crate::{
    ending::Ending,
    record::{CallResult, Verdict},
    text::clip,
};

const MAX_REPORT_BYTES: usize = 16 * 1024;
const MAX_REPORTED_CALLS: usize = 50;

/// The root agent, or a subagent. It keeps its conversation from one run to the next.
#[derive(Debug, Default)]
pub struct Agent {
    pub parent: AgentId,
    pub conversation: Conversation,
    pub stage: Stage,
    pub progress: RunProgress,
    /// What its latest calls showed it of files, oldest first. Each has its call, unless that was an edit.
    pub files_seen: VecDeque<(FileSeen, Option<CallId>)>,
    /// Whether its model has written any text or thinking, in any run.
    pub wrote: bool,
    /// For a child: its present run.
    pub run: Option<ChildRun>,
    /// For a child: how its last run ended.
    pub report: Option<Report>,
    pub last_turn: Option<TurnId>,
    /// Its conversation has been let go, so it cannot be resumed.
    pub retired: bool,
}

impl Agent {
    /// Ahead of a new prompt. A file that it read may be among what is withheld, and must not be overwritten from memory.
    pub(super) fn withhold_refused(&mut self, calls: &Calls) {
        if self.conversation.withhold_refused(calls) {
            self.files_seen.clear();
        }
    }

    /// What its model knew of files when it wrote its latest reply, and what its own edits have made of that since. A
    /// read in that same reply is left out, since the model has yet to get its result.
    pub fn files_known(&self) -> impl Iterator<Item = &FileSeen> {
        let latest = self.conversation.latest_calls().iter().map(|call| call.id).min();
        let is_known = move |read: Option<CallId>| read.zip(latest).is_none_or(|(read, latest)| read < latest);
        self.files_seen.iter().filter(move |(_, read)| is_known(*read)).map(|(file, _)| file)
    }
}

#[derive(Debug)]
pub struct ChildRun {
    pub call: CallId,
    pub background: bool,
    pub began: (EventId, Timestamp),
    pub deadline: Option<Timestamp>,
    pub usage: Usage,
    pub denied_calls: u64,
    /// How it must end, if its parent has stopped it.
    pub stopping: Option<Ending>,
}

/// The `result` of a `subagent` call.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    agent_id: AgentId,
    status: TurnStatus,
    reason: Option<BlockReason>,
    report: String,
    calls: Vec<ReportedCall>,
    failure: Option<Failure>,
    #[serde(skip)]
    retry: String,
}

#[derive(Debug, Clone, Serialize)]
struct ReportedCall {
    call_id: CallId,
    tool_name: String,
    arguments: String,
    state: String,
}

impl Report {
    pub fn running(agent_id: AgentId) -> CallResult {
        let text = format!(
            "Subagent {agent_id} is running. Its report will reach you by itself, even after your last reply. With this \
             id, task_output waits for it and task_stop stops it."
        );
        let (status, report, retry) = (TurnStatus::Running, String::new(), String::new());
        let data = Self { agent_id, status, reason: None, report, calls: Vec::new(), failure: None, retry };
        CallResult::new(Outcome::Running, false, text).with_data(data)
    }

    pub(super) fn new(agent_id: AgentId, agent: &Agent, since: EventId, verdict: &Verdict, calls: &Calls) -> Self {
        let items = agent.conversation.items.iter().filter(|item| item.at() > since);
        let mut texts = items.filter_map(|item| match &**item {
            Item::Assistant(reply) if !reply.text.trim().is_empty() => Some(reply.text.as_str()),
            // A summary holds what the child wrote before it was compacted.
            Item::User { at, text, .. } if *at == agent.conversation.summarised_through => Some(text.as_str()),
            _ => None,
        });
        let own = calls.range(CallId(since)..).rev().filter(|(_, call)| call.by.agent == agent_id);
        let mut calls: Vec<_> = own
            .take(MAX_REPORTED_CALLS)
            .map(|(&call_id, call)| ReportedCall {
                call_id,
                tool_name: call.name.clone(),
                arguments: call.brief.clone(),
                state: wire_name(call.state),
            })
            .collect();
        calls.reverse();
        let (status, text) = match verdict {
            Verdict::Completed { .. } => (TurnStatus::Completed, texts.next_back().unwrap_or_default().to_owned()),
            Verdict::Blocked { .. } => (TurnStatus::Blocked, texts.collect::<Vec<_>>().join("\n\n")),
            Verdict::Failed(_) => (TurnStatus::Failed, texts.collect::<Vec<_>>().join("\n\n")),
        };
        let mut report = clip(&text, MAX_REPORT_BYTES).into_owned();
        if status != TurnStatus::Completed && !calls.is_empty() {
            report.push_str("\n\nCalls made:");
            for call in &calls {
                let _ = write!(report, "\n- {} {} ({})", call.tool_name, call.arguments, call.state);
            }
        }
        let (reason, failure) = (verdict.reason(), verdict.failure().map(Failure::abridged));
        Self { agent_id, status, reason, report, calls, failure, retry: wire_name(verdict.effects().retry) }
    }

    /// The child whose final report a call's result holds, if it holds one.
    pub(super) fn child_in(result: &CallResult) -> Option<AgentId> {
        let data = result.data.as_ref().filter(|data| data["status"] != wire_name(TurnStatus::Running))?;
        data["agent_id"].as_str()?.parse().ok()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// What the parent's model reads.
    pub fn text(&self) -> String {
        let Self { agent_id, report, retry, .. } = self;
        let cause = match (&self.failure, self.reason) {
            (Some(failure), _) => {
                let (code, state) = (wire_name(failure.code), wire_name(failure.effects.state));
                format!("failed ({code}). {}\nEffects: {state}.", failure.error)
            }
            (None, Some(reason)) => format!("stopped before it was done ({}).", wire_name(reason)),
            (None, None) => return format!("Subagent {agent_id} is done. Its report:\n{report}"),
        };
        format!(
            "Subagent {agent_id} {cause} Starting it afresh is: {retry}. To carry on with its history, call subagent \
             with resume: \"{agent_id}\".\nWhat it wrote and did before that:\n{report}"
        )
    }

    pub fn result(&self) -> CallResult {
        CallResult::new(Outcome::Completed, self.has_failed(), self.text()).with_data(self)
    }
}
