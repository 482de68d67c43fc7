//! The process tree.

use std::{
    collections::{HashMap, HashSet},
    io,
};

pub use candor_os::Process as Entry;
use candor_os::ProcessState;
use candor_protocol::{Process, task_text::DAEMON_LABEL};
use rustix::process::{Pid, Signal, getpid, kill_process};

use super::report_mask::ReportMask;
use crate::{
    text,
    wire::{MAX_COMMAND_LINE_BYTES, MAX_PROCESSES},
};

pub struct Table(Vec<Entry>);

impl Table {
    pub fn read() -> io::Result<Self> {
        candor_os::processes().map(Self)
    }

    /// The live processes below `root`, parents first: killed in that order, none sees its child die and carries on.
    pub fn descendants(&self, root: Pid) -> Vec<Entry> {
        let mut children = HashMap::<_, Vec<_>>::new();
        for &entry in &self.0 {
            children.entry(entry.parent).or_default().push(entry);
        }
        let mut found = children.remove(&root.as_raw_pid()).unwrap_or_default();
        let mut visited = 0;
        while let Some(entry) = found.get(visited) {
            found.extend(children.remove(&entry.pid.as_raw_pid()).unwrap_or_default());
            visited += 1;
        }
        found.retain(Entry::is_alive);
        found
    }

    /// `root` and its live descendants.
    pub fn tree(&self, root: Pid) -> Vec<Entry> {
        self.find(root).into_iter().chain(self.descendants(root)).collect()
    }

    /// Whether the process is stopped or over, and so starts nothing.
    pub fn is_held(&self, pid: Pid) -> bool {
        self.find(pid).is_none_or(|entry| entry.state != ProcessState::Running)
    }

    fn find(&self, pid: Pid) -> Option<Entry> {
        self.0.iter().find(|entry| entry.pid == pid).copied()
    }
}

/// The numbers of the processes that ended commands left behind, and of their sessions.
#[derive(Default)]
pub struct Orphans(HashSet<i32>);

impl Orphans {
    /// What a command that has just ended left behind: all that is not an earlier one's, nor under one of `shells`.
    pub fn claim(&mut self, shells: &[Pid]) -> Vec<Entry> {
        let Ok(mut table) = Table::read() else { return Vec::new() };
        // A process that calls `setsid` later gives the new session its own number.
        let numbers = |entry: &Entry| [entry.pid.as_raw_pid(), entry.session];
        self.0 = table.0.iter().flat_map(numbers).filter(|number| self.0.contains(number)).collect();
        let is_taken = |session| self.0.contains(&session) || shells.iter().any(|shell| shell.as_raw_pid() == session);
        table.0.retain(|entry| !is_taken(entry.session));
        let left = table.descendants(getpid());
        self.0.extend(left.iter().flat_map(numbers));
        left
    }
}

pub fn may_have_descendants() -> bool {
    !Table::read().is_ok_and(|table| table.descendants(getpid()).is_empty())
}

pub fn signal_all(entries: &[Entry], signal: Signal) {
    for entry in entries {
        let _ = kill_process(entry.pid, signal);
    }
}

/// A command's processes for people to read. The shell and its copies are left out unless they are all there is.
pub fn list(tree: &[Entry], shell: Pid, mask: &ReportMask) -> Vec<Process> {
    let named = tree.iter().map(|entry| (entry, command_line(entry.pid, mask))).filter(|(_, line)| !line.is_empty());
    let (shells, programs): (Vec<_>, Vec<_>) = named.partition(|(_, line)| line.contains(crate::script::VARIABLE));
    let mut listed: Vec<_> = match shells.into_iter().next() {
        Some((entry, line)) if programs.is_empty() => vec![(entry, line.split(' ').take(1).collect())],
        _ => programs,
    };
    // If the list is cut, daemons go before anything that shows that work is still being done.
    listed.sort_by_key(|(entry, _)| entry.session != shell.as_raw_pid());
    let process = |(entry, line): (&Entry, String)| {
        let label = if entry.session == shell.as_raw_pid() { "" } else { DAEMON_LABEL };
        Process { pid: entry.pid.as_raw_pid().unsigned_abs(), command: format!("{label}{line}") }
    };
    listed.into_iter().take(MAX_PROCESSES).map(process).collect()
}

fn command_line(pid: Pid, mask: &ReportMask) -> String {
    let bytes = candor_os::command_line(pid, MAX_COMMAND_LINE_BYTES + mask.longest()).unwrap_or_default();
    let bytes = mask.apply(&bytes, 0..MAX_COMMAND_LINE_BYTES);
    text::lossy(text::whole_end(&bytes)).replace(char::is_control, " ").trim_end().to_owned()
}
