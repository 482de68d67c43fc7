//! `candor runner`: its own small configuration, and the wiring.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use candor_commands::{CommandSettings, SandboxSettings};
use candor_snapshots::SnapshotSettings;
use candor_workspace::{Host, HostSettings, RunnerSettings, tls_acceptor};
use clap::Args;
use serde::Deserialize;
use tokio::time::sleep;

use crate::{
    config::{self, variable},
    serve,
    telemetry::{self, LogSettings},
};

const TOKEN: &str = "CANDOR_RUNNER_TOKEN";
const MIN_TOKEN_BYTES: usize = 16;
/// Long enough for a runner that was just killed to be gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(after_help = "Its token is in CANDOR_RUNNER_TOKEN.")]
pub struct Runner {
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Where workspaces, task logs and snapshots are kept
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// A TOML file with `orphan_seconds`, [tls], [commands], [sandbox], [snapshots] and [log]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// It has no place for a provider or a database, so a server's file is refused here.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Config {
    orphan_seconds: u64,
    tls: Option<Tls>,
    commands: CommandSettings,
    sandbox: SandboxSettings,
    snapshots: SnapshotSettings,
    log: LogSettings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    certificate_file: PathBuf,
    key_file: PathBuf,
}

impl Default for Config {
    fn default() -> Self {
        let (tls, commands, sandbox, snapshots, log) = Default::default();
        Self { orphan_seconds: 600, tls, commands, sandbox, snapshots, log }
    }
}

impl Runner {
    pub async fn run(self) -> Result<()> {
        let Config { orphan_seconds, tls, commands, mut sandbox, snapshots, log } = self.load()?;
        ensure!(orphan_seconds > 0, "the setting `orphan_seconds` must be at least 1");
        config::check_sandbox(&sandbox)?;
        let is_token =
            |token: &String| token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic());
        let token = variable(TOKEN).filter(is_token).with_context(|| {
            format!("{TOKEN} must have at least {MIN_TOKEN_BYTES} characters of ASCII, and no blank. Try: openssl rand -hex 32")
        })?;
        let acceptor = tls.as_ref().map(|tls| {
            let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
            let acceptor = tls_acceptor(&read(&tls.certificate_file)?, &read(&tls.key_file)?);
            acceptor.map_err(|error| anyhow!("[tls] needs a certificate and its key, both in PEM: {error}"))
        });
        let acceptor = acceptor.transpose()?;
        telemetry::start_logs(&log)?;
        let stop = serve::stop_signal()?;
        serve::adjust_process();

        let claimed = claim_folder(&self.data_dir).await;
        let (data_dir, _lock) = claimed.with_context(|| format!("cannot use {}", self.data_dir.display()))?;
        let own_files = self.config.iter().chain(tls.as_ref().map(|tls| &tls.key_file)).chain([&data_dir]);
        sandbox.hidden_paths.extend(own_files.flat_map(fs::canonicalize));
        let host = Host::new(HostSettings {
            data_dir,
            program: env::current_exe().context("cannot find this program's own file")?,
            secret_variables: [TOKEN.to_owned()].into(),
            commands: Arc::new(commands),
            sandbox,
            snapshots,
            lease: None,
        });
        if let Err(error) = host.empty_trash().await {
            tracing::warn!(%error, "the trash cannot be emptied");
        }

        let address = config::resolve(self.listen.trim());
        let address = address.context("--listen is wrong: expected an address and a port, such as 127.0.0.1:4190")?;
        let listener = serve::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let scheme = if acceptor.is_some() { "https" } else { "http" };
        tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
        let runner = candor_workspace::Runner::new(RunnerSettings {
            host,
            token,
            orphan_time: Duration::from_secs(orphan_seconds),
        });
        tokio::select! {
            () = runner.serve(listener, acceptor) => {}
            () = stop => {}
        }
        Ok(())
    }

    fn load(&self) -> Result<Config> {
        let table = config::read_table(self.config.as_deref())?;
        serde_path_to_error::deserialize(toml::Value::Table(table))
            .map_err(|error| anyhow!("the runner's setting `{}` is wrong: {}", error.path(), error.inner().message()))
    }
}

/// Makes the folder and locks it. Two runners on one would each take the other's commands for lost.
async fn claim_folder(dir: &Path) -> Result<(PathBuf, File)> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir.join("workspaces"))?;
    let dir = dir.canonicalize()?;
    ensure!(dir.to_str().is_some(), "its path must be UTF-8");
    ensure!(!dir.join("workspaces").is_symlink(), "its `workspaces` must be a folder or a mount, and no link");
    // A server would take every workspace there for a stray.
    let is_servers = [candor_store::SQLITE_FILE, candor_store::NODE_MARKS].iter().any(|name| dir.join(name).exists());
    ensure!(!is_servers, "it is a server's data folder. Give the runner its own");
    let (lock, began) = (File::options().create(true).append(true).open(dir.join("runner.lock"))?, Instant::now());
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok((dir, lock)),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_PATIENCE => sleep(Duration::from_millis(20)).await,
            Err(TryLockError::WouldBlock) => bail!("another runner is using it"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}
