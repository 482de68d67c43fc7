//! Reaching the database for the first time, and bringing its schema up to date.

use std::{
    fs::OpenOptions,
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use sqlx::{
    AssertSqlSafe, Connection as _, SqlSafeStr,
    migrate::{AppliedMigration, Migrate, MigrateError, Migration, MigrationType},
};
use tokio::time::{sleep, timeout};

use super::{
    Db, Lane, Lanes, MAX_STALL_MS, SERVER_SHARE,
    connection::{Connection, STATEMENT_TIMEOUT, Target},
};
use crate::error::{Class, OpenError, StoreError};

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
const MIGRATIONS: &[(&str, &str, &str)] = &[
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
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// How long to keep trying while another process sets up the same SQLite file.
const SETUP_PATIENCE: Duration = Duration::from_secs(10);

/// The name of the database in a data folder, and in a backup.
pub const SQLITE_FILE: &str = "candor.db";

/// The lock's number is "candor" in ASCII.
const BEGIN_ALONE_ON_POSTGRES: &str = "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL client_min_messages = warning;
    SELECT pg_advisory_xact_lock(109270115053426)";

enum Fault {
    Driver(sqlx::Error),
    Silence,
    Encoding,
    Schema(OpenError),
}

impl Db {
    pub async fn open(data_dir: &Path, url: Option<&str>) -> Result<Self, OpenError> {
        Self::open_at_version(data_dir, url, MIGRATIONS.len()).await
    }

    /// The database with its schema left as it is, whatever its version.
    pub async fn unmigrated(data_dir: &Path, url: Option<&str>) -> Result<Self, OpenError> {
        let writer = target(data_dir, url)?;
        if let Some(file) = writer.file().filter(|file| matches!(file.try_exists(), Ok(false))) {
            return Err(OpenError::Missing(file.into()));
        }
        let connection = within(STATEMENT_TIMEOUT, async { writer.connect().await.map_err(Fault::Driver) }).await;
        let connection = connection.map_err(|fault| explain(&writer, fault))?;
        Ok(Self::new(writer, Some(connection)))
    }

    /// Brings the schema up to `version`, and no further.
    pub async fn open_at_version(data_dir: &Path, url: Option<&str>, version: usize) -> Result<Self, OpenError> {
        if version > MIGRATIONS.len() {
            return Err(OpenError::NewerSchema { found: version as i64, known: MIGRATIONS.len() as i64 });
        }
        let writer = target(data_dir, url)?;
        writer.file().map_or(Ok(()), create_private)?;
        let began = Instant::now();
        let connection = loop {
            match Box::pin(prepare(&writer.for_first_use(), version)).await {
                Ok(connection) => break connection,
                Err(Fault::Driver(error)) if is_locked(&error) && began.elapsed() < SETUP_PATIENCE => {
                    sleep(Duration::from_millis(10)).await;
                }
                // A migration locks several tables, which a running node may write in another order.
                Err(Fault::Driver(error)) if is_deadlock(&error) && began.elapsed() < MIGRATION_TIMEOUT => {}
                Err(fault) => return Err(explain(&writer, fault)),
            }
        };
        Ok(Self::new(writer, Some(connection)))
    }

    fn new(writer: Target, opened: Option<Connection>) -> Self {
        Self {
            place: place(&writer).into(),
            lanes: Lanes::new(writer, opened).into(),
            lane: Lane::Share(SERVER_SHARE.into()),
            stall_ms: Arc::new(MAX_STALL_MS.into()),
        }
    }
}

fn target(data_dir: &Path, url: Option<&str>) -> Result<Target, OpenError> {
    match url {
        Some(url) => Target::postgres(url).ok_or(OpenError::BadUrl),
        None => Ok(Target::sqlite_writer(&data_dir.join(SQLITE_FILE))),
    }
}

/// SQLite would let everyone read a file that it made. Its log takes the mode of this one.
pub(crate) fn create_private(file: &Path) -> Result<(), OpenError> {
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(file) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(OpenError::DataDir { path: file.into(), cause }),
        _ => Ok(()),
    }
}

fn is_locked(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    matches!(code.as_deref(), Some("5" | "261" | "517")) // SQLITE_BUSY, and its kinds RECOVERY and SNAPSHOT
}

fn is_deadlock(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).as_deref() == Some("40P01")
}

async fn prepare(target: &Target, version: usize) -> Result<Connection, Fault> {
    let mut migrations = migrations(target);
    migrations.truncate(version);
    let (mut connection, applied) = within(STATEMENT_TIMEOUT, async {
        let mut connection = target.connect().await.map_err(Fault::Driver)?;
        let applied = either!(Connection, &mut connection, raw => raw.list_applied_migrations(MIGRATIONS_TABLE).await);
        Ok((connection, applied))
    })
    .await?;
    // The usual start takes no lock. A listing that failed is tried again under the lock, and reported from there.
    if !pending(&migrations, &applied.unwrap_or_default())?.is_empty() {
        within(MIGRATION_TIMEOUT, migrate(&mut connection, &migrations)).await?;
    }
    Ok(connection)
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(limit, work).await.unwrap_or(Err(Fault::Silence))
}

