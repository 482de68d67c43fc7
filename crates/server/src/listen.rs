//! Accepts connections, with a bound on their number, a share for each tenant, and a deadline for a peer that stalls either way.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::Router;
use candor_agent::{Refusal, Tenant, TenantId};
use candor_share::{
    Limits, Permit, Pool,
    linger::{Lingering, Owner},
};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{HttpSettings, lock, problem::Problem};

/// Also how long a kept-alive connection may sit idle. It is above the 60 s that proxies commonly keep one for.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a client may go without taking any of what it is sent.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// Bounds a request's line and headers, and what is buffered for a slow reader.
const MAX_BUFFER_BYTES: usize = 128 * 1024;
/// How long responses get to finish, once the server has drained.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// While others wait to be accepted, how long a connection has to show that it is some tenant's.
const ANONYMOUS_GRACE: Duration = Duration::from_secs(2);

/// What all connections share.
struct Listener {
    router: Router,
    shares: Pool,
    /// Told, again and again, while a new connection waits for room.
    crowded: Notify,
    closing: CancellationToken,
}

/// One open connection. It is in the extensions of each of its requests, and whoever takes its socket over in an upgrade
/// must keep it. A preview does not: nothing could crowd its WebSocket out, so that has a bound of its own.
pub struct Connection {
    listener: Arc<Listener>,
    /// Who sent the latest request that had a key. A proxy's connection passes from tenant to tenant.
    tenant: Mutex<Option<(TenantId, Option<Permit>)>>,
    /// The same tenant, for the socket, which outlives this.
    owner: Owner,
    _room: OwnedSemaphorePermit,
    /// A server that stops waits a moment for these.
    _open: TaskTrackerToken,
}

impl Connection {
    /// Counts it against a tenant's share. The person whose server this is has no share to keep within.
    pub fn attribute_to(&self, tenant: &Tenant) -> Result<(), Problem> {
        let mut current = lock(&self.tenant);
        if current.as_ref().is_none_or(|(id, _)| id != tenant.id()) {
            *current = None;
            self.owner.set(tenant.id().as_str());
            let permit = tenant.policy().map(|_| self.listener.shares.try_acquire(tenant.id().as_str(), 1));
            *current =
                Some((tenant.id().clone(), permit.transpose().map_err(|busy| Refusal::over_limit(busy.pool, 5))?));
        }
        Ok(())
    }

    pub fn has_tenant(&self) -> bool {
        lock(&self.tenant).is_some()
    }

    /// Returns when this connection, which no tenant has used, should make way for a new one.
    async fn crowded_out(&self) {
        sleep(ANONYMOUS_GRACE).await;
        while !self.has_tenant() {
            self.listener.crowded.notified().await;
            if !self.has_tenant() {
                return;
            }
        }
        pending().await
    }
}

/// Serves until `drained` returns. Requests are still answered during the drain, so that turns can get their approvals.
pub async fn serve(listener: TcpListener, router: Router, http: &HttpSettings, drained: impl Future<Output = ()>) {
    let total = u32::try_from(http.max_connections).unwrap_or(u32::MAX).max(1);
    let shares = Pool::new("connections", Limits { total, share: total.div_ceil(2), deadline: Duration::ZERO });
    let shared = Arc::new(Listener { router, shares, crowded: Notify::new(), closing: CancellationToken::new() });
    let (connections, room) = (TaskTracker::new(), Arc::new(Semaphore::new(total as usize)));
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let permit = make_room(&room, &shared.crowded).await;
                    tokio::spawn(serve_connection(socket, shared.clone(), permit, connections.token()));
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    shared.crowded.notify_waiters();
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = drained => {}
    }
    shared.closing.cancel();
    connections.close();
    let _ = timeout(SHUTDOWN_GRACE, connections.wait()).await;
}

async fn make_room(room: &Arc<Semaphore>, crowded: &Notify) -> OwnedSemaphorePermit {
    loop {
        if let Ok(Ok(permit)) = timeout(Duration::from_millis(100), room.clone().acquire_owned()).await {
            return permit;
        }
        crowded.notify_waiters();
    }
}

async fn serve_connection(
    socket: TcpStream,
    listener: Arc<Listener>,
    _room: OwnedSemaphorePermit,
    _open: TaskTrackerToken,
) {
    let _ = socket.set_nodelay(true);
    let _ = candor_os::set_write_timeout(&socket, WRITE_TIMEOUT);
    let (tenant, owner) = (Mutex::default(), Owner::default());
    let socket = Lingering::new(socket, owner.clone());
    let connection = Arc::new(Connection { listener: listener.clone(), tenant, owner, _room, _open });
    let routes = TowerToHyperService::new(listener.router.clone());
    let service = service_fn(|mut request: Request<_>| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let http = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    let mut http = std::pin::pin!(http);
    tokio::select! {
        biased;
        _ = http.as_mut() => {}
        () = connection.crowded_out() => {}
        () = listener.closing.cancelled() => {
            http.as_mut().graceful_shutdown();
            let _ = http.await;
        }
    }
}
