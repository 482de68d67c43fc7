//! Forgetting: erasure and retention.

use std::time::Duration;

use candor_protocol::{EventId, Timestamp};

use crate::{SessionKey, Store, db::args, error::Result, journal, signals};

/// A request between nodes that is this old has lost its sender.
const STALE_REQUEST: Duration = Duration::from_secs(3600);

/// How many interrupted erasures one [`Store::prune`] finishes.
const ERASURES_PER_PRUNE: u64 = 1000;

impl Store {
    /// Removes a session and all that belongs to it but its ledger rows. On SQLite its rows are overwritten with zeros
    /// and the log is emptied; see [`Store::vacuum`] for what that can miss.
    ///
    /// The session vanishes in one commit, and its records go afterwards, a page to a transaction. If that is cut
    /// short, another call or [`Store::prune`] finishes it.
    pub async fn erase(&self, session: SessionKey) -> Result<()> {
        let key = args![session];
        let mut tx = self.db.begin().await?;
        // The head goes first: this waits for an append in flight, and fences later ones.
        if tx.optional::<()>("DELETE FROM heads WHERE session = $1 RETURNING session", &key).await?.is_some() {
            tx.execute("DELETE FROM sessions WHERE session = $1", &key).await?;
            tx.execute("DELETE FROM failures WHERE session = $1", &key).await?;
            // The rows stay, as their senders await answers: one of them may have asked for this erasure.
            tx.execute("UPDATE requests SET body = '' WHERE session = $1 AND taken", &key).await?;
            tx.execute("INSERT INTO erasures (session) VALUES ($1)", &key).await?;
            tx.count("sessions", -1).await?;
            signals::erased(&mut tx, session).await?;
        }
        tx.commit().await?;
        self.finish_erasure(session).await
    }

    async fn finish_erasure(&self, session: SessionKey) -> Result<()> {
        let sql = format!("DELETE FROM records WHERE {} RETURNING place", journal::first_page());
        let (mut after, end) = (session.place(0), session.place(EventId::MAX));
        while let Some(last) = self.db.write::<i64>(&sql, &args![after, end]).await?.into_iter().max() {
            after = last;
        }
        self.db.scrub().await?;
        // An empty page can also mean that another node deleted it first, and that node may die before the end.
        let sql = "DELETE FROM erasures
                   WHERE session = $1 AND NOT EXISTS (SELECT 1 FROM records WHERE place > $2 AND place <= $3)";
        self.db.write::<()>(sql, &args![session, after, end]).await.map(drop)
    }

    /// Rebuilds the SQLite file from its living rows, and gives the freed space back. On PostgreSQL it does nothing.
    ///
    /// When SQLite moves rows between pages it can leave scraps of them in a page's unused space, where deleting the
    /// rows does not reach. Only this is sure to remove them. It blocks all writes for as long as copying the file
    /// takes, and needs room for two more copies.
    pub async fn vacuum(&self) -> Result<()> {
        self.db.vacuum().await
    }

    /// Housekeeping, to be called now and then. It deletes ledger rows from before `usage_before`, stale requests and
    /// expired tokens, and finishes erasures that were cut short.
    pub async fn prune(&self, usage_before: Option<Timestamp>) -> Result<()> {
        let now = Timestamp::now();
        let stale = now.0.saturating_sub(STALE_REQUEST.as_millis() as u64);
        let mut tx = self.db.begin().await?;
        tx.execute("DELETE FROM requests WHERE sent_at < $1", &args![stale]).await?;
        tx.execute("DELETE FROM session_tokens WHERE expires_at <= $1", &args![now]).await?;
        tx.commit().await?;

        for session in self.db.all("SELECT session FROM erasures LIMIT $1", &args![ERASURES_PER_PRUNE]).await? {
            self.finish_erasure(session).await?;
        }
        match usage_before {
            Some(before) => self.prune_ledger(before).await,
            None => Ok(()),
        }
    }
}
