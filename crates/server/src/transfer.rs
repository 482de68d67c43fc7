//! Bodies too large to hold, streamed between a connection and code that blocks.

use std::{
    io::{self, BufWriter, Read, Write},
    sync::Arc,
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::{limits::TransferPermit, problem::Problem};

const CHUNK_BYTES: usize = 64 * 1024;
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// What `write` writes. If it fails before its first chunk, that is the reply; if later, the connection is cut, so that
/// half a file never passes for a whole one.
pub async fn download(
    permit: Arc<TransferPermit>,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Problem> + Send + 'static,
) -> Result<Body, Problem> {
    let (held, (sender, mut chunks)) = (permit.clone(), mpsc::channel(2));
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        match write(&mut out) {
            Ok(()) => drop(out.flush()),
            Err(problem) => drop(out.into_parts().0.0.blocking_send(Err(problem))),
        }
        drop(held);
    });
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

struct Chunks(mpsc::Sender<Result<Bytes, Problem>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
