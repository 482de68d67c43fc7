//! Starting and stopping turns.

use std::time::Duration;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use candor_agent::{Accepted, Refusal};
use candor_protocol::{CancelRequest, Event, EventBody, PromptRequest, ResumeRequest, Turn, TurnId, TurnStatus};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::SessionId;
use crate::{
    App,
    auth::Owned,
    body::{Body, Fields},
    extract::{Query, header_lists},
    handover,
    idempotency::parse_with_key,
    problem::Problem,
    route::{Route, routes},
    sse,
};

pub fn routes() -> Vec<Route> {
    routes![prompt, resume, cancel]
}

#[derive(Serialize, ToSchema)]
struct TurnRef {
    turn_id: Option<TurnId>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PromptQuery {
    /// In place of the body's.
    prompt: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it exists only to be described")]
struct TurnHeaders {
    /// A repeat gets the first request's turn, also while it runs and after a restart.
    #[param(rename = "Idempotency-Key", nullable = false)]
    idempotency_key: Option<String>,
    /// With `respond-async`, the reply is 202 at once.
    #[param(rename = "Prefer", nullable = false)]
    prefer: Option<String>,
}

#[derive(IntoResponses)]
#[expect(dead_code, clippy::large_enum_variant, reason = "it exists only to be described")]
enum NotStreamed {
    /// Accepted, for `Prefer: respond-async`.
    #[response(status = 202)]
    Accepted(TurnRef),
    /// The turn failed, for `stream: false`.
    #[response(status = 424)]
    Failed(Turn),
}

/// Starts a turn. It does not depend on this connection.
#[utoipa::path(post, path = "/sessions/{id}/prompt", tag = "turns", params(SessionId, PromptQuery, TurnHeaders),
    request_body = Option<PromptRequest>,
    responses(NotStreamed, (status = 200, description = "The turn's events to its ending, or with `stream: false` the turn.",
        content((Event = "text/event-stream"), (Turn = "application/json")))))]
async fn prompt(
    session: Owned,
    State(app): State<App>,
    Query(query): Query<PromptQuery>,
    headers: HeaderMap,
    mut body: Fields,
) -> Result<Response, Problem> {
    if let Some(prompt) = query.prompt
        && body.0.insert("prompt".to_owned(), prompt.into()).is_some_and(|twice| !twice.is_null())
    {
        return Err(Problem::invalid("prompt", "give it in the body or in the query, not both"));
    }
    let (request, idempotency) = parse_with_key::<PromptRequest>(&session.caller, &headers, "prompt", body).await?;
    let stream = request.stream;
    answer(&app, &session, &headers, stream, session.prompt(request, idempotency)).await
}

/// Starts a turn that carries on from the last failed or blocked one. No call that started is run again.
#[utoipa::path(post, path = "/sessions/{id}/resume", tag = "turns", params(SessionId, TurnHeaders),
    request_body = Option<ResumeRequest>,
    responses(NotStreamed, (status = 200, description = "The turn's events to its ending, or with `stream: false` the turn.",
        content((Event = "text/event-stream"), (Turn = "application/json")))))]
async fn resume(session: Owned, State(app): State<App>, headers: HeaderMap, body: Fields) -> Result<Response, Problem> {
    let (request, idempotency) = parse_with_key::<ResumeRequest>(&session.caller, &headers, "resume", body).await?;
    let stream = request.stream;
    answer(&app, &session, &headers, stream, session.resume(request, idempotency)).await
}

async fn answer(
    app: &App,
    session: &Owned,
    headers: &HeaderMap,
    stream: Option<bool>,
    admit: impl Future<Output = Result<Accepted, Refusal>>,
) -> Result<Response, Problem> {
    let location = |turn: TurnId| [(header::LOCATION, format!("/sessions/{}/turns/{turn}", session.row().id))];
    if header_lists(headers, "prefer", "respond-async") {
        let turn_id = admit.await?.turn_id;
        return Ok((StatusCode::ACCEPTED, location(turn_id), Json(TurnRef { turn_id: Some(turn_id) })).into_response());
    }
    // Before the prompt is admitted, so that a refusal has changed nothing.
    let permit = app.limits.open_stream(&session.caller)?;
    let accepted = admit.await?;
    session.caller.exchange.release_body();
    if stream != Some(false) {
        return Ok(handover::mark(session, sse::events(accepted.events, permit)));
    }
    let turn = permit.during(async { Ok(finished(session, accepted).await) }).await?;
    let status = match turn.status {
        TurnStatus::Completed | TurnStatus::Blocked => StatusCode::OK,
        TurnStatus::Failed => StatusCode::FAILED_DEPENDENCY,
        TurnStatus::Queued | TurnStatus::Running if handover::continues(session) => {
            let refusal = handover::refuse_prompt(session, turn.turn_id, headers.contains_key("idempotency-key"));
            return Ok((location(turn.turn_id), refusal).into_response());
        }
        TurnStatus::Queued | TurnStatus::Running => StatusCode::ACCEPTED,
    };
    Ok((status, Json(turn)).into_response())
}

/// The prompt is accepted by now, so a failure to read its turn is no refusal, which would say that nothing had happened.
async fn finished(session: &Owned, Accepted { turn_id, mut events }: Accepted) -> Turn {
    let mut seen = Turn::queued(turn_id);
    while let Some(batch) = events.next().await {
        for event in batch.iter().filter(|event| event.agent_id.is_root()) {
            if let EventBody::Error { failure, provisional } = &event.body {
                (seen.status, seen.effects, seen.ended_at) =
                    (TurnStatus::Failed, failure.effects.clone(), Some(event.timestamp));
                seen.failure = Some(failure.clone());
                if *provisional {
                    return seen;
                }
            }
        }
    }
    let stored = async { session.refreshed().await?.turn(turn_id, Duration::ZERO).await };
    stored.await.unwrap_or(seen)
}

/// Stops the running turn, or withdraws a queued one. The turn's stream has the ending.
#[utoipa::path(post, path = "/sessions/{id}/cancel", tag = "turns", params(SessionId), request_body = Option<CancelRequest>,
    responses((status = 202, description = "The turn, or null if there was none to cancel.", body = TurnRef)))]
async fn cancel(session: Owned, Body(request): Body<CancelRequest>) -> Result<(StatusCode, Json<TurnRef>), Problem> {
    Ok((StatusCode::ACCEPTED, Json(TurnRef { turn_id: session.cancel(request.turn_id).await? })))
}
