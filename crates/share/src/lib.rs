//! The one way in which tenants share anything: a [`Pool`] with a bound, a share for each tenant, and a deadline.
//!
//! A caller first waits for room in its tenant's share, and only then joins the pool's queue. So a tenant with a
//! thousand requests has no more than its share ahead of anyone else. [`CoreTasks`] watches the tasks that all
//! tenants depend on.

mod chunks;
mod core_tasks;
pub mod idle;
pub mod linger;
pub mod overhead;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use chunks::written_chunks;
pub use core_tasks::CoreTasks;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// The size of a [`Pool`], in whatever it counts: connections, threads or bytes.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// For all tenants together.
    pub total: u32,
    /// For any one tenant. Keep it below `total`, so that a tenant who stalls leaves room for the others.
    pub share: u32,
    /// How long a caller waits for room.
    pub deadline: Duration,
}

/// Something that all of a node's tenants draw on. Clones share it.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    name: &'static str,
    limits: Limits,
    total: Arc<Semaphore>,
    /// Only for tenants that hold a permit or wait for one.
    shares: Mutex<HashMap<Arc<str>, Share>>,
}

#[derive(Debug)]
struct Share {
    room: Arc<Semaphore>,
    users: usize,
}

/// Room in a pool, which goes back when this is dropped. Never hold a thread, a database connection or much memory
/// while waiting for a client or a lock.
#[derive(Debug)]
pub struct Permit {
    _total: OwnedSemaphorePermit,
    _share: Option<(OwnedSemaphorePermit, ShareUser)>,
}

/// A pool had no room within its deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the server's {pool} are busy")]
pub struct Busy {
    pub pool: &'static str,
}

impl Pool {
    /// `name` is a plural, such as "image decoders". It labels the pool's metric and its refusals.
    pub fn new(name: &'static str, limits: Limits) -> Self {
        let total = Arc::new(Semaphore::new(limits.total as usize));
        Self(Arc::new(Inner { name, limits, total, shares: Mutex::default() }))
    }

    pub fn limits(&self) -> Limits {
        self.0.limits
    }

    /// Waits for one unit.
    pub async fn acquire(&self, tenant: &str) -> Result<Permit, Busy> {
        self.acquire_many(tenant, 1).await
    }

    /// Waits for `units`. Work that is larger than a share takes the whole share, and so runs alone.
    pub async fn acquire_many(&self, tenant: &str, units: u32) -> Result<Permit, Busy> {
        let Inner { limits, total, .. } = &*self.0;
        let units = self.at_most_a_share(units);
        let user = ShareUser::join(self, tenant);
        let wait = async {
            let share = user.room.clone().acquire_many_owned(units).await.ok()?;
            Some((share, total.clone().acquire_many_owned(units).await.ok()?))
        };
        let Ok(Some((share, total))) = timeout(limits.deadline, wait).await else { return Err(self.refuse()) };
        Ok(Permit { _total: total, _share: Some((share, user)) })
    }

    /// As [`Self::acquire_many`], but it does not wait.
    pub fn try_acquire(&self, tenant: &str, units: u32) -> Result<Permit, Busy> {
        let (units, user) = (self.at_most_a_share(units), ShareUser::join(self, tenant));
        let Ok(share) = user.room.clone().try_acquire_many_owned(units) else { return Err(self.refuse()) };
        Ok(Permit { _share: Some((share, user)), ..self.try_acquire_unshared(units)? })
    }

    /// Takes `units` that count against no share, if they are free now. It is for the person whose server this is.
    pub fn try_acquire_unshared(&self, units: u32) -> Result<Permit, Busy> {
        let Ok(total) = self.0.total.clone().try_acquire_many_owned(units) else { return Err(self.refuse()) };
        Ok(Permit { _total: total, _share: None })
    }

