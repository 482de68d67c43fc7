//! Tenants and API keys, as the admin routes and the command line both manage them.

use std::{path::Path, time::Duration};

use candor_models::Providers;
use candor_protocol::{Key, KeyRequest, TenantAccount, TenantPolicy, Timestamp, Webhook};
use candor_store::{ApiKey, NewKey, Role, Store, StoredWebhook, TenantId, Vault};
use candor_webhooks::{Mistake, TenantWebhook};

use crate::{Page, Refusal, Tenant};

const MAX_LABEL_BYTES: usize = 256;
const MAX_POLICY_BYTES: usize = 64 * 1024;
const MAX_KEY_SECONDS: u64 = 100 * 365 * 24 * 3600;

/// It needs only the store, so it works beside a running server.
pub struct Accounts<'a>(pub &'a Store);

impl Accounts<'_> {
    pub async fn tenant(&self, name: &str) -> Result<TenantAccount, Refusal> {
        let missing = || Refusal::not_found("tenant");
        let id = TenantId::parse(name)
            .map_err(|rule| Refusal { detail: format!("There is no such tenant: {rule}."), ..missing() })?;
        account(self.0.find_tenant(&id).await.map_err(Refusal::storage)?.ok_or_else(missing)?)
    }

    pub async fn tenants(&self, cursor: Option<&str>, limit: usize) -> Result<Page<TenantAccount>, Refusal> {
        let after = cursor.map(|cursor| name("cursor", cursor)).transpose()?;
        let tenants = self.0.tenants(after.as_ref(), limit + 1).await.map_err(Refusal::storage)?;
        Ok(Page::of(tenants.into_iter().map(account).collect::<Result<_, _>>()?, limit, |tenant| tenant.name.clone()))
    }

    /// An entry that could never match is a mistake, and is refused.
    pub async fn put_tenant(
        &self,
        tenant: &str,
        policy: &TenantPolicy,
        providers: &Providers,
        mcp_servers: &[&String],
    ) -> Result<TenantAccount, Refusal> {
        self.put_tenant_with_webhooks(tenant, policy, providers, mcp_servers, None).await
    }

    /// As [`Self::put_tenant`], with the vault that a webhook's new secret needs.
    pub async fn put_tenant_with_webhooks(
        &self,
        tenant: &str,
        policy: &TenantPolicy,
        providers: &Providers,
        mcp_servers: &[&String],
        vault: Option<&Vault>,
    ) -> Result<TenantAccount, Refusal> {
        let mut public = policy.clone();
        public.webhooks.iter_mut().for_each(|webhook| webhook.secret = None);
        let json = serde_json::json!(public).to_string();
        Refusal::bound("policy", Some(&json), MAX_POLICY_BYTES)?;
        for (place, model) in policy.models.iter().flatten().enumerate() {
            check_model(model, providers).map_err(|fix| Refusal::invalid(&format!("models[{place}]"), fix))?;
        }
        for (place, folder) in policy.folders.iter().enumerate() {
            check_folder(folder).await.map_err(|fix| Refusal::invalid(&format!("folders[{place}]"), fix))?;
        }
        if policy.network && !policy.allowed_hosts.is_empty() {
            return Err(Refusal::invalid(
                "allowed_hosts",
                "expected no list, since `network` opens every host. Drop one",
            ));
        }
        if !policy.mcp_servers.iter().all(|server| mcp_servers.contains(&server)) {
            return Err(Refusal::invalid("mcp_servers", format!("expected names from among {mcp_servers:?}")));
        }
        let id = name("tenant", tenant)?;
        let webhooks = self.seal_webhooks(&id, &policy.webhooks, vault).await?;
        account(self.0.put_tenant_with_webhooks(&id, &json, &webhooks).await.map_err(Refusal::storage)?)
    }

    /// One that has no secret keeps the one that is stored for its URL, so a policy can be read, changed and put back.
    async fn seal_webhooks(
        &self,
        tenant: &TenantId,
        webhooks: &[Webhook],
        vault: Option<&Vault>,
    ) -> Result<Vec<StoredWebhook>, Refusal> {
        let refuse = |Mistake { field, fix }| Refusal::invalid(&field, fix);
        let (checked, mut stored) = (TenantWebhook::check_all(tenant, webhooks).map_err(refuse)?, Vec::new());
        for (place, (webhook, TenantWebhook { receiver, url })) in webhooks.iter().zip(checked).enumerate() {
            let sealed = match (&webhook.secret, vault) {
                (Some(secret), Some(vault)) => {
                    vault.seal_webhook(tenant, &url, secret).ok_or_else(Refusal::internal)?
                }
                (Some(_), None) => {
                    let detail = "This server cannot keep a webhook's secret: its operator must set CANDOR_SECRET_KEY.";
                    return Err(Refusal::conflict("no_secret_key", detail));
                }
                (None, _) => {
                    let kept = self.0.tenant(tenant.clone()).webhook(&receiver).await.map_err(Refusal::storage)?;
                    kept.ok_or_else(|| refuse(Mistake::at(place, "secret", "a new `url` needs one")))?.1
                }
            };
            stored.push(StoredWebhook { receiver, url, events: webhook.events.clone(), sealed });
        }
        Ok(stored)
    }

    /// The secret is returned this once.
    pub async fn create_key(&self, request: KeyRequest) -> Result<(Key, String), Refusal> {
        let KeyRequest { tenant, admin, label, expires_in_seconds } = request;
        let role = match (tenant, admin) {
            (Some(tenant), false) => Role::Tenant(name("tenant", &tenant)?),
            (None, true) => Role::Admin,
            _ => return Err(Refusal::invalid("tenant", "expected either a tenant's name or `admin`")),
        };
        Refusal::bound("label", Some(&label), MAX_LABEL_BYTES)?;
        if label.contains(char::is_control) {
            return Err(Refusal::invalid("label", "expected one line of text"));
        }
        expires_in_seconds.map_or(Ok(()), |seconds| Refusal::within("expires_in_seconds", seconds, MAX_KEY_SECONDS))?;
        let expires_at = expires_in_seconds.map(|seconds| Timestamp::now().plus(Duration::from_secs(seconds)));
        let (made, secret) = self.0.create_key(NewKey { role, label, expires_at }).await.map_err(Refusal::storage)?;
        Ok((key(made), secret))
    }

    pub async fn keys(&self, tenant: Option<&str>, cursor: Option<&str>, limit: usize) -> Result<Page<Key>, Refusal> {
        let tenant = tenant.map(|tenant| name("tenant", tenant)).transpose()?;
        let keys = self.0.keys(tenant.as_ref(), cursor, limit + 1).await.map_err(Refusal::storage)?;
        Ok(Page::of(keys.into_iter().map(key).collect(), limit, |key| key.id.clone()))
    }

    pub async fn revoke_key(&self, id: &str) -> Result<Key, Refusal> {
        self.0.revoke_key(id).await.map_err(Refusal::storage)?.map(key).ok_or_else(|| Refusal::not_found("key"))
    }
}

