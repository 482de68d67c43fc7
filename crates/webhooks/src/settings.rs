//! The `[[webhooks]]` and `[outbox]` tables of the configuration.

use candor_protocol::WebhookEvent;
use serde::Deserialize;

/// One `[[webhooks]]` table. It is told of every tenant's events.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub url: String,
    /// The variable that holds its signing secret.
    pub secret_env: String,
    #[serde(default = "WebhookEvent::defaults")]
    pub events: Vec<WebhookEvent>,
}

/// The `[outbox]` table. It applies to tenants' receivers too.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct OutboxSettings {
    /// For one attempt, from looking the host up to the reply's status.
    pub timeout_ms: u64,
    /// The wait after the first failure, which doubles with each further one.
    pub base_delay_ms: u64,
    /// Caps our own backoff, not a delay that the receiver asks for.
    pub max_delay_ms: u64,
    /// A message is dropped at its first failure this long after its event.
    pub give_up_seconds: u64,
    /// How many messages of one tenant may wait for one receiver. Past that, the oldest are dropped.
    pub max_messages: u64,
}

impl Default for OutboxSettings {
    fn default() -> Self {
        Self {
            timeout_ms: 15_000,
            base_delay_ms: 1_000,
            max_delay_ms: 600_000,
            give_up_seconds: 3 * 24 * 3600,
            max_messages: 10_000,
        }
    }
}

impl OutboxSettings {
    pub fn check(&self) -> Result<(), String> {
        let ranges = [
            ("timeout_ms", self.timeout_ms, 300_000),
            ("base_delay_ms", self.base_delay_ms, 24 * 3_600_000),
            ("max_delay_ms", self.max_delay_ms, 24 * 3_600_000),
            ("give_up_seconds", self.give_up_seconds, 30 * 24 * 3600),
            ("max_messages", self.max_messages, 1_000_000),
        ];
        match ranges.into_iter().find(|&(_, value, most)| !(1..=most).contains(&value)) {
            Some((name, _, most)) => Err(format!("the setting `outbox.{name}` must be from 1 to {most}")),
            None => Ok(()),
        }
    }
}
