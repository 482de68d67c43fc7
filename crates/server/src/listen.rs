//! Accepts connections, with a bound on their number and a deadline for a peer that stalls either way.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::HttpSettings;

/// Also how long a kept-alive connection may sit idle. It is above the 60 s that proxies commonly keep one for.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a client may go without taking any of what it is sent.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// Bounds a request's line and headers, and what is buffered for a slow reader.
const MAX_BUFFER_BYTES: usize = 128 * 1024;
/// How long responses get to finish, once the server has drained.
const FAREWELL: Duration = Duration::from_secs(2);

/// Serves until `drained` returns. Requests are still answered during the drain, so that turns can get their approvals.
pub async fn serve(listener: TcpListener, router: Router, http: &HttpSettings, drained: impl Future<Output = ()>) {
    let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
    let room = Arc::new(Semaphore::new(http.max_connections.clamp(1, Semaphore::MAX_PERMITS)));
    let accept = async {
        while let Ok(permit) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((socket, _)) => drop(connections.spawn(converse(socket, router.clone(), closing.clone(), permit))),
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = drained => {}
    }
    closing.cancel();
    connections.close();
    let _ = timeout(FAREWELL, connections.wait()).await;
}

async fn converse(socket: TcpStream, router: Router, closing: CancellationToken, _permit: OwnedSemaphorePermit) {
    let _ = socket.set_nodelay(true);
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
