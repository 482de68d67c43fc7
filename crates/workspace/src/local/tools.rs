//! What a model's file tools do: reading, searching and editing.

use std::{env::consts::ARCH, path::PathBuf, sync::LazyLock};

use candor_files::{
    Edit, FileError, GlobArgs, GrepArgs, Instructions, Introduction, Mistake, Output, Plan, Reached, ReadArgs, Seen,
};
use candor_protocol::{
    mask::Mask,
    stored::{FileEdit, FileSeen, OneOrMany, SeenPart},
};
use candor_share::blocking;
use serde::{Deserialize, Serialize};

use super::LocalWorkspace;
use crate::{IMAGE_DECODERS, WorkspaceError};

/// Such as `Linux (Ubuntu 24.04 LTS, x86_64)`, from which a model can tell the package manager.
static SYSTEM: LazyLock<String> = LazyLock::new(|| {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    match release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")) {
        Some(name) => format!("{} ({}, {ARCH})", candor_os::NAME, name.trim_matches('"')),
        None => format!("{} ({ARCH})", candor_os::NAME),
    }
});

/// The inner error is the model's mistake, in words for the model.
type FileToolResult<T> = Result<Result<T, Mistake>, WorkspaceError>;

/// The most `AGENTS.md` files that one edit brings along.
const MAX_INSTRUCTIONS: usize = 16;

/// What came of a call of a file tool.
#[derive(Serialize, Deserialize)]
pub struct FileOutput {
    pub output: Output,
    /// The `AGENTS.md` files below the root that govern its files.
    pub instructions: Vec<Instructions>,
}

/// An edit that is worked out, and not yet made.
#[derive(Serialize, Deserialize)]
pub struct EditPlan {
    /// As a unified diff.
    pub preview: String,
    /// Every file that it writes or removes.
    pub change: OneOrMany<FileEdit>,
    /// It holds the whole new files, so it stays off the network, and a runner works the edit out again.
    #[serde(skip)]
    content: Option<Box<Plan>>,
}

impl LocalWorkspace {
    pub async fn introduction(&self, ceiling: Option<PathBuf>) -> Result<Introduction, WorkspaceError> {
        let project = match self.with_local_files(move |files| files.introduction(ceiling.as_deref())).await {
            // A workspace that is gone stops no one from talking. It is fatal to the first tool that needs it.
            Err(WorkspaceError::Gone(_)) => Introduction::default(),
            read => read?,
        };
        let (root, system, shell) = (self.location.root.display(), &*SYSTEM, &self.host.settings.commands.shell);
        let text = format!("The workspace is {root}. Commands run in {shell}, on {system}.\n\n{}", project.text.trim());
        Ok(Introduction { text, ..project })
    }

    pub async fn reached(&self, path: String) -> Result<Option<Reached>, WorkspaceError> {
        self.with_local_files(move |files| files.reached(&path)).await
    }

    pub async fn reached_by(&self, edit: Edit) -> Result<Vec<Reached>, WorkspaceError> {
        self.with_local_files(move |files| files.reached_by(&edit)).await
    }

    pub async fn read_file(&self, arguments: ReadArgs, mask: Mask, hidden: Vec<String>) -> FileToolResult<FileOutput> {
        let (again, hidden_again) = (arguments.clone(), hidden.clone());
        let first = self.with_masked_files(mask.clone(), move |files| {
            let files = files.hiding(&hidden)?;
            Ok((files.read_unless_image(&arguments, &Seen::default())?, files.nested_instructions(&arguments.path)))
        });
        let (read, instructions) = match first.await? {
            Ok((Some(output), instructions)) => (Ok(output), instructions),
            Ok((None, instructions)) => {
                let location = self.location.clone();
                let read = move |files: candor_files::Workspace| {
                    files.masking(mask).hiding(&hidden_again)?.read(&again, &Seen::default())
                };
                (IMAGE_DECODERS.run(&self.location.tenant, move || location.open().map(read)).await??, instructions)
            }
            Err(mistake) => return Ok(Err(mistake)),
        };
        Ok(read.map(|output| FileOutput { output, instructions }))
    }

