//! Tenants' own provider keys and sessions' secrets, encrypted under a secret that the database never sees.

use candor_protocol::Timestamp;
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce},
    hkdf, hmac,
};

use crate::{
    Scope, Store, StoreError, TenantId,
    db::{args, from_row, listing},
    error::{Class, Result},
    ids::random,
};

/// The secret is not stretched as a password would be, so it must be too long to guess.
const MIN_SECRET_BYTES: usize = 32;
/// A text is sealed for a purpose: a provider's name for its key, or else a word after a slash, which no such name holds.
const REQUEST: &str = "/request";
/// A session's secrets are not tied to one session, since a fork takes them along.
const SECRETS: &str = "/secrets";

/// Encrypts and decrypts what is stored in secret. Every node must make its vault from the same secret.
#[derive(Clone)]
pub struct Vault {
    cipher: LessSafeKey,
    hasher: hmac::Key,
}

/// The operator's secret is too short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the secret must have at least {MIN_SECRET_BYTES} characters; make one with `openssl rand -hex 32`")]
pub struct WeakSecret;

struct SealedKey {
    tenant: TenantId,
    provider: String,
    sealed: String,
}

from_row!(SealedKey { tenant, provider, sealed });

impl Vault {
    /// Derives the key from `secret`, less any white space around it.
    pub fn new(secret: &str) -> Result<Self, WeakSecret> {
        let secret = secret.trim();
        if secret.len() < MIN_SECRET_BYTES {
            return Err(WeakSecret);
        }
        Ok(Self::derive(secret, "provider keys 1"))
    }

    pub(crate) fn derive(secret: &str, purpose: &str) -> Self {
        let (salt, purpose) = (hkdf::Salt::new(hkdf::HKDF_SHA256, b"candor"), [purpose.as_bytes()]);
        let material = salt.extract(secret.as_bytes());
        let key = material.expand(&purpose, &CHACHA20_POLY1305).expect("HKDF can give 32 bytes");
        let hasher = material.expand(&[b"request hashes 1"], hmac::HMAC_SHA256).expect("HKDF can give 32 bytes");
        Self { cipher: LessSafeKey::new(key.into()), hasher: hasher.into() }
    }

    /// Encrypts a request for another node, which would otherwise pass through the database and its log in the clear.
    pub fn seal_request(&self, tenant: &TenantId, body: &str) -> Option<String> {
        self.seal(tenant, REQUEST, body)
    }

    pub fn unseal_request(&self, tenant: &TenantId, sealed: &str) -> Option<String> {
        self.unseal(tenant, REQUEST, sealed)
    }

    pub fn seal_secrets(&self, tenant: &TenantId, secrets: &str) -> Option<String> {
        self.seal(tenant, SECRETS, secrets)
    }

    pub fn unseal_secrets(&self, tenant: &TenantId, sealed: &str) -> Option<String> {
        self.unseal(tenant, SECRETS, sealed)
    }

    /// A hash that cannot be made without the key, so that nobody who has the database can test guesses against it.
    pub fn keyed_hash(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.hasher, text.as_bytes()))
    }

    /// Encrypts the secret that a tenant's webhooks to `url` are signed with.
    pub fn seal_webhook(&self, tenant: &TenantId, url: &str, secret: &str) -> Option<String> {
        self.seal(tenant, &format!("/webhook {url}"), secret)
    }

    pub fn unseal_webhook(&self, tenant: &TenantId, url: &str, sealed: &str) -> Option<String> {
        self.unseal(tenant, &format!("/webhook {url}"), sealed)
    }

    /// For a vault that was derived for this one reply, which so needs no binding of its own.
    pub(crate) fn seal_reply(&self, reply: &str) -> Option<String> {
        self.seal(&TenantId::local(), "/reply", reply)
    }

    pub(crate) fn unseal_reply(&self, sealed: &str) -> Option<String> {
        self.unseal(&TenantId::local(), "/reply", sealed)
    }

    /// In hex: a random nonce, the ciphertext and its tag.
    fn seal(&self, tenant: &TenantId, purpose: &str, text: &str) -> Option<String> {
        let (nonce, mut bytes) = (random::<NONCE_LEN>(), text.as_bytes().to_vec());
        let unique = Nonce::assume_unique_for_key(nonce);
        self.cipher.seal_in_place_append_tag(unique, binding(tenant, purpose), &mut bytes).ok()?;
        Some(hex::encode(nonce) + &hex::encode(bytes))
    }

    fn unseal(&self, tenant: &TenantId, purpose: &str, sealed: &str) -> Option<String> {
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut()?;
        let text =
            self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), binding(tenant, purpose), rest).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }
}

/// Ties a ciphertext to its row, so that it is useless if copied to another. A tenant's name holds no slash.
fn binding(tenant: &TenantId, purpose: &str) -> Aad<String> {
    Aad::from(format!("{tenant}/{purpose}"))
}

impl Store {
    /// Whether `vault` decrypts the provider key that was stored last, if there is one.
    pub async fn is_opened_by(&self, vault: Option<&Vault>) -> Result<bool> {
        let sql = "SELECT tenant, provider, sealed FROM provider_keys ORDER BY updated_at DESC LIMIT 1";
        let newest = self.db.optional::<SealedKey>(sql, &[]).await?;
        Ok(newest
            .is_none_or(|key| vault.and_then(|vault| vault.unseal(&key.tenant, &key.provider, &key.sealed)).is_some()))
    }
}

impl Scope {
    /// Stores this tenant's key for a provider, in place of any earlier one. The tenant must exist.
    pub async fn set_provider_key(&self, vault: &Vault, provider: &str, key: &str) -> Result<()> {
        let sealed =
            vault.seal(&self.tenant, provider, key).ok_or(StoreError::new(Class::Invalid("the key is too long")))?;
        let sql = "INSERT INTO provider_keys (tenant, provider, sealed, updated_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (tenant, provider)
                   DO UPDATE SET sealed = excluded.sealed, updated_at = excluded.updated_at";
        self.db.write::<()>(sql, &args![self.tenant, provider, sealed, Timestamp::now()]).await.map(drop)
    }

    /// The key, to be sent to that provider and nowhere else. One that cannot be decrypted is an error and not `None`,
    /// so that it is never mistaken for a tenant that has no key of its own.
    pub async fn provider_key(&self, vault: &Vault, provider: &str) -> Result<Option<String>> {
        let sql = "SELECT sealed FROM provider_keys WHERE tenant = $1 AND provider = $2";
        let Some(sealed) = self.db.optional::<String>(sql, &args![self.tenant, provider]).await? else {
            return Ok(None);
        };
        vault.unseal(&self.tenant, provider, &sealed).map(Some).ok_or(StoreError::new(Class::Undecryptable))
    }

    /// The providers that this tenant has a key for, and when each was stored.
    pub async fn provider_keys(&self) -> Result<Vec<(String, Timestamp)>> {
        let sql = "SELECT provider, updated_at FROM provider_keys WHERE tenant = $1 ORDER BY provider LIMIT $2";
        self.db.all(sql, &args![self.tenant, listing(usize::MAX)]).await
    }

    /// False if there was no such key.
    pub async fn delete_provider_key(&self, provider: &str) -> Result<bool> {
        let sql = "DELETE FROM provider_keys WHERE tenant = $1 AND provider = $2 RETURNING provider";
        Ok(!self.db.write::<()>(sql, &args![self.tenant, provider]).await?.is_empty())
    }
}
