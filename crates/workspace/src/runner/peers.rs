//! Turns a node's connection into one to a [`Peer`](crate::Peer) of a session.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use candor_commands::PeerError;
use candor_share::{Limits, Pool, idle};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    time::timeout,
};

use super::Runner;
use crate::wire::{PeerReply, PeerRequest, to_json};

/// Nodes bound their own, so this is for many nodes.
static PEERS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("runner MCP connections", Limits { total: 8192, share: 2048, deadline: Duration::ZERO })
});
const REQUEST_WAIT: Duration = Duration::from_secs(30);
/// Room for the most that a session's variables and a program's arguments can take, with escapes.
const MAX_REQUEST_BYTES: u64 = 2 << 20;
/// A silent connection is kept for `commands.idle_seconds`, and at least for this long, which outlasts any call.
const MIN_SILENCE: Duration = Duration::from_secs(600);

/// Any error is the node's connection breaking, which the node sees for itself.
pub(super) async fn serve(runner: Arc<Runner>, session_id: String, node: OnUpgrade) -> io::Result<()> {
    let mut node = BufReader::new(TokioIo::new(node.await.map_err(io::Error::other)?));
    let PeerRequest { tenant, epoch, peer, confinement } = {
        let mut line = Vec::new();
        timeout(REQUEST_WAIT, (&mut node).take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line)).await??;
        serde_json::from_slice(&line)?
    };
    // This task holds the session, which therefore does not idle out.
    let session = runner.session(&session_id, &tenant);
    let Some(epoch_over) = session.end_of(epoch) else { return reply(&mut node, PeerReply::Fenced).await };
    let Ok(_permit) = PEERS.try_acquire(&tenant, 1) else {
        return reply(&mut node, PeerReply::Failed(PeerError::Busy)).await;
    };
    let silence = Duration::from_secs(runner.settings.host.settings.commands.idle_seconds).max(MIN_SILENCE);
    let relay = async {
        match session.local.connect(peer, confinement).await {
            Ok(stream) => {
                reply(&mut node, PeerReply::Connected).await?;
                idle::relay(node, stream, silence).await;
                Ok(())
            }
            Err(error) => reply(&mut node, PeerReply::Failed(error)).await,
        }
    };
    epoch_over.run_until_cancelled(relay).await.unwrap_or(Ok(()))
}

async fn reply(node: &mut (impl AsyncWrite + Unpin), reply: PeerReply) -> io::Result<()> {
    node.write_all(format!("{}\n", to_json(&reply)).as_bytes()).await?;
    node.flush().await
}
