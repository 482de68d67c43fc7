//! Plans a revert or a restore, and stores all that it will replace or remove.
//!
//! A plan is two small snapshots, of only the paths that it changes: as they are now, and as they will be. So it can
//! be carried out again after a crash, and is itself a change that can be taken back.

mod renames;
mod trails;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::apply::Plan;
use crate::folder::{Folder, ancestors, changed_at, display, join, mode_of, name_of, written_at};
use crate::left_out::LeftOutList;
use crate::manifest::{Entry, Manifest, Version, git_mode, same_exactly};
use crate::present::{Present, PresentFile, stat_at, trace_at};
use crate::store::{Common, Hash, Rank, Store, Writer, Writing, id_of};
use crate::{LeftOut, SnapshotError, SnapshotId, SnapshotSettings, Stop};
use trails::{FileTrail, FolderTrail, Trails, at_or_below};

/// A file's times lag the clock by up to one tick of the kernel.
const TICK_MS: u64 = 10;

/// One change to the files: a turn's, or an earlier revert's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Span {
    pub from: SnapshotId,
    pub to: SnapshotId,
    /// When the turn ran, if it was one.
    pub turn: Option<TurnTimes>,
}

/// In milliseconds since 1970.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TurnTimes {
    pub began_ms: u64,
    pub ended_ms: u64,
}

/// What to take back.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct UndoRequest {
    /// Oldest first.
    pub spans: Vec<Span>,
    /// For a restore: the checkpoint's snapshot. Without it, each file goes back to what its first change found.
    pub target: Option<SnapshotId>,
    /// Files to leave alone, because a client saved them.
    pub saved: BTreeSet<String>,
    /// Files that a file tool is known to have changed.
    pub edited: BTreeSet<String>,
    /// Replaces later work too, which is kept like all else.
    pub force: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum UndoPlan {
    /// Give `from` and `to` to [`crate::Snapshots::apply`].
    Ready {
        from: SnapshotId,
        to: SnapshotId,
        /// Files that will not be put back.
        skipped: Vec<String>,
        left_out: Vec<LeftOut>,
    },
    /// Later work would be overwritten in these files. Nothing was stored.
    Conflicts(Vec<String>),
}

pub(crate) fn plan(
    workspace: &Folder,
    store: &mut Store,
    request: &UndoRequest,
    settings: &SnapshotSettings,
    stop: &Stop,
) -> Result<UndoPlan, SnapshotError> {
    let (trails, left_out) = follow(store, request, stop)?;
    let mut planner = Planner {
        workspace,
        request,
        trails: &trails,
        writer: Writer::new(store, settings, Writing::WhatIsNew),
        max_file_bytes: settings.max_file_bytes,
        returning: trails.files.values().filter_map(|trail| Some(trail.wanted?.blob.hash)).collect(),
        moved: HashSet::new(),
        stranded: HashSet::new(),
        from: Manifest::default(),
        to: Manifest::default(),
        left_out,
        skipped: BTreeSet::new(),
        conflicts: BTreeSet::new(),
    };
    planner.find_renamed();
    planner.find_replaced();
    for (path, trail) in &trails.files {
        stop.check()?;
        planner.plan_file(path, trail)?;
    }
    trails.folders.iter().for_each(|(path, trail)| planner.plan_folder(path, trail));

    let Planner { mut writer, from, to, left_out, skipped, mut conflicts, .. } = planner;
    if !request.force {
        conflicts.extend(Plan::new(workspace, &from, &to)?.conflicts());
    }
    if !conflicts.is_empty() {
        return Ok(UndoPlan::Conflicts(Vec::from_iter(conflicts)));
    }
    let roots = [writer.add_manifest(&from)?, writer.add_manifest(&to)?];
    writer.commit(&roots, Rank::Undo)?;
    let [from, to] = roots.each_ref().map(id_of);
    Ok(UndoPlan::Ready { from, to, skipped: Vec::from_iter(skipped), left_out: left_out.finish(&request.edited) })
}

fn follow(store: &mut Store, request: &UndoRequest, stop: &Stop) -> Result<(Trails, LeftOutList), SnapshotError> {
    let target = request.target.as_ref().map(|id| store.load(id)).transpose()?;
    let mut left_out = target.as_ref().map(|target| LeftOutList::between(target, target)).unwrap_or_default();
    let (mut trails, common) = (Trails::default(), if target.is_some() { Common::Nothing } else { Common::LeftOut });
    for span in &request.spans {
        stop.check()?;
        let [from, to] = store.load_both([&span.from, &span.to], common)?;
        trails.follow(span, &from, &to);
        left_out.add(&from, &to);
    }
    if let Some(target) = &target {
        trails.aim_at(target);
    }
    Ok((trails, left_out))
}

struct Planner<'a> {
    workspace: &'a Folder,
    request: &'a UndoRequest,
    trails: &'a Trails,
    writer: Writer<'a>,
    max_file_bytes: u64,
    /// The contents that are put back somewhere.
    returning: HashSet<Hash>,
    /// New names of things that snapshots did not hold: those that get their old name back, and those that cannot.
    moved: HashSet<&'a [u8]>,
    stranded: HashSet<&'a [u8]>,
    from: Manifest,
    to: Manifest,
    left_out: LeftOutList,
    skipped: BTreeSet<String>,
    conflicts: BTreeSet<String>,
}

