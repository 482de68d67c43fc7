//! Takes a snapshot. A survey finds what may have changed since the last one, and only those folders are walked.

mod ignore_rules;
mod stamps;
mod survey;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::time::{Instant, SystemTime};

use rustix::fs::{FileType, Stat};

use crate::LeftOutReason::{self, Git, Ignored, Special, TooDeep, TooLarge, Unreadable};
use crate::folder::{Folder, is_too_deep, join, length_of, mode_of, type_of};
use crate::manifest::{Entry, SYMLINK, Trace, Version};
use crate::store::{Child, Hash, Rank, Store, Writer, Writing, id_of};
use crate::{SnapshotError, SnapshotId, SnapshotSettings, Stop};
use ignore_rules::{GITIGNORE, IgnoreRules};
use stamps::{NewStamps, SUBFOLDER, Stamp, Stamps, UNTRUSTED, settled_stamp};
use survey::{Finding, survey};

/// The files that are known to be all that was written since the snapshot `since`.
#[derive(Clone, Copy)]
pub(crate) struct Edits<'a> {
    pub since: &'a SnapshotId,
    pub paths: &'a BTreeSet<String>,
}

/// Returns the workspace's listing. With a `rank` it is stored as a snapshot, and without, nothing is written.
pub(crate) fn scan(
    workspace: &Folder,
    store: &mut Store,
    rank: Option<Rank>,
    edits: Option<Edits>,
    settings: &SnapshotSettings,
    stop: &Stop,
) -> Result<Hash, SnapshotError> {
    let limits = Limits { settings, stop, began: Instant::now() };
    let hint = Stamps::read(&store.dir);
    let [usual, afresh] = match rank {
        Some(_) => [Writing::WhatIsNew, Writing::Everything],
        None => [Writing::Nothing; 2],
    };
    match attempt(workspace, store, &hint, edits, usual, rank, &limits) {
        // The last snapshot cannot be built on.
        Err(SnapshotError::Damaged) => attempt(workspace, store, &[], None, afresh, rank, &limits),
        outcome => outcome,
    }
}

fn attempt(
    workspace: &Folder,
    store: &mut Store,
    hint: &[u8],
    edits: Option<Edits>,
    writing: Writing,
    rank: Option<Rank>,
    limits: &Limits,
) -> Result<Hash, SnapshotError> {
    let (settings, dir) = (limits.settings, store.dir.clone());
    let known = Stamps::decode(hint, settings.max_file_bytes);
    let known = known.filter(|known| known.records.last().is_some_and(|top| store.keeps(&top.listing)));
    let known = known.unwrap_or_default();
    // The other folders are taken as the last scan saw them, so that scan must be the one that the edits follow.
    let edits = edits.filter(|edits| known.records.last().is_some_and(|top| id_of(&top.listing) == *edits.since));
    let only = edits.and_then(|edits| folders_above(edits.paths));
    let findings = survey(workspace, &known.records, only.as_ref(), &|| limits.check().is_err());
    limits.check()?;
    let mut scan = Scan {
        limits,
        store_dir: dir.metadata().ok().map(|dir| (dir.dev(), dir.ino())),
        known: &known,
        findings: &findings,
        writer: Writer::new(store, settings, writing),
        stamps: NewStamps::new(settings.max_file_bytes),
        room: settings.max_files,
        rules: IgnoreRules::default(),
        buffer: Vec::new(),
    };
    let root = match scan.reuse(b"")? {
        Some(root) => root,
        None => {
            let names = scan.list(workspace, b"").map_err(SnapshotError::workspace)?;
            scan.walk(workspace, b"", names, false)?
        }
    };
    if let Some(rank) = rank {
        scan.writer.commit(&[root], rank)?;
        scan.stamps.save(&dir, hint);
    }
    Ok(root)
}

/// In lower case, since some file systems ignore case. `None` if one has a name that might be spelt in other ways too.
fn folders_above(paths: &BTreeSet<String>) -> Option<BTreeSet<Vec<u8>>> {
    let folders = paths.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end])).chain([""]);
    folders.map(|folder| folder.is_ascii().then(|| folder.to_ascii_lowercase().into_bytes())).collect()
}

struct Limits<'a> {
    settings: &'a SnapshotSettings,
    stop: &'a Stop,
    began: Instant,
}

