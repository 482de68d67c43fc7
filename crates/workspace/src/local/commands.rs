//! A session's commands: starting and stopping them, their logs, and whether any process is still alive.

use std::{path::PathBuf, time::Duration};

use candor_commands::{
    Command, PeerError, PeerStream, PortError, PortStream, Running, SandboxSettings, Shell, ShellOptions, StartError,
};
use candor_protocol::{
    LogSlice, OutputStream, Task, TaskId,
    hosts::{AllowedHosts, Destination},
    mask::Mask,
};
use serde::{Deserialize, Serialize};

use super::LocalWorkspace;
use crate::{Peer, WorkspaceError};

/// How a session's commands are confined. Each says so anew, since a shell on a runner outlives the settings of a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Confinement {
    /// The server's owner: in the sandbox only if `sandbox.always` is set.
    Owner,
    /// A tenant: always in the sandbox.
    Tenant { network: bool, allowed_hosts: AllowedHosts },
}

pub(crate) struct OpenShell {
    shell: Shell,
    /// Whether an earlier shell of this session may have left a process behind.
    has_survivors: bool,
}

impl LocalWorkspace {
    /// If this future is dropped, the command may have started all the same: follow with [`Self::stop_task`].
    pub async fn start_task(&self, command: Command, confinement: Confinement) -> Result<Running, StartError> {
        let terminal = command.terminal.map(|_| self.reserve_terminal(&confinement)).transpose()?;
        Ok(self.open_shell(confinement).await.start(command).await?.holding(terminal))
    }

    /// A task as it stands, if it is running.
    pub async fn inspect_task(&self, task: TaskId) -> Option<Task> {
        self.shell()?.inspect(task).await
    }

    /// Kills a task with all of its descendants. Does nothing if it is over.
    pub async fn stop_task(&self, task: TaskId) {
        if let Some(shell) = self.shell() {
            shell.stop(task).await;
        }
    }

    pub async fn dial(&self, port: u16) -> Result<PortStream, PortError> {
        self.shell().ok_or(PortError::NotListening)?.dial(port).await
    }

    pub async fn connect(&self, peer: Peer, confinement: Confinement) -> Result<PeerStream, PeerError> {
        let shell = self.open_shell(confinement).await;
        match peer {
            Peer::Program(program) => shell.start_program(program).await,
            Peer::Host { host, port } => {
                shell.connect_to(&Destination { host: host.parse().or(Err(PeerError::NoAddress))?, port }).await
            }
        }
    }

    pub async fn mask_tasks(&self, mask: Mask) -> Result<(), WorkspaceError> {
        if let Some(shell) = self.shell() {
            shell.set_mask(mask).await;
        }
        Ok(())
    }

    /// What the logs hold of a task whose server is gone.
    pub async fn lost_task(&self, task: TaskId) -> Task {
        candor_commands::recover(&self.log_dir(), task).await
    }

    pub async fn task_log(
        &self,
        task: TaskId,
        stream: OutputStream,
        offset: u64,
        limit: usize,
    ) -> Result<LogSlice, WorkspaceError> {
        candor_commands::read_log(&self.log_dir(), task, stream, offset, limit).await.map_err(WorkspaceError::Disk)
    }

    pub async fn task_transcript(&self, task: TaskId, offset: u64, limit: usize) -> Result<LogSlice, WorkspaceError> {
        candor_commands::read_transcript(&self.log_dir(), task, offset, limit).await.map_err(WorkspaceError::Disk)
    }

    /// Whether a command has been run through this handle, so that dropping it would end a supervisor.
    pub fn has_shell(&self) -> bool {
        self.shell().is_some()
    }

    /// Whether a process that was started through this handle may be alive, a daemon included.
    pub fn has_processes(&self) -> bool {
        self.shell().is_some_and(Shell::has_processes)
    }

    /// As [`Self::has_processes`], but counts those of an earlier server too. It gives those `wait` to be cleaned up.
    pub async fn still_running(&self, wait: Duration) -> bool {
        match self.shell.get() {
            // A shell that can lose a daemon does not know, and the marks on disk say so.
            Some(open) if candor_os::ADOPTS_ORPHANS => open.has_survivors || open.shell.has_processes(),
            _ => candor_commands::may_have_survivors(&self.log_dir(), wait).await,
        }
    }

    /// Kills every process. Running tasks end as stopped, and a later command works.
    pub async fn close_shell(&self) {
        if let Some(shell) = self.shell() {
            shell.close().await;
        }
    }

    /// Counts a managed workspace against its tenant's disk, if a limit is set. Where the host has no quotas, it warns.
    pub(crate) async fn limit_disk(&self) {
        let limit_mb = self.host.settings.sandbox.max_tenant_disk_mb;
        if limit_mb == 0 {
            return;
        }
        let (host, location) = (self.host.clone(), self.location.clone());
        let limit = move || {
            if !host.managed_root(&location.session_id).canonicalize().is_ok_and(|root| root == location.root) {
                return Ok(());
            }
            let registry = host.settings.data_dir.join("quotas");
            candor_commands::limit_disk(&registry, &location.tenant, &location.root, limit_mb)
        };
        let outcome = self.host.file_threads.run(&self.location.tenant, limit).await;
        if let Err(cause) = outcome.unwrap_or_else(|busy| Err(busy.to_string())) {
            tracing::warn!(cause, session_id = self.location.session_id, "a workspace has no limit on disk");
        }
    }

    /// Ends the supervisor, if that loses nothing: it has no process, and no sandbox with files in memory.
    pub async fn close_unused_shell(&self) {
        if self.shell.get().is_some_and(|open| !open.shell.is_sandboxed() && !open.shell.has_processes()) {
            self.close_shell().await;
        }
    }

    pub(super) fn shell(&self) -> Option<&Shell> {
        self.shell.get().map(|open| &open.shell)
    }

    pub(crate) fn log_dir(&self) -> PathBuf {
        self.session_dir().join("tasks")
    }

    async fn open_shell(&self, confinement: Confinement) -> &Shell {
        let settings = &self.host.settings;
        let sandbox = match confinement {
            Confinement::Tenant { network, allowed_hosts } => {
                Some(SandboxSettings { network, allowed_hosts, ..settings.sandbox.clone() })
            }
            Confinement::Owner => Some(settings.sandbox.clone()).filter(|sandbox| sandbox.always),
        };
        if let Some(shell) = self.shell() {
            shell.set_sandbox(sandbox);
            return shell;
        }
        // The workspace may be older than the limit, or restored from a backup.
        self.limit_disk().await;
        let has_survivors = self.still_running(Duration::ZERO).await;
        let options = ShellOptions {
            program: settings.program.clone(),
            workspace: self.location.root.clone(),
            tenant: self.location.tenant.clone(),
            log_dir: self.log_dir(),
            settings: settings.commands.clone(),
            sandbox,
            hidden_variables: settings.secret_variables.clone(),
            lease: settings.lease.clone(),
        };
        &self.shell.get_or_init(|| OpenShell { shell: Shell::new(options), has_survivors }).shell
    }
}
