//! Checks the MCP servers that a client lists, before anything is stored.

use candor_protocol::McpServer;
use candor_tools::mcp::ServerSettings;

use super::SessionManager;
use crate::{Refusal, Tenant};

const MAX_ENTRIES: usize = 1024;
const MAX_OWN_SERVERS: usize = 8;
/// For one server's `env` or `headers`.
const MAX_SECRETS: usize = 64;
/// For those of all servers together.
const MAX_SECRETS_BYTES: usize = 32 << 10;

impl SessionManager {
    /// Gives them sorted by name, without stray blanks or repeats.
    pub(super) fn check_mcp_servers(&self, tenant: &Tenant, listed: Vec<McpServer>) -> Result<Vec<McpServer>, Refusal> {
        if listed.len() > MAX_ENTRIES {
            return Err(Refusal::too_large("mcp_servers", MAX_ENTRIES, "entries"));
        }
        let mut servers: Vec<_> = listed.into_iter().map(trimmed).collect();
        servers.sort_by(|a, b| a.name.cmp(&b.name));
        servers.dedup();
        let usable: Vec<_> =
            self.settings().mcp.keys().filter(|name| tenant.may_use_mcp(name)).map(String::as_str).collect();
        servers.iter().try_for_each(|server| check(server, &usable))?;
        if let Some([twice, _]) = servers.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(Refusal::invalid("mcp_servers", format!("`{}` is listed twice. Keep one entry", twice.name)));
        }
        if servers.iter().filter(|server| server.is_own()).count() > MAX_OWN_SERVERS {
            return Err(Refusal::too_large("mcp_servers", MAX_OWN_SERVERS, "servers of the session's own"));
        }
        let secrets = servers.iter().flat_map(|server| server.env.iter().chain(&server.headers));
        if secrets.map(|(name, value)| name.len() + value.0.len()).sum::<usize>() > MAX_SECRETS_BYTES {
            return Err(Refusal::too_large("mcp_servers", MAX_SECRETS_BYTES, "bytes of `env` and `headers`"));
        }
        Ok(servers)
    }
}

fn trimmed(mut server: McpServer) -> McpServer {
    let values = server.headers.values_mut().map(|value| &mut value.0);
    for text in [&mut server.name].into_iter().chain(&mut server.command).chain(&mut server.url).chain(values) {
        *text = text.trim().to_owned();
    }
    server
}

/// `usable` are the operator's servers that the tenant may pick.
fn check(server: &McpServer, usable: &[&str]) -> Result<(), Refusal> {
    let field = format!("mcp_servers[{:.32}]", server.name);
    if !server.is_own() {
        return if !(McpServer { required: false, ..server.clone() }).is_only_a_name() {
            Err(Refusal::invalid(&field, "give it a `command` or a `url`. The operator's servers take only `required`"))
        } else if usable.contains(&server.name.as_str()) {
            Ok(())
        } else {
            let fix =
                format!("expected names from among [{}], or objects with a `command` or a `url`", usable.join(", "));
            Err(Refusal::invalid("mcp_servers", fix))
        };
    }
    if server.env.len() + server.headers.len() > MAX_SECRETS {
        return Err(Refusal::too_large(&field, MAX_SECRETS, "names in `env` or `headers`"));
    }
    if !server.env.iter().all(|(name, value)| candor_commands::is_variable_name(name) && !value.0.contains('\0')) {
        let fix = "in `env`, a name must be letters, digits and `_` with no digit first, and a value cannot hold NUL";
        return Err(Refusal::invalid(&field, fix));
    }
    ServerSettings::of_session(server).map(drop).map_err(|fix| Refusal::invalid(&field, format!("{fix:.300}")))
}
