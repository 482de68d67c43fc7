//! Who gets a connection, and when.
//!
//! Each call runs in a task of its own, from its wait for room to its last statement. So a caller that stops polling
//! holds no connection, no lock and no place in a queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use candor_share::{Limits, Permit};
use futures_util::FutureExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, sleep},
};

use super::{
    connection::{Connection, STATEMENT_TIMEOUT, Target},
    pool::{ACQUIRE_TIMEOUT, Pool, acquire},
};
use crate::error::{Class, Result, StoreError};

const SQLITE_READERS: Limits = Limits { total: 4, share: 2, deadline: ACQUIRE_TIMEOUT };
const SQLITE_WRITERS: Limits = Limits { total: 1, share: 1, deadline: ACQUIRE_TIMEOUT };
const SQLITE_BULK: Limits = Limits { total: 1, share: 1, deadline: BULK_DEADLINE };
const POSTGRES_READERS: Limits = Limits { total: 5, share: 3, deadline: ACQUIRE_TIMEOUT };
const POSTGRES_WRITERS: Limits = Limits { total: 3, share: 2, deadline: ACQUIRE_TIMEOUT };
const POSTGRES_BULK: Limits = Limits { total: 2, share: 1, deadline: BULK_DEADLINE };
const BULK_DEADLINE: Duration = Duration::from_secs(120);
const SQLITE_CALL_TIMEOUT: Duration = ACQUIRE_TIMEOUT.saturating_add(STATEMENT_TIMEOUT);

/// A turn makes several commits in quick succession. So after a bulk write, SQLite's one writer is left to the commit
/// until there has been none for `QUIET`, but for no longer than `MAX_YIELD`.
const QUIET: Duration = Duration::from_millis(8);
const MAX_YIELD: Duration = Duration::from_millis(50);

/// The queue that a call waits in.
#[derive(Clone)]
pub enum Lane {
    /// The share of a tenant, or of one of the server's own jobs.
    Share(Arc<str>),
    /// As `Share`, for writes of about a megabyte. They take turns, so most of the writers stay free.
    Bulk(Arc<str>),
    /// The group commit. On SQLite it waits for the one transaction in progress, and else for nothing.
    Commit,
    /// Renewing the node's lease, on a connection of its own.
    Lease,
    /// Health checks, on a connection of their own.
    Health,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// All of a store's connections.
pub struct Lanes {
    readers: SharedPool,
    writers: SharedPool,
    bulk: candor_share::Pool,
    commit: Arc<Pool>,
    lease: Arc<Pool>,
    health: Arc<Pool>,
    /// Health checks wait here, since on SQLite one that waited for the connection itself would hold a thread.
    health_turn: Arc<Semaphore>,
    commits: Commits,
}

/// Counts of calls in [`Lane::Commit`].
#[derive(Default)]
struct Commits {
    running: AtomicU64,
    ended: AtomicU64,
}

/// What a call holds while it runs, where its lane needs it.
#[derive(Default)]
struct Permits {
    /// A turn at bulk writing.
    bulk: Option<Permit>,
    /// A place among the readers or the writers.
    share: Option<Permit>,
    health: Option<OwnedSemaphorePermit>,
}

struct SharedPool {
    shares: candor_share::Pool,
    connections: Arc<Pool>,
}

impl SharedPool {
    fn new(name: &'static str, limits: Limits, target: &Target, opened: Option<Connection>) -> Self {
        let connections = Pool::new(target.clone(), limits.total, opened);
        Self { shares: candor_share::Pool::new(name, limits), connections }
    }
}

impl Lanes {
    /// `opened` is a connection to `writer`.
    pub fn new(writer: Target, opened: Option<Connection>) -> Self {
        let (reader, [readers, writers, bulk]) = match &writer {
            Target::Sqlite(file) => (Target::Sqlite(file.reader()), [SQLITE_READERS, SQLITE_WRITERS, SQLITE_BULK]),
            Target::Postgres(_) => (writer.clone(), [POSTGRES_READERS, POSTGRES_WRITERS, POSTGRES_BULK]),
        };
        let single = |target: &Target| Pool::new(target.clone(), 1, None);
        let writers = SharedPool::new("database writers", writers, &writer, opened);
        Self {
            commit: if writer.file().is_some() { writers.connections.clone() } else { single(&writer) },
            lease: single(&writer),
            health: single(&reader),
            health_turn: Semaphore::new(1).into(),
            readers: SharedPool::new("database readers", readers, &reader, None),
            bulk: candor_share::Pool::new("bulk writers", bulk),
            writers,
            commits: Commits::default(),
        }
    }

    pub fn writer(&self) -> &Target {
        &self.writers.connections.target
    }

