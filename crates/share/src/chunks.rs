//! Carries what blocking code writes, such as a tar, to a connection.

use std::io::{self, BufWriter, Write};

use hyper::body::Bytes;
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 64 << 10;

/// Sends each write to a channel, and blocks while that is full.
struct Chunks<E>(mpsc::Sender<Result<Bytes, E>>);

/// Runs `write` on a blocking thread, and gives what it writes in chunks. If it fails, its error comes last.
///
/// The thread keeps `held`, such as a [`Permit`](crate::Permit), until it ends. Once the receiver is dropped, its writes fail.
pub fn written_chunks<E: Send + 'static>(
    held: impl Send + 'static,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E> + Send + 'static,
) -> mpsc::Receiver<Result<Bytes, E>> {
    let (sender, receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        // Either can only fail if the receiver is gone.
        match write(&mut out) {
            Ok(()) => drop(out.flush()),
            Err(error) => drop(out.into_parts().0.0.blocking_send(Err(error))),
        }
        drop(held);
    });
    receiver
}

impl<E> Write for Chunks<E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_unsent| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
