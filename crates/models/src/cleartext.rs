//! Sends requests without TLS, and bounds what their server can make hyper skip.
//!
//! hyper skips any number of interim replies (1xx), and yields its thread only after 128 reads. Over TLS a read is a few
//! KiB. Without, it grows to 400 KiB, so an endless run would hold up every session. reqwest can neither limit a read nor
//! count those replies, so these requests go to the client that it is built on.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::header::{ACCEPT, HeaderValue, USER_AGENT};
use hyper_util::{
    client::{
        legacy::{Client, connect::HttpConnector},
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use reqwest::{Body, Request, Response, Url};
use tokio::sync::Notify;

use crate::{FaultKind, Transient};

pub(crate) const AGENT: &str = concat!("candor/", env!("CARGO_PKG_VERSION"));
/// A slow server may send `102 Processing` every few seconds.
const MAX_INTERIM_REPLIES: usize = 1000;
/// For one read, and so also for a reply's head.
const MAX_READ_BYTES: usize = 32 << 10;
// As in reqwest. They show that a host has vanished long before a reply counts as stalled.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Cleartext(Client<HttpConnector, Body>);

impl Cleartext {
    /// With no `idle_timeout`, no connection is used twice.
    pub fn new(connect_timeout: Option<Duration>, idle_timeout: Option<Duration>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(connect_timeout);
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE));
        connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        candor_os::set_connector_write_timeout(&mut connector, UNACKNOWLEDGED_TIMEOUT);
        let mut builder = Client::builder(TokioExecutor::new());
        builder.http1_max_buf_size(MAX_READ_BYTES).pool_timer(TokioTimer::new());
        match idle_timeout {
            Some(idle_timeout) => builder.pool_idle_timeout(idle_timeout),
            None => builder.pool_max_idle_per_host(0),
        };
        Self(builder.build(connector))
    }

    pub async fn send(&self, request: Request) -> Result<Response, FaultKind> {
        let mut request = hyper::Request::try_from(request).map_err(|_| FaultKind::Transient(Transient::Connect))?;
        for (name, value) in [(USER_AGENT, AGENT), (ACCEPT, "*/*")] {
            request.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        let (count, too_many) = (AtomicUsize::new(0), Arc::new(Notify::new()));
        let alarm = too_many.clone();
        hyper::ext::on_informational(&mut request, move |_| {
            if count.fetch_add(1, Relaxed) == MAX_INTERIM_REPLIES {
                alarm.notify_one();
            }
        });
        // Dropping the request closes its connection.
        let response = tokio::select! {
            response = self.0.request(request) => response,
            () = too_many.notified() => {
                tracing::warn!("a server sent more than {MAX_INTERIM_REPLIES} interim replies to one request");
                return Err(FaultKind::Transient(Transient::Cut));
            }
        };
        match response {
            Ok(response) => Ok(response.map(Body::wrap).into()),
            Err(error) if error.is_connect() => Err(FaultKind::Transient(Transient::Connect)),
            Err(_) => Err(FaultKind::Transient(Transient::Cut)),
        }
    }
}

/// Whether the environment names a proxy for `url`. [`Cleartext`] cannot use one.
pub(crate) fn has_proxy(url: &Url) -> bool {
    url.as_str().parse().is_ok_and(|uri| Matcher::from_env().intercept(&uri).is_some())
}
