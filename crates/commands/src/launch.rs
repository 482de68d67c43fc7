//! Starts a supervisor, in a sandbox or not.
//!
//! Its standard input is the socket, its standard output is its [mark](crate::survivors), and its standard error says
//! why it could not start.

use std::{
    fs::DirBuilder,
    io,
    os::{
        fd::OwnedFd,
        unix::{fs::DirBuilderExt, net::UnixStream},
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use tokio::{io::AsyncReadExt, process::Child, task::spawn_blocking, time::timeout};

use crate::{
    SUPERVISOR_ARG, ShellOptions, StartError,
    cpu::CpuGroup,
    dial::Dialer,
    handover,
    network::{Network, Shown},
    sandbox, survivors, text,
    wire::{self, Frame, Inbox, Outbox, Setup, SupervisorMessage, Unenforced},
};

const READY_WAIT: Duration = Duration::from_secs(20);
const COMPLAINT_WAIT: Duration = Duration::from_secs(1);
const MAX_COMPLAINT_BYTES: u64 = 1024;

/// A supervisor that is ready for commands. It is never killed: it ends, with all it started, when `outbox` is dropped.
pub struct Supervisor {
    pub process: Child,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub mark: PathBuf,
    /// To be dropped once the supervisor has ended.
    pub cpu_group: Option<CpuGroup>,
    pub unenforced: Unenforced,
    /// Present exactly in a sandbox with a private network.
    pub network: Option<Network>,
    pub dialer: Arc<Dialer>,
}

/// Why there is no supervisor.
pub struct Failure {
    /// What the operator can do about it, if the sandbox is at fault.
    pub advice: Option<&'static str>,
    /// In the words of the system or of bubblewrap. No command had a part in it.
    pub cause: String,
}

impl Failure {
    fn of_host(error: io::Error) -> Self {
        Self { advice: None, cause: error.to_string() }
    }

    pub fn into_start_error(self) -> StartError {
        if self.cause.contains(sandbox::GONE) {
            return StartError::WorkspaceGone;
        }
        tracing::warn!(cause = self.cause, advice = self.advice, "the command supervisor could not be started");
        self.advice.map_or(StartError::Supervisor, StartError::Sandbox)
    }
}

pub async fn launch(options: &Arc<ShellOptions>) -> Result<Supervisor, Failure> {
    let (ours, theirs) = UnixStream::pair().map_err(Failure::of_host)?;
    let handovers = ours.try_clone().map_err(Failure::of_host)?;
    let (mut inbox, outbox, _writer) = wire::open(ours, wire::MAX_REPORT_BYTES).map_err(Failure::of_host)?;
    let spawning = spawn_blocking({
        let options = options.clone();
        move || {
            let group = options.settings.limits_cpu().then(|| CpuGroup::create(&options.settings, &options.tenant));
            let no_group = group.as_ref().and_then(|group| group.as_ref().err().cloned());
            let group = group.and_then(Result::ok);
            spawn(&options, theirs, group.as_ref()).map(|spawned| (spawned, group, no_group))
        }
    });
    let ((mut process, setup, mark, shown), cpu_group, no_group) =
        spawning.await.map_err(|stopped| Failure::of_host(io::Error::other(stopped)))??;
    let stderr = process.stderr.take();
    outbox.send(&setup);
    let ready = async {
        let handovers = tokio::net::UnixStream::from_std(handovers)?;
        let network = match shown {
            Some(shown) => Some(Network::open(handover::receive_file(&handovers).await?, shown, options.clone())?),
            None => None,
        };
        let dialer = Dialer::new(handover::receive_file(&handovers).await?, network.as_ref().map(Network::ledger))?;
        io::Result::Ok((network, dialer, inbox.next().await))
    };
    let answer = timeout(READY_WAIT, ready).await;
    if let Ok(Ok((network, dialer, Some(Frame::Message(SupervisorMessage::Ready(reported)))))) = answer {
        let unenforced = Unenforced { cpu: no_group.or(reported.cpu), ..reported };
        if unenforced != Unenforced::default() {
            tracing::warn!(
                cpu = unenforced.cpu,
                seccomp = unenforced.seccomp,
                "commands run without a limit that is set"
            );
        }
        return Ok(Supervisor { process, inbox, outbox, mark, cpu_group, unenforced, network, dialer });
    }

    drop(outbox);
    survivors::forget(&mark).await;
    let mut complaint = Vec::new();
    if let Some(stderr) = stderr {
        let _ = timeout(COMPLAINT_WAIT, stderr.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint)).await;
    }
    let cause = match answer {
        _ if !complaint.is_empty() => text::lossy(complaint.trim_ascii()),
        Ok(Err(error)) => error.to_string(),
        _ => "it gave no answer".into(),
    };
    Err(Failure { advice: options.sandbox.as_ref().map(|_| sandbox::advice(&cause)), cause })
}

fn spawn(
    options: &ShellOptions,
    socket: UnixStream,
    cpu_group: Option<&CpuGroup>,
) -> Result<(Child, Setup, PathBuf, Option<Shown>), Failure> {
    DirBuilder::new().recursive(true).mode(0o700).create(&options.log_dir).map_err(Failure::of_host)?;
    let workspace = options.workspace.clone();
    let identity = sandbox::identity(&workspace).ok_or_else(|| Failure::of_host(io::Error::other(sandbox::GONE)))?;
    let mut command = match &options.sandbox {
        Some(settings) => sandbox::command(settings, &options.program, &workspace, &identity, &options.log_dir)?,
        None => Command::new(&options.program),
    };
    let private = options.sandbox.as_ref().filter(|settings| !settings.shares_network());
    let shown = private.map(|settings| Shown::of(settings, options)).transpose().map_err(Failure::of_host)?;
    let cpu_group = cpu_group.map(|group| group.pass_to(&mut command));
    let (mark, mark_file) = survivors::new_mark(&options.log_dir).map_err(Failure::of_host)?;
    let spawned = tokio::process::Command::from(command)
        .arg(SUPERVISOR_ARG)
        .env_clear()
        .current_dir("/")
        // Ctrl-C at the server's terminal is for the server, which then ends commands in its own time.
        .process_group(0)
        .stdin(OwnedFd::from(socket))
        .stdout(mark_file)
        .stderr(Stdio::piped())
        .spawn();
    let process = spawned.map_err(|error| {
        let _ = std::fs::remove_file(&mark);
        Failure { advice: options.sandbox.as_ref().map(|_| sandbox::INSTALL), cause: error.to_string() }
    })?;
    let limits = options.sandbox.as_ref().map(sandbox::limits);
    let setup =
        Setup { shell: options.settings.shell.clone(), workspace, limits, opens_port: shown.is_some(), cpu_group };
    Ok((process, setup, mark, shown))
}
