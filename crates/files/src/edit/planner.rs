//! Works an edit out on copies of its files in memory. Each part of a patch finds them as the parts before left them.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::budget::Budget;
use super::diff::Summary;
use super::parse::{Action, FilePatch, parse};
use super::plan::{FilePlan, Moved, Plan};
use super::text::{Edited, check_lines, check_seen, edit_masked, overwrite, splice, text_of};
use super::{patch, replace};
use crate::atomic::Original;
use crate::document::{Document, Encoding};
use crate::seen::Version;
use crate::tool::clip;
use crate::workspace::shown;
use crate::{FileError, MAX_FILE_BYTES, Mistake, PatchArgs, ReplaceArgs, Seen, Workspace, WriteArgs};

/// The most that the files of one patch may hold together. A file counts for each part that names it.
const MAX_TOTAL_BYTES: usize = 2 * MAX_FILE_BYTES;
/// Past this, a preview gives only the name of each further file, and how many of its lines change.
const MAX_TOTAL_PREVIEW_BYTES: usize = 512_000;
const MAX_NAME_BYTES: usize = 200;

pub(super) struct Planner<'a> {
    workspace: &'a Workspace,
    files: Vec<WorkingCopy>,
    bytes_opened: usize,
}

/// A file as it was found, and what has been made of it so far.
struct WorkingCopy {
    found: Option<Arc<Vec<u8>>>,
    /// Whether it has been edited as Windows-1252, which is a guess.
    is_legacy: bool,
    plan: FilePlan,
}

