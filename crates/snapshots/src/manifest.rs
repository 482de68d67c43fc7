//! What a snapshot says of each path, and how two snapshots differ. No I/O.

use std::collections::BTreeMap;

use ring::digest::{Context, SHA256};

use crate::folder::ancestors;
use crate::store::Blob;
use crate::{LeftOutReason, SnapshotId};

/// Git's modes, which are also all that makes two files with the same bytes differ.
pub(crate) const PLAIN: u32 = 0o100_644;
pub(crate) const EXECUTABLE: u32 = 0o100_755;
pub(crate) const SYMLINK: u32 = 0o120_000;

/// Every path that a snapshot saw. A folder sorts before what it holds.
#[derive(Default)]
pub(crate) struct Manifest {
    pub entries: BTreeMap<Vec<u8>, Entry>,
}

#[derive(Clone, Copy)]
pub(crate) enum Entry {
    File(Version),
    Folder {
        mode: u32,
    },
    /// It exists, but nothing is known of it or of what is under it.
    LeftOut(LeftOutReason),
}

/// A regular file or a symlink, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Version {
    /// The permission bits, or [`SYMLINK`].
    pub mode: u32,
    /// The file's bytes, or the link's target.
    pub blob: Blob,
    /// While the file has this stamp, it has these bytes.
    pub stamp: Option<Stamp>,
}

/// A file's inode, and the times of its last change and last write.
pub(crate) type Stamp = [u64; 3];

/// A path whose file differs. A folder counts as no file.
pub(crate) struct Difference {
    pub path: Vec<u8>,
    pub from: Option<Version>,
    pub to: Option<Version>,
}

pub(crate) fn git_mode(mode: u32) -> u32 {
    match mode {
        SYMLINK => SYMLINK,
        _ if mode & 0o100 != 0 => EXECUTABLE,
        _ => PLAIN,
    }
}

impl Version {
    pub fn identity(&self) -> (u32, [u8; 32]) {
        (git_mode(self.mode), self.blob.hash)
    }
}

impl Manifest {
    /// A hash of the content alone, without stamps or places in the store.
    pub fn id(&self) -> SnapshotId {
        let mut content = Vec::new();
        for (path, entry) in &self.entries {
            content.extend_from_slice(path);
            content.push(0);
            let (tag, mode) = entry.tag_and_mode();
            content.push(tag);
            content.extend_from_slice(&mode.to_le_bytes());
            if let Entry::File(version) = entry {
                content.extend_from_slice(&version.blob.hash);
            }
        }
        let mut hash = Context::new(&SHA256);
        hash.update(&content);
        SnapshotId(hex::encode(hash.finish()))
    }

    pub fn file(&self, path: &[u8]) -> Option<Version> {
        match self.entries.get(path)? {
            Entry::File(version) => Some(*version),
            _ => None,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&[u8], Version)> {
        self.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::File(version) => Some((path.as_slice(), *version)),
            _ => None,
        })
    }

    /// Whether this snapshot can tell what was at `path`, if only that nothing was.
    fn knows(&self, path: &[u8]) -> bool {
        let mut around = ancestors(path).chain([path]);
        !around.any(|path| matches!(self.entries.get(path), Some(Entry::LeftOut(_))))
    }

    /// Sorted by path. Absence from a snapshot counts only where that snapshot looked: else a file
    /// that stopped being ignored would pass for a new one, and a revert would delete it.
    pub fn differences(&self, to: &Self) -> Vec<Difference> {
        let changed = self.files().filter_map(|(path, old)| match to.file(path) {
            Some(new) => (new.identity() != old.identity()).then_some((path, Some(old), Some(new))),
            None => to.knows(path).then_some((path, Some(old), None)),
        });
        let added = to.files().filter(|(path, _)| self.file(path).is_none() && self.knows(path));
        let mut differences: Vec<_> = changed
            .chain(added.map(|(path, new)| (path, None, Some(new))))
            .map(|(path, from, to)| Difference { path: path.to_vec(), from, to })
            .collect();
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        differences
    }

    /// This manifest, with each `chosen` file as it is in `other`, and the folders that come and go with those files.
    pub fn blend_files(mut self, other: &Self, chosen: impl Fn(&[u8]) -> bool) -> Self {
        let (present, absent): (Vec<_>, Vec<_>) =
            self.differences(other).into_iter().filter(|each| chosen(&each.path)).partition(|each| each.to.is_some());
        for Difference { path, .. } in &absent {
            self.entries.remove(path);
            for folder in ancestors(path).collect::<Vec<_>>().into_iter().rev() {
                if !self.has_any_in(folder) && !matches!(other.entries.get(folder), Some(Entry::Folder { .. })) {
                    self.entries.remove(folder);
                }
            }
        }
        for Difference { path, to, .. } in present {
            for (folder, entry) in ancestors(&path).filter_map(|folder| other.entries.get_key_value(folder)) {
                self.entries.entry(folder.clone()).or_insert(*entry);
            }
            // The stamp is of a file that is no longer there.
            self.entries.extend(to.map(|version| (path, Entry::File(Version { stamp: None, ..version }))));
        }
        self
    }

    /// This manifest, with the `chosen` folders that `other` has, and without the empty ones that it lacks.
    pub fn blend_folders(mut self, other: &Self, chosen: impl Fn(&[u8]) -> bool) -> Self {
        let extra: Vec<_> = self.folders_not_in(other).into_iter().rev().map(|(path, _)| path.to_vec()).collect();
        for path in extra.iter().filter(|path| chosen(path)) {
            if !self.has_any_in(path) {
                self.entries.remove(path);
            }
        }
        for (path, mode) in other.folders_not_in(&self).into_iter().filter(|(path, _)| chosen(path)) {
            if ancestors(path).all(|folder| matches!(self.entries.get(folder), Some(Entry::Folder { .. }))) {
                self.entries.entry(path.to_vec()).or_insert(Entry::Folder { mode });
            }
        }
        self
    }

    fn has_any_in(&self, folder: &[u8]) -> bool {
        let inside = [folder, b"/"].concat();
        self.entries.range(inside.clone()..).next().is_some_and(|(next, _)| next.starts_with(&inside))
    }

    /// The folders, with their modes, that `other` is known not to have. Outer ones come first.
    pub fn folders_not_in(&self, other: &Self) -> Vec<(&[u8], u32)> {
        let folders = self.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::Folder { mode } => Some((path.as_slice(), *mode)),
            _ => None,
        });
        let is_shared = |path: &[u8]| matches!(other.entries.get(path), Some(Entry::Folder { .. }));
        folders.filter(|(path, _)| !is_shared(path) && other.knows(path)).collect()
    }
}

impl Entry {
    /// The tags are stored, so they never change.
    pub fn tag_and_mode(&self) -> (u8, u32) {
        match *self {
            Self::File(version) => (b'f', version.mode),
            Self::Folder { mode } => (b'd', mode),
            Self::LeftOut(LeftOutReason::Ignored) => (b'I', 0),
            Self::LeftOut(LeftOutReason::TooLarge) => (b'L', 0),
            Self::LeftOut(LeftOutReason::Unreadable) => (b'U', 0),
            Self::LeftOut(LeftOutReason::Special) => (b'S', 0),
            Self::LeftOut(LeftOutReason::TooDeep) => (b'D', 0),
        }
    }
}
