//! MCP servers. One script is the server on both transports.

use std::{io, path::PathBuf, process::Stdio};

use axum::{Router, body::Body, http::StatusCode, response::IntoResponse, routing::post};
use futures_util::stream;
use tokio::{io::AsyncWriteExt, net::TcpListener, process::Command};

use super::*;

const SERVER: &str = include_str!("mcp_server.sh");

#[derive(Clone, Copy)]
enum Transport {
    Stdio,
    Http,
}

const TRANSPORTS: [Transport; 2] = [Transport::Stdio, Transport::Http];

/// A rig with the MCP server `desk`, which works in `repo`.
fn with_server(transport: Transport, spare_tools: u32, settings: &str) -> Rig {
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let place = match transport {
        Transport::Stdio => format!("command = 'bash'\nargs = ['-c', {SERVER:?}, '-', '{spare_tools}']\ncwd = 'repo'"),
        Transport::Http => format!("url = 'http://{}/mcp'", listener.local_addr().unwrap()),
    };
    let rig = Setup::new().toml(format!("[mcp.desk]\n{place}\n{settings}")).start();
    let repo = rig.repo.clone();
    let routes = Router::new().route("/mcp", post(move |message| relay(repo.clone(), spare_tools, message)));
    block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
    rig
}

/// Hands one message to the script. If the script dies, the connection breaks.
async fn relay(folder: PathBuf, spare_tools: u32, message: String) -> axum::response::Response {
    let mut script = Command::new("bash");
    script.args(["-c", SERVER, "-", &spare_tools.to_string()]).current_dir(folder).kill_on_drop(true);
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    script.stdin.take().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    let output = script.wait_with_output().await.unwrap();
    if !output.status.success() {
        Body::from_stream(stream::iter([Err::<String, _>(io::Error::other("it died"))])).into_response()
    } else if output.stdout.is_empty() {
        StatusCode::ACCEPTED.into_response()
    } else {
        ([("content-type", "application/json")], output.stdout).into_response()
    }
}

fn session(rig: &Rig, mut options: Value, script: Vec<Reply>) -> Session {
    options["mcp_servers"] = json!(["desk"]);
    rig.session_with(options, script)
}

fn add() -> Part {
    call("mcp__desk__add", json!({"a": 2, "b": 40}))
}

fn plain(tool: &str) -> Part {
    call(&format!("mcp__desk__{tool}"), json!({}))
}

fn outcomes(turn: &Turn) -> Vec<&str> {
    turn.results().iter().map(|result| result["outcome"].str()).collect()
}

#[test]
fn tools_are_listed_checked_and_called() {
    for transport in TRANSPORTS {
        let rig = with_server(transport, 0, "");
        let turn = session(&rig, json!({}), script![reply![add(), plain("add"), plain("fail")]]).prompt("Go.").ok();
        json!(turn.results()).assert_fits(json!([
            {"outcome": "completed", "is_error": false, "display_result": "It is 42."},
            {"outcome": "not_run", "is_error": true},
            {"outcome": "completed", "is_error": true, "display_result": "No such ticket."},
        ]));
        let request = rig.model.last();
        assert!(request.tools().contains(&"mcp__desk__add") && !request.tools().contains(&"search_tools"));
        assert_eq!(rig.read("calls"), "add\nfail\n");
    }
}

#[test]
fn a_session_has_only_the_servers_that_it_picks() {
    let rig = with_server(Transport::Stdio, 0, "");
    assert_contains(rig.server.post("/sessions", json!({"mcp_servers": ["other"]})).refused(422), "desk");
    assert_eq!(outcomes(&rig.session(script![add()]).prompt("Go.").ok()), ["not_run"]);
    assert!(!rig.exists("pid"));
}

#[test]
fn a_tool_that_calls_itself_read_only_is_still_external() {
    let rig = with_server(Transport::Stdio, 0, "");
    let options = json!({"approval_policy": "auto", "blocked_tools": ["mcp__desk__d*"]});
    let session = session(&rig, options, script![plain("die"), add(), Http::error(401)]);
    let mut stream = session.start("Go.");
    session.approve(&stream.until("ApprovalRequest"), true);
    let turn = stream.turn().failed("provider_auth").with_effects("tool_completed", "unsafe");
    assert_eq!(turn.one("ToolStarted")["kind"], "external");
    assert!(!rig.model.last().tools().contains(&"mcp__desk__die"));
    assert_eq!(rig.read("calls"), "add\n");
}

