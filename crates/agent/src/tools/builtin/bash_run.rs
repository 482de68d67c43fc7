//! `bash_run`: runs a command, to its end or in the background.

use std::collections::BTreeMap;

use candor_commands::{Command, describe};
use candor_protocol::{CallId, Outcome, Task, TaskId, TaskStatus};
use candor_session::record::Grant;
use candor_workspace::Running;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::prelude::*;
use crate::{live::WIND_DOWN, tools::tasks};

pub const ABOUT: About = About {
    name: "bash_run",
    kind: ToolKind::Exec,
    description: "Run a shell command in the workspace; returns its exit code and output. Each call gets a new \
        shell with no input. A pipeline fails if any stage does (a grep with no match before the last does \
        not count), but one that ends in a test, like `grep -q`, has that test's status. For servers and long jobs use \
        run_in_background, not `&`.",
    example: r#"{"command": "make test", "timeout": 300}"#,
};

#[derive(Clone, Deserialize, ToSchema)]
pub struct BashRun {
    command: String,
    /// Seconds; default 120, longer in the background
    #[schema(minimum = 1)]
    timeout: Option<u64>,
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    run_in_background: bool,
}

#[async_trait]
impl Tool for BashRun {
    async fn prepare(&self, run: &Run) -> Result<(), ToolError> {
        Ok(run.session.workspace.check().await?)
    }

    fn subject(&self) -> Subject {
        Subject::Script { text: self.command.clone(), cwd: self.cwd.clone(), env: self.env.clone() }
    }

    /// Nothing for a command that is not fully understood, so that it always asks.
    fn grant(&self, run: &Run, _name: &str) -> Option<Grant> {
        let shape = candor_commands::shape(&self.command);
        let shape = shape.filter(|_| run.session.services.settings.commands.has_bash_syntax())?;
        Some(Grant::Command(shape.with_context(self.cwd.as_deref(), &self.env)))
    }

    async fn run(&self, run: &Run, started: StartProof) -> ToolOutcome {
        let Self { command: script, timeout: timeout_seconds, cwd, env, run_in_background: background } = self.clone();
        let command = Command { script, cwd, env, timeout_seconds, background, ..Command::default() };
        // Read again, since a host may have been taken off its list during the turn.
        let tenant = match run.session.services.current_tenant(&run.session.tenant).await {
            Ok(tenant) => tenant,
            Err(_) if started.is_resumed() => run.turn.tenant.clone(),
            Err(refusal) => return Err(ToolError::mistake(format!("Not run. {refusal}"))),
        };
        let running = tasks::launch(&run.session, &tenant, &started, command).await?;
        if background {
            tasks::leave_running(&run.session, run.by, started.call(), running);
            return Ok(None);
        }
        let task = run_to_end(run, started.call(), running).await.ok_or(ToolError::Halted)?;
        let outcome = if task.status == TaskStatus::Exited { Outcome::Completed } else { Outcome::Unknown };
        let result = CallResult::new(outcome, !task.succeeded(), describe(&task)).with_data(task);
        Ok(Some(CallResult { left_processes: run.session.workspace.has_local_processes(), ..result }))
    }
}

/// Kills the command if the run is stopped. `None` if it then does not end in time, or is left to the turn's next owner.
async fn run_to_end(run: &Run, call: CallId, mut running: Running) -> Option<Task> {
    let mut following = Box::pin(tasks::follow(&run.session, run.by, call, &mut running));
    if let Ok(task) = run.halt.unless_tripped(&mut following).await {
        return Some(task);
    }
    if run.halt.is_released() && run.session.workspace.is_on_runner() {
        return None;
    }
    let stopping = async { tokio::try_join!(run.session.workspace.stop_task(TaskId(call.0)), following.map(Ok)) };
    timeout(WIND_DOWN, stopping).await.ok()?.ok().map(|((), task)| task)
}
