//! The conversation as a page shows it: a fold over the same events that the page would have streamed.

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc};

use candor_protocol::{
    AgentId, CallId, Event, EventBody, EventId, ImageRef, Message, MessageCall, Phase, Role, TurnId,
};

use super::{
    SessionHandle,
    page::{json_size, parse_cursor},
};
use crate::{Refusal, journal};

/// A page is cut inside a turn only at this many times `memory.page_bytes`.
const OVERSIZE: usize = 4;

pub struct Transcript {
    pub messages: Vec<Message>,
    /// On the last page: follow the events from here, and nothing is missed or repeated.
    pub last_event_id: EventId,
    pub next_cursor: Option<String>,
}

/// Where the next page begins.
#[derive(Clone, Copy)]
enum Cursor {
    After(TurnId),
    /// At the message that event `from` began. `head` is how far the page before had read: its messages may have changed
    /// since, so the client must follow the events from there.
    Inside {
        turn: TurnId,
        from: EventId,
        head: EventId,
    },
}

impl Default for Cursor {
    fn default() -> Self {
        Self::After(TurnId::default())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(turn) => turn.fmt(f),
            Self::Inside { turn, from, head } => write!(f, "{turn}.{from}.{head}"),
        }
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let read = || match text.split('.').collect::<Vec<_>>()[..] {
            [turn] => Some(Self::After(turn.parse().ok()?)),
            [turn, from, head] => {
                Some(Self::Inside { turn: turn.parse().ok()?, from: from.parse().ok()?, head: head.parse().ok()? })
            }
            _ => None,
        };
        read().ok_or(())
    }
}

impl SessionHandle {
    /// Oldest first. A page ends with the turn that takes it to `limit` messages or to `memory.page_bytes`. Only a turn
    /// that takes it to several times that size goes on in the next page.
    pub async fn messages(&self, cursor: Option<&str>, limit: usize) -> Result<Transcript, Refusal> {
        let (first_turn, from, head) = match parse_cursor(cursor)? {
            Cursor::After(TurnId(turn)) => (TurnId(turn.saturating_add(1)), 0, EventId::MAX),
            Cursor::Inside { turn, from, head } => (turn, from, head),
        };
        let snapshot = self.view(|state| {
            let head = head.min(state.head);
            let span = |id: &TurnId| {
                let turn = state.turns.all.get(id)?;
                let (first, through) = (turn.began?.0.max(from), turn.ended.unwrap_or(head).min(head));
                (first <= through).then_some((*id, first, through))
            };
            let spans = state.turns.history.iter().filter(|id| **id >= first_turn).filter_map(span);
            Ok((spans.take(limit + 1).collect::<Vec<_>>(), head))
        });
        let (spans, head) = snapshot.await?;

        let (session_id, page_bytes) = (Arc::from(self.row.id.as_str()), self.manager.settings().memory.page_bytes);
        let mut fold = Fold { max_bytes: page_bytes.saturating_mul(OVERSIZE), ..Fold::default() };
        let mut next = None;
        for (place, &(turn, first, through)) in spans.iter().enumerate() {
            journal::scan(&self.store(), self.row.key, first - 1, through, |entry| {
                if entry.by.turn == Some(turn) {
                    fold.apply(turn, entry.into_event(&session_id));
                }
            })
            .await?;
            let (read, is_last) = (place + 1, place + 1 == spans.len());
            let is_full = fold.messages.len().max(read) >= limit || fold.bytes >= page_bytes;
            let inside = fold.cut.map(|from| Cursor::Inside { turn, from, head });
            next = inside.or((is_full && !is_last).then_some(Cursor::After(turn)));
            if next.is_some() {
                break;
            }
        }
        Ok(Transcript { messages: fold.finish(), last_event_id: head, next_cursor: next.map(|next| next.to_string()) })
    }
}

#[derive(Default)]
struct Fold {
    /// About how much the messages hold.
    bytes: usize,
    /// Past this no message is begun, though those that have begun are completed.
    max_bytes: usize,
    /// The event that began the first message for which there was no room.
    cut: Option<EventId>,
    messages: Vec<Message>,
    /// Where each agent's latest reply is.
    replies: HashMap<AgentId, usize>,
    /// Which reply holds each call.
    calls: HashMap<CallId, usize>,
}

