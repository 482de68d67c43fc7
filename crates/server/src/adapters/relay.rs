//! Feeds one turn's events to a protocol, until the turn ends or needs the client.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use axum::{body::Body, response::Response};
use candor_agent::SessionHandle;
use candor_protocol::{Approval, CallId, Event, EventBody, EventId, ToolCall, ToolKind};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{
    bookmark::{self, Bookmark, Resumption},
    entry::{Entry, Place},
};
use crate::{handover, limits::StreamPermit, sse};

/// What is said when the events stop before the turn's ending, so that silence is never taken for success.
pub const CUT_SHORT: &str = "The stream closed before the turn's ending. The turn may still be running: reconnect.";

/// Writes a turn in one protocol.
///
/// The events that the client already has come first, and what they write is thrown away. That rebuilds whatever the
/// writer needs to remember. [`Self::begin`] marks where the response starts.
pub trait Writer: Send + 'static {
    /// Whether a response ends at a call that was claimed before it, or follows the turn on.
    const WAITS_AT_CLAIMED_CALL: bool;

    fn begin(&mut self, out: &mut Frames, place: &Place);

    /// A call, just before the first event that says what became of it. One in a voided reply never gets here.
    fn announce(&mut self, out: &mut Frames, event: &Event, call: &ToolCall, will_ask: bool);

    fn show(&mut self, out: &mut Frames, event: &Event);

    /// Ends the response with a question.
    fn ask(&mut self, out: &mut Frames, event: &Event, question: Question<'_>);

    /// Ends the response with [`CUT_SHORT`].
    fn cut_short(&mut self, out: &mut Frames);

    /// Says that the server is stopping and the turn goes on, in a frame that is neither an ending nor part of a message.
    fn hand_over(&mut self, out: &mut Frames, turn: Value);
}

/// What a turn needs of the client.
pub enum Question<'a> {
    Approve(&'a Approval),
    /// A call of `ask_user`.
    Answer(&'a ToolCall, &'a candor_protocol::Question),
    /// A call of a client tool. If it `was_claimed` before, the client may give its result, but must not run it.
    Run {
        call: &'a ToolCall,
        was_claimed: bool,
    },
}

/// SSE frames that wait to be sent.
#[derive(Default)]
pub struct Frames(pub Vec<u8>);

impl Frames {
    /// Both protocols refuse a null where a field is optional, so such a field is left out.
    pub fn push(&mut self, mut object: Value) {
        drop_nulls(&mut object);
        sse::frame(&mut self.0, None::<u64>, None, &object);
    }

    /// A frame with no data, which tells a client that asked for it that all before it is whole.
    pub fn push_id(&mut self, id: impl std::fmt::Display) {
        self.0.extend_from_slice(format!("id: {id}\n\n").as_bytes());
    }
}

pub fn drop_nulls(object: &mut Value) {
    if let Value::Object(fields) = object {
        fields.retain(|_, value| !value.is_null());
    }
}

/// `runs` says which of the session's client tools this client can run.
pub fn respond(
    Entry { session, mut events, place }: Entry,
    writer: impl Writer,
    runs: impl Fn(&String) -> bool,
    resumption: Resumption,
    permit: StreamPermit,
) -> Response {
    let mut client_tools = session.describe().map(|session| session.client_tools).unwrap_or_default();
    client_tools.retain(runs);
    let resumed_after = resumption.bookmark().map(|bookmark| bookmark.sent_through);
    let (passed_through, calls) = (resumed_after.unwrap_or(place.shown_through), HashMap::new());
    let mut relay = Relay {
        session,
        place,
        writer,
        client_tools,
        calls,
        has_begun: false,
        resumed_after,
        passed_through,
        is_closed: false,
    };
    let wants_ids = !matches!(resumption, Resumption::NotWanted);
    let is_cut = Arc::new(AtomicBool::new(false));
    let cut = is_cut.clone();
    let frames = async_stream::stream! {
        let mut out = Frames::default();
        if relay.place.shown_through < relay.place.turn.0 {
            relay.begin(&mut out);
        }
        let is_whole = loop {
            if !out.0.is_empty() {
                if wants_ids {
                    out.push_id(relay.bookmark());
                }
                yield std::mem::take(&mut out.0);
            }
            match events.next().await {
                Some(batch) if relay.pass_all(&mut out, &batch).await => break true,
                Some(_) => {}
                None => break relay.end_early(&mut out, wants_ids),
            }
        };
        if wants_ids && is_whole {
            out.push_id(bookmark::END);
        }
        cut.store(!is_whole, Relaxed);
        yield out.0;
    };
    sse::respond(frames, permit).map(|body| break_if(body, is_cut))
}

/// Breaks the connection at the body's end if `is_cut`. Both protocols' clients take a clean end for a finished turn.
fn break_if(body: Body, is_cut: Arc<AtomicBool>) -> Body {
    let fault = async move {
        // Lets what has been written go out first.
        tokio::task::yield_now().await;
        is_cut.load(Relaxed).then(|| Err(axum::Error::new(io::Error::from(io::ErrorKind::ConnectionAborted))))
    };
    Body::from_stream(body.into_data_stream().chain(stream::once(fault).filter_map(std::future::ready)))
}

/// Whether an event is a question for the client.
#[derive(Clone, Copy, PartialEq)]
enum Asks {
    No,
    Yes,
    /// Its call has been handed out, and still has no result.
    Again,
}

