//! Bodies too large to hold, streamed between a connection and code that blocks.

use std::{
    io::{self, Read, Write},
    sync::Arc,
    time::Duration,
};

use axum::body::Body;
use candor_share::written_chunks;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::{limits::TransferPermit, problem::Problem};

const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// What `write` writes. If it fails before its first chunk, that is the reply; if later, the connection is cut, so that
/// half a file never passes for a whole one.
pub async fn download(
    permit: Arc<TransferPermit>,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Problem> + Send + 'static,
) -> Result<Body, Problem> {
    let mut chunks = written_chunks(permit.clone(), write);
    let first = chunks.recv().await.transpose()?;
    let rest = async_stream::try_stream! {
        while let Some(chunk) = permit.stream.during(async { Ok(chunks.recv().await) }).await? {
            yield chunk?;
        }
    };
    Ok(Body::from_stream(
        stream::iter(first.map(Ok))
            .chain(rest)
            .map(|chunk| chunk.map_err(|problem: Problem| io::Error::other(problem.detail))),
    ))
}

/// The body, for a thread that may block. Whatever that thread leaves unread is thrown away.
pub fn upload(permit: Arc<TransferPermit>, body: Body) -> impl Read + Send + 'static {
    let mut source = Unread(Some(body.into_data_stream()));
    let chunks = async_stream::stream! {
        while let Some(chunks) = source.chunks() {
            match permit.stream.during(async { Ok(timeout(STALL_TIMEOUT, chunks.next()).await) }).await {
                Ok(Ok(Some(chunk))) => yield chunk.map_err(io::Error::other),
                Ok(Ok(None)) => break,
                Ok(Err(_)) => yield Err(io::ErrorKind::TimedOut.into()),
                Err(lapsed) => yield Err(io::Error::other(lapsed.detail)),
            }
        }
    };
    SyncIoBridge::new(StreamReader::new(Box::pin(chunks)))
}

struct Unread(Option<axum::body::BodyDataStream>);

impl Unread {
    fn chunks(&mut self) -> Option<&mut axum::body::BodyDataStream> {
        self.0.as_mut()
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(chunks) = self.0.take() {
            crate::body::discard(chunks);
        }
    }
}
