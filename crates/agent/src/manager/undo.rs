//! Reverts, restores, and undoing either. Each keeps what it replaces, is journalled before it touches a file, and says
//! what it could not take back.

use std::{collections::BTreeSet, sync::Arc};

use candor_protocol::{CallEffect, CallId, CheckpointId, RevertId, TurnId};
use candor_session::{
    State,
    record::{Author, FileWork, Idempotency, Record},
    state::{FileSpan, Paths},
};
use candor_snapshots::{LeftOut, Span, TurnTimes, UndoPlan, UndoRequest};
use serde::{Deserialize, Serialize};

use super::{
    SessionHandle,
    admission::between_turns,
    command::Command,
    diff::{no_snapshot, turn_span},
};
use crate::{Refusal, live::LiveSession};

/// How many files a refusal names.
const MAX_NAMED: usize = 20;

/// What a revert or a restore could not take back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Undone {
    /// The commands and external calls that started.
    pub not_undone: Vec<CallEffect>,
    /// Files that were left alone: a client saved them during a turn, they changed while this ran, or they may be the
    /// only copy of something that the snapshots do not hold.
    pub skipped: Vec<String>,
    /// What the snapshots do not hold.
    pub left_out: Vec<LeftOut>,
    /// For [`SessionHandle::undo_revert`].
    #[serde(default)]
    pub revert_id: RevertId,
    /// Whether the conversation was replaced too.
    #[serde(default)]
    pub conversation: bool,
}

impl SessionHandle {
    /// Goes back to a checkpoint. A repeat with the same key gets the first result.
    pub async fn restore_once(
        &self,
        checkpoint: CheckpointId,
        files: bool,
        idempotency: Option<Idempotency>,
    ) -> Result<Undone, Refusal> {
        self.send(Command::Restore { checkpoint, files }.once(idempotency)).await
    }

    /// Puts back the files that a turn changed. A repeat with the same key gets the first result.
    pub async fn revert_once(&self, turn: TurnId, idempotency: Option<Idempotency>) -> Result<Undone, Refusal> {
        self.send(Command::Revert(turn).once(idempotency)).await
    }

    /// Brings back what a revert, a restore or an earlier undo replaced. With `force`, also over later work.
    pub async fn undo_revert(
        &self,
        revert: RevertId,
        force: bool,
        idempotency: Option<Idempotency>,
    ) -> Result<Undone, Refusal> {
        self.send(Command::UndoRevert { revert, force }.once(idempotency)).await
    }
}

/// With files, takes back only what the session itself changed since the checkpoint.
pub async fn restore(
    session: &Arc<LiveSession>,
    id: CheckpointId,
    with_files: bool,
    idempotency: Option<Box<Idempotency>>,
) -> Result<Undone, Refusal> {
    let _exclusive = between_turns(session).await?;
    let (request, not_undone) = session.journal.read(|state| {
        let checkpoint = state.checkpoints.get(&id).ok_or_else(|| Refusal::not_found("checkpoint"))?;
        let target = checkpoint.files.clone().filter(|_| state.unfollowed_at < Some(id.0));
        if with_files && target.is_none() {
            return Err(no_snapshot("checkpoint, or a turn since,"));
        }
        let spans = state.file_history.iter().filter(|span| span.id > id.0).map(span).collect();
        let request = with_files.then(|| UndoRequest { target, ..request(spans, state.writes.paths(id.0..)) });
        Ok((request, state.calls.beyond_files(CallId(id.0)..).collect::<Vec<_>>()))
    })?;
    let files = plan(session, request).await?;
    let intent = Record::Restored { checkpoint: id, files: files.clone(), not_undone: not_undone.clone(), idempotency };
    let undone = carry_out(session, Author::SESSION, intent, files).await?;
    Ok(Undone { not_undone, conversation: true, ..undone })
}

pub async fn revert(
    session: &Arc<LiveSession>,
    id: TurnId,
    idempotency: Option<Box<Idempotency>>,
) -> Result<Undone, Refusal> {
    let _exclusive = between_turns(session).await?;
    let (request, not_undone) = session.journal.read(|state| {
        let calls = state.calls.beyond_files(CallId(id.0)..).filter(|call| call.turn_id == Some(id));
        turn_request(state, id).map(|request| (request, calls.collect::<Vec<_>>()))
    })?;
    let files = plan(session, request).await?;
    let intent = Record::Reverted { files: files.clone(), not_undone: not_undone.clone(), idempotency };
    Ok(Undone { not_undone, ..carry_out(session, Author::root(id), intent, files).await? })
}

