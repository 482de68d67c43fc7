//! Runs the [programs](crate::peer) that the server talks to, confined as commands are.

use std::{
    collections::HashMap,
    io,
    net::Shutdown,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream as BlockingStream,
    },
    process::{Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitStatus, kill_process_group};
use tokio::{
    io::AsyncReadExt,
    net::UnixStream,
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    shell_process::kill_tree,
    spawn::{isolate, spawn_isolated},
};
use crate::{
    handover,
    peer::{NOT_FOUND, NOT_STARTED, Program, STARTED},
    wire::{MAX_REQUEST_BYTES, Setup},
};

/// How long a program whose input has ended may take to exit by itself.
const GRACE: Duration = Duration::from_millis(500);

/// A program that the server wants started, with its control socket.
pub struct ProgramRequest(Program, UnixStream);

/// Makes control sockets, and passes on what the server asks for on them.
pub struct Controls(pub mpsc::Sender<ProgramRequest>);

impl Controls {
    /// Gives the server's end of a new one.
    pub fn open(&self) -> io::Result<OwnedFd> {
        let ((mut control, theirs), requests) = (UnixStream::pair()?, self.0.clone());
        tokio::spawn(async move {
            // It fails only if the server has changed its mind.
            if let Ok(program) = read_program(&mut control).await {
                let _ = requests.send(ProgramRequest(program, control)).await;
            }
        });
        Ok(theirs.into_std()?.into())
    }
}

async fn read_program(control: &mut UnixStream) -> io::Result<Program> {
    let (length, mut json) = (control.read_u64().await?, Vec::new());
    control.take(length.min(MAX_REQUEST_BYTES as u64)).read_to_end(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

/// The programs that run, each with where its exit is told.
#[derive(Default)]
pub struct Programs(HashMap<Pid, oneshot::Sender<WaitStatus>>);

impl Programs {
    /// Answers the server either way. If it has left, the program is stopped again.
    pub fn start(&mut self, setup: &Setup, ProgramRequest(program, control): ProgramRequest) {
        match spawn(setup, &program) {
            Ok((pid, stdio, for_server)) => {
                let _ = handover::send(&control, &[STARTED], Some(for_server.as_fd()));
                let (exit, exited) = oneshot::channel();
                self.0.insert(pid, exit);
                tokio::spawn(watch_until_end(pid, control, stdio, exited));
            }
            Err(error) => {
                let answer = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED };
                let _ = handover::send(&control, &[answer], None);
            }
        }
    }

    pub fn note_exit(&mut self, pid: Pid, status: WaitStatus) {
        if let Some(exit) = self.0.remove(&pid) {
            let _ = exit.send(status);
        }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.0.keys().copied()
    }
}

/// Gives the program's end of its socket, and then the server's. The supervisor's loop reaps it.
fn spawn(setup: &Setup, program: &Program) -> io::Result<(Pid, BlockingStream, BlockingStream)> {
    let (stdio, for_server) = BlockingStream::pair()?;
    let copy = || stdio.try_clone().map(OwnedFd::from);
    let mut command = Command::new(&program.command);
    command.args(&program.args).current_dir(&setup.workspace);
    command.env_clear().envs(&program.env).env("PWD", &setup.workspace);
    command.stdin(copy()?).stdout(copy()?).stderr(Stdio::null());
    isolate(&mut command, setup.limits, setup.cpu_group);
    Ok((spawn_isolated(&mut command)?, stdio, for_server))
}

/// Waits until the program exits or the server lets go of it, and then ends its process group. What has left the group
/// of a program that exited by itself is a daemon of the session, like any other.
async fn watch_until_end(
    pid: Pid,
    mut control: UnixStream,
    stdio: BlockingStream,
    mut exited: oneshot::Receiver<WaitStatus>,
) {
    let is_let_go = tokio::select! {
        biased;
        _ = &mut exited => false,
        _ = control.read_u8() => true,
    };
    if is_let_go && timeout(GRACE, &mut exited).await.is_err() {
        kill_tree(pid, &mut exited).await;
    } else {
        let _ = kill_process_group(pid, Signal::KILL);
    }
    // The server must see the end, even if such a daemon still holds the socket.
    let _ = stdio.shutdown(Shutdown::Both);
}
