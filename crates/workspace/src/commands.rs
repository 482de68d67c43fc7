//! A session's commands: starting, following and stopping them, and whether any process is still alive.

use std::time::Duration;

use candor_commands::{Command, Progress, StartError};
use candor_protocol::{Task, TaskId};

use crate::{Confinement, LocalWorkspace, LostTask, Workspace, WorkspaceError, remote::Follower, workspace::Place};

/// A command that has started. Dropping this does not stop it.
pub struct Running(Source);

enum Source {
    Here(Box<candor_commands::Running>),
    Runner(Box<Follower>),
}

impl Running {
    /// Waits for output or the ending. Cancel-safe.
    pub async fn next(&mut self) -> Result<Progress, LostTask> {
        match &mut self.0 {
            Source::Here(running) => Ok(running.next().await),
            Source::Runner(follower) => follower.next().await,
        }
    }
}

impl Workspace {
    /// Starts a command. After the inner error nothing has run, and after the outer one nobody knows.
    ///
    /// A runner starts a task at most once, so this also picks up one that an earlier owner started. The first
    /// `shown_bytes` of its live output are left out.
    pub async fn start_task(
        &self,
        command: Command,
        confinement: Confinement,
        shown_bytes: usize,
    ) -> Result<Result<Running, StartError>, WorkspaceError> {
        let task = command.task_id;
        Ok(match &self.0 {
            Place::Here(local) => {
                local.start_task(command, confinement).await.map(|it| Running(Source::Here(it.into())))
            }
            Place::Runner(remote) => {
                let started = remote.start_task(command, confinement).await?;
                started.map(|()| Running(Source::Runner(Follower::new(remote.clone(), task, shown_bytes).into())))
            }
        })
    }

    /// Takes over from an earlier owner, which may have started these `tasks` on the runner.
    pub fn inherit(&self, tasks: impl IntoIterator<Item = TaskId>) {
        if let Some(remote) = self.remote() {
            remote.inherit(tasks);
        }
    }

    /// Picks up an [inherited](Self::inherit) task. `None` on this machine, where a command ends with its server.
    pub fn follow_task(&self, task: TaskId, shown_bytes: usize) -> Option<Running> {
        Some(Running(Source::Runner(Follower::new(self.remote()?.clone(), task, shown_bytes).into())))
    }

    /// A task as it stands, if it is running.
    pub async fn inspect_task(&self, task: TaskId) -> Result<Option<Task>, WorkspaceError> {
        match &self.0 {
            Place::Here(local) => Ok(local.inspect_task(task).await),
            Place::Runner(remote) => remote.inspect_task(task).await,
        }
    }

    /// Kills a task with all of its descendants. Does nothing if it is over.
    pub async fn stop_task(&self, task: TaskId) -> Result<(), WorkspaceError> {
        match &self.0 {
            Place::Here(local) => local.stop_task(task).await,
            Place::Runner(remote) => remote.stop_task(task).await?,
        }
        Ok(())
    }

    /// What can be known of a task that nobody follows any more. On a runner it may still run, and is stopped first.
    pub async fn close_task(&self, task: TaskId) -> Task {
        match &self.0 {
            Place::Here(local) => local.lost_task(task).await,
            Place::Runner(remote) => remote.close_task(task).await,
        }
    }

    /// Whether a process that was started through this handle may be alive, a daemon included. For a runner, that is
    /// as its last reply had it.
    pub fn has_processes(&self) -> bool {
        match &self.0 {
            Place::Here(local) => local.has_processes(),
            Place::Runner(remote) => remote.has_processes(),
        }
    }

    /// As [`Self::has_processes`], but on a system where a daemon can get away, it is enough that the session `ran_any`.
    pub fn may_have_processes(&self, ran_any: bool) -> bool {
        self.has_processes() || (ran_any && !candor_os::ADOPTS_ORPHANS)
    }

    /// As [`Self::has_processes`], but counts those of an earlier server too. It gives those `wait` to be cleaned up.
    pub async fn still_running(&self, wait: Duration) -> bool {
        match &self.0 {
            Place::Here(local) => local.still_running(wait).await,
            Place::Runner(remote) => remote.still_running(wait).await,
        }
    }

    /// Whether a process may be alive that would end with this server, and so ties the session to it.
    pub fn has_local_processes(&self) -> bool {
        self.local().is_some_and(LocalWorkspace::has_processes)
    }

    /// Whether dropping this handle would end a supervisor.
    pub fn has_shell(&self) -> bool {
        self.local().is_some_and(LocalWorkspace::has_shell)
    }

    /// Kills every process on this machine. Running tasks end as stopped, and a later command works.
    pub async fn close_shell(&self) {
        if let Some(local) = self.local() {
            local.close_shell().await;
        }
    }

    /// Ends the supervisor on this machine, if that loses nothing.
    pub async fn close_unused_shell(&self) {
        if let Some(local) = self.local() {
            local.close_unused_shell().await;
        }
    }
}
