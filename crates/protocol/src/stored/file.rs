//! What the file tools tell the journal about a file. A version is a hash of its content, the same as its ETag.

use serde::{Deserialize, Serialize};

/// What an edit is about to do to one file. After a crash, the file's version shows whether it was done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// Relative to the workspace, with links resolved.
    pub path: String,
    /// Absent if the edit creates the file.
    pub before: Option<String>,
    /// Absent if it removes the file.
    pub after: Option<String>,
}

impl FileEdit {
    /// The word for it in a call's result.
    pub fn kind(&self) -> &'static str {
        match (&self.before, &self.after) {
            (before, after) if before == after => "none",
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        }
    }
}

/// What one call showed an agent of a file. An agent may overwrite only a version that it has seen in full.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSeen {
    /// Relative to the workspace, with links resolved.
    pub path: String,
    pub version: String,
    pub part: SeenPart,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SeenPart {
    All,
    /// The lines `from..to`, counted from 0.
    Lines {
        from: usize,
        to: usize,
        total: usize,
    },
    /// The agent's own edit of this earlier version, which shows it nothing of the rest.
    EditOf(String),
}
