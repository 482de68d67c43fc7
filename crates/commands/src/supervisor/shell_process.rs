//! One command, from its shell's start to its ending.

use std::time::Duration;

use candor_protocol::{OutputStream, Process, TaskId, TaskStatus};
use futures_util::future::OptionFuture;
use rustix::process::{Pid, Signal, WaitStatus, kill_process, kill_process_group};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    files::{OutputFiles, Tails},
    processes::{self, Entry, Table},
    pty::Pty,
    pump::{Pump, Pumps},
    report_mask::ReportMask,
    spawn::Spawned,
    stage_reports::StageReports,
};
use crate::wire::{CommandEnd, ProcessReport, millis};

/// Between SIGTERM and SIGKILL: enough to remove a lock file.
const GRACE: Duration = Duration::from_millis(500);
/// How long to go on killing descendants that will not die, such as another user's.
const KILL_WAIT: Duration = Duration::from_secs(4);
const KILL_POLL: Duration = Duration::from_millis(5);

/// The supervisor's handle on a command.
pub struct ShellProcess {
    pub pid: Pid,
    /// Its terminal, until the shell exits.
    pub pty: Option<Pty>,
    files: OutputFiles,
    mask: ReportMask,
    stage_reports: Option<StageReports>,
    /// `None` once the shell is reaped, after which its number may be another process's.
    exit: Option<oneshot::Sender<WaitStatus>>,
    cut_off: Option<oneshot::Sender<TaskStatus>>,
}

impl ShellProcess {
    /// The future gives the ending once all of the command's output has been sent.
    pub fn watch(
        task: TaskId,
        shell: Spawned,
        time_limit: Duration,
        pumps: &Pumps,
    ) -> (Self, impl Future<Output = CommandEnd> + use<>) {
        let Spawned { pid, stdout, stderr, pty, files, mask, stage_reports } = shell;
        let stdout = pumps.start(task, OutputStream::Stdout, stdout);
        let stderr = stderr.map(|stderr| pumps.start(task, OutputStream::Stderr, stderr));
        let ((exit, exited), (cut_off, cause)) = (oneshot::channel(), oneshot::channel());
        let shell = Self { pid, pty, files, mask, stage_reports, exit: Some(exit), cut_off: Some(cut_off) };
        let ending = async move {
            let ending = outcome(pid, time_limit, exited, cause).await;
            tokio::join!(stdout.drain(), OptionFuture::from(stderr.map(Pump::drain)));
            ending
        };
        (shell, ending)
    }

    /// Adds the processes that were `left`, and then the files: in the other order, one could write and exit unseen.
    pub fn complete(mut self, ending: CommandEnd, left: &[Entry]) -> CommandEnd {
        let left = if ending.status == TaskStatus::Exited { left } else { &[] };
        let processes = self.list(left);
        let Tails { redirected, redirect_not_found, .. } = self.files.tails(&self.mask);
        // The stages of a command that was killed did not fail by themselves.
        let reports = self.stage_reports.filter(|_| ending.status == TaskStatus::Exited);
        let failed_stages = reports.map(|reports| reports.failed(&self.mask)).unwrap_or_default();
        CommandEnd { redirected, redirect_not_found, processes, failed_stages, ..ending }
    }

    pub fn note_exit(&mut self, pid: Pid, status: WaitStatus) {
        if let Some(exit) = self.exit.take_if(|_| pid == self.pid) {
            let _ = exit.send(status);
            self.pty = None;
        }
    }

    pub fn cut_off(&mut self, cause: TaskStatus) {
        if let Some(cut_off) = self.cut_off.take() {
            let _ = cut_off.send(cause);
        }
    }

    pub fn inspect(&mut self) -> ProcessReport {
        let table = self.exit.as_ref().and_then(|_| Table::read().ok());
        let processes = table.map(|table| self.list(&table.tree(self.pid))).unwrap_or_default();
        let Tails { redirected, files_silent_ms, .. } = self.files.tails(&self.mask);
        ProcessReport { processes, redirected, files_silent_ms }
    }

    /// Lists processes, and notes where they write.
    fn list(&mut self, entries: &[Entry]) -> Vec<Process> {
        for entry in entries.iter().filter(|entry| entry.session == self.pid.as_raw_pid()) {
            self.files.discover(entry.pid);
        }
        processes::list(entries, self.pid, &self.mask)
    }
}

async fn outcome(
    shell: Pid,
    time_limit: Duration,
    mut exited: oneshot::Receiver<WaitStatus>,
    cause: oneshot::Receiver<TaskStatus>,
) -> CommandEnd {
    let began = Instant::now();
    let (cause, status) = tokio::select! {
        biased;
        cause = cause => (cause.unwrap_or(TaskStatus::Lost), kill_tree(shell, &mut exited).await),
        status = &mut exited => (TaskStatus::Exited, status.ok()),
        () = sleep(time_limit) => (TaskStatus::TimedOut, kill_tree(shell, &mut exited).await),
    };
    let (exit_code, signal) = status.map_or((None, None), |status| (status.exit_status(), status.terminating_signal()));
    // A shell that exited before it could be killed came to its own end.
    let status = if exit_code.is_some() { TaskStatus::Exited } else { cause };
    let may_have_survivors = cause != TaskStatus::Exited && !candor_os::ADOPTS_ORPHANS;
    CommandEnd {
        status,
        exit_code,
        signal,
        may_have_survivors,
        elapsed_ms: millis(began.elapsed()),
        ..CommandEnd::default()
    }
}

/// Kills the shell last. Until then it is held still, so that it runs no more of its script and goes on adopting
/// whatever its dying descendants leave.
pub async fn kill_tree(shell: Pid, exited: &mut oneshot::Receiver<WaitStatus>) -> Option<WaitStatus> {
    let began = Instant::now();
    let (mut warned, mut was_empty) = (None::<Instant>, false);
    loop {
        // Nothing is awaited between this check and the signals, so the number is still the shell's.
        if let Ok(status) = exited.try_recv() {
            return Some(status);
        }
        let _ = kill_process(shell, Signal::STOP);
        let Ok(table) = Table::read() else { break };
        let (descendants, held) = (table.descendants(shell), table.is_held(shell));
        // The table is not read in one instant, so it takes two readings to show that nothing is left.
        let empty = held && descendants.is_empty();
        if empty && was_empty {
            break;
        }
        if began.elapsed() > KILL_WAIT {
            processes::signal_all(&descendants, Signal::KILL);
            break;
        }
        was_empty = empty;
        // The grace counts from the warning, so that a slow reading of the table does not use it up.
        if warned.is_some_and(|at| at.elapsed() > GRACE) {
            processes::signal_all(&descendants, Signal::KILL);
        } else if warned.is_none() && (held || began.elapsed() > GRACE) {
            processes::signal_all(&descendants, Signal::TERM);
            warned = Some(Instant::now());
        }
        sleep(KILL_POLL).await;
    }
    let _ = kill_process_group(shell, Signal::KILL);
    timeout(KILL_WAIT, exited).await.ok()?.ok()
}
