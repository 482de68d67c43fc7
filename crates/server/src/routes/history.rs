//! Seeing what changed, and taking it back.

use std::io;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use candor_agent::{Changes, DiffOf, Refusal, Undone};
use candor_protocol::{
    CallEffect, Checkpoint, CheckpointId, CheckpointRequest, FileChange, LeftOut, LeftOutPath, RestoreRequest,
    RevertId, TurnId,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Reply, SessionId};
use crate::{
    App,
    auth::Owned,
    body::Body,
    extract::{Last, Paging, Query, header_lists},
    idempotency::{IdempotencyKey, Keyed},
    problem::Problem,
    route::{Route, routes},
    transfer,
};

const MAX_INLINE_PATCH_BYTES: usize = 4 << 20;

pub fn routes() -> Vec<Route> {
    routes![
        session_diff,
        turn_diff,
        revert_turn,
        revert_diff,
        undo_revert,
        create_checkpoint,
        list_checkpoints,
        restore_checkpoint,
        compact
    ]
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
    send_diff(&app, &session, DiffOf::Session, &headers).await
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
    send_diff(&app, &session, DiffOf::Turn(turn), &headers).await
}

/// What a revert, a restore or an undo did to the files. The old side is what it kept.
#[utoipa::path(get, path = "/sessions/{id}/reverts/{revert_id}/diff", tag = "history", params(SessionId, ("revert_id" = String, Path)),
    responses((status = 200, description = "The changes.", content((DiffReply = "application/json"), (String = "text/x-diff")))))]
async fn revert_diff(
    session: Owned,
    State(app): State<App>,
    Last(revert): Last<RevertId>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    send_diff(&app, &session, DiffOf::Revert(revert), &headers).await
}

async fn send_diff(app: &App, session: &Owned, of: DiffOf, headers: &HeaderMap) -> Result<Response, Problem> {
    if !header_lists(headers, "accept", "text/x-diff") {
        let Changes { files, left_out, patch, truncated } = session.changes(of, MAX_INLINE_PATCH_BYTES).await?;
        return Ok(Json(DiffReply { files, patch, truncated, left_out }).into_response());
    }
    let permit = app.limits.begin_transfer(&session.caller)?;
    let patch = session.diff_of(of).await?.patch;
    let body = transfer::download(permit, move |out| {
        Ok(patch.map_or(Ok(0), |mut patch| io::copy(&mut patch, out)).map(drop).map_err(Refusal::disk)?)
    });
    Ok(([(header::CONTENT_TYPE, "text/x-diff; charset=utf-8")], body.await?).into_response())
}

#[derive(Serialize, ToSchema)]
struct Reverted {
    /// For `POST …/reverts/{revert_id}/undo`, which brings back what this replaced.
    revert_id: RevertId,
    /// The commands and external calls that started. What they did beyond the workspace's files stands.
    not_undone: Vec<CallEffect>,
    /// Files that were left alone: a client saved them during the turn, they changed at the last moment, or they may be
    /// the only copy of something that snapshots do not hold.
    skipped: Vec<String>,
    /// What snapshots do not hold, and so was not put back.
    left_out: Vec<LeftOutPath>,
}

impl From<Undone> for Reverted {
    fn from(Undone { revert_id, not_undone, skipped, left_out, .. }: Undone) -> Self {
        Self { revert_id, not_undone, skipped, left_out }
    }
}

/// Puts back the files that a turn changed. It is 409, and changes nothing, if any has changed since.
#[utoipa::path(post, path = "/sessions/{id}/turns/{turn_id}/revert", tag = "history",
    params(SessionId, ("turn_id" = String, Path), IdempotencyKey),
    responses((status = 200, description = "What could not be undone.", body = Reverted)))]
async fn revert_turn(session: Owned, Last(turn): Last<TurnId>, Keyed(_, key): Keyed<Nothing>) -> Reply<Reverted> {
    Ok(Json(session.revert_once(turn, key).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UndoRequest {
    /// Replaces files that have changed since, too. They are kept, so this can be undone in turn.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, ToSchema)]
struct RevertUndone {
    /// Whether the conversation that a restore replaced is back too. It is, unless the session has gone on since.
    conversation: bool,
    #[serde(flatten)]
    reverted: Reverted,
}

/// Brings back what a revert, a restore or an undo replaced. It is 409, and changes nothing, if a file has changed since.
#[utoipa::path(post, path = "/sessions/{id}/reverts/{revert_id}/undo", tag = "history",
    params(SessionId, ("revert_id" = String, Path), IdempotencyKey), request_body = Option<UndoRequest>,
    responses((status = 200, description = "What could not be brought back.", body = RevertUndone)))]
async fn undo_revert(
    session: Owned,
    Last(revert): Last<RevertId>,
    Keyed(request, key): Keyed<UndoRequest>,
) -> Reply<RevertUndone> {
    let undone = session.undo_revert(revert, request.force, key).await?;
    Ok(Json(RevertUndone { conversation: undone.conversation, reverted: undone.into() }))
}

#[derive(Serialize, ToSchema)]
struct NewCheckpoint {
    #[serde(flatten)]
    checkpoint: Checkpoint,
    /// What its snapshot does not hold.
    left_out: Vec<LeftOutPath>,
}

/// Marks a point to go back to or fork from, between turns.
#[utoipa::path(post, path = "/sessions/{id}/checkpoints", tag = "history", params(SessionId, IdempotencyKey),
    request_body = Option<CheckpointRequest>,
    responses((status = 200, description = "The checkpoint.", body = NewCheckpoint)))]
async fn create_checkpoint(session: Owned, Keyed(request, key): Keyed<CheckpointRequest>) -> Reply<NewCheckpoint> {
    let checkpoint = session.checkpoint_once(request, key).await?;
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
    params(SessionId, ("checkpoint_id" = String, Path), IdempotencyKey), request_body = Option<RestoreRequest>,
    responses((status = 200, description = "What could not be undone.", body = Restored)))]
async fn restore_checkpoint(
    session: Owned,
    Last(checkpoint_id): Last<CheckpointId>,
    Keyed(request, key): Keyed<RestoreRequest>,
) -> Reply<Restored> {
    let reverted = session.restore_once(checkpoint_id, request.files, key).await?.into();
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
