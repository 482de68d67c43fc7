//! One session on its runner: who owns it, what has been done once, and the carrying out of each order.
//!
//! All of this is in memory, under an instance id that is new each time. So a runner that has restarted or lost its
//! disk never says that a request did not come. It says that it cannot tell.

use std::{
    collections::{BTreeSet, VecDeque},
    io::{self, Seek},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use candor_protocol::TaskId;
use candor_snapshots::{
    Comparison, SnapshotError,
    archive::{ArchiveError, Staged},
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, ready},
};
use tokio::sync::{OnceCell, RwLock};
use tokio_util::sync::CancellationToken;

use super::{
    streams::{self, Attachment, Upload},
    tasks::Tasks,
};
use crate::{
    Changes, LocalWorkspace, WorkspaceError, lock,
    operations::Operation,
    wire::{Epoch, Json, Once, Order, Outcome, Reply, Request, Standing, to_json},
};

/// How many changes are remembered, for a node that did not hear how its own came out.
const REMEMBERED_CHANGES: usize = 128;
/// How long after a node's last look its change may arrive.
const MAX_CHANGE_AGE_MS: u64 = 3000;
/// The longest wait for a task's news. A node asks again at once, which is how the runner knows that it is there.
const LONGEST_POLL: Duration = Duration::from_secs(5);

/// An [`Outcome`] as JSON, once the work is done.
type Pending = Shared<BoxFuture<'static, Json>>;
type Tar = Option<Result<Staged, ArchiveError>>;

pub(super) struct Session {
    pub local: LocalWorkspace,
    tasks: Arc<Tasks>,
    orphan_time: Duration,
    began: Instant,
    /// An owner's work holds it to read, and a change of owner to write. So an epoch's work is over before the next begins.
    fence: Arc<RwLock<()>>,
    record: Mutex<Record>,
    /// Set once an edit that this runner's crash may have cut off is put right. Every request waits for that.
    recovered: OnceCell<()>,
}

struct Record {
    standing: Standing,
    /// The last [`REMEMBERED_CHANGES`], by id.
    changes: VecDeque<(u128, Pending)>,
    /// And as many inputs.
    inputs: VecDeque<(u128, Pending)>,
    /// The request that began the current epoch.
    acquired_by: Option<u128>,
    /// Cancelled when the current epoch ends.
    epoch_over: CancellationToken,
    used: Instant,
    used_by_owner: Instant,
    is_erased: bool,
}

impl Session {
    pub fn new(local: LocalWorkspace, orphan_time: Duration) -> Self {
        let (epoch, now) = (Epoch { instance: fastrand::u64(..), number: 0 }, Instant::now());
        let standing = Standing { epoch, changes: 0, inputs: 0, turns: 0, has_processes: false, clock: 0 };
        let record = Record {
            standing,
            changes: VecDeque::new(),
            inputs: VecDeque::new(),
            acquired_by: None,
            epoch_over: CancellationToken::new(),
            used: now,
            used_by_owner: now,
            is_erased: false,
        };
        Self {
            tasks: Tasks::new(local.clone()),
            local,
            orphan_time,
            began: now,
            fence: Arc::default(),
            record: Mutex::new(record),
            recovered: OnceCell::new(),
        }
    }

    pub fn is_erased(&self) -> bool {
        lock(&self.record).is_erased
    }

    pub fn has_tasks(&self) -> bool {
        self.tasks.any_runs()
    }

    pub fn note_use(&self) {
        lock(&self.record).used = Instant::now();
    }

    pub fn unused_for(&self) -> Duration {
        lock(&self.record).used.elapsed()
    }

    /// Kills every process, if a command runs and no owner has come for too long.
    pub fn end_orphans(self: &Arc<Self>) {
        if lock(&self.record).used_by_owner.elapsed() > self.orphan_time && self.tasks.disown_all() {
            tracing::warn!(session_id = self.local.location.session_id, "no node has come, so its commands are killed");
            let local = self.local.clone();
            tokio::spawn(async move { local.close_shell().await });
        }
    }

    pub async fn answer(
        self: Arc<Self>,
        request: Request,
        upload: Upload,
        arrived: Instant,
    ) -> (Reply, Option<Attachment>) {
        self.note_use();
        self.recovered.get_or_init(|| self.local.recover_edit()).await;
        let (outcome, attachment) = match self.stream(&request.order).await.transpose() {
            Some(Ok((json, attachment))) => (Outcome::Done(json), attachment),
            Some(Err(error)) => (Outcome::Failed(error), None),
            None => (self.clone().guard(request, upload, arrived).await.unwrap_or_else(Outcome::Failed), None),
        };
        // A runner that can lose a daemon never vouches that there is none.
        let has_processes = self.local.has_processes() || !candor_os::ADOPTS_ORPHANS;
        let clock = self.clock_at(Instant::now());
        let standing = Standing { has_processes, clock, ..lock(&self.record).standing };
        (Reply { standing, outcome }, attachment)
    }

