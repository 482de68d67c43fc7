//! A way into the server's database, to hold locks there and to look at rows.

use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use super::{Rig, block_on};

/// Another program's connection to the server's database.
pub enum Outsider {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Outsider {
    pub fn of(rig: &Rig) -> Self {
        match &rig.database_url {
            Some(url) => Self::Postgres(block_on(PgConnection::connect(url)).unwrap()),
            None => {
                let file = rig.data_dir.join("candor.db");
                Self::Sqlite(block_on(SqliteConnection::connect(file.to_str().unwrap())).unwrap())
            }
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Sqlite(connection) => drop(block_on(statements.execute(connection)).unwrap()),
            Self::Postgres(connection) => drop(block_on(statements.execute(connection)).unwrap()),
        }
    }

    /// `rows` is what follows `FROM`.
    #[track_caller]
    pub fn count(&mut self, rows: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}"));
        match self {
            Self::Sqlite(connection) => block_on(sqlx::query_scalar(sql).fetch_one(connection)).unwrap(),
            Self::Postgres(connection) => block_on(sqlx::query_scalar(sql).fetch_one(connection)).unwrap(),
        }
    }
}
