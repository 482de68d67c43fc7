//! The [`SessionManager`]: admits requests, keeps sessions in memory, and recovers those whose server is gone.

mod access;
mod admission;
mod answers;
mod bucket;
mod cache;
mod checkpoints;
mod checks;
mod clone;
mod cluster;
mod command;
mod compaction;
mod create;
mod diff;
mod drain;
mod embedding;
mod erase;
mod file_watch;
mod files;
mod fork;
mod handle;
mod health;
mod leftovers;
mod listing;
mod mcp_servers;
mod messages;
mod models;
mod open;
mod open_previews;
mod options;
mod orphans;
mod page;
mod patch;
mod pools;
mod previews;
mod questions;
mod recovery;
mod repeats;
mod replies;
mod terminal;
mod undo;
mod upkeep;
mod uploads;
mod usage;
mod views;
mod wake;

use std::{sync::Arc, time::Duration};

use candor_models::Providers;
use candor_protocol::{FailureRecord, Timestamp};
use candor_session::record::Record;
use candor_store::{JoinError, Store, Vault};
use candor_webhooks::Dispatcher;
use candor_workspace::Host;
use futures_util::future::join_all;
use tokio::sync::{Notify, mpsc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{admission::Arrivals, cache::Cache, orphans::Recoveries};
use crate::{
    Accounts, Refusal, Settings, Tenant,
    journal::{self, Committer, Feeds, Journals},
    node::Node,
    runners::Fleet,
    services::Services,
};

pub use access::Credential;
pub use diff::{Changes, Diff, DiffOf};
pub use file_watch::FileWatch;
pub use handle::{Accepted, SessionHandle};
pub use health::Readiness;
pub use messages::Transcript;
pub use open_previews::{DialError, OpenPreview, PreviewConnection};
pub use page::Page;
pub use replies::ReplyAbout;
pub use terminal::{Terminal, TerminalNews};
pub use undo::Undone;

/// One per node. Clones share it.
#[derive(Clone)]
pub struct SessionManager(Arc<Shared>);

/// What a [`SessionManager`]'s clones share.
pub struct Shared {
    services: Arc<Services>,
    cache: Cache,
    arrivals: Arrivals,
    recoveries: Recoveries,
    probes: health::Probes,
    pools: pools::FolderPools,
    previews: open_previews::OpenPreviews,
    webhooks: Arc<Dispatcher>,
    /// Woken when another node has answered a request.
    answered: Notify,
    /// Requests that are being carried out. They finish whether or not their client waits.
    requests: TaskTracker,
    /// Cancelled once the drain is over.
    stopped: CancellationToken,
}

impl std::ops::Deref for SessionManager {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl SessionManager {
    /// Joins the cluster. On SQLite, every turn that the last server left open is taken over or ended before this returns,
    /// but for those on a runner, which may be slow to answer.
    pub async fn start(
        settings: Settings,
        store: Store,
        providers: Providers,
        vault: Option<Vault>,
    ) -> Result<Self, JoinError> {
        let node = Arc::new(Node::join(&store, Duration::from_millis(settings.cluster.lease_ms)).await?);
        let (abandoned, to_recover) = mpsc::unbounded_channel();
        let journals = Arc::new(Journals {
            store: store.clone(),
            node: node.clone(),
            committer: Committer::default(),
            feeds: Feeds::default(),
            core_tasks: Default::default(),
            abandoned,
            storage_patience: Duration::from_millis(settings.cluster.storage_patience_ms),
            receivers: settings.webhooks.clone(),
        });
        Committer::start(journals.clone()).map_err(JoinError::Writer)?;
        let (host, draining) = (Host::new(settings.for_workspaces(node.deadline())), CancellationToken::new());
        let fleet = Fleet::new(&settings, &store, &host);
        let own = node.clone();
        let sender = move || own.has_lease().then(|| own.id());
        let webhooks =
            Dispatcher::new(store.clone(), vault.clone(), settings.webhooks.clone(), settings.outbox, sender);
        let rate_limits = Default::default();
        let services = Arc::new(Services {
            settings,
            store,
            providers,
            rate_limits,
            vault,
            node,
            journals,
            host,
            fleet,
            draining,
        });
        let cache = Cache::new(services.settings.memory.idle_sessions);
        let (arrivals, recoveries, probes, pools, answered, requests, stopped) = Default::default();
        let manager = Self(Arc::new(Shared {
            services,
            cache,
            arrivals,
            recoveries,
            probes,
            pools,
            previews: Default::default(),
            webhooks,
            answered,
            requests,
            stopped,
        }));

        manager.spawn_core_task("recovery", manager.clone().recover_abandoned(to_recover));
        manager.spawn_core_task("maintenance", manager.clone().run_upkeep());
        manager.spawn_core_task("waking", manager.clone().keep_taking_up_turns());
        manager.spawn_core_task("webhooks", manager.webhooks.clone().run());
        if manager.has_local_peers() {
            manager.spawn_core_task("peers", manager.clone().poll_for_peers());
        }
        if manager.store().is_shared() {
            manager.spawn_core_task("lease", manager.clone().keep_lease());
            manager.spawn_core_task("signals", manager.clone().listen());
            manager.spawn_core_task("takeover", manager.clone().keep_adopting());
        } else if let Ok(recoveries) = manager.adopt_orphans().await {
            join_all(recoveries).await;
        } else {
            manager.spawn_core_task("takeover", manager.clone().keep_adopting());
        }
        Ok(manager)
    }

    /// Runs `work` to its end, even if the caller goes away.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.requests.spawn(work).await.unwrap_or_else(|_| Err(Refusal::internal()))
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    pub fn accounts(&self) -> Accounts<'_> {
        Accounts(self.store())
    }

    pub fn settings(&self) -> &Settings {
        &self.services.settings
    }

    pub fn providers(&self) -> &Providers {
        &self.services.providers
    }

    pub fn vault(&self) -> Option<&Vault> {
        self.services.vault.as_ref()
    }

    pub fn is_draining(&self) -> bool {
        self.services.draining.is_cancelled()
    }

    pub fn has_lease(&self) -> bool {
        self.services.node.has_lease()
    }

    /// The only way to a session, and it takes the tenant.
    pub async fn session(&self, tenant: &Tenant, id: &str) -> Result<SessionHandle, Refusal> {
        let row = self.store().tenant(tenant.id().clone()).session(id).await.map_err(Refusal::storage)?;
        Ok(SessionHandle {
            manager: self.clone(),
            tenant: tenant.clone(),
            row: row.ok_or_else(|| Refusal::not_found("session"))?,
        })
    }

    pub async fn failure(&self, tenant: &Tenant, trace_id: &str) -> Result<FailureRecord, Refusal> {
        let missing = || Refusal::not_found("failure");
        let found = self.store().tenant(tenant.id().clone()).failure(trace_id).await.map_err(Refusal::storage)?;
        let (row, id) = found.ok_or_else(missing)?;
        let entry = journal::entry(&self.store().on_behalf_of(tenant.id()), row.key, id).await?;
        let Record::Ended(ended) = entry.record else { return Err(missing()) };
        let started_at = Timestamp(ended.began_at);
        Ok(FailureRecord {
            failure: ended.verdict.failure().ok_or_else(missing)?.abridged(),
            session_id: row.id,
            turn_id: entry.by.turn,
            agent_id: entry.by.agent,
            timestamp: entry.at,
            started_at,
            elapsed_ms: entry.at.since(started_at).as_millis() as u64,
        })
    }
}
