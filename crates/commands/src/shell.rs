//! A session's handle on its commands.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use candor_protocol::{Task, TaskId, TerminalSize, hosts::Destination, mask::Mask};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::{
    CommandSettings, PeerError, PeerStream, PortError, PortStream, Program, Running, SandboxSettings, Terminal,
    capture, environment, launch, network::outbound, peer, supervisor_handle::SupervisorHandle, tracker::Occupancy,
    wire::Start,
};

/// Linux takes 128 KiB in one argument or variable.
const MAX_SCRIPT_BYTES: usize = 100_000;
const MAX_CWD_BYTES: usize = 4096;
/// After this long, `inspect` gives what the server knows without the supervisor's part.
const INSPECT_WAIT: Duration = Duration::from_secs(2);

/// What a [`Shell`] is made from.
#[derive(Debug, Clone)]
pub struct ShellOptions {
    /// This binary, which is run again as the supervisor.
    pub program: PathBuf,
    pub workspace: PathBuf,
    /// Whose share of the CPU the commands draw on.
    pub tenant: String,
    /// This session's own, outside the workspace. It is created with the first command.
    pub log_dir: PathBuf,
    pub settings: Arc<CommandSettings>,
    pub sandbox: Option<SandboxSettings>,
    /// The variables that hold the server's secrets, besides `CANDOR_*`.
    pub hidden_variables: Arc<[String]>,
    /// The deadline of the node's lease. Past it, nothing starts and all that runs is killed.
    pub lease: Option<watch::Receiver<Instant>>,
}

impl ShellOptions {
    pub(crate) fn lease_has_ended(&self) -> bool {
        self.lease.as_ref().is_some_and(|deadline| *deadline.borrow() <= Instant::now())
    }
}

/// A command to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub task_id: TaskId,
    pub script: String,
    /// A folder inside the workspace.
    pub cwd: Option<String>,
    pub env: BTreeMap<String, String>,
    /// Keeps the values of `env` out of the command lines and redirected files that its [`Task`] lists.
    pub hide_env: bool,
    /// The session's variables and secrets. `env` wins over them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub session_env: BTreeMap<String, String>,
    /// Applied to all of its output, before that is logged or shown.
    #[serde(default, skip_serializing_if = "Mask::is_empty")]
    pub mask: Mask,
    /// `None` takes the default for the foreground or the background.
    pub timeout_seconds: Option<u64>,
    pub background: bool,
    /// Gives it a terminal of this size, in place of pipes and an empty input.
    pub terminal: Option<TerminalSize>,
}

/// Why a command did not start. In each case nothing ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StartError {
    /// Something for the model to mend. It may quote the call.
    #[error("{0}")]
    Mistake(String),
    #[error("The workspace is gone.")]
    WorkspaceGone,
    /// Says what the host must allow.
    #[error("The sandbox cannot start. {0}")]
    Sandbox(#[serde(deserialize_with = "advice_for_runner")] candor_protocol::encoding::Sentence),
    /// The server's log has the cause.
    #[error("The command's supervisor or its shell could not be started.")]
    Supervisor,
    #[error("This node's lease has run out.")]
    LeaseLost,
    #[error("Too many terminals are open (see `commands.max_terminals`). Stop one, or try again later.")]
    NoTerminal,
}

/// The advice ends up in a failure, which holds no text from outside, so a runner's own is not passed on.
fn advice_for_runner<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<&'static str, D::Error> {
    String::deserialize(deserializer).map(|_| "The runner's log says what its host must allow.")
}

/// Runs one session's commands. It has no process, task or file until the first one.
///
/// Dropping the last clone ends every process, as [`close`](Self::close) does.
#[derive(Clone)]
pub struct Shell(Arc<Shared>);

struct Shared {
    /// Changed only by [`Shell::set_sandbox`].
    options: watch::Sender<Arc<ShellOptions>>,
    /// The lock is fair, so a `stop` never overtakes the `start` that it follows.
    current: Mutex<Option<Current>>,
    occupancy: Occupancy,
}

