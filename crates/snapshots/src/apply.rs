//! Changes a workspace from one snapshot towards another, without overwriting later work.
//!
//! Nothing records progress. Each file's present content says whether it is done, still to do, or
//! someone else's by now, which is why a second run finishes one that a crash cut short.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::fchown;

use rustix::fs::{FileType, Stat};

use crate::folder::{Folder, Parent, changed_at, display, is_in_the_way, join, length_of, name_of, type_of};
use crate::manifest::{Difference, Entry, FileId, Manifest, SYMLINK, Version, same_exactly, same_to_git};
use crate::present::{Present, trace_at};
use crate::store::Store;
use crate::{SnapshotError, Stop};

pub(crate) struct Plan<'a> {
    workspace: &'a Folder,
    /// Removals come first, since they may make way for the rest.
    removals: Vec<Difference>,
    moves: Vec<Move<'a>>,
    old_folders: Vec<(&'a [u8], u32)>,
    /// Those to make, and those whose permissions change. Outer ones come first.
    new_folders: Vec<(&'a [u8], u32)>,
    writes: Vec<Difference>,
    conflicts: Vec<Vec<u8>>,
}

/// Something that neither snapshot holds, and that has another name in each.
struct Move<'a> {
    from: &'a [u8],
    to: &'a [u8],
    id: FileId,
}

enum Progress {
    Done,
    /// With the status of the file that is to go, if there is one.
    ToDo(Option<Stat>),
    Conflict,
}

impl<'a> Plan<'a> {
    pub fn new(workspace: &'a Folder, from: &'a Manifest, to: &'a Manifest) -> Result<Self, SnapshotError> {
        let mut new_folders = to.folders_not_in(from);
        new_folders.extend(to.folders_with_other_modes(from).into_iter().map(|(path, mode, _)| (path, mode)));
        new_folders.sort_unstable();
        let mut plan = Self {
            workspace,
            removals: Vec::new(),
            moves: moves(from, to),
            old_folders: from.folders_not_in(to),
            new_folders,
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
                Progress::ToDo(_) if difference.to.is_none() => self.removals.push(difference),
                Progress::ToDo(_) => writes.push(difference),
                Progress::Conflict => self.conflicts.push(difference.path),
            }
        }
        let removed = self.removals.iter().map(|removal| removal.path.as_slice());
        let leaving = Leaving {
            files: removed.chain(self.moves.iter().map(|moved| moved.from)).collect(),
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
        self.conflicts.dedup();
        self.conflicts.iter().map(|path| display(path)).collect()
    }

    /// Returns the conflicts, those that have arisen since the plan was made included.
    pub fn carry_out(mut self, store: &mut Store, stop: &Stop) -> Result<Vec<String>, SnapshotError> {
        let workspace = self.workspace;
        // A folder that is to go, or to be writable again, must be writable before its files can change.
        self.set_folder_modes(0o700)?;
        for removal in std::mem::take(&mut self.removals) {
            stop.check()?;
            self.step(removal, |path, _| in_parent(workspace, path, Folder::remove_file))?;
        }
        self.prune()?;
        for moved in std::mem::take(&mut self.moves) {
            stop.check()?;
            if !move_back(workspace, &moved).map_err(SnapshotError::workspace)? {
                self.conflicts.push(moved.from.to_vec());
            }
        }
        let refused = self.prune()?;
        self.conflicts.extend(refused);
        for &(path, mode) in &self.new_folders {
            let made = in_parent(workspace, path, |parent, name| parent.make_child(name, mode).map(drop));
            match made {
                Err(error) if is_refused(&error) => self.conflicts.push(path.to_vec()),
                Err(error) if is_in_the_way(&error) => {}
                made => made.map_err(SnapshotError::workspace)?,
            }
        }
        for write in std::mem::take(&mut self.writes) {
            stop.check()?;
            if let Some(version) = write.to {
                let bytes = store.read(&version.blob)?;
                self.step(write, |path, old| replace(workspace, path, old, &version, &bytes))?;
            }
        }
        self.set_folder_modes(0)?;
        Ok(self.conflicts())
    }

    /// Removes the old folders that are empty. Returns those that it was not allowed to.
    fn prune(&self) -> Result<Vec<Vec<u8>>, SnapshotError> {
        let mut refused = Vec::new();
        for &(path, _) in self.old_folders.iter().rev() {
            match in_parent(self.workspace, path, Folder::prune) {
                Err(error) if is_refused(&error) => refused.push(path.to_vec()),
                pruned => pruned.map_err(SnapshotError::workspace)?,
            }
        }
        Ok(refused)
    }

    /// Inner ones go first. With no `extra` bits this is the last try, so a refusal counts as a conflict.
    fn set_folder_modes(&mut self, extra: u32) -> Result<(), SnapshotError> {
        let read_only = self.old_folders.iter().filter(|(_, mode)| mode & 0o700 != 0o700);
        for &(path, mode) in self.new_folders.iter().chain(read_only).rev() {
            match self.workspace.descend(path).and_then(|folder| folder.set_mode(mode | extra)) {
                Err(error) if is_refused(&error) => {
                    self.conflicts.extend((extra == 0).then(|| path.to_vec()));
                }
                Err(error) if error.kind() == ErrorKind::NotFound || is_in_the_way(&error) => {}
                outcome => outcome.map_err(SnapshotError::workspace)?,
            }
        }
        Ok(())
    }

