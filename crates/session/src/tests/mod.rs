//! Turns that run in a simulated server, with a scripted model, a clock that jumps, and no I/O.

mod checks;
mod continuing;
mod script;
mod server;
mod waking;
