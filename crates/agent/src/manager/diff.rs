//! What a turn, a revert or the whole session changed in the workspace.

use candor_protocol::{
    CheckpointId, FileChange, RevertId, TurnId,
    mask::{MaskedReader, Masker},
};
use candor_session::State;
use candor_snapshots::{Comparison, LeftOut, Patch, SnapshotId};
use candor_workspace::{DiffRequest, Workspace};

use super::SessionHandle;
use crate::{Refusal, blocking};

pub use candor_workspace::Changes;

#[derive(Default)]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// Made as it is read, which blocks. Absent if nothing can have changed.
    pub patch: Option<Patch>,
    pub left_out: Vec<LeftOut>,
}

/// Whose changes a diff shows. For a turn that still runs, and for the session, that is up to the files as they are now.
#[derive(Debug, Clone, Copy)]
pub enum DiffOf {
    Session,
    Turn(TurnId),
    Revert(RevertId),
}

/// The workspace before a turn and, once it has ended, after it. Nothing if the turn only read.
pub fn turn_span(state: &State, id: TurnId) -> Result<Option<(SnapshotId, Option<SnapshotId>)>, Refusal> {
    let turn = state.turns.all.get(&id).ok_or_else(|| Refusal::not_found("turn"))?;
    match &turn.before {
        _ if !turn.touched_files => Ok(None),
        Some(before) if turn.after.is_some() || turn.ended.is_none() => Ok(Some((before.clone(), turn.after.clone()))),
        _ => Err(no_snapshot("turn")),
    }
}

pub fn no_snapshot(what: &str) -> Refusal {
    let detail = format!(
        "This {what} has no snapshot of the files: none was asked for, or the server's log says why it failed."
    );
    Refusal::conflict("no_snapshot", detail)
}

/// `None` if nothing can have changed.
fn diff_request(state: &State, of: DiffOf) -> Result<Option<DiffRequest>, Refusal> {
    let (span, paths) = match of {
        DiffOf::Session if state.touched_files && state.baseline.is_none() => return Err(no_snapshot("session")),
        DiffOf::Session => (state.baseline.clone().map(|baseline| (baseline, None)), state.writes.paths(..)),
        DiffOf::Turn(id) => (turn_span(state, id)?, state.paths_of(id)),
        DiffOf::Revert(id) => {
            let files = state.undoable(id).ok_or_else(|| Refusal::not_found("revert"))?.files;
            (files.map(|span| (span.from.clone(), Some(span.to.clone()))), Default::default())
        }
    };
    Ok(span.map(|(from, to)| DiffRequest { from, to, edited: paths.edited }))
}

/// A patch that is cut may end in the start of a secret, which then stays held back.
fn masked(changes: Changes, mut masker: Masker) -> Changes {
    let mut patch = masker.push(changes.patch.as_bytes());
    if !changes.truncated {
        patch.extend(masker.finish());
    }
    Changes { patch: String::from_utf8_lossy(&patch).into_owned(), ..changes }
}

impl SessionHandle {
    /// A diff with its whole patch, as a stream.
    pub async fn diff_of(&self, of: DiffOf) -> Result<Diff, Refusal> {
        let Some((workspace, request)) = self.diff_request(of).await? else { return Ok(Diff::default()) };
        let Comparison { files, left_out, patch } = workspace.diff(request).await?;
        let mask = self.mask()?;
        let patch = if mask.is_empty() { patch } else { Patch::from_reader(MaskedReader::new(patch, mask)) };
        Ok(Diff { files, patch: Some(patch), left_out })
    }

    /// A diff with the first `patch_bytes` of its patch.
    pub async fn changes(&self, of: DiffOf, patch_bytes: usize) -> Result<Changes, Refusal> {
        let Some((workspace, request)) = self.diff_request(of).await? else { return Ok(Changes::default()) };
        let (mask, changes) = (self.mask()?, workspace.changes(request, patch_bytes).await?);
        if mask.is_empty() {
            return Ok(changes);
        }
        Ok(blocking(move || masked(changes, Masker::new(mask))).await)
    }

    /// What a checkpoint's snapshot does not hold.
    pub async fn left_out_of(&self, id: CheckpointId) -> Result<Vec<LeftOut>, Refusal> {
        let session = self.refreshed().await?.open().await?;
        let Some(files) = session.journal.read(|state| state.checkpoints.get(&id)?.files.clone()) else {
            return Ok(Vec::new());
        };
        Ok(session.workspace.left_out_of(files).await?)
    }

    async fn diff_request(&self, of: DiffOf) -> Result<Option<(Workspace, DiffRequest)>, Refusal> {
        let request = self.open().await?.journal.commit(|journal| diff_request(journal, of)).await??;
        Ok(request.map(|request| (self.workspace(), request)))
    }
}
