//! The HTTP client, and what its errors mean.

use std::{error::Error, io, net::IpAddr, time::Duration};

use reqwest::{Client, ClientBuilder, RequestBuilder, Response, Url, redirect};
use tokio::sync::OnceCell;

use crate::{
    FaultKind, Rejection, Transient,
    cleartext::{AGENT, Cleartext, has_proxy},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the minute after which many load balancers drop an idle connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
pub(crate) const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// A client for one origin. It is made on first use, because reading the system's certificates takes longer than
/// starting up.
#[derive(Default)]
pub struct LazyClient {
    is_unpooled: bool,
    /// A Unix socket that stands in for every host.
    socket: Option<String>,
    clients: OnceCell<Clients>,
}

struct Clients {
    client: Client,
    /// Sends in place of `client` where there is neither TLS nor a proxy.
    cleartext: Option<Cleartext>,
}

impl LazyClient {
    /// A client that connects anew for each request, and never sends one twice. Its caller limits the time to connect.
    pub fn unpooled() -> Self {
        Self { is_unpooled: true, ..Self::default() }
    }

    /// As [`Self::unpooled`], but it connects only to this Unix socket, whose owner bounds what comes back.
    pub fn through(socket: String) -> Self {
        Self { socket: Some(socket), ..Self::unpooled() }
    }

    /// For building a request, which [`Self::send`] takes.
    pub async fn get(&self, url: &Url) -> Result<&Client, FaultKind> {
        Ok(&self.clients(url).await?.client)
    }

    /// Nothing was sent if the fault is [`Transient::Connect`] or [`Rejection::Certificate`]. The caller limits the
    /// time: a timeout set on `request` is not always kept.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, FaultKind> {
        let request = request.build().map_err(|error| send_fault(&error))?;
        let clients = self.clients(request.url()).await?;
        match &clients.cleartext {
            Some(cleartext) => cleartext.send(request).await,
            None => clients.client.execute(request).await.map_err(|error| send_fault(&error)),
        }
    }

    async fn clients(&self, url: &Url) -> Result<&Clients, FaultKind> {
        let init = || async {
            let (url, is_unpooled, socket) = (url.clone(), self.is_unpooled, self.socket.clone());
            let build = move || socket.map_or_else(|| make(&url, is_unpooled), |socket| make_through(&url, &socket));
            let made = tokio::task::spawn_blocking(build).await;
            made.ok().flatten().ok_or(FaultKind::Transient(Transient::Connect))
        };
        self.clients.get_or_try_init(init).await
    }
}

/// Sends every request through a client that was set up elsewhere, with no bound on interim replies.
impl From<Client> for LazyClient {
    fn from(client: Client) -> Self {
        Self { clients: Clients { client, cleartext: None }.into(), ..Self::default() }
    }
}

/// No HTTP client can be built until the process has default cryptography for TLS. One that is there already will do.
pub fn install_tls() {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn make(url: &Url, is_unpooled: bool) -> Option<Clients> {
    install_tls();
    if url.scheme() != "http" || (!is_local(url) && has_proxy(url)) {
        // The way to a proxy may have TLS even where the way on from it has none.
        return Some(Clients { client: client_with_roots(|| builder(url, is_unpooled))?, cleartext: None });
    }
    let cleartext = match is_unpooled {
        true => Cleartext::new(None, None),
        false => Cleartext::new(Some(CONNECT_TIMEOUT), Some(POOL_IDLE_TIMEOUT)),
    };
    Some(Clients { client: builder(url, is_unpooled).tls_certs_only([]).build().ok()?, cleartext: Some(cleartext) })
}

fn make_through(url: &Url, socket: &str) -> Option<Clients> {
    let builder = || {
        let builder = builder(url, true).no_proxy().unix_socket(socket);
        if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
    };
    Some(Clients { client: client_with_roots(builder)?, cleartext: None })
}

/// A client that trusts the system's roots, which know a company's own authorities. Without any, as in a bare container,
/// it trusts Mozilla's. This reads files.
pub fn client_with_roots(builder: impl Fn() -> ClientBuilder) -> Option<Client> {
    install_tls();
    builder().build().ok().or_else(|| {
        let roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        let crypto = rustls::crypto::CryptoProvider::get_default()?.clone();
        let tls = rustls::ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
        let mut tls = tls.ok()?.with_root_certificates(roots).with_no_client_auth();
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        builder().tls_backend_preconfigured(tls).build().ok()
    })
}

fn builder(url: &Url, is_unpooled: bool) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(AGENT)
        // A redirect would carry the key and the prompt to a host that nobody configured.
        .redirect(redirect::Policy::none())
        .tcp_nodelay(true);
    let builder = match is_unpooled {
        true => builder.pool_max_idle_per_host(0).retry(reqwest::retry::never()),
        false => builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(POOL_IDLE_TIMEOUT),
    };
    if is_local(url) { builder.no_proxy() } else { builder }
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Why a request got no response.
fn send_fault(error: &reqwest::Error) -> FaultKind {
    let mut causes = std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // `io::Error::source` skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => cause.source(),
    });
    if causes.any(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))) {
        FaultKind::Rejected(Rejection::Certificate)
    } else if error.is_connect() {
        FaultKind::Transient(Transient::Connect)
    } else {
        FaultKind::Transient(Transient::Cut)
    }
}

/// As much of the start of a body as arrives soon.
pub async fn start_of_body(response: &mut Response) -> Vec<u8> {
    let mut body = Vec::new();
    let read = async {
        while let Ok(Some(chunk)) = response.chunk().await {
            body.extend(chunk.iter().take(MAX_ERROR_BODY_BYTES - body.len()));
            if body.len() == MAX_ERROR_BODY_BYTES {
                break;
            }
        }
    };
    let _ = tokio::time::timeout(ERROR_BODY_TIMEOUT, read).await;
    body
}

/// Reads past a reply's last event in the background: only a connection that was read to its end is used again.
pub(crate) fn drain(mut response: Response) {
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move { while let Ok(Some(_)) = response.chunk().await {} }));
}
