//! When to try a message again, and when to give it up.

use std::time::Duration;

use candor_protocol::Timestamp;
use candor_store::Message;

use crate::OutboxSettings;

impl OutboxSettings {
    /// When to send a message again that has failed `now`, or `None` to give it up. The last attempt is at the time to
    /// give up, however long a delay the receiver has `asked` for.
    pub(crate) fn retry_at(&self, message: &Message, now: Timestamp, asked: Option<Duration>) -> Option<Timestamp> {
        let give_up_at = message.created_at.plus(Duration::from_secs(self.give_up_seconds));
        let full = self.base_delay_ms.saturating_mul(2_u64.saturating_pow(message.failures)).min(self.max_delay_ms);
        // Up to a quarter less, so that messages which failed together do not return together.
        let backoff = Duration::from_millis(full - fastrand::u64(0..=full / 4));
        (now < give_up_at).then(|| now.plus(backoff.max(asked.unwrap_or_default())).min(give_up_at))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use candor_store::SessionKey;

    use super::*;

    const GIVE_UP_AT: u64 = 3 * 24 * 3_600_000;

    /// Under the default settings, for a message from the time 0.
    fn retry_at(failures: u32, now: u64, asked_seconds: Option<u64>) -> Option<u64> {
        let message = Message { session: SessionKey(1), event: 1, created_at: Timestamp(0), failures, body: "".into() };
        let asked = asked_seconds.map(Duration::from_secs);
        OutboxSettings::default().retry_at(&message, Timestamp(now), asked).map(|at| at.0)
    }

    #[test]
    fn the_delay_doubles_up_to_its_cap_and_is_spread_out() {
        for (failures, full) in [(0, 1000), (1, 2000), (5, 32_000), (10, 600_000), (u32::MAX, 600_000)] {
            let delays: HashSet<_> = (0..100).map(|_| retry_at(failures, 0, None).unwrap()).collect();
            assert!(
                delays.len() > 10 && delays.iter().all(|delay| (full * 3 / 4..=full).contains(delay)),
                "{delays:?}"
            );
        }
    }

    #[test]
    fn a_receiver_can_lengthen_the_delay_but_not_shorten_it_or_pass_the_time_to_give_up() {
        assert_eq!(retry_at(0, 0, Some(7200)), Some(7_200_000));
        assert!(retry_at(0, 0, Some(0)) >= Some(750));
        assert_eq!(retry_at(0, 0, Some(u64::MAX)), Some(GIVE_UP_AT));
        assert_eq!((retry_at(9, GIVE_UP_AT - 1, None), retry_at(0, GIVE_UP_AT, None)), (Some(GIVE_UP_AT), None));
    }
}
