//! One HTTP exchange with a runner, bounded in size and in silence.

use std::{
    error::Error,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use candor_commands::PortError;
use candor_share::{Limits, Permit, Pool, blocking};
use futures_util::{Stream, StreamExt, stream};
use reqwest::{Body, Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url, header, redirect};
use tokio::{
    runtime::Handle,
    sync::OnceCell,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    RunnerError, Socket, tls,
    wire::{HEARTBEAT, PEER_PROTOCOL, PORT_PROTOCOL, Size, VERSION},
};

/// Below [`SILENCE`], so that a host which is down is known not to have got the request.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Six heartbeats. A large line has one second more for each 256 KiB, since the runner is silent until it has all of it.
const SILENCE: Duration = HEARTBEAT.saturating_mul(6);
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;
/// However lively a runner seems.
const LONGEST_EXCHANGE: Duration = Duration::from_secs(3600);
/// Below the time for which a runner keeps an idle connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const DOWNLOAD_SILENCE: Duration = Duration::from_secs(60);
const MAX_DOWNLOAD_BYTES: u64 = 16 << 30;
/// For heartbeats that piled up while this node stood still.
const SPARE_BLANKS: usize = 8192;
/// Longer than a runner tries to connect to a port.
const DIAL_WAIT: Duration = Duration::from_secs(15);
const MAX_PORT_ERROR_BYTES: u64 = 64;
const CHUNK_BYTES: usize = 64 << 10;

/// A reply of more than this takes room for its whole bound, in MiB.
const FREE_REPLY_BYTES: usize = 256 << 10;
/// For the rest of such a reply, so that a runner which drips holds that room for less time than others wait for it.
const LONGEST_LARGE_REPLY: Duration = Duration::from_secs(20);
static REPLY_MEMORY: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("runner reply buffers", Limits { total: 256, share: 64, deadline: Duration::from_secs(60) })
});

/// Where a runner is, and what it asks for.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub url: Url,
    pub token: Arc<str>,
}

/// The connections to the runners of one name.
#[derive(Default)]
pub struct RunnerClient {
    pub(super) name: Arc<str>,
    pub(super) patience: Duration,
    /// Empty for the system's own.
    authorities: Vec<Certificate>,
    /// For `http` and for `https`. Each is made on first use, because reading the system's certificates is slow.
    clients: [OnceCell<Option<Client>>; 2],
}

/// A request that can be sent again.
pub(super) struct Outgoing<'a> {
    pub session_id: &'a str,
    pub tenant: &'a str,
    pub line: Bytes,
    pub attachment: Option<Arc<File>>,
    pub size: Size,
}

pub(super) struct Incoming {
    pub line: Vec<u8>,
    pub rest: Download,
    _memory: Option<Permit>,
}

/// Why an exchange gave no line.
#[derive(Debug)]
pub(super) enum Fault {
    /// The request was not sent.
    NoConnection,
    /// The request may have arrived.
    Cut,
    /// Another try would end the same way.
    Lasting(RunnerError),
}

/// What follows a reply's line. Reading it blocks.
pub(crate) struct Download {
    response: Response,
    ready: Bytes,
    room: u64,
    runtime: Handle,
}

impl RunnerClient {
    /// `authorities` is PEM, and replaces those of the system. `None` if it holds no certificate.
    pub fn new(name: &str, patience: Duration, authorities: Option<&[u8]>) -> Option<Self> {
        let authorities = authorities.map_or(Some(Vec::new()), tls::authorities)?;
        Some(Self { name: name.into(), patience, authorities, clients: Default::default() })
    }

    /// Whether a runner answers there, takes the token, and speaks this version.
    pub async fn probe(&self, endpoint: &Endpoint) -> Result<(), RunnerError> {
        match self.send(endpoint, "health", Body::default(), SILENCE).await {
            Ok(_) => Ok(()),
            Err(Fault::Lasting(error)) => Err(error),
            Err(_) => Err(RunnerError::Unreachable),
        }
    }

