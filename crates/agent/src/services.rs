//! What all of a node's sessions share.

use std::path::PathBuf;

use candor_models::Providers;
use candor_store::{SessionKey, Store, Vault};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    Settings,
    journal::{Committer, Feeds},
    node::Node,
};

pub struct Services {
    pub settings: Settings,
    pub store: Store,
    pub providers: Providers,
    /// Opens tenants' provider keys. Absent if the operator has set no secret.
    pub vault: Option<Vault>,
    pub node: Node,
    pub committer: Committer,
    pub feeds: Feeds,
    /// Sessions that were given up and need recovery. Each copy of a session is sent at most once.
    pub abandoned: mpsc::UnboundedSender<SessionKey>,
    /// Cancelled when the server begins to stop. No turn starts after that.
    pub draining: CancellationToken,
}

impl Services {
    /// Holds a session's blobs, task logs and snapshots.
    pub fn session_dir(&self, id: &str) -> PathBuf {
        self.settings.data_dir.join("sessions").join(id)
    }

    pub fn managed_workspace(&self, id: &str) -> PathBuf {
        self.settings.data_dir.join("workspaces").join(id)
    }
}
