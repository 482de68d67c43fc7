//! What a provider's refusal teaches, if it is one that a changed request would get past.

use candor_models::{Fault, FaultKind};
use candor_session::{
    record::{LearntLimits, Trim},
    state::Conversation,
};

use super::{
    ContextLimits, RequestSize, allowance,
    mend::{IsBuiltinTool, mend},
    plan,
};

/// How often one request is made smaller after a refusal. These do not use up the attempts meant for transient faults.
const MAX_REPAIRS: usize = 8;
/// An image smaller than this shows nothing, so it is left out instead.
const MIN_IMAGE_SIDE: u32 = 256;
pub(super) const MIN_OUTPUT_TOKENS: u64 = 256;

pub enum RequestRepair {
    /// The next request, and every later one, is built within this.
    Learn(LearntLimits),
    /// The same, and the conversation takes more tokens than was thought: see [`Conversation::calibration`].
    Recount(LearntLimits, (u64, u64)),
    Trim(Trim),
}

/// How to change a request that has been `repaired` so many times already, and is refused with `fault`.
pub fn repair(
    fault: &Fault,
    conversation: &Conversation,
    limits: &ContextLimits,
    repaired: u32,
    is_builtin_tool: IsBuiltinTool,
) -> Option<RequestRepair> {
    let known = &limits.learnt;
    // Mends have bounds of their own.
    let mended = known.trial.as_ref().map_or(0, |trial| known.mends.len() + trial.guesses);
    let shrunk = || repair_size(&fault.kind, conversation, limits, &RequestSize::of(conversation, limits));
    let learnt = mend(fault, conversation, known, is_builtin_tool).map(RequestRepair::Learn);
    learnt.or_else(|| shrunk().filter(|_| (repaired as usize) < MAX_REPAIRS + mended))
}

/// Nothing, unless the next request would differ. So a limit that cannot be met is never remembered.
pub(super) fn repair_size(
    fault: &FaultKind,
    conversation: &Conversation,
    limits: &ContextLimits,
    load: &RequestSize,
) -> Option<RequestRepair> {
    let known = limits.learnt.clone();
    let narrower = |learnt: LearntLimits| {
        plan(conversation, &limits.clone().having(learnt.clone())).map(|_| RequestRepair::Learn(learnt))
    };
    // The images that the provider has already taken are the last to be blamed.
    let without_images = || match (conversation.unanswered().iter().flat_map(|item| item.images()).count(), load.images)
    {
        (0, 0) => None,
        (0, count) => Some(RequestRepair::Trim(Trim::Images { count, for_good: true })),
        (count, _) => Some(RequestRepair::Trim(Trim::NewImages { count })),
    };
    match *fault {
        FaultKind::ContextOverflow { window } => {
            let named = limits.clone().having(LearntLimits { window: window.or(known.window), ..known.clone() });
            if named.is_too_small_for(conversation) {
                return None;
            }
            let guessed = || narrower(LearntLimits { window: Some(load.tokens.min(limits.window / 10 * 9)), ..known });
            window.and_then(|_| fit_named_window(conversation, limits, named, load)).or_else(guessed)
        }
        // No request can be larger than a minute's allowance, so that is as good as a window.
        FaultKind::AboveTokenRate { limit } => repair_size(
            &FaultKind::ContextOverflow { window: Some(limit.min(limits.window)) },
            conversation,
            limits,
            load,
        ),
        FaultKind::ShortOfCredit { output } => allowance::afford(output, limits, load),
        FaultKind::RequestTooLarge => narrower(LearntLimits { bytes: Some(load.bytes / 3 * 2), ..known }),
        FaultKind::TooManyImages { limit } => {
            let guess = if load.images == 2 { 1 } else { load.images * 3 / 4 };
            narrower(LearntLimits {
                images: Some(limit.filter(|limit| *limit < load.images).unwrap_or(guess)),
                ..known
            })
        }
        FaultKind::ImageTooLarge { max_side } => {
            let sent = conversation.images().map(|image| image.width.max(image.height)).max()?.min(limits.image_side);
            match max_side.filter(|side| *side < sent).unwrap_or(sent / 2) {
                side if side < MIN_IMAGE_SIDE => without_images(),
                side => Some(RequestRepair::Learn(LearntLimits { image_side: Some(side), ..known })),
            }
        }
        FaultKind::BadImage => without_images(),
        FaultKind::BadReasoning => {
            (conversation.replies_with_reasoning() > 0).then_some(RequestRepair::Trim(Trim::Reasoning))
        }
        FaultKind::OutputCapTooHigh { limit } => {
            let sent = limits.output_cap(load);
            let cap = limit.filter(|limit| sent.is_none_or(|sent| *limit < sent)).or(sent.map(|sent| sent / 2))?;
            (cap >= MIN_OUTPUT_TOKENS).then_some(RequestRepair::Learn(LearntLimits { output: Some(cap), ..known }))
        }
        FaultKind::Transient(_)
        | FaultKind::Auth
        | FaultKind::Quota
        | FaultKind::Rejected(_)
        | FaultKind::RoleOrder => None,
    }
}

/// If the window that the provider names would have held our count, the count is what is wrong.
fn fit_named_window(
    conversation: &Conversation,
    limits: &ContextLimits,
    named: ContextLimits,
    load: &RequestSize,
) -> Option<RequestRepair> {
    // Some servers count the cap on output against the window.
    let differs = |conversation: &Conversation| {
        plan(conversation, &named).is_some()
            || named.output_cap(&RequestSize::of(conversation, &named)) < limits.output_cap(load)
    };
    if differs(conversation) {
        return Some(RequestRepair::Learn(named.learnt));
    }
    let recount = (load.tokens.max(named.window) / 4 * 5, load.guess);
    let mut recounted = conversation.clone();
    recounted.calibration = Some(recount);
    differs(&recounted).then_some(RequestRepair::Recount(named.learnt, recount))
}
