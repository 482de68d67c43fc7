//! The right to make or remove the files and records of an id that no session has.
//!
//! A new session or a fork holds a reservation until it appears, and upkeep while it removes a stray folder. So neither can undo the
//! other's work, on any node, and the reservation that a crash leaves says exactly what there is to clean up.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
};

use candor_protocol::EventId;
use candor_share::lock;

use crate::{
    NodeId, SessionKey, Store, StoreError, counters,
    db::{Transaction, args},
    error::{Class, Result},
};

/// How many abandoned reservations one call takes over.
const ADOPTED_AT_ONCE: u64 = 256;

/// A reserved id. If its last clone is dropped before it is used or cancelled, it counts as abandoned.
#[derive(Debug, Clone)]
pub struct Reservation {
    /// The key that the session will have.
    pub(crate) key: SessionKey,
    node: NodeId,
    hold: Arc<Hold>,
}

/// The ids that this process is working on.
#[derive(Debug, Clone, Default)]
pub(crate) struct HeldIds(Arc<Mutex<HashSet<String>>>);

#[derive(Debug)]
pub(crate) struct Hold {
    id: String,
    among: HeldIds,
}

impl HeldIds {
    /// `None` if this process is working on `id` already.
    pub(crate) fn hold(&self, id: &str) -> Option<Arc<Hold>> {
        let is_new = self.ids().insert(id.to_owned());
        is_new.then(|| Arc::new(Hold { id: id.to_owned(), among: self.clone() }))
    }

    fn ids(&self) -> MutexGuard<'_, HashSet<String>> {
        lock(&self.0)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.among.ids().remove(&self.id);
    }
}

impl Reservation {
    /// Reserves the held id once `tx` commits, unless a session of any tenant has it, or it is reserved already.
    pub(crate) async fn make(tx: &mut Transaction, node: NodeId, hold: Arc<Hold>) -> Result<Option<Self>> {
        let used = "SELECT EXISTS (SELECT 1 FROM sessions WHERE id = $1)";
        if is_reserved(tx, &hold.id).await? || tx.one(used, &args![hold.id]).await? {
            return Ok(None);
        }
        let key = counters::next_session(tx).await?;
        tx.execute("INSERT INTO reservations (session, id, node) VALUES ($1, $2, $3)", &args![key, hold.id, node])
            .await?;
        Ok(Some(Self { key, node, hold }))
    }

    /// The id that is reserved.
    pub fn id(&self) -> &str {
        &self.hold.id
    }

    /// Fails if another node has taken it over, and else keeps that from happening until `tx` ends.
    pub(crate) async fn confirm(&self, tx: &mut Transaction) -> Result<()> {
        let sql = "UPDATE reservations SET node = $2 WHERE session = $1 AND node = $2 RETURNING 1";
        tx.optional(sql, &args![self.key, self.node]).await?.ok_or_else(taken_over)
    }

    /// Ends it, for the session that `tx` makes.
    pub(crate) async fn redeem(&self, tx: &mut Transaction) -> Result<SessionKey> {
        self.remove(tx).await?.ok_or_else(taken_over)
    }

    async fn remove(&self, tx: &mut Transaction) -> Result<Option<SessionKey>> {
        let sql = "DELETE FROM reservations WHERE session = $1 AND node = $2 RETURNING session";
        tx.optional(sql, &args![self.key, self.node]).await
    }
}

impl Store {
    /// Reserves `id`, unless a session of any tenant has it, or it is reserved already.
    pub async fn reserve(&self, node: NodeId, id: &str) -> Result<Option<Reservation>> {
        let Some(hold) = self.held_ids.hold(id) else { return Ok(None) };
        let reserve = move |mut tx: Transaction| async move {
            let reservation = Reservation::make(&mut tx, node, hold).await?;
            tx.commit().await.map(|()| reservation)
        };
        self.db.transact(reserve).await
    }

    /// Ends a reservation, and erases the records that were copied under it. Remove its files first. It does nothing to
    /// one that became a session.
    pub async fn cancel(&self, reservation: Reservation) -> Result<()> {
        let cancel = move |mut tx| async move {
            let mut key = reservation.remove(&mut tx).await?;
            if let Some(session) = key {
                let sql = "INSERT INTO erasures (session) SELECT $1
                           WHERE EXISTS (SELECT 1 FROM records WHERE place > $2 AND place <= $3) RETURNING session";
                key = tx.optional(sql, &args![session, session.place(0), session.place(EventId::MAX)]).await?;
            }
            tx.commit().await.map(|()| key)
        };
        match self.with_room(|| self.db.transact(cancel.clone())).await? {
            Some(key) => self.finish_erasure(key).await,
            None => Ok(()),
        }
    }

    /// Takes over the reservations of dead nodes, and those that this one dropped. With none, it costs one read.
    pub async fn adopt_reservations(&self, node: NodeId) -> Result<Vec<Reservation>> {
        let sql = "SELECT session, id, node FROM reservations
                   WHERE node = $1 OR node NOT IN (SELECT node FROM nodes) LIMIT $2";
        let take = format!(
            "UPDATE reservations SET node = $3
             WHERE session IN (SELECT session FROM reservations WHERE session = $1 AND node = $2 {}) RETURNING 1",
            self.db.skip_locked()
        );
        let mut adopted = Vec::new();
        for (key, id, owner) in self.db.all::<(SessionKey, String, NodeId)>(sql, &args![node, ADOPTED_AT_ONCE]).await? {
            let Some(hold) = self.held_ids.hold(&id) else { continue };
            // A fork that filled the disk is the likeliest to have been left.
            let values = args![key, owner, node];
            if !self.with_room(|| self.db.write::<()>(&take, &values)).await?.is_empty() {
                adopted.push(Reservation { key, node, hold });
            }
        }
        Ok(adopted)
    }
}

/// Fails as busy if `id` is reserved, and else keeps it from being so until `tx` ends.
pub(crate) async fn check_unreserved(tx: &mut Transaction, id: &str) -> Result<()> {
    if is_reserved(tx, id).await? { Err(StoreError::new(Class::Busy)) } else { Ok(()) }
}

async fn is_reserved(tx: &mut Transaction, id: &str) -> Result<bool> {
    tx.lock(&format!("id {id}")).await?;
    tx.one("SELECT EXISTS (SELECT 1 FROM reservations WHERE id = $1)", &args![id]).await
}

fn taken_over() -> StoreError {
    StoreError::new(Class::ReservationLost)
}
