//! Helpers for the tests of this crate. The files in `fixtures/` are raw replies of llama.cpp.

mod allowance;
mod catalogue;
mod classify;
mod endings;
mod parse;
mod printed;
mod render;
mod replay;
mod settings;
mod wire;

use std::borrow::Cow;

use candor_protocol::{CallId, stored::Mends};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json, value::to_raw_value};

use crate::{reader::Reader, *};

const APIS: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Providers from the TOML under `[providers]`, and an environment.
fn providers(tables: &str, env: &[(&str, &str)]) -> Result<Providers, SettingsError> {
    let env = |name: &str| env.iter().find(|(variable, _)| *variable == name).map(|(_, value)| (*value).to_owned());
    Providers::new(toml::from_str(tables).unwrap(), &RetrySettings::default(), false, &env)
}

/// A model that is only ever rendered for, or parsed for.
fn offline(name: &str, tables: &str) -> Model {
    providers(tables, &[]).unwrap().model(name).unwrap()
}

fn compatible(api: Api) -> Model {
    offline("local/m", &format!("local = {{ api = {}, base_url = 'http://127.0.0.1/v1' }}", json!(api)))
}

fn tool(name: &str) -> ToolSpec {
    let parameters = to_raw_value(&json!({"type": "object"})).unwrap().into();
    ToolSpec { name: name.into(), description: "A tool.".into(), parameters, loading: Loading::Listed }
}

fn user(text: &str) -> Message<'_> {
    Message::User { text: text.into(), images: vec![] }
}

fn request(messages: Vec<Message>) -> Request {
    Request { system: "Be brief.", messages, tools: &[], cache_key: "session", max_output_tokens: None }
}

/// The rendered request, which must break no rule of the API.
#[track_caller]
fn body(model: &Model, request: &Request) -> Value {
    let body = serde_json::from_slice(&model.render(request)).unwrap();
    assert_eq!(violation(model.api(), &body), None, "{body:#}");
    body
}

/// A stream of events. A string is sent as it is.
fn sse(events: &[Value]) -> String {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    events.iter().map(|event| format!("data: {}\n\n", data(event))).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

/// All that a caller learns from one response.
#[derive(Debug, PartialEq)]
struct Heard {
    text: String,
    thinking: String,
    opened: Vec<String>,
    ending: Result<Reply, FaultKind>,
}

fn hear<'a>(model: &Model, tools: &[ToolSpec], chunks: impl IntoIterator<Item = &'a [u8]>) -> Heard {
    let (mut reader, mut chunks) = (Reader::new(model, tools), chunks.into_iter());
    let (mut text, mut thinking, mut opened) = (String::new(), String::new(), Vec::new());
    let ending = loop {
        match reader.next() {
            Some(Ok(Piece::Text(more))) => text += &more,
            Some(Ok(Piece::Thinking(more))) => thinking += &more,
            Some(Ok(Piece::CallOpened { name })) => opened.push(name),
            Some(Ok(Piece::Done(reply))) => break Ok(reply),
            Some(Err(fault)) => break Err(fault),
            None => match chunks.next() {
                Some(chunk) => reader.feed(chunk),
                None => reader.end(),
            },
        }
    };
    if let Ok(reply) = &ending {
        assert!(reply.calls.iter().map(|call| &call.name).eq(&opened), "each call is opened once, in order");
    }
    Heard { text, thinking, opened, ending }
}

/// Hears `stream` whole, and checks that it reads the same a byte at a time.
#[track_caller]
fn hear_all(model: &Model, stream: &str) -> Heard {
    let heard = hear(model, &[], [stream.as_bytes()]);
    assert_eq!(heard, hear(model, &[], stream.as_bytes().chunks(1)));
    heard
}

impl Heard {
    #[track_caller]
    fn reply(&self) -> &Reply {
        self.ending.as_ref().unwrap()
    }

    /// Each call as `name arguments`, with `cut` after one that must not run.
    #[track_caller]
    fn calls(&self) -> Vec<String> {
        let show = |call: &Call| format!("{} {}{}", call.name, call.arguments, if call.cut { " cut" } else { "" });
        self.reply().calls.iter().map(show).collect()
    }

    /// The reply as history, with every call answered.
    fn message(&self) -> Message<'_> {
        let calls = self.reply().calls.iter().zip(1..).map(|(call, id)| Exchange {
            id: CallId(id),
            native_id: call.native_id.as_deref(),
            name: &call.name,
            arguments: &call.arguments,
            result: Cow::Borrowed("ok"),
            rendered: None,
            is_error: false,
            images: vec![],
        });
        let native = self.reply().native.as_ref();
        Message::Assistant { text: &self.text, thinking: &self.thinking, calls: calls.collect(), native }
    }
}
