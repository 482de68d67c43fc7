//! What to leave out next. Each trim frees a good deal at once, so that the cached prefix then holds for many steps.

use std::sync::Arc;

use candor_protocol::TrimReason;
use candor_session::{
    record::Trim,
    state::{Conversation, Item, SHORT_RESULT, SkillRead},
};

use super::limits::{ContextLimits, RequestSize, correction, encoded_bytes, guess};
use crate::run::{BYTES_PER_TOKEN, tokens_in};

/// A clipped result keeps at least this much.
const MIN_CLIP_BYTES: usize = 600;
/// What `clip` adds to say that it has cut.
const CLIP_MARK_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Plan {
    Trim(Trim),
    /// Needs a summary of the oldest items to be written.
    Summarise {
        items: usize,
    },
}

/// Nothing, if the conversation fits, or if nothing more can be left out.
pub fn plan(conversation: &Conversation, limits: &ContextLimits) -> Option<(TrimReason, Plan)> {
    let load = RequestSize::of(conversation, limits);
    if load.images > limits.images {
        let unseen = conversation.items.iter().rfind(|item| item.images().next().is_some());
        let keep = limits.images.div_ceil(2).max(unseen.map_or(0, |item| item.images().count())).min(limits.images);
        return Some((TrimReason::Images, drop_images(load.images - keep, limits.images == 0)));
    }
    if load.bytes > limits.bytes {
        let budget = (load.guess as f64 * limits.bytes as f64 / load.bytes as f64) as u64;
        let plan = lighten_images(conversation, limits, &load).or_else(|| shrink(conversation, limits, &load, budget));
        return Some((TrimReason::Bytes, plan?));
    }
    if load.tokens > limits.input_tokens() && !limits.is_too_small_for(conversation) {
        return Some((TrimReason::Tokens, shrink(conversation, limits, &load, budget(conversation, limits))?));
    }
    None
}

/// The room for a request, in guessed tokens.
fn budget(conversation: &Conversation, limits: &ContextLimits) -> u64 {
    (limits.input_tokens() as f64 / correction(conversation)) as u64
}

/// How long a summary may be, in guessed tokens.
pub fn summary_tokens(conversation: &Conversation, limits: &ContextLimits) -> u64 {
    (budget(conversation, limits).saturating_sub(tokens_in(limits.fixed_bytes)) / 8).clamp(200, 3000)
}

/// The reads of skills in use that a summary of `old` must carry on, and whether each fits in full. The newest come
/// first in a third of the room.
pub fn skills_to_keep<'a>(
    conversation: &'a Conversation,
    old: &[Arc<Item>],
    limits: &ContextLimits,
) -> Vec<(&'a SkillRead, bool)> {
    let through = old.iter().map(|item| item.at()).max().unwrap_or(0);
    let space = budget(conversation, limits).saturating_sub(tokens_in(limits.fixed_bytes));
    let mut room = space.min(tokens_in(limits.bytes)) / 3;
    let reads = conversation.skills.reads().rev().filter(|read| read.call.0 <= through).map(|read| {
        let left = room.checked_sub(tokens_in(read.text.len()));
        room = left.unwrap_or(room);
        (read, left.is_some())
    });
    let mut reads = Vec::from_iter(reads);
    reads.reverse();
    reads
}

fn drop_images(count: usize, for_good: bool) -> Plan {
    Plan::Trim(Trim::Images { count, for_good })
}

/// If images are most of the bytes: the oldest go, until a third of the room is free. The newest stays if it can.
fn lighten_images(conversation: &Conversation, limits: &ContextLimits, load: &RequestSize) -> Option<Plan> {
    if conversation.images().map(encoded_bytes).sum::<usize>() < load.bytes / 2 {
        return None;
    }
    let mut bytes = load.bytes;
    let too_many = conversation.images().take_while(|image| {
        let over = bytes > limits.bytes / 3 * 2;
        bytes -= encoded_bytes(image);
        over
    });
    Some(drop_images(too_many.count().min(load.images - 1).max(1), load.images == 1))
}

/// In order of what is lost: the middle of a huge result, old tool output, and only then the conversation itself.
fn shrink(conversation: &Conversation, limits: &ContextLimits, load: &RequestSize, budget: u64) -> Option<Plan> {
    let items = conversation.items.as_slice();
    let fixed = tokens_in(limits.fixed_bytes);
    let space = budget.saturating_sub(fixed);
    if let Some(clip) = clip_newest(items, space / 2) {
        return Some(clip);
    }

    let (old, _) = items.split_at(items.len() - recent(items, space));
    let results = old.iter().flat_map(|item| item.calls()).filter(|call| conversation.can_shorten(call));
    let freed = results.map(|call| tokens_in(call.result.len() - SHORT_RESULT)).sum::<u64>();
    let drop_output = (freed > 0).then_some(Plan::Trim(Trim::Output { items: old.len() }));
    if drop_output.is_some() && load.guess.saturating_sub(freed) <= fixed + space / 3 * 2 {
        return drop_output;
    }

    let requests = conversation.requests.iter().filter(|request| old.iter().any(|item| item.at() >= request.at()));
    let rules = conversation.rules.iter().map(|rule| tokens_in(rule.text.len()));
    let skills = skills_to_keep(conversation, old, limits).into_iter().filter(|&(_, in_full)| in_full);
    let skills = skills.map(|(read, _)| tokens_in(read.text.len()));
    let kept_word_for_word = requests.map(|request| guess(request)).chain(rules).chain(skills).sum::<u64>();
    let summary = kept_word_for_word + 2 * summary_tokens(conversation, limits);
    // One that was written for an earlier request repeats that request, so another may be much shorter.
    let only_a_summary = conversation.is_summary_current && old.len() == 1;
    if !only_a_summary && old.iter().map(|item| guess(item)).sum::<u64>() > summary {
        return Some(Plan::Summarise { items: old.len() });
    }
    drop_output.or_else(|| (load.images > 1).then(|| drop_images(load.images / 2, false)))
}

/// Cuts the latest results down to `share` tokens between them, if they are longer.
fn clip_newest(items: &[Arc<Item>], share: u64) -> Option<Plan> {
    let calls = items.iter().map(|item| item.calls()).rfind(|calls| !calls.is_empty())?;
    let share = (share * BYTES_PER_TOKEN) as usize;
    let bytes = (share / calls.len()).max(MIN_CLIP_BYTES);
    let lengths = || calls.iter().map(|call| call.result.len());
    (lengths().sum::<usize>() > share && lengths().any(|length| length > bytes + CLIP_MARK_BYTES))
        .then_some(Plan::Trim(Trim::Clip { bytes }))
}

/// How many of the newest items stay whole: a quarter of the space, or more to keep results that the model has not read.
fn recent(items: &[Arc<Item>], space: u64) -> usize {
    let within = |tokens: u64| {
        let totals = items.iter().rev().scan(0, |total, item| {
            *total += guess(item);
            Some(*total)
        });
        totals.take_while(|total| *total <= tokens).count()
    };
    let from_last_reply =
        items.iter().rev().position(|item| matches!(**item, Item::Assistant(_))).map_or(0, |back| back + 1);
    let unread = if from_last_reply <= within(space / 4 * 3) { from_last_reply } else { 0 };
    let prompt = usize::from(items.last().is_some_and(|item| matches!(**item, Item::User { .. })));
    within(space / 4).max(unread).max(prompt)
}
