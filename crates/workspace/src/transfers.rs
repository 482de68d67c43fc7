//! The operations that move more than fits in memory: tars, whole patches and forks.

use std::{
    io::{self, Read, Write},
    time::{Duration, Instant},
};

use candor_snapshots::{
    Comparison, LeftOut, Patch, SnapshotId,
    archive::{ArchiveError, Imported, Staged},
};

use crate::{
    Changes, DiffRequest, RunnerError, Workspace, WorkspaceError, local,
    wire::{Order, Standing},
    workspace::Place,
};

/// Beyond this node's `snapshots.max_store_bytes`, for the tar's headers and what a store keeps beside its packs.
const FORK_SLACK_BYTES: u64 = 64 << 20;
const FORK_GRACE: Duration = Duration::from_secs(30);
const FORK_BYTES_PER_SECOND: u64 = 4 << 20;

type WriteTar = dyn FnOnce(&mut dyn Write) -> Result<(), ArchiveError> + Send;

/// A workspace's tar, made as it is written.
pub struct Export(Box<WriteTar>);

impl Export {
    /// Blocks for as long as `out` does.
    pub fn write_to(self, mut out: impl Write) -> Result<(), ArchiveError> {
        self.0(&mut out)
    }
}

/// The right to replace a workspace's files. A turn that begins afterwards waits for that, or else voids the claim.
pub struct Claim(Claimed);

enum Claimed {
    Here(local::Claim),
    /// How the session stood on its runner.
    Runner(Standing),
}

impl Workspace {
    /// What changed, with the whole patch as a stream. It stores nothing.
    pub async fn diff(&self, request: DiffRequest) -> Result<Comparison, WorkspaceError> {
        match &self.0 {
            Place::Here(local) => local.diff(request).await,
            Place::Runner(remote) => {
                let (Changes { files, left_out, .. }, patch) = remote.download(Order::Diff(request)).await?;
                Ok(Comparison { files, left_out, patch: Patch::from_reader(patch) })
            }
        }
    }

    /// The whole workspace as a tar.
    pub async fn export(&self) -> Result<Export, WorkspaceError> {
        Ok(Export(match &self.0 {
            Place::Here(local) => local.check().await.map(|()| Box::new(local.exporter()))?,
            Place::Runner(remote) => {
                let (begun, mut tar) = remote.download::<Result<(), ArchiveError>>(Order::Export).await?;
                Box::new(move |out| begun.and_then(|()| io::copy(&mut tar, out).map(drop).map_err(ArchiveError::Io)))
            }
        }))
    }

    pub async fn claim(&self) -> Result<Claim, WorkspaceError> {
        Ok(Claim(match &self.0 {
            Place::Here(local) => Claimed::Here(local.claim().await?),
            Place::Runner(remote) => Claimed::Runner(remote.look().await?),
        }))
    }

    /// Unpacks a tar over the workspace.
    pub async fn import(&self, claim: Claim, tar: Staged) -> Result<Result<Imported, ArchiveError>, WorkspaceError> {
        match (&self.0, claim.0) {
            (Place::Here(local), Claimed::Here(claim)) => local.import(claim, tar).await,
            (Place::Runner(remote), Claimed::Runner(claimed)) => {
                remote.upload(Order::Import { claimed }, move |out| tar.repack(out)).await
            }
            _ => Err(RunnerError::NotLocal.into()),
        }
    }

    /// Fills the empty workspace `into` with `files`, and gives it all of these snapshots. Returns what the copy lacks.
    pub async fn fork(&self, files: SnapshotId, into: &Self) -> Result<Vec<LeftOut>, WorkspaceError> {
        match (&self.0, &into.0) {
            (Place::Here(source), Place::Here(into)) => source.fork(files, into).await,
            // By way of this node, since the two may be on runners that cannot reach each other.
            (Place::Runner(source), Place::Runner(into)) => {
                let ((), snapshots) = source.download(Order::PackSnapshots).await?;
                let limit = source.host.settings.snapshots.max_store_bytes.saturating_add(FORK_SLACK_BYTES);
                into.upload(Order::Fork { files }, move |out| copy_bounded(snapshots, out, limit)).await
            }
            _ => Err(RunnerError::NotLocal.into()),
        }
    }

    /// Copies the `.git`, which no snapshot holds, into a [fork](Self::fork).
    pub async fn copy_repository(&self, into: &Self) -> Result<Result<Imported, ArchiveError>, WorkspaceError> {
        match (&self.0, &into.0) {
            (Place::Here(source), Place::Here(into)) => {
                let staged = match source.pack_repository().await? {
                    Ok(packed) => source.host.stage(packed).await,
                    Err(error) => Err(error),
                };
                match staged {
                    Ok(tar) => into.import(into.claim().await?, tar).await,
                    Err(error) => Ok(Err(error)),
                }
            }
            (Place::Runner(source), Place::Runner(into)) => {
                let (packed, tar) = source.download::<Result<(), ArchiveError>>(Order::PackRepository).await?;
                if let Err(error) = packed {
                    return Ok(Err(error));
                }
                let (claimed, limit) = (into.look().await?, source.host.settings.snapshots.max_archive_bytes);
                into.upload(Order::Import { claimed }, move |out| copy_bounded(tar, out, limit)).await
            }
            _ => Err(RunnerError::NotLocal.into()),
        }
    }
}

/// What a runner sends for a fork takes this node's disk and a thread, so it is bounded in size and in slowness.
fn copy_bounded(mut from: impl Read, to: &mut dyn Write, limit: u64) -> io::Result<()> {
    let (began, mut buffer, mut copied) = (Instant::now(), vec![0; 64 << 10], 0);
    while let length @ 1.. = from.read(&mut buffer)? {
        copied += length as u64;
        if copied > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if began.elapsed() > FORK_GRACE + Duration::from_secs(copied / FORK_BYTES_PER_SECOND) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        to.write_all(&buffer[..length])?;
    }
    Ok(())
}
