//! Follows each path through the changes that are to be taken back. It looks at snapshots only.

use std::collections::{BTreeMap, HashMap};

use super::Span;
use crate::LeftOutReason;
use crate::folder::name_of;
use crate::manifest::{FileId, Manifest, Trace, Version, same_to_git};
use crate::store::Hash;

/// What the changes did to one file.
pub(super) struct FileTrail {
    /// What is to be put back.
    pub wanted: Option<Version>,
    /// What the last change found, and what it left.
    pub previous: Option<Version>,
    pub expected: Option<Version>,
    /// Someone else changed it too, outside these changes.
    pub is_shared: bool,
    /// Snapshots stopped holding it during a change that ended at this time, so what that change left is not known.
    pub unseen_since: Option<u64>,
    /// When the last change began, if it was a turn.
    pub began_ms: Option<u64>,
}

/// A folder's mode, or `None` where there is no folder.
pub(super) struct FolderTrail {
    pub wanted: Option<u32>,
    pub expected: Option<u32>,
}

/// Something that snapshots do not hold, at the place that it first left.
pub(super) struct Departed {
    pub path: Vec<u8>,
    pub reason: LeftOutReason,
    pub trace: Trace,
}

#[derive(Default)]
pub(super) struct Trails {
    pub files: BTreeMap<Vec<u8>, FileTrail>,
    pub folders: BTreeMap<Vec<u8>, FolderTrail>,
    pub departed: HashMap<FileId, Departed>,
    /// The paths at which something that snapshots do not hold appeared, each with the last thing to do so.
    pub arrived: BTreeMap<Vec<u8>, Option<FileId>>,
    /// The names, by size, of files that snapshots do not hold and that were changed or removed.
    pub overwritten: HashMap<u64, Vec<Vec<u8>>>,
    /// For each content, when the change that first brought it began, if that was a turn.
    pub first_seen: HashMap<Hash, Option<u64>>,
    /// Some of the snapshots do not say where a `.git` is.
    pub omits_git: bool,
}

impl FileTrail {
    /// Whether `found` is what the last change left. A revert that a full disk cut short leaves what it found, which
    /// holds nothing new either.
    pub fn accounts_for(&self, found: Option<Version>) -> bool {
        same_to_git(found, self.expected) || same_to_git(found, self.previous)
    }
}

pub(super) fn at_or_below<'a, T>(
    paths: &'a BTreeMap<Vec<u8>, T>,
    path: &[u8],
) -> impl Iterator<Item = (&'a Vec<u8>, &'a T)> {
    // `0` is the byte after `/`.
    paths.get_key_value(path).into_iter().chain(paths.range([path, b"/"].concat()..[path, b"0"].concat()))
}

impl Trails {
    /// Adds the next change.
    pub fn follow(&mut self, span: &Span, from: &Manifest, to: &Manifest) {
        let began_ms = span.turn.map(|turn| turn.began_ms);
        self.omits_git |= from.omits_git || to.omits_git;
        for change in from.differences(to) {
            if let Some(version) = change.to {
                self.first_seen.entry(version.blob.hash).or_insert(began_ms);
            }
            self.follow_file(change.path, [change.from, change.to], began_ms, None);
        }
        if let Some(turn) = span.turn {
            for (path, version) in from.files().filter(|(path, _)| !to.knows(path)) {
                self.follow_file(path.to_vec(), [Some(version); 2], began_ms, Some(turn.ended_ms));
            }
        }
        let went = from.folders_not_in(to).into_iter().map(|(path, mode)| (path, Some(mode), None));
        let came = to.folders_not_in(from).into_iter().map(|(path, mode)| (path, None, Some(mode)));
        let changed =
            from.folders_with_other_modes(to).into_iter().map(|(path, old, new)| (path, Some(old), Some(new)));
        for (path, wanted, expected) in went.chain(came).chain(changed) {
            self.folders.entry(path.to_vec()).or_insert(FolderTrail { wanted, expected }).expected = expected;
        }
        self.follow_left_out(from, to);
    }

    fn follow_file(
        &mut self,
        path: Vec<u8>,
        [from, to]: [Option<Version>; 2],
        began_ms: Option<u64>,
        unseen_since: Option<u64>,
    ) {
        let first =
            FileTrail { wanted: from, previous: from, expected: from, is_shared: false, unseen_since, began_ms };
        let trail = self.files.entry(path).or_insert(first);
        trail.is_shared |= trail.unseen_since.is_none() && !trail.accounts_for(from);
        (trail.previous, trail.expected, trail.unseen_since, trail.began_ms) = (from, to, unseen_since, began_ms);
    }

    fn follow_left_out(&mut self, from: &Manifest, to: &Manifest) {
        let id_in = |manifest: &Manifest, path| manifest.trace(path).and_then(|trace| trace.file_id());
        for (path, reason, trace) in from.left_out() {
            let Some(trace) = trace else { continue };
            if let Some(id) = trace.file_id().filter(|&id| id_in(to, path) != Some(id)) {
                self.departed.entry(id).or_insert(Departed { path: path.to_vec(), reason, trace });
            }
            if !trace.is_folder && trace.size > 0 && to.trace(path) != Some(trace) {
                self.overwritten.entry(trace.size).or_default().push(name_of(path).to_vec());
            }
        }
        let arrived = to.left_out().filter(|(path, ..)| id_in(from, path) != id_in(to, path));
        self.arrived.extend(arrived.map(|(path, ..)| (path.to_vec(), id_in(to, path))));
    }

    /// Whether something is to be put back at `path`, or below it.
    pub fn wants(&self, path: &[u8]) -> bool {
        at_or_below(&self.files, path).any(|(_, trail)| trail.wanted.is_some())
            || at_or_below(&self.folders, path).any(|(_, trail)| trail.wanted.is_some())
    }

    /// Aims at `target`, which is from before the first change. A path that it does not hold is left alone.
    pub fn aim_at(&mut self, target: &Manifest) {
        self.files.retain(|path, trail| {
            trail.is_shared |= !same_to_git(trail.wanted, target.file(path));
            trail.wanted = target.file(path);
            target.knows(path)
        });
        self.folders.retain(|path, trail| {
            trail.wanted = target.folder(path);
            target.knows(path)
        });
    }
}
