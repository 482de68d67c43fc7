//! The built-in tools, as the model reads about them.
//!
//! Every word here is sent with every model request, so a test holds the whole to a budget.

use std::sync::{Arc, LazyLock};

use candor_protocol::ToolKind;
use serde_json::{Value, json};

use crate::{Definition, Source};

/// The largest whole number in a call: small enough to add to any clock or offset.
const MAX_INTEGER: u32 = u32::MAX;

/// A tool that the server itself provides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Builtin {
    FileRead,
    FileWrite,
    FileReplace,
    FilePatch,
    GlobFiles,
    GrepSearch,
    BashRun,
    TaskOutput,
    TaskStop,
    TodoWrite,
    TodoRead,
    Subagent,
    SearchTools,
}

/// Every built-in tool, in the order in which they are offered.
pub fn builtins() -> &'static [Arc<Definition>] {
    static DEFINITIONS: LazyLock<[Arc<Definition>; 13]> =
        LazyLock::new(|| Builtin::ALL.map(|tool| Arc::new(tool.define())));
    DEFINITIONS.as_slice()
}

impl Builtin {
    const ALL: [Self; 13] = [
        Self::FileRead,
        Self::FileWrite,
        Self::FileReplace,
        Self::FilePatch,
        Self::GlobFiles,
        Self::GrepSearch,
        Self::BashRun,
        Self::TaskOutput,
        Self::TaskStop,
        Self::TodoWrite,
        Self::TodoRead,
        Self::Subagent,
        Self::SearchTools,
    ];

