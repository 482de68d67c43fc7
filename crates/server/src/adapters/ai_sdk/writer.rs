//! A turn as UI message chunks.

use candor_protocol::{BlockReason, CallId, Event, EventBody, EventId, Outcome, Phase, ToolCall, ToolResult};
use serde_json::{Value, json};

use crate::adapters::{
    entry::Place,
    input::Answer,
    relay::{CUT_SHORT, Frames, Question, Writer},
};

#[derive(Default)]
pub struct ChunkWriter {
    /// No chunk takes text back, so unless the page has promised to hide voided text, a reply's is held until it is whole.
    is_live: bool,
    client_tools: Vec<String>,
    answer: Option<Answer>,
    held: String,
    /// The event that each open part began with.
    text: Option<EventId>,
    reasoning: Option<EventId>,
    is_in_step: bool,
    open_calls: usize,
}

impl Writer for ChunkWriter {
    /// The SDK sends nothing while a response is open, and a reloaded page may be the one that made the claim.
    const WAITS_AT_CLAIMED_CALL: bool = true;

    fn begin(&mut self, out: &mut Frames, place: &Place) {
        (self.text, self.reasoning, self.is_in_step, self.answer) = (None, None, false, place.answer.clone());
        let metadata = json!({"session_id": place.session_id, "turn_id": place.turn, "status": "running"});
        out.push(json!({"type": "start", "messageId": place.turn, "messageMetadata": metadata}));
        if let Some(effects) = &place.carried {
            out.push(json!({"type": "data-resumed", "data": {"effects": effects}}));
        }
    }

    fn announce(&mut self, out: &mut Frames, event: &Event, call: &ToolCall, will_ask: bool) {
        // The SDK sends the last step by itself once, and as long as, the calls in it are settled. So a question shares
        // its step neither with an open call nor with an answer that has been sent.
        if will_ask && (self.open_calls > 0 || !self.is_in_step) {
            self.start_step(out);
        }
        self.open_calls += 1;
        out.push(tool_input(event, call, true));
    }

    fn show(&mut self, out: &mut Frames, event: &Event) {
        match &event.body {
            EventBody::ToolResultDelta { call_id, tool_name, result } => self.result(out, *call_id, tool_name, result),
            EventBody::ToolOutputDelta { .. } => {
                out.push(json!({"type": "data-tool-output", "data": event, "transient": true}));
            }
            EventBody::TaskEnded { .. } => out.push(json!({"type": "data-task", "data": event})),
            _ if event.agent_id.is_root() => self.show_root(out, event),
            // A child's text is not the answer. Its report is in the result of its `subagent` call.
            EventBody::TurnBegin { .. } | EventBody::TurnEnd { .. } | EventBody::SubagentFailed { .. } => {
                out.push(json!({"type": "data-subagent", "data": event}));
            }
            _ => {}
        }
    }

    fn ask(&mut self, out: &mut Frames, event: &Event, question: Question<'_>) {
        out.push(match question {
            Question::Approve(approval) => json!({
                "type": "tool-approval-request",
                "approvalId": approval.request_id,
                "toolCallId": approval.tool_call.call_id,
                "approvalDescriptor": {"preview": approval.preview, "timeout_seconds": approval.timeout_seconds},
            }),
            // The SDK's way to ask a person is a tool that the page runs.
            Question::Answer(call, question) => {
                let mut chunk = tool_input(event, call, false);
                chunk["input"] = json!({"question": question.question, "options": question.options});
                chunk
            }
            Question::Run { call, was_claimed } => {
                let mut chunk = tool_input(event, call, was_claimed);
                chunk["toolMetadata"]["claimed"] = json!(was_claimed);
                chunk
            }
        });
        self.finish(out, "tool-calls", json!({"status": "waiting"}));
    }

    fn cut_short(&mut self, out: &mut Frames) {
        self.fail(out, CUT_SHORT);
    }

    fn hand_over(&mut self, out: &mut Frames, turn: Value) {
        out.push(json!({"type": "data-handover", "data": turn, "transient": true}));
    }
}

impl ChunkWriter {
    pub fn new(is_live: bool, client_tools: Vec<String>) -> Self {
        Self { is_live, client_tools, ..Self::default() }
    }

