//! `grep_search`. Where nothing matches, it looks for the reason.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::Searcher;
use serde_json::json;

use super::dialects::{Pattern, Reading};
use super::filter::Filter;
use super::hits::{FileHits, Hits};
use super::matching::searcher;
use super::walk::{Found, Gaps, MAX_NAMED, remember};
use super::{named, note_gaps, note_unsearched};
use crate::formats::{is_pdf, lossy_text};
use crate::large::Pieces;
use crate::tool::add_note;
use crate::workspace::{open_file, read_head, shown};
use crate::{FileError, GrepArgs, Mistake, Output, Workspace};

const MAX_CONTEXT: usize = 50;
/// How many binary files are looked into when no text matches, and how far.
const MAX_BINARIES: usize = 100;
const MAX_BINARY_BYTES: usize = 256 << 10;

/// Where one call searches.
struct Scope<'a> {
    workspace: &'a Workspace,
    start: PathBuf,
    filter: Option<Filter>,
    context: usize,
    stop: &'a AtomicBool,
}

/// One reading of the pattern, on its way through the files.
struct Pass<'a> {
    scope: &'a Scope<'a>,
    matcher: &'a RegexMatcher,
    searcher: Searcher,
    hits: Hits,
    /// The other readings that could still be better than `fitting`, the best that has matched so far.
    others: &'a [Reading],
    fitting: Option<&'a Reading>,
    files: usize,
    included: usize,
    binaries: Vec<PathBuf>,
    binary_count: usize,
    links: Vec<PathBuf>,
    too_large: Vec<PathBuf>,
    gaps: Gaps,
}

impl Workspace {
    /// Lists the lines that match, as `path:line:text`. It heeds `.gitignore`, and passes over binary files.
    pub fn grep(&self, args: &GrepArgs, stop: &AtomicBool) -> Result<Output, Mistake> {
        let pattern = Pattern::new(&args.pattern).map_err(|error| Mistake::at("`pattern`", error))?;
        let directory = args.directory.as_deref().unwrap_or(".");
        let explain = |error| self.explain(directory, error);
        let start = self.resolve(directory).map_err(explain)?;
        let filter =
            Filter::of_list(&start, args.include.as_deref()).map_err(|error| Mistake::at("`include`", error))?;
        let context = if args.files_only { 0 } else { args.context.min(MAX_CONTEXT) };
        let scope = Scope { workspace: self, start, filter, context, stop };

        let pass = Pass::new(&scope, &pattern.matcher, &pattern.others, args.files_only).run().map_err(explain)?;
        let Hits { shown, lines, files, .. } = pass.hits;
        let truncated = pass.hits.results.full || pass.gaps.unfinished;
        let mut text = if lines > 0 { pass.listing() } else { pass.why_nothing().map_err(explain)? };
        if !pass.too_large.is_empty() {
            add_note(
                &mut text,
                &format!("Large, and searched only if given as `directory`: {}.", named(&pass.too_large)),
            );
        }
        note_gaps(&mut text, &pass.gaps);
        if let Some(fault) = &pattern.fault {
            add_note(&mut text, &format!("`pattern` was taken as plain text, since {fault}"));
        }
        Ok(Output::new(text, json!({"matches": shown, "truncated": truncated, "total": lines, "files": files})))
    }
}

impl<'a> Pass<'a> {
    fn new(scope: &'a Scope<'a>, matcher: &'a RegexMatcher, others: &'a [Reading], files_only: bool) -> Self {
        Self {
            scope,
            matcher,
            searcher: searcher(scope.context, false),
            hits: Hits { files_only, ..Hits::default() },
            others,
            fitting: None,
            files: 0,
            included: 0,
            binaries: Vec::new(),
            binary_count: 0,
            links: Vec::new(),
            too_large: Vec::new(),
            gaps: Gaps::default(),
        }
    }

    fn run(mut self) -> Result<Self, FileError> {
        let Scope { workspace, start, stop, .. } = self.scope;
        let walked = workspace.walk(start, Path::new(""), stop, |found| self.visit(&found))?;
        self.gaps.ignored = walked.ignored;
        self.gaps.unread += walked.unread;
        self.gaps.first_unread.extend(walked.first_unread);
        self.gaps.unfinished |= walked.unfinished;
        self.gaps.has_hidden = walked.has_hidden;
        Ok(self)
    }

    fn visit(&mut self, found: &Found<'_>) -> ControlFlow<()> {
        let Scope { workspace, start, filter, .. } = self.scope;
        workspace.note_link(found, start, &mut self.links);
        self.files += usize::from(found.is_file);
        if found.is_file && filter.as_ref().is_none_or(|filter| filter.admits_either_way(found.path)) {
            self.included += 1;
            match self.search(found) {
                Ok(()) => {}
                Err(FileError::TooLarge { .. }) if found.path != start => {
                    remember(&mut self.too_large, found.path, MAX_NAMED + 1);
                }
                Err(_) => self.gaps.add_unread(found.path),
            }
        }
        ControlFlow::Continue(())
    }

