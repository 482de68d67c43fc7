//! A session's connections to its own MCP servers, which are started or reached where its commands run.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use candor_commands::Program;
use candor_protocol::{McpServer, SessionOptions};
use candor_tools::mcp::{Connection, ServerSettings};
use candor_workspace::{Confinement, Peer};

use super::LiveSession;
use crate::{Refusal, Tenant, lock};

/// By name. None starts or connects until it is used, and each ends when it is dropped.
#[derive(Default)]
pub(super) struct OwnServers(Mutex<HashMap<String, (Terms, Arc<Connection>)>>);

/// All that a connection was made from. Once any of it has changed, the server is started anew.
#[derive(PartialEq)]
struct Terms {
    /// With its secrets.
    server: McpServer,
    peer: Peer,
    confinement: Confinement,
}

impl OwnServers {
    pub fn get(&self, name: &str) -> Option<Arc<Connection>> {
        lock(&self.0).get(name).map(|(_, connection)| connection.clone())
    }

    pub fn all(&self) -> Vec<Arc<Connection>> {
        lock(&self.0).values().map(|(_, connection)| connection.clone()).collect()
    }
}

impl LiveSession {
    /// Brings the session's MCP connections in line with its options and its tenant's policy. Those that still fit stay.
    pub fn settle_mcp(&self, tenant: &Tenant, options: &SessionOptions) -> Result<(), Refusal> {
        let servers = options.all_mcp_servers();
        lock(&self.mcp).retain(|name, _| servers.iter().any(|server| server.name == *name && !server.is_own()));
        let mut own = lock(&self.own_servers.0);
        let mut earlier = std::mem::take(&mut *own);
        if !servers.iter().any(McpServer::is_own) {
            return Ok(());
        }
        let secrets = self.services.vault_of(&self.tenant).open(options)?;
        for server in servers.into_iter().filter(McpServer::is_own) {
            let server = secrets.revealed(McpServer { required: false, ..server });
            let settings = ServerSettings::of_session(&server).map_err(|fix| Refusal::invalid("mcp_servers", fix))?;
            let peer = match settings.address() {
                Some((host, port)) => Peer::Host { host, port },
                None => Peer::Program(Program {
                    command: settings.command.clone().unwrap_or_default(),
                    args: settings.args.clone(),
                    env: secrets.variables(options).into_iter().chain(settings.env.clone()).collect(),
                }),
            };
            let terms =
                Terms { server, peer, confinement: self.services.confinement(tenant, options.runner.as_deref()) };
            let connection = match earlier.remove(&terms.server.name) {
                Some((earlier, connection)) if earlier == terms => connection,
                _ => Arc::new(self.connection(&terms, settings, tenant, options.runner.clone())),
            };
            own.insert(terms.server.name.clone(), (terms, connection));
        }
        Ok(())
    }

    fn connection(
        &self,
        terms: &Terms,
        mut settings: ServerSettings,
        tenant: &Tenant,
        runner: Option<String>,
    ) -> Connection {
        settings.relay = self.relay_to(terms.peer.clone(), tenant, runner).map(Arc::new);
        Connection::new(terms.server.name.clone(), Arc::new(settings))
    }
}
