//! The Vercel AI SDK's UI message stream. A turn is one assistant message, whose id is the turn's.

mod request;
mod writer;

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use candor_protocol::TurnId;
use serde::Deserialize;
use utoipa::IntoParams;

use self::{request::ChatRequest, writer::ChunkWriter};
use super::{
    bookmark::{Resumption, ResumptionHeader},
    entry::{self, Entry},
    relay,
};
use crate::{
    App,
    auth::Caller,
    body::Body,
    extract::{Last, Query},
    limits::StreamPermit,
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![ai_sdk_chat, ai_sdk_stream]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ChatQuery {
    /// Send text as the model writes it, not once its reply is whole. The protocol cannot take text back, so the page
    /// must then hide the text parts that have `providerMetadata.candor.voided`.
    live: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StreamQuery {
    /// As for `POST /ai-sdk/chat`.
    live: Option<bool>,
    /// Replay this turn, even if it has ended.
    #[param(value_type = Option<String>)]
    turn: Option<TurnId>,
}

/// Sends a chat's latest message, or its answer to an approval or a client tool's call.
#[utoipa::path(post, path = "/ai-sdk/chat", tag = "frontends", params(ChatQuery, ResumptionHeader), request_body = ChatRequest,
    responses((status = 200, description = "A UI message stream, until the turn ends or needs the client.",
        content((Object = "text/event-stream")))))]
async fn ai_sdk_chat(
    caller: Caller,
    State(app): State<App>,
    Query(query): Query<ChatQuery>,
    resumption: Resumption,
    Body(request): Body<ChatRequest>,
) -> Result<Response, Problem> {
    entry::check_name("id", &request.id)?;
    let input = request::read(request.messages, request.trigger)?;
    // Before the input is acted on, so that a refusal has changed nothing.
    let permit = app.limits.open_stream(&caller)?;
    let entry = match resumption.bookmark() {
        Some(bookmark) => entry::return_to(&app, &caller, &request.id, bookmark, Some(input)).await?,
        None => entry::enter(&app, &caller, &request.id, input, request.candor).await?,
    };
    respond(entry, query.live, resumption, permit)
}

/// Replays a chat's running turn from its beginning, and follows it.
#[utoipa::path(get, path = "/ai-sdk/chat/{id}/stream", tag = "frontends",
    params(("id" = String, Path, description = "The chat."), StreamQuery, ResumptionHeader),
    responses((status = 204, description = "No turn is running, or the chat has no session yet."),
        (status = 200, description = "A UI message stream.", content((Object = "text/event-stream")))))]
async fn ai_sdk_stream(
    caller: Caller,
    State(app): State<App>,
    Last(id): Last<String>,
    Query(query): Query<StreamQuery>,
    resumption: Resumption,
) -> Result<Response, Problem> {
    entry::check_name("id", &id)?;
    let entry = match resumption.bookmark() {
        Some(bookmark) => Some(entry::return_to(&app, &caller, &id, bookmark, None).await?),
        None => entry::rejoin(&app, &caller, &id, query.turn).await?,
    };
    match entry {
        Some(entry) => respond(entry, query.live, resumption, app.limits.open_stream(&caller)?),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

fn respond(
    entry: Entry,
    live: Option<bool>,
    resumption: Resumption,
    permit: StreamPermit,
) -> Result<Response, Problem> {
    let writer = ChunkWriter::new(live.unwrap_or(false), entry.session.describe()?.client_tools);
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], relay::respond(entry, writer, |_| true, resumption, permit))
        .into_response())
}
