//! The one place that knows there are two databases. Above it, a query is SQL with `$1`, `$2`… and plain values.

/// Compiles `$body` once for each database's variant of an enum.
macro_rules! either {
    ($enum:ident, $value:expr, $inner:pat => $body:expr) => {
        match $value {
            $enum::Sqlite($inner) => $body,
            $enum::Postgres($inner) => $body,
        }
    };
}

mod connection;
mod open;
mod pool;
mod transaction;
mod value;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use connection::Target;
pub(crate) use open::SQLITE_FILE;
use pool::Pool;
pub(crate) use pool::bounded;
use sqlx::postgres::PgConnectOptions;
use tokio::time::timeout;
pub(crate) use transaction::Transaction;
pub(crate) use value::{Arg, Columns, FromRow, ToArg, args, from_row};

use crate::error::{Class, Result, StoreError};

/// The most rows that a listing returns, whatever it is asked for.
const MAX_LISTING: usize = 10_000;

/// PostgreSQL ends a transaction whose client is silent for this long, or for less under a short lease.
const MAX_STALL_MS: u64 = 5_000;

const VACUUM_TIMEOUT: Duration = Duration::from_secs(3600);

/// PostgreSQL's clock, which alone decides when a lease ends.
pub(crate) const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";

pub(crate) fn listing(limit: usize) -> u64 {
    limit.min(MAX_LISTING) as u64
}

pub(crate) struct Db {
    pub place: String,
    writers: Arc<Pool>,
    readers: Arc<Pool>,
    /// Kept for renewing the lease, which must never queue behind other work.
    heartbeat: Arc<Pool>,
    stall_ms: AtomicU64,
}

impl Db {
    pub fn postgres(&self) -> Option<&PgConnectOptions> {
        match &self.writers.target {
            Target::Sqlite(_) => None,
            Target::Postgres(options) => Some(options),
        }
    }

    pub fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    /// Runs a query that changes nothing.
    pub async fn all<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        Ok(self.readers.start(sql, args).await?.1)
    }

    pub async fn optional<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.pop())
    }

    pub async fn one<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<T> {
        self.optional(sql, args).await?.ok_or(StoreError::new(Class::Damaged))
    }

    /// Runs one statement in a transaction of its own, and gives what it returns.
    pub async fn write<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let mut transaction = self.begin().await?;
        let rows = transaction.all(sql, args).await?;
        transaction.commit().await?;
        Ok(rows)
    }

    /// Runs one statement that is safe to repeat, in a single exchange: a node that freezes here holds no lock.
    pub async fn beat<T: FromRow>(&self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        Ok(self.heartbeat.start(sql, args).await?.1)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        let begin = if self.is_shared() {
            &format!("BEGIN; SET LOCAL idle_in_transaction_session_timeout = {}", self.stall_ms.load(Relaxed))
        } else {
            "BEGIN IMMEDIATE"
        };
        let (connection, _) = self.writers.start::<()>(begin, &[]).await?;
        Ok(Transaction::new(connection, self.is_shared()))
    }

    /// Bounds how long this node keeps its locks if it freezes inside a transaction.
    pub fn limit_stalls(&self, limit: Duration) {
        self.stall_ms.store(limit.as_millis().clamp(1, MAX_STALL_MS.into()) as u64, Relaxed);
    }

    /// Empties SQLite's write-ahead log, which still holds old copies of deleted rows.
    pub async fn scrub(&self) -> Result<()> {
        if self.is_shared() {
            return Ok(());
        }
        let (_, blocked) = self.writers.start::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await?;
        if blocked == [false] { Ok(()) } else { Err(StoreError::new(Class::Busy)) }
    }

    /// On a connection of its own, with no statement deadline, and with the copy made on disk and not in memory.
    pub async fn vacuum(&self) -> Result<()> {
        if !self.is_shared() {
            let mut connection = bounded(self.writers.target.connect()).await?;
            let rebuilt = timeout(VACUUM_TIMEOUT, connection.run("PRAGMA temp_store = FILE; VACUUM", &[])).await;
            rebuilt.map_err(|_| StoreError::new(Class::Timeout))?.map_err(StoreError::classify)?;
            connection.close().await;
        }
        self.scrub().await
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.close(), self.heartbeat.close());
        // Last, so that it folds SQLite's log into the file.
        self.writers.close().await;
    }
}
