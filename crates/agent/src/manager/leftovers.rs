//! Removes what no session owns: half-made sessions, unfinished erasures and stray folders.
//!
//! Files without a session are removed only under a [`Reservation`] of their id, which is also what a request holds
//! while it makes them. So this never removes what a request on any node is about to own.

use std::{error::Error, io, time::Duration};

use candor_store::{KEEP_STRAYS, Reservation, Store, Strays};
use tokio::time::{Instant, sleep};

use super::SessionManager;

const TIDY_INTERVAL: Duration = Duration::from_secs(2);

/// A search for strays lists every session's folders. The pause after it is this many times as long, within these bounds.
const SEARCH_PAUSE_FACTOR: u32 = 1000;
const MIN_SEARCH_PAUSE: Duration = Duration::from_secs(10);
const MAX_SEARCH_PAUSE: Duration = Duration::from_secs(3600);
/// The first search waits this long, so that it never slows a start.
const FIRST_SEARCH: Duration = Duration::from_secs(1);

/// Staged uploads this old have lost their request.
const MAX_STAGING_AGE: Duration = Duration::from_secs(3600);

impl SessionManager {
    /// Removes the folders of the session `id`, here and on its runner, in the share that `store` waits in.
    pub(super) async fn remove_files(&self, store: &Store, id: &str) -> io::Result<()> {
        self.services.fleet.erase(store, id).await.map_err(io::Error::other)?;
        let room = self.pools.removals.acquire(store.share()).await;
        let _place = room.map_err(|busy| io::Error::new(io::ErrorKind::TimedOut, busy))?;
        self.services.host.erase(id).await
    }

    /// Removes all that was made under a reservation, and ends it. What fails here is left to a later round.
    pub(super) async fn discard(&self, store: &Store, reservation: Reservation) {
        // Without a lease, another node may have taken the reservation over.
        if !self.has_lease() {
            return;
        }
        let id = reservation.id().to_owned();
        if let Err(error) = self.remove_files(store, &id).await {
            tracing::warn!(session_id = id, %error, "files that no session owns cannot be removed");
        }
        // Only the reservation leads to what the bucket has. Once it is dropped, upkeep takes it up again.
        if self.remove_from_bucket(store, &id).await.is_err() {
            return;
        }
        if let Err(error) = store.cancel(reservation).await {
            tracing::warn!(session_id = id, %error, "a half-made session stays for now");
        }
    }

    pub(super) async fn keep_tidying(&self) {
        let mut was_failing = false;
        loop {
            // On a full disk this fails until something is deleted, and some file systems cannot do it at all.
            if let Err(error) = self.store().keep_spare_room().await {
                tracing::debug!(%error, "no spare room could be set aside");
            }
            sleep(TIDY_INTERVAL).await;
            let outcome = self.finish_what_was_left().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
                tracing::warn!(%error, "unfinished erasures and half-made sessions stay for now");
            }
            was_failing = outcome.is_err();
        }
    }

    async fn finish_what_was_left(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        let store = self.store();
        if self.settings().needs_one_volume() {
            store.check_same_volume().await?;
        }
        for reservation in store.adopt_reservations(self.services.node.id()).await? {
            // In a later state of the database it may have become a session. Its folders are then strays like any other.
            if store.keeps_strays().await? {
                store.cancel(reservation).await?;
            } else {
                self.discard(store, reservation).await;
            }
        }
        Ok(store.finish_erasures().await?)
    }

    pub(super) async fn keep_removing_strays(&self) {
        let (started, mut pause, mut last_complaint) = (Instant::now(), FIRST_SEARCH, None);
        loop {
            sleep(pause).await;
            let began = Instant::now();
            let complaint = self.remove_strays(started.elapsed()).await.err().map(|error| error.to_string());
            if let Some(cause) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                tracing::warn!(cause, "folders that no session owns stay for now");
            }
            last_complaint = complaint;
            pause = (began.elapsed() * SEARCH_PAUSE_FACTOR).clamp(MIN_SEARCH_PAUSE, MAX_SEARCH_PAUSE);
        }
    }

    async fn remove_strays(&self, uptime: Duration) -> Result<(), Box<dyn Error + Send + Sync>> {
        let store = self.store();
        if self.settings().needs_one_volume() {
            store.check_same_volume().await?;
        }
        // On a lone node, what is older than this process was left by a dead one. The margin is for a file's coarse clock.
        let age = if store.has_peers() { MAX_STAGING_AGE } else { MAX_STAGING_AGE.min(uptime + FIRST_SEARCH * 2) };
        for name in store.stale_staging(age).await? {
            self.remove_files(store, &name).await?;
        }
        let ids = match store.strays().await? {
            Strays::Kept(ids) if !ids.is_empty() => {
                let count = ids.len();
                return Err(format!(
                    "{count} may be another database's. To remove them, delete {KEEP_STRAYS} in data_dir"
                )
                .into());
            }
            Strays::Kept(ids) | Strays::Removable(ids) => ids,
        };
        for id in ids {
            if let Some(reservation) = store.reserve(self.services.node.id(), &id).await? {
                tracing::info!(session_id = id, "removing folders that no session owns");
                // Not every step back in time can be noticed, so a workspace is never erased at first sight.
                if let Err(error) = self.services.host.move_to_trash(&id).await {
                    store.cancel(reservation).await?;
                    return Err(error.into());
                }
                self.discard(store, reservation).await;
            }
        }
        Ok(self.services.host.empty_trash().await?)
    }
}
