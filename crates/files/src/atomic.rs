//! Replaces a file in one step: a reader, or a crash, finds all of the old content or all of the new.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use cap_std::fs::{Dir, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use crate::error::{HARD_LINKED, OTHER_OWNER, READ_ONLY};
use crate::seen::Version;
use crate::workspace::{check_size, open_file, or_dot, read_all};
use crate::{FileError, Workspace};

/// Writers lock a folder, which also covers two spellings of one name on a case-blind disk. These are not file
/// locks, because a command could hold one of those for ever.
static FOLDER_LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];

/// A name in a folder, which no other thread of this process changes while the value lives.
pub(crate) struct Slot<'a> {
    pub(crate) folder: Dir,
    pub(crate) name: &'a OsStr,
    _lock: MutexGuard<'static, ()>,
}

/// A file as it was found.
pub(crate) struct Original {
    file: File,
    metadata: Metadata,
    pub(crate) bytes: Vec<u8>,
}

impl Original {
    /// Reads the file, if there is one.
    pub(crate) fn find(dir: &Dir, path: &Path) -> Result<Option<Self>, FileError> {
        let file = match open_file(dir, path) {
            Err(FileError::NotFound) => return Ok(None),
            opened => opened?,
        };
        let metadata = file.metadata().map_err(FileError::Io)?;
        Ok(Some(Self { bytes: read_all(&file, Vec::new())?, file, metadata }))
    }

    pub(crate) fn version(&self) -> Version {
        Version::of(&self.bytes)
    }

    /// A rename would pass over a read-only mode, and would part a file from its other names.
    pub(crate) fn check_replaceable(&self) -> Result<(), FileError> {
        if self.metadata.permissions().readonly() {
            Err(FileError::Protected(READ_ONLY))
        } else if self.metadata.nlink() > 1 {
            Err(FileError::Protected(HARD_LINKED))
        } else {
            Ok(())
        }
    }

    /// Gives `draft` this file's owner, mode and extended attributes, access lists among them.
    fn copy_metadata_to(&self, draft: &File) -> Result<(), FileError> {
        let (old, new) = (&self.metadata, draft.metadata().map_err(FileError::Io)?);
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            std::os::unix::fs::fchown(draft, Some(old.uid()), Some(old.gid())).map_err(|error| match error.kind() {
                // The second is for an owner that this user namespace cannot name.
                std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::InvalidInput => {
                    FileError::Protected(OTHER_OWNER)
                }
                _ => FileError::Io(error),
            })?;
        }
        candor_os::copy_attributes(&self.file, draft).map_err(FileError::Io)?;
        draft.set_permissions(old.permissions()).map_err(FileError::Io)
    }
}

impl Workspace {
    /// Locks the folder of a resolved path. That folder must exist.
    pub(crate) fn slot<'a>(&self, path: &'a Path) -> Result<Slot<'a>, FileError> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(FileError::NotAFile)?;
        let folder = self.folder(parent)?;
        let identity = folder.dir_metadata().map_err(FileError::Io)?;
        let mut hasher = DefaultHasher::new();
        (identity.dev(), identity.ino()).hash(&mut hasher);
        let lock = candor_share::lock(&FOLDER_LOCKS[hasher.finish() as usize % FOLDER_LOCKS.len()]);
        Ok(Slot { folder, name, _lock: lock })
    }

    /// Makes `bytes` the content of a resolved path, if what is there now (`None`: nothing) is `expected`.
    pub(crate) fn save(
        &self,
        path: &Path,
        bytes: &[u8],
        expected: impl Fn(Option<Version>) -> bool,
    ) -> Result<(), FileError> {
        check_size(bytes.len())?;
        let missing = self.missing_folders(path);
        if !missing.is_empty() && !expected(None) {
            return Err(FileError::Changed);
        }
        let saved = self.make_folders(&missing).and_then(|()| {
            let slot = self.slot(path)?;
            let original = Original::find(&slot.folder, slot.name.as_ref())?;
            if !expected(original.as_ref().map(Original::version)) {
                return Err(FileError::Changed);
            }
            slot.replace(original.as_ref(), bytes)
        });
        if saved.is_err() {
            // Only an empty folder can be removed, so this takes back nothing but our own work.
            missing.iter().for_each(|folder| drop(self.dir.remove_dir(folder)));
        }
        saved
    }

    /// The folders that a resolved file lacks, innermost first.
    pub(crate) fn missing_folders<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        path.ancestors().skip(1).take_while(|folder| !self.dir.exists(or_dot(folder))).collect()
    }

    pub(crate) fn make_folders(&self, innermost_first: &[&Path]) -> Result<(), FileError> {
        for folder in innermost_first.iter().rev() {
            match self.dir.create_dir(folder) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(FileError::of_path(error)),
                _ => flush(&self.folder(folder.parent().unwrap_or(folder))?),
            }
        }
        Ok(())
    }
}

