//! What the server talks to on a session's behalf, under the rules for its commands: a program, or a host.
//!
//! A program is no task: it has no log, no deadline and no place in the journal. To start one, the server sends its
//! description on a control socket from the supervisor, and gets back a socket that is the program's standard input
//! and output. To close the control socket stops the program.

use std::{collections::BTreeMap, io, os::fd::OwnedFd};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::UnixStream,
};

use crate::{StartError, guarded_stream::GuardedStream, handover};

/// The supervisor's one byte of answer. With [`STARTED`] comes the socket.
pub const STARTED: u8 = 0;
pub const NOT_FOUND: u8 = 1;
pub const NOT_STARTED: u8 = 2;

/// A program to run in the workspace. No shell reads it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    /// Beside the variables that every command gets.
    pub env: BTreeMap<String, String>,
}

/// Why there is no connection to a program or a host. It holds no text from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum PeerError {
    #[error("its `command` was not found where the session's commands run")]
    NotFound,
    #[error("its `command` could not be started; check that it is an executable file")]
    NotStarted,
    #[error("the workspace is gone")]
    WorkspaceGone,
    #[error("the sandbox or the supervisor of the session's commands cannot be used; the server's log says why")]
    Supervisor,
    #[error("its host is not in the session's `allowed_hosts`")]
    NotAllowed,
    #[error("its name resolves to an address that is not public; list and use the address itself")]
    NotPublic,
    #[error("its host's name could not be looked up")]
    NoAddress,
    #[error("no connection could be made; check `url`, and that the server runs")]
    NoAnswer,
    #[error("nothing listens on that port inside the sandbox; the host's loopback must be in `allowed_hosts`")]
    NotListening,
    #[error("too many connections are open")]
    Busy,
}

impl From<StartError> for PeerError {
    fn from(error: StartError) -> Self {
        if error == StartError::WorkspaceGone { Self::WorkspaceGone } else { Self::Supervisor }
    }
}

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection to a program or a host. Dropping it ends the program.
pub type PeerStream = GuardedStream<Box<dyn Duplex>>;

/// Has the supervisor at the other end of `control` start `program`.
pub async fn start(control: OwnedFd, program: &Program) -> io::Result<Result<PeerStream, PeerError>> {
    let (mut control, json) = (to_stream(control)?, serde_json::to_vec(program)?);
    control.write_u64(json.len() as u64).await?;
    control.write_all(&json).await?;
    Ok(match handover::receive(&control).await? {
        ([STARTED], Some(stdio)) => Ok(PeerStream::new(Box::new(to_stream(stdio)?), control)),
        ([NOT_FOUND], _) => Err(PeerError::NotFound),
        _ => Err(PeerError::NotStarted),
    })
}

fn to_stream(socket: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
