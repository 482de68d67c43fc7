//! Replies that hold a secret, kept so that a repeated request can be given the same one.
//!
//! A reply is found and encrypted by a [`ReplyKey`], which only the caller can make again. So the database, even with
//! the operator's secret key, yields no token.

use std::time::Duration;

use candor_protocol::Timestamp;

use crate::{
    NodeId, SessionKey, Store, StoreError, TenantId, Vault,
    db::{Transaction, args},
    error::{Class, Result},
    ids::sha256,
};

/// How long a reply is kept, at least.
pub(crate) const KEEP_REPLIES: Duration = Duration::from_secs(24 * 3600);

/// A living node that has not stored its reply after this long has failed to.
const CLAIM_LIFETIME: Duration = Duration::from_secs(30);

/// Finds and opens one reply.
pub struct ReplyKey {
    hash: String,
    vault: Vault,
    session: Option<SessionKey>,
    tenant: Option<TenantId>,
}

/// What came of claiming a [`ReplyKey`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    /// Carry the request out, and then keep its reply or release the key.
    Granted,
    /// Another node is carrying it out.
    Pending,
    /// The first request's reply.
    Answered(String),
    /// The key came with another request before.
    KeyReused,
    SessionGone,
}

impl ReplyKey {
    /// `secret` must be made from something that the database never sees. The reply is erased with `session`.
    pub fn new(secret: &str, session: Option<SessionKey>) -> Self {
        let secret = format!("{} {secret}", session.unwrap_or(SessionKey(0)));
        Self { hash: sha256(&secret), vault: Vault::derive(&secret, "replies 1"), session, tenant: None }
    }

    /// For a reply that is about a tenant, and none of its sessions.
    pub fn erased_with(self, tenant: TenantId) -> Self {
        Self { tenant: Some(tenant), ..self }
    }

    /// Names the key, and cannot open its reply.
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

impl Store {
    /// Claims the key for a request with this `digest`. A node can take its own claim again, so it must carry out one
    /// request at a time for each key.
    pub async fn claim_reply(&self, node: NodeId, key: &ReplyKey, digest: &str) -> Result<Claim> {
        let (hash, session, tenant, digest) = (key.hash.clone(), key.session, key.tenant.clone(), digest.to_owned());
        let claim = move |mut tx: Transaction| async move {
            let now = Timestamp::now();
            let stale = Timestamp(now.0.saturating_sub(CLAIM_LIFETIME.as_millis() as u64));
            let sql = "INSERT INTO sealed_replies AS old (hash, session, digest, node, created_at, tenant)
                       SELECT $1, $2, $3, $4, $5, $7
                       WHERE $2 IS NULL OR EXISTS (SELECT 1 FROM sessions WHERE session = $2)
                       ON CONFLICT (hash) DO UPDATE SET digest = $3, node = $4, created_at = $5, tenant = $7
                       WHERE old.sealed IS NULL AND (old.node = $4 OR old.created_at < $6
                           OR NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.node = old.node))
                       RETURNING 1";
            if tx.optional::<()>(sql, &args![hash, session, digest, node, now, stale, tenant]).await?.is_some() {
                return tx.commit().await.map(|()| Claim::Granted);
            }
            let sql = "SELECT digest, sealed FROM sealed_replies WHERE hash = $1";
            let claim = match tx.optional::<(String, Option<String>)>(sql, &args![hash]).await? {
                None => Claim::SessionGone,
                Some((_, None)) => Claim::Pending,
                Some((first, Some(sealed))) if first == digest => Claim::Answered(sealed),
                Some(_) => Claim::KeyReused,
            };
            tx.commit().await.map(|()| claim)
        };
        match self.db.transact(claim).await? {
            Claim::Answered(sealed) => {
                let damaged = StoreError::with_detail(Class::Damaged, "a stored reply cannot be decrypted");
                key.vault.unseal_reply(&sealed).map(Claim::Answered).ok_or(damaged)
            }
            claim => Ok(claim),
        }
    }

    /// Stores the reply, encrypted. False if the claim is no longer `node`'s, and nothing was stored.
    pub async fn keep_reply(&self, node: NodeId, key: &ReplyKey, reply: &str) -> Result<bool> {
        let sealed = key.vault.seal_reply(reply).ok_or(StoreError::new(Class::Invalid("the reply is too long")))?;
        let sql = "UPDATE sealed_replies SET sealed = $3 WHERE hash = $1 AND node = $2 AND sealed IS NULL RETURNING 1";
        Ok(!self.db.write::<()>(sql, &args![key.hash, node, sealed]).await?.is_empty())
    }

    /// Gives up a claim whose request was refused, so that the key can be used again.
    pub async fn release_reply(&self, node: NodeId, key: &ReplyKey) -> Result<()> {
        let sql = "DELETE FROM sealed_replies WHERE hash = $1 AND node = $2 AND sealed IS NULL";
        self.db.write::<()>(sql, &args![key.hash, node]).await.map(drop)
    }

    /// Erases the replies about a tenant itself. Those about its sessions go with the sessions.
    pub(crate) async fn erase_replies(&self, tenant: &TenantId) -> Result<()> {
        self.db.write::<()>("DELETE FROM sealed_replies WHERE tenant = $1", &args![tenant]).await.map(drop)
    }
}
