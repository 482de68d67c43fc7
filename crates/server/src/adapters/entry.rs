//! Acts on a frontend's request, and finds the place in the journal from which to answer it.

use std::time::Duration;

use candor_agent::{Accepted, Idempotency, Refusal, RefusalKind, SessionHandle, Watch};
use candor_protocol::{
    AnswerRequest, Effects, Event, EventBody, EventId, FailureCode, IfBusy, PromptRequest, ResumeRequest, Retry, Stage,
    Turn, TurnId, TurnStatus,
};

use super::{
    bookmark::{self, Bookmark},
    input::{Answer, CONTEXT, Input, Options, UserMessage, never_asked},
};
use crate::{App, auth::Caller, problem::Problem};

const MAX_NAME_BYTES: usize = 256;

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

/// A turn from its beginning: `turn`, or else the one in progress.
pub async fn rejoin(app: &App, caller: &Caller, name: &str, turn: Option<TurnId>) -> Result<Option<Entry>, Problem> {
    let Some(session) = find(app, caller, name).await? else { return Ok(None) };
    let turn = match turn {
        Some(turn) => Some(session.turn(turn, Duration::ZERO).await?.turn_id),
        None => session.running_turn().await?.map(|(turn, _)| turn),
    };
    Ok(turn.map(|turn| Entry::replay(&session, turn)))
}

