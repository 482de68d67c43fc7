//! Reads server-sent events. Dropping a stream hangs up.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Client, Json, PATIENCE, Turn, block_on};

/// Yields each frame's JSON, or else its text, until the server closes the stream or dies.
///
/// A frame's `id:` is added to a named event as `id`.
pub struct Stream {
    /// All that was read so far.
    pub seen: Vec<Value>,
    client: Client,
    body: reqwest::Response,
    buffer: Vec<u8>,
}

impl Stream {
    pub(super) fn new(client: Client, body: reqwest::Response) -> Self {
        Self { seen: Vec::new(), client, body, buffer: Vec::new() }
    }

    /// Reads up to the next event of this type.
    #[track_caller]
    pub fn until(&mut self, kind: &str) -> Value {
        self.until_fits(json!({"type": kind}))
    }

    /// Reads up to the next event that has these fields.
    #[track_caller]
    pub fn until_fits(&mut self, pattern: Value) -> Value {
        let Some(event) = self.find(|event| event.fits(&pattern)) else { panic!("no {pattern} in {}", self.outline()) };
        event
    }

    /// Reads to the end, and gives all that the stream ever sent.
    pub fn drain(mut self) -> Vec<Value> {
        self.by_ref().for_each(drop);
        self.seen
    }

    /// Reads a prompt's stream to the end.
    #[track_caller]
    pub fn turn(self) -> Turn {
        let client = self.client.clone();
        let events = self.drain();
        let begin = events.first().expect("the stream is empty");
        let is_resumed = !begin["resumed_from"].is_null();
        let journal = if is_resumed { client.attach(begin["session_id"].str()).journal() } else { Vec::new() };
        Turn::new(events, &journal)
    }

    /// The next frame as it was sent, even if it is only a comment.
    pub fn next_frame(&mut self) -> Option<String> {
        let mut searched = 0;
        loop {
            if let Some(at) = self.buffer[searched..].windows(2).position(|pair| pair == b"\n\n") {
                return Some(String::from_utf8(self.buffer.drain(..searched + at + 2).collect()).unwrap());
            }
            searched = self.buffer.len().saturating_sub(1);
            let read = block_on(async { tokio::time::timeout(PATIENCE, self.body.chunk()).await });
            let Ok(read) = read else { panic!("the stream fell silent after {}", self.outline()) };
            self.buffer.extend_from_slice(&read.ok().flatten()?);
        }
    }

    fn outline(&self) -> String {
        let kinds: Vec<_> = self.seen.iter().filter_map(|event| event["type"].as_str()).collect();
        format!("{kinds:?}, of which the last is {}", self.seen.last().unwrap_or_default())
    }
}

impl Iterator for Stream {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let frame = self.next_frame()?;
            let field = |name| frame.lines().find_map(|line| line.strip_prefix(name)).map(str::trim_start);
            if let Some(data) = field("data:") {
                let mut event = serde_json::from_str(data).unwrap_or_else(|_| json!(data));
                if let Some(name) = field("event:") {
                    assert_eq!(event["type"], name, "{frame}");
                    event["id"] = json!(field("id:").map(|id| id.parse().map_or(json!(id), |id: u64| json!(id))));
                }
                self.seen.push(event.clone());
                return Some(event);
            }
            assert!(Instant::now() < deadline, "only keep-alives came after {}", self.outline());
        }
    }
}
