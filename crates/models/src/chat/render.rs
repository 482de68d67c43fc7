//! Writes a Chat Completions request.

use std::borrow::Cow;

use candor_protocol::stored::native::ReasoningField;
use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    Model, Request,
    catalogue::Thinking,
    history::{self, Block, Content, HistoryItem, Output, Text},
    presets::Vendor,
    request::{CacheControl, DataUrl},
};

/// What Gemini takes in place of a signature, on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Marked<Message<'a>>>,
}

/// A message or a part, at which a gateway may end Claude's cached prefix.
#[derive(Serialize)]
struct Marked<T> {
    #[serde(flatten)]
    inner: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

impl<T> From<T> for Marked<T> {
    fn from(inner: T) -> Self {
        Self { inner, cache_control: None }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: Cow<'a, str>, description: &'a str, parameters: &'a RawValue },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: Cow<'a, str> },
    User { content: UserContent<'a> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Text<'a> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Marked<UserPart<'a>>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum UserPart<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: ImageUrl<'a> },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: DataUrl<'a>,
}

#[derive(Default, Serialize)]
struct Assistant<'a> {
    content: Option<AssistantContent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasoning_details: &'a [Map<String, Value>],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum AssistantContent<'a> {
    Text(Cow<'a, str>),
    Chunks(Vec<Chunk<'a>>),
}

/// Mistral's form of a reply that has reasoning.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Chunk<'a> {
    Text { text: Cow<'a, str> },
    Thinking { thinking: Vec<Chunk<'a>> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(crate) fn render(model: &Model, request: &Request) -> Vec<u8> {
    let mut messages = Vec::from_iter(history::clean(request.system).map(|content| Message::System { content }));
    for item in history::normalise(model, request, |_| false) {
        match item {
            HistoryItem::User(input) => {
                let results = input.results.into_iter();
                messages.extend(results.map(|result| Message::Tool { tool_call_id: result.id, content: result.text }));
                messages.extend(user(input.content).map(|content| Message::User { content }));
            }
            HistoryItem::Assistant(output) => {
                messages.push(Message::Assistant(assistant(output, model.provider.vendor)))
            }
        }
    }
    let mut messages: Vec<_> = messages.into_iter().map(Marked::from).collect();
    // OpenRouter moves one mark along by itself: see `options`.
    if model.is_claude() && model.provider.vendor != Vendor::Openrouter {
        mark_for_cache(&mut messages);
    }
    let tools = request.tools.iter().map(|tool| Tool::Function {
        name: history::tool_name(&tool.name),
        description: &tool.description,
        parameters: &tool.parameters,
    });
    let options = options(model, request);
    request.to_bytes(&Body { model: model.id(), stream: true, options, tools: tools.collect(), messages })
}

/// Marks the system prompt, the end, and where the request before this one ended.
fn mark_for_cache(messages: &mut [Marked<Message>]) {
    let reply = messages.iter().rposition(|message| matches!(message.inner, Message::Assistant(_)));
    let system = messages.iter().position(|message| matches!(message.inner, Message::System { .. }));
    let ends = [reply, Some(messages.len())].map(|end| end?.checked_sub(1));
    for at in ends.into_iter().chain([system]).flatten() {
        let mark = match &mut messages[at] {
            Marked { inner: Message::User { content: UserContent::Parts(parts) }, .. } => {
                parts.last_mut().map(|part| &mut part.cache_control)
            }
            message => Some(&mut message.cache_control),
        };
        mark.into_iter().for_each(|mark| *mark = Some(CacheControl::Ephemeral));
    }
}

/// The small top-level fields, on which vendors differ most.
fn options(model: &Model, request: &Request) -> Map<String, Value> {
    let vendor = model.provider.vendor;
    let mut options = model.extra_fields(request);
    let mut set = |field: &str, value: Option<Value>| {
        if let Some(value) = value {
            options.entry(field).or_insert(value);
        }
    };
    let cap = model.output_cap(request).map(Value::from);
    let switch = |on| if on { "enabled" } else { "disabled" };
    let with_tools = (!request.tools.is_empty()).then_some(Value::Bool(true));

    // Mistral refuses the field, and reports usage unasked.
    set("stream_options", (vendor != Vendor::Mistral).then(|| json!({"include_usage": true})));
    set(if matches!(vendor, Vendor::Openai | Vendor::Groq) { "max_completion_tokens" } else { "max_tokens" }, cap);
    set("reasoning_effort", reasoning_effort(model).map(Value::from));
    match vendor {
        Vendor::Openai | Vendor::Mistral => set("prompt_cache_key", request.usable_cache_key().map(Value::from)),
        Vendor::Openrouter => {
            let by_effort = model.effort().map(|effort| json!({"effort": effort}));
            set("reasoning", by_effort.or(model.thinking().map(|on| json!({"enabled": on}))));
            set("cache_control", model.may_be_claude().then(|| json!(CacheControl::Ephemeral)));
        }
        Vendor::Deepseek => set("thinking", model.thinking().map(|on| json!({"type": switch(on)}))),
        Vendor::Glm => {
            set("thinking", Some(json!({"type": switch(model.thinking() != Some(false)), "clear_thinking": false})));
            // Without this, GLM is silent until a call's arguments are finished, which looks like a stall.
            set("tool_stream", with_tools);
        }
        // Groq would fail the request for a call of an unlisted tool, and the model would never hear of its mistake.
        Vendor::Groq => set("disable_tool_validation", with_tools),
        Vendor::Compatible | Vendor::Anthropic | Vendor::Gemini | Vendor::Xai => {}
    }
    options
}

fn reasoning_effort(model: &Model) -> Option<&str> {
    match model.provider.vendor {
        Vendor::Openrouter => None,
        Vendor::Glm | Vendor::Groq => model.effort(),
        // It is Mistral's only switch, and a model that has no such switch refuses it.
        Vendor::Mistral => {
            let switch = model.thinking().filter(|_| model.facts.thinking == Some(Thinking::Optional));
            model.effort().or(switch.map(|on| if on { "high" } else { "none" }))
        }
        _ => model.stated_effort(),
    }
}

/// Plain text where possible, since servers for text-only models may refuse a list of parts.
fn user(content: Vec<Content>) -> Option<UserContent> {
    if content.iter().any(|content| matches!(content, Content::Image(_))) {
        let parts = content.into_iter().map(|content| match content {
            Content::Text(text) => UserPart::Text { text },
            Content::Image(image) => UserPart::ImageUrl { image_url: ImageUrl { url: DataUrl(image) } },
        });
        return Some(UserContent::Parts(parts.map(Marked::from).collect()));
    }
    let texts = content.into_iter().filter_map(|content| match content {
        Content::Text(text) => Some(text),
        Content::Image(_) => None,
    });
    texts.reduce(|all, text| all + "\n\n" + text).map(UserContent::Text)
}

fn assistant(output: Output, vendor: Vendor) -> Assistant {
    let (mut message, mut said) = (Assistant::default(), None::<Cow<str>>);
    for block in output.blocks {
        match block {
            Block::Text { text, .. } => said = Some(said.unwrap_or_default() + text),
            Block::Call(call) => {
                let is_checked = vendor == Vendor::Gemini && message.tool_calls.is_empty();
                let signature = call.seal.filter(|_| vendor != Vendor::Mistral).or(is_checked.then_some(UNSIGNED));
                message.tool_calls.push(ToolCall {
                    id: call.id,
                    function: Function { name: call.name, arguments: call.arguments },
                    extra_content: signature.map(|signature| json!({"google": {"thought_signature": signature}})),
                });
            }
            Block::Thinking { .. } | Block::Redacted { .. } => {}
        }
    }
    let thought = output.own.filter(|_| vendor == Vendor::Mistral).and_then(|(thinking, _)| history::clean(thinking));
    message.content = match thought {
        Some(text) => {
            let thought = Chunk::Thinking { thinking: vec![Chunk::Text { text }] };
            Some(AssistantContent::Chunks([thought].into_iter().chain(said.map(|text| Chunk::Text { text })).collect()))
        }
        None => said.map(AssistantContent::Text),
    };
    if let Some((thinking, native)) = output.own.filter(|_| vendor != Vendor::Mistral) {
        match native.reasoning_field {
            _ if !native.reasoning_details.is_empty() => message.reasoning_details = &native.reasoning_details,
            Some(ReasoningField::Reasoning) => message.reasoning = Some(thinking),
            Some(ReasoningField::ReasoningContent) => message.reasoning_content = Some(thinking),
            None => {}
        }
    }
    // DeepSeek demands the field, even on a reply that is not its own.
    if vendor == Vendor::Deepseek {
        message.reasoning_content.get_or_insert("");
    }
    message
}
