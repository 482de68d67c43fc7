//! What a node does only when there are others: keep its lease, take over the dead's sessions, and pass requests on.

use std::{pin::pin, time::Duration};

use candor_store::{JoinError, NodeId, SessionRow, Signal};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{SessionManager, command::Command};
use crate::{Refusal, journal::FeedMessage};

/// Signals only wake. If one is lost, this is how long the delay is.
const POLL: Duration = Duration::from_millis(250);
const PEER_POLL: Duration = Duration::from_secs(1);
/// The most that a request may take once its owner has begun it: a compaction, or a first snapshot.
const MAX_ANSWER_WAIT: Duration = Duration::from_secs(20 * 60);

impl SessionManager {
    fn lease(&self) -> Duration {
        Duration::from_millis(self.settings().cluster.lease_ms)
    }

    /// Runs apart from all tool work, so a slow tool cannot cost the lease.
    pub(super) async fn keep_lease(self) {
        let node = &self.services.node;
        let mut pause = self.lease() / 4;
        loop {
            sleep(pause.min(node.time_left())).await;
            let asked = std::time::Instant::now();
            let renewed = timeout(node.time_left(), self.store().renew(node.id(), self.lease())).await;
            pause = match renewed {
                Ok(Ok(true)) if node.has_lease() => {
                    node.extend(asked);
                    self.lease() / 4
                }
                Ok(Err(_)) if node.has_lease() => POLL.min(self.lease() / 10),
                _ => {
                    self.lose_lease().await;
                    self.lease() / 4
                }
            };
        }
    }

    async fn lose_lease(&self) {
        let node = &self.services.node;
        tracing::warn!("this node lost its lease; its turns are stopped");
        metrics::counter!("candor_leases_lost_total").increment(1);
        node.expire();
        let sessions = self.cache.sessions();
        let working: Vec<_> = sessions
            .iter()
            .filter(|session| session.journal.read(|journal| journal.held) || session.has_resources())
            .collect();
        working.iter().for_each(|session| session.abandon_for_lost_lease());
        // Only once its tools have stopped may others be told that they need not wait for the lease to run out.
        futures_util::future::join_all(working.iter().map(|session| session.wind_down())).await;
        let (old, mut has_warned) = (node.id(), false);
        let rejoin = || async {
            self.store().leave(old).await.map_err(JoinError::Store)?;
            node.rejoin(self.store()).await
        };
        while let Err(error) = rejoin().await {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "this node cannot rejoin yet, and keeps trying");
            }
            sleep(POLL).await;
        }
        self.services.journals.feeds.tell_all(&FeedMessage::Stale);
    }

    pub(super) async fn keep_adopting(self) {
        let mut in_doubt = false;
        while !self.is_draining() {
            if in_doubt {
                // An adoption whose answer was lost may have gone through.
                let owned = self.store().owned_by(self.services.node.id(), usize::MAX).await;
                in_doubt = owned.is_err();
                owned.unwrap_or_default().into_iter().for_each(|row| _ = self.recover_soon(row.key, row.tenant));
            }
            in_doubt |= self.adopt_orphans().await.is_err();
            self.serve_requests().await;
            sleep((self.lease() / 4).min(Duration::from_secs(1))).await;
        }
    }

    pub(super) async fn listen(self) {
        let mut signals = pin!(self.store().signals());
        while let Some(signal) = signals.next().await {
            let (me, feeds) = (self.services.node.id(), &self.services.journals.feeds);
            match signal {
                Signal::Appended { by, session } if by != me => feeds.tell(session, FeedMessage::Stale),
                Signal::Erased(session) => {
                    self.cache.forget(session);
                    feeds.tell(session, FeedMessage::Stale);
                }
                Signal::Request(node) if node == me => self.serve_requests().await,
                Signal::Answer(_) => self.answered.notify_waiters(),
                Signal::Missed => feeds.tell_all(&FeedMessage::Stale),
                Signal::Appended { .. } | Signal::Request(_) => {}
            }
        }
    }

    async fn serve_requests(&self) {
        for (id, session, body) in self.store().take(self.services.node.id()).await.unwrap_or_default() {
            let manager = self.clone();
            self.requests.spawn(async move {
                let row = manager.row(session).await;
                let store =
                    row.as_ref().map_or(manager.store().clone(), |row| manager.store().on_behalf_of(&row.tenant));
                let outcome = match (row, serde_json::from_str::<Command>(&body)) {
                    (Ok(row), Ok(command)) => manager.execute(row, command).await,
                    (Err(refusal), _) => Err(refusal),
                    (_, Err(_)) => {
                        Err(Refusal::unavailable("mixed_versions", "This session's node runs an older version."))
                    }
                };
                let (answer, deadline) = (json!(outcome).to_string(), Instant::now() + manager.lease());
                while store.answer(id, &answer).await.is_err() && Instant::now() < deadline {
                    sleep(POLL).await;
                }
            });
        }
    }

    /// Whether other short-lived processes may be at work on this SQLite file.
    pub(super) fn has_local_peers(&self) -> bool {
        self.store().has_peers() && !self.store().is_shared()
    }

    /// Such peers send no signals, so watchers look for what they have written, and this looks for one that was killed.
    pub(super) async fn poll_for_peers(self) {
        loop {
            sleep(PEER_POLL).await;
            if !self.is_draining()
                && self.store().dead_peers().await.is_ok_and(|dead| !dead.is_empty())
                && let Err(refusal) = self.adopt_orphans().await
            {
                tracing::warn!(cause = refusal.detail, "a dead command's turns stay open until they are asked for");
            }
            self.services.journals.feeds.tell_all(&FeedMessage::Stale);
        }
    }

    /// Nothing is passed on to such a peer, since a turn there would end when that process exits. A dead peer's sessions
    /// are taken over, and the refusal is then [`Refusal::moved`].
    pub(super) async fn refuse_for_peer(&self, owner: NodeId) -> Refusal {
        if matches!(self.store().is_alive(owner).await, Ok(true)) {
            let detail = "Another candor command is using this session. Wait for it to end, or work in a new session.";
            return Refusal::conflict("session_in_use", detail);
        }
        self.adopt_orphans().await.err().unwrap_or_else(Refusal::moved)
    }

    /// Has the session's owner carry a command out. It is [`Refusal::moved`] only if the owner never took it.
    pub(super) async fn forward(
        &self,
        owner: NodeId,
        row: &SessionRow,
        command: &Command,
        deadline: Instant,
    ) -> Result<Value, Refusal> {
        let store = self.store().on_behalf_of(&row.tenant);
        let id = store.send(owner, row.key, &json!(command).to_string()).await.map_err(Refusal::storage)?;
        let give_up = Instant::now() + MAX_ANSWER_WAIT;
        loop {
            let answered = self.answered.notified();
            // Asked first: an owner that is gone by now can no longer be about to answer.
            let is_gone = matches!(store.is_alive(owner).await, Ok(false));
            match store.collect(id).await {
                Ok(Some(answer)) => return serde_json::from_str(&answer).unwrap_or_else(|_| Err(Refusal::internal())),
                Ok(None) if !is_gone && Instant::now() < give_up => {}
                Err(_) if Instant::now() < deadline => {}
                _ => break,
            }
            let _ = timeout(POLL, answered).await;
        }
        if store.withdraw(id).await.is_ok_and(|untaken| untaken) {
            return Err(Refusal::moved());
        }
        let detail = "The node that holds this session stopped answering, and may or may not have carried the request \
            out. Read the session's events, or repeat the request with its Idempotency-Key.";
        Err(Refusal::unavailable("outcome_unknown", detail))
    }
}
