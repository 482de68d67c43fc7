//! What both systems answer with.

use std::{ffi::OsStr, net::SocketAddr};

use rustix::process::Pid;

/// A row of the process table.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: Pid,
    pub parent: i32,
    pub session: i32,
    /// Counted only where there is a sandbox to limit them. Otherwise 1.
    pub threads: u64,
    pub state: ProcessState,
}

/// The state of a process's first thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProcessState {
    Running,
    Stopped,
    Ended,
}

impl Process {
    /// A process whose first thread has ended reads as a zombie while its other threads run.
    pub fn is_alive(&self) -> bool {
        self.state != ProcessState::Ended || self.threads > 1
    }
}

/// Tells a socket from all others on the host, whichever process holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketId(pub u64);

/// A TCP socket that listens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    pub socket: SocketId,
}

/// Something that has happened in a watched folder.
pub struct WatchEvent<'a> {
    /// The number that the folder's watch was given.
    pub watch: i32,
    /// The entry that it is about. With none, it is about the folder itself.
    pub name: Option<&'a OsStr>,
    pub is_folder: bool,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Its mode, owner or times.
    Attributes,
    Content,
    CameOrWent,
}
