//! Just enough HTTP and SSE, on a raw socket, so that the load leaves the processor to the server.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::model::Script;

/// One kept-alive connection.
pub struct Client {
    socket: BufReader<TcpStream>,
    host: String,
    /// A header line, or nothing.
    key: String,
    line: String,
    /// What has arrived of the event stream, and has not been handed on.
    unread: Vec<u8>,
}

/// The head of a request or a response.
pub struct Head {
    pub first_line: String,
    pub content_length: usize,
}

impl Head {
    pub async fn read(socket: &mut BufReader<TcpStream>) -> Result<Self> {
        let (mut head, mut line) = (Self { first_line: String::new(), content_length: 0 }, String::new());
        socket.read_line(&mut head.first_line).await?;
        while line != "\r\n" {
            line.clear();
            ensure!(socket.read_line(&mut line).await? > 0, "the connection closed");
            if let Some(length) = line.strip_prefix("content-length:") {
                head.content_length = length.trim().parse()?;
            }
        }
        Ok(head)
    }

    pub async fn body(&self, socket: &mut BufReader<TcpStream>) -> Result<String> {
        let mut body = vec![0; self.content_length];
        socket.read_exact(&mut body).await?;
        Ok(String::from_utf8(body)?)
    }
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (key, line, unread) = Default::default();
        Ok(Self { socket: BufReader::new(socket), host: "localhost".into(), key, line, unread })
    }

    pub fn with_host(self, host: &str) -> Self {
        Self { host: host.into(), ..self }
    }

    pub fn with_key(self, key: &str) -> Self {
        Self { key: format!("x-api-key: {key}\r\n"), ..self }
    }

    pub async fn get(&mut self, path: &str) -> Result<String> {
        self.call("GET", path, "").await
    }

    /// The body of a 200.
    pub async fn call(&mut self, method: &str, path: &str, body: &str) -> Result<String> {
        self.send(method, path, body).await?.body(&mut self.socket).await
    }

    /// Returns once the reply's head has arrived, if that says 200.
    pub async fn send(&mut self, method: &str, path: &str, body: &str) -> Result<Head> {
        self.begin(method, path, body.len(), body).await?;
        self.reply().await.with_context(|| format!("{method} {path}"))
    }

    /// Sends a request's head, and the `start` of a body of this `length`.
    pub async fn begin(&mut self, method: &str, path: &str, length: usize, start: &str) -> Result<()> {
        let Self { host, key, .. } = self;
        let request =
            format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{key}content-length: {length}\r\n\r\n{start}");
        Ok(self.socket.write_all(request.as_bytes()).await?)
    }

    /// Reads a reply's head, which must say 200.
    pub async fn reply(&mut self) -> Result<Head> {
        let head = Head::read(&mut self.socket).await?;
        if !head.first_line.starts_with("HTTP/1.1 200") {
            bail!("{} {}", head.first_line.trim(), head.body(&mut self.socket).await?);
        }
        Ok(head)
    }

    /// Reads an event stream through its next `TurnEnd`, and hands on the text of each `StreamDelta`.
    pub async fn read_turn(&mut self, mut on_text: impl FnMut(&str)) -> Result<()> {
        loop {
            ensure!(self.read_chunk().await? > 0, "the stream ended before the turn did");
            let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let mut is_over = false;
            for data in str::from_utf8(&self.unread[..whole])?.lines().filter(|line| line.starts_with("data:")) {
                match field(data, r#""type":""#) {
                    Some("StreamDelta") => on_text(field(data, r#""content":""#).context("a delta with no content")?),
                    Some("TurnEnd") if data.contains(r#""completion_status":"completed""#) => is_over = true,
                    Some("ToolResultDelta") if data.contains(r#""is_error":false"#) => {}
                    Some("TurnEnd" | "ToolResultDelta" | "Error" | "ProviderRetry") => bail!("unexpected {data}"),
                    _ => {}
                }
            }
            self.unread.drain(..whole);
            if is_over {
                return Ok(());
            }
        }
    }

    /// Reads an event stream through its next `ApprovalRequest`, and gives that request's id.
    pub async fn read_approval(&mut self) -> Result<String> {
        loop {
            ensure!(self.read_chunk().await? > 0, "the stream ended with no request for approval");
            if let Some(id) = field(str::from_utf8(&self.unread)?, r#""request_id":""#) {
                return Ok(id.to_owned());
            }
        }
    }

    /// The chunk's length, which is 0 for the last.
    async fn read_chunk(&mut self) -> Result<usize> {
        self.line.clear();
        self.socket.read_line(&mut self.line).await?;
        let length = usize::from_str_radix(self.line.trim(), 16).context("the stream broke off")?;
        let start = self.unread.len();
        self.unread.resize(start + length + "\r\n".len(), 0);
        self.socket.read_exact(&mut self.unread[start..]).await?;
        self.unread.truncate(start + length);
        Ok(length)
    }
}

/// A JSON string that holds no escapes, found without parsing the rest.
fn field<'a>(json: &'a str, opening: &str) -> Option<&'a str> {
    json.split_once(opening)?.1.split('"').next()
}

pub struct Session {
    pub path: String,
    client: Client,
}

/// How a turn looked to its client.
pub struct Turn {
    pub first_delta: Duration,
    pub whole: Duration,
}

impl Session {
    pub async fn create(address: SocketAddr, options: &Value) -> Result<Self> {
        Self::create_on(Client::connect(address).await?, options).await
    }

    pub async fn create_on(mut client: Client, options: &Value) -> Result<Self> {
        let session = client.call("POST", "/sessions", &options.to_string()).await?;
        let id = field(&session, r#""session_id":""#).context("a session with no id")?;
        Ok(Self { path: format!("/sessions/{id}"), client })
    }

    pub fn id(&self) -> &str {
        self.path.trim_start_matches("/sessions/")
    }

    pub async fn reconnect(&self, address: SocketAddr) -> Result<Self> {
        Ok(Self { path: self.path.clone(), client: Client::connect(address).await? })
    }

    pub async fn prompt(&mut self, prompt: &str, on_text: impl FnMut(&str)) -> Result<()> {
        self.client.send("POST", &format!("{}/prompt", self.path), &json!({"prompt": prompt}).to_string()).await?;
        self.client.read_turn(on_text).await?;
        while self.client.read_chunk().await? > 0 {}
        Ok(())
    }

    /// Runs a turn, and fails unless all of its text arrives.
    pub async fn turn(&mut self, script: Script) -> Result<Turn> {
        self.turn_with("", script).await
    }

    /// As [`Self::turn`], with more text in the prompt.
    pub async fn turn_with(&mut self, filler: &str, script: Script) -> Result<Turn> {
        let (began, mut first_delta, mut text) = (Instant::now(), None, String::new());
        let on_text = |piece: &str| {
            first_delta.get_or_insert_with(|| began.elapsed());
            text.push_str(piece);
        };
        self.prompt(&format!("{filler}{script}"), on_text).await?;
        let whole = began.elapsed();
        ensure!(script.is_whole(&text), "text was lost: {} bytes came for {script}", text.len());
        Ok(Turn { first_delta: first_delta.unwrap_or(whole), whole })
    }
}