    /// Checks the request's epoch and id. What a node may ask about again runs to its end, whether or not it waits.
    async fn guard(
        self: Arc<Self>,
        request: Request,
        upload: Upload,
        arrived: Instant,
    ) -> Result<Outcome, WorkspaceError> {
        let Request { epoch, once, order, .. } = request;
        let tar = self.stage(&order, upload).await?;
        let fence = match epoch {
            Some(_) => Some(self.fence.clone().read_owned().await),
            None => None,
        };
        if epoch.is_some_and(|epoch| !self.is_owner(epoch)) {
            return Ok(Outcome::Fenced);
        }
        if matches!(order, Order::Follow { .. }) || (epoch.is_none() && once.is_none()) {
            drop(fence);
            return Box::pin(self.carry_out(order, tar)).await;
        }
        let session = self.clone();
        let work = async move {
            let outcome = Box::pin(session.carry_out(order, tar)).await.unwrap_or_else(Outcome::Failed);
            drop(fence);
            to_json(&outcome)
        };
        // After a panic nobody knows how far it got, which is also what a node makes of `Unknown`.
        let begin =
            || tokio::spawn(work).map(|done| done.unwrap_or_else(|_| to_json(&Outcome::Unknown))).boxed().shared();
        let pending = match once {
            Some(once) => {
                let mut record = lock(&self.record);
                // With no epoch to fence it, only its age keeps a change from landing on a later one.
                let is_old = self.clock_at(arrived).saturating_sub(once.since.clock) > MAX_CHANGE_AGE_MS;
                let is_late = epoch.is_none() && (is_old || once.since.epoch != record.standing.epoch);
                record.once(once, || if is_late { ready(to_json(&Outcome::Expired)).boxed().shared() } else { begin() })
            }
            None => Some(begin()),
        };
        let Some(pending) = pending else { return Ok(Outcome::Forgotten) };
        Ok(serde_json::from_str(pending.await.get()).unwrap_or(Outcome::Unknown))
    }

    /// What is cancelled when `epoch` ends. `None` unless it is the current one.
    pub fn end_of(&self, epoch: Epoch) -> Option<CancellationToken> {
        // In this order, an epoch that ends in between gives `None`, and never its successor's.
        let epoch_over = lock(&self.record).epoch_over.clone();
        self.is_owner(epoch).then_some(epoch_over)
    }

