//! A connection to either database, and the settings that one to PostgreSQL is opened with.

use std::{path::Path, time::Duration};

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::time::{error::Elapsed, timeout};

use super::{
    sqlite,
    value::{Arg, Row, escape},
};
use crate::error::DriverError;

/// How long a statement waits for a lock that another connection holds.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a statement, or the making of a connection, may take. This is also what notices a silent peer.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Every query here is written for an index. Left to choose, PostgreSQL scans a table while it is small, and keeps that
/// plan in a prepared statement as the table grows.
const FOLLOW_INDEXES: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
    SET enable_mergejoin = off; SET jit = off";

/// Where connections go.
#[derive(Clone)]
pub enum Target {
    Sqlite(sqlite::Options),
    Postgres(Box<PgConnectOptions>),
}

impl Target {
    pub fn postgres(url: &str) -> Option<Self> {
        let (scheme, _) = url.split_once("://")?;
        let options: PgConnectOptions = url.parse().ok().filter(|_| matches!(scheme, "postgres" | "postgresql"))?;
        let name = options.get_application_name().unwrap_or("candor").to_owned();
        Some(Self::Postgres(options.application_name(&name).disable_statement_logging().into()))
    }

    /// SQLite's file.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(options) => Some(&options.file),
            Self::Postgres(_) => None,
        }
    }

    /// Runs a whole call to this database. SQLite's statements block and cannot be given up, so there the call gets a
    /// thread, and a disk that hangs is noticed after `sqlite_limit`. PostgreSQL's statements have their own deadlines.
    pub async fn drive<T: Send + 'static>(
        &self,
        call: BoxFuture<'static, T>,
        sqlite_limit: Duration,
    ) -> Result<T, Elapsed> {
        match self {
            Self::Sqlite(_) => timeout(sqlite_limit, sqlite::on_thread(call)).await,
            Self::Postgres(_) => Ok(call.await),
        }
    }

    pub async fn connect(&self) -> Result<Connection, DriverError> {
        match self {
            Self::Sqlite(options) => Ok(Connection::Sqlite(options.connect()?)),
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

pub enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(PgConnection),
}

impl Connection {
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Runs `sql`, which is always made of this crate's own constants. Without arguments it may be several statements.
    pub(super) async fn run(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<Row>, DriverError> {
        match self {
            Self::Sqlite(connection) => Ok(sqlite::run(connection, sql, args)?),
            // Boxed, or the driver's large future would be part of every caller's.
            Self::Postgres(connection) => Ok(Box::pin(run_on_postgres(connection, sql, args)).await?),
        }
    }

    pub async fn close(self) {
        // A farewell that fails changes nothing: the connection is dropped either way.
        let close = async {
            match self {
                Self::Sqlite(connection) => candor_share::blocking(|| drop(connection)).await,
                Self::Postgres(connection) => drop(connection.close().await),
            }
        };
        let _ = timeout(BUSY_TIMEOUT * 2, close).await;
    }
}

async fn run_on_postgres(connection: &mut PgConnection, sql: &str, args: &[Arg<'_>]) -> sqlx::Result<Vec<Row>> {
    let sql = AssertSqlSafe(sql);
    let rows = if args.is_empty() {
        connection.fetch_all(sql).await?
    } else {
        let query = args.iter().fold(sqlx::query(sql), |query, arg| match *arg {
            Arg::Int(value) => query.bind(value),
            Arg::Bool(value) => query.bind(value),
            Arg::Text(value) => query.bind(value.map(escape)),
        });
        query.fetch_all(connection).await?
    };
    Ok(rows.into_iter().map(Row::Postgres).collect())
}
