//! What providers say when they refuse, and how long we then wait.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::*;
use crate::{FaultKind::*, Rejection::*, Transient::*, classify};

fn refusal(status: u16, headers: &[(&'static str, &str)], body: &str) -> Fault {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    classify::refusal(status, &HeaderMap::from_iter(headers), body.as_bytes())
}

#[rustfmt::skip]
#[test]
fn refusals_by_their_message() {
    let window = |window| ContextOverflow { window: Some(window) };
    let cap = |limit| OutputCapTooHigh { limit: Some(limit) };
    let images = |limit| TooManyImages { limit: Some(limit) };
    let cases = [
        (400, "API key not valid. Please pass a valid API key.", Auth),
        (400, "Incorrect API key provided.", Auth),
        (400, "Your credit balance is too low to access the API.", Quota),
        (429, "You exceeded your current quota of requests per minute.", FaultKind::Transient(RateLimited)),
        (429, "Request too large for gpt in organization on tokens per min", RequestTooLarge),
        (400, "This model's maximum context length is 128,000 tokens. Your max_tokens is too large.", window(128_000)),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", window(200_000)),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", window(200_000)),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", window(8)),
        (400, "The input (7000 tokens) is longer than the model's context length (6000 tokens).", window(6000)),
        (400, "Input length (7000 tokens) exceeds the maximum allowed length (6000 tokens).", window(6000)),
        (400, "Requested tokens (5000) exceed context window of 4096", window(4096)),
        (400, "Your request exceeded model token limit: 262144", window(262_144)),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4097. Given: 5000", window(4097)),
        (400, "Too many input tokens for a context window of 128k", ContextOverflow { window: None }),
        (400, "Token limit exceeded: 6000 tokens per minute", Rejected(Invalid)),
        (429, "Token limit exceeded", FaultKind::Transient(RateLimited)),
        (500, "cannot allocate a context size of 8192", FaultKind::Transient(Server)),
        (500, "Internal error: KeyError 'reasoning_content'", FaultKind::Transient(Server)),
        (500, "NameError: requestsPerDay, authentication_error, insufficient_quota", FaultKind::Transient(Server)),
        (500, "Failed to parse input at pos 12: invalid image, prompt is too long", FaultKind::Transient(Server)),
        (400, "gpt-9 is not a valid model ID", Rejected(NotFound)),
        (400, "The model `gpt-9` does not exist.", Rejected(NotFound)),
        (400, "Model does not exist", Rejected(NotFound)),
        (400, "Invalid model: gpt-9", Rejected(NotFound)),
        (400, "The model called a tool that does not exist", Rejected(Invalid)),
        (500, "no user query found in messages", ContextOverflow { window: None }),
        (400, "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens", cap(32_000)),
        (400, "max_tokens is too large: 99999. This model supports at most 16384 completion tokens", cap(16_384)),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", cap(8192)),
        (400, "At most 8 image(s) may be provided in one request.", images(8)),
        (400, "Exceeded maximum number of images (50) allowed in the request.", images(50)),
        (400, "Too much media: 0 document pages + 101 images > 100", images(100)),
        (404, "No endpoints found that support image input", images(0)),
        (400, "image exceeds 10 MB maximum: 11000000 bytes > 10485760 bytes", ImageTooLarge { max_side: None }),
        (400, "Could not process image", BadImage),
        (400, "Invalid `signature` in `thinking` block", BadReasoning),
        (400, "The block is bound to a different conversation", BadReasoning),
        (404, "Item with id 'rs_1' not found.", BadReasoning),
        (400, "gemma does not support tools", Rejected(NoTools)),
        (400, "Unknown parameter: max_tokens", Rejected(Invalid)),
    ];
    for (status, message, kind) in cases {
        assert_eq!(refusal(status, &[], &json!({"error": {"message": message}}).to_string()).kind, kind, "{message}");
    }
}

#[rustfmt::skip]
#[test]
fn refusals_by_their_fields() {
    let cases = [
        (400, include_str!("../../fixtures/chat-overflow.json"), ContextOverflow { window: Some(8192) }),
        (500, include_str!("../../fixtures/chat-image-unsupported.json"), TooManyImages { limit: Some(0) }),
        (429, r#"{"error": {"type": "insufficient_quota", "code": null}}"#, Quota),
        (429, r#"{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}"#, Quota),
        (429, r#"{"error": {"code": "1113"}}"#, Quota),
        (429, r#"[{"error": {"details": [{"quotaId": "RequestsPerDayPerProject"}]}}]"#, Quota),
        (400, r#"{"error": {"code": "1261"}}"#, ContextOverflow { window: None }),
        (400, r#"{"object": "error", "message": "maximum model length of 4096"}"#,
         ContextOverflow { window: Some(4096) }),
        (400, r#"{"error": {"metadata": {"raw": "{\"code\": \"invalid_encrypted_content\"}"}}}"#, BadReasoning),
        (400, r#"{"error": {"code": "too_many_images", "message": "at most 8 inline"}}"#,
         TooManyImages { limit: Some(8) }),
        (400, r#"{"error": {"details": {"error_code": "image_dimensions_too_large", "max_side_length_pixels": 2000}}}"#,
         ImageTooLarge { max_side: Some(2000) }),
        (400, r#"{"error": {"code": "content_filter"}}"#, Rejected(Policy)),
    ];
    for (status, body, kind) in cases {
        assert_eq!(refusal(status, &[], body).kind, kind, "{body}");
    }
}

#[test]
fn a_refusal_by_policy_is_known_under_any_status() {
    let errors = [
        json!({"message": "Flagged.", "metadata": {"reasons": ["hate"], "flagged_input": "prompt is too long"}}),
        json!({"message": "Content Exists Risk", "code": "invalid_request_error"}),
        json!({"code": "1301"}),
        json!({"code": "content_filter"}),
        json!({"code": "invalid_prompt"}),
        json!({"message": "Output blocked by content filtering policy"}),
        json!("Content violates usage guidelines."),
    ];
    for body in errors.map(|error| json!({"error": error}).to_string()) {
        for status in [400, 403, 422, 429, 451, 500] {
            assert_eq!(refusal(status, &[], &body).kind, Rejected(Policy), "{status} {body}");
        }
        assert_eq!(classify::under_success(body.as_bytes()), Rejected(Policy), "{body}");
    }
    assert_eq!(refusal(400, &[], r#"{"error": {"code": "image_content_policy_violation"}}"#).kind, BadImage);
}

#[test]
fn a_call_that_the_provider_finds_wrong_is_a_lost_call() {
    let body = r#"{"error": {"failed_generation": "invalid image", "code": "tool_use_failed"}}"#;
    assert_eq!(refusal(400, &[("x-should-retry", "false")], body).kind, FaultKind::Transient(LostCall));
    assert_eq!(classify::under_success(body.as_bytes()), FaultKind::Transient(LostCall));
}

#[test]
fn refusals_by_their_status_quote_nothing() {
    let cases = [
        (&[401, 403][..], "auth"),
        (&[402], "quota"),
        (&[307], "redirect"),
        (&[400, 422], "rejected"),
        (&[404], "not_found"),
        (&[413], "request_too_large"),
        (&[429], "rate_limited"),
        (&[408, 409, 500, 502, 504], "server_error"),
        (&[503, 529], "overloaded"),
    ];
    for (statuses, code) in cases {
        for &status in statuses {
            let fault = refusal(status, &[("x-request-id", "<CANARY>")], "<html>CANARY</html>");
            assert_eq!(fault.code(), code);
            assert!(fault.sentence().contains(&format!("HTTP {status}")));
            assert!(!format!("{fault} {fault:?}").contains("CANARY"));
        }
    }
}

#[test]
fn errors_under_a_success_pass_unless_known_not_to() {
    let kind = |error: Value| classify::under_success(json!({"error": error}).to_string().as_bytes());
    assert_eq!(kind(json!("something new")), FaultKind::Transient(Server));
    assert_eq!(kind(json!({"message": "raise authentication_error("})), FaultKind::Transient(Server));
    assert_eq!(kind(json!({"type": "rate_limit_error"})), FaultKind::Transient(RateLimited));
    assert_eq!(kind(json!({"type": "invalid_request_error"})), Rejected(Invalid));
    assert_eq!(kind(json!({"type": "authentication_error"})), Auth);
    assert_eq!(kind(json!({"code": 400})), Rejected(Invalid));
}

#[test]
fn headers_overrule_the_status() {
    assert_eq!(refusal(400, &[("x-should-retry", "true")], "").kind, FaultKind::Transient(Server));
    assert_eq!(refusal(500, &[("x-should-retry", "false")], "").kind, Rejected(Invalid));
    assert_eq!(refusal(402, &[("retry-after", "1")], "").kind, FaultKind::Transient(RateLimited));
}

#[test]
fn the_provider_sets_the_delay_within_a_bound() {
    let retry = RetrySettings { base_delay_ms: 1, max_delay_ms: 1, ..RetrySettings::default() };
    let delay = |headers: &[(&'static str, &str)], body| retry.delay(1, &refusal(429, headers, body)).as_millis();
    assert_eq!(delay(&[("retry-after", "1.5")], ""), 1500);
    assert_eq!(delay(&[("retry-after", "9"), ("retry-after-ms", "250")], ""), 250);
    assert_eq!(delay(&[], r#"{"error": {"details": [{"retryDelay": "37s"}]}}"#), 37_000);
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    assert_eq!(delay(&[("retry-after", &tomorrow)], ""), RetrySettings::MAX_PROVIDER_DELAY.as_millis());
    for useless in ["-1", "0", "NaN", "1e400", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"] {
        assert_eq!(delay(&[("retry-after", useless)], ""), 1, "{useless}");
    }
}

#[test]
fn backoff_doubles_up_to_its_cap() {
    let fault = Fault::new(FaultKind::Transient(Cut));
    for (failed, full) in [(1, 500), (2, 1000), (7, 32_000), (8, 60_000), (u32::MAX, 60_000)] {
        assert!((full * 3 / 4..=full).contains(&RetrySettings::default().delay(failed, &fault).as_millis()));
    }
}
