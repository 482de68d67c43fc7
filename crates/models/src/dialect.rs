//! What a request may say to one model: the operator's settings, the catalogue and the vendor, taken together.

use serde_json::{Map, Value, json};

use crate::{
    Model, Request,
    catalogue::{Family, Thinking},
    presets::Vendor,
};

/// Names by which OpenRouter may reach Claude without saying so.
const ROUTERS: [&str; 2] = ["openrouter/", "@preset/"];

impl Model {
    /// Whether a tool's schema must keep to the subset of OpenAPI 3.0 that Gemini reads.
    pub fn needs_openapi_schemas(&self) -> bool {
        self.provider.vendor == Vendor::Gemini || self.facts.family == Some(Family::Gemini)
    }

    /// Whether the model takes images, if that is known.
    pub fn takes_images(&self) -> Option<bool> {
        self.provider.stated.max_images.map(|count| count > 0).or(self.facts.images)
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.facts.family == Some(Family::Claude)
    }

    /// Mistral's rules on roles and call ids are in its models' chat templates too, so they hold on any server.
    pub(crate) fn has_mistrals_rules(&self) -> bool {
        self.provider.vendor == Vendor::Mistral || self.facts.family == Some(Family::Mistral)
    }

    /// The setting `thinking`, unless the model would refuse it.
    pub(crate) fn thinking(&self) -> Option<bool> {
        match self.facts.thinking {
            Some(Thinking::Never) => None,
            Some(Thinking::Always | Thinking::Low) => self.provider.thinking.filter(|&on| on),
            _ => self.provider.thinking,
        }
    }

    /// The setting `reasoning_effort`, or the least effort of a model that cannot stop thinking and was told to.
    pub(crate) fn effort(&self) -> Option<&str> {
        let wants_least = self.provider.thinking == Some(false) && self.facts.thinking == Some(Thinking::Low);
        self.stated_effort().or(wants_least.then_some("low"))
    }

    /// The setting `reasoning_effort`, unless the model does not think. It holds for all of a provider's models.
    pub(crate) fn stated_effort(&self) -> Option<&str> {
        self.provider.reasoning_effort.as_deref().filter(|_| self.facts.thinking != Some(Thinking::Never))
    }

    /// Whether Claude may answer, and so must be asked to cache.
    pub(crate) fn may_be_claude(&self) -> bool {
        let is_router = || ROUTERS.iter().any(|router| self.id().starts_with(router));
        self.is_claude() || (self.provider.vendor == Vendor::Openrouter && is_router())
    }

    /// The top-level fields that all three APIs share: the operator's own, and OpenRouter's session.
    pub(crate) fn extra_fields(&self, request: &Request) -> Map<String, Value> {
        let mut fields = self.provider.extra_body.clone();
        if let Some(key) = request.usable_cache_key().filter(|_| self.provider.vendor == Vendor::Openrouter) {
            // It keeps a conversation with the upstream that holds its cache.
            fields.entry("session_id").or_insert(json!(key));
        }
        fields
    }
}
