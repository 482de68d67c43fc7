//! What a provider refused, and how it is kept from blocking the next prompt.
//!
//! A provider does not say which part of a request it objects to. So the newest parts are withheld first, and older ones
//! only if it goes on refusing. Items are emptied but never removed, since stored trims count them.

use std::sync::Arc;

use candor_protocol::{CallState, EventId};

use super::{Calls, Conversation, Exchange, Item, Reply, Skills, State, notices};
use crate::record::{Ended, Refused};

/// After this many turns in a row that were refused with no reason given, the next prompt goes without what they sent.
const MAX_UNEXPLAINED: u32 = 2;
/// After this many prompts in a row that a policy refused, a history which the model has never taken is withheld whole.
const MAX_REFUSED_PROMPTS: u32 = 3;

#[derive(Debug, Clone, Default)]
pub(super) struct Refusals {
    /// The latest reply that was not refused. The provider has taken all that came before it.
    last_taken: EventId,
    /// The model of the latest request.
    model: String,
    /// Whether the model, or the summary of the history, is newer than `last_taken`.
    is_history_untried: bool,
    /// The items since `last_taken` that hold words from outside: prompts, and the reports of tasks and children.
    from_outside: Vec<EventId>,
    /// How many turns in a row were refused with no reason given, or [`MAX_UNEXPLAINED`] if their content was blamed.
    strikes: u32,
    is_by_policy: bool,
    /// Since `last_taken`: how often something was withheld after a refusal by policy.
    withholdings: u32,
    /// The prompt of the first turn that a policy refused since `last_taken`.
    first_prompt: Option<EventId>,
}

impl Refusals {
    /// As after one turn that was refused with no reason given.
    pub fn one() -> Self {
        Self { strikes: 1, ..Self::default() }
    }

    /// Whether the latest turn was refused.
    pub fn is_recent(&self) -> bool {
        self.strikes > 0
    }

    pub fn note_request(&mut self, model: &str) {
        if self.model != model {
            (self.model, self.is_history_untried) = (model.to_owned(), true);
        }
    }

    pub fn note_summary(&mut self) {
        self.is_history_untried = true;
    }

    pub fn note_outside_words(&mut self, at: EventId) {
        self.from_outside.push(at);
    }

    /// The provider has answered, and its reply is the item `at`.
    pub fn note_taken(&mut self, at: EventId) {
        *self = Self { last_taken: at, model: std::mem::take(&mut self.model), ..Self::default() };
    }

    /// `prompt` is the one that began the run.
    pub fn note_ending(&mut self, ended: &Ended, prompt: Option<EventId>) {
        self.strikes = match ended.refused {
            Some(Refused::Content) => MAX_UNEXPLAINED,
            Some(Refused::Unexplained) => self.strikes.saturating_add(1),
            None => 0,
        };
        // Of the endings that blame content, only a refusal by policy is no failure.
        self.is_by_policy = ended.refused.is_some() && ended.verdict.failure().is_none();
        self.first_prompt = self.first_prompt.or(prompt.filter(|_| self.is_by_policy));
    }

    /// Whether the next request would be refused like the last.
    pub fn is_blocking(&self) -> bool {
        self.strikes >= MAX_UNEXPLAINED
    }

    /// Puts notes in the place of what may have been refused, and returns the items that it has emptied.
    pub fn withhold(
        &mut self,
        items: &mut [Arc<Item>],
        summary: EventId,
        calls: &Calls,
        skills: &mut Skills,
    ) -> Vec<EventId> {
        self.withholdings += u32::from(self.is_by_policy);
        let is_thorough = self.is_by_policy && self.withholdings > 1;
        let is_total = is_thorough && self.is_history_untried && self.withholdings > MAX_REFUSED_PROMPTS;
        let is_taken = |item: &Arc<Item>| matches!(&**item, Item::Assistant(reply) if reply.at <= self.last_taken);
        let last_taken = items.iter().rposition(is_taken).unwrap_or(0);
        let first = match self.first_prompt.filter(|_| is_thorough) {
            _ if is_total => 0,
            Some(prompt) => items.iter().take(last_taken).position(|item| item.at() >= prompt).unwrap_or(last_taken),
            None => last_taken,
        };

        let mut withheld = Vec::new();
        for item in items.iter_mut().skip(first).map(Arc::make_mut) {
            match item {
                Item::User { at, .. } if *at == summary && !is_total => {}
                Item::User { at, text, images } if is_thorough || self.from_outside.contains(at) => {
                    (*text, *images) = (notices::withheld(text, !is_thorough), Vec::new());
                    withheld.push(*at);
                }
                Item::User { .. } => {}
                Item::Assistant(reply) => {
                    for call in &mut reply.calls {
                        skills.forget(call.id);
                        withhold_result(call, calls);
                    }
                    if is_thorough || reply.at > self.last_taken {
                        withhold_words(reply);
                    }
                }
            }
        }
        withheld
    }
}

impl State {
    /// What to summarise between turns, if a policy has refused a part of `conversation`: a summary that repeated that
    /// part would block every prompt. A turn has either withheld it already, or is resumed in order to send it again.
    pub fn without_refused(&self, conversation: &Conversation) -> Option<Conversation> {
        (conversation.refusals.is_by_policy && self.turns.running.is_none()).then(|| {
            let mut conversation = conversation.clone();
            conversation.withhold_refused(&self.calls);
            conversation
        })
    }
}

/// The model still learns whether the call ran.
fn withhold_result(call: &mut Exchange, calls: &Calls) {
    let fate = match calls.get(call.id).map(|call| call.state) {
        Some(CallState::Emitted) => "This call did not run.",
        Some(CallState::Started) => "This call started, and went on in the background.",
        Some(CallState::Completed) => "This call ran.",
        Some(CallState::Unknown) | None => "This call started, and its outcome is unknown.",
    };
    (call.result, call.images) = (notices::marked(&format!("{fate} {}", notices::REFUSED)), Vec::new());
}

/// Leaves only the names of the tools that the reply called.
fn withhold_words(reply: &mut Reply) {
    (reply.text, reply.thinking, reply.native) = Default::default();
    reply.calls.iter_mut().for_each(|call| call.arguments = "{}".to_owned());
}
