//! Running as a container's process 1, which has to forward signals and reap orphans.

use std::{
    env, io,
    process::{Command, ExitCode},
};

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

const FORWARDED: [Signal; 6] = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];

/// As process 1, runs this program again as a child, forwards signals to it, reaps orphans, and returns its status.
/// As any other process, returns `None` at once. Reaping in a process of its own takes no child from tokio.
///
/// `main` calls it before any thread starts, and after looking for [`SUPERVISOR_ARG`](crate::SUPERVISOR_ARG), since a
/// sandbox's supervisor is process 1 too:
///
/// ```text
/// if std::env::args_os().nth(1).is_some_and(|arg| arg == SUPERVISOR_ARG) {
///     return supervise();
/// }
/// if let Some(status) = reap_as_init() {
///     return status;
/// }
/// ```
pub fn reap_as_init() -> Option<ExitCode> {
    if !getpid().is_init() {
        return None;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    Some(runtime.and_then(|runtime| runtime.block_on(run_child())).unwrap_or_else(|error| {
        eprintln!("candor: cannot run as process 1: {error}");
        ExitCode::FAILURE
    }))
}

async fn run_child() -> io::Result<ExitCode> {
    let listen = |kind: &Signal| signal(SignalKind::from_raw(kind.as_raw()));
    let mut signals = FORWARDED.iter().map(listen).collect::<io::Result<Vec<_>>>()?;
    let mut exits = signal(SignalKind::child())?;
    let child = Pid::from_child(&Command::new(env::current_exe()?).args(env::args_os().skip(1)).spawn()?);
    loop {
        tokio::select! {
            (_, which, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
                let _ = kill_process(child, FORWARDED[which]);
            }
            _ = exits.recv() => {
                while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                    if pid == child {
                        let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                        return Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into());
                    }
                }
            }
        }
    }
}
