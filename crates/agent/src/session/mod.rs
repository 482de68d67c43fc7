//! A session that is in memory: its ledger, and what it has on this machine.

mod commands;
mod images;
mod snapshots;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use candor_files::Seen;
use candor_protocol::{AgentId, EventId, SessionOptions, TurnId};
use candor_store::{SessionKey, SessionRow, TenantId};
use candor_tools::{Definition, mcp::Connection};
pub use commands::Commands;
pub use images::Images;
pub use snapshots::Snapshotter;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::TaskTracker;

use crate::{
    Refusal,
    ending::{Cause, Ending},
    journal::{Ledger, News},
    lock,
    services::Services,
    state::State,
};

/// How long stopped work gets to wind down. What is still open after that is recorded as unknown.
pub const WIND_DOWN: Duration = Duration::from_secs(10);

/// An idle one is only memory, and perhaps the supervisor of its commands.
pub struct Session {
    pub key: SessionKey,
    pub id: Arc<str>,
    pub tenant: TenantId,
    pub workspace: PathBuf,
    pub services: Arc<Services>,
    pub images: Images,
    pub commands: Commands,
    pub snapshots: Snapshotter,
    /// Its turn, and the watchers of its background commands.
    pub tasks: TaskTracker,
    /// Held across whatever must not overlap with the start of a turn: a compaction, a revert, an upload.
    pub exclusive: tokio::sync::Mutex<()>,
    /// Held from an edit's plan to its write, so that agents who edit one file do not void each other's plans.
    pub editing: tokio::sync::Mutex<()>,
    pub client_tools: OnceLock<Vec<Arc<Definition>>>,
    mcp: Mutex<HashMap<String, Arc<Connection>>>,
    root_seen: Arc<Seen>,
    ledger: Mutex<Ledger>,
    /// The last committed record, or nothing once the session is abandoned.
    progress: watch::Sender<Option<EventId>>,
}

/// This copy of the session was given up, because its records cannot be committed.
#[derive(Debug, Clone, Copy)]
pub struct Abandoned;

impl Session {
    pub fn new(services: &Arc<Services>, row: &SessionRow, options: SessionOptions) -> Arc<Self> {
        let (dir, workspace) = (services.session_dir(&row.id), row.root());
        Arc::new(Self {
            key: row.key,
            id: row.id.as_str().into(),
            tenant: row.tenant.clone(),
            images: Images::new(&dir),
            commands: Commands::new(&dir),
            snapshots: Snapshotter::new(&dir, &workspace, &services.settings.snapshots),
            workspace,
            services: services.clone(),
            tasks: TaskTracker::new(),
            exclusive: tokio::sync::Mutex::new(()),
            editing: tokio::sync::Mutex::new(()),
            client_tools: OnceLock::new(),
            mcp: Mutex::default(),
            root_seen: Arc::default(),
            ledger: Mutex::new(Ledger::new(options)),
            progress: watch::Sender::new(Some(0)),
        })
    }

    /// To append, use [`Self::write`], which also tells the committer.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// Reads the state, which may be ahead of the store.
    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(self.ledger().state())
    }

    /// Decides and appends in one step. It does not wait for the commit.
    pub fn write<T>(self: &Arc<Self>, write: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger();
        let outcome = write(&mut ledger);
        let haste = ledger.announce();
        drop(ledger);
        self.services.committer.enlist(self, haste);
        outcome
    }

    /// As [`Self::write`], but returns only once all that `write` appended or saw is durable.
    pub async fn commit<T>(self: &Arc<Self>, write: impl FnOnce(&mut Ledger) -> T) -> Result<T, Abandoned> {
        let (outcome, head) = self.write(|ledger| {
            let outcome = write(ledger);
            if ledger.has_pending() {
                ledger.hurry();
            }
            (outcome, if ledger.held { ledger.state().head } else { 0 })
        });
        let mut progress = self.progress.subscribe();
        match progress.wait_for(|committed| committed.is_none_or(|committed| committed >= head)).await {
            Ok(committed) if committed.is_some() => Ok(outcome),
            _ => Err(Abandoned),
        }
    }

    /// [`Self::commit`], on behalf of a request.
    pub async fn decide<T>(
        self: &Arc<Self>,
        decide: impl FnOnce(&mut Ledger) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.commit(decide).await.unwrap_or_else(|Abandoned| {
            Err(match self.ledger().abandoned {
                Some(Cause::Interrupted(_)) => Refusal::moved(),
                _ => Refusal::unavailable("storage_unavailable", "The journal cannot be written. Try again shortly."),
            })
        })
    }

    /// Waits until `check` finds what it looks for. It is tried again after each commit.
    pub async fn until<T>(&self, check: impl Fn(&State) -> Option<T>) -> Result<T, Abandoned> {
        let mut progress = self.progress.subscribe();
        loop {
            progress.borrow_and_update().ok_or(Abandoned)?;
            if let Some(found) = self.read(&check) {
                return Ok(found);
            }
            progress.changed().await.map_err(|_| Abandoned)?;
        }
    }

    pub fn committed(&self, head: EventId, held: bool, running: Option<TurnId>) {
        let mut ledger = self.ledger();
        (ledger.held, ledger.committed_turn) = (held || ledger.has_pending(), running);
        self.progress.send_modify(|committed| *committed = committed.map(|_| head));
    }

    /// Gives up this copy and stops its work. The manager then recovers the session from the store, as after a crash.
    pub fn abandon(&self, cause: Cause) {
        let mut ledger = self.ledger();
        if ledger.abandoned.is_some() {
            return;
        }
        let news = match (&cause, ledger.committed_turn) {
            (Cause::StorageUnavailable, Some(turn)) => News::Broken { turn, head: self.progress.borrow().unwrap_or(0) },
            _ => News::Stale,
        };
        ledger.stop_turn(cause.clone());
        ledger.abandoned = Some(cause);
        self.progress.send_replace(None);
        self.services.feeds.tell(self.key, news);
        let _ = self.services.abandoned.send(self.key);
    }

    /// Ends its processes and connections, and waits for its tasks. The turn must have been told to stop.
    pub async fn wind_down(&self) {
        self.tasks.close();
        let connections: Vec<_> = lock(&self.mcp).drain().map(|(_, connection)| connection).collect();
        let closing = futures_util::future::join_all(connections.iter().map(|connection| connection.close()));
        let _ = timeout(WIND_DOWN, async { tokio::join!(self.commands.close(), closing, self.tasks.wait()) }).await;
    }

    /// Whether to evict it would end a process or a connection.
    pub fn has_resources(&self) -> bool {
        self.commands.shell().is_some() || !lock(&self.mcp).is_empty()
    }

    pub fn mcp(&self, server: &str) -> Option<Arc<Connection>> {
        let settings = self.services.settings.mcp.get(server)?;
        let connect = || Arc::new(Connection::new(server.to_owned(), settings.clone()));
        Some(lock(&self.mcp).entry(server.to_owned()).or_insert_with(connect).clone())
    }

    /// What an agent has seen of the files. A child starts each run having seen none.
    pub fn seen_by(&self, agent: AgentId) -> Arc<Seen> {
        if agent.is_root() { self.root_seen.clone() } else { Arc::default() }
    }
}

impl Ledger {
    /// Stops the turn or the compaction that runs here, if one does, wherever it has got to.
    pub fn stop_turn(&self, cause: Cause) {
        if let Some(halt) = self.halt.as_ref().or(self.compaction.as_ref()) {
            halt.trip(Ending::failed(cause, self.state().origin(AgentId::ROOT)));
        }
    }
}
