//! Chores that no request asks for: letting idle sessions go, retention, and stopping well.

use std::{sync::Arc, time::Duration};

use candor_protocol::Timestamp;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::SessionManager;
use crate::{
    Refusal,
    ending::{Cause, Interruption},
    journal::News,
    session::{Session, WIND_DOWN},
};

const TICK: Duration = Duration::from_secs(1);
const RETENTION_INTERVAL: Duration = Duration::from_secs(3600);
const ERASED_AT_ONCE: usize = 100;

impl SessionManager {
    pub(super) async fn keep_house(self) {
        tokio::join!(self.keep_evicting(), self.keep_pruning());
    }

    async fn keep_evicting(&self) {
        loop {
            sleep(TICK).await;
            let idle_limit = Duration::from_secs(self.settings().commands.idle_seconds);
            let overdue = self.cache.evict(idle_limit);
            let close = async |session: &Arc<Session>| {
                // Holding this, no turn can start and lose its first command to the close.
                let Ok(_exclusive) = session.exclusive.try_lock() else { return };
                if !session.read(|state| state.is_busy()) {
                    session.commands.close().await;
                }
            };
            join_all(overdue.iter().map(close)).await;

            let (sessions, mut running) = (self.cache.sessions(), 0);
            for session in &sessions {
                session.write(|ledger| {
                    running += usize::from(ledger.halt.is_some());
                    // Its last daemon has gone, so any node may have it.
                    if ledger.held && !ledger.state().is_busy() && !session.commands.has_processes() {
                        ledger.hurry();
                    }
                });
            }
            metrics::gauge!("candor_turns_running").set(running as f64);
            metrics::gauge!("candor_sessions_in_memory").set(sessions.len() as f64);
        }
    }

    async fn keep_pruning(&self) {
        loop {
            // Not at once, so that it never slows a start.
            sleep(TICK).await;
            if let Err(refusal) = self.prune().await {
                tracing::warn!(cause = refusal.detail, "retention could not be applied");
            }
            sleep(RETENTION_INTERVAL).await;
        }
    }

    async fn prune(&self) -> Result<(), Refusal> {
        let retention = self.settings().retention;
        let before = |days: f64| Timestamp(Timestamp::now().0.saturating_sub((days * 86_400_000.0) as u64));
        let (cutoff, mut after) = (retention.session_days.map_or(Timestamp(0), before), None);
        loop {
            let rows = self.store().expired(cutoff, after, ERASED_AT_ONCE).await.map_err(Refusal::storage)?;
            let Some(last) = rows.last() else { break };
            after = Some(last.key);
            for row in rows {
                // It may have been used since the list was made.
                if self.row(row.key).await.is_ok_and(|now| now.head == row.head)
                    && let Err(refusal) = self.delete_row(row.clone()).await
                {
                    tracing::warn!(session_id = row.id, cause = refusal.detail, "an expired session stays for now");
                }
            }
        }
        self.store().prune(retention.usage_days.map(before)).await.map_err(Refusal::storage)
    }

    /// Fails readiness, gives running turns time to finish, ends the rest as `interrupted`, and closes every stream.
    pub async fn drain(&self) {
        self.services.draining.cancel();
        let deadline = Instant::now() + Duration::from_millis(self.settings().cluster.drain_ms);
        self.until_no_turn_runs(deadline).await;
        for session in self.cache.sessions() {
            session.ledger().stop_turn(Cause::Interrupted(Interruption::Shutdown));
        }
        self.until_no_turn_runs(Instant::now() + WIND_DOWN).await;

        self.requests.close();
        let _ = timeout(WIND_DOWN, self.requests.wait()).await;
        let sessions = self.cache.sessions();
        let release = async |session: &Arc<Session>| {
            session.wind_down().await;
            let _ = session.commit(|ledger| ledger.held.then(|| ledger.hurry())).await;
        };
        join_all(sessions.iter().map(release)).await;
        self.stopped.cancel();
        let _ = self.store().leave(self.services.node.id()).await;
        self.services.feeds.tell_all(&News::Shutdown);
    }

    async fn until_no_turn_runs(&self, deadline: Instant) {
        let runs = || self.cache.sessions().iter().any(|session| session.ledger().halt.is_some());
        while runs() && Instant::now() < deadline {
            sleep(Duration::from_millis(20)).await;
        }
    }
}
