//! Starts the turn that a background task's end asks for, in a session with `wake_on_task_end`.
//!
//! The session keeps its node while such a turn is due. So if that node stops, whichever recovers the session starts it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use candor_protocol::TurnId;

use super::{SessionManager, admission::over_limit};
use crate::{Refusal, RefusalKind, Tenant, journal::JournalWriter, live::LiveSession, pipeline};

/// The least time between two tries that start no turn.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// The most: a tenant's limit may be raised at any time.
const LONG_PAUSE: Duration = Duration::from_secs(60);

impl SessionManager {
    /// Tries in a task of its own, if a turn is due and no try is under way.
    pub(super) fn wake_if_due(&self, session: &Arc<LiveSession>, journal: &mut JournalWriter) {
        let is_time = journal.next_wake.is_none_or(|time| time <= Instant::now());
        if !journal.held || !journal.is_wake_due() || !is_time || !self.services.takes_up_turns() {
            return;
        }
        journal.next_wake = Some(Instant::now() + LONG_PAUSE);
        let (manager, session) = (self.clone(), session.clone());
        self.requests.spawn(async move {
            let pause = manager.wake(&session).await.err().map(|refusal| {
                tracing::debug!(session_id = %session.id, cause = refusal.detail, "a task's end starts no turn yet");
                match refusal.kind {
                    RefusalKind::OverLimit { retry_after_seconds } => {
                        Duration::from_secs(retry_after_seconds).clamp(RETRY_PAUSE, LONG_PAUSE)
                    }
                    RefusalKind::Unavailable => RETRY_PAUSE,
                    _ => LONG_PAUSE,
                }
            });
            session.journal.write(|journal| journal.next_wake = pause.map(|pause| Instant::now() + pause));
        });
    }

    /// The turn passes the same limits as a prompt.
    async fn wake(&self, session: &Arc<LiveSession>) -> Result<(), Refusal> {
        let tenant = Tenant::load(self.store(), &session.tenant).await?;
        let row = self.row_of(&session.tenant, session.key).await?;
        let (_arrival, ahead) = self.arrivals.join(&row);
        if let Some(policy) = tenant.policy() {
            over_limit(self.store(), &tenant, &policy.limits, session.key, ahead).await?.map_or(Ok(()), Err)?;
        }
        // Without its mask a turn could run no tool.
        session.mask()?;
        // A compaction, a revert or an upload has it. The next tick asks again.
        let Ok(_exclusive) = session.exclusive.try_lock() else { return Ok(()) };
        let begun = session.journal.commit(|journal| {
            let may_begin = journal.held && !journal.deleting && self.services.takes_up_turns();
            if let Some(task) = journal.wake_due(journal.options()).filter(|_| may_begin) {
                let mut prompt = journal.wake_prompt(task);
                prompt.on_restart = self.settings().on_restart_of(journal.options());
                pipeline::begin(session, journal, TurnId(journal.next_id()), Arc::new(prompt));
            }
        });
        Ok(begun.await?)
    }
}
