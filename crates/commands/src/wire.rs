//! What the server and a supervisor say to each other over their socket.
//!
//! A frame is a length, a tag and a body: JSON for a message, raw bytes for output. Both ends are the same binary, so
//! the format has no version.

use std::{collections::BTreeMap, io, path::PathBuf, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use candor_protocol::{
    FailedStage, OutputStream, Process, Redirected, TaskId, TaskStatus, TerminalSize, encoding::base64_bytes,
    mask::Mask,
};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinHandle,
};

use crate::Seccomp;

/// The most output that one frame carries.
pub const MAX_CHUNK_BYTES: usize = 64 << 10;
pub const MAX_REQUEST_BYTES: usize = 16 << 20;
pub const MAX_REPORT_BYTES: usize = 256 << 10;

pub const MAX_PROCESSES: usize = 20;
pub const MAX_COMMAND_LINE_BYTES: usize = 200;
pub const MAX_FAILED_STAGES: usize = 8;
pub const MAX_REDIRECTED: usize = 4;
pub const MAX_PATH_BYTES: usize = 1024;
pub const MAX_TAIL_BYTES: usize = 4096;

const MESSAGE: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;

/// The first message to a supervisor.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub shell: String,
    pub workspace: PathBuf,
    /// Present exactly in a sandbox.
    pub limits: Option<Limits>,
    /// Whether to open the proxy's port and hand it over, which comes before any message.
    pub opens_port: bool,
    /// The number of an inherited file, `cgroup.procs`, through which each command joins its session's cgroup.
    pub cpu_group: Option<i32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub memory_bytes: u64,
    pub processes: u64,
    pub ptys: u64,
    pub file_bytes: u64,
    pub seccomp: Seccomp,
}

/// The limits that were asked for and are not in force, each with the reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unenforced {
    pub cpu: Option<String>,
    pub seccomp: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Start(Start),
    Stop(TaskId),
    Inspect(TaskId),
    /// Input for a terminal, which is answered with `Typed`.
    Type {
        task: TaskId,
        #[serde(with = "base64_bytes")]
        keys: Bytes,
    },
    Resize(TaskId, TerminalSize),
    /// The lease's deadline on the [`host_clock`]. Being absolute, it gains nothing from a delay on the way.
    Lease(Duration),
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub task: TaskId,
    pub script: String,
    pub cwd: Option<String>,
    /// The whole environment. The supervisor has none of its own.
    pub env: BTreeMap<String, String>,
    /// Values that no [`ProcessReport`] or [`CommandEnd`] may show.
    pub hidden: Vec<String>,
    /// The same for the session's secrets, which the server also masks in the output.
    pub secrets: Mask,
    pub timeout: Duration,
    pub terminal: Option<TerminalSize>,
}

