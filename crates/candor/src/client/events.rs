//! A session's events as one stream, over as many connections as it takes.

use std::time::Duration;

use candor_protocol::{Event, EventId, TurnId};
use futures_util::Stream;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::{Client, Outage, Trouble, read_more};

/// A connection that still carries keep-alives after this long has ended an outage, even with no event.
const SETTLED: Duration = Duration::from_secs(5);

pub struct Frame {
    /// The event as it was sent, with its `id`.
    pub json: Value,
    /// Absent for an event that only a newer server knows.
    pub event: Option<Event>,
}

impl Client {
    /// Yields each event after `cursor` once. It ends only with an error.
    pub fn events(&self, session: &str, mut cursor: EventId) -> impl Stream<Item = Result<Frame, Trouble>> {
        async_stream::try_stream! {
            let mut outage = self.outage();
            loop {
                let request = self.request(Method::GET, &["sessions", session, "events"]);
                let trouble = match self.attempt(request.header("Last-Event-ID", cursor)).await {
                    Err(trouble) => trouble,
                    Ok(response) => {
                        let mut connection = Connection::new(response);
                        loop {
                            match connection.next(&mut outage).await {
                                Ok((id, frame)) => {
                                    cursor = id.unwrap_or(cursor);
                                    yield frame;
                                }
                                Err(trouble) => break trouble,
                            }
                        }
                    }
                };
                outage.wait(trouble).await?;
            }
        }
    }
}

/// Reads Candor's frames, which have one `data` line, after any `id`.
struct Connection {
    response: Response,
    opened: Instant,
    buffer: Vec<u8>,
    /// Where the next line begins in `buffer`.
    start: usize,
}

impl Connection {
    fn new(response: Response) -> Self {
        Self { response, opened: Instant::now(), buffer: Vec::new(), start: 0 }
    }

    async fn next(&mut self, outage: &mut Outage) -> Result<(Option<EventId>, Frame), Trouble> {
        let mut id = None;
        loop {
            let line = self.line().await?;
            if let Some(text) = line.strip_prefix("id:") {
                id = text.trim().parse().ok();
            } else if let Some(data) = line.strip_prefix("data:") {
                outage.end();
                return Ok((id, Frame::read(id, data)?));
            } else if self.opened.elapsed() > SETTLED {
                outage.end();
            }
        }
    }

    async fn line(&mut self) -> Result<String, Trouble> {
        let mut searched = self.start;
        loop {
            if let Some(length) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8_lossy(&self.buffer[self.start..searched + length]).into_owned();
                self.start = searched + length + 1;
                return Ok(line);
            }
            self.buffer.drain(..self.start);
            (self.start, searched) = (0, self.buffer.len());
            if !read_more(&mut self.response, &mut self.buffer).await? {
                return Err(Trouble::cut());
            }
        }
    }
}

impl Frame {
    fn read(id: Option<EventId>, data: &str) -> Result<Self, Trouble> {
        let mut fields = Map::from_iter([("id".to_owned(), id.into())]);
        fields.extend(serde_json::from_str::<Map<_, _>>(data).map_err(Trouble::unreadable)?);
        let json = Value::Object(fields);
        Ok(Self { event: Event::deserialize(&json).ok().map(|event| Event { id, ..event }), json })
    }

    /// Absent for an event that is not stored.
    pub fn id(&self) -> Option<EventId> {
        self.json["id"].as_u64()
    }

    /// A deleted session and broken storage end the turn too, with an event that may name none.
    pub fn concerns(&self, turn: TurnId) -> bool {
        self.json["turn_id"] == turn.to_string() || (self.is_last() && self.json["turn_id"].is_null())
    }

    /// Whether nothing more will come of the turn. It holds of an ending that this version cannot read, too.
    pub fn is_last(&self) -> bool {
        self.json["agent_id"] == "" && matches!(self.json["type"].as_str(), Some("TurnEnd" | "Error" | "SessionClosed"))
    }
}
