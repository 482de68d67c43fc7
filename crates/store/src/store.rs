//! The handles that every other module adds its queries to.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    OpenError, StoreError, TenantId, Wakeups,
    db::{Db, Lane, SQLITE_FILE},
    nodes::Incumbent,
    reservations::HeldIds,
    spare,
    strays::Pairing,
};

/// The database and the data folder. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    pub(crate) db: Db,
    pub(crate) data_dir: Arc<PathBuf>,
    pub(crate) incumbent: Incumbent,
    pub(crate) allows_peers: bool,
    pub(crate) held_ids: HeldIds,
    pub(crate) pairing: Pairing,
    pub(crate) wakeups: Wakeups,
}

/// The store as one tenant sees it. Other tenants' rows do not exist here, nor closed sessions but to erase them.
#[derive(Clone)]
pub struct Scope {
    pub(crate) db: Db,
    /// The whole store, in this tenant's share.
    pub(crate) store: Store,
    pub(crate) tenant: TenantId,
}

impl Store {
    /// Opens PostgreSQL at `database_url`, or else SQLite in `data_dir`, and brings the schema up to date. It keeps no
    /// lock, so a command line can work beside a server.
    pub async fn open(data_dir: &Path, database_url: Option<&str>) -> Result<Self, OpenError> {
        let data_dir = create_private_dir(data_dir)
            .and_then(|()| std::path::absolute(data_dir))
            .map_err(|cause| OpenError::DataDir { path: data_dir.into(), cause })?;
        let db = match Db::open(&data_dir, database_url).await {
            // Opening SQLite takes a little room, and a full disk cannot be freed without opening it.
            Err(OpenError::Database { .. }) if database_url.is_none() && spare::give_up_if_full(&data_dir) => {
                Db::open(&data_dir, None).await?
            }
            opened => opened?,
        };
        let (incumbent, held_ids, pairing, wakeups) = Default::default();
        Ok(Self { db, data_dir: data_dir.into(), incumbent, allows_peers: false, held_ids, pairing, wakeups })
    }

    /// As [`Self::open`], but it makes no SQLite file.
    pub async fn open_existing(data_dir: &Path, database_url: Option<&str>) -> Result<Self, OpenError> {
        let file = data_dir.join(SQLITE_FILE);
        if database_url.is_none() && matches!(file.try_exists(), Ok(false)) {
            return Err(OpenError::Missing(file));
        }
        Self::open(data_dir, database_url).await
    }

    /// Names the database for a person. It holds no password.
    pub fn place(&self) -> &str {
        &self.db.place
    }

    /// Whether other nodes can use this database too: true of PostgreSQL.
    pub fn is_shared(&self) -> bool {
        self.db.is_shared()
    }

    /// The queries that may be made on behalf of `tenant`.
    pub fn tenant(&self, tenant: TenantId) -> Scope {
        let store = self.on_behalf_of(&tenant);
        Scope { db: store.db.clone(), store, tenant }
    }

    /// The whole store, whose calls wait in the share of `tenant` and not in the server's own.
    pub fn on_behalf_of(&self, tenant: &TenantId) -> Self {
        Self { db: self.db.in_share(tenant.as_str()), ..self.clone() }
    }

    /// The name of the share that this handle's calls wait in: a tenant's, or the server's own.
    pub fn share(&self) -> &str {
        self.db.share()
    }

    pub(crate) fn in_lane(&self, lane: Lane) -> Self {
        Self { db: self.db.in_lane(lane), ..self.clone() }
    }

    /// Whether the database answers. It waits behind no tenant.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.session_count().await.map(drop)
    }

    /// Waits for calls in flight, then closes the connections of every clone.
    pub async fn close(&self) {
        self.db.close().await;
    }
}

impl Scope {
    /// The tenant that every query here is limited to.
    pub fn id(&self) -> &TenantId {
        &self.tenant
    }
}

pub(crate) fn create_private_dir(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Runs file work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
