//! The [`Tool`] trait, and the way of a call: through the gate, into the journal, to its tool, and back as one result.
//!
//! The server's own tools are in [`builtin`], a file for each.

mod builtin;
mod call;
mod children;
mod client;
mod edit;
mod files;
mod gate;
mod hooks;
mod mcp;
mod permission;
mod schema;
mod tasks;

use async_trait::async_trait;
use candor_files::{Edit, Mistake};
use candor_protocol::ToolKind;
use candor_session::{
    ending::Fatal,
    record::{CallResult, Grant},
};
use candor_workspace::{RunnerError, WorkspaceError};

use self::{gate::StartProof, permission::Subject};
use crate::{Refusal, halt::Halted, run::Run};

pub use builtin::{definitions, definitions_for, is_builtin_tool, is_optional_tool, optional_tools, runs_in_order};
pub use call::advance;
pub use files::warn_of_instructions;
pub use hooks::ResultHooks;
pub use mcp::mcp_instructions;
pub use tasks::{adopt_task, inspect_task, run_for_client, stop_task};

/// What the model is told of a built-in tool. It is sent with every request, so keep it short.
struct About {
    name: &'static str,
    /// Decides what the gate does. A `Read` changes nothing outside the session: it needs no approval under `auto`,
    /// runs side by side with other reads, and lets a turn go on if a restart cuts it off. Before any other kind,
    /// the workspace is snapshotted for undo, and a restart that cuts the call off ends the turn, unless it is an
    /// [edit](Tool::edit).
    kind: ToolKind,
    description: &'static str,
    /// The arguments of a right call, as JSON. The model is shown them after a wrong one.
    example: &'static str,
}

/// One call of a tool. The type that implements it is the call's arguments, and the model's schema is derived from it.
#[async_trait]
trait Tool: Send + Sync {
    /// Refuses a call that cannot work, before anyone is asked to approve it. It must change nothing: it runs again
    /// after an approval, perhaps on another server, and is dropped if the turn is stopped.
    async fn prepare(&self, _run: &Run) -> Result<(), ToolError> {
        Ok(())
    }

    /// Carries the call out. `started` is the proof that its `ToolStarted` is durable.
    ///
    /// After a restart a call comes here again only if that repeats nothing: its runner keeps a record of it, or it had
    /// yet to journal its child or its question.
    ///
    /// It is never dropped, so a long wait must end when `run.halt` trips. `None` means that the result reaches the
    /// journal by another way, as a client's answer does.
    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome;

    /// For a tool that edits files. The gate plans the edit, previews it and journals it; `run` only applies it. The
    /// plan's `change` has every path that the call would write or remove.
    fn edit(&self) -> Option<Edit> {
        None
    }

    /// What the `command` or `path` of a session's rule is held against.
    fn subject(&self) -> Subject {
        self.edit().map_or(Subject::None, Subject::Edit)
    }

    /// For a tool that prompts another agent. The operator's `prompt` hooks are asked about it.
    fn prompt(&self) -> Option<&str> {
        None
    }

    /// What an approval with the scope `session` or `subcommand` allows from then on. With `None`, each call asks.
    fn grant(&self, _run: &Run, name: &str) -> Option<Grant> {
        Some(Grant::Tool(name.to_owned()))
    }

    /// True for a `Read` that its neighbours must not overtake.
    fn runs_in_order() -> bool
    where
        Self: Sized,
    {
        false
    }
}

/// What running a call comes to.
type ToolOutcome = Result<Option<CallResult>, ToolError>;

/// Why a call did nothing.
#[derive(Debug)]
enum ToolError {
    /// The model reads this, and the turn goes on.
    Mistake(String),
    /// As a mistake, but the same call may work later.
    NoRoom(String),
    /// The turn ends as `tool_fatal`.
    Fatal(Fatal),
    /// The run was stopped. Its ending gives the call a result.
    Halted,
    /// Unlike the rest, this may have done something. The turn ends as `runner_unavailable`.
    Runner(RunnerError),
}

impl ToolError {
    fn mistake(text: impl Into<String>) -> Self {
        Self::Mistake(text.into())
    }
}

impl From<Halted> for ToolError {
    fn from(Halted: Halted) -> Self {
        Self::Halted
    }
}

/// For the session's secrets, when they cannot be decrypted.
impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Self::Mistake(refusal.detail)
    }
}

impl From<Mistake> for ToolError {
    fn from(Mistake(text): Mistake) -> Self {
        Self::Mistake(text)
    }
}

impl From<WorkspaceError> for ToolError {
    fn from(error: WorkspaceError) -> Self {
        tracing::warn!(%error, "a tool cannot use its workspace");
        match error {
            WorkspaceError::Gone(_) => Self::Fatal(Fatal::WorkspaceGone),
            WorkspaceError::Runner(cause) => Self::Runner(cause),
            error => Self::Mistake(format!("Nothing was done, because {error}. Try again.")),
        }
    }
}
