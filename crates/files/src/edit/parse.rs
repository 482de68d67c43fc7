//! Splits a patch into its files and their hunks. It may be a unified diff, git's, or OpenAI's `*** Begin Patch`.

use std::path::Path;

use super::hunk::{Hunk, Line};
use crate::Mistake;

const MAX_PATCH_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 100;
const EXAMPLE: &str = "@@\n a line that stays\n-a line to remove\n+a line to add";
const NO_FILE: &str = "/dev/null";
/// What models and `diff` put in a header in place of a name, or before one.
const PLACEHOLDERS: [&str; 12] =
    [".", "a", "b", "old", "new", "orig", "original", "modified", "updated", "before", "after", "file"];

/// What a patch does to one file.
#[derive(Default)]
pub(super) struct FilePatch<'a> {
    /// The file that its header names.
    pub(super) name: Option<&'a str>,
    pub(super) action: Action<'a>,
    pub(super) hunks: Vec<Hunk<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Action<'a> {
    #[default]
    Update,
    Add,
    Delete,
    MoveTo(&'a str),
}

impl<'a> FilePatch<'a> {
    /// The file's new name, if the patch moves it.
    pub(super) fn moved_to(&self) -> Option<&'a str> {
        if let Action::MoveTo(name) = self.action { Some(name) } else { None }
    }

    /// Whether its header may mean one of `paths`. A placeholder means any file.
    pub(super) fn may_name(&self, paths: [&Path; 2]) -> bool {
        // A name with escapes is not plain.
        let Some(name) = self.name.filter(|name| !name.contains('\\')) else { return true };
        let fits = |name: &str| {
            let name = Vec::from_iter(name.split('/').skip_while(|part| PLACEHOLDERS.contains(part))).join("/");
            let original = [".orig", ".new", ".old", ".bak"].iter().find_map(|suffix| name.strip_suffix(suffix));
            let mut names = original.into_iter().chain([name.as_str()]);
            names.any(|name| {
                PLACEHOLDERS.contains(&name)
                    || paths.iter().any(|path| path.ends_with(name) || Path::new(name).ends_with(path))
            })
        };
        // A date may follow the name.
        fits(name) || name.split_once(' ').is_some_and(|(name, _)| fits(name))
    }

    /// Whether it could make a file from nothing. Models leave the `+` off blank lines.
    pub(super) fn only_adds(&self) -> bool {
        self.hunks.iter().flat_map(|hunk| &hunk.lines).all(|line| matches!(line, Line::Added(_) | Line::Kept("")))
    }
}

/// At least one file, and each with something to do.
pub(super) fn parse(patch: &str) -> Result<Vec<FilePatch<'_>>, Mistake> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(Mistake(format!("`patch` is over {} MiB. Send it in parts.", MAX_PATCH_BYTES >> 20)));
    }
    let lines = Vec::from_iter(patch.trim_start_matches('\u{FEFF}').lines());
    let mut rest = unwrapped(&lines);
    let mut parser = Parser::default();
    while let [line, ..] = rest {
        let length = parser.header(rest)?.unwrap_or_else(|| {
            parser.hunk_line(line);
            1
        });
        rest = &rest[length..];
    }
    parser.end_file();
    match parser.done.len() {
        0 => Err(Mistake(format!("`patch` changes no line. Write a unified diff, such as:\n{EXAMPLE}"))),
        1..=MAX_FILES => Ok(parser.done),
        _ => Err(Mistake(format!("`patch` has more than {MAX_FILES} files. Send it in parts."))),
    }
}

