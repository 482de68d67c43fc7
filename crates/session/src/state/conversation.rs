//! What one agent's model has been told, and has said.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use candor_protocol::{AgentId, CallId, EventId, TaskId, stored::native::Native};

use super::{Skills, notices, refusals::Refusals};
use crate::{
    record::{CallResult, Ended, Rule, StateUpdate, StoredImage, Trim},
    text::clip,
};

/// A result this short costs less than the note that would replace it.
pub const SHORT_RESULT: usize = 240;
const MAX_FOUND_TOOLS: usize = 32;
const MAX_RULES: usize = 16;

/// Cheap to clone, which is how a checkpoint keeps it and a request reads it outside the lock.
#[derive(Debug, Clone, Default)]
pub struct Conversation {
    pub items: Vec<Arc<Item>>,
    /// What waits for the next request. Joining only then keeps `items` append-only, as prompt caches and signed
    /// reasoning need, and never puts a notice before a reply that did not see it.
    inbox: Vec<Mail>,
    /// The reply that is being streamed.
    draft: Reply,
    /// The request being worked on, then any prompts that steered it. A summary keeps them word for word.
    pub requests: Vec<Arc<Item>>,
    pub rules: Vec<Arc<Rule>>,
    pub skills: Skills,
    pub todos: String,
    /// The call that wrote them.
    pub(super) todos_by: Option<CallId>,
    pub found_tools: Vec<String>,
    /// The call that first found each of them.
    pub found_by: BTreeMap<String, CallId>,
    /// The tokens that the provider counted in the last request, and those that we guessed.
    pub calibration: Option<(u64, u64)>,
    /// The last event that a summary stands in for.
    pub summarised_through: EventId,
    /// The first item is a summary that was written for the request being worked on.
    pub is_summary_current: bool,
    pub(super) refusals: Refusals,
    /// The calls that still run or are in doubt, and whose arguments a provider may have refused.
    pub(super) withheld_calls: BTreeSet<CallId>,
}

#[derive(Debug, Clone)]
pub enum Item {
    User { at: EventId, text: String, images: Vec<StoredImage> },
    Assistant(Reply),
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub at: EventId,
    pub text: String,
    pub thinking: String,
    pub native: Option<Native>,
    pub calls: Vec<Exchange>,
}

/// A call and its result in one place, so that no trim can part them.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub id: CallId,
    pub native_id: Option<String>,
    pub name: String,
    pub arguments: String,
    pub result: String,
    pub is_error: bool,
    pub images: Vec<StoredImage>,
}

#[derive(Debug, Clone)]
struct Mail {
    item: Arc<Item>,
    urgency: Urgency,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The run does not end before the model has read it.
    NeedsReply,
    /// It can wait for the next turn.
    Later,
    /// As `Later`, but it holds a command's output. The checks decide whether the model is asked again.
    CheckFailed,
    TaskNews(TaskId),
    /// As `TaskNews`, of a model's own task that failed. It needs a reply.
    TaskFailed(TaskId),
    /// A background child's report. It needs a reply.
    Report(AgentId),
}

impl Urgency {
    fn task(self) -> Option<TaskId> {
        if let Self::TaskNews(task) | Self::TaskFailed(task) = self { Some(task) } else { None }
    }
}

impl Item {
    pub fn at(&self) -> EventId {
        match self {
            Self::User { at, .. } | Self::Assistant(Reply { at, .. }) => *at,
        }
    }

    pub fn calls(&self) -> &[Exchange] {
        match self {
            Self::User { .. } => &[],
            Self::Assistant(reply) => &reply.calls,
        }
    }

    /// Oldest first.
    pub fn images(&self) -> impl Iterator<Item = &StoredImage> {
        let attached = match self {
            Self::User { images, .. } => images.as_slice(),
            Self::Assistant(_) => &[],
        };
        attached.iter().chain(self.calls().iter().flat_map(|call| &call.images))
    }

    fn calls_mut(&mut self) -> &mut [Exchange] {
        match self {
            Self::User { .. } => &mut [],
            Self::Assistant(reply) => &mut reply.calls,
        }
    }
}

impl Conversation {
    pub fn images(&self) -> impl Iterator<Item = &StoredImage> {
        self.items.iter().flat_map(|item| item.images())
    }

    /// The latest reply, whose results no request has yet got an answer to, and all that follows it.
    pub fn unanswered(&self) -> &[Arc<Item>] {
        &self.items[self.last_reply()..]
    }

    /// The calls of the newest item. While any of them is open, no other item is added.
    pub fn latest_calls(&self) -> &[Exchange] {
        self.items.last().map(|item| item.calls()).unwrap_or_default()
    }

