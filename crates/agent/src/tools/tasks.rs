//! A command as a task: starting it, journalling its output, and reading or stopping it, for a tool or for a client.

use std::{sync::Arc, time::Duration};

use candor_commands::{Command, Progress, StartError, describe};
use candor_protocol::{CallId, CallState, Outcome, Task, TaskId, TaskRequest, TaskStatus, task_text};
use candor_session::{
    State,
    ending::Fatal,
    record::{Author, CallResult, Idempotency, Record, StateUpdate},
};
use candor_workspace::{LostTask, Running, WorkspaceError};
use futures_util::FutureExt;
use tokio::time::timeout;

use super::{
    ToolError,
    gate::{self, StartProof},
};
use crate::{
    Refusal, RefusalKind, Tenant, journal,
    live::{LiveSession, WIND_DOWN},
    run::Run,
};

const WAKES: &str = "Its end is reported at a later step. After your last reply, it starts a new turn, if the session's \
    limits allow one.";

/// A client's own command: journalled and confined like any other, in the background and outside any turn.
pub async fn run_for_client(
    session: &Arc<LiveSession>,
    request: TaskRequest,
    idempotency: Option<Box<Idempotency>>,
) -> Result<Task, Refusal> {
    let tenant = Tenant::load(&session.services.store, &session.tenant).await?;
    let mask = session.mask()?;
    let arguments =
        TaskRequest { command: mask.text(&request.command).into_owned(), ..request.clone() }.public_arguments();
    let terminal = request.terminal().map_err(Refusal::invalid_value)?;
    let TaskRequest { command: script, timeout: timeout_seconds, cwd, env, .. } = request;
    let command =
        Command { script, cwd, env, timeout_seconds, terminal, background: true, hide_env: true, ..Command::default() };
    check_for_client(session, &command).await?;
    let started = gate::admit_from_client(session, arguments, idempotency).await?;
    let outcome = match launch(session, &tenant, &started, command).await {
        Ok(running) => Ok(leave_running(session, Author::SESSION, started.call(), running)),
        Err(error) => {
            let (refusal, text) = match error {
                ToolError::Mistake(text) => (Refusal::invalid("command", &text), text),
                ToolError::NoRoom(text) => {
                    (Refusal::new(RefusalKind::OverLimit { retry_after_seconds: 5 }, "over_limit", &text), text)
                }
                ToolError::Fatal(fatal) => {
                    let text = fatal.sentence("The command");
                    (Refusal::conflict("cannot_start", &text), text)
                }
                ToolError::Halted => return Err(Refusal::moved()),
                ToolError::Runner(cause) => {
                    session.abandon_if_fenced(cause);
                    let result = CallResult::unknown(&cause.to_string());
                    session.journal.write(|journal| journal.settle(started.call(), result));
                    let detail = format!("The command may have started, as {}, but {cause}.", TaskId(started.call().0));
                    return Err(Refusal::unavailable("runner_unavailable", detail));
                }
            };
            session.journal.write(|journal| journal.settle(started.call(), CallResult::failed(text)));
            Err(refusal)
        }
    };
    session.journal.commit(|_| outcome).await?
}

/// A refused request must change nothing, so what the shell would refuse is refused before it is journalled.
async fn check_for_client(session: &LiveSession, command: &Command) -> Result<(), Refusal> {
    command.check().map_err(Refusal::invalid_value)?;
    let listing = session.workspace.list(command.cwd.clone().unwrap_or_else(|| ".".to_owned()), None, 1).await?;
    match listing {
        Err(cause) if command.cwd.is_some() => {
            Err(Refusal::invalid("cwd", format!("expected a folder inside the workspace, but {cause}")))
        }
        _ => Ok(()),
    }
}

