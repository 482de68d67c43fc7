//! `candor runner`: serves this machine's workspaces to nodes. It knows no database, provider or journal.

mod http;
mod peers;
mod ports;
mod session;
mod streams;
mod tasks;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{net::TcpListener, time::sleep};
use tokio_rustls::TlsAcceptor;

use self::session::Session;
use crate::{Host, Location, lock};

const TICK: Duration = Duration::from_millis(250);
/// How many sessions with no process one tenant keeps in memory, each perhaps with a sandbox.
const MAX_IDLE_SESSIONS: usize = 256;

/// What a [`Runner`] is made from.
pub struct RunnerSettings {
    /// Its `data_dir` must have no symlink in it.
    pub host: Arc<Host>,
    pub token: String,
    /// How long commands run on when no node follows them.
    pub orphan_time: Duration,
}

/// The sessions that nodes have asked about lately.
pub struct Runner {
    settings: RunnerSettings,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

impl Runner {
    pub fn new(settings: RunnerSettings) -> Arc<Self> {
        Arc::new(Self { settings, sessions: Mutex::default() })
    }

    /// Serves for ever. Commands end with the process, since their supervisors see it go.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        tokio::join!(http::accept(self.clone(), listener, tls), self.keep_tidying());
    }

    /// Touches no file.
    fn session(&self, id: &str, tenant: &str) -> Arc<Session> {
        let RunnerSettings { host, orphan_time, .. } = &self.settings;
        let open = || {
            let location =
                Location { session_id: id.into(), tenant: tenant.into(), root: host.managed_root(id), alias: None };
            Arc::new(Session::new(host.open(location), *orphan_time))
        };
        let mut sessions = lock(&self.sessions);
        // A chat's id comes from its name, so a new session may have that of an erased one.
        if sessions.get(id).is_some_and(|session| session.is_erased()) {
            sessions.remove(id);
        }
        sessions.entry(id.to_owned()).or_insert_with(open).clone()
    }

    async fn keep_tidying(&self) {
        let idle_time = Duration::from_secs(self.settings.host.settings.commands.idle_seconds);
        loop {
            sleep(TICK).await;
            let mut sessions = lock(&self.sessions);
            sessions.values().for_each(Session::end_orphans);
            // Dropping a session ends its supervisor, with its daemons. Nothing else holds one that is not being asked about.
            let is_unused = |session: &Arc<Session>| Arc::strong_count(session) == 1 && !session.has_tasks();
            sessions.retain(|_, it| !it.is_erased() && (!is_unused(it) || it.unused_for() < idle_time));
            if sessions.len() <= MAX_IDLE_SESSIONS {
                continue;
            }
            let idle = sessions.iter().filter(|(_, session)| is_unused(session) && !session.local.has_processes());
            let mut idle: Vec<_> =
                idle.map(|(id, it)| (it.local.location.clone(), it.unused_for(), id.clone())).collect();
            idle.sort_unstable_by(|a, b| (&a.0.tenant, a.1).cmp(&(&b.0.tenant, b.1)));
            for own in idle.chunk_by(|a, b| a.0.tenant == b.0.tenant) {
                own.iter().skip(MAX_IDLE_SESSIONS).for_each(|(.., id)| drop(sessions.remove(id)));
            }
        }
    }
}
