//! Keeps a store within its limits: expires old snapshots when it is full, and merges small packs.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};

use super::pack::{NewPack, Pack, RETIRED, fresh_name, remove};
use super::roots::{self, Rank, Root};
use super::{Hash, Store, format1, sync};
use crate::manifest::Entry;
use crate::{SnapshotError, SnapshotSettings};

/// Every operation opens every pack, so small ones are merged once there are this many.
const MAX_SMALL_PACKS: usize = 24;
const SMALL_PACK_BYTES: u64 = 32 << 20;
/// The memory of an expiry grows with the objects, so they are limited too: to this many for each of `max_files`.
const OBJECTS_PER_FILE: u64 = 8;
const MIN_OBJECTS: u64 = 100_000;

#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u64,
    objects: u64,
}

impl Usage {
    fn of(packs: &[Pack]) -> Self {
        let (bytes, objects) = (packs.iter().map(|pack| pack.length), packs.iter().map(|pack| pack.count as u64));
        Self { bytes: bytes.sum(), objects: objects.sum() }
    }

    fn fits(self, limit: Self) -> bool {
        self.bytes <= limit.bytes && self.objects <= limit.objects
    }

    /// A full store is cleared to this, so that the next snapshots need no expiry.
    fn three_quarters(self) -> Self {
        Self { bytes: self.bytes / 4 * 3, objects: self.objects / 4 * 3 }
    }
}

/// Fails, and expires nothing, if the `new` snapshots alone are over the limit.
pub(super) fn make_room(store: &mut Store, new: &[Hash], settings: &SnapshotSettings) -> Result<(), SnapshotError> {
    let objects = (settings.max_files as u64).saturating_mul(OBJECTS_PER_FILE).max(MIN_OBJECTS);
    let (limit, used) = (Usage { bytes: settings.max_store_bytes, objects }, Usage::of(&store.packs));
    // Format 1's packs do not count. The first new snapshot stores their contents again, and would expire them at once.
    if used.fits(limit) {
        // The snapshot is whole without this, and the next one tries again.
        let _ = merge_small_packs(store);
        return Ok(());
    }
    let mut live = Live::default();
    for hash in new {
        if !live.admit(store, hash, limit)? {
            return Err(SnapshotError::StoreFull(limit.bytes));
        }
    }
    // Those of format 1 are the oldest. Their packs refer to each other, so they go together.
    let old_files = format1::files(&store.dir).map_err(SnapshotError::store)?;
    old_files.iter().try_for_each(|path| remove(path)).map_err(SnapshotError::store)?;
    let mut roots = roots::list(&store.dir).map_err(SnapshotError::store)?;
    // The one before the new one is where the latest diff starts.
    if let Some(previous) = roots.iter().filter(|root| !new.contains(&root.hash)).max_by_key(|root| root.used) {
        live.admit(store, &previous.hash, limit)?;
    }
    roots.sort_by_key(|root| Reverse((root.rank, root.used)));
    for rank in roots.chunk_by(|a, b| a.rank == b.rank) {
        let mut has_room = true;
        for root in rank {
            let limit = if root.rank == Rank::Turn { limit.three_quarters() } else { limit };
            // What a revert kept may be the only copy, so each stays if it fits, even after a larger one did not.
            has_room = (has_room || root.rank == Rank::Undo) && live.admit(store, &root.hash, limit)?;
        }
    }
    let expired = roots.iter().filter(|root| !live.roots.contains(&root.hash));
    let expire = |root: &Root| remove(&root.path(&store.dir));
    expired.into_iter().try_for_each(expire).map_err(SnapshotError::store)?;
    sync(&store.dir.join(roots::FOLDER)).map_err(SnapshotError::store)?;
    let wasteful = most_wasteful(&store.packs, &live, limit.three_quarters()).map_err(SnapshotError::store)?;
    replace(store, &wasteful, Some(&live))
}

/// Removes the pack of a snapshot that turned out not to fit.
pub(super) fn take_back_newest(store: &mut Store) -> Result<(), SnapshotError> {
    let mut live = Live::default();
    for root in roots::list(&store.dir).map_err(SnapshotError::store)? {
        live.admit(store, &root.hash, Usage { bytes: u64::MAX, objects: u64::MAX })?;
    }
    replace(store, &Vec::from_iter(store.packs.last()), Some(&live))
}

/// The snapshots that stay, and all that they need.
#[derive(Default)]
struct Live {
    roots: HashSet<Hash>,
    /// Apart from `objects`, because a file may have the very bytes of a listing.
    pages: HashSet<Hash>,
    objects: HashSet<Hash>,
    usage: Usage,
}

