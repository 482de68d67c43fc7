//! Metrics and logs.

use super::*;

/// One turn that retries, calls a tool and completes, and one that fails. All of their payload says `CANARY`.
pub fn two_turns(rig: &Rig) -> (Session, Turn) {
    let session = managed(&rig.server.tenant("acme"));
    let write = call("file_write", json!({"path": "CANARY", "content": "CANARY"}));
    rig.model.script(script![Http::saying(503, "CANARY"), write, "CANARY", Http::saying(401, "CANARY")]);
    session.post("/prompt?prompt=CANARY", json!({})).stream().turn().ok();
    let failed = session.prompt("CANARY").failed("provider_auth");
    (session, failed)
}

#[test]
fn metrics_count_what_happened_and_name_nobody() {
    let rig = hosted().start();
    let (session, _) = two_turns(&rig);
    session.client.get("/metrics").expect(403);
    session.client.get("/CANARY").expect(404);
    let metrics = admin(&rig.server).get("/metrics").text();
    for line in [
        r#"candor_turns_total{status="completed"} 1"#,
        r#"candor_turns_total{status="failed"} 1"#,
        r#"candor_failures_total{code="provider_auth"} 1"#,
        r#"candor_provider_retries_total{code="overloaded"} 1"#,
        r#"candor_tool_calls_total{kind="write"} 1"#,
        r#"candor_tokens_total{direction="output"} 20"#,
        r#"candor_http_requests_total{route="/sessions/{id}/prompt",status="200"} 2"#,
        &format!("candor_events_total {}", session.journal().len()),
    ] {
        assert_contains(&metrics, &format!("{line}\n"));
    }
    assert_contains(&metrics, "candor_commit_seconds_bucket{le=");
    for private in ["acme", "CANARY", &session.id] {
        assert_lacks(&metrics, private);
    }
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_contains(include_str!("../../docs/guides/hosting/monitoring.md"), &format!("`{name}`"));
    }
}

#[test]
fn json_logs_have_one_line_for_a_failure_and_no_payload() {
    let rig = hosted().env("CANDOR_LOG_FORMAT", "JSON").start();
    let (session, failed) = two_turns(&rig);
    assert!(rig.server.stop().success());
    let lines: Vec<Value> = rig.server.log().lines().map(|line| line.parse().expect(line)).collect();
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|field| line[field].is_string())));
    let about: Value = lines.into_iter().filter(|line| line["trace_id"] == failed.end["trace_id"]).collect();
    about.assert_fits(json!([{"level": "WARN", "tenant": "acme", "session_id": session.id, "turn_id": failed.id}]));
    failed.end.assert_fits(about[0]["failure"].str().parse().unwrap());
    assert_lacks(rig.server.log(), "CANARY");
}

#[test]
#[cfg(not(feature = "otlp"))]
fn a_build_without_traces_says_so() {
    let collector = Port::reserve();
    let rig = Setup::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", collector.number)).start();
    assert_contains(rig.server.log(), "--features otlp");
}
