//! Rate limits that sessions share, requests above a minute's tokens, low credit, and long silences.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{is_for_a_summary, on, retry_codes, strict};
use crate::harness::*;

fn geminis_limit(tokens: u64) -> Http {
    let violation = json!({"quotaId": "GenerateContentInputTokensPerModelPerMinute", "quotaValue": tokens.to_string()});
    Http::new(429, json!([{"error": {"code": 429, "details": [{"violations": [violation]}]}}]))
}

fn groqs_limit(tokens: u64) -> Http {
    Http::saying(413, &format!("Request too large on tokens per minute (TPM): Limit {tokens}, Requested 99999,"))
}

#[test]
fn a_session_waits_for_a_limit_that_another_has_met_and_can_be_cancelled() {
    let rig = Rig::start();
    rig.session(script![Http::error(429).header("retry-after", 50)]).start("Go.").until("ProviderRetry");
    let session = rig.session(script![]);
    let mut stream = session.start("Go.");
    stream.until("ProviderRetry").assert_fits(json!({"code": "rate_limit_wait", "attempt": 1}));
    session.cancel();
    stream.turn().failed("cancelled").with_effects("none", "safe");
    assert_eq!(rig.model.count(), 1);
    assert!(retry_codes(&rig.session_with(on("claude"), script![]).prompt("Go.").ok()).is_empty());
}

#[test]
fn a_shared_wait_uses_no_attempt_and_ends_by_itself() {
    let rig = Setup::new().toml("retry.max_attempts = 1").start();
    let [first, second] = [(); 2].map(|()| rig.session(script![]));
    rig.model.script(script![Http::error(429).header("retry-after", 2), Http::error(500)]);
    first.prompt("Go.").failed("provider_unavailable");
    assert_eq!(second.prompt("Go.").failed("provider_unavailable").end["provider"]["attempts"], 1);
    assert!((rig.model.request(1).at - rig.model.request(0).at).as_secs() >= 2);
}

#[test]
fn a_request_above_a_minutes_tokens_is_shrunk_and_not_waited_for() {
    for limit in [geminis_limit, groqs_limit] {
        let rig = Rig::start();
        strict(&rig, vec![], move |request| {
            (request.tokens() > 12_000).then(|| limit(12_000).header("retry-after", 50).into())
        });
        let session = rig.session(script![]);
        let turns: Vec<_> = (0..10).map(|_| session.prompt(&"word ".repeat(2000)).ok()).collect();
        assert_eq!(turns.iter().flat_map(retry_codes).collect::<Vec<_>>(), ["above_token_rate"]);

        let hopeless = rig.session(script![]).prompt(&"word ".repeat(20_000)).failed("context_overflow");
        assert_contains(hopeless.end["error"].str(), "in a minute");
        assert!(retry_codes(&session.prompt("Nobody waits for that one.").ok()).is_empty());
    }
}

#[test]
fn a_request_within_a_minutes_tokens_is_waited_for() {
    let rig = Rig::start();
    let turn = rig.session(script![geminis_limit(100_000)]).prompt("Go.").ok();
    assert_eq!(retry_codes(&turn), ["rate_limited"]);
}

#[test]
fn a_large_request_on_a_busy_key_is_shrunk_late_and_only_once() {
    let rig = Setup::new().toml("retry.max_attempts = 8").start();
    let session = rig.session(script![]);
    (0..10).for_each(|_| _ = session.prompt(&"word ".repeat(2000)).ok());
    let busy = || geminis_limit(rig.model.last().tokens() * 3 / 2);

    rig.model.script(script![Http::error(503), Http::error(503), busy()]);
    let turn = session.prompt("Go.").ok();
    assert_eq!(retry_codes(&turn), ["overloaded", "overloaded", "rate_limited"]);
    assert!(turn.all("ContextTrimmed").is_empty());

    let (busy, refusals) = (busy(), AtomicU32::new(0));
    strict(&rig, vec![], move |request| {
        (!is_for_a_summary(request) && refusals.fetch_add(1, Relaxed) < 6).then(|| busy.clone().into())
    });
    let turn = session.prompt("Go.").ok();
    assert_eq!(retry_codes(&turn)[3..], ["rate_limited", "above_token_rate", "rate_limited"]);
}

#[test]
fn low_credit_caps_the_replies_of_one_turn() {
    let rig = Rig::start();
    let affords = |tokens: u64| Http::saying(402, &format!("Fewer max_tokens: you can only afford {tokens}."));
    let session = rig.session(script![affords(5000), bash("true")]);
    let turn = session.prompt("Go.").ok();
    assert_eq!((retry_codes(&turn), turn.one("Notice")["code"].str()), (vec!["short_of_credit"], "low_credit"));
    assert_eq!(rig.model.last().json["max_tokens"], 4500);
    session.prompt("With more credit.").ok();
    assert_eq!(rig.model.last().json["max_tokens"], Value::Null);
    rig.model.fallback(affords(5000));
    assert_eq!(session.prompt("With no cap that helps.").failed("provider_quota").end["provider"]["attempts"], 2);
}

#[test]
fn a_silent_reply_gets_more_time_after_each_stall() {
    let rig = Setup::new().toml("retry.idle_timeout_ms = 200").start();
    rig.model.fallback(reply![pause(500), "Done."]);
    let turn = rig.session(script![]).prompt("Go.").ok();
    assert_eq!(turn.text(), "Done.");
}
