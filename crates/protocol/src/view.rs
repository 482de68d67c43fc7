//! What the routes say of a session. All of it is read from the journal.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    AgentId, Approval, ApprovalPolicy, BlockReason, Budget, CallId, CheckpointId, Effects, EventId, Failure, GitOrigin,
    ImageRef, McpServerView, OnRestart, Role, Timestamp, ToolKind, ToolResult, TurnId, Usage,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub id: String,
    /// The same as `id`.
    pub session_id: String,
    /// A path on the server, or on the session's runner.
    pub workspace: String,
    /// Whether the server made the workspace, and will erase it with the session.
    pub managed: bool,
    pub created_at: Timestamp,
    pub last_activity: Timestamp,
    pub turn_in_progress: bool,
    pub pending_approval: bool,
    #[schema(value_type = u64)]
    pub last_event_id: EventId,
    pub model: String,
    /// The session's own list, or else the server's.
    #[serde(default)]
    pub fallback_models: Vec<String>,
    pub title: Option<String>,
    #[schema(value_type = Object)]
    pub metadata: Value,
    pub approval_policy: ApprovalPolicy,
    #[serde(default)]
    pub rules: Vec<crate::ToolRule>,
    #[serde(default)]
    pub read_only: bool,
    pub approval_timeout_seconds: u64,
    pub max_steps: u32,
    #[serde(default)]
    pub wake_on_task_end: bool,
    pub blocked_tools: Vec<String>,
    pub fatal_tools: Vec<String>,
    /// Their names.
    pub client_tools: Vec<String>,
    /// Their names, whether they are the operator's or the session's own.
    pub mcp_servers: Vec<String>,
    /// Those of them that are its own, or are required.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mcp_details: Vec<McpServerView>,
    #[serde(default)]
    pub checks: Vec<crate::Check>,
    #[serde(default)]
    pub ask_user: bool,
    #[serde(default)]
    pub web_fetch: bool,
    /// The questions that wait for an answer, children's included. Only from `GET /sessions/{id}`, and with `ask_user`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending_questions: Option<Vec<crate::PendingQuestion>>,
    pub budget: Budget,
    /// The session's own choice, or else the server's.
    #[serde(default)]
    pub on_restart: OnRestart,
    /// Absent if the workspace is on the server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// Absent unless the session was made from a repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitOrigin>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub turn_id: TurnId,
    pub status: TurnStatus,
    /// Why it is `blocked`.
    pub reason: Option<BlockReason>,
    pub prompt: String,
    /// What the root agent wrote, voided attempts left out.
    pub text: String,
    /// Its last reply alone.
    #[serde(default)]
    pub final_text: String,
    /// The validated answer, if the prompt had an `output_schema`.
    pub output: Option<Value>,
    /// Children, retries and summaries included.
    pub usage: Usage,
    /// Where the operator has configured prices.
    pub cost: Option<f64>,
    pub effects: Effects,
    pub failure: Option<Failure>,
    pub resumed_from: Option<TurnId>,
    /// The task whose end began it. Only with `wake_on_task_end`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub woken_by: Option<crate::TaskId>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl Turn {
    /// A turn of which nothing is known yet, so its effects vouch for nothing.
    pub fn queued(turn_id: TurnId) -> Self {
        Self {
            turn_id,
            status: TurnStatus::Queued,
            reason: None,
            prompt: String::new(),
            text: String::new(),
            final_text: String::new(),
            output: None,
            usage: Usage::default(),
            cost: None,
            effects: Effects::unvouched(),
            failure: None,
            resumed_from: None,
            woken_by: None,
            created_at: Timestamp::now(),
            ended_at: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TurnStatus {
    Queued,
    Running,
    Completed,
    Blocked,
    Failed,
}

/// A prompt, or one reply of the model with its calls.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub role: Role,
    pub turn_id: TurnId,
    pub agent_id: AgentId,
    /// The id of its first event.
    #[schema(value_type = u64)]
    pub event_id: EventId,
    pub timestamp: Timestamp,
    pub content: String,
    pub thinking: String,
    pub images: Vec<ImageRef>,
    pub tool_calls: Vec<MessageCall>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MessageCall {
    pub call_id: CallId,
    pub tool_name: String,
    /// Null until the model's reply is complete.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Value>,
    /// Null until the call has started.
    pub kind: Option<ToolKind>,
    /// Live output, until there is a result.
    pub output: String,
    pub result: Option<ToolResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PendingApproval {
    #[serde(flatten)]
    pub approval: Approval,
    pub turn_id: Option<TurnId>,
    pub agent_id: AgentId,
    pub requested_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub checkpoint_id: CheckpointId,
    /// The journal's name, which is the session's id.
    pub tape_id: String,
    pub session_id: String,
    /// How many events came before it.
    pub entry_count: u64,
    /// How many of those a summary stood in for.
    pub window_start: u64,
    pub created_at: Timestamp,
    pub label: Option<String>,
    /// Whether it has a snapshot of the files.
    pub files: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
}
