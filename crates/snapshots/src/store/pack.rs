//! One file of objects. It never changes once it has its name.
//!
//! ```text
//! the objects, each in LZ4 if that is shorter
//! a row for each, sorted by hash: hash, offset, stored length, true length
//! the number of rows, and MAGIC
//! ```

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{Hash, hash, take, take_number};
use crate::SnapshotError;

/// The endings of a pack's name: while it is written, in use, and on its way out.
pub(super) const PARTIAL: &str = "partial";
pub(super) const LIVE: &str = "objects";
pub(super) const RETIRED: &str = "retired";

const MAGIC: &[u8; 8] = b"candor\x002";
const FOOTER_BYTES: u64 = 16;
const ROW_BYTES: usize = 32 + 3 * 8;
const BUFFER_BYTES: usize = 256 * 1024;
/// LZ4 cannot do better, so a row that claims more is damaged.
const BEST_RATIO: u64 = 256;
/// A search on disk costs about as much as reading this many rows at once.
const ROWS_PER_SEARCH: usize = 256;

/// Where an object lies in its pack.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub hash: Hash,
    offset: u64,
    stored: u64,
    size: u64,
}

impl Row {
    /// What the object adds to its pack.
    pub fn weight(&self) -> u64 {
        self.stored.saturating_add(ROW_BYTES as u64)
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        Some(Self {
            hash: take(bytes)?,
            offset: take_number(bytes)?,
            stored: take_number(bytes)?,
            size: take_number(bytes)?,
        })
    }
}

/// An open pack. It stays readable if its file is removed.
pub(super) struct Pack {
    pub path: PathBuf,
    pub length: u64,
    pub count: usize,
    file: File,
    searches: usize,
    /// The rows, once so many searches have been made that reading them all is cheaper.
    table: Option<Vec<u8>>,
}

impl Pack {
    /// A damaged pack opens as one with no objects.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        let length = file.metadata()?.len();
        let mut footer = [0; FOOTER_BYTES as usize];
        if let Some(start) = length.checked_sub(FOOTER_BYTES) {
            file.read_exact_at(&mut footer, start)?;
        }
        let count = footer.strip_suffix(MAGIC).and_then(|mut count| take_number(&mut count));
        let count = count.filter(|&count| count <= (length - FOOTER_BYTES) / ROW_BYTES as u64).unwrap_or(0);
        Ok(Self { path, length, count: count as usize, file, searches: 0, table: None })
    }

    pub fn is_retired(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == RETIRED)
    }

    pub fn find(&mut self, hash: &Hash) -> io::Result<Option<Row>> {
        self.searches += 1;
        if self.table.is_none() && self.searches * ROWS_PER_SEARCH > self.count {
            self.table = Some(self.read_table()?);
        }
        let (mut low, mut high, mut buffer) = (0, self.count, [0; ROW_BYTES]);
        while low < high {
            let middle = low.midpoint(high);
            let row = match &self.table {
                Some(table) => &table[middle * ROW_BYTES..][..ROW_BYTES],
                None => {
                    self.file.read_exact_at(&mut buffer, self.table_start() + (middle * ROW_BYTES) as u64)?;
                    &buffer
                }
            };
            match row[..hash.len()].cmp(hash) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Ok(Row::decode(row)),
            }
        }
        Ok(None)
    }

    /// In the order of the file.
    pub fn rows(&self) -> io::Result<Vec<Row>> {
        let mut rows: Vec<_> = self.read_table()?.chunks(ROW_BYTES).filter_map(Row::decode).collect();
        rows.sort_unstable_by_key(|row| row.offset);
        Ok(rows)
    }

    /// `None` if the object does not match its hash, so that a failing disk never ends up in a workspace.
    pub fn read(&self, row: &Row) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.read_stored(row)?.and_then(|stored| match row.stored == row.size {
            true => Some(stored),
            false => lz4_flex::block::decompress(&stored, row.size as usize).ok(),
        });
        Ok(bytes.filter(|bytes| hash(bytes) == row.hash))
    }

    /// Copies the whole file, for where no hard link can be made.
    pub fn copy_to(&self, path: &Path) -> io::Result<()> {
        let mut copy = File::create(path)?;
        io::copy(&mut &self.file, &mut copy)?;
        copy.sync_data()
    }

    fn read_stored(&self, row: &Row) -> io::Result<Option<Vec<u8>>> {
        if row.offset.saturating_add(row.stored) > self.length || row.size / BEST_RATIO > row.stored {
            return Ok(None);
        }
        let mut stored = vec![0; row.stored as usize];
        self.file.read_exact_at(&mut stored, row.offset)?;
        Ok(Some(stored))
    }

    fn table_start(&self) -> u64 {
        self.length.saturating_sub(FOOTER_BYTES + (self.count * ROW_BYTES) as u64)
    }

    fn read_table(&self) -> io::Result<Vec<u8>> {
        let mut table = vec![0; self.count * ROW_BYTES];
        self.file.read_exact_at(&mut table, self.table_start())?;
        Ok(table)
    }
}

