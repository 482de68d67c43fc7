//! What the scripted model can be told to say.

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use super::{PATIENCE, Request};

/// The model's next replies, each of them anything that converts to a [`Reply`].
macro_rules! script {
    ($($reply:expr),* $(,)?) => { { let replies: Vec<Reply> = vec![$($reply.into()),*]; replies } };
}

/// One reply of several parts, each of them anything that converts to a [`Part`].
macro_rules! reply {
    ($($part:expr),* $(,)?) => { Reply::Stream(vec![$($part.into()),*]) };
}

pub(crate) use {reply, script};

/// The answer to one request. Text, a part, a `Vec` of parts and an [`Http`] all convert to one.
#[derive(Clone)]
pub enum Reply {
    Stream(Vec<Part>),
    Http(Http),
    Decide(Arc<dyn Fn(&Request) -> Reply + Send + Sync>),
}

impl Reply {
    /// Decided when the request arrives, on a thread that may block.
    pub fn with<R: Into<Reply>>(decide: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        Self::Decide(Arc::new(move |request| decide(request).into()))
    }
}

/// A piece of a streamed reply, which is sent in the API that the request came in.
#[derive(Clone)]
pub enum Part {
    Text(String),
    /// Signed or sealed as `seal-of-TEXT`, where the API does that.
    Thinking(String),
    Call {
        name: String,
        arguments: String,
    },
    /// Holds back the rest until the gate is open.
    Wait(Gate),
    Pause(Duration),
    /// Drops the connection.
    Cut,
    /// Sent as they are. A reply with such a part has no ending but what it writes itself.
    Raw(Vec<u8>),
    /// Makes the reply end at the output limit.
    OutputLimit,
    /// What the reply reports. Without it: a token per four bytes of the request, images left out, and 10 of output.
    Usage {
        input: u64,
        output: u64,
        cached: u64,
    },
}

pub const CUT: Part = Part::Cut;

pub fn call(tool: &str, arguments: Value) -> Part {
    raw_call(tool, &arguments.to_string())
}

/// A call whose arguments need not be JSON.
pub fn raw_call(tool: &str, arguments: &str) -> Part {
    Part::Call { name: tool.to_owned(), arguments: arguments.to_owned() }
}

pub fn bash(command: impl AsRef<str>) -> Part {
    call("bash_run", json!({"command": command.as_ref()}))
}

pub fn thinking(text: &str) -> Part {
    Part::Thinking(text.to_owned())
}

pub fn pause(milliseconds: u64) -> Part {
    Part::Pause(Duration::from_millis(milliseconds))
}

pub fn raw(bytes: impl Into<Vec<u8>>) -> Part {
    Part::Raw(bytes.into())
}

/// Shut until a test opens it. `&gate` is a part.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// Whether it opened in time. It outwaits the test, so that a test which hangs fails at its own wait.
    pub fn wait(&self) -> bool {
        *self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE * 2, |is_open| !*is_open).unwrap().0
    }
}

/// A reply that is not a stream.
#[derive(Clone)]
pub struct Http {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: String,
}

impl Http {
    /// The body is JSON or text.
    pub fn new(status: u16, body: impl ToString) -> Self {
        let headers = vec![("content-type".to_owned(), "application/json".to_owned())];
        Self { status, headers, body: body.to_string() }
    }

    pub fn error(status: u16) -> Self {
        Self::saying(status, "scripted failure")
    }

    pub fn saying(status: u16, message: &str) -> Self {
        Self::new(status, json!({"error": {"message": message}}))
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(name));
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&Gate> for Part {
    fn from(gate: &Gate) -> Self {
        Self::Wait(gate.clone())
    }
}

impl<P: Into<Part>> From<P> for Reply {
    fn from(part: P) -> Self {
        Self::Stream(vec![part.into()])
    }
}

impl From<Vec<Part>> for Reply {
    fn from(parts: Vec<Part>) -> Self {
        Self::Stream(parts)
    }
}

impl From<Http> for Reply {
    fn from(http: Http) -> Self {
        Self::Http(http)
    }
}
