//! Feeds one turn's events to a protocol, until the turn ends or needs the client.

use std::collections::HashMap;

use axum::response::Response;
use candor_agent::SessionHandle;
use candor_protocol::{Approval, CallId, Event, EventBody, ToolCall};
use serde_json::Value;

use super::entry::{Entry, Place};
use crate::{limits::StreamPermit, sse};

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
}

/// What a turn needs of the client.
pub enum Question<'a> {
    Approve(&'a Approval),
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
    permit: StreamPermit,
) -> Response {
    let mut client_tools = session.describe().map(|session| session.client_tools).unwrap_or_default();
    client_tools.retain(runs);
    let mut relay = Relay { session, place, writer, client_tools, calls: HashMap::new(), has_begun: false };
    let frames = async_stream::stream! {
        let (mut out, mut is_over) = (Frames::default(), false);
        if relay.place.shown_through < relay.place.turn.0 {
            relay.begin(&mut out);
        }
        while !is_over {
            if !out.0.is_empty() {
                yield std::mem::take(&mut out.0);
            }
            is_over = match events.next().await {
                Some(batch) => relay.pass_all(&mut out, &batch).await,
                None => {
                    relay.begin(&mut out);
                    relay.writer.cut_short(&mut out);
                    true
                }
            };
        }
        yield out.0;
    };
    sse::respond(frames, permit)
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
}

impl<W: Writer> Relay<W> {
    fn begin(&mut self, out: &mut Frames) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.writer.begin(out, &self.place);
        }
    }

    /// Whether the response is over.
    async fn pass_all(&mut self, out: &mut Frames, events: &[Event]) -> bool {
        let turn = self.place.turn;
        // An event with no id is a failure of storage or the session's end, and concerns every turn.
        for event in events.iter().filter(|event| event.turn_id == Some(turn) || event.id.is_none()) {
            if event.id.is_some_and(|id| id <= self.place.shown_through) {
                self.pass(&mut Frames::default(), event, Asks::No);
                if event.id == Some(self.place.shown_through) {
                    self.begin(out);
                }
                continue;
            }
            self.begin(out);
            let asks = self.asks(event).await;
            self.pass(out, event, asks);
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
            let run = Question::Run { call, was_claimed: asks == Asks::Again };
            self.writer.ask(out, event, approval.map_or(run, Question::Approve));
        } else if matches!(event.body, EventBody::ToolResultDelta { .. }) {
            self.writer.show(out, event);
            self.calls.remove(&id);
        }
    }
}
