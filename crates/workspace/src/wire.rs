//! What a node and a runner say to each other. They upgrade apart, so within one `VERSION` things are only added.
//!
//! Every request is a POST to `/v1/sessions/ID`. Its body, like a reply's, is one line of JSON, and then the bytes of a
//! tar or a patch if it carries one. A runner that needs time sends a blank twice a second ahead of its line, so that
//! silence always means trouble.
//!
//! A preview's connection is a GET of `/v1/sessions/ID/ports/PORT` that upgrades to [`PORT_PROTOCOL`]: the port's own
//! bytes. If there is no connection, the reply is a 200 that holds the `PortError`.
//!
//! A connection to a [`Peer`] is a GET of `/v1/sessions/ID/peer` that upgrades to [`PEER_PROTOCOL`]: a line with a
//! [`PeerRequest`], a line with its [`PeerReply`], and then the peer's own bytes.

use std::{collections::BTreeSet, time::Duration};

use candor_commands::{Command, PeerError};
use candor_protocol::{OutputStream, Task, TaskId};
use candor_snapshots::SnapshotId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{Confinement, DiffRequest, Peer, RunnerError, WorkspaceError};

pub const VERSION: &str = "v1";
pub const PORT_PROTOCOL: &str = "candor-port";
pub const PEER_PROTOCOL: &str = "candor-peer";
pub const HEARTBEAT: Duration = Duration::from_millis(500);
/// For a request's line: a file of 16 MiB in base64, or an edit's text with escapes.
pub const MAX_REQUEST_BYTES: usize = 64 << 20;
/// A parsed value takes up to 72 bytes however short its text is, so a reply may hold one for this many bytes of its bound.
const BYTES_PER_VALUE: usize = 32;

/// JSON that is not parsed yet.
pub type Json = Box<RawValue>;

#[derive(Serialize, Deserialize)]
pub struct Request<O = Order> {
    /// Whose shares the work draws on.
    pub tenant: String,
    /// The runner does nothing unless this is the session's epoch.
    pub epoch: Option<Epoch>,
    /// The runner does it once, however often it is sent.
    pub once: Option<Once>,
    pub order: O,
}

/// The time of one owner. A runner refuses any but the current one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// New whenever the runner begins to keep track of the session, as after a restart. It vouches for nothing earlier.
    pub instance: u64,
    /// Rises with each change of owner. 0 is before the first.
    pub number: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Once {
    pub id: u128,
    /// How the session stood before this was first sent. It tells the runner whether its record goes back that far.
    pub since: Standing,
    /// It is of [`Access::Input`].
    #[serde(default)]
    pub is_input: bool,
}

/// How a session stands on its runner. Every reply has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub epoch: Epoch,
    /// How many requests with a [`Once`] this instance has taken, less its `inputs`.
    pub changes: u64,
    #[serde(default)]
    pub inputs: u64,
    /// How many turns have begun under this instance.
    pub turns: u64,
    pub has_processes: bool,
    /// The age of this instance, in milliseconds.
    pub clock: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Does nothing, for the sake of the reply's [`Standing`].
    Look,
    /// Makes the empty workspace, and gives its path.
    Create,
    Erase,
    /// Begins the next epoch, if `after` is the current one. `tasks` may have been sent before, and all others are stopped.
    Acquire {
        /// By it the runner knows a repeat.
        id: u128,
        after: Epoch,
        tasks: BTreeSet<TaskId>,
    },
    BeginTurn,
    /// One of the table in `operations.rs`.
    Perform(Json),
    /// Starts it, unless a task of this id has come before.
    Start {
        command: Command,
        confinement: Confinement,
    },
    /// Waits a while for live output past `offset` or for the ending, and gives a [`Report`].
    Follow {
        task: TaskId,
        offset: usize,
    },
    Inspect(TaskId),
    /// Also keeps a task that has not come yet from ever starting.
    Stop(TaskId),
    StillRunning {
        wait: Duration,
    },
    Diff(DiffRequest),
    Export,
    /// Refused if a turn has begun since `claimed`.
    Import {
        claimed: Standing,
    },
    PackSnapshots,
    /// The `.git`, as a tar.
    PackRepository,
    Fork {
        files: SnapshotId,
    },
}

