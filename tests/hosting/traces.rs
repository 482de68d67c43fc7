//! Run these with `--features otlp`.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, routing::post};

use super::{observing::two_turns, *};

/// The address of a collector, and all the protobuf that it has been sent.
fn collector() -> (String, Arc<Mutex<Vec<u8>>>) {
    let received = Arc::new(Mutex::new(Vec::new()));
    let store = received.clone();
    let routes = Router::new().route("/v1/traces", post(async move |body: Bytes| store.lock().unwrap().extend(body)));
    let address = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes).into_future());
        address
    });
    (format!("http://{address}"), received)
}

#[test]
fn each_stage_has_a_span_with_no_payload_that_is_sent_by_exit() {
    let (url, received) = collector();
    // With an hour between batches, only the flush at exit sends anything.
    let setup = hosted().env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_BSP_SCHEDULE_DELAY", 3_600_000);
    let rig = setup.toml("log = { level = 'trace', provider_bodies = true }").start();
    let (session, _) = two_turns(&rig);
    assert!(rig.server.stop().success());

    let sent = String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    let stages = ["resolve_session", "load_state", "build_context", "run_model", "run_tools", "save_state", "dispatch"];
    for name in stages.into_iter().chain(["turn", "call", "request"]) {
        // A span's name is its field 5, which protobuf writes as `*`, the length and the text.
        assert_contains(&sent, &format!("*{}{name}", char::from(name.len() as u8)));
    }
    assert_contains(&sent, &session.id);
    assert_lacks(&sent, "CANARY");
}

#[test]
fn a_collector_that_is_down_stops_neither_a_turn_nor_the_exit() {
    let nobody = Port::reserve();
    let rig = hosted().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", nobody.number)).start();
    two_turns(&rig);
    assert!(rig.server.stop().success());
}

#[test]
fn the_service_may_be_named_among_the_resources_attributes() {
    let (url, received) = collector();
    let setup = Setup::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    let rig = setup.env("OTEL_RESOURCE_ATTRIBUTES", "service.name=heron").start();
    rig.server.get("/healthz").ok();
    assert!(rig.server.stop().success());
    assert_contains(String::from_utf8_lossy(&received.lock().unwrap()), "heron");
}
