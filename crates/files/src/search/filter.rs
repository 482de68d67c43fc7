//! The globs that choose a search's files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::{MAX_BRACES, MAX_PATTERN_BYTES, glob_is_modest};
use crate::FileError;
use crate::suggest::as_typed;

/// Globs over the paths under a folder. One with no `/` matches a name at any depth.
pub(super) struct Filter {
    base: PathBuf,
    /// Empty to admit everything.
    wanted: GlobSet,
    unwanted: GlobSet,
}

/// How closely a path must fit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Exact,
    /// In any letter case, and with a `*` that also matches `/`.
    Loose,
}

impl Filter {
    pub(super) fn new(base: &Path, pattern: &str, fit: Fit) -> Result<Self, FileError> {
        Ok(Self { base: base.to_owned(), wanted: compile([pattern], fit)?, unwanted: GlobSet::empty() })
    }

    /// Globs that are separated by commas. Those that begin with `!` leave files out.
    pub(super) fn of_list(base: &Path, list: Option<&str>) -> Result<Option<Self>, FileError> {
        let Some(list) = list.filter(|list| !list.trim().is_empty()) else { return Ok(None) };
        if list.len() > MAX_PATTERN_BYTES {
            return Err(FileError::invalid(format!("`include` may have at most {MAX_PATTERN_BYTES} bytes.")));
        }
        let mut braces = 0;
        let globs = list.split(|c| {
            braces += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && braces == 0
        });
        let globs = Vec::from_iter(globs.map(str::trim).filter(|glob| !glob.is_empty()));
        let wanted = compile(globs.iter().copied().filter(|glob| !glob.starts_with('!')), Fit::Exact)?;
        let unwanted = compile(globs.iter().filter_map(|glob| glob.strip_prefix('!')), Fit::Exact)?;
        Ok(Some(Self { base: base.to_owned(), wanted, unwanted }))
    }

    /// Models spell a glob from the folder that they search or from the root, so either counts.
    pub(super) fn admits_either_way(&self, path: &Path) -> bool {
        let fits = |globs| self.fits_from_base(globs, path) || fits(globs, path);
        (self.wanted.is_empty() || fits(&self.wanted)) && !fits(&self.unwanted)
    }

    pub(super) fn admits(&self, path: &Path) -> bool {
        self.fits_from_base(&self.wanted, path)
    }

    fn fits_from_base(&self, globs: &GlobSet, path: &Path) -> bool {
        path.strip_prefix(&self.base).is_ok_and(|path| fits(globs, path))
    }
}

fn fits(globs: &GlobSet, path: &Path) -> bool {
    globs.is_match(path) || path.to_str().is_some_and(|path| !path.is_ascii() && globs.is_match(as_typed(path)))
}

fn compile<'a>(patterns: impl IntoIterator<Item = &'a str>, fit: Fit) -> Result<GlobSet, FileError> {
    let invalid = |error: globset::Error| FileError::invalid(format!("the glob is not valid: {}.", error.kind()));
    let build = |glob: &str| {
        GlobBuilder::new(glob).literal_separator(fit == Fit::Exact).case_insensitive(fit == Fit::Loose).build()
    };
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
        let pattern = pattern.trim_start_matches("./");
        let mut readings = Vec::from_iter(literal_readings(pattern).iter().filter_map(|glob| build(glob).ok()));
        match build(pattern) {
            Err(error) if readings.is_empty() => return Err(invalid(error)),
            plain => readings.extend(plain),
        }
        for glob in readings {
            globs.add(glob);
        }
    }
    globs.build().map_err(invalid)
}

/// Web frameworks name files `app/[id]/[slug].tsx`, and templates `{{name}}/`. So brackets may be meant as they stand:
/// all of them, or those of the folders.
fn literal_readings(pattern: &str) -> Vec<String> {
    let escape = |text: &str| text.replace('[', r"\[").replace("{{", r"\{\{").replace("}}", r"\}\}");
    if !pattern.contains(']') && !pattern.contains("}}") {
        return Vec::new();
    }
    let in_folders = pattern.rsplit_once('/').map(|(folders, name)| format!("{}/{name}", escape(folders)));
    in_folders.into_iter().chain([escape(pattern)]).collect()
}
