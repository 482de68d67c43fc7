//! What an agent knows of each file.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The most files remembered. Forgetting one only costs another read.
pub(crate) const MAX_REMEMBERED: usize = 1024;

/// Identifies a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version([u8; 16]);

impl Version {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        Self(std::array::from_fn(|at| digest.as_ref()[at]))
    }

    pub(crate) fn etag(self) -> String {
        hex::encode(self.0)
    }
}

/// What one agent has seen of each file, so that it overwrites no change that it has not seen. Kept in memory only.
#[derive(Debug, Default)]
pub struct Seen(Mutex<Memory>);

#[derive(Debug, Default)]
struct Memory {
    files: HashMap<PathBuf, Sight>,
    clock: u64,
}

#[derive(Debug)]
struct Sight {
    version: Version,
    /// The first line, from 0, that was not shown. `None` once all were.
    unread: Option<usize>,
    noted: u64,
}

/// How much of a file's present content an agent knows.
pub(crate) enum Knowledge {
    Nothing,
    Outdated,
    FirstLines(usize),
    All,
}

impl Seen {
    /// For when the agent no longer has what it was shown.
    pub fn forget(&self) {
        self.memory().files.clear();
    }

    pub(crate) fn knowledge(&self, path: &Path, version: Version) -> Knowledge {
        match self.memory().files.get(path) {
            None => Knowledge::Nothing,
            Some(sight) if sight.version != version => Knowledge::Outdated,
            Some(sight) => sight.unread.map_or(Knowledge::All, Knowledge::FirstLines),
        }
    }

    /// Notes that `lines` of `total` were shown. Pages add up when they follow on from the top.
    pub(crate) fn note_lines(&self, path: &Path, version: Version, lines: Range<usize>, total: usize) {
        let known = match self.knowledge(path, version) {
            Knowledge::All => total,
            Knowledge::FirstLines(count) => count,
            Knowledge::Nothing | Knowledge::Outdated => 0,
        };
        let known = if lines.start <= known { known.max(lines.end) } else { known };
        self.note(path, version, (known < total).then_some(known));
    }

    pub(crate) fn note_all(&self, path: &Path, version: Version) {
        self.note(path, version, None);
    }

    /// Notes the agent's own edit, which teaches it nothing of the rest of the file.
    pub(crate) fn note_edit(&self, path: &Path, before: Version, after: Version) {
        match self.knowledge(path, before) {
            Knowledge::All => self.note(path, after, None),
            Knowledge::FirstLines(_) => self.note(path, after, Some(0)),
            Knowledge::Nothing | Knowledge::Outdated => {}
        }
    }

    fn note(&self, path: &Path, version: Version, unread: Option<usize>) {
        let Memory { files, clock } = &mut *self.memory();
        *clock += 1;
        files.insert(path.to_owned(), Sight { version, unread, noted: *clock });
        if files.len() > MAX_REMEMBERED {
            let oldest = files.values().map(|sight| sight.noted).min();
            files.retain(|_, sight| Some(sight.noted) != oldest);
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
