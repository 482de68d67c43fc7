//! A tenant's own account: what it has used, and its provider keys.

use axum::{Json, extract::State, http::StatusCode};
use candor_agent::{TenantId, UsageFilter, UsageRow};
use candor_protocol::{AgentId, Timestamp, TurnId, Usage};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Reply;
use crate::{
    App,
    auth::KeyHolder,
    body::Body,
    extract::{Last, Paging, Query},
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![get_usage, list_provider_keys, put_provider_key, delete_provider_key]
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// Inclusive, in UTC.
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<Timestamp>,
    /// Exclusive, in UTC.
    #[param(value_type = Option<String>, format = DateTime)]
    to: Option<Timestamp>,
    session_id: Option<String>,
    model: Option<String>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct UsageReport {
    /// One for each request to a provider, oldest first.
    attempts: Vec<Attempt>,
    /// Of all pages.
    total: Usage,
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Attempt {
    timestamp: Timestamp,
    session_id: String,
    /// Null for a compaction that a client asked for.
    turn_id: Option<TurnId>,
    agent_id: AgentId,
    model: String,
    /// `step` or `summary`.
    purpose: String,
    succeeded: bool,
    usage: Usage,
    /// The server's guess at tokens that the provider did not report. Limits count them; `total` does not.
    unreported_tokens: u64,
}

/// Reads your usage ledger. It holds no payload, and outlives the sessions.
#[utoipa::path(get, path = "/usage", tag = "tenant", params(UsageQuery), responses((status = 200, description = "A page.", body = UsageReport)))]
async fn get_usage(
    KeyHolder(caller): KeyHolder,
    State(app): State<App>,
    Query(query): Query<UsageQuery>,
) -> Reply<UsageReport> {
    usage_report(&app, caller.tenant.id(), query).await
}

pub async fn usage_report(app: &App, tenant: &TenantId, query: UsageQuery) -> Reply<UsageReport> {
    let UsageQuery { from, to, session_id, model, limit, cursor } = query;
    let (filter, paging) = (UsageFilter { from, to, session_id, model }, Paging::new(limit, cursor));
    let (page, total) = app.manager.usage(tenant, &filter, paging.cursor(), paging.limit()?).await?;
    let attempt = |UsageRow {
                       session_id,
                       turn_id,
                       agent_id,
                       model,
                       purpose,
                       succeeded,
                       usage,
                       unreported_tokens,
                       at,
                       ..
                   }| {
        let turn_id = Some(turn_id).filter(|turn| *turn != TurnId::default());
        Attempt { timestamp: at, session_id, turn_id, agent_id, model, purpose, succeeded, usage, unreported_tokens }
    };
    Ok(Json(UsageReport {
        attempts: page.items.into_iter().map(attempt).collect(),
        total,
        next_cursor: page.next_cursor,
    }))
}

#[derive(Serialize, ToSchema)]
struct ProviderKeyList {
    provider_keys: Vec<StoredProviderKey>,
}

#[derive(Serialize, ToSchema)]
struct StoredProviderKey {
    provider: String,
    updated_at: Timestamp,
}

/// Lists the providers that you have stored a key for. The keys cannot be read back.
#[utoipa::path(get, path = "/provider-keys", tag = "tenant", responses((status = 200, description = "All of them.", body = ProviderKeyList)))]
async fn list_provider_keys(KeyHolder(caller): KeyHolder, State(app): State<App>) -> Reply<ProviderKeyList> {
    let stored = app.manager.provider_keys(&caller.tenant).await?;
    let provider_keys =
        stored.into_iter().map(|(provider, updated_at)| StoredProviderKey { provider, updated_at }).collect();
    Ok(Json(ProviderKeyList { provider_keys }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProviderKey {
    api_key: String,
}

/// Stores your own key for a provider, encrypted. While you have any, the operator's keys are never used for you.
#[utoipa::path(put, path = "/provider-keys/{provider}", tag = "tenant", params(("provider" = String, Path)), request_body = ProviderKey,
    responses((status = 204, description = "It is stored.")))]
async fn put_provider_key(
    KeyHolder(caller): KeyHolder,
    State(app): State<App>,
    Last(provider): Last<String>,
    Body(ProviderKey { api_key }): Body<ProviderKey>,
) -> Result<StatusCode, Problem> {
    app.manager.set_provider_key(&caller.tenant, &provider, api_key.trim()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Forgets your key for a provider.
#[utoipa::path(delete, path = "/provider-keys/{provider}", tag = "tenant", params(("provider" = String, Path)),
    responses((status = 204, description = "It is gone.")))]
async fn delete_provider_key(
    KeyHolder(caller): KeyHolder,
    State(app): State<App>,
    Last(provider): Last<String>,
) -> Result<StatusCode, Problem> {
    app.manager.delete_provider_key(&caller.tenant, &provider).await?;
    Ok(StatusCode::NO_CONTENT)
}