    /// Looks once more just before the change, since someone may be typing.
    fn step(
        &mut self,
        difference: Difference,
        change: impl FnOnce(&[u8], Option<Stat>) -> io::Result<()>,
    ) -> Result<(), SnapshotError> {
        let conflict = match progress(self.workspace, &difference).map_err(SnapshotError::workspace)? {
            Progress::Done => false,
            Progress::Conflict => true,
            Progress::ToDo(old) => match change(&difference.path, old) {
                Ok(()) => false,
                Err(error) if is_in_the_way(&error) || is_refused(&error) => true,
                Err(error) => return Err(SnapshotError::workspace(error)),
            },
        };
        self.conflicts.extend(conflict.then_some(difference.path));
        Ok(())
    }
}

fn is_refused(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
}

/// Sorted by where they go, so that a folder arrives before what belongs in it.
fn moves<'a>(from: &'a Manifest, to: &'a Manifest) -> Vec<Move<'a>> {
    let only_in = |here: &'a Manifest, there: &'a Manifest| {
        here.left_out()
            .filter(|(path, ..)| there.lacks(path))
            .filter_map(|(path, _, trace)| Some((trace?.file_id()?, path)))
    };
    let mut sources: HashMap<_, _> = only_in(from, to).collect();
    only_in(to, from).filter_map(|(id, to)| Some(Move { from: sources.remove(&id)?, to, id })).collect()
}

/// False if it is in neither place, or its place is taken. It replaces nothing.
fn move_back(workspace: &Folder, &Move { from, to, id }: &Move) -> io::Result<bool> {
    let is_at = |path| trace_at(workspace, path).and_then(|trace| trace.file_id()) == Some(id);
    let (true, Parent::Found(source)) = (is_at(from), workspace.parent_of(from)?) else { return Ok(is_at(to)) };
    let moved = workspace.make_parent_of(to).and_then(|target| {
        source.move_to(name_of(from), &target, name_of(to))?;
        Ok(target)
    });
    moved.map_or(Ok(false), |target| target.sync().and(source.sync()).map(|()| true))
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

/// Whether a difference has been applied, going by what the workspace holds now.
fn progress(workspace: &Folder, Difference { path, from, to }: &Difference) -> io::Result<Progress> {
    let largest = [from, to].into_iter().flatten().map(|side| side.blob.size).max();
    let (present, stat) = match Present::at(workspace, path, largest.unwrap_or(0))? {
        Present::File(file) => (Some(file.version), Some(file.stat)),
        Present::NoFile => (None, None),
        Present::Foreign => return Ok(Progress::Conflict),
    };
    Ok(match present {
        _ if same_exactly(present, *to) => Progress::Done,
        _ if same_to_git(present, *from) => Progress::ToDo(stat),
        _ if same_to_git(present, *to) => Progress::Done,
        _ => Progress::Conflict,
    })
}

/// Changes the folder that holds `path`, durably. Does nothing if there is no such folder.
fn in_parent(workspace: &Folder, path: &[u8], change: impl FnOnce(&Folder, &[u8]) -> io::Result<()>) -> io::Result<()> {
    match workspace.parent_of(path)? {
        Parent::Found(parent) => change(&parent, name_of(path)).and_then(|()| parent.sync()),
        Parent::Missing | Parent::Blocked(_) => Ok(()),
    }
}

/// `old` is the file that was just found there. The new one gets its owner.
fn replace(workspace: &Folder, path: &[u8], old: Option<Stat>, version: &Version, bytes: &[u8]) -> io::Result<()> {
    let (parent, name) = (workspace.make_parent_of(path)?, name_of(path));
    if version.mode == SYMLINK {
        parent.put_link(name, bytes)?;
        return parent.sync();
    }
    parent.put_file(name, version.mode, |file| {
        if let Some(old) = old {
            // Only root may give a file away, and for anyone else there is nothing better to do.
            let _ = fchown(&*file, Some(old.st_uid), Some(old.st_gid));
        }
        file.write_all(bytes)?;
        file.sync_all()?;
        // The sync took long enough for someone to have saved the file.
        let state = |stat: Stat| (stat.st_ino, length_of(&stat), changed_at(&stat));
        if parent.stat(name)?.map(state) == old.map(state) { Ok(()) } else { Err(rustix::io::Errno::EXIST.into()) }
    })?;
    parent.sync()
}

/// Writes a whole snapshot into an empty workspace.
pub(crate) fn fill(workspace: &Folder, manifest: &Manifest, store: &mut Store) -> Result<(), SnapshotError> {
    for (path, entry) in &manifest.entries {
        let (parent, name) = (workspace.make_parent_of(path), name_of(path));
        let parent = parent.map_err(SnapshotError::workspace)?;
        let written = match entry {
            Entry::LeftOut(..) => Ok(()),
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
