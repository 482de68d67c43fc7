//! The parts of the macOS side that need no call of its own, so that Linux's tests can run them.

pub mod arguments;
pub mod pty;
pub mod sessions;
pub mod walk;
