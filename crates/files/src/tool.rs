//! What a model sends to the file tools, and what it gets back.

use std::borrow::Cow;

use candor_protocol::stored::{FileSeen, OneOrMany};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Picture, Seen};

/// The most of a path or pattern that a message repeats.
const MAX_ECHO_BYTES: usize = 200;

/// The arguments of `file_read`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadArgs {
    /// A file or a folder.
    pub path: String,
    /// The first line to show, counted from 1.
    pub offset: Option<usize>,
    /// The most lines to show.
    pub limit: Option<usize>,
}

/// The arguments of `file_write`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteArgs {
    /// The file, whose folders are made as needed.
    pub path: String,
    /// All of its text.
    pub content: String,
}

/// The arguments of `file_replace`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplaceArgs {
    /// The file.
    pub path: String,
    /// The text to find.
    pub old: String,
    /// The text to put in its place.
    pub new: String,
    /// Whether to replace every match. Otherwise there must be exactly one.
    pub all: Option<bool>,
}

/// The arguments of `file_patch`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PatchArgs {
    /// The file, if the patch has only one. Empty to go by the patch's headers.
    pub path: String,
    /// A unified diff, or one in OpenAI's `*** Begin Patch` format.
    pub patch: String,
}

/// The arguments of `glob_files`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GlobArgs {
    /// A glob. With no `/`, it matches names at any depth.
    pub pattern: String,
    /// The folder that the pattern starts from.
    pub directory: Option<String>,
}

/// The arguments of `grep_search`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GrepArgs {
    /// A regular expression, matched against each line.
    pub pattern: String,
    /// The folder, or the one file, to search.
    pub directory: Option<String>,
    /// A glob that the files must match.
    pub include: Option<String>,
    /// How many lines to show before and after each match.
    #[serde(default)]
    pub context: usize,
    /// Whether to list only the files, each with its count of matching lines.
    #[serde(default)]
    pub files_only: bool,
}

/// A call that changes files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// `file_write`.
    Write(WriteArgs),
    /// `file_replace`.
    Replace(ReplaceArgs),
    /// `file_patch`.
    Patch(PatchArgs),
}

impl Edit {
    /// The argument `path`, as the model wrote it. [`Plan::changes`](crate::Plan::changes) has the files that change.
    pub fn path(&self) -> &str {
        match self {
            Self::Write(args) => &args.path,
            Self::Replace(args) => &args.path,
            Self::Patch(args) => &args.path,
        }
    }
}

/// The result of a call that worked.
#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    /// What the model reads. It is bounded, and says how to get the rest.
    pub text: String,
    /// A small object for clients.
    pub result: Option<Value>,
    /// The image, if the file was one.
    pub image: Option<Picture>,
    /// What the call showed of files, for whoever keeps a [`Seen`] of their own.
    pub seen: Option<OneOrMany<FileSeen>>,
}

impl Output {
    pub(crate) fn new(text: String, result: Value) -> Self {
        Self { text, result: Some(result), image: None, seen: None }
    }

    /// Notes in `seen`, and in the output, what it shows of a file.
    pub(crate) fn showing(self, file: FileSeen, seen: &Seen) -> Self {
        seen.note(&file);
        Self { seen: Some(vec![file].into()), ..self }
    }
}

/// Why a call did nothing, and what to do instead. It is written for the model and holds payload: never log it.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mistake(pub String);

impl Mistake {
    /// Whether a path was refused because it leads outside the workspace.
    pub fn is_outside(&self) -> bool {
        self.0.ends_with(&crate::FileError::Outside.to_string())
    }

    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(crate) fn at(path: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("{}: {problem}", clip(path, MAX_ECHO_BYTES)))
    }
}

/// Cuts `text` between characters to at most `max` bytes, and marks the cut.
pub(crate) fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(max)]).into() }
}

/// Appends a remark of the tool's own, on a line of its own.
pub(crate) fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}