#[test]
fn what_a_search_finds_is_on_offer_at_the_next_step_and_after_a_restart() {
    for transport in TRANSPORTS {
        let rig = with_server(transport, 60, "");
        let session = session(&rig, json!({}), script![call("search_tools", json!({"query": "sum"})), add()]);
        assert_eq!(session.prompt("Go.").ok().results()[1]["display_result"], "It is 42.");
        let before = rig.model.request(0);
        assert!(before.tools().contains(&"search_tools") && !before.tools().concat().contains("mcp__"));
        assert!(rig.model.request(1).tools().contains(&"mcp__desk__add"));

        rig.server.crash();
        session.prompt("Again.").ok();
        assert!(rig.model.last().tools().contains(&"mcp__desk__add"));
    }
}

#[test]
fn a_search_leaves_what_claude_has_cached_as_it_was() {
    let rig = with_server(Transport::Stdio, 60, "[providers.claude]\npreset = 'anthropic'");
    let search = || call("search_tools", json!({"query": "sum"}));
    session(&rig, json!({"model": "claude/m"}), script![search(), add(), search()]).prompt("Go.").ok();
    let tools = |index: usize, deferred: bool| -> Vec<Value> {
        let all = rig.model.request(index).json["tools"].as_array().unwrap().clone();
        all.into_iter().filter(|tool| (tool["defer_loading"] == true) == deferred).collect()
    };
    assert_eq!((tools(0, false), tools(0, true).len()), (tools(3, false), 1));
    assert_eq!(tools(3, true)[0]["name"], "mcp__desk__add");
    for index in [1, 3] {
        let loaded = &rig.model.request(index).json["messages"][2]["content"][0]["content"][0];
        assert_eq!(*loaded, json!({"type": "tool_reference", "tool_name": "mcp__desk__add"}));
    }
}

#[test]
fn a_lost_or_late_call_is_unknown_is_never_sent_again_and_the_next_reconnects() {
    for transport in TRANSPORTS {
        let rig = with_server(transport, 0, "timeout_seconds = 5");
        let turn = session(&rig, json!({}), script![plain("die"), add(), plain("hang"), add()]).prompt("Go.").ok();
        assert_eq!(outcomes(&turn), ["unknown", "completed", "unknown", "completed"]);
        assert_contains(rig.model.request(1).news(), "unknown");
        assert_eq!(rig.read("calls"), "die\nadd\nhang\nadd\n");
    }
}

#[test]
fn a_cancel_in_mid_call_is_unknown() {
    for transport in TRANSPORTS {
        let rig = with_server(transport, 0, "");
        let session = session(&rig, json!({}), script![plain("hang")]);
        let stream = session.start("Go.");
        rig.written("calls");
        session.cancel();
        stream.turn().failed("cancelled").with_effects("unknown", "unsafe");
        session.resume().ok();
        assert_contains(rig.model.last().news(), "unknown: mcp__desk__hang");
        assert_eq!(rig.read("calls"), "hang\n");
    }
}

#[test]
fn a_listed_tools_error_or_loss_is_fatal() {
    let rig = with_server(Transport::Stdio, 0, "");
    for (tool, state) in [("fail", "tool_completed"), ("die", "unknown")] {
        let turn = session(&rig, json!({"fatal_tools": ["mcp__desk__*"]}), script![plain(tool)]).prompt("Go.");
        assert_lacks(turn.failed("tool_fatal").with_effects(state, "unsafe").end.to_string(), "ticket");
    }
}

#[test]
fn a_server_that_cannot_be_reached_stops_no_turn() {
    let port = Port::reserve();
    for place in ["command = 'no-such-program'".to_owned(), format!("url = 'http://127.0.0.1:{}'", port.number)] {
        let rig = Setup::new().toml(format!("mcp.desk = {{ {place} }}")).start();
        assert_eq!(outcomes(&session(&rig, json!({}), script![add()]).prompt("Go.").ok()), ["not_run"]);
        assert_contains(rig.model.request(0).text(), "cannot be reached");
    }
}

#[test]
fn a_stdio_server_outlives_neither_its_session_nor_candor() {
    let rig = with_server(Transport::Stdio, 0, "");
    for is_deleted in [true, false] {
        rig.sh("rm -f calls");
        let session = session(&rig, json!({}), script![plain("hang")]);
        let _stream = session.start("Go.");
        rig.written("calls");
        let pid = rig.written("pid");
        match is_deleted {
            true => drop(session.delete("").ok()),
            false => rig.server.kill(),
        }
        wait_for_death(&pid);
    }
}
