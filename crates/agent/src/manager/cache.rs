//! The sessions that are in memory. A copy is checked against the journal's head each time that it is used.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use candor_protocol::EventId;
use candor_store::{SessionKey, SessionRow};

use super::{SessionManager, options};
use crate::{
    Refusal,
    ending::{Cause, Interruption},
    journal::{self, FORMAT},
    lock,
    session::Session,
    state::State,
};

/// How many idle sessions stay in memory. Any other is folded again from its journal when it is next used.
const MAX_IDLE: usize = 256;
/// Of those, how many may have a journal so short that to fold it again costs next to nothing.
const MAX_IDLE_SHORT: usize = 32;
const SHORT_JOURNAL: EventId = 100;

#[derive(Default)]
pub struct Cache {
    slots: Mutex<HashMap<SessionKey, Slot>>,
}

struct Slot {
    session: Option<Arc<Session>>,
    used: Instant,
    /// Held while the session is loaded or recovered, so that there is one copy and one recovery. It guards why the
    /// last copy was abandoned, until recovery has said so in the journal.
    loading: Arc<tokio::sync::Mutex<Option<Cause>>>,
}

/// What is lost if an idle session is let go, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Little,
    /// A long fold, or the record of which files its agent has read.
    Work,
    /// A shell or a connection.
    Resources,
}

impl Worth {
    fn of(session: Option<&Session>) -> Self {
        let has_worked = |state: &State| state.head > SHORT_JOURNAL || state.calls.range(..).next().is_some();
        match session {
            Some(session) if session.has_resources() => Self::Resources,
            Some(session) if session.read(has_worked) => Self::Work,
            _ => Self::Little,
        }
    }
}

impl Cache {
    fn with_slot<T>(&self, key: SessionKey, visit: impl FnOnce(&mut Slot) -> T) -> T {
        let mut slots = lock(&self.slots);
        let slot =
            slots.entry(key).or_insert_with(|| Slot { session: None, used: Instant::now(), loading: Arc::default() });
        slot.used = Instant::now();
        visit(slot)
    }

    pub fn forget(&self, key: SessionKey) {
        lock(&self.slots).remove(&key);
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.slots).values().filter_map(|slot| slot.session.clone()).collect()
    }

    /// Lets go of idle sessions that are old or too many. Returns those that have been unused for `idle_limit`, but
    /// that a daemon keeps here.
    pub fn evict(&self, idle_limit: Duration) -> Vec<Arc<Session>> {
        let mut slots = lock(&self.slots);
        let (mut idle, mut overdue) = (Vec::new(), Vec::new());
        for (&key, slot) in slots.iter_mut() {
            let is_settled = Arc::get_mut(&mut slot.loading).is_some_and(|cause| cause.get_mut().is_none());
            let (held, busy) = slot
                .session
                .as_ref()
                .map(|session| session.ledger())
                .map_or((false, false), |ledger| (ledger.held, ledger.state().is_busy()));
            match &slot.session {
                _ if !is_settled || (held && busy) => slot.used = Instant::now(),
                Some(session) if held => overdue.extend((slot.used.elapsed() > idle_limit).then(|| session.clone())),
                Some(session) if Arc::strong_count(session) > 1 => {}
                session => idle.push((Worth::of(session.as_deref()), slot.used, key)),
            }
        }
        idle.sort_unstable_by_key(|&(worth, used, _)| (worth, used));
        let short = idle.partition_point(|&(worth, ..)| worth == Worth::Little);
        let surplus = idle.len().saturating_sub(MAX_IDLE).max(short.saturating_sub(MAX_IDLE_SHORT));
        for (place, (_, used, key)) in idle.into_iter().enumerate() {
            if place < surplus || used.elapsed() > idle_limit {
                slots.remove(&key);
            }
        }
        overdue
    }
}

impl SessionManager {
    /// The session, up to date with `row` at least. If it has no live owner and needs one, it is recovered first.
    pub(super) async fn open(&self, row: &SessionRow) -> Result<Arc<Session>, Refusal> {
        if row.format > FORMAT {
            return Err(Refusal::conflict(
                "newer_format",
                "A newer version of Candor wrote this session. Upgrade this node.",
            ));
        }
        let loading = self.cache.with_slot(row.key, |slot| slot.loading.clone());
        let mut cause = loading.lock().await;
        let mut cached = self.cache.with_slot(row.key, |slot| slot.session.clone());
        if let Some(old) = cached.take_if(|old| old.ledger().abandoned.is_some()) {
            cause.clone_from(&old.ledger().abandoned);
            old.wind_down().await;
        }
        let session = match cached {
            Some(session) => session,
            None => {
                let session = Session::new(&self.services, row, options::stored(row)?);
                self.cache.with_slot(row.key, |slot| slot.session.insert(session).clone())
            }
        };
        self.catch_up(&session, row).await?;
        if cause.is_some() || self.is_orphan(&session, row) {
            // `row` may be from before this node's own last commit, so look again now that the slot is locked.
            let row = self.row(row.key).await?;
            self.catch_up(&session, &row).await?;
            if self.is_orphan(&session, &row) {
                let cause = cause.clone().unwrap_or(Cause::Interrupted(Interruption::Crash));
                self.recover(&session, &row, cause).await?;
            }
            *cause = None;
        }
        Ok(session)
    }

    pub(super) async fn row(&self, key: SessionKey) -> Result<SessionRow, Refusal> {
        self.store().row(key).await.map_err(Refusal::storage)?.ok_or_else(|| Refusal::not_found("session"))
    }

    async fn catch_up(&self, session: &Session, row: &SessionRow) -> Result<(), Refusal> {
        let head = session.read(|state| state.head);
        if head < row.head {
            // Another node has had the session, so what an idle sandbox here keeps in memory is out of date.
            if !session.ledger().held {
                session.commands.close().await;
            }
            journal::scan(self.store(), row.key, head, row.head, |entry| session.ledger().catch_up(&entry)).await?;
            session.ledger().catch_up_options(options::stored(row)?);
        }
        Ok(())
    }

    /// The store says that this node has the session, or that nobody has though it is busy; and no work goes on here.
    fn is_orphan(&self, session: &Session, row: &SessionRow) -> bool {
        let ledger = session.ledger();
        !ledger.held && row.owner.map_or_else(|| ledger.state().is_busy(), |owner| owner == self.services.node.id())
    }
}
