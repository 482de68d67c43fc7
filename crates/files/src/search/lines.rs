//! The search for lines, as an editor gets it.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use grep_searcher::sinks;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::filter::Filter;
use super::matching::{excerpt, matcher, searcher};
use crate::workspace::shown;
use crate::{FileError, MAX_PAGE, Workspace};

const DEFAULT_PAGE: usize = 100;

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
        let matcher = matcher(&query.query, query.regex, query.case_sensitive)?;
        let start = self.resolve(query.directory.as_deref().unwrap_or("."))?;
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
}

impl Search {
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
