//! The way to a program or a host under the rules for a session's commands, for its own MCP servers and `web_fetch`.

use std::sync::Arc;

use async_trait::async_trait;
use candor_store::TenantId;
use candor_tools::mcp::{Relay, Route, Stream};
use candor_workspace::{Confinement, Peer, Workspace};

use super::LiveSession;
use crate::{Tenant, services::Services};

impl LiveSession {
    /// None for a host, if the session's commands are unconfined and run here. They then have this process's own network
    /// and proxy variables, and so does a client with no relay.
    pub fn relay_to(&self, peer: Peer, tenant: &Tenant, runner: Option<String>) -> Option<Relay> {
        let is_unconfined = runner.is_none()
            && self.services.confinement(tenant, None) == Confinement::Owner
            && !self.services.settings.sandbox.always;
        if is_unconfined && matches!(peer, Peer::Host { .. }) {
            return None;
        }
        let (services, workspace) = (self.services.clone(), self.workspace.clone());
        let route = ThroughWorkspace { services, workspace, tenant: self.tenant.clone(), runner, peer };
        Some(Relay::new(route, self.tenant.as_str()))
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
        let tenant = self.services.current_tenant(&self.tenant).await.map_err(|refusal| {
            tracing::warn!(%refusal, "a tenant's policy cannot be read");
            "the tenant's policy could not be read"
        })?;
        let confinement = self.services.confinement(&tenant, self.runner.as_deref());
        let connected = self.workspace.connect(&self.peer, confinement).await.map_err(|error| error.to_string())?;
        Ok(Box::new(connected.map_err(|error| error.to_string())?))
    }
}
