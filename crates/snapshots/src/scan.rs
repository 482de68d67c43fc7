//! Takes a snapshot: walks the workspace, and reads only the files that may have changed.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant, SystemTime};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{FileType, Stat};

use crate::LeftOutReason::{Ignored, Special, TooDeep, TooLarge, Unreadable};
use crate::folder::{Folder, is_too_deep, join, mode_of, size_of, type_of};
use crate::manifest::{Entry, Manifest, SYMLINK, Stamp, Version};
use crate::store::{Store, Writer};
use crate::{SnapshotError, SnapshotId, SnapshotSettings};

/// For the `.gitignore`s in force in one folder, together. Rules past it have no effect.
const MAX_IGNORE_BYTES: usize = 128 * 1024;
/// A file's times move in steps, so a second write within one step would leave its stamp as it is.
/// A stamp is trusted only once it is older than a step: the kernel's tick, or up to two seconds on
/// a file system that keeps no fractions.
const FINE_STEP: Duration = Duration::from_millis(50);
const COARSE_STEP: Duration = Duration::from_millis(2050);

pub(crate) fn take(
    workspace: &Folder,
    store: &mut Store,
    settings: &SnapshotSettings,
) -> Result<SnapshotId, SnapshotError> {
    let store_dir = store.create().map_err(SnapshotError::store)?;
    let previous = store.latest().unwrap_or_default();
    let mut scan = Scan {
        settings,
        began: Instant::now(),
        store_dir: (store_dir.dev(), store_dir.ino()),
        previous: &previous.manifest,
        writer: Writer::new(store, &previous, settings.max_store_bytes),
        room: settings.max_files,
        rules: Vec::new(),
        buffer: Vec::new(),
        entries: Vec::new(),
    };
    let names = workspace.names(scan.room).map_err(SnapshotError::workspace)?;
    scan.walk(workspace, b"", &names)?;
    let entries = scan.entries.into_iter().collect();
    scan.writer.commit(&Manifest { entries })
}

struct Scan<'a> {
    settings: &'a SnapshotSettings,
    began: Instant,
    store_dir: (u64, u64),
    previous: &'a Manifest,
    writer: Writer<'a>,
    /// How many more files and folders there may be.
    room: usize,
    /// Those in force, outermost first.
    rules: Vec<Rules>,
    buffer: Vec<u8>,
    entries: Vec<(Vec<u8>, Entry)>,
}

