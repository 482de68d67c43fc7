//! The client for Model Context Protocol servers, over stdio and streamable HTTP.
//!
//! A call is sent at most once. Whatever loses sight of it afterwards gives [`Outcome::Unknown`].

mod allowance;
mod catalogue;
mod connection;
mod http;
mod link;
mod outcome;
mod own;
mod process;
mod relay;
mod replies;
mod requests;
mod settings;
mod variables;

pub use connection::Connection;
pub use outcome::Outcome;
pub use relay::{Relay, Route, Stream};
pub use settings::ServerSettings;

/// The largest message taken from a server, on either transport.
const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;

/// A server could not be reached, so no call was sent. Holds no secret, and nothing that it said.
#[derive(Debug, Clone, thiserror::Error)]
#[error("The MCP server `{server}` is unreachable: {cause}.")]
pub struct Unreachable {
    server: String,
    cause: String,
}

impl Unreachable {
    /// `cause` is a clause in our own words.
    pub fn new(server: &str, cause: &str) -> Self {
        Self { server: server.to_owned(), cause: cause.to_owned() }
    }

    pub fn server(&self) -> &str {
        &self.server
    }
}

#[cfg(test)]
mod tests;
