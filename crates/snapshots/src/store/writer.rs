//! Adds one snapshot to a store.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{Blob, LATEST, PARTIAL, Store, Stored, encoding, hash, is_partial, pack_name, sync};
use crate::manifest::Manifest;
use crate::{SnapshotError, SnapshotId};

const BUFFER_BYTES: usize = 256 * 1024;

/// Writes nothing until it is given bytes that the previous snapshot lacks.
pub(crate) struct Writer<'a> {
    store: &'a mut Store,
    previous: &'a Stored,
    known: HashMap<[u8; 32], Blob>,
    max_store_bytes: u64,
    pack: Option<Pack>,
}

/// A pack that has no name yet, and is removed unless it gets one.
struct Pack {
    number: u64,
    path: PathBuf,
    file: BufWriter<File>,
    length: u64,
    /// The size of the store's other packs.
    others: u64,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a mut Store, previous: &'a Stored, max_store_bytes: u64) -> Self {
        let files = previous.manifest.files().map(|(_, version)| version.blob);
        let blobs = files.chain(previous.pages.iter().copied());
        Self { store, previous, known: blobs.map(|blob| (blob.hash, blob)).collect(), max_store_bytes, pack: None }
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<Blob, SnapshotError> {
        let hash = hash(bytes);
        if let Some(blob) = self.known.get(&hash) {
            return Ok(*blob);
        }
        let mut pack = self.take_pack()?;
        let size = bytes.len() as u64;
        if pack.others + pack.length + size > self.max_store_bytes {
            return Err(SnapshotError::StoreFull(self.max_store_bytes));
        }
        let blob = Blob { hash, size, pack: pack.number, offset: pack.length };
        pack.file.write_all(bytes).map_err(SnapshotError::store)?;
        pack.length += size;
        self.pack = Some(pack);
        self.known.insert(hash, blob);
        Ok(blob)
    }

    /// Stores the manifest. The snapshot is durable when this returns.
    pub fn commit(mut self, manifest: &Manifest) -> Result<SnapshotId, SnapshotError> {
        let id = manifest.id();
        let pages = encoding::pages(manifest);
        let pages = pages.iter().map(|page| self.add(page)).collect::<Result<Vec<_>, _>>()?;
        if pages == self.previous.pages && self.store.dir.join(&id.0).exists() {
            return Ok(id);
        }
        let index = self.add(&encoding::index(&pages))?;
        let pack = self.take_pack()?;
        pack.publish(&index, &self.store.dir, &id).map_err(SnapshotError::store)?;
        Ok(id)
    }

    fn take_pack(&mut self) -> Result<Pack, SnapshotError> {
        match self.pack.take() {
            Some(pack) => Ok(pack),
            None => Pack::begin(&self.store.dir).map_err(SnapshotError::store),
        }
    }
}

impl Pack {
    /// Also clears away what a crash left half-written.
    fn begin(dir: &Path) -> io::Result<Self> {
        let mut others = 0;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            if is_partial(&entry.path()) {
                fs::remove_file(entry.path())?;
            } else if entry.file_type()?.is_file() {
                others += entry.metadata()?.len();
            }
        }
        let number = fastrand::u64(..);
        let path = dir.join(pack_name(number)).with_extension(PARTIAL);
        Ok(Self {
            number,
            file: BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&path)?),
            path,
            length: 0,
            others,
        })
    }

    fn publish(mut self, index: &Blob, dir: &Path, id: &SnapshotId) -> io::Result<()> {
        self.file.write_all(&encoding::footer(index))?;
        self.file.flush()?;
        self.file.get_ref().sync_data()?;
        let name = pack_name(self.number);
        fs::rename(&self.path, dir.join(&name))?;
        let point = |link: &str| {
            symlink(&name, &self.path)?;
            fs::rename(&self.path, dir.join(link))
        };
        // The id may be an old one. It must not move to a pack whose name could still be lost.
        if dir.join(&id.0).exists() {
            sync(dir)?;
        }
        point(&id.0)?;
        sync(dir)?;
        point(LATEST)
    }
}

impl Drop for Pack {
    fn drop(&mut self) {
        // If this fails, the next snapshot clears it away.
        let _ = fs::remove_file(&self.path);
    }
}