impl<'a> Planner<'a> {
    pub(super) fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, files: Vec::new(), bytes_opened: 0 }
    }

    pub(super) fn write(&mut self, args: &WriteArgs, seen: &Seen) -> Result<(), Mistake> {
        let at = self.open(&args.path)?;
        self.edit(at, |document| Ok((overwrite(document, &args.content)?, Vec::new())))?;
        let WorkingCopy { found, plan, .. } = &mut self.files[at];
        plan.is_written_whole = true;
        let document = found.as_ref().and_then(|bytes| Document::decode(bytes));
        let Some((document, before)) = document.zip(plan.before) else { return Ok(()) };
        // Overwriting an empty file, or a file with its own content, can lose nothing.
        if !document.text.is_empty() && plan.bytes != *found {
            check_seen(seen.knowledge(&shown(&plan.path), &before.etag()), &document.text)
                .map_err(|Mistake(problem)| Mistake::at(&args.path, problem))?;
        }
        if let Some(ends) = document.hidden_line_ends().filter(|_| !args.content.contains("\r\n")) {
            plan.notes.push(format!("It keeps its {ends} line ends. To change them, use a command."));
        }
        Ok(())
    }

    pub(super) fn replace(&mut self, args: &ReplaceArgs) -> Result<(), Mistake> {
        let at = self.open_existing(&args.path)?;
        self.edit(at, |document| Ok((splice(document, replace::splices(document, args)?)?, Vec::new())))
    }

    pub(super) fn patch(&mut self, args: &PatchArgs) -> Result<(), Mistake> {
        let (parts, budget) = (parse(&args.patch)?, Budget::default());
        let names = self.names(&args.path, &parts)?;
        for (part, name) in parts.iter().zip(names) {
            self.patch_file(name, part, &budget).map_err(|Mistake(problem)| match parts.len() {
                1 => Mistake(problem),
                _ => Mistake(format!("No file was changed. {problem}")),
            })?;
        }
        Ok(())
    }

    /// The file of each part of a patch, and where any of them is moved to.
    pub(super) fn all_names<'p>(&self, args: &'p PatchArgs) -> Result<Vec<&'p str>, Mistake> {
        let parts = parse(&args.patch)?;
        Ok(self.names(&args.path, &parts)?.into_iter().chain(parts.iter().filter_map(FilePatch::moved_to)).collect())
    }

    /// The file of each part of a patch. `path` is that of a patch for one file, and otherwise may only agree.
    fn names<'p>(&self, path: &'p str, parts: &[FilePatch<'p>]) -> Result<Vec<&'p str>, Mistake> {
        let resolved = self.workspace.resolve(path).map_err(|error| Mistake::at(path, error))?;
        let path = Some(path).filter(|_| resolved != Path::new(""));
        let is_path = |name: &str| self.workspace.resolve(name).is_ok_and(|other| other == resolved);
        let has_path = |part: &FilePatch<'p>| part.name.is_none_or(is_path) || part.moved_to().is_some_and(is_path);
        match (path, parts) {
            // Which file goes is never left to a likeness of names.
            (Some(path), [only @ FilePatch { action: Action::Update | Action::Add, .. }])
                if only.may_name([Path::new(path), &resolved]) =>
            {
                return Ok(vec![path]);
            }
            (Some(path), [first, ..]) if !parts.iter().any(has_path) => {
                let name = clip(first.name.unwrap_or_default(), MAX_NAME_BYTES);
                let fix = "Leave `path` out, or make it agree with the header";
                return Err(Mistake::at(path, format!("the patch's header names another file, {name:?}. {fix}.")));
            }
            _ => {}
        }
        let name = |part: &FilePatch<'p>| match part.name.or(path) {
            None => Err(Mistake::new("the patch names no file. Give `path`, or a line `*** Update File: PATH`.")),
            Some(name) if name.contains('\\') || part.moved_to().is_some_and(|name| name.contains('\\')) => {
                Err(Mistake::at(name, "write the names in a patch with `/`, and with no escapes."))
            }
            Some(name) => Ok(name),
        };
        parts.iter().map(name).collect()
    }

    fn patch_file(&mut self, name: &str, part: &FilePatch<'_>, budget: &Budget) -> Result<(), Mistake> {
        let may_create = part.action == Action::Add || (part.action == Action::Update && part.only_adds());
        let at = if may_create { self.open(name) } else { self.open_existing(name) }?;
        if may_create || !part.hunks.is_empty() {
            self.edit(at, |document| {
                check_lines(&document.text, [])?;
                let (splices, notes) = patch::splices(&document.text, part, budget)?;
                Ok((splice(document, splices)?, notes))
            })?;
        }
        match part.action {
            Action::Update | Action::Add => Ok(()),
            Action::Delete => {
                let rest = self.remove(at, name)?;
                self.files[at].plan.origin = None;
                if !part.hunks.is_empty() && !text_of(&rest).is_empty() {
                    let fix = "To delete it anyway, write `*** Delete File: PATH` with no lines";
                    return Err(Mistake::at(name, format!("the file holds more than the patch removes. {fix}.")));
                }
                Ok(())
            }
            Action::MoveTo(target) => self.rename(at, name, target),
        }
    }

    fn rename(&mut self, at: usize, name: &str, target: &str) -> Result<(), Mistake> {
        let to = self.open(target)?;
        if to == at {
            return Ok(());
        }
        if self.files[to].plan.bytes.is_some() {
            return Err(Mistake::at(
                target,
                "the file exists. To move another onto it, delete it earlier in the patch.",
            ));
        }
        let bytes = Some(self.remove(at, name)?);
        let WorkingCopy { found, is_legacy, plan: source } = &mut self.files[at];
        let origin = source.origin.take().or_else(|| found.as_ref().map(|_| source.path.clone()));
        let (is_legacy, is_written_whole, notes) =
            (*is_legacy, source.is_written_whole, std::mem::take(&mut source.notes));
        let target = &mut self.files[to];
        target.is_legacy = is_legacy;
        target.plan = FilePlan { bytes, origin, is_written_whole, notes, ..std::mem::take(&mut target.plan) };
        Ok(())
    }

    /// Takes a file away, and gives what it held.
    fn remove(&mut self, at: usize, name: &str) -> Result<Arc<Vec<u8>>, Mistake> {
        if self.workspace.is_link(name.as_ref()) {
            return Err(Mistake::at(name, "this is a symbolic link. To delete or move it, use a command."));
        }
        Ok(self.files[at].plan.bytes.take().unwrap_or_default())
    }

    /// Where in `files` a path's copy is. The file need not exist.
    fn open(&mut self, asked: &str) -> Result<usize, Mistake> {
        let explain = |error| self.workspace.explain(asked, error);
        let path = self.workspace.resolve_file(asked).map_err(explain)?;
        let at = self.files.iter().position(|file| file.plan.path == path).unwrap_or(self.files.len());
        if at == self.files.len() {
            let original = Original::find(&self.workspace.dir, &path).map_err(explain)?;
            original.as_ref().map_or(Ok(()), Original::check_replaceable).map_err(explain)?;
            let before = original.as_ref().map(Original::version);
            let found = original.map(|original| Arc::new(original.bytes));
            let plan = FilePlan { asked: asked.to_owned(), path, before, bytes: found.clone(), ..FilePlan::default() };
            self.files.push(WorkingCopy { found, is_legacy: false, plan });
        }
        self.bytes_opened += self.files[at].plan.bytes.as_ref().map_or(0, |bytes| bytes.len());
        if self.bytes_opened > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES >> 20;
            return Err(Mistake(format!("the patch's files hold more than {limit} MiB together. Send it in parts.")));
        }
        Ok(at)
    }

    fn open_existing(&mut self, asked: &str) -> Result<usize, Mistake> {
        let at = self.open(asked)?;
        self.files[at].plan.bytes.as_ref().map(|_| at).ok_or_else(|| self.workspace.explain(asked, FileError::NotFound))
    }

    fn edit(&mut self, at: usize, edit: impl Fn(&Document<'_>) -> Result<Edited, Mistake>) -> Result<(), Mistake> {
        let WorkingCopy { is_legacy, plan, .. } = &mut self.files[at];
        let old = plan.bytes.take();
        let document = old.as_ref().map_or(Some(Document::EMPTY), |bytes| Document::decode(bytes));
        let binary = || Mistake::at(&plan.asked, "this is binary data. Change or remove it with a command.");
        let document = document.ok_or_else(binary)?;
        let (bytes, notes) = edit_masked(&document, &self.workspace.mask, edit)
            .map_err(|Mistake(problem)| Mistake::at(&plan.asked, problem))?;
        *is_legacy = document.encoding == Encoding::Legacy;
        plan.is_written_whole |= document.text.is_empty();
        plan.notes.extend(notes);
        plan.bytes = Some(Arc::new(bytes));
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Plan, Mistake> {
        self.files.retain(|file| file.found.is_some() || file.plan.bytes.is_some());
        if self.files.is_empty() {
            return Err(Mistake::new("the patch deletes the files that it adds, and so changes nothing."));
        }
        let sources = Vec::from_iter(self.files.iter().map(|file| self.source_of(file)));
        let mut room = MAX_TOTAL_PREVIEW_BYTES;
        for (at, &source) in sources.iter().enumerate() {
            let is_source = sources.contains(&Some(at));
            let summary = match is_source {
                true => Summary::default(),
                false => self.summary(&self.files[source.unwrap_or(at)], &self.files[at].plan, room),
            };
            room = room.saturating_sub(summary.diff.len());
            let moved = source.map(|source| Moved::From(shown(&self.files[source].plan.path)));
            let WorkingCopy { is_legacy, plan, .. } = &mut self.files[at];
            if *is_legacy && summary.adds_non_ascii {
                plan.notes.push("The file is not UTF-8, so the new text was written as Windows-1252.".to_owned());
            }
            plan.after = plan.bytes.as_ref().map(|bytes| Version::of(bytes));
            (plan.summary, plan.moved) = (summary, moved.or(is_source.then_some(Moved::Away)));
        }
        Ok(Plan { files: self.files.into_iter().map(|file| file.plan).collect() })
    }

    /// For a new file that is the end of a plain move: the file that goes.
    fn source_of(&self, file: &WorkingCopy) -> Option<usize> {
        let origin = file.plan.origin.as_ref().filter(|_| file.found.is_none())?;
        self.files.iter().position(|source| source.plan.path == *origin && source.plan.bytes.is_none())
    }

    fn summary(&self, old: &WorkingCopy, new: &FilePlan, room: usize) -> Summary {
        let paths = [&old.plan.path, &new.path].map(|path| shown(path));
        let is_bare_move = paths[0] != paths[1] && old.found == new.bytes;
        // What a file held may be binary or too long to compare, if it was only deleted or moved.
        let is_comparable = |bytes: &[u8]| Document::decode(bytes).is_some_and(|it| check_lines(&it.text, []).is_ok());
        let sides = [(&old.found, false), (&new.bytes, new.origin.is_none())];
        let texts = sides.map(|(bytes, is_edited)| {
            let bytes = bytes.as_ref()?;
            let is_shown = !is_bare_move && (is_edited || is_comparable(bytes));
            Some(if is_shown { text_of(bytes) } else { Cow::Borrowed("") })
        });
        let texts = texts.each_ref().map(|text| text.as_ref().map(|text| self.workspace.mask.text(text)));
        let side = |at: usize| texts[at].as_deref().map(|text| (paths[at].as_str(), text));
        Summary::of(side(0), side(1), room)
    }
}
