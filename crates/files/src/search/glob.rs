//! `glob_files`, and the globs that narrow a search.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::json;

use super::walk::Gaps;
use super::{MAX_BRACES, MAX_PATTERN_BYTES, Results, glob_is_modest};
use crate::workspace::shown;
use crate::{FileError, GlobArgs, Mistake, Output, Workspace};

const MAX_PATHS: usize = 200;

impl Workspace {
    /// Lists the files whose paths match, in order. It heeds `.gitignore`, in a git repository or not.
    pub fn glob(&self, args: &GlobArgs, stop: &AtomicBool) -> Result<Output, Mistake> {
        let directory = args.directory.as_deref().unwrap_or(".");
        self.resolve(directory).and_then(|path| self.folder(&path)).map_err(|error| self.explain(directory, error))?;
        let refuse = |error| Mistake::at(&args.pattern, error);
        // Starting at the pattern's fixed folders saves the walk there, and reaches into linked and ignored ones.
        let fixed = args.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folders, rest) = args.pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        let start = self.resolve(Path::new(directory).join(folders)).map_err(refuse)?;
        let rest = if folders.is_empty() { rest.to_owned() } else { format!("./{rest}") };
        let filter = Filter::new(&start, [rest.as_str()]).map_err(refuse)?;

        let mut results = Results::default();
        let mut total = 0;
        let walked = self.walk(&start, Path::new(""), stop, |found| {
            if filter.admits(found.path) {
                total += 1;
                results.push(&shown(found.path), MAX_PATHS);
            }
            ControlFlow::Continue(())
        });
        let gaps = match walked {
            Err(FileError::NotFound) => Gaps::default(),
            walked => walked.map_err(refuse)?,
        };
        let result = json!({"matches": total, "truncated": results.full || gaps.unfinished});
        Ok(Output::new(results.finish(&gaps, &format!("{total} match: narrow `pattern` or `directory`.")), result))
    }
}

/// Globs over the paths under a folder. One with no `/` matches a name at any depth.
pub(super) struct Filter {
    base: PathBuf,
    globs: GlobSet,
}

impl Filter {
    pub(super) fn new<'a>(base: &Path, patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, FileError> {
        let invalid = |error: globset::Error| FileError::invalid(format!("the glob is not valid: {}.", error.kind()));
        let mut globs = GlobSetBuilder::new();
        for pattern in patterns {
            if !glob_is_modest(pattern) {
                let limits = format!("a glob may have at most {MAX_PATTERN_BYTES} bytes and {MAX_BRACES} braces.");
                return Err(FileError::Invalid(limits));
            }
            // Models write `**.rs` for `**/*.rs`, and `src/` for all that is in it.
            let mut pattern = pattern.replace("**.", "**/*.");
            if pattern.is_empty() || pattern.ends_with('/') {
                pattern.push_str("**");
            }
            let pattern = if pattern.contains('/') { pattern } else { format!("**/{pattern}") };
            let glob = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
            globs.add(glob.map_err(invalid)?);
        }
        Ok(Self { base: base.to_owned(), globs: globs.build().map_err(invalid)? })
    }

    /// Models spell a glob from the folder that they search or from the root, so either counts.
    pub(super) fn admits_either_way(&self, path: &Path) -> bool {
        self.admits(path) || self.globs.is_match(path)
    }

    fn admits(&self, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|path| self.globs.is_match(path))
    }
}
