//! Connections to a program or a host, made where a session's commands run and under their rules, for its own MCP servers.

use candor_commands::{PeerError, Program};
use serde::{Deserialize, Serialize};

use crate::{Confinement, Socket, Workspace, WorkspaceError, workspace::Place};

/// What to connect to.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Peer {
    /// It is started for the connection, which is its standard input and output, and it ends with it.
    Program(Program),
    /// `host` is as in a URL.
    Host { host: String, port: u16 },
}

impl Workspace {
    /// On a runner only the session's owner may, and the connection ends when the session changes hands.
    pub async fn connect(
        &self,
        peer: &Peer,
        confinement: Confinement,
    ) -> Result<Result<Box<dyn Socket>, PeerError>, WorkspaceError> {
        match &self.0 {
            Place::Here(local) => Ok(local.connect(peer.clone(), confinement).await.map(|it| Box::new(it) as _)),
            Place::Runner(remote) => remote.connect(peer, confinement).await,
        }
    }
}