    fn search(&mut self, found: &Found<'_>) -> Result<(), FileError> {
        let (Scope { workspace, start, stop, .. }, path) = (self.scope, shown(found.path));
        let is_first = self.hits.lines == 0;
        let mut hits = self.hits.in_file(&path, self.matcher);
        let mut search = |text: &str, hits: &mut FileHits<'_>| {
            if is_first && let Some(best) = self.others.iter().position(|other| is_in(&other.matcher, text)) {
                (self.fitting, self.others) = (self.others.get(best), &self.others[..best]);
            }
            self.searcher.search_slice(self.matcher, text.as_bytes(), hits).map_err(FileError::Io)
        };
        match workspace.with_text(found, |text| search(text, &mut hits)) {
            Ok(Some(searched)) => searched?,
            Ok(None) => {
                self.binary_count += 1;
                remember(&mut self.binaries, found.path, MAX_BINARIES);
            }
            Err(FileError::TooLarge { .. }) if found.path == start => {
                let file = open_file(found.folder, found.name)?;
                let mut pieces = Pieces::of(&file)?;
                while let Some(piece) = pieces.next()?.filter(|_| !stop.load(Ordering::Relaxed)) {
                    search(&workspace.mask.text(&piece), &mut hits)?;
                    hits.skipped += piece.lines().count() as u64;
                }
                if pieces.is_cut() {
                    self.gaps.add_unread(found.path);
                }
            }
            Err(error) => return Err(error),
        }
        hits.finish();
        Ok(())
    }

    fn listing(&self) -> String {
        let mut text = self.hits.results.text.clone();
        if let Some(note) = self.hits.note_on_cut() {
            add_note(&mut text, &note);
        }
        text
    }

    /// The answer when no line matches: what was probably meant, or else where it could be.
    fn why_nothing(&self) -> Result<String, FileError> {
        let Scope { workspace, start, stop, .. } = self.scope;
        if let Some(Reading { matcher, how, spans_lines }) = self.fitting {
            let searcher = searcher(self.scope.context, *spans_lines);
            let other = Pass { searcher, ..Pass::new(self.scope, matcher, &[], self.hits.files_only) }.run()?;
            if other.hits.lines > 0 {
                return Ok(format!("[No line matches `pattern` as it is. These do {how}:]\n{}", other.listing()));
            }
        }
        // Ignored files hold keys and build output, so their lines are shown only from a folder that was named.
        let mut ignored = Pass::new(self.scope, self.matcher, &[], self.hits.files_only || start.parent().is_none());
        let unseen = workspace.walk_ignored(&self.gaps, stop, |found| ignored.visit(&found));
        let mut text = String::from("No matches.");
        if ignored.hits.lines > 0 {
            let lead = "Only files that .gitignore leaves out match. To search one, give it as `directory`:";
            text = format!("[{lead}]\n{}", ignored.listing());
        } else if self.included + ignored.included == 0 {
            let note = match self.files {
                0 => "There is no file to search.".to_owned(),
                files => {
                    format!("`include` fits none of the {files} files. It takes globs, such as `*.py,src/**/*.ts`.")
                }
            };
            add_note(&mut text, &note);
        }
        self.note_binaries(&mut text);
        let unseen = Vec::from_iter(unseen.into_iter().chain(ignored.too_large.iter().map(PathBuf::as_path)));
        note_unsearched(&mut text, &unseen, &self.links);
        Ok(text)
    }

    /// Names the binary files that match, or else those that might: text in them is often compressed.
    fn note_binaries(&self, text: &mut String) {
        let workspace = self.scope.workspace;
        let matches = |path: &&PathBuf| {
            let head = open_file(&workspace.dir, path).and_then(|file| read_head(&file, MAX_BINARY_BYTES));
            head.is_ok_and(|head| !is_pdf(&head) && is_in(self.matcher, &workspace.mask.text(&lossy_text(&head))))
        };
        let matching = Vec::from_iter(self.binaries.iter().filter(matches).take(MAX_NAMED + 1));
        if !matching.is_empty() {
            add_note(text, &format!("Binary files match: {}. Use a command, such as `grep -a`.", named(&matching)));
        } else if self.binary_count > 0 {
            add_note(
                text,
                &format!("Binary files are left out: {}, such as {}.", self.binary_count, named(&self.binaries)),
            );
        }
    }
}

fn is_in(matcher: &RegexMatcher, text: &str) -> bool {
    matcher.is_match(text.as_bytes()).unwrap_or(false)
}
