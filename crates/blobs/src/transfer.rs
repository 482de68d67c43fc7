//! What an operator's commands do with the bucket: copy all blobs to or from a data folder, and try it out.

use std::{
    io::ErrorKind,
    path::Path,
    sync::{Mutex, PoisonError},
};

use candor_share::lock;
use candor_store::Blobs;

use crate::{
    BlobError, Bucket,
    bucket::a_few_at_a_time,
    session::{BLOBS, SESSIONS, STAGED, folder_of},
};

/// How many damaged objects a download names.
const MAX_DAMAGED: usize = 1000;

impl Bucket {
    /// Copies the blobs of every session in `data_dir` to the bucket, and returns how many there were.
    pub async fn upload_all(&self, data_dir: &Path) -> Result<usize, BlobError> {
        let mut sessions = match tokio::fs::read_dir(data_dir.join(SESSIONS)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            sessions => sessions?,
        };
        let mut count = 0;
        while let Some(session) = sessions.next_entry().await? {
            if let Some(id) = session.file_name().to_str().filter(|name| is_session_id(name)) {
                count += self.upload(&Blobs::new(session.path().join(BLOBS)), &folder_of(id)).await?;
            }
        }
        Ok(count)
    }

    /// Copies every session's blobs into `data_dir`. Returns the keys of the first that are damaged, and so left out.
    pub async fn download_all(&self, data_dir: &Path) -> Result<Vec<String>, BlobError> {
        let damaged = Mutex::new(Vec::new());
        let download = async |name: String| {
            let Some((session, id)) = name.split_once(&format!("/{BLOBS}/")) else { return Ok(()) };
            if !is_session_id(session) || !Blobs::is_id(id) {
                return Ok(());
            }
            match self.get(&folder_of(session), id).await {
                // Its session was erased since the listing.
                Err(BlobError::Missing) => {}
                Err(BlobError::Damaged) => {
                    let mut damaged = lock(&damaged);
                    damaged.push(format!("{self}{SESSIONS}/{name}"));
                    damaged.truncate(MAX_DAMAGED);
                }
                bytes => drop(Blobs::new(data_dir.join(SESSIONS).join(session).join(BLOBS)).put(bytes?).await?),
            }
            Ok(())
        };
        self.for_each(&format!("{SESSIONS}/"), |object| download(object.name)).await?;
        Ok(damaged.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Makes every kind of request that a server does, on objects of its own, and removes them.
    pub async fn probe(&self) -> Result<(), BlobError> {
        let (folder, bytes) = (format!("{STAGED}probe-{}/", uuid::Uuid::new_v4()), &b"probe"[..]);
        let (original, id) = (format!("{folder}original"), Blobs::id_of(bytes));
        self.put(&original, bytes.into()).await?;
        let read = async {
            self.copy(&original, &format!("{folder}{id}")).await?;
            self.get(&folder, &id).await?;
            // An erasure removes only what a listing shows.
            if self.is_empty(&folder).await? { Err(BlobError::Missing) } else { Ok(()) }
        };
        read.await.and(self.clear(&folder).await)
    }

    /// Copies the blobs on disk to `folder`, and returns how many there were.
    pub(crate) async fn upload(&self, disk: &Blobs, folder: &str) -> Result<usize, BlobError> {
        let ids = disk.ids().await?;
        let count = ids.len();
        let upload = |id: String| async move {
            let Some(bytes) = disk.get(&id).await? else { return Ok(()) };
            self.put(&format!("{folder}{id}"), bytes.into()).await
        };
        a_few_at_a_time(ids, upload).await.map(|()| count)
    }
}

/// Only such a name may become part of a path.
fn is_session_id(name: &str) -> bool {
    name.len() == uuid::fmt::Hyphenated::LENGTH && uuid::Uuid::try_parse(name).is_ok()
}
