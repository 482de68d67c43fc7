//! Turns any list of messages into a conversation that every API accepts.
//!
//! The result alternates strictly, and begins and ends with the user. Its text is never blank, its ids are legal and
//! unique, and its arguments are objects. An item depends only on the messages up to it, so a conversation that grows
//! keeps its prefix: prompt caches and Anthropic's signatures both rely on that.

use std::{borrow::Cow, collections::HashSet, mem};

use candor_protocol::{
    CallId,
    stored::native::{Part, PartKind},
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Api, Exchange, Image, Message, Model, Native, Request, json};

/// Said for the user where an API demands their turn and they took none.
const FILLER: &str = "Continue.";
/// Said for the model where a server demands its turn between a result and the user.
const BRIDGE: &str = "Noted.";
const NO_OUTPUT: &str = "(no output)";
const MAX_TOOL_NAME_BYTES: usize = 64;

pub(crate) enum HistoryItem<'a> {
    User(Input<'a>),
    Assistant(Output<'a>),
}

/// All that reaches the model between two of its replies.
#[derive(Default)]
pub(crate) struct Input<'a> {
    /// One for each call of the reply before.
    pub results: Vec<ToolResult<'a>>,
    pub content: Vec<Content<'a>>,
}

pub(crate) struct ToolResult<'a> {
    pub call: CallId,
    pub id: Cow<'a, str>,
    pub text: Text<'a>,
    pub is_error: bool,
    pub images: &'a [Image],
}

/// A string in a request.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Text<'a> {
    Plain(Cow<'a, str>),
    Rendered(&'a RawValue),
}

pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Image(&'a Image),
}

/// One reply. Its last block is text or a call.
pub(crate) struct Output<'a> {
    pub blocks: Vec<Block<'a>>,
    /// The reply's thinking and its record, if it came from the model that is being asked.
    pub own: Option<(&'a str, &'a Native)>,
}

pub(crate) enum Block<'a> {
    Text { text: Cow<'a, str>, item_id: Option<&'a str>, phase: Option<&'a str> },
    Thinking { text: &'a str, item_id: Option<&'a str>, seal: &'a str },
    Redacted { seal: &'a str },
    Call(ToolCall<'a>),
}

pub(crate) struct ToolCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: &'a str,
    pub item_id: Option<&'a str>,
    pub seal: Option<&'a str>,
}

/// `holds_images` says whether the API takes a result's images inside it. If not, they follow the results.
pub(crate) fn normalise<'a>(
    model: &Model,
    request: &'a Request,
    holds_images: fn(&Exchange) -> bool,
) -> Vec<HistoryItem<'a>> {
    let messages = &request.messages;
    let strict_roles = model.has_mistrals_rules() || model.mends.as_ref().is_some_and(|mends| mends.strict_roles);
    let mut items = Vec::with_capacity(2 * messages.len() + 1);
    let mut ids = CallIds { api: model.api(), for_mistral: model.has_mistrals_rules(), taken: HashSet::new() };
    let mut input = Input::default();
    for message in messages {
        match message {
            Message::User { text, images } => {
                input.content.extend(clean(text).map(Content::Text));
                input.content.extend(images.iter().map(Content::Image));
            }
            Message::Assistant { text, thinking, calls, native } => {
                if calls.is_empty() && is_blank(text) {
                    continue;
                }
                let native = native.filter(|native| native.model == model.name());
                let sent: Vec<_> = calls.iter().map(|call| (call, ids.assign(call, native.is_some()))).collect();
                let blocks = native
                    .and_then(|native| recorded_blocks(&native.parts, text, thinking, &sent))
                    .unwrap_or_else(|| plain_blocks(text, &sent));
                mem::take(&mut input).join(&mut items, strict_roles);
                items.push(HistoryItem::Assistant(Output { blocks, own: native.map(|native| (*thinking, native)) }));
                for (call, id) in sent {
                    input.answer(call, id, holds_images(call));
                }
            }
        }
    }
    input.join(&mut items, strict_roles);
    items
}

impl<'a> Input<'a> {
    fn answer(&mut self, call: &'a Exchange, id: Cow<'a, str>, holds_images: bool) {
        let (inside, after) = call.images.split_at(if holds_images { call.images.len() } else { 0 });
        if !after.is_empty() {
            self.content.push(Content::Text(format!("Images from the result of call {id}:").into()));
            self.content.extend(after.iter().map(Content::Image));
        }
        let text = call.rendered.map_or_else(|| Text::Plain(result_text(&call.result)), |json| Text::Rendered(&json.0));
        self.results.push(ToolResult { call: call.id, id, text, is_error: call.is_error, images: inside });
    }

    /// With `strict_roles`, only the model may speak after a result.
    fn join(mut self, items: &mut Vec<HistoryItem<'a>>, strict_roles: bool) {
        if self.results.is_empty() && self.content.is_empty() {
            self.content.push(Content::Text(FILLER.into()));
        }
        if strict_roles && !self.results.is_empty() && !self.content.is_empty() {
            items.push(HistoryItem::User(Self { results: mem::take(&mut self.results), content: Vec::new() }));
            items.push(HistoryItem::Assistant(Output { blocks: plain_blocks(BRIDGE, &[]), own: None }));
        }
        items.push(HistoryItem::User(self));
    }
}

