//! A run's stop signal. Once tripped, it stays so.
//!
//! The first cause wins, but a tool's fatal failure overrules an ending that is no failure.

use std::sync::{Arc, Mutex};

use candor_protocol::Origin;
use candor_session::ending::{Cause, Ending};
use tokio_util::sync::{CancellationToken, WaitForCancellationFuture};

use crate::lock;

/// One per run. A child's trips when its parent's does.
#[derive(Debug, Default)]
pub struct Halt {
    ending: Mutex<Option<Ending>>,
    token: CancellationToken,
    parent: Option<Arc<Halt>>,
}

/// The run has been told to stop. Its [`Halt`] has the ending, unless the run was only [released](Halt::release).
#[derive(Debug, Clone, Copy)]
pub struct Halted;

impl Halt {
    pub fn child(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { ending: Mutex::default(), token: self.token.child_token(), parent: Some(self.clone()) })
    }

    /// Stops the run with this ending. A failure must go through `JournalWriter::stop_run`, which makes it durable.
    pub fn trip(&self, ending: Ending) -> Halted {
        if self.is_tripped() && !ending.reaches_root() {
            return Halted;
        }
        let mut latched = lock(&self.ending);
        // A background task can fail fatally after a turn has chosen to end well, but before it has said so.
        let overrules =
            matches!(ending, Ending::Failed(Cause::ToolFatal(_), _)) && !matches!(*latched, Some(Ending::Failed(..)));
        if latched.is_none() || overrules {
            *latched = Some(ending.clone());
        }
        drop(latched);
        if let Some(parent) = self.parent.as_ref().filter(|_| ending.reaches_root()) {
            parent.trip(ending);
        }
        self.token.cancel();
        Halted
    }

    /// Stops the run and its children with no ending, so that another task or server can carry on from the journal.
    pub fn release(&self) {
        self.token.cancel();
    }

    /// Whether this run itself has been given an ending.
    pub fn has_ending(&self) -> bool {
        lock(&self.ending).is_some()
    }

    /// Whether the run was stopped with no ending, its own or an ancestor's, and so goes on elsewhere.
    pub fn is_released(&self) -> bool {
        self.is_tripped()
            && std::iter::successors(Some(self), |halt| halt.parent.as_deref()).all(|halt| !halt.has_ending())
    }

    /// Whether the run was given an ending that it did not choose.
    pub fn is_cut_short(&self) -> bool {
        lock(&self.ending).as_ref().is_some_and(|ending| matches!(ending, Ending::Failed(..)) || ending.stops_tasks())
    }

    pub fn is_tripped(&self) -> bool {
        self.token.is_cancelled()
    }

    pub fn check(&self) -> Result<(), Halted> {
        if self.is_tripped() { Err(Halted) } else { Ok(()) }
    }

    pub fn tripped(&self) -> WaitForCancellationFuture<'_> {
        self.token.cancelled()
    }

    /// Runs `work`, which must be safe to drop at any point, until the stop signal trips.
    pub async fn unless_tripped<T>(&self, work: impl Future<Output = T>) -> Result<T, Halted> {
        tokio::select! {
            biased;
            () = self.tripped() => Err(Halted),
            done = work => Ok(done),
        }
    }

    /// How the run must end, if it was stopped while at `origin`.
    pub fn ending(&self, origin: &Origin) -> Option<Ending> {
        let inherited = || Some(self.parent.as_ref()?.ending(origin)?.for_child(origin.clone()));
        let own = lock(&self.ending).clone();
        own.or_else(inherited)
    }
}
