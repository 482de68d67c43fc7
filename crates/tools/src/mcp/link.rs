//! A link to a server: one handshake, and the calls made after it. At the first fault, its `Connection` opens another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use reqwest::StatusCode;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, DiscoverRequest,
    DiscoverRequestParams, ErrorCode, Implementation, JsonObject, PingRequest, ProtocolVersion, ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions,
    RequestHandle, RunningService,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::process::Process;
use super::replies::BoundedReplies;
use super::requests::Failure;
use super::{MAX_MESSAGE_BYTES, Outcome, ServerSettings, http};

/// How long a goodbye or a cancellation may take to send.
const COURTESY_TIMEOUT: Duration = Duration::from_secs(1);

const TIMED_OUT: &str = "The MCP server did not answer in time.";
const LOST: &str = "The connection to the MCP server was lost during the call.";
pub(super) const TOO_LARGE: &str = "The MCP server's answer was over the size limit.";
const UNREADABLE: &str = "The MCP server's answer was not a tool result.";
const NEEDS_INPUT: &str = "The tool stopped to ask its client for input, which Candor cannot give.";

pub(super) struct Link {
    pub peer: Peer<RoleClient>,
    /// Set at first, and whenever the server says that its tools have changed.
    pub list_is_stale: Arc<AtomicBool>,
    service: Mutex<RunningService<RoleClient, Handler>>,
    process: Option<Process>,
    retired: AtomicBool,
}

/// A handshake that failed.
struct NotOpened {
    cause: String,
    /// The server is there, and turned this kind of handshake down.
    is_declined: bool,
}

impl From<String> for NotOpened {
    fn from(cause: String) -> Self {
        Self { cause, is_declined: false }
    }
}

impl Link {
    /// Tries `initialize`, and then the `server/discover` of 2026-07-28 on a new transport.
    ///
    /// rmcp's `Auto` goes the other way round. But an older server may exit or keep silent at a request that it does not
    /// know, while a newer one must answer with an error.
    pub async fn open(settings: &ServerSettings) -> Result<Self, String> {
        let open = async {
            let first = match Self::open_with(settings, ClientLifecycleMode::Initialize).await {
                Err(failed) if failed.is_declined => failed.cause,
                opened => return opened.map_err(|failed| failed.cause),
            };
            let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            let opened = Self::open_with(settings, discover).await;
            opened.map_err(|failed| if failed.is_declined { first } else { failed.cause })
        };
        let opened = timeout(settings.connect_timeout(), open).await;
        opened.map_err(|_| "it did not answer within `connect_timeout_seconds`")?
    }

    async fn open_with(settings: &ServerSettings, lifecycle: ClientLifecycleMode) -> Result<Self, NotOpened> {
        let list_is_stale = Arc::new(AtomicBool::new(true));
        let handler = Handler(Arc::clone(&list_is_stale));
        let (handshake, process) = match (&settings.command, &settings.url) {
            (Some(program), _) => {
                let (process, output, input) = match &settings.relay {
                    Some(relay) => relay.start().await?,
                    None => Process::start(program, settings)?,
                };
                let pipes = AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                (handler.serve_with_lifecycle(BoundedReplies::new(pipes), lifecycle).await, Some(process))
            }
            (None, Some(url)) => {
                let transport = BoundedReplies::new(http::transport(url, settings)?);
                (handler.serve_with_lifecycle(transport, lifecycle).await, None)
            }
            (None, None) => return Err("it has neither `command` nor `url`".to_owned().into()),
        };
        let service = match handshake {
            Ok(service) => service,
            Err(error) => {
                // The next try must not meet this one's locks or ports.
                if let Some(process) = process.as_ref().filter(|_| is_declined(&error)) {
                    process.stop().await;
                }
                let cause = handshake_cause(&error, process.is_some());
                return Err(NotOpened { cause, is_declined: is_declined(&error) });
            }
        };
        Ok(Self {
            peer: service.peer().clone(),
            list_is_stale,
            service: Mutex::new(service),
            process,
            retired: AtomicBool::new(false),
        })
    }

    pub fn is_usable(&self) -> bool {
        !self.retired.load(SeqCst)
            && !self.peer.is_transport_closed()
            && !self.process.as_ref().is_some_and(Process::has_exited)
    }

