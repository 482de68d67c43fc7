//! Seeing what changed, and taking it back.

use std::io::{self, Read};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use candor_agent::{Diff, Refusal, Undone, blocking};
use candor_protocol::{
    CallEffect, Checkpoint, CheckpointId, CheckpointRequest, FileChange, LeftOut, RestoreRequest, TurnId,
};
use candor_snapshots::LeftOut as LeftOutPath;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Reply, SessionId};
use crate::{
    App,
    auth::{Caller, Owned},
    body::Body,
    extract::{Last, Paging, Query, header_lists},
    problem::Problem,
    transfer,
};

const MAX_INLINE_PATCH_BYTES: usize = 4 << 20;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(session_diff))
        .routes(routes!(turn_diff))
        .routes(routes!(revert_turn))
        .routes(routes!(create_checkpoint, list_checkpoints))
        .routes(routes!(restore_checkpoint))
        .routes(routes!(compact))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Serialize, ToSchema)]
#[schema(as = Diff)]
struct DiffReply {
    files: Vec<FileChange>,
    /// Its first 4 MiB. With `Accept: text/x-diff` you get it all.
    patch: String,
    truncated: bool,
    /// What snapshots do not hold, and so no diff shows.
    left_out: Vec<LeftOutPath>,
}

/// What has changed in the workspace since the session first touched it.
#[utoipa::path(get, path = "/sessions/{id}/diff", tag = "history", params(SessionId),
    responses((status = 200, description = "The changes.", content((DiffReply = "application/json"), (String = "text/x-diff")))))]
async fn session_diff(session: Owned, State(app): State<App>, headers: HeaderMap) -> Result<Response, Problem> {
    send_diff(&app, &session.caller, session.diff(None).await?, &headers).await
}

/// What a turn changed, by file tools and by commands.
#[utoipa::path(get, path = "/sessions/{id}/turns/{turn_id}/diff", tag = "history", params(SessionId, ("turn_id" = String, Path)),
    responses((status = 200, description = "The changes.", content((DiffReply = "application/json"), (String = "text/x-diff")))))]
async fn turn_diff(
    session: Owned,
    State(app): State<App>,
    Last(turn): Last<TurnId>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    send_diff(&app, &session.caller, session.diff(Some(turn)).await?, &headers).await
}

async fn send_diff(
    app: &App,
    caller: &Caller,
    Diff { files, patch, left_out }: Diff,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let mut patch: Box<dyn Read + Send> =
        patch.map_or_else(|| Box::new(io::empty()) as _, |patch| Box::new(patch) as _);
    if header_lists(headers, "accept", "text/x-diff") {
        let permit = app.limits.begin_transfer(caller)?;
        let body =
            transfer::download(permit, move |out| Ok(io::copy(&mut patch, out).map(drop).map_err(Refusal::disk)?))
                .await?;
        return Ok(([(header::CONTENT_TYPE, "text/x-diff; charset=utf-8")], body).into_response());
    }
    let start = blocking(move || {
        let mut start = Vec::new();
        patch.take(MAX_INLINE_PATCH_BYTES as u64 + 1).read_to_end(&mut start).map(|_| start)
    });
    let start = start.await.map_err(Refusal::disk)?;
    let (patch, truncated) = (String::from_utf8_lossy(&start).into_owned(), start.len() > MAX_INLINE_PATCH_BYTES);
    Ok(Json(DiffReply { files, patch, truncated, left_out }).into_response())
}

#[derive(Serialize, ToSchema)]
struct Reverted {
    /// The commands and external calls that started. What they did beyond the workspace's files stands.
    not_undone: Vec<CallEffect>,
    /// Files that were left alone: a client saved them during the turn, or they changed at the last moment.
    skipped: Vec<String>,
    /// What snapshots do not hold, and so was not put back.
    left_out: Vec<LeftOutPath>,
}

impl From<Undone> for Reverted {
    fn from(Undone { not_undone, skipped, left_out }: Undone) -> Self {
        Self { not_undone, skipped, left_out }
    }
}

/// Puts back the files that a turn changed. It is 409, and changes nothing, if any has changed since.
#[utoipa::path(post, path = "/sessions/{id}/turns/{turn_id}/revert", tag = "history", params(SessionId, ("turn_id" = String, Path)),
    responses((status = 200, description = "What could not be undone.", body = Reverted)))]
async fn revert_turn(session: Owned, Last(turn): Last<TurnId>, _: Body<Nothing>) -> Reply<Reverted> {
    Ok(Json(session.revert(turn).await?.into()))
}

#[derive(Serialize, ToSchema)]
struct NewCheckpoint {
    #[serde(flatten)]
    checkpoint: Checkpoint,
    /// What its snapshot does not hold.
    left_out: Vec<LeftOutPath>,
}

/// Marks a point to go back to or fork from, between turns.
#[utoipa::path(post, path = "/sessions/{id}/checkpoints", tag = "history", params(SessionId), request_body = Option<CheckpointRequest>,
    responses((status = 200, description = "The checkpoint.", body = NewCheckpoint)))]
async fn create_checkpoint(session: Owned, Body(request): Body<CheckpointRequest>) -> Reply<NewCheckpoint> {
    let checkpoint = session.checkpoint(request).await?;
    Ok(Json(NewCheckpoint { left_out: session.left_out_of(checkpoint.checkpoint_id).await?, checkpoint }))
}

#[derive(Serialize, ToSchema)]
struct CheckpointList {
    checkpoints: Vec<Checkpoint>,
    next_cursor: Option<String>,
}

/// Lists a session's checkpoints, oldest first.
#[utoipa::path(get, path = "/sessions/{id}/checkpoints", tag = "history", params(SessionId, Paging),
    responses((status = 200, description = "A page.", body = CheckpointList)))]
async fn list_checkpoints(session: Owned, Query(paging): Query<Paging>) -> Reply<CheckpointList> {
    let page = session.checkpoints(paging.cursor(), paging.limit()?).await?;
    Ok(Json(CheckpointList { checkpoints: page.items, next_cursor: page.next_cursor }))
}

#[derive(Serialize, ToSchema)]
struct Restored {
    /// `restored`.
    status: &'static str,
    session_id: String,
    checkpoint_id: CheckpointId,
    #[serde(flatten)]
    reverted: Reverted,
}

/// Takes the conversation back to a checkpoint and, with `files`, the session's own changes to the files.
#[utoipa::path(post, path = "/sessions/{id}/checkpoints/{checkpoint_id}/restore", tag = "history",
    params(SessionId, ("checkpoint_id" = String, Path)), request_body = Option<RestoreRequest>,
    responses((status = 200, description = "What could not be undone.", body = Restored)))]
async fn restore_checkpoint(
    session: Owned,
    Last(checkpoint_id): Last<CheckpointId>,
    Body(request): Body<RestoreRequest>,
) -> Reply<Restored> {
    let reverted = session.restore(checkpoint_id, request.files).await?.into();
    Ok(Json(Restored { status: "restored", session_id: session.row().id.clone(), checkpoint_id, reverted }))
}

#[derive(Serialize, ToSchema)]
struct Compacted {
    left_out: LeftOut,
}

/// Replaces the conversation by a summary now, between turns. The journal keeps it all.
#[utoipa::path(post, path = "/sessions/{id}/compact", tag = "history", params(SessionId),
    responses((status = 200, description = "What the summary stands in for.", body = Compacted)))]
async fn compact(session: Owned, _: Body<Nothing>) -> Reply<Compacted> {
    Ok(Json(Compacted { left_out: session.compact().await? }))
}
