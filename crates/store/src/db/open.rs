//! Reaching the database for the first time, and saying how to mend it if that fails.

use std::{
    fs::OpenOptions,
    io::ErrorKind,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::{
    Db, Lane, Lanes, MAX_STALL_MS, SERVER_SHARE,
    connection::{Connection, STATEMENT_TIMEOUT, Target},
    migrations::{self, MIGRATIONS},
    sqlite,
};
use crate::error::{Class, DriverError, OpenError, StoreError};

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// How long to keep trying while another process sets up the same SQLite file.
const SETUP_PATIENCE: Duration = Duration::from_secs(10);

/// PostgreSQL's SQLSTATE for a deadlock.
const DEADLOCK: &str = "40P01";

/// The name of the database in a data folder, and in a backup.
pub const SQLITE_FILE: &str = "candor.db";

enum Fault {
    Network(std::io::Error),
    Tls(sqlx::error::BoxDynError),
    Statement(StoreError),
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
        Self::reach(writer, |target| async move { connect(&target).await }).await
    }

    /// Brings the schema up to `version`, and no further.
    pub async fn open_at_version(data_dir: &Path, url: Option<&str>, version: usize) -> Result<Self, OpenError> {
        if version > MIGRATIONS.len() {
            return Err(OpenError::NewerSchema { found: version as i64, known: MIGRATIONS.len() as i64 });
        }
        let writer = target(data_dir, url)?;
        writer.file().map_or(Ok(()), create_private)?;
        Self::reach(writer, |target| prepare_patiently(target, version)).await
    }

    /// `open` makes the first connection.
    async fn reach<F>(writer: Target, open: impl FnOnce(Target) -> F) -> Result<Self, OpenError>
    where
        F: Future<Output = Result<Connection, Fault>> + Send + 'static,
    {
        let opened = writer.drive(open(writer.clone()).boxed(), MIGRATION_TIMEOUT).await;
        let connection = opened.unwrap_or(Err(Fault::Silence)).map_err(|fault| explain(&writer, fault))?;
        Ok(Self {
            place: place(&writer).into(),
            lanes: Lanes::new(writer, Some(connection)).into(),
            lane: Lane::Share(SERVER_SHARE.into()),
            stall_ms: Arc::new(MAX_STALL_MS.into()),
        })
    }
}

fn target(data_dir: &Path, url: Option<&str>) -> Result<Target, OpenError> {
    match url {
        Some(url) => Target::postgres(url).ok_or(OpenError::BadUrl),
        None => Ok(Target::Sqlite(sqlite::Options::writer(data_dir.join(SQLITE_FILE)))),
    }
}

/// SQLite would let everyone read a file that it made. Its log takes the mode of this one.
pub(crate) fn create_private(file: &Path) -> Result<(), OpenError> {
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(file) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(OpenError::DataDir { path: file.into(), cause }),
        _ => Ok(()),
    }
}

async fn prepare_patiently(target: Target, version: usize) -> Result<Connection, Fault> {
    let began = Instant::now();
    loop {
        match prepare(&target, version).await {
            Err(Fault::Statement(error))
                if target.file().is_some() && error.is_busy() && began.elapsed() < SETUP_PATIENCE =>
            {
                sleep(Duration::from_millis(10)).await;
            }
            // A migration locks several tables, which a running node may write in another order.
            Err(Fault::Statement(error))
                if error.sql_state() == Some(DEADLOCK) && began.elapsed() < MIGRATION_TIMEOUT => {}
            outcome => return outcome,
        }
    }
}

async fn prepare(target: &Target, version: usize) -> Result<Connection, Fault> {
    let mut connection = connect(target).await?;
    let known = migrations::known(connection.is_shared(), version);
    if !within(STATEMENT_TIMEOUT, migrations::are_applied(&mut connection, &known)).await?.map_err(Fault::Schema)? {
        if connection.is_shared()
            && !within(STATEMENT_TIMEOUT, holds_unicode(&mut connection)).await?.map_err(Fault::Statement)?
        {
            return Err(Fault::Encoding);
        }
        let migrated = within(MIGRATION_TIMEOUT, migrations::migrate(&mut connection, &known)).await?;
        migrated.map_err(Fault::Statement)?.map_err(Fault::Schema)?;
    }
    Ok(connection)
}

async fn connect(target: &Target) -> Result<Connection, Fault> {
    within(STATEMENT_TIMEOUT, target.connect()).await?.map_err(|error| match error {
        DriverError::Postgres(sqlx::Error::Io(error)) => Fault::Network(error),
        DriverError::Postgres(sqlx::Error::Tls(error)) => Fault::Tls(error),
        error => Fault::Statement(error.into()),
    })
}

async fn holds_unicode(postgres: &mut Connection) -> Result<bool, StoreError> {
    let sql = "SELECT WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
    Ok(!postgres.run(sql, &[]).await?.is_empty())
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
    timeout(limit, work).await.map_err(|_elapsed| Fault::Silence)
}

fn place(target: &Target) -> String {
    match target {
        Target::Sqlite(options) => options.file.display().to_string(),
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
        Fault::Network(error) => (error.to_string(), usual_fix),
        Fault::Tls(error) => (error.to_string(), "Check sslmode and sslrootcert in database_url."),
        Fault::Statement(error) => {
            let fix = match (error.sql_state().unwrap_or_default(), error.class) {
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
