//! The ends of the files that a command sends its output to.
//!
//! They are read here because the supervisor has the command's own user and sandbox, and so no more rights than it.

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use candor_protocol::Redirected;
use rustix::{
    fs::{Mode, OFlags},
    process::Pid,
};

use crate::{
    script::UNKNOWN,
    text,
    wire::{MAX_PATH_BYTES, MAX_REDIRECTED, MAX_TAIL_BYTES, millis},
};

/// Of the named files, and as many again of the discovered ones.
const MAX_CANDIDATES: usize = 32;
/// How many names in a folder are compared with one that is partly known.
const MAX_NAMES: usize = 10_000;
/// File systems stamp with a coarser clock than ours, and a network's with another one.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

type Identity = (u64, u64);

pub struct OutputFiles {
    /// Those that the script names, perhaps with [`UNKNOWN`] parts.
    named: Vec<PathBuf>,
    /// Those that its processes were seen to write to.
    discovered: Vec<PathBuf>,
    workspace: PathBuf,
    began: SystemTime,
    /// The supervisor's own standard output, which is what `/dev/stdout` means here.
    mark: Option<Identity>,
}

pub struct Tails {
    /// The files written last, oldest first.
    pub redirected: Vec<Redirected>,
    /// Since the newest was written.
    pub files_silent_ms: Option<u64>,
    pub redirect_not_found: bool,
}

impl OutputFiles {
    pub fn new(mut named: Vec<PathBuf>, workspace: &Path, mark: &File) -> Self {
        named.drain(..named.len().saturating_sub(MAX_CANDIDATES));
        let mark = mark.metadata().ok().as_ref().map(identity);
        Self { named, discovered: Vec::new(), workspace: workspace.into(), began: SystemTime::now(), mark }
    }

    /// Notes where a live process writes, which finds the names that only running the script could tell.
    pub fn discover(&mut self, pid: Pid) {
        for descriptor in [1, 2] {
            if let Ok(path) = fs::read_link(format!("/proc/{}/fd/{descriptor}", pid.as_raw_pid()))
                && path.is_absolute()
                && self.discovered.len() < MAX_CANDIDATES
                && !self.discovered.contains(&path)
            {
                self.discovered.push(path);
            }
        }
    }

    pub fn tails(&self) -> Tails {
        let mut seen = Vec::from_iter(self.mark);
        let named = Vec::from_iter(self.named.iter().map(|path| self.find(path)));
        let mut found = Vec::from_iter(named.iter().flatten().filter_map(|path| self.read(path, &mut seen)));
        let found_by_name = found.len();
        found.extend(self.discovered.iter().filter_map(|path| self.read(path, &mut seen)));
        let redirect_not_found = named.contains(&None) && found.len() == found_by_name;
        found.sort_by_key(|&(written, _)| written);
        found.drain(..found.len().saturating_sub(MAX_REDIRECTED));
        let files_silent_ms = found.last().map(|(written, _)| millis(written.elapsed().unwrap_or_default()));
        Tails { redirected: found.into_iter().map(|(_, file)| file).collect(), files_silent_ms, redirect_not_found }
    }

    /// `path` if it exists. Where a part of its name is unknown, the newest file that has the rest of it.
    fn find(&self, path: &Path) -> Option<PathBuf> {
        let name = path.file_name()?.to_string_lossy();
        let Some(((start, _), (_, end))) = name.split_once(UNKNOWN).zip(name.rsplit_once(UNKNOWN)) else {
            return path.exists().then(|| path.into());
        };
        if start.is_empty() && end.is_empty() {
            return None;
        }
        let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
        let entries = fs::read_dir(path.parent()?).ok()?.take(MAX_NAMES).flatten();
        let (written, newest) = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(fits))
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .max()?;
        (written >= self.began - CLOCK_SLACK).then_some(newest)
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
}

fn identity(about: &Metadata) -> Identity {
    (about.dev(), about.ino())
}
