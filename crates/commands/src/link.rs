//! The server's end of the conversation with one supervisor.

use std::{
    collections::HashMap,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use candor_protocol::{Task, TaskId};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
    time::{Instant, MissedTickBehavior, interval, timeout},
};

use crate::{
    Running, ShellOptions, StartError,
    capture::Capture,
    launch::Supervisor,
    survivors,
    wire::{Ending, Frame, Outbox, Refusal, Report, Request, Sighting, Start, host_clock},
};

const MAX_WAITING_ORDERS: usize = 32;
const TICK: Duration = Duration::from_secs(1);
/// How many ticks a supervisor may be late before it is given up. Ticks, unlike a deadline, stand still while the
/// server is frozen, so a thawed server first reads what it missed.
const PATIENCE_TICKS: u32 = 15;
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// How many of a shell's supervisors, past and present, may have a live process.
#[derive(Clone, Default)]
pub struct Occupancy(Arc<AtomicUsize>);

impl Occupancy {
    pub fn any(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 0
    }
}

type Answer = Result<Running, StartError>;
type View = (Task, oneshot::Receiver<Sighting>);

enum Order {
    Start(Start, oneshot::Sender<Answer>),
    Inspect(TaskId, oneshot::Sender<View>),
    /// The sender is dropped once the task is over.
    Stop(TaskId, oneshot::Sender<()>),
}

/// Dropping it ends the supervisor. Each method queues an order and returns where its answer will arrive.
pub struct Link {
    orders: mpsc::Sender<Order>,
    conversation: JoinHandle<()>,
}

impl Link {
    pub fn new(supervisor: Supervisor, options: Arc<ShellOptions>, occupancy: Occupancy) -> Self {
        let (orders, queue) = mpsc::channel(MAX_WAITING_ORDERS);
        Self { orders, conversation: tokio::spawn(converse(supervisor, queue, options, occupancy)) }
    }

    pub fn is_over(&self) -> bool {
        self.orders.is_closed()
    }

    pub async fn start(&self, start: Start) -> oneshot::Receiver<Answer> {
        self.order(|reply| Order::Start(start, reply)).await
    }

    pub async fn inspect(&self, task: TaskId) -> oneshot::Receiver<View> {
        self.order(|reply| Order::Inspect(task, reply)).await
    }

    pub async fn stop(&self, task: TaskId) -> oneshot::Receiver<()> {
        self.order(|reply| Order::Stop(task, reply)).await
    }

    pub async fn close(self) {
        drop(self.orders);
        let _ = self.conversation.await;
    }

    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.orders.send(order(reply)).await;
        answer
    }
}

