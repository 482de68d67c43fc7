//! `candor backup`. It takes no lock, so the server never waits for it.
//!
//! The files are copied, then the database at one moment, and then whatever changed in the files meanwhile. A file is on
//! disk before a record names it, so the copy has all that its journals need. So is an image in the bucket, which is
//! downloaded after the database was copied.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use candor_blobs::{Bucket, SessionBlobs};
use candor_protocol::Timestamp;
use candor_store::{NODE_MARKS, SESSION_FOLDERS, SQLITE_FILE, SessionMark, Unmigrated};
use clap::Args;
use tokio::task::block_in_place;

use super::{
    create_private_dir, is_missing_or_empty,
    manifest::Manifest,
    mirror::{Mirror, remove},
    sync_disk,
};
use crate::{ConfigFile, terminal::print};

const SESSIONS_PER_PAGE: usize = 1000;

/// How often a folder that keeps changing is walked after the database was copied.
const MAX_PASSES: usize = 3;

/// In the backup, while it is made. It holds the bucket's images until their sessions are known to be wanted.
const DOWNLOADS: &str = "downloads";

#[derive(Args)]
pub struct Backup {
    #[command(flatten)]
    file: ConfigFile,
    /// Where the backup goes: a new or empty folder
    folder: PathBuf,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let config = self.file.load()?;
        let (data_dir, bucket) = (config.data_dir()?, config.bucket()?);
        let live = Unmigrated::open(&data_dir, config.database_url.as_deref()).await?;
        eprintln!("Using {}.", live.place());
        let unusable = |path: &Path| format!("cannot use {}", path.display());
        let data_dir = data_dir.canonicalize().with_context(|| unusable(&data_dir))?;
        let is_empty = is_missing_or_empty(&self.folder).with_context(|| unusable(&self.folder))?;
        ensure!(is_empty, "{} is not empty. Name a new folder", self.folder.display());

        let is_new = !self.folder.exists();
        let create = create_private_dir(&self.folder).and_then(|()| self.folder.canonicalize());
        let folder = create.with_context(|| unusable(&self.folder))?;
        let made = copy(&live, &data_dir, bucket.as_ref(), &folder).await;
        live.close().await;
        if made.is_err() {
            // What cannot be removed has no manifest, and so never passes for a backup.
            fs::read_dir(&folder).into_iter().flatten().flatten().for_each(|entry| drop(remove(&entry.path())));
            let _ = is_new.then(|| fs::remove_dir(&folder));
        }
        let manifest = made.context("no backup was made")?;
        manifest.warn();
        Ok(print(format_args!("Backed up to {}. Sessions: {}.", folder.display(), manifest.sessions))?)
    }
}

async fn copy(live: &Unmigrated, data_dir: &Path, bucket: Option<&Bucket>, backup: &Path) -> Result<Manifest> {
    ensure!(!backup.starts_with(data_dir), "the folder is inside data_dir. Name one outside it");
    for parent in SESSION_FOLDERS {
        create_private_dir(&backup.join(parent))?;
    }
    let (mut mirror, mut manifest) = (Mirror::default(), Manifest::new());
    let mut sync = |id: &str, passes| {
        let sync = |parent| mirror.sync(&data_dir.join(parent).join(id), &backup.join(parent).join(id), passes);
        block_in_place(|| SESSION_FOLDERS.into_iter().map(sync).collect::<std::io::Result<Vec<_>>>())
    };

    let mut unwanted = HashSet::new();
    each_session(live, async |session| {
        sync(&session.id, 1)?;
        unwanted.insert(session.id);
        Ok(())
    })
    .await?;

    manifest.made_at = Timestamp::now();
    let copy = live.copy_into(backup).await?;
    let downloads = backup.join(DOWNLOADS);
    if let Some(bucket) = bucket {
        let damaged = bucket.download_all(&downloads).await.with_context(|| format!("cannot read {bucket}"))?;
        damaged.iter().for_each(|key| manifest.left_out.add(Path::new(key), "it is damaged"));
    }
    let (mut managed, mut missing) = (0, 0);
    each_session(&copy, async |session| {
        let passes = sync(&session.id, MAX_PASSES)?;
        // Asked after the files were copied: a session is closed before its files are removed.
        let Some(now) = live.session(session.key).await? else {
            unwanted.insert(session.id);
            return Ok(copy.close_session(session.key).await?);
        };
        unwanted.remove(&session.id);
        if bucket.is_some() {
            let blobs = |root: &Path| SessionBlobs::new(&root.join("sessions").join(&session.id), None, &session.id);
            blobs(&downloads).copy_to(&blobs(backup)).await?;
        }
        manifest.sessions += 1;
        if session.is_active || now != session || passes.iter().any(|pass| pass.has_changed) {
            manifest.active_sessions.push(session.id.clone());
        }
        passes.into_iter().for_each(|pass| manifest.left_out.extend(pass.left_out));
        let workspace = backup.join("workspaces").join(&session.id);
        managed += u64::from(session.managed);
        if session.managed && !workspace.is_dir() {
            missing += 1;
            manifest.left_out.add(&workspace, "it is not in data_dir");
        }
        Ok(())
    })
    .await?;
    copy.close().await;
    remove(&downloads)?;
    ensure!(managed == 0 || missing < managed, "data_dir has no session's workspace. Give this command the server's");
    let was_served =
        SESSION_FOLDERS.into_iter().chain([SQLITE_FILE, NODE_MARKS]).any(|name| data_dir.join(name).exists());
    ensure!(manifest.sessions == 0 || was_served, "no server has used this data_dir. Give this command the server's");

    for id in unwanted {
        SESSION_FOLDERS.iter().try_for_each(|parent| remove(&backup.join(parent).join(&id)))?;
    }
    sync_disk(backup)?;
    manifest.write(backup)?;
    Ok(manifest)
}

async fn each_session(database: &Unmigrated, mut visit: impl AsyncFnMut(SessionMark) -> Result<()>) -> Result<()> {
    let mut after = None;
    loop {
        let page = database.sessions(after, SESSIONS_PER_PAGE).await?;
        let Some(last) = page.last() else { return Ok(()) };
        after = Some(last.key);
        for session in page {
            visit(session).await?;
        }
    }
}
