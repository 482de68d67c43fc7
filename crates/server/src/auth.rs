//! Who is calling. A handler gets at a tenant, a session or the admin routes only by naming one of these extractors.

use std::{borrow::Cow, ops::Deref};

use axum::{
    extract::{FromRequestParts, MatchedPath},
    http::{HeaderMap, Method, Uri, header, request::Parts},
};
use candor_agent::{Credential, KEY_PREFIX, READ_ONLY_PREFIX, Refusal, SessionHandle, Tenant, digest};
use candor_protocol::Timestamp;

use crate::{
    App,
    exchange::Exchange,
    extract::{header_lists, path_parameters},
    problem::Problem,
};

/// Carries a session token, for `EventSource` and `<img>`, which cannot send headers. A key is never accepted there.
pub const TOKEN_PARAMETER: &str = "token";

/// The WebSockets that a read-only token may open, since their handlers heed [`Caller::read_only`].
const WATCHABLE_SOCKETS: [&str; 1] = ["/sessions/{id}/tasks/{task_id}/attach"];

/// A tenant, by its key or by a token for one of its sessions.
#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub key_id: Option<String>,
    pub expires_at: Option<Timestamp>,
    /// For a token: the one session that it opens.
    pub only_session: Option<String>,
    /// For a token that can only look. It gets to a handler only by a `GET` or `HEAD` that opens no WebSocket, or
    /// one of the [`WATCHABLE_SOCKETS`].
    pub read_only: bool,
    pub exchange: Exchange,
}

/// A tenant, by its key.
pub struct KeyHolder(pub Caller);

/// The session in the path, known to be the caller's.
pub struct Owned {
    pub session: SessionHandle,
    pub caller: Caller,
}

/// An admin key's holder. It manages tenants, and cannot read their sessions.
pub struct Admin;

/// An admin, or the person whose server this is.
pub struct Operator;

enum Identity {
    Caller(Caller),
    Admin,
}

impl Caller {
    fn owner(exchange: Exchange) -> Self {
        Self { tenant: Tenant::local(), key_id: None, expires_at: None, only_session: None, read_only: false, exchange }
    }

    /// Waits for room to build a reply that may be large. Do not wait for a turn or a client after this.
    pub async fn reserve_reply(&self) -> Result<(), Refusal> {
        self.exchange.reserve_reply().await
    }

    pub fn needs_key(&self) -> Result<(), Problem> {
        match self.only_session {
            Some(_) => Err(Problem::forbidden("A session token cannot do this. Use a key.")),
            None => Ok(()),
        }
    }

    /// Another tenant's session, or one that the token is not for, does not exist.
    pub async fn session(&self, app: &App, id: &str) -> Result<SessionHandle, Problem> {
        self.may_open(app.manager.session(&self.tenant, id).await?)
    }

    pub fn may_open(&self, session: SessionHandle) -> Result<SessionHandle, Problem> {
        let is_allowed = self.only_session.as_ref().is_none_or(|only| *only == session.row().id);
        if is_allowed { Ok(session) } else { Err(Refusal::not_found("session").into()) }
    }
}

fn secret_in_header(headers: &HeaderMap) -> Option<&str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key.trim()).or(text("x-api-key"))
}

/// The key or token that a request presents, valid or not. The header wins over the query.
pub fn presented_secret<'a>(headers: &'a HeaderMap, uri: &'a Uri) -> Option<Cow<'a, str>> {
    let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let in_query = || query.find(|(name, _)| name == TOKEN_PARAMETER).map(|(_, token)| token);
    secret_in_header(headers).map(Cow::Borrowed).or_else(in_query)
}

/// A WebSocket begins as a `GET`, and then carries whatever its client sends.
fn only_looks(parts: &Parts) -> bool {
    let is_watchable = |route: &MatchedPath| WATCHABLE_SOCKETS.contains(&route.as_str());
    let is_socket = header_lists(&parts.headers, "upgrade", "websocket");
    matches!(parts.method, Method::GET | Method::HEAD)
        && (!is_socket || parts.extensions.get().is_some_and(is_watchable))
}

