//! The stage `save_state`: the ending. The stop signal has tripped, so nothing new starts: wait for what runs,
//! then close what is open.

use std::time::Duration;

use candor_protocol::{CallId, Task, TaskId, stored::SnapshotId};
use candor_session::{
    State,
    ending::Ending,
    state::{Call, Closing},
};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::{live::WIND_DOWN, run::RunHandle};

#[tracing::instrument(skip_all)]
pub async fn save_state(handle: &RunHandle) {
    let RunHandle { session, by, halt, children } = handle;
    let origin = handle.origin();
    children.close();
    children.wait().await;
    // A run that was only released stays open in the journal.
    let Some(ending) = halt.ending(&origin) else { return };

    let mut closing = Closing::new(ending, false);
    if session.workspace.is_on_runner() {
        closing.lost = close_commands(handle).await;
    }
    if by.agent.is_root() {
        if closing.ending.stops_tasks() {
            stop_tasks(handle).await;
        }
        closing.after = last_snapshot(handle).await;
    }
    if session.journal.read(|journal| journal.may_have_started_processes()) || session.workspace.has_processes() {
        closing.still_running = session.workspace.still_running(Duration::ZERO).await;
    }

    session.journal.write(|journal| {
        closing.ending = halt.ending(&origin).unwrap_or(closing.ending.clone());
        // A child that its parent stopped has not failed by its own fault.
        let run = journal.agent(by.agent).run.as_ref();
        let background_call = run.filter(|run| run.background && run.stopping.is_none()).map(|run| run.call);
        journal.append_all(|state| state.close_run(*by, &closing));
        if by.agent.is_root() {
            // In the same commit, so that the session is free by the time that anyone sees the ending.
            journal.halt = None;
            journal.append_all(|state| state.close_doomed(closing.still_running));
        } else if let Some(call) = background_call.filter(|_| matches!(closing.ending, Ending::Failed(..))) {
            journal.fail_if_listed(call);
        }
    });
}

/// The workspace as the turn leaves it, if the turn has a snapshot of how it found it.
async fn last_snapshot(RunHandle { session, by, .. }: &RunHandle) -> Option<SnapshotId> {
    let (before, edits) = session.journal.read(|state| {
        let turn = by.turn?;
        Some((state.turns.all.get(&turn)?.before.clone()?, state.only_edits_of(turn)))
    })?;
    match edits {
        Some(paths) => session.workspace.try_snapshot_edits(before, paths).await,
        None => session.workspace.try_snapshot().await,
    }
}

/// Stops the run's commands that have no result. A turn that is stopped as it changes hands has left them running.
async fn close_commands(RunHandle { session, by, .. }: &RunHandle) -> Vec<Task> {
    let open: Vec<_> = session.journal.read(|state| {
        let is_own = |call: &Call| call.by.turn == by.turn && state.is_under(call.by.agent, by.agent);
        state.calls.open().filter(|(_, call)| call.is_command() && is_own(call)).map(|(id, _)| TaskId(id.0)).collect()
    });
    join_all(open.into_iter().map(|task| session.workspace.close_task(task))).await
}

/// Each task's watcher writes its `TaskEnded`.
async fn stop_tasks(handle: &RunHandle) {
    let own = |state: &State| -> Vec<CallId> {
        state.calls.running().map(|(id, _)| id).filter(|&id| state.is_current(id)).collect()
    };
    let (session, running) = (&handle.session, handle.session.journal.read(|journal| own(journal)));
    let stopped = async {
        join_all(running.iter().map(|call| session.workspace.stop_task(TaskId(call.0)))).await;
        session.journal.until(|state| own(state).is_empty().then_some(())).await
    };
    let _ = timeout(WIND_DOWN, stopped).await;
}
