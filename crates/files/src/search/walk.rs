//! Walks a tree by descriptors. The `ignore` crate's own walker opens paths, which a command could redirect.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, FileType};

use super::IgnoreRules;
use crate::{FileError, PathGlobs, Workspace};

const MAX_DEPTH: usize = 64;
/// The most entries that one walk looks at.
const MAX_ENTRIES: usize = 1_000_000;
const MAX_DURATION: Duration = Duration::from_secs(30);
/// The most ignored paths that a walk remembers, and how long a look into them may take.
const MAX_IGNORED: usize = 1000;
const MAX_LOOK: Duration = Duration::from_secs(2);
/// The most paths that one note names.
pub(super) const MAX_NAMED: usize = 5;

/// What a walk has come to.
pub(crate) struct Found<'a> {
    pub(crate) folder: &'a Dir,
    pub(crate) name: &'a Path,
    /// Relative to the workspace's root.
    pub(crate) path: &'a Path,
    pub(crate) is_file: bool,
    pub(crate) is_folder: bool,
    pub(crate) is_link: bool,
}

/// How a walk goes on from what it has found.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    Continue,
    /// Without looking into it, if it is a folder.
    Skip,
    Stop,
}

/// What a walk left out.
#[derive(Default)]
pub(crate) struct Gaps {
    /// The first files and folders that an ignore rule hid.
    pub(crate) ignored: Vec<PathBuf>,
    /// Files and folders that were too large, too deep or not readable.
    pub(crate) unread: usize,
    /// The first few of those.
    pub(crate) first_unread: Vec<PathBuf>,
    /// Whether the walk was stopped, or ran into its limit of time or entries.
    pub(crate) unfinished: bool,
    /// Whether it came to something that the workspace [hides](Workspace::hiding).
    pub(crate) has_hidden: bool,
}

impl Gaps {
    pub(super) fn add_unread(&mut self, path: &Path) {
        self.unread += 1;
        remember(&mut self.first_unread, path, MAX_NAMED);
    }
}

pub(super) fn remember(paths: &mut Vec<PathBuf>, path: &Path, most: usize) {
    if paths.len() < most {
        paths.push(path.to_owned());
    }
}

struct Walk<'a, F> {
    visit: F,
    from: &'a Path,
    stop: &'a AtomicBool,
    deadline: Instant,
    entries_left: usize,
    /// `None` to visit what is ignored too.
    rules: Option<IgnoreRules<'a>>,
    hidden: &'a PathGlobs,
    gaps: Gaps,
}

impl Workspace {
    /// Visits all that is at or under `start`, in the order of paths, leaving out what is before `from`. Links are not
    /// followed. `start` was asked for by name, so it is searched even if it is ignored, or everything in it is.
    pub(super) fn walk(
        &self,
        start: &Path,
        from: &Path,
        stop: &AtomicBool,
        visit: impl FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> Result<Gaps, FileError> {
        let is_all_ignored = start.parent().is_some() && IgnoreRules::new(self).ignores(&start.join("any name"), false);
        let rules = (!is_all_ignored).then(|| self.rules_above(start));
        self.walk_path(start, Walk::new(self, rules, from, stop, MAX_DURATION, never_skipping(visit)))
    }

    /// Visits what an earlier walk ignored, for a short time. Gives the paths that it did not see to their end.
    pub(super) fn walk_ignored<'a>(
        &self,
        Gaps { ignored, .. }: &'a Gaps,
        stop: &AtomicBool,
        mut visit: impl FnMut(Found<'_>) -> ControlFlow<()>,
    ) -> Vec<&'a Path> {
        let (began, mut unseen) = (Instant::now(), Vec::new());
        for path in ignored.iter().filter(|path| !self.is_link(path)) {
            // Half of the time that is left, so that one huge folder does not hide the others.
            let time = MAX_LOOK.saturating_sub(began.elapsed()) / 2;
            let walk = Walk::new(self, None, Path::new(""), stop, time, never_skipping(&mut visit));
            if time.is_zero() || !self.walk_path(path, walk).is_ok_and(|gaps| !gaps.unfinished) {
                unseen.push(path.as_path());
            }
        }
        unseen.extend(ignored.get(MAX_IGNORED - 1).map(|_| Path::new("…")));
        unseen
    }

