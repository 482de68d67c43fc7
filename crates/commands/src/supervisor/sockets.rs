//! Makes the sockets that the server [dials](crate::dial) a session's ports with.
//!
//! In a private network every port but the proxy's is the session's. In the host's, a socket is given only for a port
//! that one of the session's processes listens on, so a preview never leads to the database or to another session.

use std::{
    io,
    net::{Ipv6Addr, SocketAddr},
    os::fd::{AsFd, OwnedFd, RawFd},
};

use candor_os::Listener;
use rustix::{
    io::Errno,
    net::AddressFamily,
    process::{Pid, getpid},
};
use tokio::{io::Interest, net::UnixStream};

use super::{processes::Table, programs::Controls};
use crate::{
    dial::{Answer, CONTROL, FAILED, FOREIGN, GRANTED, LOOPBACKS, NOT_LISTENING, Question},
    handover,
    network::port,
};

/// Hands the server its end of the channel, and answers on the other for as long as the supervisor runs.
pub fn serve(server: impl AsFd, is_private: bool, controls: Controls) -> io::Result<()> {
    let (channel, theirs) = UnixStream::pair()?;
    handover::send_file(server, theirs)?;
    let mut sockets = Sockets { is_private, controls, last: None };
    tokio::spawn(async move { while sockets.answer(&channel).await.is_ok() {} });
    Ok(())
}

struct Sockets {
    is_private: bool,
    controls: Controls,
    /// The address that was last found to be the session's. To search again would take milliseconds.
    last: Option<(SocketAddr, Holder)>,
}

/// A process's descriptor of a listener.
struct Holder {
    pid: Pid,
    descriptor: RawFd,
    listener: Listener,
}

impl Sockets {
    async fn answer(&mut self, channel: &UnixStream) -> io::Result<()> {
        let ([a, b, c, d, high, low, index], _): (Question, _) = handover::receive(channel).await?;
        let socket = if index == CONTROL {
            self.controls.open().or(Err(FAILED))
        } else {
            let address = LOOPBACKS.get(usize::from(index)).ok_or(io::ErrorKind::InvalidData)?;
            self.socket_for((*address, u16::from_be_bytes([high, low])).into())
        };
        let answer: Answer = [a, b, c, d, *socket.as_ref().err().unwrap_or(&GRANTED)];
        let send = || handover::send(channel, &answer, socket.as_ref().ok().map(AsFd::as_fd));
        channel.async_io(Interest::WRITABLE, send).await?;
        // Deadlines share this thread, and must not wait behind a flood of questions.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// The error is the verdict.
    fn socket_for(&mut self, address: SocketAddr) -> Result<OwnedFd, u8> {
        if !self.is_private {
            self.check_owner(address)?;
        } else if address == port::ADDRESS.into() {
            return Err(FOREIGN);
        }
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        candor_os::tcp_socket(family).map_err(|error| if error == Errno::AFNOSUPPORT { NOT_LISTENING } else { FAILED })
    }

    fn check_owner(&mut self, address: SocketAddr) -> Result<(), u8> {
        if self.last.as_ref().is_some_and(|(known, holder)| *known == address && holder.still_holds()) {
            return Ok(());
        }
        let listeners = takers(address, candor_os::listeners_on(address.port()).map_err(|_| FAILED)?);
        if listeners.is_empty() {
            return Err(NOT_LISTENING);
        }
        let holder = holders(listeners).map_err(|_| FAILED)?.and_then(|mut holders| holders.pop()).ok_or(FOREIGN)?;
        // A listener on `::` may be for IPv6 alone, which leaves the IPv4 port for anyone to take later.
        let is_lasting = address.is_ipv6() || holder.listener.address.ip() != Ipv6Addr::UNSPECIFIED;
        self.last = is_lasting.then_some((address, holder));
        Ok(())
    }
}

impl Holder {
    fn still_holds(&self) -> bool {
        candor_os::socket_at(self.pid, self.descriptor) == Some(self.listener.socket)
    }
}

/// Those of a port's listeners that the kernel may give a connection to `address`: the ones that match it most closely.
fn takers(address: SocketAddr, mut listeners: Vec<Listener>) -> Vec<Listener> {
    let distance = |listener: &Listener| match listener.address.ip() {
        ip if ip == address.ip() => Some(0),
        ip if ip.is_unspecified() && ip.is_ipv4() == address.is_ipv4() => Some(1),
        ip if ip == Ipv6Addr::UNSPECIFIED => Some(2),
        _ => None,
    };
    let closest = listeners.iter().filter_map(distance).min();
    listeners.retain(|listener| closest.is_some() && distance(listener) == closest);
    listeners
}

/// `None` unless each of them is open in one of the session's processes.
fn holders(mut wanted: Vec<Listener>) -> io::Result<Option<Vec<Holder>>> {
    let mut found = Vec::new();
    for pid in Table::read()?.descendants(getpid()).into_iter().map(|process| process.pid) {
        for (descriptor, socket) in candor_os::sockets_of(pid) {
            let held = wanted.extract_if(.., |listener| listener.socket == socket);
            found.extend(held.map(|listener| Holder { pid, descriptor, listener }));
            if wanted.is_empty() {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use candor_os::SocketId;

    use super::*;

    #[test]
    fn a_connection_goes_to_the_closest_match() {
        let check = |dialled: &str, listening: &[&str], expected: &[&str]| {
            let at = |ip: &str| SocketAddr::new(ip.parse().unwrap(), 80);
            let all = |ips: &[&str]| {
                ips.iter().map(|ip| Listener { address: at(ip), socket: SocketId(0) }).collect::<Vec<_>>()
            };
            assert_eq!(takers(at(dialled), all(listening)), all(expected), "{dialled} among {listening:?}");
        };
        check("127.0.0.1", &["::", "0.0.0.0", "127.0.0.1", "127.0.0.1"], &["127.0.0.1", "127.0.0.1"]);
        check("127.0.0.1", &["::", "0.0.0.0"], &["0.0.0.0"]);
        check("127.0.0.1", &["::", "::1", "10.0.0.1"], &["::"]);
        check("127.0.0.1", &["::1", "10.0.0.1"], &[]);
        check("::1", &["::", "0.0.0.0"], &["::"]);
        check("::1", &["0.0.0.0", "127.0.0.1"], &[]);
    }
}
