//! `candor doctor`: checks what a server would need, and says how to mend each thing that it lacks.

mod bucket;
mod limits;
mod model;
mod runners;

use std::{collections::BTreeSet, env, fmt::Display, io, path::Path, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use candor_commands::{Command, Progress, Shell, ShellOptions, check_sandbox};
use candor_models::{Model, Providers};
use candor_store::{OpenError, Store, VolumeError};
use candor_tools::mcp::{Connection, ServerSettings};
use clap::Args;
use futures_util::future::join_all;

use crate::{ConfigFile, config::Config, telemetry, terminal::print};

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    file: ConfigFile,
    /// Check only this model, with a few small requests that spend tokens
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    /// The server works as it is configured, but something is likely to surprise.
    Warning,
    Failed,
}

/// One line of the report.
struct Finding {
    verdict: Verdict,
    subject: String,
    detail: String,
}

impl Verdict {
    fn on(self, subject: impl Into<String>, detail: impl Display) -> Finding {
        Finding { verdict: self, subject: subject.into(), detail: format!("{detail:#}") }
    }
}

impl Finding {
    /// `width` is that of the column of subjects.
    fn print(&self, width: usize) -> io::Result<()> {
        let word = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "warning",
            Verdict::Failed => "FAILED",
        };
        print(format_args!("{word:7}  {:width$}  {}", self.subject, self.detail))
    }
}

