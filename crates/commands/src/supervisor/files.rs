//! The ends of the files that a command sends its output to.
//!
//! They are read here because the supervisor has the command's own user and sandbox, and so no more rights than it.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use candor_protocol::Redirected;
use rustix::{
    fs::{Mode, OFlags},
    process::Pid,
};

use crate::{
    text,
    wire::{MAX_PATH_BYTES, MAX_REDIRECTED, MAX_TAIL_BYTES, millis},
};

const MAX_CANDIDATES: usize = 64;
/// File systems stamp with a coarser clock than ours, and a network's with another one.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

type Identity = (u64, u64);

pub struct OutputFiles {
    /// Those that the script names, and those that its processes were seen to write to.
    candidates: Mutex<Vec<PathBuf>>,
    workspace: PathBuf,
    began: SystemTime,
    /// The supervisor's own standard output, which is what `/dev/stdout` means here.
    mark: Option<Identity>,
}

impl OutputFiles {
    pub fn new(mut named: Vec<PathBuf>, workspace: &Path, mark: &File) -> Self {
        named.drain(..named.len().saturating_sub(MAX_CANDIDATES / 2));
        let mark = mark.metadata().ok().as_ref().map(identity);
        Self { candidates: Mutex::new(named), workspace: workspace.into(), began: SystemTime::now(), mark }
    }

    /// Notes where a live process writes, which finds the names that only running the script could tell.
    pub fn discover(&self, pid: Pid) {
        let mut candidates = self.candidates();
        for descriptor in [1, 2] {
            if let Ok(path) = fs::read_link(format!("/proc/{}/fd/{descriptor}", pid.as_raw_pid()))
                && path.is_absolute()
                && candidates.len() < MAX_CANDIDATES
                && !candidates.contains(&path)
            {
                candidates.push(path);
            }
        }
    }

    /// The files written last, oldest first, and how many milliseconds ago the newest was.
    pub fn tails(&self) -> (Vec<Redirected>, Option<u64>) {
        let mut seen = Vec::from_iter(self.mark);
        let mut found: Vec<_> = self.candidates().iter().filter_map(|path| self.read(path, &mut seen)).collect();
        found.sort_by_key(|&(written, _)| written);
        found.drain(..found.len().saturating_sub(MAX_REDIRECTED));
        let silence = found.last().map(|(written, _)| millis(written.elapsed().unwrap_or_default()));
        (found.into_iter().map(|(_, file)| file).collect(), silence)
    }

    fn read(&self, path: &Path, seen: &mut Vec<Identity>) -> Option<(SystemTime, Redirected)> {
        // Merely opening a FIFO or a device has effects. The second check is for one that was swapped in since.
        fs::metadata(path).ok().filter(Metadata::is_file)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
        let about = file.metadata().ok().filter(|about| about.is_file() && !seen.contains(&identity(about)))?;
        seen.push(identity(&about));
        // An older file is not this command's output: the redirection was never reached.
        let written = about.modified().ok().filter(|&written| written >= self.began - CLOCK_SLACK)?;

        // Going by the length also reads nothing of the supervisor's own files in /proc, which have none.
        let start = about.len().saturating_sub(MAX_TAIL_BYTES as u64);
        let mut bytes = vec![0; (about.len() - start) as usize];
        let count = file.read_at(&mut bytes, start).ok()?;
        let bytes = if start > 0 { text::whole_start(&bytes[..count]) } else { &bytes[..count] };
        let tail = if bytes.contains(&0) { format!("[{} bytes, not text]", about.len()) } else { text::lossy(bytes) };
        let mut path = path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy().into_owned();
        text::keep_end(&mut path, MAX_PATH_BYTES);
        Some((written, Redirected { path, tail }))
    }

    fn candidates(&self) -> MutexGuard<'_, Vec<PathBuf>> {
        self.candidates.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn identity(about: &Metadata) -> Identity {
    (about.dev(), about.ino())
}
