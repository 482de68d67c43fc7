//! Waking other nodes, through PostgreSQL's `NOTIFY`. A signal carries numbers only, and is sent with its commit.

use std::time::Duration;

use futures_util::Stream;
use sqlx::{
    Executor,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::time::{sleep, timeout};

use crate::{
    NodeId, SessionKey, Store,
    db::{Transaction, args, bounded},
    error::Result,
};

const CHANNEL: &str = "candor";

/// A key takes at most 11 bytes, and a payload must stay under 8,000.
const KEYS_PER_PAYLOAD: usize = 700;

/// After this much silence, the listener asks whether the database is still there.
const QUIET: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);

/// A hint to look at the database. Every node gets every signal, its own too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// An append to this session was committed.
    Appended { by: NodeId, session: SessionKey },
    /// This session is gone.
    Erased(SessionKey),
    /// A request waits for this node.
    Request(NodeId),
    /// The request with this id has its answer.
    Answer(i64),
    /// Listening has just begun, or begun again, so signals may have been lost: look at everything.
    Missed,
}

impl Store {
    /// Signals from all nodes, on a connection of their own that is made again whenever it is lost. The stream never
    /// ends. On SQLite, where there is no other node, it never yields.
    pub fn signals(&self) -> impl Stream<Item = Signal> + Send + 'static + use<> {
        let options = self.db.postgres().cloned();
        async_stream::stream! {
            let options = match options {
                Some(options) => options,
                None => std::future::pending().await,
            };
            loop {
                if let Ok(mut listener) = bounded(listen(options.clone())).await {
                    yield Signal::Missed;
                    while let Some(signals) = receive(&mut listener).await {
                        for signal in signals {
                            yield signal;
                        }
                    }
                }
                sleep(RECONNECT_DELAY).await;
            }
        }
    }
}

async fn listen(options: PgConnectOptions) -> sqlx::Result<PgListener> {
    // sqlx listens only through a pool. Its own attempts to connect back off for seconds, so they are cut short.
    let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None).acquire_timeout(QUIET);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(listener)
}

/// `None` once the connection is lost.
async fn receive(listener: &mut PgListener) -> Option<Vec<Signal>> {
    match timeout(QUIET, listener.try_recv()).await {
        Ok(received) => Some(parse(received.ok()??.payload()).unwrap_or_else(|| vec![Signal::Missed])),
        Err(_) => bounded(listener.execute("SELECT 1")).await.ok().map(|_| Vec::new()),
    }
}

fn parse(payload: &str) -> Option<Vec<Signal>> {
    let mut words = payload.split(' ');
    let kind = words.next()?;
    let numbers: Vec<i64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    Some(match (kind, numbers.as_slice()) {
        ("appended", &[by, ref keys @ ..]) => {
            keys.iter().map(|&key| Signal::Appended { by: NodeId(by), session: SessionKey(key) }).collect()
        }
        ("erased", &[key]) => vec![Signal::Erased(SessionKey(key))],
        ("request", &[node]) => vec![Signal::Request(NodeId(node))],
        ("answer", &[id]) => vec![Signal::Answer(id)],
        _ => return None,
    })
}

pub(crate) async fn appended(
    tx: &mut Transaction,
    by: NodeId,
    sessions: impl Iterator<Item = &SessionKey>,
) -> Result<()> {
    if tx.is_shared() {
        let keys: Vec<String> = sessions.map(SessionKey::to_string).collect();
        for keys in keys.chunks(KEYS_PER_PAYLOAD) {
            notify(tx, format!("appended {by} {}", keys.join(" "))).await?;
        }
    }
    Ok(())
}

pub(crate) async fn erased(tx: &mut Transaction, session: SessionKey) -> Result<()> {
    notify(tx, format!("erased {session}")).await
}

pub(crate) async fn requested(tx: &mut Transaction, node: NodeId) -> Result<()> {
    notify(tx, format!("request {node}")).await
}

pub(crate) async fn answered(tx: &mut Transaction, id: i64) -> Result<()> {
    notify(tx, format!("answer {id}")).await
}

async fn notify(tx: &mut Transaction, payload: String) -> Result<()> {
    if tx.is_shared() { tx.execute("SELECT pg_notify($1, $2)", &args![CHANNEL, payload]).await } else { Ok(()) }
}
