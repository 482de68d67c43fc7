//! The only way in which this crate touches a workspace.
//!
//! Each operation names one child of an open folder and follows no symlink, so nothing that is
//! swapped in meanwhile can lead outside. `cap-std` would keep us inside too, but it follows links
//! that stay inside, and one of those could lead a revert into `.git`.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

/// Where a file is written before it takes its name. Always the same, so that a second run clears
/// what a crash left.
const PARTIAL: &[u8] = b".candor-partial";
/// No folder is entered past these, which bounds the stack, open files and memory of a walk.
const MAX_DEPTH: usize = 100;
const MAX_FOLDER_PATH_BYTES: usize = 1024;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// An open folder.
pub(crate) struct Folder(File);

/// Where a path's folders lead.
pub(crate) enum Parent<'a> {
    Found(Folder),
    Missing,
    /// The start of the path is something other than a folder.
    Blocked(&'a [u8]),
}

impl Folder {
    /// Opens a workspace. Its own path must hold no symlink either.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(candor_os::open_folder(fs::CWD, path)?.into()))
    }

    pub fn child(&self, name: &[u8]) -> io::Result<Self> {
        let flags = FOLDER | OFlags::NOFOLLOW;
        Ok(Self(fs::openat(&self.0, name, flags, Mode::empty())?.into()))
    }

    /// Opens the folder at `path`, which may be empty.
    pub fn descend(&self, path: &[u8]) -> io::Result<Self> {
        Ok(Self(candor_os::open_folder(&self.0, or_dot(path))?.into()))
    }

    /// As [`Self::descend`], but cheaper, and good only for asking the status of the folder and its children.
    pub fn locate(&self, path: &[u8]) -> io::Result<Self> {
        Ok(Self(candor_os::locate_folder(&self.0, or_dot(path))?.into()))
    }

    /// Opens the folder that holds `path`.
    pub fn parent_of<'a>(&self, path: &'a [u8]) -> io::Result<Parent<'a>> {
        let mut folder = Self(self.0.try_clone()?);
        for ancestor in ancestors(path) {
            folder = match folder.child(name_of(ancestor)) {
                Ok(child) => child,
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Parent::Missing),
                Err(error) if is_in_the_way(&error) => return Ok(Parent::Blocked(ancestor)),
                Err(error) => return Err(error),
            };
        }
        Ok(Parent::Found(folder))
    }

    /// Opens the folder that holds `path`, making what is missing.
    pub fn make_parent_of(&self, path: &[u8]) -> io::Result<Self> {
        let root = Self(self.0.try_clone()?);
        ancestors(path).try_fold(root, |folder, ancestor| folder.make_child(name_of(ancestor), 0o777))
    }

    /// Opens a child folder, making it if need be. Its owner can always use a new one.
    pub fn make_child(&self, name: &[u8], mode: u32) -> io::Result<Self> {
        match self.child(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        match fs::mkdirat(&self.0, name, Mode::from_raw_mode((mode | 0o700) as _)) {
            Ok(()) | Err(Errno::EXIST) => self.child(name),
            Err(error) => Err(error.into()),
        }
    }

    /// The children's names, sorted. Stops after `limit` and one more.
    pub fn names(&self, limit: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." | PARTIAL => {}
                _ if names.len() > limit => break,
                name => names.push(name.to_vec()),
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    /// What is at `name`, if anything. A symlink is itself.
    pub fn stat(&self, name: impl rustix::path::Arg) -> io::Result<Option<Stat>> {
        match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn own_stat(&self) -> io::Result<Stat> {
        Ok(fs::fstat(&self.0)?)
    }

    /// When `name` was made, in nanoseconds since 1970, if the file system keeps that.
    pub fn born_at(&self, name: &[u8]) -> Option<u64> {
        candor_os::born_at(&self.0, name).map(|born| nanoseconds(born.tv_sec, born.tv_nsec.cast_unsigned()))
    }

    /// Whether this folder's times are sure to change with its names. On some network and FUSE mounts they do not.
    pub fn has_reliable_times(&self) -> bool {
        candor_os::has_reliable_times(&self.0)
    }

    /// Reads at most `limit` bytes. Returns the status from before the read, so that any write since then shows.
    pub fn read_file(&self, name: &[u8], limit: u64, buffer: &mut Vec<u8>) -> io::Result<Stat> {
        let (file, stat) = self.open_file(name)?;
        buffer.clear();
        buffer.reserve(length_of(&stat).min(limit) as usize);
        file.take(limit).read_to_end(buffer)?;
        Ok(stat)
    }

    /// Opens a regular file. It does not wait on a pipe that has taken the file's place.
    pub fn open_file(&self, name: &[u8]) -> io::Result<(File, Stat)> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = fs::openat(&self.0, name, flags, Mode::empty())?;
        let stat = fs::fstat(&file)?;
        match type_of(&stat) {
            FileType::RegularFile => Ok((file.into(), stat)),
            _ => Err(ErrorKind::InvalidInput.into()),
        }
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    /// Puts a new file at `name` in one step, so never writes through a link that was there.
    pub fn put_file(&self, name: &[u8], mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        self.put(name, || {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(&self.0, PARTIAL, flags, Mode::RUSR | Mode::WUSR)?);
            file.set_permissions(Permissions::from_mode(mode & 0o777))?;
            fill(&mut file)
        })
    }

    pub fn put_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        self.put(name, || Ok(fs::symlinkat(target, &self.0, PARTIAL)?))
    }

    fn put(&self, name: &[u8], make_partial: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.remove_file(PARTIAL)?;
        let result = make_partial().and_then(|()| Ok(fs::renameat(&self.0, PARTIAL, &self.0, name)?));
        if result.is_err() {
            self.remove_file(PARTIAL)?;
        }
        result
    }

    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        match fs::unlinkat(&self.0, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Moves `name` into another folder, unless something is there already.
    pub fn move_to(&self, name: &[u8], folder: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(fs::renameat_with(&self.0, name, &folder.0, new_name, fs::RenameFlags::NOREPLACE)?)
    }

    /// Sets this folder's permissions. Its setgid and sticky bits stay.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let old = self.0.metadata()?.permissions().mode();
        if old & 0o777 == mode { Ok(()) } else { self.0.set_permissions(Permissions::from_mode(old & 0o7000 | mode)) }
    }

    /// Removes `name` if it is an empty folder.
    pub fn prune(&self, name: &[u8]) -> io::Result<()> {
        match fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR).map_err(io::Error::from) {
            Err(error) if error.kind() != ErrorKind::NotFound && !is_in_the_way(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes this folder's list of names durable.
    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    /// Makes thousands of new files durable, for far less than a sync of each.
    pub fn sync_file_system(&self) -> io::Result<()> {
        candor_os::sync_file_system(&self.0)
    }
}

fn or_dot(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(if path.is_empty() { b"." } else { path }))
}

/// Whether an operation failed because a path holds another kind of thing than it needs.
pub(crate) fn is_in_the_way(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOTDIR | Errno::LOOP | Errno::ISDIR | Errno::NOTEMPTY | Errno::EXIST)
    )
}

