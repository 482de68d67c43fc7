//! Takes over a session that its server left open. A crash, a lost lease, a handover and failed storage all come here.
//!
//! A turn that continues goes on if it safely can. Everything else that was open gets its ending.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use candor_protocol::{AgentId, ContinueReason, TaskId};
use candor_session::{
    ending::{Cause, Ending},
    record::{Author, Record},
    state::{Closing, Takeover},
};
use candor_store::SessionRow;
use futures_util::future::join_all;

use super::{SessionManager, open::is_parked, undo};
use crate::{Refusal, live::LiveSession, pipeline, tools};

/// How long a dead server's supervisor gets to finish killing, before the effects say that something may still run.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(2);

impl SessionManager {
    pub(super) async fn recover(
        &self,
        session: &Arc<LiveSession>,
        row: &SessionRow,
        cause: Cause,
    ) -> Result<(), Refusal> {
        if row.status.closed {
            self.erase(row).await?;
            return Err(Refusal::not_found("session"));
        }
        session.workspace.inherit(
            session.journal.read(|state| state.calls.unfinished_commands().map(|id| TaskId(id.0)).collect::<Vec<_>>()),
        );
        session.workspace.recover_edit().await;
        let (takeover, goes_on) = plan_takeover(session, row, cause.clone()).await;
        let closing = gather(session, cause, goes_on).await;
        let file_work = session.journal.read(|state| state.file_work.clone());
        let restored = match file_work {
            Some(work) => Some(undo::put_files_back(session, work).await),
            None => None,
        };
        let recovered = session.journal.commit(|journal| {
            if journal.held || journal.head != row.head {
                return Err(Refusal::moved());
            }
            takeover.into_iter().for_each(|(by, record)| journal.append(by, record));
            journal.append_all(
                |state| if goes_on { state.close_lost_command(&closing) } else { state.close_orphan(&closing) },
            );
            restored.into_iter().for_each(|record| journal.append(Author::SESSION, record));
            // Even with nothing to write, the commit takes the lease or gives it back.
            journal.hurry();
            pipeline::start_next(session, journal);
            Ok(())
        });
        recovered.await??;
        if !goes_on || self.services.takes_up_turns() {
            closing.kept.iter().for_each(|&call| tools::adopt_task(session, call));
        }
        // A turn that only waits was taken with the lease, and can now give it back.
        pipeline::dispatch(session);
        Ok(())
    }
}

/// The records that take over a turn which continues, and whether it then goes on.
async fn plan_takeover(session: &LiveSession, row: &SessionRow, cause: Cause) -> (Vec<(Author, Record)>, bool) {
    if session.journal.read(|journal| is_parked(journal, row)) {
        return (Vec::new(), true);
    }
    // Only a server that stops well gives its sessions back.
    let reason = if row.owner.is_none() { ContinueReason::Handover } else { ContinueReason::Crash };
    let takeover = Takeover { reason, cause, versions: versions_of_edited_files(session).await };
    let records = session.journal.read(|journal| journal.take_over(journal.options(), &takeover));
    let goes_on = matches!(records.first(), Some((_, Record::Continued { .. })));
    (records, goes_on)
}

async fn versions_of_edited_files(session: &LiveSession) -> BTreeMap<String, Option<String>> {
    let paths: Vec<_> = session.journal.read(|state| state.started_edits().map(|file| file.path.clone()).collect());
    let mut versions = BTreeMap::new();
    for path in paths {
        match session.workspace.file_version(path.clone()).await {
            Ok(Ok(version)) => _ = versions.insert(path, version),
            Ok(Err(error)) => tracing::warn!(%error, "an edit's file cannot be read"),
            Err(error) => {
                tracing::warn!(%error, "an edit's workspace cannot be read");
                break;
            }
        }
    }
    versions
}

/// Finds out what the journal cannot say: what lost commands printed, whether any survives, how the files stand.
async fn gather(session: &LiveSession, cause: Cause, goes_on: bool) -> Closing {
    let (workspace, is_on_runner) = (&session.workspace, session.workspace.is_on_runner());
    let (origin, commands, ran_any, has_snapshot) = session.journal.read(|state| {
        // On a runner, a command runs on unless its turn ends here, or a client was still waiting to hear of its start.
        let runs_on = |id| is_on_runner && if state.is_current(id) { goes_on } else { !state.calls.is_open(id) };
        let commands: Vec<_> =
            state.calls.unfinished_commands().map(|id| (id, runs_on(id), state.calls.is_open(id))).collect();
        let turn = state.turns.running_state();
        let ran_any = state.is_busy() && state.may_have_started_processes();
        (state.origin(AgentId::ROOT), commands, ran_any, turn.is_some_and(|turn| turn.before.is_some()))
    });
    let mut closing = Closing::new(Ending::failed(cause, origin), false);
    // The turn's own loop takes up one that is in the foreground.
    closing.kept = commands.iter().filter(|(_, runs_on, is_open)| *runs_on && !is_open).map(|(id, ..)| *id).collect();
    // A supervisor here may still be writing down what it killed, so it is waited for before its logs are read.
    let may_survive = ran_any && !is_on_runner && workspace.still_running(SUPERVISOR_GRACE).await;
    let lost = commands.iter().filter(|(_, runs_on, _)| !runs_on);
    closing.lost = join_all(lost.map(|(id, ..)| workspace.close_task(TaskId(id.0)))).await;
    closing.still_running =
        may_survive || (ran_any && is_on_runner && !goes_on && workspace.still_running(SUPERVISOR_GRACE).await);
    if has_snapshot && !goes_on {
        closing.after = workspace.try_snapshot().await;
    }
    closing
}
