//! The outbox: webhook messages, written in the transaction of the record that they tell of, and kept until they are sent.
//!
//! Each tenant has a queue for each receiver. Of one session's messages in a queue, only the oldest can be taken, and all
//! of them are due when it is. The commit only inserts here, so no sender can hold it up.

use std::{
    collections::HashSet,
    mem,
    sync::{Arc, Mutex},
};

use candor_protocol::{EventId, Timestamp, WebhookEvent};
use candor_share::lock;
use tokio::sync::Notify;

use crate::{
    Append, NodeId, SessionKey, Store, TenantId,
    db::{Transaction, args, from_row, listing},
    error::Result,
    webhooks,
};

/// How many messages one transaction drops.
const DROPPED_AT_ONCE: u64 = 256;

/// Deletes the messages whose receiver, session and event are in `{rows}`. Without the join, SQLite would read all of
/// the receiver's.
const DELETE: &str = "DELETE FROM outbox WHERE (receiver, session, event) IN (
                          SELECT receiver, session, event FROM {rows}
                          JOIN outbox ON (receiver, session, event) = (column1, column2, column3))
                      RETURNING 1";

/// An event of an [`Append`] that receivers may want. The store adds those of the tenant's own receivers that do.
#[derive(Debug, Clone)]
pub struct Announcement {
    pub tenant: TenantId,
    pub event: EventId,
    pub kind: WebhookEvent,
    pub body: String,
    /// The operator's receivers that want it.
    pub receivers: Vec<String>,
}

/// One tenant's messages to one receiver.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Queue {
    pub tenant: TenantId,
    pub receiver: String,
}

/// A queue that is not empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backlog {
    pub queue: Queue,
    pub messages: u64,
    /// When the first of them is due.
    pub due_at: Timestamp,
}

/// A message that may be sent now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub session: SessionKey,
    pub event: EventId,
    pub created_at: Timestamp,
    /// How many attempts have failed.
    pub failures: u32,
    pub body: String,
}

/// What came of an attempt to send a [`Message`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempted {
    pub session: SessionKey,
    pub event: EventId,
    /// `None` if it was delivered, or is given up.
    pub retry_at: Option<Timestamp>,
}

from_row!(Queue { tenant, receiver });
from_row!(Backlog { queue, messages, due_at });
from_row!(Message { session, event, created_at, failures, body });

/// The queues that this process should look at. Clones share them.
#[derive(Clone, Default)]
pub struct Wakeups {
    queues: Arc<Mutex<HashSet<Queue>>>,
    added: Arc<Notify>,
}

impl Wakeups {
    pub fn wake(&self, queues: impl IntoIterator<Item = Queue>) {
        for queue in queues {
            lock(&self.queues).insert(queue);
            self.added.notify_one();
        }
    }

    /// Waits for queues to be woken, and gives each once. Cancelling it loses none.
    pub async fn next(&self) -> HashSet<Queue> {
        loop {
            let queues = mem::take(&mut *lock(&self.queues));
            if !queues.is_empty() {
                return queues;
            }
            self.added.notified().await;
        }
    }
}

/// Writes the messages of these appends, and gives their queues. Tenants' receivers are read only `with_tenants`.
pub(crate) async fn enqueue<'a>(
    tx: &mut Transaction,
    appends: impl Iterator<Item = &'a Append>,
    with_tenants: bool,
) -> Result<Vec<Queue>> {
    let all: Vec<_> =
        appends.flat_map(|append| append.announcements.iter().map(|each| (&append.session, each))).collect();
    let tenants = all.iter().map(|(_, each)| &each.tenant).filter(|tenant| with_tenants && !tenant.is_local());
    let subscriptions = webhooks::subscriptions(tx, tenants.collect()).await?;
    let (now, mut rows, mut queues) = (Timestamp::now(), Vec::new(), Vec::new());
    for (session, Announcement { tenant, event, kind, body, receivers }) in all {
        let own = subscriptions.iter().filter(|each| each.tenant == *tenant && each.wants(*kind));
        for receiver in receivers.iter().chain(own.map(|each| &each.receiver)) {
            rows.push(args![*receiver, *session, *event, *tenant, now, *body]);
            queues.push(Queue { tenant: tenant.clone(), receiver: receiver.clone() });
        }
    }
    let sql = "INSERT INTO outbox (receiver, session, event, tenant, created_at, body, due_at)
               SELECT v.*, COALESCE((SELECT due_at FROM outbox WHERE receiver = column1 AND session = column2
                                     ORDER BY event LIMIT 1), column5)
               FROM {rows} WHERE column1 IS NOT NULL ON CONFLICT DO NOTHING";
    tx.over::<(), _>(sql, &rows).await.map(|_| queues)
}

impl Store {
    /// Each commit wakes the queues that it added to.
    pub fn wakeups(&self) -> &Wakeups {
        &self.wakeups
    }

    /// Every queue that has messages. It reads all of an index.
    pub async fn backlogs(&self) -> Result<Vec<Backlog>> {
        self.db.all("SELECT tenant, receiver, COUNT(*), MIN(due_at) FROM outbox GROUP BY tenant, receiver", &[]).await
    }

