//! Pipes and terminals. A descriptor's flags are set in a second step, which is safe in a process with one thread.

use std::{ffi::CString, io, os::fd::OwnedFd};

use rustix::{io::ioctl_fionbio, termios::ttyname};

pub use crate::portable::pty::open_pty;

pub fn nonblocking_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    ioctl_fionbio(&reader, true)?;
    ioctl_fionbio(&writer, true)?;
    Ok((reader.into(), writer.into()))
}

/// The device's own name, since kqueue refuses `/dev/tty`.
pub fn terminal_path() -> io::Result<CString> {
    Ok(ttyname(io::stderr(), Vec::new())?)
}
