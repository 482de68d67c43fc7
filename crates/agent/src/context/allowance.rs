//! Keeps a request within what an account allows: its tokens for a minute, and the reply that its credit pays for.

use candor_models::{Fault, FaultKind, Transient};
use candor_session::{record::LearntLimits, state::Conversation};

use super::{ContextLimits, RequestRepair, RequestSize, repair::repair_size};

/// A rate limit that names the tokens allowed in a minute never clears for a request above them. The provider does not
/// say whether this is such a request, so its size decides. That is only a guess, so a smaller request is
/// suspected too, but only once it `is_overdue`: a busy key refuses those as well, and shrinking gives up history.
pub fn unless_above_rate(
    fault: Fault,
    is_overdue: bool,
    conversation: &Conversation,
    limits: &ContextLimits,
    load: &RequestSize,
) -> Fault {
    let (FaultKind::Transient(Transient::RateLimited), Some(limit)) = (&fault.kind, fault.tokens_per_minute) else {
        return fault;
    };
    let kind = FaultKind::AboveTokenRate { limit };
    let suspect = if is_overdue { limit / 2 } else { limit / 10 * 9 };
    let is_above = load.tokens.min(load.guess) > limit
        || (load.tokens > suspect && repair_size(&kind, conversation, limits, load).is_some());
    if is_above { Fault { kind, ..fault } } else { fault }
}

/// Caps replies a little below what the credit pays for, since each request uses some of it.
pub(super) fn afford(output: u64, limits: &ContextLimits, load: &RequestSize) -> Option<RequestRepair> {
    let cap = output / 10 * 9;
    let learnt = LearntLimits { affordable_output: Some(cap), ..limits.learnt.clone() };
    limits.output_cap(load).is_none_or(|sent| cap < sent).then_some(RequestRepair::Learn(learnt))
}
