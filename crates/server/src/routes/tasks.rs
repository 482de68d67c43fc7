//! Commands that run in the background.

use axum::{Json, extract::State};
use candor_protocol::{LogSlice, OutputStream, Task, TaskId, TaskRequest};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Reply, SessionId};
use crate::{
    App,
    auth::Owned,
    extract::{Last, Paging, Query, Wait},
    idempotency::{IdempotencyKey, Keyed},
    problem::Problem,
    route::{Route, routes},
};

const DEFAULT_LOG_BYTES: usize = 64 * 1024;
const MAX_LOG_BYTES: usize = 1 << 20;

pub fn routes() -> Vec<Route> {
    routes![list_tasks, run_task, get_task, stop_task, read_log]
}

#[derive(Serialize, ToSchema)]
struct TaskList {
    tasks: Vec<Task>,
    next_cursor: Option<String>,
}

/// Lists a session's background commands, oldest first.
#[utoipa::path(get, path = "/sessions/{id}/tasks", tag = "tasks", params(SessionId, Paging),
    responses((status = 200, description = "A page.", body = TaskList)))]
async fn list_tasks(session: Owned, Query(paging): Query<Paging>) -> Reply<TaskList> {
    session.caller.reserve_reply().await?;
    let page = session.tasks(paging.cursor(), paging.limit()?).await?;
    Ok(Json(TaskList { tasks: page.items, next_cursor: page.next_cursor }))
}

/// Runs a command of your own, journalled and confined like any other.
#[utoipa::path(post, path = "/sessions/{id}/tasks", tag = "tasks", params(SessionId, Wait, IdempotencyKey), request_body = TaskRequest,
    responses((status = 200, description = "The task.", body = Task)))]
async fn run_task(
    session: Owned,
    State(app): State<App>,
    Query(wait): Query<Wait>,
    Keyed(request, key): Keyed<TaskRequest>,
) -> Reply<Task> {
    let wait = wait.duration()?;
    let run = async {
        let task = session.run_task_once(request, key).await?;
        session.caller.exchange.release_body();
        let id = task.task_id;
        let ended = async { session.refreshed().await?.task(id, wait).await };
        // It has started, so a failure to look at it again is no refusal.
        Ok(if wait.is_zero() { None } else { ended.await.ok() }.unwrap_or(task))
    };
    Ok(Json(app.limits.waiting(&session.caller, wait, run).await?))
}

/// Reads a command, in the background or not.
#[utoipa::path(get, path = "/sessions/{id}/tasks/{task_id}", tag = "tasks", params(SessionId, ("task_id" = String, Path), Wait),
    responses((status = 200, description = "The task.", body = Task)))]
async fn get_task(
    session: Owned,
    State(app): State<App>,
    Last(id): Last<TaskId>,
    Query(wait): Query<Wait>,
) -> Reply<Task> {
    let wait = wait.duration()?;
    Ok(Json(app.limits.waiting(&session.caller, wait, session.task(id, wait)).await?))
}

/// Kills a command and all that it started.
#[utoipa::path(delete, path = "/sessions/{id}/tasks/{task_id}", tag = "tasks", params(SessionId, ("task_id" = String, Path)),
    responses((status = 200, description = "The task, as it ended.", body = Task)))]
async fn stop_task(session: Owned, Last(id): Last<TaskId>) -> Reply<Task> {
    Ok(Json(session.stop_task(id).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct LogQuery {
    /// `stdout` by default.
    stream: Option<OutputStream>,
    /// In bytes.
    offset: Option<u64>,
    /// In bytes; 65,536 by default.
    #[param(minimum = 4, maximum = 1048576)]
    limit: Option<usize>,
}

/// Reads a command's log from an offset. Logs outlast a crash.
#[utoipa::path(get, path = "/sessions/{id}/tasks/{task_id}/log", tag = "tasks", params(SessionId, ("task_id" = String, Path), LogQuery),
    responses((status = 200, description = "A stretch of the log.", body = LogSlice)))]
async fn read_log(session: Owned, Last(id): Last<TaskId>, Query(query): Query<LogQuery>) -> Reply<LogSlice> {
    let limit = query.limit.unwrap_or(DEFAULT_LOG_BYTES);
    if !(char::MAX.len_utf8()..=MAX_LOG_BYTES).contains(&limit) {
        return Err(Problem::invalid("limit", format!("expected a number from 4 to {MAX_LOG_BYTES}")));
    }
    session.caller.reserve_reply().await?;
    Ok(Json(session.task_log(id, query.stream.unwrap_or_default(), query.offset.unwrap_or(0), limit).await?))
}
