//! A session's shell, and what is known of its processes.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use candor_commands::{SandboxSettings, Shell, ShellOptions};

use super::Session;
use crate::Tenant;

pub struct Commands {
    pub log_dir: PathBuf,
    shell: OnceLock<Started>,
}

struct Started {
    shell: Shell,
    /// Whether an earlier shell of this session may have left a process behind.
    survivors: bool,
}

impl Commands {
    pub fn new(session_dir: &Path) -> Self {
        Self { log_dir: session_dir.join("tasks"), shell: OnceLock::new() }
    }

    /// Absent until the first command on this node.
    pub fn shell(&self) -> Option<&Shell> {
        self.shell.get().map(|started| &started.shell)
    }

    pub fn has_processes(&self) -> bool {
        self.shell().is_some_and(Shell::has_processes)
    }

    /// True unless it is known that no process of the session is alive. It waits for one that is being cleaned up.
    pub async fn still_running(&self, wait: Duration) -> bool {
        match self.shell.get() {
            Some(started) => started.survivors || started.shell.has_processes(),
            None => candor_commands::may_have_survivors(&self.log_dir, wait).await,
        }
    }

    pub async fn close(&self) {
        if let Some(shell) = self.shell() {
            shell.close().await;
        }
    }
}

impl Session {
    /// A tenant's commands always run in the sandbox.
    pub async fn shell(&self, tenant: &Tenant) -> &Shell {
        if let Some(shell) = self.commands.shell() {
            return shell;
        }
        let settings = &self.services.settings;
        let sandbox = match tenant.policy() {
            Some(policy) => Some(SandboxSettings { network: policy.network, ..settings.sandbox.clone() }),
            None => Some(settings.sandbox.clone()).filter(|sandbox| sandbox.always),
        };
        let survivors = self.commands.still_running(Duration::ZERO).await;
        let options = ShellOptions {
            program: settings.program.clone(),
            workspace: self.workspace.clone(),
            log_dir: self.commands.log_dir.clone(),
            settings: settings.commands.clone(),
            sandbox,
            hidden_variables: settings.secret_variables.clone(),
            lease: self.services.node.deadline(),
        };
        &self.commands.shell.get_or_init(|| Started { shell: Shell::new(options), survivors }).shell
    }
}
