//! Stage 6: the ending. The latch has tripped, so nothing new starts: wait for what runs, then close what is open.

use std::time::Duration;

use candor_protocol::{CallId, TaskId};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::Handle;
use crate::{
    calls,
    ending::{Cause, Ending},
    session::WIND_DOWN,
    state::{Closing, State},
};

#[tracing::instrument(skip_all)]
pub async fn save_state(handle: &Handle) {
    let Handle { session, by, halt, children } = handle;
    let origin = handle.origin();
    let ending = halt.ending(&origin).unwrap_or_else(|| Ending::failed(Cause::Internal, origin.clone()));
    children.close();
    children.wait().await;

    let mut closing = Closing::new(ending, false);
    if by.agent.is_root() {
        if closing.ending.stops_tasks() {
            stop_tasks(handle).await;
        }
        if session
            .read(|state| by.turn.and_then(|id| state.turns.all.get(&id)).is_some_and(|turn| turn.before.is_some()))
        {
            closing.after = session.snapshots.try_take().await;
        }
    }
    if session.read(|state| state.calls.has_run_a_command()) {
        closing.still_running = session.commands.still_running(Duration::ZERO).await;
    }

    session.write(|ledger| {
        closing.ending = halt.ending(&origin).unwrap_or(closing.ending.clone());
        let background_call =
            ledger.state().agent(by.agent).run.as_ref().filter(|run| run.background).map(|run| run.call);
        ledger.append_all(|state| state.close_run(*by, &closing));
        if by.agent.is_root() {
            // In the same commit, so that the session is free by the time that anyone sees the ending.
            ledger.halt = None;
            ledger.append_all(|state| state.close_doomed(closing.still_running));
        } else if let Some(call) = background_call.filter(|_| matches!(closing.ending, Ending::Failed(..))) {
            calls::fail_if_listed(ledger, call);
        }
    });
}

/// Each task's watcher writes its `TaskEnded`.
async fn stop_tasks(handle: &Handle) {
    let own = |state: &State| -> Vec<CallId> {
        state.calls.running().map(|(id, _)| id).filter(|&id| state.is_current(id)).collect()
    };
    let (session, running) = (&handle.session, handle.session.read(own));
    let Some(shell) = session.commands.shell() else { return };
    let stopped = async {
        join_all(running.iter().map(|call| shell.stop(TaskId(call.0)))).await;
        session.until(|state| own(state).is_empty().then_some(())).await
    };
    let _ = timeout(WIND_DOWN, stopped).await;
}
