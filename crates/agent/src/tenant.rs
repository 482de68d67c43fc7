//! Who a session belongs to, and what they may use.

use std::{path::Path, sync::Arc};

use candor_protocol::{TenantPolicy, Timestamp};
use candor_store::{Store, TenantId};
use candor_workspace::Confinement;

use crate::{Refusal, RefusalKind};

const DAY_MS: u64 = 24 * 3600 * 1000;

#[derive(Debug, Clone)]
pub struct Tenant {
    id: TenantId,
    policy: Option<Arc<TenantPolicy>>,
}

impl Tenant {
    /// The one person whose server this is. Nothing is withheld from them.
    pub fn local() -> Self {
        Self { id: TenantId::local(), policy: None }
    }

    /// `policy` is JSON, as the store keeps it.
    pub fn hosted(id: TenantId, policy: &str) -> Result<Self, Refusal> {
        let policy = serde_json::from_str(policy).map_err(|cause| {
            tracing::error!(tenant = %id, %cause, "a tenant's policy cannot be read");
            Refusal::new(RefusalKind::Internal, "internal", "This tenant's policy cannot be read.")
        })?;
        Ok(Self { id, policy: Some(policy) })
    }

    /// With the policy as it is now.
    pub(crate) async fn load(store: &Store, id: &TenantId) -> Result<Self, Refusal> {
        if id.is_local() {
            return Ok(Self::local());
        }
        let stored = store.tenant(id.clone()).settings().await.map_err(Refusal::storage)?;
        Self::hosted(id.clone(), &stored.ok_or_else(|| Refusal::not_found("tenant"))?)
    }

    pub fn id(&self) -> &TenantId {
        &self.id
    }

    /// Absent for the local tenant.
    pub fn policy(&self) -> Option<&TenantPolicy> {
        self.policy.as_deref()
    }

    pub(crate) fn confinement(&self) -> Confinement {
        self.policy().map_or(Confinement::Owner, |policy| Confinement::Tenant {
            network: policy.network,
            allowed_hosts: policy.allowed_hosts.clone(),
        })
    }

    pub(crate) fn may_use_model(&self, model: &str, default: &str) -> bool {
        let matches = |allowed: &String| match allowed.trim().strip_suffix('*') {
            Some(prefix) => model.starts_with(prefix),
            None => model == allowed.trim(),
        };
        self.policy().is_none_or(|policy| match &policy.models {
            Some(allowed) => allowed.iter().any(matches),
            None => model == default,
        })
    }

    pub(crate) fn may_use_runner(&self, runner: &str, default: Option<&str>) -> bool {
        default == Some(runner)
            || self.policy().is_none_or(|policy| policy.runners.iter().any(|allowed| allowed == runner))
    }

    pub(crate) fn may_use_mcp(&self, server: &str) -> bool {
        self.policy().is_none_or(|policy| policy.mcp_servers.iter().any(|allowed| allowed == server))
    }

    /// A grant is never resolved: a tenant that can write the folder above could have made it a symlink to anywhere.
    pub(crate) fn may_use_folder(&self, canonical: &Path) -> bool {
        let matches = |granted: &String| match Path::new(granted) {
            granted if granted.ends_with("*") => granted.parent() == canonical.parent(),
            granted => granted == canonical,
        };
        self.policy().is_none_or(|policy| policy.folders.iter().any(matches))
    }

    pub(crate) async fn is_out_of_tokens(&self, store: &Store) -> Result<bool, Refusal> {
        let Some(limit) = self.policy().and_then(|policy| policy.limits.tokens_per_day) else { return Ok(false) };
        let since = Timestamp(Timestamp::now().0.saturating_sub(DAY_MS));
        Ok(store.tenant(self.id.clone()).tokens_since(since).await.map_err(Refusal::storage)? >= limit)
    }
}
