//! API keys, and tokens for one session. A secret is 256 random bits, so a plain hash is enough to keep it by.

use candor_protocol::Timestamp;

use crate::{
    Scope, SessionKey, Store, TenantId,
    db::{Columns, FromRow, args, from_row, listing},
    error::Result,
    ids::{dated_id, random, sha256},
    tenants::{self, NO_SETTINGS},
};

/// Every API key begins with this.
pub const KEY_PREFIX: &str = "candor_key_";
/// Every full session token begins with this.
pub const TOKEN_PREFIX: &str = "candor_token_";
/// A token that begins with this can only look. The hash covers it, so it cannot be swapped. A column would not do: an
/// older node would overlook that, whereas it refuses a prefix that it does not know.
pub const READ_ONLY_PREFIX: &str = "candor_readonly_";

/// Whether a row of `api_keys` is good at the time `$2`.
const KEY_IS_VALID: &str = "revoked_at IS NULL AND (api_keys.expires_at IS NULL OR api_keys.expires_at > $2)";
const KEY_COLUMNS: &str = "id, tenant, label, created_at, expires_at, revoked_at";

/// What a key may do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    /// Use this tenant's sessions.
    Tenant(TenantId),
    /// Manage tenants and keys. An admin belongs to no tenant.
    Admin,
}

impl Role {
    /// The tenant, unless this is an admin.
    pub fn tenant(&self) -> Option<&TenantId> {
        match self {
            Self::Tenant(tenant) => Some(tenant),
            Self::Admin => None,
        }
    }
}

impl FromRow for Role {
    fn from_row(row: &mut Columns) -> Result<Self> {
        Ok(row.read::<Option<TenantId>>()?.map_or(Self::Admin, Self::Tenant))
    }
}

/// A key to be made.
#[derive(Debug, Clone)]
pub struct NewKey {
    pub role: Role,
    pub label: String,
    pub expires_at: Option<Timestamp>,
}

/// All that is known of a key but its hash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiKey {
    /// Public: safe to show and to log.
    pub id: String,
    pub role: Role,
    pub label: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

/// Who presented a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    /// The key, or the one that a token was made with. `None` for a token that no stored key made.
    pub key_id: Option<String>,
    pub role: Role,
    /// The tenant's settings, or `{}`.
    pub settings: String,
    /// For a token, the id of the only session that it opens.
    pub session_id: Option<String>,
    /// When this secret expires.
    pub expires_at: Option<Timestamp>,
}

from_row!(ApiKey { id, role, label, created_at, expires_at, revoked_at });
from_row!(Identity { key_id, role, settings, session_id, expires_at });

fn new_secret(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(random::<32>()))
}

impl Store {
    /// Makes a key, and its tenant if that is new. The secret is returned this once.
    pub async fn create_key(&self, new: NewKey) -> Result<(ApiKey, String)> {
        let NewKey { role, label, expires_at } = new;
        let (secret, created_at) = (new_secret(KEY_PREFIX), Timestamp::now());
        let id = dated_id("key", created_at);
        let (key, hash) = (ApiKey { id, role, label, created_at, expires_at, revoked_at: None }, sha256(&secret));
        self.db
            .transact(move |mut tx| async move {
                let tenant = key.role.tenant();
                if let Some(tenant) = tenant {
                    tenants::create_if_missing(&mut tx, tenant).await?;
                }
                let sql = "INSERT INTO api_keys (id, hash, tenant, label, created_at, expires_at)
                       VALUES ($1, $2, $3, $4, $5, $6)";
                tx.execute(sql, &args![key.id, hash, tenant, key.label, created_at, expires_at]).await?;
                tx.commit().await.map(|()| (key, secret))
            })
            .await
    }

