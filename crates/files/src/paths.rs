//! What a session's rules need of a workspace: which paths a call reaches, and a view that lacks some of them.

use std::path::{Component, Path, PathBuf};

use candor_os::NAMES_IGNORE_CASE;
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::search::glob_is_modest;
use crate::{Edit, FileError, Mistake, Workspace};

/// Globs as in `.gitignore`: one with no `/` inside matches at any depth, and one for a folder covers all that is in it.
#[derive(Debug, Default)]
pub struct PathGlobs(GlobSet);

impl PathGlobs {
    /// The error says what is wrong with a glob, and does not quote it.
    pub fn new(globs: &[impl AsRef<str>]) -> Result<Self, String> {
        let invalid = |error: globset::Error| format!("the glob is not valid: {}", error.kind());
        let mut set = GlobSetBuilder::new();
        for glob in globs.iter().map(AsRef::as_ref) {
            if !glob_is_modest(glob) {
                return Err("the glob is too long, or has too many braces".to_owned());
            }
            let glob = if NAMES_IGNORE_CASE { fold(glob) } else { glob.to_owned() };
            let glob = glob.trim_end_matches('/');
            let glob = match glob {
                "." => "**".to_owned(),
                _ if glob.contains('/') => glob.trim_start_matches("./").trim_end_matches("/**").to_owned(),
                _ => format!("**/{glob}"),
            };
            for glob in [format!("{glob}/**"), glob] {
                // Web frameworks name folders `[id]`, so brackets may be meant as they stand.
                let literal = glob.contains('[').then(|| glob.replace('[', r"\["));
                set.add(compile(&glob).map_err(invalid)?);
                if let Some(Ok(literal)) = literal.map(|glob| compile(&glob)) {
                    set.add(literal);
                }
            }
        }
        set.build().map(Self).map_err(invalid)
    }

    /// `path` is relative to the workspace's root, which is the empty path.
    pub fn covers(&self, path: impl AsRef<Path>) -> bool {
        match NAMES_IGNORE_CASE {
            true => self.0.is_match(fold(&path.as_ref().to_string_lossy())),
            false => self.0.is_match(path),
        }
    }
}

fn compile(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

/// One spelling for all names that open the same file where case is ignored. globset would fold only ASCII.
fn fold(name: &str) -> String {
    name.to_lowercase().to_uppercase().nfc().collect()
}

/// A path that a call would use. Both forms are relative to the workspace's root.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    /// With links resolved.
    pub real: String,
    /// With its links left as they are.
    pub named: String,
}

impl Workspace {
    /// The same folder, where no read, search, listing or suggestion shows what these globs cover.
    pub fn hiding(&self, globs: &[String]) -> Result<Self, Mistake> {
        let dir = self.dir.try_clone().map_err(|error| Mistake(FileError::Io(error).to_string()))?;
        let hidden = PathGlobs::new(globs).map_err(Mistake)?;
        Ok(Self { dir, root: self.root.clone(), alias: self.alias.clone(), mask: self.mask.clone(), hidden })
    }

    /// Where `path` leads. `None` if that is not in the workspace, so that no tool could use it.
    pub fn reached(&self, path: &str) -> Option<Reached> {
        let (real, mut named) = (self.resolve(path).ok()?, PathBuf::new());
        for part in self.root.join(path).components() {
            if part == Component::ParentDir { _ = named.pop() } else { named.push(part) }
        }
        let mut roots = std::iter::once(&self.root).chain(&self.alias);
        let named = roots.find_map(|root| named.strip_prefix(root).ok()).unwrap_or(&real);
        Some(Reached { real: real.to_string_lossy().into_owned(), named: named.to_string_lossy().into_owned() })
    }

    /// Every file that an edit names, with both ends of a move. No file is read.
    pub fn reached_by(&self, edit: &Edit) -> Vec<Reached> {
        self.names_in(edit).into_iter().filter_map(|name| self.reached(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::fold;

    #[test]
    fn names_that_open_one_file_on_apfs_fold_alike() {
        for (name, other) in
            [(".env", ".ENV"), ("secrets", "ſecrets"), ("config", "conﬁg"), ("ss", "ẞ"), ("é", "E\u{301}")]
        {
            assert_eq!(fold(name), fold(other));
        }
        assert_ne!(fold("e"), fold("é"));
    }
}