    /// Runs `work` on a blocking thread, once there is room. The thread keeps the permit, so work whose caller has
    /// left still counts. If it panics, so does the caller.
    pub async fn run<T: Send + 'static>(
        &self,
        tenant: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Busy> {
        let permit = self.acquire(tenant).await?;
        Ok(blocking(move || {
            let _permit = permit;
            work()
        })
        .await)
    }

    fn at_most_a_share(&self, units: u32) -> u32 {
        units.min(self.0.limits.share).min(self.0.limits.total)
    }

    fn refuse(&self) -> Busy {
        metrics::counter!("candor_pool_refusals_total", "pool" => self.0.name).increment(1);
        Busy { pool: self.0.name }
    }

    fn shares(&self) -> MutexGuard<'_, HashMap<Arc<str>, Share>> {
        lock(&self.0.shares)
    }
}

/// A panic under a lock must not spread to everyone who locks next.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a tenant's share in the pool's map for as long as anyone uses it.
#[derive(Debug)]
struct ShareUser {
    pool: Pool,
    tenant: Arc<str>,
    room: Arc<Semaphore>,
}

impl ShareUser {
    fn join(pool: &Pool, tenant: &str) -> Self {
        let tenant: Arc<str> = tenant.into();
        let new = || Share { room: Arc::new(Semaphore::new(pool.0.limits.share as usize)), users: 0 };
        let mut shares = pool.shares();
        let share = shares.entry(tenant.clone()).or_insert_with(new);
        share.users += 1;
        Self { pool: pool.clone(), tenant, room: share.room.clone() }
    }
}

impl Drop for ShareUser {
    fn drop(&mut self) {
        let mut shares = self.pool.shares();
        let Some(share) = shares.get_mut(&self.tenant) else { return };
        share.users -= 1;
        if share.users == 0 {
            shares.remove(&self.tenant);
        }
    }
}

/// Runs `work` on a blocking thread, outside any pool: for the server's own work, and not a tenant's. If it panics, so
/// does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn pool(total: u32, share: u32) -> Pool {
        Pool::new("widgets", Limits { total, share, deadline: Duration::from_millis(50) })
    }

    #[tokio::test]
    async fn a_tenant_that_holds_its_share_is_refused_and_another_is_not() {
        let pool = pool(3, 2);
        let _held = pool.acquire_many("busy", 99).await.unwrap();

        assert_eq!(pool.acquire("busy").await.unwrap_err(), Busy { pool: "widgets" });
        assert!(pool.acquire("quiet").await.is_ok());
    }

    #[test]
    fn a_caller_that_will_not_wait_meets_the_same_share_and_bound() {
        let pool = pool(3, 2);
        let held = pool.try_acquire("busy", 2).unwrap();
        assert!(pool.try_acquire("busy", 1).is_err());
        assert!(pool.try_acquire("quiet", 2).is_err());
        assert!(pool.try_acquire("quiet", 1).is_ok());

        drop(held);
        let _all = pool.try_acquire_unshared(3).unwrap();
        assert!(pool.try_acquire("quiet", 1).is_err());
        assert!(pool.shares().is_empty());
    }

    #[tokio::test]
    async fn a_backlog_does_not_stand_ahead_of_another_tenant() {
        let pool = pool(1, 1);
        let held = pool.acquire("busy").await.unwrap();
        let mut backlog: Vec<_> = (0..100).map(|_| Box::pin(pool.acquire("busy"))).collect();
        let mut quiet = Box::pin(pool.acquire("quiet"));
        assert!(backlog.iter_mut().chain([&mut quiet]).all(|waiter| waiter.now_or_never().is_none()));

        drop(held);
        assert!(quiet.await.is_ok());
    }

    #[tokio::test]
    async fn a_tenant_with_nothing_in_the_pool_costs_no_memory() {
        let pool = pool(1, 1);
        let held = pool.acquire("first").await.unwrap();
        assert!(pool.acquire("second").await.is_err());
        drop(held);
        assert!(pool.shares().is_empty());
    }
}