    /// Up to `limit` messages that are due, each the oldest of its session, but for the sessions in `busy`.
    ///
    /// They are `node`'s until it records an attempt or dies. It can take its own again, so it must name in `busy` those
    /// that it is sending. For a lone node this writes nothing.
    pub async fn take_messages(
        &self,
        node: NodeId,
        queue: &Queue,
        busy: &HashSet<SessionKey>,
        limit: usize,
    ) -> Result<Vec<Message>> {
        let is_free = |node: &str| {
            format!("(sender IS NULL OR sender = {node} OR NOT EXISTS (SELECT 1 FROM nodes WHERE node = sender))")
        };
        let sql = format!(
            "SELECT session, event, created_at, failures, body FROM outbox AS own
             WHERE tenant = $1 AND receiver = $2 AND due_at <= $3 AND {}
             AND event = (SELECT MIN(event) FROM outbox WHERE receiver = own.receiver AND session = own.session)
             ORDER BY due_at LIMIT $5",
            is_free("$4")
        );
        let (db, now) = (self.db.in_share(queue.tenant.as_str()), Timestamp::now());
        let due: Vec<Message> =
            db.all(&sql, &args![queue.tenant, queue.receiver, now, node, listing(limit + busy.len())]).await?;
        let due: Vec<_> = due.into_iter().filter(|message| !busy.contains(&message.session)).take(limit).collect();
        if due.is_empty() || !self.has_peers() {
            return Ok(due);
        }
        let sql = format!(
            "UPDATE outbox SET sender = column4 FROM {{rows}}
             WHERE (receiver, session, event) = (column1, column2, column3) AND due_at <= column5 AND {}
             RETURNING session, event, created_at, failures, body",
            is_free("column4")
        );
        let receiver = queue.receiver.clone();
        db.transact(move |mut tx| async move {
            let rows: Vec<_> = due.iter().map(|each| args![receiver, each.session, each.event, node, now]).collect();
            let taken = tx.over(&sql, &rows).await?;
            tx.commit().await.map(|()| taken)
        })
        .await
    }

    /// Removes the messages that are done with, and puts off the others with all that wait behind them.
    pub async fn record_attempts(&self, queue: &Queue, attempts: &[Attempted]) -> Result<()> {
        let (receiver, attempts) = (queue.receiver.clone(), attempts.to_vec());
        let record = move |mut tx: Transaction| async move {
            let (mut done, mut failed) = (Vec::new(), Vec::new());
            for Attempted { session, event, retry_at } in &attempts {
                match retry_at {
                    None => done.push(args![receiver, *session, *event]),
                    Some(retry_at) => failed.push(args![receiver, *session, *event, *retry_at]),
                }
            }
            tx.over::<(), _>(DELETE, &done).await?;
            let sql = "UPDATE outbox SET due_at = column4,
                           failures = CASE WHEN event = column3 THEN failures + 1 ELSE failures END,
                           sender = CASE WHEN event = column3 THEN NULL ELSE sender END
                       FROM {rows} WHERE receiver = column1 AND session = column2";
            tx.over::<(), _>(sql, &failed).await?;
            tx.commit().await
        };
        self.db.in_share(queue.tenant.as_str()).transact(record).await
    }

    /// Drops the queue's oldest messages until it has no more than `keep`, and says how many went.
    pub async fn trim_queue(&self, queue: &Queue, keep: u64) -> Result<u64> {
        let (db, mut dropped) = (self.db.in_share(queue.tenant.as_str()), 0);
        // They are found by a reader, so that no writer is held while the queue is sorted.
        let sql = "SELECT session, event FROM outbox WHERE tenant = $1 AND receiver = $2
                   ORDER BY created_at DESC, event DESC LIMIT $3 OFFSET $4";
        let values = args![queue.tenant, queue.receiver, i64::MAX, keep];
        let excess: Vec<(SessionKey, EventId)> = db.all(sql, &values).await?;
        for page in excess.chunks(DROPPED_AT_ONCE as usize) {
            let (receiver, page) = (queue.receiver.clone(), page.to_vec());
            let delete = move |mut tx: Transaction| async move {
                let rows: Vec<_> = page.iter().map(|(session, event)| args![receiver, *session, *event]).collect();
                let deleted = tx.over::<(), _>(DELETE, &rows).await?.len() as u64;
                tx.commit().await.map(|()| deleted)
            };
            dropped += db.in_bulk().transact(delete).await?;
        }
        Ok(dropped)
    }

    /// Drops every message about a tenant's sessions, whoever it is for.
    pub(crate) async fn empty_outbox(&self, tenant: &TenantId) -> Result<()> {
        let sql = "DELETE FROM outbox WHERE (receiver, session, event) IN (
                       SELECT receiver, session, event FROM outbox WHERE tenant = $1 LIMIT $2)
                   RETURNING 1";
        let db = self.db.in_share(tenant.as_str()).in_bulk();
        while !db.write::<()>(sql, &args![tenant, DROPPED_AT_ONCE]).await?.is_empty() {}
        Ok(())
    }
}
