//! The end of a session: stop its work, say so, and only then remove it. A `repo_path` is never touched.

use std::{sync::Arc, time::Duration};

use candor_session::{
    ending::{Cancel, Cause, Ending},
    record::{Author, Record},
    state::Closing,
};
use candor_store::{SessionRow, TenantId, VolumeError};
use futures_util::future::join_all;

use super::{SessionManager, command::Command};
use crate::{
    Refusal, RefusalKind, Tenant,
    journal::FeedMessage,
    live::{LiveSession, WIND_DOWN},
};

/// Lets watchers on other nodes read the last events while they are still there.
const LAST_EVENTS_PAUSE: Duration = Duration::from_millis(300);
const ERASED_AT_ONCE: usize = 32;

impl SessionManager {
    /// Deletes an open session, on whichever node holds it, and also when the disk is full.
    pub(super) async fn delete_session(&self, row: SessionRow) -> Result<(), Refusal> {
        let store = self.store().on_behalf_of(&row.tenant);
        let was_full = store.make_room().await;
        match self.execute(row.clone(), Command::Delete).await {
            Err(refusal) if refusal.kind == RefusalKind::Unavailable && (was_full || store.make_room().await) => {
                self.erase_without_ending(&row).await
            }
            deleted => deleted.map(drop),
        }
    }

    /// For a disk with no room even to say that the session is closed: its work is stopped, and its files go first.
    async fn erase_without_ending(&self, row: &SessionRow) -> Result<(), Refusal> {
        if let Some(session) = self.cache.peek(row.key) {
            session.journal.write(|journal| {
                journal.deleting = true;
                journal.stop_turn(Cause::Cancelled(Cancel::Deleted));
            });
            session.wind_down().await;
        }
        self.erase(row).await
    }

    pub(super) async fn delete(&self, session: &Arc<LiveSession>, row: &SessionRow) -> Result<(), Refusal> {
        self.check_files_are_here(row).await?;
        let _exclusive = session.exclusive.lock().await;
        let stopping = session.journal.commit(|journal| {
            journal.check_open()?;
            journal.deleting = true;
            journal.stop_turn(Cause::Cancelled(Cancel::Deleted));
            Ok::<_, Refusal>(())
        });
        stopping.await??;
        // A turn that was parked needs a task to end in.
        crate::pipeline::dispatch(session);
        let _ =
            tokio::time::timeout(WIND_DOWN, session.journal.until(|state| state.turns.running.is_none().then_some(())))
                .await;
        session.wind_down().await;
        let closed = session.journal.commit(|journal| {
            let origin = journal.origin(Default::default());
            let closing = Closing::new(Ending::failed(Cause::Cancelled(Cancel::Deleted), origin), false);
            journal.append_all(|state| {
                let queued = || state.close_queued(state.turns.queue.front()?.id, Cancel::Deleted, false);
                state.close_orphan(&closing).or_else(queued)
            });
            journal.append(Author::SESSION, Record::Closed);
        });
        closed.await?;
        if self.store().is_shared() {
            tokio::time::sleep(LAST_EVENTS_PAUSE).await;
        }
        // A session that is closed and still there is erased by recovery, by upkeep or by the next DELETE.
        self.erase(row).await.inspect_err(|_| session.journal.abandon(Cause::StorageUnavailable))
    }

    /// The row goes last, so that a crash leaves something that says there is more to remove.
    pub(super) async fn erase(&self, row: &SessionRow) -> Result<(), Refusal> {
        self.check_files_are_here(row).await?;
        let store = self.store().on_behalf_of(&row.tenant);
        self.remove_files(&store, &row.id).await.map_err(|error| {
            tracing::error!(tenant = %row.tenant, session_id = row.id, %error, "a session's files cannot be removed");
            let detail = format!(
                "Session {} is closed, but some of its files cannot be removed ({}). Delete it again once the operator has mended that.",
                row.id, error.kind()
            );
            Refusal::new(RefusalKind::Internal, "erasure_incomplete", detail)
        })?;
        self.erase_from_bucket(&store, row).await?;
        store.erase(row.key).await.map_err(Refusal::storage)?;
        self.cache.forget(row.key);
        self.previews.end_where(|link| link.session == row.key);
        self.services.journals.feeds.tell(row.key, FeedMessage::Stale);
        Ok(())
    }

