//! Removes from the bucket what no session owns: an erased session's images, and what a crash or an outage left.

use std::time::Duration;

use candor_blobs::{BlobError, Bucket};
use candor_store::{SessionRow, Store};
use tokio::time::{Instant, sleep};

use super::SessionManager;
use crate::{Refusal, RefusalKind};

/// The first search waits this long, so that it never slows a start.
const FIRST_SEARCH: Duration = Duration::from_secs(1);
/// Listings cost money, so the search for leftovers is rare.
const SEARCH_PAUSE: Duration = Duration::from_secs(600);
/// No request is still under way this long after it stored an image, or after its session was erased.
const LEFTOVER_AGE: Duration = Duration::from_secs(3600);
/// S3 gives times to the second, by a clock of its own.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);

impl SessionManager {
    /// Removes what the bucket has of the session `id`, in the share that `store` waits in.
    pub(super) async fn remove_from_bucket(&self, store: &Store, id: &str) -> Result<(), BlobError> {
        let Some(bucket) = &self.settings().bucket else { return Ok(()) };
        bucket.on_behalf_of(store.share()).erase_session(id).await
    }

    /// The same for a closed session, with the refusal that its client gets. Recovery tries again until it succeeds.
    pub(super) async fn erase_from_bucket(&self, store: &Store, row: &SessionRow) -> Result<(), Refusal> {
        self.remove_from_bucket(store, &row.id).await.map_err(|error| {
            self.queue_recovery(row.key, row.tenant.clone());
            let detail = format!(
                "Session {} is closed, but its images cannot be removed yet: {error}. The server keeps trying. Delete \
                 it again to learn when they are gone.",
                row.id
            );
            Refusal::new(RefusalKind::Unavailable, "erasure_incomplete", detail)
        })
    }

    pub(super) async fn keep_tidying_bucket(&self) {
        let Some(bucket) = &self.settings().bucket else { return };
        let started = Instant::now();
        sleep(FIRST_SEARCH).await;
        loop {
            if let Err(error) = self.remove_leftovers(bucket, started).await {
                tracing::warn!(%error, "leftovers in the bucket stay for now");
            }
            sleep(SEARCH_PAUSE).await;
        }
    }

    async fn remove_leftovers(&self, bucket: &Bucket, started: Instant) -> Result<(), BlobError> {
        // On a lone node, what is older than this process was left by a dead one.
        let age = || match self.store().has_peers() {
            true => LEFTOVER_AGE,
            false => LEFTOVER_AGE.min(started.elapsed() + CLOCK_MARGIN),
        };
        bucket.remove_staged(age()).await?;
        bucket.review_erased(age(), |id| async move { self.remove_late_images(bucket, &id).await }).await
    }

    /// False if it must be tried again. A chat's id can come back, and its images are then left alone.
    async fn remove_late_images(&self, bucket: &Bucket, id: &str) -> bool {
        let reservation = match self.store().reserve(self.services.node.id(), id).await {
            Ok(Some(reservation)) => reservation,
            Ok(None) => return true,
            Err(error) => {
                tracing::warn!(session_id = id, %error, "an erased session's late images stay for now");
                return false;
            }
        };
        let is_removed = bucket.erase_session(id).await.is_ok();
        // One that cannot be cancelled now is taken up by upkeep.
        let _ = self.store().cancel(reservation).await;
        is_removed
    }
}