impl Planner<'_> {
    fn plan_file(&mut self, path: &[u8], trail: &FileTrail) -> Result<(), SnapshotError> {
        let sizes = [trail.wanted, trail.expected].into_iter().flatten().map(|version| version.blob.size);
        let limit = sizes.fold(self.max_file_bytes, u64::max);
        let (name, force) = (display(path), self.request.force);
        let is_saved = self.request.saved.contains(&name);
        let found = Present::at(self.workspace, path, limit).map_err(SnapshotError::workspace)?;
        if is_within(&self.moved, path) {
            // The rename would take later work with it.
            let is_as_left = match &found {
                Present::File(file) => trail.accounts_for(Some(file.version)),
                Present::NoFile => true,
                Present::Foreign => false,
            };
            self.conflicts.extend((!is_as_left && trail.unseen_since.is_none() && !force).then_some(name));
            return Ok(());
        }
        let file = match found {
            Present::File(file) => Some(file),
            Present::NoFile => None,
            // It cannot be kept, so it is not replaced.
            Present::Foreign => {
                let is_expected = is_saved || force || trail.unseen_since.is_some();
                if is_expected { &mut self.skipped } else { &mut self.conflicts }.insert(name);
                return Ok(());
            }
        };
        let (present, goal) = (file.as_ref().map(|file| file.version), goal(trail, file.as_deref()));
        if same_exactly(present, goal) {
            return Ok(());
        }
        let is_later_work = match trail.unseen_since {
            Some(ended_ms) => file.as_ref().is_some_and(|file| changed_at(&file.stat) / 1_000_000 > ended_ms),
            None => !trail.accounts_for(present),
        };
        if is_saved || (is_later_work && trail.unseen_since.is_some()) {
            self.skipped.insert(name);
        } else if (is_later_work || trail.is_shared) && !force {
            self.conflicts.insert(name);
        } else if file.as_ref().map_or_else(|| self.is_blocked(path), |file| self.is_only_copy(path, trail, file)) {
            self.skipped.insert(name);
        } else {
            if let Some(file) = &file {
                self.writer.add(&file.bytes)?;
            }
            self.from.entries.extend(present.map(|version| (path.to_vec(), Entry::File(version))));
            self.to.entries.extend(goal.map(|version| (path.to_vec(), Entry::File(version))));
            if trail.unseen_since.is_some() {
                self.left_out.remove(path);
            }
        }
        Ok(())
    }

    /// Whether the changes left a folder here that cannot go, because of something in it that snapshots do not hold.
    fn is_blocked(&self, path: &[u8]) -> bool {
        at_or_below(&self.trails.arrived, path)
            .any(|(path, _)| !is_within(&self.moved, path) && stat_at(self.workspace, path).is_some())
    }

    /// Whether a turn seems to have made this file from one that snapshots did not hold. Such a file stays in sight,
    /// though it could be had back from the store.
    fn is_only_copy(&self, path: &[u8], trail: &FileTrail, file: &PresentFile) -> bool {
        if is_within(&self.stranded, path) {
            return true;
        }
        // By content, since one turn may write a file and the next rename it. What a revert wrote is no turn's.
        let hash = &file.version.blob.hash;
        let began_ms = self.trails.first_seen.get(hash).copied().unwrap_or(trail.began_ms);
        let Some(began_ms) = began_ms.filter(|_| !self.returning.contains(hash)) else {
            return false;
        };
        // Made and last written before the turn: it was moved out of an ignored folder, or in from outside.
        let is_old = |nanoseconds: u64| nanoseconds != 0 && nanoseconds / 1_000_000 + TICK_MS < began_ms;
        let was_moved_in = file.stat.st_nlink == 1
            && is_old(written_at(&file.stat))
            && trace_at(self.workspace, path).is_some_and(|trace| is_old(trace.born));
        // As `cp .env .env.bak; rm .env` leaves it: the same size, and a like name.
        let mut originals = self.trails.overwritten.get(&file.version.blob.size).into_iter().flatten();
        was_moved_in || (trail.wanted.is_none() && originals.any(|original| has_stem_of(name_of(path), original)))
    }

    fn plan_folder(&mut self, path: &[u8], &FolderTrail { wanted, expected }: &FolderTrail) {
        let present = self.workspace.descend(path).and_then(|folder| folder.own_stat()).ok().map(|it| mode_of(&it));
        // A `.git` keeps its folder from going, and snapshots of format 1 cannot name it in `left_out`.
        if self.trails.omits_git && wanted.is_none() && stat_at(self.workspace, &join(path, b".git")).is_some() {
            self.skipped.insert(display(path));
        }
        // A folder that someone has since made, removed or given other permissions stays so. An empty one always goes.
        let is_ours = present == expected || wanted.is_none() || self.request.force;
        if present != wanted && is_ours && !is_within(&self.moved, path) {
            for (side, mode) in [(&mut self.from, present), (&mut self.to, wanted)] {
                if let Some(mode) = mode {
                    side.entries.entry(path.to_vec()).or_insert(Entry::Folder { mode });
                }
            }
        }
    }
}

/// The version to put back. Where the changes left its permissions alone, those that it has now stay.
fn goal(trail: &FileTrail, present: Option<&PresentFile>) -> Option<Version> {
    let wanted = trail.wanted?;
    let is_untouched = trail.unseen_since.is_none() && trail.expected.is_some_and(|left| left.mode == wanted.mode);
    let mode =
        present.map(|file| file.version.mode).filter(|&mode| is_untouched && git_mode(mode) == git_mode(wanted.mode));
    Some(Version { mode: mode.unwrap_or(wanted.mode), ..wanted })
}

fn is_within(paths: &HashSet<&[u8]>, path: &[u8]) -> bool {
    !paths.is_empty() && ancestors(path).chain([path]).any(|path| paths.contains(path))
}

/// The stem of `.env.local` is `env`.
fn has_stem_of(name: &[u8], original: &[u8]) -> bool {
    let stem = original.split(|&byte| byte == b'.').find(|part| !part.is_empty());
    stem.is_some_and(|stem| name.windows(stem.len()).any(|part| part == stem))
}