fn check_model(pattern: &str, providers: &Providers) -> Result<(), String> {
    if pattern.strip_suffix('*').unwrap_or(pattern).contains('*') {
        return Err("`*` can only come last, as in PROVIDER/*".into());
    }
    if pattern == "*" { Ok(()) } else { providers.model(pattern).map(drop).map_err(|error| error.to_string()) }
}

/// A folder that does not exist yet may be granted.
async fn check_folder(pattern: &str) -> Result<(), String> {
    let folder = pattern.strip_suffix("/*").unwrap_or(pattern);
    if !pattern.starts_with('/') || folder.contains(['*', '\0']) || folder.split('/').any(|name| name == "..") {
        return Err("expected an absolute path with no `..`, and with `*` only as all of its last part".into());
    }
    match tokio::fs::canonicalize(folder).await {
        Ok(real) if real != Path::new(folder) => Err(format!("a grant follows no symlink. Name {}", real.display())),
        _ => Ok(()),
    }
}

fn name(field: &str, text: &str) -> Result<TenantId, Refusal> {
    TenantId::parse(text).map_err(|fix| Refusal::invalid(field, fix))
}

fn account(stored: candor_store::Tenant) -> Result<TenantAccount, Refusal> {
    let policy = Tenant::hosted(stored.id.clone(), &stored.settings)?.policy().cloned().unwrap_or_default();
    Ok(TenantAccount { name: stored.id.to_string(), created_at: stored.created_at, policy })
}

fn key(ApiKey { id, role, label, created_at, expires_at, revoked_at }: ApiKey) -> Key {
    let tenant = role.tenant().map(TenantId::to_string);
    Key { id, admin: tenant.is_none(), tenant, label, created_at, expires_at, revoked_at }
}

/// Refuses a policy that lists a runner which the server does not have.
pub fn check_runners<'a>(policy: &TenantPolicy, known: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
    let known: Vec<_> = known.collect();
    if policy.runners.iter().all(|runner| known.contains(&runner.as_str())) {
        return Ok(());
    }
    Err(Refusal::invalid("runners", format!("expected names from among [{}]", known.join(", "))))
}
