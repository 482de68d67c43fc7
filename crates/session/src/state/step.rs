//! What a run does next. A new turn, a continued one, a woken one and a child all ask this one function.

use std::{collections::BTreeSet, time::Duration};

use candor_protocol::{AgentId, BlockReason, CallId, SessionOptions, Timestamp, ToolKind};

use super::{Exchange, Report, State, calls::Gate, notices};
use crate::{
    ending::{Cause, Ending, Fatal},
    record::{Answer, CallResult, CheckedOutput, Record, StopReason},
};

/// How many neighbouring reads run at once.
const MAX_SIDE_BY_SIDE: usize = 16;
/// How often a model is asked again for an answer that fits the `output_schema`.
const OUTPUT_RETRIES: u32 = 2;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Send a model request, with `nudge` as the server's last word.
    AskModel {
        nudge: Option<String>,
        is_first: bool,
    },
    /// Take these calls through the gate, side by side, each as far as it goes without waiting for anyone.
    RunCalls(Vec<CallId>),
    /// Append this. It follows from the state and the time alone, as an approval's timeout does.
    Append(Box<Record>),
    /// Nothing can be done until another record comes, or until this time.
    Wait(Option<Timestamp>),
    End(Ending),
}

/// What the next step depends on, besides the journal.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub options: &'a SessionOptions,
    pub now: Timestamp,
    /// The agent's calls that an earlier [`Step::RunCalls`] is still working on.
    pub in_flight: &'a BTreeSet<CallId>,
}

/// Whether `blocked_tools` or `fatal_tools` names this tool. A name that ends in `*` is a prefix.
pub fn lists_tool(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| name.strip_suffix('*').map_or(name == tool, |prefix| tool.starts_with(prefix)))
}

impl State {
    /// The next step of the running turn's root agent, or of one of its running children.
    pub fn next_step(&self, agent: AgentId, situation: Situation<'_>) -> Step {
        if let Some(ending) = &self.turns.stopping {
            return Step::End(if agent.is_root() { ending.clone() } else { ending.for_child(self.origin(agent)) });
        }
        if let Some(ending) = self.agent(agent).run.as_ref().and_then(|run| run.stopping.clone()) {
            return Step::End(ending);
        }
        let deadline = self.deadline(agent, situation.options);
        if deadline.is_some_and(|deadline| deadline <= situation.now) {
            return Step::End(self.out_of_time(agent));
        }
        match self.step_in_time(agent, situation) {
            Step::Wait(until) => Step::Wait(earlier(until, deadline)),
            step => step,
        }
    }

    /// When a run must stop whatever it is doing: a turn at the end of its time budget, and a child at its timeout.
    pub fn deadline(&self, agent: AgentId, options: &SessionOptions) -> Option<Timestamp> {
        if let Some(run) = &self.agent(agent).run {
            return run.deadline;
        }
        let (id, prompt) = self.turns.running.as_ref()?;
        let (_, began) = self.turns.all.get(id)?.began?;
        let for_turn = prompt.budget.seconds.map(Duration::from_secs);
        Some(began.plus(for_turn.into_iter().chain(self.turns.spent.time_left(&options.budget)).min()?))
    }

    /// How a run ends at its [deadline](Self::deadline).
    pub fn out_of_time(&self, agent: AgentId) -> Ending {
        match agent.is_root() {
            true => Ending::Blocked(BlockReason::Budget),
            false => Ending::failed(Cause::TimedOut, self.origin(agent)),
        }
    }

    /// Ends a run short of an answer, once its children have finished theirs.
    pub fn block(&self, agent: AgentId, reason: BlockReason) -> Step {
        if self.has_running_children(agent) { Step::Wait(None) } else { Step::End(Ending::Blocked(reason)) }
    }

    fn step_in_time(&self, agent: AgentId, situation: Situation<'_>) -> Step {
        if let Some(step) = self.step_of_round(agent, situation) {
            return step;
        }
        let (progress, conversation) = (&self.agent(agent).progress, &self.agent(agent).conversation);
        let ask = |nudge| self.ask(agent, situation, nudge);
        let complete = |output| self.check_ending(agent, situation).unwrap_or(Step::End(Ending::Completed { output }));
        let Some(reply) = &progress.reply else {
            return match &progress.retry {
                Some((at, _)) if situation.now < *at => Step::Wait(Some(*at)),
                retry => ask(retry.as_ref().and_then(|(_, nudge)| nudge.clone())),
            };
        };
        match reply.stop {
            StopReason::Refusal => self.block(agent, BlockReason::Refusal),
            _ if reply.has_calls => match self.step_of_calls(conversation.latest_calls(), situation) {
                Some(step) => step,
                None if progress.repeats.is_stuck() => self.block(agent, BlockReason::RepeatedCalls),
                None => self.check_edits(agent, situation.options).unwrap_or_else(|| ask(progress.repeats.warning())),
            },
            StopReason::Paused => ask(None),
            StopReason::MaxOutput => self.block(agent, BlockReason::MaxOutput),
            StopReason::Done if conversation.needs_reply() => ask(None),
            StopReason::Done if self.has_running_children(agent) => Step::Wait(None),
            StopReason::Done => match &reply.output {
                None => complete(None),
                Some(CheckedOutput::Valid(output)) => complete(Some(output.clone())),
                Some(_) if progress.bad_outputs >= OUTPUT_RETRIES => self.block(agent, BlockReason::InvalidOutput),
                Some(CheckedOutput::Invalid(mistake)) => {
                    ask(Some(format!("That answer is not valid: {mistake}\nReply with only the corrected JSON.")))
                }
            },
        }
    }

