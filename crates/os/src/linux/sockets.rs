//! Making sockets and passing files on them, and finding out from `/proc` who listens on a port.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, IoSliceMut},
    mem::MaybeUninit,
    net::IpAddr,
    os::fd::{AsFd, OwnedFd, RawFd},
    time::Duration,
};

use hyper_util::client::legacy::connect::HttpConnector;
use rustix::{
    event::PollFlags,
    io::Errno,
    net::{
        AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, SocketFlags, SocketType,
        recvmsg, socket_with, sockopt,
    },
    process::Pid,
};

use crate::{Listener, SocketId};

/// Polls for a peer that will send no more.
pub const PEER_CLOSED: PollFlags = PollFlags::RDHUP;
/// With these, a send to a peer that has gone is an error and no signal.
pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
/// How long the sender must keep its copy of a socket that it has passed to another process.
pub const HOLD_PASSED_FILES: Option<Duration> = None;

/// A socket's state in `/proc/net/tcp`.
const LISTEN: &str = "0A";

/// Where to bind a Unix socket that only this process needs. It is abstract, so a crash leaves no file behind.
pub struct SocketName(pub String);

impl SocketName {
    /// `unique` has at most 40 bytes.
    pub fn new(unique: &str) -> Self {
        Self(format!("\0{unique}"))
    }
}

/// A socket that does not block, and that no program inherits.
pub fn tcp_socket(family: AddressFamily) -> Result<OwnedFd, Errno> {
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

/// Has the kernel drop a TCP connection whose peer takes nothing of what was sent for this long.
pub fn set_write_timeout(socket: impl AsFd, timeout: Duration) -> io::Result<()> {
    Ok(sockopt::set_tcp_user_timeout(socket, timeout.as_millis().try_into().unwrap_or(u32::MAX))?)
}

/// As [`set_write_timeout`], for each connection that `connector` makes.
pub fn set_connector_write_timeout(connector: &mut HttpConnector, timeout: Duration) {
    connector.set_tcp_user_timeout(Some(timeout));
}

/// Reads from a Unix socket. Gives the number of bytes, and any file that came with them, which no program inherits.
pub fn receive_with_file(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((received.bytes, file))
}

/// All that listen on a port of the caller's network.
pub fn listeners_on(port: u16) -> io::Result<Vec<Listener>> {
    let mut found = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let file = match File::open(table) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file?,
        };
        // The kernel lists listeners first, and there may be very many connections after them.
        for line in BufReader::new(file).lines().skip(1) {
            let Some(listener) = parse(&line?) else { break };
            found.extend(Some(listener).filter(|listener| listener.address.port() == port));
        }
    }
    Ok(found)
}

/// `None` for a socket that does not listen. An address is printed as 32-bit words in this machine's byte order.
fn parse(line: &str) -> Option<Listener> {
    let fields: Vec<_> = line.split_ascii_whitespace().take(10).collect();
    let [_, local, _, LISTEN, _, _, _, _, _, inode] = fields[..] else { return None };
    let (words, port) = local.split_once(':')?;
    let bytes = hex::decode(words).ok()?;
    let bytes: Vec<_> = bytes.as_chunks().0.iter().flat_map(|&word| u32::from_be_bytes(word).to_ne_bytes()).collect();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    let address = (ip.to_canonical(), u16::from_str_radix(port, 16).ok()?).into();
    Some(Listener { address, socket: SocketId(inode.parse().ok()?) })
}

/// The sockets that a process has open, each with its descriptor. There are none if it has ended, or hides its files.
pub fn sockets_of(pid: Pid) -> impl Iterator<Item = (RawFd, SocketId)> {
    let entries = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_pid())).into_iter().flatten().flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    descriptors.filter_map(move |descriptor| Some((descriptor, socket_at(pid, descriptor)?)))
}

/// The socket that a process has open under this number.
pub fn socket_at(pid: Pid, descriptor: RawFd) -> Option<SocketId> {
    let name = fs::read_link(format!("/proc/{}/fd/{descriptor}", pid.as_raw_pid())).ok()?;
    name.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok().map(SocketId)
}
