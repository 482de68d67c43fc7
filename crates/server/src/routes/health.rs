//! How the server is, and what it is.

use std::{collections::BTreeMap, sync::LazyLock};

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    App,
    auth::Operator,
    openapi,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![health, readiness, metrics, openapi_json, openapi_yaml]
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// `ok` or `failed`.
    status: &'static str,
    /// How many are stored, as last known.
    sessions: u64,
    version: &'static str,
    /// What has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    detail: Option<String>,
}

/// Whether this node can do its work. It stays 200 while the database is down, since a restart would not help.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses(
    (status = 200, description = "Alive.", body = Health),
    (status = 503, description = "Stuck. Restart it.", body = Health),
))]
async fn health(State(app): State<App>) -> (StatusCode, Json<Health>) {
    let (detail, sessions) = tokio::join!(app.manager.fault(), app.manager.session_count());
    let (code, status) =
        if detail.is_none() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "failed") };
    (code, Json(Health { status, sessions, version: env!("CARGO_PKG_VERSION"), detail }))
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    /// `ready` or `not_ready`.
    status: &'static str,
    /// Each is `ok` or `failed`. `candor doctor` says how to mend one.
    checks: BTreeMap<&'static str, &'static str>,
}

/// Whether this node should be sent requests.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()), responses(
    (status = 200, description = "Ready.", body = Readiness),
    (status = 503, description = "Not ready.", body = Readiness),
))]
async fn readiness(State(app): State<App>) -> (StatusCode, Json<Readiness>) {
    let candor_agent::Readiness { database, data_dir, lease, accepting } = app.manager.readiness().await;
    let passed = [("database", database), ("data_dir", data_dir), ("lease", lease), ("accepting", accepting)];
    let (code, status) = if passed.iter().all(|(_, ok)| *ok) {
        (StatusCode::OK, "ready")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not_ready")
    };
    (code, Json(Readiness { status, checks: passed.map(|(name, ok)| (name, if ok { "ok" } else { "failed" })).into() }))
}

/// This node's metrics, for Prometheus. Tenants cannot read them.
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = 200, description = "The metrics.", body = String)))]
async fn metrics(_: Operator, State(app): State<App>) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4")],
        app.metrics.as_ref().map(|metrics| metrics.render()).unwrap_or_default(),
    )
}

/// This description, as JSON.
#[utoipa::path(get, path = "/openapi.json", tag = "server", security(()), responses((status = 200, description = "OpenAPI 3.1.", body = Object)))]
async fn openapi_json() -> impl IntoResponse {
    static JSON: LazyLock<String> = LazyLock::new(|| openapi().to_json().unwrap_or_default());
    ([(CONTENT_TYPE, "application/json")], JSON.as_str())
}

/// This description, as YAML.
#[utoipa::path(get, path = "/openapi.yaml", tag = "server", security(()), responses(
    (status = 200, description = "OpenAPI 3.1.", content_type = "application/yaml"),
))]
async fn openapi_yaml() -> impl IntoResponse {
    static YAML: LazyLock<String> = LazyLock::new(|| openapi().to_yaml().unwrap_or_default());
    ([(CONTENT_TYPE, "application/yaml")], YAML.as_str())
}
