//! Reads the events of a Responses stream.

use std::{mem, ops::ControlFlow};

use candor_protocol::Usage;
use candor_protocol::stored::native::PartKind;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    FaultKind,
    arguments::is_placeholder,
    classify,
    draft::{Draft, label},
    json::{self, Str, filled},
    reader::Step,
    reason::Reason,
};

/// Fields stay raw until the type is known, so an unknown event may have any shape.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Str<'a>>,
    item_id: Option<Str<'a>>,
    output_index: Option<i64>,
    summary_index: Option<i64>,
    delta: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow, rename = "type")]
    kind: Str<'a>,
    id: Option<Str<'a>>,
    call_id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    arguments: Option<&'a RawValue>,
    encrypted_content: Option<Str<'a>>,
    phase: Option<Str<'a>>,
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    refusal: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Str<'a>>,
    incomplete_details: Option<Incomplete<'a>>,
    output: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<Str<'a>>,
}

#[derive(Deserialize)]
struct Reported {
    input_tokens: u64,
    output_tokens: u64,
    input_tokens_details: Option<Cached>,
}

#[derive(Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// The item of each of the draft's calls.
    calls: Vec<CallItem>,
    /// Whether the message that is open has had a delta.
    has_deltas: bool,
    /// Whether arguments have come for a call that was never begun.
    has_stray_arguments: bool,
}

/// The names by which events refer to a call. llama.cpp gives no index, and uses the call's id for the item's.
struct CallItem {
    index: Option<i64>,
    ids: [Option<String>; 2],
    is_done: bool,
}

