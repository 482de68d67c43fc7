//! Talks to model providers over Chat Completions, Responses and Anthropic's Messages.
//!
//! One attempt runs through these files:
//!
//! ```text
//! Request ─▶ history ─▶ <api>/render ─▶ HTTP ─▶ sse ─▶ <api>/parse ─▶ draft ─▶ Piece
//!                                         └──────────────────┴─▶ classify ─▶ Fault
//! ```
//!
//! This crate knows nothing of sessions or the journal, and never retries: it says what went wrong, and the caller
//! decides. No text that a provider wrote leaves it in an error.

mod anthropic;
mod arguments;
mod catalogue;
mod chat;
mod classify;
mod cleartext;
mod dialect;
mod draft;
mod fault;
mod history;
mod http;
mod json;
mod mend;
mod model;
mod presets;
mod printed;
mod provider;
mod providers;
mod reader;
mod reason;
mod reply;
mod request;
mod responses;
mod retry;
mod settings;
mod sse;
mod stream;
mod surrogates;
#[cfg(test)]
mod tests;
mod think_tags;
#[cfg(any(test, feature = "testing"))]
mod violation;

pub use candor_protocol::stored::native::Native;
pub use fault::{Fault, FaultKind, Rejection, Transient};
pub use http::{LazyClient, client_with_roots, install_tls, start_of_body};
pub use mend::{Blame, Named, setting_behind};
pub use model::{Limits, Model};
pub use printed::is_printed_call;
pub use providers::{Providers, UnknownModel};
pub use reply::{Call, Piece, Reply, Stop};
pub use request::{Exchange, Image, Loading, Message, RenderedResult, Request, ToolSpec};
pub use retry::{RetrySettings, parse_retry_after};
pub use settings::{Api, ProviderSettings, SettingsError};
pub use stream::ReplyStream;
#[cfg(any(test, feature = "testing"))]
pub use violation::{preset_violation, violation};
