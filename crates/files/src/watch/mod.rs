//! Finds out which of a workspace's files change.
//!
//! The kernel says so through inotify, where there is that and the tenant's share of it allows. Otherwise the tree is
//! scanned, which shows that something has changed, but not what.

mod events;
mod inotify;
mod scan;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::inotify::InotifyPools;
use self::inotify::Notifier;
use self::scan::Fingerprint;
use crate::{FileError, Workspace};

const MAX_PATHS: usize = 1000;
const MAX_PATH_BYTES: usize = 128 << 10;

/// How often a watcher that scans tries inotify again.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// What has changed in a workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = FilesChanged)]
pub struct Changed {
    /// What was made, written, renamed or removed, relative to the workspace's root. A folder stands for all under it.
    #[schema(value_type = Vec<String>)]
    pub paths: BTreeSet<String>,
    /// Too much has changed, or changes may have been missed, so `paths` is not all. List the files again.
    pub overflow: bool,
}

impl Changed {
    /// Anything may have changed.
    pub const UNKNOWN: Self = Self { paths: BTreeSet::new(), overflow: true };

    /// Whether there is nothing to tell.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.overflow
    }

    /// Whether these together are more than one event may hold.
    pub fn are_too_many<'a>(changes: impl IntoIterator<Item = &'a Self>) -> bool {
        let paths = changes.into_iter().flat_map(|changed| &changed.paths);
        let (count, bytes) = paths.fold((0, 0), |(count, bytes), path| (count + 1, bytes + path.len()));
        count > MAX_PATHS || bytes > MAX_PATH_BYTES
    }

    /// The same, unless that is more than one event may hold.
    pub fn bounded(self) -> Self {
        if Self::are_too_many([&self]) { Self::UNKNOWN } else { self }
    }
}

/// Watches one workspace, less what is ignored. Dropping it blocks.
pub struct Watcher {
    pools: InotifyPools,
    tenant: String,
    method: Method,
}

enum Method {
    Inotify(Notifier),
    Scans { last: Option<Fingerprint>, tried_inotify: Instant },
}

impl Watcher {
    /// Every change after this returns is found by [`Self::changes`]. Setting `stop` cuts it short.
    pub fn start(
        workspace: &Workspace,
        pools: InotifyPools,
        tenant: &str,
        stop: &AtomicBool,
    ) -> Result<Self, FileError> {
        let method = Method::choose(workspace, &pools, tenant, stop)?;
        Ok(Self { pools, tenant: tenant.to_owned(), method })
    }

    /// What becomes readable when there may be changes. With none, call [`Self::changes`] now and then: it may scan.
    pub fn signal(&self) -> Option<OwnedFd> {
        match &self.method {
            Method::Inotify(notifier) => notifier.kernel.as_fd().try_clone_to_owned().ok(),
            Method::Scans { .. } => None,
        }
    }

    /// What has changed since the last call. It does not wait for a change.
    pub fn changes(&mut self, workspace: &Workspace, stop: &AtomicBool) -> Result<Changed, FileError> {
        match &mut self.method {
            Method::Inotify(notifier) => {
                let (paths, has_lost_track) = notifier.read(workspace, stop);
                if has_lost_track {
                    // The old watches go first, since the tenant's share may not hold both.
                    self.method = Method::Scans { last: None, tried_inotify: Instant::now() };
                    self.method = Method::choose(workspace, &self.pools, &self.tenant, stop)?;
                }
                Ok(Changed { paths, overflow: has_lost_track }.bounded())
            }
            Method::Scans { last, tried_inotify } => {
                // Ahead of the scan, so that no change falls between the two.
                let retried = (tried_inotify.elapsed() >= RETRY_INTERVAL).then(|| {
                    *tried_inotify = Instant::now();
                    Notifier::start(workspace, &self.pools, &self.tenant, stop)
                });
                let before = std::mem::replace(last, Fingerprint::of(workspace, stop)?);
                let overflow = before.is_none() || before != *last;
                if let Some(Ok(notifier)) = retried {
                    self.method = Method::Inotify(notifier);
                }
                Ok(Changed { overflow, ..Changed::default() })
            }
        }
    }
}

impl Method {
    fn choose(workspace: &Workspace, pools: &InotifyPools, tenant: &str, stop: &AtomicBool) -> Result<Self, FileError> {
        Notifier::start(workspace, pools, tenant, stop).map(Self::Inotify).or_else(|cause| {
            tracing::info!(tenant, %cause, "a workspace is watched by scanning it");
            Ok(Self::Scans { last: Fingerprint::of(workspace, stop)?, tried_inotify: Instant::now() })
        })
    }
}

/// Whether a folder is watched as one thing, and not looked into. An install would fill it with thousands of folders.
fn is_opaque(folder: &Path) -> bool {
    folder.ends_with("node_modules")
}
