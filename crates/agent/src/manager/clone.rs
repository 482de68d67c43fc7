//! Clones a repository into the workspace of a session that is being made.

use std::sync::Arc;

use async_trait::async_trait;
use candor_commands::{Command, Progress, StartError};
use candor_protocol::{GitOptions, SessionOptions, Task};
use candor_workspace::{Confinement, Owner, Workspace, WorkspaceError};

use super::SessionManager;
use crate::{Refusal, Tenant, git, services::Services};

/// Until the session exists, the node that has reserved its id speaks for it on its runner.
struct ReservationHolder(Arc<Services>);

#[async_trait]
impl Owner for ReservationHolder {
    fn may_own(&self) -> bool {
        self.0.node.has_lease()
    }

    async fn owns(&self) -> bool {
        self.may_own()
    }

    fn is_stopping(&self) -> bool {
        false
    }
}

impl SessionManager {
    /// Refuses what can be refused before anything is made.
    pub(super) async fn check_git(&self, tenant: &Tenant, options: &mut SessionOptions) -> Result<(), Refusal> {
        let Some(source) = &mut options.git else { return Ok(()) };
        if options.repo_path.is_some() {
            return Err(Refusal::invalid(
                "git",
                "a clone needs a workspace that the server manages. Leave out `repo_path`",
            ));
        }
        match git::check(source)? {
            Some(folder) if tenant.policy().is_some() => self.check_folder(tenant, "git.url", folder).await.map(drop),
            _ => Ok(()),
        }
    }

    /// Makes the workspace of the session `id` from a repository, and gives its place if that is on a runner.
    ///
    /// The clone is a command like any other of the session, with the same confinement and variables, but in no journal.
    pub(super) async fn create_clone(
        &self,
        id: &str,
        tenant: &Tenant,
        options: &SessionOptions,
        source: &GitOptions,
    ) -> Result<Option<String>, Refusal> {
        let _permit = self.unless_draining(self.pools.clones.acquire(tenant.id().as_str())).await??;
        let secrets = self.services.vault_of(tenant.id()).open(options)?;
        let command = git::clone_command(source, self.settings().commands.clone_timeout_seconds);
        let command = Command { session_env: secrets.variables(options), mask: secrets.mask(), ..command };

        let runner = options.runner.as_deref();
        let (workspace, place) = self.services.create_workspace(runner, id, tenant.id()).await?;
        workspace.set_owner(ReservationHolder(self.services.clone()));
        let ended = self.unless_draining(run(&workspace, command, self.services.confinement(tenant, runner))).await;
        workspace.close_shell().await;
        let task = ended??;
        let has_token = options.sealed_secrets.as_ref().is_some_and(|sealed| sealed.has_git_token);
        if task.succeeded() { Ok(place) } else { Err(git::explain(&task, has_token)) }
    }

    /// A clone can outlast any wait of a server that is stopping. Given up at once, it is still answered and removed.
    async fn unless_draining<T>(&self, work: impl Future<Output = T>) -> Result<T, Refusal> {
        self.services.draining.run_until_cancelled(work).await.ok_or_else(Refusal::draining)
    }
}

async fn run(workspace: &Workspace, command: Command, confinement: Confinement) -> Result<Task, Refusal> {
    let mut running = workspace.start_task(command, confinement, 0).await?.map_err(|error| match error {
        StartError::LeaseLost => Refusal::moved(),
        error => Refusal::conflict("cannot_start", format!("git: the clone could not start. {error}")),
    })?;
    loop {
        if let Progress::Ended(task) = running.next().await.map_err(|lost| WorkspaceError::Runner(lost.cause))? {
            return Ok(task);
        }
    }
}