    /// As [`Self::walk`], for all that is under the open `folder` at `path`. A folder is visited before it is read.
    pub(crate) fn walk_folder(
        &self,
        folder: &Dir,
        path: &Path,
        from: &Path,
        stop: &AtomicBool,
        visit: impl FnMut(Found<'_>) -> Next,
    ) -> Gaps {
        let mut walk = Walk::new(self, Some(self.rules_above(path)), from, stop, MAX_DURATION, visit);
        let _ = walk.descend(folder, path, 0);
        walk.gaps
    }

    fn walk_path(&self, start: &Path, mut walk: Walk<'_, impl FnMut(Found<'_>) -> Next>) -> Result<Gaps, FileError> {
        match self.folder(start) {
            Err(FileError::NotAFolder) if self.dir.is_file(start) => {
                let (is_file, is_folder, is_link) = (true, false, false);
                (walk.visit)(Found { folder: &self.dir, name: start, path: start, is_file, is_folder, is_link });
            }
            opened => _ = walk.descend(&opened?, start, 0),
        }
        Ok(walk.gaps)
    }

    fn rules_above(&self, path: &Path) -> IgnoreRules<'_> {
        let mut rules = IgnoreRules::new(self);
        if let Some(outer) = path.parent() {
            rules.go_to(outer);
        }
        rules
    }
}

fn never_skipping(mut visit: impl FnMut(Found<'_>) -> ControlFlow<()>) -> impl FnMut(Found<'_>) -> Next {
    move |found| if visit(found).is_break() { Next::Stop } else { Next::Continue }
}

impl<'a, F: FnMut(Found<'_>) -> Next> Walk<'a, F> {
    fn new(
        workspace: &'a Workspace,
        rules: Option<IgnoreRules<'a>>,
        from: &'a Path,
        stop: &'a AtomicBool,
        time: Duration,
        visit: F,
    ) -> Self {
        let deadline = Instant::now() + time;
        Self {
            visit,
            from,
            stop,
            deadline,
            entries_left: MAX_ENTRIES,
            rules,
            hidden: &workspace.hidden,
            gaps: Gaps::default(),
        }
    }

    fn descend(&mut self, folder: &Dir, path: &Path, depth: usize) -> ControlFlow<()> {
        let mut entries = self.entries(folder, path);
        let has_rules = entries.iter().any(|(name, _)| name == ".gitignore");
        if let Some(rules) = self.rules.as_mut().filter(|_| has_rules) {
            rules.enter(folder, path);
        }
        // What comes before `from` need not be sorted.
        if let Some(first) = self.from.strip_prefix(path).ok().and_then(|rest| rest.iter().next()) {
            entries.retain(|(name, _)| name.as_os_str() >= first);
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries {
            if self.stop.load(Ordering::Relaxed) || Instant::now() > self.deadline {
                self.gaps.unfinished = true;
                return ControlFlow::Break(());
            }
            let path = path.join(&name);
            if name == ".git" || (path.as_path() < self.from && !self.from.starts_with(&path)) {
                continue;
            }
            if self.hidden.covers(&path) {
                self.gaps.has_hidden = true;
                continue;
            }
            let (is_file, is_folder, is_link) = (kind.is_file(), kind.is_dir(), kind.is_symlink());
            if self.rules.as_ref().is_some_and(|rules| rules.ignores_here(&path, is_folder)) {
                remember(&mut self.gaps.ignored, &path, MAX_IGNORED);
                continue;
            }
            match (self.visit)(Found { folder, name: name.as_ref(), path: &path, is_file, is_folder, is_link }) {
                Next::Stop => return ControlFlow::Break(()),
                Next::Continue if is_folder => match folder.open_dir(&name) {
                    Ok(inner) if depth < MAX_DEPTH => self.descend(&inner, &path, depth + 1)?,
                    _ => self.gaps.add_unread(&path),
                },
                Next::Continue | Next::Skip => {}
            }
        }
        if let Some(rules) = self.rules.as_mut().filter(|_| has_rules) {
            rules.leave();
        }
        ControlFlow::Continue(())
    }

    fn entries(&mut self, folder: &Dir, path: &Path) -> Vec<(OsString, FileType)> {
        let Ok(entries) = folder.entries() else {
            self.gaps.add_unread(path);
            return Vec::new();
        };
        let typed = entries.map_while(Result::ok).filter_map(|entry| {
            // Some file systems do not give an entry's type with its name.
            let kind = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
            Some((entry.file_name(), kind.or_else(|| Some(entry.metadata().ok()?.file_type()))?))
        });
        let entries: Vec<_> = typed.take(self.entries_left).collect();
        self.entries_left -= entries.len();
        self.gaps.unfinished |= self.entries_left == 0;
        entries
    }
}
