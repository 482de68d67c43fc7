//! The end of what a command wrote to each file that it sends its output to.
//!
//! They are read here because the supervisor has the command's own user and sandbox, and so no more rights than it.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use candor_protocol::Redirected;
use rustix::process::Pid;

use super::{
    own_output::{Baseline, OpenFile, Written},
    report_mask::ReportMask,
};
use crate::{
    plain_text,
    script::{Target, UNKNOWN},
    text,
    wire::{MAX_PATH_BYTES, MAX_REDIRECTED, MAX_TAIL_BYTES, millis},
};

/// Of the named files, and as many again of the discovered ones.
const MAX_CANDIDATES: usize = 32;
/// How many names in a folder are compared with one that is partly known.
const MAX_NAMES: usize = 10_000;
/// File systems stamp with a coarser clock than ours, and a network's with another one.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// Of the files that fit a partly known name, how many of the newest get a baseline.
const MAX_FITTING: usize = 4;

const MIXED: &str = "[not shown: it may hold text that is not this command's output]";

type Identity = (u64, u64);

pub struct OutputFiles {
    /// Those that the script names, perhaps with [`UNKNOWN`] parts.
    named: Vec<Target>,
    /// Those that its processes were seen to write to.
    discovered: Vec<Target>,
    /// Of the named files as the command began, and of the discovered ones as they were first seen.
    baselines: HashMap<PathBuf, Baseline>,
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
    /// Must be called before the command starts.
    pub fn new(mut named: Vec<Target>, workspace: &Path, mark: &File) -> Self {
        named.drain(..named.len().saturating_sub(MAX_CANDIDATES));
        let existing = named.iter().flat_map(|target| fitting(&target.path));
        let baselines =
            existing.filter_map(|path| Baseline::of(&OpenFile::open(&path)?).map(|old| (path, old))).collect();
        let mark = mark.metadata().ok().as_ref().map(identity);
        Self { named, discovered: Vec::new(), baselines, workspace: workspace.into(), began: SystemTime::now(), mark }
    }

    /// Notes where a live process writes, which finds the names that only running the script could tell.
    pub fn discover(&mut self, pid: Pid) {
        for descriptor in [1, 2] {
            if let Some(path) = candor_os::file_at(pid, descriptor)
                && self.discovered.len() < MAX_CANDIDATES
                && self.discovered.iter().all(|known| known.path != path)
            {
                let emptied = candor_os::was_opened_to_overwrite(pid, descriptor);
                let older =
                    OpenFile::open(&path).filter(|file| !emptied && file.is_newer_than(self.began) != Some(true));
                if let Some(baseline) = older.as_ref().and_then(Baseline::of) {
                    self.baselines.entry(path.clone()).or_insert(baseline);
                }
                self.discovered.push(Target { path, emptied, appended: !emptied, filled: false });
            }
        }
    }

    pub fn tails(&self, mask: &ReportMask) -> Tails {
        let mut seen = Vec::from_iter(self.mark);
        let named = Vec::from_iter(self.named.iter().map(|target| self.find(target)));
        let mut found = Vec::from_iter(named.iter().flatten().filter_map(|target| self.read(target, &mut seen, mask)));
        let found_by_name = found.len();
        found.extend(self.discovered.iter().filter_map(|target| self.read(target, &mut seen, mask)));
        let redirect_not_found = named.iter().any(Option::is_none) && found.len() == found_by_name;
        found.sort_by_key(|&(written, _)| written);
        found.drain(..found.len().saturating_sub(MAX_REDIRECTED));
        let files_silent_ms = found.last().map(|(written, _)| millis(written.elapsed().unwrap_or_default()));
        Tails { redirected: found.into_iter().map(|(_, file)| file).collect(), files_silent_ms, redirect_not_found }
    }

    /// The target, if it exists. Where a part of its name is unknown, the newest file that has the rest of it.
    fn find(&self, target: &Target) -> Option<Target> {
        let path = fitting(&target.path).into_iter().next()?;
        let is_recent =
            || path.metadata().and_then(|about| about.modified()).is_ok_and(|at| at >= self.began - CLOCK_SLACK);
        (path == target.path || is_recent()).then(|| Target { path, ..target.clone() })
    }

    fn read(&self, target: &Target, seen: &mut Vec<Identity>, mask: &ReportMask) -> Option<(SystemTime, Redirected)> {
        let file = OpenFile::open(&target.path).filter(|file| !seen.contains(&identity(&file.about)))?;
        seen.push(identity(&file.about));
        // An older file is not this command's output: the redirection was never reached.
        let modified = file.about.modified().ok().filter(|&modified| modified >= self.began - CLOCK_SLACK)?;
        let tail = match self.written(&file, target) {
            // What it appended before it was first seen is in there somewhere.
            Written::Nothing if self.named.iter().all(|named| named.path != target.path) && modified >= self.began => {
                MIXED.into()
            }
            Written::Nothing => return None,
            Written::Mixed if file.about.len() == 0 => String::new(),
            Written::Mixed => MIXED.into(),
            Written::From(start) => tail_text(&file, start, mask)?,
        };
        let path = target.path.strip_prefix(&self.workspace).unwrap_or(&target.path);
        let mut path = text::lossy(&mask.apply(path.as_os_str().as_encoded_bytes(), 0..usize::MAX));
        text::keep_end(&mut path, MAX_PATH_BYTES);
        Some((modified, Redirected { path, tail }))
    }

    fn written(&self, file: &OpenFile, target: &Target) -> Written {
        let was_moved_here = || file.is_newer_than(self.began - CLOCK_SLACK) == Some(false);
        match self.baselines.get(&target.path) {
            Some(baseline) => baseline.compare(file, target),
            None if target.filled || (target.appended && was_moved_here()) => Written::Mixed,
            None => Written::From(0),
        }
    }
}

/// The files that `path` may mean, newest first: itself, or those that have the known start and end of its name.
fn fitting(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(((start, _), (_, end))) = name.split_once(UNKNOWN).zip(name.rsplit_once(UNKNOWN)) else {
        return Vec::from_iter(path.exists().then(|| path.into()));
    };
    let folder = path.parent().filter(|_| !start.is_empty() || !end.is_empty());
    let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    let entries = folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().take(MAX_NAMES).flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(fits))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    found.sort();
    found.into_iter().rev().take(MAX_FITTING).map(|(_, path)| path).collect()
}

fn tail_text(file: &OpenFile, start: u64, mask: &ReportMask) -> Option<String> {
    let length = file.about.len().saturating_sub(start);
    let bytes = file.last_bytes(start..file.about.len(), MAX_TAIL_BYTES + mask.longest())?;
    let bytes = mask.apply(&bytes, bytes.len().saturating_sub(MAX_TAIL_BYTES)..usize::MAX);
    let bytes = if length > MAX_TAIL_BYTES as u64 { text::whole_start(&bytes) } else { &bytes };
    if bytes.contains(&0) {
        return Some(format!("[{length} bytes, not text]"));
    }
    // A value with a colour code in it is whole only once that is gone.
    Some(text::lossy(&mask.apply(&plain_text::of(bytes), 0..usize::MAX)))
}

fn identity(about: &Metadata) -> Identity {
    (about.dev(), about.ino())
}
