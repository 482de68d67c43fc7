//! The workspace's root, and how a path becomes an open file beneath it.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use candor_protocol::mask::Mask;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::{CWD, OFlags};

use crate::{FileError, PathGlobs, WorkspaceGone};

/// The largest file that is read, searched or written.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most names of one folder that are listed, or compared with a name that is missing.
pub(crate) const MAX_NAMES: usize = 10_000;
const MAX_PATH_BYTES: usize = 4096;
/// The most links that one path may go through, as on Linux.
const MAX_LINKS: usize = 40;

/// A folder that no operation leaves.
#[derive(Debug)]
pub struct Workspace {
    pub(crate) dir: Dir,
    pub(crate) root: PathBuf,
    /// Another name for the root, through a link.
    pub(crate) alias: Option<PathBuf>,
    pub(crate) mask: Mask,
    /// See [`Self::hiding`].
    pub(crate) hidden: PathGlobs,
}

impl Workspace {
    /// Opens the folder. A symlink anywhere in `root` means that it is no longer that folder.
    pub fn open(root: &Path) -> Result<Self, WorkspaceGone> {
        let dir = candor_os::locate_folder(CWD, root).map_err(|error| WorkspaceGone(error.kind()))?;
        Ok(Self {
            dir: dir.into(),
            root: root.to_owned(),
            alias: None,
            mask: Mask::default(),
            hidden: PathGlobs::default(),
        })
    }

    /// Whether the folder's file system is of a kind that is known to be local.
    pub fn is_on_own_disk(&self) -> bool {
        candor_os::has_reliable_times(&self.dir)
    }

    /// Takes absolute paths under `alias` for paths under the root. It is only a name, and is never opened.
    pub fn also_named(self, alias: Option<PathBuf>) -> Self {
        Self { alias: alias.filter(|alias| alias.is_absolute()), ..self }
    }

    /// Makes reads, searches and previews see each file's text with its secrets masked. That happens before a line is
    /// matched or cut, so neither gives a part of one away. An editor's [`Self::get`] still has the bytes as they are.
    pub fn masking(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// Gives the one name of `path`: relative to the root, with no link and no `..`. Its end need not exist.
    ///
    /// This is naming, not confinement: the answer can be stale at once, and is still opened through `cap-std`. It is
    /// needed because `cap-std` refuses every absolute link, and because a write must replace a link's target.
    pub(crate) fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, FileError> {
        let mut path = path.as_ref().to_owned();
        if home_in(&path).is_some_and(|name| self.dir.symlink_metadata(name).is_err()) {
            return Err(FileError::invalid(
                "`~` and `$HOME` are not expanded here. Use a path relative to the workspace's root, or a command for \
                 a file in the home folder.",
            ));
        }
        'links: for _ in 0..=MAX_LINKS {
            let bytes = path.as_os_str().as_encoded_bytes();
            if bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
                return Err(FileError::invalid(format!(
                    "a path must have at most {MAX_PATH_BYTES} bytes, and no NUL."
                )));
            }
            if path.is_absolute() {
                let mut roots = std::iter::once(&self.root).chain(&self.alias);
                path = roots.find_map(|root| beneath(root, &path)).ok_or(FileError::Outside)?;
            }
            let mut resolved = PathBuf::new();
            let mut parts = path.components();
            while let Some(part) = parts.next() {
                let detour = match part {
                    Component::Normal(name) => match self.dir.read_link_contents(resolved.join(name)) {
                        Ok(target) => resolved.join(target),
                        Err(_) => {
                            resolved.push(name);
                            continue;
                        }
                    },
                    Component::ParentDir if !resolved.pop() => self.root.parent().ok_or(FileError::Outside)?.to_owned(),
                    _ => continue,
                };
                path = detour.join(parts.as_path());
                continue 'links;
            }
            if self.hidden.covers(&resolved) {
                return Err(FileError::invalid("a rule of this session keeps this path from being read."));
            }
            return Ok(resolved);
        }
        Err(FileError::invalid("the path goes through a loop of symbolic links. Name the file itself."))
    }

    /// Resolves the path of a file to write. With a final `/` it can only mean a folder.
    pub(crate) fn resolve_file(&self, path: &str) -> Result<PathBuf, FileError> {
        if path.ends_with('/') { Err(FileError::NotAFile) } else { self.resolve(path) }
    }

    /// Opens a resolved folder.
    pub(crate) fn folder(&self, path: &Path) -> Result<Dir, FileError> {
        self.dir.open_dir(or_dot(path)).map_err(FileError::of_path)
    }

    /// Whether the last name in a path, which is not resolved, is that of a link.
    pub(crate) fn is_link(&self, path: &Path) -> bool {
        let entry = || Some(self.resolve(path.parent()?).ok()?.join(path.file_name()?));
        entry().is_some_and(|entry| self.dir.symlink_metadata(entry).is_ok_and(|found| found.is_symlink()))
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        self.dir.is_dir(or_dot(path))
    }

    /// Reads all of a resolved file.
    pub(crate) fn load(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        read_all(&open_file(&self.dir, path)?, Vec::new())
    }
}

