use std::sync::Mutex;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;

use super::*;
use crate::Source;

#[derive(Default)]
struct Memory {
    /// The one session that the server knows. Raising it forgets that one.
    session: u32,
    calls: Vec<String>,
}

struct Server {
    memory: Arc<Mutex<Memory>>,
    task: JoinHandle<()>,
    settings: ServerSettings,
    /// Keeps the port from other tests once the listener has gone.
    _port: TcpSocket,
}

async fn start() -> (Server, Connection) {
    let _port = TcpSocket::new_v4().unwrap();
    _port.set_reuseaddr(true).unwrap();
    _port.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = TcpListener::bind(_port.local_addr().unwrap()).await.unwrap();
    let settings = ServerSettings {
        url: Some(format!("http://{}/SECRET", listener.local_addr().unwrap())),
        bearer_token_env: Some("CARGO_PKG_NAME".to_owned()),
        ..ServerSettings::default()
    };
    let memory = Arc::default();
    let routes = Router::new().route("/SECRET", post(answer)).with_state(Arc::clone(&memory));
    let task = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
    let connection = connection(settings.clone());
    (Server { memory, task, settings, _port }, connection)
}

async fn answer(State(memory): State<Arc<Mutex<Memory>>>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let mut memory = memory.lock().unwrap();
    let session = memory.session.to_string();
    let (method, parameters) = (request["method"].as_str().unwrap(), &request["params"]);
    memory.calls.extend(parameters["name"].as_str().map(str::to_owned));
    if headers.get("authorization").is_none_or(|it| it != "Bearer candor-tools") {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer SECRET")]).into_response();
    }
    if method != "initialize" && headers["mcp-session-id"] != session {
        return StatusCode::NOT_FOUND.into_response();
    }
    let events = |text: &'static str| ([("content-type", "text/event-stream")], Body::from(text)).into_response();
    let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match (method, parameters["name"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }),
        ("ping", _) => json!({}),
        ("tools/list", _) if parameters["cursor"].is_null() => {
            json!({"tools": [tool("a_b"), tool("a.b"), tool("a/b"), tool(&"é".repeat(99))], "nextCursor": "again"})
        }
        ("tools/list", _) => json!({"nextCursor": "again", "tools": [
            tool("a_b"),
            {"name": "0dd", "inputSchema": {"properties": {"a": {"pattern": "(?=a)"}}}},
        ]}),
        (_, Some("cut")) => return events(": nothing\n\n"),
        (_, Some("cut_after_id")) => return events("id: 1\ndata:\n\n"),
        (_, Some(name @ ("long_json" | "long_event"))) => {
            let kind = if name == "long_json" { "application/json" } else { "text/event-stream" };
            let text = " ".repeat(MAX_MESSAGE_BYTES + 1);
            let result = json!({"content": [{"type": "text", "text": text}]});
            let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
            let body = if name == "long_json" { reply.to_string() } else { format!("data: {reply}\n\n") };
            return ([("content-type", kind)], body).into_response();
        }
        (_, Some("crash")) => return StatusCode::BAD_GATEWAY.into_response(),
        (_, Some("moved")) => return (StatusCode::TEMPORARY_REDIRECT, [("location", "/SECRET")]).into_response(),
        (_, Some("refuse")) => {
            let error = json!({"code": -32602, "message": "No such tool."});
            return Json(json!({"jsonrpc": "2.0", "id": request["id"], "error": error})).into_response();
        }
        (_, Some("echo")) => parameters["arguments"].clone(),
        (_, Some(name)) => json!({"content": [{"type": "text", "text": name}]}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    ([("mcp-session-id", session)], Json(reply)).into_response()
}

#[tokio::test]
async fn an_endless_list_of_odd_names_is_made_legal() {
    let (_server, connection) = start().await;
    let tools = connection.tools().await.unwrap();
    assert_eq!(tools.len(), 5);
    assert!(tools.is_sorted_by(|a, b| a.name < b.name));
    for tool in &tools {
        assert!(tool.name.len() <= 64 && tool.name.chars().all(crate::definition::is_name_character));
    }
    let plain = tools.iter().find(|tool| tool.name == "mcp__test__a_b").unwrap();
    assert!(matches!(&plain.source, Source::Mcp { tool, .. } if tool == "a_b"));
    // A schema that we cannot compile leaves the judging to its server.
    assert_eq!(tools[0].check(r#"{"a": "b"}"#), Ok(json!({"a": "b"})));
}

#[tokio::test]
async fn a_result_is_bounded_and_keeps_its_parts() {
    let (_server, connection) = start().await;
    let mut content = vec![json!({"type": "text", "text": "é".repeat(100_000)})];
    content.extend(vec![json!({"type": "image", "mimeType": "image/png", "data": "AQID"}); 9]);
    let result = json!({"content": content, "structuredContent": {"n": 1}, "isError": true});
    let Outcome::Completed { text, images, structured, is_error } = connection.call("echo", result).await else {
        panic!("unknown");
    };
    assert!(text.len() < 66_000 && text.contains("bytes left out") && text.ends_with("may have 8.]\n{\"n\":1}"));
    assert_eq!((images, structured, is_error), (vec![vec![1, 2, 3]; 8], Some(json!({"n": 1})), true));
    assert_eq!(connection.call("refuse", json!({})).await, Outcome::error("No such tool."));
}

#[tokio::test]
async fn a_call_that_is_lost_is_unknown_and_never_sent_again() {
    let (server, connection) = start().await;
    let faults = ["cut", "cut_after_id", "crash", "moved", "long_json", "long_event"];
    for fault in faults {
        let outcome = connection.call(fault, json!({})).await;
        assert!(matches!(outcome, Outcome::Unknown(cause) if cause.contains("lost")), "{fault}: {outcome:?}");
    }
    assert_eq!(text_of(&connection, "fine").await, "fine");
    assert_eq!(server.memory.lock().unwrap().calls, [&faults[..], &["fine"]].concat());
}

#[tokio::test]
async fn a_forgotten_session_is_renewed_by_connect_and_never_by_a_call() {
    let (server, connection) = start().await;
    connection.connect().await.unwrap();
    server.memory.lock().unwrap().session += 1;
    connection.connect().await.unwrap();
    assert_eq!(text_of(&connection, "one").await, "one");
    server.memory.lock().unwrap().session += 1;
    assert!(text_of(&connection, "two").await.contains("HTTP 404"));
    assert_eq!(text_of(&connection, "three").await, "three");
    assert_eq!(server.memory.lock().unwrap().calls, ["one", "two", "three"]);
}

#[tokio::test]
async fn an_unreachable_server_is_known_before_the_call() {
    let (server, client) = start().await;
    let stranger = connection(ServerSettings { bearer_token_env: None, ..server.settings });
    let refused = stranger.tools().await.unwrap_err().to_string();
    assert!(refused.contains("refused the credentials") && !refused.contains("SECRET"), "{refused}");

    let listed = names(&client).await;
    server.task.abort();
    server.task.await.unwrap_err();
    let gone = client.connect().await.unwrap_err().to_string();
    assert!(gone.contains("no connection") && !gone.contains("SECRET"), "{gone}");
    assert_eq!(names(&client).await, listed);
    assert!(text_of(&client, "any").await.starts_with("The call was not sent."));
}
