//! One model of one provider, and a single attempt to get its reply.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use candor_protocol::stored::Mends;
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue},
};

use crate::{
    Api, Fault, FaultKind, Rejection, ReplyStream, Request, Transient, anthropic,
    catalogue::Facts,
    chat, classify, http, mend,
    presets::Vendor,
    provider::{KeyNeed, Provider},
    reader::Reader,
    responses, retry,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

/// What a request must stay within. `None` is unknown, until a refusal tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Tokens, input and output together.
    pub context_window: Option<u64>,
    /// The cap that requests carry.
    pub max_output_tokens: Option<u64>,
    /// Images in one request, its history included.
    pub max_images: Option<usize>,
    /// Pixels on an image's longer side.
    pub max_image_side: u32,
    /// The size of a rendered request.
    pub max_request_bytes: usize,
}

/// A model, with the key to use for it. Cheap to clone.
#[derive(Clone)]
pub struct Model {
    pub(crate) provider: Arc<Provider>,
    pub(crate) facts: Facts,
    name: Arc<str>,
    key: Option<Arc<str>>,
    stalls: u32,
    pub(crate) mends: Option<Arc<Mends>>,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name).finish()
    }
}

/// By name and key, which is what providers limit the rate of.
impl Hash for Model {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.name, &self.key).hash(hasher);
    }
}

impl Model {
    pub(crate) fn new(provider: Arc<Provider>, name: &str) -> Self {
        let facts = provider.facts(name, name.split_once('/').map_or(name, |(_, id)| id));
        Self { key: provider.key.clone(), name: name.into(), facts, provider, stalls: 0, mends: None }
    }

    /// `PROVIDER/NAME`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The provider's name.
    pub fn provider(&self) -> &str {
        &self.provider.name
    }

    /// The API that requests are rendered for.
    pub fn api(&self) -> Api {
        self.provider.api
    }

    /// The limits that the settings state, or else the catalogue, or else the preset.
    pub fn limits(&self) -> Limits {
        self.provider.limits(self.facts)
    }

    /// Uses a tenant's own key in place of the operator's. With `None`, no key is sent.
    #[must_use]
    pub fn with_key(self, key: Option<String>) -> Self {
        Self { key: key.as_deref().map(str::trim).filter(|key| !key.is_empty()).map(Arc::from), ..self }
    }

    /// The same model, with a longer idle timeout for each of the `stalls` that it has had.
    #[must_use]
    pub fn after_stalls(&self, stalls: u32) -> Self {
        Self { stalls, ..self.clone() }
    }

    pub(crate) fn idle_timeout(&self) -> Duration {
        retry::idle_timeout_after(self.stalls, self.provider.idle_timeout)
    }

    /// Whether the provider needs a key and there is none.
    pub fn lacks_key(&self) -> bool {
        self.key.is_none() && self.provider.key_need != KeyNeed::Optional
    }

    /// The environment variable from which the operator's key is read.
    pub fn key_variable(&self) -> Option<&str> {
        self.provider.key_variable.as_deref()
    }

    /// The body that [`Self::stream`] sends, which is valid whatever the messages hold.
    pub fn render(&self, request: &Request<'_>) -> Vec<u8> {
        self.mend(match self.api() {
            Api::OpenaiChat => chat::render(self, request),
            Api::OpenaiResponses => responses::render(self, request),
            Api::Anthropic => anthropic::render(self, request),
        })
    }

    /// Makes one attempt, and returns once the provider has accepted it.
    pub async fn stream(&self, request: &Request<'_>) -> Result<ReplyStream, Fault> {
        let response = self.post(self.render(request), Some(request)).await?;
        Ok(ReplyStream::new(self, Reader::new(self, request.tools), response))
    }

    /// Checks that the endpoint answers and takes the key, without spending a token.
    pub async fn probe(&self) -> Result<(), Fault> {
        let answer = tokio::time::timeout(PROBE_TIMEOUT, self.ask_for_nothing()).await;
        answer.unwrap_or(Err(Fault::new(FaultKind::Transient(Transient::Connect))))
    }

