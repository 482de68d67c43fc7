//! Attempts over real sockets, against a scripted server.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::*;

const STREAM: &str = "HTTP/1.1 200 OK\r\nrequest-id: req_7\r\ntransfer-encoding: chunked\r\n\r\n";
const END: &str = "0\r\n\r\n";
const PATIENT_MS: u64 = 60_000;

/// The server's end of one connection.
struct Peer(BufReader<TcpStream>);

impl Peer {
    async fn accept(listener: &TcpListener) -> Self {
        Self(BufReader::new(listener.accept().await.unwrap().0))
    }

    /// Reads a request, and returns its head in lower case.
    async fn request(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).await.unwrap(), 0, "the client hung up");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        self.0.read_exact(&mut vec![0; length.unwrap_or(0)]).await.unwrap();
        head.to_lowercase()
    }

    async fn send(&mut self, bytes: &str) {
        self.0.write_all(bytes.as_bytes()).await.unwrap();
    }

    async fn answer(&mut self, status: u16, headers: &str, body: &str) -> String {
        let head = self.request().await;
        self.send(&format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())).await;
        head
    }

    /// Accepts a request and begins its reply with the word "hi".
    async fn begin(listener: &TcpListener) -> Self {
        let mut peer = Self::accept(listener).await;
        peer.request().await;
        peer.send(&format!("{STREAM}{}", chunk(&sse(&[delta(json!({"content": "hi"}))])))).await;
        peer
    }
}

fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

async fn serve(settings: &str, idle_timeout_ms: u64, log_bodies: bool) -> (TcpListener, Model) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let tables = toml::from_str(&format!("[p]\nbase_url = 'http://{address}/v1'\napi_key_env = 'KEY'\n{settings}"));
    let retry = RetrySettings { idle_timeout_ms, ..RetrySettings::default() };
    let providers = Providers::new(tables.unwrap(), &retry, log_bodies, &|name| (name == "KEY").then(|| "sk-1".into()));
    (listener, providers.unwrap().model("p/m").unwrap())
}

async fn attempt(model: &Model) -> Result<Reply, Fault> {
    let mut stream = model.stream(&request(vec![user("Hello.")])).await?;
    loop {
        if let Piece::Done(reply) = stream.next().await? {
            return Ok(reply);
        }
    }
}

#[tokio::test]
async fn each_api_has_its_path_and_its_header_for_the_key() {
    let cases = [
        ("headers.x-team = 'a'", ["post /v1/chat/completions ", "authorization: bearer sk-1", "x-team: a"]),
        ("api = 'openai-responses'", ["post /v1/responses ", "authorization: bearer sk-1", "application/json"]),
        ("api = 'anthropic'", ["post /v1/messages ", "x-api-key: sk-1", "anthropic-version: 2023-06-01"]),
        ("preset = 'anthropic'", ["authorization: bearer sk-1", "version: 2026-10-21", "beta: thinking-binding"]),
    ];
    for (settings, expected) in cases {
        let (listener, model) = serve(settings, PATIENT_MS, false).await;
        let server = async { Peer::accept(&listener).await.answer(429, "retry-after: 2\r\n", "{}").await };
        let (head, fault) = tokio::join!(server, attempt(&model));
        assert!(expected.iter().all(|line| head.contains(line)), "{head}");
        assert_eq!(fault.unwrap_err().retry_after, Some(Duration::from_secs(2)));
    }
}

