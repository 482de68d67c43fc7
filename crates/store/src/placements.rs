//! Which runner has each session's files, and what is still to be done there.
//!
//! Starting, stopping and erasing happen under a lock on the row, so that no two nodes work on one runner at once. The
//! lock lapses unless it is extended. Times are the nodes' own.

use candor_protocol::Timestamp;

use crate::{
    Store, TenantId,
    db::{args, from_row, listing},
    error::Result,
    ids::random,
};

const COLUMNS: &str = "session_id, tenant, runner, token, url, erasing";

/// Leaves out a session that is being made, that a node is working on, or whose turn is passing between two.
const IS_UNUSED: &str = "(erasing OR NOT (
    EXISTS (SELECT 1 FROM reservations WHERE id = session_id)
    OR EXISTS (SELECT 1 FROM sessions JOIN heads USING (session)
               WHERE id = session_id AND (owner IS NOT NULL OR (turn_in_progress AND wake_at = 0)))))";

/// A session's place on a runner.
#[derive(Clone)]
pub struct Placement {
    pub session_id: String,
    pub tenant: TenantId,
    pub runner: String,
    /// For a runner that is this session's alone.
    pub token: String,
    /// Where such a runner is, while it is up.
    pub url: Option<String>,
    /// The session is gone, and its files must go too.
    pub erasing: bool,
}

from_row!(Placement { session_id, tenant, runner, token, url, erasing });

/// The sole right to start, stop or erase one placement. Taking it clears the URL, so others wait for the outcome.
pub struct PlacementLock {
    pub placement: Placement,
    holder: u64,
}

impl Store {
    /// False if the id has a placement already.
    pub async fn add_placement(&self, session_id: &str, tenant: &TenantId, runner: &str) -> Result<bool> {
        let sql = "INSERT INTO placements (session_id, tenant, runner, token, erasing, holder, locked_until)
                   VALUES ($1, $2, $3, $4, FALSE, 0, 0) ON CONFLICT DO NOTHING RETURNING 1";
        let token = hex::encode(random::<32>());
        Ok(!self.db.write::<()>(sql, &args![session_id, tenant, runner, token]).await?.is_empty())
    }

    pub async fn placement(&self, session_id: &str) -> Result<Option<Placement>> {
        self.db.optional(&format!("SELECT {COLUMNS} FROM placements WHERE session_id = $1"), &args![session_id]).await
    }

    /// Puts the stop of its runner off until `due_at`. `None` if it is locked, being erased or gone.
    pub async fn use_placement(&self, session_id: &str, due_at: Timestamp) -> Result<Option<Placement>> {
        let sql = format!(
            "UPDATE placements SET due_at = $2 WHERE session_id = $1 AND NOT erasing AND locked_until <= $3 RETURNING {COLUMNS}"
        );
        Ok(self.db.write(&sql, &args![session_id, due_at, Timestamp::now()]).await?.pop())
    }

    /// Has it erased, now or by whichever node finds it due.
    pub async fn doom_placement(&self, session_id: &str) -> Result<()> {
        let sql = "UPDATE placements SET erasing = TRUE, due_at = 0 WHERE session_id = $1";
        self.db.write::<()>(sql, &args![session_id]).await.map(drop)
    }

    /// Those that are to be stopped or erased, and that nobody works on. The longest overdue come first.
    pub async fn due_placements(&self, limit: usize) -> Result<Vec<Placement>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM placements WHERE due_at <= $1 AND locked_until <= $1 AND {IS_UNUSED} ORDER BY due_at LIMIT $2"
        );
        self.db.all(&sql, &args![Timestamp::now(), listing(limit)]).await
    }

    pub async fn pending_erasures(&self) -> Result<u64> {
        self.db.one("SELECT COUNT(*) FROM placements WHERE due_at IS NOT NULL AND erasing", &[]).await
    }

    /// Locks it to start its runner. `None` if another node has got there first.
    pub async fn lock_to_start(&self, seen: &Placement, until: Timestamp) -> Result<Option<PlacementLock>> {
        let url = seen.url.as_deref().unwrap_or_default();
        self.lock_placement(&seen.session_id, until, "NOT erasing AND COALESCE(url, '') = $5", url).await
    }

    /// Locks it for a stop or an erasure. `None` if it is not due any more, or another node has got there first.
    pub async fn lock_if_due(&self, seen: &Placement, until: Timestamp) -> Result<Option<PlacementLock>> {
        self.lock_placement(
            &seen.session_id,
            until,
            &format!("due_at <= $4 AND token = $5 AND {IS_UNUSED}"),
            &seen.token,
        )
        .await
    }

    async fn lock_placement(
        &self,
        id: &str,
        until: Timestamp,
        only_if: &str,
        seen: &str,
    ) -> Result<Option<PlacementLock>> {
        let sql = format!(
            "UPDATE placements SET holder = $2, locked_until = $3, url = NULL
             WHERE session_id = $1 AND locked_until <= $4 AND {only_if} RETURNING {COLUMNS}"
        );
        let holder = u64::from_le_bytes(random()) >> 1;
        let locked = self.db.write(&sql, &args![id, holder, until, Timestamp::now(), seen]).await?.pop();
        Ok(locked.map(|placement| PlacementLock { placement, holder }))
    }

    /// False if the lock has passed to another node.
    pub async fn extend_lock(&self, lock: &PlacementLock, until: Timestamp) -> Result<bool> {
        let sql = "UPDATE placements SET locked_until = $3 WHERE session_id = $1 AND holder = $2 RETURNING 1";
        Ok(!self.db.write::<()>(sql, &args![lock.placement.session_id, lock.holder, until]).await?.is_empty())
    }

    /// Records how the work came out. A placement that was doomed meanwhile stays due.
    pub async fn unlock_placement(
        &self,
        lock: &PlacementLock,
        url: Option<&str>,
        due_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "UPDATE placements SET holder = 0, locked_until = 0, url = $3,
                       due_at = CASE WHEN erasing = $5 THEN $4 ELSE due_at END
                   WHERE session_id = $1 AND holder = $2";
        let PlacementLock { placement, holder } = lock;
        self.db.write::<()>(sql, &args![placement.session_id, *holder, url, due_at, placement.erasing]).await.map(drop)
    }

    /// Deletes a placement whose files have been erased.
    pub async fn forget_placement(&self, lock: &PlacementLock) -> Result<()> {
        let sql = "DELETE FROM placements WHERE session_id = $1 AND holder = $2";
        self.db.write::<()>(sql, &args![lock.placement.session_id, lock.holder]).await.map(drop)
    }
}
