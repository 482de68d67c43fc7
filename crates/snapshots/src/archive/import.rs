//! Unpacks a tar over a workspace.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::FileType;

use super::stage::{Item, Items, Spooled, stage};
use super::{ArchiveError, Imported, invalid};
use crate::Stop;
use crate::folder::{Folder, Parent, name_of, type_of};

/// An archive that has been read to its end and checked, and that has changed nothing yet.
pub struct Staged {
    items: Items,
    spool: File,
}

impl Staged {
    /// Reads a tar, plain or gzipped, into the folder `staging`.
    pub fn read(input: impl Read, staging: &Path, limit: u64) -> Result<Self, ArchiveError> {
        // The file has no name, so not even a crash leaves it behind.
        let spool = std::fs::create_dir_all(staging).and_then(|()| tempfile::tempfile_in(staging));
        let spool = spool.map_err(ArchiveError::Io)?;
        Ok(Self { items: stage(input, &spool, limit)?, spool })
    }

    /// Writes it as a plain tar, to be unpacked on another machine.
    pub fn repack(&self, out: impl io::Write) -> io::Result<()> {
        super::export::repack(&self.items, &self.spool, out)
    }

    /// Replaces files of the same name and leaves all others.
    ///
    /// A refusal has changed nothing. Only an I/O failure, such as a full disk, leaves some files new and the rest old.
    /// Owners and setuid bits are dropped. Symlinks are kept whatever they point to, and never followed.
    pub fn unpack(self, workspace: &Path) -> Result<Imported, ArchiveError> {
        self.unpack_until(workspace, &Stop::default())
    }

    /// As [`Self::unpack`]. If it is stopped, some files are new and the rest old.
    pub fn unpack_until(self, workspace: &Path, stop: &Stop) -> Result<Imported, ArchiveError> {
        let root = Folder::open(workspace).map_err(ArchiveError::Io)?;
        for (path, item) in &self.items {
            if let Some(problem) = clash(&root, path, item).map_err(ArchiveError::Io)? {
                return Err(invalid(path, problem));
            }
        }
        unpack(&root, &self.items, &self.spool, stop).map_err(ArchiveError::Io)
    }
}

/// Each folder is listed before what it holds, so what blocks a path is found at its own entry.
fn clash(root: &Folder, path: &[u8], item: &Item) -> io::Result<Option<&'static str>> {
    let Parent::Found(parent) = root.parent_of(path)? else {
        return Ok(None);
    };
    let present = parent.stat(name_of(path))?;
    Ok(present.and_then(|present| match (item, type_of(&present)) {
        (Item::Folder { .. }, FileType::Directory) => None,
        (Item::Folder { .. }, _) => Some("is a folder in the archive, but a file or link in the workspace; remove one"),
        (_, FileType::Directory) => Some("is a folder in the workspace, but not in the archive; remove one"),
        _ => None,
    }))
}

fn unpack(root: &Folder, items: &Items, spool: &File, stop: &Stop) -> io::Result<Imported> {
    let mut imported = Imported::default();
    for (path, item) in items {
        stop.check().map_err(|stopped| io::Error::new(io::ErrorKind::Interrupted, stopped))?;
        let (parent, name) = (root.make_parent_of(path)?, name_of(path));
        match item {
            Item::Folder { mode } => {
                parent.make_child(name, *mode)?;
                imported.folders += 1;
            }
            Item::Symlink { target } => {
                parent.put_link(name, target)?;
                imported.symlinks += 1;
            }
            Item::File(spooled) => {
                // A file that its owner cannot read would be missing from every snapshot.
                parent.put_file(name, spooled.mode | 0o400, |file| copy(spool, spooled, file))?;
                imported.files += 1;
                imported.bytes += spooled.size;
            }
        }
    }
    root.sync_file_system()?;
    Ok(imported)
}

fn copy(mut spool: &File, spooled: &Spooled, file: &mut File) -> io::Result<()> {
    spool.seek(SeekFrom::Start(spooled.offset))?;
    io::copy(&mut spool.take(spooled.size), file)?;
    match SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(spooled.modified)) {
        Some(modified) => file.set_modified(modified),
        None => Ok(()),
    }
}
