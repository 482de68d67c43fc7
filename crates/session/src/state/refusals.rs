//! What a provider refused, and how it is kept from blocking the next prompt.
//!
//! A provider does not say which part of a request it objects to. So the newest parts are withheld first, and older ones
//! only if it goes on refusing. Items are emptied but never removed, since stored trims count them.

use std::sync::Arc;

use candor_protocol::{CallId, CallState, EventId};

use super::{Call, Calls, Conversation, Exchange, Item, Reply, State, notices};
use crate::record::{Ended, Refused};

/// After this many turns in a row that were refused with no reason given, the next prompt goes without what they sent.
const MAX_UNEXPLAINED: u32 = 2;
/// After so many withholdings have not helped, a history which the model has never taken is withheld whole.
const MAX_PARTIAL_WITHHOLDINGS: u32 = 3;

#[derive(Debug, Clone, Default)]
pub(super) struct Refusals {
    /// The latest reply that was not refused. The provider has taken all that came before it.
    last_taken: EventId,
    /// The model that wrote it.
    taken_by: String,
    /// The model of the latest request.
    model: String,
    /// Whether the summary of the history is newer than `last_taken`.
    is_summary_untried: bool,
    /// The items since `last_taken` that hold words from outside: prompts, rules, and the reports of tasks and children.
    from_outside: Vec<EventId>,
    /// Why the latest turn was refused, if it was.
    ground: Option<Ground>,
    /// How many turns in a row were refused with no reason given, or [`MAX_UNEXPLAINED`] if their content was blamed.
    strikes: u32,
    /// Whether something has been withheld since the latest turn.
    has_withheld: bool,
    /// Since `last_taken`: how often something was withheld, other than for its size.
    withholdings: u32,
    /// The prompt of the first turn that a policy refused since `last_taken`.
    first_prompt: Option<EventId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ground {
    Policy,
    Size,
    Unexplained,
}

/// How much is withheld. Each holds all of the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Extent {
    /// The prompts, results and reports that the model has not answered, and a reply that was refused.
    Unanswered,
    /// The model's last reply and the server's notices, and for a policy all of the turn that was refused first.
    Recent,
    Everything,
}

impl Refusals {
    /// As after one turn that was refused with no reason given.
    pub fn one() -> Self {
        Self { ground: Some(Ground::Unexplained), strikes: 1, ..Self::default() }
    }

    /// Whether the latest turn was refused.
    pub fn is_recent(&self) -> bool {
        self.ground.is_some()
    }

