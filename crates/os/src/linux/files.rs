//! Opening folders safely, and what a file system keeps and promises.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, FallocateFlags, Mode, OFlags, ResolveFlags, StatxFlags, XattrFlags},
    io::Errno,
    path::Arg,
    time::{ClockId, Timespec},
};

/// The clock that stamps files.
pub const FILE_CLOCK: ClockId = ClockId::RealtimeCoarse;
/// Whether, on the usual file system, two names that differ only in case are one file.
pub const NAMES_IGNORE_CASE: bool = false;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);
/// The limit on one extended attribute, and on the list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// The magic numbers of ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
const RELIABLE_FILE_SYSTEMS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];

/// Opens the folder at `path`, which starts at `from` unless it is absolute. A symlink anywhere in it is an error.
pub fn open_folder(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(fs::openat2(from, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// As [`open_folder`], but cheaper, and good only for asking its status and as the start of other paths.
pub fn locate_folder(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(fs::openat2(from, path, FOLDER | OFlags::PATH, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Whether [`locate_folder`] would succeed, as far as the kernel knows without reading a disk. Only a network mount can
/// make it wait. Before Linux 5.12 the answer is always no.
pub fn is_cached_folder(path: &Path) -> bool {
    let from_memory = ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
    fs::openat2(fs::CWD, path, FOLDER | OFlags::PATH, Mode::empty(), from_memory).is_ok()
}

/// Removes a name. For a folder, the error is `ISDIR`.
pub fn unlink(folder: impl AsFd, name: impl Arg + Copy) -> Result<(), Errno> {
    fs::unlinkat(folder, name, AtFlags::empty())
}

/// When `name` was made, if the file system keeps that. A symlink is itself.
pub fn born_at(folder: impl AsFd, name: &[u8]) -> Option<Timespec> {
    let found = fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME).ok()?;
    let is_kept = found.stx_mask & StatxFlags::BTIME.bits() != 0;
    is_kept.then(|| Timespec { tv_sec: found.stx_btime.tv_sec, tv_nsec: found.stx_btime.tv_nsec.into() })
}

/// Whether a folder's times are sure to change with its names. On some network and FUSE mounts they do not.
pub fn has_reliable_times(folder: impl AsFd) -> bool {
    fs::fstatfs(folder).is_ok_and(|found| RELIABLE_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}

/// Makes all that was written to the file system of `folder` durable.
pub fn sync_file_system(folder: impl AsFd) -> io::Result<()> {
    Ok(fs::syncfs(folder)?)
}

/// Takes room on the disk for `file`. It stays empty, so that nothing is written and a copy does not carry the room.
pub fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    Ok(fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, bytes)?)
}

/// Gives a new file the extended attributes and the access list of the one that it will replace.
pub fn copy_attributes(original: impl AsFd, heir: impl AsFd) -> io::Result<()> {
    // The new file may have an access list from its folder, which the original need not have.
    let _ = fs::fremovexattr(&heir, "system.posix_acl_access");
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = match fs::flistxattr(&original, &mut names[..]) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(()),
        listed => listed?,
    };
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    // Security labels and capabilities are the kernel's to give.
    for name in names[..length].split(|&b| b == 0).filter(|n| !n.is_empty() && !n.starts_with(b"security.")) {
        let length = fs::fgetxattr(&original, name, &mut value[..])?;
        fs::fsetxattr(&heir, name, &value[..length], XattrFlags::empty())?;
    }
    Ok(())
}
