//! How a tool is described to a model, whether a call's arguments are right, and the clients for MCP servers and web pages.
//!
//! This crate runs no built-in tool, and knows nothing of sessions or the journal.

mod definition;
pub mod mcp;
mod released;
mod schema;
mod search;
pub mod web;

pub use definition::{Definition, Source};
pub use released::{Builtin, builtins};
pub use schema::{Dialect, Schema};
pub use search::search;

/// `text`, cut between characters to at most `limit` bytes, with an ellipsis after a cut.
fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)])
}
