//! The blobs of one session, or of one prompt that has yet to be taken.

use std::path::Path;

use candor_share::blocking;
use candor_store::Blobs;

use crate::{BlobError, Bucket, bucket::a_few_at_a_time};

pub(crate) const SESSIONS: &str = "sessions";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const STAGED: &str = "staged/";

/// With a bucket, new blobs go there, and those that the folder already has are still read from it.
pub struct SessionBlobs {
    disk: Blobs,
    /// The bucket, and the folder in it.
    remote: Option<(Bucket, String)>,
}

/// Where the bucket has the blobs of this session.
pub(crate) fn folder_of(session_id: &str) -> String {
    format!("{SESSIONS}/{session_id}/{BLOBS}/")
}

impl SessionBlobs {
    /// The blobs of the session whose folder is `session_dir`. This does no I/O.
    pub fn new(session_dir: &Path, bucket: Option<Bucket>, session_id: &str) -> Self {
        Self { disk: Blobs::new(session_dir.join(BLOBS)), remote: bucket.map(|bucket| (bucket, folder_of(session_id))) }
    }

    /// Blobs that wait for a session. [`Bucket::remove_staged`] finds those that nobody discards.
    pub fn staged(dir: &Path, bucket: Option<Bucket>, name: &str) -> Self {
        Self { disk: Blobs::new(dir.join(BLOBS)), remote: bucket.map(|bucket| (bucket, format!("{STAGED}{name}/"))) }
    }

    /// Stores `bytes` and returns their id. They are durable by then, so a record may name them.
    pub async fn put(&self, bytes: Vec<u8>) -> Result<String, BlobError> {
        let Some((bucket, folder)) = &self.remote else { return Ok(self.disk.put(bytes).await?) };
        let (id, bytes) = blocking(move || (Blobs::id_of(&bytes), bytes)).await;
        bucket.put(&format!("{folder}{id}"), bytes.into()).await.map(|()| id)
    }

    /// The blob with this id, or [`BlobError::Missing`]. The id may come straight from a client.
    pub async fn get(&self, id: &str) -> Result<Vec<u8>, BlobError> {
        match (self.disk.get(id).await?, &self.remote) {
            (Some(bytes), _) => Ok(bytes),
            (None, Some((bucket, folder))) if Blobs::is_id(id) => bucket.get(folder, id).await,
            (None, _) => Err(BlobError::Missing),
        }
    }

    /// Gives `other` every blob, durably. Erasing either leaves the other's whole.
    pub async fn copy_to(&self, other: &Self) -> Result<(), BlobError> {
        let (Some((bucket, from)), Some((_, to))) = (&self.remote, &other.remote) else {
            return Ok(self.disk.copy_to(&other.disk).await?);
        };
        bucket.upload(&self.disk, to).await?;
        let copy = |id: String| async move { bucket.copy(&format!("{from}{id}"), &format!("{to}{id}")).await };
        bucket.for_each(from, |object| copy(object.name)).await
    }

    /// Gives `other` these staged blobs, durably. It fails if one of them is missing.
    pub async fn give(&self, ids: Vec<String>, other: &Self) -> Result<(), BlobError> {
        let on_disk = self.disk.ids().await?;
        if ids.iter().all(|id| on_disk.contains(id)) {
            return self.copy_to(other).await;
        }
        let (Some((bucket, from)), Some((_, to))) = (&self.remote, &other.remote) else {
            return Err(BlobError::Missing);
        };
        let copy = |id: String| async move { bucket.copy(&format!("{from}{id}"), &format!("{to}{id}")).await };
        a_few_at_a_time(ids, copy).await
    }

    /// Removes what the bucket has of these. Their folder on disk is the caller's to remove.
    pub async fn discard(&self) -> Result<(), BlobError> {
        let Some((bucket, folder)) = &self.remote else { return Ok(()) };
        bucket.clear(folder).await
    }
}