impl Parser {
    pub fn read(&mut self, data: &str, draft: &mut Draft) -> Step {
        let event: Event = json::read(data)?;
        let kind = event.kind.as_deref().unwrap_or_default();
        if kind == "error" || event.error.is_some() {
            return Err(classify::under_success(data.as_bytes()));
        }
        match kind.strip_prefix("response.").unwrap_or_default() {
            kind @ ("output_text.delta" | "refusal.delta") => {
                self.has_deltas = true;
                let text = required::<Str>(event.delta)?;
                if kind == "refusal.delta" { draft.refusal(&text) } else { draft.text(&text) }
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => draft.thinking(&required::<Str>(event.delta)?),
            "reasoning_summary_part.added" if event.summary_index > Some(0) => draft.thinking("\n\n"),
            "function_call_arguments.delta" => match self.open_call(event.output_index, filled(&event.item_id)) {
                Some(position) => draft.add_arguments(position, &required::<Str>(event.delta)?),
                None => self.has_stray_arguments = true,
            },
            "function_call_arguments.done" => {
                if let Some(position) = self.open_call(event.output_index, filled(&event.item_id)) {
                    restate_arguments(position, event.arguments, draft)?;
                }
            }
            "output_item.added" => self.begin(event.output_index, &required(event.item)?, draft)?,
            "output_item.done" => self.complete(event.output_index, &required(event.item)?, draft)?,
            status @ ("completed" | "incomplete" | "failed") => {
                self.end(status, &required(event.response)?, draft)?;
                return Ok(ControlFlow::Break(()));
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn begin(&mut self, index: Option<i64>, item: &Item, draft: &mut Draft) -> Result<(), FaultKind> {
        match &*item.kind {
            "message" => draft.begin(PartKind::Text),
            "reasoning" => draft.begin(PartKind::Thinking),
            "function_call" => drop(self.begin_call(index, item, draft)?),
            _ => {}
        }
        Ok(())
    }

    fn begin_call(&mut self, index: Option<i64>, item: &Item, draft: &mut Draft) -> Result<usize, FaultKind> {
        let position = draft.begin_call()?;
        let ids = [label(filled(&item.id)), label(filled(&item.call_id))];
        self.calls.push(CallItem { index, ids, is_done: false });
        draft.identify_call(position, filled(&item.call_id), filled(&item.name));
        Ok(position)
    }

    /// The unfinished call that an event refers to. The index comes first: some gateways change ids between events.
    fn open_call(&self, index: Option<i64>, id: Option<&str>) -> Option<usize> {
        let open = || self.calls.iter().enumerate().filter(|(_, call)| !call.is_done);
        let by_index = open().rfind(|(_, call)| index.is_some() && call.index == index);
        let by_id = || open().find(|(_, call)| id.is_none() || call.ids.iter().any(|known| known.as_deref() == id));
        by_index.or_else(by_id).map(|(position, _)| position)
    }

    /// Takes an item's final form, which overrules whatever was streamed of a call.
    fn complete(&mut self, index: Option<i64>, item: &Item, draft: &mut Draft) -> Result<(), FaultKind> {
        let part = match &*item.kind {
            "message" => {
                if !mem::take(&mut self.has_deltas) {
                    let content: Vec<ContentPart> = json::read_if_sound(item.content).unwrap_or_default();
                    for part in content {
                        draft.text(filled(&part.text).unwrap_or_default());
                        draft.refusal(filled(&part.refusal).unwrap_or_default());
                    }
                }
                draft.last(PartKind::Text)
            }
            "reasoning" => {
                if draft.last(PartKind::Thinking).is_none_or(|part| part.seal.is_some()) {
                    draft.begin(PartKind::Thinking);
                }
                draft.seal(PartKind::Thinking, filled(&item.encrypted_content).unwrap_or_default());
                draft.last(PartKind::Thinking)
            }
            "function_call" => {
                let position = match self.open_call(index, filled(&item.call_id).or(filled(&item.id))) {
                    Some(position) => position,
                    None => self.begin_call(index, item, draft)?,
                };
                self.calls.get_mut(position).into_iter().for_each(|call| call.is_done = true);
                draft.identify_call(position, filled(&item.call_id), filled(&item.name));
                restate_arguments(position, item.arguments, draft)?;
                draft.call_part(position)
            }
            _ => None,
        };
        if let Some(part) = part {
            (part.id, part.phase) = (label(filled(&item.id)), label(filled(&item.phase)));
        }
        Ok(())
    }

    fn end(&mut self, event: &str, response: &Response, draft: &mut Draft) -> Result<(), FaultKind> {
        if let Some(reported) = json::read_if_sound::<Reported>(response.usage) {
            let cached = reported.input_tokens_details.unwrap_or_default();
            draft.usage = Usage {
                input_tokens: reported.input_tokens,
                output_tokens: reported.output_tokens,
                cache_read_tokens: cached.cached_tokens.unwrap_or(0),
                cache_write_tokens: cached.cache_write_tokens.unwrap_or(0),
            };
        }
        let is = |status| event == status || response.status.as_deref() == Some(status);
        if is("failed") {
            return Err(classify::under_success(response.error.map_or("", RawValue::get).as_bytes()));
        }
        self.take_unstreamed(response.output, draft)?;
        // llama.cpp reports a call that the limit cut off as completed.
        let is_cut = draft
            .calls()
            .last()
            .is_some_and(|call| !call.arguments.trim().is_empty() && json::is_unfinished(&call.arguments));
        let why = response.incomplete_details.as_ref().and_then(|details| filled(&details.reason));
        draft.stop_for(match why.map(Reason::of) {
            Some(Reason::Finished | Reason::Called) if is("incomplete") => Reason::Unknown,
            Some(reason) => reason,
            None if is("incomplete") || is_cut => Reason::OutputLimit,
            None if filled(&response.status).is_some_and(|status| Reason::of(status) != Reason::Finished) => {
                Reason::Unknown
            }
            None if self.has_stray_arguments => Reason::Called,
            None => Reason::Finished,
        });
        Ok(())
    }

    /// Some gateways send the calls, or the whole reply, only in the last event.
    fn take_unstreamed(&mut self, output: Option<&RawValue>, draft: &mut Draft) -> Result<(), FaultKind> {
        let (lacks_text, lacks_calls) = (draft.is_wordless(), self.calls.is_empty());
        let items: Vec<&RawValue> = json::read_if_sound(output).unwrap_or_default();
        for item in items.into_iter().filter_map(|item| json::read_if_sound::<Item>(Some(item))) {
            if (lacks_text && &*item.kind == "message") || (lacks_calls && &*item.kind == "function_call") {
                self.complete(None, &item, draft)?;
            }
        }
        Ok(())
    }
}

/// Takes the final form of a call's arguments, unless that is only a placeholder for what was streamed.
fn restate_arguments(position: usize, arguments: Option<&RawValue>, draft: &mut Draft) -> Result<(), FaultKind> {
    let arguments = json::arguments(arguments)?;
    let has_streamed = draft.calls().get(position).is_some_and(|call| !call.arguments.is_empty());
    if !(has_streamed && (arguments.is_empty() || is_placeholder(&arguments))) {
        draft.replace_arguments(position, &arguments);
    }
    Ok(())
}

fn required<'a, T: Deserialize<'a>>(json: Option<&'a RawValue>) -> Result<T, FaultKind> {
    json::read(json.map_or("", RawValue::get))
}
