//! The end of a session: stop its work, say so, and only then remove it. A `repo_path` is never touched.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path, sync::Arc, time::Duration};

use candor_store::{SessionRow, TenantId};

use super::{SessionManager, command::Command};
use crate::{
    Refusal, RefusalKind, blocking,
    ending::{Cancel, Cause, Ending},
    journal::{Author, News, Record},
    services::Services,
    session::{Session, WIND_DOWN},
    state::Closing,
};

/// Lets watchers on other nodes read the last events while they are still there.
const FAREWELL: Duration = Duration::from_millis(300);

impl SessionManager {
    pub(super) async fn delete(&self, session: &Arc<Session>, row: &SessionRow) -> Result<(), Refusal> {
        let _exclusive = session.exclusive.lock().await;
        let stopping = session.decide(|ledger| {
            ledger.check_open()?;
            ledger.deleting = true;
            ledger.stop_turn(Cause::Cancelled(Cancel::Deleted));
            Ok(())
        });
        stopping.await?;
        let _ =
            tokio::time::timeout(WIND_DOWN, session.until(|state| state.turns.running.is_none().then_some(()))).await;
        session.wind_down().await;
        let closed = session.decide(|ledger| {
            let origin = ledger.state().origin(Default::default());
            let closing = Closing::new(Ending::failed(Cause::Cancelled(Cancel::Deleted), origin), false);
            ledger.append_all(|state| {
                let queued = || state.close_queued(state.turns.queue.front()?.id, Cancel::Deleted, false);
                state.close_orphan(&closing).or_else(queued)
            });
            ledger.append(Author::SESSION, Record::Closed);
            Ok(())
        });
        closed.await?;
        if self.store().is_shared() {
            tokio::time::sleep(FAREWELL).await;
        }
        // A session that is closed and still there is erased by recovery.
        self.erase(row).await.inspect_err(|_| session.abandon(Cause::StorageUnavailable))
    }

    /// The row goes last, so that a crash leaves something that says there is more to remove.
    pub(super) async fn erase(&self, row: &SessionRow) -> Result<(), Refusal> {
        files(&self.services, &row.id).await.map_err(Refusal::disk)?;
        self.store().erase(row.key).await.map_err(Refusal::storage)?;
        self.cache.forget(row.key);
        self.services.feeds.tell(row.key, News::Stale);
        Ok(())
    }

    pub(super) async fn delete_row(&self, row: SessionRow) -> Result<(), Refusal> {
        let deleted =
            if row.status.closed { self.erase(&row).await } else { self.execute(row, Command::Delete).await.map(drop) };
        deleted.or_else(|refusal| if refusal.kind == RefusalKind::NotFound { Ok(()) } else { Err(refusal) })
    }

    /// Erases a tenant with its keys and sessions, and if asked its usage. False if there is no such tenant.
    pub async fn erase_tenant(&self, id: TenantId, with_usage: bool) -> Result<bool, Refusal> {
        let manager = self.clone();
        self.detached(async move {
            let store = manager.store();
            store.revoke_tenant_keys(&id).await.map_err(Refusal::storage)?;
            loop {
                let rows = store.tenant(id.clone()).sessions(None, 32).await.map_err(Refusal::storage)?;
                if rows.is_empty() {
                    return store.erase_tenant(&id, with_usage).await.map_err(Refusal::storage);
                }
                futures_util::future::join_all(rows.into_iter().map(|row| manager.delete_row(row)))
                    .await
                    .into_iter()
                    .collect::<Result<(), _>>()?;
            }
        })
        .await
    }
}

/// Both paths are made from the id, so neither can be a folder of the user's.
pub async fn files(services: &Services, id: &str) -> io::Result<()> {
    let folders = [services.session_dir(id), services.managed_workspace(id)];
    blocking(move || folders.iter().try_for_each(|folder| remove(folder))).await
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Build tools leave read-only folders. No process of the session is alive by now to swap one for a link.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        outcome => outcome,
    }
}

fn unlock(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}