async fn identify(parts: &Parts, app: &App) -> Result<Identity, Problem> {
    let (in_header, exchange) = (secret_in_header(&parts.headers), Exchange::of(&parts.extensions)?);
    let secret = &*presented_secret(&parts.headers, &parts.uri)
        .ok_or_else(|| Problem::unauthorized("Send a key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."))?;

    // Digests are compared, so the time taken says nothing of the key.
    let is_owners = |key: &String| digest(key.as_bytes()) == digest(secret.as_bytes());
    if in_header.is_some() && app.access.owner_key.as_ref().is_some_and(is_owners) {
        return Ok(Identity::Caller(Caller::owner(exchange)));
    }
    let found = app.manager.authenticate(secret).await?;
    let found = found.filter(|found| in_header.is_some() || found.only_session.is_some());
    let Credential { tenant, key_id, expires_at, only_session } = found.ok_or_else(|| {
        Problem::unauthorized("This key or token is unknown, expired or revoked. A key cannot go in the URL.")
    })?;
    let Some(tenant) = tenant else { return Ok(Identity::Admin) };
    let read_only = secret.starts_with(READ_ONLY_PREFIX);
    Ok(Identity::Caller(Caller { tenant, key_id, expires_at, only_session, read_only, exchange }))
}

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        // With auth off too, so that a page which was given such a token behaves as it will with auth on.
        let has_read_only_token =
            || presented_secret(&parts.headers, &parts.uri).is_some_and(|secret| secret.starts_with(READ_ONLY_PREFIX));
        let identity = if app.access.required || has_read_only_token() {
            identify(parts, app).await?
        } else if secret_in_header(&parts.headers).is_some_and(|secret| secret.starts_with(KEY_PREFIX)) {
            // Whoever sends a key believes that it is checked.
            let detail = "Auth is off here, so no key is taken. The operator must set `auth.required = true`.";
            return Err(Problem::unauthorized(detail));
        } else {
            Identity::Caller(Self::owner(Exchange::of(&parts.extensions)?))
        };
        let Identity::Caller(caller) = identity else {
            return Err(Problem::forbidden("An admin key only manages tenants. Use a tenant's key."));
        };
        caller.exchange.attribute_to(&caller.tenant)?;
        app.limits.count_request(&caller.tenant)?;
        if caller.read_only && !only_looks(parts) {
            return Err(Problem::forbidden("This token is read-only. Use one that is not, or a key."));
        }
        Ok(caller)
    }
}

impl FromRequestParts<App> for KeyHolder {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.needs_key().map(|()| Self(caller))
    }
}

impl FromRequestParts<App> for Owned {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let parameters = path_parameters(parts).await?;
        let (_, id) = parameters.iter().next().ok_or_else(Problem::no_route)?;
        let found = caller.session(app, id).await;
        // To a DELETE, 404 says that nothing is left.
        if found.is_err() && parts.method == Method::DELETE && caller.only_session.is_none() {
            app.manager.finish_erasure(&caller.tenant, id).await?;
        }
        Ok(Self { session: found?, caller })
    }
}

impl Deref for Owned {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.session
    }
}

impl FromRequestParts<App> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        match identify(parts, app).await? {
            Identity::Admin => Ok(Self),
            Identity::Caller(_) => {
                Err(Problem::forbidden("This needs an admin key: see `candor keys create --admin`."))
            }
        }
    }
}

impl FromRequestParts<App> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        if !app.access.required {
            return Ok(Self);
        }
        match identify(parts, app).await? {
            Identity::Admin => Ok(Self),
            Identity::Caller(caller) if caller.tenant.policy().is_none() => caller.needs_key().map(|()| Self),
            Identity::Caller(_) => Err(Problem::forbidden("Only the operator may read this.")),
        }
    }
}
