//! Writes a Messages request.

use std::{borrow::Cow, ops::Not};

use reqwest::RequestBuilder;
use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    Image, Loading, Model, Request, ToolSpec,
    catalogue::Thinking,
    history::{self, Block, Content, HistoryItem, Input, Output, Text},
    presets::Vendor,
    request::CacheControl,
};

pub(crate) const MIN_THINKING_BUDGET: u64 = 1024;
/// For a model whose own cap is unknown.
const DEFAULT_OUTPUT_CAP: u64 = 32_000;
/// Room for long thinking and a large call. A model's own cap may be far more than a reply should cost.
const LARGEST_DEFAULT_CAP: u64 = 64_000;
/// For `thinking = true` on a model that thinks only with a budget.
const DEFAULT_THINKING_BUDGET: u64 = 16_000;
/// No tool has this name: the prefix is kept for MCP tools, whose names have two parts.
pub(crate) const PLACEHOLDER_TOOL: &str = "mcp__none";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    max_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(flatten)]
    extra: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Marked<'a>; 1]>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Not::not")]
    eager_input_streaming: bool,
    #[serde(skip_serializing_if = "Not::not")]
    defer_loading: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
enum Message<'a> {
    User(Vec<Marked<'a>>),
    Assistant(Vec<WireBlock<'a>>),
}

/// A block at which a cached prefix may end.
#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: WireBlock<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum WireBlock<'a> {
    Text { text: Text<'a> },
    Image { source: Source<'a> },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: Cow<'a, str>, name: Cow<'a, str>, input: &'a RawValue },
    ToolReference { tool_name: Cow<'a, str> },
    ToolResult { tool_use_id: Cow<'a, str>, is_error: bool, content: Vec<WireBlock<'a>> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

/// The cap to send when none is configured, which leaves most of a small window to the prompt.
pub(crate) fn default_output_cap(context_window: Option<u64>, models_own: Option<u64>) -> u64 {
    let cap = models_own.map_or(DEFAULT_OUTPUT_CAP, |cap| cap.min(LARGEST_DEFAULT_CAP));
    context_window.map_or(cap, |window| (window / 4).clamp(1, cap))
}

pub(crate) fn with_headers(model: &Model, request: RequestBuilder) -> RequestBuilder {
    if model.provider.vendor != Vendor::Anthropic {
        return request.header("anthropic-version", "2023-06-01");
    }
    request.header("anthropic-version", "2026-10-21").header("anthropic-beta", "thinking-binding-controls-2026-08-01")
}

pub(crate) fn render(model: &Model, request: &Request) -> Vec<u8> {
    let max_tokens = model.output_cap(request).unwrap_or(DEFAULT_OUTPUT_CAP);
    // A failed result may hold text only.
    let items = history::normalise(model, request, |call| !call.is_error);
    let thinking = thinking(model, max_tokens, &items);
    let deferred = deferred(model, request, &items);

    let messages = items.into_iter().map(|item| match item {
        HistoryItem::User(input) => Message::User(user(input, &deferred)),
        HistoryItem::Assistant(output) => Message::Assistant(assistant(output)),
    });
    let mut messages: Vec<_> = messages.collect();
    // The last mark writes the cache. The one before reads it, however many blocks have been added since.
    let ends = messages.iter_mut().rev().filter_map(|message| match message {
        Message::User(blocks) => blocks.last_mut(),
        Message::Assistant(_) => None,
    });
    ends.take(2).for_each(|end| end.cache_control = Some(CacheControl::Ephemeral));

    let system = history::clean(request.system).map(|text| WireBlock::Text { text: Text::Plain(text) });
    request.to_bytes(&Body {
        model: model.id(),
        stream: true,
        max_tokens,
        thinking,
        output_config: model.effort().map(|effort| json!({"effort": effort})),
        extra: model.extra_fields(request),
        tools: tools(model, request, &deferred),
        system: system.map(|block| [Marked { block, cache_control: Some(CacheControl::Ephemeral) }]),
        messages,
    })
}

/// The tools that a result in `items` loads. A change to the others voids the whole cache; adding one of these does not.
fn deferred<'a>(model: &Model, request: &'a Request, items: &[HistoryItem]) -> Vec<&'a ToolSpec> {
    let is_loaded = |tool: &&ToolSpec| {
        let Loading::FoundBy(call) = tool.loading else { return false };
        items.iter().any(|item| match item {
            HistoryItem::User(input) => input.results.iter().any(|result| result.call == call && !result.is_error),
            HistoryItem::Assistant(_) => false,
        })
    };
    // A reference to a tool that a mend takes out would have the request refused.
    let is_sent = |tool: &&ToolSpec| {
        model.mends.as_ref().is_none_or(|mends| !mends.tools.contains(&*history::tool_name(&tool.name)))
    };
    request.tools.iter().filter(|_| can_defer(model)).filter(is_loaded).filter(is_sent).collect()
}

fn can_defer(model: &Model) -> bool {
    let is_refused = model.mends.as_ref().is_some_and(|mends| mends.fields.contains("tools.defer_loading"));
    model.provider.vendor == Vendor::Anthropic && !is_refused
}

fn tools<'a>(model: &Model, request: &'a Request, deferred: &[&ToolSpec]) -> Vec<Tool<'a>> {
    let is_anthropic = model.provider.vendor == Vendor::Anthropic;
    // Otherwise Claude is silent until a call's arguments are whole, which looks like a stall. Bedrock refuses the field.
    let eager_input_streaming = is_anthropic || (model.is_claude() && !model.id().contains("anthropic.claude"));
    let tools = request.tools.iter().map(|tool| Tool {
        name: history::tool_name(&tool.name),
        description: &tool.description,
        input_schema: &tool.parameters,
        eager_input_streaming,
        defer_loading: deferred.iter().any(|deferred| deferred.name == tool.name),
    });
    // The first deferred tool adds hidden text to the prefix. So there is one from the start, which nothing loads.
    let may_defer = can_defer(model) && request.tools.iter().any(|tool| tool.loading == Loading::Finder);
    let placeholder = may_defer.then(|| Tool {
        name: PLACEHOLDER_TOOL.into(),
        description: "Not a tool.",
        input_schema: serde_json::from_str(r#"{"type":"object","properties":{}}"#).expect("this is JSON"),
        eager_input_streaming,
        defer_loading: true,
    });
    tools.chain(placeholder).collect()
}

fn thinking(model: &Model, max_tokens: u64, items: &[HistoryItem]) -> Option<Value> {
    let provider = &model.provider;
    let is_anthropic = provider.vendor == Vendor::Anthropic;
    let budget = match model.facts.thinking {
        Some(Thinking::Budget) => provider.thinking_budget.or(provider.thinking.map(|_| DEFAULT_THINKING_BUDGET)),
        Some(Thinking::Adaptive | Thinking::Always | Thinking::Low) if model.is_claude() => None,
        _ => provider.thinking_budget.filter(|_| provider.thinking != Some(false)),
    };
    // A budget asks for thinking, even of a model that takes none.
    let implied = provider.thinking_budget.filter(|_| provider.thinking.is_none()).map(|_| true);
    let mut thinking = match (model.thinking().or(implied), budget) {
        (Some(false), _) => return Some(json!({"type": "disabled"})),
        (_, Some(budget)) => {
            // The budget is part of the cap, and the answer needs some of that.
            let budget = budget.min(max_tokens - max_tokens / 4);
            if budget < MIN_THINKING_BUDGET || is_in_unthinking_loop(items) {
                return None;
            }
            json!({"type": "enabled", "budget_tokens": budget})
        }
        (None, None) if !(is_anthropic && generation(model.id()) >= Some(5)) => return None,
        (_, None) => json!({"type": "adaptive", "display": "summarized"}),
    };
    if is_anthropic {
        // A signature covers all that came before it, so compaction voids it. Lose that thinking, not the request.
        thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
    }
    Some(thinking)
}

/// The 5 of `claude-sonnet-5-6`. From that generation on, models may think unasked.
fn generation(id: &str) -> Option<u8> {
    id.split('-').find_map(|word| word.parse().ok())
}

/// Whether the conversation ends in a run of calls that began without thinking. A budget cannot join one half-way.
fn is_in_unthinking_loop(items: &[HistoryItem]) -> bool {
    let replies = items.iter().rev().filter_map(|item| match item {
        HistoryItem::Assistant(output) => Some(&output.blocks),
        HistoryItem::User(_) => None,
    });
    let first = replies.take_while(|blocks| blocks.iter().any(|block| matches!(block, Block::Call(_)))).last();
    first.is_some_and(|blocks| !matches!(blocks.first(), Some(Block::Thinking { .. } | Block::Redacted { .. })))
}

fn user<'a>(input: Input<'a>, deferred: &[&'a ToolSpec]) -> Vec<Marked<'a>> {
    let results = input.results.into_iter().map(|result| {
        let loaded = deferred.iter().filter(|tool| tool.loading == Loading::FoundBy(result.call));
        let mut content: Vec<_> =
            loaded.map(|tool| WireBlock::ToolReference { tool_name: history::tool_name(&tool.name) }).collect();
        // References may have nothing beside them. The model reads the tools' definitions in their place.
        if content.is_empty() {
            content.push(WireBlock::Text { text: result.text });
            content.extend(result.images.iter().map(image));
        }
        WireBlock::ToolResult { tool_use_id: result.id, is_error: result.is_error, content }
    });
    let content = input.content.into_iter().map(|content| match content {
        Content::Text(text) => WireBlock::Text { text: Text::Plain(text) },
        Content::Image(shown) => image(shown),
    });
    results.chain(content).map(|block| Marked { block, cache_control: None }).collect()
}

fn assistant(output: Output) -> Vec<WireBlock> {
    let blocks = output.blocks.into_iter().map(|block| match block {
        Block::Text { text, .. } => WireBlock::Text { text: Text::Plain(text) },
        Block::Thinking { text, seal, .. } => WireBlock::Thinking { thinking: text, signature: seal },
        Block::Redacted { seal } => WireBlock::RedactedThinking { data: seal },
        Block::Call(call) => {
            let input = serde_json::from_str(call.arguments).expect("normalised arguments are JSON");
            WireBlock::ToolUse { id: call.id, name: call.name, input }
        }
    });
    blocks.collect()
}

fn image(image: &Image) -> WireBlock<'_> {
    WireBlock::Image { source: Source { media_type: &image.media_type, data: &image.base64 } }
}
