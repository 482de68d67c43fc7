//! Changes a workspace from one snapshot towards another, without overwriting later work.
//!
//! Nothing records progress. Each file's present content says whether it is done, still to do, or
//! someone else's by now, which is why a second run finishes one that a crash cut short.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::fchown;

use rustix::fs::FileType;

use crate::SnapshotError;
use crate::folder::{Folder, Parent, display, is_in_the_way, join, mode_of, name_of, size_of, type_of};
use crate::manifest::{Difference, Entry, Manifest, SYMLINK, Version, git_mode};
use crate::store::{Store, hash};

pub(crate) struct Plan<'a> {
    workspace: &'a Folder,
    /// Removals come first, since they may make way for the rest.
    removals: Vec<Difference>,
    old_folders: Vec<(&'a [u8], u32)>,
    new_folders: Vec<(&'a [u8], u32)>,
    writes: Vec<Difference>,
    conflicts: Vec<Vec<u8>>,
}

enum Progress {
    Done,
    ToDo,
    Conflict,
}

impl<'a> Plan<'a> {
    pub fn new(workspace: &'a Folder, from: &'a Manifest, to: &'a Manifest) -> Result<Self, SnapshotError> {
        let mut plan = Self {
            workspace,
            removals: Vec::new(),
            old_folders: from.folders_not_in(to),
            new_folders: to.folders_not_in(from),
            writes: Vec::new(),
            conflicts: Vec::new(),
        };
        plan.sort_out(from.differences(to)).map_err(SnapshotError::workspace)?;
        Ok(plan)
    }

    fn sort_out(&mut self, differences: Vec<Difference>) -> io::Result<()> {
        let mut writes = Vec::new();
        for difference in differences {
            match progress(self.workspace, &difference)? {
                Progress::Done => {}
                Progress::ToDo if difference.to.is_none() => self.removals.push(difference),
                Progress::ToDo => writes.push(difference),
                Progress::Conflict => self.conflicts.push(difference.path),
            }
        }
        let leaving = Leaving {
            files: self.removals.iter().map(|removal| removal.path.as_slice()).collect(),
            folders: self.old_folders.iter().map(|&(path, _)| path).collect(),
        };
        for write in writes {
            match leaving.makes_way(self.workspace, &write.path)? {
                true => self.writes.push(write),
                false => self.conflicts.push(write.path),
            }
        }
        Ok(())
    }

    pub fn conflicts(mut self) -> Vec<String> {
        self.conflicts.sort();
        self.conflicts.iter().map(|path| display(path)).collect()
    }

    /// Returns the conflicts, those that have arisen since the plan was made included.
    pub fn carry_out(mut self, store: &mut Store) -> Result<Vec<String>, SnapshotError> {
        for removal in std::mem::take(&mut self.removals) {
            self.step(removal, |workspace, path| in_parent(workspace, path, Folder::remove_file))?;
        }
        for (path, _) in self.old_folders.iter().rev() {
            in_parent(self.workspace, path, Folder::prune).map_err(SnapshotError::workspace)?;
        }
        for &(path, mode) in &self.new_folders {
            let made = in_parent(self.workspace, path, |parent, name| parent.make_child(name, mode).map(drop));
            made.or_else(|error| if is_in_the_way(&error) { Ok(()) } else { Err(error) })
                .map_err(SnapshotError::workspace)?;
        }
        for write in std::mem::take(&mut self.writes) {
            if let Some(version) = write.to {
                let bytes = store.read(&version.blob)?;
                self.step(write, |workspace, path| replace(workspace, path, &version, &bytes))?;
            }
        }
        Ok(self.conflicts())
    }

    /// Looks once more just before the change, since someone may be typing.
    fn step(
        &mut self,
        difference: Difference,
        change: impl FnOnce(&Folder, &[u8]) -> io::Result<()>,
    ) -> Result<(), SnapshotError> {
        let conflict = match progress(self.workspace, &difference).map_err(SnapshotError::workspace)? {
            Progress::Done => false,
            Progress::Conflict => true,
            Progress::ToDo => match change(self.workspace, &difference.path) {
                Ok(()) => false,
                Err(error) if is_in_the_way(&error) => true,
                Err(error) => return Err(SnapshotError::workspace(error)),
            },
        };
        self.conflicts.extend(conflict.then_some(difference.path));
        Ok(())
    }
}

/// What a plan removes.
struct Leaving<'a> {
    files: HashSet<&'a [u8]>,
    folders: HashSet<&'a [u8]>,
}

