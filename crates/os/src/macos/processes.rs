//! Looking at processes through libproc. There is no subreaper, so orphans are [found by their sessions](Sessions).

use std::{
    ffi::OsStr,
    io,
    os::{fd::RawFd, unix::ffi::OsStrExt},
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use rustix::process::{Pid, getpid};

use super::{lacks, libproc};
use crate::{
    Process, ProcessState,
    portable::{arguments::arguments, sessions::Sessions},
};

/// A daemon that begins a session and loses its parent between two calls of [`processes`] is never found.
pub const ADOPTS_ORPHANS: bool = false;
/// `OPEN_MAX`. `setrlimit` may refuse more, whatever the hard limit says.
pub const MAX_OPEN_FILES: u64 = 10_240;
pub const OWN_DESCRIPTORS: &str = "/dev/fd";

/// `ps -E` prints each environment after the arguments. The `=` leaves out a shell that has the value as an argument.
pub const LIST_MARKED_PROCESSES: &str = r#"
/bin/ps -AEww -o pid= -o command= | while read -r pid rest; do
    case $rest in *"=$1"*) echo "$pid" ;; esac
done
"#;

/// The kernel's own bits for how a file is open.
const FREAD: u32 = 1;
const FWRITE: u32 = 2;
const APPEND: u32 = libc::O_APPEND.cast_unsigned();

/// One for the whole process, as being a subreaper is.
static SESSIONS: Mutex<Sessions> = Mutex::new(Sessions::new());

/// Nothing can be asked of the kernel. [`follow_session`] does what can be done.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// Call [`processes`] often from then on: that is when new sessions are seen, and ended ones forgotten.
pub fn follow_session(leader: Pid) {
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner).follow(leader);
}

/// Nothing can be asked of the kernel, so the caller outlives a parent that is killed.
pub fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub fn hide_memory() -> io::Result<()> {
    Err(lacks("way to hide a process's environment from its user"))
}

/// An orphan of a followed session has the parent that a subreaper would have given it. Zombies are left out.
pub fn processes() -> io::Result<Vec<Process>> {
    let mut found = Vec::from_iter(libproc::all_pids()?.into_iter().filter_map(describe));
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner).adopt(&mut found, getpid());
    Ok(found)
}

fn describe(pid: Pid) -> Option<Process> {
    let summary = libproc::summary(pid)?;
    let state = match summary.pbsi_status {
        libc::SSTOP => ProcessState::Stopped,
        libc::SZOMB => ProcessState::Ended,
        _ => ProcessState::Running,
    };
    let session = libproc::session(pid)?;
    Some(Process { pid, parent: summary.pbsi_ppid.cast_signed(), session, threads: 1, state })
}

pub fn command_line(pid: Pid, max_bytes: usize) -> Option<Vec<u8>> {
    let name = || Some(before_nul(&libproc::summary(pid)?.pbsi_comm.map(i8::cast_unsigned)).to_vec());
    let mut line = libproc::start_of(pid).and_then(|start| arguments(&start).map(<[u8]>::to_vec)).or_else(name)?;
    line.truncate(max_bytes);
    Some(line)
}

pub fn file_at(pid: Pid, descriptor: RawFd) -> Option<PathBuf> {
    let file = libproc::open_file(pid, descriptor)?;
    Some(PathBuf::from(OsStr::from_bytes(before_nul(&file.path)))).filter(|path| path.is_absolute())
}

pub fn was_opened_to_overwrite(pid: Pid, descriptor: RawFd) -> bool {
    libproc::open_file(pid, descriptor).is_some_and(|file| file.flags & (FREAD | FWRITE | APPEND) == FWRITE)
}

pub fn resident_bytes(pid: Pid) -> Option<u64> {
    libproc::task(pid).map(|task| task.pti_resident_size)
}

/// The kernel does not divide shared pages among their users.
pub fn proportional_bytes(_pid: Pid) -> Option<u64> {
    None
}

fn before_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
