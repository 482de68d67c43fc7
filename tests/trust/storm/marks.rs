//! What calls leave on disk. Each call has a mark of its own in its arguments, such as `mark-17`.
//!
//! A command appends its mark to a log beside the workspace, where no revert reaches it. A call that changes the
//! workspace names the new file or folder after its mark.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::harness::*;

/// A kill can leave the draft of an atomic write, which is no effect of its own.
pub const DRAFT: &str = ".candor-";

/// Enough that a kill can land while they are written, or put back.
pub const FILES_PER_FOLDER: usize = 30;
const PREFIX: &str = "mark-";

pub fn new_mark() -> String {
    static MARKS: AtomicU64 = AtomicU64::new(1);
    format!("{PREFIX}{}", MARKS.fetch_add(1, Relaxed))
}

/// The mark in a `ToolCallDelta`.
pub fn mark_of(call: &Value) -> Option<String> {
    let arguments = call["arguments"].to_string();
    let digits = arguments.split_once(PREFIX)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(format!("{PREFIX}{digits}"))
}

/// A command whose first act is to log its mark, and the process that supervises it.
pub fn marked(mark: &str, command: &str) -> String {
    format!("echo {mark} $PPID >> ../log; {command}")
}

/// One session's folder, which holds its log and its workspace.
pub struct Ground(PathBuf);

impl Ground {
    pub fn new(parent: &Path) -> Self {
        let ground = Self(tempfile::tempdir_in(parent).unwrap().keep().canonicalize().unwrap());
        fs::create_dir(ground.workspace()).unwrap();
        File::create(ground.0.join("log")).unwrap();
        ground
    }

    pub fn workspace(&self) -> PathBuf {
        self.0.join("workspace")
    }

    /// For a tool that the client runs.
    pub fn log(&self, mark: &str) {
        let mut log = File::options().append(true).open(self.0.join("log")).unwrap();
        log.write_all(format!("{mark}\n").as_bytes()).unwrap();
    }

    /// A mark for each time that something ran.
    pub fn logged(&self) -> Vec<String> {
        self.column(0)
    }

    pub fn supervisors(&self) -> Vec<String> {
        self.column(1)
    }

    /// The name of each entry of the workspace, and how many files it stands for. Empty folders are left out.
    pub fn files(&self) -> Vec<(String, usize)> {
        let entries = fs::read_dir(self.workspace()).unwrap().map(Result::unwrap);
        let count = |entry: &fs::DirEntry| fs::read_dir(entry.path()).map_or(1, Iterator::count);
        let counted = entries.map(|entry| (entry.file_name().into_string().unwrap(), count(&entry)));
        counted.filter(|(name, files)| *files > 0 && !name.starts_with(DRAFT)).collect()
    }

    /// Every live process that works in the workspace.
    pub fn processes(&self) -> Vec<PathBuf> {
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&self.0))).collect()
    }

    fn column(&self, index: usize) -> Vec<String> {
        let log = fs::read_to_string(self.0.join("log")).unwrap();
        log.lines().filter_map(|line| line.split(' ').nth(index)).map(str::to_owned).collect()
    }
}
