//! What a snapshot says of each path, and how two snapshots differ.

use std::collections::BTreeMap;

use rustix::fs::{FileType, Stat};

use crate::LeftOutReason::{self, Git, Ignored, Special, TooDeep, TooLarge, Unreadable};
use crate::folder::{Folder, ancestors, changed_at, length_of, type_of};
use crate::store::Blob;

/// Git's modes, which are all that a diff shows of a file's permissions.
pub(crate) const PLAIN: u32 = 0o100_644;
pub(crate) const EXECUTABLE: u32 = 0o100_755;
pub(crate) const SYMLINK: u32 = 0o120_000;

/// Every path that a snapshot saw. A folder sorts before what it holds.
#[derive(Default)]
pub(crate) struct Manifest {
    pub entries: BTreeMap<Vec<u8>, Entry>,
    /// Format 1 does not say where a `.git` is.
    pub omits_git: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Entry {
    File(Version),
    Folder {
        mode: u32,
    },
    /// It exists, but its content is not known, nor what is under it.
    LeftOut(LeftOutReason, Option<Trace>),
}

/// A regular file or a symlink, at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Version {
    /// The permission bits, or [`SYMLINK`].
    pub mode: u32,
    /// The file's bytes, or the link's target.
    pub blob: Blob,
}

/// What is noted of a path that is left out: enough to tell that it changed, and to know it under another name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Trace {
    pub inode: u64,
    /// In nanoseconds since 1970, or 0 if the file system does not keep it.
    pub born: u64,
    pub size: u64,
    pub changed: u64,
    pub is_folder: bool,
}

/// Stays the same through a rename. An inode's number alone would not do: the next new file gets a deleted one's.
pub(crate) type FileId = (u64, u64);

impl Trace {
    pub fn of(folder: &Folder, name: &[u8], stat: &Stat) -> Self {
        let (born, is_folder) = (folder.born_at(name).unwrap_or(0), type_of(stat) == FileType::Directory);
        Self { inode: stat.st_ino, born, size: length_of(stat), changed: changed_at(stat), is_folder }
    }

    pub fn file_id(&self) -> Option<FileId> {
        (self.born != 0).then_some((self.inode, self.born))
    }
}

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

/// Whether git would see no change: the same content and the same [`git_mode`], or no file on either side.
pub(crate) fn same_to_git(a: Option<Version>, b: Option<Version>) -> bool {
    let compared = |version: Version| (git_mode(version.mode), version.blob.hash);
    a.map(compared) == b.map(compared)
}

/// As [`same_to_git`], and with all of the permissions alike.
pub(crate) fn same_exactly(a: Option<Version>, b: Option<Version>) -> bool {
    let compared = |version: Version| (version.mode, version.blob.hash);
    a.map(compared) == b.map(compared)
}

impl Difference {
    /// False if only permissions differ, in a way that a patch cannot say.
    pub fn shows_in_git(&self) -> bool {
        !same_to_git(self.from, self.to)
    }
}

impl Manifest {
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

    /// The mode of the folder at `path`.
    pub fn folder(&self, path: &[u8]) -> Option<u32> {
        match self.entries.get(path)? {
            Entry::Folder { mode } => Some(*mode),
            _ => None,
        }
    }

    pub fn left_out(&self) -> impl Iterator<Item = (&[u8], LeftOutReason, Option<Trace>)> {
        self.entries.iter().filter_map(|(path, entry)| match *entry {
            Entry::LeftOut(reason, trace) => Some((path.as_slice(), reason, trace)),
            _ => None,
        })
    }

    /// What is noted of `path`, if it is left out.
    pub fn trace(&self, path: &[u8]) -> Option<Trace> {
        match self.entries.get(path)? {
            Entry::LeftOut(_, trace) => *trace,
            _ => None,
        }
    }

    /// Whether this snapshot is sure that nothing was at `path`.
    pub fn lacks(&self, path: &[u8]) -> bool {
        !self.entries.contains_key(path) && self.knows(path)
    }

    /// Whether this snapshot can tell what was at `path`, if only that nothing was.
    pub fn knows(&self, path: &[u8]) -> bool {
        let mut around = ancestors(path).chain([path]);
        !around.any(|path| matches!(self.entries.get(path), Some(Entry::LeftOut(..))))
    }

    /// Sorted by path. Absence from a snapshot counts only where that snapshot looked: else a file
    /// that stopped being ignored would pass for a new one, and a revert would delete it.
    pub fn differences(&self, to: &Self) -> Vec<Difference> {
        let changed = self.files().filter_map(|(path, old)| match to.file(path) {
            Some(new) => (!same_exactly(Some(old), Some(new))).then_some((path, Some(old), Some(new))),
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
                if !self.has_any_in(folder) && other.folder(folder).is_none() {
                    self.entries.remove(folder);
                }
            }
        }
        for Difference { path, to, .. } in present {
            for (folder, entry) in ancestors(&path).filter_map(|folder| other.entries.get_key_value(folder)) {
                self.entries.entry(folder.clone()).or_insert(*entry);
            }
            self.entries.extend(to.map(|version| (path, Entry::File(version))));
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
            if ancestors(path).all(|folder| self.folder(folder).is_some()) {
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
        folders.filter(|(path, _)| other.folder(path).is_none() && other.knows(path)).collect()
    }

    /// The folders that both have, but with other permissions: each with its mode here, and in `other`.
    pub fn folders_with_other_modes<'a>(&'a self, other: &Self) -> Vec<(&'a [u8], u32, u32)> {
        let both = self.entries.keys().filter_map(|path| Some((&path[..], self.folder(path)?, other.folder(path)?)));
        both.filter(|(_, here, there)| here != there).collect()
    }
}

/// The tags are stored, so they never change.
pub(crate) fn tag_of(reason: LeftOutReason) -> u8 {
    match reason {
        Ignored => b'I',
        TooLarge => b'L',
        Unreadable => b'U',
        Special => b'S',
        TooDeep => b'D',
        Git => b'G',
    }
}

pub(crate) fn reason_of(tag: u8) -> Option<LeftOutReason> {
    [Ignored, TooLarge, Unreadable, Special, TooDeep, Git].into_iter().find(|&reason| tag_of(reason) == tag)
}
