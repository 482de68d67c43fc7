//! The editor's MCP servers, which become the session's own. One that cannot is left out with a warning.

use candor_protocol::{McpEntry, McpServer, Secret, Session, SessionOptions, SessionPatch};
use serde::Deserialize;

use crate::client::{Client, Trouble};

/// The server's bound on a name, less room for a number that tells two alike apart.
const MAX_NAME_BYTES: usize = 21;
/// How many are tried. The server takes fewer, and says so of each of the rest.
const MAX_LISTED: usize = 64;
/// In the metadata of a session that an editor made, whose own servers are therefore the editor's.
const MARK: (&str, &str) = ("client", "acp");

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    #[serde(rename = "type")]
    transport: Option<String>,
    name: String,
    command: Option<String>,
    args: Vec<String>,
    env: Vec<Pair>,
    url: Option<String>,
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: Secret,
}

/// Also gives a warning for each that is left out.
pub fn convert(listed: Vec<Listed>) -> (Vec<McpServer>, Vec<String>) {
    let (mut servers, mut warnings) = (Vec::<McpServer>::new(), Vec::new());
    if listed.len() > MAX_LISTED {
        warnings.push(format!("The editor's MCP servers after the first {MAX_LISTED} are left out."));
    }
    for Listed { transport, name, command, args, env, url, headers } in listed.into_iter().take(MAX_LISTED) {
        if !matches!(transport.as_deref(), None | Some("stdio" | "http")) || (command.is_none() && url.is_none()) {
            warnings.push(left_out(&name, "Candor speaks MCP only with a command, or over streamable HTTP."));
            continue;
        }
        let mut name = legal_name(&name);
        if servers.iter().any(|server| server.name == name) {
            name += &format!("-{}", servers.len() + 1);
        }
        let [env, headers] =
            [env, headers].map(|pairs| pairs.into_iter().map(|pair| (pair.name, pair.value)).collect());
        servers.push(McpServer { name, command, args, env, url, headers, ..McpServer::default() });
    }
    (servers, warnings)
}

/// An editor allows any name. Here it becomes part of each tool's.
fn legal_name(name: &str) -> String {
    let words =
        name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').filter(|word| !word.is_empty());
    let mut legal = words.collect::<Vec<_>>().join("_");
    legal.truncate(MAX_NAME_BYTES);
    Some(legal.trim_end_matches('_')).filter(|legal| !legal.is_empty()).unwrap_or("server").to_owned()
}

pub async fn create_with(
    client: &Client,
    mut options: SessionOptions,
    servers: Vec<McpServer>,
    warnings: &mut Vec<String>,
) -> Result<Session, Trouble> {
    options.metadata.insert(MARK.0.to_owned(), MARK.1.into());
    let whole = SessionOptions { mcp_details: servers.clone(), ..options.clone() };
    match client.create_session(&whole).await {
        Err(trouble) if !servers.is_empty() && !trouble.may_pass() && !trouble.may_have_acted => {
            Ok(replace(client, client.create_session(&options).await?, servers, warnings).await)
        }
        created => created,
    }
}

/// Puts `servers` in place of the session's own. Those that another client gave it stay, if the editor has none.
pub async fn replace(
    client: &Client,
    mut session: Session,
    servers: Vec<McpServer>,
    warnings: &mut Vec<String>,
) -> Session {
    let details = |name: &String| session.mcp_details.iter().find(|details| details.name == *name);
    let of_operator = |name: &String| match details(name) {
        Some(own) if own.command.is_some() || own.url.is_some() => None,
        other => Some(McpServer { required: other.is_some_and(|it| it.required), ..McpServer::named(name.clone()) }),
    };
    let mut kept: Vec<_> = session.mcp_servers.iter().filter_map(of_operator).collect();
    let has_editors = session.metadata[MARK.0] == MARK.1 && kept.len() < session.mcp_servers.len();
    if servers.is_empty() && !has_editors {
        return session;
    }
    let id = session.id.clone();
    let set = async |list: Vec<McpServer>| {
        let mcp_servers = Some(list.into_iter().map(McpEntry::from).collect());
        client.patch_session(&id, &SessionPatch { mcp_servers, ..SessionPatch::default() }).await
    };
    match set([&kept[..], &servers].concat()).await {
        Ok(patched) => return patched,
        Err(trouble) if trouble.may_pass() || servers.is_empty() => {
            warnings.push(format!("The session keeps its former MCP servers: {trouble}"));
            return session;
        }
        Err(_) => {}
    }
    // The server refuses a list as a whole, so each is tried in turn.
    for server in servers {
        match set([&kept[..], std::slice::from_ref(&server)].concat()).await {
            Ok(patched) => {
                session = patched;
                kept.push(server);
            }
            Err(trouble) => warnings.push(left_out(&server.name, trouble)),
        }
    }
    session
}

fn left_out(name: &str, why: impl std::fmt::Display) -> String {
    format!("The editor's MCP server {name:.100} is left out. {why}")
}
