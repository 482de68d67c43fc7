//! The workspace, for an editor or a CI job.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use candor_agent::Refusal;
use candor_files::{Changed, Condition, Listing, Matches, Search};
use candor_snapshots::archive::Imported;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Reply, SessionId};
use crate::{
    App,
    auth::Owned,
    body::RawBody,
    extract::{Paging, Query},
    problem::Problem,
    route::{Route, routes},
    sse, transfer,
};

pub fn routes() -> Vec<Route> {
    routes![
        list_files,
        watch_files,
        search_files,
        read_file,
        write_file,
        delete_file,
        download_workspace,
        upload_workspace
    ]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// The workspace's root by default.
    directory: Option<String>,
    /// List all that is under it, each folder ahead of its content, less `.git` and what is ignored.
    recursive: Option<bool>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// Lists a folder, or the whole tree under it.
#[utoipa::path(get, path = "/sessions/{id}/files", tag = "files", params(SessionId, ListQuery),
    responses((status = 200, description = "A page.", body = Listing)))]
async fn list_files(session: Owned, Query(query): Query<ListQuery>) -> Reply<Listing> {
    let (directory, paging) =
        (query.directory.unwrap_or_else(|| ".".to_owned()), Paging::new(query.limit, query.cursor));
    let (after, limit) = (paging.cursor().map(str::to_owned), paging.limit()?);
    let listing = match query.recursive.unwrap_or(false) {
        true => session.workspace().tree(directory, after, limit).await,
        false => session.workspace().list(directory, after, limit).await,
    };
    listing.map_err(Refusal::from)?.map(Json).map_err(Problem::folder)
}

/// The data of the event `ready` or `changed`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum WatchEvent {
    Ready(WatchReady),
    Changed(Changed),
}

#[derive(Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WatchReady {}

impl WatchEvent {
    fn frame(&self) -> Vec<u8> {
        let name = match self {
            Self::Ready(_) => "ready",
            Self::Changed(_) => "changed",
        };
        let mut out = Vec::new();
        sse::frame(&mut out, None::<u64>, Some(name), self);
        out
    }
}

/// Streams the paths that change, less `.git` and what is ignored. They are not journalled.
///
/// The event `ready`, whose data is `{}`, comes once changes are being seen: list the files after it. All others are `changed`.
#[utoipa::path(get, path = "/sessions/{id}/files/watch", tag = "files", params(SessionId),
    responses((status = 200, description = "The changes.", body = WatchEvent, content_type = "text/event-stream")))]
async fn watch_files(session: Owned, State(app): State<App>) -> Result<Response, Problem> {
    let permit = app.limits.open_stream(&session.caller)?;
    let mut watch = permit.during(session.watch_files()).await?;
    let frames = async_stream::stream! {
        yield WatchEvent::Ready(WatchReady {}).frame();
        while let Some(changed) = watch.next().await {
            yield WatchEvent::Changed(changed).frame();
        }
    };
    Ok(sse::respond(frames, permit))
}

/// Finds lines in the files that are not ignored.
#[utoipa::path(get, path = "/sessions/{id}/files/search", tag = "files", params(SessionId, Search),
    responses((status = 200, description = "A page.", body = Matches)))]
async fn search_files(session: Owned, Query(search): Query<Search>) -> Reply<Matches> {
    session.search_files(search).await?.map(Json).map_err(Problem::folder)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FilePath {
    /// Relative to the workspace.
    path: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it exists only to be described")]
struct Conditions {
    /// ETags, or `*` for any. Unless the file has one of them, a change is 412.
    #[param(rename = "If-Match", nullable = false)]
    if_match: Option<String>,
    /// For a read, ETags that give 304. For a change, `*`: it is 412 if the file exists.
    #[param(rename = "If-None-Match", nullable = false)]
    if_none_match: Option<String>,
}

/// Reads a file's bytes, with an `ETag`. For a read-only token, the session's secrets are masked.
#[utoipa::path(get, path = "/sessions/{id}/files/content", tag = "files", params(SessionId, FilePath, Conditions), responses(
    (status = 200, description = "The file.", content_type = "application/octet-stream", headers(("ETag" = String))),
    (status = 304, description = "It matches `If-None-Match`."),
))]
async fn read_file(
    session: Owned,
    Query(FilePath { path }): Query<FilePath>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    session.caller.reserve_reply().await?;
    // Only for a caller who cannot save: an editor that saved a masked file would destroy the secret in it.
    let content = if session.caller.read_only {
        session.masked_file(path).await?
    } else {
        session.workspace().get(path).await.map_err(Refusal::from)?
    };
    let content = content.map_err(Problem::file)?;
    let etag = format!("\"{}\"", content.etag);
    if etags(&headers, header::IF_NONE_MATCH).is_some_and(|known| known.contains(&etag)) {
        return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, etag)]).into_response());
    }
    // Never a type that a browser would run: the file may be the model's work.
    let kind = [(header::CONTENT_TYPE, "application/octet-stream"), (header::CACHE_CONTROL, "private, no-cache")];
    Ok((kind, [(header::ETAG, etag)], content.bytes).into_response())
}

