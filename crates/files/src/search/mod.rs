//! Finding files by name, and lines by content.

mod dialects;
mod filter;
mod glob;
mod grep;
mod hits;
mod ignore_rules;
mod lines;
mod matching;
mod walk;

pub(crate) use ignore_rules::IgnoreRules;
pub use lines::{Match, Matches, Search};
pub(crate) use walk::Next;

use std::path::{Path, PathBuf};

use crate::Workspace;
use crate::tool::{add_note, clip};
use crate::workspace::shown;
use walk::{Found, Gaps, MAX_NAMED, remember};

/// The most text that `glob_files` or `grep_search` gives.
const MAX_RESULT_BYTES: usize = 10_000;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;
/// The most of a path that a note repeats.
const MAX_NAMED_BYTES: usize = 200;

/// Compiling a glob recurses on its braces, and a stack overflow would end the whole process.
pub(crate) fn glob_is_modest(glob: &str) -> bool {
    glob.len() <= MAX_PATTERN_BYTES && glob.matches('{').count() <= MAX_BRACES
}

/// The lines of a tool's answer, as many as fit.
#[derive(Default)]
struct Results {
    text: String,
    shown: usize,
    /// Whether a line was left out.
    full: bool,
}

impl Results {
    fn push(&mut self, line: &str, max_lines: usize) {
        self.full |= self.shown == max_lines || self.text.len() + line.len() > MAX_RESULT_BYTES;
        if !self.full {
            self.text.extend([line, "\n"]);
            self.shown += 1;
        }
    }
}

/// Says what was not looked at, so that no answer claims too much.
fn note_gaps(text: &mut String, gaps: &Gaps) {
    if gaps.unread > 0 {
        let paths = named(&gaps.first_unread);
        add_note(
            text,
            &format!("Too large, too deep or not readable, and left out: {}, such as {paths}.", gaps.unread),
        );
    }
    if gaps.has_hidden {
        add_note(text, "A rule of this session keeps some paths from being searched.");
    }
    if gaps.unfinished {
        add_note(text, "The search ended before it had seen every file. Give a smaller `directory`.");
    }
}

/// Names the other places where something that was not found could be.
fn note_unsearched(text: &mut String, ignored: &[&Path], links: &[PathBuf]) {
    if !ignored.is_empty() {
        add_note(text, &format!("Ignored, and not searched in full: {}. Give one as `directory`.", named(ignored)));
    }
    if !links.is_empty() {
        add_note(text, &format!("Links are not followed: {}. Give one as `directory`.", named(links)));
    }
}

/// The first few paths, for a note.
fn named(paths: &[impl AsRef<Path>]) -> String {
    let name = |path: &Path| clip(&shown(path), MAX_NAMED_BYTES).into_owned();
    let first = paths.iter().take(MAX_NAMED).map(|path| name(path.as_ref()));
    Vec::from_iter(first.chain(paths.get(MAX_NAMED).map(|_| "…".into()))).join(", ")
}

impl Workspace {
    /// Keeps a link in `links` if a search of `start` will not come to its target by another way.
    fn note_link(&self, found: &Found<'_>, start: &Path, links: &mut Vec<PathBuf>) {
        if found.is_link && links.len() < MAX_NAMED && !self.resolve(found.path).is_ok_and(|it| it.starts_with(start)) {
            remember(links, found.path, MAX_NAMED);
        }
    }
}
