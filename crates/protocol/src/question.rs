//! A model's questions to its user, and their answers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{AgentId, CallId, Timestamp, TurnId};

/// A call of `ask_user`, which waits for a person's answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Question {
    pub call_id: CallId,
    pub question: String,
    /// Answers that the model suggests. Any other is taken too.
    pub options: Vec<String>,
    pub timeout_seconds: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PendingQuestion {
    #[serde(flatten)]
    pub question: Question,
    pub turn_id: Option<TurnId>,
    pub agent_id: AgentId,
    pub asked_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerRequest {
    pub call_id: CallId,
    /// What the model reads. With `declined` it is the reason, and may be left out.
    #[serde(default)]
    pub answer: String,
    /// Tells the model to go on without an answer.
    #[serde(default)]
    pub declined: bool,
}
