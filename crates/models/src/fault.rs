//! Why an attempt failed, in our own words.

use std::{fmt, time::Duration};

use crate::{Blame, Named};

/// A failed attempt. It holds no text of the provider's, so it is safe to log and to show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The HTTP status, if a response began. It is 200 for a fault in mid-stream.
    pub status: Option<u16>,
    /// The provider's id for the request, if it looks like an id.
    pub request_id: Option<String>,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// The input that a rate limit allows in a minute, if the provider named it. No wait helps a larger request.
    pub tokens_per_minute: Option<u64>,
    /// For a refusal of no known kind: the parts of the request that it may be about.
    pub blame: Option<Box<Blame>>,
}

/// Faults, sorted by what can be done about them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The same request may succeed later.
    Transient(Transient),
    /// The key is missing, wrong, or lacks a permission.
    Auth,
    /// The credit or an allowance is used up.
    Quota,
    /// Neither waiting nor shrinking the request will help.
    Rejected(Rejection),
    /// The request has too many tokens.
    ContextOverflow {
        /// The model's window, if the provider named it.
        window: Option<u64>,
    },
    /// The request has too many images.
    TooManyImages {
        /// How many are allowed, if the provider said: 0 for a model without vision.
        limit: Option<usize>,
    },
    /// An image has too many pixels or bytes.
    ImageTooLarge {
        /// The longest side allowed, if the provider named it.
        max_side: Option<u32>,
    },
    /// The provider cannot or will not read an image.
    BadImage,
    /// The request has too many bytes, or alone exceeds an allowance of tokens per minute.
    RequestTooLarge,
    /// Signed or encrypted reasoning was refused. Send the request again with no [`Native`](crate::Native).
    BadReasoning,
    /// A user's message may not follow a tool's result. Send the request again with the mend `strict_roles`.
    RoleOrder,
    /// The cap on output is more than the model allows.
    OutputCapTooHigh {
        /// The highest cap allowed, if the provider named it.
        limit: Option<u64>,
    },
    /// The request alone has more tokens than the account may use in a minute.
    AboveTokenRate {
        /// Tokens in a minute.
        limit: u64,
    },
    /// The credit left pays only for a shorter reply than the request allows.
    ShortOfCredit {
        /// The tokens of output that it pays for.
        output: u64,
    },
}

/// Faults that pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transient {
    /// No connection could be made.
    Connect,
    /// 429.
    RateLimited,
    /// 503, 529, or the provider says so.
    Overloaded,
    /// Any other error on the provider's side, also one that is not recognised.
    Server,
    /// No progress for the idle timeout.
    Stalled,
    /// The connection ended before the reply did.
    Cut,
    /// A reply with no text and no call.
    Empty,
    /// A success that is not a reply in the provider's API.
    Unreadable,
    /// A reply past our bounds on size or on calls.
    Oversized,
    /// The model meant to make a call, but it was malformed, printed as text, or announced and absent.
    LostCall,
    /// The reply ended for a reason that is not known to mean that it is finished.
    UnknownStop,
}

/// Faults that stay until somebody changes something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    /// No such model or route.
    NotFound,
    /// A redirect, which is never followed.
    Redirect,
    /// The server's TLS certificate is not trusted.
    Certificate,
    /// The provider's content policy.
    Policy,
    /// The model cannot call tools.
    NoTools,
    /// Any other refusal.
    Invalid,
}

impl Fault {
    /// A fault that no response came with.
    pub fn new(kind: FaultKind) -> Self {
        Self { kind, status: None, request_id: None, retry_after: None, tokens_per_minute: None, blame: None }
    }

    /// Whether it is an outage or a rate limit, and counts as a refusal only because the provider asked for no retry.
    pub fn is_outage_without_retry(&self) -> bool {
        self.kind == FaultKind::Rejected(Rejection::Invalid) && matches!(self.status, Some(429 | 500..))
    }

    /// Whether the provider named a field of the operator's `extra_body`, which only they can take out.
    pub fn blames_extra_body(&self) -> bool {
        self.blame.as_ref().is_some_and(|blame| matches!(blame.named, Some(Named::Extra(_))))
    }

