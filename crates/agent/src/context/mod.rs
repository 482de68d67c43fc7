//! Keeps a conversation sendable: measures it, trims it ahead of the limits, and learns limits from refusals.

mod allowance;
mod limits;
mod mend;
mod plan;
mod render;
mod repair;
mod summary;

use candor_protocol::{LeftOut, TrimReason};
use candor_session::{
    record::{Record, Trim},
    state::{Conversation, Item},
};

use self::summary::Summary;
use crate::{halt::Halted, run::Run};
pub use allowance::unless_above_rate;
pub use limits::{ContextLimits, RequestSize};
pub use mend::{note_on_tools, warn_of_mends};
pub use plan::{Plan, plan};
pub use render::{RenderedResults, messages};
pub use repair::{RequestRepair, repair};
#[cfg(test)]
pub use summary::compose as compose_summary;

/// Journals a plan's trim, and says what it left out.
pub async fn carry_out(
    run: &Run,
    conversation: &Conversation,
    limits: &ContextLimits,
    reason: TrimReason,
    plan: Plan,
) -> Result<LeftOut, Halted> {
    let (trim, by_digest) = match plan {
        Plan::Trim(trim) => (trim, false),
        Plan::Summarise { items } => {
            let cleared = run.session.journal.read(|state| state.without_refused(conversation));
            let conversation = cleared.as_ref().unwrap_or(conversation);
            let Summary { text, by_digest } = summarise(run, conversation, items, limits).await?;
            (Trim::Summary { items, text }, by_digest)
        }
    };
    let left_out = LeftOut { by_digest, ..left_out(conversation, &trim) };
    run.append(Record::Trimmed { reason, left_out, trim });
    Ok(left_out)
}

/// If another model takes over meanwhile, it starts afresh, within its own limits.
async fn summarise(
    run: &Run,
    conversation: &Conversation,
    items: usize,
    limits: &ContextLimits,
) -> Result<Summary, Halted> {
    loop {
        let model = run.model().name();
        let summary = summary::write(run, conversation, items, &limits.for_model_of(run)).await?;
        if run.model().name() == model {
            return Ok(summary);
        }
    }
}

pub fn trimmed(conversation: &Conversation, reason: TrimReason, trim: Trim) -> Record {
    Record::Trimmed { reason, left_out: left_out(conversation, &trim), trim }
}

fn left_out(conversation: &Conversation, trim: &Trim) -> LeftOut {
    let oldest = |count: usize| conversation.items.iter().take(count);
    let longer_than =
        |bytes: usize, item: &Item| item.calls().iter().filter(|call| call.result.len() > bytes).count() as u64;
    let none = LeftOut::default();
    match *trim {
        Trim::Images { count, .. } | Trim::NewImages { count } => LeftOut { images: count as u64, ..none },
        Trim::Output { items } => {
            let shortened = oldest(items).flat_map(|item| item.calls()).filter(|call| conversation.can_shorten(call));
            LeftOut { tool_results: shortened.count() as u64, ..none }
        }
        Trim::Clip { bytes } => {
            let newest = conversation.items.iter().rfind(|item| !item.calls().is_empty());
            LeftOut { tool_results: newest.map_or(0, |item| longer_than(bytes, item)), ..none }
        }
        Trim::Summary { items, .. } => LeftOut {
            messages: items as u64,
            images: oldest(items).flat_map(|item| item.images()).count() as u64,
            ..none
        },
        Trim::Reasoning => LeftOut { reasoning: conversation.replies_with_reasoning() as u64, ..none },
    }
}
