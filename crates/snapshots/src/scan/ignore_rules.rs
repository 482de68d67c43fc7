//! The `.gitignore`s that are in force in a folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::folder::{Folder, join};

pub(super) const GITIGNORE: &[u8] = b".gitignore";
/// For all that are in force in one folder, together. Rules past it have no effect.
const MAX_BYTES: usize = 128 * 1024;
/// A pattern past either is passed over, as in the file tools. One that is too complex to compile would otherwise take
/// all the others of its file with it.
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;

/// One item for each folder that the scan is in, outermost first.
#[derive(Default)]
pub(super) struct IgnoreRules(Vec<Option<IgnoreFile>>);

struct IgnoreFile {
    patterns: Gitignore,
    /// How much of a path names the folder that it is in.
    prefix: usize,
    bytes: usize,
}

impl IgnoreRules {
    pub fn enter(&mut self, folder: &Folder, path: &[u8], has_file: bool) {
        let used: usize = self.0.iter().flatten().map(|file| file.bytes).sum();
        self.0.push(has_file.then(|| IgnoreFile::read(folder, path, MAX_BYTES - used)).flatten());
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    pub fn ignores(&self, path: &[u8], is_folder: bool) -> bool {
        let files = self.0.iter().flatten().rev();
        let mut verdicts = files.map(|file| file.patterns.matched(OsStr::from_bytes(&path[file.prefix..]), is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

impl IgnoreFile {
    fn read(folder: &Folder, path: &[u8], limit: usize) -> Option<Self> {
        let mut text = Vec::new();
        folder.read_file(GITIGNORE, limit as u64, &mut text).ok()?;
        if text.len() == limit {
            // Half a pattern could match far more than the whole.
            text.truncate(text.iter().rposition(|&byte| byte == b'\n')?);
        }
        let mut patterns = GitignoreBuilder::new(".");
        let is_modest = |line: &&str| line.len() <= MAX_PATTERN_BYTES && line.matches('{').count() <= MAX_BRACES;
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines().filter(is_modest) {
            // As in git, a broken pattern matches nothing.
            let _ = patterns.add_line(None, line);
        }
        Some(Self { patterns: patterns.build().ok()?, prefix: join(path, b"").len(), bytes: text.len() })
    }
}
