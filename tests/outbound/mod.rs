//! How Candor reaches providers and the operator's MCP servers: revisions, refusals, TLS, proxies and floods.

mod interim;
mod mcp;
mod tls;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response as Answer},
    routing::post,
};
use tokio::net::TcpListener;

use crate::harness::*;

const STATELESS: &str = "2026-07-28";

/// An MCP server on streamable HTTP that speaks one revision. Its tool `echo` answers with the argument `result`, or with
/// `status` and `body`.
#[derive(Clone)]
struct Desk {
    revision: &'static str,
    address: SocketAddr,
    heard: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

impl Desk {
    fn start(revision: &'static str) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let desk = Self { revision, address: listener.local_addr().unwrap(), heard: Arc::default() };
        let routes = Router::new().route("/mcp", post(answer)).with_state(desk.clone());
        block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
        desk
    }

    fn setup(&self) -> Setup {
        Setup::new().toml(format!("mcp.desk.url = 'http://{}/mcp'", self.address))
    }

    fn times_asked(&self, method: &str) -> usize {
        self.heard.lock().unwrap().iter().filter(|(_, asked)| asked["method"] == method).count()
    }
}

async fn answer(State(desk): State<Desk>, headers: HeaderMap, axum::Json(asked): axum::Json<Value>) -> Answer {
    desk.heard.lock().unwrap().push((headers.clone(), asked.clone()));
    let (method, arguments) = (asked["method"].str(), &asked["params"]["arguments"]);
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let is_stateless = asked["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == STATELESS
        && header("mcp-protocol-version") == Some(STATELESS)
        && header("mcp-method") == Some(method);
    if !header("user-agent").is_some_and(|agent| agent.starts_with("candor/")) {
        return StatusCode::FORBIDDEN.into_response();
    }
    if is_stateless != (desk.revision == STATELESS) {
        let error = json!({"code": -32022, "message": "Unsupported.", "data": {"supported": [desk.revision]}});
        return (StatusCode::BAD_REQUEST, axum::Json(json!({"jsonrpc": "2.0", "id": null, "error": error})))
            .into_response();
    }
    if let Some(status) = arguments["status"].as_u64() {
        return (StatusCode::from_u16(status as u16).unwrap(), axum::Json(arguments["body"].clone())).into_response();
    }
    let instructions = format!("Search first. Request {}. {}", desk.heard.lock().unwrap().len(), "é".repeat(50_000));
    let result = match method {
        "initialize" => json!({"protocolVersion": desk.revision, "capabilities": {"tools": {}},
            "serverInfo": {"name": "desk", "version": "1"}, "instructions": instructions}),
        "server/discover" => json!({"resultType": "complete", "supportedVersions": [STATELESS], "ttlMs": 0,
            "cacheScope": "private", "capabilities": {"tools": {}}, "instructions": instructions}),
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        "tools/call" => arguments["result"].clone(),
        "ping" if !is_stateless => json!({}),
        _ if asked["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let event = format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": asked["id"], "result": result}));
    ([("content-type", "text/event-stream")], event).into_response()
}

fn session(rig: &Rig, script: Vec<Reply>) -> Session {
    rig.session_with(json!({"mcp_servers": ["desk"]}), script)
}

fn echo(result: Value) -> Part {
    call("mcp__desk__echo", json!({"result": result}))
}

fn say(text: &str) -> Part {
    echo(json!({"content": [{"type": "text", "text": text}]}))
}

fn shown(turn: &Turn) -> Vec<&str> {
    turn.results().iter().map(|result| result["display_result"].str()).collect()
}
