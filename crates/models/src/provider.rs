//! One provider: its settings laid over its preset, and checked.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

use crate::{
    Api, Limits, ProviderSettings, SettingsError, anthropic,
    catalogue::{self, Facts},
    http::LazyClient,
    presets::{self, AZURE, AZURE_ENDPOINT, COMPATIBLE, PRESETS, Preset, Vendor},
};

/// Top-level fields that a renderer may write, which `extra_body` would repeat.
const OWN_FIELDS: [&str; 19] = [
    "cache_control",
    "input",
    "instructions",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "messages",
    "model",
    "output_config",
    "prompt_cache_key",
    "reasoning",
    "reasoning_effort",
    "store",
    "stream",
    "stream_options",
    "system",
    "thinking",
    "tool_stream",
    "tools",
];

pub(crate) struct Provider {
    pub name: String,
    pub api: Api,
    pub vendor: Vendor,
    /// Where requests for a reply go.
    pub url: Url,
    pub key_variable: Option<String>,
    pub key: Option<Arc<str>>,
    pub key_need: KeyNeed,
    pub default_model: Option<String>,
    /// The provider's own names of the models to list.
    pub models: Vec<String>,
    pub stated: StatedLimits,
    preset: Preset,
    pub thinking: Option<bool>,
    pub thinking_budget: Option<u64>,
    pub reasoning_effort: Option<String>,
    pub headers: HeaderMap,
    pub extra_body: Map<String, Value>,
    pub idle_timeout: Duration,
    pub log_bodies: bool,
    pub client: LazyClient,
}

/// The operator's limits, which beat the catalogue's and the preset's.
pub(crate) struct StatedLimits {
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    pub max_images: Option<usize>,
    max_image_side: Option<u32>,
    max_request_bytes: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyNeed {
    Optional,
    /// The operator named a variable, but only the server can tell whether it wants a key.
    Expected,
    /// A vendor's own host, to which no prompt is sent without a key.
    Required,
}

/// The settings and the environment that all providers have in common.
pub(crate) struct Common<'a> {
    pub idle_timeout: Duration,
    pub log_bodies: bool,
    pub env: &'a dyn Fn(&str) -> Option<String>,
}

impl Common<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// Whether the environment says where Azure is. Other programs read this variable too, so a wrong one stops nothing.
    pub fn has_azure(&self) -> bool {
        self.variable(AZURE_ENDPOINT).is_some_and(|base| endpoint(&base, Api::OpenaiResponses).is_ok())
    }
}

impl Provider {
    pub fn new(name: &str, settings: ProviderSettings, common: &Common) -> Result<Self, SettingsError> {
        let wrong = |field: &str, problem: &str| SettingsError::new(format!("providers.{name}.{field}"), problem);
        if name.is_empty() || name.contains('/') {
            return Err(SettingsError::new(format!("providers.{name}"), "needs a name that has no slash"));
        }
        if let Some((field, problem)) = first_problem(&settings) {
            return Err(wrong(field, &problem));
        }

        let mut preset = preset_for(name, &settings);
        let is_openai = name == "openai" && settings.base_url.is_none();
        let stand_in = common
            .variable("OPENAI_BASE_URL")
            .filter(|url| is_openai && Some(url.trim_end_matches('/')) != preset.base_url);
        if stand_in.is_some() {
            preset = Preset { key_variable: preset.key_variable, default_model: preset.default_model, ..COMPATIBLE };
        }

        let api = settings.api.unwrap_or(preset.api);
        let azure =
            (preset.name == AZURE).then(|| settings.base_url.clone().or_else(|| common.variable(AZURE_ENDPOINT)));
        let azure = azure.flatten().map(azure_base);
        let url = match (&stand_in, azure.as_deref().or(settings.base_url.as_deref()).or(preset.base_url)) {
            (Some(base), _) => endpoint(base, api).map_err(|problem| SettingsError::new("OPENAI_BASE_URL", problem))?,
            (None, base) => endpoint(base.unwrap_or_default(), api).map_err(|problem| wrong("base_url", problem))?,
        };
        let key_need = if settings.base_url.is_none() && stand_in.is_none() && preset.key_variable.is_some() {
            KeyNeed::Required
        } else if settings.api_key_env.is_some() {
            KeyNeed::Expected
        } else {
            KeyNeed::Optional
        };
        let ProviderSettings {
            context_window, max_output_tokens, max_images, max_image_side, max_request_bytes, ..
        } = settings;
        let models = match &settings.models {
            Some(models) => models.iter().map(|model| model.trim().to_owned()).collect(),
            None if preset.name.is_empty() => Vec::new(),
            None => catalogue::served_by(preset.name).map(str::to_owned).collect(),
        };
        let key_variable = settings.api_key_env.or(preset.key_variable.map(str::to_owned));
        let key = key_variable.as_deref().and_then(|variable| common.variable(variable));
        let default_model = preset.default_model.filter(|_| key.is_some() || stand_in.is_some());
        let headers = header_map(settings.headers.unwrap_or_default());

        Ok(Self {
            name: name.to_owned(),
            api,
            vendor: preset.vendor,
            url,
            key_variable,
            key: key.map(Arc::from),
            key_need,
            default_model: default_model.map(|model| format!("{name}/{model}")),
            models,
            stated: StatedLimits { context_window, max_output_tokens, max_images, max_image_side, max_request_bytes },
            preset,
            thinking: settings.thinking,
            thinking_budget: settings.thinking_budget,
            reasoning_effort: settings.reasoning_effort.map(|effort| effort.to_ascii_lowercase()),
            headers: headers.ok_or_else(|| wrong("headers", "has a name or a value that HTTP does not allow"))?,
            extra_body: settings.extra_body.unwrap_or_default(),
            idle_timeout: common.idle_timeout,
            log_bodies: common.log_bodies,
            client: LazyClient::default(),
        })
    }

