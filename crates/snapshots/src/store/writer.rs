//! Adds snapshots to a store.

use std::fs::File;
use std::time::SystemTime;

use super::pack::{NewPack, remove};
use super::roots::{self, Rank, Root};
use super::{Blob, Hash, Store, expiry, hash, sync};
use crate::{SnapshotError, SnapshotSettings};

/// What a [`Writer`] does with the bytes that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writing {
    /// Stores those that the store lacks.
    WhatIsNew,
    /// Stores them all, because the store's copies may be damaged.
    Everything,
    /// Touches no file. Contents are only hashed, and listings stay in memory.
    Nothing,
}

pub(crate) struct Writer<'a> {
    pub store: &'a mut Store,
    settings: &'a SnapshotSettings,
    writing: Writing,
    pack: Option<NewPack>,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a mut Store, settings: &'a SnapshotSettings, writing: Writing) -> Self {
        Self { store, settings, writing, pack: None }
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<Blob, SnapshotError> {
        let blob = Blob::of(bytes);
        let is_wanted = match self.writing {
            _ if self.pack.as_ref().is_some_and(|pack| pack.has(&blob.hash)) => false,
            Writing::WhatIsNew => !self.store.holds(&blob.hash)?,
            Writing::Everything => true,
            Writing::Nothing => false,
        };
        if is_wanted {
            let pack = match &mut self.pack {
                Some(pack) => pack,
                none => none.insert(NewPack::begin(&self.store.dir).map_err(SnapshotError::store)?),
            };
            pack.add(blob.hash, bytes).map_err(SnapshotError::store)?;
            if pack.length() > self.settings.max_store_bytes {
                return Err(SnapshotError::StoreFull(self.settings.max_store_bytes));
            }
        }
        Ok(blob)
    }

    pub(super) fn add_page(&mut self, page: Vec<u8>) -> Result<Hash, SnapshotError> {
        if self.writing != Writing::Nothing {
            return Ok(self.add(&page)?.hash);
        }
        let hash = hash(&page);
        self.store.unwritten.insert(hash, page);
        Ok(hash)
    }

    /// Makes snapshots of these listings, durably. Older ones expire if the store is full.
    pub fn commit(self, hashes: &[Hash], rank: Rank) -> Result<(), SnapshotError> {
        let Self { store, settings, pack, .. } = self;
        let pack = pack.map(NewPack::finish).transpose()?;
        let has_grown = pack.is_some();
        store.packs.extend(pack);
        let has_first = store.dir.join(roots::HAS_FIRST);
        let rank = if rank == Rank::Turn && !has_first.exists() { Rank::First } else { rank };
        let mut added = Vec::new();
        for &hash in hashes {
            let root = Root { hash, rank, used: SystemTime::now() };
            added.extend(root.write(&store.dir).map_err(SnapshotError::store)?.then_some(root));
        }
        if has_grown || !added.is_empty() {
            sync(&store.dir).and_then(|()| sync(&store.dir.join(roots::FOLDER))).map_err(SnapshotError::store)?;
        }
        // This look comes after the roots are written. `expiry::retire` says why that makes a lock needless.
        if !store.packs.iter().all(|pack| pack.path.exists()) {
            return Err(SnapshotError::Contended);
        }
        if has_grown && let Err(error) = expiry::make_room(store, hashes, settings) {
            added.iter().try_for_each(|root| remove(&root.path(&store.dir))).map_err(SnapshotError::store)?;
            if matches!(error, SnapshotError::StoreFull(_)) {
                expiry::take_back_newest(store)?;
            }
            return Err(error);
        }
        if rank == Rank::First {
            File::create(has_first).map_err(SnapshotError::store)?;
        }
        Ok(())
    }
}