    /// Another request, if the limits on steps and spending allow one.
    pub(super) fn ask(&self, agent: AgentId, situation: Situation<'_>, nudge: Option<String>) -> Step {
        let progress = &self.agent(agent).progress;
        if progress.replies >= situation.options.max_steps {
            self.block(agent, BlockReason::MaxSteps)
        } else if self.turns.is_over_budget(&situation.options.budget) {
            // The other runs stop at their own next request, so no call of theirs is cut off.
            self.block(agent, BlockReason::Budget)
        } else {
            Step::AskModel { nudge, is_first: !progress.has_asked }
        }
    }

    /// Neighbouring reads run side by side, and everything else in order. `None` once every call has its result.
    fn step_of_calls(&self, calls: &[Exchange], situation: Situation<'_>) -> Option<Step> {
        if let Some(fatal) = calls.iter().find(|call| self.is_fatal(call, situation.options)) {
            return Some(Step::End(Ending::failed(Cause::ToolFatal(Fatal::Listed), self.origin_in_call(fatal.id))));
        }
        let open: Vec<_> = calls.iter().map(|call| call.id).filter(|&id| self.calls.is_open(id)).collect();
        if open.is_empty() && situation.in_flight.is_empty() {
            return None;
        }
        let reads = open.iter().take_while(|&&id| self.may_run_side_by_side(id)).count();
        let (mut ready, mut until) = (Vec::new(), None);
        for &id in open.iter().take(reads.clamp(1, MAX_SIDE_BY_SIDE)).filter(|id| !situation.in_flight.contains(id)) {
            match self.step_of_call(id, situation)? {
                Step::RunCalls(_) => ready.push(id),
                Step::Wait(deadline) => until = earlier(until, deadline),
                step => return Some(step),
            }
        }
        Some(if ready.is_empty() { Step::Wait(until) } else { Step::RunCalls(ready) })
    }

    /// When the wait for an approval, or for a person's or a client's answer, is over. An answer that comes later is refused.
    pub fn answer_deadline(&self, id: CallId, options: &SessionOptions) -> Option<Timestamp> {
        let open = self.calls.get_open(id)?;
        if let Some(pending) = &open.question {
            return Some(pending.asked_at.plus(Duration::from_secs(pending.question.timeout_seconds)));
        }
        match open.gate {
            Gate::Asked { deadline, .. } => Some(deadline),
            Gate::Started(at) if self.calls.get(id)?.is_for_client(options) => {
                Some(at.plus(Duration::from_secs(options.client_tool_timeout_seconds)))
            }
            _ => None,
        }
    }

    pub(super) fn step_of_call(&self, id: CallId, Situation { options, now, .. }: Situation<'_>) -> Option<Step> {
        let (call, open, deadline) = (self.calls.get(id)?, self.calls.get_open(id)?, self.answer_deadline(id, options));
        let settle = |result| Step::Append(Box::new(call.settled(id, result)));
        Some(match &open.gate {
            _ if deadline.is_some_and(|deadline| now < deadline) => Step::Wait(deadline),
            Gate::New | Gate::Approved => Step::RunCalls(vec![id]),
            Gate::Asked { request_id, .. } => {
                let why = format!("Nobody answered within {} s.", options.approval_timeout_seconds);
                Step::Append(Box::new(Record::ApprovalAnswered(Answer::lapsed(request_id.clone(), &why))))
            }
            Gate::Denied(text) => settle(CallResult::denied(text)),
            Gate::Started(_) if call.is_for_client(options) => {
                let seconds = options.client_tool_timeout_seconds;
                settle(CallResult::unknown(&format!("the client did not answer within {seconds} s")))
            }
            Gate::Started(_) if open.question.is_some() => {
                let why = format!("Nobody answered within {} s.", options.approval_timeout_seconds);
                settle(CallResult::failed(notices::unanswered(&why)))
            }
            Gate::Started(_) => match call.child.map(|child| (child, self.agent(child))) {
                Some((id, child)) if child.run.as_ref().is_some_and(|run| run.background) => {
                    settle(Report::running(id))
                }
                Some((_, child)) => child.report.as_ref().map_or(Step::Wait(None), |report| settle(report.result())),
                None if call.is_subagent() || call.is_question() || call.is_on_runner(options) => {
                    Step::RunCalls(vec![id])
                }
                None => Step::Wait(None),
            },
        })
    }

    fn may_run_side_by_side(&self, id: CallId) -> bool {
        self.calls.get(id).is_some_and(|call| call.kind == Some(ToolKind::Read))
            && self.calls.get_open(id).is_some_and(|open| !open.in_order)
    }

    /// Whether the call started, failed by its own fault, and is of a tool that the session lists in `fatal_tools`.
    fn is_fatal(&self, call: &Exchange, options: &SessionOptions) -> bool {
        call.is_error
            && lists_tool(&options.fatal_tools, &call.name)
            && !self.calls.is_open(call.id)
            && self.calls.get(call.id).is_some_and(|call| call.state.has_started() && !call.is_settled_by_restart)
    }
}

pub(super) fn earlier(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    one.into_iter().chain(other).min()
}