    /// Elsewhere, finding no files would pass for having removed them.
    async fn check_files_are_here(&self, row: &SessionRow) -> Result<(), Refusal> {
        let is_local = row.on_runner().is_none();
        if is_local || self.settings().needs_one_volume() {
            self.check_volume(&row.tenant).await?;
        }
        if !is_local || !row.managed || !self.store().is_shared() {
            return Ok(());
        }
        let is_here = self.services.host.has_managed(&row.id, &row.workspace).await;
        if is_here { Ok(()) } else { Err(wrong_volume(VolumeError::NotShared)) }
    }

    pub(super) async fn check_volume(&self, tenant: &TenantId) -> Result<(), Refusal> {
        self.store().on_behalf_of(tenant).check_same_volume().await.map_err(wrong_volume)
    }

    /// Erases the session `id` if an earlier deletion closed it and got no further.
    pub async fn finish_erasure(&self, tenant: &Tenant, id: &str) -> Result<(), Refusal> {
        let closed = self.store().tenant(tenant.id().clone()).closed_session(id).await.map_err(Refusal::storage)?;
        let (Some(row), manager) = (closed, self.clone()) else { return Ok(()) };
        self.detached(async move { manager.erase(&row).await }).await
    }

    pub(super) async fn delete_row(&self, row: SessionRow) -> Result<(), Refusal> {
        let deleted = if row.status.closed { self.erase(&row).await } else { self.delete_session(row).await };
        deleted.or_else(|refusal| if refusal.kind == RefusalKind::NotFound { Ok(()) } else { Err(refusal) })
    }

    /// Erases a tenant with its keys and sessions, and if asked its usage. False if there is no such tenant.
    pub async fn erase_tenant(&self, id: TenantId, with_usage: bool) -> Result<bool, Refusal> {
        let manager = self.clone();
        self.detached(async move {
            let store = manager.store().on_behalf_of(&id);
            if manager.settings().needs_one_volume() {
                manager.check_volume(&id).await?;
            }
            let is_full = store.make_room().await;
            let revoke = async || store.revoke_tenant_keys(&id).await.map_err(Refusal::storage);
            if let Err(refusal) = revoke().await {
                if !is_full {
                    return Err(refusal);
                }
                // Its sessions must go before there is room even for that.
                manager.delete_sessions_of(&id).await?;
                revoke().await?;
            }
            while manager.delete_sessions_of(&id).await? > 0 {}
            let existed = store.erase_tenant(&id, with_usage).await.map_err(Refusal::storage)?;
            // A request that was let in earlier may have made a session since. A later one finds the tenant gone.
            manager.delete_sessions_of(&id).await?;
            Ok(existed)
        })
        .await
    }

    /// Tries every one before it reports a failure. Returns how many there were.
    async fn delete_sessions_of(&self, tenant: &TenantId) -> Result<usize, Refusal> {
        let (scope, mut after, mut count, mut outcome) = (self.store().tenant(tenant.clone()), None, 0, Ok(()));
        loop {
            let rows = scope.all_sessions(after, ERASED_AT_ONCE).await.map_err(Refusal::storage)?;
            let Some(last) = rows.last() else { return outcome.map(|()| count) };
            (after, count) = (Some(last.key), count + rows.len());
            let deleted = join_all(rows.into_iter().map(|row| self.delete_row(row))).await;
            outcome = outcome.and(deleted.into_iter().collect::<Result<(), _>>());
        }
    }
}

fn wrong_volume(error: VolumeError) -> Refusal {
    match error {
        VolumeError::Store(error) => Refusal::storage(error),
        error => Refusal::unavailable("wrong_volume", error.to_string()),
    }
}
