//! The process that starts a session's commands and outlives them all.
//!
//! It is a child subreaper, so no descendant can leave it. It has one thread and never waits for the server, and it
//! kills every descendant when its socket closes or the lease runs out.
//!
//! On a system with no subreaper it looks for orphans now and then, and may miss a daemon. So it never clears its mark there.

mod files;
mod limits;
mod own_output;
mod processes;
mod programs;
mod pty;
mod pump;
mod report_mask;
mod shell_process;
mod sockets;
mod spawn;
mod stage_reports;

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    process::ExitCode,
    time::Duration,
};

use candor_os::ADOPTS_ORPHANS;
use candor_protocol::{OutputStream, TaskId, TaskStatus};
use rustix::process::{self, Signal, WaitOptions};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout},
};

use self::{
    processes::{Orphans, Table},
    programs::{Controls, ProgramRequest, Programs},
    pty::Pty,
    pump::Pumps,
    shell_process::ShellProcess,
};
use crate::{
    Seccomp, cpu, network, sandbox, survivors,
    wire::{
        self, CommandEnd, Frame, Inbox, Outbox, Refusal, Request, Setup, Start, SupervisorMessage, Unenforced,
        host_clock,
    },
};

/// The first argument that makes this binary a supervisor.
pub const SUPERVISOR_ARG: &str = "__supervise";

/// How long to go on killing descendants that will not die, such as another user's.
const KILL_WAIT: Duration = Duration::from_secs(5);
const KILL_POLL: Duration = Duration::from_millis(2);
/// How long a server that may be frozen gets to take the last reports.
const FAREWELL_WAIT: Duration = Duration::from_secs(1);

/// Runs as a supervisor. `main` calls this before any thread starts, when its first argument is [`SUPERVISOR_ARG`].
pub fn supervise() -> ExitCode {
    let runtime =
        spawn::seal_inherited_files().and_then(|()| tokio::runtime::Builder::new_current_thread().enable_all().build());
    match runtime.and_then(|runtime| runtime.block_on(run())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("candor {SUPERVISOR_ARG} is run by the server, and could not start: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> io::Result<()> {
    candor_os::adopt_orphans()?;
    // Dying of a signal would orphan everything. A handler, unlike "ignore", is not passed on to commands.
    for kind in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::PIPE, Signal::USR1, Signal::USR2] {
        drop(signal(SignalKind::from_raw(kind.as_raw()))?);
    }
    let exits = signal(SignalKind::child())?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr()?;
    let mark = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut inbox, outbox, writer) = wire::open(socket, wire::MAX_REQUEST_BYTES)?;
    let Some(Frame::Message(mut setup)) = inbox.next::<Setup>().await else {
        return Err(io::Error::other("its setup is unreadable; the workspace's path must be UTF-8"));
    };
    if setup.opens_port {
        network::port::open_and_send(io::stdin())?;
    }
    let (controls, program_requests) = mpsc::channel(1);
    sockets::serve(io::stdin(), setup.opens_port, Controls(controls))?;
    outbox.send(&SupervisorMessage::Ready(confine(&mut setup)?));

    let mut supervisor = Supervisor {
        setup,
        pumps: Pumps::new(outbox.clone()),
        outbox,
        mark,
        occupied: false,
        lease: None,
        shells: HashMap::new(),
        programs: Programs::default(),
        program_requests,
        orphans: Orphans::default(),
        endings: JoinSet::new(),
    };
    let cause = supervisor.serve(&mut inbox, exits).await;
    supervisor.kill_everything(cause).await;
    let _ = timeout(FAREWELL_WAIT, async {
        supervisor.send_last_reports().await;
        writer.await
    })
    .await;
    Ok(())
}

/// Puts in place what must hold before the first command, and tells what the host does not allow.
fn confine(setup: &mut Setup) -> io::Result<Unenforced> {
    let mut unenforced = Unenforced::default();
    if let Some(limits) = setup.limits {
        // Commands share its user, and could otherwise trace it or take its socket through /proc.
        candor_os::hide_memory()?;
        sandbox::settle()?;
        if limits.seccomp != Seccomp::Off {
            let is_strict = limits.seccomp == Seccomp::Strict;
            let refusal = candor_os::filter_system_calls(is_strict).err();
            unenforced.seccomp = refusal.map(|error| format!("{}: {error}", sandbox::NO_SECCOMP));
            if let Some(cause) = unenforced.seccomp.take_if(|_| is_strict) {
                return Err(io::Error::other(cause));
            }
        }
    }
    unenforced.cpu = setup.cpu_group.and_then(|group| cpu::try_joining(group).err());
    setup.cpu_group.take_if(|_| unenforced.cpu.is_some());
    Ok(unenforced)
}

struct Supervisor {
    setup: Setup,
    outbox: Outbox,
    pumps: Pumps,
    mark: File,
    /// Whether it has descendants.
    occupied: bool,
    lease: Option<Instant>,
    shells: HashMap<TaskId, ShellProcess>,
    programs: Programs,
    program_requests: mpsc::Receiver<ProgramRequest>,
    orphans: Orphans,
    endings: JoinSet<(TaskId, CommandEnd)>,
}

