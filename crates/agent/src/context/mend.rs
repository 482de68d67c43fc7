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
    Trim(Trim),
}

/// Nothing, unless the next request would differ. So a limit that cannot be met is never remembered.
pub fn mend(fault: &FaultKind, conversation: &Conversation, room: &Room, load: &Load) -> Option<Mend> {
    let known = room.learnt.clone();
    let narrower =
        |learnt: Learnt| plan(conversation, &room.clone().having(learnt.clone())).map(|_| Mend::Learn(learnt));
    let without_images =
        || (load.images > 0).then_some(Mend::Trim(Trim::Images { count: load.images, for_good: true }));
    match *fault {
        FaultKind::ContextOverflow { window } => {
            let named = Learnt { window: window.or(known.window), ..known.clone() };
            if room.clone().having(named.clone()).is_too_small_for(conversation) {
                return None;
            }
            // If the window that it names would have held our count, the count is what is wrong.
            window
                .and_then(|_| narrower(named))
                .or_else(|| narrower(Learnt { window: Some(load.tokens.min(room.window / 10 * 9)), ..known }))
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
