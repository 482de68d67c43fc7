//! Why a run stops. An [`Ending`] passes through stages, children and the manager as it is: nothing converts into one.
//!
//! A `Stopping` record stores a [`Cause`], so the names of its variants and fields are part of the storage format.

use std::borrow::Cow;

use candor_protocol::{BlockReason, Effects, Failure, FailureCode, Origin, ProviderFailure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a turn, or a child's run, is to end.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Completed { output: Option<Value> },
    Blocked(BlockReason),
    Failed(Cause, Box<Origin>),
}

impl Ending {
    pub fn failed(cause: Cause, origin: Origin) -> Self {
        Self::Failed(cause, Box::new(origin))
    }

    /// Whether it ends the root turn too, from any depth.
    pub fn reaches_root(&self) -> bool {
        matches!(
            self,
            Self::Failed(
                Cause::ToolFatal(_)
                    | Cause::Interrupted(_)
                    | Cause::StorageUnavailable
                    | Cause::RunnerUnavailable
                    | Cause::Internal,
                _
            )
        )
    }

    /// How a child that is still running at `origin` ends, when its parent ends like this.
    pub fn for_child(&self, origin: Origin) -> Self {
        match self {
            Self::Failed(
                cause @ (Cause::Cancelled(_)
                | Cause::Interrupted(_)
                | Cause::StorageUnavailable
                | Cause::RunnerUnavailable),
                _,
            ) => Self::failed(cause.clone(), origin),
            Self::Blocked(BlockReason::Budget) => self.clone(),
            ending if ending.reaches_root() => ending.clone(),
            _ => Self::failed(Cause::Cancelled(Cancel::ParentEnded), origin),
        }
    }

    pub fn refused(&self) -> Option<Refused> {
        match self {
            Self::Blocked(BlockReason::Refusal) => Some(Refused::Content),
            Self::Failed(Cause::Provider(provider), _) if provider.refused.is_some() => provider.refused,
            Self::Failed(cause, _) if cause.code() == FailureCode::ContextOverflow => Some(Refused::Content),
            _ => None,
        }
    }

    /// Whether the turn's background tasks end with it.
    pub fn stops_tasks(&self) -> bool {
        matches!(
            self,
            Self::Failed(Cause::Cancelled(_) | Cause::Interrupted(_), _) | Self::Blocked(BlockReason::Budget)
        )
    }
}

/// What went wrong. No variant can hold text from outside, so no failure can either.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    ToolFatal(Fatal),
    Provider(Box<ProviderCause>),
    /// The session's model is no longer configured, or no longer allowed.
    ModelGone,
    MissingKey,
    ContextOverflow,
    Cancelled(Cancel),
    TimedOut,
    Interrupted(Interruption),
    StorageUnavailable,
    RunnerUnavailable,
    Internal,
}

/// A model request that failed for good.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProviderCause {
    pub code: FailureCode,
    /// The server's own words, never the provider's.
    pub sentence: String,
    pub details: ProviderFailure,
    /// Set if what the conversation holds may be to blame.
    pub refused: Option<Refused>,
}

/// A failure that what the conversation holds may have caused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refused {
    /// It is too long, or against the provider's policy.
    Content,
    Unexplained,
}

/// Why a call ends its turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fatal {
    /// The session lists the tool in `fatal_tools`.
    Listed,
    ClientSaidSo,
    WorkspaceGone,
    /// With what the host must allow.
    Sandbox(Cow<'static, str>),
    Supervisor,
    Panicked,
    /// A required MCP server cannot be reached. It holds the server's name and the cause, in a sentence of our own.
    McpUnreachable(String),
}

/// Who or what called a run off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cancel {
    ByClient,
    ByPrompt,
    Deleted,
    /// It was queued behind a turn that failed.
    BehindFailure,
    ParentEnded,
    /// Its parent called `task_stop`. Only in format 2.
    ByParent,
}

/// How a turn lost its server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interruption {
    Crash,
    Shutdown,
    LeaseLost,
    /// The journal was restored from a backup, and the turn may have gone on after that was made.
    Restored,
}

impl Cause {
    /// The only way to a [`Failure`], and it takes the effects.
    pub fn failure(&self, origin: Origin, effects: Effects) -> Failure {
        let provider = match self {
            Self::Provider(provider) => Some(provider.details.clone()),
            _ => None,
        };
        let trace_id = uuid::Uuid::new_v4().simple().to_string();
        let code = self.code();
        Failure {
            code,
            transient: code.is_transient(),
            error: self.sentence(&origin),
            trace_id,
            origin,
            effects,
            provider,
        }
    }

