//! Which commands run in a sandbox, which connections it has made to the proxy, and what is allowed.
//!
//! One lock covers all three, so a connection and a command that overlap always meet. Nobody can tell whose process
//! made a connection, so it counts for every command that runs. A preview's connection comes from outside, but data
//! can leave on it, so it is here too.

use std::{
    collections::HashMap,
    future::poll_fn,
    io,
    net::Shutdown,
    os::fd::AsFd,
    sync::{Arc, Mutex},
    task::{Poll, ready},
};

use candor_protocol::{
    HostContact, TaskId,
    hosts::{AllowedHosts, Destination},
};
use candor_share::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

use super::record::{Fact, Record};

pub struct Ledger(Mutex<State>);

#[derive(Default)]
struct State {
    port: Option<TcpListener>,
    allowed: AllowedHosts,
    records: HashMap<TaskId, Arc<Record>>,
    connections: HashMap<u64, Connection>,
    accepted: u64,
}

struct Connection {
    socket: std::net::TcpStream,
    stage: Stage,
    /// Dropping it ends the task that serves the connection.
    _alive: oneshot::Sender<()>,
}

#[derive(PartialEq)]
enum Stage {
    Undecided,
    TurnedAway,
    Open(Destination),
    Preview,
}

/// A connection from the sandbox, or a preview's to it. It is decided once, and is in the ledger until this is dropped.
pub struct Client {
    ledger: Arc<Ledger>,
    id: u64,
}

/// Why a connection to a listed host was not let through.
pub enum Denied {
    NoLongerListed,
    NotRecorded,
}

/// Resolves when the ledger cuts a connection.
pub type Cut = oneshot::Receiver<()>;

impl Ledger {
    pub fn new(port: TcpListener) -> Self {
        Self(Mutex::new(State { port: Some(port), ..State::default() }))
    }

    /// It accepts under the lock, so a connection is at all times either in the port's queue or in the ledger.
    pub async fn accept(self: &Arc<Self>) -> io::Result<(TcpStream, Client, Cut)> {
        poll_fn(|cx| {
            let mut state = lock(&self.0);
            let Some(port) = &state.port else { return Poll::Pending };
            let (stream, _) = ready!(port.poll_accept(cx))?;
            let (id, cut) = state.add(&stream)?;
            Poll::Ready(Ok((stream, Client { ledger: self.clone(), id }, cut)))
        })
        .await
    }

    /// Takes note of a preview's socket, before it connects.
    pub fn enter(self: &Arc<Self>, socket: &impl AsFd) -> io::Result<Client> {
        let (id, _) = lock(&self.0).add(socket)?;
        Ok(Client { ledger: self.clone(), id })
    }

    pub fn allow(&self, hosts: AllowedHosts) {
        let mut state = lock(&self.0);
        state.cut(|stage| matches!(stage, Stage::Open(destination) if !hosts.allows(destination)));
        state.allowed = hosts;
    }

    pub fn cut_all(&self) {
        lock(&self.0).cut(|_| true);
    }

    pub fn close(&self) {
        let mut state = lock(&self.0);
        state.port = None;
        state.cut(|_| true);
    }

    /// A connection that is already open counts for the new command, unless the sandbox can send no more on it.
    pub fn add_record(&self, task: TaskId, record: Arc<Record>) {
        let mut state = lock(&self.0);
        for Connection { socket, stage, .. } in state.connections.values() {
            match stage {
                _ if has_event(socket, candor_os::PEER_CLOSED) == Some(true) => {}
                Stage::Open(destination) => note_leaving(&record, destination),
                Stage::Preview => record.note(Fact::Doubt),
                Stage::Undecided | Stage::TurnedAway => {}
            }
        }
        state.records.insert(task, record);
    }

    pub fn record(&self, task: TaskId) -> Option<Arc<Record>> {
        lock(&self.0).records.get(&task).cloned()
    }

    pub fn remove_record(&self, task: TaskId) {
        lock(&self.0).records.remove(&task);
    }

    /// A command can send a request and exit before the proxy has read it.
    pub fn has_undecided_client(&self) -> bool {
        let state = lock(&self.0);
        state.port.as_ref().is_some_and(|port| has_event(port, PollFlags::IN) != Some(false))
            || state.connections.values().any(|connection| connection.stage == Stage::Undecided)
    }
}

impl State {
    fn add(&mut self, socket: &impl AsFd) -> io::Result<(u64, Cut)> {
        let (socket, (_alive, cut)) = (socket.as_fd().try_clone_to_owned()?.into(), oneshot::channel());
        self.accepted += 1;
        self.connections.insert(self.accepted, Connection { socket, stage: Stage::Undecided, _alive });
        Ok((self.accepted, cut))
    }

    fn cut(&mut self, is_doomed: impl Fn(&Stage) -> bool) {
        for (_, connection) in self.connections.extract_if(|_, connection| is_doomed(&connection.stage)) {
            let _ = connection.socket.shutdown(Shutdown::Both);
        }
    }

    /// The records of the running commands, unless the connection has been cut or decided.
    fn decide(&mut self, id: u64, stage: Stage) -> Option<Vec<Arc<Record>>> {
        self.connections.get_mut(&id).filter(|connection| connection.stage == Stage::Undecided)?.stage = stage;
        Some(self.records.values().cloned().collect())
    }
}

impl Client {
    pub fn may_ask_for(&self, destination: &Destination) -> bool {
        lock(&self.ledger.0).allowed.allows(destination)
    }

    /// After `Ok`, the disk says of every running command that a connection left.
    pub async fn let_through(&self, destination: &Destination) -> Result<(), Denied> {
        let records = {
            let mut state = lock(&self.ledger.0);
            if !state.allowed.allows(destination) {
                return Err(Denied::NoLongerListed);
            }
            let records = state.decide(self.id, Stage::Open(destination.clone())).ok_or(Denied::NotRecorded)?;
            records.iter().for_each(|record| note_leaving(record, destination));
            records
        };
        save(records).await.then_some(()).ok_or(Denied::NotRecorded)
    }

    /// For a preview's connection. After `true`, the disk says of every running command that it may have been heard.
    pub async fn let_in(&self) -> bool {
        let records = {
            let mut state = lock(&self.ledger.0);
            let Some(records) = state.decide(self.id, Stage::Preview) else { return false };
            records.iter().for_each(|record| record.note(Fact::Doubt));
            records
        };
        save(records).await
    }

    /// Nothing leaves on this connection. `asked` is the host that it wanted, if it named one.
    pub async fn turn_away(&self, asked: Option<HostContact>) {
        let records = {
            let mut state = lock(&self.ledger.0);
            let records = state.decide(self.id, Stage::TurnedAway).unwrap_or_default();
            if let Some(host) = asked {
                records.iter().for_each(|record| record.note(Fact::Host(host.clone())));
            }
            records
        };
        save(records).await;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        lock(&self.ledger.0).connections.remove(&self.id);
    }
}

fn note_leaving(record: &Record, destination: &Destination) {
    record.note(Fact::Left);
    record.note(Fact::Host(HostContact { host: destination.to_string(), allowed: true }));
}

async fn save(records: Vec<Arc<Record>>) -> bool {
    let mut all_saved = true;
    for record in records {
        all_saved &= record.save().await;
    }
    all_saved
}

/// Asks the kernel, which knows before any task of ours does. `None` if it does not say.
fn has_event(socket: &impl AsFd, event: PollFlags) -> Option<bool> {
    poll(&mut [PollFd::new(socket, event)], Some(&Timespec::default())).ok().map(|ready| ready > 0)
}
