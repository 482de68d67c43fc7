//! Acts on a frontend's request, and finds the place in the journal from which to answer it.

use std::time::Duration;

use candor_agent::{Accepted, Idempotency, Refusal, RefusalKind, SessionHandle, Watch};
use candor_protocol::{
    Effects, Event, EventBody, EventId, FailureCode, IfBusy, PromptRequest, ResumeRequest, Retry, Stage, Turn, TurnId,
    TurnStatus,
};

use super::input::{Answer, Input, Options, UserMessage, never_asked};
use crate::{App, auth::Caller, problem::Problem};

const MAX_NAME_BYTES: usize = 256;
/// How many turns one message can have: its first, and each regeneration.
const MAX_TRIES: usize = 32;

/// Where a response starts.
pub struct Place {
    pub session_id: String,
    pub turn: TurnId,
    /// The client already has the turn's events up to this one.
    pub shown_through: EventId,
    /// What the client has just answered.
    pub answer: Option<Answer>,
    /// What had already happened in the turn that this one carries on from, which the client may have thrown away.
    pub carried: Option<Effects>,
}

/// A turn to relay.
pub struct Entry {
    pub session: SessionHandle,
    /// From the turn's first event. It may hold other turns' too.
    pub events: Watch,
    pub place: Place,
}

impl Entry {
    fn accepted(session: &SessionHandle, Accepted { turn_id: turn, events }: Accepted) -> Self {
        let session_id = session.row().id.clone();
        let place = Place { session_id, turn, shown_through: turn.0.saturating_sub(1), answer: None, carried: None };
        Self { session: session.clone(), events, place }
    }

    fn replay(session: &SessionHandle, turn_id: TurnId) -> Self {
        Self::accepted(session, Accepted { turn_id, events: session.watch(turn_id.0.saturating_sub(1)) })
    }
}

/// Refuses, as `field`, what cannot be a chat's or a thread's id.
pub fn check_name(field: &str, name: &str) -> Result<(), Problem> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(Problem::invalid(field, format!("expected 1 to {MAX_NAME_BYTES} bytes, with no control character")))
}

/// The turn in progress, from its beginning.
pub async fn rejoin(app: &App, caller: &Caller, name: &str) -> Result<Option<Entry>, Problem> {
    let Some(session) = find(app, caller, name).await? else { return Ok(None) };
    Ok(session.running_turn().await?.map(|(turn, _)| Entry::replay(&session, turn)))
}

pub async fn enter(app: &App, caller: &Caller, name: &str, input: Input, options: Options) -> Result<Entry, Problem> {
    match (input, find(app, caller, name).await?) {
        (Input::Answer(answer), Some(session)) => carry_on(&session, answer).await,
        (Input::Answer(_), None) => Err(Refusal::not_found("session").into()),
        (Input::Message(message), Some(session)) => Prompt::new(message, &options)?.send(&session).await,
        (Input::Message(message), None) => {
            let prompt = Prompt::new(message, &options)?;
            let session = app.manager.create_named(&caller.tenant, name, options.session).await?;
            let sent = prompt.send(&session).await;
            // A refused request changes nothing, and the mended one may come with other options.
            if sent.is_err() && session.refreshed().await.is_ok_and(|session| session.row().head == 0) {
                let _ = session.delete().await;
            }
            sent
        }
    }
}

/// Nothing means that the caller may make it. A token cannot, and learns nothing of which other names are in use.
async fn find(app: &App, caller: &Caller, name: &str) -> Result<Option<SessionHandle>, Problem> {
    match app.manager.session_named(&caller.tenant, name).await {
        Ok(session) => caller.may_open(session).map(Some),
        Err(refusal) if refusal.kind == RefusalKind::NotFound && caller.needs_key().is_ok() => Ok(None),
        Err(refusal) => Err(refusal.into()),
    }
}

struct Prompt {
    request: PromptRequest,
    key: String,
    regenerate: bool,
}

impl Prompt {
    fn new(message: UserMessage, options: &Options) -> Result<Self, Problem> {
        if message.id.is_empty() {
            return Err(Problem::invalid("messages", "the user's message needs an id, so that it never runs twice"));
        }
        if message.text.trim().is_empty() {
            return Err(Problem::invalid("messages", "the user's message needs some text"));
        }
        // A frontend's stop button only drops the connection, so the next message must be able to get through.
        let if_busy = options.if_busy.unwrap_or(IfBusy::Interrupt);
        if if_busy == IfBusy::Steer {
            return Err(Problem::invalid(
                "if_busy",
                "expected interrupt, queue or reject: a message gets its own turn",
            ));
        }
        let (key, regenerate) = (message.key(), message.regenerate);
        let request = PromptRequest {
            prompt: message.text + &message.context,
            images: message.images,
            stream: None,
            if_busy,
            output_schema: options.output_schema.clone(),
            budget: options.budget,
        };
        Ok(Self { request, key, regenerate })
    }

