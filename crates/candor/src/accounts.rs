//! `candor keys` and `candor tenants`. They work on the database, beside a running server.

use std::{fs::File, io, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use candor_agent::{Accounts, Page, Refusal, SessionManager, check_runners};
use candor_protocol::{KeyRequest, TenantPolicy};
use candor_store::{Store, TenantId};
use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;

use crate::{
    ConfigFile,
    config::{Config, read_text},
    terminal::print,
};

const PAGE: usize = 1000;

#[derive(Args)]
pub struct Keys {
    #[command(flatten)]
    file: ConfigFile,
    #[command(subcommand)]
    action: KeyAction,
}

#[derive(Subcommand)]
enum KeyAction {
    /// Make a key, and print it alone on stdout. It is not shown again
    #[command(group = ArgGroup::new("role").required(true))]
    Create {
        /// Whose key it is. A new tenant is made with the default policy
        #[arg(long, value_name = "NAME", group = "role")]
        tenant: Option<String>,
        /// A key for the /admin routes and /metrics
        #[arg(long, group = "role")]
        admin: bool,
        /// A note of what it is for
        #[arg(long, default_value = "")]
        label: String,
        /// How long it lasts, such as 90days [default: for ever]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires_in: Option<Duration>,
    },
    /// Print each key's id and state, as a line of JSON
    List {
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
    },
    /// Revoke a key, and close its open streams
    Revoke { id: String },
}

#[derive(Args)]
pub struct Tenants {
    #[command(flatten)]
    file: ConfigFile,
    #[command(subcommand)]
    action: TenantAction,
}

#[derive(Subcommand)]
enum TenantAction {
    /// Make a tenant, or replace its policy
    Set {
        name: String,
        /// A JSON file, or - for stdin [default: the default policy]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
    /// Print each tenant and its policy, as a line of JSON
    List,
    /// Erase a tenant, with its keys, sessions and managed workspaces. On SQLite, stop the server or use its admin route
    Erase {
        name: String,
        /// Erase its usage ledger too
        #[arg(long)]
        usage: bool,
    },
}

impl Keys {
    pub async fn run(self) -> Result<()> {
        let config = self.file.load()?;
        let store = open(&config, matches!(self.action, KeyAction::Create { .. })).await?;
        let accounts = Accounts(&store);
        match self.action {
            KeyAction::Create { tenant, admin, label, expires_in } => {
                let expires_in_seconds = expires_in.map(|time| time.as_secs());
                let (key, secret) =
                    accounts.create_key(KeyRequest { tenant, admin, label, expires_in_seconds }).await?;
                eprintln!("Made {}.", key.id);
                if !admin && !config.access().is_ok_and(|access| access.required) {
                    eprintln!(
                        "Warning: these settings leave auth off, so this key would guard nothing. Set `auth.required = true`, and restart the server."
                    );
                }
                print(secret)?;
            }
            KeyAction::List { tenant } => {
                print_all(async |cursor| accounts.keys(tenant.as_deref(), cursor, PAGE).await).await?
            }
            KeyAction::Revoke { id } => print(serde_json::json!(accounts.revoke_key(&id).await?))?,
        }
        store.close().await;
        Ok(())
    }
}

impl Tenants {
    pub async fn run(self) -> Result<()> {
        let config = self.file.load()?;
        let store = open(&config, matches!(self.action, TenantAction::Set { .. })).await?;
        let accounts = Accounts(&store);
        match self.action {
            TenantAction::Set { name, policy } => {
                let policy = policy.map(read_policy).transpose()?.unwrap_or_default();
                let (providers, servers) = (config.providers()?, config.mcp.keys().collect::<Vec<_>>());
                check_runners(&policy, config.runners.keys().map(String::as_str))?;
                let vault = Config::vault()?;
                print(serde_json::json!(
                    accounts.put_tenant_with_webhooks(&name, &policy, &providers, &servers, vault.as_ref()).await?
                ))?;
            }
            TenantAction::List => print_all(async |cursor| accounts.tenants(cursor, PAGE).await).await?,
            TenantAction::Erase { name, usage } => {
                // Sessions may be running, so this joins as a node, and asks their owners to stop them.
                let (id, providers) = (TenantId::parse(&name)?, config.providers()?);
                let settings = config.settings(&providers, config.model(&providers).unwrap_or_default())?;
                if settings.needs_one_volume() {
                    store.check_served_volume().await?;
                }
                let manager = SessionManager::start(settings, store.clone(), providers, Config::vault()?).await?;
                let erased = manager.erase_tenant(id, usage).await;
                manager.drain().await;
                ensure!(erased?, "there is no such tenant");
                store.vacuum().await?;
            }
        }
        store.close().await;
        Ok(())
    }
}

/// It names the database, since without the server's settings a command would work on another in silence.
async fn open(config: &Config, may_create: bool) -> Result<Store> {
    let store = match may_create {
        true => config.open_store().await?,
        false => Store::open_existing(&config.data_dir()?, config.database_url.as_deref()).await?,
    };
    eprintln!("Using {}.", store.place());
    Ok(store)
}

fn read_policy(file: PathBuf) -> Result<TenantPolicy> {
    let read = || if file.as_os_str() == "-" { read_text(io::stdin()) } else { read_text(File::open(&file)?) };
    let text = read().with_context(|| format!("cannot read {}", file.display()))?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let policy = serde_path_to_error::deserialize(&mut json).context("the policy is wrong")?;
    json.end().context("the policy must be one JSON object")?;
    Ok(policy)
}

async fn print_all<T: Serialize>(page: impl AsyncFn(Option<&str>) -> Result<Page<T>, Refusal>) -> Result<()> {
    let mut cursor = None;
    loop {
        let Page { items, next_cursor } = page(cursor.as_deref()).await?;
        items.iter().try_for_each(|item| print(serde_json::json!(item)))?;
        cursor = next_cursor;
        if cursor.is_none() {
            return Ok(());
        }
    }
}
