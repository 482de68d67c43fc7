//! A session's secrets: checked, encrypted into its stored options, and decrypted for its commands and its mask.

use std::collections::{BTreeMap, VecDeque};

use candor_protocol::{
    McpServer, SealedSecrets, Secret, SessionOptions, SessionPatch,
    mask::{MIN_SECRET_BYTES, Mask},
};
use candor_store::{TenantId, Vault};
use serde::{Deserialize, Serialize};

use crate::{Refusal, git};

const MAX_SECRETS: usize = 64;
/// For the present secrets together, and again for the former ones.
const MAX_SECRETS_BYTES: usize = 32 << 10;
const MAX_VARIABLES: usize = 256;
/// An MCP server's `env` often holds words such as `true` or `info`, which must not vanish from every file.
const MIN_MASKED_MCP_BYTES: usize = 8;

/// A session's secrets in the clear. They are in memory only while they are used.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    named: BTreeMap<String, Secret>,
    git_token: Option<Secret>,
    /// The `env` or `headers` of each of its own MCP servers. The options keep their names, with empty values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    mcp: BTreeMap<String, BTreeMap<String, Secret>>,
    /// Those that were replaced or removed, oldest first. They may still be valid, and still be in files.
    former: VecDeque<Secret>,
}

/// One tenant's use of the server's vault, which is absent if the operator has set no key.
#[derive(Clone, Copy)]
pub struct TenantVault<'a> {
    pub vault: Option<&'a Vault>,
    pub tenant: &'a TenantId,
}

impl TenantVault<'_> {
    /// Checks a new session's variables, and replaces its secrets by their encrypted form.
    pub fn seal_new(self, options: &mut SessionOptions) -> Result<(), Refusal> {
        if options.sealed_secrets.is_some() {
            return Err(Refusal::invalid("sealed_secrets", "unknown field. Use `secrets`"));
        }
        let git_token = options.git.as_mut().and_then(|git| git.token.take());
        let (named, mcp) = (std::mem::take(&mut options.secrets), take_mcp_secrets(options));
        let secrets = Secrets { named, git_token, mcp, former: VecDeque::new() };
        self.put(&secrets, options)
    }

    /// `options` with the patch's `env`, `secrets`, `git` and `mcp_servers`.
    pub fn patched(self, mut options: SessionOptions, patch: &SessionPatch) -> Result<SessionOptions, Refusal> {
        if patch.env.is_empty() && patch.mcp_servers.is_none() && !patch.has_secrets() {
            return Ok(options);
        }
        let mut secrets = self.open(&options)?;
        merge(&mut options.env, &patch.env);
        let mut replaced = merge(&mut secrets.named, &patch.secrets);
        if let Some(git) = &patch.git {
            if options.git.is_none() {
                return Err(Refusal::invalid("git", "this session was not made from a repository"));
            }
            let token = std::mem::replace(&mut secrets.git_token, git.token.clone());
            replaced.extend(token.map(|token| Secret(git::Credentials::of(&token).secret().to_owned())));
        }
        if let Some(listed) = &patch.mcp_servers {
            options.set_mcp_servers(listed.iter().cloned().map(McpServer::from));
            replaced.extend(secrets.masked_for_mcp().map(|value| Secret(value.to_owned())));
            secrets.mcp = take_mcp_secrets(&mut options);
        }
        replaced.into_iter().for_each(|secret| secrets.retire(secret));
        // What `env` holds is public. This is the way back for a common word that was made a secret by mistake.
        secrets.former.retain(|former| !options.env.values().any(|value| *value == former.0));
        self.put(&secrets, &mut options).map(|()| options)
    }

    /// Fails if they were encrypted under another key. Nothing may then be run or read, since it could not be masked.
    pub fn open(self, options: &SessionOptions) -> Result<Secrets, Refusal> {
        let Some(sealed) = &options.sealed_secrets else { return Ok(Secrets::default()) };
        let json = self.vault.and_then(|vault| vault.unseal_secrets(self.tenant, &sealed.ciphertext));
        json.and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| {
            let detail = "This session's secrets cannot be decrypted. The server needs the CANDOR_SECRET_KEY that \
                          they were stored under.";
            Refusal::conflict("secrets_unreadable", detail)
        })
    }

    fn put(self, secrets: &Secrets, options: &mut SessionOptions) -> Result<(), Refusal> {
        check_env(&options.env)?;
        if *secrets == Secrets::default() {
            options.sealed_secrets = None;
            return Ok(());
        }
        secrets.check(&options.env)?;
        let vault = self.vault.ok_or_else(|| no_key(field_of(!secrets.named.is_empty(), !secrets.mcp.is_empty())))?;
        let ciphertext = vault.seal_secrets(self.tenant, &serde_json::json!(secrets).to_string());
        options.sealed_secrets = Some(Box::new(SealedSecrets {
            names: secrets.named.keys().cloned().collect(),
            has_git_token: secrets.git_token.is_some(),
            ciphertext: ciphertext.ok_or_else(Refusal::internal)?,
        }));
        Ok(())
    }
}

