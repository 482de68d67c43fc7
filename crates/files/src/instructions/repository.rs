//! The git repository that a workspace is, or lies in. It is read as plain files: running git would run its hooks.

use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

use super::{Instructions, MAX_NESTED};
use crate::Workspace;
use crate::workspace::{open_file, read_head};

/// The most that is read of `HEAD`, or of a `.git` that is a file.
const MAX_POINTER_BYTES: usize = 4096;
const MAX_BRANCH_BYTES: usize = 200;
const SHORT_COMMIT: usize = 12;

pub(super) struct Repository {
    /// The folder that holds `.git`. No link in it leads out of it.
    top: Workspace,
    /// The way from there to the workspace.
    inner: PathBuf,
}

impl Workspace {
    /// The nearest repository, at or under `ceiling`. As in git, one that another user has put above, say in `/tmp`,
    /// does not count.
    pub(super) fn repository(&self, ceiling: Option<&Path>) -> Option<Repository> {
        let ceiling = ceiling.unwrap_or(&self.root);
        let owner = self.dir.dir_metadata().ok()?.uid();
        let allowed = self.root.ancestors().take_while(|folder| folder.starts_with(ceiling));
        let (top, git) = allowed.map_while(|folder| Self::open(folder).ok()).find_map(|top| {
            let git = top.dir.symlink_metadata(".git").ok()?;
            Some((top, git))
        })?;
        let inner = self.root.strip_prefix(&top.root).ok()?.to_owned();
        (top.root == self.root || git.uid() == owner).then_some(Repository { top, inner })
    }

    fn first_line(&self, path: &Path) -> Option<String> {
        let head = read_head(&open_file(&self.dir, &self.resolve(path).ok()?).ok()?, MAX_POINTER_BYTES).ok()?;
        Some(str::from_utf8(&head).ok()?.lines().next()?.trim().to_owned())
    }
}

impl Repository {
    /// The `AGENTS.md` files above the workspace, outermost first.
    pub(super) fn agents_files(&self) -> Vec<Instructions> {
        let above = self.inner.ancestors().enumerate().skip(1);
        let files = above.filter_map(|(steps, folder)| self.top.agents_file(folder, Path::new(&"../".repeat(steps))));
        let mut files: Vec<_> = files.take(MAX_NESTED).collect();
        files.reverse();
        files
    }

    pub(super) fn branch(&self, ceiling: Option<&Path>) -> Option<String> {
        // In a linked worktree or a submodule, `.git` is a file that names the real folder.
        let head = match self.top.first_line(Path::new(".git")) {
            None => self.top.first_line(Path::new(".git/HEAD"))?,
            Some(pointer) => {
                let head = self.top.root.join(pointer.strip_prefix("gitdir: ")?).join("HEAD");
                Workspace::open(ceiling.unwrap_or(&self.top.root)).ok()?.first_line(&head)?
            }
        };
        match head.strip_prefix("ref: refs/heads/") {
            Some(branch) => is_plain_name(branch).then(|| branch.to_owned()),
            None if hex::decode(&head).is_ok() => Some(format!("HEAD, detached at {}", head.get(..SHORT_COMMIT)?)),
            None => None,
        }
    }
}

/// The name stands among the server's own words, so it must be one word. A repository that keeps its references in a
/// table has `.invalid` here.
fn is_plain_name(branch: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '<' | '>');
    branch.len() <= MAX_BRANCH_BYTES && !branch.starts_with('.') && !branch.contains(is_odd)
}
