//! Providers that work with a key alone. What is known of their models is in the catalogue.

use crate::{Api, Limits};

const MIB: usize = 1 << 20;

/// Whose extensions of an API a request may use. Strict servers refuse fields that they do not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Compatible,
    Anthropic,
    Openai,
    Openrouter,
    Deepseek,
    Gemini,
    Glm,
    Mistral,
    Groq,
    Xai,
}

#[derive(Clone, Copy)]
pub(crate) struct Preset {
    pub name: &'static str,
    pub vendor: Vendor,
    pub api: Api,
    pub base_url: Option<&'static str>,
    pub key_variable: Option<&'static str>,
    pub default_model: Option<&'static str>,
    /// The provider's own limits, and the window to assume for a model that the catalogue lacks.
    pub limits: Limits,
    /// The server cuts a prompt at that window without a word, whatever the model could hold.
    pub truncates: bool,
    /// Added after the first release, so a table of this name may describe a server of its own.
    pub is_recent: bool,
}

/// Each Azure resource has its own URL.
pub(crate) const AZURE: &str = "azure";
pub(crate) const AZURE_ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";

/// A server of which nothing is known. Its limits are learnt from its refusals.
pub(crate) const COMPATIBLE: Preset = Preset {
    name: "",
    vendor: Vendor::Compatible,
    api: Api::OpenaiChat,
    base_url: None,
    key_variable: None,
    default_model: None,
    limits: Limits {
        context_window: None,
        max_output_tokens: None,
        max_images: None,
        // What Anthropic allows once a request holds more than 20 images: the lowest limit known.
        max_image_side: 2000,
        max_request_bytes: 20 * MIB,
    },
    truncates: false,
    is_recent: false,
};

/// In the order in which they offer a default model.
pub(crate) const PRESETS: [Preset; 11] = [
    Preset {
        name: "anthropic",
        vendor: Vendor::Anthropic,
        api: Api::Anthropic,
        base_url: Some("https://api.anthropic.com/v1"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        default_model: Some("claude-sonnet-5-6"),
        limits: limits(200_000, Some(100), 30 * MIB),
        ..COMPATIBLE
    },
    Preset {
        name: "openai",
        vendor: Vendor::Openai,
        api: Api::OpenaiResponses,
        base_url: Some("https://api.openai.com/v1"),
        key_variable: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6.2-sol"),
        limits: limits(272_000, Some(1500), 48 * MIB),
        ..COMPATIBLE
    },
    Preset {
        name: "openrouter",
        vendor: Vendor::Openrouter,
        base_url: Some("https://openrouter.ai/api/v1"),
        key_variable: Some("OPENROUTER_API_KEY"),
        default_model: Some("openrouter/auto"),
        ..COMPATIBLE
    },
    Preset {
        name: "deepseek",
        vendor: Vendor::Deepseek,
        base_url: Some("https://api.deepseek.com/v1"),
        key_variable: Some("DEEPSEEK_API_KEY"),
        default_model: Some("deepseek-flash"),
        limits: limits(1_000_000, Some(600), 46 * MIB),
        ..COMPATIBLE
    },
    Preset {
        name: "gemini",
        vendor: Vendor::Gemini,
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        key_variable: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-flash-latest"),
        limits: limits(1_000_000, Some(3000), 19 * MIB),
        ..COMPATIBLE
    },
    Preset {
        name: "glm",
        vendor: Vendor::Glm,
        base_url: Some("https://api.z.ai/api/paas/v4"),
        key_variable: Some("ZAI_API_KEY"),
        default_model: Some("glm-5.3"),
        limits: limits(200_000, None, 20 * MIB),
        ..COMPATIBLE
    },
    Preset {
        name: "ollama",
        base_url: Some("http://127.0.0.1:11434/v1"),
        limits: limits(32_768, None, 20 * MIB),
        truncates: true,
        ..COMPATIBLE
    },
    Preset {
        name: "mistral",
        vendor: Vendor::Mistral,
        base_url: Some("https://api.mistral.ai/v1"),
        key_variable: Some("MISTRAL_API_KEY"),
        default_model: Some("mistral-medium-latest"),
        limits: Limits { max_images: Some(8), ..COMPATIBLE.limits },
        is_recent: true,
        ..COMPATIBLE
    },
    Preset {
        name: "groq",
        vendor: Vendor::Groq,
        base_url: Some("https://api.groq.com/openai/v1"),
        key_variable: Some("GROQ_API_KEY"),
        default_model: Some("openai/gpt-oss-120b"),
        is_recent: true,
        ..COMPATIBLE
    },
    Preset {
        name: "xai",
        vendor: Vendor::Xai,
        base_url: Some("https://api.x.ai/v1"),
        key_variable: Some("XAI_API_KEY"),
        default_model: Some("grok-4.7"),
        is_recent: true,
        ..COMPATIBLE
    },
    Preset {
        name: AZURE,
        vendor: Vendor::Openai,
        api: Api::OpenaiResponses,
        key_variable: Some("AZURE_OPENAI_API_KEY"),
        limits: Limits { max_images: Some(50), ..COMPATIBLE.limits },
        is_recent: true,
        ..COMPATIBLE
    },
];

const fn limits(context_window: u64, max_images: Option<usize>, max_request_bytes: usize) -> Limits {
    Limits { context_window: Some(context_window), max_images, max_request_bytes, ..COMPATIBLE.limits }
}

pub(crate) fn find(name: &str) -> Option<Preset> {
    PRESETS.into_iter().find(|preset| preset.name.eq_ignore_ascii_case(name))
}
