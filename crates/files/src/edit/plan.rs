//! An edit that has been worked out, and how people, the journal and the model are told of it.

use std::path::PathBuf;
use std::sync::Arc;

use candor_protocol::stored::{FileEdit, FileSeen, SeenPart};
use serde_json::{Value, json};

use super::diff::Summary;
use crate::seen::Version;
use crate::workspace::shown;
use crate::{Output, Seen};

/// An edit that has been worked out, and not yet made.
pub struct Plan {
    /// At least one. A move is two: one that goes, and one that comes.
    pub(super) files: Vec<FilePlan>,
}

/// What an edit makes of one file.
#[derive(Default)]
pub(super) struct FilePlan {
    /// As the model wrote it.
    pub(super) asked: String,
    /// With links resolved.
    pub(super) path: PathBuf,
    /// `None` if the file does not exist.
    pub(super) before: Option<Version>,
    /// `None` if the file goes.
    pub(super) bytes: Option<Arc<Vec<u8>>>,
    pub(super) after: Option<Version>,
    /// The file that its content was moved from, whose mode it gets.
    pub(super) origin: Option<PathBuf>,
    pub(super) moved: Option<Moved>,
    /// Whether the model wrote all of the new content, and so knows it.
    pub(super) is_written_whole: bool,
    pub(super) summary: Summary,
    /// Sentences for the model.
    pub(super) notes: Vec<String>,
}

/// The two ends of a plain move, which is shown as one change, at its new name.
pub(super) enum Moved {
    Away,
    From(String),
}

impl Plan {
    /// The change as a unified diff, under the names of the files that are really written. Bounded, but it names them all.
    pub fn preview(&self) -> String {
        let diffs = self.files.iter().map(|file| file.summary.diff.as_str());
        diffs.fold(String::new(), |all, diff| {
            let gap = if all.is_empty() || all.ends_with('\n') { "" } else { "\n" };
            all + gap + diff
        })
    }

    /// Each file that is really written or removed, with its versions before and after.
    pub fn changes(&self) -> Vec<FileEdit> {
        self.files.iter().map(FilePlan::change).collect()
    }

    /// The result, once the edit is made.
    pub(super) fn output(&self, seen: &Seen) -> Output {
        let text = Vec::from_iter(self.files.iter().filter_map(FilePlan::sentences)).join("\n");
        let result = match &self.files[..] {
            [only] => only.result(),
            several => json!({"files": Vec::from_iter(several.iter().map(FilePlan::result))}),
        };
        let shown = Vec::from_iter(self.files.iter().filter_map(FilePlan::seen));
        shown.iter().for_each(|file| seen.note(file));
        Output { seen: (!shown.is_empty()).then(|| shown.into()), ..Output::new(text, result) }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let total = |count: fn(&Summary) -> usize| self.files.iter().map(|file| count(&file.summary)).sum::<usize>();
        write!(f, "Plan(+{} -{})", total(|summary| summary.added), total(|summary| summary.removed))
    }
}

impl FilePlan {
    pub(super) fn is_unchanged(&self) -> bool {
        self.before == self.after
    }

    fn change(&self) -> FileEdit {
        let [before, after] = [self.before, self.after].map(|version| version.map(Version::etag));
        FileEdit { path: shown(&self.path), before, after }
    }

    fn result(&self) -> Value {
        let (change, Summary { added, removed, .. }) = (self.change(), &self.summary);
        let mut result =
            json!({"path": change.path, "change": change.kind(), "lines_added": added, "lines_removed": removed});
        if let Some(Moved::From(source)) = &self.moved {
            result["moved_from"] = json!(source);
        }
        result
    }

    fn sentences(&self) -> Option<String> {
        let (path, Summary { added, removed, first_line, .. }) = (shown(&self.path), &self.summary);
        let first = match (&self.moved, self.before, self.after) {
            (Some(Moved::Away), ..) => return None,
            (Some(Moved::From(source)), ..) => format!("Moved {source} to {path} (+{added} -{removed} lines)."),
            (_, None, _) => format!("Created {path} (+{added} lines)."),
            (_, _, None) => format!("Deleted {path}."),
            _ if self.is_unchanged() => format!("{path} already has this content."),
            _ => format!("Edited {path} from line {first_line} (+{added} -{removed} lines)."),
        };
        Some(self.notes.iter().fold(first, |text, note| text + " " + note))
    }

    /// What making the edit shows the agent of the new content.
    fn seen(&self) -> Option<FileSeen> {
        let part = match self.before {
            _ if self.is_written_whole => SeenPart::All,
            Some(before) if self.origin.is_none() => SeenPart::EditOf(before.etag()),
            _ => return None,
        };
        Some(FileSeen { path: shown(&self.path), version: self.after?.etag(), part })
    }
}