    /// Runs `work` once `lane` has room. If the caller leaves before then, it never runs; if later, it runs to its end.
    pub async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        lane: &Lane,
        access: Access,
        work: impl FnOnce(Arc<Pool>) -> F + Send + 'static,
    ) -> Result<T> {
        let (lanes, lane) = (self.clone(), lane.clone());
        let (mut caller, outcome) = oneshot::channel();
        let call = async move {
            let room = tokio::select! {
                biased;
                () = caller.closed() => return,
                room = lanes.wait_for_room(&lane, access) => room,
            };
            let Permits { bulk, share, health } = match room {
                Ok(room) => room,
                Err(busy) => return drop(caller.send(Err(busy))),
            };
            let work = work(lanes.connections(&lane, access).clone()).boxed();
            let done = lanes.writer().drive(work, SQLITE_CALL_TIMEOUT).await;
            if matches!(lane, Lane::Commit) {
                lanes.commits.running.fetch_sub(1, Relaxed);
                lanes.commits.ended.fetch_add(1, Relaxed);
            }
            let _ = caller.send(done.unwrap_or(Err(StoreError::new(Class::Timeout))));
            drop((share, health));
            if bulk.is_some() && lanes.writer().file().is_some() {
                lanes.yield_to_commits().await;
            }
        };
        // Boxed, or the binary would hold a copy of tokio's code for a task for each kind of call.
        tokio::spawn(call.boxed());
        outcome.await.unwrap_or(Err(StoreError::new(Class::Closed)))
    }

    async fn wait_for_room(&self, lane: &Lane, access: Access) -> Result<Permits> {
        let busy = |busy: candor_share::Busy| StoreError::with_detail(Class::Busy, busy.pool);
        let (bulk, share) = match lane {
            Lane::Bulk(share) if access == Access::Write => {
                (Some(self.bulk.acquire(share).await.map_err(busy)?), share)
            }
            Lane::Bulk(share) | Lane::Share(share) => (None, share),
            Lane::Commit => {
                self.commits.running.fetch_add(1, Relaxed);
                return Ok(Permits::default());
            }
            Lane::Lease => return Ok(Permits::default()),
            Lane::Health => {
                return Ok(Permits { health: Some(acquire(&self.health_turn).await?), ..Permits::default() });
            }
        };
        let share = self.shared(access).shares.acquire(share).await.map_err(busy)?;
        Ok(Permits { bulk, share: Some(share), health: None })
    }

    pub fn connections(&self, lane: &Lane, access: Access) -> &Arc<Pool> {
        match lane {
            Lane::Share(_) | Lane::Bulk(_) => &self.shared(access).connections,
            Lane::Commit => &self.commit,
            Lane::Lease => &self.lease,
            Lane::Health => &self.health,
        }
    }

    fn shared(&self, access: Access) -> &SharedPool {
        if access == Access::Read { &self.readers } else { &self.writers }
    }

    async fn yield_to_commits(&self) {
        let (began, Commits { running, ended }) = (Instant::now(), &self.commits);
        let mut seen = ended.load(Relaxed);
        while (running.load(Relaxed) > 0 || ended.load(Relaxed) > seen) && began.elapsed() < MAX_YIELD {
            seen = ended.load(Relaxed);
            sleep(QUIET).await;
        }
    }

    pub async fn close(&self) {
        tokio::join!(self.readers.connections.close(), self.lease.close(), self.health.close());
        // Last, so that they fold SQLite's log into the file.
        self.commit.close().await;
        self.writers.connections.close().await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch;

    use super::{super::sqlite, *};

    #[test]
    fn health_checks_that_wait_leave_a_thread_for_the_commit() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().max_blocking_threads(2).build();
        runtime.unwrap().block_on(async {
            let target = Target::Sqlite(sqlite::Options::writer("never_opened.db".into()));
            let (lanes, test) = (Arc::new(Lanes::new(target, None)), watch::Sender::new(()));
            let until_the_end = |mut test: watch::Receiver<()>| |_| async move { Ok(test.changed().await) };
            let stall = || Box::pin(lanes.run(&Lane::Health, Access::Read, until_the_end(test.subscribe())));
            let mut checks: Vec<_> = (0..10).map(|_| stall()).collect();
            assert!(checks.iter_mut().all(|check| check.now_or_never().is_none()));
            assert_eq!(lanes.run(&Lane::Commit, Access::Write, |_| async { Ok(()) }).await, Ok(()));
        });
    }

    #[tokio::test]
    async fn a_tenant_whose_calls_all_stall_leaves_room_in_every_other_lane() {
        let postgres = Target::postgres("postgres://localhost/never_reached").unwrap();
        for (target, stalled) in [
            (Target::Sqlite(sqlite::Options::writer("never_opened.db".into())), vec![Access::Read]),
            (postgres, vec![Access::Read, Access::Write]),
        ] {
            let (lanes, busy) = (Arc::new(Lanes::new(target, None)), Lane::Share("busy".into()));
            let test = watch::Sender::new(());
            for access in stalled {
                let until_the_end = |mut test: watch::Receiver<()>| |_| async move { Ok(test.changed().await) };
                let stall = || Box::pin(lanes.run(&busy, access, until_the_end(test.subscribe())));
                let mut calls: Vec<_> = (0..100).map(|_| stall()).collect();
                assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
                for lane in [Lane::Share("quiet".into()), Lane::Commit, Lane::Lease, Lane::Health] {
                    lanes.run(&lane, access, |_| async { Ok(()) }).await.unwrap();
                }
            }
        }
    }
}
