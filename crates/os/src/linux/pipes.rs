//! Pipes and terminals. No descriptor that is opened here is inherited by a program.

use std::{ffi::CString, io, os::fd::OwnedFd};

use rustix::{
    pipe::{PipeFlags, pipe_with},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
};

/// The reading end of a new pipe, and then the writing end.
pub fn nonblocking_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?)
}

/// The master of a new pseudo-terminal, and then the device that a program uses.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    let device = ioctl_tiocgptpeer(&master, flags)?;
    Ok((master, device))
}

/// A name of the user's terminal under which it can be polled. Ask only if standard error is a terminal.
pub fn terminal_path() -> io::Result<CString> {
    Ok(c"/dev/tty".into())
}