/// A pack that has no name yet, and is removed unless it gets one.
pub(super) struct NewPack {
    path: PathBuf,
    file: BufWriter<File>,
    /// Offset, stored length and true length, by hash.
    rows: BTreeMap<Hash, [u64; 3]>,
    offset: u64,
}

impl NewPack {
    /// Also clears away what a crash left half-written.
    pub fn begin(dir: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            // The lock only tells that a writer lives. Nobody ever waits for it.
            let is_in_use = || File::open(&path).is_ok_and(|file| file.try_lock().is_err());
            if path.extension().is_some_and(|extension| extension == PARTIAL) && !is_in_use() {
                remove(&path)?;
            }
        }
        let path = fresh_name(dir, PARTIAL);
        let file = File::create_new(&path)?;
        let _ = file.try_lock();
        Ok(Self { path, file: BufWriter::with_capacity(BUFFER_BYTES, file), rows: BTreeMap::new(), offset: 0 })
    }

    pub fn has(&self, hash: &Hash) -> bool {
        self.rows.contains_key(hash)
    }

    pub fn length(&self) -> u64 {
        self.offset + (self.rows.len() * ROW_BYTES) as u64 + FOOTER_BYTES
    }

    pub fn add(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<()> {
        let compressed = lz4_flex::block::compress(bytes);
        self.append(hash, if compressed.len() < bytes.len() { &compressed } else { bytes }, bytes.len() as u64)
    }

    /// Takes over an object as it is stored. A damaged one gives way to another pack's copy.
    pub fn copy(&mut self, from: &Pack, row: &Row) -> io::Result<()> {
        if self.has(&row.hash) && from.read(row)?.is_none() {
            return Ok(());
        }
        from.read_stored(row)?.map_or(Ok(()), |stored| self.append(row.hash, &stored, row.size))
    }

    fn append(&mut self, hash: Hash, stored: &[u8], size: u64) -> io::Result<()> {
        self.file.write_all(stored)?;
        self.rows.insert(hash, [self.offset, stored.len() as u64, size]);
        self.offset += stored.len() as u64;
        Ok(())
    }

    /// Gives the pack its name. Its content is durable by then, and its name once the folder is synced.
    pub fn finish(self) -> Result<Pack, SnapshotError> {
        self.seal().map_err(|error| match error.kind() {
            // Another node came before the lock, and took it for a crash's.
            ErrorKind::NotFound => SnapshotError::Contended,
            _ => SnapshotError::store(error),
        })
    }

    fn seal(mut self) -> io::Result<Pack> {
        for (hash, numbers) in &self.rows {
            self.file.write_all(hash)?;
            self.file.write_all(numbers.map(u64::to_le_bytes).as_flattened())?;
        }
        self.file.write_all(&(self.rows.len() as u64).to_le_bytes())?;
        self.file.write_all(MAGIC)?;
        self.file.flush()?;
        self.file.get_ref().sync_data()?;
        let pack = Pack { path: self.path.with_extension(LIVE), ..Pack::open(self.path.clone())? };
        fs::rename(&self.path, &pack.path)?;
        Ok(pack)
    }
}

impl Drop for NewPack {
    fn drop(&mut self) {
        // If this fails, the next snapshot clears it away.
        let _ = fs::remove_file(&self.path);
    }
}

pub(super) fn fresh_name(dir: &Path, extension: &str) -> PathBuf {
    dir.join(format!("{:016x}.{extension}", fastrand::u64(..)))
}

/// Another node may have removed it first.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pack_that_another_writer_clears_away_is_worth_another_try() {
        let dir = tempfile::tempdir().unwrap();
        let first = NewPack::begin(dir.path()).unwrap();
        // As it is between its creation and its lock.
        first.file.get_ref().unlock().unwrap();
        let second = NewPack::begin(dir.path()).unwrap();
        assert_eq!(first.finish().err(), Some(SnapshotError::Contended));
        assert!(second.finish().unwrap().path.exists());
    }
}
