//! SQLite's connections. Their statements block, so a whole call to the database runs on a blocking thread.
//!
//! sqlx's driver changes threads for each statement and each row, which costs a commit more than SQLite's own work.

use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use rusqlite::{Connection, OpenFlags, Result, config::DbConfig, types::Value};

use super::{
    connection::BUSY_TIMEOUT,
    value::{Arg, Row, escape},
};
use crate::spare;

/// The writer's page cache holds the last page of each streaming session. Readers lean on the system's cache.
const WRITER_CACHE_KIB: u32 = 3072;
const READER_CACHE_KIB: u32 = 256;

/// Each commit rewrites a page for each streaming session, so pages are small, and many commits share a checkpoint.
const PAGE_BYTES: u64 = 1024;
const CHECKPOINT_PAGES: u64 = 12_000;
/// A write-ahead log that a burst has swollen is cut back to this.
const WAL_LIMIT_BYTES: u32 = 16 << 20;

const PREPARED_STATEMENTS: usize = 100;

/// A database file, which must exist, and what a connection to it is for.
#[derive(Clone)]
pub struct Options {
    pub file: PathBuf,
    is_writer: bool,
}

impl Options {
    pub fn writer(file: PathBuf) -> Self {
        Self { file, is_writer: true }
    }

    pub fn reader(&self) -> Self {
        Self { is_writer: false, ..self.clone() }
    }

    pub fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
        // Otherwise a statement with a `LIMIT`, or on a partly indexed column, is compiled again for each new argument.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        // With temporary files, a statement's undo log would put records in the system's temporary folder.
        connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY")?;
        connection.execute_batch(&match self.is_writer {
            true => writer_settings(&self.file),
            false => format!("PRAGMA query_only = ON; PRAGMA cache_size = -{READER_CACHE_KIB}"),
        })?;
        Ok(connection)
    }
}

fn writer_settings(file: &Path) -> String {
    // Only an empty file can be made one that shrinks. On any other, asking would wait for writers.
    let is_empty = file.metadata().is_ok_and(|file| file.len() == 0);
    let shrinks = if is_empty { "PRAGMA auto_vacuum = INCREMENTAL;" } else { "" };
    // On a full disk the spare room must cover a checkpoint, so a very small disk gets a shorter log.
    let spare_pages = file.parent().map_or(0, spare::size_for) / PAGE_BYTES;
    let checkpoint_pages = CHECKPOINT_PAGES.min(spare_pages * 3 / 8).max(1);
    // `fullfsync` is for macOS, where a plain sync leaves the data in the drive's cache.
    format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA secure_delete = ON; {shrinks} PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -{WRITER_CACHE_KIB};
         PRAGMA wal_autocheckpoint = {checkpoint_pages}; PRAGMA journal_size_limit = {WAL_LIMIT_BYTES}"
    )
}

/// Runs one statement, or with no arguments several, which then give no rows.
pub fn run(connection: &Connection, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>> {
    if args.is_empty() && sql.contains(';') {
        return connection.execute_batch(sql).map(|()| Vec::new());
    }
    let mut statement = connection.prepare_cached(sql)?;
    for index in 1..=statement.parameter_count() {
        // To SQLite, `$2` is only a name, and gets its index from where it first appears.
        let number = statement.parameter_name(index).and_then(|name| name[1..].parse().ok()).unwrap_or(index);
        match *args.get(number - 1).ok_or(rusqlite::Error::InvalidParameterCount(args.len(), number))? {
            Arg::Int(value) => statement.raw_bind_parameter(index, value),
            Arg::Bool(value) => statement.raw_bind_parameter(index, value),
            Arg::Text(value) => statement.raw_bind_parameter(index, value.map(escape)),
        }?;
    }
    let columns = statement.column_count();
    let values = |row: &rusqlite::Row| (0..columns).map(|column| row.get::<_, Value>(column)).collect::<Result<_>>();
    statement.raw_query().mapped(|row| values(row).map(Row::Sqlite)).collect()
}

/// Runs `call` to its end on a blocking thread, even if the caller leaves.
pub async fn on_thread<T: Send + 'static>(call: BoxFuture<'static, T>) -> T {
    let runtime = tokio::runtime::Handle::current();
    candor_share::blocking(move || runtime.block_on(call)).await
}
