//! Writes a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    Exchange, Image, Model, Request,
    history::{self, Block, Content, HistoryItem, Input, Text},
    presets::Vendor,
    request::{CacheControl, DataUrl},
};

const MIN_OUTPUT_CAP: u64 = 16;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning<'a>>,
    #[serde(flatten)]
    extra: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Cow<'a, str>>,
    input: Vec<Identified<'a>>,
}

#[derive(Serialize)]
struct Reasoning<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    parameters: &'a RawValue,
    /// Left out, this may make every optional parameter mandatory.
    strict: bool,
}

#[derive(Serialize)]
struct Identified<'a> {
    #[serde(flatten)]
    item: Item<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message(Message<'a>),
    Reasoning { summary: Vec<Part<'a>>, encrypted_content: &'a str },
    FunctionCall { call_id: Cow<'a, str>, name: Cow<'a, str>, arguments: &'a str },
    FunctionCallOutput { call_id: Cow<'a, str>, output: ToolOutput<'a> },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    User {
        content: Vec<Part<'a>>,
    },
    Assistant {
        status: &'a str,
        content: [Part<'a>; 1],
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum ToolOutput<'a> {
    Text(Text<'a>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: Text<'a> },
    InputImage { image_url: DataUrl<'a>, detail: &'a str },
    OutputText { text: Cow<'a, str>, annotations: [(); 0] },
    SummaryText { text: &'a str },
}

pub(crate) fn render(model: &Model, request: &Request) -> Vec<u8> {
    let provider = &model.provider;
    // llama.cpp refuses images inside a result.
    let holds_images: fn(&Exchange) -> bool = if provider.vendor == Vendor::Openai { |_| true } else { |_| false };
    let mut input = Vec::new();
    for entry in history::normalise(model, request, holds_images) {
        match entry {
            HistoryItem::User(said) => input.extend(user(said).map(|item| Identified { item, id: None })),
            HistoryItem::Assistant(output) => input.extend(output.blocks.into_iter().filter_map(assistant)),
        }
    }
    let tools = request.tools.iter().map(|tool| Tool {
        name: history::tool_name(&tool.name),
        description: &tool.description,
        parameters: &tool.parameters,
        strict: false,
    });
    let effort = model.effort().or((model.thinking() == Some(false)).then_some("none"));
    let summary = (model.thinking() == Some(true)).then_some("auto");
    let mut extra = model.extra_fields(request);
    if model.may_be_claude() {
        extra.insert("cache_control".to_owned(), json!(CacheControl::Ephemeral));
    }
    request.to_bytes(&Body {
        model: model.id(),
        stream: true,
        store: false,
        max_output_tokens: model.output_cap(request).map(|cap| cap.max(MIN_OUTPUT_CAP)),
        prompt_cache_key: request.usable_cache_key(),
        reasoning: effort.or(summary).map(|_| Reasoning { effort, summary }),
        extra,
        tools: tools.collect(),
        instructions: history::clean(request.system),
        input,
    })
}

fn user(input: Input<'_>) -> impl Iterator<Item = Item<'_>> {
    let results = input.results.into_iter().map(|result| {
        let output = if result.images.is_empty() {
            ToolOutput::Text(result.text)
        } else {
            let text = Part::InputText { text: result.text };
            ToolOutput::Parts([text].into_iter().chain(result.images.iter().map(image)).collect())
        };
        Item::FunctionCallOutput { call_id: result.id, output }
    });
    let content = input.content.into_iter().map(|content| match content {
        Content::Text(text) => Part::InputText { text: Text::Plain(text) },
        Content::Image(shown) => image(shown),
    });
    let content: Vec<_> = content.collect();
    results.chain((!content.is_empty()).then_some(Item::Message(Message::User { content })))
}

fn assistant(block: Block) -> Option<Identified> {
    let (item, id) = match block {
        Block::Text { text, item_id, phase } => {
            let content = [Part::OutputText { text, annotations: [] }];
            (Item::Message(Message::Assistant { status: "completed", content, phase }), item_id)
        }
        Block::Thinking { text, item_id, seal } => {
            let summary = Vec::from_iter((!text.is_empty()).then_some(Part::SummaryText { text }));
            (Item::Reasoning { summary, encrypted_content: seal }, Some(item_id?))
        }
        Block::Call(call) => {
            (Item::FunctionCall { call_id: call.id, name: call.name, arguments: call.arguments }, call.item_id)
        }
        Block::Redacted { .. } => return None,
    };
    Some(Identified { item, id })
}

fn image(image: &Image) -> Part<'_> {
    Part::InputImage { image_url: DataUrl(image), detail: "auto" }
}
