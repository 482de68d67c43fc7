//! What the journal stores of a prompt.

use candor_protocol::{Budget, OnRestart, TaskId, TurnId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// What a turn was asked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub text: String,
    /// What the operator's hooks add to it for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<TurnId>,
    /// The task whose end began the turn. Only in format 2, which `wake_on_task_end` has raised the session to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub woken_by: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    pub budget: Budget,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<Idempotency>,
    /// Settled when the prompt is admitted, so that nodes with different defaults agree on it.
    #[serde(skip_serializing_if = "is_default")]
    pub on_restart: OnRestart,
}

/// An `Idempotency-Key`, and a digest of the request that it came with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: String,
    pub digest: String,
}

/// An image whose blob is already stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredImage {
    pub blob: String,
    pub media_type: String,
    pub bytes: usize,
    pub width: u32,
    pub height: u32,
}
