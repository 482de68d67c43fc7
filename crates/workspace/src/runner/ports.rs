//! Turns a node's connection into one to a session's port, for a preview.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::body::Body;
use candor_commands::PortError;
use candor_share::{Limits, Pool, idle};
use hyper::{
    Response, StatusCode,
    header::{CONNECTION, HeaderValue, UPGRADE},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;

use super::session::Session;
use crate::wire::{PORT_PROTOCOL, to_json};

/// Nodes bound their own previews, so this is for many nodes.
static TUNNELS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("runner preview connections", Limits { total: 8192, share: 2048, deadline: Duration::ZERO })
});
/// Longer than a node's own, so it ends only what a node has lost track of.
const SILENCE: Duration = Duration::from_secs(600);

/// A session that is not in memory has no process.
pub(super) async fn open(session: Option<Arc<Session>>, port: u16, node: OnUpgrade) -> Response<Body> {
    let connected = async {
        let session = session.ok_or(PortError::NotListening)?;
        let permit = TUNNELS.try_acquire(&session.local.location.tenant, 1).map_err(|_| PortError::Stalled)?;
        Ok::<_, PortError>((session.local.dial(port).await?, session, permit))
    };
    let (stream, session, permit) = match connected.await {
        Ok(connected) => connected,
        Err(error) => return Response::new(to_json(&error).get().to_owned().into()),
    };
    // The task holds the session, which therefore does not idle out.
    tokio::spawn(async move {
        if let Ok(node) = node.await {
            idle::relay(TokioIo::new(node), stream, SILENCE).await;
        }
        session.note_use();
        drop(permit);
    });
    switch_to(PORT_PROTOCOL)
}

/// The reply that upgrades a connection.
pub(super) fn switch_to(protocol: &'static str) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
    response.headers_mut().insert(UPGRADE, HeaderValue::from_static(protocol));
    response
}
