//! Changes to a session between turns. Each appends a record; nothing is ever rewritten.

use std::{collections::BTreeSet, sync::Arc};

use candor_protocol::{
    AgentId, CallEffect, CallId, CheckpointId, CheckpointRequest, LeftOut, SessionOptions, SessionPatch, TrimReason,
    TurnId,
};
use candor_snapshots::{SnapshotError, SnapshotId, Snapshots};
use serde::{Deserialize, Serialize};
use tokio::sync::MutexGuard;

use super::diff::{no_snapshot, turn_span};
use crate::{
    Refusal,
    context::{self, Plan, Room},
    ending::Ending,
    journal::{Author, FileWork, Record},
    pipeline::{self, Handle},
    session::Session,
};

const MAX_CHECKPOINTS: usize = 1000;
/// How many files a refusal names.
const MAX_NAMED: usize = 20;

/// What a revert or a restore could not take back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Undone {
    /// The commands and external calls that started.
    pub not_undone: Vec<CallEffect>,
    /// Files that changed while it ran, and were left alone.
    pub skipped: Vec<String>,
    /// What the snapshots do not hold.
    pub left_out: Vec<candor_snapshots::LeftOut>,
}

/// Keeps turns out for as long as the guard lives.
async fn between_turns(session: &Session) -> Result<MutexGuard<'_, ()>, Refusal> {
    let exclusive = session.exclusive.lock().await;
    session.ledger().check_idle().map(|()| exclusive)
}

pub async fn update(session: &Arc<Session>, patch: SessionPatch) -> Result<(), Refusal> {
    let _exclusive = between_turns(session).await?;
    let decision = session.decide(|ledger| {
        let old = SessionOptions::clone(ledger.options());
        let options = SessionOptions {
            model: patch.model.or(old.model),
            title: patch.title.or(old.title),
            approval_policy: patch.approval_policy.unwrap_or(old.approval_policy),
            budget: patch.budget.unwrap_or(old.budget),
            ..old
        };
        let (model, title) = (session.services.settings.model_of(&options).to_owned(), options.title.clone());
        ledger.append(Author::SESSION, Record::Updated { model, title, approval_policy: options.approval_policy });
        ledger.set_options(options);
        Ok(())
    });
    decision.await
}

pub async fn compact(session: &Arc<Session>) -> Result<LeftOut, Refusal> {
    let _exclusive = between_turns(session).await?;
    let conversation = session.read(|state| state.agent(AgentId::ROOT).conversation.clone());
    if conversation.items.len() < 2 {
        return Ok(LeftOut::default());
    }
    let handle = Handle::new(session, Author::SESSION, Arc::default());
    let summarise = async {
        let run = pipeline::prepare(&handle, Arc::default()).await?;
        let room = session.read(|state| Room::new(&run.turn.model, state, &run.turn.system_prompt, &[]));
        let plan = Plan::Summarise { items: conversation.items.len() };
        context::carry_out(&run, &conversation, &room, TrimReason::Tokens, plan).await
    };
    match summarise.await {
        Ok(left_out) => session.decide(|_| Ok(left_out)).await,
        Err(_) => Err(match handle.halt.ending(&handle.origin()) {
            Some(Ending::Failed(cause, origin)) => Refusal::conflict("cannot_compact", cause.sentence(&origin)),
            _ => Refusal::moved(),
        }),
    }
}

pub async fn checkpoint(session: &Arc<Session>, request: CheckpointRequest) -> Result<CheckpointId, Refusal> {
    let _exclusive = between_turns(session).await?;
    if session.read(|state| state.checkpoints.len()) >= MAX_CHECKPOINTS {
        return Err(Refusal::too_large("checkpoints", MAX_CHECKPOINTS, "in a session"));
    }
    let wants_files = request.files.unwrap_or(session.snapshots.is_enabled());
    let files = if wants_files { Some(session.snapshots.take().await?) } else { None };
    let decision = session.decide(|ledger| {
        let id = CheckpointId(ledger.state().next_id());
        ledger.append(Author::SESSION, Record::Checkpointed { label: request.label, files });
        Ok(id)
    });
    decision.await
}

pub async fn restore(session: &Arc<Session>, id: CheckpointId, with_files: bool) -> Result<Undone, Refusal> {
    let _exclusive = between_turns(session).await?;
    let (target, own_changes, not_undone) = session.read(|state| {
        let checkpoint = state.checkpoints.get(&id).ok_or_else(|| Refusal::not_found("checkpoint"))?;
        let since = state.file_history.iter().filter(|(at, _)| *at > id.0).map(|(_, work)| work.clone());
        Ok::<_, Refusal>((
            checkpoint.files.clone().filter(|_| state.unfollowed_at < Some(id.0)),
            since.collect::<Vec<_>>(),
            state.calls.beyond_files(CallId(id.0)..).collect(),
        ))
    })?;
    let files = match (with_files, target) {
        (false, _) => None,
        (true, None) => return Err(no_snapshot("checkpoint, or a turn since,")),
        (true, Some(target)) => {
            let (work, conflicts) =
                session.snapshots.with(move |snapshots| plan_restore(snapshots, &target, &own_changes)).await?;
            refuse_conflicts(&conflicts)?;
            Some(work)
        }
    };
    undo(session, Author::SESSION, files, not_undone, |files, not_undone| Record::Restored {
        checkpoint: id,
        files,
        not_undone,
    })
    .await
}

