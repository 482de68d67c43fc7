//! What an agent knows of each file.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use candor_protocol::stored::{FileSeen, SeenPart};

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

/// What one agent has seen of each file, so that it overwrites no change that it has not seen.
#[derive(Debug, Default)]
pub struct Seen(Mutex<Memory>);

#[derive(Debug, Default)]
struct Memory {
    files: HashMap<String, KnownFile>,
    clock: u64,
}

#[derive(Debug)]
struct KnownFile {
    version: String,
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

    pub(crate) fn knowledge(&self, path: &str, version: &str) -> Knowledge {
        match self.memory().files.get(path) {
            None => Knowledge::Nothing,
            Some(known) if known.version != version => Knowledge::Outdated,
            Some(known) => known.unread.map_or(Knowledge::All, Knowledge::FirstLines),
        }
    }

    /// Adds what a call showed. Pages add up when they follow on from the top.
    pub fn note(&self, FileSeen { path, version, part }: &FileSeen) {
        let unread = match part {
            SeenPart::All => None,
            &SeenPart::Lines { from, to, total } => {
                let known = match self.knowledge(path, version) {
                    Knowledge::All => total,
                    Knowledge::FirstLines(count) => count,
                    Knowledge::Nothing | Knowledge::Outdated => 0,
                };
                Some(if from <= known { known.max(to) } else { known }).filter(|&known| known < total)
            }
            SeenPart::EditOf(before) => match self.knowledge(path, before) {
                Knowledge::All => None,
                Knowledge::FirstLines(_) => Some(0),
                Knowledge::Nothing | Knowledge::Outdated => return,
            },
        };
        let Memory { files, clock } = &mut *self.memory();
        *clock += 1;
        files.insert(path.clone(), KnownFile { version: version.clone(), unread, noted: *clock });
        if files.len() > MAX_REMEMBERED {
            let oldest = files.values().map(|known| known.noted).min();
            files.retain(|_, known| Some(known.noted) != oldest);
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        candor_share::lock(&self.0)
    }
}
