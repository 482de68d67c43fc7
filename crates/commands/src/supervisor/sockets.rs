//! Makes the sockets that the server [dials](crate::dial) a session's ports with.
//!
//! In a private network every port but the proxy's is the session's. In the host's, a socket is given only for a port
//! that one of the session's processes listens on, so a preview never leads to the database or to another session.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    net::{IpAddr, Ipv6Addr, SocketAddr},
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
};

use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, socket_with},
    process::getpid,
};
use tokio::{io::Interest, net::UnixStream};

use super::{processes::Table, programs::Controls};
use crate::{
    dial::{Answer, CONTROL, FAILED, FOREIGN, GRANTED, LOOPBACKS, NOT_LISTENING, Question},
    handover,
    network::port,
};

/// A socket's state in `/proc/net/tcp`.
const LISTEN: &str = "0A";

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
    /// The address that was last found to be the session's. To search `/proc` again would take milliseconds.
    last: Option<(SocketAddr, Holder)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Listener {
    address: SocketAddr,
    /// What a link in `/proc/PID/fd` to it reads.
    name: PathBuf,
}

/// A process's descriptor of a listener.
struct Holder {
    link: PathBuf,
    listener: Listener,
}

impl Sockets {
    async fn answer(&mut self, channel: &UnixStream) -> io::Result<()> {
        let ([a, b, c, d, high, low, place], _): (Question, _) = handover::receive(channel).await?;
        let socket = if place == CONTROL {
            self.controls.open().or(Err(FAILED))
        } else {
            let address = LOOPBACKS.get(usize::from(place)).ok_or(io::ErrorKind::InvalidData)?;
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
        socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
            .map_err(|error| if error == Errno::AFNOSUPPORT { NOT_LISTENING } else { FAILED })
    }

    fn check_owner(&mut self, address: SocketAddr) -> Result<(), u8> {
        if self.last.as_ref().is_some_and(|(known, holder)| *known == address && holder.still_holds()) {
            return Ok(());
        }
        let listeners = takers(address, listeners_on(address.port()).map_err(|_| FAILED)?);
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
        fs::read_link(&self.link).is_ok_and(|name| name == self.listener.name)
    }
}

fn listeners_on(port: u16) -> io::Result<Vec<Listener>> {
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
    Some(Listener { address, name: format!("socket:[{inode}]").into() })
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
    let (processes, mut found) = (Table::read()?.descendants(getpid()), Vec::new());
    // A process may end meanwhile, or hide its files. It then vouches for nothing.
    let folders = processes.iter().flat_map(|process| fs::read_dir(format!("/proc/{}/fd", process.pid.as_raw_pid())));
    for link in folders.flatten().flatten().map(|entry| entry.path()) {
        let Ok(name) = fs::read_link(&link) else { continue };
        let held = wanted.extract_if(.., |listener| listener.name == name);
        found.extend(held.map(|listener| Holder { link: link.clone(), listener }));
        if wanted.is_empty() {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_listener_is_found_with_its_address_and_its_name() {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let name = fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&socket))).unwrap();
        assert!(listeners_on(address.port()).unwrap().contains(&Listener { address, name }));
    }

    #[test]
    fn a_connection_goes_to_the_closest_match() {
        let check = |dialled: &str, listening: &[&str], expected: &[&str]| {
            let at = |ip: &str| SocketAddr::new(ip.parse().unwrap(), 80);
            let all =
                |ips: &[&str]| ips.iter().map(|ip| Listener { address: at(ip), name: "".into() }).collect::<Vec<_>>();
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