/// After any error but a runner's, nothing has run.
pub(super) async fn launch(
    session: &LiveSession,
    tenant: &Tenant,
    started: &StartProof,
    command: Command,
) -> Result<Running, ToolError> {
    let options = session.options();
    let secrets = session.services.vault_of(&session.tenant).open(&options)?;
    let (session_env, mask) = (secrets.variables(&options), secrets.mask());
    let command = Command { task_id: TaskId(started.call().0), session_env, mask, ..command };
    let (confinement, shown_bytes) = session.journal.read(|journal| {
        let confinement = session.services.confinement(tenant, journal.options().runner.as_deref());
        (confinement, journal.calls.get(started.call()).map_or(0, |call| call.output_bytes))
    });
    session.workspace.start_task(command, confinement, shown_bytes).await?.map_err(|error| match error {
        StartError::Mistake(text) => ToolError::Mistake(text),
        StartError::NoTerminal => ToolError::NoRoom(error.to_string()),
        StartError::WorkspaceGone => ToolError::Fatal(Fatal::WorkspaceGone),
        StartError::Sandbox(remedy) => ToolError::Fatal(Fatal::Sandbox(remedy.into())),
        StartError::Supervisor => ToolError::Fatal(Fatal::Supervisor),
        StartError::LeaseLost => {
            session.abandon_for_lost_lease();
            ToolError::Halted
        }
    })
}

/// Journals a command's live output until it ends.
pub(super) async fn follow(session: &Arc<LiveSession>, by: Author, call: CallId, running: &mut Running) -> Task {
    loop {
        match running.next().await {
            Err(LostTask { task, cause }) => {
                if !session.abandon_if_fenced(cause) {
                    tracing::warn!(call_id = %call, %cause, "a command on a runner is lost");
                    session.journal.write(|journal| journal.lose_runner(call));
                }
                return *task;
            }
            Ok(Progress::Ended(task)) => {
                // The supervisor kills before the lease is over in the store. Journalled now, the result would hide
                // from the next owner that the loss of this node left the command unknown.
                if task.status == TaskStatus::Lost && !session.services.node.has_lease() {
                    session.abandon_for_lost_lease();
                }
                return task;
            }
            Ok(Progress::Output(stream, text)) => session.journal.write(|journal| {
                // After its turn's ending, output is still shown, but as the session's and not the turn's.
                let by = if by.turn == journal.turns.running_id() { by } else { Author::SESSION };
                let by =
                    if journal.agent(by.agent).run.is_some() { by } else { Author { agent: Default::default(), ..by } };
                journal.append(by, Record::Output { call, stream, text });
            }),
        }
    }
}

/// Answers the call, and only then starts to watch, so that `TaskEnded` never comes first.
pub(super) fn leave_running(session: &Arc<LiveSession>, by: Author, call: CallId, running: Running) -> Task {
    let tty = session.journal.read(|state| has_tty(state, call));
    let task = Task { task_id: TaskId(call.0), status: TaskStatus::Running, tty, ..Task::default() };
    let wakes = by.agent.is_root() && session.journal.read(|journal| journal.options().wake_on_task_end);
    let text = format!(
        "Started in the background as {}. {}",
        task.task_id,
        if wakes { WAKES } else { task_text::WHILE_RUNNING }
    );
    session
        .journal
        .write(|journal| journal.settle(call, CallResult::new(Outcome::Running, false, text).with_data(&task)));
    watch(session.clone(), by, call, running);
    task
}

/// Goes on with a background task that an earlier owner left on the session's runner.
pub fn adopt_task(session: &Arc<LiveSession>, call: CallId) {
    let found = session.journal.read(|state| state.calls.get(call).map(|call| (call.by, call.output_bytes)));
    if let Some((by, shown_bytes)) = found
        && let Some(running) = session.workspace.follow_task(TaskId(call.0), shown_bytes)
    {
        watch(session.clone(), by, call, running);
    }
}

fn watch(session: Arc<LiveSession>, by: Author, call: CallId, mut running: Running) {
    session.tasks.clone().spawn(async move {
        let Some(task) = session.leaving.run_until_cancelled(follow(&session, by, call, &mut running)).await else {
            return;
        };
        session.journal.write(|journal| {
            if !task.succeeded() && task.status != TaskStatus::Stopped {
                journal.fail_if_listed(call);
            }
            let task = Task { tty: has_tty(journal, call), ..task };
            journal.append(by, Record::TaskEnded(Box::new(task)));
        });
    });
}

