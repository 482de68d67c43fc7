//! `candor acp`: an agent for editors, by version 1 of the Agent Client Protocol.
//!
//! It keeps no state that the journal does not have. A request becomes a call of the server's routes, and each open
//! session is a `Thread` that turns its events into updates.

mod agent;
mod asking;
mod calls;
mod diffs;
mod ending;
mod mcp;
mod prompt;
mod rpc;
mod settings;
mod thread;
mod updates;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use self::{agent::Agent, rpc::Outbox};
use crate::{flags::SessionFlags, run::interrupt::Signals, target::Target};

/// Open sessions and unanswered requests together. Past this, stdin is not read.
const MAX_IN_FLIGHT: usize = 256;
/// How long cancelled turns have to end once the editor has gone.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Acp {
    /// Give each new session an empty folder on the server, in place of the editor's. For a server on another machine
    #[arg(long)]
    managed_workspace: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    flags: SessionFlags,
}

impl Acp {
    /// Returns once the editor has closed stdin or stdout, or on a signal.
    pub async fn run(self) -> Result<()> {
        let (mut signals, mut incoming) = (Signals::listen()?, rpc::read_stdin());
        let (outbox, written) = Outbox::on_stdout();
        let agent = Agent::new(&self, outbox.clone());
        let mut in_flight = FuturesUnordered::new();
        loop {
            tokio::select! {
                // Work comes first, so that messages take effect in the order in which they were sent.
                biased;
                Some(()) = in_flight.next() => {}
                () = signals.next() => break,
                () = outbox.closed() => break,
                message = incoming.recv(), if in_flight.len() < MAX_IN_FLIGHT => match message {
                    Some(message) => in_flight.push(agent.receive(message)),
                    None => break,
                },
            }
        }
        agent.close_sessions();
        let _ = timeout(SHUTDOWN_GRACE, in_flight.collect::<()>()).await;
        agent.disconnect().await;
        drop(outbox);
        // An editor that has closed the pipe has no use for an error.
        let _ = timeout(SHUTDOWN_GRACE, written).await;
        Ok(())
    }
}
