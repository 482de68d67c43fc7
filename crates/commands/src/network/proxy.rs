//! Accepts a sandbox's connections within bounds, and decides where each may go.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use candor_protocol::{HostContact, hosts::Destination};
use candor_share::{Limits, Pool, idle, linger};
use hyper::StatusCode;
use tokio::{net::TcpStream, task::JoinSet, time::sleep};

use super::{
    addresses::{first_to_answer, resolve},
    ledger::{Client, Denied, Ledger},
    relay::{self, Refusal},
};
use crate::ShellOptions;

const MAX_SANDBOX_CONNECTIONS: usize = 128;
static CONNECTIONS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("proxy connections", Limits { total: 2048, share: 256, deadline: Duration::from_secs(10) })
});

const IDLE_LIMIT: Duration = Duration::from_secs(600);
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
            linger::close(stream, &options.tenant);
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
                answered = relay::serve(stream, |asked| connect(&client, &options, asked)) => {
                    if let Some(stream) = answered {
                        linger::close(stream, &options.tenant);
                    }
                }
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
        Ok((destination, addresses)) => first_to_answer(addresses).await.map_err(|cause| {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("{destination} could not be reached: {cause}"))
        }),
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
