//! Files for an editor: bytes as they are, guarded by ETags.

use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use candor_protocol::mask::Masker;
use cap_std::fs::{Dir, Metadata};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::atomic::{Original, flush};
use crate::seen::Version;
use crate::workspace::{names, or_dot, shown};
use crate::{FileError, Workspace};

/// The most entries or matches in one page.
pub const MAX_PAGE: usize = 1000;

/// One page of a folder's entries by name, or of a tree's by path.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FileListing)]
pub struct Listing {
    /// Hidden ones too, and ignored ones unless the listing is recursive.
    pub entries: Vec<Entry>,
    /// Where the next page begins, or null on the last.
    pub next_cursor: Option<String>,
    /// Whether a recursive listing left out folders that were too deep, too large or not readable.
    #[serde(default)]
    pub incomplete: bool,
}

/// A name in a folder.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FileEntry)]
pub struct Entry {
    /// Its own name.
    pub name: String,
    /// Relative to the workspace's root.
    pub path: String,
    /// For a link that resolves inside the workspace, its target's kind.
    pub kind: EntryKind,
    /// A file's size in bytes.
    pub size: Option<u64>,
    /// Whether it is a symbolic link.
    pub link: bool,
}

/// What an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FileKind)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A pipe, socket or device, or a link that is broken or leads outside.
    Other,
}

/// A file's bytes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Content {
    /// As they are on disk.
    #[serde(with = "candor_protocol::encoding::base64_bytes")]
    pub bytes: Vec<u8>,
    /// A hash of them, in hex, without the quotes that HTTP puts around it.
    pub etag: String,
}

/// What must be true of a file for a change to go ahead. If it is not, the answer is [`FileError::Changed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// Nothing.
    Any,
    /// `If-None-Match: *`.
    Absent,
    /// `If-Match: *`.
    Exists,
    /// `If-Match` with these ETags, quoted or not.
    Matches(Vec<String>),
}

impl Condition {
    fn holds(&self, now: Option<Version>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => now.is_none(),
            Self::Exists => now.is_some(),
            Self::Matches(etags) => now.is_some_and(|now| etags.iter().any(|tag| tag.trim_matches('"') == now.etag())),
        }
    }
}

impl Workspace {
    /// Lists the entries whose names come `after` a cursor. `limit` is held between 1 and [`MAX_PAGE`].
    pub fn list(&self, directory: &str, after: Option<&str>, limit: usize) -> Result<Listing, FileError> {
        self.entries(&self.resolve(directory)?, after, limit.clamp(1, MAX_PAGE))
    }

    /// Reads a file.
    pub fn get(&self, path: &str) -> Result<Content, FileError> {
        let bytes = self.load(&self.resolve(path)?)?;
        Ok(Content { etag: Version::of(&bytes).etag(), bytes })
    }

    /// As [`Self::get`], with secrets masked. The ETag is that of the masked bytes, so no write can pass them for the file's.
    pub fn get_masked(&self, path: &str) -> Result<Content, FileError> {
        let mut masker = Masker::new(self.mask.clone());
        let mut bytes = masker.push(&self.load(&self.resolve(path)?)?);
        bytes.extend(masker.finish());
        Ok(Content { etag: Version::of(&bytes).etag(), bytes })
    }

    /// Writes a file atomically, making its folders as needed, and gives its new ETag.
    pub fn put(&self, path: &str, bytes: &[u8], condition: Condition) -> Result<String, FileError> {
        self.save(&self.resolve_file(path)?, bytes, |now| condition.holds(now))?;
        Ok(Version::of(bytes).etag())
    }

    /// Removes a file, an empty folder, or a link (never its target).
    pub fn remove(&self, path: &str, condition: Condition) -> Result<(), FileError> {
        let (parent, name) = Path::new(path).parent().zip(Path::new(path).file_name()).ok_or(FileError::NotAFile)?;
        let path = self.resolve(parent)?.join(name);
        let slot = self.slot(&path)?;
        let found = slot.folder.symlink_metadata(name).map_err(FileError::of_path)?;
        let holds = match condition {
            Condition::Any | Condition::Exists => true,
            Condition::Absent => false,
            Condition::Matches(_) => {
                condition.holds(Original::find(&self.dir, &self.resolve(&path)?)?.as_ref().map(Original::version))
            }
        };
        if !holds {
            return Err(FileError::Changed);
        }
        let removed = if found.is_dir() { slot.folder.remove_dir(name) } else { slot.folder.remove_file(name) };
        removed.map_err(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty => FileError::invalid("the folder is not empty. Remove its files first."),
            _ => FileError::of_path(error),
        })?;
        flush(&slot.folder);
        Ok(())
    }

    /// Holds one page in memory, however large the folder is.
    pub(crate) fn entries(&self, path: &Path, after: Option<&str>, limit: usize) -> Result<Listing, FileError> {
        let folder = self.folder(path)?;
        let (mut first, mut more) = (BinaryHeap::new(), false);
        for name in names(&folder)?.filter(|name| !self.hidden.covers(path.join(name))) {
            let readable = name.to_string_lossy().into_owned();
            if after.is_none_or(|after| readable.as_str() > after) {
                first.push((readable, name));
                more |= first.len() > limit && first.pop().is_some();
            }
        }
        let next_cursor = first.peek().filter(|_| more).map(|(last, _)| last.clone());
        let entries =
            first.into_sorted_vec().into_iter().map(|(_, name)| self.entry(&folder, &name, &path.join(&name)));
        Ok(Listing { entries: entries.collect(), next_cursor, incomplete: false })
    }

    /// Describes what has this `name` in `folder`, and this `path` from the root.
    pub(crate) fn entry(&self, folder: &Dir, name: &OsStr, path: &Path) -> Entry {
        let mut found = folder.symlink_metadata(name).ok();
        let link = found.as_ref().is_some_and(Metadata::is_symlink);
        if link {
            found = self.resolve(path).ok().and_then(|target| self.dir.metadata(or_dot(&target)).ok());
        }
        let (kind, size) = match found {
            Some(found) if found.is_file() => (EntryKind::File, Some(found.len())),
            Some(found) if found.is_dir() => (EntryKind::Folder, None),
            _ => (EntryKind::Other, None),
        };
        Entry { name: name.to_string_lossy().into_owned(), path: shown(path), kind, size, link }
    }
}
