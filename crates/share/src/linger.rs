//! Ends a connection without losing its last reply.
//!
//! A socket that is closed while its peer still sends is reset. A client that sends all of a request before it reads
//! would then see a broken pipe, and never the refusal that says why (RFC 9112, section 9.6). So this side ends first,
//! and what still arrives is thrown away. That has a pool of its own, and takes no room from open connections.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, LazyLock, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, copy, sink},
    net::TcpStream,
    runtime::Handle,
    time::timeout,
};

use crate::{Limits, Pool, lock};

/// How long one direction of a connection may go on after the other has ended.
pub const LINGER: Duration = Duration::from_secs(5);
const MAX_DROPPED_BYTES: u64 = 64 << 20;

static CLOSING: LazyLock<Pool> =
    LazyLock::new(|| Pool::new("closing connections", Limits { total: 512, share: 64, deadline: Duration::ZERO }));

/// Lets `stream` linger in the background. If the tenant's share is full, it just closes.
pub fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, tenant: &str) {
    let (Ok(runtime), Ok(permit)) = (Handle::try_current(), CLOSING.try_acquire(tenant, 1)) else { return };
    // A fault means that the peer has gone, so there is nobody to wait for.
    runtime.spawn(timeout(LINGER, async move {
        let _permit = permit;
        stream.shutdown().await?;
        copy(&mut stream.take(MAX_DROPPED_BYTES), &mut sink()).await
    }));
}

/// Whose share a socket lingers in. A listener may learn that only from a request, so clones see a change.
#[derive(Clone, Default)]
pub struct Owner(Arc<Mutex<String>>);

impl Owner {
    pub fn set(&self, tenant: &str) {
        tenant.clone_into(&mut lock(&self.0));
    }
}

/// A socket that goes to [`close`] when it is dropped, whoever holds it by then, as after an upgrade.
pub struct Lingering {
    /// `None` only while it is dropped.
    socket: Option<TcpStream>,
    owner: Owner,
    peer_has_ended: bool,
}

impl Lingering {
    pub fn new(socket: TcpStream, owner: Owner) -> Self {
        Self { socket: Some(socket), owner, peer_has_ended: false }
    }

    fn socket(&mut self) -> Pin<&mut TcpStream> {
        Pin::new(self.socket.as_mut().expect("only `drop` takes the socket"))
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some(socket) = self.socket.take().filter(|_| !self.peer_has_ended) {
            close(socket, &lock(&self.owner.0));
        }
    }
}

impl AsyncRead for Lingering {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(self.socket().poll_read(cx, buffer));
        self.peer_has_ended = room > 0 && buffer.remaining() == room;
        Poll::Ready(read)
    }
}

impl AsyncWrite for Lingering {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.socket().poll_write(cx, bytes)
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.socket().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.socket().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::repeat, net::TcpListener, time::sleep};

    use super::*;

    /// The peer of a socket that was dropped, once it has seen the end.
    async fn dropped(tenant: &str) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut peer = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let owner = Owner::default();
        let socket = Lingering::new(listener.accept().await.unwrap().0, owner.clone());
        owner.set(tenant);
        drop(socket);
        assert_eq!(peer.read(&mut [0]).await.unwrap(), 0);
        peer
    }

    async fn can_send_past_the_buffers(peer: &mut TcpStream) -> bool {
        peer.write_all(&vec![0; 8 << 20]).await.is_ok()
    }

    #[tokio::test]
    async fn a_peer_can_send_on_but_not_for_ever() {
        let mut peer = dropped("slow").await;
        assert!(can_send_past_the_buffers(&mut peer).await);
        let trickle = async {
            while peer.write_all(b".").await.is_ok() {
                sleep(LINGER / 100).await;
            }
        };
        timeout(LINGER * 12, trickle).await.unwrap();
    }

    #[tokio::test]
    async fn a_flood_is_cut_off() {
        let mut flood = repeat(0).take(2 * MAX_DROPPED_BYTES);
        assert!(copy(&mut flood, &mut dropped("fast").await).await.is_err());
    }

    #[tokio::test]
    async fn a_tenant_whose_share_is_full_costs_the_others_nothing() {
        let _share = CLOSING.try_acquire("busy", CLOSING.limits().share).unwrap();
        assert!(!can_send_past_the_buffers(&mut dropped("busy").await).await);
        assert!(can_send_past_the_buffers(&mut dropped("quiet").await).await);
    }
}
