//! A server's list of tools, made fit to offer to any provider.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use candor_protocol::ToolKind;
use ring::digest::{SHA256, digest};
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, ServerResult, Tool};
use rmcp::{Peer, RoleClient};

use crate::definition::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, MCP_PREFIX, is_name_character, object_schema};
use crate::schema::MAX_SCHEMA_BYTES;
use crate::{Definition, Source, clip};

const MAX_TOOLS: usize = 1000;
const MAX_PAGES: usize = 100;
/// The longest name of its own that a server may give a tool.
const MAX_OWN_NAME_BYTES: usize = 512;
const HASH_BYTES: usize = 4;
const MAX_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Default)]
pub(super) struct Listing {
    /// Sorted by name, so that a provider's prompt cache survives a server that shuffles its list.
    pub tools: Vec<Arc<Definition>>,
    /// How long the list may be kept, from a server of 2026-07-28.
    pub lifetime: Duration,
}

pub(super) async fn list(server: &str, peer: &Peer<RoleClient>, limit: Duration) -> Result<Listing, &'static str> {
    if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Listing::default());
    }
    let listed = tokio::time::timeout(limit, read_pages(server, peer)).await;
    listed.map_err(|_| "it did not list its tools within `connect_timeout_seconds`")?
}

async fn read_pages(server: &str, peer: &Peer<RoleClient>) -> Result<Listing, &'static str> {
    let mut tools = BTreeMap::new();
    let mut left_out = 0;
    let mut cursor = None;
    let mut lifetime = MAX_LIFETIME;
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let answer = peer.send_request(ClientRequest::ListToolsRequest(request)).await;
        let Ok(ServerResult::ListToolsResult(page)) = answer else {
            return Err("it gave no readable list of tools");
        };
        lifetime = lifetime.min(Duration::from_millis(page.ttl_ms.unwrap_or_default()));
        for tool in page.tools {
            match define(server, tool) {
                Some(tool) if tools.len() < MAX_TOOLS => {
                    tools.entry(tool.name.clone()).or_insert(Arc::new(tool));
                }
                _ => left_out += 1,
            }
        }
        cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
        if cursor.is_none() || tools.len() == MAX_TOOLS {
            break;
        }
    }
    if left_out > 0 || cursor.is_some() {
        let unread_pages = cursor.is_some();
        tracing::warn!(server, left_out, unread_pages, "some MCP tools are past the limits");
    }
    Ok(Listing { tools: tools.into_values().collect(), lifetime })
}

fn define(server: &str, tool: Tool) -> Option<Definition> {
    let parameters = object_schema(Arc::unwrap_or_clone(tool.input_schema))?;
    let description = tool.description.as_deref().or(tool.title.as_deref());
    let definition = Definition::new(
        public_name(server, &tool.name),
        clip(description.unwrap_or_default(), MAX_DESCRIPTION_BYTES),
        &parameters,
        ToolKind::External,
        Source::Mcp { server: server.to_owned(), tool: tool.name.to_string() },
    );
    let fits = definition.parameters.get().len() <= MAX_SCHEMA_BYTES;
    (fits && tool.name.len() <= MAX_OWN_NAME_BYTES).then_some(definition)
}

/// A name that had to change ends in a hash of the original. So it depends on no other tool, and a
/// name in the history or in `blocked_tools` keeps its meaning when the list changes.
fn public_name(server: &str, tool: &str) -> String {
    let name = format!("{MCP_PREFIX}{server}__{tool}");
    if name.len() <= MAX_NAME_BYTES && name.chars().all(is_name_character) {
        return name;
    }
    let hash = hex::encode(&digest(&SHA256, tool.as_bytes()).as_ref()[..HASH_BYTES]);
    let legal = name.chars().map(|it| if is_name_character(it) { it } else { '_' });
    let stem: String = legal.take(MAX_NAME_BYTES - hash.len() - 1).collect();
    format!("{stem}_{hash}")
}
