//! A command that a session runs, and its output.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Reach, TaskId};

/// A command: how it stands, and what it has printed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub task_id: TaskId,
    pub status: TaskStatus,
    /// The shell's own. A failure anywhere in a pipeline counts, unless that ends in a test.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Head and tail, if it is long.
    pub stdout: String,
    /// Head and tail, if it is long.
    pub stderr: String,
    /// Both streams as the model reads them: in order, without escape codes, and head and tail if that is long. Left out
    /// where it is just `stdout` followed by `stderr`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    pub elapsed_ms: u64,
    /// Once it has exited: the first 8 stages of its pipelines that failed, whether or not that decided `exit_code`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_stages: Vec<FailedStage>,
    /// The end of each file that the command sends its output to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redirected: Vec<Redirected>,
    /// Once it has ended: its script sends output to a file that could not be determined, or is not there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redirect_not_found: bool,
    /// While it runs: how long since it last printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silent_ms: Option<u64>,
    /// Which of its processes are alive, or once it has ended, which outlived its shell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Process>,
    /// It was killed on a host that cannot find every process, such as macOS, so a daemon of its may still run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_survivors: bool,
    /// What its sandbox asked the proxy for while it ran: at most 32 hosts that were allowed, and 32 that were not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostContact>,
    /// Left out while it is `unknown`.
    #[serde(default, skip_serializing_if = "Reach::is_unknown")]
    pub reach: Reach,
    /// It has a terminal, all of whose output is in `stdout`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tty: bool,
}

impl Task {
    pub fn succeeded(&self) -> bool {
        self.status == TaskStatus::Exited && self.exit_code == Some(0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Running,
    /// Came to its own end, well or badly.
    Exited,
    TimedOut,
    Stopped,
    /// The server lost sight of it.
    #[default]
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Redirected {
    pub path: String,
    pub tail: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailedStage {
    /// The start of it, as the script has it.
    pub command: String,
    pub exit_code: i32,
    /// A later stage, such as `head`, may have closed the pipe, which some programs take for an error.
    pub may_have_lost_reader: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostContact {
    /// As `allowed_hosts` would list it: with its port, unless that is 80 or 443.
    pub host: String,
    pub allowed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Process {
    pub pid: u32,
    /// The start of its command line.
    pub command: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputStream {
    #[default]
    Stdout,
    Stderr,
}

/// A stretch of one of a task's logs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogSlice {
    /// Where `text` begins in all that the command printed. Past the offset asked for, if the log's cap dropped that.
    pub offset: u64,
    pub text: String,
    /// Where to read on.
    pub next_offset: u64,
    /// How many bytes the command has printed to this stream.
    pub total_bytes: u64,
}