#[tokio::test]
async fn a_tenant_never_gets_the_operators_key() {
    for key in [Some("sk-2".to_owned()), None] {
        let (listener, model) = serve("", PATIENT_MS, false).await;
        let model = model.with_key(key.clone());
        let (head, _) =
            tokio::join!(async { Peer::accept(&listener).await.answer(401, "", "").await }, attempt(&model));
        assert_eq!((head.contains("sk-1"), head.contains("sk-2")), (false, key.is_some()));
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (listener, model) = serve("", PATIENT_MS, false).await;
    let server = async { Peer::accept(&listener).await.answer(307, "location: /elsewhere\r\n", "").await };
    assert_eq!(tokio::join!(server, attempt(&model)).1.unwrap_err().code(), "redirect");
}

#[tokio::test]
async fn a_connection_is_used_again() {
    let (listener, model) = serve("", PATIENT_MS, false).await;
    let reply = format!("{STREAM}{}", chunk(&sse(&[delta(json!({"content": "hi"})), json!("[DONE]")])));
    let (done, is_done) = tokio::sync::oneshot::channel();
    let server = async {
        let mut peer = Peer::accept(&listener).await;
        peer.request().await;
        peer.send(&reply).await;
        is_done.await.unwrap();
        peer.send(END).await;
        peer.answer(402, "", "").await;
    };
    let client = async {
        attempt(&model).await.unwrap();
        done.send(()).unwrap();
        // An attempt that is sent on another connection is given up.
        loop {
            tokio::select! {
                biased;
                second = attempt(&model) => break second.unwrap_err(),
                _ = async { Peer::accept(&listener).await.request().await } => {}
            }
        }
    };
    assert_eq!(tokio::join!(server, client).1.kind, FaultKind::Quota);
}

#[tokio::test]
async fn a_dropped_connection_is_a_cut_unless_the_reply_was_whole() {
    let (listener, model) = serve("", PATIENT_MS, false).await;
    let fault = tokio::join!(async { drop(Peer::begin(&listener).await) }, attempt(&model)).1.unwrap_err();
    assert_eq!((fault.code(), fault.status, fault.request_id.as_deref()), ("cut_stream", Some(200), Some("req_7")));

    let server = async { Peer::begin(&listener).await.send(&chunk(&sse(&[finish("stop")]))).await };
    assert_eq!(tokio::join!(server, attempt(&model)).1.unwrap().stop, Stop::Done);
}

#[tokio::test]
async fn keep_alives_and_empty_deltas_are_not_progress() {
    let (listener, model) = serve("", 200, false).await;
    let noise = chunk(&format!(": wait\n\n{}", sse(&[delta(json!({"content": ""}))])));
    let server = async {
        let mut peer = Peer::begin(&listener).await;
        while peer.0.write_all(noise.as_bytes()).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = server => unreachable!(),
        reply = attempt(&model) => assert_eq!(reply.unwrap_err().code(), "stalled"),
    }
}

#[tokio::test]
async fn a_server_that_never_answers_has_stalled() {
    let (_listener, model) = serve("", 20, false).await;
    assert_eq!(attempt(&model).await.unwrap_err().code(), "stalled");
}

#[tokio::test]
async fn giving_up_on_next_loses_nothing() {
    let (listener, model) = serve("", PATIENT_MS, false).await;
    let hello = request(vec![user("Hello.")]);
    let (mut peer, stream) = tokio::join!(Peer::begin(&listener), model.stream(&hello));
    let mut stream = stream.unwrap();
    assert_eq!(stream.next().await, Ok(Piece::Text("hi".into())));

    let event = sse(&[delta(json!({"content": "there"}))]);
    let (first, second) = event.split_at(20);
    peer.send(&chunk(first)).await;
    assert!(tokio::time::timeout(Duration::from_millis(20), stream.next()).await.is_err());
    peer.send(&chunk(second)).await;
    assert_eq!(stream.next().await, Ok(Piece::Text("there".into())));
}

#[tokio::test]
async fn an_endless_error_is_read_only_so_far() {
    let (listener, model) = serve("", PATIENT_MS, false).await;
    let server = async {
        let mut peer = Peer::accept(&listener).await;
        peer.request().await;
        peer.send("HTTP/1.1 502 X\r\n\r\n").await;
        while peer.0.write_all(&[b'x'; 4096]).await.is_ok() {}
    };
    assert_eq!(tokio::join!(server, attempt(&model)).1.unwrap_err().status, Some(502));
}

#[tokio::test]
async fn a_probe_lists_models_or_else_sends_an_empty_request() {
    let cases = [
        (&[(200, "{}")][..], Ok(())),
        (&[(200, "<html>")], Err("unreadable_reply")),
        (&[(401, "")], Err("auth")),
        (&[(404, ""), (400, "")], Ok(())),
        (&[(404, ""), (404, "")], Err("not_found")),
    ];
    for (answers, expected) in cases {
        let (listener, model) = serve("", PATIENT_MS, false).await;
        let server = async {
            for (&(status, body), start) in answers.iter().zip(["get /v1/models ", "post /v1/chat/completions "]) {
                let head = Peer::accept(&listener).await.answer(status, "connection: close\r\n", body).await;
                assert!(head.starts_with(start), "{head}");
            }
        };
        assert_eq!(tokio::join!(server, model.probe()).1.map_err(|fault| fault.code()), expected);
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut *self.0.lock().unwrap(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn bodies_are_logged_only_on_request_and_keys_never() {
    for log_bodies in [false, true] {
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
        let _guard = tracing::subscriber::set_default(subscriber);
        let (listener, model) = serve("", PATIENT_MS, log_bodies).await;
        let server = async { Peer::accept(&listener).await.answer(401, "", "Wrong key sk-1").await };
        tokio::join!(server, attempt(&model)).1.unwrap_err();

        let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
        assert_eq!(["Hello.", "Wrong key", "sk-1"].map(|text| log.contains(text)), [log_bodies, log_bodies, false]);
    }
}