    pub fn code(&self) -> FailureCode {
        match self {
            Self::ToolFatal(_) => FailureCode::ToolFatal,
            Self::Provider(provider) => provider.code,
            Self::ModelGone => FailureCode::ProviderRejected,
            Self::MissingKey => FailureCode::ProviderAuth,
            Self::ContextOverflow => FailureCode::ContextOverflow,
            Self::Cancelled(_) => FailureCode::Cancelled,
            Self::TimedOut => FailureCode::TimedOut,
            Self::Interrupted(_) => FailureCode::Interrupted,
            Self::StorageUnavailable => FailureCode::StorageUnavailable,
            Self::RunnerUnavailable => FailureCode::RunnerUnavailable,
            Self::Internal => FailureCode::Internal,
        }
    }

    pub fn sentence(&self, origin: &Origin) -> String {
        let sentence = match self {
            Self::ToolFatal(fatal) => return fatal.sentence(origin.tool_name.as_deref().unwrap_or("A tool")),
            Self::Provider(provider) => return provider.sentence.clone(),
            Self::ModelGone => {
                "This session's model is no longer configured or allowed. Choose another with PATCH /sessions/{id}."
            }
            Self::MissingKey => "There is no usable key for this session's provider. Set one, then resume.",
            Self::ContextOverflow => {
                "The prompt, instructions and tools do not fit the model's context window, even with no history. \
                 Send a shorter prompt, or choose a model with a larger window."
            }
            Self::Cancelled(Cancel::ByClient) => "A client cancelled the turn. Resume to carry on.",
            Self::Cancelled(Cancel::ByPrompt) => "A new prompt interrupted the turn.",
            Self::Cancelled(Cancel::Deleted) => "The session was deleted.",
            Self::Cancelled(Cancel::BehindFailure) => {
                "The turn ahead of this one failed, so this one never ran. Read that failure, then prompt again."
            }
            Self::Cancelled(Cancel::ParentEnded) => "The subagent was stopped because its parent ended. Resume it.",
            Self::Cancelled(Cancel::ByParent) => "The subagent was stopped with task_stop. Resume it to carry on.",
            Self::TimedOut => "The subagent ran past its timeout. Resume it to carry on.",
            Self::Interrupted(Interruption::Crash) => {
                "The server that ran this turn crashed or lost its lease. Check the effects, then resume."
            }
            Self::Interrupted(Interruption::Shutdown) => {
                "The server was stopped before the turn finished. Check the effects, then resume."
            }
            Self::Interrupted(Interruption::LeaseLost) => {
                "The server that ran this turn lost its lease. Check the effects, then resume."
            }
            Self::Interrupted(Interruption::Restored) => {
                "The server was restored from a backup. This turn may have done more after the backup was made than \
                 its effects list. Check what it could have changed, then resume."
            }
            Self::StorageUnavailable => {
                "The server's storage could not be used, so the turn was stopped. Check its disk, its database and \
                 any bucket, then resume."
            }
            Self::RunnerUnavailable => {
                "The runner that holds this session's workspace could not be used, or lost track of a call. The \
                 server's log says why. Check the effects, and resume once the runner is back."
            }
            Self::Internal => "A bug in the server ended the turn. Please report it, with the trace id.",
        };
        sentence.to_owned()
    }
}

impl Fatal {
    pub fn sentence(&self, tool: &str) -> String {
        match self {
            Self::Listed => format!("{tool} failed, and this session lists it in fatal_tools."),
            Self::ClientSaidSo => format!("The client reported that {tool} failed fatally."),
            Self::WorkspaceGone => format!("{tool} cannot run: the workspace is gone. Put it back, then resume."),
            Self::Sandbox(remedy) => format!("{tool} did not run: the sandbox cannot start. {remedy}"),
            Self::Supervisor => {
                format!("{tool} did not run: no shell could be started. Check `commands.shell` and the server's log.")
            }
            Self::Panicked => format!("{tool} hit a bug in the server. Please report it, with the trace id."),
            Self::McpUnreachable(sentence) => {
                format!("{sentence} This session requires it. Mend it, or patch `mcp_servers`, then resume.")
            }
        }
    }
}
