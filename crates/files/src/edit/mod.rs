//! Edits, in two steps: a plan that can be shown for approval, and then its application to the same content.

mod budget;
mod diff;
mod heading;
mod hunk;
mod nearest;
mod parse;
mod patch;
mod plan;
mod planner;
mod replace;
mod text;

use std::path::Path;

pub use plan::Plan;

use crate::atomic::Original;
use crate::transaction::{Change, Failure};
use crate::{Edit, FileError, Mistake, Output, Seen, Workspace};
use plan::FilePlan;
use planner::Planner;

impl Workspace {
    /// Works out an edit against the files as they are now. Changes nothing.
    pub fn plan(&self, edit: &Edit, seen: &Seen) -> Result<Plan, Mistake> {
        let mut planner = Planner::new(self);
        match edit {
            Edit::Write(args) => planner.write(args, seen)?,
            Edit::Replace(args) => planner.replace(args)?,
            Edit::Patch(args) => planner.patch(args)?,
        }
        planner.finish()
    }

    /// The paths that [`Self::plan`] would open, as they are written. None for a patch that cannot be read.
    pub(crate) fn names_in<'a>(&self, edit: &'a Edit) -> Vec<&'a str> {
        match edit {
            Edit::Patch(args) => Planner::new(self).all_names(args).unwrap_or_default(),
            edit => vec![edit.path()],
        }
    }

    /// Whether each path still leads to the same file, with the content that was planned against.
    pub fn is_current(&self, plan: &Plan) -> bool {
        plan.files.iter().all(|file| self.is_as_planned(file))
    }

    /// Makes the edit, durably, unless a file has changed since it was planned. Each file changes atomically, and if one
    /// cannot, the others are put back.
    pub fn apply(&self, plan: Plan, seen: &Seen) -> Result<Output, Mistake> {
        self.apply_logged(plan, seen, None)
    }

    /// As [`Self::apply`]. While several files change, there is a file at `log`, outside the workspace, with which
    /// [`Self::recover`] puts them back after a crash.
    pub fn apply_logged(&self, plan: Plan, seen: &Seen, log: Option<&Path>) -> Result<Output, Mistake> {
        // The content of a file that changes is checked as it is replaced.
        let is_stale =
            |file: &&FilePlan| !if file.is_unchanged() { self.is_as_planned(file) } else { self.leads_to(file) };
        if let Some(file) = plan.files.iter().find(is_stale) {
            return Err(Mistake::at(&file.asked, FileError::Changed));
        }
        let changed = Vec::from_iter(plan.files.iter().filter(|file| !file.is_unchanged()));
        match changed[..] {
            [] => {}
            [FilePlan { asked, path, before, bytes: Some(bytes), origin: None, .. }] => {
                self.save(path, bytes, |now| now == *before).map_err(|error| Mistake::at(asked, error))?;
            }
            _ => self.change_together(&changed, log)?,
        }
        Ok(plan.output(seen))
    }

    fn change_together(&self, files: &[&FilePlan], log: Option<&Path>) -> Result<(), Mistake> {
        let changes = files.iter().map(|file| Change {
            path: &file.path,
            before: file.before,
            bytes: file.bytes.as_ref().map(|bytes| bytes.as_slice()),
            origin: file.origin.as_deref(),
        });
        self.transact(&Vec::from_iter(changes), log).map_err(|Failure { at, error, is_undone }| {
            let outcome = match is_undone {
                true => "No file was changed.",
                false => "The files before it could not all be put back: read them.",
            };
            Mistake::at(&files[at].asked, format!("{error} {outcome}"))
        })
    }

    fn is_as_planned(&self, file: &FilePlan) -> bool {
        let found = || Original::find(&self.dir, &file.path);
        self.leads_to(file) && found().is_ok_and(|now| now.as_ref().map(Original::version) == file.before)
    }

    fn leads_to(&self, file: &FilePlan) -> bool {
        self.resolve(&file.asked).is_ok_and(|path| path == file.path)
    }
}
