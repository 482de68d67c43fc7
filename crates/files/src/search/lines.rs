//! The search for lines, as an editor gets it, and the parts of it that `grep_search` shares.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, sinks};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::MAX_PATTERN_BYTES;
use super::filter::Filter;
use super::walk::Found;
use crate::document::{Document, Encoding, SNIFF_BYTES};
use crate::formats::{is_pdf, is_text_with_nuls, lossy_text};
use crate::tool::clip;
use crate::workspace::{open_file, read_all, read_head, shown};
use crate::{FileError, MAX_PAGE, Workspace};

const DEFAULT_PAGE: usize = 100;
/// The most of a matching line that is given.
const MAX_LINE_BYTES: usize = 300;
/// The most memory for a compiled regular expression, and again for its cache.
const MAX_REGEX_BYTES: usize = 8 << 20;

/// A search of the workspace's text files.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// What to find, within one line.
    pub query: String,
    /// Whether `query` is a regular expression.
    #[serde(default)]
    pub regex: bool,
    /// Whether letter case counts.
    #[serde(default)]
    pub case_sensitive: bool,
    /// The folder or file to search. The default is the whole workspace.
    pub directory: Option<String>,
    /// Globs, separated by commas, of which a file must match one.
    pub include: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// The most matches to give: 100 by default, and at most 1,000.
    pub limit: Option<usize>,
}

/// One page of matching lines, by path and line.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = FileMatches)]
pub struct Matches {
    /// One for each line.
    pub matches: Vec<Match>,
    /// Where the next page begins, or null on the last.
    pub next_cursor: Option<String>,
    /// Whether files were left out because they were too large, too deep, too many or not readable.
    pub incomplete: bool,
}

/// A line that matches.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = FileMatch)]
pub struct Match {
    /// Relative to the workspace's root.
    pub path: String,
    /// Counted from 1.
    pub line: u64,
    /// The line, or the part of a long one that is around the match.
    pub text: String,
}

impl Workspace {
    /// Finds lines. It heeds `.gitignore`, and passes over binary files.
    pub fn search(&self, query: &Search, stop: &AtomicBool) -> Result<Matches, FileError> {
        let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let (mut matches, mut next_cursor) = (Vec::new(), None);
        let (matcher, start) = (query.matcher()?, self.resolve(query.directory.as_deref().unwrap_or("."))?);
        let filter = Filter::of_list(&start, query.include.as_deref())?;
        let (from_path, from_line) = query.position()?;
        let (mut searcher, mut incomplete) = (searcher(0, false), false);
        let gaps = self.walk(&start, &from_path, stop, |found| {
            // A link's target is found under its own name, or is outside.
            if !found.is_file || filter.as_ref().is_some_and(|filter| !filter.admits_either_way(found.path)) {
                return ControlFlow::Continue(());
            }
            let sink = sinks::UTF8(|line, text| {
                if matches.len() == limit {
                    next_cursor = Some(format!("{line}-{}", hex::encode(found.path.as_os_str().as_bytes())));
                } else if found.path != from_path || line >= from_line {
                    matches.push(Match { path: shown(found.path), line, text: excerpt(text, &matcher) });
                }
                Ok(next_cursor.is_none())
            });
            let searched = self.with_text(&found, |text| searcher.search_slice(&matcher, text.as_bytes(), sink));
            incomplete |= matches!(searched, Err(_) | Ok(Some(Err(_))));
            if next_cursor.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(Matches { matches, next_cursor, incomplete: incomplete || gaps.unfinished || gaps.unread > 0 })
    }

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

/// One that gives `context` lines on each side of a match.
pub(super) fn searcher(context: usize, spans_lines: bool) -> Searcher {
    let mut builder = SearcherBuilder::new();
    builder.line_number(true).bom_sniffing(false).multi_line(spans_lines);
    builder.before_context(context).after_context(context).build()
}

/// For expressions in which `^` and `$` are the ends of a line.
pub(super) fn bounded_regex() -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
    builder
}

impl Search {
    pub(super) fn matcher(&self) -> Result<RegexMatcher, FileError> {
        if self.query.is_empty() || self.query.len() > MAX_PATTERN_BYTES || self.query.contains('\n') {
            return Err(FileError::invalid(format!(
                "the text to find must be one line of 1 to {MAX_PATTERN_BYTES} bytes."
            )));
        }
        let built = bounded_regex()
            .fixed_strings(!self.regex)
            .case_insensitive(!self.case_sensitive)
            .line_terminator(Some(b'\n'))
            .build(&self.query);
        built.map_err(|error| {
            // The lines before the last repeat the pattern.
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            FileError::invalid(format!("`query` is not a usable regular expression: {cause}."))
        })
    }

    /// The path and line of the page's first match.
    fn position(&self) -> Result<(PathBuf, u64), FileError> {
        let Some(cursor) = &self.cursor else { return Ok(Default::default()) };
        let parse =
            |(line, path): (&str, &str)| Some((OsString::from_vec(hex::decode(path).ok()?).into(), line.parse().ok()?));
        cursor
            .split_once('-')
            .and_then(parse)
            .ok_or_else(|| FileError::invalid("`cursor` must be a `next_cursor` of this search."))
    }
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