/// The diff, without a code fence or the words around it.
fn unwrapped<'a, 'b>(mut lines: &'a [&'b str]) -> &'a [&'b str] {
    let is_marker = |line: &&str| starts_with_any(line, &["@@", "--- ", "diff ", "*** "]);
    let is_change = |line: &&str| line.starts_with(['+', '-']);
    let first = lines.iter().position(is_marker).or_else(|| lines.iter().position(is_change)).unwrap_or(0);
    if let Some(open) = lines[..first].iter().position(|line| line.starts_with("```")) {
        lines = &lines[open + 1..];
        let close = lines.iter().rposition(|line| line.starts_with("```"));
        lines = &lines[..close.filter(|&close| !lines[close..].iter().any(is_marker)).unwrap_or(lines.len())];
    }
    // With a change before the first marker, that is a hunk with no `@@` line.
    let start = lines.iter().position(is_marker).filter(|&start| !lines[..start].iter().any(is_change));
    &lines[start.unwrap_or(0)..]
}

#[derive(Default)]
struct Parser<'a> {
    done: Vec<FilePatch<'a>>,
    file: FilePatch<'a>,
    /// `None` between hunks.
    hunk: Option<Hunk<'a>>,
    /// Whether the file began with `diff --git`, and its `---` and `+++` lines are still to come.
    in_git_header: bool,
}

