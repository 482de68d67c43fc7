//! Group commit: one thread writes many sessions' new records in one transaction, and only then publishes them.
//!
//! What would hold the others up is committed alone, in its tenant's share of the writers: a large append, one whose
//! row is locked, and one that the store refuses. An append is never split. It is idempotent, so it may be sent
//! again even if the last try's answer was lost.

use std::{
    collections::{HashMap, hash_map},
    io,
    sync::{Arc, Mutex},
    thread,
};

use candor_protocol::TurnId;
use candor_session::{
    ending::{Cause, Interruption},
    record::{AttemptOutcome, Entry, Record},
};
use candor_store::{Append, Appended, Charge, SessionKey, StoreError};
use tokio::{
    runtime,
    sync::Notify,
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{
    Journal, JournalWriter, Journals, announcements, observe,
    schedule::{MAX_SESSIONS_PER_COMMIT, Schedule},
    writer::CommitUrgency,
};
use crate::{lock, outage::persist};

/// A commit takes no more sessions once it has this many bytes.
const MAX_BYTES_PER_COMMIT: usize = 1 << 20;

#[derive(Default)]
pub struct Committer {
    schedule: Mutex<Schedule<Arc<Journal>>>,
    /// The sessions with an append on its way to the store, each with the journals whose next append must wait for it.
    in_flight: Mutex<HashMap<SessionKey, Vec<Arc<Journal>>>>,
    wake: Notify,
}

/// One session's part of a commit.
struct Part {
    journal: Arc<Journal>,
    entries: Vec<Entry>,
    running: Option<TurnId>,
}

impl Committer {
    pub fn enlist(&self, journal: &Arc<Journal>, urgency: CommitUrgency) {
        let is_covered = match urgency {
            CommitUrgency::Nothing => return,
            CommitUrgency::Now => lock(&self.schedule).hurry(journal.tenant.clone(), journal.clone()),
            CommitUrgency::Soon => lock(&self.schedule).linger(journal.tenant.clone(), journal.clone(), Instant::now()),
        };
        if !is_covered {
            self.wake.notify_one();
        }
    }

    /// Waits until some session's time has come.
    async fn until_ready(&self) {
        while !lock(&self.schedule).advance(Instant::now()) {
            let due = lock(&self.schedule).due();
            match due {
                Some(due) => _ = timeout_at(due, self.wake.notified()).await,
                None => self.wake.notified().await,
            }
        }
    }

    /// The next ready session's records. Its later ones wait until [`Self::finish`] is called.
    fn take(&self) -> Option<(Part, Append)> {
        loop {
            let journal = lock(&self.schedule).take()?;
            let mut in_flight = lock(&self.in_flight);
            match in_flight.entry(journal.key) {
                // It was listed twice. To hurry it after this commit would cost its next text the merging.
                hash_map::Entry::Occupied(_) if !journal.read(JournalWriter::has_pending) => {}
                hash_map::Entry::Occupied(mut waiting) => waiting.get_mut().push(journal),
                hash_map::Entry::Vacant(free) => {
                    if let Some(prepared) = prepare(journal) {
                        free.insert(Vec::new());
                        return Some(prepared);
                    }
                }
            }
        }
    }

    fn finish(&self, session: SessionKey) {
        let waiting = lock(&self.in_flight).remove(&session);
        waiting.iter().flatten().for_each(|journal| self.enlist(journal, CommitUrgency::Now));
    }

    /// It has a thread of its own. As a task, each of a commit's statements would queue behind every busy stream.
    pub fn start(journals: Arc<Journals>) -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let run = journals.core_tasks.watch("committer", Self::run(journals.clone()));
        thread::Builder::new().name("committer".to_owned()).spawn(move || runtime.block_on(run))?;
        Ok(())
    }

    async fn run(journals: Arc<Journals>) {
        let mut alone = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                Some(ended) = alone.join_next() => {
                    if let Err(Ok(panic)) = ended.map_err(tokio::task::JoinError::try_into_panic) {
                        std::panic::resume_unwind(panic);
                    }
                    continue;
                }
                () = journals.committer.until_ready() => {}
            }
            let deadline = Instant::now() + journals.storage_patience;
            let mut set_aside = |part, append| _ = alone.spawn(commit_alone(journals.clone(), part, append, deadline));
            let (mut group, mut bytes) = (Vec::new(), 0);
            while group.len() < MAX_SESSIONS_PER_COMMIT
                && bytes < MAX_BYTES_PER_COMMIT
                && let Some((part, append)) = journals.committer.take()
            {
                bytes += append.bytes();
                if append.is_large() { set_aside(part, append) } else { group.push((part, append)) }
            }
            lock(&journals.committer.schedule).begin_commit(group.len(), Instant::now());
            commit_group(&journals, group, deadline, set_aside).await;
        }
    }
}

