//! The operations on files and snapshots that are one request and one reply.
//!
//! A line of the table below makes the method of [`Workspace`], its request, and the runner's call of the method of the
//! same name on [`LocalWorkspace`]. The names of operations and arguments are part of the runner's protocol.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use bytes::Bytes;
use candor_commands::InputError;
use candor_files::{
    Changed, Condition, Content, Edit, FileError, GlobArgs, GrepArgs, Introduction, Listing, Matches, Mistake, Output,
    Reached, ReadArgs, Search,
};
use candor_protocol::{
    LogSlice, OutputStream, TaskId, TerminalSize, encoding::base64_bytes, mask::Mask, stored::FileSeen,
};
use candor_snapshots::{LeftOut, SnapshotError, SnapshotId, UndoPlan, UndoRequest};
use serde::{Deserialize, Serialize};

use crate::{
    Changes, DiffRequest, EditPlan, FileOutput, LocalWorkspace, TerminalOutput, WatchCursor, Workspace, WorkspaceError,
    wire::{Access, Json, Order, Size, to_json},
    workspace::Place,
};

macro_rules! operations {
    ($(
        $(#[doc = $doc:literal])*
        $access:ident $size:ident fn $name:ident($($(#[$with:meta])* $argument:ident: $type:ty),*) -> $output:ty;
    )*) => {
        #[derive(Serialize, Deserialize)]
        #[expect(non_camel_case_types, reason = "each is named as its method is")]
        pub(crate) enum Operation {
            $($name { $($(#[$with])* $argument: $type),* },)*
        }

        impl Operation {
            pub async fn perform(self, local: &LocalWorkspace) -> Result<Json, WorkspaceError> {
                match self {
                    $(Self::$name { $($argument),* } => Ok(to_json(&local.$name($($argument),*).await?)),)*
                }
            }
        }

        impl Workspace {
            $(
                $(#[doc = $doc])*
                pub async fn $name(&self, $($argument: $type),*) -> Result<$output, WorkspaceError> {
                    match &self.0 {
                        Place::Here(local) => local.$name($($argument),*).await,
                        Place::Runner(remote) => {
                            let order = Order::Perform(to_json(&Operation::$name { $($argument),* }));
                            remote.ask(order, Access::$access, Size::$size).await
                        }
                    }
                }
            )*
        }
    };
}

// An inner error is a mistake in what was asked: a `FileError` for a client, and a `Mistake` in words for the model.
operations! {
    /// Fails if the workspace's folder cannot be opened.
    Read Small fn check() -> ();

    /// A page of a folder's entries, by name.
    Read Large fn list(directory: String, after: Option<String>, limit: usize) -> Result<Listing, FileError>;
    /// A page of all that is under a folder and not ignored. Dropping the future stops the walk.
    Read Large fn tree(directory: String, cursor: Option<String>, limit: usize) -> Result<Listing, FileError>;
    /// What has changed `since` an earlier answer, after a wait of some seconds if nothing has. With no cursor, it answers
    /// once changes are being seen. They are, until nobody has asked for a while.
    Read Medium fn changed_files(since: Option<WatchCursor>) -> (WatchCursor, Changed);
    /// A page of matching lines. Dropping the future stops the search.
    Read Large fn search(search: Search, #[serde(default)] mask: Mask) -> Result<Matches, FileError>;
    /// A whole file of up to 16 MiB, with its ETag.
    Read Large fn get(path: String) -> Result<Content, FileError>;
    /// As [`Self::get`], for a reader who may not see secrets.
    Read Large fn get_masked(path: String, mask: Mask) -> Result<Content, FileError>;
    /// Writes a file atomically, and gives its new ETag.
    Change Small fn put(path: String, #[serde(with = "base64_bytes")] bytes: Bytes, condition: Condition) -> Result<String, FileError>;
    /// Removes a file, an empty folder or a link.
    Change Small fn remove(path: String, condition: Condition) -> Result<(), FileError>;
    /// The name that snapshots know a path by: relative, with links resolved. The file itself may be gone.
    Read Small fn name_of(path: String) -> Option<String>;

    /// What a system prompt says of the workspace: where it is, on what system, and its instructions. Those of a
    /// repository around it are read no further up than `ceiling`.
    Read Medium fn introduction(ceiling: Option<PathBuf>) -> Introduction;
    /// Where a path leads, for a session's rules to judge.
    Read Small fn reached(path: String) -> Option<Reached>;
    /// The same, for each file of an edit.
    Read Medium fn reached_by(edit: Edit) -> Vec<Reached>;
    /// A page of a text file, an image, or the names in a folder. This and the two searches leave out what the globs in
    /// `hidden` cover.
    Read Medium fn read_file(arguments: ReadArgs, #[serde(default)] mask: Mask, #[serde(default)] hidden: Vec<String>) -> Result<FileOutput, Mistake>;
    /// Dropping the future stops the search.
    Read Medium fn glob(arguments: GlobArgs, #[serde(default)] hidden: Vec<String>) -> Result<Output, Mistake>;
    /// Dropping the future stops the search.
    Read Medium fn grep(arguments: GrepArgs, #[serde(default)] mask: Mask, #[serde(default)] hidden: Vec<String>) -> Result<Output, Mistake>;
    /// Works out an edit, and changes nothing. `seen` is what earlier calls showed the agent, oldest first.
    Read Medium fn plan_edit(edit: Edit, seen: Vec<FileSeen>, #[serde(default)] mask: Mask) -> Result<EditPlan, Mistake>;
    /// Makes an edit, atomically and durably, unless a file has changed since the plan.
    OwnerChange Medium fn apply_edit(edit: Edit, plan: EditPlan, #[serde(default)] mask: Mask) -> Result<FileOutput, Mistake>;
    /// The version of a file's content, or `None` if there is no such file. On a runner, no earlier owner's edit can
    /// land after this.
    Owner Small fn file_version(path: String) -> Result<Option<String>, FileError>;

    /// Gives the running tasks another mask.
    Owner Small fn mask_tasks(mask: Mask) -> ();
    /// Up to `limit` bytes of what a task printed.
    Read Large fn task_log(task: TaskId, stream: OutputStream, offset: u64, limit: usize) -> LogSlice;
    /// The same, of both streams as the model reads them.
    Read Medium fn task_transcript(task: TaskId, offset: u64, limit: usize) -> LogSlice;
    /// A terminal's output from `offset`, once there is some, the task is over, or `wait` has passed.
    Read Medium fn terminal_output(task: TaskId, offset: u64, wait: Duration) -> TerminalOutput;
    /// Queues input for a terminal.
    Input Small fn type_keys(task: TaskId, #[serde(with = "base64_bytes")] keys: Bytes) -> Result<(), InputError>;
    /// It is done once, so that a late copy cannot undo a later size.
    Input Small fn resize_terminal(task: TaskId, size: TerminalSize) -> Result<(), InputError>;

    /// Records the files as they are now, durably. Dropping the future stops the scan.
    Read Small fn snapshot() -> SnapshotId;
    /// As [`Self::snapshot`], where `paths` are all that was written after `since`. In a large workspace it is far quicker.
    Read Small fn snapshot_edits(since: SnapshotId, paths: BTreeSet<String>) -> SnapshotId;
    /// As [`Self::snapshot`], for one that expires only after those of turns.
    Read Small fn checkpoint() -> SnapshotId;
    /// What changed, with the first `patch_bytes` of the patch. It stores nothing.
    Read Large fn changes(request: DiffRequest, patch_bytes: usize) -> Changes;
    /// What a snapshot does not hold.
    Read Large fn left_out_of(id: SnapshotId) -> Vec<LeftOut>;
    /// Works out a revert or a restore, and keeps all that it would replace or remove. It touches no file.
    Read Large fn plan_undo(request: UndoRequest) -> UndoPlan;
    /// Carries out a plan, and returns the files that it left alone because they have changed since. A second run
    /// finishes one that was cut short.
    Owner Large fn put_back(from: SnapshotId, to: SnapshotId) -> Vec<String>;
}

impl Workspace {
    /// For a turn, which goes on without its snapshot. Its diff and its revert then say that they have none.
    pub async fn try_snapshot(&self) -> Option<SnapshotId> {
        or_warn(self.snapshot().await)
    }

    /// As [`Self::try_snapshot`], for [`Self::snapshot_edits`].
    pub async fn try_snapshot_edits(&self, since: SnapshotId, paths: BTreeSet<String>) -> Option<SnapshotId> {
        or_warn(self.snapshot_edits(since, paths).await)
    }
}

fn or_warn(taken: Result<SnapshotId, WorkspaceError>) -> Option<SnapshotId> {
    match &taken {
        Ok(_) | Err(WorkspaceError::Snapshot(SnapshotError::Disabled)) => {}
        Err(cause) => tracing::warn!(%cause, "no snapshot could be taken"),
    }
    taken.ok()
}