pub async fn undo_revert(
    session: &Arc<LiveSession>,
    id: RevertId,
    force: bool,
    idempotency: Option<Box<Idempotency>>,
) -> Result<Undone, Refusal> {
    let _exclusive = between_turns(session).await?;
    let (request, conversation) = session.journal.read(|state| {
        let undoable = state.undoable(id).ok_or_else(|| Refusal::not_found("revert"))?;
        let request = |files| UndoRequest { spans: vec![span(files)], force, ..UndoRequest::default() };
        Ok::<_, Refusal>((undoable.files.map(request), undoable.conversation))
    })?;
    if request.is_none() && !conversation {
        let detail = "This revert replaced no files, and no conversation that can still be brought back.";
        return Err(Refusal::conflict("nothing_to_undo", detail));
    }
    let files = plan(session, request).await?;
    let intent = Record::RevertUndone { revert: id, files: files.clone(), conversation, idempotency };
    let undone = carry_out(session, Author::SESSION, intent, files).await?;
    Ok(Undone { conversation, ..undone })
}

/// A snapshot cannot tell who wrote a file. The journal can, for what comes through the editor's routes.
pub async fn file_saved(session: &Arc<LiveSession>, path: String) -> Result<(), Refusal> {
    session
        .journal
        .commit(|journal| journal.check_open().map(|()| journal.append(Author::SESSION, Record::FileSaved { path })))
        .await?
}

/// `None` if the turn only read.
fn turn_request(state: &State, id: TurnId) -> Result<Option<UndoRequest>, Refusal> {
    let Some((from, Some(to))) = turn_span(state, id)? else { return Ok(None) };
    // A turn that changed nothing has no span, but still has what was left out to report.
    let recorded = state.turns.all.get(&id).and_then(|turn| state.file_span(turn.ended?));
    Ok(Some(request(vec![recorded.map_or(Span { from, to, turn: None }, span)], state.paths_of(id))))
}

fn request(spans: Vec<Span>, Paths { edited, saved }: Paths) -> UndoRequest {
    UndoRequest { spans, saved, edited, ..UndoRequest::default() }
}

fn span(FileSpan { from, to, turn, .. }: &FileSpan) -> Span {
    let turn = turn.map(|(began, ended)| TurnTimes { began_ms: began.0, ended_ms: ended.0 });
    Span { from: from.clone(), to: to.clone(), turn }
}

async fn plan(session: &LiveSession, request: Option<UndoRequest>) -> Result<Option<FileWork>, Refusal> {
    let Some(request) = request else { return Ok(None) };
    match session.workspace.plan_undo(request).await? {
        UndoPlan::Ready { from, to, skipped, left_out } => Ok(Some(FileWork { from, to, skipped, left_out })),
        UndoPlan::Conflicts(paths) => Err(changed_since(&paths)),
    }
}

fn changed_since(paths: &[String]) -> Refusal {
    let named = paths.iter().take(MAX_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    let more = if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
    Refusal::conflict(
        "changed_since",
        format!("Nothing was put back, because later work would be lost in: {named}{more}"),
    )
}

/// Journals the intent, and only then touches a file.
async fn carry_out(
    session: &Arc<LiveSession>,
    by: Author,
    intent: Record,
    files: Option<FileWork>,
) -> Result<Undone, Refusal> {
    let begun = session.journal.commit(|journal| {
        journal.check_unused(intent.idempotency())?;
        let id = RevertId(journal.next_id());
        journal.check_idle().map(|()| journal.append(by, intent)).map(|()| id)
    });
    let revert_id = begun.await??;
    let Some(work) = files else { return Ok(Undone { revert_id, ..Undone::default() }) };
    let record = put_files_back(session, work).await;
    let outcome = match record.clone() {
        Record::FilesRestored { error: Some(error), .. } => Err(Refusal::unavailable(
            "partly_restored",
            format!("Only some files were put back. {error} Then ask again."),
        )),
        Record::FilesRestored { skipped, left_out, .. } => {
            Ok(Undone { skipped, left_out, revert_id, ..Undone::default() })
        }
        _ => Err(Refusal::internal()),
    };
    // If this record is lost, recovery does the same work again and writes it. The request must not be routed anew.
    let _ = session.journal.commit(|journal| journal.append(Author::SESSION, record)).await;
    outcome
}

/// Safe to repeat after a crash half-way. Returns the record that says it is over.
pub async fn put_files_back(session: &LiveSession, FileWork { from, to, skipped, left_out }: FileWork) -> Record {
    let (late, error) = match session.workspace.put_back(from, to).await {
        Ok(late) => (late, None),
        Err(error) => (Vec::new(), Some(Refusal::from(error).detail)),
    };
    let skipped = Vec::from_iter(skipped.into_iter().chain(late).collect::<BTreeSet<_>>());
    Record::FilesRestored { skipped, error, left_out, revert: session.journal.read(|state| state.last_revert()) }
}
