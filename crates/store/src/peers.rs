//! Several short-lived processes on one SQLite data folder, such as two `candor run` in two terminals.
//!
//! Each peer shares the lock on the data folder, which keeps a server out, and has a row in `nodes` as on PostgreSQL. A
//! lock on a file of its own stands in for its lease: the system takes that back when the process dies.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
};

use candor_protocol::Timestamp;

use crate::{JoinError, NodeId, Store, db::args, error::Result, store::create_private_dir};

/// The folder of `data_dir` that has the peers' files.
const PEER_LOCKS: &str = "peers";

impl Store {
    /// On SQLite, lets this process join beside others that were opened so.
    pub fn with_peers(self) -> Self {
        Self { allows_peers: !self.is_shared(), ..self }
    }

    /// Whether another process may run sessions of this database at the same time.
    pub fn has_peers(&self) -> bool {
        self.allows_peers || self.is_shared()
    }

    /// Gives the locks that keep `node` alive.
    pub(crate) async fn join_peers(&self, node: NodeId) -> Result<Vec<File>, JoinError> {
        let folder = self.lock_data_dir(File::try_lock_shared).await?;
        let error = match self.enlist(node).await {
            Ok(own) => return Ok(vec![folder, own]),
            Err(error) => error,
        };
        // A process that has the folder alone needs no write, and it may be the one that is to free a full disk.
        let _ = fs::remove_file(self.peer_file(node));
        drop(folder);
        self.lock_data_dir(File::try_lock).await.map(|alone| vec![alone]).or(Err(error))
    }

    /// The lock comes before the row, so a row whose file is not locked is always a dead peer's.
    async fn enlist(&self, node: NodeId) -> Result<File, JoinError> {
        let own = self.lock_own_file(node).map_err(|cause| JoinError::DataDir { path: self.peer_file(node), cause })?;
        let sql = "INSERT INTO nodes (node, joined_at, expires_at) VALUES ($1, $2, 0)";
        self.db.write::<()>(sql, &args![node, Timestamp::now()]).await.map_err(JoinError::Store)?;
        Ok(own)
    }

    fn lock_own_file(&self, node: NodeId) -> io::Result<File> {
        create_private_dir(&self.data_dir.join(PEER_LOCKS))?;
        let file = File::create(self.peer_file(node))?;
        file.try_lock()?;
        Ok(file)
    }

    /// A peer whose file cannot be examined counts as alive, so that its turn is never taken from it.
    pub(crate) fn is_peer_alive(&self, node: NodeId) -> bool {
        match File::open(self.peer_file(node)) {
            Ok(file) => file.try_lock_shared().is_err(),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    /// On SQLite, the peers that died without leaving. It costs one read.
    pub async fn dead_peers(&self) -> Result<Vec<NodeId>> {
        let peers = self.db.all::<NodeId>("SELECT node FROM nodes", &[]).await?;
        Ok(peers.into_iter().filter(|&node| !self.is_peer_alive(node)).collect())
    }

    /// Removes the rows of peers that died, which makes orphans of their sessions.
    pub(crate) async fn bury_dead_peers(&self) -> Result<()> {
        for node in self.dead_peers().await? {
            self.remove_peer(node).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove_peer(&self, node: NodeId) -> Result<()> {
        let _ = fs::remove_file(self.peer_file(node));
        let values = args![node];
        self.with_room(|| self.db.write::<()>("DELETE FROM nodes WHERE node = $1", &values)).await.map(drop)
    }

    fn peer_file(&self, node: NodeId) -> PathBuf {
        self.data_dir.join(PEER_LOCKS).join(node.0.to_string())
    }
}
