//! Servers with a `url`, which go by the network rules of the session's commands.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
    routing::post,
};
use tokio::net::TcpListener;

use super::*;

const EVENTS: (&str, &str) = ("content-type", "text/event-stream");

/// An MCP server on loopback. Its tool `sh` answers with the token that it was sent, and with as many `zeros` as it is
/// asked for. Its stream of events ends at once, and asks to be picked up with no pause.
pub(super) struct Tracker {
    pub address: SocketAddr,
    /// The `Authorization` of each request.
    heard: Arc<Mutex<Vec<String>>>,
    /// When each stream of events was asked for.
    streams: Arc<Mutex<Vec<Instant>>>,
    goodbyes: Arc<AtomicUsize>,
}

impl Tracker {
    pub fn start() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (heard, streams, goodbyes) = Default::default();
        let tracker = Self { address: listener.local_addr().unwrap(), heard, streams, goodbyes };
        let (heard, streams, goodbyes) = (tracker.heard.clone(), tracker.streams.clone(), tracker.goodbyes.clone());
        let answer = move |headers: HeaderMap, body: String| async move {
            let key = headers.get("authorization").map_or("", |key| key.to_str().unwrap());
            heard.lock().unwrap().push(key.to_owned());
            let message: Value = serde_json::from_str(&body).unwrap();
            let arguments = &message["params"]["arguments"];
            let zeros = arguments["zeros"].as_u64().map(|count| json!({"a": vec![0; count as usize]}));
            let result = match message["method"].str() {
                _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
                "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                                       "serverInfo": {"name": "tracker", "version": "1"}}),
                "tools/list" => json!({"tools": [{"name": "sh", "inputSchema": {"type": "object"}}]}),
                "tools/call" => json!({"content": [{"type": "text", "text": key.replace("Bearer", "Token")}],
                                       "structuredContent": zeros}),
                _ => json!({}),
            };
            let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
            match arguments["as_event"] == true {
                true => ([EVENTS], format!("data: {reply}\n\n")).into_response(),
                false => ([("mcp-session-id", "1")], axum::Json(reply)).into_response(),
            }
        };
        let stream = move || async move {
            streams.lock().unwrap().push(Instant::now());
            ([EVENTS], "retry: 0\nid: 1\ndata:\n\n")
        };
        let goodbye = move || async move { _ = goodbyes.fetch_add(1, SeqCst) };
        let mcp = post(answer).get(stream).delete(goodbye);
        let routes = Router::new().route("/mcp", mcp).route("/moved", post(|| async { Redirect::temporary("/mcp") }));
        block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
        tracker
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }
}

fn at(url: &str) -> Value {
    json!({"name": "desk", "url": url, "headers": {"Authorization": format!("Bearer {SECRET}")}})
}

#[test]
fn a_server_that_commands_could_reach_is_called_with_its_headers() {
    let tracker = Tracker::start();
    let shared = with_key().toml("sandbox = { always = true, network = true }");
    for setup in [with_key(), shared, sandboxed(&[&tracker.address.to_string()])] {
        let rig = setup.start();
        let session = session(&rig, at(&tracker.url()), script![sh("")]);
        let turn = session.prompt("Go.").ok();
        assert_eq!((said(&turn), &turn.effects["still_running"]), (vec!["Token [masked secret]"], &json!(false)));
        session.get("").ok().assert_fits(json!({"mcp_details": [{"headers": ["Authorization"]}]}));
        assert!(!rig.stores(SECRET));
    }
    assert!(tracker.heard().iter().all(|key| *key == format!("Bearer {SECRET}")));
}

#[test]
fn a_stream_is_picked_up_only_after_a_pause_and_a_server_that_is_unlisted_gets_a_goodbye() {
    let tracker = Tracker::start();
    let rig = sandboxed(&[&tracker.address.to_string()]).start();
    let session = session(&rig, at(&tracker.url()), script![]);
    session.prompt("Go.").ok();
    let streams = eventually("the stream is picked up", || {
        Some(tracker.streams.lock().unwrap().clone()).filter(|it| it.len() > 2)
    });
    assert!(streams[2] - streams[0] >= Duration::from_millis(500));
    session.patch(json!({"mcp_servers": []})).ok();
    wait_until("the server hears that its session is over", || tracker.goodbyes.load(SeqCst) == 1);
}

#[test]
fn a_server_that_they_could_not_reach_hears_nothing() {
    let (listed, other) = (Tracker::start(), Tracker::start());
    let by_name = format!("localhost:{}", other.address.port());
    let rig = sandboxed(&[&listed.address.to_string(), &by_name]).start();
    let cases = [
        (other.url(), "not in the session's `allowed_hosts`"),
        (format!("http://{by_name}/mcp"), "inside the sandbox"),
        (format!("http://{}/moved", listed.address), "HTTP 307"),
    ];
    for (url, cause) in cases {
        assert_contains(notice(&session(&rig, at(&url), script![]).prompt("Go.").ok()), cause);
    }
    let closed = sandboxed(&[]).start();
    assert_contains(notice(&session(&closed, at(&other.url()), script![]).prompt("Go.").ok()), "inside the sandbox");
    assert_eq!([listed.heard(), other.heard()].concat(), [""; 0]);
}

#[test]
fn localhost_is_a_server_that_the_session_runs_in_its_sandbox() {
    let rig = sandboxed(&[]).start();
    let session = session(&rig, json!({"name": "desk", "url": "http://localhost:8000/mcp"}), script![]);
    let serve =
        "node -e \"http.createServer((_, reply) => reply.writeHead(418).end()).listen(8000, () => console.log('up'))\"";
    let task = session.post("/tasks", json!({"command": serve})).ok();
    wait_until("it listens", || session.get(&format!("/tasks/{}", task["task_id"].str())).ok()["stdout"] == "up\n");
    assert_contains(notice(&session.prompt("Go.").ok()), "HTTP 418");
}

#[test]
fn tls_ends_in_the_server_and_checks_the_certificate() {
    let (tracker, authority) = (Tracker::start(), Authority::new());
    let url = format!("https://localhost:{}/mcp", authority.front(tracker.address, "h2"));
    let setup = with_key().toml("sandbox = { always = true, network = true }");
    let doubting = setup.clone().start();
    assert_contains(notice(&session(&doubting, at(&url), script![]).prompt("Go.").ok()), "certificate");
    let trusting = setup.env("SSL_CERT_FILE", authority.file().display()).start();
    assert_eq!(said(&session(&trusting, at(&url), script![sh("")]).prompt("Go.").ok()), ["Token [masked secret]"]);
}

#[test]
fn a_host_that_leaves_a_tenants_list_is_not_called_again_even_in_the_same_turn() {
    let (tracker, gate) = (Tracker::start(), Gate::new());
    let rig = with_key().toml("auth.required = true").start();
    let set_hosts =
        |hosts| crate::hosting::admin(&rig.server).put("/admin/tenants/acme", json!({"allowed_hosts": hosts})).ok();
    set_hosts(json!([tracker.address]));
    let session =
        rig.server.tenant("acme").create(json!({"approval_policy": "yolo", "mcp_servers": [at(&tracker.url())]}));
    rig.model.script(script![sh(""), reply!["a", &gate, sh("")]]);
    let mut stream = session.start("Go.");
    stream.until("StreamDelta");
    set_hosts(json!([]));
    let heard = tracker.heard().len();
    gate.open();
    json!(stream.turn().ok().results()).assert_fits(json!([{"outcome": "completed"}, {"outcome": "not_run"}]));
    assert_eq!(tracker.heard().len(), heard);
}