impl Leaving<'_> {
    /// Whether a file can be put at `path` once all of this is gone.
    fn makes_way(&self, workspace: &Folder, path: &[u8]) -> io::Result<bool> {
        match workspace.parent_of(path)? {
            Parent::Missing => Ok(true),
            Parent::Blocked(obstacle) => Ok(self.files.contains(obstacle)),
            Parent::Found(parent) => match parent.stat(name_of(path))? {
                Some(stat) if type_of(&stat) == FileType::Directory => self.empties(&parent, path),
                _ => Ok(true),
            },
        }
    }

    fn empties(&self, parent: &Folder, path: &[u8]) -> io::Result<bool> {
        if !self.folders.contains(path) {
            return Ok(false);
        }
        let folder = match parent.child(name_of(path)) {
            Err(error) if is_in_the_way(&error) => return Ok(false),
            opened => opened?,
        };
        for name in folder.names(self.files.len() + self.folders.len())? {
            let child = join(path, &name);
            if !self.files.contains(child.as_slice()) && !self.empties(&folder, &child)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn progress(workspace: &Folder, difference: &Difference) -> io::Result<Progress> {
    let sides = [difference.from, difference.to];
    let largest = sides.iter().flatten().map(|side| side.blob.size).max();
    let present = match identify(workspace, &difference.path, largest.unwrap_or(0)) {
        Ok(present) => present,
        // What we cannot read, we cannot call ours.
        Err(error) if is_in_the_way(&error) || is_foreign(&error) => return Ok(Progress::Conflict),
        Err(error) => return Err(error),
    };
    let [from, to] = sides.map(|side| side.map(|version| version.identity()));
    Ok(match present {
        _ if present == to => Progress::Done,
        _ if present == from => Progress::ToDo,
        _ => Progress::Conflict,
    })
}

fn is_foreign(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, NotFound, PermissionDenied};
    matches!(error.kind(), InvalidInput | NotFound | PermissionDenied)
}

/// The identity of the file at `path`, if there is one. Fails for one that no snapshot could match.
fn identify(workspace: &Folder, path: &[u8], largest: u64) -> io::Result<Option<(u32, [u8; 32])>> {
    let Parent::Found(parent) = workspace.parent_of(path)? else {
        return Ok(None);
    };
    let name = name_of(path);
    let Some(stat) = parent.stat(name)? else {
        return Ok(None);
    };
    match type_of(&stat) {
        FileType::Directory => Ok(None),
        FileType::Symlink => Ok(Some((SYMLINK, hash(&parent.read_link(name)?)))),
        FileType::RegularFile if size_of(&stat) <= largest => {
            let (file, stat) = parent.open_file(name)?;
            let mut bytes = Vec::new();
            file.take(largest + 1).read_to_end(&mut bytes)?;
            Ok(Some((git_mode(mode_of(&stat)), hash(&bytes))))
        }
        _ => Err(ErrorKind::InvalidInput.into()),
    }
}

/// Changes the folder that holds `path`, durably. Does nothing if there is no such folder.
fn in_parent(workspace: &Folder, path: &[u8], change: impl FnOnce(&Folder, &[u8]) -> io::Result<()>) -> io::Result<()> {
    match workspace.parent_of(path)? {
        Parent::Found(parent) => change(&parent, name_of(path)).and_then(|()| parent.sync()),
        Parent::Missing | Parent::Blocked(_) => Ok(()),
    }
}

/// A file that is there keeps its owner, and its permissions unless the executable bit must change.
fn replace(workspace: &Folder, path: &[u8], version: &Version, bytes: &[u8]) -> io::Result<()> {
    let (parent, name) = (workspace.make_parent_of(path)?, name_of(path));
    if version.mode == SYMLINK {
        parent.put_link(name, bytes)?;
        return parent.sync();
    }
    let old = parent.stat(name)?.filter(|old| type_of(old) == FileType::RegularFile);
    let kept = old.as_ref().map(mode_of).filter(|&mode| git_mode(mode) == git_mode(version.mode));
    parent.put_file(name, kept.unwrap_or(version.mode), |file| {
        if let Some(old) = old {
            // Only root may give a file away, and for anyone else there is nothing better to do.
            let _ = fchown(&*file, Some(old.st_uid), Some(old.st_gid));
        }
        file.write_all(bytes)?;
        file.sync_all()
    })?;
    parent.sync()
}

/// Writes a whole snapshot into an empty workspace.
pub(crate) fn fill(workspace: &Folder, manifest: &Manifest, store: &mut Store) -> Result<(), SnapshotError> {
    for (path, entry) in &manifest.entries {
        let (parent, name) = (workspace.make_parent_of(path), name_of(path));
        let parent = parent.map_err(SnapshotError::workspace)?;
        let written = match entry {
            Entry::LeftOut(_) => Ok(()),
            Entry::Folder { mode } => parent.make_child(name, *mode).map(drop),
            Entry::File(version) => match (version.mode, store.read(&version.blob)?) {
                (SYMLINK, target) => parent.put_link(name, &target),
                (mode, bytes) => parent.put_file(name, mode, |file| file.write_all(&bytes)),
            },
        };
        written.map_err(SnapshotError::workspace)?;
    }
    workspace.sync_file_system().map_err(SnapshotError::workspace)
}