struct Current {
    handle: SupervisorHandle,
    /// The device and inode of the workspace. A sandbox would go on showing a folder that has been replaced.
    workspace: (u64, u64),
    /// Absent with no sandbox.
    shares_network: Option<bool>,
}

impl Shell {
    pub fn new(options: ShellOptions) -> Self {
        Self(Arc::new(Shared {
            options: watch::Sender::new(Arc::new(options)),
            current: Mutex::new(None),
            occupancy: Occupancy::default(),
        }))
    }

    /// Changes how commands are confined, from the next one on. A sandbox that comes, goes or changes its `network`
    /// means a new supervisor then, which stops all that runs under the old one.
    pub fn set_sandbox(&self, sandbox: Option<SandboxSettings>) {
        if self.0.options.borrow().sandbox != sandbox {
            self.0.options.send_modify(|options| Arc::make_mut(options).sandbox = sandbox);
        }
    }

    pub fn is_sandboxed(&self) -> bool {
        self.0.options.borrow().sandbox.is_some()
    }

    /// Starts a command. If this future is dropped, the command may have started all the same: follow with `stop`.
    pub async fn start(&self, command: Command) -> Result<Running, StartError> {
        let options = &self.options();
        command.check().map_err(StartError::Mistake)?;
        let terminal_timeout = command.terminal.map(|_| options.settings.terminal_timeout_seconds);
        let hidden = command.env.values().filter(|_| command.hide_env).cloned().collect();
        let env = command.session_env.into_iter().chain(command.env).collect();
        let start = Start {
            task: command.task_id,
            hidden,
            secrets: command.mask,
            env: environment::for_command(options, env, command.terminal.is_some()),
            timeout: options.settings.timeout(command.timeout_seconds.or(terminal_timeout), command.background),
            script: command.script,
            cwd: command.cwd,
            terminal: command.terminal,
        };
        let answer = {
            let mut current = self.0.current.lock().await;
            self.supervisor(&mut current).await?.start(start).await
        };
        answer.await.unwrap_or(Err(StartError::Supervisor))
    }

    fn options(&self) -> Arc<ShellOptions> {
        self.0.options.borrow().clone()
    }

