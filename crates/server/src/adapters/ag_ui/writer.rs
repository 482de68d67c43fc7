//! A turn as AG-UI events.

use std::collections::BTreeMap;

use candor_protocol::{AgentId, Approval, CallId, Event, EventBody, EventId, Phase, ToolCall, ToolResult, Usage};
use serde_json::{Value, json};

use super::{
    request::QUESTION,
    transcript::{Transcript, call_message_id, event_of, message_id},
};
use crate::adapters::{
    entry::Place,
    input::Answer,
    relay::{CUT_SHORT, Frames, Question, Writer, drop_nulls},
};

const PROTOCOL_VERSION: &str = "1.0";

#[derive(Default)]
pub struct RunWriter {
    thread_id: String,
    run_id: String,
    /// The request's messages, until the run begins.
    sent: Vec<Value>,
    transcript: Transcript,
    /// The call whose result the client gave, and so already shows.
    answered: Option<CallId>,
    /// The message that each agent is writing.
    writing: BTreeMap<AgentId, (Kind, String)>,
    /// The children that are running, parents first. A run of one is named by its `subagent` call.
    children: Vec<Child>,
    /// Which agent made each call, which tells a child's parent.
    callers: BTreeMap<CallId, AgentId>,
}

struct Child {
    agent: AgentId,
    call: CallId,
    goal: String,
    parent: AgentId,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Reasoning,
}

impl Kind {
    /// The start of its events' names, and its role.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => ("TEXT", "assistant"),
            Self::Reasoning => ("REASONING", "reasoning"),
        }
    }
}

impl Writer for RunWriter {
    /// A run that ended there would pass for a finished turn.
    const WAITS_AT_CLAIMED_CALL: bool = false;

    fn begin(&mut self, out: &mut Frames, place: &Place) {
        self.writing.clear();
        self.transcript = Transcript::new(std::mem::take(&mut self.sent));
        self.answered =
            place.answer.as_ref().filter(|answer| matches!(answer, Answer::ToolResult(_))).map(Answer::call);
        let mut metadata = json!({"session_id": place.session_id, "turn_id": place.turn, "effects": place.carried});
        drop_nulls(&mut metadata);
        out.push(self.run_started(metadata));
        // What is about to be replayed must not be there twice.
        self.take_back(out, |message| event_of(message).is_some_and(|id| id > place.shown_through));
        self.children.iter().for_each(|child| out.push(self.child_started(child)));
    }

    fn announce(&mut self, out: &mut Frames, event: &Event, call: &ToolCall, _: bool) {
        let ToolCall { call_id, tool_name, arguments } = call;
        let (id, by) = (call_message_id(event.id.unwrap_or_default()), self.run_of(event.agent_id));
        let arguments = arguments.to_string();
        out.push(json!({
            "type": "TOOL_CALL_START",
            "toolCallId": call_id,
            "toolCallName": tool_name,
            "parentMessageId": id,
            "subagentRunId": by,
        }));
        out.push(json!({"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": arguments, "subagentRunId": by}));
        out.push(json!({"type": "TOOL_CALL_END", "toolCallId": call_id, "subagentRunId": by}));
        let calls =
            json!([{"id": call_id, "type": "function", "function": {"name": tool_name, "arguments": arguments}}]);
        self.transcript.add(json!({"id": id, "role": "assistant", "toolCalls": calls, "subagentRunId": by}));
        self.callers.insert(*call_id, event.agent_id);
    }

