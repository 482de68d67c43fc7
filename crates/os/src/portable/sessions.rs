//! Finding a command's orphans where there is no subreaper.
//!
//! An orphan becomes a child of process 1, but stays in its session, and no stranger can join a session. So whatever is in
//! a command's session is the command's, and so is any session that one of its processes is seen to have begun.

use std::collections::{BTreeMap, HashMap, HashSet};

use rustix::process::Pid;

use crate::Process;

/// The sessions that are followed, each with the shell of its command for as long as that lives.
pub struct Sessions(BTreeMap<i32, Option<Pid>>);

impl Sessions {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn follow(&mut self, shell: Pid) {
        self.0.insert(shell.as_raw_pid(), Some(shell));
    }

    /// Gives each orphan in `table` the parent that subreapers would have: its command's shell, or else `supervisor`.
    pub fn adopt(&mut self, table: &mut [Process], supervisor: Pid) {
        let session_of: HashMap<_, _> = table.iter().map(|row| (row.pid.as_raw_pid(), row.session)).collect();
        let in_use: HashSet<_> = session_of.values().collect();
        // The number of a session or a shell that has ended may be given to a stranger.
        self.0.retain(|session, shell| {
            shell.take_if(|shell| !session_of.contains_key(&shell.as_raw_pid()));
            in_use.contains(session)
        });
        // Each round adds a session, so there are no more rounds than rows.
        while let Some((session, shell)) = table.iter().find_map(|row| {
            let shell = *self.0.get(session_of.get(&row.parent)?)?;
            // Only its leader begins a session. A debugger becomes the parent of a stranger, whose session is not ours.
            let is_leader = row.session == row.pid.as_raw_pid();
            (is_leader && !self.0.contains_key(&row.session)).then_some((row.session, shell))
        }) {
            self.0.insert(session, shell);
        }
        for orphan in table.iter_mut().filter(|row| row.parent == Pid::INIT.as_raw_pid()) {
            if let Some(shell) = self.0.get(&orphan.session) {
                orphan.parent = shell.unwrap_or(supervisor).as_raw_pid();
            }
        }
    }
}
