//! Walks a tree by descriptors. The `ignore` crate's own walker opens paths, which a command could redirect.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, FileType};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::glob_is_modest;
use crate::document::Document;
use crate::workspace::{open_file, read_head};
use crate::{FileError, Workspace};

const MAX_DEPTH: usize = 64;
/// The most entries that one walk looks at.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_DURATION: Duration = Duration::from_secs(30);
/// The most of one ignore file that is heeded.
const MAX_IGNORE_BYTES: usize = 64 << 10;

/// A file or link that a walk has come to.
pub(super) struct Found<'a> {
    pub(super) folder: &'a Dir,
    pub(super) name: &'a Path,
    /// Relative to the workspace's root.
    pub(super) path: &'a Path,
    pub(super) is_link: bool,
}

/// What a walk left out.
#[derive(Default)]
pub(super) struct Gaps {
    /// Whether an ignore rule hid anything.
    pub(super) ignored: bool,
    /// Files and folders that were too large, too deep or not readable.
    pub(super) unread: usize,
    /// Whether the walk was stopped, or ran into its limit of time or entries.
    pub(super) unfinished: bool,
}

struct Walk<'a, F> {
    visit: F,
    from: &'a Path,
    stop: &'a AtomicBool,
    deadline: Instant,
    entries_left: usize,
    /// Outermost first.
    rules: Vec<Gitignore>,
    gaps: Gaps,
}

impl Workspace {
    /// Visits what is at or under `start`, in the order of paths, leaving out those before `from`. Links are not
    /// followed. `start` itself is visited even if it is ignored, since it was asked for by name.
    pub(super) fn walk(
        &self,
        start: &Path,
        from: &Path,
        stop: &AtomicBool,
        mut visit: impl FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> Result<Gaps, FileError> {
        let folder = match self.folder(start) {
            Err(FileError::NotAFolder) if self.dir.is_file(start) => {
                let _ = visit(Found { folder: &self.dir, name: start, path: start, is_link: false });
                return Ok(Gaps::default());
            }
            opened => opened?,
        };
        let outer = start.ancestors().skip(1).map(|outer| ignore_rules(&self.dir, &outer.join(".gitignore"), outer));
        let mut rules: Vec<_> = outer.collect();
        rules.push(ignore_rules(&self.dir, Path::new(".git/info/exclude"), Path::new("")));
        rules.reverse();
        let deadline = Instant::now() + MAX_DURATION;
        let mut walk = Walk { visit, from, stop, deadline, entries_left: MAX_ENTRIES, rules, gaps: Gaps::default() };
        let _ = walk.descend(&folder, start, 0);
        Ok(walk.gaps)
    }
}

impl<F: FnMut(Found<'_>) -> ControlFlow<()>> Walk<'_, F> {
    fn descend(&mut self, folder: &Dir, path: &Path, depth: usize) -> ControlFlow<()> {
        let entries = self.sorted_entries(folder);
        let outer_rules = self.rules.len();
        if entries.iter().any(|(name, _)| name == ".gitignore") {
            self.rules.push(ignore_rules(folder, Path::new(".gitignore"), path));
        }
        for (name, kind) in entries {
            if self.stop.load(Ordering::Relaxed) || Instant::now() > self.deadline {
                self.gaps.unfinished = true;
                return ControlFlow::Break(());
            }
            let path = path.join(&name);
            if name == ".git" || (path.as_path() < self.from && !self.from.starts_with(&path)) {
                continue;
            }
            if self.is_ignored(&path, kind.is_dir()) {
                self.gaps.ignored = true;
            } else if kind.is_dir() {
                match folder.open_dir(&name) {
                    Ok(inner) if depth < MAX_DEPTH => self.descend(&inner, &path, depth + 1)?,
                    _ => self.gaps.unread += 1,
                }
            } else if kind.is_file() || kind.is_symlink() {
                (self.visit)(Found { folder, name: name.as_ref(), path: &path, is_link: kind.is_symlink() })?;
            }
        }
        self.rules.truncate(outer_rules);
        ControlFlow::Continue(())
    }

    fn sorted_entries(&mut self, folder: &Dir) -> Vec<(OsString, FileType)> {
        let Ok(entries) = folder.entries() else {
            self.gaps.unread += 1;
            return Vec::new();
        };
        let typed = entries.map_while(Result::ok).filter_map(|entry| {
            // Some file systems do not give an entry's type with its name.
            let kind = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
            Some((entry.file_name(), kind.or_else(|| Some(entry.metadata().ok()?.file_type()))?))
        });
        let mut entries: Vec<_> = typed.take(self.entries_left).collect();
        self.entries_left -= entries.len();
        self.gaps.unfinished |= self.entries_left == 0;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        entries
    }

    /// The innermost file that has a rule for the path decides.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(Path::new("/").join(path), is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The rules in `file`, for paths under `base`. Like git, this passes over a file or a line that it cannot read.
fn ignore_rules(dir: &Dir, file: &Path, base: &Path) -> Gitignore {
    let bytes = open_file(dir, file).and_then(|file| read_head(&file, MAX_IGNORE_BYTES)).unwrap_or_default();
    // The leading `/` only anchors the comparison of paths. Nothing is opened by it.
    let mut builder = GitignoreBuilder::new(Path::new("/").join(base));
    for line in Document::decode(&bytes).unwrap_or(Document::EMPTY).text.lines().filter(|line| glob_is_modest(line)) {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
