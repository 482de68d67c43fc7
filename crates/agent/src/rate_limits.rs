//! The rate limits that this node's sessions have met, so that those which share a key wait together.
//!
//! Providers count by key and model, and so does this. A refusal says little about whom else it concerns, so it holds
//! back only requests that are about as large, and holds back other tenants only once in a row.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Mutex,
    time::{Duration, Instant},
};

use candor_models::Model;
use candor_protocol::AgentId;
use candor_store::TenantId;

use crate::lock;

/// The longest that one refusal holds other requests back. Then one of them finds out whether the limit still stands.
pub const MAX_SHARED_WAIT: Duration = Duration::from_secs(60);
/// How long a limit that is over is kept, to know whose refusal came last.
const MEMORY: Duration = Duration::from_secs(60);
/// A tenant may be free to make up names of models.
const MAX_LIMITS_PER_TENANT: usize = 64;
/// Requests return a twentieth of the wait apart, within these bounds.
const MIN_GAP: Duration = Duration::from_millis(5);
const MAX_GAP: Duration = Duration::from_millis(100);
/// Any more requests share the later half of these places in the line.
const PLACES: u32 = 200;

#[derive(Default)]
pub struct RateLimits {
    /// By a hash of the model and its key, so that no key outlives its turn here.
    limits: Mutex<HashMap<u64, Limit>>,
    hasher: RandomState,
}

/// A request to a model, and whose it is.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub model: &'a Model,
    pub tenant: &'a TenantId,
    pub session: &'a str,
    pub agent: AgentId,
    pub tokens: u64,
}

/// Why a request is not sent yet.
#[derive(Debug, PartialEq, Eq)]
pub struct Hold {
    pub delay: Duration,
    /// The provider asked for more than [`MAX_SHARED_WAIT`].
    pub is_long: bool,
}

struct Limit {
    opens: Instant,
    is_long: bool,
    gap: Duration,
    /// The size of the smallest request that was refused.
    tokens: u64,
    /// Who was refused last. That agent has a wait of its own, which a client may cut short by a cancel and a resume.
    tenant: TenantId,
    agent: (String, AgentId),
    holds_other_tenants: bool,
    /// How many requests of each tenant are in line.
    waiting: HashMap<TenantId, u32>,
}

impl RateLimits {
    /// Notes a refusal after which its sender would wait for `delay`. Gives that wait, with its place in the line added.
    pub fn refused(&self, sender: Sender<'_>, delay: Duration, now: Instant) -> Duration {
        let (key, mut limits) = (self.hasher.hash_one(sender.model), lock(&self.limits));
        limits.retain(|_, limit| now < limit.opens + MEMORY);
        let mut limit = Limit::new(sender, delay, now);
        match limits.remove(&key) {
            Some(earlier) => limit.follow(earlier, now),
            None if limits.values().filter(|it| it.tenant == limit.tenant).count() >= MAX_LIMITS_PER_TENANT => {
                return delay;
            }
            None => {}
        }
        let wait = delay.max(limit.opens - now) + limit.join_line(sender.tenant);
        limits.insert(key, limit);
        wait
    }

    /// Whether any request to this model may have to wait. It is all that a request pays while nobody is limited.
    pub fn stands(&self, model: &Model, now: Instant) -> bool {
        let limits = lock(&self.limits);
        !limits.is_empty() && limits.get(&self.hasher.hash_one(model)).is_some_and(|limit| now < limit.opens)
    }

    /// `None` if the request may go now. Otherwise it has a place in the line, and must ask again after the delay.
    pub fn hold(&self, sender: Sender<'_>, now: Instant) -> Option<Hold> {
        let mut limits = lock(&self.limits);
        let limit = limits.get_mut(&self.hasher.hash_one(sender.model)).filter(|limit| limit.holds(sender, now))?;
        Some(Hold { delay: limit.opens - now + limit.join_line(sender.tenant), is_long: limit.is_long })
    }
}

impl Limit {
    fn new(sender: Sender<'_>, delay: Duration, now: Instant) -> Self {
        Self {
            opens: now + delay.min(MAX_SHARED_WAIT),
            is_long: delay > MAX_SHARED_WAIT,
            gap: (delay / 20).clamp(MIN_GAP, MAX_GAP),
            tokens: sender.tokens,
            tenant: sender.tenant.clone(),
            agent: (sender.session.to_owned(), sender.agent),
            holds_other_tenants: true,
            waiting: HashMap::new(),
        }
    }

    /// Takes in the limit before this one. If that still stands, the two become one.
    fn follow(&mut self, earlier: Self, now: Instant) {
        self.holds_other_tenants = earlier.tenant != self.tenant;
        if now >= earlier.opens {
            return;
        }
        if earlier.holds_other_tenants && !self.holds_other_tenants {
            // One tenant cannot draw out the others' wait by being refused again and again.
            (self.holds_other_tenants, self.opens, self.is_long) = (true, earlier.opens, earlier.is_long);
        }
        (self.opens, self.is_long) = (self.opens.max(earlier.opens), self.is_long || earlier.is_long);
        (self.gap, self.tokens, self.waiting) = (earlier.gap, self.tokens.min(earlier.tokens), earlier.waiting);
    }

    fn holds(&self, sender: Sender<'_>, now: Instant) -> bool {
        let was_refused = self.agent.0 == sender.session && self.agent.1 == sender.agent;
        now < self.opens
            && !was_refused
            && sender.tokens >= self.tokens / 2
            && (self.holds_other_tenants || *sender.tenant == self.tenant)
    }

    /// How long after the opening a tenant's next request goes. Tenants take turns, so its first is behind at most one
    /// of each other's.
    fn join_line(&mut self, tenant: &TenantId) -> Duration {
        let round = *self.waiting.entry(tenant.clone()).and_modify(|count| *count += 1).or_insert(1);
        let ahead = self.waiting.values().map(|&count| count.min(round)).sum::<u32>() - 1;
        self.gap * if ahead < PLACES { ahead } else { PLACES / 2 + ahead % (PLACES / 2) }
    }
}
