//! Accepts a sandbox's connections within bounds, and decides where each may go.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    sync::{Arc, LazyLock},
    time::Duration,
};

use candor_protocol::{
    HostContact,
    hosts::{Destination, Host},
};
use candor_share::{Limits, Pool, idle};
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::StatusCode;
use tokio::{
    net::TcpStream,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    ledger::{Client, Denied, Ledger},
    relay::{self, Refusal},
};
use crate::ShellOptions;

const MAX_SANDBOX_CONNECTIONS: usize = 128;
static CONNECTIONS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("proxy connections", Limits { total: 2048, share: 256, deadline: Duration::from_secs(10) })
});
/// Each holds a thread for as long as the system's resolver takes.
static LOOKUPS: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("name lookups", Limits { total: 64, share: 8, deadline: LOOKUP_WAIT }));

const IDLE_LIMIT: Duration = Duration::from_secs(600);
const LOOKUP_WAIT: Duration = Duration::from_secs(30);
const CONNECT_WAIT: Duration = Duration::from_secs(30);
/// The head start that each of a name's addresses has over the next.
const CONNECT_STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Runs until it is dropped. Connections past a bound wait in the port's queue.
pub async fn serve(ledger: Arc<Ledger>, options: Arc<ShellOptions>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = ledger.accept(), if connections.len() < MAX_SANDBOX_CONNECTIONS => accepted,
        };
        let (stream, client, cut) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::debug!(%error, "the proxy could not accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Ok(permit) = CONNECTIONS.acquire(&options.tenant).await else {
            relay::refuse_unread(&stream);
            continue;
        };
        let options = options.clone();
        connections.spawn(async move {
            let _permit = permit;
            let _ = stream.set_nodelay(true);
            let (stream, idle) = idle::watch(stream, IDLE_LIMIT);
            tokio::select! {
                biased;
                _ = cut => {}
                () = relay::serve(stream, |asked| connect(&client, &options, asked)) => {}
                () = idle => {}
            }
        });
    }
}

/// The only place where a connection leaves the sandbox.
async fn connect(client: &Client, options: &ShellOptions, asked: relay::Asked) -> Result<TcpStream, Refusal> {
    let admitted = admit(client, options, asked).await;
    let outcome = if admitted.is_ok() { "allowed" } else { "refused" };
    metrics::counter!("candor_proxy_connections_total", "outcome" => outcome).increment(1);
    match admitted {
        Ok((destination, addresses)) => first_to_answer(&destination, addresses).await,
        Err(refusal) => {
            client.turn_away(refusal.contact.clone()).await;
            Err(refusal)
        }
    }
}

async fn admit(
    client: &Client,
    options: &ShellOptions,
    asked: relay::Asked,
) -> Result<(Destination, Vec<SocketAddr>), Refusal> {
    let destination = asked?;
    let unlisted = || Refusal::forbidden(destination.to_string(), "it is not in allowed_hosts");
    // Before the lookup, since a name that is sent to a DNS server can carry data too.
    if !client.may_ask_for(&destination) {
        return Err(unlisted());
    }
    let addresses = resolve(&destination, &options.tenant).await.map_err(|cause| Refusal {
        contact: Some(HostContact { host: destination.to_string(), allowed: true }),
        ..Refusal::new(StatusCode::BAD_GATEWAY, format!("{destination} could not be looked up: {cause}"))
    })?;
    if !addresses.iter().all(|address| destination.may_resolve_to(address.ip())) {
        return Err(Refusal::forbidden(destination.to_string(), "it resolves to an address that is not public"));
    }
    match client.let_through(&destination).await {
        // Once the lease is over, the session's next owner may have read the records already.
        Ok(()) if !options.lease_has_ended() => Ok((destination, addresses)),
        Err(Denied::NoLongerListed) => Err(unlisted()),
        _ => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the connection could not be recorded")),
    }
}

pub(super) async fn resolve(destination: &Destination, tenant: &str) -> Result<Vec<SocketAddr>, String> {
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
pub(super) async fn first_to_answer(
    destination: &Destination,
    addresses: Vec<SocketAddr>,
) -> Result<TcpStream, Refusal> {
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
    Err(Refusal::new(StatusCode::BAD_GATEWAY, format!("{destination} could not be reached: {cause}")))
}