    /// Each try at a message is named by the turn that it follows, so two requests for it make one turn.
    fn idempotency(&self, after: TurnId) -> Option<Idempotency> {
        Some(Idempotency { key: format!("message {} {after}", self.key), digest: self.key.clone() })
    }

    async fn send(self, session: &SessionHandle) -> Result<Entry, Problem> {
        let accepted = session.prompt(self.request.clone(), self.idempotency(TurnId::default())).await?;
        let first = accepted.turn_id;
        if first.0 > session.row().head {
            return Ok(Entry::accepted(session, accepted));
        }
        let mut latest = session.turn(first, Duration::ZERO).await?;
        let (asked, mut later) = (latest.prompt.clone(), turns_after(session, first).await?.into_iter().peekable());
        let repeats = |turn: &Turn| self.regenerate && turn.prompt == asked;
        while let Some(turn) = later.next_if(|turn| turn.resumed_from == Some(latest.turn_id) || repeats(turn)) {
            latest = turn;
        }
        if !self.regenerate || latest.ended_at.is_none() {
            return Ok(Entry::replay(session, latest.turn_id));
        }
        if later.peek().is_some() {
            let detail = format!(
                "Only the last message can be regenerated, at most {MAX_TRIES} times. Send a new message, \
                 or restore a checkpoint."
            );
            return Err(Refusal::conflict("not_last_message", detail).into());
        }
        self.regenerate(session, latest).await
    }

    /// No call that could change something is ever repeated by this.
    async fn regenerate(self, session: &SessionHandle, last: Turn) -> Result<Entry, Problem> {
        let idempotency = self.idempotency(last.turn_id);
        if last.status != TurnStatus::Completed && !was_withdrawn(&last) {
            let mut entry = Entry::accepted(session, session.resume(ResumeRequest::default(), idempotency).await?);
            entry.place.carried = Some(last.effects.abridged());
            return Ok(entry);
        }
        if last.effects.retry == Retry::Unsafe {
            let detail = format!(
                "This answer cannot be regenerated: it ran tools that change things, and they would run again. \
                 /sessions/{}/turns/{} lists them. Send a new message instead.",
                session.row().id,
                last.turn_id
            );
            return Err(Refusal::conflict("retry_unsafe", detail).into());
        }
        let request = PromptRequest { if_busy: IfBusy::Reject, ..self.request };
        Ok(Entry::accepted(session, session.prompt(request, idempotency).await?))
    }
}

async fn turns_after(session: &SessionHandle, turn: TurnId) -> Result<Vec<Turn>, Refusal> {
    Ok(session.turns(Some(&turn.to_string()), MAX_TRIES, Duration::ZERO).await?.items)
}

/// A turn that never left the queue has nothing to carry on from.
fn was_withdrawn(turn: &Turn) -> bool {
    let failure = turn.failure.as_ref().filter(|failure| failure.code == FailureCode::Cancelled);
    failure.is_some_and(|failure| failure.origin.stage == Stage::ResolveSession) && turn.effects.retry == Retry::Safe
}

/// An answer that comes too late is no error: the response tells what happened instead.
async fn carry_on(session: &SessionHandle, answer: Answer) -> Result<Entry, Problem> {
    let (turn, asked_at) = question(session, &answer).await?;
    let given = match answer.clone() {
        Answer::Approval(_, request) => session.approve(request).await,
        Answer::ToolResult(result) => session.answer_call(result).await,
    };
    let answer = match given {
        Ok(()) => Some(answer),
        Err(refusal) if refusal.code == "not_pending" => None,
        Err(refusal) => return Err(refusal.into()),
    };
    let mut entry = Entry::replay(session, turn);
    (entry.place.shown_through, entry.place.answer) = (asked_at, answer);
    Ok(entry)
}

/// The turn and the event that `answer` answers. It lies between the opening of its call and that call's result.
async fn question(session: &SessionHandle, answer: &Answer) -> Result<(TurnId, EventId), Problem> {
    let (call, client_tools) = (answer.call(), session.describe()?.client_tools);
    let asks = |event: &Event| match (&event.body, answer) {
        (EventBody::ApprovalRequest { approval }, Answer::Approval(_, given)) => {
            approval.request_id == given.request_id && approval.tool_call.call_id == call
        }
        (EventBody::ToolStarted { call_id, tool_name, .. }, Answer::ToolResult(_)) => {
            *call_id == call && client_tools.contains(tool_name)
        }
        _ => false,
    };
    let mut watch = session.watch(call.0).through(session.row().head);
    while let Some(events) = watch.next().await {
        for event in events.iter() {
            match &event.body {
                _ if asks(event) => return event.turn_id.zip(event.id).ok_or_else(never_asked),
                EventBody::ToolResultDelta { call_id, .. } if *call_id == call => return Err(never_asked()),
                EventBody::Error { failure, provisional: true } => {
                    return Err(Refusal::unavailable("storage_unavailable", &failure.error).into());
                }
                _ => {}
            }
        }
    }
    Err(never_asked())
}
