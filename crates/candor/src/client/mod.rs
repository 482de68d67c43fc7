//! Talks to a Candor server over HTTP, and rides out short outages.

mod events;
mod routes;
mod trouble;

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result};
pub use events::Frame;
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
pub use routes::{ListedModel, Start};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use trouble::Outage;
pub use trouble::Trouble;

const PATIENCE: Duration = Duration::from_secs(60);
const RESTART_PATIENCE: Duration = Duration::from_secs(300);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Three times the longest gap between a stream's keep-alives.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(45);
/// How long an attempt that is under way may take once the user has asked to stop. Its reply tells what to cancel.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// For one reply, or one event.
const MAX_MESSAGE_BYTES: usize = 128 << 20;
const PAGE: &str = "25";

pub struct Client {
    http: reqwest::Client,
    base: Url,
    /// How long an outage may last, if the user has said.
    chosen_patience: Option<Duration>,
    /// Whether the turn that is followed would go on after a restart.
    awaits_restarts: AtomicBool,
    /// Until the server has answered once, a fault is more likely a wrong URL than an outage, and is not waited out.
    has_answered: AtomicBool,
}

impl Client {
    pub fn new(base: Url, key: Option<&str>, chosen_patience: Option<Duration>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let bearer = HeaderValue::from_str(&format!("Bearer {key}"));
            let mut bearer = bearer.context("CANDOR_API_KEY holds a character that no key has")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        candor_models::install_tls();
        let builder = reqwest::Client::builder()
            .user_agent(concat!("candor/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            // A redirect would carry the prompt to a host that nobody named.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(SILENCE_TIMEOUT);
        let builder = if is_loopback(&base) { builder.no_proxy() } else { builder };
        let builder = if base.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let http = builder.build().context("cannot set up TLS. Install the system's CA certificates")?;
        Ok(Self {
            http,
            base,
            chosen_patience,
            awaits_restarts: AtomicBool::new(false),
            has_answered: AtomicBool::new(false),
        })
    }

    /// Waits out longer outages from now on, since the turn will go on once the server is back.
    pub fn await_restarts(&self) {
        self.awaits_restarts.store(true, Relaxed);
    }

    fn outage(&self) -> Outage {
        let usual = if self.awaits_restarts.load(Relaxed) { RESTART_PATIENCE } else { PATIENCE };
        Outage::new(self.chosen_patience.unwrap_or(usual))
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.http.request(method, url)
    }

    /// A request that the server carries out once, however often it is sent.
    pub fn once(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::POST, path).header("Idempotency-Key", uuid::Uuid::new_v4().to_string())
    }

    /// Sends `request` until it is answered or patience runs out, so it must be one that is safe to repeat.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Trouble> {
        self.send_unless(request, &CancellationToken::new()).await
    }

    /// As [`Self::send`], but it makes no further attempt once `stop` is cancelled.
    async fn send_unless<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        stop: &CancellationToken,
    ) -> Result<T, Trouble> {
        let (mut outage, mut may_have_acted) = (self.outage(), false);
        while !stop.is_cancelled() {
            let attempt = request.try_clone().ok_or_else(|| Trouble::unreadable("the request cannot be built"))?;
            let reply = tokio::select! {
                reply = async { read_json(self.attempt(attempt).await?).await } => reply,
                () = async { stop.cancelled().await; sleep(STOP_GRACE).await } => return Err(Trouble::stopped(true)),
            };
            let mut trouble = match reply {
                Ok(reply) => return Ok(reply),
                Err(trouble) => trouble,
            };
            may_have_acted |= trouble.may_have_acted;
            trouble.may_have_acted = may_have_acted;
            if !self.has_answered.load(Relaxed) {
                return Err(trouble);
            }
            stop.run_until_cancelled(outage.wait(trouble)).await.transpose()?;
        }
        Err(Trouble::stopped(may_have_acted))
    }

    /// Gives `each` every item of the list that the last segment of `path` names.
    pub async fn each(&self, path: &[&str], mut each: impl FnMut(Value) -> Result<()>) -> Result<()> {
        let mut cursor = None;
        loop {
            let request =
                self.request(Method::GET, path).query(&[("limit", Some(PAGE)), ("cursor", cursor.as_deref())]);
            let mut page: serde_json::Map<String, Value> = self.send(request).await?;
            let Some(Value::Array(items)) = path.last().and_then(|name| page.remove(*name)) else {
                return Err(Trouble::unreadable("it has no list").into());
            };
            items.into_iter().try_for_each(&mut each)?;
            match page.remove("next_cursor") {
                Some(Value::String(next)) if cursor.as_ref() != Some(&next) => cursor = Some(next),
                _ => return Ok(()),
            }
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Response, Trouble> {
        let response = request.send().await.map_err(|error| Trouble::in_transit(&self.base, &error))?;
        self.has_answered.store(true, Relaxed);
        if response.status().is_success() { Ok(response) } else { Err(Trouble::refusal(response).await) }
    }
}

async fn read_json<T: DeserializeOwned>(mut response: Response) -> Result<T, Trouble> {
    let mut body = Vec::new();
    while read_more(&mut response, &mut body).await? {}
    serde_json::from_slice(&body).map_err(Trouble::unreadable)
}

/// False at the end of the body.
async fn read_more(response: &mut Response, buffer: &mut Vec<u8>) -> Result<bool, Trouble> {
    let Some(chunk) = response.chunk().await.map_err(|error| Trouble::broken(&error))? else { return Ok(false) };
    if buffer.len() + chunk.len() > MAX_MESSAGE_BYTES {
        return Err(Trouble::unreadable(format_args!("it is over {MAX_MESSAGE_BYTES} bytes")));
    }
    buffer.extend_from_slice(&chunk);
    Ok(true)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
