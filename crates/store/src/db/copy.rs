//! Copies every table between PostgreSQL and a SQLite file of the same schema version, in either direction.

use super::{Arg, Db, Transaction, args, migrations::MIGRATIONS_TABLE};
use crate::{
    error::{Class, Result, StoreError},
    journal,
};

/// Tables about running nodes, about the database itself, or filled by triggers.
const NOT_COPIED: [&str; 5] = [MIGRATIONS_TABLE, "nodes", "requests", "database_identity", "token_totals"];
/// The indexes of sessions. Triggers fill them afresh, or list the sessions for a node to index.
const INDEXES: [&str; 4] = ["unindexed_sessions", "session_titles", "session_terms", "session_activity"];

/// A session's options can be large, so a page is short. Journals are paged by their bytes.
const PAGE_ROWS: usize = 64;

/// SQLite commits this often, which bounds its log. PostgreSQL takes all or nothing.
const PAGES_PER_SQLITE_COMMIT: usize = 64;

/// From this version on, PostgreSQL numbers sessions by a sequence, which its counter lags behind.
const FIRST_WITH_SEQUENCES: u64 = 5;

/// Each value as text.
type Row = Vec<Option<String>>;

struct Table {
    name: String,
    /// Each with its type on SQLite. The first is never NULL.
    columns: Vec<(String, String)>,
}

impl Db {
    /// How many migrations the database has had.
    pub async fn version(&self) -> Result<usize> {
        Ok(self.one::<u64>(&format!("SELECT COUNT(*) FROM {MIGRATIONS_TABLE}"), &[]).await? as usize)
    }

    /// Fills the empty database `to` with these rows, as they are at one moment.
    pub async fn copy_tables(&self, to: &Db) -> Result<()> {
        let tables = if self.is_shared() { to.tables().await? } else { self.tables().await? };
        let (mut source, mut target, mut pages) = (self.begin_long().await?, to.begin_long().await?, 0);
        if source.is_shared() {
            source.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", &[]).await?;
        }
        let version: u64 = source.one(&format!("SELECT COUNT(*) FROM {MIGRATIONS_TABLE}"), &[]).await?;
        if version as usize != to.version().await? {
            return Err(StoreError::new(Class::Invalid("the database was upgraded during the copy")));
        }
        target.execute("DELETE FROM counters", &[]).await?;
        for table in tables {
            let mut position = None;
            while let rows @ [_, ..] = table.next_page(&mut source, &mut position).await?.as_slice() {
                table.insert(&mut target, rows).await?;
                pages += 1;
                if !target.is_shared() && pages % PAGES_PER_SQLITE_COMMIT == 0 {
                    target.commit().await?;
                    target = to.begin_long().await?;
                }
            }
        }
        if source.is_shared() && version >= FIRST_WITH_SEQUENCES {
            let last: i64 = source.one("SELECT last_value FROM last_session", &[]).await?;
            target.execute("UPDATE counters SET value = $1 WHERE name = 'last_session'", &args![last]).await?;
        }
        target.commit().await
    }

    async fn begin_long(&self) -> Result<Transaction> {
        let mut tx = self.begin().await?;
        if tx.is_shared() {
            tx.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'; SET LOCAL lock_timeout = 0", &[])
                .await?;
        }
        Ok(tx)
    }

    /// SQLite's tables in the order in which they were made, so each comes after those that it refers to.
    async fn tables(&self) -> Result<Vec<Table>> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid";
        let mut tables = Vec::new();
        for name in self.all::<String>(sql, &[]).await? {
            if !NOT_COPIED.contains(&name.as_str()) && !INDEXES.contains(&name.as_str()) {
                let columns =
                    self.all("SELECT name, type FROM pragma_table_info($1) ORDER BY cid", &args![name]).await?;
                tables.push(Table { name: quote(&name), columns });
            }
        }
        Ok(tables)
    }
}

impl Table {
    /// The rows after `position`, which starts as `None` and is moved on. Empty at the end.
    async fn next_page(&self, source: &mut Transaction, position: &mut Option<i64>) -> Result<Vec<Row>> {
        let (name, after) = (&self.name, position.unwrap_or(i64::MIN));
        let texts = self.list(|column| format!("CAST({column} AS TEXT)"));
        let page: Vec<(i64, Row)> = if *name == quote("records") {
            let sql = format!("SELECT place, {texts} FROM records WHERE {} ORDER BY 1", journal::first_page());
            source.all(&sql, &args![after, i64::MAX]).await?
        } else if source.is_shared() {
            if position.is_none() {
                let sql = format!("DECLARE {name} CURSOR FOR SELECT CAST(0 AS BIGINT), {texts} FROM {name}");
                source.execute(&sql, &[]).await?;
            }
            source.all(&format!("FETCH {PAGE_ROWS} FROM {name}"), &[]).await?
        } else {
            let sql = format!("SELECT rowid, {texts} FROM {name} WHERE rowid > $1 ORDER BY 1 LIMIT {PAGE_ROWS}");
            source.all(&sql, &args![after]).await?
        };
        *position = page.last().map(|(last, _)| *last);
        Ok(page.into_iter().map(|(_, row)| row).collect())
    }

    async fn insert(&self, target: &mut Transaction, rows: &[Row]) -> Result<()> {
        let values = rows.iter().flat_map(|row| row.iter().zip(&self.columns));
        let values: Vec<_> = values.map(|(text, (_, kind))| typed(text.as_deref(), kind)).collect::<Result<_>>()?;
        let (name, columns) = (&self.name, self.list(|column| column));
        let sql = format!("INSERT INTO {name} ({columns}) SELECT * FROM {{rows}} WHERE column1 IS NOT NULL");
        target.over_flat::<()>(&sql, &values, self.columns.len()).await.map(drop)
    }

    fn list(&self, spell: impl Fn(String) -> String) -> String {
        self.columns.iter().map(|(name, _)| spell(quote(name))).collect::<Vec<_>>().join(", ")
    }
}

/// Names come from a backup's own schema.
fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn typed<'a>(text: Option<&'a str>, kind: &str) -> Result<Arg<'a>> {
    let number = |text: &str| text.parse().ok().ok_or(StoreError::with_detail(Class::Damaged, "a number is not one"));
    Ok(match kind {
        "TEXT" => Arg::Text(text),
        "BOOLEAN" => Arg::Bool(text.map(|text| matches!(text, "1" | "true"))),
        _ => Arg::Int(text.map(number).transpose()?),
    })
}
