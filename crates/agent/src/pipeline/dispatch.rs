//! Stage 7: hands the session on to the next turn. Every turn starts from here.

use std::sync::Arc;

use candor_protocol::TurnId;
use tracing::Instrument;

use super::{Handle, run_turn};
use crate::{
    halt::Halt,
    journal::{Author, Ledger, Prompt, Record},
    session::Session,
};

#[tracing::instrument(skip_all)]
pub fn dispatch(session: &Arc<Session>) {
    session.write(|ledger| start_next(session, ledger));
}

/// A server that is stopping leaves the queue in the journal, for whoever takes the session next.
pub fn start_next(session: &Arc<Session>, ledger: &mut Ledger) {
    let may_start = ledger.state().turns.running.is_none()
        && !ledger.deleting
        && ledger.abandoned.is_none()
        && !session.services.draining.is_cancelled();
    if !may_start {
        return;
    }
    ledger.append_all(|state| state.close_doomed(session.commands.has_processes()));
    if let Some(next) = ledger.state().turns.queue.front() {
        begin(session, ledger, next.id, next.prompt.clone());
    }
}

/// The turn runs in a task of its own, so it does not depend on the connection that asked for it.
pub fn begin(session: &Arc<Session>, ledger: &mut Ledger, id: TurnId, prompt: Arc<Prompt>) {
    let handle = Handle::new(session, Author::root(id), Arc::new(Halt::default()));
    ledger.append(handle.by, Record::Began(prompt.clone()));
    ledger.halt = Some(handle.halt.clone());
    if let Some(cause) = ledger.abandoned.clone() {
        ledger.stop_turn(cause);
    }
    let span = tracing::info_span!(parent: None, "turn", session_id = %session.id, turn_id = %id);
    session.tasks.spawn(Box::pin(run_turn(handle, prompt)).instrument(span));
}