impl Limits<'_> {
    fn check(&self) -> Result<(), SnapshotError> {
        let seconds = self.settings.timeout_seconds;
        if self.began.elapsed().as_secs() >= seconds {
            Err(SnapshotError::TimedOut(seconds))
        } else {
            self.stop.check()
        }
    }
}

struct Scan<'a> {
    limits: &'a Limits<'a>,
    store_dir: Option<(u64, u64)>,
    known: &'a Stamps<'a>,
    findings: &'a [Finding],
    writer: Writer<'a>,
    stamps: NewStamps<'a>,
    /// How many more files and folders there may be.
    room: usize,
    rules: IgnoreRules,
    buffer: Vec<u8>,
}

/// A folder's children, sorted, and the stamp that vouches for them.
struct Names(Vec<Vec<u8>>, Stamp);

/// A child without its name.
type Seen = (Entry, Option<Hash>, Stamp);

impl Scan<'_> {
    /// The folder's last listing, if nothing in it has changed at any depth.
    fn reuse(&mut self, path: &[u8]) -> Result<Option<Hash>, SnapshotError> {
        let known = self.known;
        let Some(record) = known.by_path.get(path).map(|&at| &known.records[at]) else { return Ok(None) };
        if !self.findings[record.family.clone()].iter().all(Finding::is_clean) {
            return Ok(None);
        }
        for record in &known.records[record.family.clone()] {
            self.count(record.stamps.len())?;
            self.stamps.copy(record);
        }
        Ok(Some(record.listing))
    }

    fn count(&mut self, names: usize) -> Result<(), SnapshotError> {
        self.room = self.room.checked_sub(names).ok_or(SnapshotError::TooManyFiles(self.limits.settings.max_files))?;
        Ok(())
    }

    fn list(&self, folder: &Folder, path: &[u8]) -> std::io::Result<Names> {
        if let Some(&at) = self.known.by_path.get(path).filter(|&&at| !self.findings[at].has_new_names) {
            let record = &self.known.records[at];
            let names = record.names.split(|&byte| byte == 0).take(record.stamps.len());
            return Ok(Names(names.map(<[u8]>::to_vec).collect(), record.stamp));
        }
        let now = SystemTime::now();
        let stamp = if folder.has_reliable_times() { settled_stamp(&folder.own_stat()?, now) } else { UNTRUSTED };
        Ok(Names(folder.names(self.room)?, stamp))
    }

    /// With `has_new_rules`, a `.gitignore` further out has changed, so no earlier verdict holds.
    fn walk(&mut self, folder: &Folder, path: &[u8], names: Names, has_new_rules: bool) -> Result<Hash, SnapshotError> {
        let (Names(names, mut own_stamp), first_inside) = (names, self.stamps.count);
        self.count(names.len())?;
        let (known, findings) = (self.known, self.findings);
        let record = known.by_path.get(path).map(|&at| (&known.records[at], &findings[at]));
        let old = record.map_or(Ok(Vec::new()), |(record, _)| self.writer.store.read_listing(&record.listing))?;
        let position = |name: &[u8]| old.binary_search_by(|child| child.name.as_slice().cmp(name)).ok();
        let unchanged = |name: &[u8]| {
            let ((record, finding), at) = record.zip(position(name))?;
            let stamp = u64::from_le_bytes(*record.stamps.get(at)?);
            finding.changed.binary_search(&at).is_err().then_some((old[at].entry, stamp))
        };
        let has_rules = names.iter().any(|name| name == GITIGNORE);
        let has_new_rules =
            has_new_rules || if has_rules { unchanged(GITIGNORE).is_none() } else { position(GITIGNORE).is_some() };
        self.rules.enter(folder, path, has_rules);

        let (mut children, mut stamps) = (Vec::with_capacity(names.len()), Vec::with_capacity(names.len()));
        for name in names {
            let seen = match unchanged(&name) {
                Some((entry, stamp)) if stamp != SUBFOLDER && !has_new_rules => Some((entry, None, stamp)),
                earlier => self.child(folder, &name, &join(path, &name), earlier, has_new_rules)?,
            };
            let Some((entry, listing, stamp)) = seen else {
                own_stamp = UNTRUSTED;
                continue;
            };
            children.push(Child { name, entry, listing });
            stamps.push(stamp);
        }
        self.rules.leave();
        let listing = self.writer.add_listing(&children)?;
        let names = children.iter().map(|child| child.name.as_slice());
        self.stamps.push((path, own_stamp, &listing), first_inside, names.zip(stamps));
        Ok(listing)
    }

    /// `None` if it is gone. `earlier` is what the last scan saw, if its stamp still holds.
    fn child(
        &mut self,
        folder: &Folder,
        name: &[u8],
        path: &[u8],
        earlier: Option<(Entry, Stamp)>,
        has_new_rules: bool,
    ) -> Result<Option<Seen>, SnapshotError> {
        self.limits.check()?;
        match earlier {
            Some((entry @ Entry::File(_), stamp)) if !self.rules.ignores(path, false) => {
                return Ok(Some((entry, None, stamp)));
            }
            Some((entry @ Entry::Folder { .. }, _)) if !has_new_rules => {
                if let Some(listing) = self.reuse(path)? {
                    return Ok(Some((entry, Some(listing), SUBFOLDER)));
                }
            }
            _ => {}
        }
        let now = SystemTime::now();
        let stat = match folder.stat(name) {
            Ok(Some(stat)) => stat,
            Ok(None) => return Ok(None),
            Err(_) => return Ok(Some((Entry::LeftOut(Unreadable, None), None, UNTRUSTED))),
        };
        let kind = type_of(&stat);
        let held = match kind {
            _ if name.eq_ignore_ascii_case(b".git") => Err(Git),
            _ if self.rules.ignores(path, kind == FileType::Directory) => Err(Ignored),
            FileType::Directory => self.folder(folder, name, path, &stat, has_new_rules)?,
            FileType::RegularFile => self.file(folder, name, &stat, now)?,
            FileType::Symlink => match folder.read_link(name) {
                Ok(target) => {
                    let link = Version { mode: SYMLINK, blob: self.writer.add(&target)? };
                    Ok((Entry::File(link), None, settled_stamp(&stat, now)))
                }
                Err(_) => Err(Unreadable),
            },
            _ => Err(Special),
        };
        Ok(Some(held.unwrap_or_else(|reason| {
            let trace = Trace::of(folder, name, &stat);
            // Every git command changes a repository's times, and that alone should make no new snapshot.
            let trace = if reason == Git { Trace { size: 0, changed: 0, ..trace } } else { trace };
            let stamp = if reason == Unreadable { UNTRUSTED } else { settled_stamp(&stat, now) };
            (Entry::LeftOut(reason, Some(trace)), None, stamp)
        })))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn folder(
        &mut self,
        parent: &Folder,
        name: &[u8],
        path: &[u8],
        stat: &Stat,
        has_new_rules: bool,
    ) -> Result<Result<Seen, LeftOutReason>, SnapshotError> {
        // A revert would put back the server's own database.
        if Some((stat.st_dev as u64, stat.st_ino)) == self.store_dir {
            return Err(SnapshotError::StoreInWorkspace);
        }
        if is_too_deep(path) {
            return Ok(Err(TooDeep));
        }
        let Ok((names, folder)) = parent.child(name).and_then(|folder| Ok((self.list(&folder, path)?, folder))) else {
            return Ok(Err(Unreadable));
        };
        let listing = self.walk(&folder, path, names, has_new_rules)?;
        Ok(Ok((Entry::Folder { mode: mode_of(stat) }, Some(listing), SUBFOLDER)))
    }

    fn file(
        &mut self,
        folder: &Folder,
        name: &[u8],
        stat: &Stat,
        now: SystemTime,
    ) -> Result<Result<Seen, LeftOutReason>, SnapshotError> {
        let limit = self.limits.settings.max_file_bytes;
        if length_of(stat) > limit {
            return Ok(Err(TooLarge));
        }
        Ok(match folder.read_file(name, limit.saturating_add(1), &mut self.buffer) {
            Err(_) => Err(Unreadable),
            Ok(_) if self.buffer.len() as u64 > limit => Err(TooLarge),
            Ok(stat) => {
                let version = Version { mode: mode_of(&stat), blob: self.writer.add(&self.buffer)? };
                Ok((Entry::File(version), None, settled_stamp(&stat, now)))
            }
        })
    }
}
