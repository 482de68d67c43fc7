//! What a model may have meant by a path that does not exist.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::workspace::{MAX_NAMES, names, shown};
use crate::{FileError, Mistake, Workspace};

/// How many of a path's names may be wrong.
const MAX_CORRECTIONS: usize = 4;
const MIN_LIKENESS: f32 = 0.75;

impl Workspace {
    /// Words an error for the model. For a missing file, it offers a name that is spelled nearly alike.
    pub(crate) fn explain(&self, path: &str, error: FileError) -> Mistake {
        match error {
            FileError::NotFound => match self.suggestion(path) {
                Some(question) => Mistake::at(path, format!("{error} {question}")),
                None => Mistake::at(path, format!("{error} Look for it with glob_files.")),
            },
            error => Mistake::at(path, error),
        }
    }

    /// Offers the nearest path as it is, so that it can be copied. A model may not see, or may not be able to write, how
    /// two names that look the same differ, so it then also gets the escapes for its call's JSON.
    pub(crate) fn suggestion(&self, path: &str) -> Option<String> {
        let path = self.resolve(path.trim().replace('\\', "/")).ok()?;
        let similar = shown(&self.in_a_skill(&path).or_else(|| self.corrected(&path))?);
        let question = format!("Did you mean \"{similar}\"?");
        if as_typed(&similar) == similar {
            return Some(question);
        }
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let escaped = String::from_iter(similar.encode_utf16().map(escape));
        Some(format!("{question} It has look-alike characters: in JSON, write \"{escaped}\"."))
    }

    /// The path with each name that does not exist replaced by the one most like it.
    fn corrected(&self, path: &Path) -> Option<PathBuf> {
        let (mut found, mut corrections) = (PathBuf::new(), 0..MAX_CORRECTIONS);
        for name in path {
            if self.dir.exists(found.join(name)) {
                found.push(name);
            } else {
                corrections.next()?;
                found.push(self.similar_name(&found, name)?);
            }
        }
        Some(found)
    }

    fn similar_name(&self, folder: &Path, wanted: &OsStr) -> Option<OsString> {
        let comparable = |name: &OsStr| as_typed(&name.to_string_lossy()).to_lowercase();
        let wanted = comparable(wanted);
        let found = names(&self.folder(folder).ok()?).ok()?.take(MAX_NAMES);
        found
            .filter(|name| !self.hidden.covers(folder.join(name)))
            .map(|name| (comparable(&name), name))
            .filter(|(typed, _)| typed.len().abs_diff(wanted.len()) <= 5)
            .map(|(typed, name)| (similar::TextDiff::from_chars(wanted.as_str(), typed.as_str()).ratio(), name))
            .filter(|(likeness, _)| *likeness >= MIN_LIKENESS)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, name)| name)
    }
}

/// A name as a keyboard gives it. macOS splits accents from their letters, and names screenshots with a narrow space.
pub(crate) fn as_typed(name: &str) -> String {
    name.nfkc().map(|c| if matches!(c, '‘' | '’') { '\'' } else { c }).collect()
}
