//! What the server knows of one supervisor's tasks, and how each order and report changes that.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use candor_protocol::{Task, TaskId, hosts::AllowedHosts, mask::Mask};
use tokio::{sync::oneshot, time::Instant};

use crate::{
    Running, ShellOptions, StartError, Terminal,
    capture::Capture,
    network::{Facts, Network},
    terminal::OpenTerminal,
    wire::{CommandEnd, Frame, Outbox, ProcessReport, Refusal, Request, Start, SupervisorMessage, host_clock},
};

/// How many ticks a supervisor may be late before it is given up. Ticks, unlike a deadline, stand still while the
/// server is frozen, so a thawed server first reads what it missed.
const PATIENCE_TICKS: u32 = 15;

/// How many of a shell's supervisors, past and present, may have a live process.
#[derive(Clone, Default)]
pub struct Occupancy(Arc<AtomicUsize>);

impl Occupancy {
    pub fn any(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 0
    }
}

pub type Answer = Result<Running, StartError>;
pub type View = (Task, Mask, oneshot::Receiver<ProcessReport>);

pub enum Order {
    Allow(AllowedHosts),
    /// The sender is dropped once every task has this mask.
    Mask(Mask, oneshot::Sender<()>),
    Start(Start, oneshot::Sender<Answer>),
    Inspect(TaskId, oneshot::Sender<View>),
    Terminal(TaskId, oneshot::Sender<Terminal>),
    /// The sender is dropped once the task is over.
    Stop(TaskId, oneshot::Sender<()>),
}

struct Tracked {
    /// Dropped before the log, so that no reader takes the log's end for a failed write.
    terminal: Option<OpenTerminal>,
    capture: Capture,
    /// Until the supervisor says whether it started.
    unanswered: Option<(oneshot::Sender<Answer>, Running)>,
    /// When its ending is due.
    deadline: Instant,
    inspectors: Vec<oneshot::Sender<ProcessReport>>,
    stoppers: Vec<oneshot::Sender<()>>,
    /// What it reached. Empty until it ends.
    facts: Facts,
}

impl Tracked {
    /// Gives the caller its `Running`. False if the caller has left.
    fn hand_over(&mut self) -> bool {
        self.unanswered.take().is_none_or(|(reply, running)| reply.send(Ok(running)).is_ok())
    }

    fn end(mut self, ending: Option<CommandEnd>) {
        self.hand_over();
        drop(self.terminal);
        self.capture.end(ending, &self.facts);
    }

    /// A task that is known to have started cannot be refused any more, and is lost.
    fn refuse(mut self, error: StartError) {
        match self.unanswered.take() {
            Some((reply, _)) => drop(reply.send(Err(error))),
            None => self.end(None),
        }
    }
}

pub struct TaskTracker {
    options: Arc<ShellOptions>,
    /// `None` once the supervisor has been told to end.
    outbox: Option<Outbox>,
    network: Option<Network>,
    tasks: HashMap<TaskId, Tracked>,
    /// The supervisor's last word on whether it has descendants.
    others_alive: bool,
    occupancy: Occupancy,
    occupied: bool,
    late_ticks: u32,
    said_farewell: bool,
}