    fn show(&mut self, out: &mut Frames, event: &Event) {
        let (agent, id) = (event.agent_id, event.id.unwrap_or_default());
        let by = self.run_of(agent);
        let custom = |name| json!({"type": "CUSTOM", "name": name, "value": event, "subagentRunId": by});
        match &event.body {
            EventBody::StreamDelta { content, .. } => self.write(out, agent, Kind::Text, id, content),
            EventBody::ThinkingDelta { text } => self.write(out, agent, Kind::Reasoning, id, text),
            EventBody::TurnStatusDelta { phase: Phase::Replied | Phase::Faulted, .. } => self.end_message(out, agent),
            EventBody::ProviderRetry { discard_after, .. } => {
                let owner = json!(by);
                self.end_message(out, agent);
                self.take_back(out, |message| {
                    event_of(message).is_some_and(|id| id > *discard_after) && message["subagentRunId"] == owner
                });
                out.push(custom("candor.retry"));
            }
            EventBody::ToolOutputDelta { .. } => out.push(custom("candor.tool_output")),
            EventBody::TurnContinued { .. } => out.push(custom("candor.continued")),
            EventBody::TaskEnded { .. } => out.push(custom("candor.task")),
            EventBody::ToolResultDelta { call_id, result, .. } => self.result(out, event, *call_id, result),
            EventBody::TurnBegin { call_id: Some(call), prompt, .. } => {
                let parent = self.callers.get(call).copied().unwrap_or_default();
                let child = Child { agent, call: *call, goal: prompt.clone(), parent };
                out.push(self.child_started(&child));
                self.children.push(child);
            }
            EventBody::TurnEnd { .. } if !agent.is_root() => {
                self.end_child(out, agent, json!({"type": "SUBAGENT_FINISHED", "subagentRunId": by, "result": event}));
            }
            EventBody::SubagentFailed { failure } => {
                let (message, code) = (&failure.error, failure.code);
                let ending = json!({
                    "type": "SUBAGENT_ERROR", "subagentRunId": by, "message": message, "code": code, "metadata": event,
                });
                self.end_child(out, agent, ending);
            }
            EventBody::TurnEnd { usage, .. } => {
                self.finish(out, json!({"result": event, "usage": [token_usage(usage)]}));
            }
            EventBody::Error { failure, .. } => {
                self.end_messages(out);
                out.push(
                    json!({"type": "RUN_ERROR", "message": failure.error, "code": failure.code, "metadata": event}),
                );
            }
            _ => {}
        }
    }

    fn ask(&mut self, out: &mut Frames, event: &Event, question: Question<'_>) {
        let outcome = match question {
            Question::Approve(approval) => {
                json!({"type": "interrupt", "interrupts": [interrupt(approval, self.run_of(event.agent_id))]})
            }
            Question::Answer(_, question) => {
                json!({"type": "interrupt", "interrupts": [question_interrupt(question, self.run_of(event.agent_id))]})
            }
            Question::Run { call, .. } => json!({"type": "success", "pendingToolCallIds": [call.call_id]}),
        };
        self.finish(out, json!({"outcome": outcome}));
    }

    fn cut_short(&mut self, out: &mut Frames) {
        self.end_messages(out);
        let metadata = json!({"effects": candor_protocol::Effects::unvouched()});
        out.push(json!({"type": "RUN_ERROR", "message": CUT_SHORT, "code": "stream_closed", "metadata": metadata}));
    }

    fn hand_over(&mut self, out: &mut Frames, turn: Value) {
        out.push(json!({"type": "CUSTOM", "name": "candor.handover", "value": turn}));
    }
}

impl RunWriter {
    pub fn new(thread_id: String, run_id: String, sent: Vec<Value>) -> Self {
        Self { thread_id, run_id, sent, ..Self::default() }
    }

    /// For a thread in which there is nothing to do or to follow.
    pub fn empty_run(mut self) -> Frames {
        let mut out = Frames::default();
        out.push(self.run_started(Value::Null));
        self.finish(&mut out, json!({}));
        out
    }

    fn run_started(&self, metadata: Value) -> Value {
        json!({
            "type": "RUN_STARTED",
            "threadId": self.thread_id,
            "runId": self.run_id,
            "protocolVersion": PROTOCOL_VERSION,
            "metadata": metadata,
        })
    }

    /// A run may leave nothing open, so children that go on are suspended here, and started again by the next run.
    fn finish(&mut self, out: &mut Frames, mut finished: Value) {
        self.end_messages(out);
        for child in self.children.iter().rev() {
            out.push(
                json!({"type": "SUBAGENT_FINISHED", "subagentRunId": child.call, "outcome": {"type": "suspended"}}),
            );
        }
        finished["type"] = json!("RUN_FINISHED");
        (finished["threadId"], finished["runId"]) = (json!(self.thread_id), json!(self.run_id));
        out.push(finished);
    }

    fn run_of(&self, agent: AgentId) -> Option<CallId> {
        self.children.iter().find(|child| child.agent == agent).map(|child| child.call)
    }

    fn child_started(&self, child: &Child) -> Value {
        json!({
            "type": "SUBAGENT_STARTED",
            "subagentRunId": child.call,
            "name": child.agent,
            "description": child.goal,
            "parentToolCallId": child.call,
            "parentSubagentRunId": self.run_of(child.parent),
        })
    }

    fn end_child(&mut self, out: &mut Frames, agent: AgentId, ending: Value) {
        self.end_message(out, agent);
        self.children.retain(|child| child.agent != agent);
        out.push(ending);
    }

