//! A client's own work on a session's files.

use std::io::Read;

use bytes::Bytes;
use candor_files::{Condition, Content, FileError, Matches, Search};
use candor_snapshots::archive::{ArchiveError, Imported, Staged};
use candor_workspace::{Export, Workspace};

use super::{SessionHandle, admission::busy, command::Command};
use crate::Refusal;

impl SessionHandle {
    /// The session's files. To change one, use [`Self::put_file`] or [`Self::remove_file`], which tell a running turn.
    pub fn workspace(&self) -> Workspace {
        self.manager.services.workspace(&self.row)
    }

    /// A page of matching lines, with the session's secrets masked.
    pub async fn search_files(&self, search: Search) -> Result<Result<Matches, FileError>, Refusal> {
        Ok(self.workspace().search(search, self.mask()?).await?)
    }

    /// A whole file, with the session's secrets masked.
    pub async fn masked_file(&self, path: String) -> Result<Result<Content, FileError>, Refusal> {
        Ok(self.workspace().get_masked(path, self.mask()?).await?)
    }

    /// Whether it has or had secrets, which its files may then hold.
    pub fn has_secrets(&self) -> Result<bool, Refusal> {
        Ok(!self.mask()?.is_empty())
    }

    /// Writes a file for a client, and gives its new ETag.
    pub async fn put_file(
        &self,
        path: String,
        bytes: impl AsRef<[u8]> + Send + 'static,
        condition: Condition,
    ) -> Result<Result<String, FileError>, Refusal> {
        // The session may have been deleted while the bytes came in.
        let workspace = self.refreshed().await?.workspace();
        let written = workspace.put(path.clone(), Bytes::from_owner(bytes), condition).await?;
        Ok(self.note_change(path, written).await)
    }

    /// Removes a file for a client.
    pub async fn remove_file(&self, path: String, condition: Condition) -> Result<Result<(), FileError>, Refusal> {
        let removed = self.workspace().remove(path.clone(), condition).await?;
        Ok(self.note_change(path, removed).await)
    }

    /// If a turn runs, the journal notes that this change is not the turn's. The change is made by now, so a failure to
    /// note it must not read as a refusal.
    pub(super) async fn note_change<T>(&self, path: String, changed: Result<T, FileError>) -> Result<T, FileError> {
        if changed.is_ok()
            && let Ok(now) = self.refreshed().await
            && now.row.status.turn_in_progress
            && let Ok(Some(name)) = self.workspace().name_of(path).await
        {
            let _ = now.send::<()>(Command::FileSaved(name)).await;
        }
        changed
    }

    /// Receives a tar, and keeps nobody waiting meanwhile. `tar` may block.
    pub async fn stage(&self, tar: impl Read + Send + 'static) -> Result<Result<Staged, ArchiveError>, Refusal> {
        self.workspace().check().await?;
        self.open().await?.journal.read(|journal| journal.check_idle())?;
        Ok(self.manager.services.host.stage(tar).await)
    }

    /// The whole workspace as a tar.
    pub async fn export(&self) -> Result<Export, Refusal> {
        Ok(self.workspace().export().await?)
    }

    /// Unpacks a tar into the workspace, between turns.
    pub async fn import(&self, tar: Staged) -> Result<Result<Imported, ArchiveError>, Refusal> {
        let handle = self.refreshed().await?;
        let session = handle.open().await?;
        let import = async move {
            let _exclusive = session.exclusive.lock().await;
            session.journal.read(|journal| journal.check_idle())?;
            // A turn on another node commits its start, then waits for this claim. So one of the two sees the other.
            let claim = session.workspace.claim().await?;
            if handle.refreshed().await?.row.status.turn_in_progress {
                return Err(busy());
            }
            Ok(session.workspace.import(claim, tar).await?)
        };
        self.manager.detached(import).await
    }
}