/// Takes back only what the session itself changed since `target`. What anyone else changed stays, and a file that
/// both changed is a conflict.
fn plan_restore(
    snapshots: &Snapshots,
    target: &SnapshotId,
    own: &[FileWork],
) -> Result<(FileWork, Vec<String>), SnapshotError> {
    let now = snapshots.take()?;
    let changed = |from: &SnapshotId, to: &SnapshotId| -> Result<BTreeSet<_>, SnapshotError> {
        Ok(snapshots.changes(from, to)?.into_iter().map(|change| change.path).collect())
    };
    // What others changed before `next`. A file that is as it was before the last work may be one that a full disk kept
    // that work from reaching, and holds nothing new in any case.
    let by_others = |last: Option<&FileWork>, next: &SnapshotId| match last {
        Some(work) => Ok(&changed(&work.to, next)? & &changed(&work.from, next)?),
        None => changed(target, next),
    };
    let (mut ours, mut theirs, mut folders, mut last) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new(), None);
    for work in own {
        theirs.extend(by_others(last, &work.from)?);
        ours.extend(changed(&work.from, &work.to)?);
        folders.extend(snapshots.changed_folders(&work.from, &work.to)?);
        last = Some(work);
    }
    theirs.extend(by_others(last, &now)?);
    let mut conflicts = &changed(target, &now)? & &(&ours & &theirs);
    let to = snapshots.blend(&now, target, &ours, &folders)?;
    conflicts.extend(snapshots.conflicts(&now, &to)?);
    Ok((FileWork { from: now, to }, conflicts.into_iter().collect()))
}

pub async fn revert(session: &Arc<Session>, id: TurnId) -> Result<Undone, Refusal> {
    let _exclusive = between_turns(session).await?;
    let (span, not_undone) = session.read(|state| {
        let calls = state.calls.beyond_files(CallId(id.0)..).filter(|call| call.turn_id == Some(id));
        turn_span(state, id).map(|span| (span, calls.collect()))
    })?;
    let files = span.and_then(|(before, after)| Some(FileWork { from: after?, to: before }));
    if let Some(FileWork { from, to }) = files.clone() {
        refuse_conflicts(&session.snapshots.with(move |snapshots| snapshots.conflicts(&from, &to)).await?)?;
    }
    undo(session, Author::root(id), files, not_undone, |files, not_undone| Record::Reverted { files, not_undone }).await
}

fn refuse_conflicts(paths: &[String]) -> Result<(), Refusal> {
    if paths.is_empty() {
        return Ok(());
    }
    let named = paths.iter().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    let more = if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
    Err(Refusal::conflict(
        "changed_since",
        format!("Nothing was put back, because later work would be lost in: {named}{more}"),
    ))
}

/// Journals the intent, and only then touches a file.
async fn undo(
    session: &Arc<Session>,
    by: Author,
    files: Option<FileWork>,
    not_undone: Vec<CallEffect>,
    record: impl FnOnce(Option<FileWork>, Vec<CallEffect>) -> Record,
) -> Result<Undone, Refusal> {
    let intent = record(files.clone(), not_undone.clone());
    session.decide(|ledger| ledger.check_idle().map(|()| ledger.append(by, intent))).await?;
    let Some(work) = files else { return Ok(Undone { not_undone, ..Undone::default() }) };

    let FileWork { from, to } = work.clone();
    let left_out = session.snapshots.with(move |snapshots| snapshots.left_out(&from, &to)).await.unwrap_or_default();
    let record = put_files_back(session, work).await;
    let outcome = match &record {
        Record::FilesRestored { error: Some(error), .. } => Err(Refusal::unavailable(
            "partly_restored",
            format!("Only some files were put back. {error} Then ask again."),
        )),
        Record::FilesRestored { skipped, .. } => Ok(Undone { not_undone, skipped: skipped.clone(), left_out }),
        _ => Err(Refusal::internal()),
    };
    // If this record is lost, recovery does the same work again and writes it. The request must not be routed anew.
    let _ = session.commit(|ledger| ledger.append(Author::SESSION, record)).await;
    outcome
}

/// Safe to repeat after a crash half-way. Returns the record that says it is over.
pub async fn put_files_back(session: &Session, FileWork { from, to }: FileWork) -> Record {
    match session.snapshots.with(move |snapshots| snapshots.apply(&from, &to)).await {
        Ok(skipped) => Record::FilesRestored { skipped, error: None },
        Err(refusal) => Record::FilesRestored { skipped: Vec::new(), error: Some(refusal.detail) },
    }
}
