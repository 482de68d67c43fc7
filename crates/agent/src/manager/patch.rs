//! A patch to a session's options: checked on the node that is asked, and applied on the one that has the session.

use std::sync::Arc;

use candor_protocol::{SessionOptions, SessionPatch};
use candor_session::record::{Author, Record};

use super::{
    SessionHandle,
    admission::between_turns,
    checks,
    command::Command,
    options::{self, MAX_LABEL_BYTES},
};
use crate::{Refusal, Tenant, live::LiveSession, secrets};

impl SessionHandle {
    pub async fn update(&self, mut patch: SessionPatch) -> Result<(), Refusal> {
        patch.model.iter_mut().for_each(|model| self.manager.trim_model(model));
        let options = options::stored(&self.row)?;
        Refusal::bound("title", patch.title.as_deref(), MAX_LABEL_BYTES)?;
        patch.metadata.as_ref().map_or(Ok(()), options::check_metadata)?;
        patch.on_restart.map_or(Ok(()), |on_restart| options::check_waits(&options, on_restart))?;
        patch.rules.as_mut().map_or(Ok(()), |rules| options::check_rules(rules, &options))?;
        if let Some(model) = &patch.model {
            self.manager.check_model(&self.tenant, model)?;
        }
        let model = patch.model.as_deref().unwrap_or(self.manager.settings().model_of(&options));
        let budget = patch.budget.unwrap_or(options.budget);
        self.manager.check_budget(&budget, model)?;
        self.manager.check_fallback_models(&self.tenant, patch.fallback_models.as_deref_mut(), &budget)?;
        if let Some(listed) = patch.mcp_servers.take() {
            let servers = self.manager.check_mcp_servers(&self.tenant, listed.into_iter().map(Into::into).collect())?;
            patch.mcp_servers = Some(servers.into_iter().map(Into::into).collect());
        }
        if patch.has_secrets() && self.manager.vault().is_none() {
            return Err(secrets::no_key(secrets::field_of(!patch.secrets.is_empty(), patch.has_mcp_secrets())));
        }
        self.send(Command::Update(patch)).await
    }
}

pub async fn apply(session: &Arc<LiveSession>, patch: SessionPatch) -> Result<(), Refusal> {
    // A turn settles all other options as it begins.
    let others = SessionPatch {
        title: None,
        metadata: None,
        approval_policy: None,
        rules: None,
        read_only: None,
        ..patch.clone()
    };
    let must_be_idle = others != SessionPatch::default();
    let _exclusive = if must_be_idle { Some(between_turns(session).await?) } else { None };
    let (has_secrets, has_mcp_servers) = (patch.has_secrets(), patch.mcp_servers.is_some());
    let decision = session.journal.commit(|journal| {
        journal.check_open()?;
        let old =
            session.services.vault_of(&session.tenant).patched(SessionOptions::clone(journal.options()), &patch)?;
        let options = SessionOptions {
            model: patch.model.or(old.model),
            fallback_models: patch.fallback_models.or(old.fallback_models),
            title: patch.title.or(old.title),
            metadata: patch.metadata.unwrap_or(old.metadata),
            approval_policy: patch.approval_policy.unwrap_or(old.approval_policy),
            checks: patch.checks.unwrap_or(old.checks),
            ask_user: patch.ask_user.unwrap_or(old.ask_user),
            web_fetch: patch.web_fetch.unwrap_or(old.web_fetch),
            rules: patch.rules.unwrap_or(old.rules),
            read_only: patch.read_only.unwrap_or(old.read_only),
            budget: patch.budget.unwrap_or(old.budget),
            on_restart: patch.on_restart.or(old.on_restart),
            ..old
        };
        checks::validate(&options)?;
        options::check_optional_tools(&options)?;
        let (model, title) = (session.services.settings.model_of(&options).to_owned(), options.title.clone());
        let SessionOptions { approval_policy, on_restart, .. } = options;
        journal.append(Author::SESSION, Record::Updated { model, title, approval_policy, on_restart });
        journal.set_options(options);
        Ok::<_, Refusal>(())
    });
    decision.await??;
    if has_secrets {
        mask_running_tasks(session).await;
    }
    if has_mcp_servers && let Err(refusal) = end_unlisted_servers(session).await {
        // The patch is stored, so this is no refusal.
        tracing::warn!(%refusal, "MCP servers that are no longer listed run on until the next turn");
    }
    Ok(())
}

async fn end_unlisted_servers(session: &LiveSession) -> Result<(), Refusal> {
    let tenant = Tenant::load(&session.services.store, &session.tenant).await?;
    session.settle_mcp(&tenant, &session.options())
}

/// A task that is older than a secret does not have it as a variable, but may yet print it from a file.
async fn mask_running_tasks(session: &LiveSession) {
    if session.journal.read(|journal| journal.calls.unfinished_commands().next().is_some())
        && let Ok(mask) = session.mask()
        && let Err(cause) = session.workspace.mask_tasks(mask).await
    {
        // The patch is stored, so this is no refusal.
        tracing::warn!(%cause, "running tasks keep their earlier mask");
    }
}