    fn show_root(&mut self, out: &mut Frames, event: &Event) {
        let id = event.id.unwrap_or_default();
        match &event.body {
            EventBody::TurnStatusDelta { phase: Phase::Thinking, .. } => self.start_step(out),
            EventBody::ThinkingDelta { text } => write_part(out, "reasoning", &mut self.reasoning, id, text),
            EventBody::StreamDelta { content, .. } => {
                end_part(out, "reasoning", &mut self.reasoning, false);
                if self.is_live {
                    write_part(out, "text", &mut self.text, id, content);
                } else {
                    self.held.push_str(content);
                }
            }
            EventBody::TurnStatusDelta { phase: Phase::Replied, .. } => self.keep_reply(out, id),
            EventBody::ProviderRetry { .. } => {
                self.held.clear();
                self.end_parts(out, true);
                out.push(json!({"type": "data-retry", "data": event}));
            }
            EventBody::TurnContinued { .. } => {
                out.push(json!({"type": "data-continued", "data": event, "transient": true}));
            }
            EventBody::TurnEnd { completion_status, reason, effects, usage, output, .. } => {
                self.keep_reply(out, id);
                if reason.is_some() {
                    // In a step of its own, or the SDK would take a client tool's result for one still to send.
                    self.start_step(out);
                    out.push(json!({"type": "data-blocked", "data": event}));
                }
                let metadata =
                    json!({"status": completion_status, "effects": effects, "usage": usage, "output": output});
                self.finish(out, finish_reason(*reason), metadata);
            }
            EventBody::Error { failure, .. } => {
                self.keep_reply(out, id);
                let metadata = json!({"status": "failed", "effects": failure.effects});
                out.push(json!({"type": "message-metadata", "messageMetadata": metadata}));
                out.push(json!({"type": "data-failure", "data": event}));
                self.fail(out, &failure.error);
            }
            _ => {}
        }
    }

    fn result(&mut self, out: &mut Frames, call: CallId, tool: &String, result: &ToolResult) {
        self.open_calls = self.open_calls.saturating_sub(1);
        let mut chunk = match self.answer.as_ref().filter(|answer| answer.call() == call) {
            Some(Answer::ToolResult(_)) => return,
            Some(Answer::Approval(_, given)) if !given.approved && result.outcome == Outcome::NotRun => {
                return out.push(json!({"type": "tool-output-denied", "toolCallId": call}));
            }
            _ if result.is_error => json!({"type": "tool-output-error", "errorText": result.display_result}),
            // In the shape that the page gave it, since the page's own component shows it.
            _ if self.client_tools.contains(tool) => {
                let output = serde_json::from_str(&result.display_result).ok().filter(|json: &Value| !json.is_null());
                json!({"type": "tool-output-available", "output": output.unwrap_or(json!(result.display_result))})
            }
            _ => json!({"type": "tool-output-available", "output": result}),
        };
        (chunk["toolCallId"], chunk["providerExecuted"]) = (json!(call), json!(true));
        chunk["providerMetadata"] = json!({"candor": {"outcome": result.outcome}});
        out.push(chunk);
    }

    fn keep_reply(&mut self, out: &mut Frames, id: EventId) {
        if !self.held.is_empty() {
            write_part(out, "text", &mut self.text, id, &std::mem::take(&mut self.held));
        }
        self.end_parts(out, false);
    }

    fn end_parts(&mut self, out: &mut Frames, is_voided: bool) {
        end_part(out, "reasoning", &mut self.reasoning, is_voided);
        end_part(out, "text", &mut self.text, is_voided);
    }

    fn start_step(&mut self, out: &mut Frames) {
        self.end_step(out);
        self.is_in_step = true;
        out.push(json!({"type": "start-step"}));
    }

    fn end_step(&mut self, out: &mut Frames) {
        self.end_parts(out, false);
        if std::mem::take(&mut self.is_in_step) {
            out.push(json!({"type": "finish-step"}));
        }
    }

    fn finish(&mut self, out: &mut Frames, reason: &str, metadata: Value) {
        self.end_step(out);
        out.push(json!({"type": "finish", "finishReason": reason, "messageMetadata": metadata}));
        done(out);
    }

    fn fail(&mut self, out: &mut Frames, text: &str) {
        self.end_parts(out, false);
        out.push(json!({"type": "error", "errorText": text}));
        done(out);
    }
}

/// The SDK runs a call in the page unless it is `providerExecuted`.
fn tool_input(event: &Event, call: &ToolCall, is_run_elsewhere: bool) -> Value {
    json!({
        "type": "tool-input-available",
        "toolCallId": call.call_id,
        "toolName": call.tool_name,
        "input": call.arguments,
        "providerExecuted": is_run_elsewhere,
        "toolMetadata": {"agent_id": event.agent_id},
    })
}

fn write_part(out: &mut Frames, kind: &str, open: &mut Option<EventId>, at: EventId, delta: &str) {
    let id = *open.get_or_insert_with(|| {
        let metadata = json!({"candor": {"event_id": at}});
        out.push(json!({"type": format!("{kind}-start"), "id": at.to_string(), "providerMetadata": metadata}));
        at
    });
    out.push(json!({"type": format!("{kind}-delta"), "id": id.to_string(), "delta": delta}));
}

fn end_part(out: &mut Frames, kind: &str, open: &mut Option<EventId>, is_voided: bool) {
    let Some(id) = open.take() else { return };
    let metadata = is_voided.then(|| json!({"candor": {"event_id": id, "voided": true}}));
    out.push(json!({"type": format!("{kind}-end"), "id": id.to_string(), "providerMetadata": metadata}));
}

fn finish_reason(blocked: Option<BlockReason>) -> &'static str {
    match blocked {
        None => "stop",
        Some(BlockReason::MaxOutput) => "length",
        Some(BlockReason::Refusal) => "content-filter",
        Some(_) => "other",
    }
}

fn done(out: &mut Frames) {
    out.0.extend_from_slice(b"data: [DONE]\n\n");
}
