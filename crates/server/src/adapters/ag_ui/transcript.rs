//! The client's messages, followed for the length of one run: AG-UI takes a message back only by listing all the rest.

use candor_protocol::EventId;
use serde_json::{Value, json};

use crate::adapters::relay::drop_nulls;

const PREFIX: &str = "event_";
const CALL_SUFFIX: &str = "_call";

/// A message is named after the event that began it, so a replay gives it the same name.
pub fn message_id(event: EventId) -> String {
    format!("{PREFIX}{event}")
}

/// One event can both announce a call and give its result, which are two messages.
pub fn call_message_id(event: EventId) -> String {
    format!("{PREFIX}{event}{CALL_SUFFIX}")
}

/// Nothing for a message that the client made.
pub fn event_of(message: &Value) -> Option<EventId> {
    message["id"].as_str()?.strip_prefix(PREFIX)?.trim_end_matches(CALL_SUFFIX).parse().ok()
}

#[derive(Default)]
pub struct Transcript(Vec<Value>);

impl Transcript {
    pub fn new(messages: Vec<Value>) -> Self {
        Self(messages)
    }

    pub fn add(&mut self, mut message: Value) {
        drop_nulls(&mut message);
        self.0.push(message);
    }

    pub fn extend_text(&mut self, id: &str, delta: &str) {
        let message = self.0.iter_mut().rfind(|message| message["id"] == id);
        if let Some(Value::String(content)) = message.and_then(|message| message.get_mut("content")) {
            content.push_str(delta);
        }
    }

    /// The event that makes the client drop the messages that `is_void`, if it has any.
    pub fn take_back(&mut self, is_void: impl Fn(&Value) -> bool) -> Option<Value> {
        let void: Vec<_> = self.0.extract_if(.., |message| is_void(message)).collect();
        if void.is_empty() {
            return None;
        }
        // A client keeps all of its reasoning if a snapshot lists none, so one such message stays, emptied.
        let is_reasoning = |message: &Value| message["role"] == "reasoning";
        if let Some(first) = void.into_iter().find(is_reasoning).filter(|_| !self.0.iter().any(is_reasoning)) {
            self.add(
                json!({"id": first["id"], "role": "reasoning", "content": "", "subagentRunId": first["subagentRunId"]}),
            );
        }
        Some(json!({"type": "MESSAGES_SNAPSHOT", "messages": self.0}))
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.iter().any(|message| message["id"] == id)
    }
}
