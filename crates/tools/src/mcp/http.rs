//! The streamable HTTP transport, with everything that could send a call twice turned off.

use std::collections::HashMap;
use std::sync::Arc;

use candor_models::LazyClient;
use reqwest::StatusCode;
use reqwest::header::HeaderName;
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};

use super::requests::{Failure, RESUME_DELAY, Refusal, Requests};
use super::settings::{ServerSettings, header, parse_url, variable};

/// Set by the transport.
const RESERVED_HEADERS: [&str; 3] = ["accept", "mcp-session-id", "last-event-id"];

/// A broken reply stream is picked up by a GET, which does not repeat the call. Few and quick
/// tries, so that a dead server is noticed at once.
const MAX_RESUMES: usize = 2;

pub(super) fn transport(
    url: &str,
    settings: &ServerSettings,
) -> Result<StreamableHttpClientTransport<Requests>, String> {
    let mut headers = HashMap::<HeaderName, _>::new();
    for (name, value) in &settings.headers {
        headers.extend([header(name, value)?]);
    }
    for (name, holder) in &settings.headers_env {
        headers.extend([header(name, variable(holder)?.trim())?]);
    }
    refuse_reserved(headers.keys().map(HeaderName::as_str))?;
    let mut resume = FixedInterval::default();
    (resume.max_times, resume.duration) = (Some(MAX_RESUMES), RESUME_DELAY);

    let mut config =
        StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers).reinit_on_expired_session(false);
    config.retry_config = Arc::new(resume);
    if let Some(holder) = &settings.bearer_token_env {
        config = config.auth_header(variable(holder)?.trim());
    }
    // No pool: a call written to a connection that the server had just closed would be `unknown`.
    let client = match &settings.relay {
        Some(relay) => LazyClient::through(relay.socket()?),
        None => LazyClient::unpooled(),
    };
    let requests = Requests { client: Arc::new(client), url: parse_url(url)?, relay: settings.relay.clone() };
    Ok(StreamableHttpClientTransport::with_client(requests, config))
}

pub(super) fn refuse_reserved<'a>(mut headers: impl Iterator<Item = &'a str>) -> Result<(), String> {
    match headers.find(|name| RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))) {
        Some(name) => Err(format!("the header `{name}` belongs to the protocol; remove it")),
        None => Ok(()),
    }
}

/// Why a handshake failed, in our own words, since the library's would quote the server's reply.
pub(super) fn cause(error: &DynamicTransportError) -> Option<String> {
    Some(match Failure::within(error)? {
        Failure::Refused(Refusal { status, .. }) if is_about_credentials(*status) => {
            format!("it refused the credentials with HTTP {status}; check `bearer_token_env` and the headers")
        }
        failure @ Failure::Refused(_) => format!("{failure}; check `url` and the credentials"),
        failure => failure.to_string(),
    })
}

pub(super) fn is_about_credentials(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
