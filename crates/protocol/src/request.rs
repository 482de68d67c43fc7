//! Request bodies. Each refuses a field that it does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    CallId, CheckpointId, GitOptions, GitPatch, McpEntry, McpServer, SealedSecrets, Secret, TerminalSize, TurnId,
};

/// Declares a choice that people type, so it is read in any letter case.
macro_rules! choice {
    ($name:ident { $($(#[$meta:meta])* $variant:ident = $text:literal,)* }) => {
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match String::deserialize(deserializer)?.trim().to_ascii_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(de::Error::custom(format_args!("expected one of: {}", [$($text),*].join(", ")))),
                }
            }
        }
    };
}

choice!(ApprovalPolicy {
    /// Never asks.
    Yolo = "yolo",
    /// Asks unless the call only reads.
    #[default]
    Auto = "auto",
    /// Always asks.
    Interactive = "interactive",
});

choice!(ApprovalScope {
    #[default]
    Once = "once",
    /// That tool from now on. For `bash_run`, only commands made of the same programs, with no new redirection.
    Session = "session",
});

choice!(IfBusy {
    #[default]
    Reject = "reject",
    /// Runs after the turns ahead of it, unless one of them fails.
    Queue = "queue",
    /// Joins the running turn before its next model request.
    Steer = "steer",
    /// Cancels the running turn, then runs.
    Interrupt = "interrupt",
});

choice!(OnRestart {
    /// The turn ends as `interrupted`.
    #[default]
    Fail = "fail",
    /// The turn goes on, on the restarted server or on another node.
    Continue = "continue",
});

/// Declares [`SessionOptions`], and a private twin that reads and writes its fields one by one. The options themselves
/// go through [`Joined`], since two of their fields are one list in JSON.
macro_rules! session_options {
    ($($field:tt)*) => {
        /// How a session behaves.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields, default, from = "Joined", into = "Joined")]
        pub struct SessionOptions { $($field)* }

        // `ToSchema`, which needs `Default`, is only there to accept the fields' `schema` attributes.
        #[derive(Default, Serialize, Deserialize, ToSchema)]
        #[serde(remote = "SessionOptions", deny_unknown_fields, default = "SessionOptions::default")]
        struct Fields { $($field)* }
    };
}

session_options! {
    /// A folder on the server. By default, a new and empty workspace that the server manages.
    pub repo_path: Option<String>,
    pub approval_policy: ApprovalPolicy,
    /// At most a day, or 30 days if `on_restart` is `continue`.
    #[schema(minimum = 1, maximum = 2592000)]
    pub approval_timeout_seconds: u64,
    /// `PROVIDER/NAME`. By default, the server's.
    pub model: Option<String>,
    /// Each takes over for the rest of a turn when the one before is unavailable or out of credit. By default, the server's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 8)]
    pub fallback_models: Option<Vec<String>>,
    /// Added to the system prompt.
    pub instructions: Option<String>,
    pub title: Option<String>,
    /// Yours; the server only keeps it.
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    /// Model replies per turn, and per run of a child.
    #[schema(minimum = 1, maximum = 10000)]
    pub max_steps: u32,
    /// A background task that ends while the session is idle starts a turn, unless the last one failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wake_on_task_end: bool,
    /// Never run, whatever the policy or an approval says.
    pub blocked_tools: Vec<String>,
    /// Once a call of one of these has started, its failure ends the turn.
    pub fatal_tools: Vec<String>,
    pub client_tools: Vec<ClientTool>,
    /// How long a client has to answer a call of a client tool. The same bound as for an approval.
    #[schema(minimum = 1, maximum = 2592000)]
    pub client_tool_timeout_seconds: u64,
    /// Those of the operator's MCP servers that are given by name alone.
    #[serde(skip)]
    pub mcp_servers: Vec<String>,
    /// The MCP servers to use: the operator's, and the session's own.
    // In Rust, only those that are more than a name.
    #[serde(rename = "mcp_servers", with = "crate::mcp::as_entries")]
    #[schema(value_type = Vec<McpEntry>)]
    pub mcp_details: Vec<McpServer>,
    /// For all of the session's turns together.
    pub budget: Budget,
    /// What becomes of a turn whose server stops, crashes or loses its lease. By default, as `cluster.on_restart` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_restart: Option<OnRestart>,
    /// The runner that holds the workspace and runs the commands. By default the server's, unless there is a `repo_path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// A repository to clone into the workspace. Not with `repo_path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Box<GitOptions>>,
    /// Variables that every command gets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// As `env`, but stored encrypted, returned by no route, and masked in output.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Secret>,
    /// In stored options it takes the place of `secrets` and `git.token`. A client cannot give it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub sealed_secrets: Option<Box<SealedSecrets>>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            repo_path: None,
            approval_policy: ApprovalPolicy::Auto,
            approval_timeout_seconds: 120,
            model: None,
            fallback_models: None,
            instructions: None,
            title: None,
            metadata: Map::new(),
            max_steps: 200,
            wake_on_task_end: false,
            blocked_tools: Vec::new(),
            fatal_tools: Vec::new(),
            client_tools: Vec::new(),
            client_tool_timeout_seconds: 300,
            mcp_servers: Vec::new(),
            mcp_details: Vec::new(),
            budget: Budget::default(),
            on_restart: None,
            runner: None,
            git: None,
            env: BTreeMap::new(),
            secrets: BTreeMap::new(),
            sealed_secrets: None,
        }
    }
}

