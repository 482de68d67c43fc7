//! What the journal stores of a model request: its cost, its outcome, and how it was made to fit.

use candor_protocol::{
    Usage,
    stored::{Mends, native::Native},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// How a turn stands, for a status line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub model: String,
    pub elapsed_ms: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub context_permille: u64,
}

/// One request to a provider is over. Each is a row of the usage ledger.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub gauge: Gauge,
    pub usage: Usage,
    /// A guess at tokens that were spent, and that `usage` lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreported: Option<Usage>,
    pub cost: Option<f64>,
    pub outcome: AttemptOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AttemptOutcome {
    /// The streamed text is now part of the conversation. `guess` is what we took the request's tokens to be.
    Replied {
        native: Option<Native>,
        guess: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        stop: StopReason,
        /// How many `CallMade` records follow.
        #[serde(default, skip_serializing_if = "is_default")]
        calls: usize,
        /// Set if the reply could end a turn that has an `output_schema`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<CheckedOutput>,
    },
    Faulted,
    Summary {
        succeeded: bool,
    },
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    /// The model finished, with or without calls.
    #[default]
    Done,
    MaxOutput,
    Refusal,
    /// It has more to say, and must be asked again.
    Paused,
}

/// A reply's text, checked against the turn's `output_schema`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum CheckedOutput {
    Valid(Value),
    /// With what to tell the model.
    Invalid(String),
}

/// Limits that a model's refusals have shown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LearntLimits {
    pub model: String,
    pub window: Option<u64>,
    pub output: Option<u64>,
    /// The output that the account's credit pays for. Credit can be added, so this lasts only until the next turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affordable_output: Option<u64>,
    pub images: Option<usize>,
    pub image_side: Option<u32>,
    pub bytes: Option<usize>,
    /// A reader that does not know this only meets the refusal again.
    #[serde(skip_serializing_if = "Mends::is_empty")]
    pub mends: Mends,
    /// While this is set, all of the above holds only for the request that is being tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

/// A mended request that has had no reply yet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// How many guesses have been made at a refusal that named nothing.
    pub guesses: usize,
    /// The latest of them.
    pub guess: Mends,
}

impl LearntLimits {
    /// What the next request goes without.
    pub fn all_mends(&self) -> Mends {
        self.trial.as_ref().map_or_else(|| self.mends.clone(), |trial| self.mends.and(&trial.guess))
    }

    /// What is known once the request on trial has had a reply.
    #[must_use]
    pub fn proven(self) -> Self {
        let mends = self.all_mends();
        // From now on images are trimmed from the conversation, as for any model that takes none.
        let images = if mends.images { Some(0) } else { self.images };
        Self { images, mends: Mends { images: false, ..mends }, trial: None, ..self }
    }
}

/// A way to make a conversation smaller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trim {
    /// A note takes the place of each of the oldest images. `for_good`: this model takes none.
    Images { count: usize, for_good: bool },
    /// The same for the images that no reply has followed, one of which the provider cannot read.
    NewImages { count: usize },
    /// The long results in the oldest items give way to a note.
    Output { items: usize },
    /// Each result in the newest item is cut to head and tail.
    Clip { bytes: usize },
    /// The text takes the place of the oldest items.
    Summary { items: usize, text: String },
    /// No reply's reasoning goes back to the provider.
    Reasoning,
}