    /// The supervisor, started or replaced if need be, with the current list of hosts.
    async fn supervisor<'a>(&self, current: &'a mut Option<Current>) -> Result<&'a SupervisorHandle, StartError> {
        let options = &self.options();
        if options.lease_has_ended() {
            return Err(StartError::LeaseLost);
        }
        let folder = tokio::fs::metadata(&options.workspace).await.ok().filter(|found| found.is_dir());
        let workspace = folder.map(|found| (found.dev(), found.ino())).ok_or(StartError::WorkspaceGone)?;
        let shares_network = options.sandbox.as_ref().map(SandboxSettings::shares_network);
        let stale = |old: &mut Current| {
            old.handle.is_over()
                || old.shares_network != shares_network
                || (options.sandbox.is_some() && old.workspace != workspace)
        };
        if let Some(old) = current.take_if(stale) {
            old.handle.close().await;
        }
        let connected = match current.take() {
            Some(connected) => connected,
            None => {
                let supervisor = launch::launch(options).await.map_err(launch::Failure::into_start_error)?;
                Current {
                    handle: SupervisorHandle::new(supervisor, options.clone(), self.0.occupancy.clone()),
                    workspace,
                    shares_network,
                }
            }
        };
        let supervisor = &current.insert(connected).handle;
        if let Some(sandbox) = &options.sandbox {
            supervisor.allow(sandbox.allowed_hosts.clone()).await;
        }
        Ok(supervisor)
    }

    /// Gives the running commands another mask, for all that they print from now on.
    pub async fn set_mask(&self, mask: Mask) {
        if let Some(current) = self.0.current.lock().await.as_ref() {
            let _ = current.handle.set_mask(mask).await.await;
        }
    }

    /// A running task as it stands: its output so far, its silence, its processes and its redirected files.
    pub async fn inspect(&self, task: TaskId) -> Option<Task> {
        let answer = self.0.current.lock().await.as_ref()?.handle.inspect(task).await;
        let (mut view, mask, report) = answer.await.ok()?;
        if let Ok(Ok(report)) = tokio::time::timeout(INSPECT_WAIT, report).await {
            capture::add_report(&mut view, report);
        }
        mask.apply_to_task(&mut view);
        Some(view)
    }

    /// The terminal of a task that is running, if it has one.
    pub async fn terminal(&self, task: TaskId) -> Option<Terminal> {
        let answer = self.0.current.lock().await.as_ref()?.handle.terminal(task).await;
        answer.await.ok()
    }

    /// Kills a command with all of its descendants, and returns once its ending is ready. Does nothing if it is over.
    pub async fn stop(&self, task: TaskId) {
        let ended = match self.0.current.lock().await.as_ref() {
            Some(current) => current.handle.stop(task).await,
            None => return,
        };
        let _ = ended.await;
    }

    /// Connects to a port on the commands' own loopback. It starts no supervisor.
    pub async fn dial(&self, port: u16) -> Result<PortStream, PortError> {
        let dialer = self.0.current.lock().await.as_ref().map(|current| current.handle.dialer.clone());
        dialer.ok_or(PortError::NotListening)?.dial(port).await
    }

    /// Starts a program in the workspace, and connects to its standard input and output. It counts as a daemon.
    pub async fn start_program(&self, program: Program) -> Result<PeerStream, PeerError> {
        let options = &self.options();
        let program = Program { env: environment::for_command(options, program.env, false), ..program };
        let dialer = self.supervisor(&mut *self.0.current.lock().await).await?.dialer.clone();
        let control = dialer.control().await.ok_or(PeerError::Supervisor)?;
        peer::start(control, &program).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "a supervisor did not answer when asked to start a program");
            Err(PeerError::Supervisor)
        })
    }

    /// Connects to a host, if a command could. It starts no supervisor.
    pub async fn connect_to(&self, destination: &Destination) -> Result<PeerStream, PeerError> {
        let options = &self.options();
        let allowed = options.sandbox.as_ref().filter(|it| !it.shares_network()).map(|it| &it.allowed_hosts);
        if allowed.is_some_and(|allowed| outbound::is_sandbox_itself(&destination.host, allowed)) {
            let stream = self.dial(destination.port).await.or(Err(PeerError::NotListening))?;
            return Ok(PeerStream::new(Box::new(stream), ()));
        }
        outbound::connect(destination, allowed, &options.tenant).await
    }

    /// True unless it is known that nothing this shell started is alive, daemons included. On macOS that leaves out a daemon
    /// that got away, for which there is [`may_have_survivors`](crate::may_have_survivors).
    pub fn has_processes(&self) -> bool {
        self.0.occupancy.any()
    }

    /// Kills everything, and waits for that within a bound. Running tasks end as stopped. A later `start` works.
    pub async fn close(&self) {
        let mut current = self.0.current.lock().await;
        if let Some(old) = current.take() {
            old.handle.close().await;
        }
    }
}

impl Command {
    /// Says what is wrong with it, as far as that shows without a look at the workspace.
    pub fn check(&self) -> Result<(), String> {
        Err(if self.script.trim().is_empty() {
            "`command` is empty.".into()
        } else if self.script.len() > MAX_SCRIPT_BYTES {
            format!("`command` is longer than {MAX_SCRIPT_BYTES} bytes. Write it to a file, and run that.")
        } else if self.script.contains('\0') {
            "`command` holds a NUL character. Write it as an escape, as in printf '\\0'.".into()
        } else if self.cwd.as_ref().is_some_and(|cwd| cwd.len() > MAX_CWD_BYTES) {
            format!("`cwd` is longer than {MAX_CWD_BYTES} bytes.")
        } else if self.timeout_seconds == Some(0) {
            "`timeout` must be at least 1 second. Leave it out for the default.".into()
        } else {
            return environment::check(&self.env);
        })
    }
}
