//! Chores that no request asks for: letting idle sessions go, and retention. It also runs those of other files.

use std::{sync::Arc, time::Duration};

use candor_protocol::Timestamp;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::SessionManager;
use crate::{Refusal, live::LiveSession};

const TICK: Duration = Duration::from_secs(1);
const RETENTION_INTERVAL: Duration = Duration::from_secs(3600);
const ERASED_AT_ONCE: usize = 100;

impl SessionManager {
    pub(super) async fn run_upkeep(self) {
        tokio::join!(
            self.services.fleet.keep_settling(),
            self.keep_evicting(),
            self.keep_checking_previews(),
            self.keep_previewed_runners(),
            self.keep_pruning(),
            self.keep_indexing(),
            self.keep_tidying(),
            self.keep_removing_strays(),
            self.keep_tidying_bucket()
        );
    }

    async fn keep_evicting(&self) {
        loop {
            sleep(TICK).await;
            let idle_limit = Duration::from_secs(self.settings().commands.idle_seconds);
            self.previews.sessions_in_use().into_iter().for_each(|session| self.cache.touch(session));
            let overdue = self.cache.evict(idle_limit);
            let close = async |session: &Arc<LiveSession>| {
                // Holding this, no turn can start and lose its first command to the close.
                let Ok(_exclusive) = session.exclusive.try_lock() else { return };
                if !session.journal.read(|state| state.is_busy()) {
                    session.workspace.close_shell().await;
                }
            };
            join_all(overdue.iter().map(close)).await;

            let (sessions, mut running) = (self.cache.sessions(), 0);
            for session in &sessions {
                session.journal.write(|journal| {
                    running += usize::from(journal.halt.is_some());
                    self.wake_if_due(session, journal);
                    // Its last daemon has gone, so any node may have it.
                    let has_work = journal.is_busy() || journal.is_wake_due();
                    if journal.held && !has_work && !session.workspace.has_local_processes() {
                        journal.hurry();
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
}
