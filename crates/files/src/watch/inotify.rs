//! An inotify instance for one workspace, with a watch on each folder that is not ignored.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use candor_os::Watches;
use candor_share::{Busy, Limits, Permit, Pool};
use cap_std::fs::Dir;
use rustix::io::Errno;

use super::events::Events;
use super::{MAX_PATHS, is_opaque};
use crate::search::{IgnoreRules, Next};
use crate::workspace::shown;
use crate::{FileError, Workspace};

/// With more new folders than this at once, starting afresh costs less than reading the ignore files for each.
const MAX_NEW_FOLDERS: usize = 256;
/// However many the kernel allows, since each also takes memory here.
const MAX_WATCHES: u32 = 400_000;
/// A folder counts as one more watch for each so many bytes of its path.
const PATH_BYTES_PER_WATCH: usize = 256;

/// The kernel's instances and watches, which it counts for the server's user, and so for all tenants together.
#[derive(Clone)]
pub struct InotifyPools {
    instances: Pool,
    watches: Pool,
}

impl InotifyPools {
    /// So many in all. A tenant may have a quarter.
    pub fn new(instances: u32, watches: u32) -> Self {
        let pool =
            |name, total: u32| Pool::new(name, Limits { total, share: total.div_ceil(4), deadline: Duration::ZERO });
        Self {
            instances: pool("inotify instances", instances.max(1)),
            watches: pool("inotify watches", watches.max(1)),
        }
    }

    /// Half of what the kernel allows. The rest is left to commands, such as dev servers.
    pub fn of_host() -> Self {
        let (instances, watches) = candor_os::watch_limits();
        Self::new(instances / 2, (watches / 2).min(MAX_WATCHES))
    }
}

/// Why inotify cannot be relied on for a workspace.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unwatchable {
    #[error(transparent)]
    Share(#[from] Busy),
    #[error("inotify cannot be used: {0}")]
    Kernel(#[from] io::Error),
    #[error(transparent)]
    Root(#[from] FileError),
    #[error("it has too many files")]
    TooLarge,
    #[error("a folder has moved in a way that cannot be followed")]
    Moved,
}

pub(super) struct Notifier {
    pub(super) kernel: Watches,
    /// By watch descriptor.
    folders: HashMap<i32, Folder>,
    watches: Pool,
    tenant: String,
    _instance: Permit,
}

struct Folder {
    path: PathBuf,
    _watch: Permit,
}

impl Notifier {
    pub(super) fn start(
        workspace: &Workspace,
        pools: &InotifyPools,
        tenant: &str,
        stop: &AtomicBool,
    ) -> Result<Self, Unwatchable> {
        let _instance = pools.instances.try_acquire(tenant, 1)?;
        let kernel = Watches::new(&workspace.dir)?;
        let (folders, watches) = (HashMap::new(), pools.watches.clone());
        let (mut notifier, root) =
            (Self { kernel, folders, watches, tenant: tenant.to_owned(), _instance }, Path::new(""));
        notifier.add_tree(workspace, &workspace.folder(root)?, root, stop, |_| ())?;
        Ok(notifier)
    }

    /// The paths that have changed, which may be too many, and whether this has lost track and must be replaced.
    pub(super) fn read(&mut self, workspace: &Workspace, stop: &AtomicBool) -> (BTreeSet<String>, bool) {
        let Events { mut files, mut folders, mut touched, opaque, mut has_lost_track, .. } = self.events();
        // Other files are ignored from now on, even if this one is.
        has_lost_track |= files.iter().any(|path| path.ends_with(".gitignore"));
        // A folder that could not be read has no watch. If it can be now, it is as good as new.
        if !touched.is_empty() {
            for watched in self.folders.values() {
                touched.remove(&watched.path);
            }
            folders.append(&mut touched);
        }
        let mut rules = IgnoreRules::new(workspace);
        files.retain(|path| !rules.ignores(path, false));
        folders.retain(|path| !rules.ignores(path, true));

        let mut changed = files.iter().chain(&folders).chain(&opaque).map(|path| shown(path)).collect();
        let is_followed = !has_lost_track && self.follow(workspace, &folders, &mut changed, stop).is_ok();
        (changed, !is_followed)
    }

    fn events(&mut self) -> Events {
        let mut events = Events::default();
        let is_complete = self.kernel.read(|event| {
            if let Some(folder) = self.folders.get(&event.watch) {
                events.note(&folder.path, event);
            }
        });
        events.has_lost_track |= !is_complete;
        events
    }

    /// Watches afresh at each path where a folder came or went, and adds what is there now to `changed`.
    fn follow(
        &mut self,
        workspace: &Workspace,
        moved: &BTreeSet<PathBuf>,
        changed: &mut BTreeSet<String>,
        stop: &AtomicBool,
    ) -> Result<(), Unwatchable> {
        if moved.is_empty() {
            return Ok(());
        }
        let has_moved = |path: &Path| path.ancestors().any(|folder| moved.contains(folder));
        for (watch, _) in self.folders.extract_if(|_, folder| has_moved(&folder.path)) {
            self.kernel.remove(watch);
        }
        let outermost = moved.iter().filter(|path| !path.parent().is_some_and(has_moved));
        let is_folder = |path: &&PathBuf| workspace.dir.symlink_metadata(path).is_ok_and(|found| found.is_dir());
        let new: Vec<_> = outermost.filter(is_folder).collect();
        if new.len() > MAX_NEW_FOLDERS {
            return Err(Unwatchable::TooLarge);
        }
        for path in new {
            // If it has gone again, an event says so.
            let Ok(folder) = workspace.folder(path) else { continue };
            self.add_tree(workspace, &folder, path, stop, |path| {
                if changed.len() <= MAX_PATHS {
                    changed.insert(shown(path));
                }
            })?;
        }
        Ok(())
    }

    /// Each folder is watched before it is read, so whatever is in it is either `seen` or has an event.
    fn add_tree(
        &mut self,
        workspace: &Workspace,
        folder: &Dir,
        path: &Path,
        stop: &AtomicBool,
        mut seen: impl FnMut(&Path),
    ) -> Result<(), Unwatchable> {
        let mut outcome = self.add(folder, path);
        if !matches!(outcome, Ok(Next::Continue)) {
            return outcome.map(drop);
        }
        let gaps = workspace.walk_folder(folder, path, Path::new(""), stop, |found| {
            seen(found.path);
            let inner = found.is_folder.then(|| found.folder.open_dir(found.name).ok()).flatten();
            outcome = inner.map_or(Ok(Next::Skip), |inner| self.add(&inner, found.path));
            *outcome.as_ref().unwrap_or(&Next::Stop)
        });
        if gaps.unfinished { Err(Unwatchable::TooLarge) } else { outcome.map(drop) }
    }

    /// Says whether to look into the folder.
    fn add(&mut self, folder: &Dir, path: &Path) -> Result<Next, Unwatchable> {
        let units = 1 + path.as_os_str().len() / PATH_BYTES_PER_WATCH;
        let _watch = self.watches.try_acquire(&self.tenant, units as u32)?;
        let watch = match self.kernel.add(folder) {
            // Nor can it be listed.
            Err(Errno::ACCESS) => return Ok(Next::Skip),
            added => added.map_err(io::Error::from)?,
        };
        match self.folders.insert(watch, Folder { path: path.to_owned(), _watch }) {
            Some(_) => Err(Unwatchable::Moved),
            None => Ok(if is_opaque(path) { Next::Skip } else { Next::Continue }),
        }
    }
}