    pub fn note_request(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    pub fn note_summary(&mut self) {
        self.is_summary_untried = true;
    }

    pub fn note_outside_words(&mut self, at: EventId) {
        self.from_outside.push(at);
    }

    /// The provider has answered, and its reply is the item `at`.
    pub fn note_taken(&mut self, at: EventId) {
        *self = Self { last_taken: at, taken_by: std::mem::take(&mut self.model), ..Self::default() };
    }

    /// `prompt` is the one that began the run.
    pub fn note_ending(&mut self, ended: &Ended, prompt: Option<EventId>) {
        (self.ground, self.strikes) = match ended.refused {
            // Of the endings that blame content, only a refusal by policy is no failure.
            Some(Refused::Content) if ended.verdict.failure().is_none() => (Some(Ground::Policy), MAX_UNEXPLAINED),
            Some(Refused::Content) => (Some(Ground::Size), MAX_UNEXPLAINED),
            Some(Refused::Unexplained) => (Some(Ground::Unexplained), self.strikes.saturating_add(1)),
            None => (None, 0),
        };
        self.has_withheld = false;
        self.first_prompt = self.first_prompt.or(prompt.filter(|_| self.ground == Some(Ground::Policy)));
    }

    /// Counts one more withholding, and says how far it goes. `None` unless the next request would be refused too.
    fn escalate(&mut self) -> Option<Extent> {
        let ground = self.ground.filter(|_| self.strikes >= MAX_UNEXPLAINED && !self.has_withheld)?;
        self.has_withheld = true;
        self.withholdings += u32::from(ground != Ground::Size);
        // A new model that gives no reason is far more often set up wrongly than offended by the history.
        let is_untried = self.is_summary_untried || (ground == Ground::Policy && self.model != self.taken_by);
        Some(match self.withholdings {
            count if count <= 1 || ground == Ground::Size => Extent::Unanswered,
            count if count > MAX_PARTIAL_WITHHOLDINGS && is_untried => Extent::Everything,
            _ => Extent::Recent,
        })
    }

    /// The place of the first of `items` that is within `extent`.
    fn first_within(&self, extent: Extent, items: &[Arc<Item>]) -> usize {
        let is_taken = |item: &Arc<Item>| matches!(&**item, Item::Assistant(reply) if reply.at <= self.last_taken);
        let last_taken = items.iter().rposition(is_taken).unwrap_or(0);
        match (extent, self.first_prompt) {
            (Extent::Everything, _) => 0,
            (Extent::Recent, Some(prompt)) => {
                items.iter().take(last_taken).position(|item| item.at() >= prompt).unwrap_or(last_taken)
            }
            _ => last_taken,
        }
    }
}

impl Conversation {
    /// Puts notes in the place of what may have been refused, and would have every later request refused too. Says if it did.
    pub(super) fn withhold_refused(&mut self, calls: &Calls) -> bool {
        let Some(extent) = self.refusals.escalate() else { return false };
        let (first, is_thorough) = (self.refusals.first_within(extent, &self.items), extent >= Extent::Recent);
        let (mut results, mut arguments) = (Vec::new(), Vec::new());
        for item in self.items.iter_mut().skip(first).map(Arc::make_mut) {
            match item {
                Item::User { at, .. } if *at == self.summarised_through && extent < Extent::Everything => {}
                Item::User { at, text, images } if is_thorough || self.refusals.from_outside.contains(at) => {
                    (*text, *images) = (notices::withheld(text, !is_thorough), Vec::new());
                    self.requests.retain(|request| request.at() != *at);
                }
                Item::User { .. } => {}
                Item::Assistant(reply) => {
                    reply.calls.iter_mut().for_each(|call| withhold_result(call, calls));
                    results.extend(reply.calls.iter().map(|call| call.id));
                    if is_thorough || reply.at > self.refusals.last_taken {
                        withhold_words(reply);
                        arguments.extend(reply.calls.iter().map(|call| call.id));
                    }
                }
            }
        }
        // The calls that a summary stands in for are in no item.
        let is_among = |withheld: &[CallId], call| extent == Extent::Everything || withheld.contains(&call);
        self.forget_results(|call| is_among(&results, call));
        self.forget_arguments(calls, |call| is_among(&arguments, call));
        if extent == Extent::Everything {
            self.requests.clear();
        }
        true
    }

    /// Drops what came with these calls' results, or a summary or the list of tools would bring it back.
    fn forget_results(&mut self, is_withheld: impl Fn(CallId) -> bool) {
        self.skills.forget(&is_withheld);
        self.found_by.retain(|_, call| !is_withheld(*call));
        self.found_tools.retain(|name| self.found_by.contains_key(name));
        self.forget_unsent_rules();
    }

    /// The same for what the model wrote in these calls.
    fn forget_arguments(&mut self, calls: &Calls, is_withheld: impl Fn(CallId) -> bool) {
        if self.todos_by.is_some_and(&is_withheld) {
            self.todos.clear();
        }
        let named_in_summaries = calls.running().map(|(id, _)| id).chain(calls.in_doubt(..).map(|(&id, _)| id));
        self.withheld_calls.extend(named_in_summaries.filter(|&id| is_withheld(id)));
    }

    /// The start of a call's arguments, unless those are withheld.
    pub(super) fn brief_of<'a>(&self, id: CallId, call: &'a Call) -> &'a str {
        if self.withheld_calls.contains(&id) { "" } else { &call.brief }
    }
}

impl State {
    /// What to summarise in the place of `conversation`, if a policy has refused a part of it.
    pub fn without_refused(&self, conversation: &Conversation) -> Option<Conversation> {
        self.compacts_without_refused(conversation).then(|| {
            let mut conversation = conversation.clone();
            conversation.withhold_refused(&self.calls);
            conversation
        })
    }

    /// A summary that repeated what a policy refused would block every prompt. This matters only between turns: a turn
    /// has either withheld that part already, or is resumed in order to send it again.
    pub(super) fn compacts_without_refused(&self, conversation: &Conversation) -> bool {
        conversation.refusals.ground == Some(Ground::Policy) && self.turns.running.is_none()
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
