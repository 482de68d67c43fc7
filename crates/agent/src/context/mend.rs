//! What a provider's refusal teaches, if it is one that a smaller request would get past.

use candor_models::FaultKind;

use super::{Load, Room, plan};
use crate::{
    journal::{Learnt, Trim},
    state::Conversation,
};

/// An image smaller than this shows nothing, so it is left out instead.
const MIN_IMAGE_SIDE: u32 = 256;
const MIN_OUTPUT_TOKENS: u64 = 256;

pub enum Mend {
    /// The next request, and every later one, is built within this.
    Learn(Learnt),
    /// The same, and the conversation takes more tokens than was thought: see [`Conversation::calibration`].
    Recount(Learnt, (u64, u64)),
    Trim(Trim),
}

/// Nothing, unless the next request would differ. So a limit that cannot be met is never remembered.
pub fn mend(fault: &FaultKind, conversation: &Conversation, room: &Room, load: &Load) -> Option<Mend> {
    let known = room.learnt.clone();
    let narrower =
        |learnt: Learnt| plan(conversation, &room.clone().having(learnt.clone())).map(|_| Mend::Learn(learnt));
    // The images that the provider has already taken are the last to be blamed.
    let without_images = || match (conversation.unanswered().iter().flat_map(|item| item.images()).count(), load.images)
    {
        (0, 0) => None,
        (0, count) => Some(Mend::Trim(Trim::Images { count, for_good: true })),
        (count, _) => Some(Mend::Trim(Trim::NewImages { count })),
    };
    match *fault {
        FaultKind::ContextOverflow { window } => {
            let named = room.clone().having(Learnt { window: window.or(known.window), ..known.clone() });
            if named.is_too_small_for(conversation) {
                return None;
            }
            let guessed = || narrower(Learnt { window: Some(load.tokens.min(room.window / 10 * 9)), ..known });
            window.and_then(|_| fit_named_window(conversation, room, named, load)).or_else(guessed)
        }
        FaultKind::RequestTooLarge => narrower(Learnt { bytes: Some(load.bytes / 3 * 2), ..known }),
        FaultKind::TooManyImages { limit } => {
            let guess = if load.images == 2 { 1 } else { load.images * 3 / 4 };
            narrower(Learnt { images: Some(limit.filter(|limit| *limit < load.images).unwrap_or(guess)), ..known })
        }
        FaultKind::ImageTooLarge { max_side } => {
            let sent = conversation.images().map(|image| image.width.max(image.height)).max()?.min(room.image_side);
            match max_side.filter(|side| *side < sent).unwrap_or(sent / 2) {
                side if side < MIN_IMAGE_SIDE => without_images(),
                side => Some(Mend::Learn(Learnt { image_side: Some(side), ..known })),
            }
        }
        FaultKind::BadImage => without_images(),
        FaultKind::BadReasoning => (conversation.replies_with_reasoning() > 0).then_some(Mend::Trim(Trim::Reasoning)),
        FaultKind::OutputCapTooHigh { limit } => {
            let sent = room.output_cap(load);
            let cap = limit.filter(|limit| sent.is_none_or(|sent| *limit < sent)).or(sent.map(|sent| sent / 2))?;
            (cap >= MIN_OUTPUT_TOKENS).then_some(Mend::Learn(Learnt { output: Some(cap), ..known }))
        }
        FaultKind::Transient(_) | FaultKind::Auth | FaultKind::Quota | FaultKind::Rejected(_) => None,
    }
}

/// If the window that the provider names would have held our count, the count is what is wrong.
fn fit_named_window(conversation: &Conversation, room: &Room, named: Room, load: &Load) -> Option<Mend> {
    // Some servers count the cap on output against the window.
    let differs = |conversation: &Conversation| {
        plan(conversation, &named).is_some()
            || named.output_cap(&Load::of(conversation, &named)) < room.output_cap(load)
    };
    if differs(conversation) {
        return Some(Mend::Learn(named.learnt));
    }
    let recount = (load.tokens.max(named.window) / 4 * 5, load.guess);
    let mut recounted = conversation.clone();
    recounted.calibration = Some(recount);
    differs(&recounted).then_some(Mend::Recount(named.learnt, recount))
}
