//! A rendered request as a tree: which fields and tools it holds, which it can do without, and taking those out.

use std::collections::BTreeSet;

use candor_protocol::stored::Mends;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Api;

/// Any other field at the top is one that a request can do without.
const ESSENTIAL: [&str; 7] = ["input", "instructions", "messages", "model", "stream", "system", "tools"];
/// The fields further down that a request can do without, besides `cache_control` wherever it stands.
const OPTIONAL: [&str; 19] = [
    "input.content.annotations",
    "input.content.detail",
    "input.output.detail",
    "input.phase",
    "input.status",
    "messages.content.is_error",
    "messages.name",
    "messages.reasoning",
    "messages.reasoning_content",
    "messages.reasoning_details",
    "messages.tool_calls.extra_content",
    "reasoning.summary",
    "thinking.block_binding",
    "thinking.clear_thinking",
    "thinking.display",
    "tools.defer_loading",
    "tools.eager_input_streaming",
    "tools.function.strict",
    "tools.strict",
];
/// Below the top, the keys inside these were written by a user, a model or a provider.
const FOREIGN: [&str; 4] = ["input", "input_schema", "parameters", "reasoning_details"];
/// Chat's two names for the cap on output. Each stands in for the other.
const CHAT_CAPS: [&str; 2] = ["max_tokens", "max_completion_tokens"];
const IMAGE_LEFT_OUT: &str = "[An image that cannot be sent to this model is left out.]";

#[derive(Clone)]
pub(super) struct Body {
    api: Api,
    fields: Map<String, Value>,
}

/// The provider's setting that has no effect once `mends` are made, if `field` is among them and carries one.
pub fn setting_behind(field: &str, mends: &Mends) -> Option<&'static str> {
    match field {
        "thinking" => Some("thinking"),
        "reasoning" | "reasoning_effort" | "output_config" => Some("reasoning_effort"),
        "max_output_tokens" => Some("max_output_tokens"),
        "max_tokens" if mends.fields.contains("max_completion_tokens") => Some("max_output_tokens"),
        _ => None,
    }
}

pub(super) fn is_cap(path: &str) -> bool {
    CHAT_CAPS.contains(&path) || path == "max_output_tokens"
}

/// The last part of a path.
pub(super) fn leaf(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, leaf)| leaf)
}

impl Body {
    pub fn read(api: Api, rendered: &[u8]) -> Option<Self> {
        // Schemas were parsed under the usual limit on depth, and a body holds them a few levels deeper still.
        let mut json = serde_json::Deserializer::from_slice(rendered);
        json.disable_recursion_limit();
        Some(Self { api, fields: Map::deserialize(&mut json).ok()? })
    }

    pub fn write(&self) -> Option<Vec<u8>> {
        serde_json::to_vec(&self.fields).ok()
    }

    /// Every field that Candor named, by its path.
    pub fn paths(&self) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        self.fields.iter().for_each(|(name, value)| collect_paths(name.clone(), value, &mut paths));
        paths
    }

    pub fn is_optional(&self, path: &str) -> bool {
        match path.contains('.') {
            true => OPTIONAL.contains(&path) || leaf(path) == "cache_control",
            false if self.api == Api::Anthropic && path == "max_tokens" => false,
            false => !ESSENTIAL.contains(&path),
        }
    }

    /// The tools' names, in order.
    pub fn tools(&self) -> Vec<&str> {
        self.fields.get("tools").and_then(Value::as_array).into_iter().flatten().map(tool_name).collect()
    }

    /// Whether a user's message comes straight after a tool's. Only Chat has a role for tools.
    pub fn has_user_after_result(&self) -> bool {
        let messages = self.fields.get("messages").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user")
    }

    pub fn mended(mut self, mends: &Mends) -> Self {
        if self.api == Api::OpenaiChat {
            self.swap_cap(&mends.fields);
        }
        mends.fields.iter().for_each(|path| remove(&mut self.fields, path));
        if let Some(Value::Array(tools)) = self.fields.get_mut("tools") {
            tools.retain(|tool| !mends.tools.contains(tool_name(tool)));
            if tools.is_empty() {
                self.fields.shift_remove("tools");
            }
        }
        if mends.images {
            let api = self.api;
            let conversation =
                self.fields.iter_mut().filter(|(name, _)| ["messages", "input"].contains(&name.as_str()));
            conversation.for_each(|(_, items)| replace_images(api, items));
        }
        self
    }

    fn swap_cap(&mut self, refused: &BTreeSet<String>) {
        let [old, new] = CHAT_CAPS;
        for (from, to) in [(old, new), (new, old)] {
            if refused.contains(from)
                && let Some(cap) = self.fields.shift_remove(from)
            {
                self.fields.insert(to.to_owned(), cap);
            }
        }
    }
}

fn tool_name(tool: &Value) -> &str {
    tool.get("function").unwrap_or(tool)["name"].as_str().unwrap_or_default()
}

fn collect_paths(path: String, value: &Value, paths: &mut BTreeSet<String>) {
    if !path.contains('.') || !FOREIGN.contains(&leaf(&path)) {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for (name, value) in items.iter().filter_map(Value::as_object).flatten() {
            collect_paths(format!("{path}.{name}"), value, paths);
        }
    }
    paths.insert(path);
}

/// Removes the field at `path`, from each item of any array on the way. An object that this empties goes too.
fn remove(fields: &mut Map<String, Value>, path: &str) {
    let Some((name, rest)) = path.split_once('.') else { return drop(fields.shift_remove(path)) };
    match fields.get_mut(name) {
        Some(Value::Array(items)) => {
            items.iter_mut().filter_map(Value::as_object_mut).for_each(|item| remove(item, rest));
        }
        Some(Value::Object(inner)) => {
            remove(inner, rest);
            if inner.is_empty() {
                fields.shift_remove(name);
            }
        }
        _ => {}
    }
}

/// `parts` is a list of messages, or the content of one.
fn replace_images(api: Api, parts: &mut Value) {
    for part in parts.as_array_mut().into_iter().flatten() {
        match part["type"].as_str() {
            Some("image" | "image_url") => *part = json!({"type": "text", "text": IMAGE_LEFT_OUT}),
            Some("input_image") => *part = json!({"type": "input_text", "text": IMAGE_LEFT_OUT}),
            _ => {
                let name = if part.get("output").is_some() { "output" } else { "content" };
                let Some(content) = part.get_mut(name) else { continue };
                replace_images(api, content);
                // Chat servers for text-only models may refuse a list of parts, whatever it holds.
                if let Some(text) = joined_text(content).filter(|_| api == Api::OpenaiChat) {
                    *content = text.into();
                }
            }
        }
    }
}

fn joined_text(parts: &Value) -> Option<String> {
    let texts: Option<Vec<_>> = parts.as_array()?.iter().map(|part| part["text"].as_str()).collect();
    Some(texts?.join("\n\n"))
}
