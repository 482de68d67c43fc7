//! Bodies that may come with an `Idempotency-Key`. They can hold secrets, so only digests are passed on.

use axum::{
    Json,
    extract::{FromRequest, MatchedPath, Request},
    http::HeaderMap,
};
use candor_agent::{Idempotency, ReplyAbout, SessionManager, digest};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use utoipa::IntoParams;

use crate::{
    App,
    auth::{Caller, presented_secret},
    body::Fields,
    exchange::Exchange,
    problem::Problem,
};

const MAX_KEY_BYTES: usize = 255;

/// Describes the header that [`Keyed`], [`PerCaller`] and [`Sealed`] read.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it exists only to be described")]
pub struct IdempotencyKey {
    /// A repeat gets the first request's result, also while it runs and after a restart.
    #[param(rename = "Idempotency-Key", nullable = false)]
    idempotency_key: Option<String>,
}

/// A JSON body of the shape `T`, with its key if it has one. A key counts for one route.
pub struct Keyed<T>(pub T, pub Option<Idempotency>);

/// As [`Keyed`], for a route whose reply holds a secret. The key has the caller's own key or token in it, so that no other
/// caller can repeat the request, and it must never be stored.
pub struct PerCaller<T>(pub T, pub Option<Idempotency>);

/// As [`PerCaller`], for a secret that cannot be worked out again, so that the reply must be kept.
pub struct Sealed<T>(pub T, pub Once);

/// Makes a reply once for each `Idempotency-Key`, and keeps it encrypted under the caller's own key or token.
pub struct Once {
    manager: SessionManager,
    sent: Option<Idempotency>,
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<App> for Keyed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let (exchange, path) = (Exchange::of(request.extensions())?, request.uri().path().to_owned());
        let route = request.extensions().get::<MatchedPath>().map_or(&*path, MatchedPath::as_str);
        let key = idempotency_key(request.headers()).map(|key| key.map(|key| format!("{route} {key}")));
        let (body, key) = (Fields::from_request(request, app).await?, key?);
        let parse = move || {
            // Salted with a key that is not stored, so a random key stops anyone testing guesses at the body.
            let sent = key.map(|key| Idempotency {
                digest: digest(format!("{key}\n{path} {}", body.digest()).as_bytes()),
                key: digest(key.as_bytes()),
            });
            Ok(Self(body.parse()?, sent))
        };
        exchange.work_on_body(parse).await?
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<App> for PerCaller<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let credential = presented_secret(request.headers(), request.uri()).unwrap_or_default().into_owned();
        let Keyed(body, sent) = Keyed::from_request(request, app).await?;
        Ok(Self(body, sent.map(|sent| Idempotency { key: format!("{} {credential}", sent.key), ..sent })))
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<App> for Sealed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self, Problem> {
        let PerCaller(body, sent) = PerCaller::from_request(request, app).await?;
        Ok(Self(body, Once { manager: app.manager.clone(), sent }))
    }
}

impl Once {
    /// The reply that `make` gives, or gave to the first request with this key.
    pub async fn reply<T: Serialize>(
        self,
        about: ReplyAbout,
        make: impl Future<Output = Result<Json<T>, Problem>> + Send + 'static,
    ) -> Result<Json<Value>, Problem> {
        let make = async { make.await.map(|Json(reply)| json!(reply)) };
        match self.sent {
            Some(sent) => self.manager.reply_once(about, sent, make).await.map(Json),
            None => make.await.map(Json),
        }
    }
}

/// As [`Keyed`], for making a session, prompting and resuming. The first release stored their keys and digests in this
/// form, and a repeat must still match those.
pub async fn parse_with_key<T: DeserializeOwned + Send + 'static>(
    caller: &Caller,
    headers: &HeaderMap,
    route: &str,
    body: Fields,
) -> Result<(T, Option<Idempotency>), Problem> {
    let key = idempotency_key(headers)?.map(|key| format!("{route} {key}"));
    let parse = move || {
        let idempotency = key.map(|key| Idempotency { key, digest: body.digest() });
        Ok((body.parse()?, idempotency))
    };
    caller.exchange.work_on_body(parse).await?
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Problem> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let key = value.to_str().ok().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    let wrong = || Problem::invalid("Idempotency-Key", format!("expected 1 to {MAX_KEY_BYTES} ASCII characters"));
    key.map(Some).ok_or_else(wrong)
}
