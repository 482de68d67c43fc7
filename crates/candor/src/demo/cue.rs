//! Reads from a Chat Completions request where the script stands. Nothing else is remembered between requests.

use serde_json::Value;

/// How the server words a `resume`, and a user message that only carries a tool's images.
const RESUME: &str = "Carry on with the request";
const IMAGE_CAPTION: &str = "Images from the result of call";

/// All that a scene may depend on.
#[derive(Default)]
pub struct Cue<'a> {
    /// The latest thing that the user wrote.
    pub prompt: &'a str,
    /// Replies with calls since that prompt.
    pub step: usize,
    /// Whether a `resume` has come since.
    pub resumed: bool,
    /// What the latest call returned.
    pub result: &'a str,
    /// Files written before that prompt, so that a scene played again can choose a new name.
    pub earlier_writes: usize,
    /// The `function` of each tool on offer.
    pub tools: Vec<&'a Value>,
}

impl<'a> Cue<'a> {
    pub fn of(request: &'a Value) -> Self {
        let mut cue =
            Self { tools: list(&request["tools"]).map(|tool| &tool["function"]).collect(), ..Self::default() };
        let mut writes = 0;
        for message in list(&request["messages"]) {
            match message["role"].as_str() {
                Some("user") => texts(&message["content"]).for_each(|text| cue.hear(text, writes)),
                Some("tool") => cue.result = message["content"].as_str().unwrap_or_default(),
                _ => {
                    let calls = &message["tool_calls"];
                    cue.step += usize::from(list(calls).next().is_some());
                    writes += list(calls).filter(|call| call["function"]["name"] == "file_write").count();
                }
            }
        }
        cue
    }

    /// One user message can hold several prompts, with the server's notices between them.
    fn hear(&mut self, mut text: &'a str, writes: usize) {
        while !text.is_empty() {
            let (said, rest) = text.split_once("<notice>").unwrap_or((text, ""));
            let (notice, rest) = rest.split_once("</notice>").unwrap_or((rest, ""));
            if !said.trim().is_empty() && !said.starts_with(IMAGE_CAPTION) {
                (self.prompt, self.step, self.resumed, self.earlier_writes) = (said.trim(), 0, false, writes);
            }
            self.resumed |= notice.trim_start().starts_with(RESUME);
            text = rest;
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn texts(content: &Value) -> impl Iterator<Item = &str> {
    content.as_str().into_iter().chain(list(content).filter_map(|part| part["text"].as_str()))
}
