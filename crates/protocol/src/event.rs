//! What a session's stream carries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    AgentId, ApprovalPolicy, ApprovalScope, CallEffect, CallId, CheckpointId, Effects, EventId, Failure, FailureCode,
    OnRestart, OutputStream, Task, TaskId, Timestamp, ToolKind, TurnId, Usage,
};

/// One server-sent event. Ignore the types and fields that you do not know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Sent as the SSE `id`. Absent only from what no journal holds: a provisional `Error`, or the `SessionClosed` of a
    /// session that is already erased.
    #[serde(skip)]
    pub id: Option<EventId>,
    #[serde(flatten)]
    pub body: EventBody,
    #[schema(value_type = String)]
    pub session_id: Arc<str>,
    /// Null outside a turn. A child's events carry the root turn's.
    pub turn_id: Option<TurnId>,
    pub agent_id: AgentId,
    pub timestamp: Timestamp,
}

impl Event {
    /// Whether this is the one ending of a turn.
    pub fn is_ending(&self) -> bool {
        self.agent_id.is_root() && matches!(self.body, EventBody::TurnEnd { .. } | EventBody::Error { .. })
    }
}

/// Declares `EventBody`, and `name` with it so that the two cannot drift apart.
macro_rules! events {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* })*) => {
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(tag = "type")]
        pub enum EventBody {
            $($(#[$doc])* $name { $($fields)* },)*
        }

        impl EventBody {
            /// The SSE `event`, and the `type` in the data.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => stringify!($name),)*
                }
            }
        }
    };
}

events! {
    /// A prompt waits behind the running turn.
    TurnQueued { prompt: String, images: Vec<ImageRef> }
    /// A turn, or a child's run, begins.
    TurnBegin {
        prompt: String,
        images: Vec<ImageRef>,
        /// The turn that this one carries on from.
        resumed_from: Option<TurnId>,
        /// For a child: its `subagent` call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call_id: Option<CallId>,
        /// The task whose end began the turn, which then has no prompt. Only with `wake_on_task_end`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        woken_by: Option<TaskId>,
    }
    /// A server has taken over a turn that another began. Only with `on_restart: continue`.
    TurnContinued { reason: ContinueReason }
    /// The turn is going to fail with this code, and no restart will continue it. Only with `on_restart: continue`,
    /// or for a child that its parent has stopped.
    TurnStopping { code: FailureCode }
    /// A prompt joins the running turn, before its next model request.
    PromptSteered { prompt: String, images: Vec<ImageRef> }
    /// A model request begins or ends.
    TurnStatusDelta {
        phase: Phase,
        elapsed_seconds: f64,
        /// The turn's so far, children included.
        tokens_in: u64,
        tokens_out: u64,
        model_name: String,
        /// How full this agent's context window is.
        context_percent: f64,
    }
    /// Text that the model wrote, and nothing else.
    StreamDelta { content: String, role: Role }
    ThinkingDelta { text: String }
    /// The model has begun a call, or the server one of the session's `checks`.
    ToolCallOpened {
        call_id: CallId,
        tool_name: String,
        /// Present if the call is a check.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        check: Option<crate::CheckTime>,
    }
    /// The whole call, once the model's reply is complete.
    ToolCallDelta {
        call_id: CallId,
        tool_name: String,
        #[schema(value_type = Object)]
        arguments: Value,
        /// What the model wrote, if that is no JSON object. `arguments` is then empty.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        raw_arguments: Option<String>,
    }
    ApprovalRequest {
        #[serde(flatten)]
        approval: Approval,
    }
    ApprovalResponse { request_id: String, approved: bool, feedback: Option<String>, scope: ApprovalScope }
    /// Committed before the tool runs. For a client tool, the signal to claim and run it.
    ToolStarted { call_id: CallId, tool_name: String, kind: ToolKind }
    /// Answer it with `POST …/answers`. Its call's `ToolResultDelta` says that it is no longer open.
    QuestionAsked {
        #[serde(flatten)]
        question: crate::Question,
    }
    /// A client has taken on a call of a client tool.
    ToolClaimed { call_id: CallId }
    /// A command's live output, capped.
    ToolOutputDelta { call_id: CallId, stream: OutputStream, text: String }
    ToolResultDelta {
        call_id: CallId,
        tool_name: String,
        #[serde(flatten)]
        result: ToolResult,
    }
    /// A command that went on in the background is over.
    TaskEnded {
        call_id: CallId,
        #[serde(flatten)]
        task: Task,
    }
    /// A model request failed and will be sent again.
    ProviderRetry {
        /// The attempt that failed, from 1.
        attempt: u32,
        delay_ms: u64,
        /// `restart` if the request was lost with its server, and `rate_limit_wait` if it was put off for a rate limit
        /// that another request met. Neither uses up an attempt.
        code: String,
        /// This agent's deltas and opened calls with a higher id are void.
        discard_after: u64,
    }
    /// One of `fallback_models` has taken over for the rest of the turn, children included.
    ModelSwitched {
        model: String,
        /// What the model before it last failed with, as in `ProviderRetry`, or `quota`.
        code: String,
    }
    /// Part of the history is left out of model requests from here on. The journal keeps it all.
    ContextTrimmed { reason: TrimReason, left_out: LeftOut }
    /// The turn goes on without something that it was meant to have. Each is said once in a turn. With the code
    /// `hook_said`, it is instead what a hook tells the model.
    Notice { code: String, message: String }
    /// A turn, or a child's run, ends without failing.
    TurnEnd {
        completion_status: Completion,
        reason: Option<BlockReason>,
        effects: Effects,
        usage: Usage,
        /// How many calls were blocked, denied or left unapproved.
        denied_calls: u64,
        /// The background tasks that run on: the session's, or for a child its own. Quiet ones are left out.
        #[serde(default)]
        running_tasks: Vec<TaskId>,
        /// The validated answer, if the prompt had an `output_schema`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Value>,
    }
    /// The turn failed. Root agent only.
    Error {
        #[serde(flatten)]
        failure: Failure,
        /// The journal cannot be written. The stored ending follows once it can.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        provisional: bool,
    }
    /// A child's ending, in place of `TurnEnd`.
    SubagentFailed { failure: Failure }
    CheckpointCreated { checkpoint_id: CheckpointId, label: Option<String> }
    HistoryRestored { checkpoint_id: CheckpointId, files: bool, not_undone: Vec<CallEffect> }
    /// The files that this turn changed are being put back.
    TurnReverted { not_undone: Vec<CallEffect> }
    /// What a revert or a restore replaced is being brought back.
    RevertUndone { undone: crate::RevertId, files: bool, conversation: bool }
    /// A revert, a restore or an undo has finished with the files.
    FilesRestored {
        /// Files that were left alone.
        skipped: Vec<String>,
        /// Why it stopped short, if it did.
        error: Option<String>,
        /// What snapshots do not hold, and so was not put back.
        #[serde(default)]
        left_out: Vec<crate::LeftOutPath>,
        /// For `POST …/reverts/{revert_id}/undo`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revert_id: Option<crate::RevertId>,
    }
    /// A client wrote or removed this file while a turn ran, so an undo of that turn leaves it alone.
    FileSaved { path: String }
    SessionUpdated {
        model: String,
        title: Option<String>,
        approval_policy: ApprovalPolicy,
        /// Absent if the session follows the server's default.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        on_restart: Option<OnRestart>,
    }
    /// The events before this one were copied from another session.
    SessionForked { forked_from: String }
    SessionClosed {}
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
}

