//! Every provider that this server can use, by name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    Model, ProviderSettings, RetrySettings, SettingsError,
    presets::PRESETS,
    provider::{Provider, Surroundings},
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
        for preset in PRESETS {
            configured.entry(preset.name.to_owned()).or_default();
        }
        let around = Surroundings { idle_timeout: Duration::from_millis(retry.idle_timeout_ms), log_bodies, env };
        let mut by_name = BTreeMap::new();
        for (name, settings) in configured {
            let provider = Provider::new(&name, settings, &around)?;
            by_name.insert(name, Arc::new(provider));
        }
        Ok(Self { by_name })
    }

    /// `PROVIDER/NAME` of the first preset whose key, or `OPENAI_BASE_URL`, is in the environment.
    pub fn default_model(&self) -> Option<String> {
        PRESETS.iter().find_map(|preset| self.by_name.get(preset.name)?.default_model.clone())
    }

    /// The model called `PROVIDER/NAME`. Only the provider can tell whether `NAME` exists.
    pub fn model(&self, name: &str) -> Result<Model, UnknownModel> {
        let is_plain = name.len() <= MAX_MODEL_NAME_BYTES && !name.contains(char::is_control);
        let parts = name.split_once('/').filter(|(provider, id)| is_plain && !provider.is_empty() && !id.is_empty());
        let (provider, _) = parts.ok_or(UnknownModel::Malformed)?;
        match self.by_name.get(provider) {
            Some(provider) => Ok(Model::new(Arc::clone(provider), name)),
            None => {
                Err(UnknownModel::Provider { name: provider.to_owned(), known: self.by_name.keys().cloned().collect() })
            }
        }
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
