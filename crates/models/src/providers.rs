//! Every provider that this server can use, by name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    Model, ProviderSettings, RetrySettings, SettingsError,
    presets::{AZURE, AZURE_ENDPOINT, PRESETS},
    provider::{Common, Provider},
};

const MAX_MODEL_NAME_BYTES: usize = 256;

/// The presets and the configured providers. Building this opens no connection and loads no certificate.
#[derive(Clone)]
pub struct Providers {
    by_name: BTreeMap<String, Arc<Provider>>,
}

/// A name that leads to no model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UnknownModel {
    /// Not of the form `PROVIDER/NAME`.
    #[error("a model is named PROVIDER/NAME, such as ollama/qwen3, in at most {MAX_MODEL_NAME_BYTES} bytes")]
    Malformed,
    /// The part before the slash names no provider.
    #[error("no provider is named `{name}`: use one of {}, or add a [providers.{name}] table", known.join(", "))]
    Provider {
        /// The provider asked for.
        name: String,
        /// Those that exist.
        known: Vec<String>,
    },
    /// The preset `azure` is named, and its URL is not.
    #[error("Azure has no URL: set {AZURE_ENDPOINT} to your resource's, such as https://NAME.openai.azure.com")]
    NoAzureEndpoint,
}

impl Providers {
    /// Lays `configured` over the presets, and reads keys through `env`.
    ///
    /// With `log_bodies`, every request and reply is logged in full at the `info` level, with the key blanked out.
    pub fn new(
        mut configured: BTreeMap<String, ProviderSettings>,
        retry: &RetrySettings,
        log_bodies: bool,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingsError> {
        retry.check()?;
        let common = Common { idle_timeout: Duration::from_millis(retry.idle_timeout_ms), log_bodies, env };
        for preset in PRESETS.iter().filter(|preset| preset.name != AZURE || common.has_azure()) {
            configured.entry(preset.name.to_owned()).or_default();
        }
        let mut by_name = BTreeMap::new();
        for (name, settings) in configured {
            let provider = Provider::new(&name, settings, &common)?;
            by_name.insert(name, Arc::new(provider));
        }
        Ok(Self { by_name })
    }

    /// `PROVIDER/NAME` of the first preset whose key, or `OPENAI_BASE_URL`, is in the environment.
    pub fn default_model(&self) -> Option<String> {
        PRESETS.iter().find_map(|preset| self.by_name.get(preset.name)?.default_model.clone())
    }

    /// The model called `PROVIDER/NAME`, less any blanks common either part. Only the provider can tell whether `NAME`
    /// exists.
    pub fn model(&self, name: &str) -> Result<Model, UnknownModel> {
        let (provider, id) = name.split_once('/').ok_or(UnknownModel::Malformed)?;
        let [provider, id] =
            [provider, id].map(|part| part.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
        let name = format!("{provider}/{id}");
        if provider.is_empty() || id.is_empty() || name.len() > MAX_MODEL_NAME_BYTES || name.contains(char::is_control)
        {
            return Err(UnknownModel::Malformed);
        }
        match self.by_name.get(provider) {
            Some(provider) => Ok(Model::new(Arc::clone(provider), &name)),
            None if provider == AZURE => Err(UnknownModel::NoAzureEndpoint),
            None => {
                Err(UnknownModel::Provider { name: provider.to_owned(), known: self.by_name.keys().cloned().collect() })
            }
        }
    }

    /// `PROVIDER/NAME` of each model that a provider is known or said to serve, whether or not it has a key.
    pub fn listed_models(&self) -> impl Iterator<Item = String> {
        self.by_name.values().flat_map(|provider| {
            let named = provider.models.iter().map(|id| format!("{}/{id}", provider.name));
            named.chain(provider.default_model.clone().filter(|_| provider.models.is_empty()))
        })
    }

    /// The name of every provider, presets without a key included, in alphabetical order.
    pub fn names(&self) -> Vec<&str> {
        self.by_name.keys().map(String::as_str).collect()
    }

    /// Every environment variable that may hold a provider's key, whether or not it is set.
    pub fn key_variables(&self) -> Vec<String> {
        let presets = PRESETS.iter().filter_map(|preset| preset.key_variable);
        let configured = self.by_name.values().filter_map(|provider| provider.key_variable.as_deref());
        let mut variables: Vec<_> = presets.chain(configured).map(str::to_owned).collect();
        variables.sort();
        variables.dedup();
        variables
    }
}
