//! Runs the operator's `start` and `stop` for one session.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    process::Stdio,
    time::Duration,
};

use candor_store::Placement;
use tokio::{process::Command, time::timeout};

use super::settings::Runner;
use crate::program;

/// How much is read of the end of each of its streams.
const MAX_OUTPUT_BYTES: u64 = 4096;

/// What it printed, if it succeeded. Why it did not is logged.
///
/// It gets this server's variables less `secrets`, so that a runner which inherits them holds no key.
pub(super) async fn run(runner: &Runner, script: Script, placement: &Placement, secrets: &[String]) -> Option<String> {
    let (name, line) = match script {
        Script::Start => ("start", &runner.settings.start),
        Script::Stop => ("stop", &runner.settings.stop),
    };
    let mut command = program::command(line, secrets)?;
    command
        .env("CANDOR_SESSION_ID", &placement.session_id)
        .env("CANDOR_TENANT", placement.tenant.as_str())
        .env("CANDOR_RUNNER_TOKEN", &placement.token)
        .envs(placement.erasing.then_some(("CANDOR_ERASE", "1")));
    let ran = output_of(command, Duration::from_millis(runner.settings.script_timeout_ms)).await;
    let outcome = if ran.is_ok() { "succeeded" } else { "failed" };
    metrics::counter!("candor_runner_scripts_total", "runner" => runner.name.clone(), "script" => name, "outcome" => outcome)
        .increment(1);
    ran.inspect_err(|cause| {
        let cause = cause.to_string().replace(&placement.token, "[token]");
        tracing::warn!(runner = runner.name, session_id = placement.session_id, cause, "a runner's `{name}` failed");
    })
    .ok()
}

#[derive(Clone, Copy)]
pub(super) enum Script {
    Start,
    Stop,
}

async fn output_of(mut command: Command, limit: Duration) -> io::Result<String> {
    // Files and not pipes, since a runner that it leaves in the background may keep them open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    // Without a watchdog, a late `start` could outlive the `stop` that another node runs next.
    let mut watchdog = program::watch(&mut command)?;
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = timeout(limit, command.spawn()?.wait()).await;
    let status = status.map_err(|_| io::Error::other("it ran past `script_timeout_ms`"))?;
    watchdog.kill().await?;
    match status? {
        status if status.success() => end_of(stdout),
        status => Err(io::Error::other(format!("{status}: {}", end_of(stderr)?.trim()))),
    }
}

fn end_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT_BYTES)))?;
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