fn begins_a_message(body: &EventBody) -> bool {
    matches!(
        body,
        EventBody::TurnBegin { .. }
            | EventBody::PromptSteered { .. }
            | EventBody::TurnStatusDelta { phase: Phase::Thinking, .. }
    )
}

/// About how many bytes an event adds to the messages.
fn weight(body: &EventBody) -> usize {
    match body {
        EventBody::StreamDelta { content: text, .. }
        | EventBody::ThinkingDelta { text }
        | EventBody::ToolOutputDelta { text, .. } => text.len(),
        EventBody::ToolCallDelta { .. } | EventBody::ToolResultDelta { .. } => json_size(body),
        _ if begins_a_message(body) => size_of::<Message>() + json_size(body),
        _ => 0,
    }
}

impl Fold {
    fn apply(&mut self, turn_id: TurnId, event: Event) {
        let Event { id, body, agent_id, timestamp, .. } = event;
        let message = |role, content, images: Vec<ImageRef>| {
            let (thinking, tool_calls) = Default::default();
            Message {
                role,
                turn_id,
                agent_id,
                event_id: id.unwrap_or(0),
                timestamp,
                content,
                thinking,
                images,
                tool_calls,
            }
        };
        if begins_a_message(&body) && self.bytes >= self.max_bytes && !self.messages.is_empty() {
            self.cut = self.cut.or(id);
            // What this agent says from here on belongs to the next page. A steer does not end its reply.
            if matches!(body, EventBody::TurnStatusDelta { .. }) {
                self.replies.remove(&agent_id);
            }
            return;
        }
        self.bytes += weight(&body);
        let reply = self.replies.get(&agent_id).copied();
        match (body, reply.and_then(|place| self.messages.get_mut(place))) {
            (EventBody::TurnBegin { prompt, images, .. } | EventBody::PromptSteered { prompt, images }, _) => {
                self.messages.push(message(Role::User, prompt, images));
            }
            (EventBody::TurnStatusDelta { phase: Phase::Thinking, .. }, _) => {
                self.replies.insert(agent_id, self.messages.len());
                self.messages.push(message(Role::Assistant, String::new(), Vec::new()));
            }
            (EventBody::StreamDelta { content, .. }, Some(reply)) => reply.content.push_str(&content),
            (EventBody::ThinkingDelta { text }, Some(reply)) => reply.thinking.push_str(&text),
            (EventBody::ProviderRetry { .. }, Some(reply)) => {
                *reply = message(Role::Assistant, String::new(), Vec::new())
            }
            (EventBody::ToolCallOpened { call_id, tool_name, .. }, Some(message)) => {
                let (arguments, kind, output, result) = Default::default();
                message.tool_calls.push(MessageCall { call_id, tool_name, arguments, kind, output, result });
                self.calls.extend(reply.map(|place| (call_id, place)));
            }
            (EventBody::ToolCallDelta { call_id, arguments, .. }, _) => {
                self.update(call_id, |call| call.arguments = Some(arguments))
            }
            (EventBody::ToolStarted { call_id, kind, .. }, _) => self.update(call_id, |call| call.kind = Some(kind)),
            (EventBody::ToolOutputDelta { call_id, text, .. }, _) => {
                self.update(call_id, |call| call.output.push_str(&text))
            }
            (EventBody::ToolResultDelta { call_id, result, .. }, _) => {
                self.update(call_id, |call| (call.output, call.result) = (String::new(), Some(result)));
            }
            _ => {}
        }
    }

    fn update(&mut self, id: CallId, change: impl FnOnce(&mut MessageCall)) {
        let reply = self.calls.get(&id).and_then(|place| self.messages.get_mut(*place));
        reply.and_then(|reply| reply.tool_calls.iter_mut().find(|call| call.call_id == id)).map(change);
    }

    /// Leaves out voided attempts, and the empty prompt of a resumed turn.
    fn finish(mut self) -> Vec<Message> {
        self.messages.retain(|message| {
            !(message.content.is_empty() && message.thinking.is_empty() && message.tool_calls.is_empty())
        });
        self.messages
    }
}
