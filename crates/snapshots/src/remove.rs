//! Removes a tree that a stranger made: read-only in places, and of any depth.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::path::Arg;

/// A folder this deep is moved to the top and left for the next pass, which bounds the stack and the open files.
const MAX_DEPTH: usize = 64;
const MAX_PASSES: usize = 100_000;

/// Removes all that it can of the folder `path`, following no symlink, and reports the first thing that stays.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if path.is_file() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let mut passes = (0..MAX_PASSES).map(|_| remove(fs::CWD, path, None, 0));
    Ok(passes.find(|outcome| *outcome != Err(Errno::NOTEMPTY)).unwrap_or(Err(Errno::NOTEMPTY))?)
}

fn remove(parent: BorrowedFd, name: impl Arg + Copy, top: Option<BorrowedFd>, depth: usize) -> Result<()> {
    let outcome = match candor_os::unlink(parent, name) {
        Err(Errno::ISDIR) => remove_folder(parent, name, top, depth),
        outcome => outcome,
    };
    if outcome == Err(Errno::NOENT) { Ok(()) } else { outcome }
}

fn remove_folder(parent: BorrowedFd, name: impl Arg + Copy, top: Option<BorrowedFd>, depth: usize) -> Result<()> {
    // Build tools leave read-only folders. No process of the session is alive by now to swap one for a link.
    let _ = fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty());
    if let Some(top) = top.filter(|_| depth == MAX_DEPTH) {
        return fs::renameat(parent, name, top, format!("{:x}", fastrand::u128(..)));
    }
    let folder = fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let mut outcome = Ok(());
    for entry in Dir::read_from(&folder)? {
        let entry = entry?;
        if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
            outcome = outcome.and(remove(folder.as_fd(), entry.file_name(), top.or(Some(folder.as_fd())), depth + 1));
        }
    }
    outcome.and_then(|()| fs::unlinkat(parent, name, AtFlags::REMOVEDIR))
}
