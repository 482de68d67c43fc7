//! What `.gitignore` files and `.git/info/exclude` leave out.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::glob_is_modest;
use crate::Workspace;
use crate::document::Document;
use crate::workspace::{open_file, read_head};

/// The most of one ignore file that is heeded.
const MAX_IGNORE_BYTES: usize = 64 << 10;

/// Says which paths are ignored. If they are asked about in sorted order, each ignore file is read only once.
pub(crate) struct IgnoreRules<'a> {
    root: &'a Dir,
    exclude: Gitignore,
    /// Those of the folders above the last path, outermost first.
    files: Vec<(PathBuf, Gitignore)>,
}

impl<'a> IgnoreRules<'a> {
    pub(crate) fn new(workspace: &'a Workspace) -> Self {
        let root = &workspace.dir;
        Self { root, exclude: read(root, Path::new(".git/info/exclude"), Path::new("")), files: Vec::new() }
    }

    /// Whether a rule names the path itself, or it is `.git`. The folders above it are taken not to be ignored.
    pub(crate) fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        self.go_to(path.parent().unwrap_or(path));
        path.ends_with(".git") || self.ignores_here(path, is_folder)
    }

    /// Puts the rules of this folder and of those above it in force, and no others.
    pub(super) fn go_to(&mut self, folder: &Path) {
        self.files.retain(|(base, _)| folder.starts_with(base));
        let mut missing: Vec<_> = folder.ancestors().collect();
        missing.truncate(missing.len().saturating_sub(self.files.len()));
        let files =
            missing.into_iter().rev().map(|base| (base.into(), read(self.root, &base.join(".gitignore"), base)));
        self.files.extend(files);
    }

    /// Adds the rules of an open folder at `path`, until [`Self::leave`].
    pub(super) fn enter(&mut self, folder: &Dir, path: &Path) {
        self.files.push((path.into(), read(folder, Path::new(".gitignore"), path)));
    }

    pub(super) fn leave(&mut self) {
        self.files.pop();
    }

    /// Of the files in force, the innermost that has a rule for the path decides.
    pub(super) fn ignores_here(&self, path: &Path, is_folder: bool) -> bool {
        let (files, path) = (self.files.iter().rev().map(|(_, rules)| rules), Path::new("/").join(path));
        let mut verdicts = files.chain([&self.exclude]).map(|rules| rules.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The rules in `file`, for paths under `base`. Like git, this passes over a file or a line that it cannot read.
fn read(dir: &Dir, file: &Path, base: &Path) -> Gitignore {
    let bytes = open_file(dir, file).and_then(|file| read_head(&file, MAX_IGNORE_BYTES)).unwrap_or_default();
    let text = Document::decode(&bytes).unwrap_or(Document::EMPTY).text;
    // The limit may have cut the last line, and half a pattern could match far more than the whole.
    let end = if bytes.len() == MAX_IGNORE_BYTES { text.rfind('\n').unwrap_or(0) } else { text.len() };
    // The leading `/` only anchors the comparison of paths. Nothing is opened by it.
    let mut builder = GitignoreBuilder::new(Path::new("/").join(base));
    for line in text[..end].lines().filter(|line| glob_is_modest(line)) {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