    /// The limits of a model with these `facts`.
    pub fn limits(&self, facts: Facts) -> Limits {
        let (stated, assumed) = (&self.stated, self.preset.limits);
        let ceiling = assumed.context_window.filter(|_| self.preset.truncates).unwrap_or(u64::MAX);
        let known_window = facts.window.map(|window| window.min(ceiling));
        let context_window = stated.context_window.or(known_window).or(assumed.context_window);
        // Only Messages demands a cap. Elsewhere the server's own is the model's.
        let demanded = (self.api == Api::Anthropic).then(|| {
            // A model's own cap is known to suit its own window.
            let other_window = context_window.filter(|_| context_window != facts.window);
            anthropic::default_output_cap(other_window, facts.output)
        });
        let text_only = (facts.images == Some(false)).then_some(0);
        Limits {
            context_window,
            max_output_tokens: stated.max_output_tokens.or(demanded),
            max_images: stated.max_images.or(text_only).or(assumed.max_images),
            max_image_side: stated.max_image_side.unwrap_or(assumed.max_image_side),
            max_request_bytes: stated.max_request_bytes.unwrap_or(assumed.max_request_bytes),
        }
    }

    /// What is known of the model `PROVIDER/id`.
    pub fn facts(&self, name: &str, id: &str) -> Facts {
        // A server in OpenAI's place is asked for OpenAI's default model only because it must be asked for something.
        let is_placeholder = self.vendor == Vendor::Compatible && self.default_model.as_deref() == Some(name);
        if is_placeholder { Facts::default() } else { catalogue::facts(id) }
    }

    /// The URL of another route under the same base.
    pub fn sibling_url(&self, path: &str) -> Url {
        let base = self.url.path().strip_suffix(self.api.path()).unwrap_or_default();
        let mut url = self.url.clone();
        url.set_path(&format!("{base}{path}"));
        url
    }
}

/// The first field that is wrong in itself, and how.
fn first_problem(settings: &ProviderSettings) -> Option<(&'static str, String)> {
    let sizes = [
        ("context_window", settings.context_window == Some(0)),
        ("max_output_tokens", settings.max_output_tokens == Some(0)),
        ("max_image_side", settings.max_image_side == Some(0)),
        ("max_request_bytes", settings.max_request_bytes == Some(0)),
    ];
    if let Some((field, _)) = sizes.into_iter().find(|&(_, is_zero)| is_zero) {
        return Some((field, "must be above 0, or left out".into()));
    }
    if settings.context_window.zip(settings.max_output_tokens).is_some_and(|(window, output)| output >= window) {
        return Some(("max_output_tokens", "must be below `context_window`, to leave room for the prompt".into()));
    }
    if settings.thinking_budget.is_some_and(|budget| budget < anthropic::MIN_THINKING_BUDGET) {
        return Some(("thinking_budget", format!("must be at least {}", anthropic::MIN_THINKING_BUDGET)));
    }
    if settings.preset.as_deref().is_some_and(|name| presets::find(name).is_none()) {
        return Some(("preset", format!("must be one of {}", PRESETS.map(|preset| preset.name).join(", "))));
    }
    if settings.models.iter().flatten().any(|model| model.trim().is_empty() || model.trim().contains(char::is_control))
    {
        return Some(("models", "must list the provider's own names of models, and none may be blank".into()));
    }
    let is_variable = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if settings.api_key_env.as_deref().is_some_and(|name| !is_variable(name)) {
        return Some(("api_key_env", "must be the name of an environment variable, not the key itself".into()));
    }
    let extra = settings.extra_body.as_ref()?;
    let field = OWN_FIELDS.into_iter().find(|field| extra.contains_key(*field))?;
    Some(("extra_body", format!("may not set `{field}`, which Candor writes itself")))
}

/// A table with its own URL may be older than the preset of its name. It then keeps its API and its key, and gains the
/// vendor's rules only if the URL is the vendor's.
fn preset_for(name: &str, settings: &ProviderSettings) -> Preset {
    let preset = presets::find(settings.preset.as_deref().unwrap_or(name)).unwrap_or(COMPATIBLE);
    match settings.base_url.as_deref().filter(|_| preset.is_recent && settings.preset.is_none()) {
        Some(own) if preset.base_url.is_some_and(|vendors| own.trim().starts_with(vendors)) => {
            Preset { name: preset.name, vendor: preset.vendor, ..COMPATIBLE }
        }
        Some(_) => COMPATIBLE,
        None => preset,
    }
}

/// Azure's portal shows a resource's URL without the path of the API.
fn azure_base(base: String) -> String {
    let resource = Url::parse(&base).ok().filter(|url| url.path() == "/");
    resource.map_or(base, |mut url| {
        url.set_path("/openai/v1");
        url.into()
    })
}

fn endpoint(base: &str, api: Api) -> Result<Url, &'static str> {
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("must be set to an http or https URL, such as http://127.0.0.1:8080/v1")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("may not hold a user name or a password: use `api_key_env` or `headers`");
    }
    let base = url.path().trim_end_matches('/').trim_end_matches(api.path());
    url.set_path(&format!("{base}{}", api.path()));
    Ok(url)
}

fn header_map(headers: BTreeMap<String, String>) -> Option<HeaderMap> {
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    headers.into_iter().map(header).collect()
}
