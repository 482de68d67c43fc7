//! Starts a supervisor on trial, to tell an operator whether the host allows the sandbox and the limits that are set.

use std::{path::Path, sync::Arc};

use candor_protocol::TaskId;

use crate::{
    CommandSettings, Progress, SandboxSettings, ShellOptions,
    launch::{Failure, launch},
    supervisor_handle::SupervisorHandle,
    tracker::Occupancy,
    wire::{Start, Unenforced},
};

/// Runs a command in a sandbox with these settings. The error says what went wrong and how to mend it.
pub async fn check_sandbox(program: &Path, settings: &SandboxSettings) -> Result<(), String> {
    let folder = || tempfile::tempdir().map_err(|error| format!("No temporary folder could be made: {error}."));
    let (workspace, logs) = (folder()?, folder()?);
    let options = Arc::new(ShellOptions {
        program: program.into(),
        workspace: workspace.path().canonicalize().map_err(|error| format!("{error}."))?,
        tenant: String::new(),
        log_dir: logs.path().into(),
        settings: Arc::new(CommandSettings { shell: "/bin/sh".into(), ..CommandSettings::default() }),
        sandbox: Some(settings.clone()),
        hidden_variables: Arc::new([]),
        lease: None,
    });
    let supervisor = launch(&options).await.map_err(|Failure { advice, cause }| {
        format!("The sandbox cannot start ({cause}). {}", advice.unwrap_or_default()).trim_end().to_owned()
    })?;
    let timeout = options.settings.timeout(None, false);
    let handle = SupervisorHandle::new(supervisor, options, Occupancy::default());
    let script = "/bin/sh -c 'echo ok' > probe".into();
    let (env, hidden, secrets) = Default::default();
    let start = Start { task: TaskId(1), script, cwd: None, env, hidden, secrets, timeout, terminal: None };
    let started = handle.start(start).await;
    let mut worked = false;
    if let Ok(Ok(mut running)) = started.await {
        worked = loop {
            if let Progress::Ended(task) = running.next().await {
                break task.succeeded();
            }
        };
    }
    handle.close().await;
    worked.then_some(()).ok_or_else(|| {
        "The sandbox starts, but /bin/sh cannot run in it. Raise `sandbox.max_memory_mb`, `max_processes` or \
         `max_file_mb`, or add the system's tools to `sandbox.read_only_paths`."
            .to_owned()
    })
}

/// Starts a supervisor as a session would, to see which of its limits hold. The error is why it could not start.
pub async fn check_limits(options: ShellOptions) -> Result<Unenforced, String> {
    let options = Arc::new(options);
    let supervisor = launch(&options).await.map_err(|failure| failure.cause)?;
    let unenforced = supervisor.unenforced.clone();
    SupervisorHandle::new(supervisor, options, Occupancy::default()).close().await;
    Ok(unenforced)
}
