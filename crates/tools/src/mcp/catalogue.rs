//! A server's list of tools, made fit to offer to any provider.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use candor_protocol::ToolKind;
use candor_protocol::mask::Mask;
use ring::digest::{SHA256, digest};
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, ServerResult, Tool};
use rmcp::{Peer, RoleClient};
use serde_json::Value;

use crate::definition::{MAX_DESCRIPTION_BYTES, MAX_NAME_BYTES, MCP_PREFIX, is_name_character, object_schema};
use crate::schema::MAX_SCHEMA_BYTES;
use crate::{Definition, Source, clip};

const MAX_TOOLS: usize = 1000;
const MAX_PAGES: usize = 100;
/// The longest name of its own that a server may give a tool.
const MAX_OWN_NAME_BYTES: usize = 512;
const HASH_BYTES: usize = 4;
const MAX_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// The keywords of a schema that only inform. To mask any other would change which calls are valid.
const ANNOTATIONS: [&str; 4] = ["title", "description", "default", "examples"];

#[derive(Default)]
pub(super) struct Listing {
    /// Sorted by name, so that a provider's prompt cache survives a server that shuffles its list.
    pub tools: Vec<Arc<Definition>>,
    /// How long the list may be kept, from a server of 2026-07-28.
    pub lifetime: Duration,
    /// A sentence on the tools that are past a limit, if there are any.
    pub left_out: Option<String>,
}

pub(super) async fn list(
    server: &str,
    peer: &Peer<RoleClient>,
    mask: &Mask,
    limit: Duration,
) -> Result<Listing, &'static str> {
    if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
        return Ok(Listing::default());
    }
    let listed = tokio::time::timeout(limit, read_pages(server, peer, mask)).await;
    listed.map_err(|_| "it did not list its tools within `connect_timeout_seconds`")?
}

async fn read_pages(server: &str, peer: &Peer<RoleClient>, mask: &Mask) -> Result<Listing, &'static str> {
    let mut tools = BTreeMap::new();
    let (mut first_unfit, mut unfit) = (None, 0);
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
            let name = public_name(server, &tool.name);
            let defined = match tools.len() {
                ..MAX_TOOLS => define(name.clone(), server, tool, mask),
                _ => Err(format!("a server may have {MAX_TOOLS} tools")),
            };
            match defined {
                Ok(tool) => _ = tools.entry(name).or_insert(Arc::new(tool)),
                Err(cause) => {
                    first_unfit.get_or_insert((name, cause));
                    unfit += 1;
                }
            }
        }
        cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
        if cursor.is_none() || tools.len() == MAX_TOOLS {
            break;
        }
    }
    let first = first_unfit.map(|(name, cause)| format!("The tool `{name}` is left out, because {cause}."));
    let others = (unfit > 1).then(|| format!("In all, {unfit} tools of its server are left out."));
    let unread = cursor.map(|_| {
        format!("The MCP server `{server}` has more than {MAX_TOOLS} tools or {MAX_PAGES} pages of them. The rest are left out.")
    });
    let left_out = [first, others, unread].into_iter().flatten().reduce(|text, sentence| format!("{text} {sentence}"));
    if left_out.is_some() {
        tracing::warn!(server, left_out = unfit, "some MCP tools are past the limits");
    }
    Ok(Listing { tools: tools.into_values().collect(), lifetime, left_out })
}

/// The error is a clause that says why the tool cannot be offered.
fn define(name: String, server: &str, tool: Tool, mask: &Mask) -> Result<Definition, String> {
    if tool.name.len() > MAX_OWN_NAME_BYTES {
        return Err(format!("its name is over {MAX_OWN_NAME_BYTES} bytes"));
    }
    let parameters = object_schema(Arc::unwrap_or_clone(tool.input_schema));
    let mut parameters = parameters.ok_or("its schema is not of the type `object`")?;
    mask_annotations(&mut parameters, mask);
    let description = tool.description.as_deref().or(tool.title.as_deref());
    let definition = Definition::new(
        name,
        clip(&mask.text(description.unwrap_or_default()), MAX_DESCRIPTION_BYTES),
        &parameters,
        ToolKind::External,
        Source::Mcp { server: server.to_owned(), tool: tool.name.to_string() },
    );
    let fits = definition.parameters.get().len() <= MAX_SCHEMA_BYTES;
    fits.then_some(definition).ok_or_else(|| format!("its schema is over {MAX_SCHEMA_BYTES} bytes"))
}

/// A server may show a variable that it was given, for example as an argument's default.
fn mask_annotations(schema: &mut Value, mask: &Mask) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_annotations(item, mask)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords {
                match value {
                    // Its keys are arguments' names, which may be those of annotations.
                    Value::Object(fields) if keyword == "properties" => {
                        fields.values_mut().for_each(|field| mask_annotations(field, mask));
                    }
                    _ if ANNOTATIONS.contains(&keyword.as_str()) => mask.apply_to_json(value),
                    _ => mask_annotations(value, mask),
                }
            }
        }
        _ => {}
    }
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
