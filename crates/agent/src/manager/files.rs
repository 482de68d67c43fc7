//! A client's own work on a session's files.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use candor_files::{FileError, Workspace};
use candor_snapshots::archive::{ArchiveError, Imported, Staged};

use super::{SessionHandle, admission::busy, command::Command};
use crate::{Refusal, blocking};

impl SessionHandle {
    /// Works on the files off the async threads, confined to the workspace.
    pub async fn with_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let row = self.row.clone();
        let gone = |_| Refusal::workspace_gone();
        blocking(move || Workspace::open(&row.root()).map(|workspace| work(&workspace))).await.map_err(gone)
    }

    /// Changes a file for a client. If a turn runs, the journal notes that this change is not the turn's.
    pub async fn change_file<T: Send + 'static>(
        &self,
        path: String,
        change: impl FnOnce(&Workspace, &str) -> Result<T, FileError> + Send + 'static,
    ) -> Result<Result<T, FileError>, Refusal> {
        let root = PathBuf::from(&self.row.workspace);
        let (changed, name) = self.with_files(move |files| (change(files, &path), name_within(&root, &path))).await?;
        // The change is made by now, so a failure to note it must not read as a refusal.
        if let (Ok(_), Some(name), Ok(now)) = (&changed, name, self.refreshed().await)
            && now.row.status.turn_in_progress
        {
            let _ = now.send::<()>(Command::FileSaved(name)).await;
        }
        Ok(changed)
    }

    /// Receives a tar, and keeps nobody waiting meanwhile. `tar` may block.
    pub async fn stage(&self, tar: impl Read + Send + 'static) -> Result<Result<Staged, ArchiveError>, Refusal> {
        self.with_files(|_| ()).await?;
        self.open().await?.ledger().check_idle()?;
        let staging = self.manager.services.session_dir(&self.row.id).join("staging");
        let limit = self.manager.settings().snapshots.max_archive_bytes;
        Ok(blocking(move || Staged::read(tar, &staging, limit)).await)
    }

    /// Unpacks a tar into the workspace, between turns.
    pub async fn import(&self, tar: Staged) -> Result<Result<Imported, ArchiveError>, Refusal> {
        let handle = self.refreshed().await?;
        let session = handle.open().await?;
        let import = async move {
            let _exclusive = session.exclusive.lock().await;
            session.ledger().check_idle()?;
            let (workspace, runtime) = (session.workspace.clone(), tokio::runtime::Handle::current());
            // A turn on another node commits its start, then waits for the lock that is held here.
            let unpack = move || match runtime.block_on(handle.refreshed())?.row.status.turn_in_progress {
                true => Err(busy()),
                false => Ok(tar.unpack(&workspace)),
            };
            session.snapshots.with(|_| Ok(unpack())).await?
        };
        self.manager.detached(import).await
    }
}

/// The name that a snapshot knows a path by. The file itself may be gone.
fn name_within(root: &Path, path: &str) -> Option<String> {
    let path = root.join(path);
    let resolved =
        path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)));
    Some(resolved?.strip_prefix(root.canonicalize().ok()?).ok()?.to_string_lossy().into_owned())
}