impl Supervisor {
    /// Returns the status for the commands that are still running.
    async fn serve(&mut self, inbox: &mut Inbox, mut exits: tokio::signal::unix::Signal) -> TaskStatus {
        let mut checks = interval(limits::CHECK_EVERY);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                // Requests come first, since one of them may renew the lease.
                biased;
                frame = inbox.next() => match frame {
                    Some(Frame::Message(request)) => self.handle(request),
                    _ => return TaskStatus::Stopped,
                },
                () = sleep_until(self.lease.unwrap_or_else(Instant::now)), if self.lease.is_some() => {
                    return TaskStatus::Lost;
                }
                _ = checks.tick(), if self.occupied && (self.setup.limits.is_some() || !ADOPTS_ORPHANS) => {
                    // No signal tells of an orphan that is not its child.
                    if !ADOPTS_ORPHANS {
                        self.reap();
                    }
                    // A sandbox that cannot be watched must not go on.
                    if self.enforce_limits().is_err() {
                        return TaskStatus::Lost;
                    }
                }
                Some(ended) = self.endings.join_next() => match ended {
                    Ok((task, ending)) => self.report_end(task, ending),
                    Err(_panicked) => return TaskStatus::Lost,
                },
                _ = exits.recv() => self.reap(),
                Some(request) = self.program_requests.recv() => self.start_program(request),
            }
        }
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Lease(deadline) => self.lease = Some(Instant::now() + deadline.saturating_sub(host_clock())),
            Request::Start(start) => {
                let task = start.task;
                let answer = self
                    .start(start)
                    .map_or_else(|why| SupervisorMessage::Refused(task, why), |()| SupervisorMessage::Started(task));
                self.outbox.send(&answer);
                self.reap();
            }
            Request::Stop(task) => {
                if let Some(shell) = self.shells.get_mut(&task) {
                    shell.cut_off(TaskStatus::Stopped);
                }
            }
            Request::Type { task, keys } => {
                if let Some(pty) = self.pty(task) {
                    pty.type_keys(keys);
                }
            }
            Request::Resize(task, size) => {
                if let Some(pty) = self.pty(task) {
                    pty.resize(size);
                }
            }
            Request::Inspect(task) => {
                if let Some(shell) = self.shells.get_mut(&task) {
                    self.outbox.send(&SupervisorMessage::Inspected(task, shell.inspect()));
                }
            }
        }
    }

    fn pty(&self, task: TaskId) -> Option<&Pty> {
        self.shells.get(&task)?.pty.as_ref()
    }

    fn start(&mut self, start: Start) -> Result<(), Refusal> {
        let prepared = spawn::prepare(&self.setup, &start, &self.mark)?;
        self.occupy()?;
        let (task, shell) = (start.task, prepared.spawn(&start, &self.outbox)?);
        let (shell, ending) = ShellProcess::watch(task, shell, start.timeout, &self.pumps);
        self.shells.insert(task, shell);
        self.endings.spawn(async move { (task, ending.await) });
        Ok(())
    }

    fn start_program(&mut self, request: ProgramRequest) {
        if self.occupy().is_ok() {
            self.outbox.send(&SupervisorMessage::Occupied);
            self.programs.start(&self.setup, request);
        }
        self.reap();
    }

    /// The last step before a process is started.
    fn occupy(&mut self) -> Result<(), Refusal> {
        if !self.occupied {
            survivors::set_occupied(&self.mark, true).map_err(Refusal::spawn_failed)?;
            self.occupied = true;
        }
        if self.lease.is_some_and(|deadline| deadline <= Instant::now()) { Err(Refusal::LeaseLost) } else { Ok(()) }
    }

    /// Collects the children that have exited, and notes when none is left.
    fn reap(&mut self) {
        let has_children = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    self.shells.values_mut().for_each(|shell| shell.note_exit(pid, status));
                    self.programs.note_exit(pid, status);
                }
                Err(rustix::io::Errno::CHILD) => break false,
                _ => break true,
            }
        };
        // The search comes first, since it is also how a new daemon is noticed.
        if (!ADOPTS_ORPHANS && processes::may_have_descendants()) || has_children {
            return;
        }
        if std::mem::take(&mut self.occupied) {
            if ADOPTS_ORPHANS {
                let _ = survivors::set_occupied(&self.mark, false);
            }
            self.orphans = Orphans::default();
            self.outbox.send(&SupervisorMessage::Quiet);
        }
    }

    fn report_end(&mut self, task: TaskId, ending: CommandEnd) {
        let Some(shell) = self.shells.remove(&task) else { return };
        self.reap();
        let shells = Vec::from_iter(self.shells.values().map(|shell| shell.pid).chain(self.programs.pids()));
        let left = if self.occupied { self.orphans.claim(&shells) } else { Vec::new() };
        let ending = shell.complete(ending, &left);
        self.outbox.send(&SupervisorMessage::Ended { task, ending, others_alive: self.occupied });
    }

    fn enforce_limits(&self) -> io::Result<()> {
        if let Some(limits) = &self.setup.limits
            && let Some(notice) = limits::enforce(limits)?
        {
            for (&task, shell) in &self.shells {
                let (stream, notice) = match shell.pty {
                    Some(_) => (OutputStream::Stdout, notice.replace('\n', "\r\n")),
                    None => (OutputStream::Stderr, notice.clone()),
                };
                self.outbox.send_output(task, stream, notice.as_bytes(), None);
            }
        }
        Ok(())
    }

    async fn kill_everything(&mut self, cause: TaskStatus) {
        self.shells.values_mut().for_each(|shell| shell.cut_off(cause));
        let began = Instant::now();
        self.reap();
        while self.occupied && began.elapsed() < KILL_WAIT {
            limits::kill_sandbox();
            if let Ok(table) = Table::read() {
                processes::signal_all(&table.descendants(process::getpid()), Signal::KILL);
            }
            sleep(KILL_POLL).await;
            self.reap();
        }
    }

    async fn send_last_reports(mut self) {
        while let Some(ended) = self.endings.join_next().await {
            if let Ok((task, ending)) = ended {
                self.report_end(task, ending);
            }
        }
        self.outbox.send(&SupervisorMessage::Farewell { others_alive: self.occupied });
    }
}
