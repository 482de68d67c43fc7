//! The routes, a file per topic. Each handler's attribute is its entry in `openapi.yaml`.

mod admin;
mod answers;
mod events;
mod files;
mod health;
mod history;
mod listing;
mod models;
mod previews;
mod prompts;
mod sessions;
mod tasks;
mod tenant;
mod terminals;
mod turns;

use axum::Json;
use utoipa::IntoParams;

use crate::{adapters, problem::Problem, route::Route};

type Reply<T> = Result<Json<T>, Problem>;

/// Describes the `{id}` that [`Owned`](crate::auth::Owned) reads.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it exists only to be described")]
struct SessionId {
    /// The session.
    id: String,
}

pub fn all() -> Vec<Route> {
    let topics = [
        health::routes,
        sessions::routes,
        listing::routes,
        prompts::routes,
        events::routes,
        answers::routes,
        turns::routes,
        tasks::routes,
        terminals::routes,
        previews::routes,
        history::routes,
        files::routes,
        models::routes,
        tenant::routes,
        admin::routes,
        adapters::routes,
    ];
    topics.into_iter().flat_map(|topic| topic()).collect()
}
