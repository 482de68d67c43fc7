//! Gets a web page. Redirects are followed here, so that each one takes the way that its own host is allowed.

mod html;

use std::time::Duration;

use candor_models::{FaultKind, LazyClient, Rejection, Transient};
use encoding_rs::{Encoding, UTF_8};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Response, StatusCode, Url};

use crate::{clip, mcp::Relay};

pub use html::readable;

const MAX_URL_BYTES: usize = 8 << 10;
const MAX_REDIRECTS: usize = 10;
const MAX_BODY_MIB: usize = 3;
/// For all of a fetch, redirects included.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A media type that holds one of these words may be text. Servers call any file that they do not know `octet-stream`.
const TEXT_TYPES: [&str; 8] = ["text/", "json", "+xml", "/xml", "javascript", "yaml", "toml", "octet-stream"];

pub struct Page {
    /// After any redirects.
    pub url: Url,
    pub status: StatusCode,
    pub is_html: bool,
    pub body: String,
}

/// Why there is no page. Each holds a clause for the model.
#[derive(Debug, PartialEq, Eq)]
pub enum FetchError {
    /// The last request was not sent, or its reply is of no use.
    Failed(String),
    /// A request may have been sent, and no reply came.
    Unanswered(String),
}

/// An address that [`fetch`] takes, or what is wrong with it.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("it is no URL such as https://example.com/page ({error})"))?;
    allowed(url)
}

fn allowed(url: Url) -> Result<Url, String> {
    Err(if !matches!(url.scheme(), "http" | "https") {
        "only URLs that start with http:// or https:// can be fetched".to_owned()
    } else if !url.username().is_empty() || url.password().is_some() {
        // To whoever approves it, `https://a.example@b.example` would look like the wrong host.
        "a URL cannot hold a user name or a password".to_owned()
    } else if url.as_str().len() > MAX_URL_BYTES {
        format!("a URL may have {MAX_URL_BYTES} bytes")
    } else {
        return Ok(url);
    })
}

/// `relay_to` gives the way to a host, as it is in a URL, and a port. With none, this process connects by itself.
pub async fn fetch(url: Url, relay_to: impl Fn(&str, u16) -> Option<Relay>) -> Result<Page, FetchError> {
    let late = || FetchError::Unanswered(format!("the page did not come within {} s", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, follow(url, relay_to)).await.unwrap_or_else(|_| Err(late()))
}

async fn follow(mut url: Url, relay_to: impl Fn(&str, u16) -> Option<Relay>) -> Result<Page, FetchError> {
    for _ in 0..=MAX_REDIRECTS {
        let relay = relay_to(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let response = get(&url, relay.as_ref()).await?;
        let location = header(&response, LOCATION);
        if !response.status().is_redirection() || location.is_empty() {
            return read(url, response, relay.as_ref()).await.map_err(FetchError::Failed);
        }
        let next = url.join(&location).map_err(|error| error.to_string()).and_then(allowed);
        url = next.map_err(|why| FetchError::Failed(format!("its redirect cannot be followed: {why}")))?;
    }
    Err(FetchError::Failed(format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn get(url: &Url, relay: Option<&Relay>) -> Result<Response, FetchError> {
    let client = match relay {
        Some(relay) => LazyClient::through(relay.socket().map_err(FetchError::Failed)?),
        None => LazyClient::unpooled(),
    };
    let send = async {
        let request = client.get(url).await?.get(url.clone()).header(ACCEPT_ENCODING, "identity");
        client.send(request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")).await
    };
    send.await.map_err(|fault| {
        let origin = url.origin().ascii_serialization();
        let failed = |why: &str| FetchError::Failed(format!("{origin} gave no page: {why}"));
        match (relay.and_then(Relay::cause), fault) {
            (Some(cause), _) => failed(&cause),
            (None, FaultKind::Rejected(Rejection::Certificate)) => failed("its certificate is not trusted"),
            (None, FaultKind::Transient(Transient::Connect)) => failed("no connection could be made"),
            (None, _) => FetchError::Unanswered(format!("{origin} gave no proper reply")),
        }
    })
}

async fn read(url: Url, mut response: Response, relay: Option<&Relay>) -> Result<Page, String> {
    let (status, content_type) = (response.status(), header(&response, CONTENT_TYPE).to_ascii_lowercase());
    let (media_type, parameters) = content_type.split_once(';').unwrap_or((&content_type, ""));
    let not_text = |kind: &str| format!("it is not text ({}, HTTP {status})", clip(kind, 100));
    if !media_type.is_empty() && !TEXT_TYPES.iter().any(|word| media_type.contains(word)) {
        return Err(not_text(media_type));
    }
    let compression = header(&response, CONTENT_ENCODING);
    if !compression.is_empty() && !compression.eq_ignore_ascii_case("identity") {
        return Err(not_text(&compression));
    }
    let broken = |error| {
        tracing::debug!(error = %reqwest::Error::without_url(error), "a web page broke off");
        relay.and_then(Relay::cause).unwrap_or_else(|| "the connection broke before the page's end".to_owned())
    };
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if bytes.len() + chunk.len() > MAX_BODY_MIB << 20 {
            return Err(format!("it is larger than {MAX_BODY_MIB} MiB"));
        }
        bytes.extend_from_slice(&chunk);
    }
    // A body with no stated length ends with its connection, also when the relay has cut that.
    if let Some(cause) = relay.and_then(Relay::cause) {
        return Err(cause);
    }
    let charset = parameters.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let encoding = charset.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let body = encoding.unwrap_or(UTF_8).decode(&bytes).0.into_owned();
    if body.contains('\0') {
        return Err(not_text("it holds NUL bytes"));
    }
    Ok(Page { url, status, is_html: media_type.contains("html"), body })
}

fn header(response: &Response, name: HeaderName) -> String {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).unwrap_or_default()
}