fn prepare(journal: Arc<Journal>) -> Option<(Part, Append)> {
    let (pending, head, status, busy, running) = journal.write(|writer| {
        let pending = writer.take_pending()?;
        let busy = writer.needs_node(&pending);
        Some((pending, writer.head, writer.status(), busy, writer.turns.running_id()))
    })?;

    let (format, entries) = (pending.format(), pending.entries);
    let records = entries.iter().map(Entry::encode).collect::<Result<_, _>>();
    let options = pending.options.map(|options| serde_json::to_string(&options)).transpose();
    let (Ok(records), Ok(options)) = (records, options) else {
        journal.abandon(Cause::Internal);
        return None;
    };
    let append = Append {
        session: journal.key,
        after: head - entries.len() as u64,
        records,
        hold: busy || (journal.has_processes)(),
        status,
        at: entries.last().map_or_else(candor_protocol::Timestamp::now, |entry| entry.at),
        options,
        format,
        failures: entries
            .iter()
            .filter_map(|entry| Some((observe::failure(entry)?.trace_id.clone(), entry.id)))
            .collect(),
        charges: entries.iter().filter_map(|entry| charge(&journal, entry)).collect(),
        announcements: announcements(&journal.journals.receivers, &journal.tenant, &journal.session_id, &entries),
    };
    Some((Part { journal, entries, running }, append))
}

fn charge(journal: &Journal, entry: &Entry) -> Option<Charge> {
    let Record::Attempted(attempt) = &entry.record else { return None };
    let (purpose, succeeded) = match attempt.outcome {
        AttemptOutcome::Replied { .. } => ("step", true),
        AttemptOutcome::Faulted => ("step", false),
        AttemptOutcome::Summary { succeeded } => ("summary", succeeded),
    };
    Some(Charge {
        tenant: journal.tenant.clone(),
        session_id: journal.session_id.to_string(),
        turn_id: entry.by.turn.unwrap_or_default(),
        agent_id: entry.by.agent,
        model: attempt.gauge.model.clone(),
        purpose,
        succeeded,
        usage: attempt.usage,
        unreported_tokens: attempt.unreported.unwrap_or_default().total(),
        at: entry.at,
    })
}

/// Commits the group in one transaction, and hands to `set_aside` each append that must be tried alone.
async fn commit_group(
    journals: &Journals,
    mut group: Vec<(Part, Append)>,
    deadline: Instant,
    mut set_aside: impl FnMut(Part, Append),
) {
    if group.is_empty() {
        return tokio::task::yield_now().await;
    }
    group.sort_unstable_by_key(|(_, append)| append.session);
    let (parts, appends): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    let (appends, node, began) = (Arc::<[Append]>::from(appends), journals.node.id(), Instant::now());
    // SQLite has one lock for all. On PostgreSQL a lock, like a refusal, may be one session's trouble.
    let is_outage = |error: &StoreError| error.is_transient() && !(error.is_busy() && journals.store.is_shared());
    let sent = persist(|| journals.store.append_each(node, appends.clone()), is_outage, deadline).await;
    if sent.is_ok() {
        metrics::histogram!("candor_commit_seconds").record(began.elapsed());
    }
    for (place, (part, append)) in parts.into_iter().zip(appends.iter()).enumerate() {
        match sent.as_ref().map(|outcomes| outcomes.get(place)) {
            Ok(Some(Ok(outcome))) => conclude(journals, part, append, Ok(*outcome)),
            Err(error) if is_outage(error) => conclude(journals, part, append, Err(error)),
            _ => set_aside(part, append.clone()),
        }
    }
}