#[derive(Serialize, ToSchema)]
struct Written {
    /// As the `ETag` header has it.
    etag: String,
}

/// Writes a file atomically. With `If-Match`, or `If-None-Match: *` for a new one, it is 412 if someone got there first.
#[utoipa::path(put, path = "/sessions/{id}/files/content", tag = "files", params(SessionId, FilePath, Conditions),
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "It is written.", body = Written, headers(("ETag" = String)))))]
async fn write_file(
    session: Owned,
    Query(FilePath { path }): Query<FilePath>,
    headers: HeaderMap,
    RawBody(bytes): RawBody,
) -> Result<Response, Problem> {
    let condition = condition(&headers)?;
    let etag = session.put_file(path, bytes, condition).await?.map_err(Problem::file)?;
    let etag = format!("\"{etag}\"");
    Ok(([(header::ETAG, etag.clone())], Json(Written { etag })).into_response())
}

/// Deletes a file. It takes `If-Match`.
#[utoipa::path(delete, path = "/sessions/{id}/files/content", tag = "files", params(SessionId, FilePath, Conditions),
    responses((status = 204, description = "It is gone.")))]
async fn delete_file(
    session: Owned,
    Query(FilePath { path }): Query<FilePath>,
    headers: HeaderMap,
) -> Result<StatusCode, Problem> {
    let condition = condition(&headers)?;
    session.remove_file(path, condition).await?.map_err(Problem::file)?;
    Ok(StatusCode::NO_CONTENT)
}

/// A proxy that compresses marks a tag as weak. It still names the same bytes.
fn etags(headers: &HeaderMap, name: header::HeaderName) -> Option<Vec<String>> {
    let tags = headers.get_all(&name).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    headers.contains_key(&name).then(|| tags.map(|tag| tag.trim().trim_start_matches("W/").to_owned()).collect())
}

fn condition(headers: &HeaderMap) -> Result<Condition, Problem> {
    match (etags(headers, header::IF_MATCH), etags(headers, header::IF_NONE_MATCH)) {
        (None, None) => Ok(Condition::Any),
        (Some(tags), None) if tags == ["*"] => Ok(Condition::Exists),
        (Some(tags), None) => Ok(Condition::Matches(tags)),
        (None, Some(tags)) if tags == ["*"] => Ok(Condition::Absent),
        (_, Some(_)) => Err(Problem::invalid("If-None-Match", "a write takes only `*` here, and no If-Match with it")),
    }
}

/// Downloads the whole workspace as a tar, `.git` and ignored files included.
#[utoipa::path(get, path = "/sessions/{id}/workspace", tag = "files", params(SessionId),
    responses((status = 200, description = "The tar.", content_type = "application/x-tar")))]
async fn download_workspace(session: Owned, State(app): State<App>) -> Result<Response, Problem> {
    if session.caller.read_only && session.has_secrets()? {
        return Err(Problem::forbidden(
            "A tar cannot be masked, so a read-only token gets none from a session with secrets.",
        ));
    }
    let permit = app.limits.begin_transfer(&session.caller)?;
    let export = session.export().await?;
    let tar = transfer::download(permit, move |out| export.write_to(out).map_err(Problem::archive)).await?;
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], tar).into_response())
}

/// Unpacks a tar, gzipped or not, over the workspace, between turns.
#[utoipa::path(put, path = "/sessions/{id}/workspace", tag = "files", params(SessionId), request_body(content_type = "application/x-tar"),
    responses((status = 200, description = "What was unpacked.", body = Imported)))]
async fn upload_workspace(session: Owned, State(app): State<App>, body: Body) -> Reply<Imported> {
    let permit = app.limits.begin_transfer(&session.caller)?;
    let staged = permit.stream.during(session.stage(transfer::upload(permit.clone(), body))).await?;
    session.import(staged.map_err(Problem::archive)?).await?.map(Json).map_err(Problem::archive)
}