/// The place where a response began that was cut at `bookmark`. Its `input` has been acted on, and is not again.
pub async fn return_to(
    app: &App,
    caller: &Caller,
    name: &str,
    bookmark: Bookmark,
    input: Option<Input>,
) -> Result<Entry, Problem> {
    let mut entry =
        rejoin(app, caller, name, Some(bookmark.turn)).await?.ok_or_else(|| Refusal::not_found("session"))?;
    if bookmark.sent_through > entry.session.row().head {
        return Err(bookmark::unknown());
    }
    entry.place.shown_through = bookmark.began_after;
    if let Some(Input::Answer(answer)) = input.filter(|_| bookmark.was_answered) {
        entry.place.answer = Some(answer);
    }
    Ok(entry)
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
    /// The prompt without its context.
    text: String,
    key: String,
    regenerate: bool,
    has_reply: bool,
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
        let (key, UserMessage { text, images, context, regenerate, has_reply, .. }) = (message.key(), message);
        let request = PromptRequest {
            prompt: text.clone() + &context,
            images,
            stream: None,
            if_busy,
            output_schema: options.output_schema.clone(),
            budget: options.budget,
        };
        Ok(Self { request, text, key, regenerate, has_reply })
    }

    /// Each try at a message is named by the turn that it follows, so two requests for it make one turn.
    fn idempotency(&self, after: TurnId) -> Idempotency {
        Idempotency { key: format!("{}{} {after}", Idempotency::OF_MESSAGE, self.key), digest: self.key.clone() }
    }

    fn is_prompt_of(&self, turn: &Turn) -> bool {
        turn.prompt.strip_prefix(&self.text).is_some_and(|rest| rest.is_empty() || rest.starts_with(CONTEXT))
    }

    /// An old message whose id is unknown may have run by another route, or under another id.
    async fn find_by_text(&self, session: &SessionHandle) -> Result<Option<TurnId>, Refusal> {
        let is_old = self.regenerate || self.has_reply;
        if is_old && !session.knows_key(&self.idempotency(TurnId::default()).key).await? {
            for (id, _) in session.turn_ids().await?.into_iter().rev() {
                if self.is_prompt_of(&session.turn(id, Duration::ZERO).await?) {
                    return Ok(Some(id));
                }
            }
        }
        Ok(None)
    }

    async fn send(self, session: &SessionHandle) -> Result<Entry, Problem> {
        if let Some(turn) = self.find_by_text(session).await? {
            return self.send_again(session, turn).await;
        }
        let accepted = session.prompt(self.request.clone(), Some(self.idempotency(TurnId::default()))).await?;
        if accepted.turn_id.0 > session.row().head {
            return Ok(Entry::accepted(session, accepted));
        }
        self.send_again(session, accepted.turn_id).await
    }

    async fn send_again(self, session: &SessionHandle, first: TurnId) -> Result<Entry, Problem> {
        let (mut latest, mut is_last) = (session.turn(first, Duration::ZERO).await?, true);
        for (id, is_in_conversation) in session.turn_ids().await?.into_iter().filter(|(id, _)| *id > first) {
            let turn = session.turn(id, Duration::ZERO).await?;
            if turn.resumed_from == Some(latest.turn_id) || (self.regenerate && self.is_prompt_of(&turn)) {
                latest = turn;
            } else if is_in_conversation {
                is_last = false;
                break;
            }
        }
        if !self.regenerate || latest.ended_at.is_none() {
            return Ok(Entry::replay(session, latest.turn_id));
        }
        if !is_last {
            let detail = "Only the last message can be regenerated. Send a new message, or restore a checkpoint.";
            return Err(Refusal::conflict("not_last_message", detail).into());
        }
        self.regenerate(session, latest).await
    }

    /// No call that could change something is ever repeated by this.
    async fn regenerate(self, session: &SessionHandle, last: Turn) -> Result<Entry, Problem> {
        let idempotency = Some(self.idempotency(last.turn_id));
        if last.status != TurnStatus::Completed && !was_withdrawn(&last) {
            match session.resume(ResumeRequest::default(), idempotency.clone()).await {
                // A restore leaves nothing to carry on from.
                Err(refusal) if refusal.code == "nothing_to_resume" => {}
                resumed => {
                    let mut entry = Entry::accepted(session, resumed?);
                    entry.place.carried = Some(last.effects.abridged());
                    return Ok(entry);
                }
            }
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

/// A turn that never left the queue has nothing to carry on from.
fn was_withdrawn(turn: &Turn) -> bool {
    let failure = turn.failure.as_ref().filter(|failure| failure.code == FailureCode::Cancelled);
    failure.is_some_and(|failure| failure.origin.stage == Stage::ResolveSession) && turn.effects.retry == Retry::Safe
}

/// An answer that comes too late is no error: the response tells what happened instead.
async fn carry_on(session: &SessionHandle, answer: Answer) -> Result<Entry, Problem> {
    let (turn, asked_at, is_ask_user) = question(session, &answer).await?;
    let given = match answer.clone() {
        Answer::Approval(_, request) => session.approve(request).await,
        Answer::Question(request) => session.answer_question(request).await,
        Answer::ToolResult(result) if is_ask_user => {
            let request = AnswerRequest { call_id: result.call_id, answer: result.content, declined: result.is_error };
            session.answer_question(request).await
        }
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

/// The turn and the event that `answer` answers, and whether that is a `QuestionAsked`. It lies
/// between the opening of its call and that call's result.
async fn question(session: &SessionHandle, answer: &Answer) -> Result<(TurnId, EventId, bool), Problem> {
    let (call, client_tools) = (answer.call(), session.describe()?.client_tools);
    let asks = |event: &Event| match (&event.body, answer) {
        (EventBody::ApprovalRequest { approval }, Answer::Approval(_, given)) => {
            approval.request_id == given.request_id && approval.tool_call.call_id == call
        }
        (EventBody::ToolStarted { call_id, tool_name, .. }, Answer::ToolResult(_)) => {
            *call_id == call && client_tools.contains(tool_name)
        }
        (EventBody::QuestionAsked { question }, Answer::Question(_) | Answer::ToolResult(_)) => {
            question.call_id == call
        }
        _ => false,
    };
    let mut watch = session.watch(call.0).through(session.row().head);
    while let Some(events) = watch.next().await {
        for event in events.iter() {
            match &event.body {
                body if asks(event) => {
                    let (turn, id) = event.turn_id.zip(event.id).ok_or_else(never_asked)?;
                    return Ok((turn, id, matches!(body, EventBody::QuestionAsked { .. })));
                }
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