async fn converse(
    supervisor: Supervisor,
    mut orders: mpsc::Receiver<Order>,
    options: Arc<ShellOptions>,
    occupancy: Occupancy,
) {
    let Supervisor { mut process, mut inbox, outbox, mark } = supervisor;
    let mut lease = options.lease.clone();
    let mut state = Conversation::new(options, outbox, occupancy);
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    state.send_lease();
    while state.late_ticks <= PATIENCE_TICKS && !state.said_farewell {
        tokio::select! {
            frame = inbox.next() => match frame {
                Some(frame) => state.receive(frame).await,
                None => break,
            },
            order = orders.recv(), if state.outbox.is_some() => match order {
                Some(order) => state.obey(order),
                None => state.outbox = None,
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

    drop((orders, inbox, state.outbox.take()));
    let exited = timeout(EXIT_WAIT, process.wait()).await.ok().and_then(Result::ok);
    // The kernel empties a sandbox whose first process ends, and bubblewrap exits by itself only after that.
    let sandbox_ended = state.options.sandbox.is_some() && exited.is_some_and(|status| status.code().is_some());
    let idle = state.tasks.is_empty() && !state.others_alive;
    let left_nothing = sandbox_ended || idle || (exited.is_some() && survivors::is_clear(&mark).await);
    if left_nothing {
        survivors::forget(&mark).await;
    } else {
        tracing::warn!("a command supervisor ended without proof that its processes did");
    }
    state.finish(left_nothing);
}

async fn renewal(lease: &mut Option<watch::Receiver<std::time::Instant>>) {
    if let Some(lease) = lease
        && lease.changed().await.is_ok()
    {
        return;
    }
    pending().await
}

struct Tracked {
    capture: Capture,
    /// Until the supervisor says whether it started.
    unanswered: Option<(oneshot::Sender<Answer>, Running)>,
    /// When its ending is due.
    deadline: Instant,
    inspectors: Vec<oneshot::Sender<Sighting>>,
    stoppers: Vec<oneshot::Sender<()>>,
}

impl Tracked {
    /// Gives the caller its `Running`. False if the caller has left.
    fn hand_over(&mut self) -> bool {
        self.unanswered.take().is_none_or(|(reply, running)| reply.send(Ok(running)).is_ok())
    }

    fn end(mut self, ending: Option<Ending>) {
        self.hand_over();
        self.capture.end(ending);
    }

    /// A task that is known to have started cannot be refused any more, and is lost.
    fn refuse(mut self, error: StartError) {
        match self.unanswered.take() {
            Some((reply, _)) => drop(reply.send(Err(error))),
            None => self.end(None),
        }
    }
}

struct Conversation {
    options: Arc<ShellOptions>,
    /// `None` once the supervisor has been told to end.
    outbox: Option<Outbox>,
    tasks: HashMap<TaskId, Tracked>,
    /// The supervisor's last word on whether it has descendants.
    others_alive: bool,
    occupancy: Occupancy,
    occupied: bool,
    late_ticks: u32,
    said_farewell: bool,
}

impl Conversation {
    fn new(options: Arc<ShellOptions>, outbox: Outbox, occupancy: Occupancy) -> Self {
        Self {
            options,
            outbox: Some(outbox),
            tasks: HashMap::new(),
            others_alive: false,
            occupancy,
            occupied: false,
            late_ticks: 0,
            said_farewell: false,
        }
    }

    fn send(&self, request: &Request) {
        if let Some(outbox) = &self.outbox {
            outbox.send(request);
        }
    }

    fn send_lease(&self) {
        if let Some(lease) = &self.options.lease {
            // Reading this clock first makes a pause between the two readings shorten the lease, not lengthen it.
            let now = host_clock();
            let left = lease.borrow().saturating_duration_since(std::time::Instant::now());
            self.send(&Request::Lease(now + left));
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(start, reply) => self.start(start, reply),
            Order::Inspect(id, reply) => {
                let Some(task) = self.tasks.get_mut(&id) else { return };
                let (inspector, sighting) = oneshot::channel();
                let _ = reply.send((task.capture.view(), sighting));
                task.inspectors.retain(|inspector| !inspector.is_closed());
                task.inspectors.push(inspector);
                if task.inspectors.len() == 1 {
                    self.send(&Request::Inspect(id));
                }
            }
            Order::Stop(id, stopper) => {
                let Some(task) = self.tasks.get_mut(&id) else { return };
                task.deadline = Instant::now();
                task.stoppers.push(stopper);
                self.send(&Request::Stop(id));
            }
        }
    }

    fn start(&mut self, start: Start, reply: oneshot::Sender<Answer>) {
        let (id, most) = (start.task, self.options.settings.max_tasks);
        let mistake = if self.tasks.contains_key(&id) {
            format!("{id} is already running.")
        } else if self.tasks.len() >= most {
            format!("{most} commands are running, which is the limit. Wait for one with task_output, or use task_stop.")
        } else {
            let (capture, running) = Capture::new(id, &self.options);
            let (unanswered, deadline) = (Some((reply, running)), Instant::now() + start.timeout);
            self.tasks.insert(id, Tracked { capture, unanswered, deadline, inspectors: vec![], stoppers: vec![] });
            self.publish_occupancy();
            self.send_lease();
            return self.send(&Request::Start(start));
        };
        let _ = reply.send(Err(StartError::Mistake(mistake)));
    }

    /// A report on a task that is not running is ignored.
    async fn receive(&mut self, frame: Frame<Report>) {
        match frame {
            Frame::Output(id, stream, bytes) => {
                if let Some(task) = self.tasks.get_mut(&id) {
                    task.capture.push(stream, bytes).await;
                }
            }
            Frame::Message(Report::Started(id)) => {
                if self.tasks.get_mut(&id).is_some_and(|task| !task.hand_over()) {
                    self.send(&Request::Stop(id));
                }
            }
            Frame::Message(Report::Refused(id, refusal)) => {
                if let Some(task) = self.remove(id) {
                    task.refuse(explain(refusal));
                }
            }
            Frame::Message(Report::Inspected(id, sighting)) => {
                for inspector in self.tasks.get_mut(&id).into_iter().flat_map(|task| task.inspectors.drain(..)) {
                    let _ = inspector.send(sighting.clone());
                }
            }
            Frame::Message(Report::Ended { task, ending, others_alive }) => {
                self.others_alive = others_alive;
                if let Some(task) = self.remove(task) {
                    self.late_ticks = 0;
                    task.end(Some(ending));
                }
            }
            Frame::Message(Report::Quiet) => {
                self.others_alive = false;
                self.publish_occupancy();
            }
            Frame::Message(Report::Farewell { others_alive }) => {
                (self.others_alive, self.said_farewell) = (others_alive, true);
            }
            Frame::Message(Report::Ready) => {}
        }
    }

    /// Brings the occupancy up to date before anyone hears of the task's end.
    fn remove(&mut self, id: TaskId) -> Option<Tracked> {
        let task = self.tasks.remove(&id);
        self.publish_occupancy();
        task
    }

    fn publish_occupancy(&mut self) {
        let occupied = self.others_alive || !self.tasks.is_empty();
        match (std::mem::replace(&mut self.occupied, occupied), occupied) {
            (false, true) => self.occupancy.0.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.occupancy.0.fetch_sub(1, Ordering::SeqCst),
            _ => return,
        };
    }

    fn awaits_something(&self) -> bool {
        self.outbox.is_none() || !self.tasks.is_empty()
    }

    /// Whether the supervisor is late: with an answer, with an ending, or with its own end.
    fn tick(&mut self) -> bool {
        let now = Instant::now();
        let overdue = |task: &Tracked| task.unanswered.is_some() || task.deadline <= now;
        let late = self.outbox.is_none() || self.tasks.values().any(overdue);
        self.late_ticks = if late { self.late_ticks + 1 } else { 0 };
        late
    }

    fn finish(mut self, left_nothing: bool) {
        let tasks = std::mem::take(&mut self.tasks);
        self.others_alive = !left_nothing;
        self.publish_occupancy();
        for task in tasks.into_values() {
            match self.said_farewell {
                true if self.options.lease_has_ended() => task.refuse(StartError::LeaseLost),
                true => task.refuse(StartError::Supervisor),
                // Even one that was never confirmed may have run.
                false => task.end(None),
            }
        }
    }
}

fn explain(refusal: Refusal) -> StartError {
    let mistake = |text: &str| StartError::Mistake(text.into());
    match refusal {
        Refusal::WorkspaceGone => StartError::WorkspaceGone,
        Refusal::LeaseLost => StartError::LeaseLost,
        Refusal::CwdMissing => mistake("`cwd` is not a folder. Name one inside the workspace, or leave it out."),
        Refusal::CwdOutside => mistake("`cwd` is outside the workspace. Name a folder inside it, or leave it out."),
        Refusal::ShellMissing => {
            tracing::warn!("the shell was not found: install it, or name another in `commands.shell`");
            StartError::Supervisor
        }
        Refusal::SpawnFailed => {
            tracing::warn!("the shell could not be started: check its mode, and the host's memory and process limits");
            StartError::Supervisor
        }
    }
}
