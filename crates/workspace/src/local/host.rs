//! The machine that workspaces are on: where their folders lie, and what they share.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use candor_commands::{CommandSettings, SandboxSettings};
use candor_files::{Workspace as Files, WorkspaceGone};
use candor_share::{Limits, Pool, blocking};
use candor_snapshots::SnapshotSettings;
use tokio::sync::watch;

use super::{LocalWorkspace, locks::AllLocks, scans, terminals::TerminalPools, watches::Watches};

/// Blocking threads for reading, searching and editing files.
const FILE_THREADS: Limits = Limits { total: 128, share: 16, deadline: Duration::from_secs(60) };

/// What the operator has decided for every workspace.
pub struct HostSettings {
    /// Absolute.
    pub data_dir: PathBuf,
    /// This binary, which is run again to supervise commands.
    pub program: PathBuf,
    /// Variables that hold the server's secrets. No command inherits them.
    pub secret_variables: Arc<[String]>,
    pub commands: Arc<CommandSettings>,
    pub sandbox: SandboxSettings,
    pub snapshots: SnapshotSettings,
    /// When this node's lease ends, if it can. Past that, every command is killed.
    pub lease: Option<watch::Receiver<Instant>>,
}

/// Opens, makes and erases workspaces.
pub struct Host {
    pub(crate) settings: HostSettings,
    pub(crate) file_threads: Pool,
    pub(crate) scans: Pool,
    pub(crate) locks: AllLocks,
    pub(super) terminals: TerminalPools,
    pub(crate) watches: Watches,
}

/// Which workspace is meant, and whose shares it draws on.
#[derive(Debug, Clone)]
pub struct Location {
    pub session_id: String,
    pub tenant: String,
    /// With no symlink in it.
    pub root: PathBuf,
    /// The path by which people know it, which may go through a link.
    pub alias: Option<PathBuf>,
}

impl Location {
    pub(crate) fn open(&self) -> Result<Files, WorkspaceGone> {
        Ok(Files::open(&self.root)?.also_named(self.alias.clone()))
    }
}

impl Host {
    pub fn new(settings: HostSettings) -> Arc<Self> {
        let (scans, locks) = (scans::pool(&settings.snapshots), AllLocks::default());
        let terminals = TerminalPools::new(settings.commands.max_terminals);
        Arc::new(Self {
            settings,
            terminals,
            file_threads: Pool::new("file threads", FILE_THREADS),
            scans,
            locks,
            watches: Watches::default(),
        })
    }

    /// Touches no file.
    pub fn open(self: &Arc<Self>, location: Location) -> LocalWorkspace {
        LocalWorkspace::new(self.clone(), location)
    }

    /// Where a session's blobs, task logs and snapshots are kept.
    pub fn session_dir(&self, session_id: &str) -> PathBuf {
        self.settings.data_dir.join("sessions").join(session_id)
    }

    /// Where the workspace of a session with no `repo_path` lies.
    pub fn managed_root(&self, session_id: &str) -> PathBuf {
        self.settings.data_dir.join("workspaces").join(session_id)
    }

    /// Makes a session's empty, managed workspace.
    pub async fn create(self: &Arc<Self>, session_id: &str, tenant: &str) -> io::Result<LocalWorkspace> {
        let root = self.managed_root(session_id);
        let root = blocking(move || std::fs::create_dir_all(&root).and_then(|()| root.canonicalize())).await?;
        let workspace =
            self.open(Location { session_id: session_id.to_owned(), tenant: tenant.to_owned(), root, alias: None });
        workspace.limit_disk().await;
        Ok(workspace)
    }

    /// Whether a managed workspace, which some node recorded as `recorded`, is on this node's volume.
    pub async fn has_managed(&self, session_id: &str, recorded: &str) -> bool {
        let (ours, recorded) = (self.managed_root(session_id), PathBuf::from(recorded));
        let real_parent = |path: PathBuf| path.parent()?.canonicalize().ok();
        blocking(move || real_parent(ours).is_some_and(|ours| Some(ours) == real_parent(recorded))).await
    }

    /// Removes all that is kept for a session. Both paths are made from its id, so neither can be a user's folder.
    pub async fn erase(&self, session_id: &str) -> io::Result<()> {
        self.locks.of(session_id).close().await;
        let folders = [self.session_dir(session_id), self.managed_root(session_id)];
        blocking(move || folders.map(|folder| candor_snapshots::remove_tree(&folder)).into_iter().collect()).await
    }
}
