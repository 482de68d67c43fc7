//! The stage `dispatch`: decides what the session does next. Every turn's task starts from here.

use std::sync::Arc;

use candor_protocol::{Timestamp, TurnId};
use candor_session::record::{Author, Prompt, Record};
use tracing::Instrument;

use super::run_turn;
use crate::{journal::JournalWriter, live::LiveSession, run::RunHandle};

/// As [`start_next`], for a caller that does not hold the journal's lock.
pub fn dispatch(session: &Arc<LiveSession>) {
    session.journal.write(|journal| start_next(session, journal));
}

/// The last act of a turn's task, whether the turn has ended or was only released.
#[tracing::instrument(name = "dispatch", skip_all)]
pub(super) async fn after_run(RunHandle { session, halt, .. }: &RunHandle) {
    let is_released = !halt.has_ending();
    if is_released && session.services.draining.is_cancelled() {
        // What earlier turns left running would keep the session here.
        session.end_commands().await;
    } else if is_released && !session.journal.read(|state| state.is_busy_outside_turn()) {
        session.workspace.close_unused_shell().await;
    }
    session.journal.write(|journal| {
        journal.halt.take_if(|current| Arc::ptr_eq(current, halt));
        start_next(session, journal);
    });
}

/// Gives a task to the running turn, if it has none and needs one, or else to the next in the queue.
pub fn start_next(session: &Arc<LiveSession>, journal: &mut JournalWriter) {
    if !journal.held || journal.halt.is_some() || journal.abandoned.is_some() {
        return;
    }
    let is_draining = session.services.draining.is_cancelled();
    let has_processes = session.workspace.may_have_processes(journal.may_have_started_processes());
    match journal.turns.running.clone() {
        Some((id, prompt)) if journal.turns.continues() => {
            journal.handed_over = journal.goes_on() && !session.services.takes_up_turns();
            let only_waits = !session.workspace.has_local_processes()
                && journal.waits_until(journal.options(), Timestamp::now()).is_some();
            if journal.handed_over || only_waits {
                // The commit gives the lease back.
                journal.hurry();
            } else {
                spawn(session, journal, id, prompt, false);
            }
        }
        // A server that is stopping leaves the queue in the journal, for whoever takes the session next.
        None if !is_draining && !journal.deleting => {
            journal.append_all(|state| state.close_doomed(has_processes));
            if let Some(next) = journal.turns.queue.front() {
                begin(session, journal, next.id, next.prompt.clone());
            }
        }
        _ => {}
    }
}

/// Begins a turn in a session where none is running.
pub fn begin(session: &Arc<LiveSession>, journal: &mut JournalWriter, id: TurnId, prompt: Arc<Prompt>) {
    journal.append(Author::root(id), Record::Began(prompt.clone()));
    spawn(session, journal, id, prompt, true);
}

/// The turn runs in a task of its own, so it does not depend on the connection that asked for it.
fn spawn(session: &Arc<LiveSession>, journal: &mut JournalWriter, id: TurnId, prompt: Arc<Prompt>, is_new: bool) {
    let handle = RunHandle::new(session, Author::root(id), Arc::default());
    journal.halt = Some(handle.halt.clone());
    if let Some(ending) = journal.turns.stopping.clone() {
        handle.halt.trip(ending);
    } else if let Some(cause) = journal.abandoned.clone() {
        journal.stop_turn(cause);
    }
    let span = tracing::info_span!(parent: None, "turn", session_id = %session.id, turn_id = %id);
    session.tasks.spawn(Box::pin(run_turn(handle, prompt, is_new)).instrument(span));
}