impl<'a> Parser<'a> {
    /// Takes in the header that `lines` start with, if they do, and gives its length.
    fn header(&mut self, lines: &[&'a str]) -> Result<Option<usize>, Mistake> {
        const NOT_CONTENT: [&str; 6] =
            ["copy from ", "old mode ", "new file mode 100755", "new file mode 120000", "GIT binary", "Binary files "];
        const NOISE_BETWEEN_HUNKS: [&str; 7] =
            ["diff ", "index ", "similarity index ", "dissimilarity index ", "===", "--- ", "+++ "];
        let [line, next, third] = [0, 1, 2].map(|at| lines.get(at).copied().unwrap_or_default());
        let in_hunk = self.hunk.is_some();
        // Inside a hunk, such a pair may also remove `-- a` and add `++ b`.
        if let Some((old, new)) = line.strip_prefix("--- ").zip(next.strip_prefix("+++ "))
            && (!in_hunk || third.starts_with("@@"))
        {
            self.unified_header(Some(file_name(old)), file_name(new));
            return Ok(Some(2));
        }
        if starts_with_any(line, &NOT_CONTENT) {
            return Err(Mistake::new(
                "file_patch cannot copy a file, set its mode, or write binary data or a link. For that, use a command.",
            ));
        }
        if self.starred_header(line)? || self.git_header(line) {
            return Ok(Some(1));
        }
        if let Some(new) = line.strip_prefix("+++ ").filter(|_| !in_hunk && next.starts_with("@@")) {
            self.unified_header(None, file_name(new));
            return Ok(Some(1));
        }
        // With no `@@` next, a lone `--- a` removes the line `-- a`.
        let is_change = line.starts_with(['-', '+']) && !next.starts_with("@@");
        let is_between_hunks = !in_hunk && !is_change && starts_with_any(line, &NOISE_BETWEEN_HUNKS);
        let is_between_files = starts_with_any(line, &["diff ", "Index: "]) && starts_with_any(next, &["--- ", "==="]);
        if is_between_files {
            self.end_hunk();
        }
        Ok((is_between_hunks || is_between_files).then_some(1))
    }

    fn unified_header(&mut self, old: Option<&'a str>, new: &'a str) {
        let without = |prefix, name: &'a str| name.strip_prefix(prefix).unwrap_or(name);
        let (name, action) = match old {
            Some(old) if new == NO_FILE => (without("a/", old), Action::Delete),
            Some(NO_FILE) => (without("b/", new), Action::Add),
            // With the same name on both sides, `b/` is a real folder.
            Some(old) if old == new => (new, Action::Update),
            _ => (without("b/", new), Action::Update),
        };
        self.end_hunk();
        match std::mem::take(&mut self.in_git_header) {
            true if matches!(self.file.action, Action::MoveTo(_)) => {}
            true => (self.file.name, self.file.action) = (Some(name), action),
            false => self.begin_file(name, action),
        }
    }

    /// Whether this is a line of OpenAI's format.
    fn starred_header(&mut self, line: &'a str) -> Result<bool, Mistake> {
        let Some(line) = line.strip_prefix("*** ") else { return Ok(false) };
        let (keyword, name) = line.split_once(':').unwrap_or((line, ""));
        match (keyword.trim().to_ascii_lowercase().as_str(), name.trim()) {
            ("update file", name) => self.begin_file(name, Action::Update),
            ("add file", name) => self.begin_file(name, Action::Add),
            ("delete file", name) => self.begin_file(name, Action::Delete),
            ("move to", name) if self.file.action == Action::Update => self.file.action = Action::MoveTo(name),
            ("move to", _) => return Err(Mistake::new("`*** Move to:` must follow `*** Update File:`, once.")),
            (keyword, _) if keyword.starts_with("end of file") => {
                self.hunk.iter_mut().for_each(|hunk| hunk.is_at_end = true);
                self.end_hunk();
            }
            (keyword, _) if starts_with_any(keyword, &["begin patch", "end patch"]) => self.end_hunk(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether this is one of the lines that git writes ahead of `---`. An empty file or a bare move has no others.
    fn git_header(&mut self, line: &'a str) -> bool {
        if let Some(names) = line.strip_prefix("diff --git ") {
            self.end_file();
            self.file.name = names.rsplit_once(" b/").map(|(_, name)| name.trim());
            self.in_git_header = true;
        } else if self.hunk.is_some() {
            return false;
        } else if let Some(name) = line.strip_prefix("rename from ") {
            self.file.name = Some(file_name(name));
        } else if let Some(name) = line.strip_prefix("rename to ") {
            self.file.action = Action::MoveTo(file_name(name));
        } else if line.starts_with("new file mode ") {
            self.file.action = Action::Add;
        } else if line.starts_with("deleted file mode ") {
            self.file.action = Action::Delete;
        } else {
            return false;
        }
        true
    }

    fn hunk_line(&mut self, line: &'a str) {
        if let Some(header) = line.strip_prefix("@@") {
            // With nothing between them, `@@` lines are the stacked headings of one hunk.
            if self.hunk.as_ref().is_some_and(|hunk| !hunk.lines.is_empty()) {
                self.end_hunk();
            }
            self.hunk.get_or_insert_default().add_header(header);
        } else if self.hunk.is_some() || !line.is_empty() {
            self.hunk.get_or_insert_default().push(line);
        }
        self.in_git_header &= self.hunk.is_none();
    }

    fn begin_file(&mut self, name: &'a str, action: Action<'a>) {
        self.end_hunk();
        // A header may be repeated ahead of each hunk.
        if (self.file.name, self.file.action, action) != (Some(name), Action::Update, Action::Update) {
            self.end_file();
            (self.file.name, self.file.action) = (Some(name), action);
        }
    }

    fn end_hunk(&mut self) {
        self.file.hunks.extend(self.hunk.take().filter(|hunk| !hunk.lines.is_empty()));
    }

    fn end_file(&mut self) {
        self.end_hunk();
        self.in_git_header = false;
        let mut file = std::mem::take(&mut self.file);
        // In a new file, such lines are text that lacks its `+`, and to drop them would lose it.
        if file.action != Action::Add || file.hunks.iter().any(Hunk::has_changes) {
            file.hunks.truncate(file.hunks.iter().rposition(Hunk::has_changes).map_or(0, |last| last + 1));
        }
        if file.action != Action::Update || !file.hunks.is_empty() {
            self.done.push(file);
        }
    }
}

/// The name in a header, without its date or its quotes.
fn file_name(text: &str) -> &str {
    let name = text.split('\t').next().unwrap_or(text).trim().trim_matches('"');
    if name.starts_with(NO_FILE) { NO_FILE } else { name }
}

fn starts_with_any(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}