impl Scan<'_> {
    fn walk(&mut self, folder: &Folder, path: &[u8], names: &[Vec<u8>]) -> Result<(), SnapshotError> {
        let too_many = SnapshotError::TooManyFiles(self.settings.max_files);
        self.room = self.room.checked_sub(names.len()).ok_or(too_many)?;
        let outer_rules = self.rules.len();
        if names.iter().any(|name| name == b".gitignore") {
            let used: usize = self.rules.iter().map(|rules| rules.bytes).sum();
            self.rules.extend(Rules::read(folder, path, MAX_IGNORE_BYTES - used));
        }
        for name in names.iter().filter(|name| !name.eq_ignore_ascii_case(b".git")) {
            if self.began.elapsed().as_secs() >= self.settings.timeout_seconds {
                return Err(SnapshotError::TimedOut(self.settings.timeout_seconds));
            }
            let path = join(path, name);
            let entry = match folder.stat(name) {
                Ok(Some(stat)) => self.entry(folder, name, &path, &stat)?,
                Ok(None) => continue,
                Err(_) => Entry::LeftOut(Unreadable),
            };
            self.entries.push((path, entry));
        }
        self.rules.truncate(outer_rules);
        Ok(())
    }

    fn entry(&mut self, folder: &Folder, name: &[u8], path: &[u8], stat: &Stat) -> Result<Entry, SnapshotError> {
        let kind = type_of(stat);
        if self.is_ignored(path, kind == FileType::Directory) {
            return Ok(Entry::LeftOut(Ignored));
        }
        match kind {
            FileType::Directory => self.folder(folder, name, path, stat),
            FileType::RegularFile => self.file(folder, name, path, stat),
            FileType::Symlink => match folder.read_link(name) {
                Ok(target) => Ok(Entry::File(Version { mode: SYMLINK, blob: self.writer.add(&target)?, stamp: None })),
                Err(_) => Ok(Entry::LeftOut(Unreadable)),
            },
            _ => Ok(Entry::LeftOut(Special)),
        }
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn folder(&mut self, parent: &Folder, name: &[u8], path: &[u8], stat: &Stat) -> Result<Entry, SnapshotError> {
        // A revert would put back the server's own database.
        if (stat.st_dev as u64, stat.st_ino) == self.store_dir {
            return Err(SnapshotError::StoreInWorkspace);
        }
        if is_too_deep(path) {
            return Ok(Entry::LeftOut(TooDeep));
        }
        let opened = parent.child(name).and_then(|folder| Ok((folder.names(self.room)?, folder)));
        let Ok((names, folder)) = opened else {
            return Ok(Entry::LeftOut(Unreadable));
        };
        self.walk(&folder, path, &names)?;
        Ok(Entry::Folder { mode: mode_of(stat) })
    }

    fn file(&mut self, folder: &Folder, name: &[u8], path: &[u8], stat: &Stat) -> Result<Entry, SnapshotError> {
        let limit = self.settings.max_file_bytes;
        if size_of(stat) > limit {
            return Ok(Entry::LeftOut(TooLarge));
        }
        if let Some(known) = self.previous.file(path)
            && (known.stamp, known.blob.size, known.mode) == (Some(stamp(stat)), size_of(stat), mode_of(stat))
        {
            return Ok(Entry::File(known));
        }
        let before_reading = SystemTime::now();
        Ok(match read(folder, name, limit.saturating_add(1), &mut self.buffer) {
            Err(_) => Entry::LeftOut(Unreadable),
            Ok(_) if self.buffer.len() as u64 > limit => Entry::LeftOut(TooLarge),
            Ok(stat) => Entry::File(Version {
                mode: mode_of(&stat),
                blob: self.writer.add(&self.buffer)?,
                stamp: has_settled(&stat, before_reading).then(|| stamp(&stat)),
            }),
        })
    }

    fn is_ignored(&self, path: &[u8], is_folder: bool) -> bool {
        let mut verdicts = self
            .rules
            .iter()
            .rev()
            .map(|rules| rules.patterns.matched(OsStr::from_bytes(&path[rules.prefix..]), is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// Returns the file's status from before the read, so that any write since then changes its stamp.
fn read(folder: &Folder, name: &[u8], limit: u64, buffer: &mut Vec<u8>) -> io::Result<Stat> {
    let (file, stat) = folder.open_file(name)?;
    buffer.clear();
    file.take(limit).read_to_end(buffer)?;
    Ok(stat)
}

/// One `.gitignore`.
struct Rules {
    patterns: Gitignore,
    /// How much of a path names the folder that it is in.
    prefix: usize,
    bytes: usize,
}

impl Rules {
    fn read(folder: &Folder, path: &[u8], limit: usize) -> Option<Self> {
        let mut text = Vec::new();
        read(folder, b".gitignore", limit as u64, &mut text).ok()?;
        if text.len() == limit {
            // Half a pattern could match far more than the whole.
            text.truncate(text.iter().rposition(|&byte| byte == b'\n')?);
        }
        let mut patterns = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines() {
            // As in git, a broken pattern matches nothing.
            let _ = patterns.add_line(None, line);
        }
        Some(Self { patterns: patterns.build().ok()?, prefix: join(path, b"").len(), bytes: text.len() })
    }
}

/// The change time is the part that no program can set back.
fn stamp(stat: &Stat) -> Stamp {
    let time = |seconds: i64, nanos: u64| seconds.cast_unsigned().wrapping_mul(1_000_000_000).wrapping_add(nanos);
    [stat.st_ino, time(stat.st_ctime, stat.st_ctime_nsec as _), time(stat.st_mtime, stat.st_mtime_nsec as _)]
}

fn has_settled(stat: &Stat, now: SystemTime) -> bool {
    let [_, changed, _] = stamp(stat);
    let step = if stat.st_ctime_nsec == 0 { COARSE_STEP } else { FINE_STEP };
    SystemTime::UNIX_EPOCH + Duration::from_nanos(changed) + step < now
}
