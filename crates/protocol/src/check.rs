//! Checks: commands that the server runs to judge a model's work.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::CheckTime;

/// A command that must exit with 0. It runs as a `bash_run` call with no approval, and must be safe to repeat.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub command: String,
    pub when: CheckTime,
    /// In seconds. By default, that of any command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 86400)]
    pub timeout: Option<u64>,
}
