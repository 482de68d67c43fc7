//! The handle that `operations`, `commands`, `transfers`, `ports` and `peers` add their methods to.

use std::{path::Path, sync::Arc};

use candor_files::Workspace as Files;

use crate::{LocalWorkspace, Owner, Remote, RunnerError, WorkspaceError, wire::Order};

/// One session's files, commands and snapshots. Clones share one shell. Dropping the last ends the processes on this
/// machine, and none on a runner.
#[derive(Clone)]
pub struct Workspace(pub(crate) Place);

#[derive(Clone)]
pub(crate) enum Place {
    Here(LocalWorkspace),
    Runner(Arc<Remote>),
}

impl From<LocalWorkspace> for Workspace {
    fn from(local: LocalWorkspace) -> Self {
        Self(Place::Here(local))
    }
}

impl From<Remote> for Workspace {
    fn from(remote: Remote) -> Self {
        Self(Place::Runner(remote.into()))
    }
}

impl Workspace {
    pub fn is_on_runner(&self) -> bool {
        self.remote().is_some()
    }

    /// Its folder, unless that is on a runner.
    pub fn local_root(&self) -> Option<&Path> {
        self.local().map(|local| local.location.root.as_path())
    }

    /// Lets this handle do on a runner what only the session's owner may.
    pub fn set_owner(&self, owner: impl Owner + 'static) {
        if let Some(remote) = self.remote() {
            remote.set_owner(Box::new(owner));
        }
    }

    /// Fails at once if the last operation gave up on the runner.
    pub fn check_reachable(&self) -> Result<(), WorkspaceError> {
        Ok(self.remote().map_or(Ok(()), |remote| remote.check_reachable())?)
    }

    /// If a crash cut off an edit of several files, leaves them all changed or all as they were. A runner does that by
    /// itself, since its edits do not end with a node.
    pub async fn recover_edit(&self) {
        if let Some(local) = self.local() {
            local.recover_edit().await;
        }
    }

    /// A turn's first act. It returns once no upload or revert from another node is replacing the files.
    pub async fn begin_turn(&self) -> Result<(), WorkspaceError> {
        match &self.0 {
            Place::Here(local) => {
                local.wait_for_changes().await;
                Ok(())
            }
            Place::Runner(remote) => {
                remote.renew_patience();
                remote.order(Order::BeginTurn).await
            }
        }
    }

    /// Runs `work` on a blocking thread, confined to the workspace. It is for programs that embed the server, and fails
    /// on a runner, since a closure cannot cross a network.
    pub async fn with_local_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        self.local().ok_or(RunnerError::NotLocal)?.with_local_files(work).await
    }

    /// A runner says so only when it is asked for one.
    pub fn has_snapshots(&self) -> bool {
        self.local().is_none_or(LocalWorkspace::has_snapshots)
    }

    pub(crate) fn local(&self) -> Option<&LocalWorkspace> {
        if let Place::Here(local) = &self.0 { Some(local) } else { None }
    }

    pub(crate) fn remote(&self) -> Option<&Arc<Remote>> {
        if let Place::Runner(remote) = &self.0 { Some(remote) } else { None }
    }
}