    fn result(&mut self, out: &mut Frames, event: &Event, call: CallId, result: &ToolResult) {
        if self.answered == Some(call) {
            return;
        }
        // A result that the client gave too late is not what the model read.
        let call_id = json!(call);
        self.take_back(out, |message| message["toolCallId"] == call_id);
        let (id, by) = (message_id(event.id.unwrap_or_default()), self.run_of(event.agent_id));
        let ToolResult { is_error, display_result: content, result, outcome, images } = result;
        let metadata = json!({"is_error": is_error, "outcome": outcome, "result": result, "images": images});
        let mut message =
            json!({"toolCallId": call, "role": "tool", "content": content, "metadata": metadata, "subagentRunId": by});
        let mut event = message.clone();
        (event["type"], event["messageId"], message["id"]) = (json!("TOOL_CALL_RESULT"), json!(id), json!(id));
        out.push(event);
        self.transcript.add(message);
    }

    fn write(&mut self, out: &mut Frames, agent: AgentId, kind: Kind, at: EventId, delta: &str) {
        let ((prefix, role), by) = (kind.names(), self.run_of(agent));
        let id = match self.writing.get(&agent) {
            Some((open, id)) if *open == kind => id.clone(),
            _ => {
                let id = message_id(at);
                self.end_message(out, agent);
                if kind == Kind::Reasoning {
                    out.push(json!({"type": "REASONING_START", "messageId": id, "subagentRunId": by}));
                }
                let start = format!("{prefix}_MESSAGE_START");
                out.push(json!({"type": start, "messageId": id, "role": role, "subagentRunId": by}));
                if !self.transcript.contains(&id) {
                    self.transcript.add(json!({"id": id, "role": role, "content": "", "subagentRunId": by}));
                }
                self.writing.insert(agent, (kind, id.clone()));
                id
            }
        };
        let content = format!("{prefix}_MESSAGE_CONTENT");
        out.push(json!({"type": content, "messageId": id, "delta": delta, "subagentRunId": by}));
        self.transcript.extend_text(&id, delta);
    }

    fn end_message(&mut self, out: &mut Frames, agent: AgentId) {
        let Some((kind, id)) = self.writing.remove(&agent) else { return };
        let by = self.run_of(agent);
        out.push(json!({"type": format!("{}_MESSAGE_END", kind.names().0), "messageId": id, "subagentRunId": by}));
        if kind == Kind::Reasoning {
            out.push(json!({"type": "REASONING_END", "messageId": id, "subagentRunId": by}));
        }
    }

    fn end_messages(&mut self, out: &mut Frames) {
        while let Some(&agent) = self.writing.keys().next() {
            self.end_message(out, agent);
        }
    }

    fn take_back(&mut self, out: &mut Frames, is_void: impl Fn(&Value) -> bool) {
        if let Some(snapshot) = self.transcript.take_back(is_void) {
            out.push(snapshot);
        }
    }
}

/// It has no `expiresAt`: `HttpAgent` would throw on a late answer, which is better sent, as it fetches what came next.
fn interrupt(approval: &Approval, by: Option<CallId>) -> Value {
    let ToolCall { call_id, tool_name, .. } = &approval.tool_call;
    let mut interrupt = json!({
        "id": format!("{call_id}:{}", approval.request_id),
        "reason": "tool_call",
        "message": format!("Allow this call of {tool_name}?"),
        "toolCallId": call_id,
        "subagentRunId": by,
        "responseSchema": {
            "type": "object",
            "required": ["approved"],
            "additionalProperties": false,
            "properties": {
                "approved": {"type": "boolean"},
                "feedback": {"type": "string"},
                "scope": {"enum": ["once", "session"]},
            },
        },
        "metadata": approval,
    });
    drop_nulls(&mut interrupt);
    interrupt
}

fn question_interrupt(question: &candor_protocol::Question, by: Option<CallId>) -> Value {
    let mut interrupt = json!({
        "id": format!("{}:{QUESTION}", question.call_id),
        "reason": "input_required",
        "message": question.question,
        "toolCallId": question.call_id,
        "subagentRunId": by,
        "responseSchema": {
            "type": "object",
            "required": ["answer"],
            "additionalProperties": false,
            "properties": {"answer": {"type": "string", "examples": question.options}},
        },
        "metadata": question,
    });
    drop_nulls(&mut interrupt);
    interrupt
}

fn token_usage(usage: &Usage) -> Value {
    json!({
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.total(),
        "cachedInputTokens": usage.cache_read_tokens,
        "cacheWriteInputTokens": usage.cache_write_tokens,
    })
}
