//! The fenced append: the only way that a journal grows.
//!
//! A batch costs a fixed few statements, however many sessions are in it. While text streams there are two: one moves
//! the heads, and one inserts the records.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use candor_protocol::{EventId, Timestamp};
use tokio::time::{Instant, sleep};

use crate::{
    Announcement, Charge, NodeId, Scope, SessionKey, SessionRow, Status, Store, StoreError,
    db::{Arg, LOCK_PATIENCE, LOCK_PAUSE, Lane, NOW, ToArg, Transaction},
    error::{Class, Result},
    ledger, options, outbox, signals,
};

/// An append of more bytes than this would make a commit slow for all who share it.
const LARGE_BYTES: usize = 256 * 1024;

/// Records for one session, with all that must be committed along with them.
#[derive(Debug, Clone)]
pub struct Append {
    pub session: SessionKey,
    /// The head, as the writer believes it to be. The records get the ids that follow.
    pub after: EventId,
    pub records: Vec<String>,
    /// Whether to keep the lease afterwards, or release it in the same transaction.
    pub hold: bool,
    pub status: Status,
    pub at: Timestamp,
    /// The session's options, if they have changed.
    pub options: Option<String>,
    /// The format that a reader now needs, if these records raise it.
    pub format: Option<u32>,
    /// The trace id of each failure among the records, and its event id.
    pub failures: Vec<(String, EventId)>,
    pub charges: Vec<Charge>,
    /// For webhooks.
    pub announcements: Vec<Announcement>,
}

/// What came of one [`Append`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// The records are durable.
    Committed,
    /// This call wrote nothing: the head has moved, the session is another node's or gone, or this node is dead.
    Fenced,
}

impl Append {
    /// About how many bytes it writes.
    pub fn bytes(&self) -> usize {
        self.records.iter().chain(&self.options).map(String::len).sum()
    }

    /// Whether it should be committed alone, by [`Scope::append`].
    pub fn is_large(&self) -> bool {
        self.bytes() > LARGE_BYTES
    }

    fn head(&self) -> EventId {
        self.after.saturating_add(self.records.len() as EventId)
    }

    fn owner(&self, node: NodeId) -> Option<NodeId> {
        self.hold.then_some(node)
    }
}

impl Store {
    /// Commits a batch, which names each session at most once, in one transaction, and gives a result for each append.
    ///
    /// An append goes in only if the head is `after`, the owner is nobody or `node`, and `node` is alive. After an
    /// error, send the same appends again: one that went in the first time is `Committed`, and is not charged twice.
    pub async fn append(&self, node: NodeId, batch: &[Append]) -> Result<Vec<Appended>> {
        let (began, mut outcomes) = (Instant::now(), self.append_each(node, batch.into()).await?);
        for (append, outcome) in batch.iter().zip(&mut outcomes) {
            while outcome.as_ref().is_err_and(StoreError::is_busy) && began.elapsed() < LOCK_PATIENCE {
                sleep(LOCK_PAUSE).await;
                *outcome = self.commit_one(node, append).await;
            }
        }
        outcomes.into_iter().collect()
    }

    /// As [`Self::append`], but an append can fail alone. One whose session another transaction has locked fails as
    /// busy, at once, and the rest are committed. This is the group commit, which waits behind no tenant.
    pub async fn append_each(&self, node: NodeId, batch: Arc<[Append]>) -> Result<Vec<Result<Appended>>> {
        self.in_lane(Lane::Commit).commit(node, batch).await
    }

    async fn commit_one(&self, node: NodeId, append: &Append) -> Result<Appended> {
        self.commit(node, [append.clone()].into()).await?.pop().unwrap_or(Ok(Appended::Fenced))
    }