/// Whether this names a file that is about to replace another: one of [`Slot::replace`], or of a revert.
pub(crate) fn is_draft(name: &OsStr) -> bool {
    let is_random = |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let rest = name.to_str().and_then(|name| name.strip_prefix(".candor-"));
    rest.is_some_and(|rest| rest == "partial" || rest.strip_suffix(".tmp").is_some_and(is_random))
}

pub(crate) fn new_draft_name() -> String {
    format!(".candor-{:016x}.tmp", fastrand::u64(..))
}

impl Slot<'_> {
    fn replace(&self, original: Option<&Original>, bytes: &[u8]) -> Result<(), FileError> {
        original.map_or(Ok(()), Original::check_replaceable)?;
        let draft = new_draft_name();
        let published = self.write_draft(&draft, original, bytes).and_then(|()| self.publish(original, &draft));
        match published {
            Ok(()) => flush(&self.folder),
            Err(_) => drop(self.folder.remove_file(&draft)),
        }
        published
    }

    /// Writes a new file beside this one, durably, with the owner, mode and attributes of `model`.
    pub(crate) fn write_draft(&self, name: &str, model: Option<&Original>, bytes: &[u8]) -> Result<(), FileError> {
        // The draft of a private file must never be readable by others.
        let mode = if model.is_some() { 0o600 } else { 0o666 };
        let mut draft = self
            .folder
            .open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode))
            .map_err(FileError::of_path)?;
        draft.write_all(bytes).map_err(FileError::Io)?;
        model.map_or(Ok(()), |model| model.copy_metadata_to(&draft))?;
        draft.sync_all().map_err(FileError::Io)
    }

    /// Puts a draft in the place of `original`, or where there is nothing.
    pub(crate) fn publish(&self, original: Option<&Original>, draft: &str) -> Result<(), FileError> {
        match original {
            Some(original) => self.publish_over(original, draft),
            None => self.publish_new(draft),
        }
    }

    /// Other processes ignore our lock, so this checks the file once more, now that the slow flush is over.
    fn publish_over(&self, original: &Original, draft: &str) -> Result<(), FileError> {
        let stamp = |m: &Metadata| (m.ino(), m.size(), m.ctime(), m.ctime_nsec());
        if !self.folder.symlink_metadata(self.name).is_ok_and(|now| stamp(&now) == stamp(&original.metadata)) {
            return Err(FileError::Changed);
        }
        self.folder.rename(draft, &self.folder, self.name).map_err(FileError::of_path)
    }

    fn publish_new(&self, draft: &str) -> Result<(), FileError> {
        // Both are bare names in an open folder, so there is nothing for cap-std to confine.
        match rustix::fs::renameat_with(&self.folder, draft, &self.folder, self.name, RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => Err(FileError::Changed),
            // Network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match self.folder.symlink_metadata(self.name) {
                Ok(_) => Err(FileError::Changed),
                Err(_) => self.folder.rename(draft, &self.folder, self.name).map_err(FileError::of_path),
            },
            renamed => renamed.map_err(|errno| FileError::of_path(errno.into())),
        }
    }
}

/// Makes a folder's list of names durable. The change has been made by now, so a failure must not read as a refusal.
pub(crate) fn flush(folder: &Dir) {
    if let Err(error) = folder.open(".").and_then(|folder| folder.sync_all()) {
        tracing::warn!(kind = %error.kind(), "a changed folder could not be flushed to disk");
    }
}
