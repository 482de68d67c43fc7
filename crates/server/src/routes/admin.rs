//! Tenants and their keys, for the holder of an admin key.

use std::str::FromStr;

use axum::{Json, extract::State, http::StatusCode};
use candor_agent::{BadName, Page, Refusal, ReplyAbout, TenantId};
use candor_protocol::{Key, KeyRequest, TenantAccount, TenantPolicy};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Reply,
    tenant::{UsageQuery, UsageReport, usage_report},
};
use crate::{
    App,
    auth::Admin,
    body::Body,
    extract::{Last, Paging, Query},
    idempotency::{IdempotencyKey, Sealed},
    problem::Problem,
    route::{Route, routes},
};

pub fn routes() -> Vec<Route> {
    routes![list_tenants, get_tenant, put_tenant, erase_tenant, get_tenant_usage, create_key, list_keys, revoke_key]
}

/// A name in a path. It can never be the local tenant's.
struct Name(TenantId);

impl FromStr for Name {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        TenantId::parse(name).map(Self)
    }
}

#[derive(Serialize, ToSchema)]
struct TenantList {
    tenants: Vec<TenantAccount>,
    next_cursor: Option<String>,
}

/// Lists tenants, by name.
#[utoipa::path(get, path = "/admin/tenants", tag = "admin", params(Paging), responses((status = 200, description = "A page.", body = TenantList)))]
async fn list_tenants(_: Admin, State(app): State<App>, Query(paging): Query<Paging>) -> Reply<TenantList> {
    let Page { items: tenants, next_cursor } = app.manager.accounts().tenants(paging.cursor(), paging.limit()?).await?;
    Ok(Json(TenantList { tenants, next_cursor }))
}

/// Reads a tenant.
#[utoipa::path(get, path = "/admin/tenants/{tenant}", tag = "admin", params(("tenant" = String, Path)),
    responses((status = 200, description = "The tenant.", body = TenantAccount)))]
async fn get_tenant(_: Admin, State(app): State<App>, Last(name): Last<String>) -> Reply<TenantAccount> {
    Ok(Json(app.manager.accounts().tenant(&name).await?))
}

/// Makes a tenant, or replaces its policy.
#[utoipa::path(put, path = "/admin/tenants/{tenant}", tag = "admin", params(("tenant" = String, Path)), request_body = Option<TenantPolicy>,
    responses((status = 200, description = "The tenant.", body = TenantAccount)))]
async fn put_tenant(
    _: Admin,
    State(app): State<App>,
    Last(name): Last<String>,
    Body(policy): Body<TenantPolicy>,
) -> Reply<TenantAccount> {
    candor_agent::check_runners(&policy, app.manager.settings().runners.names())?;
    let servers: Vec<_> = app.manager.settings().mcp.keys().collect();
    Ok(Json(
        app.manager
            .accounts()
            .put_tenant_with_webhooks(&name, &policy, app.manager.providers(), &servers, app.manager.vault())
            .await?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Erasure {
    /// Erase its usage ledger too.
    #[serde(default)]
    usage: bool,
}

/// Erases a tenant, with its keys, sessions and managed workspaces.
#[utoipa::path(delete, path = "/admin/tenants/{tenant}", tag = "admin", params(("tenant" = String, Path), Erasure),
    responses((status = 204, description = "It is gone.")))]
async fn erase_tenant(
    _: Admin,
    State(app): State<App>,
    Last(Name(id)): Last<Name>,
    Query(erasure): Query<Erasure>,
) -> Result<StatusCode, Problem> {
    let was_there = app.manager.erase_tenant(id, erasure.usage).await?;
    if was_there { Ok(StatusCode::NO_CONTENT) } else { Err(Refusal::not_found("tenant").into()) }
}

/// Reads a tenant's usage ledger.
#[utoipa::path(get, path = "/admin/tenants/{tenant}/usage", tag = "admin", params(("tenant" = String, Path), UsageQuery),
    responses((status = 200, description = "A page.", body = UsageReport)))]
async fn get_tenant_usage(
    _: Admin,
    State(app): State<App>,
    Last(Name(id)): Last<Name>,
    Query(query): Query<UsageQuery>,
) -> Reply<UsageReport> {
    usage_report(&app, &id, query).await
}

#[derive(Serialize, ToSchema)]
struct NewKey {
    #[serde(flatten)]
    about: Key,
    /// Shown this once.
    key: String,
}

/// Makes a key, and its tenant if that is new.
#[utoipa::path(post, path = "/admin/keys", tag = "admin", params(IdempotencyKey), request_body = KeyRequest,
    responses((status = 200, description = "The key.", body = NewKey)))]
async fn create_key(_: Admin, State(app): State<App>, Sealed(request, once): Sealed<KeyRequest>) -> Reply<Value> {
    // A wrong name is refused as the key is made.
    let tenant = request.tenant.as_deref().and_then(|name| TenantId::parse(name).ok());
    let make = async move {
        let (about, key) = app.manager.accounts().create_key(request).await?;
        Ok(Json(NewKey { about, key }))
    };
    once.reply(tenant.map_or(ReplyAbout::Server, ReplyAbout::Tenant), make).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct KeysQuery {
    /// Only this tenant's.
    tenant: Option<String>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct KeyList {
    keys: Vec<Key>,
    next_cursor: Option<String>,
}

/// Lists keys, oldest first.
#[utoipa::path(get, path = "/admin/keys", tag = "admin", params(KeysQuery), responses((status = 200, description = "A page.", body = KeyList)))]
async fn list_keys(_: Admin, State(app): State<App>, Query(query): Query<KeysQuery>) -> Reply<KeyList> {
    let paging = Paging::new(query.limit, query.cursor);
    let Page { items: keys, next_cursor } =
        app.manager.accounts().keys(query.tenant.as_deref(), paging.cursor(), paging.limit()?).await?;
    Ok(Json(KeyList { keys, next_cursor }))
}

/// Revokes a key and its tokens, and closes their open streams on every node.
#[utoipa::path(delete, path = "/admin/keys/{key_id}", tag = "admin", params(("key_id" = String, Path)),
    responses((status = 200, description = "The key.", body = Key)))]
async fn revoke_key(_: Admin, State(app): State<App>, Last(id): Last<String>) -> Reply<Key> {
    Ok(Json(app.manager.accounts().revoke_key(&id).await?))
}
