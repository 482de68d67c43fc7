//! What the journal stores. Every record is exactly one event, and may hold more than clients see.
//!
//! These types are the storage format. A released variant or field is never renamed or removed; a new field needs a
//! default; and anything that an older reader would misread raises [`Record::format`].

mod call;
mod ended;
mod event;
mod prompt;
mod request;
mod undo;

use std::sync::Arc;

pub use call::*;
use candor_protocol::{
    AgentId, Approval, ApprovalPolicy, ApprovalScope, CallEffect, CallId, CheckpointId, ContinueReason, EventId,
    LeftOut, OnRestart, Origin, OutputStream, SessionOptions, Task, TaskRequest, Timestamp, ToolKind, TrimReason,
    TurnId,
    stored::{FileEdit, OneOrMany, SnapshotId},
};
pub use ended::*;
pub use prompt::*;
pub use request::*;
use serde::{Deserialize, Serialize};
pub use undo::*;

use crate::ending::Cause;

/// The newest format that this build reads. A session stays at a lower one until it holds something that needs more.
pub const FORMAT: u32 = 2;

/// The code of a `Retrying` whose request was lost with its server.
pub const RESTART: &str = "restart";
/// The code of a `Retrying` whose request was not sent, because another had met a rate limit.
pub const RATE_LIMIT_WAIT: &str = "rate_limit_wait";
/// The code of a `Retrying` whose reply was silent for too long.
pub const STALLED: &str = "stalled";

/// The codes of a `Retrying` whose reply came whole, but could not be used.
pub const UNUSABLE: [&str; 2] = ["lost_call", "unknown_stop"];

/// The oldest format whose readers understand these options.
pub fn format_of(options: &SessionOptions) -> u32 {
    let newer = [
        !options.rules.is_empty(),
        options.read_only,
        options.on_restart.is_some(),
        options.runner.is_some(),
        options.git.is_some(),
        !options.env.is_empty(),
        options.sealed_secrets.is_some(),
        options.fallback_models.is_some(),
        !options.checks.is_empty(),
        options.ask_user,
        options.web_fetch,
        !options.mcp_details.is_empty(),
        options.wake_on_task_end,
    ];
    if newer.contains(&true) { 2 } else { 1 }
}

/// Whose record it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Author {
    pub turn: Option<TurnId>,
    pub agent: AgentId,
}

impl Author {
    /// Outside any turn.
    pub const SESSION: Self = Self { turn: None, agent: AgentId::ROOT };

    pub fn root(turn: TurnId) -> Self {
        Self { turn: Some(turn), agent: AgentId::ROOT }
    }
}

/// A record at its place in a journal.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub id: EventId,
    pub at: Timestamp,
    pub by: Author,
    pub record: Record,
}

// `[time, turn, agent, record]`, with bare numbers. Most rows are a few words of the root agent's, and those are only
// `[time, turn, text]`.
impl Entry {
    /// The oldest format whose readers understand this entry. An older one would tell the model of a quiet command.
    pub fn format(&self) -> u32 {
        let is_quiet = |arguments| serde_json::from_str::<TaskRequest>(arguments).is_ok_and(|request| request.quiet);
        match &self.record {
            Record::CallMade { arguments, .. } if self.by.turn.is_none() && is_quiet(arguments) => 2,
            record => record.format(),
        }
    }

    pub fn encode(&self) -> serde_json::Result<String> {
        let (at, turn) = (self.at.0, self.by.turn.unwrap_or_default().0);
        match &self.record {
            Record::Text(text) if self.by.agent.is_root() => serde_json::to_string(&(at, turn, text)),
            record => serde_json::to_string(&(at, turn, self.by.agent.0, record)),
        }
    }

