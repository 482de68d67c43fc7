//! JSON-RPC 2.0 on stdin and stdout, one message to a line.

use std::{
    fmt,
    io::{self, BufRead, Read, Write},
};

use serde::{
    Deserializer, Serialize,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, json};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::client::Trouble;

/// Above the server's bound on a prompt with its images.
const MAX_LINE_BYTES: u64 = 48 << 20;
/// Past this many unwritten messages, sessions stop reading their events.
const OUTBOX: usize = 64;

/// The codes of errors. Some clients send a prompt again on `PARSE` and `INTERNAL`.
pub mod code {
    pub const PARSE: i32 = -32700;
    pub const INVALID_REQUEST: i32 = -32600;
    pub const UNKNOWN_METHOD: i32 = -32601;
    pub const INVALID_PARAMS: i32 = -32602;
    pub const INTERNAL: i32 = -32603;
    pub const NOT_FOUND: i32 = -32002;
    /// Candor's own: the turn failed, or its ending is unknown, and the prompt must not be sent again unasked.
    pub const TURN_FAILED: i32 = -32010;
    /// Candor's own: the server refused the request, or cannot be started or reached.
    pub const REFUSED: i32 = -32011;
}

#[derive(Debug, Serialize)]
pub struct Error {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

pub enum Incoming {
    /// With no `id`, a notification.
    Request {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    /// To a request of ours. An error has no `result`.
    Response {
        id: Value,
        result: Option<Value>,
    },
    Unreadable {
        id: Value,
        error: Error,
    },
}

/// The way to the editor.
#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Value>);

impl Error {
    pub fn new(code: i32, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        Self::new(if trouble.is_not_found() { code::NOT_FOUND } else { code::REFUSED }, trouble)
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::new(code::REFUSED, format_args!("{error:#}"))
    }
}

/// The error names the field that is wrong.
pub fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(Error::invalid)
}

/// Ends when stdin does.
pub fn read_stdin() -> mpsc::Receiver<Incoming> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        let mut stdin = io::stdin().lock();
        std::iter::from_fn(|| read_message(&mut stdin)).try_for_each(|message| sender.blocking_send(message).ok())
    });
    receiver
}

fn read_message(source: &mut impl BufRead) -> Option<Incoming> {
    loop {
        let mut line = Vec::new();
        let length = source.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
        if length as u64 > MAX_LINE_BYTES && !line.ends_with(b"\n") {
            source.skip_until(b'\n').ok()?;
            let error = Error::new(code::INVALID_REQUEST, format_args!("a message may have {MAX_LINE_BYTES} bytes"));
            return Some(Incoming::unreadable(&line, error));
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !line.is_empty() {
            return Some(Incoming::read(line));
        }
    }
}

/// The fields that say who waits for a message, as far as they can be read from a broken one.
#[derive(Default)]
struct Envelope {
    id: Value,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            self.is_response |= name == "result" || name == "error";
            match name.as_str() {
                "id" => self.id = fields.next_value()?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl Incoming {
    /// Keeps the message's `id` if it can. Without that, its sender would wait for ever.
    fn unreadable(line: &[u8], error: Error) -> Self {
        let mut envelope = Envelope::default();
        // It fails where the message is broken, with all before that read.
        let _ = serde_json::Deserializer::from_slice(line).deserialize_map(&mut envelope);
        match envelope {
            Envelope { id, is_response: true } if !id.is_null() => Self::Response { id, result: None },
            Envelope { id, .. } => Self::Unreadable { id, error },
        }
    }

    fn read(line: &[u8]) -> Self {
        let mut fields = match serde_json::from_slice(line) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => serde_json::Map::new(),
            Err(error) => return Self::unreadable(line, Error::new(code::PARSE, error)),
        };
        let is_response = fields.contains_key("result") || fields.contains_key("error");
        match (fields.remove("id"), fields.remove("method")) {
            (id, Some(Value::String(method))) => {
                let params = fields.remove("params").filter(|params| !params.is_null());
                Self::Request { id, method, params: params.unwrap_or_else(|| json!({})) }
            }
            (Some(id), None) if is_response => Self::Response { id, result: fields.remove("result") },
            (id, _) => {
                let error =
                    Error::new(code::INVALID_REQUEST, "expected one JSON object, with a `method` or a `result`");
                Self::Unreadable { id: id.unwrap_or_default(), error }
            }
        }
    }
}

impl Outbox {
    /// The task ends once every clone is dropped and all is written, or when the editor stops reading.
    pub fn on_stdout() -> (Self, JoinHandle<io::Result<()>>) {
        let (sender, mut receiver) = mpsc::channel::<Value>(OUTBOX);
        let write = move || {
            let mut stdout = io::stdout().lock();
            let mut messages = std::iter::from_fn(|| receiver.blocking_recv());
            messages.try_for_each(|message| stdout.write_all(format!("{message}\n").as_bytes()))
        };
        (Self(sender), tokio::task::spawn_blocking(write))
    }

    /// Resolves once nothing more can be written.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    pub async fn respond(&self, id: Value, outcome: Result<Value, Error>) {
        self.send(match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        })
        .await;
    }

    pub async fn request(&self, id: &str, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    async fn send(&self, message: Value) {
        // If the editor has gone, `closed` says so.
        let _ = self.0.send(message).await;
    }
}
