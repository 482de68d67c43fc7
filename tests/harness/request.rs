//! A request that the server made of the model, read alike in all three APIs.

use std::{collections::BTreeMap, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::Api;

pub struct Request {
    pub api: Api,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub json: Value,
    /// Of the body, in bytes.
    pub size: usize,
    pub at: Instant,
}

impl Request {
    /// The conversation's items, the system prompt left out.
    pub fn messages(&self) -> Vec<&Value> {
        self.items().filter(|item| !is_system(item)).collect()
    }

    pub fn system(&self) -> String {
        let fields = [&self.json["system"], &self.json["instructions"]];
        words(fields.into_iter().chain(self.items().filter(|item| is_system(item))))
    }

    /// Everything in the conversation.
    pub fn text(&self) -> String {
        words(self.messages())
    }

    /// Everything after the model's last reply.
    pub fn news(&self) -> String {
        let messages = self.messages();
        words(messages.rsplit(|item| is_models(item)).next().unwrap_or_default().iter().copied())
    }

    /// Everything before the model's first reply: the first prompt, or a child's goal.
    pub fn opening(&self) -> String {
        words(self.messages().into_iter().take_while(|item| !is_models(item)))
    }

    /// How many replies of the model the conversation holds.
    pub fn replies(&self) -> usize {
        self.messages().windows(2).filter(|pair| !is_models(pair[0]) && is_models(pair[1])).count()
    }

    /// Each image file, oldest first.
    pub fn images(&self) -> Vec<Vec<u8>> {
        self.encoded_images().into_iter().map(|data| BASE64_STANDARD.decode(data).unwrap()).collect()
    }

    /// The names of the tools on offer. A request for a summary has none.
    pub fn tools(&self) -> Vec<&str> {
        let tools = self.json["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// The size as the scripted model counts it: a token per four bytes, images left out.
    pub fn tokens(&self) -> u64 {
        (self.size - self.encoded_images().iter().map(|data| data.len()).sum::<usize>()) as u64 / 4
    }

    fn items(&self) -> impl Iterator<Item = &Value> {
        self.json.get("messages").unwrap_or(&self.json["input"]).as_array().into_iter().flatten()
    }

    fn encoded_images(&self) -> Vec<&str> {
        leaves(self.items()).into_iter().filter_map(image_data).collect()
    }
}

fn is_system(item: &Value) -> bool {
    item["role"] == "system" || item["role"] == "developer"
}

fn is_models(item: &Value) -> bool {
    item["role"] == "assistant" || item["type"] == "function_call" || item["type"] == "reasoning"
}

fn image_data(part: &Value) -> Option<&str> {
    let url = match part["type"].as_str()? {
        "image" => return part["source"]["data"].as_str(),
        "image_url" => &part["image_url"]["url"],
        "input_image" => &part["image_url"],
        _ => return None,
    };
    Some(url.as_str()?.split_once(',')?.1)
}

/// Strings and whole images, in order.
fn leaves<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let below = |value: &'a Value| match value {
        Value::Array(items) => leaves(items),
        Value::Object(fields) if image_data(value).is_none() => leaves(fields.values()),
        _ => vec![value],
    };
    values.into_iter().flat_map(below).collect()
}

fn words<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    leaves(values).into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}
