//! Opening folders safely, and what a file system keeps and promises.

use std::{
    ffi::c_int,
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::Path,
    ptr,
};

use rustix::{
    fs::{self, AtFlags, FallocateFlags, FileType, OFlags},
    io::Errno,
    path::Arg,
    time::{ClockId, Timespec},
};

use crate::portable::walk;

pub const FILE_CLOCK: ClockId = ClockId::Realtime;
pub const NAMES_IGNORE_CASE: bool = true;

/// Opens a folder that may be entered, even if it may not be listed.
const SEARCH: OFlags = OFlags::from_bits_retain(libc::O_SEARCH.cast_unsigned());

pub fn open_folder(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    walk::open_folder(from.as_fd(), path, SEARCH)
}

/// No cheaper than [`open_folder`]: cap-std takes the descriptor for one that it can list.
pub fn locate_folder(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    open_folder(from, path)
}

/// There is no way to ask.
pub fn is_cached_folder(_path: &Path) -> bool {
    false
}

/// The kernel's answer for a folder is `PERM`, as it is for a locked file.
pub fn unlink(folder: impl AsFd, name: impl Arg + Copy) -> Result<(), Errno> {
    let kind = || fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|it| FileType::from_raw_mode(it.st_mode));
    match fs::unlinkat(&folder, name, AtFlags::empty()) {
        Err(Errno::PERM) if kind() == Ok(FileType::Directory) => Err(Errno::ISDIR),
        outcome => outcome,
    }
}

/// Giving a file an earlier time of writing moves this back too.
pub fn born_at(folder: impl AsFd, name: &[u8]) -> Option<Timespec> {
    let found = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    (found.st_birthtime > 0).then_some(Timespec { tv_sec: found.st_birthtime, tv_nsec: found.st_birthtime_nsec })
}

/// Only on APFS. HFS+ counts in whole seconds.
pub fn has_reliable_times(folder: impl AsFd) -> bool {
    fs::fstatfs(folder).is_ok_and(|found| found.f_fstypename.map(i8::cast_unsigned).starts_with(b"apfs\0"))
}

#[expect(unsafe_code, reason = "no crate wraps fsync_volume_np, and sync does not wait for the disk")]
pub fn sync_file_system(folder: impl AsFd) -> io::Result<()> {
    const SYNC_VOLUME_FULLSYNC: c_int = 1;
    const SYNC_VOLUME_WAIT: c_int = 2;
    // SAFETY: this is how unistd.h declares it, and it takes no pointer.
    unsafe extern "C" {
        safe fn fsync_volume_np(descriptor: c_int, flags: c_int) -> c_int;
    }
    match fsync_volume_np(folder.as_fd().as_raw_fd(), SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT) {
        0 => Ok(()),
        number => Err(io::Error::from_raw_os_error(number)),
    }
}

/// The file gets that length too. Room is added to what it has, so that is given up first.
pub fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    file.set_len(0)?;
    Ok(fs::fallocate(file, FallocateFlags::empty(), 0, bytes)?)
}

#[expect(unsafe_code, reason = "an access list is no extended attribute here, and only fcopyfile copies both")]
pub fn copy_attributes(original: impl AsFd, heir: impl AsFd) -> io::Result<()> {
    let (original, heir) = (original.as_fd().as_raw_fd(), heir.as_fd().as_raw_fd());
    // SAFETY: both descriptors are open, and the state may be null.
    let status = unsafe { libc::fcopyfile(original, heir, ptr::null_mut(), libc::COPYFILE_ACL | libc::COPYFILE_XATTR) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
