//! Making sockets and passing files on them, and finding out from libproc who listens on a port.

use std::{
    ffi::c_int,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    net::{IpAddr, Ipv6Addr},
    os::fd::{AsFd, AsRawFd, OwnedFd, RawFd},
    time::Duration,
};

use hyper_util::client::legacy::connect::HttpConnector;
use rustix::{
    event::PollFlags,
    io::{Errno, FdFlags, fcntl_setfd, ioctl_fionbio},
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, SocketType, recvmsg, socket,
    },
    process::Pid,
};

use super::libproc::{self, TcpSocket};
use crate::{Listener, SocketId};

pub const PEER_CLOSED: PollFlags = PollFlags::HUP;
/// None is needed: a Rust program ignores `SIGPIPE`, and the supervisor handles it.
pub const SEND_FLAGS: SendFlags = SendFlags::empty();
/// The kernel's collector shuts down a socket whose only copy is in a message that has not been read yet.
pub const HOLD_PASSED_FILES: Option<Duration> = Some(Duration::from_secs(1));

/// In a [`TcpSocket`]'s `state` and `versions`.
const LISTEN: c_int = 1;
const IPV6: u8 = 2;

/// There are no abstract names, so it is a file in the user's own temporary folder.
pub struct SocketName(pub String);

impl SocketName {
    pub fn new(unique: &str) -> Self {
        Self(std::env::temp_dir().join(unique).to_string_lossy().into_owned())
    }
}

impl Drop for SocketName {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

pub fn tcp_socket(family: AddressFamily) -> Result<OwnedFd, Errno> {
    let socket = socket(family, SocketType::STREAM, None)?;
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    ioctl_fionbio(&socket, true)?;
    Ok(socket)
}

/// It takes two options, in whole seconds: for a peer that does not answer, and for one whose window stays shut.
#[expect(unsafe_code, reason = "no crate wraps these options")]
pub fn set_write_timeout(socket: impl AsFd, timeout: Duration) -> io::Result<()> {
    const TCP_RXT_CONNDROPTIME: c_int = 0x80;
    const PERSIST_TIMEOUT: c_int = 0x40;
    let (socket, seconds) = (socket.as_fd().as_raw_fd(), timeout.as_secs().clamp(1, 24 * 3600) as c_int);
    for option in [TCP_RXT_CONNDROPTIME, PERSIST_TIMEOUT] {
        let (value, size) = ((&raw const seconds).cast(), size_of::<c_int>() as libc::socklen_t);
        // SAFETY: each option reads one `int`, which outlives the call.
        if unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, option, value, size) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// hyper has no such setting here, so a host that vanishes during a request is left to the request's own timeout.
pub fn set_connector_write_timeout(_connector: &mut HttpConnector, _timeout: Duration) {}

/// The file is closed to programs in a second step, so one that another thread starts just then inherits it.
pub fn receive_with_file(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::empty())?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    Ok((received.bytes, file))
}

/// Only those of the caller's own user. One that several processes hold is listed for each.
pub fn listeners_on(port: u16) -> io::Result<Vec<Listener>> {
    let sockets = libproc::all_pids()?.into_iter().flat_map(tcp_sockets_of).map(|(_, socket)| socket);
    let listeners = sockets.filter(|socket| socket.state == LISTEN && u16::from_be(socket.port as u16) == port);
    Ok(listeners.map(|socket| Listener { address: (ip_of(&socket), port).into(), socket: id_of(&socket) }).collect())
}

/// Only TCP's.
pub fn sockets_of(pid: Pid) -> impl Iterator<Item = (RawFd, SocketId)> {
    tcp_sockets_of(pid).map(|(descriptor, socket)| (descriptor, id_of(&socket)))
}

pub fn socket_at(pid: Pid, descriptor: RawFd) -> Option<SocketId> {
    libproc::tcp_socket(pid, descriptor).as_ref().map(id_of)
}

fn tcp_sockets_of(pid: Pid) -> impl Iterator<Item = (RawFd, TcpSocket)> {
    let descriptors = libproc::socket_descriptors(pid).into_iter();
    descriptors.filter_map(move |descriptor| Some((descriptor, libproc::tcp_socket(pid, descriptor)?)))
}

fn id_of(socket: &TcpSocket) -> SocketId {
    SocketId(socket.generation)
}

fn ip_of(socket: &TcpSocket) -> IpAddr {
    let [.., a, b, c, d] = socket.address;
    if socket.versions & IPV6 == 0 { [a, b, c, d].into() } else { Ipv6Addr::from(socket.address).to_canonical() }
}
