//! Finds the sessions that need a node and have none, and recovers each in a task of its own, so that none waits for another.
//!
//! They are those of a dead node, those that this node abandoned, and those with a turn that was handed over or is due
//! to wake.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use candor_protocol::Timestamp;
use candor_session::record::FORMAT;
use candor_share::{Limits, Pool};
use candor_store::{SessionKey, TenantId};
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinHandle, time::sleep};

use super::SessionManager;
use crate::{Refusal, RefusalKind, lock};

const RECOVERIES: Limits = Limits { total: 128, share: 32, deadline: Duration::from_secs(60) };
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const ADOPTED_AT_ONCE: usize = 128;
/// How often the store is asked for turns to take up, and how many it may name.
const WAKE_INTERVAL: Duration = Duration::from_millis(500);
const WOKEN_AT_ONCE: usize = 10_000;
/// How long a turn that this node cannot recover is left alone, unless a request comes for it.
const UNRECOVERABLE_PAUSE: Duration = Duration::from_secs(60);

/// The recoveries that are under way.
pub(super) struct Recoveries {
    pool: Pool,
    /// True for a session that was abandoned again meanwhile.
    under_way: Mutex<HashMap<SessionKey, bool>>,
}

impl Default for Recoveries {
    fn default() -> Self {
        Self { pool: Pool::new("recoveries", RECOVERIES), under_way: Mutex::default() }
    }
}

impl SessionManager {
    /// Takes every session whose owner is dead, and gives the tasks that recover those with no runner.
    pub(super) async fn adopt_orphans(&self) -> Result<Vec<JoinHandle<()>>, Refusal> {
        let mut tasks = Vec::new();
        loop {
            let adopted = self.store().adopt_orphans(self.services.node.id(), ADOPTED_AT_ONCE).await;
            let rows = adopted.map_err(Refusal::storage)?;
            let is_last = rows.len() < ADOPTED_AT_ONCE;
            for row in rows {
                let is_local = row.on_runner().is_none();
                tasks.extend(self.recover_soon(row.key, row.tenant).filter(|_| is_local));
            }
            if is_last {
                return Ok(tasks);
            }
        }
    }

    /// Leaves a session to [`Self::recover_abandoned`].
    pub(super) fn queue_recovery(&self, key: SessionKey, tenant: TenantId) {
        // It fails only once the node has stopped, and then the next one finds the session.
        let _ = self.services.journals.abandoned.send((key, tenant));
    }

    /// Keeps trying for each abandoned session, so that its ending is there as soon as storage is back.
    pub(super) async fn recover_abandoned(self, mut abandoned: UnboundedReceiver<(SessionKey, TenantId)>) {
        while let Some((key, tenant)) = abandoned.recv().await {
            self.recover_soon(key, tenant);
        }
    }

    /// Takes up the turns that were handed over, and the parked ones whose deadline has come.
    pub(super) async fn keep_taking_up_turns(self) {
        while self.services.takes_up_turns() {
            if self.has_lease() {
                // If the store cannot be read, the next round asks again.
                let due = self.store().due_turns(Timestamp::now(), FORMAT, WOKEN_AT_ONCE).await;
                for (key, tenant) in due.unwrap_or_default() {
                    self.recover_soon(key, tenant);
                }
            }
            sleep(WAKE_INTERVAL).await;
        }
    }

    /// The task ends after one try, and asks for another if that may help. `None` if the session has such a task.
    pub(super) fn recover_soon(&self, key: SessionKey, tenant: TenantId) -> Option<JoinHandle<()>> {
        if *lock(&self.recoveries.under_way).entry(key).and_modify(|again| *again = true).or_default() {
            return None;
        }
        let manager = self.clone();
        let recover = async move {
            // In a task of its own, so that a session which makes recovery panic is tried once, and then left alone.
            let (worker, own) = (manager.clone(), tenant.clone());
            let attempt = tokio::spawn(async move { worker.try_to_recover(key, &own).await });
            let is_done = manager.conclude(key, attempt.await.unwrap_or_else(|_| Err(Refusal::internal()))).await;
            if !is_done {
                sleep(RETRY_PAUSE).await;
            }
            let again = lock(&manager.recoveries.under_way).remove(&key) == Some(true);
            if again || !is_done {
                manager.queue_recovery(key, tenant);
            }
        };
        Some(tokio::spawn(recover))
    }

    async fn try_to_recover(&self, key: SessionKey, tenant: &TenantId) -> Result<(), Refusal> {
        let _permit = self.recoveries.pool.acquire(tenant.as_str()).await?;
        // Boxed, or each session that waits for the pool would carry room for it.
        Box::pin(async {
            match self.row_of(tenant, key).await? {
                row if row.status.closed && row.owner.is_none() => self.erase(&row).await,
                row => self.open(&row).await.map(drop),
            }
        })
        .await
    }

    /// False if it is worth another try.
    async fn conclude(&self, key: SessionKey, outcome: Result<(), Refusal>) -> bool {
        match outcome {
            Ok(()) => true,
            Err(refusal) if refusal.kind == RefusalKind::Unavailable => false,
            Err(refusal) if refusal.kind == RefusalKind::NotFound => {
                self.cache.forget(key);
                true
            }
            Err(refusal) => {
                let session_id = self.row(key).await.map(|row| row.id).unwrap_or_default();
                tracing::error!(session_id, cause = refusal.detail, "a session cannot be recovered on this node");
                let until = Timestamp::now().plus(UNRECOVERABLE_PAUSE);
                self.store().put_off(self.services.node.id(), key, until).await.is_ok()
            }
        }
    }
}
