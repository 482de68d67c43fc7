//! A session's connections to its own MCP servers, which are started or reached where its commands run.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use candor_commands::Program;
use candor_protocol::{McpServer, SessionOptions};
use candor_store::TenantId;
use candor_tools::mcp::{Connection, Relay, Route, ServerSettings, Stream};
use candor_workspace::{Confinement, Peer, Workspace};

use super::LiveSession;
use crate::{Refusal, Tenant, lock, services::Services};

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
        let secrets = self.services.keeper(&self.tenant).open(options)?;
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
                _ => Arc::new(self.connection(&terms, settings, options.runner.clone())),
            };
            own.insert(terms.server.name.clone(), (terms, connection));
        }
        Ok(())
    }

    fn connection(&self, terms: &Terms, mut settings: ServerSettings, runner: Option<String>) -> Connection {
        let is_unconfined =
            runner.is_none() && terms.confinement == Confinement::Owner && !self.services.settings.sandbox.always;
        // Such commands have this process's own network and proxy variables, and so does a client with no relay.
        if !(is_unconfined && matches!(terms.peer, Peer::Host { .. })) {
            let (services, workspace) = (self.services.clone(), self.workspace.clone());
            let route =
                ThroughWorkspace { services, workspace, tenant: self.tenant.clone(), runner, peer: terms.peer.clone() };
            settings.relay = Some(Arc::new(Relay::new(route, self.tenant.as_str())));
        }
        Connection::new(terms.server.name.clone(), Arc::new(settings))
    }
}

struct ThroughWorkspace {
    services: Arc<Services>,
    workspace: Workspace,
    tenant: TenantId,
    runner: Option<String>,
    peer: Peer,
}

#[async_trait]
impl Route for ThroughWorkspace {
    async fn connect(&self) -> Result<Box<dyn Stream>, String> {
        // Read again, since a host may have been taken off its list during the turn.
        let tenant = Tenant::load(&self.services.store, &self.tenant).await.map_err(|refusal| {
            tracing::warn!(%refusal, "a tenant's policy cannot be read");
            "the tenant's policy could not be read"
        })?;
        let confinement = self.services.confinement(&tenant, self.runner.as_deref());
        let connected = self.workspace.connect(&self.peer, confinement).await.map_err(|error| error.to_string())?;
        Ok(Box::new(connected.map_err(|error| error.to_string())?))
    }
}
