//! Servers that send what is cheap to write and costly to read.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{urls::Tracker, *};

#[test]
fn a_result_of_very_many_values_is_cut_off_and_as_much_text_is_not() {
    let rig = sandboxed(&[]).start();
    let answer = |field: &str| {
        let result = format!("{{content: [], structuredContent: {{a: ({field})}}}}");
        sh(&format!("jq -c '{{jsonrpc, id, result: {result}}}' <<<\"$line\"; continue"))
    };
    let script = script![answer("[range(300000) | 0]"), answer("\"0,\" * 300000")];
    let turn = session(&rig, desk(json!({})), script).prompt("Go.").ok();
    json!(turn.results()).assert_fits(json!([{"outcome": "unknown"}, {"outcome": "completed"}]));
    assert_contains(said(&turn)[0], "size limit");
}

#[test]
fn so_is_one_over_http() {
    let tracker = Tracker::start();
    let rig = sandboxed(&[&tracker.address.to_string()]).start();
    let zeros = |count: usize, as_event| call("mcp__desk__sh", json!({"zeros": count, "as_event": as_event}));
    let script = script![zeros(300_000, false), zeros(300_000, true), zeros(1000, true)];
    let turn = session(&rig, json!({"name": "desk", "url": tracker.url()}), script).prompt("Go.").ok();
    said(&turn)[..2].iter().for_each(|text| assert_contains(text, "size limit"));
    assert_eq!(turn.results()[2]["outcome"], "completed");
}

#[test]
fn an_endless_run_of_interim_replies_is_cut_off() {
    let open = Arc::new(());
    let connections = Arc::downgrade(&open);
    let port = listen(move |mut socket| {
        let held = connections.upgrade();
        async move {
            let (_held, replies) = (held, "HTTP/1.1 102 Processing\r\n\r\n".repeat(1000));
            socket.read_u8().await?;
            loop {
                socket.write_all(replies.as_bytes()).await?;
            }
        }
    });
    let host = format!("127.0.0.1:{port}");
    let rig = sandboxed(&[&host]).start();
    // The timeout is longer than the test's patience.
    let server = json!({"name": "desk", "url": format!("http://{host}/mcp"), "connect_timeout_seconds": 600});
    assert_contains(notice(&session(&rig, server, script![]).prompt("Go.").ok()), "size limit");
    wait_until("every connection is closed", || Arc::strong_count(&open) == 1);
}
