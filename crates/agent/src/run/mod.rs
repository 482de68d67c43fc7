//! A run is one agent's part in a turn. This is what the stages and the tools work with.

mod fallback;
mod request;
mod toolbox;

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use candor_protocol::{AgentId, BlockReason, Origin, SessionOptions, Stage, Timestamp, Usage, stored::SnapshotId};
use candor_session::{
    State,
    ending::{Cause, Ending},
    record::{Attempt, AttemptOutcome, Author, Gauge, Record, Warning},
};
use candor_tools::Schema;
use candor_workspace::WorkspaceError;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use crate::{
    Tenant,
    halt::{Halt, Halted},
    journal::JournalWriter,
    live::LiveSession,
};

pub use fallback::ModelChain;
pub use request::{BYTES_PER_TOKEN, RequestUsage, provider_cause, tokens_in};
pub use toolbox::{Toolbox, spec_for};

/// Past this many in a turn, further ones are only logged.
const MAX_WARNINGS: usize = 64;

/// A run's identity and stop signal. It exists before the first stage, so a failure there still gets an ending.
#[derive(Clone)]
pub struct RunHandle {
    pub session: Arc<LiveSession>,
    pub by: Author,
    pub halt: Arc<Halt>,
    /// The tasks of its children.
    pub children: TaskTracker,
}

/// What the first two stages settle for a turn, and its children share. None of it says how far the turn has got.
pub struct TurnSetup {
    pub tenant: Tenant,
    pub options: Arc<SessionOptions>,
    pub models: ModelChain,
    pub toolbox: Toolbox,
    pub system_prompt: String,
    /// The git branch, as the turn began.
    pub branch: Option<String>,
    pub output_schema: Option<Schema>,
    /// The workspace before the first call that can change it.
    pub before: OnceCell<Option<SnapshotId>>,
}

/// A run that is ready to ask its model.
pub struct Run {
    handle: RunHandle,
    pub turn: Arc<TurnSetup>,
    /// 0 for the root agent.
    pub depth: u32,
    /// Which of the turn's models it asks, from 0.
    model_place: AtomicUsize,
}

impl RunHandle {
    pub fn new(session: &Arc<LiveSession>, by: Author, halt: Arc<Halt>) -> Self {
        Self { session: session.clone(), by, halt, children: TaskTracker::new() }
    }

    pub fn append(&self, record: Record) {
        self.session.journal.write(|journal| journal.append(self.by, record));
    }

    /// Sends clients a `Notice`, unless this turn has already had the same one.
    pub fn warn(&self, code: &str, message: impl Into<String>) {
        let warning = Warning { code: code.to_owned(), message: message.into() };
        self.session.journal.write(|journal| {
            if journal.turns.warnings.len() >= MAX_WARNINGS {
                tracing::warn!(code, "a turn has too many notices");
            } else if !journal.turns.warnings.contains(&warning) {
                journal.append(self.by, Record::Warned(warning));
            }
        });
    }

    /// Returns once all that `write` appended is durable. If it cannot be, the stop signal has tripped.
    pub async fn commit<T>(&self, write: impl FnOnce(&mut JournalWriter) -> T) -> Result<T, Halted> {
        Ok(self.session.journal.commit(write).await?)
    }

    /// Waits until `check` finds what it looks for, or the run is stopped.
    pub async fn until<T>(&self, check: impl Fn(&State) -> Option<T>) -> Result<T, Halted> {
        Ok(self.halt.unless_tripped(self.session.journal.until(|journal| check(journal))).await??)
    }

    pub fn origin(&self) -> Origin {
        self.session.journal.read(|state| state.origin(self.by.agent))
    }

    /// Tells the run to stop, and how it ends. The first ending wins.
    pub fn stop(&self, ending: Ending) -> Halted {
        self.session.journal.write(|journal| journal.stop_run(self.by.agent, &self.halt, ending))
    }

    /// Ends the run short of an answer. It waits for its children, so that no call of theirs is cut off.
    pub async fn block(&self, reason: BlockReason) -> Halted {
        match self.until(|state| (!state.has_running_children(self.by.agent)).then_some(())).await {
            Ok(()) => self.stop(Ending::Blocked(reason)),
            Err(halted) => halted,
        }
    }

    pub fn fail(&self, cause: Cause) -> Halted {
        self.stop(Ending::failed(cause, self.origin()))
    }

    pub fn fail_in(&self, stage: Stage, cause: Cause) -> Halted {
        self.stop(Ending::failed(cause, Origin { stage, ..self.origin() }))
    }

    /// For a stage that cannot use the workspace.
    pub fn fail_for(&self, stage: Stage, error: WorkspaceError) -> Halted {
        match error {
            WorkspaceError::Runner(cause) if self.session.abandon_if_fenced(cause) => Halted,
            WorkspaceError::Runner(_) => self.fail_in(stage, Cause::RunnerUnavailable),
            error => self.fail_in(stage, storage_failed(error)),
        }
    }
}

impl Run {
    pub fn root(handle: RunHandle, turn: TurnSetup) -> Self {
        Self { handle, turn: Arc::new(turn), depth: 0, model_place: 0.into() }
    }

    /// A child works under its parent's stop signal, budget and rights.
    pub fn child(&self, agent: AgentId) -> Self {
        let handle = RunHandle::new(&self.session, Author { agent, ..self.by }, self.halt.child());
        Self { handle, turn: self.turn.clone(), depth: self.depth + 1, model_place: self.model_place().into() }
    }

    fn model_place(&self) -> usize {
        self.model_place.load(Ordering::Relaxed)
    }

    fn set_model_place(&self, place: usize) {
        self.model_place.store(place, Ordering::Relaxed);
    }

    pub fn may_have_children(&self) -> bool {
        self.depth < self.session.services.settings.subagents.max_depth
    }

    /// How the turn stands, once `more` is counted.
    pub fn gauge(&self, state: &State, mut more: Usage, context_permille: u64) -> Gauge {
        let turn = self.by.turn.and_then(|id| state.turns.all.get(&id));
        more += turn.map(|turn| turn.spent.usage).unwrap_or_default();
        let elapsed = turn.and_then(|turn| turn.began).map(|(_, began)| Timestamp::now().since(began));
        Gauge {
            model: self.model().name().to_owned(),
            elapsed_ms: elapsed.unwrap_or_default().as_millis() as u64,
            tokens_in: more.input_tokens,
            tokens_out: more.output_tokens,
            context_permille,
        }
    }

    /// Records one request to the provider, and what it cost.
    pub fn charge(
        &self,
        journal: &mut JournalWriter,
        tokens: RequestUsage,
        context_permille: u64,
        outcome: AttemptOutcome,
    ) {
        let RequestUsage { usage, unreported } = tokens;
        let price = self.session.services.settings.prices.get(self.model().name());
        let cost = price.map(|price| price.of(usage) + price.of(unreported.unwrap_or_default()));
        let gauge = self.gauge(journal, usage, context_permille);
        journal.append(self.by, Record::Attempted(Box::new(Attempt { gauge, usage, unreported, cost, outcome })));
    }
}

impl Deref for Run {
    type Target = RunHandle;

    fn deref(&self) -> &RunHandle {
        &self.handle
    }
}

/// Logs why the database or the disk could not be read. A failure itself holds no text from outside.
pub fn storage_failed(error: impl std::fmt::Display) -> Cause {
    tracing::warn!(%error, "a turn cannot read its storage");
    Cause::StorageUnavailable
}
