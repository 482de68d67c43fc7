//! The conversation as a page shows it: a fold over the same events that the page would have streamed.

use std::{collections::HashMap, sync::Arc};

use candor_protocol::{
    AgentId, CallId, Event, EventBody, EventId, ImageRef, Message, MessageCall, Phase, Role, TurnId,
};

use super::{SessionHandle, views::parse_cursor};
use crate::{Refusal, journal};

pub struct Transcript {
    pub messages: Vec<Message>,
    /// On the last page: follow the events from here, and nothing is missed or repeated.
    pub last_event_id: EventId,
    pub next_cursor: Option<String>,
}

impl SessionHandle {
    /// Oldest first. A page holds whole turns, and ends with the one that takes it to `limit` messages.
    pub async fn messages(&self, cursor: Option<&str>, limit: usize) -> Result<Transcript, Refusal> {
        let after: TurnId = parse_cursor(cursor)?;
        let snapshot = self.view(|state| {
            let span = |id: &TurnId| {
                let turn = state.turns.all.get(id)?;
                Some((*id, turn.began?.0, turn.ended.unwrap_or(state.head)))
            };
            let spans = state.turns.history.iter().filter(|id| **id > after).filter_map(span);
            Ok((spans.take(limit + 1).collect::<Vec<_>>(), state.head))
        });
        let (spans, last_event_id) = snapshot.await?;

        let (session_id, mut fold, mut last) = (Arc::from(self.row.id.as_str()), Fold::default(), None::<TurnId>);
        for (place, (id, first, through)) in spans.into_iter().enumerate() {
            if fold.messages.len().max(place) >= limit {
                return Ok(Transcript {
                    messages: fold.finish(),
                    last_event_id,
                    next_cursor: last.map(|id| id.to_string()),
                });
            }
            journal::scan(self.manager.store(), self.row.key, first - 1, through, |entry| {
                if entry.by.turn == Some(id) {
                    fold.apply(id, entry.into_event(&session_id));
                }
            })
            .await?;
            last = Some(id);
        }
        Ok(Transcript { messages: fold.finish(), last_event_id, next_cursor: None })
    }
}

#[derive(Default)]
struct Fold {
    messages: Vec<Message>,
    /// Where each agent's latest reply is.
    replies: HashMap<AgentId, usize>,
    /// Which reply holds each call.
    calls: HashMap<CallId, usize>,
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
            (EventBody::ToolCallOpened { call_id, tool_name }, Some(message)) => {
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
