//! The stage `resolve_session`: whose session this is, and which models and keys it may use today.

use std::sync::Arc;

use candor_models::Model;
use candor_protocol::{SessionOptions, Stage};
use candor_session::ending::Cause;
use candor_store::StoreError;

use crate::{
    Tenant,
    halt::Halted,
    run::{ModelChain, RunHandle, storage_failed},
    services::Services,
};

pub struct Resolved {
    pub tenant: Tenant,
    pub options: Arc<SessionOptions>,
    pub models: ModelChain,
}

#[tracing::instrument(skip_all)]
pub async fn resolve_session(handle: &RunHandle) -> Result<Resolved, Halted> {
    let services = &handle.session.services;
    let fail = |cause| handle.fail_in(Stage::ResolveSession, cause);
    if handle.by.turn.is_some() {
        // An upload on another node looks for a turn under its claim. So it sees this one, or this one waits for it.
        let begun = handle.session.workspace.begin_turn().await;
        begun.map_err(|error| handle.fail_for(Stage::ResolveSession, error))?;
    }
    let tenant = services.current_tenant(&handle.session.tenant).await;
    let tenant = tenant.map_err(|error| fail(storage_failed(error)))?;
    let options = handle.session.options();
    let first = usable_model(services, &tenant, services.settings.model_of(&options)).await.map_err(fail)?;
    let fallbacks = usable_fallbacks(handle, &tenant, &options).await.map_err(fail)?;
    Ok(Resolved { tenant, options, models: ModelChain { first, fallbacks } })
}

async fn usable_model(services: &Services, tenant: &Tenant, name: &str) -> Result<Model, Cause> {
    let model = services
        .providers
        .model(name)
        .ok()
        .filter(|model| tenant.may_use_model(model.name(), &services.settings.model));
    let model = with_key(services, tenant, model.ok_or(Cause::ModelGone)?).await?;
    if model.lacks_key() { Err(Cause::MissingKey) } else { Ok(model) }
}

/// A fallback that cannot be used is left out. Clients are told so now, and not only once it is needed.
async fn usable_fallbacks(handle: &RunHandle, tenant: &Tenant, options: &SessionOptions) -> Result<Vec<Model>, Cause> {
    let (services, mut usable) = (&handle.session.services, Vec::<Model>::new());
    let settings = &services.settings;
    let limits_cost = || {
        let of_turn = handle.session.journal.read(|state| state.turns.running.as_ref()?.1.budget.cost);
        of_turn.or(options.budget.cost).is_some()
    };
    for name in settings.fallback_models_of(options) {
        if name == settings.model_of(options) || usable.iter().any(|model| model.name() == name) {
            continue;
        }
        let why = match usable_model(services, tenant, name).await {
            Ok(_) if !settings.prices.contains_key(name) && limits_cost() => {
                "it has no price to count in `budget.cost`"
            }
            Ok(model) => {
                usable.push(model);
                continue;
            }
            Err(Cause::ModelGone) => "it is no longer configured or allowed",
            Err(Cause::MissingKey) => "there is no usable key for its provider",
            Err(cause) => return Err(cause),
        };
        // The operator's list is for every tenant, so it may well name what one of them cannot use.
        if options.fallback_models.is_some() || tenant.policy().is_none() {
            handle.warn("fallback_unusable", format!("The model `{name}` cannot take over: {why}."));
        }
    }
    Ok(usable)
}

/// A tenant that has brought any key of its own never spends the operator's.
async fn with_key(services: &Services, tenant: &Tenant, model: Model) -> Result<Model, Cause> {
    let Some(policy) = tenant.policy() else { return Ok(model) };
    let scope = services.store.tenant(tenant.id().clone());
    let stored =
        services.patiently(|| scope.provider_keys(), StoreError::is_transient).await.map_err(storage_failed)?;
    if stored.is_empty() && !policy.own_keys_only {
        return Ok(model);
    }
    let vault = services.vault.as_ref().ok_or_else(|| {
        tracing::warn!(tenant = %tenant.id(), "a tenant's own provider keys need CANDOR_SECRET_KEY, which is not set");
        Cause::MissingKey
    })?;
    let key = services.patiently(|| scope.provider_key(vault, model.provider()), StoreError::is_transient).await;
    let key = key.map_err(|error| {
        tracing::warn!(tenant = %tenant.id(), %error, "a provider key cannot be read");
        if error.is_transient() { Cause::StorageUnavailable } else { Cause::MissingKey }
    })?;
    // Even a provider that asks for no key is the operator's to pay for.
    Ok(model.with_key(Some(key.ok_or(Cause::MissingKey)?)))
}
