//! Which nodes are alive, and what becomes of a dead node's sessions.
//!
//! A node has one lease, which covers every session that it owns. On PostgreSQL the lease is a row with an expiry. On
//! SQLite it is a lock on the data folder, which the system takes back when the process dies. `peers.rs` has the
//! case of several processes on SQLite.

use std::{
    fs::{File, OpenOptions, TryLockError},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{
    JoinError, NodeId, SessionKey, SessionRow, Store,
    db::{NOW, args, listing},
    error::Result,
    ids::random,
    sessions,
};

const LOCK_FILE: &str = "candor.lock";

/// How long to wait for the lock on the data folder: enough for a server that was just killed to be gone.
const DATA_DIR_PATIENCE: Duration = Duration::from_secs(3);

/// A renewal gives up after a third of the lease, to leave time for another, but never sooner than this.
const MIN_RENEW_TIMEOUT: Duration = Duration::from_millis(500);

/// How long joining or leaving may take.
const MEMBERSHIP_TIMEOUT: Duration = Duration::from_secs(10);

/// The node that holds the lock on a SQLite data folder, or 0.
#[derive(Debug, Clone, Default)]
pub(crate) struct Incumbent(Arc<AtomicI64>);

impl Incumbent {
    fn retire(&self, node: NodeId) {
        let _ = self.0.compare_exchange(node.0, 0, SeqCst, SeqCst);
    }
}

/// This process's standing as a node. On SQLite, dropping it is the node's death, and lets another server in.
#[derive(Debug)]
pub struct Membership {
    id: NodeId,
    incumbent: Incumbent,
    _locks: Vec<File>,
}

impl Membership {
    /// The token to append with.
    pub fn id(&self) -> NodeId {
        self.id
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.incumbent.retire(self.id);
    }
}

impl Store {
    /// Becomes a new node. A lone one on SQLite writes nothing to the database, and every earlier node is dead at once.
    pub async fn join(&self, lease: Duration) -> Result<Membership, JoinError> {
        // 52 random bits: never 0, and exact as a JSON number.
        let id = NodeId((u64::from_le_bytes(random()) >> 12) as i64 + 1);
        let mut locks = Vec::new();
        if self.is_shared() {
            self.db.limit_stalls(lease / 2);
            self.mark_volume(id).await?;
            let sql = format!(
                "INSERT INTO nodes (node, joined_at, expires_at, makes_reservations)
                 VALUES ($1, {NOW}, {NOW} + $2, TRUE) ON CONFLICT DO NOTHING"
            );
            if let Err(error) = self.db.beat::<()>(&sql, &args![id, millis(lease)], MEMBERSHIP_TIMEOUT).await {
                self.unmark_volume(id).await;
                return Err(JoinError::Store(error));
            }
        } else {
            locks = match self.allows_peers {
                true => self.join_peers(id).await?,
                false => vec![self.lock_data_dir(File::try_lock).await?],
            };
            self.incumbent.0.store(id.0, SeqCst);
        }
        Ok(Membership { id, incumbent: self.incumbent.clone(), _locks: locks })
    }

    pub(crate) async fn lock_data_dir(
        &self,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<File, JoinError> {
        let path = self.data_dir.join(LOCK_FILE);
        let unusable = |cause| JoinError::DataDir { path: path.clone(), cause };
        let file = OpenOptions::new().create(true).read(true).append(true).open(&path).map_err(unusable)?;
        let began = Instant::now();
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
                Err(TryLockError::WouldBlock) if began.elapsed() < DATA_DIR_PATIENCE => {
                    sleep(Duration::from_millis(20)).await;
                }
                Err(TryLockError::WouldBlock) => return Err(JoinError::InUse(self.data_dir.to_path_buf())),
            }
        }
    }

    /// On SQLite, whether it is this process. On PostgreSQL only a statement can tell.
    pub(crate) fn may_be_alive(&self, node: NodeId) -> bool {
        self.is_shared() || self.incumbent.0.load(SeqCst) == node.0
    }

    /// Extends the lease to `lease` from now. False means that it had ended: this node can never come back, and the
    /// process must join again.
    pub async fn renew(&self, node: NodeId, lease: Duration) -> Result<bool> {
        if !self.is_shared() {
            return Ok(self.may_be_alive(node));
        }
        let sql =
            format!("UPDATE nodes SET expires_at = {NOW} + $2 WHERE node = $1 AND expires_at > {NOW} RETURNING 1");
        let limit = MIN_RENEW_TIMEOUT.max(lease / 3);
        Ok(!self.db.beat::<()>(&sql, &args![node, millis(lease)], limit).await?.is_empty())
    }

    /// Whether a node's lease still holds.
    pub async fn is_alive(&self, node: NodeId) -> Result<bool> {
        if !self.is_shared() {
            return Ok(self.may_be_alive(node) || (self.allows_peers && self.is_peer_alive(node)));
        }
        self.db
            .one(&format!("SELECT EXISTS (SELECT 1 FROM nodes WHERE node = $1 AND expires_at > {NOW})"), &args![node])
            .await
    }

    /// Ends the lease now. Sessions that the node still owns become orphans.
    pub async fn leave(&self, node: NodeId) -> Result<()> {
        self.incumbent.retire(node);
        if self.is_shared() {
            self.db.beat::<()>("DELETE FROM nodes WHERE node = $1", &args![node], MEMBERSHIP_TIMEOUT).await?;
            self.unmark_volume(node).await;
        } else if self.allows_peers {
            self.remove_peer(node).await?;
        }
        Ok(())
    }

    /// Gives up a session, if `node` owns it.
    pub async fn release(&self, node: NodeId, session: SessionKey) -> Result<()> {
        let sql = "UPDATE heads SET owner = NULL WHERE session = $1 AND owner = $2";
        self.db.write::<()>(sql, &args![session, node]).await.map(drop)
    }

    /// Takes up to `limit` sessions, closed ones too, whose owner is dead. Each goes to one node, and none to a dead
    /// one. After an error, [`Store::owned_by`] tells whether some were taken all the same.
    pub async fn adopt_orphans(&self, node: NodeId, limit: usize) -> Result<Vec<SessionRow>> {
        if !self.may_be_alive(node) {
            return Ok(Vec::new());
        }
        let mut guard = "LIMIT $2";
        if self.is_shared() {
            self.bury_expired_nodes().await?;
            // A frozen node's locks are passed over, and are gone by the time that its lease is.
            guard = "AND EXISTS (SELECT 1 FROM nodes WHERE node = $1) LIMIT $2 FOR UPDATE SKIP LOCKED";
        } else {
            self.bury_dead_peers().await?;
        }
        let sql = format!(
            "WITH orphans AS MATERIALIZED (
                SELECT session FROM heads
                WHERE owner > 0 AND owner <> $1 AND NOT EXISTS (SELECT 1 FROM nodes WHERE node = owner) {guard})
             UPDATE heads SET owner = $1 WHERE session IN (SELECT session FROM orphans) RETURNING session"
        );
        self.db
            .transact(move |mut tx| async move {
                let adopted: Vec<SessionKey> = tx.all(&sql, &args![node, listing(limit)]).await?;
                let keys: Vec<_> = adopted.iter().map(|key| args![*key]).collect();
                let rows = tx.over(&sessions::select("session IN (SELECT column1 FROM {rows})"), &keys).await?;
                tx.commit().await.map(|()| rows)
            })
            .await
    }

    /// A node is dead once its row is gone. The row's lock settles a race with a last-moment renewal, which a mere
    /// look at the expiry would not.
    async fn bury_expired_nodes(&self) -> Result<()> {
        let sql = format!(
            "DELETE FROM nodes WHERE node IN (SELECT node FROM nodes WHERE expires_at <= {NOW} FOR UPDATE SKIP LOCKED)
             RETURNING node"
        );
        for node in self.db.write(&sql, &[]).await? {
            self.unmark_volume(node).await;
        }
        Ok(())
    }

    /// Up to `limit` of the sessions that `node` owns, closed ones too.
    pub async fn owned_by(&self, node: NodeId, limit: usize) -> Result<Vec<SessionRow>> {
        self.db.all(&sessions::select("owner = $1 LIMIT $2"), &args![node, listing(limit)]).await
    }
}

/// Capped at 49 days, so that adding it to the clock cannot overflow.
fn millis(lease: Duration) -> u64 {
    lease.as_millis().min(u32::MAX.into()) as u64
}
