//! A connection to either database, and the settings that it is opened with.

use std::{path::Path, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Executor, PgConnection, SqliteConnection,
    postgres::PgConnectOptions,
    sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::value::{Arg, Row, escape};
use crate::spare;

/// How long a statement waits for a lock that another connection holds.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a statement, or the making of a connection, may take. This is also what notices a silent peer.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// The writer's page cache holds the last page of each streaming session. Readers lean on the system's cache.
const WRITER_CACHE_KIB: u32 = 3072;
const READER_CACHE_KIB: u32 = 256;

/// Each commit rewrites a page for each streaming session, so pages are small, and many commits share a checkpoint.
const PAGE_BYTES: u32 = 1024;
const CHECKPOINT_PAGES: u64 = 12_000;
/// A write-ahead log that a burst has swollen is cut back to this.
const WAL_LIMIT_BYTES: u32 = 16 << 20;

/// Every query here is written for an index. Left to choose, PostgreSQL scans a table while it is small, and keeps that
/// plan in a prepared statement as the table grows.
const FOLLOW_INDEXES: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET jit = off";

/// Where connections go.
#[derive(Clone)]
pub enum Target {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
}

impl Target {
    pub fn sqlite_writer(file: &Path) -> Self {
        // On a full disk the spare room must cover a checkpoint, so a very small disk gets a shorter log.
        let spare_pages = file.parent().map_or(0, spare::size_for) / u64::from(PAGE_BYTES);
        let checkpoint_pages = CHECKPOINT_PAGES.min(spare_pages * 3 / 8).max(1);
        Self::Sqlite(
            sqlite(file, WRITER_CACHE_KIB)
                .page_size(PAGE_BYTES)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                // On macOS, a plain fsync leaves the data in the drive's cache. Linux ignores this.
                .pragma("fullfsync", "ON")
                .pragma("secure_delete", "ON")
                .pragma("wal_autocheckpoint", checkpoint_pages.to_string())
                .pragma("journal_size_limit", WAL_LIMIT_BYTES.to_string()),
        )
    }

    /// The same target, set to make an empty SQLite file one that can shrink. On any other file that would wait for writers.
    pub fn for_first_use(&self) -> Self {
        match self {
            Self::Sqlite(options) if options.get_filename().metadata().is_ok_and(|file| file.len() == 0) => {
                Self::Sqlite(options.clone().auto_vacuum(SqliteAutoVacuum::Incremental))
            }
            _ => self.clone(),
        }
    }

    pub fn sqlite_reader(file: &Path) -> Self {
        Self::Sqlite(sqlite(file, READER_CACHE_KIB).pragma("query_only", "ON"))
    }

    pub fn postgres(url: &str) -> Option<Self> {
        let (scheme, _) = url.split_once("://")?;
        let options: PgConnectOptions = url.parse().ok().filter(|_| matches!(scheme, "postgres" | "postgresql"))?;
        let name = options.get_application_name().unwrap_or("candor").to_owned();
        Some(Self::Postgres(options.application_name(&name).disable_statement_logging()))
    }

    /// SQLite's file.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(options) => Some(options.get_filename()),
            Self::Postgres(_) => None,
        }
    }

    pub async fn connect(&self) -> sqlx::Result<Connection> {
        match self {
            Self::Sqlite(options) => options.connect().await.map(Connection::Sqlite),
            Self::Postgres(options) => {
                let mut connection = Connection::Postgres(options.connect().await?);
                let settings = format!(
                    "SET lock_timeout = {}; SET statement_timeout = {}; {FOLLOW_INDEXES};
                     SET default_transaction_isolation = 'read committed';
                     SELECT set_config('synchronous_commit', 'on', FALSE)
                     WHERE current_setting('synchronous_commit') = 'off'",
                    BUSY_TIMEOUT.as_millis(),
                    STATEMENT_TIMEOUT.as_millis(),
                );
                connection.run(&settings, &[]).await?;
                Ok(connection)
            }
        }
    }
}

fn sqlite(file: &Path, cache_kib: u32) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(file)
        .busy_timeout(BUSY_TIMEOUT)
        .pragma("cache_size", format!("-{cache_kib}"))
        // Otherwise a statement's undo log would put records in the system's temporary folder.
        .pragma("temp_store", "MEMORY")
        .row_buffer_size(1024)
        .disable_statement_logging()
}

pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Connection {
    /// Runs `sql`, which is always made of this crate's own constants. Without arguments it may be several statements.
    pub(super) async fn run(&mut self, sql: &str, args: &[Arg<'_>]) -> sqlx::Result<Vec<Row>> {
        let sql = AssertSqlSafe(sql);
        if let (Self::Postgres(connection), []) = (&mut *self, args) {
            return Ok(connection.fetch_all(sql).await?.into_iter().map(Row::from).collect());
        }
        either!(Self, self, connection => {
            let query = args.iter().fold(sqlx::query(sql), |query, arg| match *arg {
                Arg::Int(value) => query.bind(value),
                Arg::Bool(value) => query.bind(value),
                Arg::Text(value) => query.bind(value.map(escape)),
            });
            Ok(query.fetch_all(connection).await?.into_iter().map(Row::from).collect())
        })
    }

    pub async fn close(self) {
        // A farewell that fails changes nothing: the connection is dropped either way.
        let _ = tokio::time::timeout(BUSY_TIMEOUT * 2, async { either!(Self, self, raw => raw.close().await) }).await;
    }
}

impl From<sqlx::sqlite::SqliteRow> for Row {
    fn from(row: sqlx::sqlite::SqliteRow) -> Self {
        Self::Sqlite(row)
    }
}

impl From<sqlx::postgres::PgRow> for Row {
    fn from(row: sqlx::postgres::PgRow) -> Self {
        Self::Postgres(row)
    }
}
