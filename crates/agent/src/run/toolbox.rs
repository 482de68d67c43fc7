//! The tools of one turn, and which of them the model is shown.

use std::{collections::BTreeSet, sync::Arc};

use candor_models::{Loading, Model, ToolSpec};
use candor_protocol::{McpServer, SessionOptions, mask::Mask};
use candor_session::state::{Conversation, lists_tool};
use candor_tools::{Definition, Dialect, Source, mcp::Unreachable};
use futures_util::future::join_all;

use crate::{Tenant, live::LiveSession};

/// Past this many, MCP tools are not listed, but found with `search_tools`.
const MAX_LISTED_MCP_TOOLS: usize = 24;
/// Offered only if there are tools to search for.
const SEARCH_TOOLS: &str = "search_tools";
/// Offered only to a run that may have children.
const SUBAGENT: &str = "subagent";

/// Built-in, client and MCP tools together.
pub struct Toolbox {
    listed: Vec<Arc<Definition>>,
    searchable: Vec<Arc<Definition>>,
    /// Never offered, but known, so that a call of one is refused as what it is.
    blocked: Vec<Arc<Definition>>,
    unreachable_servers: Vec<Unreachable>,
    left_out: Vec<String>,
}

/// What a session's MCP servers offer.
#[derive(Default)]
struct McpTools {
    tools: Vec<Arc<Definition>>,
    unreachable: Vec<Unreachable>,
    left_out: Vec<String>,
}

impl Toolbox {
    pub async fn gather(
        builtins: &[Arc<Definition>],
        session: &LiveSession,
        tenant: &Tenant,
        options: &SessionOptions,
        mask: &Mask,
    ) -> Self {
        let client_tools = session.client_tools.get_or_init(|| {
            let define = |tool: &candor_protocol::ClientTool| {
                Definition::client(&tool.name, &tool.description, &tool.parameters)
            };
            options.client_tools.iter().flat_map(define).map(Arc::new).collect()
        });
        let mcp = list_mcp_tools(session, tenant, options, mask).await;
        // A client may have been using a name since before the server had a tool of that name.
        let builtins = builtins.iter().filter(|builtin| client_tools.iter().all(|tool| tool.name != builtin.name));
        let all = builtins.chain(client_tools).cloned().chain(mcp.tools);
        let (blocked, usable): (Vec<_>, Vec<_>) = all.partition(|tool| lists_tool(&options.blocked_tools, &tool.name));
        let (mut searchable, mut listed): (Vec<_>, Vec<_>) =
            usable.into_iter().partition(|tool| matches!(tool.source, Source::Mcp { .. }));
        if searchable.len() <= MAX_LISTED_MCP_TOOLS || !listed.iter().any(|tool| tool.name == SEARCH_TOOLS) {
            listed.retain(|tool| tool.name != SEARCH_TOOLS);
            listed.append(&mut searchable);
        }
        Self { listed, searchable, blocked, unreachable_servers: mcp.unreachable, left_out: mcp.left_out }
    }

    /// A tool can be called whether or not a search has found it.
    pub fn find(&self, name: &str) -> Option<&Arc<Definition>> {
        self.listed.iter().chain(&self.searchable).chain(&self.blocked).find(|tool| tool.name == name)
    }

    /// The listed tools, then those that searches have found, with schemas that `model` takes.
    pub fn offer(&self, model: &Model, conversation: &Conversation, may_have_children: bool) -> Vec<ToolSpec> {
        let listed = self.listed.iter().filter(|tool| may_have_children || tool.name != SUBAGENT);
        let listed = listed.map(|tool| match tool.name == SEARCH_TOOLS {
            true => (tool, Loading::Finder),
            false => (tool, Loading::Listed),
        });
        let found_by = |tool: &Definition| conversation.found_by.get(&tool.name).copied().map(Loading::FoundBy);
        let found = self.searchable.iter().filter_map(|tool| Some((tool, found_by(tool)?)));
        listed.chain(found).map(|(tool, loading)| spec_for(model, tool, loading)).collect()
    }

    /// The MCP servers that have a tool which the model may call.
    pub fn servers_in_use(&self) -> BTreeSet<&str> {
        let sources = self.listed.iter().chain(&self.searchable).map(|tool| &tool.source);
        sources
            .filter_map(|it| if let Source::Mcp { server, .. } = it { Some(server.as_str()) } else { None })
            .collect()
    }

    /// The tools that are too many to list.
    pub fn searchable(&self) -> &[Arc<Definition>] {
        &self.searchable
    }

    /// For a model that called a tool which does not exist.
    pub fn no_such_tool(&self) -> String {
        let names: Vec<_> = self.listed.iter().map(|tool| tool.name.as_str()).collect();
        format!("There is no tool of that name. The tools are: {}.", names.join(", "))
    }

    pub fn unreachable_servers(&self) -> &[Unreachable] {
        &self.unreachable_servers
    }

    /// A sentence for each MCP server with tools that are past a limit.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// So that the model does not take a missing tool for one that never was.
    pub fn warning(&self) -> Option<String> {
        let servers = Vec::from_iter(self.unreachable_servers.iter().map(Unreachable::server)).join(", ");
        (!servers.is_empty())
            .then(|| format!("These MCP servers cannot be reached, so their tools are missing: {servers}."))
    }
}

/// `tool` as `model` is shown it. The definition keeps the reshaped schema, so only the first request pays for that.
pub fn spec_for(model: &Model, tool: &Definition, loading: Loading) -> ToolSpec {
    let dialect = if model.needs_openapi_schemas() { Dialect::OpenApi } else { Dialect::JsonSchema };
    let parameters = tool.parameters_in(dialect).clone();
    ToolSpec { name: tool.name.clone(), description: tool.description.clone(), parameters, loading }
}

async fn list_mcp_tools(session: &LiveSession, tenant: &Tenant, options: &SessionOptions, mask: &Mask) -> McpTools {
    let list = async |server: &McpServer| {
        let connection = session.mcp(&server.name).filter(|_| server.is_own() || tenant.may_use_mcp(&server.name));
        let connection =
            connection.ok_or_else(|| Unreachable::new(&server.name, "the operator no longer offers it"))?;
        connection.set_mask(mask.clone());
        // The last known list of tools does not show that the server is still there.
        if server.required {
            connection.connect().await?;
        }
        Ok::<_, Unreachable>((connection.tools().await?, connection.left_out().await))
    };
    let (servers, mut all) = (options.all_mcp_servers(), McpTools::default());
    for listed in join_all(servers.iter().map(list)).await {
        match listed {
            Ok((tools, left_out)) => {
                all.tools.extend(tools);
                all.left_out.extend(left_out);
            }
            Err(cause) => {
                tracing::warn!(server = cause.server(), %cause, "an MCP server cannot be reached");
                all.unreachable.push(cause);
            }
        }
    }
    all
}
