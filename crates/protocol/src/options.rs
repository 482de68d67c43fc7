//! A session's options, and the patch that changes them. Each refuses a field that it does not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{ApprovalPolicy, Budget, GitOptions, GitPatch, McpEntry, McpServer, OnRestart, SealedSecrets, Secret};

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
    /// Ahead of `approval_policy`. In any order, `deny` beats `ask` beats `allow`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(max_items = 128)]
    pub rules: Vec<crate::ToolRule>,
    /// Only calls of the kind `read` run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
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
    /// Commands that the server runs after edits, or before a turn that changed something may be `completed`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(max_items = 16)]
    pub checks: Vec<crate::Check>,
    /// Offers the tool `ask_user`. A question waits as long as an approval does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ask_user: bool,
    /// Offers the tool `web_fetch`, which reaches the hosts that commands can.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub web_fetch: bool,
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
            rules: Vec::new(),
            read_only: false,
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
            checks: Vec::new(),
            ask_user: false,
            web_fetch: false,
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

/// What is left out stays as it is. While a turn runs, only `title`, `metadata`, `approval_policy`, `rules` and
/// `read_only` can be changed.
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
    /// Replaces the session's rules. In a running turn, they apply to each call that has not started.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 128)]
    pub rules: Option<Vec<crate::ToolRule>>,
    /// In a running turn, it applies to each call that has not started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// Replaces the session's budget.
    pub budget: Option<Budget>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_restart: Option<OnRestart>,
    /// Replaces the session's list.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 16)]
    pub checks: Option<Vec<crate::Check>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask_user: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub web_fetch: Option<bool>,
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
