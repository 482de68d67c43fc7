//! Reading what has happened: turns, messages, images and failures.

use std::time::Duration;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use candor_agent::Refusal;
use candor_protocol::{EventId, FailureRecord, Message, Turn, TurnId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Reply, SessionId};
use crate::{
    App,
    auth::{Caller, Owned},
    extract::{Last, Paging, Query, Wait},
    handover::TurnWait,
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![list_turns, get_turn, list_messages, get_blob, get_failure]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TurnsQuery {
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Answer once no turn is in progress, or after this long.
    #[param(maximum = 3600)]
    wait_seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct TurnList {
    turns: Vec<Turn>,
    next_cursor: Option<String>,
}

/// Lists a session's turns, oldest first.
#[utoipa::path(get, path = "/sessions/{id}/turns", tag = "turns", params(SessionId, TurnsQuery),
    responses((status = 200, description = "A page.", body = TurnList)))]
async fn list_turns(session: Owned, State(app): State<App>, Query(query): Query<TurnsQuery>) -> Reply<TurnList> {
    let (paging, wait) =
        (Paging::new(query.limit, query.cursor), Wait { wait_seconds: query.wait_seconds }.duration()?);
    let limit = paging.limit()?;
    let waiting = TurnWait::begin(wait);
    let idle = app.limits.waiting(&session.caller, wait, session.when_idle(wait)).await?;
    if idle.describe().is_ok_and(|session| session.turn_in_progress) {
        waiting.check_unended(&app, &session)?;
    }
    session.caller.reserve_reply().await?;
    let page = idle.turns(paging.cursor(), limit, Duration::ZERO).await?;
    Ok(Json(TurnList { turns: page.items, next_cursor: page.next_cursor }))
}

/// Reads a turn, with all of its calls.
#[utoipa::path(get, path = "/sessions/{id}/turns/{turn_id}", tag = "turns", params(SessionId, ("turn_id" = String, Path), Wait),
    responses((status = 200, description = "The turn.", body = Turn)))]
async fn get_turn(
    session: Owned,
    State(app): State<App>,
    Last(id): Last<TurnId>,
    Query(wait): Query<Wait>,
) -> Reply<Turn> {
    let wait = wait.duration()?;
    let waiting = TurnWait::begin(wait);
    let ended = app.limits.waiting(&session.caller, wait, session.when_ended(id, wait)).await?;
    session.caller.reserve_reply().await?;
    let turn = ended.turn(id, Duration::ZERO).await?;
    if turn.ended_at.is_none() {
        waiting.check_unended(&app, &session)?;
    }
    Ok(Json(turn))
}

#[derive(Serialize, ToSchema)]
struct MessageList {
    messages: Vec<Message>,
    /// From the last page, follow the events after this one: nothing is missed or repeated.
    #[schema(value_type = u64)]
    last_event_id: EventId,
    next_cursor: Option<String>,
}

/// Reads the conversation, oldest first, a running turn's text and calls included. Large messages make a page shorter.
#[utoipa::path(get, path = "/sessions/{id}/messages", tag = "turns", params(SessionId, Paging),
    responses((status = 200, description = "A page.", body = MessageList)))]
async fn list_messages(session: Owned, Query(paging): Query<Paging>) -> Reply<MessageList> {
    session.caller.reserve_reply().await?;
    let page = session.messages(paging.cursor(), paging.limit()?).await?;
    Ok(Json(MessageList { messages: page.messages, last_event_id: page.last_event_id, next_cursor: page.next_cursor }))
}

/// Reads an image of a prompt or a result.
#[utoipa::path(get, path = "/sessions/{id}/blobs/{blob_id}", tag = "turns", params(SessionId, ("blob_id" = String, Path)),
    responses((status = 200, description = "The image.", content(("image/png"), ("image/jpeg")))))]
async fn get_blob(session: Owned, Last(id): Last<String>) -> Result<impl IntoResponse, Problem> {
    session.caller.reserve_reply().await?;
    let bytes = session.blob(&id).await?;
    // Every image is stored as one of these two.
    let media_type = if bytes.starts_with(b"\x89PNG") { "image/png" } else { "image/jpeg" };
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "private, max-age=31536000, immutable")], bytes))
}

/// Reads a stored failure.
#[utoipa::path(get, path = "/failures/{trace_id}", tag = "turns", params(("trace_id" = String, Path)),
    responses((status = 200, description = "The `Error`'s fields, and timings.", body = FailureRecord)))]
async fn get_failure(caller: Caller, State(app): State<App>, Last(trace_id): Last<String>) -> Reply<FailureRecord> {
    let record = app.manager.failure(&caller.tenant, &trace_id).await?;
    if caller.only_session.is_some_and(|only| only != record.session_id) {
        return Err(Refusal::not_found("failure").into());
    }
    Ok(Json(record))
}
