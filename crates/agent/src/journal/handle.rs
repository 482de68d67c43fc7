//! One session's journal, open in memory: the lock around its [`JournalWriter`], and waiting for commits.

use std::sync::{Arc, Mutex};

use candor_protocol::{EventId, SessionOptions, TurnId};
use candor_session::ending::Cause;
use candor_store::{SessionKey, SessionRow, TenantId};
use tokio::sync::watch;

use super::{FeedMessage, JournalWriter, Journals};
use crate::{Refusal, halt::Halted, lock};

/// A session's state, and the way to add to it.
pub struct Journal {
    pub key: SessionKey,
    pub session_id: Arc<str>,
    pub tenant: TenantId,
    /// Whether the session has live processes here. If so, this node keeps it even when no turn runs.
    pub(super) has_processes: Box<dyn Fn() -> bool + Send + Sync>,
    pub(super) journals: Arc<Journals>,
    writer: Mutex<JournalWriter>,
    /// The last committed record, or nothing once the journal is abandoned.
    committed: watch::Sender<Option<EventId>>,
}

/// This copy of the journal was given up, because its records cannot be committed. Its turn has been told to stop.
#[derive(Debug, Clone, Copy)]
pub enum Abandoned {
    /// Another node has the session.
    Moved,
    StorageFailed,
}

impl Journal {
    /// An empty journal, which [`JournalWriter::catch_up`] then fills from the store.
    pub fn new(
        journals: &Arc<Journals>,
        row: &SessionRow,
        options: SessionOptions,
        has_processes: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            key: row.key,
            session_id: row.id.as_str().into(),
            tenant: row.tenant.clone(),
            has_processes: Box::new(has_processes),
            journals: journals.clone(),
            writer: Mutex::new(JournalWriter::new(options)),
            committed: watch::Sender::new(Some(0)),
        })
    }

    /// Looks at the state, which may be ahead of the store. To show a client what it holds, use [`Self::commit`].
    pub fn read<T>(&self, read: impl FnOnce(&JournalWriter) -> T) -> T {
        read(&lock(&self.writer))
    }

    /// Decides and appends in one step. It does not wait for the commit.
    pub fn write<T>(self: &Arc<Self>, write: impl FnOnce(&mut JournalWriter) -> T) -> T {
        let mut writer = lock(&self.writer);
        let outcome = write(&mut writer);
        let urgency = writer.announce();
        drop(writer);
        self.journals.committer.enlist(self, urgency);
        outcome
    }

    /// As [`Self::write`], but returns only once all that `write` appended or saw is durable.
    pub async fn commit<T>(self: &Arc<Self>, write: impl FnOnce(&mut JournalWriter) -> T) -> Result<T, Abandoned> {
        let (outcome, head) = self.write(|writer| {
            let outcome = write(writer);
            if writer.has_pending() {
                writer.hurry();
            }
            (outcome, if writer.held { writer.head } else { 0 })
        });
        let mut committed = self.committed.subscribe();
        let is_durable = committed.wait_for(|at| at.is_none_or(|at| at >= head)).await.is_ok_and(|at| at.is_some());
        if is_durable { Ok(outcome) } else { Err(self.why_abandoned()) }
    }

    /// Waits until `check` finds what it looks for. It is tried again after each commit.
    pub async fn until<T>(&self, check: impl Fn(&JournalWriter) -> Option<T>) -> Result<T, Abandoned> {
        let mut committed = self.committed.subscribe();
        while committed.borrow_and_update().is_some() {
            if let Some(found) = self.read(&check) {
                return Ok(found);
            }
            // The sender is `self`'s, so it outlives this wait.
            let _ = committed.changed().await;
        }
        Err(self.why_abandoned())
    }

    /// Waits for every commit that is wanted or under way. Unlike [`Self::commit`], that covers one with no records.
    pub async fn until_flushed(&self) -> Result<(), Abandoned> {
        self.until(|writer| (!writer.has_pending() && !writer.is_committing).then_some(())).await
    }

    /// A receiver that changes with each commit from now on.
    pub fn commits(&self) -> watch::Receiver<Option<EventId>> {
        self.committed.subscribe()
    }

    /// Gives up this copy and stops its turn. The manager then recovers the session from the store, as after a crash.
    pub fn abandon(&self, cause: Cause) {
        let mut writer = lock(&self.writer);
        if writer.abandoned.is_some() {
            return;
        }
        let message = match (&cause, writer.committed_turn) {
            (Cause::StorageUnavailable, Some(turn)) => {
                FeedMessage::Broken { turn, head: self.committed.borrow().unwrap_or(0) }
            }
            _ => FeedMessage::Stale,
        };
        writer.abandoned = Some(cause.clone());
        writer.stop_turn(cause);
        self.committed.send_replace(None);
        self.journals.feeds.tell(self.key, message);
        let _ = self.journals.abandoned.send((self.key, self.tenant.clone()));
    }

    /// The committer's word that the store holds all up to `head`, and whether this node still has the session.
    pub(super) fn mark_committed(&self, head: EventId, held: bool, running: Option<TurnId>) {
        let mut writer = lock(&self.writer);
        writer.is_committing = false;
        (writer.held, writer.committed_turn) = (held || writer.has_pending(), running.filter(|_| held));
        self.committed.send_modify(|committed| *committed = committed.map(|_| head));
    }

    fn why_abandoned(&self) -> Abandoned {
        let is_moved = self.read(|writer| matches!(writer.abandoned, Some(Cause::Interrupted(_))));
        if is_moved { Abandoned::Moved } else { Abandoned::StorageFailed }
    }
}

impl From<Abandoned> for Refusal {
    fn from(abandoned: Abandoned) -> Self {
        match abandoned {
            Abandoned::Moved => Self::moved(),
            Abandoned::StorageFailed => {
                Self::unavailable("storage_unavailable", "The journal cannot be written. Try again shortly.")
            }
        }
    }
}

/// Abandoning a journal has already tripped its run's stop signal, with the cause.
impl From<Abandoned> for Halted {
    fn from(_: Abandoned) -> Self {
        Self
    }
}
