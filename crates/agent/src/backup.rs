//! Ends the turns of a database that came from a backup, before any server sees it.
//!
//! A server would take such a journal at its word: it would continue turns, and say which are safe to retry. This runs
//! no turn and no tool, and touches no `repo_path`.

use std::{sync::Arc, time::Duration};

use candor_protocol::{AgentId, Retry, TaskId, Timestamp};
use candor_session::{
    State,
    ending::{Cause, Ending, Interruption},
    record::{Entry, FORMAT, Record},
    state::Closing,
};
use candor_store::{Append, Appended, JoinError, NodeId, SessionRow, Status, Store, StoreError};
use candor_webhooks::Receivers;
use candor_workspace::{Host, Location, Workspace};
use tokio::time::sleep;

use crate::{Refusal, Settings, journal};

const LEASE: Duration = Duration::from_secs(30);
const SESSIONS_PER_PAGE: usize = 256;

/// What [`end_restored_turns`] did.
#[derive(Debug, Default)]
pub struct Restored {
    pub sessions: u64,
    pub ended_turns: u64,
    /// Idle sessions whose journals are damaged. No server can open them either.
    pub unreadable: Vec<String>,
}

/// Some turns may still be open, so no server may start on this database.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("a server is using this database. Stop every node, and wait for its lease to run out")]
    InUse,
    #[error("session {id} cannot be restored: {cause}")]
    Session { id: String, cause: Refusal },
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Ends every open and queued turn as `interrupted`, with effects that are unknown. The sessions' folders must be in
/// `settings.data_dir`. A second run changes nothing.
pub async fn end_restored_turns(store: &Store, settings: &Settings) -> Result<Restored, RestoreError> {
    let membership = store.join(LEASE).await?;
    let (node, host) = (membership.id(), Host::new(settings.for_workspaces(None)));
    let keep_lease = async {
        loop {
            sleep(LEASE / 4).await;
            // A lease that is lost fences the next append, which reports it.
            let _ = store.renew(node, LEASE).await;
        }
    };
    let restored = tokio::select! {
        restored = end_all(store, node, &host, &settings.webhooks) => restored,
        never = keep_lease => never,
    };
    store.leave(node).await?;
    restored
}

async fn end_all(
    store: &Store,
    node: NodeId,
    host: &Arc<Host>,
    receivers: &Receivers,
) -> Result<Restored, RestoreError> {
    if !store.take_all_sessions(node).await? {
        return Err(RestoreError::InUse);
    }
    let (mut restored, mut after) = (Restored::default(), None);
    while let rows @ [.., last] = store.open_sessions(after, SESSIONS_PER_PAGE).await?.as_slice() {
        after = Some(last.key);
        for row in rows {
            restored.sessions += 1;
            match end_turns(store, node, host, receivers, row).await {
                Ok(count) => restored.ended_turns += count,
                Err(cause) if cause.code == "unreadable_journal" && !row.status.turn_in_progress => {
                    restored.unreadable.push(row.id.clone());
                }
                Err(cause) => return Err(RestoreError::Session { id: row.id.clone(), cause }),
            }
        }
    }
    Ok(restored)
}

/// Gives how many turns it ended.
async fn end_turns(
    store: &Store,
    node: NodeId,
    host: &Arc<Host>,
    receivers: &Receivers,
    row: &SessionRow,
) -> Result<u64, Refusal> {
    if row.format > FORMAT {
        return Err(Refusal::conflict("newer_format", "A newer version of Candor wrote it. Restore with that."));
    }
    let (mut state, mut invites_retry) = (State::default(), false);
    journal::scan(store, row.key, 0, row.head, |entry| {
        if let Record::Ended(ended) = &entry.record
            && entry.by.agent.is_root()
            && entry.by.turn == state.turns.running_id()
        {
            invites_retry = ended.verdict.failure().is_some_and(|failure| failure.effects.retry != Retry::Unsafe);
        }
        state.apply(&entry);
    })
    .await?;

    let mut next = state.presume_resumed().filter(|_| invites_retry);
    let (closing, mut entries) = (gather(&state, host, row).await, Vec::new());
    let give_up_revert = |state: &State| if row.managed { None } else { state.give_up_revert() };
    while let Some((by, record)) =
        next.take().or_else(|| state.close_restored(&closing)).or_else(|| give_up_revert(&state))
    {
        let entry = Entry { id: state.next_id(), at: Timestamp::now(), by, record };
        state.apply(&entry);
        entries.push(entry);
    }
    if entries.is_empty() && row.owner.is_none() {
        return Ok(0);
    }

    let unwritable = |error| Refusal { detail: format!("A record cannot be encoded: {error}."), ..Refusal::internal() };
    let failures = entries.iter().filter_map(|entry| match &entry.record {
        Record::Ended(ended) => Some((ended.verdict.failure()?.trace_id.clone(), entry.id)),
        _ => None,
    });
    let append = Append {
        session: row.key,
        after: row.head,
        records: entries.iter().map(Entry::encode).collect::<Result<_, _>>().map_err(unwritable)?,
        // Only a revert of a managed workspace can be left. The server finishes that, as it does after a crash.
        hold: state.is_busy(),
        status: Status::default(),
        at: row.last_activity,
        options: None,
        format: entries.iter().map(|entry| entry.format()).max(),
        failures: failures.collect(),
        charges: Vec::new(),
        announcements: journal::announcements(receivers, &row.tenant, &row.id, &entries),
    };
    if store.append(node, &[append]).await.map_err(Refusal::storage)? != [Appended::Committed] {
        return Err(Refusal::moved());
    }
    let is_turns_ending = |entry: &&Entry| entry.by.agent.is_root() && matches!(entry.record, Record::Ended(_));
    Ok(entries.iter().filter(is_turns_ending).count() as u64)
}

/// What the backup's files add to the journal: the output of unfinished commands, and how a managed workspace stood.
async fn gather(state: &State, host: &Arc<Host>, row: &SessionRow) -> Closing {
    let ending = Ending::failed(Cause::Interrupted(Interruption::Restored), state.origin(AgentId::ROOT));
    let mut closing = Closing { is_vouched: false, ..Closing::new(ending, false) };
    if !state.is_busy() {
        return closing;
    }
    let root = tokio::fs::canonicalize(host.managed_root(&row.id)).await.ok().filter(|_| row.managed);
    let has_files = root.is_some();
    let root = root.unwrap_or_else(|| row.root());
    let workspace =
        host.open(Location { session_id: row.id.clone(), tenant: row.tenant.to_string(), root, alias: None });
    for id in state.calls.unfinished_commands() {
        closing.lost.push(workspace.lost_task(TaskId(id.0)).await);
    }
    let running = state.turns.running_state();
    // A `repo_path` is not in the backup, and what has happened to it since is not this turn's doing.
    if has_files && running.is_some_and(|turn| turn.before.is_some()) {
        closing.after = Workspace::from(workspace).try_snapshot().await;
    }
    closing
}
