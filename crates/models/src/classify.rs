//! Turns a provider's error into a [`Fault`]. The provider's words are read here and go no further.
//!
//! Statuses mislead: llama.cpp answers 500 to an image that it can never read, and OpenAI 429 to an empty account. So
//! known wordings come first, and the status decides the rest. But a server's own fault may quote anything, so there a
//! code counts only in a field for codes.

mod allowance;
mod wordings;

use std::time::{Duration, SystemTime};

use reqwest::{Response, header::HeaderMap};
use serde_json::{Value, json};

use self::wordings::*;
use crate::{Fault, FaultKind, Rejection, RetrySettings, Transient, http::MAX_ERROR_BODY_BYTES, parse_retry_after};

const MAX_REQUEST_ID_BYTES: usize = 128;
/// A smaller number beside "context length" is something else, such as the 128 of `128k`.
const MIN_WINDOW: u64 = 512;

/// The fault in a response whose status is not a success.
pub(crate) fn refusal(status: u16, headers: &HeaderMap, body: &[u8]) -> Fault {
    let error = Complaint::read(body, Some(status));
    let asked = retry_after(headers);
    let kind = match (error.kind(), header(headers, "x-should-retry")) {
        // OpenRouter's way to say that credit is held by requests in flight.
        (FaultKind::Quota, _) if status == 402 && asked.is_some() => FaultKind::Transient(Transient::RateLimited),
        (FaultKind::Quota, _)
            if error.is_daily() && asked.is_some_and(|it| it <= RetrySettings::MAX_PROVIDER_DELAY) =>
        {
            FaultKind::Transient(Transient::RateLimited)
        }
        // The header speaks of the same request, and a model that lost a call is sent another.
        (kind @ FaultKind::Transient(Transient::LostCall), _) => kind,
        (FaultKind::Rejected(_), Some("true")) => FaultKind::Transient(Transient::Server),
        (FaultKind::Transient(_), Some("false")) => FaultKind::Rejected(Rejection::Invalid),
        (kind, _) => kind,
    };
    let asked_in_body = || error.number_after(&[r#""retrydelay":""#]).map(Duration::from_secs);
    let (retry_after, tokens_per_minute) = (asked.or_else(asked_in_body), error.input_per_minute());
    Fault { status: Some(status), request_id: request_id(headers), retry_after, tokens_per_minute, ..Fault::new(kind) }
}

/// The meaning of an error that came under a successful status.
pub(crate) fn under_success(body: &[u8]) -> FaultKind {
    Complaint::read(body, None).kind()
}

/// Whether a body that is no event stream is an error in JSON.
pub(crate) fn is_error(body: &[u8]) -> bool {
    serde_json::from_slice(body).is_ok_and(|body: Value| {
        let body = body.get(0).unwrap_or(&body);
        !body["error"].is_null() || body["object"] == "error" || body["message"].is_string()
    })
}

/// A fault found while reading `response`.
pub(crate) fn in_response(kind: FaultKind, response: &Response) -> Fault {
    let (status, headers) = (response.status().as_u16(), response.headers());
    Fault {
        status: Some(status),
        request_id: request_id(headers),
        retry_after: retry_after(headers),
        ..Fault::new(kind)
    }
}

/// An error, flattened for matching.
struct Complaint {
    /// Compact JSON, or else the body as it came, in lower case and without any echo of the model.
    text: String,
    /// The fields that hold codes, in the same form.
    codes: String,
    /// The response's status, or under a success, one that the error names as its `code`.
    status: Option<u16>,
}

impl Complaint {
    fn read(body: &[u8], status: Option<u16>) -> Self {
        let body = String::from_utf8_lossy(body.get(..MAX_ERROR_BODY_BYTES).unwrap_or(body));
        let json = serde_json::from_str(&body).unwrap_or(Value::Null);
        // Google wraps the body in an array, and older vLLM has no `error` around it.
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| error.is_object()).unwrap_or(outer);
        let mut text = if error.is_null() { body.to_ascii_lowercase() } else { error.to_string().to_ascii_lowercase() };
        text.truncate(ECHOES.iter().filter_map(|echo| text.find(echo)).min().unwrap_or(text.len()));
        let codes = json!([error["type"], error["code"], error["details"]]).to_string().to_ascii_lowercase();
        let named = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self { text, codes, status: status.or(named.filter(|code| (400..600).contains(code))) }
    }

    fn kind(&self) -> FaultKind {
        if self.blames_content() {
            return FaultKind::Rejected(Rejection::Policy);
        }
        if let Some(kind) = self.allowance() {
            return kind;
        }
        match self.status {
            _ if self.says(LOST_CALL) => FaultKind::Transient(Transient::LostCall),
            Some(401) => FaultKind::Auth,
            Some(402) => FaultKind::Quota,
            _ if self.says(NO_CREDIT) => FaultKind::Quota,
            Some(403) => FaultKind::Auth,
            // Gemini's daily quotas read like its limits per minute but for their `quotaId`.
            Some(429) if self.says(&["perday"]) => FaultKind::Quota,
            Some(429) if self.says(&["request too large"]) => FaultKind::RequestTooLarge,
            Some(429) => FaultKind::Transient(Transient::RateLimited),
            _ => self.mendable().or_else(|| self.permanent()).unwrap_or_else(|| self.by_status()),
        }
    }

    /// Whether it is a refusal by policy, which providers send under any status.
    fn blames_content(&self) -> bool {
        self.says(FLAGGED) || (self.says(POLICY) && self.mendable().is_none())
    }

    /// Faults that a changed request avoids.
    fn mendable(&self) -> Option<FaultKind> {
        Some(if self.says(TOO_MANY_IMAGES) {
            FaultKind::TooManyImages { limit: self.number_after(IMAGE_COUNT) }
        } else if self.says(IMAGE_TOO_LARGE) {
            FaultKind::ImageTooLarge { max_side: self.number_after(IMAGE_SIDE).filter(|&side| side > 0) }
        } else if self.says(ROLE_ORDER) {
            FaultKind::RoleOrder
        } else if self.says(BAD_IMAGE) {
            FaultKind::BadImage
        } else if self.says(NO_VISION) {
            FaultKind::TooManyImages { limit: Some(0) }
        } else if self.says(OVERFLOW) {
            FaultKind::ContextOverflow { window: self.window() }
        } else if self.says(BAD_REASONING) {
            FaultKind::BadReasoning
        } else if self.says(CAP_FIELDS) && self.says(CAP_TOO_HIGH) {
            FaultKind::OutputCapTooHigh { limit: self.number_after(CAP).filter(|&cap| cap > 0) }
        } else if self.says(&["request_too_large", "request_body_too_large", "request_json_values_limit"]) {
            FaultKind::RequestTooLarge
        } else if (self.says(WINDOW_NAMES) || self.says(INPUT_NAMES)) && self.says(PASSED) && !self.says(OTHER_LIMITS) {
            FaultKind::ContextOverflow { window: self.window() }
        } else {
            return None;
        })
    }

    fn window(&self) -> Option<u64> {
        let after_name = |name| {
            let leads = [" (", ": ", " of ", " is ", " of only ", " is only "].map(|link| format!("{name}{link}"));
            self.number_after(&leads.each_ref().map(String::as_str)).filter(|&window| window >= MIN_WINDOW)
        };
        self.number_after(WINDOW).filter(|&window| window > 0).or_else(|| WINDOW_NAMES.iter().find_map(after_name))
    }

    /// As in "model not found", with or without the model's name in between.
    fn lacks_model(&self) -> bool {
        let is_missing = |rest: &str| MISSING.iter().any(|wording| rest.starts_with(wording));
        let after_name = |rest: &str| rest.split_once(' ').is_some_and(|(_, rest)| is_missing(rest));
        self.says(BAD_MODEL) || self.text.split("model ").skip(1).any(|rest| is_missing(rest) || after_name(rest))
    }

    fn permanent(&self) -> Option<FaultKind> {
        let known = [
            (BAD_KEY, FaultKind::Auth),
            (NO_TOOLS, FaultKind::Rejected(Rejection::NoTools)),
            (NO_MODEL, FaultKind::Rejected(Rejection::NotFound)),
        ];
        known.into_iter().find(|(wordings, _)| self.says(wordings)).map(|(_, kind)| kind)
    }

    fn by_status(&self) -> FaultKind {
        match self.status {
            Some(300..=399) => FaultKind::Rejected(Rejection::Redirect),
            Some(404 | 405) => FaultKind::Rejected(Rejection::NotFound),
            Some(408 | 409) => FaultKind::Transient(Transient::Server),
            Some(413) => FaultKind::RequestTooLarge,
            Some(400..=499) if self.lacks_model() => FaultKind::Rejected(Rejection::NotFound),
            Some(400..=499) => FaultKind::Rejected(Rejection::Invalid),
            Some(503 | 529) => FaultKind::Transient(Transient::Overloaded),
            _ if self.says(&["overloaded"]) => FaultKind::Transient(Transient::Overloaded),
            None if self.says(&["rate_limit"]) => FaultKind::Transient(Transient::RateLimited),
            None if self.says(&["invalid_request_error"]) => FaultKind::Rejected(Rejection::Invalid),
            _ => FaultKind::Transient(Transient::Server),
        }
    }

    fn says(&self, wordings: &[&str]) -> bool {
        let blames_request = self.status.map_or(self.codes.contains("invalid_request_error"), |status| status < 500);
        wordings.iter().any(|wording| {
            let is_code = wording.contains('_') && !wording.contains(' ');
            self.codes.contains(wording) || ((blames_request || !is_code) && self.text.contains(wording))
        })
    }

    /// The whole number, such as `8192` or `8,192`, that directly follows the first of `leads` to have one.
    fn number_after<N: std::str::FromStr>(&self, leads: &[&str]) -> Option<N> {
        leads.iter().flat_map(|lead| self.text.split(lead).skip(1)).find_map(|rest| {
            let number = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
            number.replace(',', "").parse().ok()
        })
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = header(headers, "x-request-id").or_else(|| header(headers, "request-id"))?;
    let is_plain = id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:".contains(&b));
    (is_plain && (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())).then(|| id.to_owned())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let exact = || Duration::try_from_secs_f64(header(headers, "retry-after-ms")?.parse::<f64>().ok()? / 1000.0).ok();
    exact().or_else(|| parse_retry_after(header(headers, "retry-after")?, SystemTime::now()))
}
