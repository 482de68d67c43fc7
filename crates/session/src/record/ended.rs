//! What the journal stores of a run's ending.

use candor_protocol::{BlockReason, Effects, Failure, TaskId, Usage, stored::SnapshotId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::ending::Refused;

/// The ending of a turn, or of a child's run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub verdict: Verdict,
    pub usage: Usage,
    pub denied_calls: u64,
    pub began_at: u64,
    /// The workspace as the turn left it, if the turn could have changed it.
    pub after: Option<SnapshotId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refused>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running_tasks: Vec<TaskId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Completed { effects: Effects, output: Option<Value> },
    Blocked { effects: Effects, reason: BlockReason },
    Failed(Failure),
}

impl Verdict {
    pub fn effects(&self) -> &Effects {
        match self {
            Self::Completed { effects, .. } | Self::Blocked { effects, .. } => effects,
            Self::Failed(failure) => &failure.effects,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn reason(&self) -> Option<BlockReason> {
        match self {
            Self::Blocked { reason, .. } => Some(*reason),
            _ => None,
        }
    }

    pub fn output(&self) -> Option<&Value> {
        match self {
            Self::Completed { output, .. } => output.as_ref(),
            _ => None,
        }
    }
}
