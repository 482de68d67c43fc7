//! Connections that stay open.

use super::*;

#[test]
fn a_tenant_has_only_its_share_of_connections() {
    let rig = hosted().toml("http.max_connections = 16").start();
    let (session, bystander) = (managed(&rig.server.tenant("busy")), managed(&rig.server.tenant("quiet")));
    // A connection that the test has just closed may count for a moment longer.
    let open = || eventually("a stream opens", || Some(session.get("/events")).filter(|reply| reply.status == 200));
    let mut streams: Vec<_> = (0..8).map(|_| open()).collect();

    let refused = session.get("");
    assert_contains(refused.refused(429), "`connections`");
    assert_eq!(refused.header("connection"), "close");
    bystander.prompt("Go.").ok();

    streams.pop();
    open();
}

#[test]
fn connections_that_never_show_a_key_make_way_for_a_tenant() {
    let rig = hosted().toml("http.max_connections = 4").start();
    let session = managed(&rig.server.tenant("quiet"));
    let mut watcher = session.events("");
    let _silent = [(); 3].map(|()| TcpStream::connect(("127.0.0.1", rig.server.port)).unwrap());

    session.prompt("Go.").ok();
    watcher.until("TurnEnd");
}

#[test]
fn a_client_that_is_still_sending_gets_its_refusal() {
    let rig = hosted().start();
    let key = format!("x-api-key: {}", rig.server.new_key("large"));
    let (upgrade, too_long) = (format!("{key}\r\nupgrade: h2c"), format!("filler: {}", "x".repeat(MIB)));
    for (header, refusal) in [("x-api-key: wrong", 401), (&key, 404), (&upgrade, 404), (&too_long, 431)] {
        assert_eq!(status_after_large_body(&rig.server, header, "PUT", "/sessions/gone/workspace"), refusal);
    }
}

#[test]
fn answered_connections_that_their_client_leaves_open_use_up_no_share() {
    let rig = hosted().toml("http.max_connections = 16").start();
    let key = rig.server.new_key("untidy");
    let ask = |_| {
        let mut socket = begin(&rig.server, &key, "GET", "/sessions", 0);
        assert_eq!(status(&mut socket), 200);
        socket.read_to_end(&mut Vec::new()).unwrap();
        socket
    };
    let _open: Vec<_> = (0..48).map(ask).collect();
}
