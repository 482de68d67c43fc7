//! `candor restore`.
//!
//! The backup is copied to a staging folder and its turns are ended there. The database is put in its place last, so
//! no server can ever start on a journal that still has open turns.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use candor_agent::{Restored, Settings, end_restored_turns};
use candor_store::{KEEP_STRAYS, SESSION_FOLDERS, SQLITE_FILE, Store};
use clap::{ArgGroup, Args};
use tokio::task::block_in_place;

use super::{
    create_private_dir, is_missing_or_empty,
    manifest::{LeftOut, Manifest},
    mirror::{Mirror, remove},
    sync_disk,
};
use crate::{ConfigFile, terminal::print};

/// In `data_dir`, so that its contents can be renamed into place.
const STAGING: &str = "restoring";

/// SQLite's log, which a closed file does not usually have.
const LOG_FILE: &str = "candor.db-wal";

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub struct Restore {
    #[command(flatten)]
    file: ConfigFile,
    /// A folder that `candor backup` made. It is not changed
    #[arg(group = "source")]
    folder: Option<PathBuf>,
    /// The database and data_dir were put back by other means, such as pg_restore: only end their open turns
    #[arg(long, group = "source")]
    in_place: bool,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let config = self.file.load()?;
        let providers = config.providers()?;
        let settings = config.settings(&providers, config.model(&providers).unwrap_or_default())?;
        let (data_dir, url) = (settings.data_dir.clone(), config.database_url.as_deref());
        let restored = match &self.folder {
            Some(backup) => restore(backup, settings, url).await.context("the backup was not restored")?,
            None => {
                let store = Store::open_existing(&data_dir, url).await?;
                eprintln!("Using {}.", store.place());
                let restored = settle_in_place(&store, &settings).await;
                store.close().await;
                restored.context("the restore is not complete. Run it again before any server starts")?
            }
        };
        let Restored { sessions, ended_turns, unreadable } = restored;
        unreadable.iter().for_each(|id| eprintln!("Warning: the journal of session {id} cannot be read."));
        let place = data_dir.display();
        Ok(print(format_args!(
            "Restored to {place}. Sessions: {sessions}. Turns ended as interrupted: {ended_turns}."
        ))?)
    }
}

/// The folders may be newer than the database, so those that it does not know are protected first.
async fn settle_in_place(store: &Store, settings: &Settings) -> Result<Restored> {
    if store.keep_any_strays().await? {
        eprintln!("Warning: data_dir has folders of no session. They stay until you delete {KEEP_STRAYS} there.");
    }
    settle(store, settings, &settings.data_dir).await
}

/// Ends the open turns, and records that managed workspaces are in `data_dir`.
async fn settle(store: &Store, settings: &Settings, data_dir: &Path) -> Result<Restored> {
    let restored = end_restored_turns(store, settings).await?;
    store.move_workspaces(&data_dir.join("workspaces").to_string_lossy()).await?;
    Ok(restored)
}

async fn restore(backup: &Path, mut settings: Settings, url: Option<&str>) -> Result<Restored> {
    let (manifest, data_dir) = (Manifest::read(backup)?, settings.data_dir.clone());
    let unusable = || format!("cannot use {}", data_dir.display());
    create_private_dir(&data_dir).with_context(unusable)?;
    let lock = fs::File::open(&data_dir).with_context(unusable)?;
    lock.try_lock().with_context(|| format!("another restore may be using {}", data_dir.display()))?;

    let is_free = |name: &str| is_missing_or_empty(&data_dir.join(name)).unwrap_or(false);
    let taken = SESSION_FOLDERS.into_iter().chain([SQLITE_FILE, LOG_FILE]).find(|name| !is_free(name));
    ensure!(
        taken.is_none(),
        "{} already has {}. Set data_dir to an empty folder",
        data_dir.display(),
        taken.unwrap_or_default()
    );
    let mut postgres = None;
    if url.is_some() {
        let store = postgres.insert(Store::open(&data_dir, url).await?);
        ensure!(store.is_unused().await?, "{} is in use. Set database_url to an empty database", store.place());
    }

    settings.data_dir = data_dir.join(STAGING);
    let staging = &settings.data_dir;
    remove(staging).and_then(|()| create_private_dir(staging)).with_context(unusable)?;
    let restored = stage_and_install(&backup.canonicalize()?, &settings, &data_dir, postgres.as_ref()).await;
    // The next restore removes what stays.
    let _ = remove(staging);
    if let Some(postgres) = postgres {
        postgres.close().await;
    }
    restored.inspect(|_| manifest.warn())
}

async fn stage_and_install(
    backup: &Path,
    settings: &Settings,
    data_dir: &Path,
    postgres: Option<&Store>,
) -> Result<Restored> {
    let (staging, mut mirror, mut left_out) = (&settings.data_dir, Mirror::default(), LeftOut::default());
    for name in SESSION_FOLDERS.into_iter().chain([SQLITE_FILE, LOG_FILE]) {
        left_out.extend(block_in_place(|| mirror.sync(&backup.join(name), &staging.join(name), 1))?.left_out);
    }
    left_out.warn("the restored folder");
    let is_whole = SESSION_FOLDERS.into_iter().chain([SQLITE_FILE]).all(|name| staging.join(name).exists());
    ensure!(is_whole, "{} lacks {SQLITE_FILE}, sessions or workspaces, or they cannot be read", backup.display());

    if let Some(bucket) = &settings.bucket {
        bucket.upload_all(staging).await.with_context(|| format!("cannot upload the images to {bucket}"))?;
    }
    let staged = Store::open(staging, None).await?;
    let restored = settle(&staged, settings, data_dir).await?;
    let rename = |name: &str| fs::rename(staging.join(name), data_dir.join(name));
    let install = async {
        SESSION_FOLDERS.into_iter().try_for_each(rename)?;
        sync_disk(data_dir)?;
        if let Some(postgres) = postgres {
            return Ok(staged.copy_into(postgres).await?);
        }
        staged.close().await;
        if staging.join(LOG_FILE).exists() {
            rename(LOG_FILE)?;
        }
        rename(SQLITE_FILE)?;
        Ok(sync_disk(data_dir)?)
    };
    let installed: Result<()> = install.await;
    installed.with_context(|| format!("empty {} and the database before another try", data_dir.display()))?;
    Ok(restored)
}
