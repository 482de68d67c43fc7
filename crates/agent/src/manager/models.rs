//! The models that a tenant may use.

use std::collections::BTreeMap;

use candor_models::Model;

use super::SessionManager;
use crate::{Refusal, Tenant};

impl SessionManager {
    /// The known models that `tenant` is allowed and has a key for, by name. No provider is asked.
    pub async fn models(&self, tenant: &Tenant) -> Result<Vec<Model>, Refusal> {
        let (settings, policy) = (self.settings(), tenant.policy());
        let allowed = policy.and_then(|policy| policy.models.as_ref()).into_iter().flatten();
        let named =
            [&settings.model].into_iter().chain(&settings.fallback_models).chain(settings.prices.keys()).chain(allowed);
        let names = named.filter(|name| !name.contains('*')).cloned().chain(self.providers().listed_models());

        let own_keys = if policy.is_some() { self.provider_keys(tenant).await? } else { Vec::new() };
        // As in `resolve_session`: a tenant that has brought any key never spends the operator's.
        let pays_itself = !own_keys.is_empty() || policy.is_some_and(|policy| policy.own_keys_only);
        let has_key = |model: &Model| match pays_itself {
            true => self.vault().is_some() && own_keys.iter().any(|(provider, _)| provider == model.provider()),
            false => !model.lacks_key(),
        };
        let usable = names
            .filter_map(|name| self.providers().model(&name).ok())
            .filter(|model| tenant.may_use_model(model.name(), &settings.model) && has_key(model));
        Ok(usable.map(|model| (model.name().to_owned(), model)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// Takes the blanks from around a model's name. One that is wrong is left for `check_model` to explain.
    pub(super) fn trim_model(&self, name: &mut String) {
        if let Ok(model) = self.providers().model(name) {
            model.name().clone_into(name);
        }
    }
}
