//! The handle that the other files add their operations to.

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use candor_files::Workspace as Files;
use candor_protocol::mask::Mask;

use super::{Host, Location, commands::OpenShell, locks::Locks};
use crate::WorkspaceError;

/// One session's files, commands and snapshots on this machine. Clones share one shell, and dropping the last ends its processes.
#[derive(Clone)]
pub struct LocalWorkspace {
    pub(crate) host: Arc<Host>,
    pub(crate) location: Arc<Location>,
    /// Empty until the first command.
    pub(crate) shell: Arc<OnceLock<OpenShell>>,
    pub(crate) locks: Arc<Locks>,
    /// An earlier check found the folder on a disk of this machine, and not on a mount that may hang.
    is_on_own_disk: Arc<AtomicBool>,
}

impl LocalWorkspace {
    pub(crate) fn new(host: Arc<Host>, location: Location) -> Self {
        let locks = host.locks.of(&location.session_id);
        Self { locks, host, location: location.into(), shell: Arc::default(), is_on_own_disk: Arc::default() }
    }

    pub(crate) fn session_dir(&self) -> PathBuf {
        self.host.session_dir(&self.location.session_id)
    }

    /// Most calls begin with this, so it changes threads only if the answer might have to wait.
    pub async fn check(&self) -> Result<(), WorkspaceError> {
        if !(self.is_on_own_disk.load(Relaxed) && candor_os::is_cached_folder(&self.location.root)) {
            self.is_on_own_disk.store(self.with_local_files(Files::is_on_own_disk).await?, Relaxed);
        }
        Ok(())
    }

    /// Runs `work` on a blocking thread, confined to the workspace.
    pub async fn with_local_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        self.with_masked_files(Mask::default(), work).await
    }

    /// As [`Self::with_local_files`], for work that shows a file's text.
    pub(crate) async fn with_masked_files<T: Send + 'static>(
        &self,
        mask: Mask,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let location = self.location.clone();
        let work = move || location.open().map(|files| work(&files.masking(mask)));
        Ok(self.host.file_threads.run(&self.location.tenant, work).await??)
    }

    /// As [`Self::with_local_files`], for a long search: its flag is set if the caller drops this future.
    pub(crate) async fn search_local_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Files, &AtomicBool) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        self.search_masked_files(Mask::default(), work).await
    }

    /// As [`Self::search_local_files`], for a search of the files' text.
    pub(crate) async fn search_masked_files<T: Send + 'static>(
        &self,
        mask: Mask,
        work: impl FnOnce(&Files, &AtomicBool) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let stop = SetOnDrop::default();
        let flag = stop.0.clone();
        self.with_masked_files(mask, move |files| work(files, &flag)).await
    }
}

#[derive(Default)]
pub(crate) struct SetOnDrop(pub Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
