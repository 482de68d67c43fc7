//! Waiting for a background subagent and stopping it, for `task_output` and `task_stop`.

use std::time::Duration;

use candor_protocol::{AgentId, Outcome, TaskId, Timestamp};
use candor_session::{
    ending::{Cancel, Cause},
    record::{Author, CallResult, Record},
    state::Report,
};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::{ToolError, tasks};
use crate::{live::WIND_DOWN, run::Run};

/// The subagent that a model names, if it is its own. A wait for any other could be a wait for itself.
pub(super) fn named_by_model(run: &Run, name: &str) -> Option<AgentId> {
    let id = name.trim().parse().ok()?;
    run.session.journal.read(|state| state.child(id).is_some_and(|child| child.parent == run.by.agent)).then_some(id)
}

/// Returns when the child has ended, or `limit` has passed.
pub(super) async fn wait(run: &Run, id: AgentId, limit: Duration) {
    let ended = timeout(limit, run.until(|state| state.agent(id).run.is_none().then_some(())));
    // A child whose turn is being handed over takes no more steps here, and this call would hold that handover up.
    let goes_on = run.session.journal.read(|state| state.goes_on());
    tokio::select! {
        _ = ended => {}
        () = run.session.services.draining.cancelled(), if goes_on => {}
    }
}

/// Ends a running child, with its own children and the background tasks that they started.
pub(super) async fn stop(run: &Run, id: AgentId) -> Result<(), ToolError> {
    let was_running = run.session.journal.write(|journal| {
        let is_running = journal.agent(id).run.is_some();
        if is_running {
            let (cause, origin) = (Cause::Cancelled(Cancel::ByParent), Box::new(journal.origin(id)));
            journal.append(Author { agent: id, ..run.by }, Record::Stopping { cause, origin });
        }
        is_running
    });
    if was_running {
        wait(run, id, 2 * WIND_DOWN).await;
    }
    let left: Vec<_> = run.session.journal.read(|state| {
        let own = state.calls.running().filter(|(_, call)| state.is_under(call.by.agent, id));
        own.map(|(call, _)| TaskId(call.0)).collect()
    });
    try_join_all(left.into_iter().map(|task| tasks::stop(&run.session, task))).await?;
    Ok(())
}

/// What the model is told of its child. As with a task, to look at one that failed is no failure.
pub(super) fn report(run: &Run, id: AgentId) -> CallResult {
    run.session.journal.read(|state| match (&state.agent(id).run, &state.agent(id).report) {
        (Some(child), _) => {
            // With the time in it, two looks never read as a repeated result.
            let seconds = Timestamp::now().since(child.began.1).as_secs_f64();
            let text = format!("Subagent {id} is still running after {seconds:.1} s. Its report comes when it ends.");
            CallResult { outcome: Outcome::Completed, text, ..Report::running(id) }
        }
        (None, Some(report)) => CallResult { is_error: false, ..report.result() },
        (None, None) => CallResult::failed(format!("Subagent {id} ended long ago, and its report is no longer kept.")),
    })
}
