//! Ctrl-C and SIGTERM. The first asks for a cancel, and the second leaves.

use std::io;

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use super::Status;
use crate::{
    report,
    terminal::{self, Tone},
};

/// Resolves at the first signal. The watch is a task of its own, so it works while the turn's output is blocked.
pub fn watch(show_command: Option<String>) -> io::Result<oneshot::Receiver<()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (cancel, interrupted) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        // Once the turn has ended there is nothing to cancel, and the exit is on its way.
        if cancel.is_closed() {
            return;
        }
        terminal::say(&[Tone::Doubt.of("Cancelling. Ctrl-C again leaves at once.")]);
        let _ = cancel.send(());
        interrupt.recv().await;
        report::unknown("you left before it came", show_command).iter().for_each(|line| terminal::say(line));
        std::process::exit(Status::Unsafe as i32);
    });
    Ok(interrupted)
}
