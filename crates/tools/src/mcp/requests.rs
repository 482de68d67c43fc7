//! The HTTP requests of the streamable transport.
//!
//! rmcp has its own, but they lose the status of most refusals, and that is what tells a refused call from a lost one.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use candor_models::{FaultKind, LazyClient, Rejection, Transient};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use serde::Deserialize;
use sse_stream::{Sse, SseStream};

use super::allowance::ValueCounter;
use super::{MAX_MESSAGE_BYTES, Relay};

const SESSION_ID: &str = "mcp-session-id";
const LAST_EVENT_ID: &str = "last-event-id";
const EVENTS: &str = "text/event-stream";
/// The least pause before a stream of events that has ended is picked up again.
pub(super) const RESUME_DELAY: Duration = Duration::from_millis(250);

type Error = StreamableHttpError<Failure>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// Why a request got no answer. Its text holds neither the URL nor anything that the server said.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("no connection could be made; check `url`, any proxy, and that the server runs")]
    Connect,
    #[error("its TLS certificate is not trusted; check `url`, or name your authority's certificate in SSL_CERT_FILE")]
    Certificate,
    #[error("the connection broke")]
    Cut,
    /// A 4xx to a POST. That of a GET is never this: a GET picks up a call that has begun.
    #[error("it refused the request with HTTP {}", .0.status)]
    Refused(Refusal),
    #[error("it answered with HTTP {0}; check `url`")]
    Status(StatusCode),
    #[error("it does not speak streamable HTTP; check `url`")]
    Unreadable,
}

pub(super) struct Refusal {
    pub status: StatusCode,
    /// The JSON-RPC error in the body.
    pub error: Option<Box<ErrorData>>,
}

/// Leaves out what the server said, since rmcp logs its errors.
impl std::fmt::Debug for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.status.fmt(formatter)
    }
}

impl Failure {
    pub fn within(error: &DynamicTransportError) -> Option<&Self> {
        match error.error.downcast_ref::<Error>()? {
            StreamableHttpError::Client(failure) => Some(failure),
            _ => None,
        }
    }
}

fn failed(fault: FaultKind) -> Error {
    Error::Client(match fault {
        FaultKind::Transient(Transient::Connect) => Failure::Connect,
        FaultKind::Rejected(Rejection::Certificate) => Failure::Certificate,
        _ => Failure::Cut,
    })
}

/// Sends each request to one endpoint, once.
#[derive(Clone)]
pub(super) struct Requests {
    pub client: Arc<LazyClient>,
    pub url: Url,
    /// Held so that it outlives the final DELETE, which is sent after the connection is dropped. Otherwise any process
    /// could take the name of its socket, and get that request.
    pub relay: Option<Arc<Relay>>,
}

impl Requests {
    /// Takes each piece of one body, and is false once a relayed server has sent too much.
    fn meter(&self) -> impl FnMut(&[u8]) -> bool + Send + use<> {
        let (relay, mut values) = (self.relay.clone(), ValueCounter::default());
        move |piece| relay.as_ref().is_none_or(|relay| relay.charge(values.surcharge(piece)))
    }

    async fn prepare(
        &self,
        method: Method,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<RequestBuilder, Error> {
        let client = self.client.get(&self.url).await.map_err(failed)?;
        let mut request = client.request(method, self.url.clone()).headers(headers.into_iter().collect());
        if let Some(session) = session {
            request = request.header(SESSION_ID, &*session);
        }
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        Ok(request.header(ACCEPT, "text/event-stream, application/json"))
    }
}

impl StreamableHttpClient for Requests {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let request = self.prepare(Method::POST, session, token, headers).await?.json(&message);
        let response = self.client.send(request).await.map_err(failed)?;
        let status = response.status();
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        if status.is_client_error() {
            let error = error_in(response).await.map(Box::new);
            return Err(Error::Client(Failure::Refused(Refusal { status, error })));
        }
        let JsonRpcMessage::Request(request) = message else {
            let accepted = status.is_success().then_some(StreamableHttpPostResponse::Accepted);
            return accepted.ok_or(Error::Client(Failure::Status(status)));
        };
        let answer = match status {
            StatusCode::ACCEPTED | StatusCode::NO_CONTENT => return Ok(StreamableHttpPostResponse::Accepted),
            _ if !status.is_success() => {
                let error = error_in(response).await.ok_or(Error::Client(Failure::Status(status)))?;
                JsonRpcMessage::error(error, Some(request.id))
            }
            _ if has_events(&response) => {
                return Ok(StreamableHttpPostResponse::Sse(events(response, self.meter()), session));
            }
            _ => serde_json::from_slice(&body(response, self.meter()).await?)
                .map_err(|_| Error::Client(Failure::Unreadable))?,
        };
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, Error> {
        let mut request = self.prepare(Method::GET, session, token, headers).await?;
        if let Some(id) = last_event_id {
            request = request.header(LAST_EVENT_ID, id);
        }
        let response = self.client.send(request).await.map_err(failed)?;
        match response.status() {
            status if status.is_success() && has_events(&response) => Ok(events(response, self.meter())),
            status if status.is_server_error() => Err(Error::Client(Failure::Status(status))),
            // Asking again would not help, which this tells rmcp.
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }

    /// Ends the MCP session. The answer changes nothing.
    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let request = self.prepare(Method::DELETE, Some(session), token, headers).await?;
        self.client.send(request).await.map(drop).map_err(failed)
    }
}

fn has_events(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENTS))
}

async fn body(mut response: Response, mut meter: impl FnMut(&[u8]) -> bool) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|_| Error::Client(Failure::Cut))? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES || !meter(&chunk) {
            return Err(Error::ResponseBodyTooLarge { max_size: MAX_MESSAGE_BYTES });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The JSON-RPC error in a failed reply. Its id is not read, since a server that refuses early sends none.
async fn error_in(mut response: Response) -> Option<ErrorData> {
    #[derive(Deserialize)]
    struct Failed {
        #[serde(rename = "jsonrpc")]
        _version: String,
        error: ErrorData,
    }
    let body = candor_models::start_of_body(&mut response).await;
    serde_json::from_slice(&body).ok().map(|failed: Failed| failed.error)
}

/// The stream fails once too many bytes have come with no event.
fn events(response: Response, mut meter: impl FnMut(&[u8]) -> bool + Send + 'static) -> BoxedSseResponse {
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&pending);
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        match counted.fetch_add(chunk.len(), Relaxed) + chunk.len() {
            ..=MAX_MESSAGE_BYTES if meter(&chunk) => Ok(chunk),
            _ => Err(io::Error::other("an event is over the size limit")),
        }
    });
    let note = move |event: Sse| {
        pending.store(0, Relaxed);
        // rmcp obeys `retry: 0`, and would reconnect in a tight loop.
        Sse { retry: event.retry.map(|pause| pause.max(RESUME_DELAY.as_millis() as u64)), ..event }
    };
    SseStream::from_bytes_stream(bytes).map_ok(note).boxed()
}
