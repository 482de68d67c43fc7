//! Methods that no route uses. They are for programs that embed the server.

use candor_files::{FileError, Workspace as Files};
use candor_protocol::{
    Checkpoint, CheckpointId, CheckpointRequest, LeftOutPath, Session, SessionFilter, Task, TaskRequest, TurnId,
};

use super::{Diff, DiffOf, Page, SessionHandle, SessionManager, Undone};
use crate::{Refusal, Tenant};

impl SessionManager {
    /// As [`Self::find_sessions`], with no filter.
    pub async fn sessions(
        &self,
        tenant: &Tenant,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page<Session>, Refusal> {
        self.find_sessions(tenant, SessionFilter::default(), cursor, limit).await
    }
}

impl SessionHandle {
    /// As [`Self::checkpoint_once`], with no key.
    pub async fn checkpoint(&self, request: CheckpointRequest) -> Result<Checkpoint, Refusal> {
        self.checkpoint_once(request, None).await
    }

    /// As [`Self::restore_once`], with no key.
    pub async fn restore(&self, checkpoint: CheckpointId, files: bool) -> Result<Undone, Refusal> {
        self.restore_once(checkpoint, files, None).await
    }

    /// As [`Self::revert_once`], with no key.
    pub async fn revert(&self, turn: TurnId) -> Result<Undone, Refusal> {
        self.revert_once(turn, None).await
    }

    /// As [`Self::run_task_once`], with no key.
    pub async fn run_task(&self, request: TaskRequest) -> Result<Task, Refusal> {
        self.run_task_once(request, None).await
    }

    /// As [`Self::fork_once`], with no key.
    pub async fn fork(&self, checkpoint: Option<CheckpointId>) -> Result<(SessionHandle, Vec<LeftOutPath>), Refusal> {
        self.fork_once(checkpoint, None).await
    }

    /// A turn's diff, or else the session's.
    pub async fn diff(&self, turn: Option<TurnId>) -> Result<Diff, Refusal> {
        self.diff_of(turn.map_or(DiffOf::Session, DiffOf::Turn)).await
    }

    /// Works on the files off the async threads, confined to the workspace. For a program that embeds the server.
    pub async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        Ok(self.workspace().with_local_files(work).await?)
    }

    /// As [`Self::with_files`], for a change to one file that a running turn should be told of.
    pub async fn change_file<T: Send + 'static>(
        &self,
        path: String,
        change: impl FnOnce(&Files, &str) -> Result<T, FileError> + Send + 'static,
    ) -> Result<Result<T, FileError>, Refusal> {
        let target = path.clone();
        let changed = self.with_files(move |files| change(files, &target)).await?;
        Ok(self.note_change(path, changed).await)
    }
}
