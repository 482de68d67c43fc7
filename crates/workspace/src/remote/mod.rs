//! A workspace on a runner, as a node sees it. Here a request gets its epoch and its id, so that a node which has lost
//! the session starts nothing, and a broken connection does nothing twice.

mod client;
mod link;
mod peers;
mod tasks;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufWriter, Write},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use candor_commands::PortError;
use candor_protocol::TaskId;
use candor_share::blocking;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::sync::{RwLock, RwLockReadGuard};

use self::{
    client::{Download, Outgoing},
    link::Link,
};
use crate::{
    Host, RunnerError, Socket, WorkspaceError, lock,
    wire::{self, Access, Epoch, Json, Once, Order, Outcome, Reply, Request, Size, Standing},
};

pub use client::{Endpoint, RunnerClient};
pub use link::Locator;
pub(crate) use tasks::Follower;
#[cfg(test)]
pub(crate) use tasks::Received;

/// How often one request may be turned away for a stale epoch or record. Each time takes a restart or a takeover.
const MAX_REFUSALS: usize = 8;
const MAX_PATH_BYTES: usize = 4096;
/// For how long a reply stands in for a look, ahead of input. A terminal's reader gets one twice as often.
const MAX_STANDING_AGE: Duration = Duration::from_secs(60);

/// The node's word on whether it has the session.
#[async_trait]
pub trait Owner: Send + Sync {
    /// As far as this node knows, with no wait.
    fn may_own(&self) -> bool;
    /// As the database has it now.
    async fn owns(&self) -> bool;
    /// Whether the work is being stopped anyway, and so should not wait for a runner.
    fn is_stopping(&self) -> bool;
}

/// One session's workspace on its runner.
pub struct Remote {
    link: Link,
    session_id: String,
    tenant: String,
    pub(crate) host: Arc<Host>,
    owner: OnceLock<Box<dyn Owner>>,
    known: Mutex<Known>,
    /// Held to write while an epoch is acquired, and to read while a start is on its way.
    acquiring: RwLock<()>,
}

#[derive(Default)]
struct Known {
    /// From the last reply.
    standing: Option<Standing>,
    /// When that came.
    heard_at: Option<Instant>,
    /// This node's own, until the runner refuses it.
    epoch: Option<Epoch>,
    /// Those that may have reached the runner, and whose ending has not come.
    tasks: BTreeSet<TaskId>,
}

impl Known {
    /// The last reply's standing, with its clock brought up to now. That trails the runner's by the reply's time on the way,
    /// just as a look's does. If the rest is out of date, the runner does nothing, and its reply has the truth.
    fn recent_standing(&self) -> Option<Standing> {
        let (standing, age) = (self.standing?, self.heard_at?.elapsed());
        let clock = standing.clock.saturating_add(age.as_millis() as u64);
        (age < MAX_STANDING_AGE).then_some(Standing { clock, ..standing })
    }
}

/// An order, with all that goes with it.
struct Call {
    order: Order,
    access: Access,
    size: Size,
    attachment: Option<Arc<File>>,
}

impl From<Order> for Call {
    fn from(order: Order) -> Self {
        let (access, size) = order.terms();
        Self { order, access, size, attachment: None }
    }
}

impl Remote {
    /// Sends nothing. `host` is the node's own machine, through which uploads and forks pass.
    pub fn new(
        client: Arc<RunnerClient>,
        locator: impl Locator + 'static,
        session_id: &str,
        tenant: &str,
        host: Arc<Host>,
    ) -> Self {
        let (owner, known, acquiring) = Default::default();
        let (link, session_id, tenant) = (Link::new(client, Box::new(locator)), session_id.into(), tenant.into());
        Self { link, session_id, tenant, host, owner, known, acquiring }
    }

    /// Makes the empty workspace, and gives its path on the runner.
    pub async fn create(&self) -> Result<String, WorkspaceError> {
        let path: String = self.order(Order::Create).await?;
        let is_path = path.starts_with('/') && path.len() <= MAX_PATH_BYTES && !path.contains(char::is_control);
        if is_path { Ok(path) } else { Err(RunnerError::Malformed.into()) }
    }

