//! The index of a project's skills: the folders under `.agents/skills` that hold a `SKILL.md`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::front_matter::{self, FrontMatter};
use super::not_loaded;
use crate::tool::add_note;
use crate::workspace::{names, shown};
use crate::{FileError, Workspace};

const SKILL_FILE: &str = "SKILL.md";
pub(crate) const MAX_SKILLS: usize = 50;
/// The most names in the skills folder that are looked at.
const MAX_SKILL_FOLDERS: usize = 1000;
/// Both are the format's own limits.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

impl Workspace {
    pub(super) fn skills(&self, problems: &mut Vec<String>) -> Option<String> {
        let folders = self.skill_folders().unwrap_or_else(|problem| {
            problems.push(problem);
            Vec::new()
        });
        let mut lines = folders.iter().filter_map(|folder| self.skill(folder, problems)).peekable();
        lines.peek()?;
        let mut index = String::from(
            "# Skills\n\nWhen a skill fits the task, first read its file with file_read. Its paths start at its folder.\n",
        );
        for line in lines.by_ref().take(MAX_SKILLS) {
            let _ = write!(index, "\n{line}");
        }
        if lines.next().is_some() {
            add_note(&mut index, "There are more in .agents/skills.");
            problems.push(format!("Only the first {MAX_SKILLS} skills in `.agents/skills` are listed for the model."));
        }
        Some(index)
    }

    /// Where a skill has a file that its text would call `path`.
    pub(crate) fn in_a_skill(&self, path: &Path) -> Option<PathBuf> {
        let mut places = self.skill_folders().ok()?.into_iter().map(|folder| folder.join(path));
        places.find(|place| self.resolve(place).is_ok_and(|place| self.dir.exists(place)))
    }

    /// What a reader of `path` must know, if it is a skill.
    pub(crate) fn note_on_skill(path: &Path) -> Option<String> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty())?;
        let is_skill = path.file_name()?.eq_ignore_ascii_case(SKILL_FILE);
        is_skill.then(|| format!("This skill's own files, such as its scripts, are under {}/.", shown(folder)))
    }

    /// In a stable order, which keeps the prompt's cache valid. The error is a sentence for the project's owner.
    fn skill_folders(&self) -> Result<Vec<PathBuf>, String> {
        let mut path = PathBuf::new();
        for name in [".agents", "skills"] {
            let Some(found) = self.in_any_case(&path, name) else { return Ok(Vec::new()) };
            self.resolve(&found).map_err(|error| not_loaded(&shown(&found), &error))?;
            path = found;
        }
        let found = self.resolve(&path).and_then(|real| self.folder(&real)).and_then(|folder| names(&folder));
        let found = found.map_err(|error| not_loaded(&shown(&path), &error))?;
        let mut folders: Vec<_> = found.take(MAX_SKILL_FOLDERS).map(|name| path.join(name)).collect();
        folders.sort();
        Ok(folders)
    }

    /// A line of the index. A skill that cannot be read has one too, so that the model can say why when asked for it.
    fn skill(&self, folder: &Path, problems: &mut Vec<String>) -> Option<String> {
        let folder_name = folder.file_name()?.to_string_lossy();
        let (path, text) = match self.resolve(folder).and_then(|real| self.folder(&real)) {
            Ok(_) => self.in_any_case(folder, SKILL_FILE).map(|file| (shown(&file), self.load_text(&file)))?,
            Err(FileError::NotAFolder) => return None,
            Err(error) => (shown(folder), Err(error)),
        };
        let has_words = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        let text = match text.and_then(|text| has_words(text).ok_or_else(|| FileError::invalid("it is empty."))) {
            Ok(text) => text,
            Err(error) => {
                let problem = not_loaded(&path, &error);
                let line = format!("- [{problem}]");
                problems.push(problem);
                return Some(line);
            }
        };
        let (header, body) = front_matter::split(&text);
        let FrontMatter { name, description } = header.unwrap_or_else(|cause| {
            problems.push(format!("The front matter of `{path}` is not used: {cause}."));
            FrontMatter::default()
        });
        let is_prose = |line: &&str| line.contains(char::is_alphanumeric) && !line.trim_start().starts_with('#');
        let name = name.and_then(has_words).unwrap_or_else(|| folder_name.into_owned());
        let description = description.and_then(has_words).or_else(|| body.lines().find(is_prose).map(str::to_owned));
        let description = one_line(&description.unwrap_or_default(), MAX_DESCRIPTION_CHARS);
        Some(format!("- {} ({path}): {description}", one_line(&name, MAX_NAME_CHARS)))
    }
}

fn one_line(text: &str, max_chars: usize) -> String {
    let mut chars = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line = String::from_iter(chars.by_ref().take(max_chars));
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}
