//! Passing an open file between a supervisor and the server, along with a few bytes.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, sendmsg};
use tokio::{io::Interest, net::UnixStream};

/// `bytes` must be few, so that they are sent whole, and not none.
pub fn send(socket: impl AsFd, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    sendmsg(socket, &[IoSlice::new(bytes)], &mut control, candor_os::SEND_FLAGS)?;
    if let Some((file, time)) = file.zip(candor_os::HOLD_PASSED_FILES) {
        let copy = file.try_clone_to_owned();
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            drop(copy);
        });
    }
    Ok(())
}

/// What one [`send`] of `N` bytes sent. Cancel-safe.
pub async fn receive<const N: usize>(socket: &UnixStream) -> io::Result<([u8; N], Option<OwnedFd>)> {
    let take = || {
        let mut bytes = [0; N];
        let (count, file) = candor_os::receive_with_file(socket, &mut bytes)?;
        if count == N { Ok((bytes, file)) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    };
    socket.async_io(Interest::READABLE, take).await
}

/// Sends a file alone.
pub fn send_file(socket: impl AsFd, file: impl AsFd) -> io::Result<()> {
    send(socket, &[0], Some(file.as_fd()))
}

/// What [`send_file`] sent.
pub async fn receive_file<T: From<OwnedFd>>(socket: &UnixStream) -> io::Result<T> {
    let ([_], file) = receive(socket).await?;
    file.map(T::from).ok_or_else(|| io::Error::other("the supervisor did not hand its socket over"))
}
