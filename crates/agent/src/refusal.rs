//! Why a request was not carried out. A refused request has changed nothing.

use std::{borrow::Cow, fmt, io::ErrorKind};

use candor_blobs::BlobError;
use candor_files::WorkspaceGone;
use candor_share::Busy;
use candor_snapshots::SnapshotError;
use candor_store::StoreError;
use candor_workspace::{RunnerError, WorkspaceError};
use serde::{Deserialize, Serialize};

/// Serialisable, because the node that refuses may not be the one that was asked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub kind: RefusalKind,
    /// For programs.
    pub code: Cow<'static, str>,
    /// For people: the field, and the fix.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalKind {
    /// An answer to an approval that is not pending.
    Stale,
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    Invalid,
    OverLimit {
        retry_after_seconds: u64,
    },
    Unavailable,
    Internal,
}

impl Refusal {
    pub fn new(kind: RefusalKind, code: &'static str, detail: impl Into<String>) -> Self {
        Self { kind, code: code.into(), detail: detail.into() }
    }

    pub fn invalid(field: &str, fix: impl fmt::Display) -> Self {
        Self::invalid_value(format!("{field}: {fix}"))
    }

    /// As [`Self::invalid`], for a `detail` that already names its field.
    pub(crate) fn invalid_value(detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::Invalid, "invalid_value", detail)
    }

    pub fn too_large(field: &str, limit: usize, unit: &str) -> Self {
        Self::new(RefusalKind::TooLarge, "too_large", format!("{field}: the limit is {limit} {unit}"))
    }

    pub fn forbidden(field: &str, why: &str) -> Self {
        Self::new(RefusalKind::Forbidden, "forbidden", format!("{field}: {why}"))
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(RefusalKind::NotFound, "not_found", format!("There is no such {what}."))
    }

    pub fn conflict(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::Conflict, code, detail)
    }

    pub fn over_limit(limit: &str, retry_after_seconds: u64) -> Self {
        let detail =
            format!("Over the limit `{limit}`. Try again in {retry_after_seconds} s, or ask for a higher one.");
        Self::new(RefusalKind::OverLimit { retry_after_seconds }, "over_limit", detail)
    }

    pub fn unavailable(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(RefusalKind::Unavailable, code, detail)
    }

    pub(crate) fn is_unavailable(&self) -> bool {
        self.kind == RefusalKind::Unavailable
    }

    pub fn storage(error: StoreError) -> Self {
        Self::unavailable("storage_unavailable", format!("The database cannot be used ({error}). Try again shortly."))
    }

    pub fn disk(error: std::io::Error) -> Self {
        let detail = format!("The data folder cannot be used ({}). Try again shortly.", error.kind());
        Self::unavailable("storage_unavailable", detail)
    }

    /// Another node got to the session first. Nothing was changed, so the request can be routed again.
    pub(crate) fn moved() -> Self {
        Self::unavailable("session_moved", "The session is moving between nodes. Try again shortly.")
    }

    pub(crate) fn draining() -> Self {
        Self::unavailable("draining", "This server is stopping. Send the request again.")
    }

    pub fn internal() -> Self {
        Self::new(RefusalKind::Internal, "internal", "A bug in the server stopped this request. Please report it.")
    }

    /// Refuses `value` unless it is from 1 to `max`.
    pub fn within(field: &str, value: u64, max: u64) -> Result<(), Self> {
        match (1..=max).contains(&value) {
            true => Ok(()),
            false => Err(Self::invalid(field, format!("expected a number from 1 to {max}"))),
        }
    }

    /// Refuses `text` if it is longer than `limit` bytes.
    pub fn bound(field: &str, text: Option<&str>, limit: usize) -> Result<(), Self> {
        if text.is_some_and(|text| text.len() > limit) { Err(Self::too_large(field, limit, "bytes")) } else { Ok(()) }
    }
}

impl From<Busy> for Refusal {
    fn from(busy: Busy) -> Self {
        Self::unavailable("busy", format!("There was no room for this request in time: {busy}. Try again shortly."))
    }
}

impl From<BlobError> for Refusal {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Disk(error) => Self::disk(error),
            BlobError::Busy(busy) => busy.into(),
            error => {
                Self::unavailable("storage_unavailable", format!("Images cannot be used: {error}. Try again shortly."))
            }
        }
    }
}

impl From<WorkspaceError> for Refusal {
    fn from(error: WorkspaceError) -> Self {
        match error {
            WorkspaceError::Gone(WorkspaceGone(ErrorKind::NotFound)) => {
                Self::conflict("workspace_gone", "The session's workspace is gone. Put it back.")
            }
            WorkspaceError::Gone(WorkspaceGone(cause)) => Self::conflict(
                "workspace_gone",
                format!("The session's workspace is gone, or cannot be opened: {cause}. Put it back."),
            ),
            WorkspaceError::Busy(busy) => busy.into(),
            WorkspaceError::Disk(error) => Self::disk(error),
            WorkspaceError::Snapshot(SnapshotError::Disabled) => {
                Self::conflict("no_snapshot", "Snapshots are off on this server: see `snapshots.enabled`.")
            }
            WorkspaceError::TurnBegan => Self::conflict(
                "turn_in_progress",
                "A turn began meanwhile, so nothing was changed. Try again after it.",
            ),
            WorkspaceError::Runner(RunnerError::NotLocal) => {
                Self::conflict("workspace_on_runner", "This works only for a workspace on the server.")
            }
            WorkspaceError::Runner(cause) => Self::unavailable(
                "runner_unavailable",
                format!(
                    "The session's runner gave no answer: {cause}. A change to its files may have been made all the same."
                ),
            ),
            WorkspaceError::Erased => Self::not_found("session"),
            WorkspaceError::Snapshot(error @ SnapshotError::Expired) => {
                Self::conflict("no_snapshot", error.to_string())
            }
            WorkspaceError::Snapshot(error) => Self::conflict("snapshot_failed", error.to_string()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refusal {}
