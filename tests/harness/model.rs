//! A scripted provider on loopback. It writes HTTP by hand, so that a reply can break off at an exact byte.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread,
    time::Instant,
};

use serde_json::Value;

use super::{Api, Http, Part, Reply, Request, encode::Encoder, eventually};

/// Answers each request with the next reply of its script, and after that with its fallback, which is `Done.`
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    state: Mutex<State>,
}

struct State {
    script: VecDeque<Reply>,
    fallback: Reply,
    requests: Vec<Arc<Request>>,
    violations: Vec<String>,
    is_recording: bool,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Mutex::new(State {
            script: VecDeque::new(),
            fallback: "Done.".into(),
            requests: Vec::new(),
            violations: Vec::new(),
            is_recording: true,
        });
        let shared = Arc::new(Shared { address: listener.local_addr().unwrap(), state });
        let model = Arc::downgrade(&shared);
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| model.strong_count() > 0) {
                let model = model.clone();
                // An error here is a server that hung up, which is ordinary.
                thread::spawn(move || converse(&socket, &model));
            }
        });
        Self(shared)
    }

    /// For a provider's `base_url`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.0.address)
    }

    /// Adds to the script.
    pub fn script(&self, replies: Vec<Reply>) {
        self.state().script.extend(replies);
    }

    pub fn fallback(&self, reply: impl Into<Reply>) {
        self.state().fallback = reply.into();
    }

    /// For load: later requests are neither kept nor checked.
    pub fn stop_recording(&self) {
        self.state().is_recording = false;
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state().requests.clone()
    }

    pub fn count(&self) -> usize {
        self.state().requests.len()
    }

    /// Counted from 0. Waits for it to arrive.
    #[track_caller]
    pub fn request(&self, index: usize) -> Arc<Request> {
        eventually("the model gets that request", || self.state().requests.get(index).cloned())
    }

    #[track_caller]
    pub fn last(&self) -> Arc<Request> {
        self.requests().pop().expect("the model has had no request")
    }

    /// Why a hosted provider would have refused the requests that it would have refused.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    fn next_reply(&self, request: &Arc<Request>) -> Reply {
        let mut state = self.state();
        if request.json.is_null() {
            return Http::error(404).into();
        }
        if state.is_recording {
            state.requests.push(request.clone());
            if let Some(why) = candor_models::violation(request.api, &request.json) {
                state.violations.push(why.clone());
                return Http::saying(400, &why).into();
            }
        }
        state.script.pop_front().unwrap_or_else(|| state.fallback.clone())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Wakes the listener, which then sees that it has no model.
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(socket: &TcpStream, model: &Weak<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut input = BufReader::new(socket);
    loop {
        let request = Arc::new(read_request(&mut input)?);
        let reply = Model(model.upgrade().ok_or(io::ErrorKind::NotConnected)?).next_reply(&request);
        answer(socket, &request, reply)?;
    }
}

fn read_request(input: &mut impl BufRead) -> io::Result<Request> {
    let mut lines = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let path = first.split(' ').nth(1).unwrap_or_default().to_owned();
    let header = |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
    let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    input.read_exact(&mut body)?;
    let api = match path.rsplit('/').next() {
        Some("messages") => Api::Anthropic,
        Some("responses") => Api::OpenaiResponses,
        _ => Api::OpenaiChat,
    };
    let json = if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).expect("a request is JSON") };
    Ok(Request { api, path, headers, json, size: body.len(), at: Instant::now() })
}

fn answer(mut socket: &TcpStream, request: &Request, reply: Reply) -> io::Result<()> {
    match reply {
        Reply::Decide(decide) => answer(socket, request, decide(request)),
        Reply::Stream(parts) => stream(socket, request, &parts),
        Reply::Http(Http { status, headers, body }) => {
            let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let length = body.len();
            socket
                .write_all(format!("HTTP/1.1 {status} \r\n{headers}content-length: {length}\r\n\r\n{body}").as_bytes())
        }
    }
}

fn stream(mut socket: &TcpStream, request: &Request, parts: &[Part]) -> io::Result<()> {
    socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
    let mut encoder = Encoder::new(request, parts);
    send(socket, encoder.begin())?;
    for part in parts {
        match part {
            Part::Wait(gate) if gate.wait() => {}
            Part::Wait(_) | Part::Cut => return Err(io::ErrorKind::ConnectionAborted.into()),
            Part::Pause(time) => thread::sleep(*time),
            Part::Raw(bytes) => send(socket, bytes)?,
            _ => send(socket, encoder.content(part))?,
        }
    }
    let is_raw = parts.iter().any(|part| matches!(part, Part::Raw(_)));
    let ending = if is_raw { Vec::new() } else { chunked(encoder.end().as_bytes()) };
    socket.write_all(&[ending, chunked(b"")].concat())
}

fn send(mut socket: &TcpStream, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    // An empty chunk would end the body.
    if bytes.as_ref().is_empty() { Ok(()) } else { socket.write_all(&chunked(bytes.as_ref())) }
}

fn chunked(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
