//! The schema's versions, and bringing a database up to one. The table that lists them is in sqlx's format.

use std::time::Instant;

use ring::digest::{SHA384, digest};

use super::{Columns, args, connection::Connection};
use crate::error::{OpenError, Result};

/// A migration's name, with its SQL for SQLite and for PostgreSQL.
macro_rules! migration {
    ($number:literal, $name:literal) => {
        migration!($number, $name, "", "")
    };
    ($number:literal, $name:literal, for each database) => {
        migration!($number, $name, ".sqlite", ".postgres")
    };
    ($number:literal, $name:literal, $($database:literal),+) => {
        ($name, $(include_str!(concat!("../../migrations/", $number, "_", $name, $database, ".sql"))),+)
    };
}

/// In order, from version 1. A released migration never changes.
pub(super) const MIGRATIONS: &[(&str, &str, &str)] = &[
    migration!("0001", "initial"),
    migration!("0002", "waking"),
    migration!("0003", "reservations"),
    migration!("0004", "totals", for each database),
    migration!("0005", "identity", for each database),
    migration!("0006", "placements"),
    migration!("0007", "previews"),
    migration!("0008", "webhooks"),
    migration!("0009", "replies"),
    migration!("0010", "search", for each database),
    migration!("0011", "activity", for each database),
    migration!("0012", "options"),
];
pub(super) const MIGRATIONS_TABLE: &str = "_sqlx_migrations";

/// The lock's number is "candor" in ASCII.
const BEGIN_ALONE_ON_POSTGRES: &str = "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(109270115053426)";

pub(super) struct Migration {
    version: i64,
    name: &'static str,
    sql: String,
    /// The SHA-384 of `sql`, in hex.
    checksum: String,
}

/// Applies those of `known` that are pending. The inner error is for a schema that is not this Candor's to change.
///
/// It is one transaction under one lock, so that nodes which start together neither collide nor see half a schema.
pub(super) async fn migrate(connection: &mut Connection, known: &[Migration]) -> Result<Result<(), OpenError>> {
    let (begin, time, bytes, unhex) = match connection.is_shared() {
        true => (BEGIN_ALONE_ON_POSTGRES, "TIMESTAMPTZ", "BYTEA", "decode($3, 'hex')"),
        false => ("BEGIN IMMEDIATE", "TIMESTAMP", "BLOB", "unhex($3)"),
    };
    let create = format!(
        "{begin}; CREATE TABLE IF NOT EXISTS {MIGRATIONS_TABLE} (
             version BIGINT PRIMARY KEY, description TEXT NOT NULL,
             installed_on {time} NOT NULL DEFAULT CURRENT_TIMESTAMP,
             success BOOLEAN NOT NULL, checksum {bytes} NOT NULL, execution_time BIGINT NOT NULL)"
    );
    let insert = format!(
        "INSERT INTO {MIGRATIONS_TABLE} (version, description, success, checksum, execution_time)
         VALUES ($1, $2, TRUE, {unhex}, $4)"
    );
    connection.run(&create, &[]).await?;
    let pending = match pending(known, &applied(connection).await?) {
        Ok(pending) => pending,
        Err(foreign) => return Ok(Err(foreign)),
    };
    for Migration { version, name, sql, checksum } in pending {
        let began = Instant::now();
        connection.run(sql, &[]).await?;
        let nanoseconds = began.elapsed().as_nanos() as u64;
        connection.run(&insert, &args![version, name, checksum, nanoseconds]).await?;
    }
    connection.run("COMMIT", &[]).await?;
    Ok(Ok(()))
}

/// Whether none of `known` is pending. It takes no lock. If the list cannot be read, [`migrate`] will say why.
pub(super) async fn are_applied(connection: &mut Connection, known: &[Migration]) -> Result<bool, OpenError> {
    Ok(pending(known, &applied(connection).await.unwrap_or_default())?.is_empty())
}

/// The migrations up to `version`.
pub(super) fn known(is_shared: bool, version: usize) -> Vec<Migration> {
    let build = |(version, &(name, sqlite, postgres)): (i64, &(&'static str, &str, &str))| {
        // Only this spelling makes a column SQLite's rowid, and on PostgreSQL it would mean 32 bits.
        let sql = if is_shared { postgres.into() } else { sqlite.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY") };
        Migration { version, name, checksum: hex::encode(digest(&SHA384, sql.as_bytes())), sql }
    };
    (1..).zip(MIGRATIONS).take(version).map(build).collect()
}

/// Each version with its checksum.
async fn applied(connection: &mut Connection) -> Result<Vec<(i64, String)>> {
    let checksum = if connection.is_shared() { "encode(checksum, 'hex')" } else { "lower(hex(checksum))" };
    let sql = format!("SELECT version, {checksum} FROM {MIGRATIONS_TABLE} ORDER BY version");
    let rows = connection.run(&sql, &[]).await?;
    rows.into_iter().map(|row| Columns::new(row).read()).collect()
}

fn pending<'a>(known: &'a [Migration], applied: &[(i64, String)]) -> Result<&'a [Migration], OpenError> {
    if let Some((_, (odd, _))) = known.iter().zip(applied).find(|(ours, (_, theirs))| ours.checksum != *theirs) {
        return Err(OpenError::ForeignSchema(*odd));
    }
    known.get(applied.len()..).ok_or_else(|| {
        let found = applied.last().map_or(0, |(newest, _)| *newest);
        OpenError::NewerSchema { found, known: known.len() as i64 }
    })
}
