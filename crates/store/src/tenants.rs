//! Tenants and their settings.

use candor_protocol::Timestamp;

use crate::{
    Scope, Store, StoreError, StoredWebhook, TenantId,
    db::{Transaction, args, from_row, listing},
    error::{Class, Result},
    webhooks,
};

/// The settings of a tenant that was given none.
pub(crate) const NO_SETTINGS: &str = "{}";

/// A tenant, as the operator sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tenant {
    pub id: TenantId,
    pub created_at: Timestamp,
    /// JSON, which the store does not read.
    pub settings: String,
}

from_row!(Tenant { id, created_at, settings });

impl Store {
    /// Creates a tenant, or replaces its settings. It then has no webhooks.
    pub async fn put_tenant(&self, id: &TenantId, settings: &str) -> Result<Tenant> {
        self.put_tenant_with_webhooks(id, settings, &[]).await
    }

    /// As [`Self::put_tenant`], with these in place of its earlier webhooks.
    pub async fn put_tenant_with_webhooks(
        &self,
        id: &TenantId,
        settings: &str,
        webhooks: &[StoredWebhook],
    ) -> Result<Tenant> {
        refuse_local(id)?;
        let sql = "INSERT INTO tenants (tenant, created_at, settings) VALUES ($1, $2, $3)
                   ON CONFLICT (tenant) DO UPDATE SET settings = excluded.settings
                   RETURNING tenant, created_at, settings";
        let (id, settings, webhooks) = (id.clone(), settings.to_owned(), webhooks.to_vec());
        let put = move |mut tx: Transaction| async move {
            let tenant = tx.one(sql, &args![id, Timestamp::now(), settings]).await?;
            webhooks::replace(&mut tx, &id, &webhooks).await?;
            tx.commit().await.map(|()| tenant)
        };
        self.db.transact(put).await
    }

    /// The tenant with this name.
    pub async fn find_tenant(&self, id: &TenantId) -> Result<Option<Tenant>> {
        self.db.optional("SELECT tenant, created_at, settings FROM tenants WHERE tenant = $1", &args![id]).await
    }

    /// A page of tenants, by name. For the next page, pass the last one's.
    pub async fn tenants(&self, after: Option<&TenantId>, limit: usize) -> Result<Vec<Tenant>> {
        let sql = "SELECT tenant, created_at, settings FROM tenants WHERE tenant > $1 ORDER BY tenant LIMIT $2";
        self.db.all(sql, &args![after.map_or("", TenantId::as_str), listing(limit)]).await
    }

    /// The first tenant after this one that has a row in `table`.
    pub(crate) async fn next_tenant_in(&self, table: &str, after: Option<&TenantId>) -> Result<Option<TenantId>> {
        let sql = format!("SELECT tenant FROM {table} WHERE tenant > $1 ORDER BY tenant LIMIT 1");
        self.db.optional(&sql, &args![after.map_or("", TenantId::as_str)]).await
    }

    /// Removes a tenant with its API keys, tokens, provider keys and webhooks, and if asked its ledger. False if there
    /// was no such tenant. Its sessions are the caller's to erase first, after [`Store::revoke_tenant_keys`].
    pub async fn erase_tenant(&self, id: &TenantId, with_ledger: bool) -> Result<bool> {
        if with_ledger {
            let store = self.on_behalf_of(id);
            self.with_room(|| store.delete_usage(id, Timestamp(u64::MAX))).await?;
        }
        self.with_room(|| self.empty_outbox(id)).await?;
        self.with_room(|| self.erase_replies(id)).await?;
        let (sql, values) = ("DELETE FROM tenants WHERE tenant = $1 RETURNING tenant", args![id]);
        let erased = self.with_room(|| self.db.write::<()>(sql, &values)).await?;
        self.with_room(|| self.scrub_now_or_later()).await?;
        Ok(!erased.is_empty())
    }
}

impl Scope {
    /// This tenant's settings. The local tenant has none.
    pub async fn settings(&self) -> Result<Option<String>> {
        self.db.optional("SELECT settings FROM tenants WHERE tenant = $1", &args![self.tenant]).await
    }
}

pub(crate) async fn create_if_missing(tx: &mut Transaction, id: &TenantId) -> Result<()> {
    refuse_local(id)?;
    let sql = "INSERT INTO tenants (tenant, created_at, settings) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    tx.execute(sql, &args![id, Timestamp::now(), NO_SETTINGS]).await
}

/// The local tenant runs commands unconfined, so no stored key may ever stand for it.
fn refuse_local(id: &TenantId) -> Result<()> {
    if id.is_local() {
        Err(StoreError::new(Class::Invalid("the local tenant has no settings or keys")))
    } else {
        Ok(())
    }
}
