//! One attempt: a signed POST, to an address that the receiver's owner may reach.

use std::{
    error::Error,
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use candor_protocol::{Timestamp, hosts};
use candor_share::{Limits, Pool, blocking};
use reqwest::{
    Client, StatusCode,
    dns::{Addrs, Name, Resolve, Resolving},
    header, redirect,
};
use tokio::{
    runtime::{self, Runtime},
    sync::OnceCell,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    receiver::{Receiver, is_operators},
    short_digest,
};

/// Shorter than the 5 s after which Node.js and Apache close an idle connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const IDLE_CONNECTIONS_PER_HOST: usize = 8;

/// Each holds a thread for as long as the system's resolver takes. Here each name has a share, and a tenant has few names.
static LOOKUPS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("lookups of webhook hosts", Limits { total: 64, share: 1, deadline: Duration::from_secs(30) })
});

// Requests run on threads of their own. hyper skips a receiver's endless interim replies (1xx) for long stretches without
// yielding, which on the server's threads would stall turns.
static OPERATORS_THREAD: LazyLock<io::Result<Runtime>> = LazyLock::new(start_thread);
static TENANTS_THREAD: LazyLock<io::Result<Runtime>> = LazyLock::new(start_thread);

fn start_thread() -> io::Result<Runtime> {
    runtime::Builder::new_multi_thread().worker_threads(1).thread_name("webhooks").enable_all().build()
}

/// Why an attempt failed. It holds no URL, and nothing of the reply but its status.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it answered {}", status.as_u16())]
    Status { status: StatusCode, retry_after: Option<Duration> },
    #[error("it did not answer within `outbox.timeout_ms`")]
    Timeout,
    #[error("{NotPublic}")]
    NotPublic,
    #[error("it could not be reached: {0}")]
    Connection(String),
    /// The trouble is this server's.
    #[error("nothing was sent: {0}")]
    NotSent(String),
}

#[derive(Debug, thiserror::Error)]
#[error("its name resolves to an address that is not public. To allow that, put the address itself in the URL")]
struct NotPublic;

impl Fault {
    /// For a metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Status { .. } => "status",
            Self::Timeout => "timeout",
            Self::NotPublic => "not_public",
            Self::Connection(_) => "connection",
            Self::NotSent(_) => "not_sent",
        }
    }

    /// The innermost cause, since the outer ones name the URL.
    fn of(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        if error.is_timeout() {
            Self::Timeout
        } else if causes().any(|cause| cause.is::<NotPublic>()) {
            Self::NotPublic
        } else {
            Self::Connection(causes().last().map(ToString::to_string).unwrap_or_default())
        }
    }
}

/// Its clients are made on first use, because reading the system's certificates is slow. The operator's and the tenants'
/// are apart, so that no tenant is lent a connection to an address that it may not reach.
#[derive(Default)]
pub struct Sender {
    for_operator: OnceCell<Client>,
    for_tenants: OnceCell<Client>,
}

impl Sender {
    /// Posts `body`, signed. Only a 2xx is a success, and the reply's body is never read.
    pub async fn send(&self, receiver: &Receiver, body: &str, timeout: Duration) -> Result<(), Fault> {
        let is_for_operator = is_operators(&receiver.id);
        let client = self.client(is_for_operator).await?;
        // A body names its session, event and time, so this is the same on each attempt and for no other message.
        let id = format!("msg_{}", short_digest(&receiver.id, body));
        let now = Timestamp::now().0 / 1000;
        let request = client
            .post(receiver.url.clone())
            .timeout(timeout)
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-signature", receiver.secret.sign(&id, now, body))
            .header("webhook-timestamp", now)
            .header("webhook-id", id)
            .body(body.to_owned());
        let runtime = if is_for_operator { &OPERATORS_THREAD } else { &TENANTS_THREAD }
            .as_ref()
            .map_err(|cause| Fault::NotSent(format!("no thread can be started: {cause}")))?;
        let sending = AbortOnDropHandle::new(runtime.spawn(request.send()));
        let response = sending.await.map_err(|cause| Fault::Connection(cause.to_string()))?.map_err(Fault::of)?;
        if response.status().is_success() {
            return Ok(());
        }
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = asked.and_then(|value| candor_models::parse_retry_after(value, SystemTime::now()));
        Err(Fault::Status { status: response.status(), retry_after })
    }

    async fn client(&self, is_for_operator: bool) -> Result<&Client, Fault> {
        let builder = move || {
            let builder = Client::builder()
                .user_agent(concat!("candor/", env!("CARGO_PKG_VERSION")))
                // Either would lead to an address that nobody has checked.
                .redirect(redirect::Policy::none())
                .no_proxy()
                .pool_idle_timeout(POOL_IDLE_TIMEOUT)
                .pool_max_idle_per_host(IDLE_CONNECTIONS_PER_HOST);
            if is_for_operator { builder } else { builder.dns_resolver(PublicAddresses) }
        };
        let make = async || {
            let client = blocking(move || candor_models::client_with_roots(builder)).await;
            client.ok_or_else(|| Fault::NotSent("TLS cannot be set up".into()))
        };
        if is_for_operator { &self.for_operator } else { &self.for_tenants }.get_or_try_init(make).await
    }
}

/// Refuses a name that has any address which is not public. The client dials the very addresses that this gives, so a
/// second answer from DNS changes nothing. A URL that holds an address is not looked up.
struct PublicAddresses;

impl Resolve for PublicAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let host = (name.as_str().to_owned(), 0);
            let addresses: Vec<SocketAddr> =
                LOOKUPS.run(name.as_str(), move || host.to_socket_addrs()).await??.collect();
            if !addresses.iter().all(|address| hosts::is_public(address.ip())) {
                return Err(NotPublic.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
