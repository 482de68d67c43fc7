//! Care of SQLite's files: emptying the log, shrinking, rebuilding. On PostgreSQL these do nothing.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Access, Arg, Db, Target, args, connection::BUSY_TIMEOUT, sqlite, value::Statement};
use crate::error::{Class, DriverError, Result, StoreError};

const REBUILD_TIMEOUT: Duration = Duration::from_secs(3600);

/// Moving these goes through the log, so they must fit in the spare room of a small, full disk.
const SHRINK_PAGES: u32 = 512;

/// Enough to outlast this server's own reads, which are short.
const SCRUB_ATTEMPTS: u32 = 10;
const VACUUM_SCRUB_ATTEMPTS: u32 = 500;
const SCRUB_PAUSE: Duration = Duration::from_millis(10);

impl Db {
    /// Empties the write-ahead log, which still holds old copies of deleted rows. False if a reader needs it yet.
    pub async fn scrub(&self) -> Result<bool> {
        self.scrub_within(SCRUB_ATTEMPTS).await
    }

    async fn scrub_within(&self, attempts: u32) -> Result<bool> {
        for _ in 0..attempts {
            if self.is_shared() || self.truncate_log().await? {
                return Ok(true);
            }
            sleep(SCRUB_PAUSE).await;
        }
        Ok(false)
    }

    /// It never waits for a reader, since it would hold the only writer meanwhile.
    async fn truncate_log(&self) -> Result<bool> {
        let truncate = self.lanes.run(&self.lane, Access::Write, |writers| async move {
            let (mut writer, _) = writers.start::<()>("PRAGMA busy_timeout = 0", &[]).await?;
            let blocked = writer.run::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await;
            writer.run::<()>(&format!("PRAGMA busy_timeout = {}", BUSY_TIMEOUT.as_millis()), &[]).await?;
            Ok(blocked? == [false])
        });
        truncate.await
    }

    /// Gives some unused pages back to the file system, and says whether there were any. A file that version 0.1 made
    /// keeps them until its next vacuum.
    pub async fn shrink(&self) -> Result<bool> {
        let unused =
            "SELECT 1 FROM pragma_freelist_count, pragma_auto_vacuum WHERE freelist_count > 0 AND auto_vacuum = 2";
        let can_shrink = !self.is_shared() && self.optional::<()>(unused, &[]).await?.is_some();
        if can_shrink {
            self.in_bulk().write::<()>(&format!("PRAGMA incremental_vacuum({SHRINK_PAGES})"), &[]).await?;
        }
        Ok(can_shrink)
    }

    pub async fn vacuum(&self) -> Result<()> {
        // The copy is made on disk, and not in memory.
        self.rebuild("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = INCREMENTAL; VACUUM", &[]).await?;
        if self.scrub_within(VACUUM_SCRUB_ATTEMPTS).await? { Ok(()) } else { Err(StoreError::new(Class::Busy)) }
    }

    /// Writes the database, as it is at one moment, to `file`, which must be empty. It holds up no writer.
    pub async fn vacuum_into(&self, file: &str) -> Result<()> {
        self.rebuild("VACUUM INTO $1", &args![file]).await
    }

    /// On a connection of its own, with no statement deadline.
    async fn rebuild(&self, sql: &str, args: &[Arg<'_>]) -> Result<()> {
        let Target::Sqlite(file) = self.lanes.writer().clone() else { return Ok(()) };
        let statement = Statement::new(sql, args);
        let rebuild = move || sqlite::run(&file.connect()?, &statement.sql, &statement.args());
        let rebuilt = timeout(REBUILD_TIMEOUT, candor_share::blocking(rebuild)).await;
        rebuilt.map_err(|_elapsed| StoreError::new(Class::Timeout))?.map_err(DriverError::from)?;
        Ok(())
    }
}