    /// The name that the provider knows.
    pub(crate) fn id(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, id)| id)
    }

    pub(crate) fn output_cap(&self, request: &Request) -> Option<u64> {
        // The model's own cap is never sent unasked, but it bounds one that is.
        let highest = self.limits().max_output_tokens.or(request.max_output_tokens.and(self.facts.output));
        [highest, request.max_output_tokens].into_iter().flatten().min().map(|cap| cap.max(1))
    }

    /// Logs a body if the operator asked for that. Some servers quote the key when they refuse it.
    pub(crate) fn log(&self, what: &'static str, body: &[u8]) {
        if self.provider.log_bodies {
            let body = String::from_utf8_lossy(body);
            let body = self.key.as_deref().map_or_else(|| body.to_string(), |key| body.replace(key, "[key]"));
            tracing::info!(model = self.name(), body, "provider {what}");
        }
    }

    async fn ask_for_nothing(&self) -> Result<(), Fault> {
        // OpenRouter shows its models to anybody.
        let path = if self.provider.vendor == Vendor::Openrouter { "/key" } else { "/models" };
        let listing = self.prepare(Method::GET, self.provider.sibling_url(path)).await?;
        match self.send(listing, None).await {
            Ok(mut response) => match http::start_of_body(&mut response).await.trim_ascii_start().first() {
                Some(b'{' | b'[') => Ok(()),
                _ => Err(classify::in_response(FaultKind::Transient(Transient::Unreadable), &response)),
            },
            // With no list to ask for, an empty request that is refused as such has still passed the key check.
            Err(Fault { status: Some(404 | 405), .. }) => match self.post(b"{}".to_vec(), None).await {
                Ok(_) | Err(Fault { kind: FaultKind::Rejected(Rejection::Invalid), .. }) => Ok(()),
                Err(fault) => Err(fault),
            },
            Err(fault) => Err(fault),
        }
    }

    async fn post(&self, body: Vec<u8>, asked: Option<&Request<'_>>) -> Result<Response, Fault> {
        let request = self.prepare(Method::POST, self.provider.url.clone()).await?;
        self.log("request", &body);
        self.send(request.header(CONTENT_TYPE, HeaderValue::from_static("application/json")).body(body), asked).await
    }

    async fn prepare(&self, method: Method, url: Url) -> Result<RequestBuilder, Fault> {
        let credential = self.credential()?;
        let client = self.provider.client.get(&url).await.map_err(Fault::new)?;
        let mut request = client.request(method, url);
        if let Some((name, value)) = credential {
            request = request.header(name, value);
        }
        if self.api() == Api::Anthropic {
            request = anthropic::with_headers(self, request);
        }
        Ok(request.headers(self.provider.headers.clone()))
    }

    fn credential(&self) -> Result<Option<(HeaderName, HeaderValue)>, Fault> {
        let (name, value) = match self.key.as_deref() {
            None if self.provider.key_need == KeyNeed::Required => return Err(Fault::new(FaultKind::Auth)),
            None => return Ok(None),
            // Servers that imitate Messages know only its first version, which has a header of its own for the key.
            Some(key) if self.api() == Api::Anthropic && self.provider.vendor != Vendor::Anthropic => {
                (HeaderName::from_static("x-api-key"), key.to_owned())
            }
            Some(key) => (AUTHORIZATION, format!("Bearer {key}")),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| Fault::new(FaultKind::Auth))?;
        value.set_sensitive(true);
        Ok(Some((name, value)))
    }

    async fn send(&self, request: RequestBuilder, asked: Option<&Request<'_>>) -> Result<Response, Fault> {
        let mut response = tokio::time::timeout(self.idle_timeout(), self.provider.client.send(request))
            .await
            .map_err(|_| Fault::new(FaultKind::Transient(Transient::Stalled)))?
            .map_err(Fault::new)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let body = http::start_of_body(&mut response).await;
        self.log("refusal", &body);
        let fault = classify::refusal(response.status().as_u16(), response.headers(), &body);
        Err(match asked {
            Some(asked) => mend::explain(self, asked, &body, fault),
            None => fault,
        })
    }
}
