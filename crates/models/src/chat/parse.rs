//! Reads the chunks of a Chat Completions stream.

use std::ops::ControlFlow;

use candor_protocol::Usage;
use candor_protocol::stored::native::ReasoningField;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::template::Template;
use crate::{
    Call, FaultKind,
    arguments::is_placeholder,
    classify,
    draft::Draft,
    json::{self, Str, filled},
    reader::Step,
    reason::Reason,
};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    object: Option<Str<'a>>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    /// Only choice 0 is read. There are others if `extra_body` sets `n`.
    index: Option<i64>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    finish_reason: Option<Str<'a>>,
    /// The upstream's own word, which OpenRouter may have turned into a plain `stop`.
    native_finish_reason: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<Str<'a>>,
    reasoning: Option<Str<'a>>,
    reasoning_content: Option<Str<'a>>,
    reasoning_details: Option<&'a RawValue>,
    tool_calls: Option<Vec<CallDelta<'a>>>,
    extra_content: Option<&'a RawValue>,
}

impl<'a> Chunk<'a> {
    /// Its `content`, if it says nothing else.
    fn lone_content(&self) -> Option<&'a RawValue> {
        let Self { choices: Some(choices), object: _, usage: None, error: None } = self else { return None };
        let [Choice { index: None | Some(0), delta: Some(delta), finish_reason, error: None, .. }] = &choices[..]
        else {
            return None;
        };
        let Delta {
            content,
            refusal: None,
            reasoning: None,
            reasoning_content: None,
            reasoning_details: None,
            tool_calls: None,
            extra_content: None,
        } = delta
        else {
            return None;
        };
        content.filter(|_| filled(finish_reason).is_none())
    }
}

/// Mistral's reasoning models send `content` as a list of these.
#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thinking: Option<Vec<ContentPart<'a>>>,
}

#[derive(Deserialize)]
struct CallDelta<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// The `index` under which each of the draft's calls arrives.
    indexes: Vec<Option<i64>>,
    template: Template,
}