    pub(super) async fn exchange(&self, endpoint: &Endpoint, request: &Outgoing<'_>) -> Result<Incoming, Fault> {
        let line = request.line.clone();
        let wait = SILENCE + Duration::from_secs((line.len() / SLOWEST_BYTES_PER_SECOND) as u64);
        let body = match request.attachment.clone() {
            Some(file) => Body::wrap_stream(stream::iter([Ok(line)]).chain(chunks_of(file))),
            None => line.into(),
        };
        let exchange = async {
            let response = self.send(endpoint, &format!("sessions/{}", request.session_id), body, wait).await?;
            read_line(response, request).await
        };
        timeout(LONGEST_EXCHANGE, exchange).await.unwrap_or(Err(Fault::Lasting(RunnerError::Unreachable)))
    }

    /// A connection to one of a session's ports.
    pub(super) async fn dial(
        &self,
        endpoint: &Endpoint,
        session_id: &str,
        port: u16,
    ) -> Result<Result<Box<dyn Socket>, PortError>, Fault> {
        let dial = async {
            let response =
                self.upgrade(endpoint, &format!("sessions/{session_id}/ports/{port}"), PORT_PROTOCOL).await?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(Ok(Box::new(response.upgrade().await.map_err(fault_of)?) as _));
            }
            let (response, malformed) = (accepted(response)?, || Fault::Lasting(RunnerError::Malformed));
            response.content_length().filter(|length| *length <= MAX_PORT_ERROR_BYTES).ok_or_else(malformed)?;
            serde_json::from_slice(&response.bytes().await.map_err(fault_of)?).ok().map(Err).ok_or_else(malformed)
        };
        timeout(DIAL_WAIT, dial).await.unwrap_or(Err(Fault::Cut))
    }

    /// A connection on which to ask for one of a session's peers.
    pub(super) async fn open_peer(&self, endpoint: &Endpoint, session_id: &str) -> Result<Box<dyn Socket>, Fault> {
        let open = async {
            let response = self.upgrade(endpoint, &format!("sessions/{session_id}/peer"), PEER_PROTOCOL).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return accepted(response).and(Err(Fault::Lasting(RunnerError::Malformed)));
            }
            Ok(Box::new(response.upgrade().await.map_err(fault_of)?) as _)
        };
        timeout(DIAL_WAIT, open).await.unwrap_or(Err(Fault::Cut))
    }

    async fn upgrade(&self, endpoint: &Endpoint, path: &str, protocol: &str) -> Result<Response, Fault> {
        let request = self.request(Method::GET, endpoint, path).await?;
        request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, protocol).send().await.map_err(fault_of)
    }

    async fn send(&self, endpoint: &Endpoint, path: &str, body: Body, wait: Duration) -> Result<Response, Fault> {
        let sending = self.request(Method::POST, endpoint, path).await?.body(body).send();
        accepted(timeout(wait, sending).await.map_err(|_| Fault::Cut)?.map_err(fault_of)?)
    }

    async fn request(
        &self,
        method: Method,
        Endpoint { url, token }: &Endpoint,
        path: &str,
    ) -> Result<RequestBuilder, Fault> {
        let is_tls = url.scheme() == "https";
        let make = || {
            let authorities = (!is_tls || !self.authorities.is_empty()).then(|| self.authorities.clone());
            blocking(move || build(authorities))
        };
        let client = self.clients[usize::from(is_tls)].get_or_init(make).await;
        let client = client.as_ref().ok_or(Fault::Lasting(RunnerError::Certificate))?;
        Ok(client
            .request(method, format!("{}/{VERSION}/{path}", url.as_str().trim_end_matches('/')))
            .bearer_auth(token))
    }
}

