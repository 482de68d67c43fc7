//! Attempts that came to nothing because of what was said: a lost call, an unknown stop, or a refusal by policy.
//!
//! The provider is up, so waiting does not help. The model is asked again a few times, or the run ends as `blocked`.

use candor_models::{Fault, FaultKind, Rejection, Reply, Stop, Transient, is_printed_call};
use candor_protocol::{BlockReason, EventId};
use candor_session::record::Record;

use crate::{halt::Halted, run::Run};

/// How often one request is sent again for replies that could not be used.
const MAX_RETRIES: u32 = 3;
const LOST_CALL_NUDGE: &str = "Your last reply was discarded, and nothing was run: it held a tool call that was \
    malformed, missing or written as text. Make the call again through the tool interface, with valid JSON arguments. To \
    show a call without making it, explain it and put it in a code block.";

/// Passes a reply on, unless it would end the run with a call that was only printed.
pub fn unless_call_is_printed(run: &Run, reply: Reply) -> Result<Reply, Fault> {
    let is_tool = |name: &str| run.turn.toolbox.find(name).is_some();
    let is_printed = reply.stop == Stop::Done
        && reply.calls.is_empty()
        && run
            .session
            .journal
            .read(|state| is_printed_call(state.agent(run.by.agent).conversation.draft_text(), is_tool));
    if is_printed { Err(Fault::new(FaultKind::Transient(Transient::LostCall))) } else { Ok(reply) }
}

/// Voids the attempt for another, or ends the run. `None` if the fault is of another kind.
pub async fn retry_or_block(run: &Run, fault: &Fault, discard_after: EventId) -> Option<Result<(), Halted>> {
    let nudge = match fault.kind {
        FaultKind::Rejected(Rejection::Policy) => return Some(block(run, fault, BlockReason::Refusal).await),
        FaultKind::Transient(Transient::LostCall) => Some(LOST_CALL_NUDGE.to_owned()),
        FaultKind::Transient(Transient::UnknownStop) => None,
        _ => return None,
    };
    let earlier = run.session.journal.read(|state| state.agent(run.by.agent).progress.faults);
    if earlier.unusable >= MAX_RETRIES {
        return Some(block(run, fault, BlockReason::InvalidOutput).await);
    }
    let mut record = Record::retrying(earlier.attempt(), 0, fault.code(), discard_after);
    if let Record::Retrying { nudge: added, .. } = &mut record {
        *added = nudge;
    }
    run.append(record);
    Some(Ok(()))
}

/// A `TurnEnd` has only a reason, so a `Notice` gives the cause and the remedy.
async fn block(run: &Run, fault: &Fault, reason: BlockReason) -> Result<(), Halted> {
    run.warn(fault.code(), fault.sentence());
    Err(run.block(reason).await)
}