    pub async fn glob(&self, arguments: GlobArgs, hidden: Vec<String>) -> FileToolResult<Output> {
        self.search_local_files(move |files, stop| files.hiding(&hidden)?.glob(&arguments, stop)).await
    }

    pub async fn grep(&self, arguments: GrepArgs, mask: Mask, hidden: Vec<String>) -> FileToolResult<Output> {
        self.search_masked_files(mask, move |files, stop| files.hiding(&hidden)?.grep(&arguments, stop)).await
    }

    pub async fn plan_edit(&self, edit: Edit, seen: Vec<FileSeen>, mask: Mask) -> FileToolResult<EditPlan> {
        self.with_masked_files(mask, move |files| {
            let plan = files.plan(&edit, &knowing(seen))?;
            Ok(EditPlan { preview: plan.preview(), change: plan.changes().into(), content: Some(plan.into()) })
        })
        .await
    }

    pub async fn apply_edit(&self, edit: Edit, plan: EditPlan, mask: Mask) -> FileToolResult<FileOutput> {
        let (folder, log) = (self.session_dir(), self.edit_log());
        // The change of one file is atomic by itself.
        let needs_log = plan.change.len() > 1 && !self.locks.is_erased();
        self.with_masked_files(mask, move |files| {
            let instructions = instructions_for(files, &plan.change);
            let content = plan.content.map_or_else(|| plan_again(files, &edit, &plan.change), |it| Ok(*it))?;
            if needs_log {
                std::fs::create_dir_all(folder).map_err(|error| Mistake(FileError::Io(error).to_string()))?;
            }
            let output = files.apply_logged(content, &Seen::default(), needs_log.then_some(&log))?;
            Ok(FileOutput { output, instructions })
        })
        .await
    }

    /// If a crash cut off an edit of several files, leaves them all changed or all as they were.
    pub(crate) async fn recover_edit(&self) {
        let (location, log) = (self.location.clone(), self.edit_log());
        let recover = move || location.open().ok().filter(|_| log.exists()).map(|files| files.recover(&log));
        if let Some(Err(error)) = blocking(recover).await {
            tracing::warn!(session_id = self.location.session_id, %error, "a patch that was cut off cannot be put back");
        }
    }

    fn edit_log(&self) -> PathBuf {
        self.session_dir().join("patch.json")
    }

    pub async fn file_version(&self, path: String) -> Result<Result<Option<String>, FileError>, WorkspaceError> {
        self.with_local_files(move |files| match files.get(&path) {
            Err(FileError::NotFound) => Ok(None),
            found => found.map(|content| Some(content.etag)),
        })
        .await
    }
}

fn knowing(files: impl IntoIterator<Item = FileSeen>) -> Seen {
    let seen = Seen::default();
    files.into_iter().for_each(|file| seen.note(&file));
    seen
}

fn instructions_for(files: &candor_files::Workspace, change: &[FileEdit]) -> Vec<Instructions> {
    let mut all = Vec::<Instructions>::new();
    for found in change.iter().flat_map(|file| files.nested_instructions(&file.path)) {
        if all.len() < MAX_INSTRUCTIONS && all.iter().all(|known| known.path != found.path) {
            all.push(found);
        }
    }
    all
}

/// The plan that comes to `change`. The first plan has shown that the agent may replace the versions before it.
fn plan_again(files: &candor_files::Workspace, edit: &Edit, change: &[FileEdit]) -> Result<Plan, Mistake> {
    let seen = change.iter().filter_map(|FileEdit { path, before, .. }| {
        Some(FileSeen { path: path.clone(), version: before.clone()?, part: SeenPart::All })
    });
    // It worked on those versions, so a mistake means another one. Its own words could quote a secret from a file.
    let plan = files.plan(edit, &knowing(seen)).ok().filter(|plan| plan.changes() == change);
    let paths = || Vec::from_iter(change.iter().map(|file| file.path.as_str())).join(" or ");
    plan.ok_or_else(|| Mistake(format!("{}: {}", paths(), FileError::Changed)))
}
