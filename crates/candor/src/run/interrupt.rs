//! Ctrl-C and SIGTERM. Before a prompt is sent they end the command. During a turn the first asks for a cancel, and the
//! second leaves.

use std::io;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::Status;
use crate::{
    client::Trouble,
    report,
    terminal::{self, Tone},
};

/// Holds each signal that has come since it was made.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

/// Watches for signals during one turn, in a task of its own, so that it works while the turn's output is blocked.
pub struct Watch {
    /// Cancelled at the first signal.
    pub stop: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// For work that comes before the prompt is sent.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.next() => Err(Trouble::stopped(false).into()),
            outcome = work => outcome,
        }
    }

    pub fn watch(mut self, show_command: Option<String>) -> Watch {
        let stop = CancellationToken::new();
        let asked = stop.clone();
        let task = tokio::spawn(async move {
            self.next().await;
            terminal::say(&[Tone::Doubt.of("Cancelling. Ctrl-C again leaves at once.")]);
            asked.cancel();
            self.interrupt.recv().await;
            report::unknown("you left before it came", show_command).iter().for_each(|line| terminal::say(line));
            std::process::exit(Status::Unsafe as i32);
        });
        Watch { stop, _task: AbortOnDropHandle::new(task) }
    }
}
