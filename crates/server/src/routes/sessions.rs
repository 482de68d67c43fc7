//! Making, reading, changing and deleting sessions.

use std::time::Duration;

use axum::{Json, extract::State, http::HeaderMap};
use candor_agent::{Refusal, ReplyAbout};
use candor_protocol::{ForkRequest, Session, SessionOptions, SessionPatch, Timestamp};
use candor_snapshots::LeftOut as LeftOutPath;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Reply, SessionId};
use crate::{
    App,
    auth::{KeyHolder, Owned},
    body::{Body, Fields},
    idempotency::{IdempotencyKey, Keyed, Sealed, parse_with_key},
    route::{Route, routes},
};

const DEFAULT_TOKEN_SECONDS: u64 = 3600;
const MAX_TOKEN_SECONDS: u64 = 24 * 3600;

pub fn routes() -> Vec<Route> {
    routes![create_session, get_session, update_session, delete_session, fork_session, create_token]
}

/// Makes a session.
#[utoipa::path(post, path = "/sessions", tag = "sessions", request_body = Option<SessionOptions>,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat gets the first request's session.")),
    responses((status = 200, description = "The session.", body = Session)))]
async fn create_session(
    KeyHolder(caller): KeyHolder,
    State(app): State<App>,
    headers: HeaderMap,
    body: Fields,
) -> Reply<Session> {
    let (options, idempotency) = parse_with_key(&caller, &headers, "sessions", body).await?;
    Ok(Json(app.manager.create(&caller.tenant, options, idempotency).await?.describe()?))
}

/// Reads a session.
#[utoipa::path(get, path = "/sessions/{id}", tag = "sessions", params(SessionId), responses((status = 200, description = "The session.", body = Session)))]
async fn get_session(session: Owned) -> Reply<Session> {
    Ok(Json(session.describe_with_questions().await?))
}

/// Changes a session's options. Its title, metadata, approval policy, rules and `read_only` can change during a turn.
#[utoipa::path(patch, path = "/sessions/{id}", tag = "sessions", params(SessionId), request_body = SessionPatch,
    responses((status = 200, description = "The session.", body = Session)))]
async fn update_session(session: Owned, Body(patch): Body<SessionPatch>) -> Reply<Session> {
    session.caller.needs_key()?;
    session.update(patch).await?;
    Ok(Json(session.refreshed().await?.describe()?))
}

#[derive(Serialize, ToSchema)]
struct Closed {
    /// `closed`.
    status: &'static str,
    session_id: String,
}

/// Cancels the session's turn, stops its processes and erases its data. A `repo_path` is never deleted.
#[utoipa::path(delete, path = "/sessions/{id}", tag = "sessions", params(SessionId), responses((status = 200, description = "It is gone.", body = Closed)))]
async fn delete_session(session: Owned) -> Reply<Closed> {
    session.caller.needs_key()?;
    session.delete().await?;
    Ok(Json(Closed { status: "closed", session_id: session.row().id.clone() }))
}

#[derive(Serialize, ToSchema)]
struct Fork {
    #[serde(flatten)]
    session: Session,
    /// What snapshots do not hold, and so the copy lacks.
    left_out: Vec<LeftOutPath>,
}

/// Makes a new session with this one's history, and its own copy of the files that snapshots hold.
#[utoipa::path(post, path = "/sessions/{id}/fork", tag = "history", params(SessionId, IdempotencyKey), request_body = Option<ForkRequest>,
    responses((status = 200, description = "The new session.", body = Fork)))]
async fn fork_session(session: Owned, Keyed(request, key): Keyed<ForkRequest>) -> Reply<Fork> {
    session.caller.needs_key()?;
    let (fork, left_out) = session.fork_once(request.checkpoint_id, key).await?;
    Ok(Json(Fork { session: fork.describe()?, left_out }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// An hour by default.
    #[schema(minimum = 1, maximum = 86400)]
    expires_in_seconds: Option<u64>,
    /// The token can only look: whatever could change something is 403.
    read_only: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct Token {
    /// Send it as a key, or as `?token=`.
    token: String,
    expires_at: Timestamp,
    read_only: bool,
}

/// Makes a short-lived token that opens this session alone, for a browser.
#[utoipa::path(post, path = "/sessions/{id}/tokens", tag = "sessions", params(SessionId, IdempotencyKey), request_body = Option<TokenRequest>,
    responses((status = 200, description = "The token, shown this once.", body = Token)))]
async fn create_token(session: Owned, Sealed(request, once): Sealed<TokenRequest>) -> Reply<Value> {
    session.caller.needs_key()?;
    once.reply(ReplyAbout::Session(Box::new(session.session.clone())), new_token(session, request)).await
}

async fn new_token(session: Owned, request: TokenRequest) -> Reply<Token> {
    let caller = &session.caller;
    let seconds = request.expires_in_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS);
    Refusal::within("expires_in_seconds", seconds, MAX_TOKEN_SECONDS)?;
    let asked = Timestamp::now().plus(Duration::from_secs(seconds));
    let expires_at = caller.expires_at.map_or(asked, |key_expires| key_expires.min(asked));
    let (key_id, read_only) = (caller.key_id.as_deref(), request.read_only.unwrap_or(false));
    let token = match read_only {
        true => session.create_read_only_token(key_id, expires_at).await?,
        false => session.create_token(key_id, expires_at).await?,
    };
    Ok(Json(Token { token, expires_at, read_only }))
}
