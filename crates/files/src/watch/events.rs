//! Sorting one batch of inotify's events by what they are about.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use candor_os::{Change, WatchEvent};

use super::is_opaque;
use crate::atomic::is_draft;

/// The most of a batch's paths that is kept, ignored ones included.
const MAX_BYTES: usize = 4 << 20;

/// What the kernel has said since it was last asked.
#[derive(Default)]
pub(super) struct Events {
    /// Where anything but a folder changed. A path can be in `folders` too, and be ignored as only one of the two.
    pub(super) files: BTreeSet<PathBuf>,
    /// Where a folder came or went.
    pub(super) folders: BTreeSet<PathBuf>,
    /// Folders whose mode, owner or times have changed.
    pub(super) touched: BTreeSet<PathBuf>,
    /// Opaque folders whose entries have changed.
    pub(super) opaque: BTreeSet<PathBuf>,
    pub(super) has_lost_track: bool,
    bytes: usize,
}

impl Events {
    /// Adds an event about the entry `name` of a watched folder, or with no name about the folder itself.
    pub(super) fn note(&mut self, folder: &Path, WatchEvent { name, is_folder, change, .. }: WatchEvent) {
        let Some(name) = name else {
            // Any other folder's fate is told by the one above it.
            self.has_lost_track |= folder.as_os_str().is_empty() && change != Change::Attributes;
            return;
        };
        let is_in_place = change != Change::CameOrWent;
        let (paths, path) = match (is_folder, is_in_place) {
            (true, true) if is_opaque(folder) => return,
            _ if is_opaque(folder) => (&mut self.opaque, folder.to_owned()),
            (true, true) => (&mut self.touched, folder.join(name)),
            (true, false) => (&mut self.folders, folder.join(name)),
            (false, _) if is_draft(name) => return,
            (false, _) => (&mut self.files, folder.join(name)),
        };
        let length = path.as_os_str().len();
        if self.bytes + length > MAX_BYTES {
            self.has_lost_track = true;
        } else if paths.insert(path) {
            self.bytes += length;
        }
    }
}