    /// Kills the session's processes, and removes all that the runner keeps for it.
    pub async fn erase(&self) -> Result<(), WorkspaceError> {
        self.order(Order::Erase).await
    }

    pub(crate) fn set_owner(&self, owner: Box<dyn Owner>) {
        let _ = self.owner.set(owner);
    }

    pub(crate) async fn dial(&self, port: u16) -> Result<Result<Box<dyn Socket>, PortError>, RunnerError> {
        self.link.dial(&self.session_id, port).await
    }

    pub(crate) fn renew_patience(&self) {
        self.link.renew_patience();
    }

    pub(crate) fn check_reachable(&self) -> Result<(), RunnerError> {
        self.link.check_reachable()
    }

    pub(crate) async fn order<T: DeserializeOwned>(&self, order: Order) -> Result<T, WorkspaceError> {
        self.answer(order.into()).await
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        order: Order,
        access: Access,
        size: Size,
    ) -> Result<T, WorkspaceError> {
        self.answer(Call { order, access, size, attachment: None }).await
    }

    /// The answer, and the bytes that follow it.
    pub(crate) async fn download<T: DeserializeOwned>(&self, order: Order) -> Result<(T, Download), WorkspaceError> {
        let (json, rest) = self.call(order.into()).await?;
        Ok((wire::parse(&json)?, rest))
    }

