//! The stage `resolve_session`: whose session this is, and which model and key it may use today.

use std::sync::Arc;

use candor_models::Model;
use candor_protocol::{SessionOptions, Stage};
use candor_session::ending::Cause;

use crate::{
    Tenant,
    halt::Halted,
    run::{RunHandle, storage_failed},
    services::Services,
};

pub struct Resolved {
    pub tenant: Tenant,
    pub options: Arc<SessionOptions>,
    pub model: Model,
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
    let tenant = Tenant::load(&services.store, &handle.session.tenant).await;
    let tenant = tenant.map_err(|error| fail(storage_failed(error)))?;
    let options = handle.session.journal.read(|journal| journal.options().clone());
    let name = services.settings.model_of(&options);
    let model = services
        .providers
        .model(name)
        .ok()
        .filter(|model| tenant.may_use_model(model.name(), &services.settings.model));
    let model = with_key(services, &tenant, model.ok_or_else(|| fail(Cause::ModelGone))?).await.map_err(fail)?;
    if model.lacks_key() {
        return Err(fail(Cause::MissingKey));
    }
    Ok(Resolved { tenant, options, model })
}

/// A tenant that has brought any key of its own never spends the operator's.
async fn with_key(services: &Services, tenant: &Tenant, model: Model) -> Result<Model, Cause> {
    let Some(policy) = tenant.policy() else { return Ok(model) };
    let scope = services.store.tenant(tenant.id().clone());
    let stored = scope.provider_keys().await.map_err(storage_failed)?;
    if stored.is_empty() && !policy.own_keys_only {
        return Ok(model);
    }
    let vault = services.vault.as_ref().ok_or_else(|| {
        tracing::warn!(tenant = %tenant.id(), "a tenant's own provider keys need CANDOR_SECRET_KEY, which is not set");
        Cause::MissingKey
    })?;
    let key = scope.provider_key(vault, model.provider()).await.map_err(|error| {
        tracing::warn!(tenant = %tenant.id(), %error, "a provider key cannot be read");
        if error.is_transient() { Cause::StorageUnavailable } else { Cause::MissingKey }
    })?;
    // Even a provider that asks for no key is the operator's to pay for.
    Ok(model.with_key(Some(key.ok_or(Cause::MissingKey)?)))
}
