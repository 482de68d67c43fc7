//! This server's place among the nodes: its fencing token, and how long its lease is good for.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use candor_store::{JoinError, Membership, NodeId, Store};
use tokio::sync::watch;

use crate::lock;

pub struct Node {
    membership: Mutex<Membership>,
    lease: Duration,
    /// Absent on SQLite, where a lock on the data folder makes the lease last as long as the process.
    deadline: Option<watch::Sender<Instant>>,
}

impl Node {
    pub async fn join(store: &Store, lease: Duration) -> Result<Self, JoinError> {
        let asked = Instant::now();
        let membership = Mutex::new(store.join(lease).await?);
        let node = Self { membership, lease, deadline: store.is_shared().then(|| watch::Sender::new(asked)) };
        node.extend(asked);
        Ok(node)
    }

    /// Takes a new identity after the lease was lost. Whatever the old one held is recovered as after a crash.
    pub async fn rejoin(&self, store: &Store) -> Result<(), JoinError> {
        let asked = Instant::now();
        let membership = store.join(self.lease).await?;
        *lock(&self.membership) = membership;
        self.extend(asked);
        Ok(())
    }

    pub fn id(&self) -> NodeId {
        lock(&self.membership).id()
    }

    /// Counts from before the database was asked, and keeps a margin, so that this node stops before another can take over.
    pub fn extend(&self, asked: Instant) {
        if let Some(deadline) = &self.deadline {
            deadline.send_replace(asked + self.lease.mul_f64(0.9));
        }
    }

    /// Tells every supervisor to stop now, and holds requests back until the node has rejoined.
    pub fn expire(&self) {
        if let Some(deadline) = &self.deadline {
            deadline.send_replace(Instant::now());
        }
    }

    pub fn deadline(&self) -> Option<watch::Receiver<Instant>> {
        self.deadline.as_ref().map(watch::Sender::subscribe)
    }

    pub fn time_left(&self) -> Duration {
        self.deadline
            .as_ref()
            .map_or(Duration::MAX, |deadline| deadline.borrow().saturating_duration_since(Instant::now()))
    }

    pub fn has_lease(&self) -> bool {
        !self.time_left().is_zero()
    }
}
