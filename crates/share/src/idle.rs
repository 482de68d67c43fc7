//! Notices a connection on which nothing moves, so that a peer who stalls gives its room back.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, copy, split},
    sync::Notify,
    time::timeout,
};

use crate::linger::LINGER;

/// A stream that [`watch`] has an eye on.
pub struct Watched<S> {
    stream: S,
    moved: Arc<Notify>,
}

/// The future is ready once the stream has not been read or written for `limit`.
pub fn watch<S>(stream: S, limit: Duration) -> (Watched<S>, impl Future<Output = ()>) {
    let moved = Arc::new(Notify::new());
    let watched = Watched { stream, moved: moved.clone() };
    (watched, async move { while timeout(limit, moved.notified()).await.is_ok() {} })
}

/// Copies both ways, until one side ends or nothing has moved for `limit`.
pub async fn relay(one: impl AsyncRead + AsyncWrite + Unpin, other: impl AsyncRead + AsyncWrite, limit: Duration) {
    let (one, silent) = watch(one, limit);
    let ((from_one, to_one), (from_other, to_other)) = (split(one), split(other));
    let (mut there, mut back) = (pin!(pour(from_one, to_other)), pin!(pour(from_other, to_one)));
    tokio::select! {
        () = &mut there => drop(timeout(LINGER, back).await),
        () = &mut back => drop(timeout(LINGER, there).await),
        () = silent => {}
    }
}

/// A fault is the peers' own, and each sees its connection end.
async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
}

impl<S> Watched<S> {
    fn note<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.moved.notify_one();
        }
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if buffer.filled().len() > before { self.note(poll) } else { poll }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note(poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, duplex, sink},
        time::{Instant, sleep},
    };

    use super::*;

    #[tokio::test]
    async fn a_relay_passes_on_an_ending_and_the_answer_to_it() {
        let ((mut client, one), (other, mut app)) = (duplex(4), duplex(4));
        let (mut asked, mut answered) = (String::new(), String::new());
        let ask = async {
            client.write_all(b"a question").await.unwrap();
            client.shutdown().await.unwrap();
            client.read_to_string(&mut answered).await.unwrap();
        };
        let answer = async {
            app.read_to_string(&mut asked).await.unwrap();
            app.write_all(b"an answer").await.unwrap();
            app.shutdown().await.unwrap();
        };
        tokio::join!(relay(one, other, Duration::from_secs(60)), ask, answer);
        assert_eq!([asked, answered], ["a question", "an answer"]);
    }

    #[tokio::test]
    async fn a_silent_relay_closes_both_sides() {
        let ((mut client, one), (other, mut app)) = (duplex(4), duplex(4));
        relay(one, other, Duration::from_millis(10)).await;
        assert_eq!([client.read(&mut [0]).await.unwrap(), app.read(&mut [0]).await.unwrap()], [0, 0]);
    }

    #[tokio::test]
    async fn the_limit_counts_from_the_last_byte() {
        const LIMIT: Duration = Duration::from_millis(50);
        let (mut stream, idle) = watch(sink(), LIMIT);
        let mut last = Instant::now();
        let trickle = async {
            for _ in 0..10 {
                last = Instant::now();
                stream.write_all(b".").await.unwrap();
                sleep(LIMIT / 5).await;
            }
            std::future::pending().await
        };
        tokio::select! { biased; () = trickle => {}, () = idle => {} }
        assert!(last.elapsed() >= LIMIT);
    }
}