/// What follows `root` in an absolute path. Nothing outside is looked at, so nothing outside can be probed.
fn beneath(root: &Path, absolute: &Path) -> Option<PathBuf> {
    let mut walked = PathBuf::new();
    let mut parts = absolute.components();
    while walked != root {
        match parts.next()? {
            Component::ParentDir => drop(walked.pop()),
            part => walked.push(part),
        }
    }
    Some(parts.as_path().to_owned())
}

/// The first name in `path`, if a shell would take it for a home folder. `~notes.txt` is only a file.
fn home_in(path: &Path) -> Option<&str> {
    let mut names = path.iter();
    let first = names.next()?.to_str()?;
    (matches!(first, "~" | "$HOME" | "${HOME}") || (first.starts_with('~') && names.next().is_some())).then_some(first)
}

/// Opens a regular file, and never waits on anything else.
pub(crate) fn open_file(dir: &Dir, path: &Path) -> Result<File, FileError> {
    // The first look is a courtesy, since merely opening a pipe wakes its writer. The one after opening decides.
    if !dir.metadata(or_dot(path)).map_err(FileError::of_path)?.is_file() {
        return Err(FileError::NotAFile);
    }
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags)).map_err(FileError::of_path)?;
    if file.metadata().map_err(FileError::Io)?.is_file() { Ok(file) } else { Err(FileError::NotAFile) }
}

/// Reads at most `limit` bytes.
pub(crate) fn read_head(file: &File, limit: usize) -> Result<Vec<u8>, FileError> {
    let mut head = Vec::with_capacity(limit);
    file.take(limit as u64).read_to_end(&mut head).map_err(FileError::Io)?;
    Ok(head)
}

/// Reads the rest of a file onto the `head` that was read before.
pub(crate) fn read_all(file: &File, mut head: Vec<u8>) -> Result<Vec<u8>, FileError> {
    let size = usize::try_from(file.metadata().map_err(FileError::Io)?.len()).unwrap_or(usize::MAX);
    check_size(size)?;
    head.reserve(size.saturating_sub(head.len()));
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut head).map_err(FileError::Io)?;
    check_size(head.len())?;
    Ok(head)
}

pub(crate) fn check_size(bytes: usize) -> Result<(), FileError> {
    if bytes > MAX_FILE_BYTES { Err(FileError::TooLarge { limit: MAX_FILE_BYTES }) } else { Ok(()) }
}

/// The names in a folder, in the system's order.
pub(crate) fn names(dir: &Dir) -> Result<impl Iterator<Item = OsString> + use<>, FileError> {
    Ok(dir.entries().map_err(FileError::of_path)?.map_while(Result::ok).map(|entry| entry.file_name()))
}

/// A resolved path as people see it.
pub(crate) fn shown(path: &Path) -> String {
    or_dot(path).to_string_lossy().into_owned()
}

/// The root resolves to the empty path, which the system calls `.`.
pub(crate) fn or_dot(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
