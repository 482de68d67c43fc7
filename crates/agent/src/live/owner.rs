//! What a node tells a runner's client about its hold on a session.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use candor_session::ending::Cause;
use candor_workspace::Owner;

use crate::{journal::Journal, services::Services};

pub(super) struct Ownership {
    pub services: Arc<Services>,
    /// Weak, because the journal holds the workspace.
    pub journal: Weak<Journal>,
}

#[async_trait]
impl Owner for Ownership {
    /// A session whose storage has failed is still this node's, which must stop its commands.
    fn may_own(&self) -> bool {
        let has_moved = |journal: Arc<Journal>| journal.read(|it| matches!(it.abandoned, Some(Cause::Interrupted(_))));
        self.services.node.has_lease() && !self.journal.upgrade().is_none_or(has_moved)
    }

    async fn owns(&self) -> bool {
        let Some(journal) = self.journal.upgrade() else { return false };
        // The commit that takes the session may still be on its way.
        if journal.commit(|_| ()).await.is_err() {
            return false;
        }
        let scope = self.services.store.on_behalf_of(&journal.tenant);
        match self.services.patiently(|| scope.row(journal.key), |_| true).await {
            Ok(row) => row.is_some_and(|row| row.owner == Some(self.services.node.id())) && self.may_own(),
            Err(error) => {
                tracing::warn!(%error, "a session's owner cannot be read");
                journal.abandon(Cause::StorageUnavailable);
                false
            }
        }
    }

    fn is_stopping(&self) -> bool {
        let is_stopping = |journal: Arc<Journal>| {
            journal.read(|it| it.deleting || it.halt.as_ref().is_some_and(|halt| halt.is_cut_short()))
        };
        self.journal.upgrade().is_none_or(is_stopping)
    }
}
