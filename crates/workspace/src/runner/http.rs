//! A runner's connections: TLS, the token, the framing of `wire`, and heartbeats.

use std::{
    convert::Infallible,
    io,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::body::Body;
use bytes::Bytes;
use candor_share::linger::{Lingering, Owner};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{Method, Request, Response, StatusCode, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use ring::digest::{SHA256, digest};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::StreamReader;

use super::{
    Runner, peers, ports,
    streams::{Attachment, Upload},
};
use crate::{
    Socket, lock,
    wire::{self, HEARTBEAT, MAX_REQUEST_BYTES, PEER_PROTOCOL, Reply, VERSION},
};

/// A node holds one for each command that it follows.
const MAX_CONNECTIONS: usize = 16_384;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long a connection may sit idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const LINE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_BUFFER_BYTES: usize = 128 << 10;
const MAX_ID_BYTES: usize = 64;

pub(super) async fn accept(runner: Arc<Runner>, listener: TcpListener, tls: Option<TlsAcceptor>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((socket, _)) => {
                let (runner, tls) = (runner.clone(), tls.clone());
                tokio::spawn(async move {
                    serve_connection(runner, socket, tls).await;
                    drop(permit);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn serve_connection(runner: Arc<Runner>, socket: TcpStream, tls: Option<TlsAcceptor>) {
    let _ = socket.set_nodelay(true);
    // A node that stops reading must not keep a download's thread for ever.
    let _ = candor_os::set_write_timeout(&socket, HEADER_TIMEOUT);
    let socket = Lingering::new(socket, Owner::default());
    let socket: Box<dyn Socket> = match tls {
        None => Box::new(socket),
        Some(tls) => match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await {
            Ok(Ok(socket)) => Box::new(socket),
            _ => return,
        },
    };
    let service = service_fn(|request| {
        let runner = runner.clone();
        async move { Ok::<_, Infallible>(answer(&runner, request).await.unwrap_or_else(reply_and_close)) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let _ = http.serve_connection(TokioIo::new(socket), service).with_upgrades().await;
}

fn reply_and_close(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    // So that only those who have the token keep a connection.
    response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
    response
}

async fn answer(runner: &Arc<Runner>, request: Request<Incoming>) -> Result<Response<Body>, StatusCode> {
    let ((mut head, body), arrived) = (request.into_parts(), Instant::now());
    // The image's health check asks `/readyz`, of a node or a runner.
    if head.method == Method::GET && matches!(head.uri.path(), "/healthz" | "/readyz") {
        return Ok(reply_and_close(StatusCode::OK));
    }
    let token = head.headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // Comparing hashes shows nothing of the token, however long it takes.
    if digest(&SHA256, token.unwrap_or_default()).as_ref() != digest(&SHA256, runner.settings.token.as_bytes()).as_ref()
    {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let id = match head.uri.path().splitn(7, '/').collect::<Vec<_>>()[..] {
        ["", VERSION, "health"] => return Ok(Response::default()),
        ["", VERSION, "sessions", id] if head.method == Method::POST && is_session_id(id) => id,
        ["", VERSION, "sessions", id, "ports", port] => {
            let (port, node) = port.parse().ok().zip(head.extensions.remove()).ok_or(StatusCode::BAD_REQUEST)?;
            let session = lock(&runner.sessions).get(id).cloned();
            return Ok(ports::open(session, port, node).await);
        }
        ["", VERSION, "sessions", id, "peer"] if is_session_id(id) => {
            let node = head.extensions.remove().ok_or(StatusCode::BAD_REQUEST)?;
            tokio::spawn(peers::serve(runner.clone(), id.to_owned(), node));
            return Ok(ports::switch_to(PEER_PROTOCOL));
        }
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let mut upload: Upload = StreamReader::new(Body::new(body).into_data_stream().map_err(io::Error::other).boxed());
    let mut line = Vec::new();
    let read = timeout(LINE_TIMEOUT, (&mut upload).take(MAX_REQUEST_BYTES as u64).read_until(b'\n', &mut line)).await;
    read.ok().and_then(Result::ok).ok_or(StatusCode::GATEWAY_TIMEOUT)?;
    let request: wire::Request = serde_json::from_slice(&line).map_err(|error| {
        // The parser's own message could quote payload.
        tracing::warn!(kind = ?error.classify(), byte = error.column(), "a node's request cannot be read");
        StatusCode::BAD_REQUEST
    })?;
    drop(line);
    let session = runner.session(id, &request.tenant);
    Ok(Response::new(with_heartbeats(session.answer(request, upload, arrived)).await))
}

/// It names folders.
fn is_session_id(id: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Dropping the body drops `work`.
async fn with_heartbeats(work: impl Future<Output = (Reply, Option<Attachment>)> + Send + 'static) -> Body {
    let line = |reply: &Reply| Bytes::from(Box::<str>::from(wire::to_json(reply)).into_string() + "\n");
    let mut work = Box::pin(work);
    let mut done = timeout(HEARTBEAT, &mut work).await.ok();
    if let Some((reply, None)) = &done {
        return line(reply).into();
    }
    Body::from_stream(async_stream::stream! {
        let (reply, attachment) = loop {
            match done.take() {
                Some(done) => break done,
                None => yield Ok(Bytes::from_static(b" ")),
            }
            done = timeout(HEARTBEAT, &mut work).await.ok();
        };
        yield Ok::<_, io::Error>(line(&reply));
        let mut chunks = pin!(stream::iter(attachment).flat_map(Attachment::into_stream));
        while let Some(chunk) = chunks.next().await {
            yield chunk;
        }
    })
}
