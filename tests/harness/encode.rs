//! Spells a reply in each of the three APIs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{Api, Part, Request};

/// The last frame of a Chat Completions stream.
pub const DONE: &str = "data: [DONE]\n\n";

/// One SSE frame, named after its `type` if it has one.
pub fn frame(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

/// One Chat Completions frame.
pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    frame(json!({"id": "chat", "object": "chat.completion.chunk", "choices": [choice]}))
}

pub(super) struct Encoder {
    api: Api,
    blocks: usize,
    calls: usize,
    hit_limit: bool,
    input: u64,
    output: u64,
    cached: u64,
}

impl Encoder {
    pub fn new(request: &Request, parts: &[Part]) -> Self {
        let scripted = parts.iter().find_map(|part| match *part {
            Part::Usage { input, output, cached } => Some((input, output, cached)),
            _ => None,
        });
        let (input, output, cached) = scripted.unwrap_or_else(|| (request.tokens(), 10, 0));
        let hit_limit = parts.iter().any(|part| matches!(part, Part::OutputLimit));
        Self { api: request.api, blocks: 0, calls: 0, hit_limit, input, output, cached }
    }

    pub fn begin(&self) -> String {
        match self.api {
            Api::OpenaiChat => String::new(),
            Api::OpenaiResponses => frame(json!({"type": "response.created", "response": {"status": "in_progress"}})),
            Api::Anthropic => {
                let usage = json!({
                    "input_tokens": self.input - self.cached, "cache_read_input_tokens": self.cached, "output_tokens": 1
                });
                frame(json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}))
            }
        }
    }

    pub fn content(&mut self, part: &Part) -> String {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let id = IDS.fetch_add(1, Relaxed);
        let frames = match self.api {
            Api::OpenaiChat => self.chat(part, id),
            Api::OpenaiResponses => self.responses(part, id),
            Api::Anthropic => self.anthropic(part, id),
        };
        self.blocks += usize::from(!frames.is_empty());
        self.calls += usize::from(matches!(part, Part::Call { .. }));
        frames.concat()
    }

    pub fn end(&self) -> String {
        let Self { input, output, cached, .. } = *self;
        let reason = |limit, calls, done| match self.calls {
            _ if self.hit_limit => limit,
            0 => done,
            _ => calls,
        };
        match self.api {
            Api::OpenaiChat => {
                let usage = json!({
                    "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
                    "prompt_tokens_details": {"cached_tokens": cached}
                });
                let finish = chunk(json!({}), Some(reason("length", "tool_calls", "stop")));
                finish + &frame(json!({"choices": [], "usage": usage})) + DONE
            }
            Api::OpenaiResponses => {
                let status = reason("incomplete", "completed", "completed");
                let response = json!({
                    "status": status,
                    "incomplete_details": self.hit_limit.then(|| json!({"reason": "max_output_tokens"})),
                    "usage": {
                        "input_tokens": input, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}
                    }
                });
                frame(json!({"type": format!("response.{status}"), "response": response}))
            }
            Api::Anthropic => {
                let delta = json!({"stop_reason": reason("max_tokens", "tool_use", "end_turn")});
                frame(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}))
                    + &frame(json!({"type": "message_stop"}))
            }
        }
    }

    fn chat(&self, part: &Part, id: u64) -> Vec<String> {
        let deltas = match part {
            Part::Text(text) => vec![json!({"content": text})],
            Part::Thinking(text) => vec![json!({"reasoning_content": text})],
            Part::Call { name, arguments } => {
                let (index, (first, second)) = (self.calls, halves(arguments));
                let function = json!({"name": name, "arguments": first});
                let head =
                    json!({"index": index, "id": format!("call_{id}"), "type": "function", "function": function});
                let tail = json!({"index": index, "function": {"arguments": second}});
                vec![json!({"tool_calls": [head]}), json!({"tool_calls": [tail]})]
            }
            _ => Vec::new(),
        };
        deltas.into_iter().map(|delta| chunk(delta, None)).collect()
    }

    fn responses(&self, part: &Part, id: u64) -> Vec<String> {
        let (item, kind, delta) = match part {
            Part::Text(text) => {
                let content = json!([{"type": "output_text", "text": text}]);
                let item =
                    json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "content": content});
                (item, "output_text", text)
            }
            Part::Thinking(text) => {
                let item = json!({"type": "reasoning", "id": format!("rs_{id}"), "encrypted_content": seal(text)});
                (item, "reasoning_summary_text", text)
            }
            Part::Call { name, arguments } => {
                let item = json!({
                    "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"),
                    "name": name, "arguments": arguments
                });
                (item, "function_call_arguments", arguments)
            }
            _ => return Vec::new(),
        };
        let index = self.blocks;
        let head = json!({"type": item["type"], "id": item["id"], "call_id": item["call_id"], "name": item["name"]});
        let kind = format!("response.{kind}.delta");
        vec![
            frame(json!({"type": "response.output_item.added", "output_index": index, "item": head})),
            frame(json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": delta})),
            frame(json!({"type": "response.output_item.done", "output_index": index, "item": item})),
        ]
    }

    fn anthropic(&self, part: &Part, id: u64) -> Vec<String> {
        let (block, deltas) = match part {
            Part::Text(text) => {
                (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})])
            }
            Part::Thinking(text) => {
                let signature = json!({"type": "signature_delta", "signature": seal(text)});
                let thought = json!({"type": "thinking_delta", "thinking": text});
                (json!({"type": "thinking", "thinking": ""}), vec![thought, signature])
            }
            Part::Call { name, arguments } => {
                let (first, second) = halves(arguments);
                let deltas = [first, second].map(|half| json!({"type": "input_json_delta", "partial_json": half}));
                (json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}), deltas.to_vec())
            }
            _ => return Vec::new(),
        };
        let index = self.blocks;
        let mut events = vec![json!({"type": "content_block_start", "index": index, "content_block": block})];
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
        events.into_iter().map(frame).collect()
    }
}

fn halves(text: &str) -> (&str, &str) {
    text.split_at(text.floor_char_boundary(text.len() / 2))
}

fn seal(thinking: &str) -> String {
    format!("seal-of-{thinking}")
}
