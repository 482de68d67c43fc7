//! From a stored record to the event that clients see. It needs no other record, so a stream can start anywhere.

use std::sync::Arc;

use candor_protocol::{CallId, CheckpointId, Completion, Event, EventBody, ImageRef, Phase, Role, ToolResult, TurnId};
use serde_json::{Map, Value};

use super::{
    Attempt, AttemptOutcome, CHECK_TOOL, CallResult, Ended, Entry, Gauge, Prompt, Record, StoredImage, Verdict,
};

impl Entry {
    pub fn into_event(self, session_id: &Arc<str>) -> Event {
        let Self { id, at, by, record } = self;
        let body = match record {
            Record::Queued { prompt, .. } => {
                EventBody::TurnQueued { prompt: prompt.text.clone(), images: image_refs(&prompt.images) }
            }
            Record::Began(prompt) | Record::Withdrawn(prompt) => begin(&prompt),
            Record::Steered(prompt) => {
                EventBody::PromptSteered { prompt: prompt.text.clone(), images: image_refs(&prompt.images) }
            }
            Record::Continued { reason } => EventBody::TurnContinued { reason },
            Record::Stopping { cause, .. } => EventBody::TurnStopping { code: cause.code() },
            Record::ChildBegan { call, goal, resumed_from, .. } => child_begin(call, goal, resumed_from),
            Record::Asked { gauge, .. } => status(Phase::Thinking, gauge),
            Record::Text(content) => EventBody::StreamDelta { content, role: Role::Assistant },
            Record::Thinking(text) => EventBody::ThinkingDelta { text },
            Record::CallOpened { name, .. } => {
                EventBody::ToolCallOpened { call_id: CallId(id), tool_name: name, check: None }
            }
            Record::CheckOpened { when, .. } => {
                EventBody::ToolCallOpened { call_id: CallId(id), tool_name: CHECK_TOOL.to_owned(), check: Some(when) }
            }
            Record::Attempted(attempt) => attempted(*attempt),
            Record::CallMade { call, name, arguments, .. } => whole_call(call, name, arguments),
            Record::Retrying { attempt, delay_ms, code, discard_after, .. } => {
                EventBody::ProviderRetry { attempt, delay_ms, code, discard_after }
            }
            Record::Switched { model, code } => EventBody::ModelSwitched { model, code },
            Record::Trimmed { reason, left_out, .. } => EventBody::ContextTrimmed { reason, left_out },
            Record::Warned(warning) => EventBody::Notice { code: warning.code, message: warning.message },
            Record::HookSaid(message) => EventBody::Notice { code: "hook_said".to_owned(), message },
            Record::ApprovalAsked { approval, .. } => EventBody::ApprovalRequest { approval: *approval },
            Record::ApprovalAnswered(answer) => EventBody::ApprovalResponse {
                request_id: answer.request_id,
                approved: answer.approved,
                feedback: answer.feedback,
                scope: answer.scope,
            },
            Record::Started { call, name, kind, .. } => EventBody::ToolStarted { call_id: call, tool_name: name, kind },
            Record::QuestionAsked(question) => EventBody::QuestionAsked { question: *question },
            Record::Claimed { call } => EventBody::ToolClaimed { call_id: call },
            Record::Output { call, stream, text } => EventBody::ToolOutputDelta { call_id: call, stream, text },
            Record::Settled { call, name, result } => {
                EventBody::ToolResultDelta { call_id: call, tool_name: name, result: tool_result(*result) }
            }
            Record::TaskEnded(task) => EventBody::TaskEnded { call_id: CallId(task.task_id.0), task: *task },
            Record::Ended(ended) => ending(*ended, by.agent.is_root()),
            Record::Checkpointed { label, .. } => {
                EventBody::CheckpointCreated { checkpoint_id: CheckpointId(id), label }
            }
            Record::Restored { checkpoint, files, not_undone, .. } => {
                EventBody::HistoryRestored { checkpoint_id: checkpoint, files: files.is_some(), not_undone }
            }
            Record::Reverted { not_undone, .. } => EventBody::TurnReverted { not_undone },
            Record::RevertUndone { revert, files, conversation, .. } => {
                EventBody::RevertUndone { undone: revert, files: files.is_some(), conversation }
            }
            Record::FilesRestored { skipped, error, left_out, revert } => {
                EventBody::FilesRestored { skipped, error, left_out, revert_id: revert }
            }
            Record::FileSaved { path } => EventBody::FileSaved { path },
            Record::Updated { model, title, approval_policy, on_restart } => {
                EventBody::SessionUpdated { model, title, approval_policy, on_restart }
            }
            Record::Forked { from, .. } => EventBody::SessionForked { forked_from: from },
            Record::Closed => EventBody::SessionClosed {},
        };
        Event {
            id: Some(id),
            body,
            session_id: session_id.clone(),
            turn_id: by.turn,
            agent_id: by.agent,
            timestamp: at,
        }
    }
}

