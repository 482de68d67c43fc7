//! What a model answers, in terms that belong to no API.

use candor_protocol::Usage;

use crate::Native;

/// The next part of a reply. Neighbouring text that arrived together is one piece.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    /// More of the answer. Never empty.
    Text(String),
    /// More of the reasoning, or of its summary. Never empty.
    Thinking(String),
    /// The model has begun a call.
    CallOpened {
        /// The tool's name, which the model may have made up.
        name: String,
    },
    /// The reply is complete. This is the last piece.
    Done(Reply),
}

/// What is known once a reply is complete.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    /// Exactly one for each [`Piece::CallOpened`], in the same order.
    pub calls: Vec<Call>,
    /// Why the model stopped.
    pub stop: Stop,
    /// To be stored, and handed back with this reply in later requests.
    pub native: Option<Native>,
    /// Zero where the provider reported nothing.
    pub usage: Usage,
}

/// A tool call.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Call {
    /// The provider's own id.
    pub native_id: Option<String>,
    /// The tool's name, which the model may have made up.
    pub name: String,
    /// As the model wrote them, so maybe not JSON. A finished call with none has `{}`.
    pub arguments: String,
    /// Broken off, by the output limit or a refusal. It must not run.
    pub cut: bool,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The model finished, with or without calls.
    Done,
    /// It reached the output limit.
    MaxOutput,
    /// It, or the provider's filter, declined.
    Refusal,
    /// It has more to say: send the conversation again.
    Paused,
}
