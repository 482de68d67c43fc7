//! Each stated limit, at its bound and just past it, on a server that dies if it takes too much memory.
//!
//! The numbers are spelt out here, so that a change to one is a choice.

mod calls;
mod capacity;
mod heads;
mod mcp;
mod options;
mod requests;
mod workspace;

use crate::harness::*;

const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const MEMORY_CAP: usize = 512 * MIB;
const DAY: usize = 24 * 3600;

/// The cap is on heap and stacks together, whether or not they have been touched.
pub fn capped(bytes: usize) -> Setup {
    Setup::new().wrapper(&["sh", "-c", &format!("ulimit -d {} && exec \"$@\"", bytes / KIB), "capped"])
}

/// `send(bound)` succeeds, and `send(bound + 1)` is refused with `status`, in words that name the field and the bound.
#[track_caller]
fn check(field: &str, bound: usize, status: u16, send: impl Fn(usize) -> Response) {
    let detail = send(bound + 1).refused(status);
    assert!(detail.contains(field) && detail.contains(&bound.to_string()), "{field}, over {bound}: {detail}");
    let reply = send(bound);
    assert!((200..300).contains(&reply.status), "{field} at {bound}: {} {:.300}", reply.status, reply.text());
}

pub fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

/// JSON of exactly this length: `shape` around as much text as that takes.
fn sized(bytes: usize, shape: impl Fn(String) -> Value) -> Value {
    shape(text(bytes - shape(String::new()).to_string().len()))
}
