//! `glob_files`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde_json::json;

use super::filter::{Filter, Fit};
use super::walk::{Found, Gaps, MAX_NAMED, remember};
use super::{Results, named, note_gaps, note_unsearched};
use crate::tool::add_note;
use crate::workspace::shown;
use crate::{FileError, GlobArgs, Mistake, Output, Workspace};

const MAX_PATHS: usize = 200;

/// What a walk saw that could explain why nothing matches.
#[derive(Default)]
struct Clues {
    nearly: Vec<PathBuf>,
    links: Vec<PathBuf>,
}

impl GlobArgs {
    /// Where the search begins. Starting at the pattern's fixed folders saves the walk there, and reaches into linked
    /// and ignored ones.
    pub fn start(&self) -> PathBuf {
        Path::new(self.directory.as_deref().unwrap_or(".")).join(self.split_pattern().0)
    }

    /// The pattern's fixed folders, and the rest.
    fn split_pattern(&self) -> (&str, &str) {
        let fixed = self.pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        self.pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1))
    }
}

impl Workspace {
    /// Lists the files and folders whose paths match, in order. It heeds `.gitignore`, in a git repository or not.
    pub fn glob(&self, args: &GlobArgs, stop: &AtomicBool) -> Result<Output, Mistake> {
        let directory = args.directory.as_deref().unwrap_or(".");
        self.resolve(directory).and_then(|path| self.folder(&path)).map_err(|error| self.explain(directory, error))?;
        let refuse = |error| Mistake::at(&args.pattern, error);
        let (folders, rest) = args.split_pattern();
        let start = self.resolve(args.start()).map_err(refuse)?;
        let anchored = if folders.is_empty() { rest.to_owned() } else { format!("./{rest}") };
        let filter = Filter::new(&start, &anchored, Fit::Exact).map_err(refuse)?;
        let loose = Filter::new(&start, rest, Fit::Loose).ok();
        // Where every file at every depth is listed, their paths show the folders.
        let lists_all = rest.is_empty() || anchored == "*" || rest.ends_with("**") || rest.ends_with("**/*");
        let admits = |found: &Found<'_>| {
            (found.is_file || found.is_link || (found.is_folder && !lists_all)) && filter.admits(found.path)
        };

        let (mut results, mut total, mut clues) = (Results::default(), 0, Clues::default());
        let walked = self.walk(&start, Path::new(""), stop, |found| {
            if admits(&found) {
                total += 1;
                results.push(&listed(found.path, found.is_folder), MAX_PATHS);
            } else if total == 0 {
                self.note_link(&found, &start, &mut clues.links);
                if loose.as_ref().is_some_and(|loose| loose.admits(found.path)) {
                    remember(&mut clues.nearly, found.path, MAX_NAMED);
                }
            }
            ControlFlow::Continue(())
        });
        let gaps = match walked {
            Err(FileError::NotFound) => Gaps::default(),
            walked => walked.map_err(refuse)?,
        };
        let mut text = results.text;
        if results.full {
            let note =
                format!("Only the first {} are shown. {total} match: narrow `pattern` or `directory`.", results.shown);
            add_note(&mut text, &note);
        } else if total == 0 {
            // Unless a folder was named, a few are enough to show where they are.
            let most = if start.parent().is_some() { MAX_PATHS } else { MAX_NAMED };
            let mut ignored = Results::default();
            for folder in gaps.ignored.iter().filter(|path| !lists_all && filter.admits(path) && self.is_folder(path)) {
                ignored.push(&listed(folder, true), most);
            }
            let unseen = self.walk_ignored(&gaps, stop, |found| {
                if admits(&found) {
                    ignored.push(&listed(found.path, found.is_folder), most);
                }
                if ignored.full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if ignored.shown == 0 {
                text.push_str("No matches.");
            } else {
                text = format!("[Only paths that .gitignore leaves out match:]\n{}", ignored.text);
            }
            if ignored.full {
                add_note(&mut text, "There are more. Give their folder as `directory`.");
            }
            self.note_pattern(&mut text, &args.pattern, &start, &clues.nearly);
            note_unsearched(&mut text, &unseen, &clues.links);
        }
        note_gaps(&mut text, &gaps);
        Ok(Output::new(text, json!({"matches": total, "truncated": results.full || gaps.unfinished})))
    }

    /// Says what is wrong with a pattern that matches nothing under `start`, if that can be told.
    fn note_pattern(&self, text: &mut String, pattern: &str, start: &Path, nearly: &[PathBuf]) {
        if !self.is_folder(start) {
            let advice =
                self.suggestion(&shown(start)).unwrap_or_else(|| "To look at any depth, begin with `**/`.".into());
            add_note(text, &format!("There is no folder {}. {advice}", named(&[start])));
        } else if !nearly.is_empty() {
            add_note(text, &format!("Letter case counts, and only `**` crosses folders. Close: {}.", named(nearly)));
        } else if pattern.contains(['|', '^', '$', '\\', '!']) || (pattern.contains(',') && !pattern.contains('{')) {
            add_note(text, "`pattern` is one glob, with `*`, `**`, `?`, `[a-z]` and `{a,b}`, and `/` between folders.");
        }
    }
}

fn listed(path: &Path, is_folder: bool) -> String {
    shown(path) + if is_folder { "/" } else { "" }
}