impl Secrets {
    pub fn mask(&self) -> Mask {
        let values =
            self.named.values().chain(&self.former).map(|secret| secret.0.as_str()).chain(self.masked_for_mcp());
        Mask::of(values.chain(self.git_token.as_ref().map(|token| git::Credentials::of(token).secret())))
    }

    /// What each of the session's commands gets.
    pub fn variables(&self, options: &SessionOptions) -> BTreeMap<String, String> {
        let mut variables = options.env.clone();
        variables.extend(self.named.iter().map(|(name, secret)| (name.clone(), secret.0.clone())));
        if let Some((source, token)) = options.git.as_ref().zip(self.git_token.as_ref()) {
            git::Credentials::of(token).offer_to(&source.url, &mut variables);
        }
        variables
    }

    /// One of the session's own MCP servers, with the values of its `env` or `headers` put back.
    pub fn revealed(&self, mut server: McpServer) -> McpServer {
        *server.secrets_mut() = self.mcp.get(&server.name).cloned().unwrap_or_default();
        server
    }

    /// Of a value such as `Bearer TOKEN`, a server may quote the token alone.
    fn masked_for_mcp(&self) -> impl Iterator<Item = &str> {
        fn token_of(value: &str) -> Option<&str> {
            let (scheme, token) = value.split_once(' ')?;
            (scheme.chars().all(char::is_alphabetic) && !token.trim().contains(' ')).then(|| token.trim())
        }
        let values = self.mcp.values().flat_map(BTreeMap::values).map(|secret| secret.0.trim());
        values
            .flat_map(|value| token_of(value).into_iter().chain([value]))
            .filter(|it| it.len() >= MIN_MASKED_MCP_BYTES)
    }

    /// Keeps masking a value that is no longer given to commands. Past the bounds, the oldest is forgotten.
    fn retire(&mut self, secret: Secret) {
        self.former.retain(|former| *former != secret);
        self.former.push_back(secret);
        while self.former.len() > MAX_SECRETS || total_bytes(&self.former) > MAX_SECRETS_BYTES {
            self.former.pop_front();
        }
    }

