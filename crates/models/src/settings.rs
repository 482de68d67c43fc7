//! What an operator may write in a `[providers.NAME]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

/// The wire protocol that a provider speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// OpenAI's Chat Completions, which most other servers imitate.
    OpenaiChat,
    /// OpenAI's Responses.
    OpenaiResponses,
    /// Anthropic's Messages.
    Anthropic,
}

impl Api {
    /// What is appended to a provider's base URL.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::OpenaiChat => "/chat/completions",
            Self::OpenaiResponses => "/responses",
            Self::Anthropic => "/messages",
        }
    }
}

impl<'de> Deserialize<'de> for Api {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        match name.to_ascii_lowercase().as_str() {
            "openai-chat" => Ok(Self::OpenaiChat),
            "openai-responses" => Ok(Self::OpenaiResponses),
            "anthropic" => Ok(Self::Anthropic),
            _ => Err(de::Error::unknown_variant(&name, &["openai-chat", "openai-responses", "anthropic"])),
        }
    }
}

/// One `[providers.NAME]` table, laid over the preset of that name if there is one.
// Not `Debug`: a header may hold a secret.
#[derive(Default, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProviderSettings {
    /// The preset to start from, when the table has another name.
    pub preset: Option<String>,
    /// The wire protocol. Without a preset, Chat Completions.
    pub api: Option<Api>,
    /// The URL to which the API's own path is appended.
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// The provider's own names of the models to list, in place of those that the preset is known to serve.
    pub models: Option<Vec<String>>,
    /// Tokens that the model can hold, input and output together.
    pub context_window: Option<u64>,
    /// The cap on one reply, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// Images in one request; 0 for a model without vision.
    pub max_images: Option<usize>,
    /// Pixels on an image's longer side.
    pub max_image_side: Option<u32>,
    /// The size of one request's body.
    pub max_request_bytes: Option<usize>,
    /// Turns thinking on or off, where the API has a switch.
    pub thinking: Option<bool>,
    /// A fixed budget of thinking tokens, for Claude models without adaptive thinking.
    pub thinking_budget: Option<u64>,
    /// How hard the model thinks, in the vendor's own word, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// More headers for every request.
    pub headers: Option<BTreeMap<String, String>>,
    /// More top-level fields for every request, such as `temperature`.
    pub extra_body: Option<Map<String, Value>>,
}

/// A setting that cannot be used. Never quotes a value, which may be a misplaced secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{setting}` {problem}")]
pub struct SettingsError {
    setting: String,
    problem: String,
}

impl SettingsError {
    pub(crate) fn new(setting: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { setting: setting.into(), problem: problem.into() }
    }
}
