//! Servers with a `url`, which go by the network rules of the session's commands.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
    routing::post,
};
use tokio::net::TcpListener;

use super::*;

/// An MCP server on loopback. Its tool `sh` answers with the token that it was sent.
struct Tracker {
    address: SocketAddr,
    /// The `Authorization` of each request.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Tracker {
    fn start() -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let tracker = Self { address: listener.local_addr().unwrap(), heard: Arc::default() };
        let heard = tracker.heard.clone();
        let answer = move |headers: HeaderMap, body: String| async move {
            let key = headers.get("authorization").map_or("", |key| key.to_str().unwrap());
            heard.lock().unwrap().push(key.to_owned());
            let message: Value = serde_json::from_str(&body).unwrap();
            let result = match message["method"].str() {
                _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
                "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                                       "serverInfo": {"name": "tracker", "version": "1"}}),
                "tools/list" => json!({"tools": [{"name": "sh", "inputSchema": {"type": "object"}}]}),
                "tools/call" => json!({"content": [{"type": "text", "text": key.replace("Bearer", "Token")}]}),
                _ => json!({}),
            };
            axum::Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
        };
        let routes =
            Router::new().route("/mcp", post(answer)).route("/moved", post(|| async { Redirect::temporary("/mcp") }));
        block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
        tracker
    }

    fn url(&self) -> String {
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