    /// No refusal quotes a value, nor a name that may be a value in the wrong place.
    fn check(&self, env: &BTreeMap<String, String>) -> Result<(), Refusal> {
        if self.named.len() > MAX_SECRETS {
            return Err(Refusal::too_large("secrets", MAX_SECRETS, "names"));
        }
        if total_bytes(self.named.values()) + self.named.keys().map(String::len).sum::<usize>() > MAX_SECRETS_BYTES {
            return Err(Refusal::too_large("secrets", MAX_SECRETS_BYTES, "bytes"));
        }
        for (name, Secret(value)) in &self.named {
            if !candor_commands::is_variable_name(name) {
                return Err(Refusal::invalid("secrets", "a name must be letters, digits and `_`, with no digit first"));
            }
            let fix = if value.contains('\0') {
                "a variable cannot hold a NUL character".to_owned()
            } else if value.trim().len() < MIN_SECRET_BYTES {
                format!("a value under {MIN_SECRET_BYTES} bytes cannot be masked. Put it in `env`")
            } else if env.contains_key(name) {
                "`env` has this name too. Keep only one of the two".to_owned()
            } else {
                continue;
            };
            return Err(Refusal::invalid(&format!("secrets.{name}"), fix));
        }
        self.git_token.as_ref().map_or(Ok(()), git::check_token)
    }
}

fn take_mcp_secrets(options: &mut SessionOptions) -> BTreeMap<String, BTreeMap<String, Secret>> {
    let take = |server: &mut McpServer| {
        let secrets = server.secrets_mut().clone();
        server.secrets_mut().values_mut().for_each(|value| value.0.clear());
        (server.name.clone(), secrets)
    };
    options.mcp_details.iter_mut().filter(|server| server.has_secrets()).map(take).collect()
}

/// The field to name for a request that has secrets.
pub fn field_of(has_named: bool, has_mcp: bool) -> &'static str {
    match (has_named, has_mcp) {
        (true, _) => "secrets",
        (_, true) => "the `env` and `headers` of mcp_servers",
        _ => "git.token",
    }
}

pub fn no_key(field: &str) -> Refusal {
    let detail = format!(
        "{field}: this server cannot store secrets. Its operator must set CANDOR_SECRET_KEY, for example to the output \
         of `openssl rand -hex 32`, and start it again."
    );
    Refusal::conflict("no_secret_key", detail)
}

fn check_env(env: &BTreeMap<String, String>) -> Result<(), Refusal> {
    if env.len() > MAX_VARIABLES {
        return Err(Refusal::too_large("env", MAX_VARIABLES, "names"));
    }
    candor_commands::check_env(env).map_err(Refusal::invalid_value)
}

/// Sets or removes each name, and returns the values that were there.
fn merge<T: Clone>(map: &mut BTreeMap<String, T>, changes: &BTreeMap<String, Option<T>>) -> Vec<T> {
    let change = |(name, value): (&String, &Option<T>)| match value {
        Some(value) => map.insert(name.clone(), value.clone()),
        None => map.remove(name),
    };
    changes.iter().filter_map(change).collect()
}

fn total_bytes<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> usize {
    secrets.into_iter().map(|secret| secret.0.len()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn former_secrets_stay_masked_up_to_a_bound_and_only_their_tenant_opens_them() {
        let (vault, tenant) = (Vault::new(&"k".repeat(32)).unwrap(), TenantId::local());
        let vault_of = TenantVault { vault: Some(&vault), tenant: &tenant };
        let mut options: SessionOptions =
            from_value(json!({"git": {"url": "https://example.com/a", "token": "me:first-token"}})).unwrap();
        vault_of.seal_new(&mut options).unwrap();
        options = vault_of.patched(options, &from_value(json!({"git": {"token": null}})).unwrap()).unwrap();
        assert_eq!(vault_of.open(&options).unwrap().mask().text("me first-token"), "me [masked secret]");

        for round in 0..=MAX_SECRETS + 1 {
            let patch = from_value(json!({"secrets": {"KEY": format!("value-{round}.")}})).unwrap();
            options = vault_of.patched(options, &patch).unwrap();
        }
        assert_eq!(vault_of.open(&options).unwrap().mask().text("value-0. value-1."), "value-0. [masked secret]");
        assert!(!json!(options).to_string().contains("value-"));
        let other = "other".parse().unwrap();
        assert_eq!(TenantVault { tenant: &other, ..vault_of }.open(&options).err().unwrap().code, "secrets_unreadable");
    }
}
