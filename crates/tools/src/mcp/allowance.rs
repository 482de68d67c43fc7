//! Bounds what a session's own server may send, since whoever made the session wrote the server too.

use std::sync::LazyLock;
use std::time::Duration;

use candor_share::{Limits, Permit, Pool};

/// From one request to the next: answers, notifications and logs together.
const MAX_BYTES: usize = 4 << 20;
/// A server gets this much for nothing, and then takes a unit of [`MEMORY`] for each as much again.
const UNIT_BYTES: usize = 256 << 10;
static MEMORY: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("MCP message buffers", Limits { total: 4096, share: 1024, deadline: Duration::ZERO }));

/// How much one server has sent.
pub(super) struct Allowance {
    tenant: String,
    sent: usize,
    /// For the most that it ever sent at once. Its list of tools, or a buffer, may still be that large.
    held: Vec<Permit>,
}

impl Allowance {
    pub fn new(tenant: &str) -> Self {
        Self { tenant: tenant.to_owned(), sent: 0, held: Vec::new() }
    }

    /// Call it ahead of each request.
    pub fn renew(&mut self) {
        self.sent = 0;
    }

    /// False if the server may not send this many more bytes.
    pub fn take(&mut self, bytes: usize) -> bool {
        self.sent = self.sent.saturating_add(bytes);
        while self.sent <= MAX_BYTES && self.is_spent() {
            let Ok(unit) = MEMORY.try_acquire(&self.tenant, 1) else { break };
            self.held.push(unit);
        }
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.sent > (self.held.len() + 1) * UNIT_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_has_a_bound_for_each_request_and_its_tenant_has_a_share() {
        let mut one = Allowance::new("one");
        assert!(one.take(MAX_BYTES) && !one.take(1) && one.is_spent());
        one.renew();
        assert!(one.take(MAX_BYTES));

        let mut greedy: Vec<_> = (0..100).map(|_| Allowance::new("greedy")).collect();
        assert_eq!(greedy.iter_mut().map(|it| it.take(MAX_BYTES)).filter(|&taken| taken).count(), 1024 / 15);
        assert!(Allowance::new("greedy").take(UNIT_BYTES));
        assert!(Allowance::new("other").take(MAX_BYTES));
    }
}
