//! Holds a sandbox to its limits.
//!
//! The kernel limits each process. It does not add up their memory, and it lets root have any number of them, so the
//! supervisor checks the totals.

use std::{fs, io, time::Duration};

use rustix::process::{self, Pid, Resource, Rlimit, Signal};

use super::processes::{Entry, Table};
use crate::wire::Limits;

pub const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Runs between fork and exec, so it must not allocate.
pub fn impose(limits: &Limits) -> io::Result<()> {
    // Data, not address space: Java, Go and Node reserve far more than they use.
    let wanted = [
        (Resource::Data, limits.memory_bytes),
        (Resource::Nproc, limits.processes),
        (Resource::Fsize, limits.file_bytes),
        (Resource::Core, 0),
    ];
    for (resource, limit) in wanted {
        let limit = Some(limit.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX)));
        process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

/// Kills what it must to bring the sandbox within its limits, and returns a line that says so.
pub fn enforce(limits: &Limits) -> io::Result<Option<String>> {
    let all = Table::read()?.descendants(process::getpid());
    if all.iter().map(|entry| entry.threads).sum::<u64>() > limits.processes {
        kill_sandbox();
        let limit = limits.processes;
        return Ok(Some(format!("\ncandor: the sandbox passed its limit of {limit} processes, so all were killed.\n")));
    }
    // The kernel has one stock of these for all sandboxes, and no limit for a process or a user.
    if count_ptys()? > limits.ptys {
        kill_sandbox();
        let limit = limits.ptys;
        return Ok(Some(format!(
            "\ncandor: the sandbox passed its limit of {limit} pseudo-terminals, so all of its processes were killed.\n"
        )));
    }
    if all.iter().map(resident_bytes).sum::<u64>() <= limits.memory_bytes {
        return Ok(None);
    }
    // That sum counts shared pages many times. This one is exact, and slow.
    let shares: Vec<_> = all.iter().map(|entry| (proportional_bytes(entry), entry.pid)).collect();
    let over = shares.iter().map(|(bytes, _)| bytes).sum::<u64>().saturating_sub(limits.memory_bytes);
    if over == 0 {
        return Ok(None);
    }
    kill_largest(shares, over);
    let limit = limits.memory_bytes >> 20;
    Ok(Some(format!(
        "\ncandor: the sandbox passed its limit of {limit} MB of memory, so its largest processes were killed.\n"
    )))
}

/// Kills every other process in one step, which no fork can outrun. Does nothing outside a sandbox.
pub fn kill_sandbox() {
    if process::getpid().is_init() {
        // Group 1 becomes `kill(-1)`: from process 1, all the rest of its own namespace.
        let _ = process::kill_process_group(Pid::INIT, Signal::KILL);
    }
}

/// A sandbox has a `/dev/pts` of its own, which lists them beside `ptmx`.
fn count_ptys() -> io::Result<u64> {
    Ok(fs::read_dir("/dev/pts")?.skip(1).count() as u64)
}

fn kill_largest(mut shares: Vec<(u64, Pid)>, mut bytes_to_free: u64) {
    shares.sort_by_key(|&(bytes, _)| bytes);
    while bytes_to_free > 0
        && let Some((bytes, pid)) = shares.pop()
    {
        let _ = process::kill_process(pid, Signal::KILL);
        bytes_to_free = bytes_to_free.saturating_sub(bytes);
    }
}

fn resident_bytes(entry: &Entry) -> u64 {
    candor_os::resident_bytes(entry.pid).unwrap_or(0)
}

fn proportional_bytes(entry: &Entry) -> u64 {
    candor_os::proportional_bytes(entry.pid).unwrap_or_else(|| resident_bytes(entry))
}