fn migrations(target: &Target) -> Vec<Migration> {
    let build = |(version, &(name, sqlite, postgres)): (i64, &(&'static str, &str, &str))| {
        let sql = match target {
            // Only this spelling makes a column the rowid, and on PostgreSQL it would mean 32 bits.
            Target::Sqlite(_) => sqlite.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY"),
            Target::Postgres(_) => postgres.to_owned(),
        };
        Migration::new(version, name.into(), MigrationType::Simple, AssertSqlSafe(sql).into_sql_str(), false)
    };
    (1..).zip(MIGRATIONS).map(build).collect()
}

fn pending<'a>(known: &'a [Migration], applied: &[AppliedMigration]) -> Result<&'a [Migration], Fault> {
    if let Some((_, odd)) = known.iter().zip(applied).find(|(ours, theirs)| ours.checksum != theirs.checksum) {
        return Err(Fault::Schema(OpenError::ForeignSchema(odd.version)));
    }
    known.get(applied.len()..).ok_or_else(|| {
        let found = applied.last().map_or(0, |newest| newest.version);
        Fault::Schema(OpenError::NewerSchema { found, known: known.len() as i64 })
    })
}

/// One transaction under one lock, so that nodes which start together neither collide nor see half a schema.
async fn migrate(connection: &mut Connection, migrations: &[Migration]) -> Result<(), Fault> {
    let begin = match connection {
        Connection::Sqlite(_) => "BEGIN IMMEDIATE",
        Connection::Postgres(raw) => {
            let encoding = sqlx::query_scalar::<_, String>("SHOW server_encoding").fetch_one(raw).await;
            if !matches!(encoding.map_err(Fault::Driver)?.as_str(), "UTF8" | "SQL_ASCII") {
                return Err(Fault::Encoding);
            }
            BEGIN_ALONE_ON_POSTGRES
        }
    };
    let fault = |error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => Fault::Driver(error),
        other => Fault::Driver(sqlx::Error::Migrate(Box::new(other))),
    };
    either!(Connection, connection, raw => {
        let mut transaction = raw.begin_with(begin).await.map_err(Fault::Driver)?;
        transaction.ensure_migrations_table(MIGRATIONS_TABLE).await.map_err(fault)?;
        let applied = transaction.list_applied_migrations(MIGRATIONS_TABLE).await.map_err(fault)?;
        for migration in pending(migrations, &applied)? {
            transaction.apply(MIGRATIONS_TABLE, migration).await.map_err(fault)?;
        }
        transaction.commit().await.map_err(Fault::Driver)
    })
}

fn place(target: &Target) -> String {
    match target {
        Target::Sqlite(options) => options.get_filename().display().to_string(),
        Target::Postgres(options) => {
            let name = options.get_database().unwrap_or(options.get_username());
            format!("PostgreSQL at {}:{}/{name}", options.get_host(), options.get_port())
        }
    }
}

fn explain(target: &Target, fault: Fault) -> OpenError {
    let usual_fix = match target {
        Target::Sqlite(_) => {
            "Check that this user can write the file and its folder, and that no other program holds it."
        }
        Target::Postgres(_) => {
            "Check that PostgreSQL is running and takes connections, and the host and port in database_url."
        }
    };
    let (cause, fix) = match fault {
        Fault::Schema(error) => return error,
        Fault::Silence => ("it did not answer in time".into(), usual_fix),
        Fault::Encoding => ("the database cannot hold all of Unicode".into(), "Create it with ENCODING 'UTF8'."),
        Fault::Driver(sqlx::Error::Io(error)) => (error.to_string(), usual_fix),
        Fault::Driver(sqlx::Error::Tls(error)) => (error.to_string(), "Check sslmode and sslrootcert in database_url."),
        Fault::Driver(error) => {
            let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default().into_owned();
            let error = StoreError::classify(error);
            let fix = match (code.as_str(), error.class) {
                ("28000" | "28P01", _) => "Check the user and the password in database_url.",
                ("3D000", _) => "Create the database that database_url names, for example with createdb.",
                ("42501" | "3F000", _) => "Make the user in database_url the owner of the database.",
                ("42P07", _) => "Its tables clash with Candor's: give Candor a database of its own.",
                (_, Class::Full) => "Free some space.",
                (_, Class::Damaged) => "Restore it from a backup, or move it away to start afresh.",
                _ => usual_fix,
            };
            (error.to_string(), fix)
        }
    };
    OpenError::Database { place: place(target), cause, fix }
}
