//! Spare room on SQLite's disk. Deleting rows takes space before it frees any, so a full disk could never be emptied
//! without some that was set aside.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use rustix::fs::{StatVfs, statvfs};

use crate::{
    Store,
    error::{Class, Result},
    store::blocking,
};

const SPARE_FILE: &str = "candor.spare";

/// Enough to move the whole write-ahead log into the database.
const SPARE_BYTES: u64 = 32 << 20;
/// A very small disk sets aside one part in this many.
const SPARE_FRACTION: u64 = 8;

const MAX_TRIES_FOR_ROOM: u32 = 8;

/// A quota that cannot take this much is used up.
const PROBE_BYTES: u64 = 256 * 1024;

impl Store {
    /// If SQLite's disk is full, or nearly, gives up the spare room so that an erasure can be written, and returns true.
    /// PostgreSQL's disk is not this server's to know.
    pub async fn make_room(&self) -> bool {
        let data_dir = self.data_dir.clone();
        let is_full = !self.is_shared() && candor_share::blocking(move || give_up_if_full(&data_dir)).await;
        if is_full {
            // This need not work: the write that follows reports a disk that is still full.
            let _ = self.db.scrub().await;
        }
        is_full
    }

    /// Runs one step of an erasure. Whenever that finds SQLite's disk full, it frees the spare room and the log, which
    /// other writers and earlier steps fill, and tries again.
    pub(crate) async fn with_room<T, F: Future<Output = Result<T>>>(&self, step: impl Fn() -> F) -> Result<T> {
        for _ in 0..MAX_TRIES_FOR_ROOM {
            // SQLite reports a quota that is used up as a failing disk.
            match step().await {
                Err(error) if matches!(error.class, Class::Full | Class::Disk) && !self.is_shared() => {
                    if !self.make_room().await {
                        let _ = self.db.scrub().await;
                    }
                }
                outcome => return outcome,
            }
        }
        step().await
    }

    /// Sets spare room aside, but never more than half of what is free. On PostgreSQL it does nothing.
    pub async fn keep_spare_room(&self) -> io::Result<()> {
        let data_dir = self.data_dir.clone();
        if self.is_shared() { Ok(()) } else { blocking(move || set_aside(&data_dir)).await }
    }
}

/// Returns whether the disk has less room than an erasure may need.
pub(crate) fn give_up_if_full(data_dir: &Path) -> bool {
    let is_low = statvfs(data_dir).is_ok_and(|disk| disk.f_blocks > 0 && free_bytes(&disk) < size_for(data_dir));
    // Only a write shows a quota.
    let probe = || io::copy(&mut io::repeat(0).take(PROBE_BYTES), &mut tempfile::tempfile_in(data_dir)?);
    let is_refusal = |error: io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    let is_full = is_low || probe().is_err_and(is_refusal);
    if is_full {
        let _ = fs::remove_file(data_dir.join(SPARE_FILE));
    }
    is_full
}

fn free_bytes(disk: &StatVfs) -> u64 {
    disk.f_bavail.saturating_mul(disk.f_frsize)
}

/// How much spare room the disk of `folder` should have.
pub(crate) fn size_for(folder: &Path) -> u64 {
    let total = statvfs(folder).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize));
    if total == 0 { SPARE_BYTES } else { SPARE_BYTES.min(total / SPARE_FRACTION) }
}

fn set_aside(data_dir: &Path) -> io::Result<()> {
    let (path, disk) = (data_dir.join(SPARE_FILE), statvfs(data_dir)?);
    let held = fs::metadata(&path).map_or(0, |file| file.blocks() * 512);
    let wanted = size_for(data_dir).min(free_bytes(&disk).saturating_add(held) / 2);
    if wanted > held {
        candor_os::reserve(&OpenOptions::new().create(true).append(true).open(path)?, wanted)?;
    }
    Ok(())
}
