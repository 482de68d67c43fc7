//! Opening a path name by name, where there is no `openat2`.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{Mode, OFlags, openat},
    io::Errno,
};

/// Opens a folder for reading, and follows no symlink. Each name is looked up in the open folder before it, so nothing
/// that is swapped in meanwhile can lead elsewhere. Those on the way are opened with the flags `passing`.
pub fn open_folder(from: BorrowedFd, path: &Path, passing: OFlags) -> io::Result<OwnedFd> {
    let mut names = path.iter().peekable();
    let mut reached: Option<OwnedFd> = None;
    while let Some(name) = names.next() {
        let access = if names.peek().is_some() { passing } else { OFlags::RDONLY };
        let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        reached = Some(openat(reached.as_ref().map_or(from, AsFd::as_fd), name, flags, Mode::empty())?);
    }
    Ok(reached.ok_or(Errno::NOENT)?)
}
