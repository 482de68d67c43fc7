//! Following sessions.

use axum::{extract::State, http::HeaderMap, response::Response};
use candor_agent::{Refusal, Watch};
use candor_protocol::{Event, EventId};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::SessionId;
use crate::{
    App,
    auth::{Caller, Owned},
    extract::Query,
    handover,
    problem::Problem,
    route::{Route, routes},
    sse,
};

const MAX_SESSIONS: usize = 64;

pub fn routes() -> Vec<Route> {
    routes![session_events, merged_events]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Cursor {
    /// Replay from the event after this one. With no cursor, only new events are sent.
    after: Option<u64>,
    /// With `false`, the stream ends at the latest event.
    follow: Option<bool>,
}

/// Streams a session's events, from any point.
#[utoipa::path(get, path = "/sessions/{id}/events", tag = "events",
    params(SessionId, Cursor, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Wins over `after`.")),
    responses((status = 200, description = "The events.", body = Event, content_type = "text/event-stream")))]
async fn session_events(
    session: Owned,
    State(app): State<App>,
    Query(cursor): Query<Cursor>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let head = session.row().head;
    let after = match last_event_id(&headers) {
        Some(text) => position("Last-Event-ID", text, head)?,
        None => cursor.after.map_or(Ok(head), |after| not_past("after", after, head))?,
    };
    let through = if cursor.follow == Some(false) { head } else { EventId::MAX };
    Ok(handover::mark(
        &session,
        sse::events(session.watch(after).through(through), app.limits.open_stream(&session.caller)?),
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Selection {
    /// Up to 64 session ids, with commas between.
    sessions: String,
    /// An event id for each of them, in the same order. With no cursor, only new events are sent.
    after: Option<String>,
}

#[derive(Serialize)]
struct Merged<'a> {
    #[serde(flatten)]
    event: &'a Event,
    event_id: Option<EventId>,
}

/// Streams several sessions' events on one connection.
///
/// The SSE `id` is a cursor for them all, so `EventSource` resumes by itself. Each event's own id is its `event_id`.
#[utoipa::path(get, path = "/events", tag = "events",
    params(Selection, ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Wins over `after`.")),
    responses((status = 200, description = "The events.", body = Event, content_type = "text/event-stream")))]
async fn merged_events(
    caller: Caller,
    State(app): State<App>,
    Query(selection): Query<Selection>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let ids: Vec<_> = selection.sessions.split(',').map(str::trim).collect();
    if ids.len() > MAX_SESSIONS {
        return Err(Refusal::too_large("sessions", MAX_SESSIONS, "sessions").into());
    }
    let given: Option<Vec<_>> =
        last_event_id(&headers).or(selection.after.as_deref()).map(|text| text.split(',').collect());
    if given.as_ref().is_some_and(|given| given.len() != ids.len()) {
        return Err(Problem::invalid("after", "expected one event id for each session"));
    }
    let (mut cursors, mut watches) = (Vec::new(), Vec::new());
    for (place, id) in ids.into_iter().enumerate() {
        let cursor = given.as_ref().and_then(|given| given.get(place));
        let session = match (caller.session(&app, id).await, cursor) {
            // A session that was deleted while the client was away must not stop it from following the others.
            (Err(problem), Some(_)) if problem.status == 404 && last_event_id(&headers).is_some() => {
                cursors.push(0);
                continue;
            }
            (session, _) => session?,
        };
        let head = session.row().head;
        let after = cursor.map_or(Ok(head), |text| position("after", text, head))?;
        cursors.push(after);
        watches.push((place, session.watch(after)));
    }
    if watches.is_empty() {
        return Err(Refusal::not_found("session").into());
    }
    // A provisional error ends them all, so that the client reconnects and loses no session.
    let mut is_broken = false;
    let frames = async_stream::stream! {
        for await (place, events) in Watch::merge(watches) {
            let mut out = Vec::new();
            for event in events.iter() {
                let id = event.id.zip(cursors.get_mut(place)).map(|(id, cursor)| *cursor = id);
                let id = id.map(|()| cursors.iter().map(EventId::to_string).collect::<Vec<_>>().join(","));
                sse::frame(&mut out, id, Some(event.body.name()), &Merged { event, event_id: event.id });
                is_broken |= event.id.is_none() && event.is_ending();
            }
            drop(events);
            yield out;
            if is_broken {
                break;
            }
        }
    };
    Ok(sse::respond(frames, app.limits.open_stream(&caller)?))
}

fn last_event_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("last-event-id").map(|value| value.to_str().unwrap_or("?")).filter(|text| !text.is_empty())
}

fn position(field: &str, text: &str, head: EventId) -> Result<EventId, Problem> {
    not_past(
        field,
        text.trim().parse().map_err(|cause| Problem::invalid(field, format!("expected an event id ({cause})")))?,
        head,
    )
}

/// Such a cursor is another session's, or from before a backup was restored. To accept it would skip events in silence.
fn not_past(field: &str, cursor: EventId, head: EventId) -> Result<EventId, Problem> {
    if cursor <= head {
        Ok(cursor)
    } else {
        Err(Problem::invalid(field, format!("this session's last event is {head}")))
    }
}
