//! The sessions that are in memory. A copy is checked against the journal's head each time that it is used.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use candor_store::{SessionKey, SessionRow};

use super::{SessionManager, options};
use crate::{
    Refusal,
    ending::{Cause, Interruption},
    journal::{self, FORMAT},
    lock,
    session::Session,
};

/// How many idle sessions stay in memory. Any other is folded again from its journal when it is next used.
const MAX_IDLE: usize = 256;

#[derive(Default)]
pub struct Cache {
    slots: Mutex<HashMap<SessionKey, (Arc<Slot>, Instant)>>,
}

/// Locked while its session is loaded or recovered, so that there is one copy and one recovery.
type Slot = tokio::sync::Mutex<Loaded>;

#[derive(Default)]
struct Loaded {
    session: Option<Arc<Session>>,
    /// Why the last copy was abandoned, until recovery has said so in the journal.
    cause: Option<Cause>,
}

impl Cache {
    fn slot(&self, key: SessionKey) -> Arc<Slot> {
        let mut slots = lock(&self.slots);
        let (slot, used) = slots.entry(key).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        slot.clone()
    }

    pub fn forget(&self, key: SessionKey) {
        lock(&self.slots).remove(&key);
    }

    pub fn len(&self) -> usize {
        lock(&self.slots).len()
    }

    /// All but those that are being loaded just now.
    pub fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.slots).values().filter_map(|(slot, _)| slot.try_lock().ok()?.session.clone()).collect()
    }

    /// Lets go of idle sessions that are old or too many. Returns those that have been unused for `idle_limit`, but
    /// that a daemon keeps here.
    pub fn evict(&self, idle_limit: Duration) -> Vec<Arc<Session>> {
        let mut slots = lock(&self.slots);
        let (mut idle, mut overdue) = (Vec::new(), Vec::new());
        for (&key, (slot, used)) in slots.iter_mut().filter(|(_, (slot, _))| Arc::strong_count(slot) == 1) {
            let Ok(loaded) = slot.try_lock() else { continue };
            match &loaded.session {
                None if loaded.cause.is_none() => idle.push((false, *used, key)),
                None => {}
                Some(session) if session.read(|state| state.is_busy()) && session.ledger().held => {
                    *used = Instant::now()
                }
                Some(session) if session.ledger().held => {
                    overdue.extend((used.elapsed() > idle_limit).then(|| session.clone()))
                }
                Some(session) if Arc::strong_count(session) == 1 => idle.push((session.has_resources(), *used, key)),
                Some(_) => {}
            }
        }
        // Those with a shell or a connection go last.
        idle.sort_unstable_by_key(|&(has_resources, used, _)| (has_resources, used));
        let surplus = idle.len().saturating_sub(MAX_IDLE);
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
        let slot = self.cache.slot(row.key);
        let mut loaded = slot.lock().await;
        if let Some(old) = loaded.session.clone()
            && let Some(cause) = { old.ledger().abandoned.clone() }
        {
            old.wind_down().await;
            *loaded = Loaded { session: None, cause: Some(cause) };
        }
        let session = match &loaded.session {
            Some(session) => session.clone(),
            None => loaded.session.insert(Session::new(&self.services, row, options::stored(row)?)).clone(),
        };
        self.catch_up(&session, row).await?;
        if loaded.cause.is_some() || self.is_orphan(&session, row) {
            // `row` may be from before this node's own last commit, so look again now that the slot is locked.
            let row = self.row(row.key).await?;
            self.catch_up(&session, &row).await?;
            if self.is_orphan(&session, &row) {
                let cause = loaded.cause.clone().unwrap_or(Cause::Interrupted(Interruption::Crash));
                self.recover(&session, &row, cause).await?;
            }
            loaded.cause = None;
        }
        Ok(session)
    }

    pub(super) async fn row(&self, key: SessionKey) -> Result<SessionRow, Refusal> {
        self.store().row(key).await.map_err(Refusal::storage)?.ok_or_else(|| Refusal::not_found("session"))
    }

    async fn catch_up(&self, session: &Session, row: &SessionRow) -> Result<(), Refusal> {
        let head = session.read(|state| state.head);
        if head < row.head {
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
