//! Connecting to a server that a session's command runs, for a preview.
//!
//! A socket stays in the network where it was made. So the supervisor makes each one and hands it over, on a channel
//! kept for that, and the server connects it. No byte passes through the supervisor.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::Interest,
    net::{TcpSocket, TcpStream, UnixStream},
    sync::Mutex,
    time::timeout,
};

use crate::{guarded_stream::GuardedStream, handover, network::Ledger};

/// A server that is told to listen on `localhost` may take either.
pub const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_WAIT: Duration = Duration::from_secs(10);

/// What the server asks the supervisor for: a serial number of four bytes, the port, and an index into [`LOOPBACKS`].
pub type Question = [u8; 7];
/// As the index, it asks for the control socket of a [program](crate::peer).
pub const CONTROL: u8 = u8::MAX;
/// The question's serial number, and one of the verdicts below. With [`GRANTED`] comes the socket.
pub type Answer = [u8; 5];
pub const GRANTED: u8 = 0;
pub const NOT_LISTENING: u8 = 1;
pub const FOREIGN: u8 = 2;
pub const FAILED: u8 = 3;

/// Why there is no connection to a session's port. Of two reasons, the later one says more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
pub enum PortError {
    #[error("nothing listens there")]
    NotListening,
    #[error("what listens there is not one of the session's processes")]
    Foreign,
    #[error("it takes no more connections")]
    Stalled,
    /// The log has the cause.
    #[error("the host could not make the connection")]
    Host,
}

/// The server's end of one supervisor's channel. It does not keep the supervisor alive.
pub struct Dialer {
    /// With the serial number of the last question.
    channel: Mutex<(UnixStream, u32)>,
    /// Present exactly in a sandbox with a private network.
    ledger: Option<Arc<Ledger>>,
}

/// A connection to a session's port. While it is open, no command's reach is `workspace`.
pub type PortStream = GuardedStream<TcpStream>;

impl Dialer {
    pub fn new(channel: std::os::unix::net::UnixStream, ledger: Option<Arc<Ledger>>) -> io::Result<Arc<Self>> {
        channel.set_nonblocking(true)?;
        Ok(Arc::new(Self { channel: Mutex::new((UnixStream::from_std(channel)?, 0)), ledger }))
    }

    /// Connects to `port` on the first loopback address that answers. Cancel-safe.
    pub async fn dial(&self, port: u16) -> Result<PortStream, PortError> {
        let each = async {
            let mut reason = PortError::NotListening;
            for (index, address) in (0..).zip(LOOPBACKS) {
                match async { self.connect(self.ask(port, index).await?, (address, port).into()).await }.await {
                    Ok(stream) => return Ok(stream),
                    Err(error) => reason = reason.max(error),
                }
            }
            Err(reason)
        };
        timeout(CONNECT_WAIT, each).await.unwrap_or(Err(PortError::Stalled))
    }

    /// A new control socket for a program. Cancel-safe.
    pub async fn control(&self) -> Option<OwnedFd> {
        self.ask(0, CONTROL).await.ok()
    }

    async fn ask(&self, port: u16, index: u8) -> Result<OwnedFd, PortError> {
        let (channel, serial) = &mut *self.channel.lock().await;
        *serial = serial.wrapping_add(1);
        let ([a, b, c, d], [high, low]) = (serial.to_be_bytes(), port.to_be_bytes());
        let question: Question = [a, b, c, d, high, low, index];
        // A supervisor that has gone has taken the session's processes with it.
        let gone = |_: io::Error| PortError::NotListening;
        channel.async_io(Interest::WRITABLE, || handover::send(&*channel, &question, None)).await.map_err(gone)?;
        loop {
            let ([answered @ .., verdict], socket): (Answer, _) = handover::receive(channel).await.map_err(gone)?;
            return match verdict {
                // It is for a caller that left.
                _ if answered != [a, b, c, d] => continue,
                GRANTED => socket.ok_or_else(|| host_fault(io::Error::other("too many files are open"))),
                NOT_LISTENING => Err(PortError::NotListening),
                FOREIGN => Err(PortError::Foreign),
                _ => Err(host_fault(io::Error::other("the supervisor could not open a socket, or list the processes"))),
            };
        }
    }

    async fn connect(&self, socket: OwnedFd, address: SocketAddr) -> Result<PortStream, PortError> {
        // Before it connects, or a command could answer on it and end unnoticed.
        let entry = self.ledger.as_ref().map(|ledger| ledger.enter(&socket)).transpose().map_err(host_fault)?;
        let socket = TcpSocket::from_std_stream(socket.into());
        socket.set_nodelay(true).map_err(host_fault)?;
        let stream = socket.connect(address).await.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => PortError::Stalled,
            // Refused, or this network has no such address.
            _ => PortError::NotListening,
        })?;
        match &entry {
            Some(entry) if !entry.let_in().await => Err(host_fault(io::Error::other("it could not be recorded"))),
            _ => Ok(PortStream::new(stream, entry)),
        }
    }
}

fn host_fault(error: io::Error) -> PortError {
    tracing::warn!(%error, "a preview could not connect to its session");
    PortError::Host
}
