//! A turn, stage by stage:
//!
//! ```text
//! resolve_session → load_state → ( build_context → run_model | run_tools )* → save_state → dispatch
//! ```
//!
//! The journal says how far a turn has got, and `State::next_step` what comes next. So a new turn, a continued one, a
//! woken one and a child all go through the one loop in [`steps`].
//!
//! A stage that cannot go on stops the run with an `Ending`, and returns [`Halted`]. So a cause is stated once, where it
//! arises, and `?` has nothing to change on the way up.

mod build_context;
mod dispatch;
mod load_state;
mod resolve_session;
mod run_model;
mod run_tools;
mod save_state;
mod steps;
mod surroundings;
mod unusable;

use std::{convert::Infallible, panic::AssertUnwindSafe, sync::Arc};

use candor_protocol::Timestamp;
use candor_session::{ending::Cause, record::Prompt};
use futures_util::{FutureExt, future::BoxFuture};
use tracing::Instrument;

use self::{load_state::load_state, resolve_session::resolve_session, save_state::save_state, steps::take_steps};
use crate::{
    halt::Halted,
    run::{Run, RunHandle},
};

pub use dispatch::{begin, dispatch, start_next};

/// Runs the journal's running turn, from where it stands, to its ending or until it is released.
async fn run_turn(handle: RunHandle, prompt: Arc<Prompt>, is_new: bool) {
    let work = async {
        // Among several nodes, a turn is this one's only once that is committed. And a turn that was taken over must not
        // run before its `Continued` is durable: three of those in a row stop a turn that keeps crashing its server.
        // A new turn on a lone node has neither reason to wait.
        if !is_new || handle.session.services.store.has_peers() {
            handle.commit(|_| ()).await?;
        }
        take_steps(&prepare(&handle, &prompt).await?).await
    };
    run_to_ending(&handle, work).await;
    dispatch::after_run(&handle).await;
}

/// The same for a child. It is boxed, since a run's future would otherwise hold its own type.
fn run_child(run: Run) -> BoxFuture<'static, ()> {
    let span = tracing::info_span!("subagent", agent_id = %run.by.agent);
    Box::pin(async move { run_to_ending(&run, take_steps(&run)).await }.instrument(span))
}

/// The stages that come before the first step.
pub async fn prepare(handle: &RunHandle, prompt: &Prompt) -> Result<Run, Halted> {
    let resolved = handle.halt.unless_tripped(resolve_session(handle)).await??;
    let turn = handle.halt.unless_tripped(load_state(handle, resolved, prompt)).await??;
    Ok(Run::root(handle.clone(), turn))
}

/// However `work` stops, by its own will, a deadline or a panic, the run gets its ending.
async fn run_to_ending(handle: &RunHandle, work: impl Future<Output = Result<Infallible, Halted>>) {
    let (journal, agent) = (&handle.session.journal, handle.by.agent);
    let alarm = async {
        if let Some(deadline) = journal.read(|journal| journal.deadline(agent, journal.options())) {
            tokio::time::sleep(deadline.since(Timestamp::now())).await;
            handle.stop(journal.read(|state| state.out_of_time(agent)));
        }
        // The work is never dropped: it sees the stop signal, and stops what it started.
        std::future::pending().await
    };
    let stopped_by_parent = async {
        if let Ok(ending) = journal.until(|state| state.agent(agent).run.as_ref()?.stopping.clone()).await {
            handle.stop(ending);
        }
        std::future::pending().await
    };
    let panicked = tokio::select! {
        outcome = AssertUnwindSafe(work).catch_unwind() => outcome.is_err(),
        never = alarm => never,
        never = stopped_by_parent, if !agent.is_root() => never,
    };
    if panicked || !handle.halt.is_tripped() {
        handle.fail(Cause::Internal);
    }
    if AssertUnwindSafe(save_state(handle)).catch_unwind().await.is_err() {
        journal.abandon(Cause::Internal);
    }
}
