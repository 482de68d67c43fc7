//! The locks, on this node, on one session's snapshots. Waiting here costs no thread and no room in a pool.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::timeout;

use crate::lock;

/// Work that was told to stop does so at its next file. This is for a disk that hangs.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Shared by every handle on one session's workspace.
pub(crate) struct Locks {
    /// For whatever writes to the store or to the workspace.
    pub writing: Arc<tokio::sync::Mutex<()>>,
    /// For diffs, so that a flood of them neither fills its tenant's share nor stands ahead of the session's turn.
    pub reading: Arc<tokio::sync::Mutex<()>>,
    is_erased: AtomicBool,
    session_id: String,
    all: AllLocks,
}

/// Has an entry only while a session has a handle.
#[derive(Default, Clone)]
pub(crate) struct AllLocks(Arc<Mutex<HashMap<String, Weak<Locks>>>>);

impl AllLocks {
    pub fn of(&self, session_id: &str) -> Arc<Locks> {
        let mut all = lock(&self.0);
        all.get(session_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (writing, reading, is_erased) = Default::default();
            let locks = Locks { writing, reading, is_erased, session_id: session_id.to_owned(), all: self.clone() };
            let locks = Arc::new(locks);
            all.insert(session_id.to_owned(), Arc::downgrade(&locks));
            locks
        })
    }
}

impl Locks {
    pub fn is_erased(&self) -> bool {
        self.is_erased.load(Relaxed)
    }

    /// Stops what is under way and all that follows, so that nothing is written behind an erasure.
    pub async fn close(&self) {
        self.is_erased.store(true, Relaxed);
        let _ = timeout(STOP_PATIENCE, self.writing.lock()).await;
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        let mut all = lock(&self.all.0);
        // A new handle may have taken the entry already.
        if all.get(&self.session_id).is_some_and(|locks| locks.strong_count() == 0) {
            all.remove(&self.session_id);
        }
    }
}
