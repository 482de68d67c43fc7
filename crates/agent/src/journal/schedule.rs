//! Decides whose records go into the next commit.

use std::{collections::VecDeque, mem, time::Duration};

use tokio::time::Instant;

/// How long a delta may wait for company. Text should be shown within 50 ms, which leaves 15 for its commit.
const LINGER: Duration = Duration::from_millis(35);

/// Nothing in a commit is shown until all of it is written, so several short commits delay text less than one long one.
const MAX_LINGERING_PER_COMMIT: usize = 256;

/// Two lists, so that one session's hurry does not cost every other stream its merging. A session is listed at most
/// twice for each of its commits, which bounds them.
pub struct Schedule<T> {
    urgent: Vec<T>,
    /// Oldest first, each with the time at which it has waited long enough.
    lingering: VecDeque<(Instant, T)>,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self { urgent: Vec::new(), lingering: VecDeque::new() }
    }
}

impl<T> Schedule<T> {
    pub fn hurry(&mut self, session: T) {
        self.urgent.push(session);
    }

    pub fn linger(&mut self, session: T, now: Instant) {
        self.lingering.push_back((now + LINGER, session));
    }

    /// When the oldest of the lingering has waited long enough.
    pub fn due(&self) -> Option<Instant> {
        self.lingering.front().map(|(due, _)| *due)
    }

    /// All that are urgent. One that is due takes younger ones along, since the sync is paid for anyway.
    pub fn take_ready(&mut self, now: Instant) -> Vec<T> {
        let mut ready = mem::take(&mut self.urgent);
        if self.due().is_some_and(|due| due <= now) {
            let count = self.lingering.len().min(MAX_LINGERING_PER_COMMIT);
            ready.extend(self.lingering.drain(..count).map(|(_, session)| session));
        }
        ready
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_urgent_go_alone_and_the_lingering_together() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        schedule.linger("old", start);
        schedule.linger("young", start + LINGER / 2);
        schedule.hurry("urgent");

        assert_eq!(schedule.take_ready(start + LINGER / 2), ["urgent"]);
        assert_eq!(schedule.take_ready(start + LINGER), ["old", "young"]);
        assert_eq!(schedule.due(), None);
    }

    #[test]
    fn those_left_out_of_a_full_commit_keep_their_place_and_their_time() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        (0..=MAX_LINGERING_PER_COMMIT).for_each(|session| schedule.linger(session, start));
        let due = start + LINGER;
        assert_eq!(schedule.take_ready(due), Vec::from_iter(0..MAX_LINGERING_PER_COMMIT));

        schedule.linger(0, due);
        assert_eq!(schedule.due(), Some(due));
        assert_eq!(schedule.take_ready(due), [MAX_LINGERING_PER_COMMIT, 0]);
    }
}