impl Doctor {
    /// Prints a line for each check. The status is 1 if any failed.
    pub async fn run(self) -> Result<ExitCode> {
        let (mut any_failed, mut printed) = (false, Ok(()));
        let mut tell = |finding: Finding, width| {
            any_failed |= finding.verdict == Verdict::Failed;
            if printed.is_ok() {
                printed = finding.print(width);
            }
        };
        match (self.file.load(), &self.model) {
            (Err(error), _) => tell(Verdict::Failed.on("configuration", error), 0),
            (Ok(config), Some(name)) => model::examine(&config, name, |finding| tell(finding, model::WIDTH)).await,
            (Ok(config), None) => {
                let findings = examine(&config).await;
                let width = findings.iter().map(|finding| finding.subject.len()).max().unwrap_or_default();
                findings.into_iter().for_each(|finding| tell(finding, width));
            }
        }
        printed?;
        Ok(if any_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// No check depends on another's success, so one run names all that is wrong.
async fn examine(config: &Config) -> Vec<Finding> {
    let servers = join_all(config.mcp.iter().map(|(name, settings)| mcp_server(name, settings)));
    let (storage, providers, servers, sandbox) =
        tokio::join!(storage(config), providers(config), servers, sandbox(config));
    let storage = storage.into_iter().chain(bucket::examine(config).await).collect();
    let is_confined = sandbox.verdict == Verdict::Ok && (config.sandbox.always || serves_tenants(config));
    let shell = judge("shell", shell(config, is_confined).await);
    let limits = limits::examine(config, sandbox.verdict == Verdict::Ok).await;
    let runners = runners::examine(config).await;
    [configuration(config), storage, runners, providers, servers, vec![sandbox, network(config), shell], limits]
        .into_iter()
        .flatten()
        .collect()
}

fn configuration(config: &Config) -> Vec<Finding> {
    let listening = config.address().and_then(|address| {
        let keys = if config.access()?.required { "a key is required" } else { "no key is required" };
        Ok(format!("listens on {address}, where {keys}"))
    });
    let outcomes = [
        config.log.check().err().map(Err),
        Config::vault().err().map(Err),
        config.hooks().err().map(Err),
        config.webhooks().err().map(Err),
        Some(listening),
    ];
    let verdicts = outcomes.into_iter().flatten().map(|outcome| judge("configuration", outcome));

    let strays = config.stray_variables.iter().map(|name| format!("{name} is no setting. Mend its name, or unset it."));
    let bodies = "Prompts and replies are logged. Turn `log.provider_bodies` off when you are done with it.";
    let others = [config.log.provider_bodies.then_some(bodies), telemetry::traces_warning()];
    let warnings = strays.chain(others.into_iter().flatten().map(str::to_owned));
    verdicts.chain(warnings.map(|warning| Verdict::Warning.on("configuration", warning))).collect()
}

async fn storage(config: &Config) -> Vec<Finding> {
    let data_dir = match config.data_dir() {
        Ok(data_dir) => data_dir,
        Err(error) => return vec![Verdict::Failed.on("data folder", error)],
    };
    let store = match Store::open(&data_dir, config.database_url.as_deref()).await {
        Ok(store) => store,
        Err(error @ OpenError::DataDir { .. }) => return vec![Verdict::Failed.on("data folder", error)],
        Err(error) => return vec![Verdict::Failed.on("database", error)],
    };
    let engine = if store.is_shared() { "PostgreSQL" } else { "SQLite" };
    let sessions = store.session_count().await.map(|count| format!("{engine}; sessions stored: {count}"));
    let volume = match store.check_volume().await {
        Err(VolumeError::NotShared) if config.runner.is_some() && config.blobs.url.is_some() => Ok(data_dir.display()),
        checked => checked.map(|()| data_dir.display()),
    };
    let faults = [config.check_access(&store).await.err(), check_secret_key(&store).await.err()];
    store.close().await;
    let faults = faults.into_iter().flatten().map(|fault| Verdict::Failed.on("keys", fault));
    [judge("database", sessions), judge("data folder", volume)].into_iter().chain(faults).collect()
}

async fn check_secret_key(store: &Store) -> Result<()> {
    ensure!(
        store.is_opened_by(Config::vault().ok().flatten().as_ref()).await?,
        "Tenants' provider keys cannot be decrypted. Set CANDOR_SECRET_KEY to the secret that they were stored under, \
         or have tenants store them again."
    );
    Ok(())
}

/// Asks only the providers of the default model and its fallbacks, and those with a table: a preset that nobody chose is never contacted.
async fn providers(config: &Config) -> Vec<Finding> {
    let providers = match config.providers() {
        Ok(providers) => providers,
        Err(error) => return vec![Verdict::Failed.on("providers", error)],
    };
    let model = config.model(&providers);
    let fallbacks = config.fallback_models(&providers);
    let chosen = model.iter().chain(fallbacks.iter().flatten()).filter_map(|model| Some(model.split_once('/')?.0));
    let names: BTreeSet<_> = config.providers.keys().map(String::as_str).chain(chosen).collect();
    let probed = join_all(names.into_iter().map(|name| provider(config, &providers, name))).await;
    let wrong_fallbacks = fallbacks.err().map(|error| Verdict::Failed.on("fallback_models", error));
    [judge("model", model)].into_iter().chain(wrong_fallbacks).chain(probed).collect()
}

async fn provider(config: &Config, providers: &Providers, name: &str) -> Finding {
    let subject = format!("provider {name}");
    // A probe asks for no model in particular.
    match providers.model(&format!("{name}/any")) {
        Ok(model) if model.lacks_key() => missing_key(config, subject, &model),
        Ok(model) => judge(subject, model.probe().await.map(|()| "answers, and accepts this server")),
        Err(error) => Verdict::Failed.on(subject, error),
    }
}

/// Where tenants can store keys of their own, the operator need not have one.
fn missing_key(config: &Config, subject: String, model: &Model) -> Finding {
    let variable = model.key_variable().unwrap_or("the variable that `api_key_env` names");
    if serves_tenants(config) && Config::vault().is_ok_and(|vault| vault.is_some()) {
        Verdict::Warning.on(subject, format!("Only tenants with their own key can use it. For all, set {variable}."))
    } else {
        Verdict::Failed.on(subject, format!("There is no key. Set {variable}."))
    }
}

async fn mcp_server(name: &str, settings: &ServerSettings) -> Finding {
    let connection = Connection::new(name.to_owned(), settings.for_workspace(Path::new(".")).into());
    let tools = connection.tools().await;
    connection.close().await;
    let tools = tools.map(|tools| format!("tools listed: {}", tools.len()));
    judge(format!("mcp {name}"), tools.map_err(|error| format!("{error} Start it, or mend [mcp.{name}].")))
}

async fn sandbox(config: &Config) -> Finding {
    let outcome = match env::current_exe() {
        Ok(program) => check_sandbox(&program, &config.sandbox).await,
        Err(error) => Err(format!("This program's own file cannot be found: {error}.")),
    };
    match outcome {
        Err(advice) if !config.sandbox.always && !serves_tenants(config) => {
            Verdict::Warning.on("sandbox", format!("Only tenants would need it. {advice}"))
        }
        outcome => judge("sandbox", outcome.map(|()| "runs a command")),
    }
}

/// What the owner's commands can reach. A tenant's follow its policy.
fn network(config: &Config) -> Finding {
    let sandbox = &config.sandbox;
    let hosts = Vec::from_iter(sandbox.allowed_hosts.patterns()).join(", ");
    let (verdict, detail) = match (sandbox.always, hosts.is_empty()) {
        (false, false) => {
            (Verdict::Warning, "`sandbox.allowed_hosts` holds no command until `sandbox.always` is set".into())
        }
        (false, true) => (Verdict::Ok, "your own commands are not confined, and reach all that the host can".into()),
        (true, false) => (Verdict::Ok, format!("the sandbox reaches only {hosts}")),
        (true, true) if sandbox.network => (Verdict::Ok, "the sandbox reaches all that the host can".into()),
        (true, true) => (Verdict::Ok, "the sandbox reaches no host".into()),
    };
    let tenants = if serves_tenants(config) { "; a tenant's commands follow its own policy" } else { "" };
    verdict.on("network", format!("{detail}{tenants}"))
}

/// Options for a shell that works in `folder`, as a session's would.
fn trial_options(config: &Config, folder: &Path, is_confined: bool) -> Result<ShellOptions> {
    let workspace = folder.canonicalize()?.join("workspace");
    std::fs::create_dir(&workspace)?;
    Ok(ShellOptions {
        program: env::current_exe()?,
        workspace,
        tenant: String::new(),
        log_dir: folder.join("logs"),
        settings: Arc::new(config.commands.clone()),
        sandbox: is_confined.then(|| config.sandbox.clone()),
        hidden_variables: Arc::new([]),
        lease: None,
    })
}

async fn shell(config: &Config, is_confined: bool) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let shell = Shell::new(trial_options(config, folder.path(), is_confined)?);
    let probe = async {
        let command = Command { script: "exit 0".into(), timeout_seconds: Some(20), ..Command::default() };
        let mut running = shell.start(command).await.ok()?;
        loop {
            if let Progress::Ended(task) = running.next().await {
                return task.succeeded().then(|| "runs a command".to_owned());
            }
        }
    };
    let outcome = probe.await;
    shell.close().await;
    let place = if is_confined { " that the sandbox shows" } else { "" };
    outcome.with_context(|| format!("It cannot run a command. Set `commands.shell` to a shell{place}."))
}

/// Keys are required, and not merely because one person has set `CANDOR_API_KEY`.
fn serves_tenants(config: &Config) -> bool {
    config.auth.required == Some(true)
        || (config.owner_key.is_none() && config.access().is_ok_and(|access| access.required))
}

fn judge(subject: impl Into<String>, outcome: Result<impl Display, impl Display>) -> Finding {
    match outcome {
        Ok(detail) => Verdict::Ok.on(subject, detail),
        Err(error) => Verdict::Failed.on(subject, error),
    }
}
