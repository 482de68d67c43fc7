//! The project quotas of XFS and ext4.

use std::{fs::File, io, os::fd::AsRawFd};

/// `struct fsxattr` of linux/fs.h.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Attributes {
    flags: u32,
    extent_size: u32,
    extents: u32,
    project: u32,
    rest: [u32; 3],
}

const GET_ATTRIBUTES: libc::Ioctl = libc::_IOR::<Attributes>(b'X' as u32, 31);
const SET_ATTRIBUTES: libc::Ioctl = libc::_IOW::<Attributes>(b'X' as u32, 32);
const PROJECT_INHERIT: u32 = 0x200;
const PROJECT_QUOTA: libc::c_int = 2;

/// The project that a file is counted against.
pub fn project_of(file: &File) -> io::Result<u32> {
    Ok(attributes(file)?.project)
}

/// Counts a file against a project. A folder passes that on to all that is made in it.
pub fn set_project(file: &File, project: u32, is_folder: bool) -> io::Result<()> {
    let old = attributes(file)?;
    let flags = if is_folder { old.flags | PROJECT_INHERIT } else { old.flags };
    exchange_attributes(file, SET_ATTRIBUTES, Attributes { project, flags, ..old }).map(drop)
}

fn attributes(file: &File) -> io::Result<Attributes> {
    exchange_attributes(file, GET_ATTRIBUTES, Attributes::default())
}

#[expect(unsafe_code, reason = "no crate wraps this ioctl")]
fn exchange_attributes(file: &File, request: libc::Ioctl, mut attributes: Attributes) -> io::Result<Attributes> {
    // SAFETY: both requests read or write one `Attributes`, for which any bytes are valid.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), request, &raw mut attributes) };
    if status == 0 { Ok(attributes) } else { Err(io::Error::last_os_error()) }
}

/// Limits a project on the file system of `folder`.
#[expect(unsafe_code, reason = "no crate wraps quotactl_fd")]
pub fn set_project_limit(folder: &File, id: u32, bytes: u64, files: u64) -> io::Result<()> {
    let quota = libc::dqblk {
        dqb_bhardlimit: bytes / 1024,
        dqb_bsoftlimit: 0,
        dqb_curspace: 0,
        dqb_ihardlimit: files,
        dqb_isoftlimit: 0,
        dqb_curinodes: 0,
        dqb_btime: 0,
        dqb_itime: 0,
        dqb_valid: libc::QIF_LIMITS,
    };
    let command = libc::QCMD(libc::Q_SETQUOTA, PROJECT_QUOTA);
    // SAFETY: this command reads one `dqblk`, which outlives the call.
    let status = unsafe { libc::syscall(libc::SYS_quotactl_fd, folder.as_raw_fd(), command, id, &raw const quota) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
