//! Servers that send interim replies (1xx) with no end.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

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
    // Both timeouts are longer than the test's patience.
    let rig = Setup::new()
        .provider(&format!("base_url = 'http://127.0.0.1:{port}/v1'"))
        .toml(format!("mcp.desk = {{ url = 'http://127.0.0.1:{port}/mcp', connect_timeout_seconds = 600 }}"))
        .toml("retry.max_attempts = 2")
        .start();
    let turn = session(&rig, script![]).prompt("Go.").failed("provider_unavailable");
    assert_eq!(turn.one("Notice")["code"], "mcp_unreachable");
    assert_eq!(rig.server.log().matches("interim replies").count(), 3);
    wait_until("every connection is closed", || Arc::strong_count(&open) == 1);
}
