//! Refusals about credit and allowances. Most come as a 429 or a 402, whether or not waiting or paying is the remedy.

use serde_json::Value;

use super::Complaint;
use crate::FaultKind;

/// With credit for a shorter reply than this, an account is as good as empty.
const MIN_AFFORDABLE_TOKENS: u64 = 1024;

/// The credit or a plan's allowance is gone, for hours or for good.
const USED_UP: &[&str] = &[
    // Gemini
    "credits are depleted",
    "spending cap",
    // xAI
    "used all available credits",
    // OpenRouter
    "key limit exceeded",
    "insufficient credits",
    // Moonshot
    "exceeded_current_quota_error",
    // Ollama's cloud
    "session usage limit",
    "weekly usage limit",
    "payment is past due",
];
/// GLM: an empty balance, the day's calls, five hours' use, an expired plan, the week's use, a model outside the plan.
const GLM_USED_UP: &[&str] = &["1113", "1304", "1308", "1309", "1310", "1311"];
const DAILY: &[&str] = &["per day (tpd)", "per day (rpd)", "-per-day", "per day limit"];
const TOKENS_PER_MINUTE: &[&str] = &["(tpm): limit ", "(itpm): limit "];

impl Complaint {
    /// `None` if the refusal is about something else, or is a plain rate limit.
    pub(super) fn allowance(&self) -> Option<FaultKind> {
        if let Some(output) = self.number_after(&["can only afford "]).filter(|_| self.status == Some(402)) {
            let is_of_use = output >= MIN_AFFORDABLE_TOKENS;
            return Some(if is_of_use { FaultKind::ShortOfCredit { output } } else { FaultKind::Quota });
        }
        // A server's own fault may quote anything.
        if self.status.is_some_and(|status| status >= 500) {
            return None;
        }
        if self.says(USED_UP) || self.is_daily() || self.is_glm_used_up() || self.input_per_minute() == Some(0) {
            return Some(FaultKind::Quota);
        }
        match self.number_after(TOKENS_PER_MINUTE).filter(|_| self.says(&["request too large"]))? {
            0 => Some(FaultKind::Quota),
            limit => Some(FaultKind::AboveTokenRate { limit }),
        }
    }

    /// Such an allowance may come back bit by bit, as Groq's does. The provider then asks for a short wait.
    pub(super) fn is_daily(&self) -> bool {
        self.status == Some(429) && self.says(DAILY)
    }

    /// The input tokens that Gemini allows in a minute, if that is what it ran out of.
    pub(super) fn input_per_minute(&self) -> Option<u64> {
        let [_, _, details] = self.code_fields()?;
        let violations = details.as_array()?.iter().filter_map(|detail| detail["violations"].as_array()).flatten();
        let is_input_rate = |id: &str| id.contains("inputtokens") && id.contains("perminute");
        let of_input = violations.filter(|violation| violation["quotaid"].as_str().is_some_and(is_input_rate));
        of_input.filter_map(|violation| plain(&violation["quotavalue"]).parse().ok()).min()
    }

    fn is_glm_used_up(&self) -> bool {
        self.code_fields().is_some_and(|[_, code, _]| GLM_USED_UP.contains(&plain(&code).as_str()))
    }

    /// The error's `type`, `code` and `details`, in lower case.
    fn code_fields(&self) -> Option<[Value; 3]> {
        serde_json::from_str(&self.codes).ok()
    }
}

/// A number, whether it came as one or as a string.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
