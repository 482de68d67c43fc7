//! What all of a node's sessions share.

use std::sync::Arc;

use candor_models::Providers;
use candor_store::{SessionRow, Store, TenantId, Vault};
use candor_workspace::{Confinement, Host, Location, Workspace};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Refusal, Settings, Tenant, journal::Journals, node::Node, outage::persist, rate_limits::RateLimits, runners::Fleet,
    secrets::TenantVault,
};

pub struct Services {
    pub settings: Settings,
    pub store: Store,
    pub providers: Providers,
    pub rate_limits: RateLimits,
    /// Opens tenants' provider keys and sessions' secrets. Absent if the operator has set no secret.
    pub vault: Option<Vault>,
    pub node: Arc<Node>,
    pub journals: Arc<Journals>,
    /// This machine, for the workspaces that are on no runner.
    pub host: Arc<Host>,
    pub fleet: Arc<Fleet>,
    /// Cancelled when the server begins to stop. No turn starts after that.
    pub draining: CancellationToken,
}

impl Services {
    /// Whether this node carries on a turn that has no task. One that is about to stop would only cut it off again.
    pub fn takes_up_turns(&self) -> bool {
        !self.draining.is_cancelled() && !self.settings.cluster.is_short_lived
    }

    /// For a read that a running turn depends on. It waits for the database as long as the turn's writes do.
    pub async fn patiently<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        read: impl Fn() -> F,
        may_pass: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        persist(read, may_pass, Instant::now() + self.journals.storage_patience).await
    }

    /// The tenant with its policy as it is now, for a running turn.
    pub async fn current_tenant(&self, id: &TenantId) -> Result<Tenant, Refusal> {
        self.patiently(|| Tenant::load(&self.store, id), Refusal::is_unavailable).await
    }

    pub fn vault_of<'a>(&'a self, tenant: &'a TenantId) -> TenantVault<'a> {
        TenantVault { vault: self.vault.as_ref(), tenant }
    }

    /// A handle on a session's workspace, with no shell yet. Commands go through the live session's handle.
    pub fn workspace(&self, row: &SessionRow) -> Workspace {
        if let Some((runner, _)) = row.on_runner() {
            return self.fleet.open(runner, &row.id, &row.tenant).into();
        }
        let (session_id, tenant) = (row.id.clone(), row.tenant.to_string());
        self.host.open(Location { session_id, tenant, root: row.root(), alias: path_as_given(row) }).into()
    }

    /// Makes a new session's empty workspace. If that is on a runner, it also gives what the session's row must say.
    pub async fn create_workspace(
        &self,
        runner: Option<&str>,
        id: &str,
        tenant: &TenantId,
    ) -> Result<(Workspace, Option<String>), Refusal> {
        let Some(runner) = runner else {
            return Ok((self.host.create(id, tenant.as_str()).await.map_err(Refusal::disk)?.into(), None));
        };
        let (remote, path) = self.fleet.create(runner, id, tenant).await?;
        Ok((remote.into(), Some(format!("{runner}:{path}"))))
    }

    /// A runner has a `[sandbox]` of its own, so it must be told what this server's asks of the owner's commands.
    pub fn confinement(&self, tenant: &Tenant, runner: Option<&str>) -> Confinement {
        let sandbox = &self.settings.sandbox;
        match (runner.and_then(|name| self.settings.runners.get(name)), tenant.confinement()) {
            (Some(runner), _) if !runner.settings.sandbox => Confinement::Owner,
            (Some(_), Confinement::Owner) if sandbox.always => {
                Confinement::Tenant { network: sandbox.network, allowed_hosts: sandbox.allowed_hosts.clone() }
            }
            (_, confinement) => confinement,
        }
    }
}

/// A workspace's path as the session's creator or the operator wrote it, before its links were resolved.
fn path_as_given(row: &SessionRow) -> Option<std::path::PathBuf> {
    #[derive(serde::Deserialize)]
    struct Given {
        repo_path: Option<std::path::PathBuf>,
    }
    match row.managed {
        true => Some(row.workspace.clone().into()),
        false => serde_json::from_str::<Given>(&row.options).ok()?.repo_path,
    }
}
