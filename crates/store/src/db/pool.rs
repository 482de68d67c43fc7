//! Connections, opened when first needed and kept for the next call.
//!
//! sqlx's pool pings each connection that comes back, with no deadline: a round trip on every append, and a slot lost
//! whenever a peer goes silent. This one never pings. It keeps a connection only if its last statement was answered.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use candor_share::lock;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    connection::{Connection, STATEMENT_TIMEOUT, Target},
    value::{Arg, Columns, FromRow},
};
use crate::error::{Class, DriverError, Result, StoreError};

/// How long a call waits for its turn at a connection.
pub const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Pool {
    pub target: Target,
    size: u32,
    /// Fair, so that a job done in many small transactions lets others in between them.
    slots: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(target: Target, size: u32, opened: Option<Connection>) -> Arc<Self> {
        let slots = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { target, size, slots, idle: Mutex::new(opened.into_iter().collect()) })
    }

    /// Borrows a connection and runs its first statement, which must be safe to run twice: a kept connection may have
    /// died with the database's last restart, and then the statement goes again on a new one.
    pub async fn start<T: FromRow>(self: &Arc<Self>, sql: &str, args: &[Arg<'_>]) -> Result<(Borrowed, Vec<T>)> {
        let slot = acquire(&self.slots).await?;
        let connection = self.idle().pop();
        let mut borrowed = Borrowed { pool: self.clone(), slot: Some(slot), connection, in_transaction: false };
        if borrowed.connection.is_some() {
            match borrowed.run(sql, args).await {
                Err(error) if error.class == Class::Connection => {}
                result => return result.map(|rows| (borrowed, rows)),
            }
        }
        // Boxed, or every call would carry room for a handshake that few make.
        borrowed.connection = Some(bounded(Box::pin(self.target.connect())).await?);
        let rows = borrowed.run(sql, args).await?;
        Ok((borrowed, rows))
    }

    /// Waits a bounded time for calls in flight, and refuses later ones.
    pub async fn close(&self) {
        let _all = timeout(ACQUIRE_TIMEOUT, self.slots.acquire_many(self.size)).await;
        self.slots.close();
        let idle = std::mem::take(&mut *self.idle());
        for connection in idle {
            connection.close().await;
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        lock(&self.idle)
    }
}

/// Waits a bounded time for a turn at a connection.
pub async fn acquire(slots: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    timeout(ACQUIRE_TIMEOUT, slots.clone().acquire_owned())
        .await
        .map_err(|_elapsed| StoreError::with_detail(Class::Busy, "no connection came free"))?
        .map_err(|_closed| StoreError::new(Class::Closed))
}

/// Gives a call to a driver a deadline, and classifies its error. The deadline cannot cut short a call to SQLite.
pub async fn bounded<T>(call: impl Future<Output = Result<T, impl Into<DriverError>>>) -> Result<T> {
    let answer = timeout(STATEMENT_TIMEOUT, call).await.map_err(|_elapsed| StoreError::new(Class::Timeout))?;
    Ok(answer.map_err(Into::into)?)
}

/// A connection that goes back to its pool when dropped.
pub struct Borrowed {
    pool: Arc<Pool>,
    slot: Option<OwnedSemaphorePermit>,
    /// Absent while a statement runs, so that a call which is cancelled takes the connection down with it.
    connection: Option<Connection>,
    pub in_transaction: bool,
}

impl Borrowed {
    pub async fn run<T: FromRow>(&mut self, sql: &str, args: &[Arg<'_>]) -> Result<Vec<T>> {
        let mut connection = self.connection.take().ok_or(StoreError::new(Class::Connection))?;
        let result = bounded(connection.run(sql, args)).await;
        match &result {
            // What cut this connection off has most likely cut off its siblings.
            Err(error) if matches!(error.class, Class::Connection | Class::Timeout) => self.pool.idle().clear(),
            _ => self.connection = Some(connection),
        }
        result?.into_iter().map(|row| Columns::new(row).read()).collect()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        if !self.in_transaction {
            self.pool.idle().push(connection);
        } else if let Connection::Sqlite(sqlite) = &connection {
            // An error, such as a full disk, may have rolled the transaction back already.
            if sqlite.is_autocommit() || sqlite.execute_batch("ROLLBACK").is_ok() {
                self.pool.idle().push(connection);
            }
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let (pool, slot) = (self.pool.clone(), self.slot.take());
            runtime.spawn(async move {
                let mut borrowed = Self { pool, slot, connection: Some(connection), in_transaction: false };
                if borrowed.run::<()>("ROLLBACK", &[]).await.is_err() {
                    borrowed.connection = None;
                }
            });
        }
    }
}
