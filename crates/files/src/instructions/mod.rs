//! What a project tells its agents: `AGENTS.md` files, and an index of skills.

mod front_matter;
mod repository;
mod skills;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::document::{Document, Encoding};
use crate::tool::add_note;
use crate::workspace::{MAX_NAMES, names, shown};
use crate::{FileError, Workspace};
#[cfg(test)]
pub(crate) use skills::MAX_SKILLS;

const AGENTS_FILE: &str = "AGENTS.md";
/// The most of one `AGENTS.md` that is given unasked.
pub(crate) const MAX_AGENTS_FILE_BYTES: usize = 16_000;
/// The most `AGENTS.md` files below the root for one path, and again above the root. The innermost are kept.
const MAX_NESTED: usize = 8;

/// One `AGENTS.md`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instructions {
    /// Relative to the workspace's root.
    pub path: String,
    /// Bounded, and says how to get the rest.
    pub text: String,
    /// Why the file is not in force, in a sentence for its owner.
    #[serde(default)]
    pub problem: Option<String>,
}

/// What an agent is told of a workspace before it has looked at it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Introduction {
    /// For the system prompt. It changes only when the project's instructions do.
    pub text: String,
    /// The git branch that is checked out, or `HEAD` and its commit. It may change with each turn.
    pub branch: Option<String>,
    /// A sentence for each file of instructions that is not in force.
    pub problems: Vec<String>,
}

impl Workspace {
    /// The root's `AGENTS.md` and an index of the skills, for the system prompt. Empty if there is neither.
    pub fn instructions(&self) -> String {
        self.introduction(None).text
    }

    /// As [`Self::instructions`], and what the repository around the workspace adds. Nothing is read outside `ceiling`,
    /// a folder above the root, or with `None`, outside the workspace.
    pub fn introduction(&self, ceiling: Option<&Path>) -> Introduction {
        let repository = self.repository(ceiling);
        let above = repository.iter().flat_map(|repository| repository.agents_files());
        let (mut parts, mut problems) = (Vec::new(), Vec::new());
        for Instructions { path, text, problem } in above.chain(self.own_agents_file(Path::new(""))) {
            parts.push(format!("# Project instructions ({path})\n\n{text}"));
            problems.extend(problem);
        }
        parts.extend(self.skills(&mut problems));
        let branch = repository.and_then(|repository| repository.branch(ceiling));
        Introduction { text: parts.join("\n\n"), branch, problems }
    }

    /// The `AGENTS.md` files that govern `path`, outermost first, without the root's.
    pub fn nested_instructions(&self, path: &str) -> Vec<Instructions> {
        let path = self.resolve(path).unwrap_or_default();
        let folders = path.ancestors().filter(|folder| !folder.as_os_str().is_empty() && self.is_folder(folder));
        let mut found: Vec<_> = folders.filter_map(|folder| self.own_agents_file(folder)).take(MAX_NESTED).collect();
        found.reverse();
        found
    }

    fn own_agents_file(&self, folder: &Path) -> Option<Instructions> {
        self.agents_file(folder, folder)
    }

    /// The `AGENTS.md` in `folder`, which the agent knows as `known_as`. One that exists but cannot be read is reported,
    /// so that nobody takes it to be in force.
    fn agents_file(&self, folder: &Path, known_as: &Path) -> Option<Instructions> {
        let file = self.in_any_case(folder, AGENTS_FILE)?;
        let path = shown(&known_as.join(file.file_name()?));
        let (text, problem) = match self.load_text(&file) {
            Ok(text) if text.trim().is_empty() => return None,
            Ok(text) => (head_of(text.trim_end(), known_as.starts_with("..")), None),
            Err(error) => (format!("[The file cannot be read: {error}]"), Some(not_loaded(&path, &error))),
        };
        Some(Instructions { path, text, problem })
    }

    /// The entry `name` of a folder, or else one that differs in letter case, as macOS and Windows would find it.
    fn in_any_case(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let dir = self.folder(&self.resolve(folder).ok()?).ok()?;
        if dir.symlink_metadata(name).is_ok() {
            return Some(folder.join(name));
        }
        let alike = names(&dir).ok()?.take(MAX_NAMES).filter(|found| found.eq_ignore_ascii_case(name));
        Some(folder.join(alike.min()?))
    }

    /// UTF-8, or what a byte order mark names. A guess at any other encoding would give the model nonsense to obey.
    fn load_text(&self, path: &Path) -> Result<String, FileError> {
        let bytes = self.load(&self.resolve(path)?)?;
        let is_certain = |it: &Document<'_>| !it.damaged && (it.encoding == Encoding::Utf8 || it.has_mark());
        let document = Document::decode(&bytes).filter(is_certain);
        let cause = if bytes.contains(&0) { "it has NUL bytes" } else { "it is not UTF-8" };
        Ok(document.ok_or_else(|| FileError::invalid(format!("{cause}. Save it as UTF-8.")))?.text.into_owned())
    }
}

fn not_loaded(path: &str, error: &FileError) -> String {
    match error {
        FileError::Outside => format!("`{path}` is not loaded: a link leads outside the workspace. Put a copy there."),
        FileError::NotFound => format!("`{path}` is not loaded: it is a link to nothing."),
        error => format!("`{path}` is not loaded: {error}"),
    }
}

fn head_of(text: &str, is_outside: bool) -> String {
    if text.len() <= MAX_AGENTS_FILE_BYTES {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(MAX_AGENTS_FILE_BYTES)];
    let mut head = head.rfind('\n').map_or(head, |end| &head[..=end]).to_owned();
    let next = head.matches('\n').count() + 1;
    let how = if is_outside { "a command, from line " } else { "file_read and offset=" };
    add_note(&mut head, &format!("The file goes on. Read the rest with {how}{next}."));
    head
}