/// Only the journal is asked, since a task that is lost has no shell to say so.
fn has_tty(state: &State, call: CallId) -> bool {
    state.calls.get(call).is_some_and(|call| call.has_tty)
}

/// The task that a model names. To a model, a quiet one does not exist.
pub(super) fn named_by_model(run: &Run, name: &str) -> TaskId {
    let is_known = |id: &TaskId| !run.session.journal.read(|state| state.calls.is_quiet(CallId(id.0)));
    name.trim().parse().ok().filter(is_known).unwrap_or_default()
}

/// What the model is told of a task, or of why there is none.
pub(super) fn report(run: &Run, task: Result<Task, Refusal>) -> CallResult {
    match task {
        Ok(task) if task.status == TaskStatus::Running => CallResult::done(describe(&task)).with_data(task),
        Ok(task) => CallResult::done(describe(&task)).with_update(StateUpdate::TaskRead(task.task_id)).with_data(task),
        Err(refusal) => {
            let ids: Vec<_> = run.session.journal.read(|state| {
                let known = state.calls.running().filter(|(_, call)| !call.is_quiet);
                let children = state.running_children().filter(|(_, child)| child.parent == run.by.agent);
                known.map(|(id, _)| TaskId(id.0).to_string()).chain(children.map(|(id, _)| id.to_string())).collect()
            });
            CallResult::failed(format!("{refusal} The tasks that are running: [{}]", ids.join(", ")))
        }
    }
}

/// `Some` unless the task is running, in the shape that a wait on the journal takes.
pub(super) fn has_ended(state: &State, id: TaskId) -> Option<()> {
    state
        .calls
        .get(CallId(id.0))
        .is_none_or(|call| !call.is_command() || call.state != CallState::Started)
        .then_some(())
}

/// For a client.
pub async fn stop_task(session: &Arc<LiveSession>, id: TaskId) -> Result<Task, Refusal> {
    stop(session, id).await?;
    inspect_task(session, id).await
}

/// Kills a task, and waits a while for its ending to be journalled.
pub(super) async fn stop(session: &Arc<LiveSession>, id: TaskId) -> Result<(), WorkspaceError> {
    let journalled = session.journal.until(|state| has_ended(state, id)).map(Ok);
    let stopped = timeout(WIND_DOWN, async { tokio::try_join!(session.workspace.stop_task(id), journalled) }).await;
    stopped.map_or(Ok(()), |stopped| stopped.map(drop))
}

/// A running task from its shell, and an ended one from the journal.
pub async fn inspect_task(session: &Arc<LiveSession>, id: TaskId) -> Result<Task, Refusal> {
    let missing = || Refusal::not_found("task");
    let live = session.workspace.inspect_task(id).await?;
    if live.is_none() {
        // It is just starting, or has just ended and is about to be journalled.
        let _ = timeout(Duration::from_millis(500), session.journal.until(|state| has_ended(state, id))).await;
    }
    let call = session.journal.commit(|journal| {
        journal.calls.get(CallId(id.0)).filter(|call| call.is_command()).map(|call| call.outcome_at).ok_or_else(missing)
    });
    let Some(outcome_at) = call.await?? else {
        let task = live.unwrap_or(Task { task_id: id, status: TaskStatus::Running, ..Task::default() });
        return Ok(Task { tty: session.journal.read(|state| has_tty(state, CallId(id.0))), ..task });
    };
    match journal::entry(&session.services.store.on_behalf_of(&session.tenant), session.key, outcome_at).await?.record {
        Record::TaskEnded(task) => Ok(*task),
        Record::Settled { result, .. } => {
            result.data.and_then(|task| serde_json::from_value(task).ok()).ok_or_else(missing)
        }
        _ => Err(missing()),
    }
}
