//! The proxy's HTTP: a `CONNECT` tunnel, or one plain request.
//!
//! A connection carries one request, so what was decided for it holds for all of its bytes.

use std::{convert::Infallible, sync::Mutex, time::Duration};

use candor_protocol::{HostContact, hosts::Destination};
use candor_share::{
    lock,
    overhead::{CountedBody, Overhead},
};
use http_body_util::Either;
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    client,
    header::{CONNECTION, CONTENT_TYPE, HOST, HeaderValue},
    server,
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpStream,
    task::JoinSet,
};

const HEAD_WAIT: Duration = Duration::from_secs(30);
/// For a request's head, a reply's head, and what is buffered in each direction.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const MAX_SHOWN_HOST_BYTES: usize = 260;
const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "upgrade"];

type Reply = Response<Either<CountedBody, String>>;
/// Where a request wants to go, or what is wrong with it.
pub type Asked = Result<Destination, Refusal>;

/// A reply of the proxy's own.
pub struct Refusal {
    pub status: StatusCode,
    pub text: String,
    /// What the running commands list for it.
    pub contact: Option<HostContact>,
}

impl Refusal {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), contact: None }
    }

    pub fn forbidden(host: String, reason: &str) -> Self {
        let refusal = Self::new(StatusCode::FORBIDDEN, format!("{host} is refused: {reason}"));
        Self { contact: Some(HostContact { host, allowed: false }), ..refusal }
    }

    fn into_reply(self) -> Reply {
        let mut reply = Response::new(Either::Right(format!("candor's sandbox: {}.\n", self.text)));
        *reply.status_mut() = self.status;
        reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        last_on_its_connection(reply)
    }
}

/// What outlives a request's handler. Dropping it closes the connection to the host.
#[derive(Default)]
struct Upstream {
    tunnel: Option<(OnUpgrade, TcpStream)>,
    driver: JoinSet<hyper::Result<()>>,
}

/// Serves one connection to its end. `connect` opens the way to a host, or refuses it.
///
/// After a reply the command may still be sending, so the stream comes back to be closed gently. A tunnel's does not:
/// if the host resets it, the command's writes must fail.
pub async fn serve<S, F>(stream: S, connect: impl Fn(Asked) -> F) -> Option<S>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    F: Future<Output = Result<TcpStream, Refusal>>,
{
    let upstream = &Mutex::new(Upstream::default());
    let service = service_fn(|request: Request<Incoming>| {
        let connecting = connect(destination(&request));
        async move {
            let reply = match connecting.await {
                Ok(host) if request.method() == Method::CONNECT => {
                    lock(upstream).tunnel = Some((hyper::upgrade::on(request), host));
                    Ok(Response::new(Either::Right(String::new())))
                }
                Ok(host) => forward(request, host, upstream).await,
                Err(refusal) => Err(refusal),
            };
            Ok::<_, Infallible>(reply.unwrap_or_else(Refusal::into_reply))
        }
    });
    let mut builder = server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_WAIT).max_buf_size(MAX_BUFFER_BYTES);
    builder.half_close(true).preserve_header_case(true).title_case_headers(true);
    let mut http = builder.serve_connection(TokioIo::new(stream), service).with_upgrades();
    // A failure here is the command's or the host's, and the command sees it.
    let _ = (&mut http).await;
    if let Some(parts) = http.into_parts() {
        return Some(parts.io.into_inner());
    }
    let tunnel = lock(upstream).tunnel.take();
    if let Some((upgrade, mut host)) = tunnel
        && let Ok(command) = upgrade.await
    {
        let _ = copy_bidirectional(&mut TokioIo::new(command), &mut host).await;
    }
    None
}

/// Answers a connection that there is no room to serve.
pub fn refuse_unread(stream: &TcpStream) {
    let reply = b"HTTP/1.1 503 Too Many Connections\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    let _ = stream.try_write(reply);
}

/// Only the request line counts. A `Host` header is never believed.
fn destination(request: &Request<Incoming>) -> Asked {
    let default_port = match (request.method(), request.uri().scheme_str()) {
        (&Method::CONNECT, None) => Some(443),
        (_, Some("http")) => Some(80),
        _ => None,
    };
    let (authority, default_port) = authority(request.uri()).zip(default_port).ok_or_else(|| {
        Refusal::new(StatusCode::BAD_REQUEST, "this is a proxy. Send a whole http:// URL, or use CONNECT")
    })?;
    Destination::parse(authority, default_port)
        .map_err(|fix| Refusal::forbidden(format!("{authority:.MAX_SHOWN_HOST_BYTES$}"), fix))
}

/// The host and port, without a user or a password.
fn authority(uri: &Uri) -> Option<&str> {
    uri.authority()?.as_str().rsplit('@').next()
}

async fn forward(
    mut request: Request<Incoming>,
    host: TcpStream,
    upstream: &Mutex<Upstream>,
) -> Result<Reply, Refusal> {
    let failed =
        |cause: hyper::Error| Refusal::new(StatusCode::BAD_GATEWAY, format!("the host gave no reply: {cause}"));
    let uri = std::mem::take(request.uri_mut());
    let path = uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
    let (Ok(path), Some(Ok(name))) = (path.parse(), authority(&uri).map(HeaderValue::from_str)) else {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "the URL cannot be passed on"));
    };
    *request.uri_mut() = path;
    drop_hop_by_hop(request.headers_mut());
    request.headers_mut().insert(HOST, name);

    let mut builder = client::conn::http1::Builder::new();
    builder.max_buf_size(MAX_BUFFER_BYTES).preserve_header_case(true).title_case_headers(true);
    let overhead = Overhead::default();
    overhead.count_request(&mut request);
    let (mut sender, connection) = builder.handshake(TokioIo::new(overhead.guard(host))).await.map_err(failed)?;
    lock(upstream).driver.spawn(connection);
    let mut reply =
        sender.send_request(request).await.map_err(failed)?.map(|body| Either::Left(overhead.count_body(body)));
    drop_hop_by_hop(reply.headers_mut());
    Ok(last_on_its_connection(reply))
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let named = headers.get_all(CONNECTION).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let named: Vec<_> = named.map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn last_on_its_connection(mut reply: Reply) -> Reply {
    reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    reply
}
