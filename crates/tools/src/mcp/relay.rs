//! Carries the bytes of a session's own server, which only the session's workspace can start or reach.
//!
//! The protocol, HTTP and TLS all stay in this process. The HTTP client takes no stream from outside, so it connects to
//! a socket of ours, and each such connection is relayed.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use candor_os::SocketName;
use candor_share::{Limits, Pool, lock};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, duplex, split};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::allowance::{Allowance, ValueCounter};
use super::process::{Input, Output, Process};

const BUFFER_BYTES: usize = 16 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const SENT_TOO_MUCH: &str = "it sent more than the size limit";

/// Past this much since its last request, each read of a server pauses, and a tenant's pauses do not overlap. Parsing is
/// done on the threads that run every session, and a flood of small messages would leave them no time for anything else.
const UNPACED_BYTES: usize = 64 << 10;
const READ_PAUSE: Duration = Duration::from_millis(2);
static PACED_READS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("turns to read MCP servers", Limits { total: u32::MAX, share: 1, deadline: Duration::from_secs(60) })
});

/// A connection of any kind.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The way to one server.
#[async_trait]
pub trait Route: Send + Sync {
    /// Starts its program, which ends when the stream is dropped, or connects to its host. The error is shown to clients.
    async fn connect(&self) -> Result<Box<dyn Stream>, String>;
}

/// Takes a server's bytes along a [`Route`], and bounds them. It costs nothing until it is used.
pub struct Relay {
    shared: Arc<Shared>,
    /// The HTTP client's socket, by its name, with the task that serves it.
    entrance: Mutex<Option<(SocketName, JoinSet<()>)>>,
}

struct Shared {
    route: Box<dyn Route>,
    tenant: String,
    allowance: Mutex<Allowance>,
    /// Why the route last gave no connection. The HTTP client sees only that its own was closed.
    refusal: Mutex<Option<String>>,
}

impl Relay {
    /// What the server sends counts against `tenant`'s share of memory.
    pub fn new(route: impl Route + 'static, tenant: &str) -> Self {
        let (allowance, refusal) = (Mutex::new(Allowance::new(tenant)), Mutex::default());
        let shared = Shared { route: Box::new(route), tenant: tenant.to_owned(), allowance, refusal };
        Self { shared: Arc::new(shared), entrance: Mutex::default() }
    }

    /// Call it ahead of each request.
    pub(super) fn renew(&self) {
        lock(&self.shared.allowance).renew();
        *lock(&self.shared.refusal) = None;
    }

    /// Counts `bytes` beside those that were carried. False if the server has now sent too much.
    pub(super) fn charge(&self, bytes: usize) -> bool {
        lock(&self.shared.allowance).take(bytes)
    }

    /// Whether the server was cut off for sending too much since the last request.
    pub(super) fn has_cut_off(&self) -> bool {
        lock(&self.shared.allowance).is_spent()
    }

    /// Why the last request failed, if that is known better here.
    pub(crate) fn cause(&self) -> Option<String> {
        lock(&self.shared.refusal).clone().or_else(|| self.has_cut_off().then(|| SENT_TOO_MUCH.to_owned()))
    }

    /// Starts a stdio server.
    pub(super) async fn start(&self) -> Result<(Process, Output, Input), String> {
        let (server, shared) = (self.shared.route.connect().await?, Arc::clone(&self.shared));
        let (ours, theirs) = duplex(BUFFER_BYTES);
        let (output, input) = split(theirs);
        let carry = async move { shared.carry(ours, server, Some(ValueCounter::default())).await };
        Ok((Process::elsewhere(carry), Box::new(output), Box::new(input)))
    }

    /// The name of the Unix socket that leads to an HTTP server.
    pub(crate) fn socket(&self) -> Result<String, String> {
        let mut entrance = lock(&self.entrance);
        if let Some((name, _)) = &*entrance {
            return Ok(name.0.clone());
        }
        let (name, mut task) = (SocketName::new(&format!("candor-{}", Uuid::new_v4().simple())), JoinSet::new());
        let listener =
            UnixListener::bind(&name.0).map_err(|error| format!("no socket could be opened ({})", error.kind()))?;
        task.spawn(Arc::clone(&self.shared).serve(listener));
        let (name, _) = entrance.insert((name, task));
        Ok(name.0.clone())
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    // An abstract socket has no permissions, so anyone in this network can connect to it.
                    Ok((client, _)) if is_from_this_process(&client) => {
                        connections.spawn(Arc::clone(&self).connect(client));
                    }
                    Ok(_) => {}
                    Err(error) => {
                        tracing::debug!(%error, "a connection to an MCP server could not be accepted");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
    }

    async fn connect(self: Arc<Self>, client: UnixStream) {
        match self.route.connect().await {
            Ok(server) => self.carry(client, server, None).await,
            Err(cause) => *lock(&self.refusal) = Some(cause),
        }
    }

    /// Lasts until the client hangs up, so that it can read all that a server said before its end. Each side learns of
    /// a fault by seeing its connection end. `values` is absent for HTTP, whose bodies may be encrypted here.
    async fn carry(&self, client: impl Stream, server: Box<dyn Stream>, mut values: Option<ValueCounter>) {
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (split(client), split(server));
        let back = async {
            let mut buffer = vec![0; BUFFER_BYTES];
            while let Ok(count @ 1..) = from_server.read(&mut buffer).await {
                let surcharge = values.as_mut().map_or(0, |values| values.surcharge(&buffer[..count]));
                if !self.admit(count + surcharge).await || to_client.write_all(&buffer[..count]).await.is_err() {
                    break;
                }
            }
            let _ = to_client.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            _ = copy(&mut from_client, &mut to_server) => {}
            () = back => {}
        }
    }

    /// Waits until the server may send this many more bytes. False if it may not.
    async fn admit(&self, bytes: usize) -> bool {
        let (is_allowed, sent) = {
            let mut allowance = lock(&self.allowance);
            (allowance.take(bytes), allowance.sent())
        };
        if is_allowed && sent > UNPACED_BYTES {
            let Ok(_permit) = PACED_READS.acquire(&self.tenant).await else { return false };
            tokio::time::sleep(READ_PAUSE).await;
        }
        is_allowed
    }
}

fn is_from_this_process(client: &UnixStream) -> bool {
    let pid = client.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
    pid == Some(std::process::id())
}
