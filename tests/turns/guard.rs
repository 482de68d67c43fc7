//! A server with no keys cannot be driven from a web page. Only headers vary here: every request goes to the test's server.

use crate::harness::*;

#[test]
fn only_loopback_host_names_are_served() {
    let rig = Rig::start();
    for host in ["localhost", "LOCALHOST:4180", "127.0.0.1:1", "[::1]:4180", "app.localhost"] {
        rig.server.with("host", host).get("/sessions").ok();
    }
    for host in ["elsewhere.example", "localhost.example", "127.0.0.1.example", "notlocalhost"] {
        assert_contains(rig.server.with("host", host).post("/sessions", json!({})).refused(403), "Host");
    }
    assert_eq!(rig.server.get("/sessions").ok()["sessions"], json!([]));
}

#[test]
fn only_its_own_origin_is_served() {
    let rig = Rig::start();
    for origin in ["https://elsewhere.example", "null", "http://127.0.0.1:1", &format!("{}.example", rig.server.url)] {
        let reply = rig.server.with("origin", origin).post("/sessions", json!({}));
        assert_contains(reply.refused(403), "cors_origins");
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
    assert_eq!(rig.server.with("origin", &rig.server.url).get("/sessions").ok()["sessions"], json!([]));
}

#[test]
fn a_configured_origin_gets_cors_headers() {
    let rig = Setup::new().toml("http.cors_origins = ['https://App.example/']").start();
    let page = rig.server.with("origin", "https://app.example");
    let asking = page.with("access-control-request-method", "PATCH");
    let preflight = asking.with("access-control-request-headers", "idempotency-key").send("OPTIONS", "/sessions", "");
    assert!((200..300).contains(&preflight.status));
    assert_contains(preflight.header("access-control-allow-methods"), "PATCH");
    assert_contains(preflight.header("access-control-allow-headers"), "idempotency-key");

    let session = page.create(json!({}));
    for reply in [preflight, session.get(""), session.get("/events"), session.get("/nonesuch")] {
        assert_eq!(reply.header("access-control-allow-origin"), "https://app.example");
    }
    rig.server.with("origin", "https://app.example.other.example").get("/sessions").refused(403);
}
