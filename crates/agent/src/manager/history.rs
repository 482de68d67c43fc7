//! Changes to a session, most of them between turns. Each appends a record; nothing is ever rewritten.

use std::sync::Arc;

use candor_protocol::{AgentId, CheckpointId, CheckpointRequest, LeftOut, SessionOptions, SessionPatch, TrimReason};
use candor_session::{
    ending::{Cancel, Cause, Ending},
    record::{Author, Idempotency, Record},
};
use tokio::sync::MutexGuard;

use crate::{
    Refusal, Tenant,
    context::{self, ContextLimits, Plan},
    live::LiveSession,
    pipeline,
    run::RunHandle,
};

const MAX_CHECKPOINTS: usize = 1000;

/// Keeps turns out for as long as the guard lives.
pub async fn between_turns(session: &LiveSession) -> Result<MutexGuard<'_, ()>, Refusal> {
    let exclusive = session.exclusive.lock().await;
    session.journal.read(|journal| journal.check_idle()).map(|()| exclusive)
}

pub async fn update(session: &Arc<LiveSession>, patch: SessionPatch) -> Result<(), Refusal> {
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
        let old = session.services.keeper(&session.tenant).patched(SessionOptions::clone(journal.options()), &patch)?;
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
        super::control::validate(&options)?;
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

pub async fn compact(session: &Arc<LiveSession>) -> Result<LeftOut, Refusal> {
    let _exclusive = between_turns(session).await?;
    let conversation = session.journal.read(|state| state.agent(AgentId::ROOT).conversation.clone());
    if conversation.items.len() < 2 {
        return Ok(LeftOut::default());
    }
    let handle = RunHandle::new(session, Author::SESSION, Arc::default());
    let summarise = async {
        let run = pipeline::prepare(&handle, &Default::default()).await?;
        let limits = session
            .journal
            .read(|state| ContextLimits::new(run.model(), state, AgentId::ROOT, &run.turn.system_prompt, &[]));
        let plan = Plan::Summarise { items: conversation.items.len() };
        context::carry_out(&run, &conversation, &limits, TrimReason::Tokens, plan).await
    };
    session.journal.write(|journal| journal.compaction = Some(handle.halt.clone()));
    let outcome = summarise.await;
    session.journal.write(|journal| journal.compaction = None);
    match outcome {
        Ok(left_out) => session.journal.commit(|_| Ok(left_out)).await?,
        Err(_) => Err(match handle.halt.ending(&handle.origin()) {
            Some(Ending::Failed(Cause::Cancelled(_) | Cause::Interrupted(_), _)) => {
                Refusal::conflict("cannot_compact", "The compaction was stopped, and the conversation is as it was.")
            }
            Some(Ending::Failed(cause, origin)) => Refusal::conflict("cannot_compact", cause.sentence(&origin)),
            _ => Refusal::moved(),
        }),
    }
}

/// It holds the lock that a deletion needs.
pub fn stop_compaction(session: &LiveSession) {
    session.journal.write(|journal| {
        if journal.compaction.is_some() {
            journal.stop_turn(Cause::Cancelled(Cancel::Deleted));
        }
    });
}

pub async fn checkpoint(
    session: &Arc<LiveSession>,
    request: CheckpointRequest,
    idempotency: Option<Box<Idempotency>>,
) -> Result<CheckpointId, Refusal> {
    let _exclusive = between_turns(session).await?;
    if session.journal.read(|state| state.checkpoints.len()) >= MAX_CHECKPOINTS {
        return Err(Refusal::too_large("checkpoints", MAX_CHECKPOINTS, "in a session"));
    }
    let wants_files = request.files.unwrap_or(session.workspace.has_snapshots());
    let files = if wants_files { Some(session.workspace.checkpoint().await?) } else { None };
    let decision = session.journal.commit(|journal| {
        journal.check_unused(idempotency.as_deref())?;
        let id = CheckpointId(journal.next_id());
        journal.append(Author::SESSION, Record::Checkpointed { label: request.label, files, idempotency });
        Ok(id)
    });
    decision.await?
}
