//! Listing and finding sessions.

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use candor_protocol::{Session, SessionFilter, SessionOrder};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use crate::{
    App,
    auth::KeyHolder,
    extract::{Paging, parse_query},
    problem::Problem,
    route::{Route, routes},
};

const METADATA_PREFIX: &str = "metadata.";

pub fn routes() -> Vec<Route> {
    routes![list_sessions]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SessionQuery {
    /// Text that the title holds, in any letter case. At most 256 bytes.
    q: Option<String>,
    /// `created` by default.
    #[param(inline)]
    order: Option<SessionOrder>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// A [`SessionQuery`] together with the parameters `metadata.KEY`, whose names no struct can list.
struct Selection(SessionFilter, Paging);

impl<S: Send + Sync> FromRequestParts<S> for Selection {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let SessionQuery { q, order, limit, cursor } = parse_query(parts, |name| !name.starts_with(METADATA_PREFIX))?;
        let all: Vec<(String, String)> = parse_query(parts, |_| true)?;
        let of_metadata = |(name, value): (String, _)| Some((name.strip_prefix(METADATA_PREFIX)?.to_owned(), value));
        let metadata = all.into_iter().filter_map(of_metadata).collect();
        Ok(Self(SessionFilter { q, metadata, order: order.unwrap_or_default() }, Paging::new(limit, cursor)))
    }
}

#[derive(Serialize, ToSchema)]
struct SessionList {
    sessions: Vec<Session>,
    next_cursor: Option<String>,
}

/// Lists your sessions, newest first.
///
/// Up to 8 parameters `metadata.KEY=VALUE` keep the sessions whose metadata has them all, as a string, a number or a boolean.
#[utoipa::path(get, path = "/sessions", tag = "sessions", params(SessionQuery), responses((status = 200, description = "A page.", body = SessionList)))]
async fn list_sessions(
    KeyHolder(caller): KeyHolder,
    State(app): State<App>,
    Selection(filter, paging): Selection,
) -> Reply<SessionList> {
    caller.reserve_reply().await?;
    let page = app.manager.find_sessions(&caller.tenant, filter, paging.cursor(), paging.limit()?).await?;
    Ok(Json(SessionList { sessions: page.items, next_cursor: page.next_cursor }))
}
