//! Bounds what a session's own server may send, since whoever made the session wrote the server too.

use std::sync::LazyLock;
use std::time::Duration;

use candor_share::{Limits, Permit, Pool};

/// From one request to the next: answers, notifications and logs together.
const MAX_BYTES: usize = 4 << 20;
/// A server may send this much for free. Each further amount of this size takes one permit of [`MEMORY`].
const UNIT_BYTES: usize = 256 << 10;
static MEMORY: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("MCP message buffers", Limits { total: 4096, share: 1024, deadline: Duration::ZERO }));

/// A parsed value takes far more memory and time than the two bytes that can write it, so each counts as this much more.
const VALUE_BYTES: usize = 16;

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

    pub fn sent(&self) -> usize {
        self.sent
    }
}

/// Counts the values in a stream of JSON, or of lines that hold JSON, before any of it is parsed.
#[derive(Default)]
pub(super) struct ValueCounter {
    in_string: bool,
    is_escaped: bool,
}

impl ValueCounter {
    /// What the stream's next bytes count for, on top of their length.
    pub fn surcharge(&mut self, bytes: &[u8]) -> usize {
        let mut values = 0;
        for byte in bytes {
            let is_escaped = std::mem::take(&mut self.is_escaped);
            match byte {
                // No string spans lines, so a stray quote in one message hides nothing of the next.
                b'\n' | b'\r' => self.in_string = false,
                _ if is_escaped => {}
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b',' | b'[' | b'{' if !self.in_string => values += 1,
                _ => {}
            }
        }
        values * VALUE_BYTES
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

    #[test]
    fn values_are_counted_outside_strings_wherever_a_stream_is_split() {
        let cases =
            [(r#"{"a":[0,0,{}]}"#, 5), (r#"["[,{\",", "\\", 1]"#, 3), (": \"\ndata: [1,2]", 2), ("\"\\\r[1]", 1)];
        for (json, values) in cases {
            for (head, tail) in (0..json.len()).map(|place| json.as_bytes().split_at(place)) {
                let mut counter = ValueCounter::default();
                assert_eq!(counter.surcharge(head) + counter.surcharge(tail), values * VALUE_BYTES, "{json}");
            }
        }
    }
}
