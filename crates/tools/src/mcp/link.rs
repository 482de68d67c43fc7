//! One life of a connection: from a handshake until the first sign of trouble.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation,
    JsonObject, PingRequest, ProtocolVersion, ServerResult,
};
use rmcp::service::{ClientInitializeError, NotificationContext, PeerRequestOptions, RequestHandle, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::process::Process;
use super::{MAX_MESSAGE_BYTES, Outcome, ServerSettings, http};

/// How long a goodbye or a cancellation may take to send.
const COURTESY_TIMEOUT: Duration = Duration::from_secs(1);

const TIMED_OUT: &str = "The MCP server did not answer in time.";
const LOST: &str = "The connection to the MCP server was lost during the call.";
const TOO_LARGE: &str = "The MCP server's answer was over the size limit.";
const UNREADABLE: &str = "The MCP server's answer was not a tool result.";

pub(super) struct Link {
    pub peer: Peer<RoleClient>,
    /// Set at first, and whenever the server says that its tools have changed.
    pub list_is_stale: Arc<AtomicBool>,
    service: Mutex<RunningService<RoleClient, Handler>>,
    process: Option<Process>,
    retired: AtomicBool,
}

impl Link {
    pub async fn open(settings: &ServerSettings) -> Result<Self, String> {
        let list_is_stale = Arc::new(AtomicBool::new(true));
        let handler = Handler(Arc::clone(&list_is_stale));
        let limit = settings.connect_timeout();
        let (handshake, process) = match (&settings.command, &settings.url) {
            (Some(program), _) => {
                let (process, output, input) = Process::start(program, settings)?;
                let pipes = AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                (timeout(limit, handler.serve(pipes)).await, Some(process))
            }
            (None, Some(url)) => {
                let transport = http::transport(url, settings)?;
                (timeout(limit, handler.serve(transport)).await, None)
            }
            (None, None) => return Err("it has neither `command` nor `url`".to_owned()),
        };
        let service = handshake
            .map_err(|_| "it did not answer within `connect_timeout_seconds`")?
            .map_err(|error| handshake_cause(&error, process.is_some()))?;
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

    /// Takes no new call. Those under way go on, and the last of them drops the link.
    pub fn retire(&self) {
        self.retired.store(true, SeqCst);
    }

    /// Retires the link if its server is gone or has forgotten it. Over HTTP only asking can tell.
    pub async fn probe(&self, limit: Duration) {
        if self.process.is_some() || !self.is_usable() {
            return;
        }
        let ping = ClientRequest::PingRequest(PingRequest::default());
        match timeout(limit, self.peer.send_request(ping)).await {
            Ok(Ok(_)) => {}
            Ok(Err(ServiceError::McpError(error))) if error.code == ErrorCode::METHOD_NOT_FOUND => {}
            _ => self.retire(),
        }
    }

    pub async fn call(self: Arc<Self>, tool: &str, arguments: JsonObject, limit: Duration) -> Outcome {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let cause = match timeout(limit, self.exchange(request)).await {
            Ok(Ok(ServerResult::CallToolResult(result))) => return Outcome::of(result),
            Ok(Err(ServiceError::McpError(error))) => return Outcome::error(&error.message),
            Ok(Ok(_)) => UNREADABLE,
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

fn handshake_cause(error: &ClientInitializeError, is_stdio: bool) -> &'static str {
    use ClientInitializeError::{ConnectionClosed, TransportError};
    match error {
        ConnectionClosed(_) | TransportError { .. } if is_stdio => {
            "its program ended before the handshake; run it by hand to see why"
        }
        TransportError { error, .. } => http::cause(error).unwrap_or("the connection broke"),
        _ => "it did not complete the MCP handshake",
    }
}
