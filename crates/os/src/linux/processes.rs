//! Keeping hold of processes with `prctl`, and looking at them in `/proc`.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::RawFd,
    path::PathBuf,
};

use rustix::{
    fs::OFlags,
    io::Errno,
    process::{self, DumpableBehavior, Pid, Signal},
};

use crate::{Process, ProcessState};

/// Whether no descendant can get away from a process that has called [`adopt_orphans`]. Only then does having no child
/// prove that all of them are gone.
pub const ADOPTS_ORPHANS: bool = true;
/// The most open files to ask for. Commands inherit the limit, and some programs walk every descriptor up to it.
pub const MAX_OPEN_FILES: u64 = 65_536;
/// The folder that lists the caller's descriptors by number.
pub const OWN_DESCRIPTORS: &str = "/proc/self/fd";

/// A script for `/bin/sh` that prints the number of each process whose environment has a variable with the value `$1`.
pub const LIST_MARKED_PROCESSES: &str = r#"
for path in $(grep -lsF "$1" /proc/[0-9]*/environ); do
    path=${path#/proc/}
    echo "${path%/environ}"
done
"#;

/// Makes the caller a subreaper: a descendant whose parent ends becomes its child. It allocates nothing.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Call it for each new child that leads a session, so that [`processes`] has its orphans below it. Here the kernel
/// sees to that.
pub fn follow_session(_leader: Pid) {}

/// Has the caller killed when the thread that started it ends. It allocates nothing.
pub fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Keeps the user's other processes from tracing the caller, and from its environment and its descriptors.
pub fn hide_memory() -> io::Result<()> {
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Every process that can be seen. They are not read in one instant.
pub fn processes() -> io::Result<Vec<Process>> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let name = entry?.file_name();
        let Some(pid) = name.to_str().and_then(|name| name.parse().ok()).and_then(Pid::from_raw) else { continue };
        match read_start(pid, "stat", 1024) {
            Ok(stat) => found.extend(parse(pid, &stat)),
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                return Err(error);
            }
            Err(_gone_or_hidden) => {}
        }
    }
    Ok(found)
}

fn parse(pid: Pid, stat: &[u8]) -> Option<Process> {
    // The name, in brackets, may hold anything, brackets included.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let fields: Vec<_> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(18).collect();
    let [state, parent, _group, session, .., threads] = fields[..] else { return None };
    let (parent, session, threads) = (parent.parse().ok()?, session.parse().ok()?, threads.parse().ok()?);
    let state = match state {
        "T" | "t" => ProcessState::Stopped,
        "Z" | "X" => ProcessState::Ended,
        _ => ProcessState::Running,
    };
    Some(Process { pid, parent, session, threads, state })
}

/// The start of a process's arguments, each of which ends with a NUL.
pub fn command_line(pid: Pid, max_bytes: usize) -> Option<Vec<u8>> {
    let read = |file| read_start(pid, file, max_bytes).ok().filter(|bytes| !bytes.is_empty());
    // In the middle of `exec`, a process has only a name.
    read("cmdline").or_else(|| read("comm"))
}

/// The path of what a process has open under this number, if that has one.
pub fn file_at(pid: Pid, descriptor: RawFd) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{}/fd/{descriptor}", pid.as_raw_pid())).ok().filter(|path| path.is_absolute())
}

/// Whether the descriptor is as `>` leaves it: for writing only, and not for appending.
pub fn was_opened_to_overwrite(pid: Pid, descriptor: RawFd) -> bool {
    let flags = field(pid, &format!("fdinfo/{descriptor}"), "flags:").and_then(|it| u32::from_str_radix(&it, 8).ok());
    flags.is_some_and(|flags| OFlags::from_bits_retain(flags) & (OFlags::RWMODE | OFlags::APPEND) == OFlags::WRONLY)
}

/// The memory that a process uses, with all that it shares.
pub fn resident_bytes(pid: Pid) -> Option<u64> {
    field(pid, "status", "VmRSS:")?.parse::<u64>().ok().map(|kilobytes| kilobytes << 10)
}

/// The memory that a process uses, with only its part of what it shares. This is slow.
pub fn proportional_bytes(pid: Pid) -> Option<u64> {
    field(pid, "smaps_rollup", "Pss:")?.parse::<u64>().ok().map(|kilobytes| kilobytes << 10)
}

/// The word that follows `label` in one of a process's files.
fn field(pid: Pid, file: &str, label: &str) -> Option<String> {
    let bytes = read_start(pid, file, 4096).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next().map(str::to_owned)
}

fn read_start(pid: Pid, file: &str, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(max_bytes);
    File::open(format!("/proc/{}/{file}", pid.as_raw_pid()))?.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
