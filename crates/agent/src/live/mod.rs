//! A session loaded in memory: its open journal, and what it has on this machine.

mod hooks;
mod images;
mod own_servers;
mod owner;
mod relays;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use candor_protocol::{SessionOptions, TaskId, mask::Mask};
use candor_session::ending::{Cause, Interruption};
use candor_store::{SessionKey, SessionRow, TenantId};
use candor_tools::{Definition, mcp::Connection};
use candor_workspace::{RunnerError, Workspace};
use futures_util::future::join_all;
pub use images::{DecodeError, Images};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Refusal, journal::Journal, lock, services::Services};

/// How long stopped work gets to wind down. What is still open after that is recorded as unknown.
pub const WIND_DOWN: Duration = Duration::from_secs(10);

/// A session's folded state and its live resources. It has no task while it is idle.
pub struct LiveSession {
    pub key: SessionKey,
    pub id: Arc<str>,
    pub tenant: TenantId,
    pub services: Arc<Services>,
    pub journal: Arc<Journal>,
    pub workspace: Workspace,
    pub images: Images,
    /// Its turn, and the watchers of its background commands.
    pub tasks: TaskTracker,
    /// Cancelled when this node leaves the commands on a runner to the next owner.
    pub leaving: CancellationToken,
    /// Held across whatever must not overlap with the start of a turn: a compaction, a revert, an upload.
    pub exclusive: tokio::sync::Mutex<()>,
    /// Held from an edit's plan to its write, so that agents who edit one file do not void each other's plans.
    pub editing: Arc<tokio::sync::Mutex<()>>,
    pub client_tools: OnceLock<Vec<Arc<Definition>>>,
    mcp: Mutex<HashMap<String, Arc<Connection>>>,
    own_servers: own_servers::OwnServers,
}

impl LiveSession {
    pub fn new(services: &Arc<Services>, row: &SessionRow, options: SessionOptions) -> Arc<Self> {
        let workspace = services.workspace(row);
        let watched = workspace.clone();
        let journal = Journal::new(&services.journals, row, options, move || watched.has_local_processes());
        workspace.set_owner(owner::Ownership { services: services.clone(), journal: Arc::downgrade(&journal) });
        Arc::new(Self {
            key: row.key,
            id: journal.session_id.clone(),
            tenant: row.tenant.clone(),
            services: services.clone(),
            journal,
            workspace,
            images: Images::new(services, &row.id, &row.tenant),
            tasks: TaskTracker::new(),
            leaving: CancellationToken::new(),
            exclusive: tokio::sync::Mutex::new(()),
            editing: Arc::default(),
            client_tools: OnceLock::new(),
            mcp: Mutex::default(),
            own_servers: Default::default(),
        })
    }

    /// Ends its processes and connections, and waits for its tasks. The turn must have been told to stop.
    pub async fn wind_down(&self) {
        self.tasks.close();
        let mut connections = self.own_servers.all();
        connections.extend(lock(&self.mcp).drain().map(|(_, connection)| connection));
        let closing = join_all(connections.iter().map(|connection| connection.close()));
        let ending = async { tokio::join!(self.end_commands(), closing, self.tasks.wait()) };
        let _ = timeout(WIND_DOWN, ending).await;
    }

    /// Commands on this machine end. Those on a runner run on, unless the session is being deleted.
    pub async fn end_commands(&self) {
        if !self.workspace.is_on_runner() {
            return self.workspace.close_shell().await;
        }
        let doomed: Vec<_> =
            self.journal.read(|it| it.calls.running().filter(|_| it.deleting).map(|(id, _)| id).collect());
        // One that cannot be stopped now, or is only just starting, ends with the erasure.
        join_all(doomed.iter().map(|call| self.workspace.stop_task(TaskId(call.0)))).await;
        if !doomed.is_empty() {
            let _ = self
                .journal
                .until(|state| state.calls.running().all(|(id, _)| !doomed.contains(&id)).then_some(()))
                .await;
        }
        self.leaving.cancel();
    }

    /// The options as they are now. A patch may have changed them since the turn began.
    pub fn options(&self) -> Arc<SessionOptions> {
        self.journal.read(|journal| journal.options().clone())
    }

    /// Gives the session up, because another node has it or is about to.
    pub fn abandon_for_lost_lease(&self) {
        self.journal.abandon(Cause::Interrupted(Interruption::LeaseLost));
    }

    /// Gives the session up, if `cause` shows that another node has it. True if so.
    pub fn abandon_if_fenced(&self, cause: RunnerError) -> bool {
        if cause == RunnerError::Fenced {
            self.abandon_for_lost_lease();
        }
        cause == RunnerError::Fenced
    }

    /// What hides the session's secrets, as they are now.
    pub fn mask(&self) -> Result<Mask, Refusal> {
        Ok(self.services.vault_of(&self.tenant).open(&self.options())?.mask())
    }

    /// Whether to evict it would end a process or a connection.
    pub fn has_resources(&self) -> bool {
        self.workspace.has_shell() || !lock(&self.mcp).is_empty() || !self.own_servers.all().is_empty()
    }

    /// The session's connection to its own MCP server of this name, or else the operator's. It connects when it is first used.
    pub fn mcp(&self, server: &str) -> Option<Arc<Connection>> {
        if let Some(own) = self.own_servers.get(server) {
            return Some(own);
        }
        let settings = self.services.settings.mcp.get(server)?;
        let here = || Some(Arc::new(settings.for_workspace(self.workspace.local_root()?)));
        let connect = || Arc::new(Connection::new(server.to_owned(), here().unwrap_or_else(|| settings.clone())));
        Some(lock(&self.mcp).entry(server.to_owned()).or_insert_with(connect).clone())
    }
}
