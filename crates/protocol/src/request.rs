//! Request bodies. Each refuses a field that it does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{ApprovalScope, CallId, CheckpointId, IfBusy, SessionOrder, TerminalSize, TurnId};

/// What may be spent, children included. A turn that runs out ends as `blocked`, with the reason `budget`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    /// Input and output together. Checked before each model request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Time spent in turns. Stops whatever is running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// In the unit of the operator's prices. Checked before each model request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// Which sessions to list, and in what order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SessionFilter {
    /// Text that the title holds, in any letter case.
    pub q: Option<String>,
    /// Keys of the metadata, each with the value that it must have.
    pub metadata: Vec<(String, String)>,
    pub order: SessionOrder,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PromptRequest {
    /// Required, here or as `?prompt=`.
    pub prompt: String,
    pub images: Vec<ImageUpload>,
    /// With `false`, the reply is the finished turn as JSON.
    pub stream: Option<bool>,
    pub if_busy: IfBusy,
    /// A JSON Schema that the final answer must satisfy. The turn's `output` then holds it.
    #[schema(value_type = Option<Object>)]
    pub output_schema: Option<Value>,
    /// For this turn.
    pub budget: Budget,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageUpload {
    /// The content decides; this is only a hint.
    #[serde(default)]
    pub media_type: String,
    /// PNG, JPEG, GIF or WebP, in base64.
    pub data: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ResumeRequest {
    pub stream: Option<bool>,
    /// For the new turn. By default, the same again as the turn that it carries on from had.
    pub budget: Option<Budget>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CancelRequest {
    /// Name it, and a late cancel spares the next turn.
    pub turn_id: Option<TurnId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveRequest {
    pub request_id: String,
    pub approved: bool,
    /// For the model to read.
    #[serde(default)]
    pub feedback: Option<String>,
    #[serde(default)]
    pub scope: ApprovalScope,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClaimRequest {
    pub call_id: CallId,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolResultRequest {
    pub call_id: CallId,
    /// What the model reads.
    pub content: String,
    #[serde(default)]
    pub is_error: bool,
    /// Ends the turn as `tool_fatal`.
    #[serde(default)]
    pub fatal: bool,
}

/// A command of the client's own. It runs in the background, outside any turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskRequest {
    pub command: String,
    /// Seconds.
    #[serde(default)]
    pub timeout: Option<u64>,
    /// A folder inside the workspace.
    #[serde(default)]
    pub cwd: Option<String>,
    /// Only the names are journalled, and told to the model.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Runs it on a terminal, which clients can type into and attach to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tty: bool,
    /// The terminal's width; 80 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 2000)]
    pub cols: Option<u16>,
    /// The terminal's height; 24 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 2000)]
    pub rows: Option<u16>,
    /// The model is not told of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quiet: bool,
}

impl TaskRequest {
    /// Stands in for a value of `env`.
    pub const HIDDEN: &str = "[hidden]";

    /// The size of its terminal, if it asks for one. The error names the field, and the fix.
    pub fn terminal(&self) -> Result<Option<TerminalSize>, String> {
        let TerminalSize { cols, rows } = TerminalSize::DEFAULT;
        let size = TerminalSize { cols: self.cols.unwrap_or(cols), rows: self.rows.unwrap_or(rows) };
        match self.cols.or(self.rows) {
            _ if self.tty => size.check().map(Some),
            Some(_) => Err("tty: expected true, since `cols` and `rows` are the size of a terminal".into()),
            None => Ok(None),
        }
    }

    /// The request as the JSON arguments of a `bash_run` call, without the values of `env`, which may be secrets.
    pub fn public_arguments(&self) -> String {
        let env = self.env.keys().map(|name| (name.clone(), Self::HIDDEN.to_owned())).collect();
        serde_json::json!(Self { env, command: self.command.clone(), cwd: self.cwd.clone(), ..*self }).to_string()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CheckpointRequest {
    pub label: Option<String>,
    /// With `false`, only the history is marked, and no snapshot of the files is taken.
    pub files: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RestoreRequest {
    /// Also put the files back as they were.
    pub files: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ForkRequest {
    /// By default, the session as it is now.
    pub checkpoint_id: Option<CheckpointId>,
}
