//! A session's `rules`, and what the scopes of an approval cover.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RuleAction;

/// Allows, asks about or denies the calls that it matches, ahead of `approval_policy`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    /// A glob for the tool's name.
    pub tool: String,
    /// For `bash_run`: a glob for one command of a script, such as `git push *`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For the file tools: a glob for a path in the workspace, as in `.gitignore`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    pub action: RuleAction,
}

/// What an approval would allow from then on, by its scope, in words for a person. Null where that is nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ScopeCoverage {
    pub session: Option<String>,
    pub subcommand: Option<String>,
}