pub(crate) fn type_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The permission bits, without setuid, setgid and sticky.
#[allow(clippy::useless_conversion, reason = "the field's type differs between systems")]
pub(crate) fn mode_of(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o777
}

pub(crate) fn length_of(stat: &Stat) -> u64 {
    stat.st_size.unsigned_abs()
}

/// The last change to the content or the status, in nanoseconds since 1970.
pub(crate) fn changed_at(stat: &Stat) -> u64 {
    nanoseconds(stat.st_ctime, stat.st_ctime_nsec as _)
}

/// The last write, in nanoseconds since 1970. A program can set it.
pub(crate) fn written_at(stat: &Stat) -> u64 {
    nanoseconds(stat.st_mtime, stat.st_mtime_nsec as _)
}

fn nanoseconds(seconds: i64, fraction: u64) -> u64 {
    seconds.cast_unsigned().wrapping_mul(1_000_000_000).wrapping_add(fraction)
}

/// `a` and `a/b`, for `a/b/c`. A path is bytes, relative to the workspace, with no `.` or `..`.
pub(crate) fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = path.iter().enumerate().filter(|&(_, &byte)| byte == b'/');
    slashes.map(|(at, _)| &path[..at])
}

pub(crate) fn name_of(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    match folder {
        [] => name.to_vec(),
        _ => [folder, b"/", name].concat(),
    }
}

pub(crate) fn is_too_deep(folder: &[u8]) -> bool {
    folder.len() > MAX_FOLDER_PATH_BYTES || ancestors(folder).count() >= MAX_DEPTH
}

pub(crate) fn display(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
