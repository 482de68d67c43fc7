//! Forks. The files are copied first and the journal after them, in batches; the fork appears only once it is whole.

use candor_protocol::{CheckpointId, EventId, SessionOptions, Timestamp};
use candor_session::record::{Author, Entry, Idempotency, Record};
use candor_snapshots::LeftOut;
use uuid::Uuid;

use super::{SessionHandle, admission::key_reused, repeats::lock_key};
use crate::{Refusal, journal, live::Images};

impl SessionHandle {
    /// A new session with this one's history, and a managed workspace with a copy of its files. Also gives what that copy
    /// lacks. A repeat with the same key gets the first result.
    pub async fn fork_once(
        &self,
        checkpoint: Option<CheckpointId>,
        idempotency: Option<Idempotency>,
    ) -> Result<(SessionHandle, Vec<LeftOut>), Refusal> {
        let original = self.clone();
        let fork = async move {
            let Some(sent) = idempotency else { return original.copy(checkpoint, None).await };
            let sent = Idempotency { key: format!("fork {} {}", original.row.key, sent.key), ..sent };
            let _key = lock_key(&sent.key).await?;
            // First, since the original may be too busy to be forked by now.
            let scope = original.manager.store().tenant(original.row.tenant.clone());
            match scope.session_made_with(&sent.key).await.map_err(Refusal::storage)? {
                Some((row, digest)) if digest == sent.digest => SessionHandle { row, ..original }.with_left_out().await,
                Some(_) => Err(key_reused()),
                None => Box::pin(original.copy(checkpoint, Some(sent))).await,
            }
        };
        self.manager.detached(fork).await
    }

    /// This fork, with what the request that made it was told that it lacks.
    async fn with_left_out(self) -> Result<(SessionHandle, Vec<LeftOut>), Refusal> {
        let at = self.open().await?.journal.read(|state| state.requests.forked_at).ok_or_else(Refusal::internal)?;
        match journal::entry(&self.store(), self.row.key, at).await?.record {
            Record::Forked { left_out, .. } => Ok((self, left_out)),
            _ => Err(Refusal::internal()),
        }
    }

    async fn copy(
        self,
        checkpoint: Option<CheckpointId>,
        idempotency: Option<Idempotency>,
    ) -> Result<(SessionHandle, Vec<LeftOut>), Refusal> {
        let room = || self.manager.pools.forks.acquire(self.row.tenant.as_str());
        // Opening a long session is part of the work. No fork keeps its place while it waits for the session's lock.
        let place = room().await?;
        let source = self.refreshed().await?.open().await?;
        let (exclusive, _place) = match source.exclusive.try_lock() {
            Ok(exclusive) => (exclusive, place),
            Err(_) => {
                drop(place);
                (source.exclusive.lock().await, room().await?)
            }
        };
        let Self { manager, tenant, .. } = self;
        let point = source.journal.commit(|journal| match checkpoint {
            Some(id) => {
                journal.check_open()?;
                let found = journal.checkpoints.get(&id).ok_or_else(|| Refusal::not_found("checkpoint"))?;
                Ok((id.0, found.files.clone(), true))
            }
            None => journal.check_idle().map(|()| (journal.head, None, journal.is_busy())),
        });
        let (through, mut files, may_have_tasks) = point.await??;

        let mut options = SessionOptions {
            repo_path: None,
            ..source.journal.read(|journal| SessionOptions::clone(journal.options()))
        };
        // A fork is where its original is, if the tenant may still use that runner.
        if options.runner.is_some() {
            manager.choose_runner(&tenant, &mut options)?;
        }
        let mut new = manager.new_session(Uuid::new_v4(), &tenant, &options);
        let mut for_repeats = Vec::new();
        if let Some(sent) = idempotency {
            let snapshot = match files {
                Some(files) => files,
                None => source.workspace.checkpoint().await?,
            };
            for_repeats = source.workspace.left_out_of(snapshot.clone()).await?;
            (files, new.idempotency) = (Some(snapshot), Some((sent.key, sent.digest)));
        }
        (new.copy, new.records) = (Some((source.key, through)), vec![forked_record(&source.id, through, for_repeats)?]);
        // Owned from the start, so that opening it closes the tasks that were running in the original.
        new.owner = may_have_tasks.then(|| manager.services.node.id());

        let (id, mut left_out) = (new.id.clone(), Vec::new());
        let copy_files = async {
            let files = match files {
                Some(files) => files,
                None => source.workspace.checkpoint().await?,
            };
            let (workspace, place) =
                manager.services.create_workspace(options.runner.as_deref(), &id, tenant.id()).await?;
            source.images.blobs.copy_to(&Images::new(&manager.services, &id, tenant.id()).blobs).await?;
            left_out = source.workspace.fork(files, &workspace).await?;
            if options.git.is_some() {
                source.workspace.copy_repository(&workspace).await?.map_err(|error| {
                    Refusal::conflict("snapshot_failed", format!("The repository's .git cannot be copied. {error}"))
                })?;
            }
            // Stored records never change, so the original can go on while they are copied.
            drop(exclusive);
            Ok(place)
        };
        let mut row = manager.make_session(&tenant, new, copy_files).await?;
        if row.id != id {
            // The same request was quicker on another node.
            return SessionHandle { row, manager, tenant }.with_left_out().await;
        }
        // The fork exists, so from here on no failure may say that it does not.
        if may_have_tasks {
            if manager.open(&row).await.is_err() {
                manager.queue_recovery(row.key, row.tenant.clone());
            }
            row = manager.reread(&row).await.unwrap_or(row);
        }
        Ok((SessionHandle { row, manager, tenant }, left_out))
    }
}

/// The fork's first record of its own, as it is stored.
fn forked_record(from: &str, after: EventId, left_out: Vec<LeftOut>) -> Result<String, Refusal> {
    let record = Record::Forked { from: from.to_owned(), left_out };
    Entry { id: after + 1, at: Timestamp::now(), by: Author::SESSION, record }.encode().map_err(|error| {
        tracing::error!(%error, "a fork's record cannot be encoded");
        Refusal::internal()
    })
}