    fn clock_at(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.began).as_millis() as u64
    }

    fn is_owner(&self, epoch: Epoch) -> bool {
        let mut record = lock(&self.record);
        let is_owner = epoch == record.standing.epoch && epoch.number > 0 && !record.is_erased;
        if is_owner {
            record.used_by_owner = Instant::now();
        }
        is_owner
    }

    async fn carry_out(&self, order: Order, tar: Tar) -> Result<Outcome, WorkspaceError> {
        let (local, tasks) = (&self.local, &self.tasks);
        Ok(Outcome::Done(match (order, tar) {
            (Order::Look, _) => to_json(&()),
            (Order::Create, _) => to_json(&self.create().await.map_err(WorkspaceError::Disk)?),
            (Order::Erase, _) => to_json(&self.erase().await.map_err(WorkspaceError::Disk)?),
            (Order::Acquire { id, after, tasks }, _) => return Ok(self.acquire(id, after, tasks).await),
            (Order::BeginTurn, _) => {
                lock(&self.record).standing.turns += 1;
                to_json(&local.claim().await.map(drop)?)
            }
            (Order::Perform(operation), _) => match serde_json::from_str::<Operation>(operation.get()) {
                Ok(operation) => operation.perform(local).await?,
                Err(_) => return Ok(Outcome::Unknown),
            },
            (Order::Start { command, confinement }, _) => to_json(&tasks.start(command, confinement).await),
            (Order::Follow { task, offset }, _) => {
                to_json(&tasks.follow(task, offset, LONGEST_POLL.min(self.orphan_time / 2)).await)
            }
            (Order::Inspect(task), _) => to_json(&local.inspect_task(task).await),
            (Order::Stop(task), _) => to_json(&tasks.stop(task).await),
            (Order::StillRunning { wait }, _) => to_json(&local.still_running(wait.min(LONGEST_POLL)).await),
            (Order::Import { claimed }, Some(Ok(tar))) => {
                let claim = local.claim().await?;
                let now = lock(&self.record).standing;
                if (now.epoch.instance, now.turns) != (claimed.epoch.instance, claimed.turns) {
                    return Err(WorkspaceError::TurnBegan);
                }
                to_json(&local.import(claim, tar).await?)
            }
            (Order::Import { .. }, Some(Err(error))) => to_json(&Err::<(), _>(error)),
            (Order::Fork { files }, Some(Ok(tar))) => to_json(&local.fork_from(tar, files).await?),
            (Order::Fork { .. }, Some(Err(ArchiveError::Io(error)))) => return Err(WorkspaceError::Disk(error)),
            (Order::Fork { .. }, _) => return Err(SnapshotError::Damaged.into()),
            (
                Order::Import { .. } | Order::Diff(_) | Order::Export | Order::PackSnapshots | Order::PackRepository,
                _,
            ) => {
                return Ok(Outcome::Unknown);
            }
        }))
    }

    /// For the orders whose reply has an attachment. They only read, so they need no guard.
    async fn stream(&self, order: &Order) -> Result<Option<(Json, Option<Attachment>)>, WorkspaceError> {
        let tenant = &self.local.location.tenant;
        let send = async |json, mut source: Box<dyn io::Read + Send>| {
            let copy =
                Attachment::of(tenant, move |out| io::copy(&mut source, out).map(drop).map_err(ArchiveError::Io));
            let attachment = copy.await?.map_err(|error| match error {
                ArchiveError::Io(error) => WorkspaceError::Disk(error),
                _ => SnapshotError::Damaged.into(),
            });
            Ok(Some((json, Some(attachment?))))
        };
        match order {
            Order::Diff(request) => {
                let Comparison { files, left_out, patch } = self.local.diff(request.clone()).await?;
                send(to_json(&Changes { files, left_out, ..Changes::default() }), Box::new(patch)).await
            }
            Order::PackSnapshots => {
                let mut packed = self.local.pack_snapshots().await?;
                packed.rewind().map_err(WorkspaceError::Disk)?;
                send(to_json(&()), Box::new(packed)).await
            }
            Order::PackRepository => match self.local.pack_repository().await? {
                Ok(packed) => send(to_json(&Ok::<_, ArchiveError>(())), Box::new(packed)).await,
                Err(error) => Ok(Some((to_json(&Err::<(), _>(error)), None))),
            },
            Order::Export => {
                self.local.check().await?;
                let tar = Attachment::of(tenant, self.local.exporter()).await?;
                Ok(Some((to_json(&tar.as_ref().map(drop)), tar.ok())))
            }
            _ => Ok(None),
        }
    }

    async fn stage(&self, order: &Order, upload: Upload) -> Result<Tar, WorkspaceError> {
        let settings = &self.local.host.settings;
        let limit = match order {
            Order::Import { .. } => settings.snapshots.max_archive_bytes,
            // A store is over its cap while it expires old snapshots.
            Order::Fork { .. } => settings.snapshots.max_store_bytes.saturating_mul(3).max(1 << 30),
            _ => return Ok(None),
        };
        Ok(Some(streams::stage(&self.local.location.tenant, upload, settings.data_dir.clone(), limit).await?))
    }

    async fn acquire(&self, id: u128, after: Epoch, tasks: BTreeSet<TaskId>) -> Outcome {
        let _fence = self.fence.write().await;
        let (epoch, stopping) = {
            let mut record = lock(&self.record);
            if record.acquired_by == Some(id) {
                return Outcome::Done(to_json(&record.standing.epoch));
            }
            if record.standing.epoch != after || record.is_erased {
                return Outcome::Fenced;
            }
            record.standing.epoch.number += 1;
            std::mem::take(&mut record.epoch_over).cancel();
            (record.acquired_by, record.used_by_owner) = (Some(id), Instant::now());
            (record.standing.epoch, self.tasks.hand_over(&tasks, after.number == 0))
        };
        // In a task of its own, since the node may hang up.
        let _ = tokio::spawn(stopping).await;
        Outcome::Done(to_json(&epoch))
    }

    async fn create(&self) -> io::Result<String> {
        let (host, location) = (&self.local.host, &self.local.location);
        // The folder of a session that a restored database has forgotten may be in the way.
        host.move_to_trash(&location.session_id).await?;
        host.create(&location.session_id, &location.tenant).await?;
        Ok(location.root.to_string_lossy().into_owned())
    }

    async fn erase(&self) -> io::Result<()> {
        let _fence = self.fence.write().await;
        lock(&self.record).epoch_over.cancel();
        self.local.close_shell().await;
        let erased = self.local.host.erase(&self.local.location.session_id).await;
        lock(&self.record).is_erased = true;
        erased
    }
}

impl Record {
    /// The change of this id, which `begin` begins if it has not come before. `None` if that cannot be told.
    fn once(&mut self, Once { id, since, is_input }: Once, begin: impl FnOnce() -> Pending) -> Option<Pending> {
        let (remembered, taken, taken_then) = match is_input {
            true => (&mut self.inputs, &mut self.standing.inputs, since.inputs),
            false => (&mut self.changes, &mut self.standing.changes, since.changes),
        };
        if let Some((_, pending)) = remembered.iter().find(|(known, _)| *known == id) {
            return Some(pending.clone());
        }
        let oldest = *taken - remembered.len() as u64;
        if since.epoch.instance != self.standing.epoch.instance || taken_then < oldest {
            return None;
        }
        if remembered.len() == REMEMBERED_CHANGES {
            remembered.pop_front();
        }
        let pending = begin();
        remembered.push_back((id, pending.clone()));
        *taken += 1;
        Some(pending)
    }
}
