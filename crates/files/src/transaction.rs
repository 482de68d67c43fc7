//! Changes several files: all of them or none, also across a crash.
//!
//! First a log names every file and draft. Then each new content is written to a draft, and each old one kept in another.
//! Only then are the files replaced, one by one. Whoever finds the log after a crash puts back those that were.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::atomic::{Original, Slot, flush, new_draft_name};
use crate::seen::Version;
use crate::{FileError, Workspace};

/// What is to become of one resolved path.
pub(crate) struct Change<'a> {
    pub(crate) path: &'a Path,
    /// What must be there. `None` for nothing.
    pub(crate) before: Option<Version>,
    /// `None` to remove the file.
    pub(crate) bytes: Option<&'a [u8]>,
    /// Another file, whose owner, mode and attributes it gets.
    pub(crate) origin: Option<&'a Path>,
}

pub(crate) struct Failure {
    /// Which change could not be made.
    pub(crate) at: usize,
    pub(crate) error: FileError,
    /// Whether all files are as they were.
    pub(crate) is_undone: bool,
}

/// A change, as the log has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    path: PathBuf,
    before: Option<String>,
    after: Option<String>,
    /// The names, beside the file, of its new content and its old.
    draft: String,
    backup: String,
    /// The folders that are made for it, innermost first.
    folders: Vec<PathBuf>,
}

impl Workspace {
    pub(crate) fn transact(&self, changes: &[Change<'_>], log: Option<&Path>) -> Result<(), Failure> {
        let steps = Vec::from_iter(changes.iter().map(|change| self.step(change)));
        let begin = |log| self.recover(log).and_then(|()| write_log(log, &steps).map_err(FileError::Io));
        let _lock = log.map(begin).transpose().map_err(|error| Failure { at: 0, error, is_undone: true })?;
        let outcome = self.carry_out(changes, &steps);
        self.sweep(&steps);
        if let Some(Err(error)) = log.map(remove_log) {
            tracing::warn!(kind = %error.kind(), "the log of a patch could not be removed");
        }
        outcome
    }

    /// If a crash cut off the edit that was given this `log`, leaves its files all changed or all as they were. A file
    /// that someone has changed since is left alone.
    pub fn recover(&self, log: &Path) -> Result<(), FileError> {
        let file = match fs::File::options().read(true).write(true).open(log) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(FileError::Io)?,
        };
        // Its writer holds the lock for as long as it lives.
        file.try_lock().map_err(|error| FileError::Io(error.into()))?;
        let text = fs::read(log).map_err(FileError::Io)?;
        // Nothing is touched until the whole log is written.
        let steps: Vec<Step> = serde_json::from_slice(&text).unwrap_or_default();
        let made = Vec::from_iter(steps.iter().filter(|step| self.find(step, &step.after).is_ok()));
        // Backups go only once all files are changed.
        let has_backup =
            |step: &&Step| step.before.is_none() || self.dir.exists(step.path.with_file_name(&step.backup));
        if made.len() < steps.len() && made.iter().all(has_backup) {
            made.iter().try_for_each(|step| self.undo(step))?;
        }
        self.sweep(&steps);
        remove_log(log).map_err(FileError::Io)
    }

    pub(crate) fn step(&self, change: &Change<'_>) -> Step {
        Step {
            path: change.path.to_owned(),
            before: change.before.map(Version::etag),
            after: change.bytes.map(|bytes| Version::of(bytes).etag()),
            draft: new_draft_name(),
            backup: new_draft_name(),
            folders: self.missing_folders(change.path).into_iter().map(Path::to_owned).collect(),
        }
    }

    fn carry_out(&self, changes: &[Change<'_>], steps: &[Step]) -> Result<(), Failure> {
        for (at, (change, step)) in changes.iter().zip(steps).enumerate() {
            self.stage(change, step).map_err(|error| Failure { at, error, is_undone: true })?;
        }
        for (at, step) in steps.iter().enumerate() {
            self.publish(step).map_err(|error| {
                let stuck = steps[..at].iter().filter(|step| self.undo(step).is_err()).count();
                Failure { at, error, is_undone: stuck == 0 }
            })?;
        }
        Ok(())
    }

    /// Does all that needs room on the disk, and changes no file.
    pub(crate) fn stage(&self, change: &Change<'_>, step: &Step) -> Result<(), FileError> {
        self.make_folders(&Vec::from_iter(step.folders.iter().map(PathBuf::as_path)))?;
        let origin = change.origin.map(|origin| Original::find(&self.dir, origin)).transpose()?.flatten();
        let slot = self.slot(&step.path)?;
        let original = self.find(step, &step.before)?;
        original.as_ref().map_or(Ok(()), Original::check_replaceable)?;
        let Some(bytes) = change.bytes else { return Ok(()) };
        slot.write_draft(&step.draft, origin.as_ref().or(original.as_ref()), bytes)?;
        if let Some(original) = &original {
            slot.write_draft(&step.backup, Some(original), &original.bytes)?;
            flush(&slot.folder);
        }
        Ok(())
    }

    pub(crate) fn publish(&self, step: &Step) -> Result<(), FileError> {
        self.change_slot(step, &step.before, |slot, original| match step.after {
            Some(_) => slot.publish(original, &step.draft),
            None => slot.folder.rename(slot.name, &slot.folder, &step.backup).map_err(FileError::of_path),
        })
    }

    fn undo(&self, step: &Step) -> Result<(), FileError> {
        self.change_slot(step, &step.after, |slot, ours| match step.before {
            Some(_) => slot.publish(ours, &step.backup),
            None => slot.folder.remove_file(slot.name).map_err(FileError::of_path),
        })
    }

    /// Makes a durable change to a step's file, if that has the version `expected`.
    fn change_slot(
        &self,
        step: &Step,
        expected: &Option<String>,
        change: impl FnOnce(&Slot<'_>, Option<&Original>) -> Result<(), FileError>,
    ) -> Result<(), FileError> {
        let slot = self.slot(&step.path)?;
        change(&slot, self.find(step, expected)?.as_ref())?;
        flush(&slot.folder);
        Ok(())
    }

    /// A step's file, if it has the version `expected`.
    fn find(&self, step: &Step, expected: &Option<String>) -> Result<Option<Original>, FileError> {
        let found = Original::find(&self.dir, &step.path)?;
        if found.as_ref().map(|file| file.version().etag()) == *expected { Ok(found) } else { Err(FileError::Changed) }
    }

    /// Removes the drafts that are left, and the folders that were made for nothing.
    fn sweep(&self, steps: &[Step]) {
        for step in steps {
            for name in [&step.draft, &step.backup] {
                let _ = self.dir.remove_file(step.path.with_file_name(name));
            }
        }
        // Only an empty folder can be removed, so this takes back nothing but our own work.
        steps.iter().flat_map(|step| &step.folders).for_each(|folder| drop(self.dir.remove_dir(folder)));
    }
}

/// The log is locked until the file that this gives is closed.
pub(crate) fn write_log(path: &Path, steps: &[Step]) -> io::Result<fs::File> {
    let mut log = fs::File::create_new(path)?;
    log.try_lock()?;
    log.write_all(&serde_json::to_vec(steps)?)?;
    log.sync_all()?;
    flush_parent(path)?;
    Ok(log)
}

/// Durably: a log that came back after a loss of power could take back a later change.
fn remove_log(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    flush_parent(path)
}

fn flush_parent(path: &Path) -> io::Result<()> {
    fs::File::open(path.with_file_name("."))?.sync_all()
}
