//! Settings: defaults, under a TOML file, under `CANDOR_*` variables.

mod bucket;
mod variables;

use std::{
    collections::BTreeMap,
    env, fs,
    io::Read,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use candor_agent::{
    ClusterSettings, HookSettings, Hooks, MAX_FALLBACK_MODELS, MemorySettings, Price, RetentionSettings,
    RunnerSettings, Runners, Settings, SubagentSettings,
};
use candor_blobs::BlobSettings;
use candor_commands::{CommandSettings, SandboxSettings};
use candor_models::{ProviderSettings, Providers, RetrySettings};
use candor_server::{Access, HttpSettings};
use candor_snapshots::SnapshotSettings;
use candor_store::{Store, Vault};
use candor_tools::mcp::ServerSettings;
use candor_webhooks::{OutboxSettings, Receivers, WebhookSettings};
use serde::Deserialize;

use crate::telemetry::LogSettings;

const DEFAULT_LISTEN: &str = "127.0.0.1:4180";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MIN_OWNER_KEY_BYTES: usize = 16;
const DAY_MS: u64 = 24 * 3600 * 1000;

#[derive(Default, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub listen: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub database_url: Option<String>,
    pub model: Option<String>,
    pub fallback_models: Vec<String>,
    pub runner: Option<String>,
    pub runners: BTreeMap<String, RunnerSettings>,
    pub providers: BTreeMap<String, ProviderSettings>,
    pub prices: BTreeMap<String, Price>,
    pub mcp: BTreeMap<String, ServerSettings>,
    pub retry: RetrySettings,
    pub auth: AuthSettings,
    pub http: HttpSettings,
    pub cluster: ClusterSettings,
    pub commands: CommandSettings,
    pub sandbox: SandboxSettings,
    pub snapshots: SnapshotSettings,
    pub blobs: BlobSettings,
    pub subagents: SubagentSettings,
    pub retention: RetentionSettings,
    pub memory: MemorySettings,
    pub log: LogSettings,
    pub hooks: Vec<HookSettings>,
    pub webhooks: Vec<WebhookSettings>,
    pub outbox: OutboxSettings,
    /// From `CANDOR_API_KEY`. Secrets are never read from the file.
    #[serde(skip)]
    pub owner_key: Option<String>,
    /// `CANDOR_*` variables that name no setting.
    #[serde(skip)]
    pub stray_variables: Vec<String>,
    #[serde(skip)]
    file: Option<PathBuf>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AuthSettings {
    /// Unset means false, but only while no tenant has a key.
    pub required: Option<bool>,
}

/// A variable that is empty counts as unset, since that is how Compose passes on one that is.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Config {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let mut table = read_table(file)?;
        let overlay = variables::overlay(&mut table);
        let config: Self = serde_path_to_error::deserialize(toml::Value::Table(table)).map_err(|error| {
            let setting = error.path().to_string();
            let source = overlay.variable_for(&setting).map(|name| format!(" (from {name})")).unwrap_or_default();
            anyhow!("the setting `{setting}`{source} is wrong: {}", error.inner().message())
        })?;
        let config = Self {
            owner_key: variable("CANDOR_API_KEY"),
            stray_variables: overlay.strays,
            file: file.map(Path::to_owned),
            ..config
        };
        config.check().map(|()| config)
    }

    fn check(&self) -> Result<()> {
        let within = |name: &str, value: u64, least: u64| {
            ensure!((least..=DAY_MS).contains(&value), "the setting `{name}` must be from {least} to {DAY_MS}");
            Ok(())
        };
        within("retry.max_attempts", self.retry.max_attempts.into(), 1)?;
        within("retry.idle_timeout_ms", self.retry.idle_timeout_ms, 1)?;
        within("cluster.lease_ms", self.cluster.lease_ms, 500)?;
        within("cluster.storage_patience_ms", self.cluster.storage_patience_ms, 0)?;
        within("cluster.drain_ms", self.cluster.drain_ms, 0)?;
        let MemorySettings { page_bytes, body_bytes, spool_bytes, .. } = self.memory;
        for (name, bytes, least) in [
            ("page_bytes", page_bytes as u64, 1 << 10),
            ("body_bytes", body_bytes, 1 << 20),
            ("spool_bytes", spool_bytes, 1 << 20),
        ] {
            ensure!(bytes >= least, "the setting `memory.{name}` must be at least {least}");
        }
        for (name, days) in [("session_days", self.retention.session_days), ("usage_days", self.retention.usage_days)] {
            ensure!(
                days.is_none_or(|days| days > 0.0),
                "the setting `retention.{name}` must be above 0. Leave it out to keep everything"
            );
        }
        for (model, price) in &self.prices {
            let parts = [Some(price.input), Some(price.output), price.cache_read, price.cache_write];
            ensure!(
                parts.into_iter().flatten().all(|part| (0.0..1e9).contains(&part)),
                "the prices of `{model}` must be 0 or more"
            );
        }
        for origin in &self.http.cors_origins {
            let is_origin =
                origin.trim_end_matches('/').split_once("://").is_some_and(|(_, host)| !host.contains(['/', '*']));
            ensure!(is_origin, "`{origin}` in `http.cors_origins` is no origin. Name each as https://host[:port]");
        }
        check_sandbox(&self.sandbox)?;
        self.outbox.check().map_err(anyhow::Error::msg)?;
        let is_short = self.owner_key.as_ref().is_some_and(|key| key.len() < MIN_OWNER_KEY_BYTES);
        ensure!(
            !is_short,
            "CANDOR_API_KEY must have at least {MIN_OWNER_KEY_BYTES} characters. Try: openssl rand -hex 32"
        );
        self.mcp.iter().try_for_each(|(name, server)| server.validate(name).map_err(anyhow::Error::msg))
    }

    pub fn address(&self) -> Result<SocketAddr> {
        resolve(self.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).with_context(|| {
            format!("the setting `listen` is wrong: expected an address and a port, such as {DEFAULT_LISTEN}")
        })
    }

    pub fn access(&self) -> Result<Access> {
        let required =
            self.auth.required == Some(true) || self.owner_key.is_some() || Access::is_needed_on(self.address()?);
        Ok(Access { required, owner_key: self.owner_key.clone() })
    }

    /// Behind a proxy, a server on loopback with auth off would give every tenant the rights of its owner.
    pub async fn check_access(&self, store: &Store) -> Result<()> {
        let is_settled = self.auth.required.is_some() || self.access()?.required;
        ensure!(
            is_settled || !store.has_tenant_keys().await?,
            "tenants have keys, but auth is off, so every caller would have all of this user's rights. Set \
             `auth.required = true`. If only you can reach this server, set it to false"
        );
        Ok(())
    }

    pub fn data_dir(&self) -> Result<PathBuf> {
        let home = || variable("HOME").map(PathBuf::from).context("there is no home folder. Set `data_dir`");
        let dir = match &self.data_dir {
            Some(dir) => {
                dir.strip_prefix("~").map_or_else(|_| Ok(dir.clone()), |rest| home().map(|home| home.join(rest)))?
            }
            None => variable("XDG_DATA_HOME")
                .map_or_else(|| home().map(|home| home.join(".local/share")), |dir| Ok(dir.into()))?
                .join("candor"),
        };
        ensure!(dir.to_str().is_some(), "the setting `data_dir` must be UTF-8");
        std::path::absolute(dir).context("the setting `data_dir` is wrong")
    }

    pub async fn open_store(&self) -> Result<Store> {
        Ok(Store::open(&self.data_dir()?, self.database_url.as_deref()).await?)
    }

    pub fn providers(&self) -> Result<Providers> {
        Ok(Providers::new(self.providers.clone(), &self.retry, self.log.provider_bodies, &variable)?)
    }

    pub fn runners(&self) -> Result<Runners> {
        Runners::new(self.runner.as_deref().map(|name| name.trim().to_owned()), &self.runners, &variable)
            .map_err(anyhow::Error::msg)
    }

    pub fn hooks(&self) -> Result<Hooks> {
        Hooks::new(&self.hooks, &variable).map_err(anyhow::Error::msg)
    }

    pub fn webhooks(&self) -> Result<Receivers> {
        Receivers::new(&self.webhooks, &variable).map_err(|mistake| anyhow!("the setting {mistake}"))
    }

    pub fn vault() -> Result<Option<Vault>> {
        variable("CANDOR_SECRET_KEY")
            .map(|secret| Vault::new(&secret))
            .transpose()
            .context("CANDOR_SECRET_KEY is wrong")
    }

    /// The default model. The demo's never stands in: a scripted reply must never pass for a real one.
    pub fn model(&self, providers: &Providers) -> Result<String> {
        let Some(model) = self.model.clone().or_else(|| providers.default_model()) else {
            bail!(
                "no model is named. Do one of these:\n  \
                 - set ANTHROPIC_API_KEY or OPENAI_API_KEY (with OPENAI_BASE_URL for a compatible server)\n  \
                 - pass --model PROVIDER/NAME, such as --model ollama/qwen3, or set `model` in the config file\n  \
                 - run `candor serve --demo`, to try Candor with a scripted model"
            );
        };
        Ok(providers.model(&model).context("the setting `model` is wrong")?.name().to_owned())
    }

    pub fn fallback_models(&self, providers: &Providers) -> Result<Vec<String>> {
        let is_short = self.fallback_models.len() <= MAX_FALLBACK_MODELS;
        ensure!(is_short, "the setting `fallback_models` may name at most {MAX_FALLBACK_MODELS} models");
        let names = self.fallback_models.iter().map(|name| Ok(providers.model(name.trim())?.name().to_owned()));
        names.collect::<Result<_>>().context("the setting `fallback_models` is wrong")
    }

    pub fn settings(&self, providers: &Providers, model: String) -> Result<Settings> {
        let data_dir = self.data_dir()?;
        let mut sandbox = self.sandbox.clone();
        sandbox.hidden_paths.extend(self.file.iter().chain([&data_dir]).flat_map(fs::canonicalize));
        sandbox.hidden_paths.extend(self.bucket_token_files().flat_map(fs::canonicalize));
        let mcp_secrets = self.mcp.values().flat_map(ServerSettings::secret_variables);
        let service_secrets =
            mcp_secrets.chain(self.runners.values().filter_map(|it| Some(it.token_env.as_deref()?.trim().to_owned())));
        let database_secret = self.database_url.iter().map(|_| "PGPASSWORD");
        let own_secrets = database_secret
            .chain(["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"])
            .map(str::to_owned)
            .chain(self.bucket_variables().into_keys())
            .chain(self.hooks.iter().filter_map(|hook| Some(hook.token_env.as_deref()?.trim().to_owned())))
            .chain(self.webhooks.iter().map(|webhook| webhook.secret_env.trim().to_owned()));
        Ok(Settings {
            data_dir,
            bucket: self.bucket()?,
            model,
            fallback_models: self.fallback_models(providers)?,
            program: env::current_exe().context("cannot find this program's own file")?,
            secret_variables: providers.key_variables().into_iter().chain(service_secrets).chain(own_secrets).collect(),
            retry: self.retry.clone(),
            commands: Arc::new(self.commands.clone()),
            sandbox,
            snapshots: self.snapshots.clone(),
            mcp: self.mcp.iter().map(|(name, server)| (name.clone(), Arc::new(server.clone()))).collect(),
            prices: self.prices.clone(),
            subagents: self.subagents,
            cluster: self.cluster,
            retention: self.retention,
            memory: self.memory,
            runners: self.runners()?,
            hooks: self.hooks()?,
            webhooks: self.webhooks()?,
            outbox: self.outbox,
        })
    }
}

/// The address that `HOST:PORT` names. Of several, one of IPv4 is preferred.
pub fn resolve(address: &str) -> Option<SocketAddr> {
    address.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)
}

pub fn check_sandbox(sandbox: &SandboxSettings) -> Result<()> {
    ensure!(
        !sandbox.network || sandbox.allowed_hosts.is_empty(),
        "`sandbox.network` opens every host, so it cannot go with `sandbox.allowed_hosts`. Drop one"
    );
    Ok(())
}

/// A small text file, however an editor saved it.
pub fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {MAX_FILE_BYTES} bytes");
    Ok(candor_server::decode_text(&bytes).context("it is not UTF-8. Save it as UTF-8")?.into_owned())
}

/// The settings in a TOML file, or none if there is no file.
pub fn read_table(file: Option<&Path>) -> Result<toml::Table> {
    let read = |file: &Path| parse_file(file).with_context(|| format!("cannot read {}", file.display()));
    Ok(file.map(read).transpose()?.unwrap_or_default())
}

fn parse_file(file: &Path) -> Result<toml::Table> {
    let text = read_text(fs::File::open(file)?)?;
    // The parser's own report quotes the line, which may hold a password.
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {} is not TOML: {}", before.matches('\n').count() + 1, error.message())
    })
}
