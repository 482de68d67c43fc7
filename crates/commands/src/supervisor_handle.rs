//! The task that talks to one supervisor, and the handle on it.

use std::{future::pending, sync::Arc, time::Duration};

use candor_protocol::{TaskId, hosts::AllowedHosts, mask::Mask};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
    time::{MissedTickBehavior, interval, timeout},
};

use crate::{
    ShellOptions, Terminal,
    dial::Dialer,
    launch::Supervisor,
    survivors,
    tracker::{Answer, Occupancy, Order, TaskTracker, View},
    wire::Start,
};

const MAX_WAITING_ORDERS: usize = 32;
const TICK: Duration = Duration::from_secs(1);
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// Dropping it ends the supervisor. Each method queues an order and returns where its answer will arrive.
pub struct SupervisorHandle {
    orders: mpsc::Sender<Order>,
    task: JoinHandle<()>,
    pub dialer: Arc<Dialer>,
}

impl SupervisorHandle {
    pub fn new(supervisor: Supervisor, options: Arc<ShellOptions>, occupancy: Occupancy) -> Self {
        let (orders, queue) = mpsc::channel(MAX_WAITING_ORDERS);
        let dialer = supervisor.dialer.clone();
        Self { orders, dialer, task: tokio::spawn(track(supervisor, queue, options, occupancy)) }
    }

    pub fn is_over(&self) -> bool {
        self.orders.is_closed()
    }

    pub async fn start(&self, start: Start) -> oneshot::Receiver<Answer> {
        self.order(|reply| Order::Start(start, reply)).await
    }

    pub async fn allow(&self, hosts: AllowedHosts) {
        let _ = self.orders.send(Order::Allow(hosts)).await;
    }

    pub async fn set_mask(&self, mask: Mask) -> oneshot::Receiver<()> {
        self.order(|reply| Order::Mask(mask, reply)).await
    }

    pub async fn inspect(&self, task: TaskId) -> oneshot::Receiver<View> {
        self.order(|reply| Order::Inspect(task, reply)).await
    }

    pub async fn terminal(&self, task: TaskId) -> oneshot::Receiver<Terminal> {
        self.order(|reply| Order::Terminal(task, reply)).await
    }

    pub async fn stop(&self, task: TaskId) -> oneshot::Receiver<()> {
        self.order(|reply| Order::Stop(task, reply)).await
    }

    pub async fn close(self) {
        drop(self.orders);
        let _ = self.task.await;
    }

    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.orders.send(order(reply)).await;
        answer
    }
}

async fn track(
    supervisor: Supervisor,
    mut orders: mpsc::Receiver<Order>,
    options: Arc<ShellOptions>,
    occupancy: Occupancy,
) {
    let Supervisor { mut process, mut inbox, outbox, mark, cpu_group, network, .. } = supervisor;
    let mut lease = options.lease.clone();
    let mut state = TaskTracker::new(options.clone(), outbox, occupancy, network);
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    state.send_lease();
    while !state.is_over() {
        tokio::select! {
            frame = inbox.next() => match frame {
                Some(frame) => state.receive(frame).await,
                None => break,
            },
            order = orders.recv(), if !state.is_hung_up() => match order {
                Some(order) => state.obey(order).await,
                None => state.hang_up(),
            },
            () = renewal(&mut lease) => state.send_lease(),
            _ = ticks.tick(), if state.awaits_something() => {
                if state.tick() && let Some(pid) = process.id().and_then(|pid| Pid::from_raw(pid as i32)) {
                    // Outside a sandbox, a command can have stopped it.
                    let _ = kill_process(pid, Signal::CONT);
                }
            }
        }
    }

    state.hang_up();
    drop((orders, inbox));
    let exited = timeout(EXIT_WAIT, process.wait()).await.ok().and_then(Result::ok);
    // The kernel empties a sandbox whose first process ends, and bubblewrap exits by itself only after that.
    let sandbox_ended = options.sandbox.is_some() && exited.is_some_and(|status| status.code().is_some());
    let left_nothing = sandbox_ended || state.is_idle() || (exited.is_some() && survivors::is_clear(&mark).await);
    if !left_nothing {
        tracing::warn!("a command supervisor ended without proof that its processes did");
    } else if candor_os::ADOPTS_ORPHANS || survivors::is_clear(&mark).await {
        survivors::forget(&mark).await;
    }
    drop(cpu_group);
    state.finish(left_nothing).await;
}

async fn renewal(lease: &mut Option<watch::Receiver<std::time::Instant>>) {
    if let Some(lease) = lease
        && lease.changed().await.is_ok()
    {
        return;
    }
    pending().await
}