/// A call, and the id under which it is sent.
type SentCall<'a> = (&'a Exchange<'a>, Cow<'a, str>);

fn plain_blocks<'a>(text: &'a str, calls: &[SentCall<'a>]) -> Vec<Block<'a>> {
    let text = clean(text).map(|text| Block::Text { text, item_id: None, phase: None });
    text.into_iter().chain(calls.iter().map(|call| call_block(call, None, None))).collect()
}

/// The reply as its model sent it, or `None` if `parts` does not describe this text, thinking and calls.
fn recorded_blocks<'a>(
    parts: &'a [Part],
    mut text: &'a str,
    mut thinking: &'a str,
    calls: &[SentCall<'a>],
) -> Option<Vec<Block<'a>>> {
    fn take<'a>(rest: &mut &'a str, bytes: usize) -> Option<&'a str> {
        let head;
        (head, *rest) = rest.split_at_checked(bytes)?;
        Some(head)
    }

    let mut calls = calls.iter();
    let mut blocks = Vec::with_capacity(parts.len());
    for part in parts {
        let (item_id, seal, phase) = (part.id.as_deref(), part.seal.as_deref(), part.phase.as_deref());
        blocks.extend(match part.kind {
            PartKind::Text => clean(take(&mut text, part.bytes)?).map(|text| Block::Text { text, item_id, phase }),
            PartKind::Thinking => {
                let text = take(&mut thinking, part.bytes)?;
                seal.map(|seal| Block::Thinking { text, item_id, seal })
            }
            PartKind::Redacted => seal.map(|seal| Block::Redacted { seal }),
            PartKind::Call => Some(call_block(calls.next()?, item_id, seal)),
        });
    }
    // Reasoning that led to nothing is refused.
    while blocks.pop_if(|block| matches!(block, Block::Thinking { .. } | Block::Redacted { .. })).is_some() {}
    (text.is_empty() && thinking.is_empty() && calls.next().is_none()).then_some(blocks)
}

fn call_block<'a>((call, id): &SentCall<'a>, item_id: Option<&'a str>, seal: Option<&'a str>) -> Block<'a> {
    let arguments = if json::is_object(call.arguments) { call.arguments } else { "{}" };
    Block::Call(ToolCall { id: id.clone(), name: tool_name(call.name), arguments, item_id, seal })
}

struct CallIds<'a> {
    api: Api,
    for_mistral: bool,
    taken: HashSet<Cow<'a, str>>,
}

impl<'a> CallIds<'a> {
    fn assign(&mut self, call: &Exchange<'a>, is_own: bool) -> Cow<'a, str> {
        let native = call.native_id.filter(|id| is_own && self.is_legal(id));
        if let Some(id) = native.filter(|&id| self.taken.insert(id.into())) {
            return id.into();
        }
        // Nine letters and digits: Mistral takes nothing else, and everybody else takes that.
        let mut number = call.id.0;
        loop {
            let id = Cow::<str>::from(format!("c{:08}", number % 100_000_000));
            if self.taken.insert(id.clone()) {
                return id;
            }
            number = number.wrapping_add(1);
        }
    }

    fn is_legal(&self, id: &str) -> bool {
        if self.for_mistral {
            return id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        }
        let (longest, allows): (usize, fn(&u8) -> bool) = match self.api {
            Api::OpenaiChat => (40, u8::is_ascii_graphic),
            Api::OpenaiResponses => (64, u8::is_ascii_graphic),
            Api::Anthropic => (64, is_portable),
        };
        (1..=longest).contains(&id.len()) && id.as_bytes().iter().all(allows)
    }
}

fn is_portable(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// `name` if every API takes it, or else a likeness, with a hash that keeps different names apart.
pub(crate) fn tool_name(name: &str) -> Cow<'_, str> {
    if (1..=MAX_TOOL_NAME_BYTES).contains(&name.len()) && name.as_bytes().iter().all(is_portable) {
        return name.into();
    }
    // FNV-1a, which unlike the standard hasher is the same in every release.
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let likeness = name.bytes().map(|byte| if is_portable(&byte) { char::from(byte) } else { '_' });
    format!("{}_{hash:08x}", likeness.take(MAX_TOOL_NAME_BYTES - "_00000000".len()).collect::<String>()).into()
}

pub(crate) fn result_text(result: &str) -> Cow<'_, str> {
    clean(result).unwrap_or(NO_OUTPUT.into())
}

/// `text` without NULs, which end a string in some servers, or `None` if it is blank.
pub(crate) fn clean(text: &str) -> Option<Cow<'_, str>> {
    (!is_blank(text)).then(|| match memchr::memchr(0, text.as_bytes()) {
        Some(_) => text.replace('\0', "\u{fffd}").into(),
        None => text.into(),
    })
}

/// Wider than Rust's whitespace, because providers trim by the rules of other languages.
pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c.is_control() || c == '\u{feff}')
}
