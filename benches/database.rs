//! A new, empty database of either kind. Both make every commit durable.

use std::{any::Any, path::Path, sync::LazyLock, time::Duration};

use anyhow::{Result, ensure};
use candor_store::testing::Postgres;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};

use crate::cpu;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::launch_durable);

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Sqlite, Self::Postgres];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }
}

#[derive(Clone)]
pub struct Database {
    pub engine: Engine,
    pub url: String,
}

impl Database {
    pub async fn new(engine: Engine, data_dir: &Path) -> Result<Self> {
        if engine == Engine::Sqlite {
            return Ok(Self { engine, url: format!("sqlite://{}/candor.db", data_dir.display()) });
        }
        let database = Self { engine, url: POSTGRES.new_database() };
        let syncs = database.number("SELECT count(*) FROM pg_settings WHERE name = 'fsync' AND setting = 'on'").await?;
        ensure!(syncs == 1, "PostgreSQL runs without fsync");
        Ok(database)
    }

    /// Tables and indexes, without the write-ahead log, which is reused.
    pub async fn bytes(&self) -> Result<i64> {
        self.number(match self.engine {
            Engine::Sqlite => "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            Engine::Postgres => "SELECT pg_database_size(current_database())",
        })
        .await
    }

    /// So far, of PostgreSQL's present processes. SQLite's is part of the server's.
    pub async fn cpu(&self) -> Result<Duration> {
        if self.engine == Engine::Sqlite {
            return Ok(Duration::ZERO);
        }
        let sql = "SELECT pid FROM pg_stat_activity WHERE datname IS NULL OR datname = current_database()";
        let pids: Vec<i32> = sqlx::query_scalar(sql).fetch_all(&mut PgConnection::connect(&self.url).await?).await?;
        // The process that answered may be gone by now.
        Ok(pids.into_iter().flat_map(cpu::of).sum())
    }

    pub async fn execute(&self, sql: String) -> Result<()> {
        self.hold(sql).await.map(drop)
    }

    /// Runs `sql` on a connection that stays open, with any transaction that it began, until the result is dropped.
    pub async fn hold(&self, sql: String) -> Result<Box<dyn Any>> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        Ok(match self.engine {
            Engine::Sqlite => {
                let mut connection = SqliteConnection::connect(&self.url).await?;
                sql.execute(&mut connection).await?;
                Box::new(connection)
            }
            Engine::Postgres => {
                let mut connection = PgConnection::connect(&self.url).await?;
                sql.execute(&mut connection).await?;
                Box::new(connection)
            }
        })
    }

    async fn number(&self, sql: &'static str) -> Result<i64> {
        Ok(match self.engine {
            Engine::Sqlite => {
                sqlx::query_scalar(sql).fetch_one(&mut SqliteConnection::connect(&self.url).await?).await?
            }
            Engine::Postgres => sqlx::query_scalar(sql).fetch_one(&mut PgConnection::connect(&self.url).await?).await?,
        })
    }
}
