//! A node's side of a connection to a [`Peer`] on a runner.

use std::{io, time::Duration};

use candor_commands::PeerError;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use super::{MAX_REFUSALS, Remote};
use crate::{
    Confinement, Peer, RunnerError, Socket, WorkspaceError, lock,
    wire::{self, PeerReply, PeerRequest},
};

/// Longer than a runner takes to start a sandbox, or to look a host up and connect to it.
const REPLY_WAIT: Duration = Duration::from_secs(75);
const MAX_REPLY_BYTES: u64 = 256;

impl Remote {
    /// A request whose reply is lost is not sent again. It leaves nothing behind, since its peer ends with its connection.
    pub(crate) async fn connect(
        &self,
        peer: &Peer,
        confinement: Confinement,
    ) -> Result<Result<Box<dyn Socket>, PeerError>, WorkspaceError> {
        for _ in 0..MAX_REFUSALS {
            let (epoch, _) = self.epoch(None).await?;
            let (tenant, peer, confinement) = (self.tenant.clone(), peer.clone(), confinement.clone());
            let mut socket = BufReader::new(self.link.open_peer(&self.session_id).await?);
            let asking = ask(&mut socket, PeerRequest { tenant, epoch, peer, confinement });
            let line = timeout(REPLY_WAIT, asking).await.ok().and_then(Result::ok).ok_or(RunnerError::Unreachable)?;
            match serde_json::from_slice(&line).map_err(wire::malformed)? {
                PeerReply::Connected => return Ok(Ok(Box::new(socket))),
                PeerReply::Failed(error) => return Ok(Err(error)),
                PeerReply::Fenced => _ = lock(&self.known).epoch.take_if(|known| *known == epoch),
            }
        }
        Err(RunnerError::Forgotten.into())
    }
}

/// Gives the reply's line.
async fn ask(socket: &mut BufReader<Box<dyn Socket>>, request: PeerRequest) -> io::Result<Vec<u8>> {
    socket.write_all(format!("{}\n", wire::to_json(&request)).as_bytes()).await?;
    socket.flush().await?;
    let mut line = Vec::new();
    socket.take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).await?;
    if line.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}
