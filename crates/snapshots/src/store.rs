//! Where one session's snapshots are kept.
//!
//! ```text
//! 5f0c….pack   the blobs that one snapshot added, its index, and a footer that points to the index
//! 9be1…        a symlink from a snapshot's id to its pack
//! latest       a symlink to the newest pack: only a hint, which spares the next snapshot work
//! ```
//!
//! A pack never changes once it has its name, so there are no locks, nothing to repair after a
//! crash, and a fork shares packs by hard link. An index lists pages of the manifest, and a page
//! that did not change stays in its older pack. Blobs are not compressed, for speed.

mod encoding;
mod writer;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, symlink};
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};

use crate::manifest::Manifest;
use crate::{SnapshotError, SnapshotId};
pub(crate) use writer::Writer;

const LATEST: &str = "latest";
const PARTIAL: &str = "partial";

/// Stored bytes: what they are, and where.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Blob {
    pub hash: [u8; 32],
    pub size: u64,
    pack: u64,
    offset: u64,
}

pub(crate) fn hash(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, bytes).as_ref());
    hash
}

pub(crate) struct Store {
    dir: PathBuf,
    /// The pack that was read last, which is likely to be read next.
    open: Option<(u64, File)>,
}

/// A snapshot, with the pages that it was read from.
#[derive(Default)]
pub(crate) struct Stored {
    pub manifest: Manifest,
    pages: Vec<Blob>,
}

impl Store {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, open: None }
    }

    /// Makes the store's folder if need be, for the server's user alone.
    pub fn create(&self) -> io::Result<fs::Metadata> {
        let missing = self.dir.ancestors().take_while(|dir| !dir.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let parents = self.dir.ancestors().skip(1).take(missing);
        parents.filter(|dir| dir.exists()).try_for_each(sync)?;
        self.dir.metadata()
    }

    pub fn load(&mut self, id: &SnapshotId) -> Result<Manifest, SnapshotError> {
        if !id.0.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(SnapshotError::Damaged);
        }
        Ok(self.follow(&id.0)?.manifest)
    }

    /// The newest snapshot, if it can be read. Without it the next one stores everything anew.
    pub fn latest(&mut self) -> Option<Stored> {
        self.follow(LATEST).ok()
    }

    fn follow(&mut self, link: &str) -> Result<Stored, SnapshotError> {
        let index = read_footer(&self.dir.join(link)).map_err(unreadable)?;
        let index = self.read(&index.ok_or(SnapshotError::Damaged)?)?;
        let pages = encoding::read_index(&index).ok_or(SnapshotError::Damaged)?;
        let mut entries = Vec::new();
        for page in &pages {
            encoding::read_page(&self.read(page)?, &mut entries).ok_or(SnapshotError::Damaged)?;
        }
        let entries = entries.into_iter().collect();
        Ok(Stored { manifest: Manifest { entries }, pages })
    }

    /// Checks the hash, so that a failing disk never ends up in a workspace.
    pub fn read(&mut self, blob: &Blob) -> Result<Vec<u8>, SnapshotError> {
        let file = match self.open.take() {
            Some((pack, file)) if pack == blob.pack => file,
            _ => File::open(self.dir.join(pack_name(blob.pack))).map_err(unreadable)?,
        };
        let mut bytes = vec![0; usize::try_from(blob.size).map_err(|_| SnapshotError::Damaged)?];
        file.read_exact_at(&mut bytes, blob.offset).map_err(unreadable)?;
        self.open = Some((blob.pack, file));
        match hash(&bytes) == blob.hash {
            true => Ok(bytes),
            false => Err(SnapshotError::Damaged),
        }
    }

    /// Gives `other` every snapshot. Can be run again after a crash.
    pub fn share_with(&self, other: &Self) -> Result<(), SnapshotError> {
        let share = || {
            other.create()?;
            for entry in fs::read_dir(&self.dir)? {
                let entry = entry?;
                let (from, name) = (entry.path(), entry.file_name());
                let to = other.dir.join(&name);
                if is_partial(&from) || to.symlink_metadata().is_ok() {
                    continue;
                }
                if entry.file_type()?.is_symlink() {
                    symlink(fs::read_link(&from)?, &to)?;
                } else if fs::hard_link(&from, &to).is_err() {
                    let partial = to.with_extension(PARTIAL);
                    fs::copy(&from, &partial)?;
                    sync(&partial)?;
                    fs::rename(&partial, &to)?;
                }
            }
            sync(&other.dir)
        };
        share().map_err(SnapshotError::store)
    }
}

fn read_footer(pack: &Path) -> io::Result<Option<Blob>> {
    let file = File::open(pack)?;
    let length = file.metadata()?.len();
    let mut footer = [0; encoding::FOOTER_BYTES];
    file.read_exact_at(&mut footer, length.saturating_sub(encoding::FOOTER_BYTES as u64))?;
    // No hash vouches for the footer, so its size is checked before memory is set aside for it.
    Ok(encoding::read_footer(&footer).filter(|index| index.size <= length))
}

fn pack_name(pack: u64) -> String {
    format!("{pack:016x}.pack")
}

fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == PARTIAL)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn unreadable(error: io::Error) -> SnapshotError {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::UnexpectedEof => SnapshotError::Damaged,
        _ => SnapshotError::store(error),
    }
}