/// Who may ask for something, and whether it may be done twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Any node, any number of times.
    Read,
    /// Any node, once.
    Change,
    /// As `Change`, for what comes many times a second. It takes one round trip, and a runner remembers it apart, so that
    /// typing cannot push an edit out of the record.
    Input,
    /// The session's owner, any number of times.
    Owner,
    /// The session's owner, once.
    OwnerChange,
}

/// The bound on a reply's line, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Small = 64 << 10,
    /// A tool's result, with its image.
    Medium = 4 << 20,
    /// A whole file, or a list of all that a workspace holds.
    Large = 32 << 20,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub standing: Standing,
    pub outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done(Json),
    Failed(WorkspaceError),
    /// The epoch is not the current one. Nothing was done.
    Fenced,
    /// The runner's record does not go back to the [`Once`], so it cannot tell whether that came before. Nothing was done now.
    Forgotten,
    /// The [`Once`] came too late, behind what others may have done since. It was never done, and now never will be.
    Expired,
    /// The runner is too old for this operation.
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct PeerRequest {
    pub tenant: String,
    /// The connection lasts no longer than this does.
    pub epoch: Epoch,
    pub peer: Peer,
    pub confinement: Confinement,
}

#[derive(Serialize, Deserialize)]
pub enum PeerReply {
    Connected,
    Failed(PeerError),
    /// The epoch is not the current one.
    Fenced,
}

/// What a runner knows of a task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub output: Vec<(OutputStream, String)>,
    /// Absent while it runs.
    pub end: Option<End>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Done(Task),
    /// The runner lost sight of it, or never had it and will now never start it. The task has what the logs hold.
    Lost(Task),
}

impl Order {
    /// For all but [`Self::Perform`], whose table says it.
    pub fn terms(&self) -> (Access, Size) {
        match self {
            Self::Look | Self::Acquire { .. } | Self::Erase | Self::StillRunning { .. } => (Access::Read, Size::Small),
            Self::Export | Self::PackSnapshots | Self::PackRepository => (Access::Read, Size::Small),
            Self::Inspect(_) => (Access::Read, Size::Medium),
            Self::Diff(_) | Self::Perform(_) => (Access::Read, Size::Large),
            Self::Create | Self::Import { .. } => (Access::Change, Size::Small),
            Self::Fork { .. } => (Access::Change, Size::Large),
            Self::BeginTurn | Self::Stop(_) => (Access::Owner, Size::Small),
            Self::Start { .. } | Self::Follow { .. } => (Access::Owner, Size::Medium),
        }
    }
}

impl Access {
    pub fn needs_epoch(self) -> bool {
        matches!(self, Self::Owner | Self::OwnerChange)
    }

    pub fn is_once(self) -> bool {
        matches!(self, Self::Change | Self::Input | Self::OwnerChange)
    }
}

impl Report {
    /// Without the first `offset` bytes of output, counted over both streams.
    pub fn since(&self, mut offset: usize) -> Self {
        let output = self.output.iter().filter_map(|(stream, text)| {
            let rest = text.get(offset..).filter(|rest| !rest.is_empty());
            offset = offset.saturating_sub(text.len());
            Some((*stream, rest?.to_owned()))
        });
        Self { output: output.collect(), end: self.end.clone() }
    }
}

/// Nothing that is sent has a map with odd keys or a path, so only a bug gives `null`, which the other side refuses.
pub fn to_json(value: &impl Serialize) -> Json {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// Reads a runner's line, which is a tenant's input.
pub fn parse_reply(line: &[u8], size: Size) -> Result<Reply, RunnerError> {
    if line.len() > size as usize || count_values(line) > size as usize / BYTES_PER_VALUE {
        return Err(RunnerError::Malformed);
    }
    serde_json::from_slice(line).map_err(malformed)
}

pub fn parse<T: DeserializeOwned>(json: &RawValue) -> Result<T, RunnerError> {
    serde_json::from_str(json.get()).map_err(malformed)
}

/// The parser's own message could quote payload.
pub fn malformed(error: serde_json::Error) -> RunnerError {
    tracing::warn!(kind = ?error.classify(), byte = error.column(), "a runner's reply cannot be read");
    RunnerError::Malformed
}

/// At least as many as the JSON has: each follows a comma or an opening bracket outside any string.
fn count_values(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 1);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
