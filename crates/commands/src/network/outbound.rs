//! Connections that the server makes for a session, to the hosts that its commands could reach.
//!
//! They do not start in the sandbox, and no command can write to them, so they are not in the ledger.

use std::{sync::LazyLock, time::Duration};

use candor_protocol::hosts::{AllowedHosts, Destination, Host};
use candor_share::{Limits, Pool};

use super::addresses::{first_to_answer, resolve};
use crate::{PeerError, PeerStream};

/// Apart from the proxy's, since an idle session may keep one open for each of its MCP servers.
static CONNECTIONS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("MCP connections", Limits { total: 4096, share: 1024, deadline: Duration::from_secs(10) })
});

/// Whether, to a command in a private network, this means the sandbox itself: see [`super::port::variables`].
pub fn is_sandbox_itself(host: &Host, allowed: &AllowedHosts) -> bool {
    match host {
        Host::Name(name) => name == "localhost",
        Host::Address(address) => (address.is_loopback() || address.is_unspecified()) && !allowed.lists(host),
    }
}

/// By the proxy's rules if there is a list, and else to any host.
pub async fn connect(
    destination: &Destination,
    allowed: Option<&AllowedHosts>,
    tenant: &str,
) -> Result<PeerStream, PeerError> {
    // Before the lookup, since a name that is sent to a DNS server can carry data too.
    if allowed.is_some_and(|allowed| !allowed.allows(destination)) {
        return Err(PeerError::NotAllowed);
    }
    let permit = CONNECTIONS.acquire(tenant).await.or(Err(PeerError::Busy))?;
    let addresses = resolve(destination, tenant).await.map_err(|cause| failed(PeerError::NoAddress, &cause))?;
    if allowed.is_some() && !addresses.iter().all(|address| destination.may_resolve_to(address.ip())) {
        return Err(PeerError::NotPublic);
    }
    let stream = first_to_answer(addresses).await.map_err(|cause| failed(PeerError::NoAnswer, &cause))?;
    Ok(PeerStream::new(Box::new(stream), permit))
}

/// Logs the cause, which a [`PeerError`] cannot carry.
fn failed(error: PeerError, cause: &str) -> PeerError {
    tracing::debug!(%error, cause, "a host could not be reached for a session");
    error
}
