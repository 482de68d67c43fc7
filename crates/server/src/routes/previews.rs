//! Links to the servers that a session's commands run. `previews/` serves them.

use axum::{Json, extract::State, http::HeaderMap};
use candor_protocol::{Preview, PreviewRequest};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Reply, SessionId};
use crate::{
    App,
    auth::Owned,
    extract::{Last, Paging, Query},
    idempotency::PerCaller,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![create_preview, list_previews, delete_preview]
}

#[derive(Serialize, ToSchema)]
struct PreviewLink {
    #[serde(flatten)]
    preview: Preview,
    /// Whoever has it can use the port.
    url: String,
}

/// Makes a link that serves one of the session's ports, HTTP and WebSocket, at the root of an origin of its own.
#[utoipa::path(post, path = "/sessions/{id}/previews", tag = "previews", request_body = PreviewRequest,
    params(SessionId, ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat gets the first request's link, while that works.")),
    responses((status = 200, description = "The link. Its URL is shown this once.", body = PreviewLink)))]
async fn create_preview(
    session: Owned,
    State(app): State<App>,
    headers: HeaderMap,
    PerCaller(request, idempotency): PerCaller<PreviewRequest>,
) -> Reply<PreviewLink> {
    let caller = &session.caller;
    let (preview, label) =
        session.create_preview(request, idempotency, caller.key_id.clone(), caller.expires_at).await?;
    Ok(Json(PreviewLink { preview, url: app.previews.domain.url(&label, &headers) }))
}

#[derive(Serialize, ToSchema)]
struct PreviewList {
    previews: Vec<Preview>,
    next_cursor: Option<String>,
}

/// Lists a session's links that still work, oldest first. Their URLs are not stored.
#[utoipa::path(get, path = "/sessions/{id}/previews", tag = "previews", params(SessionId, Paging),
    responses((status = 200, description = "A page.", body = PreviewList)))]
async fn list_previews(session: Owned, Query(paging): Query<Paging>) -> Reply<PreviewList> {
    let page = session.previews(paging.cursor(), paging.limit()?).await?;
    Ok(Json(PreviewList { previews: page.items, next_cursor: page.next_cursor }))
}

/// Ends a link, and cuts its open connections.
#[utoipa::path(delete, path = "/sessions/{id}/previews/{preview_id}", tag = "previews", params(SessionId, ("preview_id" = String, Path)),
    responses((status = 200, description = "The link that has ended.", body = Preview)))]
async fn delete_preview(session: Owned, Last(id): Last<String>) -> Reply<Preview> {
    Ok(Json(session.delete_preview(&id).await?))
}
