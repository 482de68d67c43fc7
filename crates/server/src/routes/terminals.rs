//! Tasks that have a terminal.

use axum::{
    Json,
    extract::{
        State,
        ws::{WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    http::StatusCode,
    response::Response,
};
use candor_protocol::{TaskId, TerminalInput, TerminalSize};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Reply, SessionId};
use crate::{
    App,
    attach::Attachment,
    auth::Owned,
    body::Body,
    extract::{Last, Query},
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![type_input, resize_terminal, attach_terminal]
}

#[derive(Serialize, ToSchema)]
struct TaskRef {
    /// `ok`.
    status: &'static str,
    task_id: TaskId,
}

/// Types into a task's terminal. The text is never stored.
#[utoipa::path(post, path = "/sessions/{id}/tasks/{task_id}/input", tag = "terminals",
    params(SessionId, ("task_id" = String, Path)), request_body = TerminalInput,
    responses((status = 200, description = "It waits for the program to read it.", body = TaskRef)))]
async fn type_input(session: Owned, Last(task_id): Last<TaskId>, Body(input): Body<TerminalInput>) -> Reply<TaskRef> {
    session.terminal(task_id).await?.type_keys(input.text.into()).await?;
    Ok(Json(TaskRef { status: "ok", task_id }))
}

/// Changes the size of a task's terminal.
#[utoipa::path(post, path = "/sessions/{id}/tasks/{task_id}/resize", tag = "terminals",
    params(SessionId, ("task_id" = String, Path)), request_body = TerminalSize,
    responses((status = 200, description = "Whatever is typed next finds the new size.", body = TaskRef)))]
async fn resize_terminal(
    session: Owned,
    Last(task_id): Last<TaskId>,
    Body(size): Body<TerminalSize>,
) -> Reply<TaskRef> {
    session.terminal(task_id).await?.resize(size).await?;
    Ok(Json(TaskRef { status: "ok", task_id }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Replay {
    /// The first byte of output to send. By default, the oldest that is kept.
    offset: Option<u64>,
}

/// Opens a WebSocket on a task's terminal.
///
/// Binary frames are output one way, and keystrokes the other. A text frame is JSON: a `TerminalEvent` from the server,
/// or a `TerminalRequest` from the client.
#[utoipa::path(get, path = "/sessions/{id}/tasks/{task_id}/attach", tag = "terminals",
    params(SessionId, ("task_id" = String, Path), Replay),
    responses((status = 101, description = "The WebSocket is open.")))]
async fn attach_terminal(
    session: Owned,
    State(app): State<App>,
    Last(task_id): Last<TaskId>,
    Query(replay): Query<Replay>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let permit = app.limits.open_stream(&session.caller)?;
    let terminal = session.terminal(task_id).await?;
    let output = terminal.follow(replay.offset.unwrap_or(0)).await?;
    // Last, since a browser cannot read why a handshake was refused, and so asks again with a plain request.
    let upgrade = upgrade.map_err(|cause| {
        let detail = format!("This route is a WebSocket, and a proxy must pass its upgrade on. {}.", cause.body_text());
        Problem::new(StatusCode::UPGRADE_REQUIRED, "upgrade_required", detail)
    })?;
    let may_type = !session.caller.read_only;
    Ok(Attachment { terminal, may_type, permit, _exchange: session.caller.exchange }.accept(upgrade, output))
}