    /// Sends what `write` writes along with the order. `write` may block.
    pub(crate) async fn upload<T: DeserializeOwned>(
        &self,
        order: Order,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<T, WorkspaceError> {
        // It waits in a file, so that it can be sent again.
        let dir = self.host.settings.data_dir.clone();
        let spooled = blocking(move || {
            let mut out = BufWriter::new(tempfile::tempfile_in(dir)?);
            write(&mut out).and_then(|()| Ok(out.into_inner()?))
        });
        let attachment = Some(Arc::new(spooled.await.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => RunnerError::Malformed.into(),
            io::ErrorKind::TimedOut | io::ErrorKind::ConnectionAborted => RunnerError::Unreachable.into(),
            _ => WorkspaceError::Disk(error),
        })?));
        self.answer(Call { attachment, ..order.into() }).await
    }

    /// How the session stands on the runner now.
    pub(crate) async fn look(&self) -> Result<Standing, WorkspaceError> {
        let (reply, rest) = self.exchange(&Order::Look.into(), None, None, &mut false).await?;
        rest.finish().await;
        Ok(reply.standing)
    }

    async fn answer<T: DeserializeOwned>(&self, call: Call) -> Result<T, WorkspaceError> {
        let (json, rest) = self.call(call).await?;
        rest.finish().await;
        Ok(wire::parse(&json)?)
    }

    /// Boxed, so that a session on this machine carries no room for it.
    fn call(&self, call: Call) -> BoxFuture<'_, Result<(Json, Download), WorkspaceError>> {
        Box::pin(async move {
            let outcome = self.call_until_taken(&call).await;
            if call.access.needs_epoch() && matches!(outcome, Err(WorkspaceError::Runner(_))) {
                // The request may still be on its way. The next epoch keeps it from landing late.
                lock(&self.known).epoch = None;
            }
            outcome
        })
    }

    async fn call_until_taken(&self, call: &Call) -> Result<(Json, Download), WorkspaceError> {
        let starts = if let Order::Start { command, .. } = &call.order { Some(command.task_id) } else { None };
        let mut in_doubt = starts.is_some_and(|task| lock(&self.known).tasks.contains(&task));
        let mut once = None;
        for _ in 0..MAX_REFUSALS {
            let (epoch, _starting) =
                if call.access.needs_epoch() { Some(self.epoch(starts).await?) } else { None }.unzip();
            if call.access.is_once() && !in_doubt {
                once = Some(self.once(call.access).await?);
            }
            let (reply, rest) = self.exchange(call, epoch, once, &mut in_doubt).await?;
            match reply.outcome {
                Outcome::Done(json) => return Ok((json, rest)),
                Outcome::Failed(error) => return Err(error),
                Outcome::Unknown => return Err(RunnerError::Incompatible.into()),
                Outcome::Forgotten if in_doubt => return Err(RunnerError::Forgotten.into()),
                Outcome::Forgotten | Outcome::Expired => in_doubt = false,
                Outcome::Fenced => {
                    let mut known = lock(&self.known);
                    known.epoch.take_if(|known| Some(*known) == epoch);
                    known.tasks.retain(|&task| in_doubt || Some(task) != starts);
                }
            }
        }
        Err(RunnerError::Forgotten.into())
    }

    async fn once(&self, access: Access) -> Result<Once, WorkspaceError> {
        let known = match access {
            Access::OwnerChange => lock(&self.known).standing,
            Access::Input => lock(&self.known).recent_standing(),
            _ => None,
        };
        let since = if let Some(standing) = known { standing } else { self.look().await? };
        Ok(Once { id: fastrand::u128(..), since, is_input: access == Access::Input })
    }

    /// This node's epoch. If the call `starts` a task, no later epoch begins until the guard is dropped, by when it is
    /// known whether the task may have reached the runner.
    async fn epoch(&self, starts: Option<TaskId>) -> Result<(Epoch, Option<RwLockReadGuard<'_, ()>>), WorkspaceError> {
        for _ in 0..MAX_REFUSALS {
            let starting = if starts.is_some() { Some(self.acquiring.read().await) } else { None };
            let current = {
                let mut known = lock(&self.known);
                known.epoch.inspect(|_| known.tasks.extend(starts))
            };
            if let Some(epoch) = current {
                return Ok((epoch, starting));
            }
            drop(starting);
            let _acquiring = self.acquiring.write().await;
            if lock(&self.known).epoch.is_none() {
                self.acquire().await?;
            }
        }
        // Each time, the database said that this node is the owner.
        Err(RunnerError::Malformed.into())
    }

    /// The epoch is read before the database is asked. So if the session changes hands after that, whichever owner comes
    /// second at the runner is refused, and must ask the database again.
    async fn acquire(&self) -> Result<(), WorkspaceError> {
        let after = self.standing().await?.epoch;
        if !self.owner.get().ok_or(RunnerError::Fenced)?.owns().await {
            return Err(RunnerError::Fenced.into());
        }
        let order = Order::Acquire { id: fastrand::u128(..), after, tasks: lock(&self.known).tasks.clone() };
        let (reply, rest) = self.exchange(&order.into(), None, None, &mut false).await?;
        if let Outcome::Done(epoch) = reply.outcome {
            lock(&self.known).epoch = Some(wire::parse(&epoch)?);
        }
        rest.finish().await;
        Ok(())
    }

    async fn standing(&self) -> Result<Standing, WorkspaceError> {
        let known = lock(&self.known).standing;
        match known {
            Some(standing) => Ok(standing),
            None => self.look().await,
        }
    }

    async fn exchange(
        &self,
        call: &Call,
        epoch: Option<Epoch>,
        once: Option<Once>,
        in_doubt: &mut bool,
    ) -> Result<(Reply, Download), RunnerError> {
        let request = Request { tenant: self.tenant.clone(), epoch, once, order: &call.order };
        let line = (Box::<str>::from(wire::to_json(&request)).into_string() + "\n").into();
        let (session_id, tenant, attachment) = (&*self.session_id, &*self.tenant, call.attachment.clone());
        let is_stopping = || match self.owner.get() {
            Some(owner) if epoch.is_some() && !owner.may_own() => Err(RunnerError::Fenced),
            owner => Ok(owner.is_some_and(|owner| owner.is_stopping())),
        };
        let outgoing = Outgoing { session_id, tenant, line, attachment, size: call.size };
        let incoming = self.link.send(&outgoing, in_doubt, &is_stopping).await?;
        let reply = wire::parse_reply(&incoming.line, call.size)?;
        let mut known = lock(&self.known);
        (known.standing, known.heard_at) = (Some(reply.standing), Some(Instant::now()));
        Ok((reply, incoming.rest))
    }
}
