//! What a provider's word for the end of a reply means. Gateways pass one API's words on in another, so all share a table.

use crate::{FaultKind, Transient};

/// Why a provider says that a reply ends. The draft decides what that comes to, once it has the whole reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Finished,
    /// The model has made calls, so the reply must hold some.
    Called,
    Paused,
    OutputLimit,
    /// The model declined, or a filter stopped it.
    Filtered,
    /// Nothing of the reply may be used.
    Failed(FaultKind),
    Unknown,
}

impl Reason {
    /// Reads a word in any letter case. Gemini puts its own after a colon, as in `content_filter: RECITATION`.
    pub fn of(word: &str) -> Self {
        let word = word.to_ascii_lowercase();
        word.split(':').map(Self::named).fold(Self::Finished, Self::or_graver)
    }

    fn named(word: &str) -> Self {
        let failed = |cause| Self::Failed(FaultKind::Transient(cause));
        match word.trim() {
            "stop" | "end_turn" | "stop_sequence" | "end" | "eos" | "eos_token" | "complete" | "completed" => {
                Self::Finished
            }
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::Called,
            "pause_turn" => Self::Paused,
            "length" | "max_tokens" | "max_output_tokens" | "model_length" => Self::OutputLimit,
            "content_filter"
            | "content_filtered"
            | "refusal"
            | "sensitive"
            | "guardrail_intervened"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "model_armor"
            | "image_safety"
            | "image_recitation"
            | "image_prohibited_content"
            | "error_toxic" => Self::Filtered,
            "function_call_filter"
            | "malformed_function_call"
            | "malformed_tool_use"
            | "unexpected_tool_call"
            | "too_many_tool_calls" => failed(Transient::LostCall),
            "model_context_window_exceeded" => Self::Failed(FaultKind::ContextOverflow { window: None }),
            "insufficient_system_resource" => failed(Transient::Overloaded),
            "error" | "network_error" | "abort" | "aborted" | "schema_enforcement_failed" => failed(Transient::Server),
            _ => Self::Unknown,
        }
    }

    /// Of two reasons for one reply, the one that promises less. Some gateways follow the true one with a plain `stop`.
    pub fn or_graver(self, other: Self) -> Self {
        if other.gravity() > self.gravity() { other } else { self }
    }

    fn gravity(self) -> u8 {
        match self {
            Self::Finished => 0,
            Self::Called => 1,
            Self::Unknown => 2,
            Self::Paused => 3,
            Self::OutputLimit => 4,
            Self::Failed(FaultKind::Transient(Transient::Server)) => 5,
            Self::Failed(_) => 6,
            Self::Filtered => 7,
        }
    }
}