async fn commit_alone(journals: Arc<Journals>, part: Part, append: Append, deadline: Instant) {
    let (scope, node) = (journals.store.tenant(part.journal.tenant.clone()), journals.node.id());
    let outcome = persist(|| scope.append(node, &append), StoreError::is_transient, deadline).await;
    conclude(&journals, part, &append, outcome.as_ref().copied());
}

fn conclude(journals: &Journals, part: Part, append: &Append, outcome: Result<Appended, &StoreError>) {
    let Part { journal, entries, running } = part;
    match outcome {
        Ok(Appended::Committed) => {
            let head = append.after + entries.len() as u64;
            observe::committed(&journal, &entries);
            journals.feeds.publish(journal.key, &journal.session_id, entries);
            journal.mark_committed(head, append.hold, running);
        }
        Ok(Appended::Fenced) => journal.abandon(Cause::Interrupted(Interruption::LeaseLost)),
        Err(error) => {
            tracing::error!(session_id = %journal.session_id, %error, "the journal cannot be written");
            metrics::counter!("candor_commit_failures_total").increment(1);
            journal.abandon(Cause::StorageUnavailable);
        }
    }
    journals.committer.finish(journal.key);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use candor_session::record::Author;
    use candor_store::{Created, NewSession, Store, TenantId};

    use super::*;
    use crate::node::Node;

    /// Its committer has no thread.
    async fn journal_in(folder: &std::path::Path) -> Arc<Journal> {
        let store = Store::open(folder, None).await.unwrap();
        let new = NewSession { id: "s".into(), format: 1, options: "{}".into(), ..NewSession::default() };
        let Ok(Created::New(row)) = store.tenant(TenantId::local()).create_session(new).await else { panic!() };
        let journals = Journals {
            node: Node::join(&store, Duration::from_secs(60)).await.unwrap().into(),
            store,
            committer: Committer::default(),
            feeds: Default::default(),
            core_tasks: Default::default(),
            abandoned: tokio::sync::mpsc::unbounded_channel().0,
            storage_patience: Duration::ZERO,
            receivers: Default::default(),
        };
        Journal::new(&Arc::new(journals), &row, Default::default(), || false)
    }

    #[tokio::test]
    async fn a_session_in_flight_is_hurried_afterwards_only_if_it_has_more_to_write() {
        let folder = tempfile::tempdir().unwrap();
        let journal = journal_in(folder.path()).await;
        let committer = &journal.journals.committer;
        let say = |text: &str| journal.write(|writer| writer.append(Author::SESSION, Record::Text(text.into())));
        let take_once_lingered = || {
            lock(&committer.schedule).advance(Instant::now() + Duration::from_secs(1));
            std::iter::from_fn(|| committer.take()).count()
        };

        say("This lingers, and is then hurried too.");
        journal.write(JournalWriter::hurry);
        assert_eq!(take_once_lingered(), 1);
        committer.finish(journal.key);
        say("So this must linger.");
        assert!(committer.take().is_none());

        assert_eq!(take_once_lingered(), 1);
        say("This one's time comes while the last is in flight.");
        assert_eq!(take_once_lingered(), 0);
        committer.finish(journal.key);
        assert!(committer.take().is_some());
    }
}
