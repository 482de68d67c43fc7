//! What is at one path of the workspace at this moment, whatever a `.gitignore` says.

use std::io::{self, ErrorKind};

use rustix::fs::{FileType, Stat};

use crate::folder::{Folder, Parent, is_in_the_way, length_of, mode_of, name_of, type_of};
use crate::manifest::{SYMLINK, Trace, Version};
use crate::store::Blob;

pub(crate) enum Present {
    /// Nothing, or a folder.
    NoFile,
    File(Box<PresentFile>),
    /// Something that no snapshot could hold: too large, unreadable or special.
    Foreign,
}

/// A regular file or a symlink.
pub(crate) struct PresentFile {
    pub version: Version,
    pub bytes: Vec<u8>,
    /// From before the bytes were read.
    pub stat: Stat,
}

impl Present {
    /// A file over `limit` is not read.
    pub fn at(workspace: &Folder, path: &[u8], limit: u64) -> io::Result<Self> {
        use ErrorKind::{InvalidInput, NotFound, PermissionDenied};
        Self::read(workspace, path, limit).or_else(|error| {
            let is_foreign =
                is_in_the_way(&error) || matches!(error.kind(), InvalidInput | NotFound | PermissionDenied);
            if is_foreign { Ok(Self::Foreign) } else { Err(error) }
        })
    }

    fn read(workspace: &Folder, path: &[u8], limit: u64) -> io::Result<Self> {
        let Parent::Found(parent) = workspace.parent_of(path)? else { return Ok(Self::NoFile) };
        let (name, mut bytes) = (name_of(path), Vec::new());
        let Some(stat) = parent.stat(name)? else { return Ok(Self::NoFile) };
        let (mode, stat) = match type_of(&stat) {
            FileType::Directory => return Ok(Self::NoFile),
            FileType::Symlink => {
                bytes = parent.read_link(name)?;
                (SYMLINK, stat)
            }
            FileType::RegularFile if length_of(&stat) <= limit => {
                let stat = parent.read_file(name, limit.saturating_add(1), &mut bytes)?;
                if bytes.len() as u64 > limit {
                    return Ok(Self::Foreign);
                }
                (mode_of(&stat), stat)
            }
            _ => return Ok(Self::Foreign),
        };
        Ok(Self::File(Box::new(PresentFile { version: Version { mode, blob: Blob::of(&bytes) }, bytes, stat })))
    }
}

/// `None` if nothing can be seen at `path`.
pub(crate) fn trace_at(workspace: &Folder, path: &[u8]) -> Option<Trace> {
    let Parent::Found(parent) = workspace.parent_of(path).ok()? else { return None };
    Some(Trace::of(&parent, name_of(path), &parent.stat(name_of(path)).ok()??))
}

/// `None` if nothing can be seen at `path`.
pub(crate) fn stat_at(workspace: &Folder, path: &[u8]) -> Option<Stat> {
    let Parent::Found(parent) = workspace.parent_of(path).ok()? else { return None };
    parent.stat(name_of(path)).ok()?
}
