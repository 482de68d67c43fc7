//! Refusals about credit and allowances, and how long a silence may last.

use std::time::{Duration, UNIX_EPOCH};

use reqwest::header::HeaderMap;

use super::*;
use crate::{FaultKind::*, Transient::*, classify, retry::idle_timeout_after};

const RATE_LIMITED: FaultKind = FaultKind::Transient(RateLimited);

fn refusal(status: u16, error: Value) -> Fault {
    classify::refusal(status, &HeaderMap::new(), json!({"error": error}).to_string().as_bytes())
}

#[rustfmt::skip]
#[test]
fn an_empty_account_a_short_one_and_a_rate_limit_are_told_apart() {
    let cases = [
        (429, "Your prepayment credits are depleted.", Quota),
        (429, "The project has exceeded its monthly spending cap.", Quota),
        (403, "The team has either used all available credits or reached its limit.", Quota),
        (403, "Key limit exceeded (total limit)", Quota),
        (429, "Rate limit exceeded: free-models-per-day", Quota),
        (429, "Rate limit reached on tokens per day (TPD): Limit 9, Used 9", Quota),
        (500, "KeyError: 'spending cap'", FaultKind::Transient(Server)),
        (402, "You requested up to 9000 tokens, but can only afford 5000.", ShortOfCredit { output: 5000 }),
        (402, "You requested up to 9000 tokens, but can only afford 12.", Quota),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 40000.", AboveTokenRate { limit: 30_000 }),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 7000,", AboveTokenRate { limit: 6000 }),
        (429, "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5000, Requested 2000.", RATE_LIMITED),
    ];
    for (status, message, kind) in cases {
        assert_eq!(refusal(status, json!({"message": message})).kind, kind, "{message}");
    }
    for (code, kind) in [(json!("1304"), Quota), (json!(1308), Quota), (json!("1311"), Quota), (json!("1302"), RATE_LIMITED)] {
        assert_eq!(refusal(429, json!({"code": code})).kind, kind, "{code}");
    }
}

#[test]
fn a_daily_allowance_that_comes_back_soon_is_waited_for() {
    for (seconds, kind) in [("90", RATE_LIMITED), ("9000", Quota)] {
        let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), seconds.parse().unwrap())]);
        assert_eq!(classify::refusal(429, &headers, b"Limit reached on requests per day (RPD)").kind, kind);
    }
}

#[test]
fn geminis_input_for_a_minute_is_read_from_its_own_violation() {
    let with = |value: &str| {
        let requests = json!({"quotaId": "GenerateRequestsPerMinutePerProject", "quotaValue": "5"});
        let input = json!({"quotaId": "GenerateContentInputTokensPerModelPerMinute", "quotaValue": value});
        refusal(429, json!({"details": [{"retryDelay": "9s"}, {"violations": [requests, input]}]}))
    };
    assert_eq!((with("9000").kind, with("9000").tokens_per_minute), (RATE_LIMITED, Some(9000)));
    assert_eq!(with("0").kind, Quota);
}

#[test]
fn the_idle_timeout_doubles_within_two_bounds() {
    let after = |setting| [0, 1, 2, 3, u32::MAX].map(|n| idle_timeout_after(n, Duration::from_secs(setting)).as_secs());
    assert_eq!([after(10), after(300), after(3600)], [[10, 20, 40, 80, 80], [300, 600, 1200, 1200, 1200], [3600; 5]]);
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let seconds = |value| parse_retry_after(value, UNIX_EPOCH).map(|delay| delay.as_secs());
    let values = ["120", "Thu, 01 Jan 1970 00:01:00 GMT", "-1", "soon"];
    assert_eq!(values.map(seconds), [Some(120), Some(60), None, None]);
}