    /// A short, stable name for the cause.
    pub fn code(&self) -> &'static str {
        self.words().0
    }

    /// The cause, and what to do about it.
    pub fn sentence(&self) -> String {
        let (_, cause, remedy) = self.words();
        let named = self.blame.as_ref().and_then(|blame| blame.named.as_ref());
        let cause = named.map_or(cause.to_owned(), |named| format!("{cause}, and named {named}"));
        match self.status.filter(|status| !(200..300).contains(status)) {
            Some(status) => format!("{cause} (HTTP {status}). {remedy}."),
            None => format!("{cause}. {remedy}."),
        }
    }

    /// The code, the cause and the remedy.
    fn words(&self) -> (&'static str, &'static str, &'static str) {
        match self.kind {
            FaultKind::Transient(transient) => transient.words(),
            FaultKind::Rejected(rejection) => rejection.words(),
            FaultKind::Auth if self.status.is_none() => (
                "auth",
                "There is no usable key for the provider",
                "Set the variable that its preset or `api_key_env` names, or the tenant's own key",
            ),
            FaultKind::Auth => {
                ("auth", "The provider refused the key", "Check that the key is set, is valid and may use this model")
            }
            FaultKind::Quota => (
                "quota",
                "The account with the provider has no credit or allowance left",
                "Add credit or raise the limit, then resume",
            ),
            FaultKind::ShortOfCredit { .. } => (
                "short_of_credit",
                "The account with the provider has too little credit left for this request",
                "Add credit, then resume",
            ),
            FaultKind::AboveTokenRate { .. } => (
                "above_token_rate",
                "The request alone has more tokens than the account may use in a minute",
                "Raise the account's rate limit, shorten the prompt or the instructions, or use another model",
            ),
            FaultKind::ContextOverflow { .. } => (
                "context_overflow",
                "The request does not fit the model's context window",
                "Shorten the prompt or the instructions, or use a model with a larger window",
            ),
            FaultKind::TooManyImages { limit: Some(0) } => {
                ("too_many_images", "The model takes no images", "Use a model with vision, or set `max_images = 0`")
            }
            FaultKind::TooManyImages { .. } => {
                ("too_many_images", "The request has more images than the model takes", "Lower `max_images`")
            }
            FaultKind::ImageTooLarge { .. } => {
                ("image_too_large", "An image is larger than the provider takes", "Lower `max_image_side`")
            }
            FaultKind::BadImage => {
                ("bad_image", "The provider refused an image", "Send it in another form, or omit it")
            }
            FaultKind::RequestTooLarge => (
                "request_too_large",
                "The request is larger than the provider takes",
                "Lower `max_request_bytes` or `context_window`",
            ),
            FaultKind::RoleOrder => (
                "role_order",
                "The provider refused the order of the messages",
                "Use another model, or another chat template",
            ),
            FaultKind::BadReasoning => (
                "bad_reasoning",
                "The provider refused the reasoning of earlier replies",
                "Compact the session, or change the provider's thinking settings",
            ),
            FaultKind::OutputCapTooHigh { .. } => {
                ("output_cap_too_high", "The cap on output is more than the model allows", "Lower `max_output_tokens`")
            }
        }
    }
}

impl Transient {
    fn words(self) -> (&'static str, &'static str, &'static str) {
        const LATER: &str = "Resume later, or use another model";
        match self {
            Self::Connect => (
                "connect",
                "The provider could not be reached",
                "Check that it is up, and that `base_url` and any proxy are right",
            ),
            Self::RateLimited => ("rate_limited", "The provider is limiting the rate of requests", LATER),
            Self::Overloaded => ("overloaded", "The provider is overloaded", LATER),
            Self::Server => ("server_error", "The provider failed on its side", LATER),
            Self::Stalled => (
                "stalled",
                "The provider's reply made no progress",
                "Resume later, or raise `retry.idle_timeout_ms` if the model is slow",
            ),
            Self::Cut => ("cut_stream", "The connection to the provider ended before the reply did", LATER),
            Self::Empty => ("empty_reply", "The model replied with no text and no call", LATER),
            Self::Unreadable => (
                "unreadable_reply",
                "The provider's answer was not a streamed reply",
                "Check the provider's `api` and `base_url`, and any proxy on the way",
            ),
            Self::Oversized => (
                "oversized_reply",
                "The model's reply was too large or had too many calls",
                "Set `max_output_tokens`, or use another model",
            ),
            Self::LostCall => (
                "lost_call",
                "The model tried to call a tool, but the call was malformed, missing or printed as text",
                "Check that its server parses this model's tool calls, or use another model",
            ),
            Self::UnknownStop => (
                "unknown_stop",
                "The reply ended for a reason that is not known to mean that it was finished",
                "Log provider bodies to read the reason, or use another model",
            ),
        }
    }
}

impl Rejection {
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::NotFound => (
                "not_found",
                "The provider has no such model or route",
                "Check the model's name, and the provider's `base_url` and `api`",
            ),
            Self::Redirect => ("redirect", "The provider answered with a redirect", "Set `base_url` to the final URL"),
            Self::Certificate => (
                "certificate",
                "The provider's TLS certificate is not trusted",
                "Check `base_url`, or name your authority's certificate in SSL_CERT_FILE",
            ),
            Self::Policy => (
                "content_policy",
                "The provider's content policy refused the request",
                "Reword the prompt, or go back to a checkpoint",
            ),
            Self::NoTools => (
                "no_tools",
                "The model or its server cannot call tools",
                "Use a model that can, and turn tool calling on in its server",
            ),
            Self::Invalid => (
                "rejected",
                "The provider refused the request",
                "Check the model's name and the provider's settings, or log provider bodies to read its reason",
            ),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentence())
    }
}

impl std::error::Error for Fault {}
