//! A scripted `openai-chat` provider, on a thread of its own. Each prompt spells the reply that it wants.

use std::{
    fmt,
    io::Write as _,
    net::SocketAddr,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
};

use crate::client::Head;

pub const WORD: &str = "word ";

const OPENING: &str = "<script ";
const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
/// Stands where a stamp's digits go.
const BLANK_STAMP: &str = "############";

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
static WORD_FRAME: LazyLock<String> = LazyLock::new(|| frame(json!({"content": WORD}), None));
static STAMP_FRAME: LazyLock<String> = LazyLock::new(|| frame(json!({"content": format!("{BLANK_STAMP} ")}), None));
static END: LazyLock<String> =
    LazyLock::new(|| frame(json!({}), Some("stop")) + &chunk("data: [DONE]\n\n") + &chunk(""));

/// The clock that stamps are read from.
pub fn clock() -> Duration {
    EPOCH.elapsed()
}

#[derive(Clone, Copy)]
pub enum Script {
    /// A [`WORD`] in each delta.
    Words { count: usize, gap_ms: usize },
    /// Each delta is the [`clock`] as it was sent, in microseconds, and a space.
    Stamps { count: usize, gap_ms: usize },
    /// Writes this number to a file, then gives a short reply.
    Edit(usize),
    /// Reads `README.md`, then gives a short reply.
    Read,
    /// Makes this many calls, one in each reply. Each reply, and the one after the last call, has a stamp.
    Steps { tool: Tool, count: usize },
}

#[derive(Clone, Copy)]
pub enum Tool {
    /// Writes the file that [`Self::Read`] reads in the same step.
    Command,
    Read,
    Edit,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Command, Self::Read, Self::Edit];

    /// No two steps are alike, or the server would take them for a loop.
    fn call(self, step: usize) -> (&'static str, Value) {
        let path = format!("{step}.txt");
        match self {
            Self::Command => ("bash_run", json!({"command": format!("echo before | tee {path}")})),
            Self::Read => ("file_read", json!({"path": path})),
            Self::Edit => ("file_write", json!({"path": path, "content": "after\n"})),
        }
    }
}

impl Script {
    pub const SHORT: Self = Self::Words { count: 5, gap_ms: 0 };

    pub fn words(self) -> usize {
        match self {
            Self::Words { count, .. } | Self::Stamps { count, .. } => count,
            Self::Edit(_) | Self::Read => Self::SHORT.words(),
            Self::Steps { count, .. } => count + 1,
        }
    }

    /// Whether `text` is all that the script says.
    pub fn is_whole(self, text: &str) -> bool {
        match self {
            Self::Stamps { .. } | Self::Steps { .. } => text.len() == (BLANK_STAMP.len() + 1) * self.words(),
            _ => text == WORD.repeat(self.words()),
        }
    }

    /// Nothing for a summary, which offers no tools, or once the last tool has answered. Steps are those that are left.
    fn wanted_by(request: &str) -> Option<Self> {
        let (_, rest) = request.rsplit_once(OPENING).filter(|_| request.contains(r#""tools":"#))?;
        let (script, answered) = (rest.split_once('>')?.0, rest.matches(r#""role":"tool""#).count());
        Some(match script.split(' ').collect::<Vec<_>>()[..] {
            ["steps", tool, count] => Self::Steps {
                tool: *Tool::ALL.get(tool.parse::<usize>().ok()?)?,
                count: count.parse::<usize>().ok()?.checked_sub(answered)?,
            },
            _ if answered > 0 => return None,
            ["words", count, gap] => Self::Words { count: count.parse().ok()?, gap_ms: gap.parse().ok()? },
            ["stamps", count, gap] => Self::Stamps { count: count.parse().ok()?, gap_ms: gap.parse().ok()? },
            ["edit", number] => Self::Edit(number.parse().ok()?),
            ["read"] => Self::Read,
            _ => return None,
        })
    }
}

impl fmt::Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Words { count, gap_ms } => write!(out, "{OPENING}words {count} {gap_ms}>"),
            Self::Stamps { count, gap_ms } => write!(out, "{OPENING}stamps {count} {gap_ms}>"),
            Self::Edit(number) => write!(out, "{OPENING}edit {number}>"),
            Self::Read => write!(out, "{OPENING}read>"),
            Self::Steps { tool, count } => write!(out, "{OPENING}steps {} {count}>", *tool as usize),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Model {
    pub address: SocketAddr,
}

impl Model {
    /// It serves until the process ends.
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = TcpSocket::new_v4()?;
        // Loopback has no congestion to control, and this is the kernel's cheapest way not to.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_congestion(&socket, "reno")?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let address = socket.local_addr()?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        std::thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((socket, _)) = listener.accept().await {
                    tokio::spawn(converse(socket));
                }
            });
        });
        Ok(Self { address })
    }
}

/// Ends, with an error, when the server hangs up.
async fn converse(socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let request = Head::read(&mut socket).await?.body(&mut socket).await?;
        let socket = socket.get_mut();
        socket.write_all(HEAD.as_bytes()).await?;
        match Script::wanted_by(&request).unwrap_or(Script::SHORT) {
            Script::Words { count, gap_ms } => pace(socket, count, gap_ms, &WORD_FRAME).await?,
            Script::Stamps { count, gap_ms } => pace(socket, count, gap_ms, &STAMP_FRAME).await?,
            Script::Steps { tool, count } => {
                pace(socket, 1, 0, &STAMP_FRAME).await?;
                if count > 0 {
                    let (name, arguments) = tool.call(count);
                    call(socket, name, arguments).await?;
                }
            }
            Script::Edit(number) => {
                call(socket, "file_write", json!({"path": "edited.txt", "content": number.to_string()})).await?;
            }
            Script::Read => call(socket, "file_read", json!({"path": "README.md"})).await?,
        }
        socket.write_all(END.as_bytes()).await?;
    }
}

/// Sends a frame again and again, each time in a write of its own, and with its stamp filled in if it has one.
async fn pace(socket: &mut TcpStream, count: usize, gap_ms: usize, frame: &str) -> Result<()> {
    let (stamp, mut frame) = (frame.find(BLANK_STAMP), frame.as_bytes().to_vec());
    let mut due = tokio::time::Instant::now();
    for _ in 0..count {
        if let Some(at) = stamp {
            let (width, micros) = (BLANK_STAMP.len(), clock().as_micros() as u64);
            write!(&mut frame[at..at + width], "{micros:0width$}")?;
        }
        socket.write_all(&frame).await?;
        if gap_ms > 0 {
            due += Duration::from_millis(gap_ms as u64);
            tokio::time::sleep_until(due).await;
        }
    }
    Ok(())
}

async fn call(socket: &mut TcpStream, name: &str, arguments: Value) -> Result<()> {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let delta = json!({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]});
    Ok(socket.write_all(frame(delta, None).as_bytes()).await?)
}

fn frame(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    let data = json!({"id": "reply", "object": "chat.completion.chunk", "model": "model", "choices": [choice]});
    chunk(&format!("data: {data}\n\n"))
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}
