//! Looks a host's name up, and connects to one of its addresses. The caller checks them in between.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    sync::LazyLock,
    time::Duration,
};

use candor_protocol::hosts::{Destination, Host};
use candor_share::{Limits, Pool};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

const LOOKUP_WAIT: Duration = Duration::from_secs(30);
const CONNECT_WAIT: Duration = Duration::from_secs(30);
/// The head start that each of a name's addresses has over the next.
const CONNECT_STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;

/// Each holds a thread for as long as the system's resolver takes.
static LOOKUPS: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("name lookups", Limits { total: 64, share: 8, deadline: LOOKUP_WAIT }));

/// The addresses of `destination`, or why there are none.
pub async fn resolve(destination: &Destination, tenant: &str) -> Result<Vec<SocketAddr>, String> {
    let name = match &destination.host {
        Host::Address(address) => return Ok(vec![(*address, destination.port).into()]),
        Host::Name(name) => (name.clone(), destination.port),
    };
    let lookup = LOOKUPS.run(tenant, move || name.to_socket_addrs());
    let found =
        timeout(LOOKUP_WAIT, lookup).await.map_err(|late| late.to_string())?.map_err(|busy| busy.to_string())?;
    Ok(found.map_err(|error| error.to_string())?.collect())
}

/// Connects to the very addresses that were checked, so a second answer from DNS changes nothing.
pub async fn first_to_answer(addresses: Vec<SocketAddr>) -> Result<TcpStream, String> {
    let attempt = |(place, address)| async move {
        if place > 0 {
            sleep(CONNECT_STAGGER * place).await;
        }
        timeout(CONNECT_WAIT, TcpStream::connect(address)).await?
    };
    let mut attempts: FuturesUnordered<_> = (0..).zip(addresses).take(MAX_ADDRESSES).map(attempt).collect();
    let mut cause = "it has no address".to_owned();
    while let Some(outcome) = attempts.next().await {
        match outcome.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return Ok(stream),
            Err(error) => cause = error.to_string(),
        }
    }
    Err(cause)
}