    /// Who holds this key or token, if it is good now. One query.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Identity>> {
        let sql = if secret.starts_with(KEY_PREFIX) {
            format!(
                "SELECT id, tenant, COALESCE(settings, $3), CAST(NULL AS TEXT), expires_at
                 FROM api_keys LEFT JOIN tenants USING (tenant) WHERE hash = $1 AND {KEY_IS_VALID}"
            )
        } else if secret.starts_with(TOKEN_PREFIX) || secret.starts_with(READ_ONLY_PREFIX) {
            format!(
                "SELECT key_id, sessions.tenant, COALESCE(settings, $3), sessions.id, token.expires_at
                 FROM session_tokens AS token JOIN sessions USING (session) JOIN heads USING (session)
                 LEFT JOIN tenants ON tenants.tenant = sessions.tenant LEFT JOIN api_keys ON api_keys.id = key_id
                 WHERE token.hash = $1 AND token.expires_at > $2 AND NOT closed AND {KEY_IS_VALID}"
            )
        } else {
            return Ok(None);
        };
        // The tenant is not known yet. The secret's hash picks one of 256 shares, so a flood with one secret fills
        // only that one, and a flood of made-up secrets has a bounded number of queries ahead of anyone.
        let hash = sha256(secret);
        let db = self.db.in_share(&format!("secrets {hash:.2}"));
        db.optional(&sql, &args![hash, Timestamp::now(), NO_SETTINGS]).await
    }

    /// Whether any tenant has a key that is good now.
    pub async fn has_tenant_keys(&self) -> Result<bool> {
        let sql = format!("SELECT EXISTS (SELECT 1 FROM api_keys WHERE tenant <> $1 AND {KEY_IS_VALID})");
        self.db.one(&sql, &args![TenantId::local(), Timestamp::now()]).await
    }

    /// The ids of the keys that were revoked at or after `since`, so that their open streams can be closed.
    pub async fn revoked_since(&self, since: Timestamp) -> Result<Vec<String>> {
        self.db.all("SELECT id FROM api_keys WHERE revoked_at >= $1", &args![since]).await
    }

    /// A page of one tenant's keys, or of everyone's, oldest first. For the next page, pass the last one's id.
    pub async fn keys(&self, tenant: Option<&TenantId>, after: Option<&str>, limit: usize) -> Result<Vec<ApiKey>> {
        let whose = if tenant.is_some() { "tenant = $1" } else { "$1 IS NULL" };
        let sql = format!("SELECT {KEY_COLUMNS} FROM api_keys WHERE {whose} AND id > $2 ORDER BY id LIMIT $3");
        self.db.all(&sql, &args![tenant, after.unwrap_or_default(), listing(limit)]).await
    }

    /// Revokes a key, and so its tokens. A second time changes nothing. `None` if there is no such key.
    pub async fn revoke_key(&self, id: &str) -> Result<Option<ApiKey>> {
        let sql =
            format!("UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $2) WHERE id = $1 RETURNING {KEY_COLUMNS}");
        Ok(self.db.write(&sql, &args![id, Timestamp::now()]).await?.pop())
    }

    /// Revokes all of a tenant's keys, so that it can make no more sessions.
    pub async fn revoke_tenant_keys(&self, tenant: &TenantId) -> Result<()> {
        let sql = "UPDATE api_keys SET revoked_at = $2 WHERE tenant = $1 AND revoked_at IS NULL";
        self.db.write::<()>(sql, &args![tenant, Timestamp::now()]).await.map(drop)
    }
}

impl Scope {
    /// Makes a token for one session, and returns its secret this once. It dies with the session and with the key
    /// `key_id`. `None` if this tenant has no such session or no such key.
    pub async fn create_token(
        &self,
        session: SessionKey,
        key_id: Option<&str>,
        expires_at: Timestamp,
    ) -> Result<Option<String>> {
        self.insert_token(new_secret(TOKEN_PREFIX), session, key_id, expires_at).await
    }

    /// As [`Self::create_token`], for one that begins with [`READ_ONLY_PREFIX`].
    pub async fn create_read_only_token(
        &self,
        session: SessionKey,
        key_id: Option<&str>,
        expires_at: Timestamp,
    ) -> Result<Option<String>> {
        self.insert_token(new_secret(READ_ONLY_PREFIX), session, key_id, expires_at).await
    }

    async fn insert_token(
        &self,
        secret: String,
        session: SessionKey,
        key_id: Option<&str>,
        expires_at: Timestamp,
    ) -> Result<Option<String>> {
        let sql = "INSERT INTO session_tokens (hash, key_id, session, expires_at)
                   SELECT $1, $2, session, $3 FROM sessions JOIN heads USING (session)
                   WHERE session = $4 AND tenant = $5 AND NOT closed
                   AND ($2 IS NULL OR EXISTS (SELECT 1 FROM api_keys WHERE api_keys.id = $2 AND api_keys.tenant = $5))
                   RETURNING session";
        let made = self.db.write::<()>(sql, &args![sha256(&secret), key_id, expires_at, session, self.tenant]).await?;
        Ok((!made.is_empty()).then_some(secret))
    }
}
