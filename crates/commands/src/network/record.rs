//! What one command did on the network, kept beside its logs so that it outlasts a crash.
//!
//! The file has a line of JSON for each [`Fact`], and is locked while more may come. A file that is missing, locked or
//! torn never proves that a command stayed inside.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use candor_protocol::{HostContact, Reach, Task, TaskId};
use candor_share::{blocking, lock};
use rustix::time::{Timespec, clock_gettime};
use serde::{Deserialize, Serialize};

/// Of allowed hosts, and again of refused ones.
const MAX_HOSTS: usize = 32;
const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// The proxy was its only way out.
    Confined,
    /// A connection was let through while it ran.
    Left,
    /// A connection that it made may be let through after this record ends, or a preview was connected while it ran.
    Doubt,
    Host(HostContact),
}

#[derive(Debug, Clone, Default)]
pub struct Facts(Vec<Fact>);

impl Facts {
    fn hosts(&self) -> impl Iterator<Item = &HostContact> {
        self.0.iter().filter_map(|fact| if let Fact::Host(host) = fact { Some(host) } else { None })
    }

    fn add(&mut self, fact: Fact) {
        let is_full = |new: &HostContact| self.hosts().filter(|old| old.allowed == new.allowed).count() >= MAX_HOSTS;
        if !(self.0.contains(&fact) || matches!(&fact, Fact::Host(host) if is_full(host))) {
            self.0.push(fact);
        }
    }

    /// For a command that may yet do more.
    pub fn unfinished(mut self) -> Self {
        self.add(Fact::Doubt);
        self
    }

    pub fn add_to(&self, task: Task) -> Task {
        let reach = match [Fact::Left, Fact::Doubt, Fact::Confined].map(|fact| self.0.contains(&fact)) {
            [true, ..] => Reach::Outside,
            [_, false, true] => Reach::Workspace,
            _ => Reach::Unknown,
        };
        Task { hosts: self.hosts().cloned().collect(), reach, ..task }
    }
}

/// The writing end.
pub struct Record {
    /// On the clock that stamps files.
    pub began: Timespec,
    facts: std::sync::Mutex<Facts>,
    writer: Arc<tokio::sync::Mutex<Writer>>,
}

struct Writer {
    path: PathBuf,
    file: Option<File>,
    /// How many facts the file has.
    saved: usize,
    has_failed: bool,
}

fn path(log_dir: &Path, task: TaskId) -> PathBuf {
    log_dir.join(format!("{task}.network"))
}

impl Record {
    pub fn new(log_dir: &Path, task: TaskId) -> Self {
        let writer = Writer { path: path(log_dir, task), file: None, saved: 0, has_failed: false };
        Self { began: clock_gettime(candor_os::FILE_CLOCK), facts: Default::default(), writer: Arc::new(writer.into()) }
    }

    pub fn note(&self, fact: Fact) {
        lock(&self.facts).add(fact);
    }

    pub fn facts(&self) -> Facts {
        lock(&self.facts).clone()
    }

    /// Whether all that was noted is in the file, and synced if it rules out `workspace`. Cancel-safe.
    pub async fn save(&self) -> bool {
        let mut writer = self.writer.clone().lock_owned().await;
        let new = lock(&self.facts).0[writer.saved..].to_vec();
        if writer.has_failed || (new.is_empty() && writer.file.is_some()) {
            return !writer.has_failed;
        }
        blocking(move || {
            if let Err(error) = writer.append(&new) {
                tracing::warn!(%error, "a command's connections cannot be recorded, so none is let through");
                writer.has_failed = true;
                let _ = fs::remove_file(&writer.path);
            }
            !writer.has_failed
        })
        .await
    }
}

impl Writer {
    fn append(&mut self, facts: &[Fact]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(File::create(&self.path)?);
                // On a volume without locks, the proxy's look at the lease keeps a reader from being overtaken.
                let _ = file.lock();
                file
            }
        };
        let mut lines = Vec::new();
        for fact in facts {
            serde_json::to_writer(&mut lines, fact)?;
            lines.push(b'\n');
        }
        file.write_all(&lines)?;
        if facts.iter().any(|fact| matches!(fact, Fact::Left | Fact::Doubt)) {
            file.sync_data()?;
            self.path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?;
        }
        self.saved += facts.len();
        Ok(())
    }
}

impl Drop for Writer {
    /// Closing would not be enough while a process that is being forked has a copy of the file.
    fn drop(&mut self) {
        let _ = self.file.as_ref().map(File::unlock);
    }
}

/// What the disk holds of a command. Blocks.
pub fn recover(log_dir: &Path, task: TaskId) -> Facts {
    let Ok(file) = File::open(path(log_dir, task)) else { return Facts::default() };
    let is_in_use = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let (mut bytes, mut facts) = (Vec::new(), Facts::default());
    let is_whole = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).is_ok_and(|count| (count as u64) < MAX_FILE_BYTES);
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        facts.add(serde_json::from_slice(line).unwrap_or(Fact::Doubt));
    }
    if is_whole && !is_in_use { facts } else { facts.unfinished() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(number: usize, allowed: bool) -> Fact {
        Fact::Host(HostContact { host: format!("{number}.test"), allowed })
    }

    #[tokio::test]
    async fn only_a_whole_record_that_nobody_is_writing_proves_a_stay_inside() {
        let folder = tempfile::tempdir().unwrap();
        let reach = || recover(folder.path(), TaskId(1)).add_to(Task::default()).reach;
        assert_eq!(reach(), Reach::Unknown);
        let record = Record::new(folder.path(), TaskId(1));
        record.note(Fact::Confined);
        assert!(record.save().await);
        assert_eq!(reach(), Reach::Unknown);
        drop(record);
        assert_eq!(reach(), Reach::Workspace);

        let whole = "\"confined\"\n\"left\"";
        for length in "\"confined\"\n".len() + 1..=whole.len() {
            fs::write(path(folder.path(), TaskId(1)), &whole[..length]).unwrap();
            assert_eq!(reach(), if length == whole.len() { Reach::Outside } else { Reach::Unknown });
        }
    }

    #[test]
    fn many_refusals_do_not_crowd_out_an_allowed_host() {
        let mut facts = Facts::default();
        (0..1000).for_each(|number| facts.add(host(number / 2, false)));
        facts.add(host(0, true));
        let hosts = facts.add_to(Task::default()).hosts;
        assert!(hosts.len() == MAX_HOSTS + 1 && hosts[MAX_HOSTS].allowed && hosts[0] != hosts[1]);
    }
}