impl TaskTracker {
    pub fn new(options: Arc<ShellOptions>, outbox: Outbox, occupancy: Occupancy, network: Option<Network>) -> Self {
        Self {
            options,
            outbox: Some(outbox),
            network,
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

    pub fn send_lease(&self) {
        if let Some(lease) = &self.options.lease {
            // Reading this clock first makes a pause between the two readings shorten the lease, not lengthen it.
            let now = host_clock();
            let left = lease.borrow().saturating_duration_since(std::time::Instant::now());
            self.send(&Request::Lease(now + left));
        }
    }

    pub async fn obey(&mut self, order: Order) {
        match order {
            Order::Allow(hosts) => {
                if let Some(network) = &self.network {
                    network.allow(hosts);
                }
            }
            Order::Mask(mask, _done) => self.tasks.values_mut().for_each(|task| task.capture.set_mask(&mask)),
            Order::Start(start, reply) => self.start(start, reply).await,
            Order::Inspect(id, reply) => {
                let Some(task) = self.tasks.get_mut(&id) else { return };
                let (inspector, report) = oneshot::channel();
                let facts = self.network.as_ref().map(|network| network.so_far(id)).unwrap_or_default();
                let _ = reply.send((facts.add_to(task.capture.view()), task.capture.mask().clone(), report));
                task.inspectors.retain(|inspector| !inspector.is_closed());
                task.inspectors.push(inspector);
                if task.inspectors.len() == 1 {
                    self.send(&Request::Inspect(id));
                }
            }
            Order::Terminal(id, reply) => {
                if let Some(terminal) = self.terminal(id) {
                    let _ = reply.send(terminal.handle());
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

    fn terminal(&self, id: TaskId) -> Option<&OpenTerminal> {
        self.tasks.get(&id)?.terminal.as_ref()
    }

    async fn start(&mut self, start: Start, reply: oneshot::Sender<Answer>) {
        let (id, most) = (start.task, self.options.settings.max_tasks);
        let mistake = if self.tasks.contains_key(&id) {
            format!("{id} is already running.")
        } else if self.tasks.len() >= most {
            format!("{most} commands are running, which is the limit. Wait for one with task_output, or use task_stop.")
        } else {
            let (mut capture, running) = Capture::new(id, &self.options);
            let outbox = self.outbox.as_ref().filter(|_| start.terminal.is_some());
            let terminal = outbox.map(|outbox| OpenTerminal::new(id, outbox, capture.for_terminal()));
            // Equal masks share their memory.
            let mut masks = self.tasks.values().map(|task| task.capture.mask());
            capture.set_mask(masks.find(|mask| **mask == start.secrets).unwrap_or(&start.secrets));
            let (unanswered, deadline) = (Some((reply, running)), Instant::now() + start.timeout);
            let (inspectors, stoppers, facts) = Default::default();
            self.tasks.insert(id, Tracked { terminal, capture, unanswered, deadline, inspectors, stoppers, facts });
            self.publish_occupancy();
            if let Some(network) = &self.network {
                network.begin(id).await;
            }
            self.send_lease();
            return self.send(&Request::Start(start));
        };
        let _ = reply.send(Err(StartError::Mistake(mistake)));
    }

    /// A report on a task that is not running is ignored.
    pub async fn receive(&mut self, frame: Frame<SupervisorMessage>) {
        match frame {
            Frame::Output(id, stream, bytes) => {
                if let Some(task) = self.tasks.get_mut(&id) {
                    task.capture.push(stream, bytes).await;
                    if let Some(terminal) = &task.terminal {
                        task.capture.show_on_terminal(|held| terminal.was_typed(held)).await;
                    }
                }
            }
            Frame::Message(SupervisorMessage::Started(id)) => {
                if self.tasks.get_mut(&id).is_some_and(|task| !task.hand_over()) {
                    self.send(&Request::Stop(id));
                }
            }
            Frame::Message(SupervisorMessage::Refused(id, refusal)) => {
                if let Some(task) = self.remove(id).await {
                    task.refuse(explain(refusal));
                }
            }
            Frame::Message(SupervisorMessage::Inspected(id, report)) => {
                for inspector in self.tasks.get_mut(&id).into_iter().flat_map(|task| task.inspectors.drain(..)) {
                    let _ = inspector.send(report.clone());
                }
            }
            Frame::Message(SupervisorMessage::Typed(id)) => {
                self.terminal(id).into_iter().for_each(OpenTerminal::note_typed)
            }
            Frame::Message(SupervisorMessage::Ended { task, ending, others_alive }) => {
                self.others_alive = others_alive;
                if let Some(task) = self.remove(task).await {
                    self.late_ticks = 0;
                    task.end(Some(ending));
                }
            }
            Frame::Message(news @ (SupervisorMessage::Occupied | SupervisorMessage::Quiet)) => {
                self.others_alive = matches!(news, SupervisorMessage::Occupied);
                self.publish_occupancy();
            }
            Frame::Message(SupervisorMessage::Farewell { others_alive }) => {
                (self.others_alive, self.said_farewell) = (others_alive, true);
            }
            Frame::Message(SupervisorMessage::Ready(_)) => {}
        }
    }

    /// Brings the occupancy up to date before anyone hears of the task's end.
    async fn remove(&mut self, id: TaskId) -> Option<Tracked> {
        let task = self.tasks.remove(&id);
        self.publish_occupancy();
        Some(self.with_facts(id, task?).await)
    }

    /// Completes a task that is over: the last of its output, and what it reached.
    async fn with_facts(&self, id: TaskId, mut task: Tracked) -> Tracked {
        task.capture.flush().await;
        match &self.network {
            Some(network) => Tracked { facts: network.end(id).await, ..task },
            None => task,
        }
    }

    fn publish_occupancy(&mut self) {
        let occupied = !self.is_idle();
        match (std::mem::replace(&mut self.occupied, occupied), occupied) {
            (false, true) => self.occupancy.0.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.occupancy.0.fetch_sub(1, Ordering::SeqCst),
            _ => return,
        };
    }

    /// Tells the supervisor to end. Its last reports still count.
    pub fn hang_up(&mut self) {
        self.outbox = None;
    }

    pub fn is_hung_up(&self) -> bool {
        self.outbox.is_none()
    }

    pub fn is_over(&self) -> bool {
        self.said_farewell || self.late_ticks > PATIENCE_TICKS
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty() && !self.others_alive
    }

    pub fn awaits_something(&self) -> bool {
        self.is_hung_up() || !self.tasks.is_empty()
    }

    /// Whether the supervisor is late: with an answer, with an ending, or with its own end.
    pub fn tick(&mut self) -> bool {
        let now = Instant::now();
        let overdue = |task: &Tracked| task.unanswered.is_some() || task.deadline <= now;
        let late = self.is_hung_up() || self.tasks.values().any(overdue);
        self.late_ticks = if late { self.late_ticks + 1 } else { 0 };
        late
    }

    pub async fn finish(mut self, left_nothing: bool) {
        if let Some(network) = &self.network {
            network.close();
        }
        let tasks = std::mem::take(&mut self.tasks);
        self.others_alive = !left_nothing;
        self.publish_occupancy();
        for (id, task) in tasks {
            let task = self.with_facts(id, task).await;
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
        Refusal::NoTerminal(number) => {
            let cause = number.map(|number| std::io::Error::from_raw_os_error(number).to_string());
            tracing::warn!(cause, "no terminal could be opened: check /dev/ptmx, and the sysctl kernel.pty.max");
            if number == Some(libc::ENOSPC) { StartError::NoTerminal } else { StartError::Supervisor }
        }
        Refusal::SpawnFailed(number) => {
            let cause = number.map(|number| std::io::Error::from_raw_os_error(number).to_string());
            tracing::warn!(
                cause,
                "the shell could not be started: check its mode, and the host's memory and process limits"
            );
            StartError::Supervisor
        }
    }
}
