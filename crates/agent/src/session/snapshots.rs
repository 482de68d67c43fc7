//! A session's workspace snapshots, one operation at a time across all nodes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use candor_snapshots::{SnapshotError, SnapshotId, SnapshotSettings, Snapshots};

use crate::{Refusal, blocking};

pub struct Snapshotter {
    pub snapshots: Snapshots,
    session_dir: PathBuf,
    enabled: bool,
}

impl Snapshotter {
    pub fn new(session_dir: &Path, workspace: &Path, settings: &SnapshotSettings) -> Self {
        let snapshots = Snapshots::new(session_dir.join("snapshots"), workspace.to_owned(), settings.clone());
        Self { snapshots, session_dir: session_dir.to_owned(), enabled: settings.enabled }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> Result<T, SnapshotError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (snapshots, dir) = (self.snapshots.clone(), self.session_dir.clone());
        blocking(move || {
            let turn = fs::create_dir_all(&dir).and_then(|()| File::create(dir.join("snapshots.lock")));
            let _turn = turn.and_then(|file| file.lock().map(|()| file)).map_err(Refusal::disk)?;
            work(&snapshots).map_err(|error| Refusal::conflict("snapshot_failed", error.to_string()))
        })
        .await
    }

    pub async fn take(&self) -> Result<SnapshotId, Refusal> {
        if !self.enabled {
            return Err(Refusal::conflict("no_snapshot", "Snapshots are off on this server: see `snapshots.enabled`."));
        }
        self.with(Snapshots::take).await
    }

    /// A turn goes on without its snapshot. Its diff and its revert then say that they have none.
    pub async fn try_take(&self) -> Option<SnapshotId> {
        let taken = self.take().await;
        if let Some(refusal) = taken.as_ref().err().filter(|_| self.enabled) {
            tracing::warn!(cause = refusal.detail, "no snapshot could be taken");
        }
        taken.ok()
    }
}