    /// The name that the model calls it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::FileRead => "file_read",
            Self::FileWrite => "file_write",
            Self::FileReplace => "file_replace",
            Self::FilePatch => "file_patch",
            Self::GlobFiles => "glob_files",
            Self::GrepSearch => "grep_search",
            Self::BashRun => "bash_run",
            Self::TaskOutput => "task_output",
            Self::TaskStop => "task_stop",
            Self::TodoWrite => "todo_write",
            Self::TodoRead => "todo_read",
            Self::Subagent => "subagent",
            Self::SearchTools => "search_tools",
        }
    }

    fn kind(self) -> ToolKind {
        match self {
            Self::FileWrite | Self::FileReplace | Self::FilePatch => ToolKind::Write,
            Self::BashRun | Self::TaskStop => ToolKind::Exec,
            Self::FileRead
            | Self::GlobFiles
            | Self::GrepSearch
            | Self::TaskOutput
            | Self::TodoWrite
            | Self::TodoRead
            | Self::Subagent
            | Self::SearchTools => ToolKind::Read,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::FileRead => {
                "Read a text file or look at an image. Paths are relative to the workspace. \
                 Read a long file in parts."
            }
            Self::FileWrite => "Create a file, or replace all of one that you have read. Makes missing folders.",
            Self::FileReplace => {
                "Replace exact text in a file. The best way to edit. `old` must match once, \
                 whitespace included: add nearby lines to make it unique."
            }
            Self::FilePatch => "Apply a unified diff to one file, for several edits at once.",
            Self::GlobFiles => "Find files by name. Skips ignored files.",
            Self::GrepSearch => "Find lines in files by regular expression. Skips ignored files.",
            Self::BashRun => {
                "Run a shell command in the workspace; returns its exit code and output. Each call \
                 gets a new shell with no input. For servers and long jobs use run_in_background, \
                 not `&`: you get a task_id, and are told when it ends."
            }
            Self::TaskOutput => "Get a background task's status and output.",
            Self::TaskStop => "Stop a background task and all its processes.",
            Self::TodoWrite => "Keep a plan for work of several steps. Replaces the whole list.",
            Self::TodoRead => "Read the plan.",
            Self::Subagent => {
                "Give a self-contained job to another agent in this workspace, and get its report. \
                 It sees only `goal`, so include all it needs and what to report."
            }
            Self::SearchTools => {
                "Find more tools, not listed here, by keywords or name. You can call what it \
                 returns at once."
            }
        }
    }

    fn parameters(self) -> Value {
        let text = || json!({"type": "string"});
        let field = |kind: &str, meaning: &str| json!({"type": kind, "description": meaning});
        let count = |meaning: &str| json!({"type": "integer", "minimum": 1, "description": meaning});
        let (required, properties): (&[&str], _) = match self {
            Self::FileRead => (
                &["path"],
                json!({
                    "path": text(),
                    "offset": field("integer", "First line, from 1"),
                    "limit": count("Number of lines"),
                }),
            ),
            Self::FileWrite => (&["path", "content"], json!({"path": text(), "content": text()})),
            Self::FileReplace => (
                &["path", "old", "new"],
                json!({
                    "path": text(),
                    "old": text(),
                    "new": text(),
                    "all": field("boolean", "Replace every match"),
                }),
            ),
            Self::FilePatch => {
                (&["path", "patch"], json!({"path": text(), "patch": field("string", "@@ hunks, with context lines")}))
            }
            Self::GlobFiles => {
                (&["pattern"], json!({"pattern": field("string", "Such as **/*.py"), "directory": text()}))
            }
            Self::GrepSearch => (
                &["pattern"],
                json!({
                    "pattern": text(),
                    "directory": text(),
                    "include": field("string", "File glob, such as *.py"),
                }),
            ),
            Self::BashRun => (
                &["command"],
                json!({
                    "command": text(),
                    "timeout": count("Seconds; default 120, longer in the background"),
                    "cwd": text(),
                    "env": {"type": "object", "additionalProperties": text()},
                    "run_in_background": {"type": "boolean"},
                }),
            ),
            Self::TaskOutput => (
                &["task_id"],
                json!({
                    "task_id": text(),
                    "wait_seconds": field("integer", "Wait up to this long for it to end"),
                }),
            ),
            Self::TaskStop => (&["task_id"], json!({"task_id": text()})),
            Self::TodoWrite => (
                &["tasks"],
                json!({"tasks": {"type": "array", "items": {
                    "type": "object",
                    "properties": {
                        "title": text(),
                        "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
                    },
                    "required": ["title", "status"],
                }}}),
            ),
            Self::TodoRead => return json!({"type": "object", "properties": {}}),
            Self::Subagent => (
                &["goal"],
                json!({
                    "goal": text(),
                    "background": field("boolean", "Return at once; the report comes by itself"),
                    "resume": field("string", "An earlier agent_id, to continue it"),
                    "timeout": count("Seconds"),
                }),
            ),
            Self::SearchTools => (&["query"], json!({"query": text()})),
        };
        json!({"type": "object", "properties": properties, "required": required})
    }

    /// What calls are checked against: the parameters, plus bounds not worth the model's tokens.
    pub(crate) fn strict_parameters(self) -> Value {
        let mut schema = self.parameters();
        tighten(&mut schema);
        schema
    }

    /// A right call, shown after a wrong one.
    pub(crate) fn example(self) -> Value {
        match self {
            Self::FileRead => json!({"path": "src/app.py", "offset": 1, "limit": 200}),
            Self::FileWrite => json!({"path": "notes.txt", "content": "The whole text.\n"}),
            Self::FileReplace => json!({"path": "src/app.py", "old": "n = 1", "new": "n = 2"}),
            Self::FilePatch => {
                json!({"path": "src/app.py", "patch": "@@ -1,2 +1,2 @@\n import os\n-n = 1\n+n = 2\n"})
            }
            Self::GlobFiles => json!({"pattern": "**/*.py"}),
            Self::GrepSearch => json!({"pattern": "def \\w+", "include": "*.py"}),
            Self::BashRun => json!({"command": "make test", "timeout": 300}),
            Self::TaskOutput => json!({"task_id": "<from bash_run>", "wait_seconds": 30}),
            Self::TaskStop => json!({"task_id": "<from bash_run>"}),
            Self::TodoWrite => json!({"tasks": [{"title": "Run the tests", "status": "pending"}]}),
            Self::TodoRead => json!({}),
            Self::Subagent => json!({"goal": "Find where logins are checked. Report the files."}),
            Self::SearchTools => json!({"query": "create issue"}),
        }
    }

    fn define(self) -> Definition {
        Definition::new(
            self.name().to_owned(),
            self.description().to_owned(),
            &self.parameters(),
            self.kind(),
            Source::Builtin(self),
        )
    }
}

/// Refuses unknown fields, and whole numbers that an unsigned type could not hold.
fn tighten(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    if keywords.get("type").is_some_and(|kind| kind == "integer") {
        keywords.entry("minimum").or_insert(json!(0));
        keywords.insert("maximum".to_owned(), json!(MAX_INTEGER));
    }
    if let Some(items) = keywords.get_mut("items") {
        tighten(items);
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.values_mut().for_each(tighten);
        keywords.insert("additionalProperties".to_owned(), json!(false));
    }
}