    async fn commit(&self, node: NodeId, batch: Arc<[Append]>) -> Result<Vec<Result<Appended>>> {
        validate(&batch)?;
        let mut admitted = HashMap::new();
        if !batch.is_empty() && self.may_be_alive(node) {
            let (batch, wakeups) = (batch.clone(), self.wakeups.clone());
            let commit = move |mut tx| async move {
                let unlocked = lock_sessions(&mut tx, &batch).await?;
                let (admitted, tenants_listen) = advance_heads(&mut tx, node, &unlocked).await?;
                write(&mut tx, node, &batch, &admitted).await?;
                let written = batch.iter().filter(|append| admitted.contains_key(&append.session));
                let queues = outbox::enqueue(&mut tx, written, tenants_listen).await?;
                let committed = tx.commit().await;
                // After an error too, since the commit may have gone through.
                wakeups.wake(queues);
                committed.map(|()| admitted)
            };
            admitted = self.db.transact(commit).await?;
        }
        let mut results = Vec::with_capacity(batch.len());
        for append in batch.iter() {
            results.push(match admitted.contains_key(&append.session) {
                true => Ok(Appended::Committed),
                false => self.why_left_out(node, append).await,
            });
        }
        Ok(results)
    }

    async fn why_left_out(&self, node: NodeId, append: &Append) -> Result<Appended> {
        let Some(row) = self.row(append.session).await? else { return Ok(Appended::Fenced) };
        if row.head == append.after && row.owner.is_none_or(|owner| owner == node) && self.is_alive(node).await? {
            // It passes the fence, so only a lock can have kept it out.
            return Err(StoreError::with_detail(Class::Busy, "another transaction has locked the session"));
        }
        Ok(if self.committed_before(node, append, &row).await? { Appended::Committed } else { Appended::Fenced })
    }

    async fn committed_before(&self, node: NodeId, append: &Append, row: &SessionRow) -> Result<bool> {
        // Two nodes can write the same text in the same millisecond. Only the one that has the lease may go on.
        if append.records.is_empty() || row.head < append.head() || (append.hold && row.owner != Some(node)) {
            return Ok(false);
        }
        let mut compared = 0;
        while compared < append.records.len() {
            let page = self.read(append.session, append.after + compared as EventId, append.head()).await?;
            if page.is_empty() || page.iter().zip(&append.records[compared..]).any(|((_, body), ours)| body != ours) {
                return Ok(false);
            }
            compared += page.len();
        }
        Ok(true)
    }
}

impl Scope {
    /// Commits one append outside the group commit, in this tenant's share of the writers. It fails as busy, at once,
    /// if another transaction has locked the session.
    pub async fn append(&self, node: NodeId, append: &Append) -> Result<Appended> {
        let db = if append.is_large() { self.db.in_bulk() } else { self.db.clone() };
        Store { db, ..self.store.clone() }.commit_one(node, append).await
    }
}

fn validate(batch: &[Append]) -> Result<()> {
    let mut seen = HashSet::new();
    if !batch.iter().all(|append| seen.insert(append.session)) {
        return Err(StoreError::new(Class::Invalid("a batch names a session twice")));
    }
    if batch.iter().any(|append| append.head() > SessionKey::MAX_EVENT) {
        return Err(StoreError::new(Class::Invalid("the session's journal cannot hold more records")));
    }
    Ok(())
}

/// The sessions that passed the fence, each with the owner and the status that it had.
type Admitted = HashMap<SessionKey, (Option<NodeId>, Status)>;

/// Locks the rows of `sessions` that the batch changes, and leaves out each append whose row is locked already.
async fn lock_sessions<'a>(tx: &mut Transaction, batch: &'a [Append]) -> Result<Vec<&'a Append>> {
    let is_shared = tx.is_shared();
    let needs_lock = |append: &Append| is_shared && (append.options.is_some() || append.format.is_some());
    let keys: Vec<_> = batch.iter().filter(|each| needs_lock(each)).map(|each| [each.session.to_arg()]).collect();
    let sql =
        "SELECT session FROM sessions WHERE session IN (SELECT column1 FROM {rows}) FOR NO KEY UPDATE SKIP LOCKED";
    let locked: Vec<SessionKey> = tx.over(sql, &keys).await?;
    Ok(batch.iter().filter(|each| !needs_lock(each) || locked.contains(&each.session)).collect())
}

