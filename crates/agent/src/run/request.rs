//! What one model request comes to in the journal: its tokens, or the cause of a failure.

use candor_models::{Fault, FaultKind, Rejection};
use candor_protocol::{FailureCode, ProviderFailure, Usage};
use candor_session::ending::{Cause, ProviderCause, Refused};

/// Text is taken to have a token for every so many bytes, until a provider's count corrects it.
pub const BYTES_PER_TOKEN: u64 = 4;

/// The tokens of one request.
#[derive(Default)]
pub struct RequestUsage {
    pub usage: Usage,
    pub unreported: Option<Usage>,
}

impl RequestUsage {
    /// For a request that the provider took on. A reply that is cut or cancelled often ends before its usage, and some
    /// servers never send any. A budget or a tenant's limit must hold all the same.
    pub fn of(usage: Usage, input_tokens: u64, output_bytes: usize) -> Self {
        let unreported = Usage {
            input_tokens: if usage.input_tokens == 0 { input_tokens } else { 0 },
            // Anthropic opens each reply with a count of 1.
            output_tokens: if usage.output_tokens <= 1 { tokens_in(output_bytes) } else { 0 },
            ..Usage::default()
        };
        Self { usage, unreported: Some(unreported).filter(|guess| guess.total() > 0) }
    }

    /// For a reply that broke off. Its count of output may be the small one that it opened with.
    pub fn of_failed(usage: Usage, input_tokens: u64, output_bytes: usize) -> Self {
        let output_tokens = tokens_in(output_bytes).saturating_sub(usage.output_tokens);
        let unreported = Usage { output_tokens, ..Self::of(usage, input_tokens, 0).unreported.unwrap_or_default() };
        Self { usage, unreported: Some(unreported).filter(|guess| guess.total() > 0) }
    }
}

/// Why a run fails when `fault` was the last of `attempts` at a request.
pub fn provider_cause(fault: &Fault, attempts: u32) -> Cause {
    let (code, refused) = match fault.kind {
        FaultKind::Transient(_) => (FailureCode::ProviderUnavailable, None),
        FaultKind::Auth => (FailureCode::ProviderAuth, None),
        FaultKind::Quota | FaultKind::ShortOfCredit { .. } => (FailureCode::ProviderQuota, None),
        FaultKind::ContextOverflow { .. } | FaultKind::RequestTooLarge | FaultKind::AboveTokenRate { .. } => {
            (FailureCode::ContextOverflow, None)
        }
        FaultKind::Rejected(Rejection::Policy) => (FailureCode::ProviderRejected, Some(Refused::Content)),
        _ if fault.is_outage_without_retry() || fault.blames_extra_body() => (FailureCode::ProviderRejected, None),
        // The remedy for each of the others has been tried, so the refusal was about something else.
        FaultKind::Rejected(Rejection::Invalid)
        | FaultKind::TooManyImages { .. }
        | FaultKind::ImageTooLarge { .. }
        | FaultKind::BadImage
        | FaultKind::BadReasoning
        | FaultKind::RoleOrder => (FailureCode::ProviderRejected, Some(Refused::Unexplained)),
        _ => (FailureCode::ProviderRejected, None),
    };
    let details = ProviderFailure { status: fault.status, attempts, request_id: fault.request_id.clone() };
    Cause::Provider(Box::new(ProviderCause { code, sentence: fault.sentence(), details, refused }))
}

/// A guess at the tokens in so many bytes of text.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes as u64 / BYTES_PER_TOKEN
}