struct Relay<W> {
    session: SessionHandle,
    place: Place,
    writer: W,
    client_tools: Vec<String>,
    /// The calls that have no result yet, and whether each has been announced.
    calls: HashMap<CallId, (ToolCall, bool)>,
    has_begun: bool,
    /// An earlier connection has carried this same response up to this event.
    resumed_after: Option<EventId>,
    /// The last event that the client has, once what is written has been sent.
    passed_through: EventId,
    /// Whether the session has been deleted.
    is_closed: bool,
}

impl<W: Writer> Relay<W> {
    fn begin(&mut self, out: &mut Frames) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let mut sent_before = Frames::default();
            self.writer.begin(if self.resumed_after.is_some() { &mut sent_before } else { out }, &self.place);
        }
    }

    fn bookmark(&self) -> Bookmark {
        let Place { turn, shown_through: began_after, .. } = self.place;
        Bookmark { turn, began_after, sent_through: self.passed_through, was_answered: self.place.answer.is_some() }
    }

    /// For events that stop before the turn's ending. Returns whether the response has had an ending of its own.
    fn end_early(&mut self, out: &mut Frames, can_resume: bool) -> bool {
        if can_resume && !self.is_closed {
            return false;
        }
        self.begin(out);
        if self.is_closed || !handover::continues(&self.session) {
            self.writer.cut_short(out);
            return true;
        }
        self.writer.hand_over(out, json!({"session_id": self.place.session_id, "turn_id": self.place.turn}));
        false
    }

    /// Whether the response is over.
    async fn pass_all(&mut self, out: &mut Frames, events: &[Event]) -> bool {
        let turn = self.place.turn;
        self.is_closed |= events.iter().any(|event| matches!(event.body, EventBody::SessionClosed {}));
        // An event with no id is a failure of storage or the session's end, and concerns every turn.
        for event in events.iter().filter(|event| event.turn_id == Some(turn) || event.id.is_none()) {
            if event.id.is_none_or(|id| id > self.place.shown_through) {
                self.begin(out);
            }
            let mut asks = Asks::No;
            if event.id.is_some_and(|id| id <= self.passed_through) {
                // It asked nothing then, or the response would have ended there.
                self.pass(&mut Frames::default(), event, asks);
            } else {
                asks = self.asks(event).await;
                self.pass(out, event, asks);
                self.passed_through = event.id.unwrap_or(self.passed_through);
            }
            if event.id == Some(self.place.shown_through) {
                self.begin(out);
            }
            if asks != Asks::No || event.is_ending() {
                return true;
            }
        }
        false
    }

    /// A replay meets questions that are long settled, and another tab may be running a client tool.
    async fn asks(&mut self, event: &Event) -> Asks {
        match &event.body {
            EventBody::ApprovalRequest { approval } => {
                let before = CallId(approval.tool_call.call_id.0.saturating_sub(1)).to_string();
                let pending = self.session.approvals(Some(&before), 1).await;
                // Asking in vain is harmless, so it is what happens when the store cannot say.
                let is_open = pending.ok().is_none_or(|page| page.items.iter().any(|each| each.approval == *approval));
                if is_open { Asks::Yes } else { Asks::No }
            }
            EventBody::QuestionAsked { question } => {
                let pending = self.session.questions().await;
                let is_open = pending.ok().is_none_or(|all| all.iter().any(|each| each.question == *question));
                if is_open { Asks::Yes } else { Asks::No }
            }
            EventBody::ToolStarted { call_id, tool_name, .. } if self.client_tools.contains(tool_name) => {
                match self.session.claim(*call_id).await {
                    Ok(()) => Asks::Yes,
                    Err(refusal) if refusal.code == "already_claimed" && W::WAITS_AT_CLAIMED_CALL => Asks::Again,
                    Err(_) => Asks::No,
                }
            }
            _ => Asks::No,
        }
    }

    fn pass(&mut self, out: &mut Frames, event: &Event, asks: Asks) {
        let (id, approval) = match &event.body {
            EventBody::ToolCallDelta { call_id, tool_name, arguments, .. } => {
                let call = ToolCall { call_id: *call_id, tool_name: tool_name.clone(), arguments: arguments.clone() };
                self.calls.insert(*call_id, (call, false));
                return;
            }
            EventBody::ApprovalRequest { approval } => (approval.tool_call.call_id, Some(approval)),
            // It is announced with its question, which follows.
            EventBody::ToolStarted { tool_name, kind: ToolKind::Read, .. } if tool_name == "ask_user" => return,
            EventBody::QuestionAsked { question } => (question.call_id, None),
            EventBody::ToolStarted { call_id, .. } | EventBody::ToolResultDelta { call_id, .. } => (*call_id, None),
            _ => return self.writer.show(out, event),
        };
        let Some((call, is_announced)) = self.calls.get_mut(&id) else { return };
        // What a person approves is what will run, which may be tidier than what the model wrote.
        let call = approval.map_or(&*call, |approval| &approval.tool_call);
        if !std::mem::replace(is_announced, true) {
            self.writer.announce(out, event, call, asks != Asks::No);
        }
        if asks != Asks::No {
            let question = match &event.body {
                EventBody::ApprovalRequest { approval } => Question::Approve(approval),
                EventBody::QuestionAsked { question } => Question::Answer(call, question),
                _ => Question::Run { call, was_claimed: asks == Asks::Again },
            };
            self.writer.ask(out, event, question);
        } else if matches!(event.body, EventBody::ToolResultDelta { .. }) {
            self.writer.show(out, event);
            self.calls.remove(&id);
        }
    }
}
