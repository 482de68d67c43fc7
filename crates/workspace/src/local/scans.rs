//! How work on snapshots and archives waits: first for its session's lock, and only then for the node's pool.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use candor_share::{Busy, Limits, Pool};
use candor_snapshots::{SnapshotError, SnapshotSettings, Snapshots, Stop};
use tokio::{sync::OwnedMutexGuard, time::timeout};

use super::{
    LocalWorkspace,
    lease::{self, Lease},
    workspace::SetOnDrop,
};
use crate::WorkspaceError;

const POOL: &str = "snapshot scans";

pub(crate) fn pool(settings: &SnapshotSettings) -> Pool {
    let total = settings.max_at_once.get();
    let deadline = Duration::from_secs(settings.timeout_seconds);
    Pool::new(POOL, Limits { total, share: (total / 2).max(1), deadline })
}

/// The sole right, on all nodes, to replace a workspace's files. Snapshots and turns wait until it is dropped.
pub(crate) struct Claim {
    _guard: OwnedMutexGuard<()>,
    lease: Option<Lease>,
}

impl LocalWorkspace {
    pub(crate) async fn claim(&self) -> Result<Claim, WorkspaceError> {
        let claim = async {
            let guard = self.locks.writing.clone().lock_owned().await;
            let lease = match self.has_other_nodes() && !self.locks.is_erased() {
                true => Some(Lease::take(&self.session_dir()).await.map_err(WorkspaceError::Disk)?),
                false => None,
            };
            Ok(Claim { _guard: guard, lease })
        };
        self.in_time(claim).await?
    }

    /// Returns once no other node has a [`Claim`]. A node that is frozen or dead loses its own within seconds.
    pub async fn wait_for_changes(&self) {
        if self.has_other_nodes()
            && let Err(cause) = lease::wait_for_release(&self.session_dir()).await
        {
            tracing::warn!(%cause, "cannot tell whether another node is changing the workspace");
        }
    }

    /// For work that stores nothing. Dropping the future stops it.
    pub(crate) async fn read_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> Result<T, SnapshotError> + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let guard = self.in_time(self.locks.reading.clone().lock_owned()).await?;
        self.scan(guard, work).await
    }

    /// For work that adds to the store. Dropping the future stops it.
    pub(crate) async fn write_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> Result<T, SnapshotError> + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let guard = self.in_time(async {
            let guard = self.locks.writing.clone().lock_owned().await;
            self.wait_for_changes().await;
            guard
        });
        self.scan(guard.await?, work).await
    }

    /// For work that replaces files. Once begun it goes on, unless the claim is lost or the session is erased.
    pub(crate) async fn change_files<T: Send + 'static>(
        &self,
        claim: Claim,
        work: impl FnOnce(Stop) -> T + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let (locks, claim) = (self.locks.clone(), Arc::new(claim));
        let stop = Stop::when(move || locks.is_erased() || claim.lease.as_ref().is_some_and(|lease| !lease.is_held()));
        self.run(move || work(stop)).await
    }

    pub(crate) fn snapshots(&self) -> Snapshots {
        self.snapshots_in(self.snapshot_dir())
    }

    pub(crate) fn snapshots_in(&self, store: PathBuf) -> Snapshots {
        Snapshots::new(store, self.location.root.clone(), self.host.settings.snapshots.clone())
    }

    pub(crate) fn snapshot_dir(&self) -> PathBuf {
        self.session_dir().join("snapshots")
    }

    async fn scan<T: Send + 'static>(
        &self,
        guard: OwnedMutexGuard<()>,
        work: impl FnOnce(&Snapshots) -> Result<T, SnapshotError> + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        let caller = SetOnDrop::default();
        let (has_left, locks) = (caller.0.clone(), self.locks.clone());
        let snapshots = self.snapshots().until(Stop::when(move || has_left.load(Relaxed) || locks.is_erased()));
        let work = move || {
            let _guard = guard;
            work(&snapshots)
        };
        Ok(self.run(work).await??)
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, WorkspaceError> {
        let done = self.host.scans.run(&self.location.tenant, work).await?;
        if self.locks.is_erased() { Err(WorkspaceError::Erased) } else { Ok(done) }
    }

    async fn in_time<T>(&self, wait: impl Future<Output = T>) -> Result<T, Busy> {
        timeout(self.host.scans.limits().deadline, wait).await.ok().ok_or(Busy { pool: POOL })
    }

    fn has_other_nodes(&self) -> bool {
        self.host.settings.lease.is_some()
    }
}
