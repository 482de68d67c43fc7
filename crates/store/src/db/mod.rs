//! The one place that knows there are two databases. Above it, a query is SQL with `$1`, `$2`… and plain values.

mod connection;
mod copy;
mod lanes;
mod migrations;
mod open;
mod pool;
mod sqlite;
mod transaction;
mod vacuum;
mod value;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use connection::Target;
pub(crate) use lanes::Lane;
use lanes::{Access, Lanes};
pub use open::SQLITE_FILE;
pub(crate) use open::create_private;
use pool::Pool;
pub(crate) use pool::bounded;
use sqlx::postgres::PgConnectOptions;
use tokio::time::{Instant, sleep, timeout};
pub(crate) use transaction::Transaction;
use value::Statement;
pub(crate) use value::{Arg, Columns, FromRow, ToArg, args, from_row};

use crate::error::{Class, Result, StoreError};

/// The most rows that a listing returns, whatever it is asked for.
const MAX_LISTING: usize = 10_000;

/// PostgreSQL ends a transaction whose client is silent for this long, or for less under a short lease.
const MAX_STALL_MS: u64 = 5_000;

/// How long a write keeps trying for a row that another transaction has locked, and its pause between tries.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// The share of what the server does for no one tenant. No tenant's name holds a space.
const SERVER_SHARE: &str = "the server";

/// PostgreSQL's clock, which alone decides when a lease ends.
pub(crate) const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";

pub(crate) fn listing(limit: usize) -> u64 {
    limit.min(MAX_LISTING) as u64
}

/// The database, and the lane that calls through this handle wait in. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Db {
    pub place: Arc<str>,
    lanes: Arc<Lanes>,
    lane: Lane,
    stall_ms: Arc<AtomicU64>,
}

impl Db {
    pub fn in_lane(&self, lane: Lane) -> Self {
        Self { lane, ..self.clone() }
    }

    pub fn in_share(&self, share: &str) -> Self {
        self.in_lane(Lane::Share(share.into()))
    }

    /// The name of the share that calls through this handle wait in.
    pub fn share(&self) -> &str {
        match &self.lane {
            Lane::Share(share) | Lane::Bulk(share) => share,
            _ => SERVER_SHARE,
        }
    }

    /// The same share, for large writes.
    pub fn in_bulk(&self) -> Self {
        match &self.lane {
            Lane::Share(share) => self.in_lane(Lane::Bulk(share.clone())),
            _ => self.clone(),
        }
    }

    pub fn postgres(&self) -> Option<&PgConnectOptions> {
        match self.lanes.writer() {
            Target::Sqlite(_) => None,
            Target::Postgres(options) => Some(options),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    /// Ends a `SELECT` that picks rows to change, so that it passes over those which another transaction has locked.
    pub fn skip_locked(&self) -> &'static str {
        if self.is_shared() { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// Runs a query that changes nothing.
    pub async fn all<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let query = Statement::new(sql, args);
        let read = |readers: Arc<Pool>| async move { Ok(readers.start(&query.sql, &query.args()).await?.1) };
        self.lanes.run(&self.lane, Access::Read, read).await
    }

    pub async fn optional<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.pop())
    }

    pub async fn one<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<T> {
        self.optional(sql, args).await?.ok_or(StoreError::new(Class::Damaged))
    }

    /// Runs one statement in a transaction of its own, and gives what it returns.
    pub async fn write<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let statement = Arc::new(Statement::new(sql, args));
        self.transact(|mut tx| async move {
            let rows = tx.all(&statement.sql, &statement.args()).await?;
            tx.commit().await.map(|()| rows)
        })
        .await
    }

    /// Runs one statement about the lease, which must be safe to repeat, in a single exchange: a node that freezes here
    /// holds no lock. After `limit` its connection is given up, so that the next call gets a new one.
    pub async fn beat<T: FromRow>(&self, sql: &str, args: &[Arg<'_>], limit: Duration) -> Result<Vec<T>> {
        let statement = Statement::new(sql, args);
        let beat = move |lease: Arc<Pool>| async move {
            let answer = timeout(limit, lease.start(&statement.sql, &statement.args())).await;
            Ok(answer.unwrap_or(Err(StoreError::new(Class::Timeout)))?.1)
        };
        self.lanes.run(&Lane::Lease, Access::Write, beat).await
    }

    /// Gives `work` a write transaction, which it must commit. It must make no other call to the database.
    ///
    /// If it meets a locked row on PostgreSQL, it is rolled back, waits without a connection, and runs again.
    pub async fn transact<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: impl FnOnce(Transaction) -> F + Clone + Send + 'static,
    ) -> Result<T> {
        let (stall_ms, began) = (self.stall_ms.load(Relaxed), Instant::now());
        loop {
            let work = work.clone();
            let transact = move |writers| async move { work(Transaction::begin(&writers, stall_ms).await?).await };
            match self.lanes.run(&self.lane, Access::Write, transact).await {
                Err(error) if error.is_lock_timeout() && self.may_wait_for_locks(began) => sleep(LOCK_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    /// The group commit never waits: its caller sends each append again alone.
    fn may_wait_for_locks(&self, began: Instant) -> bool {
        !matches!(self.lane, Lane::Commit) && began.elapsed() < LOCK_PATIENCE
    }

    /// A transaction that stays open for as long as its caller likes, outside every share. On SQLite it blocks its
    /// caller's thread. A server must not use it.
    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.lanes.connections(&self.lane, Access::Write), self.stall_ms.load(Relaxed)).await
    }

    /// Bounds how long this node keeps its locks if it freezes inside a transaction.
    pub fn limit_stalls(&self, limit: Duration) {
        self.stall_ms.store(limit.as_millis().clamp(1, MAX_STALL_MS.into()) as u64, Relaxed);
    }

    pub async fn close(&self) {
        self.lanes.close().await;
    }
}
