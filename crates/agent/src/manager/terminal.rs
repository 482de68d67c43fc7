//! A client's use of a task's terminal.
//!
//! None of it is a `Command`: what is typed must never be stored, as a command for another node is. So a node goes
//! straight to its own supervisor, or to the session's runner.

use std::time::Duration;

use bytes::Bytes;
use candor_commands::{InputError, LogState};
use candor_protocol::{CallId, CallState, EventBody, MAX_INPUT_BYTES, Task, TaskId, TaskStatus, TerminalSize};
use candor_workspace::{RunnerError, TerminalOutput, Workspace, WorkspaceError};
use futures_util::{Stream, stream};
use tokio::time::{Instant, sleep, sleep_until};

use super::SessionHandle;
use crate::{Refusal, RefusalKind};

/// How long to wait for the journal to have a task's ending, before the terminal is looked at again.
const ENDING_WAIT: Duration = Duration::from_secs(1);
/// Keeps a runner that answers at once, and with no news, from making this node spin.
const PAUSE_WITHOUT_NEWS: Duration = Duration::from_millis(100);

/// A task that has a terminal, running or not, and that this node can reach.
pub struct Terminal {
    session: SessionHandle,
    workspace: Workspace,
    task: TaskId,
    had_ended: bool,
}

/// What a reader of a terminal gets next.
pub enum TerminalNews {
    /// The next byte has this offset, of the bytes `printed` so far. It comes first, and after each gap.
    Offset {
        offset: u64,
        printed: u64,
    },
    Bytes(Bytes),
    /// It comes last.
    Ended(Box<Task>),
}

impl SessionHandle {
    pub async fn terminal(&self, task: TaskId) -> Result<Terminal, Refusal> {
        let live = self.open().await?;
        let (had_ended, is_held) = live.journal.read(|journal| match journal.calls.get(CallId(task.0)) {
            Some(call) if call.is_command() && !call.has_tty => {
                Err(Refusal::conflict("no_tty", format!("{task} has no terminal. Start a task with \"tty\": true.")))
            }
            Some(call) if call.has_tty && call.in_background => Ok((call.state != CallState::Started, journal.held)),
            _ => Err(Refusal::not_found("task")),
        })?;
        let workspace = match live.workspace.is_on_runner() {
            // A handle of its own, so that it neither needs the session's owner nor uses up a turn's patience.
            true => self.workspace(),
            false if is_held || had_ended => live.workspace.clone(),
            false => {
                let detail = "This terminal runs on another node. With several nodes, give the session a `runner`.";
                return Err(Refusal::conflict("needs_runner", detail));
            }
        };
        Ok(Terminal { session: self.clone(), workspace, task, had_ended })
    }
}

impl Terminal {
    /// Types all of `keys`, once, or none of them. Only after `input_unknown` is it not known which.
    pub async fn type_keys(&self, keys: Bytes) -> Result<(), Refusal> {
        self.offer(keys).await?.map_err(|error| self.refusal(error))
    }

    /// As [`Self::type_keys`], but it waits for as long as the program takes to read what came before.
    pub async fn type_keys_patiently(&self, keys: Bytes) -> Result<(), Refusal> {
        loop {
            match self.offer(keys.clone()).await? {
                Err(InputError::Full) => sleep(PAUSE_WITHOUT_NEWS).await,
                typed => return typed.map_err(|error| self.refusal(error)),
            }
        }
    }

    async fn offer(&self, keys: Bytes) -> Result<Result<(), InputError>, Refusal> {
        if keys.len() > MAX_INPUT_BYTES {
            return Err(Refusal::too_large("text", MAX_INPUT_BYTES, "bytes"));
        }
        self.check_running()?;
        self.workspace.type_keys(self.task, keys).await.map_err(|error| match error {
            // No 503, which proxies and `curl --retry` would send again.
            WorkspaceError::Runner(cause) => Refusal::conflict(
                "input_unknown",
                format!("This may have been typed, but {cause}. Look at the terminal before you send it again."),
            ),
            error => error.into(),
        })
    }

    pub async fn resize(&self, size: TerminalSize) -> Result<(), Refusal> {
        let size = size.check().map_err(Refusal::invalid_value)?;
        self.check_running()?;
        self.workspace.resize_terminal(self.task, size).await?.map_err(|error| self.refusal(error))
    }