    /// The text of the reply that is being streamed.
    pub fn draft_text(&self) -> &str {
        &self.draft.text
    }

    fn last_reply(&self) -> usize {
        self.items.iter().rposition(|item| matches!(**item, Item::Assistant(_))).unwrap_or(0)
    }

    pub fn replies_with_reasoning(&self) -> usize {
        self.items.iter().filter(|item| matches!(&***item, Item::Assistant(reply) if reply.native.is_some())).count()
    }

    /// An empty one that [was refused](Self::was_refused).
    pub fn after_refusal() -> Self {
        Self { refusals: Refusals::one(), ..Self::default() }
    }

    /// Whether the provider refused the last turn, and has not replied since.
    pub fn was_refused(&self) -> bool {
        self.refusals.is_recent()
    }

    /// Whether a trim of old output would shorten this result.
    pub fn can_shorten(&self, call: &Exchange) -> bool {
        call.result.len() > SHORT_RESULT && !self.skills.holds(call.id)
    }

    pub fn needs_reply(&self) -> bool {
        self.inbox
            .iter()
            .any(|mail| !matches!(mail.urgency, Urgency::Later | Urgency::CheckFailed | Urgency::TaskNews(_)))
    }

    /// The tasks of whose end the model has yet to be told.
    pub(super) fn ended_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.inbox.iter().filter_map(|mail| mail.urgency.task())
    }

    /// Takes back the latest report of a child, which the model has read as a call's result.
    pub(super) fn withdraw_report(&mut self, child: AgentId) {
        if let Some(place) = self.inbox.iter().rposition(|mail| mail.urgency == Urgency::Report(child)) {
            self.inbox.remove(place);
        }
    }

    /// A prompt. Unless it `adds_to` the request being worked on, it takes that one's place.
    pub(super) fn request(&mut self, at: EventId, text: String, images: Vec<StoredImage>, adds_to: bool) {
        let item = Arc::new(Item::User { at, text, images });
        if !adds_to {
            self.requests.clear();
            self.is_summary_current = false;
        }
        self.requests.push(item.clone());
        self.inbox.push(Mail { item, urgency: Urgency::NeedsReply });
    }

    pub(super) fn note_ending(&mut self, ended: &Ended) {
        self.refusals.note_ending(ended, self.requests.first().map(|request| request.at()));
    }

    /// A word from the server.
    pub(super) fn notify(&mut self, at: EventId, text: &str, urgency: Urgency) {
        let item = Arc::new(Item::User { at, text: notices::marked(text), images: Vec::new() });
        self.inbox.push(Mail { item, urgency });
    }

    /// Moves the news of tasks that this agent will not now read to one that will.
    pub(super) fn take_task_news(&mut self) -> Self {
        let inbox = self.inbox.extract_if(.., |mail| mail.urgency.task().is_some()).collect();
        Self { inbox, ..Self::default() }
    }

    pub(super) fn receive(&mut self, news: Self) {
        self.inbox.extend(news.inbox);
    }

    pub(super) fn deliver(&mut self) {
        for Mail { item, urgency } in self.inbox.drain(..) {
            if urgency != Urgency::Later {
                self.refusals.note_outside_words(item.at());
            }
            self.items.push(item);
        }
    }

    pub(super) fn draft(&mut self) -> &mut Reply {
        &mut self.draft
    }

    pub(super) fn void_draft(&mut self) {
        self.draft = Reply::default();
    }

    pub(super) fn accept_draft(&mut self, at: EventId, native: Option<Native>, is_refused: bool) {
        if !is_refused {
            self.refusals.note_taken(at);
        }
        self.draft.text.shrink_to_fit();
        self.draft.thinking.shrink_to_fit();
        self.items.push(Arc::new(Item::Assistant(Reply { at, native, ..mem::take(&mut self.draft) })));
    }

    /// Keeps the text of a reply that broke off, since the user has read it.
    pub(super) fn salvage_draft(&mut self, at: EventId, is_refused: bool) {
        self.draft.thinking.clear();
        if self.draft.text.trim().is_empty() { self.void_draft() } else { self.accept_draft(at, None, is_refused) }
    }

    pub(super) fn add_call(&mut self, call: Exchange) {
        if let Some(Item::Assistant(reply)) = self.items.last_mut().map(Arc::make_mut) {
            reply.calls.push(call);
        }
    }

    pub(super) fn settle(&mut self, at: EventId, id: CallId, result: &CallResult) {
        let calls = self.items.last_mut().map(|item| Arc::make_mut(item).calls_mut()).unwrap_or_default();
        if let Some(call) = calls.iter_mut().find(|call| call.id == id) {
            (call.result, call.is_error, call.images) = (result.text.clone(), result.is_error, result.images.clone());
            self.skills.note(call, result, self.requests.first().map_or(0, |request| request.at()));
        }
        match &result.update {
            Some(StateUpdate::Todos(todos)) => (self.todos, self.todos_by) = (todos.clone(), Some(id)),
            Some(StateUpdate::Found(names)) => self.remember_tools(names, id),
            Some(StateUpdate::Rules(rules)) => rules.iter().for_each(|rule| self.learn_rule(at, rule)),
            Some(StateUpdate::TaskRead(task)) => self.inbox.retain(|mail| mail.urgency.task() != Some(*task)),
            Some(StateUpdate::Denied | StateUpdate::Answered(_) | StateUpdate::SettledByRestart) | None => {}
        }
    }

    fn remember_tools(&mut self, names: &[String], call: CallId) {
        self.found_tools.retain(|known| !names.contains(known));
        self.found_tools.extend_from_slice(names);
        self.found_tools.drain(..self.found_tools.len().saturating_sub(MAX_FOUND_TOOLS));
        for name in names {
            self.found_by.entry(name.clone()).or_insert(call);
        }
        self.found_by.retain(|name, _| self.found_tools.contains(name));
    }

    /// Forgets each rule whose text the model is neither sent nor about to be.
    pub(super) fn forget_unsent_rules(&mut self) {
        let items = || self.items.iter().chain(self.inbox.iter().map(|mail| &mail.item));
        let is_sent =
            |rule: String| items().any(|item| matches!(&**item, Item::User { text, .. } if text.contains(&rule)));
        self.rules.retain(|rule| is_sent(notices::rule(rule)));
    }

    pub fn knows_rule(&self, rule: &Rule) -> bool {
        self.rules.iter().any(|known| **known == *rule)
    }

    fn learn_rule(&mut self, at: EventId, rule: &Rule) {
        if !self.knows_rule(rule) {
            self.rules.retain(|known| known.path != rule.path);
            self.rules.push(Arc::new(rule.clone()));
            self.rules.drain(..self.rules.len().saturating_sub(MAX_RULES));
            self.notify(at, &notices::rule(rule), Urgency::Later);
            self.refusals.note_outside_words(at);
        }
    }

    pub fn trim(&mut self, trim: &Trim) {
        match trim {
            Trim::Images { count, for_good } => self.drop_images(0, *count, *for_good),
            Trim::NewImages { count } => self.drop_images(self.last_reply(), *count, true),
            Trim::Output { items } => {
                let old = self.items.iter_mut().take(*items);
                let long = old.filter(|item| item.calls().iter().any(|call| call.result.len() > SHORT_RESULT));
                let calls = long.flat_map(|item| Arc::make_mut(item).calls_mut());
                for call in calls.filter(|call| call.result.len() > SHORT_RESULT && !self.skills.holds(call.id)) {
                    call.result = notices::output_left_out(&call.result);
                }
            }
            Trim::Clip { bytes } => {
                let newest = self.items.iter_mut().rfind(|item| !item.calls().is_empty());
                for call in newest.map(|item| Arc::make_mut(item).calls_mut()).unwrap_or_default() {
                    call.result = clip(&call.result, *bytes).into_owned();
                }
            }
            Trim::Summary { items, text } => {
                let at = self.items.drain(..self.items.len().min(*items)).map(|item| item.at()).max().unwrap_or(0);
                self.items.insert(0, Arc::new(Item::User { at, text: text.clone(), images: Vec::new() }));
                (self.summarised_through, self.is_summary_current) = (at, true);
                self.refusals.note_summary();
            }
            Trim::Reasoning => {
                for item in &mut self.items {
                    if let Item::Assistant(reply) = Arc::make_mut(item) {
                        reply.native = None;
                    }
                }
            }
        }
    }

    fn drop_images(&mut self, first_item: usize, mut count: usize, for_good: bool) {
        let mut drop_from = |text: &mut String, images: &mut Vec<StoredImage>| {
            for image in images.drain(..count.min(images.len())) {
                text.push_str(&notices::image_left_out(&image, for_good));
                count -= 1;
            }
        };
        for item in self.items.iter_mut().skip(first_item).filter(|item| item.images().next().is_some()) {
            match Arc::make_mut(item) {
                Item::User { text, images, .. } => drop_from(text, images),
                Item::Assistant(reply) => {
                    reply.calls.iter_mut().for_each(|call| drop_from(&mut call.result, &mut call.images));
                }
            }
        }
    }
}