#[derive(Serialize, Deserialize)]
pub enum SupervisorMessage {
    Ready(Unenforced),
    Started(TaskId),
    Refused(TaskId, Refusal),
    Inspected(TaskId, ProcessReport),
    /// The terminal has taken the oldest piece of input that was waiting.
    Typed(TaskId),
    /// Follows all of the task's output.
    Ended {
        task: TaskId,
        ending: CommandEnd,
        others_alive: bool,
    },
    /// A [program](crate::peer) is starting, so there are processes until the next `Quiet`.
    Occupied,
    /// The last process has exited.
    Quiet,
    /// The last report. A start that has had no answer did not happen.
    Farewell {
        others_alive: bool,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Refusal {
    WorkspaceGone,
    CwdMissing,
    CwdOutside,
    LeaseLost,
    ShellMissing,
    /// With the system's error number, if there is one.
    SpawnFailed(Option<i32>),
    /// No terminal could be opened. It has the error number too.
    NoTerminal(Option<i32>),
}

impl Refusal {
    pub fn no_terminal(error: io::Error) -> Self {
        Self::NoTerminal(error.raw_os_error())
    }

    pub fn spawn_failed(error: io::Error) -> Self {
        Self::SpawnFailed(error.raw_os_error())
    }
}

/// What only the supervisor can see of a running command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProcessReport {
    pub processes: Vec<Process>,
    pub redirected: Vec<Redirected>,
    /// Since the last write to one of those files.
    pub files_silent_ms: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CommandEnd {
    pub status: TaskStatus,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub elapsed_ms: u64,
    pub redirected: Vec<Redirected>,
    pub redirect_not_found: bool,
    /// Those that outlived the shell.
    pub processes: Vec<Process>,
    #[serde(default)]
    pub failed_stages: Vec<FailedStage>,
    #[serde(default)]
    pub may_have_survivors: bool,
}

pub enum Frame<M> {
    Message(M),
    Output(TaskId, OutputStream, Bytes),
}

/// The monotonic clock, in a form that another process on this host can compare with.
pub fn host_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Splits a socket. The task writes what the outbox is given, and shuts its direction once every clone is dropped.
pub fn open(socket: std::os::unix::net::UnixStream, max_frame: usize) -> io::Result<(Inbox, Outbox, JoinHandle<()>)> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let (frames, queue) = mpsc::unbounded_channel();
    Ok((Inbox { reader, buffer: BytesMut::new(), max_frame }, Outbox(frames), tokio::spawn(deliver(queue, writer))))
}

pub struct Inbox {
    reader: OwnedReadHalf,
    buffer: BytesMut,
    max_frame: usize,
}

impl Inbox {
    /// `None` once the other end is gone or talks nonsense. Cancel-safe.
    pub async fn next<M: DeserializeOwned>(&mut self) -> Option<Frame<M>> {
        loop {
            if let Some(length) = self.buffer.first_chunk().map(|bytes| u32::from_le_bytes(*bytes) as usize) {
                if length > self.max_frame {
                    return None;
                }
                if self.buffer.len() >= 4 + length {
                    self.buffer.advance(4);
                    return decode(self.buffer.split_to(length).freeze());
                }
                self.buffer.reserve(4 + length - self.buffer.len());
            }
            self.reader.read_buf(&mut self.buffer).await.ok().filter(|&count| count > 0)?;
        }
    }
}

fn decode<M: DeserializeOwned>(mut body: Bytes) -> Option<Frame<M>> {
    let stream = match body.try_get_u8().ok()? {
        MESSAGE => return serde_json::from_slice(&body).ok().map(Frame::Message),
        STDOUT => OutputStream::Stdout,
        STDERR => OutputStream::Stderr,
        _ => return None,
    };
    let task = TaskId(body.try_get_u64_le().ok()?);
    (body.len() <= MAX_CHUNK_BYTES).then_some(Frame::Output(task, stream, body))
}

type Queued = (Vec<u8>, Option<OwnedSemaphorePermit>);

/// Sending never waits, so a frozen peer cannot hold up a deadline. Messages are few; output has to bring a permit.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<Queued>);

/// An [`Outbox`] that does not keep the socket open.
pub struct WeakOutbox(mpsc::WeakUnboundedSender<Queued>);

impl WeakOutbox {
    pub fn upgrade(&self) -> Option<Outbox> {
        self.0.upgrade().map(Outbox)
    }
}

impl Outbox {
    pub fn downgrade(&self) -> WeakOutbox {
        WeakOutbox(self.0.downgrade())
    }

    /// For a message of which there may be many. The permit is given back once it is written.
    pub fn send_counted(&self, message: &impl Serialize, permit: OwnedSemaphorePermit) {
        self.queue(MESSAGE, &[], &serde_json::to_vec(message).unwrap_or_default(), Some(permit));
    }

    pub fn send(&self, message: &impl Serialize) {
        // Only a path that is not UTF-8 fails to serialize. The empty body then ends the connection.
        self.queue(MESSAGE, &[], &serde_json::to_vec(message).unwrap_or_default(), None);
    }

    /// The permit is given back once the bytes are written.
    pub fn send_output(&self, task: TaskId, stream: OutputStream, bytes: &[u8], permit: Option<OwnedSemaphorePermit>) {
        let tag = match stream {
            OutputStream::Stdout => STDOUT,
            OutputStream::Stderr => STDERR,
        };
        self.queue(tag, &task.0.to_le_bytes(), bytes, permit);
    }

    fn queue(&self, tag: u8, head: &[u8], body: &[u8], permit: Option<OwnedSemaphorePermit>) {
        let length = 1 + head.len() + body.len();
        let mut frame = Vec::with_capacity(4 + length);
        frame.put_u32_le(length.try_into().unwrap_or(u32::MAX));
        frame.put_u8(tag);
        frame.put_slice(head);
        frame.put_slice(body);
        // A peer that is gone is noticed by the inbox.
        let _ = self.0.send((frame, permit));
    }
}

async fn deliver(mut queue: mpsc::UnboundedReceiver<Queued>, mut writer: OwnedWriteHalf) {
    while let Some((frame, _permit)) = queue.recv().await {
        if writer.write_all(&frame).await.is_err() {
            return;
        }
    }
}
