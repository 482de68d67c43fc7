//! Why a turn failed, as an `Error` event and a failure record say it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{AgentId, CallId, Effects, Timestamp, TurnId};

/// Why a turn failed, and what may already have happened. It holds no prompt, argument, result or provider text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(from = "StoredFailure")]
pub struct Failure {
    pub code: FailureCode,
    /// Whether waiting may help, with nothing changed. Whether the prompt is safe to send again is `effects.retry`.
    pub transient: bool,
    /// The server's own sentence: the cause, and what to do.
    pub error: String,
    /// 32 hex digits, new for each failure. It names the failure record and the log line.
    pub trace_id: String,
    pub origin: Origin,
    pub effects: Effects,
    /// Present where a provider is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderFailure>,
}

/// A failure as any version wrote it. The first had no `transient`.
#[derive(Deserialize)]
struct StoredFailure {
    code: FailureCode,
    transient: Option<bool>,
    error: String,
    trace_id: String,
    origin: Origin,
    effects: Effects,
    provider: Option<ProviderFailure>,
}

impl From<StoredFailure> for Failure {
    fn from(StoredFailure { code, transient, error, trace_id, origin, effects, provider }: StoredFailure) -> Self {
        Self { code, transient: transient.unwrap_or(code.is_transient()), error, trace_id, origin, effects, provider }
    }
}

impl Failure {
    /// As an event carries it.
    pub fn abridged(&self) -> Self {
        Self { effects: self.effects.abridged(), ..self.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    ToolFatal,
    ProviderUnavailable,
    ProviderAuth,
    ProviderQuota,
    ProviderRejected,
    ContextOverflow,
    Cancelled,
    TimedOut,
    Interrupted,
    StorageUnavailable,
    Internal,
    RunnerUnavailable,
}

impl FailureCode {
    /// Whether the cause may pass by itself.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::ProviderUnavailable | Self::Interrupted | Self::StorageUnavailable | Self::RunnerUnavailable
        )
    }
}

/// Where the failure arose.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    pub stage: Stage,
    pub agent_id: AgentId,
    pub call_id: Option<CallId>,
    /// `unknown_tool` for a name that the model made up.
    pub tool_name: Option<String>,
}

/// A stage of the turn pipeline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    ResolveSession,
    #[default]
    LoadState,
    BuildContext,
    RunModel,
    RunTools,
    SaveState,
    Dispatch,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ProviderFailure {
    /// The HTTP status of the last attempt, if it got that far.
    pub status: Option<u16>,
    pub attempts: u32,
    pub request_id: Option<String>,
}

/// A stored failure: the `Error`'s fields, and timings.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailureRecord {
    #[serde(flatten)]
    pub failure: Failure,
    pub session_id: String,
    pub turn_id: Option<TurnId>,
    pub agent_id: AgentId,
    pub timestamp: Timestamp,
    pub started_at: Timestamp,
    pub elapsed_ms: u64,
}

/// The name that a unit variant has on the wire, for logs, metrics and sentences.
pub fn wire_name(variant: impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}