    /// Whether it speaks 2026-07-28, where a server keeps no session, and announces nothing unasked.
    pub fn is_stateless(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Takes no new call. Those under way go on, and the last of them drops the link.
    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    /// Retires the link if its server is gone or has forgotten it. Over HTTP only asking can tell.
    pub async fn probe(&self, limit: Duration) {
        if self.process.is_some() || !self.is_usable() {
            return;
        }
        let ping = match self.is_stateless() {
            true => ClientRequest::DiscoverRequest(DiscoverRequest::new(DiscoverRequestParams::default())),
            false => ClientRequest::PingRequest(PingRequest::default()),
        };
        let is_there = match timeout(limit, self.peer.send_request(ping)).await {
            Ok(Ok(_)) => true,
            Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
            Ok(Err(ServiceError::TransportSend(error))) => matches!(
                Failure::within(&error),
                Some(Failure::Refused(refusal)) if refusal.status == StatusCode::TOO_MANY_REQUESTS
                    || refusal.error.as_ref().is_some_and(|error| error.code == ErrorCode::METHOD_NOT_FOUND)
            ),
            _ => false,
        };
        if !is_there {
            self.retire();
        }
    }

    pub async fn call(self: Arc<Self>, tool: &str, arguments: JsonObject, limit: Duration) -> Outcome {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let cause = match timeout(limit, self.exchange(request)).await {
            Ok(Ok(ServerResult::CallToolResult(result))) => return Outcome::of(result),
            Ok(Err(ServiceError::McpError(error))) => return Outcome::error(&error.message),
            Ok(Ok(ServerResult::InputRequiredResult(_))) => return Outcome::error(NEEDS_INPUT),
            Ok(Ok(_)) => UNREADABLE,
            Ok(Err(ServiceError::TransportSend(error))) => match Failure::within(&error) {
                Some(Failure::Refused(refusal)) => {
                    // That is how a server says that it has forgotten the session.
                    if refusal.status == StatusCode::NOT_FOUND {
                        self.retire();
                    }
                    return Outcome::refused(refusal);
                }
                Some(failure @ (Failure::Connect | Failure::Certificate)) => {
                    return Outcome::error(&format!("The call was not sent to the MCP server: {failure}."));
                }
                Some(Failure::Unreadable) => UNREADABLE,
                _ => LOST,
            },
            Ok(Err(ServiceError::ResponseTooLarge { .. })) => TOO_LARGE,
            Ok(Err(_)) => LOST,
            Err(_) => TIMED_OUT,
        };
        self.retire();
        Outcome::Unknown(cause)
    }

    /// Goes below rmcp's `call_tool`, which sends a call again when the server asks for input.
    async fn exchange(self: &Arc<Self>, request: ClientRequest) -> Result<ServerResult, ServiceError> {
        let options = PeerRequestOptions::no_options();
        let mut pending = CancelOnDrop { request: None, link: Arc::clone(self) };
        let sent = self.peer.send_cancellable_request(request, options).await?;
        let answer = tokio::select! {
            biased;
            answer = &mut pending.request.insert(sent).rx => answer.ok(),
            () = self.process_ended() => None,
        };
        pending.request = None;
        answer.unwrap_or(Err(ServiceError::TransportClosed))
    }

    /// A dead server's pipe can stay open, if something that it started holds it.
    async fn process_ended(&self) {
        match &self.process {
            Some(process) => process.ended().await,
            None => std::future::pending().await,
        }
    }

    pub async fn close(&self) {
        self.retire();
        // The server may be past hearing a goodbye, and is stopped either way.
        let _ = self.service.lock().await.close_with_timeout(COURTESY_TIMEOUT).await;
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }
}

/// Tells the server when nobody waits for an answer any more.
struct CancelOnDrop {
    request: Option<RequestHandle<RoleClient>>,
    link: Arc<Link>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(request) = self.request.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let link = Arc::clone(&self.link);
            runtime.spawn(async move {
                let _ = timeout(COURTESY_TIMEOUT, request.cancel(None)).await;
                drop(link);
            });
        }
    }
}

/// Offers the server nothing (no sampling, roots or questions), and notes when its tools change.
struct Handler(Arc<AtomicBool>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let candor = Implementation::new("candor", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), candor)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.store(true, SeqCst);
    }
}

fn is_declined(error: &ClientInitializeError) -> bool {
    match error {
        ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::ResponseTooLarge { .. } => false,
        ClientInitializeError::TransportError { error, .. } => matches!(
            Failure::within(error),
            Some(Failure::Refused(refusal))
                if !http::is_about_credentials(refusal.status) && refusal.status != StatusCode::TOO_MANY_REQUESTS
        ),
        _ => true,
    }
}

fn handshake_cause(error: &ClientInitializeError, is_stdio: bool) -> String {
    use ClientInitializeError::{ConnectionClosed, TransportError};
    match error {
        ConnectionClosed(_) | TransportError { .. } if is_stdio => {
            "its program ended before the handshake; run it by hand to see why".to_owned()
        }
        TransportError { error, .. } => http::cause(error).unwrap_or_else(|| "the connection broke".to_owned()),
        _ => "it did not complete the MCP handshake of any revision up to 2026-07-28".to_owned(),
    }
}
