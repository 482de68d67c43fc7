//! Opening a session: from the cache or the store, caught up with its journal, and recovered if its server is gone.

use std::sync::Arc;

use candor_protocol::Timestamp;
use candor_session::{
    ending::{Cause, Interruption},
    record::FORMAT,
};
use candor_store::{SessionKey, SessionRow, TenantId};

use super::{SessionManager, options};
use crate::{
    Refusal,
    journal::{self, JournalWriter},
    live::LiveSession,
};

impl SessionManager {
    /// The session, up to date with `row` at least. If it has no live owner and needs one, it is recovered first.
    pub(super) async fn open(&self, row: &SessionRow) -> Result<Arc<LiveSession>, Refusal> {
        match self.try_to_open(row).await {
            // Any node may take up a turn that none holds, and another was quicker.
            Err(refusal) if refusal == Refusal::moved() => Box::pin(self.try_to_open(&self.reread(row).await?)).await,
            opened => opened,
        }
    }

    async fn try_to_open(&self, row: &SessionRow) -> Result<Arc<LiveSession>, Refusal> {
        check_format(row)?;
        let loading = self.cache.with_slot(row.key, |slot| slot.loading.clone());
        let mut cause = loading.lock().await;
        let mut cached = self.cache.with_slot(row.key, |slot| slot.session.clone());
        if let Some(old) = cached.take_if(|old| old.journal.read(|journal| journal.abandoned.is_some())) {
            *cause = old.journal.read(|journal| journal.abandoned.clone());
            old.wind_down().await;
        }
        let current;
        let (session, row) = match cached {
            Some(session) => (session, row),
            None => {
                // It may be absent because it was erased since `row` was read. A new copy would not know that.
                current = self.reread(row).await?;
                check_format(&current)?;
                let session = LiveSession::new(&self.services, &current, options::stored(&current)?);
                (self.cache.with_slot(row.key, |slot| slot.session.insert(session).clone()), &current)
            }
        };
        self.catch_up(&session, row).await?;
        if cause.is_some() || self.is_orphan(&session, row) {
            // `row` may be from before this node's own last commit, so look again now that the slot is locked.
            let row = self.reread(row).await?;
            self.catch_up(&session, &row).await?;
            if self.is_orphan(&session, &row) {
                let cause = cause.clone().unwrap_or(Cause::Interrupted(Interruption::Crash));
                self.recover(&session, &row, cause).await?;
            }
            *cause = None;
        }
        Ok(session)
    }

    pub(super) async fn row(&self, key: SessionKey) -> Result<SessionRow, Refusal> {
        self.store().row(key).await.map_err(Refusal::storage)?.ok_or_else(|| Refusal::not_found("session"))
    }

    /// As [`Self::row`], read in the tenant's share.
    pub(super) async fn row_of(&self, tenant: &TenantId, key: SessionKey) -> Result<SessionRow, Refusal> {
        let found = self.store().on_behalf_of(tenant).row(key).await.map_err(Refusal::storage)?;
        found.ok_or_else(|| Refusal::not_found("session"))
    }

    /// The same row as it is now.
    pub(super) async fn reread(&self, row: &SessionRow) -> Result<SessionRow, Refusal> {
        self.row_of(&row.tenant, row.key).await
    }

    async fn catch_up(&self, session: &LiveSession, row: &SessionRow) -> Result<(), Refusal> {
        let head = session.journal.read(|state| state.head);
        if head < row.head {
            // Another node has had the session, so what an idle sandbox here keeps in memory is out of date.
            if !session.journal.read(|journal| journal.held) {
                session.workspace.close_shell().await;
            }
            journal::scan(&self.store().on_behalf_of(&row.tenant), row.key, head, row.head, |entry| {
                session.journal.write(|journal| journal.catch_up(&entry))
            })
            .await?;
            let options = options::stored(row)?;
            session.journal.write(|journal| journal.catch_up_options(options));
        }
        Ok(())
    }

    /// No work goes on here, and the store says that this node has the session, or that nobody has though somebody must.
    fn is_orphan(&self, session: &LiveSession, row: &SessionRow) -> bool {
        session.journal.read(|journal| match row.owner {
            _ if journal.held => false,
            Some(owner) => owner == self.services.node.id(),
            None if journal.goes_on() && !self.services.takes_up_turns() => false,
            None if is_parked(journal, row) => row.status.wake_at <= Timestamp::now(),
            None => journal.is_busy(),
        })
    }
}

fn check_format(row: &SessionRow) -> Result<(), Refusal> {
    let detail = "A newer version of Candor wrote this session. Upgrade this node.";
    if row.format > FORMAT { Err(Refusal::conflict("newer_format", detail)) } else { Ok(()) }
}

/// Whether the session's turn was left to wait, as against handed over or lost with its server.
pub(super) fn is_parked(journal: &JournalWriter, row: &SessionRow) -> bool {
    row.owner.is_none() && row.status.wake_at > Timestamp(0) && journal.parked_until().is_some()
}