impl Parser {
    pub fn read(&mut self, data: &str, draft: &mut Draft) -> Step {
        if let Some(text) = self.template.text_of(data) {
            draft.text(&text);
            return Ok(ControlFlow::Continue(()));
        }
        let chunk: Chunk = json::read(data)?;
        if let Some(reported) = json::read_if_sound(chunk.usage) {
            draft.usage = usage(&reported);
        }
        if chunk.error.is_some() || chunk.object.as_deref() == Some("error") {
            // OpenRouter may follow the output limit with an error that only says so again.
            let is_explained = matches!(draft.stop, Some(Reason::OutputLimit | Reason::Filtered));
            return if is_explained {
                Ok(ControlFlow::Break(()))
            } else {
                Err(classify::under_success(data.as_bytes()))
            };
        }
        if let Some(content) = chunk.lone_content() {
            self.template.learn(data, content.get());
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().find(|choice| choice.index.unwrap_or(0) == 0) {
            if let Some(error) = choice.error {
                return Err(classify::under_success(error.get().as_bytes()));
            }
            if let Some(delta) = choice.delta {
                self.read_delta(delta, draft)?;
            }
            if let Some(reason) = filled(&choice.finish_reason) {
                draft.stop_for(Reason::of(reason));
                let native = json::read_if_sound::<Str>(choice.native_finish_reason).map(|word| Reason::of(&word));
                draft.stop_for(native.filter(|&native| native != Reason::Unknown).unwrap_or(Reason::Finished));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn read_delta(&mut self, delta: Delta, draft: &mut Draft) -> Result<(), FaultKind> {
        // vLLM may send both names with the same text, and reads only the newer one back.
        if let Some(thinking) = filled(&delta.reasoning) {
            draft.native.reasoning_field = Some(ReasoningField::Reasoning);
            draft.thinking(thinking);
        } else if let Some(thinking) = &delta.reasoning_content {
            draft.native.reasoning_field.get_or_insert(ReasoningField::ReasoningContent);
            draft.thinking(thinking);
        }
        if let Some(details) = delta.reasoning_details {
            keep_details(details, draft);
        }
        if let Some(content) = delta.content {
            read_content(content.get(), draft)?;
        }
        if let Some(refusal) = filled(&delta.refusal) {
            draft.refusal(refusal);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.read_call(call, draft)?;
        }
        keep_signature(delta.extra_content, 0, draft);
        Ok(())
    }

    fn read_call(&mut self, delta: CallDelta, draft: &mut Draft) -> Result<(), FaultKind> {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (filled(&delta.id), filled(&function.name));
        let fragment = json::arguments(function.arguments)?;

        // The newest call under this index, or better, the one with this id.
        let calls = draft.calls().iter().zip(&self.indexes).enumerate().rev();
        let mut same_index = calls.filter(|(_, (_, index))| delta.index.is_none() || **index == delta.index);
        let same_id = same_index.clone().find(|(_, (call, _))| id.is_some() && call.native_id.as_deref() == id);
        let position = match same_id.or_else(|| same_index.next()) {
            Some((position, (call, _))) if !begins_another(call, id, name, &fragment) => position,
            None if id.is_none() && name.is_none() && fragment.is_empty() => {
                keep_signature(delta.extra_content, 0, draft);
                return Ok(());
            }
            _ => {
                self.indexes.push(delta.index);
                draft.begin_call()?
            }
        };
        draft.identify_call(position, id, name);
        draft.add_arguments(position, &fragment);
        keep_signature(delta.extra_content, position, draft);
        Ok(())
    }
}

/// Whether a delta that would continue `call` is a new call. Some servers put every call at index 0, or give no index
/// and no id; others repeat the name, or change the id, in every delta of one call.
fn begins_another(call: &Call, id: Option<&str>, name: Option<&str>, fragment: &str) -> bool {
    let Some(name) = name.filter(|_| !call.name.is_empty()) else { return false };
    let has_new_id = id.zip(call.native_id.as_deref()).is_some_and(|(new, old)| new != old);
    let starts_afresh = fragment.starts_with('{') || (id.is_none() && name != call.name);
    // Under one id, a placeholder and the real arguments are one call, and so is a call that is sent twice.
    let restates = call.native_id.is_some()
        && name == call.name
        && (is_placeholder(&call.arguments) || is_placeholder(fragment) || fragment == call.arguments);
    has_new_id || (starts_afresh && !restates && json::is_object(&call.arguments))
}

fn read_content(content: &str, draft: &mut Draft) -> Result<(), FaultKind> {
    if !content.starts_with('[') {
        draft.text(&json::read::<Str>(content)?);
        return Ok(());
    }
    for part in json::read::<Vec<ContentPart>>(content)? {
        for thought in part.thinking.iter().flatten() {
            draft.thought_in_content = true;
            draft.thinking(thought.text.as_deref().unwrap_or_default());
        }
        draft.text(part.text.as_deref().unwrap_or_default());
    }
    Ok(())
}

/// Keeps Gemini's signature for the call at `position`.
fn keep_signature(extra_content: Option<&RawValue>, position: usize, draft: &mut Draft) {
    let Some(extra) = json::read_if_sound::<Value>(extra_content) else { return };
    let signature = extra["google"]["thought_signature"].as_str().filter(|signature| !signature.is_empty());
    if let Some((signature, part)) = signature.zip(draft.call_part(position).filter(|part| part.seal.is_none())) {
        part.seal = Some(signature.to_owned());
        draft.grow(signature.len());
    }
}

/// Joins OpenRouter's fragments into the entries that it wants back.
fn keep_details(details: &RawValue, draft: &mut Draft) {
    let fragments: Vec<Map<String, Value>> = json::read_if_sound(Some(details)).unwrap_or_default();
    if !fragments.is_empty() {
        draft.grow(details.get().len());
    }
    for fragment in fragments {
        let continues = |entry: &&mut Map<String, Value>| {
            let is_signed = entry.get("signature").and_then(Value::as_str).is_some_and(|seal| !seal.is_empty());
            let is_whole = is_signed || entry.contains_key("data");
            !is_whole && ["type", "index"].iter().all(|&field| entry.get(field) == fragment.get(field))
        };
        let Some(entry) = draft.native.reasoning_details.last_mut().filter(continues) else {
            draft.native.reasoning_details.push(fragment);
            continue;
        };
        for (field, value) in fragment {
            match (entry.get_mut(&field), value) {
                (Some(Value::String(all)), Value::String(more)) if field == "text" || field == "summary" => {
                    all.push_str(&more);
                }
                (_, Value::Null) => {}
                (_, value) => drop(entry.insert(field, value)),
            }
        }
    }
}

#[derive(Deserialize)]
struct Reported {
    prompt_tokens: u64,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
}

#[derive(Default, Clone, Copy, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

fn usage(reported: &Reported) -> Usage {
    let cached = reported.prompt_tokens_details.unwrap_or_default();
    // Gemini counts reasoning in the total alone.
    let beyond_prompt = reported.total_tokens.unwrap_or(0).saturating_sub(reported.prompt_tokens);
    Usage {
        input_tokens: reported.prompt_tokens,
        output_tokens: reported.completion_tokens.unwrap_or(0).max(beyond_prompt),
        cache_read_tokens: cached.cached_tokens.or(reported.prompt_cache_hit_tokens).unwrap_or(0),
        cache_write_tokens: cached.cache_write_tokens.unwrap_or(0),
    }
}
