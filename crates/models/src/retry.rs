//! How long to wait between attempts, and for a silent reply.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::{Fault, SettingsError};

/// After stalls, the idle timeout grows to eight times the setting, but not past 20 minutes.
const MAX_DOUBLINGS: u32 = 3;
const MAX_GROWN_IDLE_TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// The `[retry]` table. It applies to each model request on its own.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RetrySettings {
    /// The first attempt included.
    pub max_attempts: u32,
    /// The wait after the first failure, which doubles with each further one.
    pub base_delay_ms: u64,
    /// Caps our own backoff, not a delay that the provider asks for.
    pub max_delay_ms: u64,
    /// How long a reply may go without progress. Keep-alives are not progress. It doubles after each stall.
    pub idle_timeout_ms: u64,
}

impl Default for RetrySettings {
    fn default() -> Self {
        Self { max_attempts: 10, base_delay_ms: 500, max_delay_ms: 60_000, idle_timeout_ms: 300_000 }
    }
}

impl RetrySettings {
    /// The longest wait that a provider can ask for.
    pub const MAX_PROVIDER_DELAY: Duration = Duration::from_secs(15 * 60);

    const MAX_IDLE_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;

    /// The wait before the next attempt, once `failed_attempts` (1 or more) have failed, the last with `fault`.
    pub fn delay(&self, failed_attempts: u32, fault: &Fault) -> Duration {
        if let Some(asked) = fault.retry_after.filter(|asked| !asked.is_zero()) {
            return asked.min(Self::MAX_PROVIDER_DELAY);
        }
        let growth = 2_u64.saturating_pow(failed_attempts.saturating_sub(1));
        let full = self.base_delay_ms.saturating_mul(growth).min(self.max_delay_ms);
        // Up to a quarter less, so that sessions which failed together do not return together.
        Duration::from_millis(full - fastrand::u64(0..=full / 4))
    }

    pub(crate) fn check(&self) -> Result<(), SettingsError> {
        if self.max_attempts == 0 {
            return Err(SettingsError::new("retry.max_attempts", "must be at least 1: the first attempt counts"));
        }
        if !(1..=Self::MAX_IDLE_TIMEOUT_MS).contains(&self.idle_timeout_ms) {
            let problem = format!("must be from 1 to {} (a day)", Self::MAX_IDLE_TIMEOUT_MS);
            return Err(SettingsError::new("retry.idle_timeout_ms", problem));
        }
        Ok(())
    }
}

/// Some servers hold a large call back until it is whole. That looks like a stall, and would again with the same timeout.
pub(crate) fn idle_timeout_after(stalls: u32, setting: Duration) -> Duration {
    (setting * 2_u32.pow(stalls.min(MAX_DOUBLINGS))).min(MAX_GROWN_IDLE_TIMEOUT).max(setting)
}

/// Reads a `Retry-After` header: a number of seconds, or a date.
pub fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let seconds = || Duration::try_from_secs_f64(value.trim().parse().ok()?).ok();
    seconds().or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
}
