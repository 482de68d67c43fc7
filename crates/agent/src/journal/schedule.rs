//! Decides whose records go into the next commit: when a session's time has come, and in which order tenants are served.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use candor_store::TenantId;
use tokio::time::Instant;

/// How long a delta may wait for company. Text should be shown within 50 ms, which leaves 15 for its commit.
const LINGER: Duration = Duration::from_millis(35);

/// A sync costs the same for one session as for many. So a commit of at least `CROWD` sessions is followed by a rest:
/// the next begins `REST` after it began, or as soon as text has lingered enough. Fewer would gain too little by waiting.
const REST: Duration = Duration::from_millis(8);
const CROWD: usize = 4;

/// Nothing in a commit is shown until all of it is written, so several short commits delay text less than one long one.
pub const MAX_SESSIONS_PER_COMMIT: usize = 256;

/// Sessions with records to commit. A session is listed at most twice for each of its commits, which bounds the lists.
pub struct Schedule<T> {
    /// Oldest first, each with the time at which it has waited long enough. One session's hurry does not move them,
    /// which would cost every other stream its merging.
    lingering: VecDeque<(Instant, TenantId, T)>,
    /// Those whose time has come. No queue is empty.
    ready: HashMap<Queue, VecDeque<T>>,
    /// The keys of `ready`, which take turns. So a tenant's backlog never stands ahead of another tenant.
    rotation: VecDeque<Queue>,
    /// When the urgent may go, if not at once.
    resting_until: Option<Instant>,
}

/// Each tenant has two, so that what someone waits for does not stand behind streams either.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Queue {
    tenant: TenantId,
    is_urgent: bool,
}

impl<T> Default for Schedule<T> {
    fn default() -> Self {
        Self { lingering: VecDeque::new(), ready: HashMap::new(), rotation: VecDeque::new(), resting_until: None }
    }
}

impl<T> Schedule<T> {
    /// Gives whether another session is [due](Self::due) no later, so that the committer need not be woken.
    pub fn hurry(&mut self, tenant: TenantId, session: T) -> bool {
        let is_covered = self.resting_until.is_some() && !self.rotation.is_empty();
        self.make_ready(Queue { tenant, is_urgent: true }, session);
        is_covered
    }

    /// As [`Self::hurry`], for a session that can wait.
    pub fn linger(&mut self, tenant: TenantId, session: T, now: Instant) -> bool {
        self.lingering.push_back((now + LINGER, tenant, session));
        self.lingering.len() > 1
    }

    /// Notes that a commit of so many sessions begins.
    pub fn begin_commit(&mut self, sessions: usize, now: Instant) {
        self.resting_until = (sessions >= CROWD && self.rotation.is_empty()).then(|| now + REST);
    }

    /// When the oldest of the lingering, or the urgent after a rest, have waited long enough.
    pub fn due(&self) -> Option<Instant> {
        let rested = self.resting_until.filter(|_| !self.rotation.is_empty());
        self.lingering.front().map(|(due, ..)| *due).into_iter().chain(rested).min()
    }

    /// Readies those that have lingered long enough, and says whether any session is ready. They take younger ones along
    /// while the commit has room, since the sync is paid for anyway.
    pub fn advance(&mut self, now: Instant) -> bool {
        let due = self.lingering.partition_point(|(due, ..)| *due <= now);
        if due > 0 {
            let room = MAX_SESSIONS_PER_COMMIT.saturating_sub(self.ready.values().map(VecDeque::len).sum());
            for _ in 0..due.max(room) {
                let Some((_, tenant, session)) = self.lingering.pop_front() else { break };
                self.make_ready(Queue { tenant, is_urgent: false }, session);
            }
        }
        self.resting_until.take_if(|until| due > 0 || *until <= now);
        self.resting_until.is_none() && !self.rotation.is_empty()
    }

    /// The oldest session of the queue whose turn it is.
    pub fn take(&mut self) -> Option<T> {
        let queue = self.rotation.pop_front()?;
        let sessions = self.ready.get_mut(&queue)?;
        let session = sessions.pop_front();
        if sessions.is_empty() {
            self.ready.remove(&queue);
        } else {
            self.rotation.push_back(queue);
        }
        session
    }

    fn make_ready(&mut self, queue: Queue, session: T) {
        let sessions = self.ready.entry(queue.clone()).or_default();
        if sessions.is_empty() {
            self.rotation.push_back(queue);
        }
        sessions.push_back(session);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tenant(name: &str) -> TenantId {
        TenantId::parse(name).unwrap()
    }

    fn next_commit<T>(schedule: &mut Schedule<T>, now: Instant) -> Vec<T> {
        assert!(schedule.advance(now));
        std::iter::from_fn(|| schedule.take()).take(MAX_SESSIONS_PER_COMMIT).collect()
    }

    #[test]
    fn the_urgent_go_alone_and_the_lingering_together() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        schedule.linger(tenant("a"), "old", start);
        schedule.linger(tenant("a"), "young", start + LINGER / 2);
        schedule.hurry(tenant("a"), "urgent");

        assert_eq!(next_commit(&mut schedule, start + LINGER / 2), ["urgent"]);
        assert_eq!(next_commit(&mut schedule, start + LINGER), ["old", "young"]);
        assert_eq!(schedule.due(), None);
    }

    #[test]
    fn only_a_crowded_commit_is_followed_by_a_rest_and_lingering_text_ends_it() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        schedule.begin_commit(CROWD - 1, start);
        schedule.hurry(tenant("a"), "at once");
        assert_eq!(next_commit(&mut schedule, start), ["at once"]);

        schedule.begin_commit(CROWD, start);
        schedule.hurry(tenant("a"), "first");
        schedule.hurry(tenant("b"), "second");
        assert_eq!((schedule.advance(start + REST / 2), schedule.due()), (false, Some(start + REST)));
        assert_eq!(next_commit(&mut schedule, start + REST), ["first", "second"]);

        schedule.linger(tenant("a"), "text", start);
        schedule.begin_commit(CROWD, start + LINGER - REST / 2);
        schedule.hurry(tenant("b"), "urgent");
        assert_eq!(next_commit(&mut schedule, start + LINGER), ["urgent", "text"]);
    }

    #[test]
    fn those_left_out_of_a_full_commit_keep_their_place_and_their_time() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        (0..MAX_SESSIONS_PER_COMMIT).for_each(|session| _ = schedule.linger(tenant("a"), session, start));
        schedule.linger(tenant("a"), 999, start + LINGER / 2);
        assert_eq!(next_commit(&mut schedule, start + LINGER), Vec::from_iter(0..MAX_SESSIONS_PER_COMMIT));

        schedule.linger(tenant("a"), 0, start + LINGER);
        assert_eq!(schedule.due(), Some(start + LINGER + LINGER / 2));
        assert_eq!(next_commit(&mut schedule, start + LINGER * 2), [999, 0]);
    }

    #[test]
    fn a_tenants_backlog_stands_ahead_of_no_other_tenant() {
        let (mut schedule, start) = (Schedule::default(), Instant::now());
        for _ in 0..5000 {
            schedule.hurry(tenant("busy"), "backlog");
            schedule.linger(tenant("busy"), "backlog", start);
        }
        schedule.hurry(tenant("quiet"), "prompt");
        schedule.linger(tenant("quiet"), "delta", start);

        let commit = next_commit(&mut schedule, start + LINGER);
        assert_eq!(commit[..4], ["backlog", "prompt", "backlog", "delta"]);
        assert_eq!(commit.len(), MAX_SESSIONS_PER_COMMIT);
    }
}