    pub fn decode(id: EventId, body: &str) -> serde_json::Result<Self> {
        let is_text = body.splitn(3, ',').nth(2).is_some_and(|third| third.starts_with('"'));
        // Outside values were parsed under the usual limit on depth. A record holds them a few levels deeper still.
        let mut json = serde_json::Deserializer::from_str(body);
        json.disable_recursion_limit();
        let (at, turn, agent, record) = match is_text {
            true => Deserialize::deserialize(&mut json).map(|(at, turn, text)| (at, turn, 0, Record::Text(text)))?,
            false => Deserialize::deserialize(&mut json)?,
        };
        let by = Author { turn: (turn > 0).then_some(TurnId(turn)), agent: AgentId(agent) };
        Ok(Self { id, at: Timestamp(at), by, record })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Queued {
        prompt: Arc<Prompt>,
        interrupts: bool,
    },
    Began(Arc<Prompt>),
    /// The beginning of a queued turn that will not run. Its ending follows at once.
    Withdrawn(Arc<Prompt>),
    Steered(Arc<Prompt>),
    /// A server has taken the turn over. It is committed before the turn goes on, so that each crash is counted.
    Continued {
        reason: ContinueReason,
    },
    /// The turn must fail like this, whichever server writes its ending. Only a turn that continues needs one.
    /// By a child, it ends only that child's run.
    Stopping {
        cause: Cause,
        origin: Box<Origin>,
    },
    ChildBegan {
        call: CallId,
        goal: String,
        background: bool,
        resumed_from: Option<TurnId>,
        /// From the time of this record.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout_seconds: Option<u64>,
    },
    /// A model request is being made. All that waited for the model joins the conversation here, and `nudge` last.
    Asked {
        gauge: Gauge,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        nudge: Option<String>,
    },
    Text(String),
    Thinking(String),
    /// `kind` is absent if no tool has that name.
    CallOpened {
        name: String,
        kind: Option<ToolKind>,
        /// Of a client's own command.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency: Option<Box<Idempotency>>,
    },
    /// The server opens a `bash_run` call of its own. `place` counts the session's checks for that time, from 0.
    CheckOpened {
        when: candor_protocol::CheckTime,
        place: usize,
    },
    Attempted(Box<Attempt>),
    CallMade {
        call: CallId,
        name: String,
        arguments: String,
        native_id: Option<String>,
        /// The output limit broke it off, so it must not run.
        #[serde(default, skip_serializing_if = "is_default")]
        cut: bool,
        /// Though it is a read, it must not run side by side with its neighbours.
        #[serde(default, skip_serializing_if = "is_default")]
        in_order: bool,
    },
    Retrying {
        attempt: u32,
        delay_ms: u64,
        code: String,
        discard_after: EventId,
        learnt: Option<Box<LearntLimits>>,
        /// The tokens that an overflow shows the request to have had, and those that we guessed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recount: Option<(u64, u64)>,
        /// The request was refused, and is changed before it is sent again.
        #[serde(default, skip_serializing_if = "is_default")]
        repaired: bool,
        /// What to add to the next request.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        nudge: Option<String>,
    },
    /// The rest of the turn is this fallback model's. `code` is the last fault of the one before.
    Switched {
        model: String,
        code: String,
    },
    Trimmed {
        reason: TrimReason,
        left_out: LeftOut,
        trim: Trim,
    },
    /// For clients. The model is not told.
    Warned(Warning),
    /// What a hook has to tell the model, at its next request.
    HookSaid(String),
    ApprovalAsked {
        approval: Box<Approval>,
        grant: Option<Grant>,
        /// For an edit: what the preview shows. No other change may be made under this approval.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        edit: Option<OneOrMany<FileEdit>>,
    },
    ApprovalAnswered(Answer),
    /// The first call of a turn that can change files has the workspace as it was `before`.
    Started {
        call: CallId,
        name: String,
        kind: ToolKind,
        before: Option<SnapshotId>,
        /// For an edit: each file that it changes. After a restart, any other call that can change something is unknown.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        edit: Option<OneOrMany<FileEdit>>,
    },
    QuestionAsked(Box<candor_protocol::Question>),
    Claimed {
        call: CallId,
    },
    Output {
        call: CallId,
        stream: OutputStream,
        text: String,
    },
    Settled {
        call: CallId,
        name: String,
        result: Box<CallResult>,
    },
    TaskEnded(Box<Task>),
    Ended(Box<Ended>),
    Checkpointed {
        label: Option<String>,
        files: Option<SnapshotId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency: Option<Box<Idempotency>>,
    },
    Restored {
        checkpoint: CheckpointId,
        files: Option<FileWork>,
        not_undone: Vec<CallEffect>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency: Option<Box<Idempotency>>,
    },
    Reverted {
        files: Option<FileWork>,
        not_undone: Vec<CallEffect>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency: Option<Box<Idempotency>>,
    },
    RevertUndone {
        revert: candor_protocol::RevertId,
        files: Option<FileWork>,
        conversation: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        idempotency: Option<Box<Idempotency>>,
    },
    FilesRestored {
        skipped: Vec<String>,
        error: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<candor_protocol::LeftOutPath>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        revert: Option<candor_protocol::RevertId>,
    },
    /// A client wrote or removed a file while a turn ran.
    FileSaved {
        path: String,
    },
    Updated {
        model: String,
        title: Option<String>,
        approval_policy: ApprovalPolicy,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        on_restart: Option<OnRestart>,
    },
    Forked {
        from: String,
        /// What the copy lacks, if the request had an `Idempotency-Key` and so may be repeated.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<candor_protocol::LeftOutPath>,
    },
    Closed,
}

/// Something that a turn has to do without, in the server's own words.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Record {
    /// The oldest format whose readers understand this record.
    pub fn format(&self) -> u32 {
        match self {
            Self::Queued { prompt, .. } | Self::Began(prompt) if prompt.on_restart == OnRestart::Continue => 2,
            Self::Queued { prompt, .. } | Self::Began(prompt) | Self::Steered(prompt) if prompt.context.is_some() => 2,
            Self::HookSaid(_) | Self::ApprovalAnswered(Answer { scope: ApprovalScope::Subcommand, .. }) => 2,
            Self::Switched { .. } => 2,
            Self::CheckOpened { .. } | Self::QuestionAsked(_) => 2,
            Self::Continued { .. } | Self::Stopping { .. } | Self::RevertUndone { .. } => 2,
            Self::Warned(_) => 2,
            // An older reader would not know that these files were edited, and so would not undo them all.
            Self::Started { edit: Some(OneOrMany::Many(_)), .. } => 2,
            _ => 1,
        }
    }

    /// The key of the client's command, checkpoint, revert or restore that this record begins, if it came with one.
    pub fn idempotency(&self) -> Option<&Idempotency> {
        match self {
            Self::CallOpened { idempotency, .. }
            | Self::Checkpointed { idempotency, .. }
            | Self::Restored { idempotency, .. }
            | Self::Reverted { idempotency, .. }
            | Self::RevertUndone { idempotency, .. } => idempotency.as_deref(),
            _ => None,
        }
    }

    /// A `Retrying` that teaches nothing about the model's limits.
    pub fn retrying(attempt: u32, delay_ms: u64, code: &str, discard_after: EventId) -> Self {
        let (learnt, recount, repaired, nudge) = Default::default();
        Self::Retrying { attempt, delay_ms, code: code.to_owned(), discard_after, learnt, recount, repaired, nudge }
    }
}

/// For a field that is left out while it has its default, so that a record reads as it did before the field was added.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
