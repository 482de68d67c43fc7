//! What the journal stores. Every record is exactly one event, and may hold more than clients see.
//!
//! These types are the storage format. A released variant or field is never renamed or removed; a new field needs a
//! default; and anything that an older reader would misread raises [`FORMAT`].

use std::sync::Arc;

use candor_commands::Shape;
use candor_models::Native;
use candor_protocol::{
    AgentId, Approval, ApprovalPolicy, ApprovalScope, BlockReason, Budget, CallEffect, CallId, CheckpointId, Effects,
    EventId, Failure, LeftOut, Outcome, OutputStream, Task, TaskId, Timestamp, ToolKind, TrimReason, TurnId, Usage,
};
use candor_snapshots::SnapshotId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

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
    ChildBegan {
        call: CallId,
        goal: String,
        background: bool,
        resumed_from: Option<TurnId>,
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
    },
    Attempted(Box<Attempt>),
    CallMade {
        call: CallId,
        name: String,
        arguments: String,
        native_id: Option<String>,
    },
    Retrying {
        attempt: u32,
        delay_ms: u64,
        code: String,
        discard_after: EventId,
        learnt: Option<Box<Learnt>>,
        /// The tokens that an overflow shows the request to have had, and those that we guessed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recount: Option<(u64, u64)>,
    },
    Trimmed {
        reason: TrimReason,
        left_out: LeftOut,
        trim: Trim,
    },
    ApprovalAsked {
        approval: Box<Approval>,
        grant: Option<Grant>,
    },
    ApprovalAnswered(Answer),
    /// The first call of a turn that can change files has the workspace as it was `before`.
    Started {
        call: CallId,
        name: String,
        kind: ToolKind,
        before: Option<SnapshotId>,
    },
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
    },
    Restored {
        checkpoint: CheckpointId,
        files: Option<FileWork>,
        not_undone: Vec<CallEffect>,
    },
    Reverted {
        files: Option<FileWork>,
        not_undone: Vec<CallEffect>,
    },
    FilesRestored {
        skipped: Vec<String>,
        error: Option<String>,
    },
    /// A client wrote or removed a file while a turn ran.
    FileSaved {
        path: String,
    },
    Updated {
        model: String,
        title: Option<String>,
        approval_policy: ApprovalPolicy,
    },
    Forked {
        from: String,
    },
    Closed,
}

/// What a turn was asked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prompt {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<TurnId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    pub budget: Budget,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<Idempotency>,
}

/// An `Idempotency-Key`, and a digest of the request that it came with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Idempotency {
    pub key: String,
    pub digest: String,
}

/// An image whose blob is already on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredImage {
    pub blob: String,
    pub media_type: String,
    pub bytes: usize,
    pub width: u32,
    pub height: u32,
}

/// How a turn stands, for a status line.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub model: String,
    pub elapsed_ms: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub context_permille: u64,
}

/// One request to a provider is over. Each is a row of the usage ledger.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub gauge: Gauge,
    pub usage: Usage,
    /// A guess at tokens that were spent, and that `usage` lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreported: Option<Usage>,
    pub cost: Option<f64>,
    pub outcome: AttemptOutcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AttemptOutcome {
    /// The streamed text is now part of the conversation. `guess` is what we took the request's tokens to be.
    Replied {
        native: Option<Native>,
        guess: u64,
    },
    Faulted,
    Summary {
        succeeded: bool,
    },
}

/// Limits that a model's refusals have shown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    pub model: String,
    pub window: Option<u64>,
    pub output: Option<u64>,
    pub images: Option<usize>,
    pub image_side: Option<u32>,
    pub bytes: Option<usize>,
}

/// A way to make a conversation smaller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trim {
    /// A note takes the place of each of the oldest images. `for_good`: this model takes none.
    Images { count: usize, for_good: bool },
    /// The same for the images that no reply has followed, one of which the provider cannot read.
    NewImages { count: usize },
    /// The long results in the oldest items give way to a note.
    Output { items: usize },
    /// Each result in the newest item is cut to head and tail.
    Clip { bytes: usize },
    /// The text takes the place of the oldest items.
    Summary { items: usize, text: String },
    /// No reply's reasoning goes back to the provider.
    Reasoning,
}

/// What an approval with the scope `session` would allow from then on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Grant {
    Tool(String),
    Command(Shape),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub request_id: String,
    pub approved: bool,
    pub feedback: Option<String>,
    pub scope: ApprovalScope,
    /// False for a timeout, or a turn that ended first.
    pub by_client: bool,
}

impl Answer {
    /// The server's own refusal of a request that nobody answered.
    pub fn lapsed(request_id: String, why: &str) -> Self {
        Self {
            request_id,
            approved: false,
            feedback: Some(why.to_owned()),
            scope: ApprovalScope::Once,
            by_client: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub outcome: Outcome,
    pub is_error: bool,
    /// What the model reads.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<StoredImage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aside: Option<Aside>,
}

impl CallResult {
    pub fn new(outcome: Outcome, is_error: bool, text: impl Into<String>) -> Self {
        Self { outcome, is_error, text: text.into(), data: None, images: Vec::new(), aside: None }
    }

    pub fn done(text: impl Into<String>) -> Self {
        Self::new(Outcome::Completed, false, text)
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self::new(Outcome::Completed, true, text)
    }

    pub fn not_run(text: impl Into<String>) -> Self {
        Self::new(Outcome::NotRun, true, text)
    }

    pub fn unknown(why: &str) -> Self {
        let text = format!("Outcome unknown: {why}. It may have taken effect; check before you repeat it.");
        Self::new(Outcome::Unknown, true, text)
    }

    pub fn with_data(self, data: impl Serialize) -> Self {
        Self { data: serde_json::to_value(data).ok(), ..self }
    }

    pub fn with_aside(self, aside: Aside) -> Self {
        Self { aside: Some(aside), ..self }
    }
}

/// What a result changes in the session, besides answering its call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Aside {
    Denied,
    Todos(String),
    /// Tools that a search found, to be offered from now on.
    Found(Vec<String>),
    /// `AGENTS.md` files that govern a path that the call touched.
    Rules(Vec<Rule>),
    /// The model has read how this task ended, and needs no notice of it.
    TaskRead(TaskId),
    /// A digest of the client's answer, to know a repeat by.
    Answered(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub path: String,
    pub text: String,
}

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
}

/// A failure that what the conversation holds may have caused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refused {
    /// It is too long, or against the provider's policy.
    Content,
    Unexplained,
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

/// Files to put back. It is journalled before any is touched, so that recovery can finish it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileWork {
    pub from: SnapshotId,
    pub to: SnapshotId,
}
