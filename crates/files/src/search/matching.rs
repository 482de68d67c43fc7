//! Matching the lines of one file, for `grep_search` and for an editor's search alike.

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder};

use super::MAX_PATTERN_BYTES;
use super::walk::Found;
use crate::document::{Document, Encoding, SNIFF_BYTES};
use crate::formats::{is_pdf, is_text_with_nuls, lossy_text};
use crate::tool::clip;
use crate::workspace::{open_file, read_all, read_head};
use crate::{FileError, Workspace};

/// The most of a matching line that is given.
const MAX_LINE_BYTES: usize = 300;
/// The most memory for a compiled regular expression, and again for its cache.
const MAX_REGEX_BYTES: usize = 8 << 20;

impl Workspace {
    /// Hands a file's text to `work`, decoded and masked, so that matches and line numbers agree with `file_read`. A
    /// binary file gives `None`, at the cost of reading its first bytes.
    pub(super) fn with_text<T>(&self, found: &Found<'_>, work: impl FnOnce(&str) -> T) -> Result<Option<T>, FileError> {
        let file = open_file(found.folder, found.name)?;
        let head = read_head(&file, SNIFF_BYTES)?;
        if is_pdf(&head) || (Encoding::detect(&head).is_none() && !is_text_with_nuls(&head)) {
            return Ok(None);
        }
        let bytes = if head.len() < SNIFF_BYTES { head } else { read_all(&file, head)? };
        let text = Document::decode(&bytes).map_or_else(|| lossy_text(&bytes).into(), |document| document.text);
        Ok(Some(work(&self.mask.text(&text))))
    }
}

/// Compiles `query` to match within one line.
pub(super) fn matcher(query: &str, is_regex: bool, case_sensitive: bool) -> Result<RegexMatcher, FileError> {
    if query.is_empty() || query.len() > MAX_PATTERN_BYTES || query.contains('\n') {
        return Err(FileError::invalid(format!(
            "the text to find must be one line of 1 to {MAX_PATTERN_BYTES} bytes."
        )));
    }
    let built = bounded_regex()
        .fixed_strings(!is_regex)
        .case_insensitive(!case_sensitive)
        .line_terminator(Some(b'\n'))
        .build(query);
    built.map_err(|error| {
        // The lines before the last repeat the pattern.
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        FileError::invalid(format!("`query` is not a usable regular expression: {cause}."))
    })
}

/// A builder with bounded memory, for expressions in which `^` and `$` are the ends of a line.
pub(super) fn bounded_regex() -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
    builder
}

/// A searcher that gives `context` lines on each side of a match.
pub(super) fn searcher(context: usize, spans_lines: bool) -> Searcher {
    let mut builder = SearcherBuilder::new();
    builder.line_number(true).bom_sniffing(false).multi_line(spans_lines);
    builder.before_context(context).after_context(context).build()
}

/// A line, or the part of a long one that is around its match.
pub(super) fn excerpt(line: &str, matcher: &RegexMatcher) -> String {
    let line = line.trim_end_matches('\n');
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    let found = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(MAX_LINE_BYTES / 3));
    format!("{}{}", if start > 0 { "…" } else { "" }, clip(&line[start..], MAX_LINE_BYTES))
}
