//! What the last scan saw of each file without reading it. While a file has the same stamp, it has the same bytes.
//!
//! The file is only a hint, so it is never synced, and a checksum tells if it is whole. After a header it has a record
//! for each folder, those inside a folder coming just before it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use flate2::Crc;
use rustix::fs::Stat;

use crate::folder::{changed_at, length_of, written_at};
use crate::store::{Hash, take, take_number};

const FILE: &str = "stamps";
const MAGIC: &[u8; 8] = b"stamps\x001";
/// A file's times move in steps, so a second write within one step would leave its stamp as it is.
/// A stamp is trusted only once it is older than a step: the kernel's tick, or up to two seconds on
/// a file system that keeps no fractions.
const FINE_STEP: Duration = Duration::from_millis(50);
const COARSE_STEP: Duration = Duration::from_millis(2050);

/// A digest of a file's inode, size, mode and times. The change time is the part that no program can set back.
pub(super) type Stamp = u64;
/// Matches no file.
pub(super) const UNTRUSTED: Stamp = 0;
/// Stands for a folder that has a record of its own.
pub(super) const SUBFOLDER: Stamp = 1;

#[allow(clippy::useless_conversion, reason = "the field's type differs between systems")]
pub(super) fn stamp(stat: &Stat) -> Stamp {
    let parts = [stat.st_ino, length_of(stat), u64::from(stat.st_mode), written_at(stat), changed_at(stat)];
    let mix = |digest: u64, part: u64| {
        let digest = (digest ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        digest ^ (digest >> 32)
    };
    parts.into_iter().fold(0, mix).max(SUBFOLDER + 1)
}

/// The stamp to record, where `stat` was taken after `now`, and the content after that.
pub(super) fn settled_stamp(stat: &Stat, now: SystemTime) -> Stamp {
    let step = if stat.st_ctime_nsec == 0 { COARSE_STEP } else { FINE_STEP };
    let has_settled = SystemTime::UNIX_EPOCH + Duration::from_nanos(changed_at(stat)) + step < now;
    if has_settled { stamp(stat) } else { UNTRUSTED }
}

/// One folder, as the last scan saw it.
pub(super) struct Record<'a> {
    pub path: &'a [u8],
    /// While the folder has this stamp, it has these names.
    pub stamp: Stamp,
    pub listing: Hash,
    /// For each child of `listing`, in order.
    pub stamps: &'a [[u8; 8]],
    /// The same children's names, each followed by a zero.
    pub names: &'a [u8],
    /// This record and those of the folders inside it.
    pub family: Range<usize>,
    pub encoded: &'a [u8],
}

#[derive(Default)]
pub(super) struct Stamps<'a> {
    pub records: Vec<Record<'a>>,
    pub by_path: HashMap<&'a [u8], usize>,
}

impl<'a> Stamps<'a> {
    pub fn read(store_dir: &Path) -> Vec<u8> {
        fs::read(store_dir.join(FILE)).unwrap_or_default()
    }

    /// `None` if the file is damaged, or was made under another `max_file_bytes`.
    pub fn decode(file: &'a [u8], max_file_bytes: u64) -> Option<Self> {
        let (body, sum) = file.split_last_chunk()?;
        let mut rest = body.strip_prefix(MAGIC).filter(|_| checksum(body) == *sum)?;
        take_number(&mut rest).filter(|&limit| limit == max_file_bytes)?;
        let mut stamps = Self::default();
        while !rest.is_empty() {
            let (start, at) = (rest, stamps.records.len());
            let (stamp, listing, inside) = (take_number(&mut rest)?, take(&mut rest)?, take_number(&mut rest)?);
            let mut field = || take_number(&mut rest).and_then(|length| rest.split_off(..length as usize));
            let (path, children, names) = (field()?, field()?.as_chunks().0, field()?);
            let (family, encoded) = (at.checked_sub(inside as usize)?..at + 1, &start[..start.len() - rest.len()]);
            stamps.by_path.insert(path, at);
            stamps.records.push(Record { path, stamp, listing, stamps: children, names, family, encoded });
        }
        Some(stamps)
    }
}

/// The file for the next scan.
pub(super) struct NewStamps<'a> {
    /// The header, and then each record. Most are borrowed from the old file.
    pieces: Vec<Cow<'a, [u8]>>,
    /// How many records it has.
    pub count: usize,
}

impl<'a> NewStamps<'a> {
    pub fn new(max_file_bytes: u64) -> Self {
        Self { pieces: vec![[*MAGIC, max_file_bytes.to_le_bytes()].concat().into()], count: 0 }
    }

    pub fn copy(&mut self, record: &Record<'a>) {
        self.pieces.push(record.encoded.into());
        self.count += 1;
    }

    /// The records from `first_inside` on are of the folders inside this one.
    pub fn push<'name>(
        &mut self,
        (path, stamp, listing): (&[u8], Stamp, &Hash),
        first_inside: usize,
        children: impl Iterator<Item = (&'name [u8], Stamp)>,
    ) {
        let (mut stamps, mut names) = (Vec::new(), Vec::new());
        for (name, stamp) in children {
            stamps.extend_from_slice(&stamp.to_le_bytes());
            names.extend_from_slice(name);
            names.push(0);
        }
        let inside = (self.count - first_inside) as u64;
        let mut record = [&stamp.to_le_bytes()[..], listing, &inside.to_le_bytes()].concat();
        for field in [path, &stamps, &names] {
            record.extend_from_slice(&(field.len() as u64).to_le_bytes());
            record.extend_from_slice(field);
        }
        self.pieces.push(record.into());
        self.count += 1;
    }

    /// Writes only where the file differs from `old`. A failure, or another writer, costs only time: the checksum is
    /// then wrong, and the next scan reads more files.
    pub fn save(mut self, store_dir: &Path, old: &[u8]) {
        let mut crc = Crc::new();
        self.pieces.iter().for_each(|piece| crc.update(piece));
        self.pieces.push(crc.sum().to_le_bytes().to_vec().into());
        let _ = self.patch(&store_dir.join(FILE), old);
    }

    fn patch(&self, path: &Path, old: &[u8]) -> io::Result<()> {
        // Each run of pieces that differ, with its offset.
        let (mut runs, mut length) = (Vec::<(usize, Vec<u8>)>::new(), 0);
        for piece in &self.pieces {
            match runs.last_mut() {
                _ if old.get(length..length + piece.len()) == Some(piece) => {}
                Some((start, run)) if *start + run.len() == length => run.extend_from_slice(piece),
                _ => runs.push((length, piece.to_vec())),
            }
            length += piece.len();
        }
        if runs.is_empty() && length == old.len() {
            return Ok(());
        }
        // Emptying a file, or renaming over one, would make ext4 flush the new one.
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        runs.iter().try_for_each(|(start, run)| file.write_all_at(run, *start as u64))?;
        file.set_len(length as u64)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patched_file_holds_just_the_new_records() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..300 {
            let folders: Vec<_> = (0..random.usize(..6)).map(|_| (random.u64(2..4), random.usize(..2))).collect();
            let mut new = NewStamps::new(9);
            for &(stamp, files) in &folders {
                new.push((b"a", stamp, &[0; 32]), new.count, std::iter::repeat_n((&b"name"[..], stamp), files));
            }
            new.save(dir.path(), &Stamps::read(dir.path()));
            let file = Stamps::read(dir.path());
            let records = Stamps::decode(&file, 9).unwrap().records;
            assert_eq!(records.iter().map(|record| (record.stamp, record.stamps.len())).collect::<Vec<_>>(), folders);
        }
    }
}
