//! Bounds the work of copying, cloning and removing whole sessions.

use std::time::Duration;

use candor_share::{Limits, Pool};

/// A fork that cannot begin soon is refused before a client or a proxy would give up on it.
const FORKS: Limits = Limits { total: 16, share: 2, deadline: Duration::from_secs(20) };
const CLONES: Limits = Limits { total: 32, share: 4, deadline: Duration::from_secs(60) };
const REMOVALS: Limits = Limits { total: 32, share: 4, deadline: Duration::from_secs(300) };

pub struct FolderPools {
    pub forks: Pool,
    pub clones: Pool,
    pub removals: Pool,
}

impl Default for FolderPools {
    fn default() -> Self {
        Self {
            forks: Pool::new("fork copiers", FORKS),
            clones: Pool::new("git clones", CLONES),
            removals: Pool::new("folder removers", REMOVALS),
        }
    }
}
