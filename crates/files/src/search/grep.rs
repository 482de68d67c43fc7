//! `grep_search`.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use serde_json::json;

use super::Results;
use crate::read::add_note;
use crate::{GrepArgs, Mistake, Output, Search, Workspace};

const MAX_MATCHES: usize = 100;

impl Workspace {
    /// Lists the lines that match, as `path:line:text`. It heeds `.gitignore`, and passes over binary files.
    pub fn grep(&self, args: &GrepArgs, stop: &AtomicBool) -> Result<Output, Mistake> {
        let mut search = Search {
            query: args.pattern.clone(),
            regex: true,
            case_sensitive: true,
            directory: args.directory.clone(),
            include: args.include.clone(),
            ..Search::default()
        };
        // Code such as `parse(` is no regular expression, and can only be meant as it stands.
        search.regex = search.matcher().is_ok();
        let matcher = search.matcher().map_err(|error| Mistake::at("`pattern`", error))?;

        let mut results = Results::default();
        let scanned = self.scan(&search, &matcher, stop, |_, found| {
            results.push(&format!("{}:{}:{}", found.path, found.line, found.text), MAX_MATCHES);
            if results.full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let gaps = scanned.map_err(|error| self.explain(args.directory.as_deref().unwrap_or("."), error))?;
        let result = json!({"matches": results.shown, "truncated": results.full || gaps.unfinished});
        let mut text = results.finish(&gaps, "Narrow `pattern`, `directory` or `include`.");
        if !search.regex {
            add_note(&mut text, "`pattern` was taken as plain text: it is not a regular expression of ripgrep's kind.");
        }
        Ok(Output::new(text, result))
    }
}
