//! Finding sessions.

use std::path::PathBuf;

use candor_protocol::{EventId, Timestamp};

use crate::{
    NodeId, Scope, SessionKey, Store, TenantId,
    db::{args, from_row, listing},
    error::Result,
};

/// What is known of a session without reading its journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SessionRow {
    pub key: SessionKey,
    /// The name that clients use, unique within the tenant.
    pub id: String,
    pub tenant: TenantId,
    /// The oldest reader that can fold its records.
    pub format: u32,
    /// An absolute path, or `RUNNER:PATH` for one on a runner, which names nothing on this machine.
    pub workspace: String,
    /// Whether the server made the workspace, and so may delete it.
    pub managed: bool,
    /// JSON.
    pub options: String,
    pub created_at: Timestamp,
    pub last_activity: Timestamp,
    /// The id of its last record, or 0.
    pub head: EventId,
    /// The node that holds its lease. It may have died since.
    pub owner: Option<NodeId>,
    pub status: Status,
}

impl SessionRow {
    /// The runner that has the workspace, if one does, and the path there.
    pub fn on_runner(&self) -> Option<(&str, &str)> {
        self.workspace.split_once(':').filter(|_| !self.workspace.starts_with('/'))
    }

    /// The workspace's path with no symlink in it, which is the only way that it is opened. A `repo_path` was resolved
    /// when the session was made, and never is again: whoever can write a folder above it could send it anywhere.
    pub fn root(&self) -> PathBuf {
        let path = PathBuf::from(&self.workspace);
        let in_data_dir = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        self.managed.then(in_data_dir).flatten().unwrap_or(path)
    }
}

/// A summary of the journal, written with each append.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    pub turn_in_progress: bool,
    pub pending_approval: bool,
    pub closed: bool,
    /// When a node must take the turn in progress up again, if none holds it. 0 is at once.
    pub wake_at: Timestamp,
}

pub(crate) const COLUMNS: &str = "session, id, tenant, format, workspace, managed, COALESCE(all_options, options), \
                       created_at, last_activity, head, owner, turn_in_progress, pending_approval, closed, wake_at";
pub(crate) const TABLES: &str = "sessions JOIN heads USING (session)";

from_row!(SessionRow {
    key,
    id,
    tenant,
    format,
    workspace,
    managed,
    options,
    created_at,
    last_activity,
    head,
    owner,
    status
});
from_row!(Status { turn_in_progress, pending_approval, closed, wake_at });

/// A query for [`SessionRow`]s.
pub(crate) fn select(condition: &str) -> String {
    format!("SELECT {COLUMNS} FROM {TABLES} WHERE {condition}")
}

impl Scope {
    /// The session that clients call `id`.
    pub async fn session(&self, id: &str) -> Result<Option<SessionRow>> {
        self.db.optional(&select("tenant = $1 AND id = $2 AND NOT closed"), &args![self.tenant, id]).await
    }

    /// One of this tenant's sessions, closed or not.
    pub async fn row(&self, session: SessionKey) -> Result<Option<SessionRow>> {
        self.db.optional(&select("session = $1 AND tenant = $2"), &args![session, self.tenant]).await
    }

    /// A page of sessions, newest first. For the next page, pass the last one's key.
    pub async fn sessions(&self, before: Option<SessionKey>, limit: usize) -> Result<Vec<SessionRow>> {
        let sql = select("tenant = $1 AND session < $2 AND NOT closed ORDER BY session DESC LIMIT $3");
        self.db.all(&sql, &args![self.tenant, before.unwrap_or(SessionKey(i64::MAX)), listing(limit)]).await
    }

    /// The session that was called `id`, if it is closed and not yet erased.
    pub async fn closed_session(&self, id: &str) -> Result<Option<SessionRow>> {
        self.db.optional(&select("tenant = $1 AND id = $2 AND closed"), &args![self.tenant, id]).await
    }

    /// A page of sessions, closed or not, oldest first. For the next page, pass the last one's key.
    pub async fn all_sessions(&self, after: Option<SessionKey>, limit: usize) -> Result<Vec<SessionRow>> {
        let sql = select("tenant = $1 AND session > $2 ORDER BY session LIMIT $3");
        self.db.all(&sql, &args![self.tenant, after.unwrap_or(SessionKey(0)), listing(limit)]).await
    }

    /// The sessions that have a turn in progress, on any node.
    pub async fn running_sessions(&self) -> Result<Vec<SessionKey>> {
        // Not a join, which could walk all of the tenant's sessions in place of the few that are running.
        let sql = "SELECT session FROM heads WHERE turn_in_progress AND NOT closed
                   AND (SELECT tenant FROM sessions WHERE sessions.session = heads.session) = $1";
        self.db.all(sql, &args![self.tenant]).await
    }

    /// Where in which journal the failure with this trace id is.
    pub async fn failure(&self, trace_id: &str) -> Result<Option<(SessionRow, EventId)>> {
        let sql = format!(
            "SELECT {COLUMNS}, event FROM {TABLES} JOIN failures USING (session)
             WHERE tenant = $1 AND trace_id = $2 AND NOT closed"
        );
        self.db.optional(&sql, &args![self.tenant, trace_id]).await
    }
}

impl Store {
    /// Any tenant's session, closed or not.
    pub async fn row(&self, session: SessionKey) -> Result<Option<SessionRow>> {
        self.db.optional(&select("session = $1"), &args![session]).await
    }

    /// A page of the sessions that no node holds, and that are closed, or idle since before `idle_since`. For the
    /// next page, pass the last one's key. This scans `heads`: an index on the time would be paid for by every append.
    pub async fn expired(
        &self,
        idle_since: Timestamp,
        after: Option<SessionKey>,
        limit: usize,
    ) -> Result<Vec<SessionRow>> {
        let sql = select(
            "(closed OR (last_activity < $1 AND NOT turn_in_progress)) AND owner IS NULL
             AND session > $2 ORDER BY session LIMIT $3",
        );
        self.db.all(&sql, &args![idle_since, after.unwrap_or(SessionKey(0)), listing(limit)]).await
    }
}