/// How a turn lost its last server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContinueReason {
    /// It died, or lost its lease.
    Crash,
    /// It was told to stop, and gave the turn up.
    Handover,
}

/// An image, served at `/sessions/{id}/blobs/{blob_id}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImageRef {
    pub blob_id: String,
    pub media_type: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// A request is on its way to the model.
    Thinking,
    Replied,
    /// The attempt failed. A `ProviderRetry` or an ending follows.
    Faulted,
    /// A request for a summary has ended.
    Compacting,
}

/// A call that waits for a person's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub request_id: String,
    pub tool_call: ToolCall,
    pub timeout_seconds: u64,
    /// For an edit: a unified diff. If the file changes after this was made, the call does not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// What each scope would allow from then on. Absent in a request that an earlier version stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covers: Option<crate::ScopeCoverage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    pub call_id: CallId,
    pub tool_name: String,
    /// Exactly what will run.
    #[schema(value_type = Object)]
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolResult {
    pub is_error: bool,
    /// What the model reads.
    pub display_result: String,
    #[schema(value_type = Option<Object>)]
    pub result: Option<Value>,
    pub outcome: Outcome,
    pub images: Vec<ImageRef>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    /// It goes on in the background.
    Running,
    /// It started, and was cut off or lost sight of.
    Unknown,
    /// There was no `ToolStarted`.
    NotRun,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrimReason {
    Tokens,
    Images,
    Bytes,
}

/// How much a trim left out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeftOut {
    pub images: u64,
    pub tool_results: u64,
    /// Replaced by a summary.
    pub messages: u64,
    /// The model wrote no usable summary, so a digest of the transcript stands in.
    #[serde(default)]
    pub by_digest: bool,
    /// Replies whose reasoning the provider would not take back.
    pub reasoning: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    Completed,
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlockReason {
    MaxSteps,
    RepeatedCalls,
    Budget,
    MaxOutput,
    Refusal,
    InvalidOutput,
    ChecksFailed,
}
