//! Tars and patches, between a connection and code that blocks.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::LazyLock,
    time::Duration,
};

use bytes::Bytes;
use candor_share::{Busy, Limits, Pool, written_chunks};
use candor_snapshots::archive::{ArchiveError, Staged};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tokio_util::io::{StreamReader, SyncIoBridge};

/// Each holds a thread for as long as its node takes. Nodes bound their own clients' transfers, so this is for many nodes.
static TRANSFERS: LazyLock<Pool> = LazyLock::new(|| {
    Pool::new("runner transfers", Limits { total: 128, share: 16, deadline: Duration::from_secs(20) })
});

/// What follows a request's line.
pub(super) type Upload = StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>;

/// What follows a reply's line.
pub(super) struct Attachment {
    first: Option<Bytes>,
    rest: mpsc::Receiver<Result<Bytes, ArchiveError>>,
}

impl Attachment {
    /// What `write` writes, or its error if that comes before the first chunk.
    pub async fn of(
        tenant: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<(), ArchiveError> + Send + 'static,
    ) -> Result<Result<Self, ArchiveError>, Busy> {
        let mut rest = written_chunks(TRANSFERS.acquire(tenant).await?, write);
        Ok(rest.recv().await.transpose().map(|first| Self { first, rest }))
    }

    /// An error cuts the connection, so that half a file never passes for a whole one.
    pub fn into_stream(self) -> impl Stream<Item = io::Result<Bytes>> {
        let Self { first, mut rest } = self;
        let rest = stream::poll_fn(move |context| rest.poll_recv(context)).map(|chunk| chunk.map_err(io::Error::other));
        stream::iter(first.map(Ok)).chain(rest)
    }
}

/// Reads a tar to the end of its request, also one that is refused, so that the node gets to hear why.
pub(super) async fn stage(
    tenant: &str,
    upload: Upload,
    dir: PathBuf,
    limit: u64,
) -> Result<Result<Staged, ArchiveError>, Busy> {
    let mut tar = SyncIoBridge::new(upload);
    let read = move || {
        let staged = Staged::read(&mut tar, &dir, limit);
        io::copy(&mut tar, &mut io::sink()).map_err(ArchiveError::Io).and(staged)
    };
    TRANSFERS.run(tenant, read).await
}