fn accepted(response: Response) -> Result<Response, Fault> {
    match response.status() {
        StatusCode::OK => Ok(response),
        StatusCode::UNAUTHORIZED => Err(Fault::Lasting(RunnerError::Token)),
        // A proxy in front of the runner says so when it has lost it.
        status if status.is_server_error() => Err(Fault::Cut),
        _ => Err(Fault::Lasting(RunnerError::Incompatible)),
    }
}

fn build(authorities: Option<Vec<Certificate>>) -> Option<Client> {
    tls::install();
    // A redirect or a proxy would carry the token to a host that nobody named.
    let builder = Client::builder().redirect(redirect::Policy::none()).no_proxy().http1_only().tcp_nodelay(true);
    let builder = builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(POOL_IDLE_TIMEOUT);
    let builder = match authorities {
        Some(authorities) => builder.tls_certs_only(authorities),
        None => builder,
    };
    builder
        .build()
        .inspect_err(|error| tracing::warn!(?error, "no authority for a runner's certificate can be read"))
        .ok()
}

fn fault_of(error: reqwest::Error) -> Fault {
    let mut causes = std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => cause.source(),
    });
    match causes.find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => Fault::Lasting(RunnerError::Certificate),
        _ if error.is_connect() => Fault::NoConnection,
        _ => Fault::Cut,
    }
}

async fn read_line(mut response: Response, request: &Outgoing<'_>) -> Result<Incoming, Fault> {
    let (mut line, mut memory, mut blanks, began) = (Vec::new(), None, 0, Instant::now());
    let mut deadline = began + LONGEST_EXCHANGE;
    loop {
        let next = timeout_at(deadline.min(Instant::now() + SILENCE), response.chunk());
        let mut chunk = next.await.ok().and_then(|it| it.ok()?).ok_or(Fault::Cut)?;
        let end = chunk.iter().position(|&byte| byte == b'\n');
        let part = chunk.split_to(end.map_or(chunk.len(), |end| end + 1));
        let text = if line.is_empty() { part.trim_ascii_start() } else { &part };
        blanks += part.len() - text.len();
        let (part, heartbeats) = (text, began.elapsed().div_duration_f32(HEARTBEAT) as usize);
        if line.len() + part.len() > request.size as usize || blanks > 2 * heartbeats + SPARE_BLANKS {
            return Err(Fault::Lasting(RunnerError::Malformed));
        }
        if line.len() + part.len() > FREE_REPLY_BYTES && memory.is_none() {
            let room = REPLY_MEMORY.acquire_many(request.tenant, request.size as u32 >> 20);
            memory = Some(room.await.map_err(|_| Fault::Cut)?);
            deadline = Instant::now() + LONGEST_LARGE_REPLY;
        }
        line.extend_from_slice(part);
        if end.is_some() {
            let rest = Download { response, ready: chunk, room: MAX_DOWNLOAD_BYTES, runtime: Handle::current() };
            return Ok(Incoming { line, rest, _memory: memory });
        }
    }
}

/// Reads by offset, so that an earlier try which is still being sent disturbs no later one.
fn chunks_of(file: Arc<File>) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(0, move |offset| {
        let file = file.clone();
        blocking(move || {
            let mut chunk = vec![0; CHUNK_BYTES];
            let length = file.read_at(&mut chunk, offset)?;
            chunk.truncate(length);
            Ok((length > 0).then(|| (chunk.into(), offset + length as u64)))
        })
    })
}

impl Download {
    /// For a reply that is only a line. A connection is used again only if it was read to its end.
    pub(super) async fn finish(mut self) {
        let _ = timeout(HEARTBEAT, self.response.chunk()).await;
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() {
            let chunk = self.runtime.block_on(async { timeout(DOWNLOAD_SILENCE, self.response.chunk()).await })?;
            let Some(chunk) = chunk.map_err(|_| io::ErrorKind::ConnectionAborted)? else { return Ok(0) };
            self.room = self.room.checked_sub(chunk.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
            self.ready = chunk;
        }
        let taken = self.ready.split_to(buffer.len().min(self.ready.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
