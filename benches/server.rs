//! The binary under measurement, and what the kernel says that it costs.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Bench,
    client::{Client, Session},
    cpu,
    database::{Database, Engine},
};

const CREATED_AT_ONCE: usize = 16;

pub struct Server {
    pub address: SocketAddr,
    pub database: Database,
    /// The `repo_path` of new sessions.
    pub workspace: PathBuf,
    /// If not, the next start's stderr is a pipe that fills up.
    pub is_log_read: bool,
    settings: Vec<(&'static str, String)>,
    process: Option<Child>,
    folder: TempDir,
}

impl Server {
    /// `overrides` are `CANDOR_*` variables.
    pub async fn launch(bench: &Bench, overrides: &[(&'static str, &str)]) -> Result<Self> {
        let folder = scratch()?;
        let (data_dir, workspace) = (folder.path().join("data"), folder.path().join("workspace"));
        fs::create_dir(&workspace)?;
        let database = Database::new(bench.engine, &data_dir).await?;
        let mut settings = vec![
            ("CANDOR_DATA_DIR", data_dir.display().to_string()),
            ("CANDOR_MODEL", "scripted/model".to_owned()),
            ("CANDOR_PROVIDERS__SCRIPTED__API", "openai-chat".to_owned()),
            ("CANDOR_PROVIDERS__SCRIPTED__BASE_URL", format!("http://{}/v1", bench.model.address)),
        ];
        settings.extend((bench.engine == Engine::Postgres).then(|| ("CANDOR_DATABASE_URL", database.url.clone())));
        settings.extend(overrides.iter().map(|&(name, value)| (name, value.to_owned())));
        Self::start(database, workspace, settings, folder).await
    }

    /// Another node, with the same database and folders. It must not outlive this one.
    pub async fn beside(&self) -> Result<Self> {
        Self::start(self.database.clone(), self.workspace.clone(), self.settings.clone(), scratch()?).await
    }

    async fn start(
        database: Database,
        workspace: PathBuf,
        mut settings: Vec<(&'static str, String)>,
        folder: TempDir,
    ) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        settings.push(("CANDOR_LISTEN", address.to_string()));
        let mut server = Self { address, database, workspace, is_log_read: true, settings, process: None, folder };
        server.restart().await?;
        Ok(server)
    }

    /// The time from the new process's start until it is ready.
    pub async fn restart(&mut self) -> Result<Duration> {
        self.stop()?;
        let log = self.folder.path().join("log");
        let mut command = self.command(&["serve"]);
        command.stderr(if self.is_log_read { File::create(&log)?.into() } else { Stdio::piped() });
        let began = Instant::now();
        let process = self.process.insert(command.spawn()?);
        while async { Client::connect(self.address).await?.get("/readyz").await }.await.is_err() {
            if process.try_wait()?.is_some() {
                bail!("the server did not start: {}", fs::read_to_string(log)?);
            }
            // Finer than tokio's timer.
            std::thread::sleep(Duration::from_micros(250));
            tokio::task::yield_now().await;
        }
        Ok(began.elapsed())
    }

    /// Runs another of the binary's commands with the same settings, and gives what it printed.
    pub fn cli(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments).output()?;
        ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_candor"));
        command.args(arguments).env_clear().envs(self.settings.clone());
        command
    }

    pub fn stop(&mut self) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), Signal::TERM)?;
            process.wait()?;
        }
        Ok(())
    }

    /// A new session, with a connection of its own.
    pub async fn session(&self) -> Result<Session> {
        Session::create(self.address, &json!({"repo_path": self.workspace, "approval_policy": "yolo"})).await
    }

    pub async fn sessions(&self, count: usize) -> Result<Vec<Session>> {
        stream::iter(0..count).map(|_| self.session()).buffered(CREATED_AT_ONCE).try_collect().await
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(self.process()?), signal)?)
    }

    /// So far, without PostgreSQL's.
    pub fn cpu(&self) -> Result<Duration> {
        cpu::of(self.process()?.id())
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    pub fn peak_resident_bytes(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(&self, label: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process()?.id()))?;
        let kib = status.split_whitespace().skip_while(|word| *word != label).nth(1).context("an odd status file")?;
        Ok(kib.parse::<f64>()? * 1024.0)
    }

    fn process(&self) -> Result<&Child> {
        self.process.as_ref().context("the server is stopped")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// Under `target`, because the system's temporary folder may be memory, where a commit costs nothing.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}
