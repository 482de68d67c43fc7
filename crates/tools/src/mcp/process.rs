//! A stdio server's process, which must not outlive its connection or Candor.
//!
//! A small shell leads the server's process group and reads a pipe from us. The kernel closes that
//! pipe however we end, `kill -9` included, and the shell then ends the group. (`PDEATHSIG` would
//! reach no grandchild, and fires when the spawning thread retires.) A descendant that has left the
//! group is found by a mark in its environment.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::{Child, Command};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::settings::{ServerSettings, variable};

const MARK_VARIABLE: &str = "CANDOR_MCP_PROCESS";
const INHERITED: [&str; 2] = ["PATH", "HOME"];
/// The watchdog reads other processes' environments, which can stall.
const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(5);

/// `$1` is the mark, and `$2` a script that lists who has it. The rounds catch what was forked while the one before was
/// being killed.
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
read -r _
kill -s TERM 0
sleep 0.2
for _ in 1 2 3 4 5; do
    marked=$(eval "$2")
    [ -n "$marked" ] || break
    for pid in $marked; do
        kill -s KILL "$pid"
    done
done
kill -s KILL 0
"#;

pub(super) type Output = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Input = Box<dyn AsyncWrite + Send + Unpin>;

/// A running server. Dropping this ends it, with its descendants.
pub(super) struct Process {
    stop: DropGuard,
    exited: CancellationToken,
    cleaned_up: CancellationToken,
}

impl Process {
    pub fn start(program: &str, settings: &ServerSettings) -> Result<(Self, Output, Input), String> {
        let mark = Uuid::new_v4().to_string();
        let mut command = clean_command(program);
        for name in &settings.pass_env {
            command.env(name, variable(name)?);
        }
        if let Some(folder) = &settings.cwd {
            command.current_dir(folder);
        } else if settings.in_workspace {
            return Err("it has `in_workspace`, and this session's workspace is on a runner".to_owned());
        }
        // What a server prints may be a user's data, so only a debug log shows it.
        if tracing::enabled!(tracing::Level::DEBUG) {
            command.stderr(Stdio::inherit());
        }
        command.args(&settings.args).envs(&settings.env).env(MARK_VARIABLE, &mark);
        command.stdout(Stdio::piped()).kill_on_drop(true);
        Self::spawn(command, &mark)
            .map_err(|error| format!("its program did not start ({}); check `command` and `cwd`", error.kind()))
    }

    fn spawn(mut command: Command, mark: &str) -> io::Result<(Self, Output, Input)> {
        // The watchdog comes first, so that there is no moment at which the server has none.
        let arguments = ["-c", WATCHDOG, "candor-mcp-watchdog", mark, candor_os::LIST_MARKED_PROCESSES];
        let watchdog = clean_command("/bin/sh").args(arguments).process_group(0).spawn()?;
        let group = watchdog.id().and_then(|id| i32::try_from(id).ok());
        let mut server = command.process_group(group.ok_or(io::ErrorKind::NotFound)?).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take());
        let (output, input) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;

        let [stop, exited, cleaned_up] = std::array::from_fn(|_| CancellationToken::new());
        let process = Self { stop: stop.clone().drop_guard(), exited: exited.clone(), cleaned_up: cleaned_up.clone() };
        tokio::spawn(async move {
            let _done = cleaned_up.drop_guard();
            stop.run_until_cancelled(server.wait()).await;
            exited.cancel();
            clean_up(server, watchdog).await;
        });
        Ok((process, Box::new(output), Box::new(input)))
    }

    /// A server that someone else has started, and ends once `relay` is over or is dropped.
    pub fn elsewhere(relay: impl Future<Output = ()> + Send + 'static) -> Self {
        let [stop, over] = std::array::from_fn(|_| CancellationToken::new());
        let process = Self { stop: stop.clone().drop_guard(), exited: over.clone(), cleaned_up: over.clone() };
        tokio::spawn(async move {
            let _done = over.drop_guard();
            stop.run_until_cancelled(relay).await;
        });
        process
    }

    pub fn has_exited(&self) -> bool {
        self.exited.is_cancelled()
    }

    /// Waits until the server and its descendants are gone.
    pub async fn ended(&self) {
        self.cleaned_up.cancelled().await;
    }

    pub async fn stop(&self) {
        self.stop.token().cancel();
        self.ended().await;
    }
}

fn clean_command(program: &str) -> Command {
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(program);
    command.env_clear().envs(inherited);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

async fn clean_up(mut server: Child, mut watchdog: Child) {
    drop(watchdog.stdin.take());
    // Neither result matters: each fails only if its process is past our reach.
    let _ = tokio::time::timeout(WATCHDOG_TIMEOUT, watchdog.wait()).await;
    let _ = server.kill().await;
}
