//! Reads the events of a Messages stream.

use std::ops::ControlFlow;

use candor_protocol::Usage;
use candor_protocol::stored::native::PartKind;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    FaultKind,
    arguments::is_placeholder,
    classify,
    draft::Draft,
    json::{self, Str, filled},
    reader::Step,
    reason::Reason,
};

/// Fields stay raw until the type is known, so an unknown event may have any shape.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    index: Option<i64>,
    delta: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// The start of a block, or a delta to a block or to the message.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    text: Option<Str<'a>>,
    thinking: Option<Str<'a>>,
    signature: Option<Str<'a>>,
    data: Option<Str<'a>>,
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    input: Option<&'a RawValue>,
    partial_json: Option<Str<'a>>,
    stop_reason: Option<Str<'a>>,
}

/// The message as it opens. It is usually empty, but may hold the whole reply.
#[derive(Deserialize)]
struct Start<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    stop_reason: Option<Str<'a>>,
    usage: Option<&'a RawValue>,
}

#[derive(Default, Clone, Copy, Deserialize)]
struct Reported {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// The block of each of the draft's calls. llama.cpp keeps several open at once.
    calls: Vec<CallBlock>,
    /// The part of the prompt that had nothing to do with the cache.
    uncached_tokens: u64,
}

struct CallBlock {
    index: Option<i64>,
    has_deltas: bool,
}

impl Parser {
    pub fn read(&mut self, data: &str, draft: &mut Draft) -> Step {
        let event: Event = json::read(data)?;
        if event.error.is_some() {
            return Err(classify::under_success(data.as_bytes()));
        }
        match event.kind.as_deref().unwrap_or_default() {
            "content_block_delta" => self.add(event.index, &fields(event.delta)?, draft),
            "content_block_start" => self.begin(event.index, &fields(event.content_block)?, draft)?,
            "message_start" => self.start(event.message, draft)?,
            "message_delta" => {
                self.count(json::read_if_sound(event.usage), draft);
                if let Some(reason) = filled(&fields(event.delta)?.stop_reason) {
                    draft.stop_for(Reason::of(reason));
                }
            }
            "message_stop" => return Ok(ControlFlow::Break(())),
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn start(&mut self, message: Option<&RawValue>, draft: &mut Draft) -> Result<(), FaultKind> {
        let Some(start) = json::read_if_sound::<Start>(message) else { return Ok(()) };
        self.count(json::read_if_sound(start.usage), draft);
        let blocks: Vec<Fields> = json::read_if_sound(start.content).unwrap_or_default();
        for (index, block) in (0..).zip(&blocks) {
            self.begin(Some(index), block, draft)?;
        }
        // In a message with no content yet, a reason is only a gateway's default, and vouches for nothing.
        if let Some(reason) = filled(&start.stop_reason).filter(|_| !blocks.is_empty()) {
            draft.stop_for(Reason::of(reason));
        }
        Ok(())
    }

    fn begin(&mut self, index: Option<i64>, block: &Fields, draft: &mut Draft) -> Result<(), FaultKind> {
        match block.kind.as_deref().unwrap_or_default() {
            "text" => draft.begin(PartKind::Text),
            "thinking" => draft.begin(PartKind::Thinking),
            "redacted_thinking" => {
                draft.begin(PartKind::Redacted);
                draft.seal(PartKind::Redacted, filled(&block.data).unwrap_or_default());
            }
            "tool_use" => {
                let position = draft.begin_call()?;
                self.calls.push(CallBlock { index, has_deltas: false });
                draft.identify_call(position, filled(&block.id), filled(&block.name));
                // Anthropic puts an empty object here, and some imitators the whole input.
                let input = json::arguments(block.input)?;
                draft.add_arguments(position, if &*input == "{}" { "" } else { &input });
            }
            _ => return Ok(()),
        }
        self.add(index, block, draft);
        Ok(())
    }

    fn add(&mut self, index: Option<i64>, delta: &Fields, draft: &mut Draft) {
        draft.text(filled(&delta.text).unwrap_or_default());
        draft.thinking(filled(&delta.thinking).unwrap_or_default());
        if let Some(signature) = filled(&delta.signature) {
            draft.seal(PartKind::Thinking, signature);
        }
        if let Some(fragment) = filled(&delta.partial_json)
            && let Some((position, block)) = self.calls.iter_mut().enumerate().rfind(|(_, block)| block.index == index)
        {
            // Deltas take the place of the input that the block began with.
            if !block.has_deltas && is_placeholder(fragment) {
                return;
            }
            if !std::mem::replace(&mut block.has_deltas, true) {
                draft.replace_arguments(position, "");
            }
            draft.add_arguments(position, fragment);
        }
    }

    /// Counts are totals so far, and one that is left out has not changed.
    fn count(&mut self, reported: Option<Reported>, draft: &mut Draft) {
        let (reported, earlier) = (reported.unwrap_or_default(), draft.usage);
        self.uncached_tokens = reported.input_tokens.unwrap_or(self.uncached_tokens);
        let cache_read_tokens = reported.cache_read_input_tokens.unwrap_or(earlier.cache_read_tokens);
        let cache_write_tokens = reported.cache_creation_input_tokens.unwrap_or(earlier.cache_write_tokens);
        draft.usage = Usage {
            input_tokens: self.uncached_tokens.saturating_add(cache_read_tokens).saturating_add(cache_write_tokens),
            output_tokens: reported.output_tokens.unwrap_or(earlier.output_tokens),
            cache_read_tokens,
            cache_write_tokens,
        };
    }
}

fn fields(json: Option<&RawValue>) -> Result<Fields<'_>, FaultKind> {
    json::read(json.map_or("{}", RawValue::get))
}
