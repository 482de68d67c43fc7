//! Passing faults are waited out, and permanent ones end the turn at once.

use std::time::Duration;

use super::{on, retry_codes};
use crate::harness::*;

#[test]
fn passing_faults_need_nobody() {
    let rig = Setup::new().toml("retry.max_attempts = 20").start();
    let overloaded = frame(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
    let faults: [(Reply, &str); 9] = [
        (Http::error(500).into(), "server_error"),
        (Http::error(408).into(), "server_error"),
        (Http::error(429).into(), "rate_limited"),
        (Http::error(529).into(), "overloaded"),
        (reply!["Voided.", raw(overloaded)], "overloaded"),
        (reply!["Voided.", CUT], "cut_stream"),
        (reply!["Voided.", raw("")], "cut_stream"),
        (reply![], "empty_reply"),
        (Http::new(200, "<html>Sign in</html>").header("content-type", "text/html").into(), "unreadable_reply"),
    ];
    for provider in PROVIDERS {
        let (replies, codes): (Vec<_>, Vec<_>) = faults.iter().cloned().unzip();
        let turn = rig.session_with(on(provider), replies).prompt("Go.").ok();
        assert_eq!((turn.text().as_str(), retry_codes(&turn)), ("Done.", codes), "{provider}");
        assert_eq!(turn.all("ProviderRetry")[8]["attempt"], 9);
    }
}

#[test]
fn a_retry_repeats_neither_text_nor_effects() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let count = bash(format!("echo x >> {provider}"));
        let script = script![reply!["First. ", count.clone()], reply![thinking("Lost"), "Lost", count, CUT], "Kept."];
        let session = rig.session_with(on(provider), script);
        let turn = session.prompt("Go.").ok();
        assert_eq!((turn.text().as_str(), rig.read(provider).as_str()), ("First. Kept.", "x\n"));
        assert_eq!(rig.model.last().json, rig.model.request(rig.model.count() - 2).json);
        assert_eq!(session.get(&format!("/turns/{}", turn.id)).ok()["text"], "First. Kept.");
    }
}

#[test]
fn each_request_has_attempts_of_its_own() {
    let rig = Setup::new().toml("retry.max_attempts = 2").start();
    let script = (0..4).flat_map(|step| script![Http::error(500), bash(format!("echo {step}"))]);
    assert_eq!(rig.session(script.collect()).prompt("Go.").ok().all("ProviderRetry").len(), 4);
}

#[test]
fn waits_double_up_to_a_cap_and_then_run_out() {
    let rig = Setup::new().toml("retry = { max_attempts = 5, base_delay_ms = 20, max_delay_ms = 80 }").start();
    rig.model.fallback(Http::error(503).header("x-request-id", "req_7"));
    let turn = rig.session(script![]).prompt("Go.").failed("provider_unavailable").with_effects("none", "safe");
    assert_eq!(turn.end["provider"], json!({"status": 503, "attempts": 5, "request_id": "req_7"}));
    assert_eq!((rig.model.count(), turn.all("ProviderRetry").len()), (5, 4));
    for (retry, full) in turn.all("ProviderRetry").into_iter().zip([20, 40, 80, 80]) {
        assert!((full * 3 / 4..=full).contains(&retry["delay_ms"].int()), "{retry}");
    }
}

#[test]
fn a_delay_that_the_provider_asks_for_is_honoured() {
    let rig = Rig::start();
    let script = script![Http::error(429).header("retry-after", 1), Http::error(503).header("retry-after-ms", 150)];
    let turn = rig.session(script).prompt("Go.").ok();
    assert_eq!(turn.all("ProviderRetry").iter().map(|retry| retry["delay_ms"].int()).collect::<Vec<_>>(), [1000, 150]);
    assert!(rig.model.request(1).at - rig.model.request(0).at >= Duration::from_secs(1));
}

#[test]
fn a_wait_is_bounded_and_can_be_cancelled() {
    let rig = Rig::start();
    let session = rig.session(script![Http::error(429).header("retry-after", 86_400)]);
    let mut stream = session.start("Go.");
    assert_eq!(stream.until("ProviderRetry")["delay_ms"], 15 * 60 * 1000);
    session.cancel();
    stream.turn().failed("cancelled").with_effects("none", "safe");
    assert_eq!(rig.model.count(), 1);
    session.resume().ok();
}

#[test]
fn keep_alives_do_not_hide_a_stall() {
    let rig = Setup::new().toml("retry = { idle_timeout_ms = 500, max_attempts = 10 }").start();
    let keep_alives = (0..2000).flat_map(|_| [raw(": wait\n\n"), pause(50)]);
    let stalled: Vec<_> = [Part::from("Voided.")].into_iter().chain(keep_alives).collect();
    let turn = rig.session(script![stalled]).prompt("Go.").ok();
    assert_eq!((turn.text().as_str(), retry_codes(&turn)[0]), ("Done.", "stalled"));
}

#[test]
fn a_provider_that_is_down_after_a_command_ran_is_unsafe_to_retry() {
    let closed = Port::reserve();
    let rig = Setup::new().toml(format!("providers.claude.base_url = 'http://127.0.0.1:{}'", closed.number)).start();
    let session = rig.session_with(json!({"max_steps": 1}), script![bash("true")]);
    session.prompt("Go.").blocked("max_steps");
    session.patch(on("claude")).ok();
    let turn = session.resume().failed("provider_unavailable").with_effects("tool_completed", "unsafe");
    assert_eq!((retry_codes(&turn), &turn.end["provider"]["status"]), (vec!["connect"; 3], &Value::Null));
    assert_contains(turn.end["error"].str(), "base_url");
    session.patch(on("chat")).ok();
    session.resume().ok();
}

#[test]
fn a_permanent_fault_fails_at_once_and_says_what_to_do() {
    let rig = Rig::start();
    for (fault, code, remedy) in [
        (Http::error(401), "provider_auth", "key"),
        (Http::error(403), "provider_auth", "key"),
        (Http::new(429, json!({"error": {"code": "insufficient_quota"}})), "provider_quota", "credit"),
        (Http::saying(400, "Your credit balance is too low."), "provider_quota", "credit"),
        (Http::error(404), "provider_rejected", "model's name"),
        (Http::error(307).header("location", rig.model.url()), "provider_rejected", "base_url"),
        (Http::error(400), "provider_rejected", "provider bodies"),
    ] {
        let before = rig.model.count();
        let turn = rig.session(script![fault]).prompt("Go.").failed(code);
        assert_contains(turn.end["error"].str(), remedy);
        assert_eq!(rig.model.count(), before + 1);
    }
}

#[test]
fn a_missing_key_fails_with_no_request() {
    let rig = Setup::new().toml("providers.claude.api_key_env = 'UNSET'").start();
    rig.session_with(on("claude"), script![]).prompt("Go.").failed("provider_auth").with_effects("none", "safe");
    assert_eq!(rig.model.count(), 0);
}

#[test]
fn an_output_cap_that_is_too_high_is_learnt() {
    let rig = Setup::new().provider("max_output_tokens = 20000").start();
    let refusal = Http::saying(400, "max_tokens: 20000 > 4096, which is the maximum allowed number of output tokens");
    let session = rig.session_with(on("claude"), script![refusal]);
    assert_eq!(retry_codes(&session.prompt("Go.").ok()), ["output_cap_too_high"]);
    session.prompt("Again.").ok();
    assert_eq!(rig.model.last().json["max_tokens"], 4096);
}