/// The fence. It sets no indexed column, because SQLite would rewrite the index even for an unchanged value.
///
/// If the batch announces anything, this also tells whether any tenant has a webhook, so that having none costs no
/// statement.
async fn advance_heads(tx: &mut Transaction, node: NodeId, batch: &[&Append]) -> Result<(Admitted, bool)> {
    let announces = batch.iter().any(|append| !append.announcements.is_empty());
    let tenants_listen = if announces { "EXISTS (SELECT 1 FROM webhooks)" } else { "FALSE" };
    let alive_and_unlocked = if tx.is_shared() {
        &format!(
            "AND v.column5 = ANY (ARRAY (SELECT node FROM nodes WHERE expires_at > {NOW}))
             AND EXISTS (SELECT FROM heads AS free WHERE free.session = v.column1 FOR NO KEY UPDATE SKIP LOCKED)"
        )
    } else {
        ""
    };
    let sql = format!(
        "UPDATE heads SET head = v.column3, last_activity = v.column4 FROM {{rows}}
         WHERE session = v.column1 AND head = v.column2 AND COALESCE(owner, v.column5) = v.column5 {alive_and_unlocked}
         RETURNING session, owner, turn_in_progress, pending_approval, closed, wake_at, {tenants_listen}"
    );
    let rows: Vec<_> = batch
        .iter()
        .map(|each| {
            [each.session.to_arg(), each.after.to_arg(), int(each.head() as i64), each.at.to_arg(), int(node.0)]
        })
        .collect();
    let passed: Vec<(_, bool)> = tx.over(&sql, &rows).await?;
    let tenants_listen = passed.iter().any(|(_, listen)| *listen);
    Ok((passed.into_iter().map(|(admitted, _)| admitted).collect(), tenants_listen))
}

async fn write(tx: &mut Transaction, node: NodeId, batch: &[Append], admitted: &Admitted) -> Result<()> {
    let (mut records, mut states, mut options, mut failures, mut charges) = (vec![], vec![], vec![], vec![], vec![]);
    let mut formats = vec![];
    for append in batch {
        let Some(before) = admitted.get(&append.session) else { continue };
        let (session, owner) = (append.session.to_arg(), append.owner(node));
        let place = append.session.place(append.after);
        records.extend(append.records.iter().zip(1..).map(|(body, nth)| [int(place + nth), body.to_arg()]));
        if *before != (owner, append.status) {
            let Status { turn_in_progress, pending_approval, closed, wake_at } = &append.status;
            let owner = Arg::Int(owner.map(|node| node.0));
            states.push([
                session,
                owner,
                turn_in_progress.to_arg(),
                pending_approval.to_arg(),
                closed.to_arg(),
                wake_at.to_arg(),
            ]);
        }
        options.extend(append.options.iter().map(|json| (session, options::columns(json))));
        formats.extend(append.format.map(|format| [session, int(format.into())]));
        failures.extend(append.failures.iter().map(|(trace_id, event)| [trace_id.to_arg(), session, event.to_arg()]));
        charges.extend(append.charges.iter().zip(0..).map(|(charge, ordinal)| charge.to_row(place, ordinal)));
    }

    let sql = "INSERT INTO records (place, body) SELECT * FROM {rows} WHERE column1 IS NOT NULL";
    tx.over::<(), _>(sql, &records).await?;
    let sql = "UPDATE heads
               SET owner = v.column2, turn_in_progress = v.column3, pending_approval = v.column4, closed = v.column5,
                   wake_at = v.column6
               FROM {rows} WHERE session = v.column1";
    tx.over::<(), _>(sql, &states).await?;
    let options: Vec<_> =
        options.iter().map(|(session, (known, all))| [*session, known.to_arg(), all.to_arg()]).collect();
    let sql = "UPDATE sessions SET options = v.column2, all_options = v.column3 FROM {rows} WHERE session = v.column1";
    tx.over::<(), _>(sql, &options).await?;
    let sql = "UPDATE sessions SET format = v.column2 FROM {rows} WHERE session = v.column1 AND format < v.column2";
    tx.over::<(), _>(sql, &formats).await?;
    let sql = "INSERT INTO failures (trace_id, session, event)
               SELECT * FROM {rows} WHERE column1 IS NOT NULL ON CONFLICT DO NOTHING";
    tx.over::<(), _>(sql, &failures).await?;
    tx.over::<(), _>(ledger::INSERT, &charges).await?;
    signals::appended(tx, node, admitted.keys()).await
}

fn int(value: i64) -> Arg<'static> {
    Arg::Int(Some(value))
}
