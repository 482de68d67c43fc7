//! Stopping the node well, on SIGTERM.

use std::{sync::Arc, time::Duration};

use candor_protocol::ToolKind;
use candor_session::ending::{Cause, Interruption};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::SessionManager;
use crate::{
    journal::{FeedMessage, JournalWriter},
    live::{LiveSession, WIND_DOWN},
};

impl SessionManager {
    /// Fails readiness, hands over the turns that continue, gives the others time to finish, ends what is left as
    /// `interrupted`, and closes every stream.
    pub async fn drain(&self) {
        self.services.draining.cancel();
        let deadline = Instant::now() + Duration::from_millis(self.settings().cluster.drain_ms);
        self.until_no_turn_runs(deadline).await;
        for session in self.cache.sessions() {
            session.journal.write(give_up_turn);
        }
        self.until_no_turn_runs(Instant::now() + WIND_DOWN).await;

        self.requests.close();
        let _ = timeout(WIND_DOWN, self.requests.wait()).await;
        let sessions = self.cache.sessions();
        let release = async |session: &Arc<LiveSession>| {
            session.wind_down().await;
            let _ = session.journal.commit(|journal| journal.held.then(|| journal.hurry())).await;
            if timeout(WIND_DOWN, session.journal.until_flushed()).await.is_err() {
                tracing::warn!(session_id = %session.id, "a lease was not given back, so its next owner will see a crash");
            }
        };
        join_all(sessions.iter().map(release)).await;
        self.webhooks.flush().await;
        self.stopped.cancel();
        let _ = self.store().leave(self.services.node.id()).await;
        self.services.journals.feeds.tell_all(&FeedMessage::Shutdown);
    }

    async fn until_no_turn_runs(&self, deadline: Instant) {
        let still_runs = |session: &&Arc<LiveSession>| {
            session.journal.read(|journal| {
                journal.hand_over();
                journal.halt.is_some()
            })
        };
        let runs = || self.cache.sessions().iter().filter(still_runs).count() > 0;
        while runs() && Instant::now() < deadline {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

/// The time is up. A turn that continues is still handed over if all that it loses is reads.
fn give_up_turn(journal: &mut JournalWriter) {
    let loses_only_reads =
        journal.calls_on_server(journal.options()).all(|(_, call)| call.kind == Some(ToolKind::Read));
    if journal.goes_on() && loses_only_reads {
        journal.release_turn();
    } else if journal.halt.is_some() || journal.compaction.is_some() {
        journal.stop_turn(Cause::Interrupted(Interruption::Shutdown));
    }
}