    /// Its output from `offset`, or from the oldest byte kept, and then its ending. The stream is a cursor on the log: it
    /// reads only when it is polled.
    pub async fn follow(
        &self,
        offset: u64,
    ) -> Result<impl Stream<Item = Result<TerminalNews, Refusal>> + use<>, Refusal> {
        let (session, workspace) = (self.session.clone(), self.workspace.clone());
        // Only the journal knows of a task that was given up for lost: on its runner, it may seem to run on.
        let ending = if self.had_ended { ending_of(&session, self.task).await? } else { None };
        let first = workspace.terminal_output(self.task, offset, Duration::ZERO).await?;
        let may_have_lost_output = ending.as_ref().is_some_and(|task| task.status == TaskStatus::Lost);
        if first.offset < offset && !may_have_lost_output {
            return Err(Refusal::invalid("offset", format!("this terminal has printed {} bytes", first.offset)));
        }
        let cursor = Cursor { session, workspace, task: self.task, offset: None, unread: Some(first), ending };
        Ok(stream::try_unfold(Some(cursor), |cursor| async move {
            let Some(mut cursor) = cursor else { return Ok(None) };
            let news = cursor.next().await?;
            let is_last = matches!(news, TerminalNews::Ended(_));
            Ok(Some((news, (!is_last).then_some(cursor))))
        }))
    }

    /// Returns, with the reason, once the session is deleted or this node can no longer follow it.
    pub async fn until_cut_off(&self) -> Refusal {
        let mut watch = self.session.watch(self.session.row.head);
        while let Some(events) = watch.next().await {
            match events.last().map(|event| &event.body) {
                Some(EventBody::SessionClosed {}) => return Refusal::not_found("session"),
                Some(EventBody::Error { provisional: true, .. }) => {
                    return Refusal::unavailable(
                        "storage_unavailable",
                        "The database cannot be used. Try again shortly.",
                    );
                }
                _ => {}
            }
        }
        Refusal::draining()
    }

    fn check_running(&self) -> Result<(), Refusal> {
        if self.had_ended { Err(self.refusal(InputError::Ended)) } else { Ok(()) }
    }

    fn refusal(&self, error: InputError) -> Refusal {
        match error {
            InputError::Ended => Refusal::conflict("task_ended", format!("{} has ended.", self.task)),
            InputError::Full => Refusal::new(
                RefusalKind::OverLimit { retry_after_seconds: 1 },
                "input_full",
                "The program has not read what was typed before, so this was dropped. Try again, or stop the task.",
            ),
        }
    }
}

/// The task, if the journal has its ending now or in a moment.
async fn ending_of(session: &SessionHandle, task: TaskId) -> Result<Option<Task>, Refusal> {
    let task = session.refreshed().await?.task(task, ENDING_WAIT).await?;
    Ok(Some(task).filter(|task| task.status != TaskStatus::Running))
}

/// One reader's place in a terminal's log.
struct Cursor {
    session: SessionHandle,
    workspace: Workspace,
    task: TaskId,
    /// Of the next byte, once the reader has been told one.
    offset: Option<u64>,
    /// Read, and not yet handed out.
    unread: Option<TerminalOutput>,
    /// The log is read once more after this is known.
    ending: Option<Task>,
}

impl Cursor {
    async fn next(&mut self) -> Result<TerminalNews, Refusal> {
        loop {
            let (began, is_fresh) = (Instant::now(), self.unread.is_none());
            let output = match self.unread.take() {
                Some(output) => output,
                None => self.read().await?,
            };
            if self.offset != Some(output.offset) {
                let TerminalOutput { offset, printed, .. } = output;
                (self.offset, self.unread) = (Some(offset), Some(output));
                return Ok(TerminalNews::Offset { offset, printed });
            }
            if !output.bytes.is_empty() {
                self.offset = Some(output.offset.saturating_add(output.bytes.len() as u64));
                return Ok(TerminalNews::Bytes(output.bytes));
            }
            if let Some(task) = self.ending.take() {
                return Ok(TerminalNews::Ended(task.into()));
            }
            match output.log {
                LogState::Open => {}
                LogState::Closed => self.ending = ending_of(&self.session, self.task).await?,
                LogState::Broken => {
                    let detail = "This terminal's log could not be written, so it shows no more. Start another.";
                    return Err(Refusal::conflict("log_failed", detail));
                }
            }
            if is_fresh && self.ending.is_none() {
                sleep_until(began + PAUSE_WITHOUT_NEWS).await;
            }
        }
    }

    async fn read(&self) -> Result<TerminalOutput, WorkspaceError> {
        let wait = if self.ending.is_some() { Duration::ZERO } else { TerminalOutput::MAX_WAIT };
        let output = self.workspace.terminal_output(self.task, self.offset.unwrap_or_default(), wait).await?;
        // A runner is not trusted.
        if output.bytes.len() > TerminalOutput::MAX_BYTES { Err(RunnerError::Malformed.into()) } else { Ok(output) }
    }
}
