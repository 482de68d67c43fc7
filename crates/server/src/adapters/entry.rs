//! Acts on a frontend's request, and finds the place in the journal from which to answer it.

use std::time::Duration;

use candor_agent::{Accepted, Refusal, RefusalKind, SessionHandle, Watch};
use candor_protocol::{Effects, EventId, TurnId};

use super::{
    answer::carry_on,
    bookmark::{self, Bookmark},
    input::{Answer, Input, Options},
    prompt::Prompt,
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
    pub fn accepted(session: &SessionHandle, Accepted { turn_id: turn, events }: Accepted) -> Self {
        let session_id = session.row().id.clone();
        let place = Place { session_id, turn, shown_through: turn.0.saturating_sub(1), answer: None, carried: None };
        Self { session: session.clone(), events, place }
    }

    pub fn replay(session: &SessionHandle, turn_id: TurnId) -> Self {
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