fn begin(prompt: &Prompt) -> EventBody {
    let images = image_refs(&prompt.images);
    let Prompt { resumed_from, woken_by, .. } = *prompt;
    EventBody::TurnBegin { prompt: prompt.text.clone(), images, resumed_from, call_id: None, woken_by }
}

fn child_begin(call: CallId, goal: String, resumed_from: Option<TurnId>) -> EventBody {
    EventBody::TurnBegin { prompt: goal, images: Vec::new(), resumed_from, call_id: Some(call), woken_by: None }
}

fn attempted(attempt: Attempt) -> EventBody {
    let phase = match attempt.outcome {
        AttemptOutcome::Replied { .. } => Phase::Replied,
        AttemptOutcome::Faulted => Phase::Faulted,
        AttemptOutcome::Summary { .. } => Phase::Compacting,
    };
    status(phase, attempt.gauge)
}

fn status(phase: Phase, gauge: Gauge) -> EventBody {
    EventBody::TurnStatusDelta {
        phase,
        elapsed_seconds: gauge.elapsed_ms as f64 / 1000.0,
        tokens_in: gauge.tokens_in,
        tokens_out: gauge.tokens_out,
        model_name: gauge.model,
        context_percent: gauge.context_permille as f64 / 10.0,
    }
}

fn whole_call(call_id: CallId, tool_name: String, raw: String) -> EventBody {
    let (arguments, raw_arguments) = match serde_json::from_str(&raw) {
        Ok(object) => (object, None),
        Err(_) => (Map::new(), Some(raw).filter(|raw| !raw.trim().is_empty())),
    };
    EventBody::ToolCallDelta { call_id, tool_name, arguments: Value::Object(arguments), raw_arguments }
}

fn tool_result(result: CallResult) -> ToolResult {
    ToolResult {
        is_error: result.is_error,
        images: image_refs(&result.images),
        display_result: result.text,
        result: result.data,
        outcome: result.outcome,
    }
}

fn ending(ended: Ended, is_root: bool) -> EventBody {
    let (completion_status, reason, effects, output) = match ended.verdict {
        Verdict::Completed { effects, output } => (Completion::Completed, None, effects, output),
        Verdict::Blocked { effects, reason } => (Completion::Blocked, Some(reason), effects, None),
        Verdict::Failed(failure) if is_root => {
            return EventBody::Error { failure: failure.abridged(), provisional: false };
        }
        Verdict::Failed(failure) => return EventBody::SubagentFailed { failure: failure.abridged() },
    };
    let Ended { usage, denied_calls, running_tasks, .. } = ended;
    let effects = effects.abridged();
    EventBody::TurnEnd { completion_status, reason, effects, usage, denied_calls, running_tasks, output }
}

fn image_refs(images: &[StoredImage]) -> Vec<ImageRef> {
    images.iter().map(|image| ImageRef { blob_id: image.blob.clone(), media_type: image.media_type.clone() }).collect()
}
