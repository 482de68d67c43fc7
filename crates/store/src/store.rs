//! The handles that every other module adds its queries to.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    OpenError, StoreError, TenantId,
    db::{Db, SQLITE_FILE, args},
    nodes::Incumbent,
};

/// The database and the data folder. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    pub(crate) db: Arc<Db>,
    pub(crate) data_dir: Arc<PathBuf>,
    pub(crate) incumbent: Incumbent,
}

/// The store as one tenant sees it. Other tenants' rows do not exist here, nor closed sessions but to erase them.
#[derive(Clone)]
pub struct Scope {
    pub(crate) db: Arc<Db>,
    pub(crate) tenant: TenantId,
}

impl Store {
    /// Opens PostgreSQL at `database_url`, or else SQLite in `data_dir`, and brings the schema up to date. It keeps no
    /// lock, so a command line can work beside a server.
    pub async fn open(data_dir: &Path, database_url: Option<&str>) -> Result<Self, OpenError> {
        let data_dir = create_private_dir(data_dir)
            .and_then(|()| std::path::absolute(data_dir))
            .map_err(|cause| OpenError::DataDir { path: data_dir.into(), cause })?;
        let db = Db::open(&data_dir, database_url).await?;
        Ok(Self { db: db.into(), data_dir: data_dir.into(), incumbent: Incumbent::default() })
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
        Scope { db: self.db.clone(), tenant }
    }

    /// Whether the database answers.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.session_count().await.map(drop)
    }

    /// How many sessions are stored, for all tenants. It reads one row.
    pub async fn session_count(&self) -> Result<u64, StoreError> {
        self.db.one("SELECT value FROM counters WHERE name = $1", &args!["sessions"]).await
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
