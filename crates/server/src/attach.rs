//! A WebSocket on a terminal. Its two directions run apart, so Ctrl-C gets through however far behind the output is.

use std::{error::Error, pin::pin, time::Duration};

use axum::{
    extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code},
    http::StatusCode,
    response::Response,
};
use candor_agent::{Refusal, Terminal, TerminalNews};
use candor_protocol::{MAX_INPUT_BYTES, TerminalEvent, TerminalRequest, TerminalSize};
use futures_util::{
    SinkExt, Stream, StreamExt,
    stream::{SplitSink, SplitStream},
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{body::shorten, exchange::Exchange, limits::StreamPermit, problem::Problem};

/// Keeps proxies from closing a quiet terminal, and finds a client that has vanished.
const PING_AFTER: Duration = Duration::from_secs(10);
/// How long a client may take over one frame.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it gets to take the last frames, and to answer the close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const READ_BUFFER_BYTES: usize = 4 << 10;
/// Room for a frame of output, and for answers to the pings of a client that reads nothing.
const MAX_WRITE_BUFFER_BYTES: usize = 256 << 10;
/// Past this, a client that does not read its refusals is not read either.
const MAX_UNSENT_REFUSALS: usize = 8;

/// One client's hold on a terminal.
pub struct Attachment {
    pub terminal: Terminal,
    /// Without it, the client can only watch.
    pub may_type: bool,
    pub permit: StreamPermit,
    /// While it lives, the connection counts against the node's and the tenant's.
    pub _exchange: Exchange,
}

/// Why a socket closes.
enum CloseReason {
    TaskEnded,
    ClientLeft,
    Cut(Problem),
}

impl Attachment {
    /// Answers the handshake, and serves the socket in a task of its own.
    pub fn accept(
        self,
        upgrade: WebSocketUpgrade,
        output: impl Stream<Item = Result<TerminalNews, Refusal>> + Send + 'static,
    ) -> Response {
        let upgrade = upgrade.max_message_size(MAX_INPUT_BYTES).max_frame_size(MAX_INPUT_BYTES);
        let upgrade = upgrade.read_buffer_size(READ_BUFFER_BYTES).max_write_buffer_size(MAX_WRITE_BUFFER_BYTES);
        upgrade.on_upgrade(|socket| self.serve(socket, output))
    }

    async fn serve(self, socket: WebSocket, output: impl Stream<Item = Result<TerminalNews, Refusal>>) {
        let ((mut sink, mut frames), (refuse, refusals)) = (socket.split(), mpsc::channel(MAX_UNSENT_REFUSALS));
        let reason = tokio::select! {
            biased;
            lapse = self.permit.during(async { Ok(self.terminal.until_cut_off().await) }) => {
                CloseReason::Cut(lapse.map_or_else(|problem| problem, Problem::from))
            }
            reason = self.receive(&mut frames, refuse) => reason,
            reason = send(&mut sink, output, refusals) => reason,
        };
        let _ = timeout(CLOSE_TIMEOUT, close(sink, frames, reason)).await;
    }

    /// Carries out the client's frames, one at a time and in order. None is read while input waits for room.
    async fn receive(&self, frames: &mut SplitStream<WebSocket>, refuse: mpsc::Sender<Problem>) -> CloseReason {
        loop {
            let outcome = match frames.next().await {
                None | Some(Ok(Message::Close(_))) => return CloseReason::ClientLeft,
                Some(Err(error)) => return CloseReason::Cut(unreadable(&error)),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => Ok(()),
                Some(Ok(_)) if !self.may_type => Err(Problem::forbidden("This token can only watch the terminal.")),
                Some(Ok(Message::Binary(keys))) => match self.terminal.type_keys_patiently(keys).await {
                    // To go on would type the frames behind this one, and so a paste with its middle missing.
                    Err(refusal) if refusal.code != "task_ended" => return CloseReason::Cut(refusal.into()),
                    typed => typed.map_err(Problem::from),
                },
                Some(Ok(Message::Text(json))) => self.resize(&json).await,
            };
            if let Err(problem) = outcome {
                let _ = refuse.send(problem).await;
            }
        }
    }

    async fn resize(&self, json: &str) -> Result<(), Problem> {
        let TerminalRequest::Resize { cols, rows } = serde_json::from_str(json).map_err(|error| {
            let cause = error.to_string();
            Problem::invalid("frame", format!("expected a resize, or keystrokes as binary ({})", shorten(&cause)))
        })?;
        Ok(self.terminal.resize(TerminalSize { cols, rows }).await?)
    }
}

async fn send(
    sink: &mut SplitSink<WebSocket, Message>,
    output: impl Stream<Item = Result<TerminalNews, Refusal>>,
    mut refusals: mpsc::Receiver<Problem>,
) -> CloseReason {
    let (mut output, mut has_begun) = (pin!(output), false);
    loop {
        let frame = tokio::select! {
            biased;
            // The offset is always the first frame.
            Some(problem) = refusals.recv(), if has_begun => error_frame(problem),
            news = output.next() => match news {
                Some(Ok(TerminalNews::Offset { offset, printed })) => {
                    text_frame(&TerminalEvent::Output { offset, printed })
                }
                Some(Ok(TerminalNews::Bytes(bytes))) => Message::Binary(bytes),
                Some(Ok(TerminalNews::Ended(task))) => text_frame(&TerminalEvent::Ended { task }),
                Some(Err(refusal)) => return CloseReason::Cut(refusal.into()),
                None => return CloseReason::TaskEnded,
            },
            () = sleep(PING_AFTER) => Message::Ping(Default::default()),
        };
        has_begun = true;
        if !matches!(timeout(SEND_TIMEOUT, sink.send(frame)).await, Ok(Ok(()))) {
            return CloseReason::ClientLeft;
        }
    }
}

async fn close(
    mut sink: SplitSink<WebSocket, Message>,
    mut frames: SplitStream<WebSocket>,
    reason: CloseReason,
) -> Result<(), axum::Error> {
    match reason {
        CloseReason::ClientLeft => return sink.close().await,
        CloseReason::TaskEnded => sink.send(close_frame(close_code::NORMAL, "")).await?,
        CloseReason::Cut(problem) => {
            let code = match problem.status {
                _ if problem.code == "draining" => close_code::AWAY,
                _ if problem.code == "input_unknown" => close_code::AGAIN,
                503 => close_code::AGAIN,
                500.. => close_code::ERROR,
                _ => close_code::POLICY,
            };
            let last = close_frame(code, &problem.code);
            sink.send(error_frame(problem)).await?;
            sink.send(last).await?;
        }
    }
    // The protocol has a server wait for the client's own close frame.
    while frames.next().await.transpose()?.is_some() {}
    Ok(())
}

/// A frame that is too large, or that breaks the protocol.
fn unreadable(error: &dyn Error) -> Problem {
    let detail = format!("A frame cannot be read ({error}). One may hold up to {MAX_INPUT_BYTES} bytes.");
    Problem::new(StatusCode::BAD_REQUEST, "broken_frame", detail)
}

fn text_frame(event: &TerminalEvent) -> Message {
    Message::text(serde_json::json!(event).to_string())
}

fn error_frame(Problem { code, detail, .. }: Problem) -> Message {
    text_frame(&TerminalEvent::Error { code: code.into(), detail })
}

fn close_frame(code: u16, reason: &str) -> Message {
    Message::Close(Some(CloseFrame { code, reason: reason.into() }))
}