impl Live {
    /// Adds a snapshot if all then fits `limit`.
    fn admit(&mut self, store: &mut Store, root: &Hash, limit: Usage) -> Result<bool, SnapshotError> {
        let (mut pages, mut objects, mut unread) = (HashSet::new(), HashSet::new(), vec![*root]);
        while let Some(hash) = unread.pop() {
            if self.pages.contains(&hash) || !pages.insert(hash) {
                continue;
            }
            let page = match store.read_page(&hash) {
                Err(SnapshotError::Damaged) => continue,
                page => page?,
            };
            unread.extend(page.parts.iter().chain(page.children.iter().filter_map(|child| child.listing.as_ref())));
            let files = page.children.iter().filter_map(|child| match child.entry {
                Entry::File(version) => Some(version.blob.hash),
                _ => None,
            });
            objects.extend(files.chain([hash]).filter(|hash| !self.objects.contains(hash)));
        }
        let mut usage = Usage { objects: self.usage.objects + objects.len() as u64, ..self.usage };
        for hash in &objects {
            usage.bytes = usage.bytes.saturating_add(store.weight(hash)?);
        }
        let fits = objects.is_empty() || usage.fits(limit);
        if fits {
            self.roots.insert(*root);
            self.pages.extend(pages);
            self.objects.extend(objects);
            self.usage = usage;
        }
        Ok(fits)
    }
}

/// The packs to rewrite to get down to `goal`. A large pack with little waste is not copied without need.
fn most_wasteful<'a>(packs: &'a [Pack], live: &Live, goal: Usage) -> io::Result<Vec<&'a Pack>> {
    let mut candidates = Vec::new();
    for pack in packs {
        let dead: Vec<_> = pack.rows()?.into_iter().filter(|row| !live.objects.contains(&row.hash)).collect();
        let bytes = dead.iter().fold(0u64, |sum, row| sum.saturating_add(row.weight())).min(pack.length);
        candidates.push((pack, Usage { bytes, objects: dead.len() as u64 }));
    }
    candidates.sort_by_key(|(pack, waste)| Reverse(waste.bytes * 1000 / pack.length.max(1)));
    let mut used = Usage::of(packs);
    candidates.retain(|(pack, waste)| {
        let is_chosen = pack.is_retired() || (waste.objects > 0 && !used.fits(goal));
        if is_chosen {
            used = Usage { bytes: used.bytes - waste.bytes, objects: used.objects - waste.objects };
        }
        is_chosen
    });
    Ok(candidates.into_iter().map(|(pack, _)| pack).collect())
}

/// A pack joins only if it is no larger than the smaller ones together, so each byte is copied a few times at most.
fn merge_small_packs(store: &Store) -> Result<(), SnapshotError> {
    let mut small: Vec<_> = store.packs.iter().filter(|pack| pack.length < SMALL_PACK_BYTES).collect();
    if small.len() <= MAX_SMALL_PACKS {
        return Ok(());
    }
    small.sort_by_key(|pack| pack.length);
    let (mut sum, mut count) = (0, 2);
    for (at, pack) in small.iter().enumerate() {
        if pack.length <= sum && sum < SMALL_PACK_BYTES {
            count = at + 1;
        }
        sum += pack.length;
    }
    replace(store, &small[..count], None)
}

/// Replaces `packs` by one that has their `live` objects, or all of them.
fn replace(store: &Store, packs: &[&Pack], live: Option<&Live>) -> Result<(), SnapshotError> {
    copy(store, packs, live).map_err(SnapshotError::store)?.map(NewPack::finish).transpose()?;
    sync(&store.dir).and_then(|()| retire(store, packs, live)).map_err(SnapshotError::store)
}

/// `None` if there is nothing to keep.
fn copy(store: &Store, packs: &[&Pack], live: Option<&Live>) -> io::Result<Option<NewPack>> {
    let mut copy = None;
    for pack in packs {
        for row in pack.rows()?.iter().filter(|row| live.is_none_or(|live| live.objects.contains(&row.hash))) {
            match &mut copy {
                Some(copy) => copy,
                none => none.insert(NewPack::begin(&store.dir)?),
            }
            .copy(pack, row)?;
        }
    }
    Ok(copy)
}

/// Removes packs that have been copied.
///
/// A writer on another node may be counting on an object that is dead here. It writes its root and then checks that
/// each pack still has its name; this renames the packs and then checks for new roots. So either the writer starts
/// again, or the retired packs stay, where readers still find them.
fn retire(store: &Store, packs: &[&Pack], live: Option<&Live>) -> io::Result<()> {
    let mut retired = Vec::new();
    for pack in packs {
        let name = fresh_name(&store.dir, RETIRED);
        match fs::rename(&pack.path, &name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            renamed => retired.push(renamed.map(|()| name)?),
        }
    }
    if let Some(live) = live
        && roots::list(&store.dir)?.iter().any(|root| !live.roots.contains(&root.hash))
    {
        return Ok(());
    }
    retired.iter().try_for_each(|path| remove(path))
}
