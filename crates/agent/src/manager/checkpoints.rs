//! Making and listing checkpoints. `undo.rs` restores them.

use std::sync::Arc;

use candor_protocol::{Checkpoint, CheckpointId, CheckpointRequest};
use candor_session::{
    record::{Author, Idempotency, Record},
    state,
};

use super::{
    SessionHandle,
    admission::between_turns,
    command::Command,
    options::MAX_LABEL_BYTES,
    page::{Page, parse_cursor},
};
use crate::{Refusal, live::LiveSession};

const MAX_CHECKPOINTS: usize = 1000;

impl SessionHandle {
    /// Marks a point to go back to. A repeat with the same key gets the first result.
    pub async fn checkpoint_once(
        &self,
        request: CheckpointRequest,
        idempotency: Option<Idempotency>,
    ) -> Result<Checkpoint, Refusal> {
        Refusal::bound("label", request.label.as_deref(), MAX_LABEL_BYTES)?;
        let id: CheckpointId = self.send(Command::Checkpoint(request).once(idempotency)).await?;
        self.refreshed().await?.checkpoints_from(id, 1).await?.pop().ok_or_else(Refusal::internal)
    }

    /// Oldest first.
    pub async fn checkpoints(&self, cursor: Option<&str>, limit: usize) -> Result<Page<Checkpoint>, Refusal> {
        let CheckpointId(after) = parse_cursor(cursor)?;
        let found = self.checkpoints_from(CheckpointId(after.saturating_add(1)), limit + 1).await?;
        Ok(Page::of(found, limit, |checkpoint| checkpoint.checkpoint_id))
    }

    async fn checkpoints_from(&self, first: CheckpointId, count: usize) -> Result<Vec<Checkpoint>, Refusal> {
        let describe = |(&id, checkpoint): (&CheckpointId, &state::Checkpoint)| Checkpoint {
            checkpoint_id: id,
            tape_id: self.row.id.clone(),
            session_id: self.row.id.clone(),
            entry_count: id.0 - 1,
            window_start: checkpoint.conversation.summarised_through,
            created_at: checkpoint.at,
            label: checkpoint.label.clone(),
            files: checkpoint.files.is_some(),
        };
        self.view(|state| Ok(state.checkpoints.range(first..).take(count).map(describe).collect())).await
    }
}

pub async fn create(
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
