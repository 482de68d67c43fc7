//! Turns events into the updates that an editor shows. It does no I/O.

use std::{
    mem,
    path::{Path, PathBuf},
};

use candor_protocol::{Completion, Event, EventBody, EventId, Phase};
use serde_json::{Value, json};

use super::{calls::Calls, ending};
use crate::{client::ListedModel, report, terminal, undo};

/// What the editor said that it can show, beyond what every editor must.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    pub has_notices: bool,
    pub has_forms: bool,
}

pub struct Translator {
    abilities: Abilities,
    models: Vec<ListedModel>,
    calls: Calls,
    /// The first event of the root agent's reply that is being written. It names the message.
    reply: Option<EventId>,
    /// Whether that reply has any text, apart from thinking.
    has_text: bool,
    /// In words, the state that files are being put back to.
    restoring: Option<String>,
    /// An editor shows a notice as news, and does not keep it, so history has none.
    pub is_replaying: bool,
}

/// Leaves out of a replay what was voided, by holding each reply back until it is known to stand.
#[derive(Default)]
pub struct Replay {
    held: Vec<Value>,
}

impl Abilities {
    pub fn of(capabilities: &Value) -> Self {
        Self {
            has_notices: capabilities["session"]["notices"].is_object(),
            has_forms: capabilities["elicitation"]["form"].is_object(),
        }
    }
}

impl Translator {
    pub fn new(abilities: Abilities, root: PathBuf, models: Vec<ListedModel>) -> Self {
        Self {
            abilities,
            models,
            calls: Calls::new(root),
            reply: None,
            has_text: false,
            restoring: None,
            is_replaying: false,
        }
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    pub fn models(&self) -> &[ListedModel] {
        &self.models
    }

    pub fn root(&self) -> &Path {
        self.calls.root()
    }

    /// `images` are those that the event names. Of a child, only the calls are shown: its report is its call's result.
    pub fn translate(&mut self, event: &Event, images: Vec<Value>) -> Vec<Value> {
        let is_root = event.agent_id.is_root();
        match &event.body {
            EventBody::TurnBegin { prompt, resumed_from, .. } if is_root => {
                let prompt = if resumed_from.is_some() { "/resume" } else { prompt };
                said_by_user(event, prompt, images)
            }
            EventBody::PromptSteered { prompt, .. } if is_root => said_by_user(event, prompt, images),
            EventBody::StreamDelta { content, .. } if is_root => {
                self.has_text = true;
                vec![self.part_of_reply("agent_message_chunk", event, content)]
            }
            EventBody::ThinkingDelta { text } if is_root => {
                vec![self.part_of_reply("agent_thought_chunk", event, text)]
            }
            EventBody::TurnStatusDelta { phase: Phase::Thinking, .. } if is_root => {
                (self.reply, self.has_text) = (None, false);
                Vec::new()
            }
            EventBody::TurnStatusDelta { phase: Phase::Replied, model_name, context_percent, .. } if is_root => {
                self.has_text = false;
                self.usage(model_name, *context_percent).into_iter().collect()
            }
            EventBody::TurnEnd { completion_status: Completion::Blocked, reason, .. } if is_root => {
                vec![self.notice(&terminal::plain(&[report::blocked(*reason)]))]
            }
            EventBody::Error { failure, .. } => vec![ending::as_call(failure, &self.calls)],
            EventBody::HistoryRestored { checkpoint_id, .. } => {
                self.restoring = None;
                vec![self.notice(&format!(
                    "The conversation went back to {checkpoint_id}. The model forgets what came after."
                ))]
            }
            EventBody::TurnReverted { .. } => {
                self.restoring = event.turn_id.map(|turn| format!("as before {turn}"));
                Vec::new()
            }
            EventBody::RevertUndone { .. } => {
                self.restoring = Some("as before an undo".to_owned());
                Vec::new()
            }
            EventBody::FilesRestored { skipped, error, left_out, .. } => {
                let state = self.restoring.take().unwrap_or_else(|| "as at a checkpoint".to_owned());
                let lines = undo::describe_restored(&state, skipped, left_out, error.as_deref());
                vec![self.notice(&terminal::plain(&lines))]
            }
            body => {
                let voids_text =
                    is_root && matches!(body, EventBody::ProviderRetry { .. }) && mem::take(&mut self.has_text);
                match report::notice(event, voids_text) {
                    Some((_, text)) => vec![self.notice(&text)],
                    None => self.calls.translate(event, images),
                }
            }
        }
    }

    fn part_of_reply(&mut self, kind: &str, event: &Event, text: &str) -> Value {
        self.reply = self.reply.or(event.id);
        let message = format!("{kind}_{}", self.reply.unwrap_or_default());
        json!({"sessionUpdate": kind, "messageId": message, "content": text_block(text)})
    }

    fn usage(&self, model: &str, context_percent: f64) -> Option<Value> {
        let size = self.models.iter().find(|listed| listed.id == model)?.context_window?;
        let used = (size as f64 * context_percent / 100.0) as u64;
        Some(json!({"sessionUpdate": "usage_update", "used": used, "size": size}))
    }

    /// Something that the server says. It is never message text, which only the model writes.
    pub fn notice(&self, text: &str) -> Value {
        if !self.abilities.has_notices || self.is_replaying {
            return json!({"sessionUpdate": "agent_thought_chunk", "content": text_block(&format!("\n\n{text}\n\n"))});
        }
        let (title, description) = text.split_once('\n').map_or((text, None), |(first, rest)| (first, Some(rest)));
        json!({"sessionUpdate": "notice", "severity": "warning", "title": title, "description": description})
    }

    /// The reply to a command such as `/undo`, in which no model has a part.
    pub fn reply(text: &str) -> Value {
        json!({"sessionUpdate": "agent_message_chunk", "content": text_block(text)})
    }
}

impl Replay {
    /// Gives the updates that can be sent now.
    pub fn pass(&mut self, translator: &mut Translator, event: &Event, images: Vec<Value>) -> Vec<Value> {
        let (mut updates, is_root) = (translator.translate(event, images), event.agent_id.is_root());
        match event.body {
            EventBody::StreamDelta { .. } | EventBody::ThinkingDelta { .. } => self.held.append(&mut updates),
            EventBody::ProviderRetry { .. } => {
                self.held.retain(|_| !is_root);
                updates.clear();
            }
            // A call's result has all of its output.
            EventBody::ToolOutputDelta { .. } => updates.clear(),
            EventBody::TurnStatusDelta { phase: Phase::Replied, .. }
            | EventBody::ToolCallDelta { .. }
            | EventBody::TurnEnd { .. }
            | EventBody::Error { .. }
                if is_root =>
            {
                updates.splice(..0, self.held.drain(..));
            }
            _ => {}
        }
        updates
    }

    /// The start of a reply that is still being written.
    pub fn finish(self) -> Vec<Value> {
        self.held
    }
}

fn said_by_user(event: &Event, text: &str, images: Vec<Value>) -> Vec<Value> {
    let message = format!("user_message_{}", event.id.unwrap_or_default());
    let blocks = (!text.is_empty()).then(|| text_block(text)).into_iter().chain(images);
    blocks
        .map(|content| json!({"sessionUpdate": "user_message_chunk", "messageId": message, "content": content}))
        .collect()
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
