//! The answer of `grep_search`, as it grows: the first lines or files, and a count of all.

use std::io;

use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::Results;
use super::matching::excerpt;

const MAX_MATCHES: usize = 100;
const MAX_FILES: usize = 200;

#[derive(Default)]
pub(super) struct Hits {
    pub(super) files_only: bool,
    pub(super) results: Results,
    /// The matching lines among the results.
    pub(super) shown: usize,
    pub(super) lines: usize,
    pub(super) files: usize,
}

/// Adds the matches of one file.
pub(super) struct FileHits<'a> {
    hits: &'a mut Hits,
    matcher: &'a RegexMatcher,
    path: &'a str,
    /// The lines in the earlier pieces of a large file.
    pub(super) skipped: u64,
    lines: usize,
    last_shown: Option<u64>,
}

impl Hits {
    pub(super) fn in_file<'a>(&'a mut self, path: &'a str, matcher: &'a RegexMatcher) -> FileHits<'a> {
        FileHits { hits: self, matcher, path, skipped: 0, lines: 0, last_shown: None }
    }

    /// Says how much there is in all, if not all of it is shown.
    pub(super) fn note_on_cut(&self) -> Option<String> {
        let (shown, or) =
            if self.files_only { (self.results.shown, "") } else { (self.shown, ", or set `files_only`") };
        let total = format!("{} lines match, in {} files", self.lines, self.files);
        let advice = format!("Narrow `pattern`, `directory` or `include`{or}");
        self.results.full.then(|| format!("Only the first {shown} are shown. {total}. {advice}."))
    }
}

impl FileHits<'_> {
    pub(super) fn finish(self) {
        self.hits.lines += self.lines;
        self.hits.files += usize::from(self.lines > 0);
        if self.hits.files_only && self.lines > 0 {
            self.hits.results.push(&format!("{}:{}", self.path, self.lines), MAX_FILES);
            self.hits.shown += if self.hits.results.full { 0 } else { self.lines };
        }
    }

    /// As grep does: `:` marks a match, `-` its context, and `--` a gap.
    fn show(&mut self, searcher: &Searcher, number: Option<u64>, mark: char, line: &[u8]) {
        let results = &mut self.hits.results;
        if self.hits.files_only || results.full {
            return;
        }
        let (path, number) = (self.path, self.skipped + number.unwrap_or_default());
        let follows = self.last_shown.replace(number) == Some(number.saturating_sub(1));
        let gap = if searcher.after_context() > 0 && results.shown > 0 && !follows { "--\n" } else { "" };
        let text = excerpt(&String::from_utf8_lossy(line), self.matcher);
        results.push(&format!("{gap}{path}{mark}{number}{mark}{text}"), usize::MAX);
        self.hits.shown += usize::from(mark == ':' && !results.full);
    }
}

impl Sink for FileHits<'_> {
    type Error = io::Error;

    fn matched(&mut self, searcher: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        for (line, further) in found.lines().zip(0..) {
            self.lines += 1;
            self.hits.results.full |= !self.hits.files_only && self.hits.shown == MAX_MATCHES;
            self.show(searcher, found.line_number().map(|first| first + further), ':', line);
        }
        Ok(true)
    }

    fn context(&mut self, searcher: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        self.show(searcher, near.line_number(), '-', near.bytes());
        Ok(true)
    }
}