impl SessionOptions {
    /// `mcp_servers` and `mcp_details` as one list.
    pub fn all_mcp_servers(&self) -> Vec<McpServer> {
        self.mcp_servers.iter().cloned().map(McpServer::named).chain(self.mcp_details.iter().cloned()).collect()
    }

    /// Replaces both `mcp_servers` and `mcp_details`.
    pub fn set_mcp_servers(&mut self, servers: impl IntoIterator<Item = McpServer>) {
        let (names, details): (Vec<_>, _) = servers.into_iter().partition(McpServer::is_only_a_name);
        (self.mcp_servers, self.mcp_details) = (names.into_iter().map(|server| server.name).collect(), details);
    }

    pub fn requires_mcp_server(&self, name: &str) -> bool {
        self.mcp_details.iter().any(|server| server.required && server.name == name)
    }

    /// Whether a turn starts processes even if it runs no command.
    pub fn has_mcp_programs(&self) -> bool {
        self.mcp_details.iter().any(|server| server.command.is_some())
    }
}

/// Options as JSON has them: with all of their MCP servers in `mcp_details`.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Joined(#[serde(with = "Fields")] SessionOptions);

impl From<SessionOptions> for Joined {
    fn from(options: SessionOptions) -> Self {
        Self(SessionOptions { mcp_details: options.all_mcp_servers(), mcp_servers: Vec::new(), ..options })
    }
}

impl From<Joined> for SessionOptions {
    fn from(Joined(mut options): Joined) -> Self {
        options.set_mcp_servers(options.all_mcp_servers());
        options
    }
}

/// A tool that the client runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema for an object.
    #[serde(default = "any_object")]
    #[schema(value_type = Object)]
    pub parameters: Value,
}

fn any_object() -> Value {
    serde_json::json!({"type": "object", "properties": {}})
}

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

choice!(SessionOrder {
    /// Newest first.
    #[default]
    Created = "created",
    /// By `last_activity`, latest first.
    Activity = "activity",
});

/// Which sessions to list, and in what order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SessionFilter {
    /// Text that the title holds, in any letter case.
    pub q: Option<String>,
    /// Keys of the metadata, each with the value that it must have.
    pub metadata: Vec<(String, String)>,
    pub order: SessionOrder,
}

/// What is left out stays as it is. While a turn runs, only `title`, `metadata` and `approval_policy` can be changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SessionPatch {
    pub model: Option<String>,
    /// Replaces the session's list. With an empty one, no model takes over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 8)]
    pub fallback_models: Option<Vec<String>>,
    pub title: Option<String>,
    /// Replaces the session's metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
    /// In a running turn, it applies to each call that has neither started nor asked for approval.
    pub approval_policy: Option<ApprovalPolicy>,
    /// Replaces the session's budget.
    pub budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_restart: Option<OnRestart>,
    /// Sets these names, and removes those that are null.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Option<String>>,
    /// Sets these names, and removes those that are null. A former value stays masked.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub secrets: BTreeMap<String, Option<Secret>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitPatch>,
    /// Replaces the session's list, with all of its `env` and `headers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp_servers: Option<Vec<McpEntry>>,
}

impl SessionPatch {
    pub fn has_secrets(&self) -> bool {
        !self.secrets.is_empty() || self.git.is_some() || self.has_mcp_secrets()
    }

    pub fn has_mcp_secrets(&self) -> bool {
        self.mcp_servers.iter().flatten().any(|entry| matches!(entry, McpEntry::Server(server) if server.has_secrets()))
    }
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
