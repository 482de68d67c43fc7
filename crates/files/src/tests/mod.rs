//! Every test works on real files in a folder of its own, through the public API.

mod bytes;
mod editor;
mod edits;
mod headings;
mod instructions;
mod patches;
mod paths;
mod pictures;
mod reading;
mod searching;
mod several_files;
mod watching;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use crate::*;

static GO_ON: AtomicBool = AtomicBool::new(false);

/// A workspace and one agent in it. The root has a parent of its own, which stands for all that is outside.
struct Project {
    parent: tempfile::TempDir,
    workspace: Workspace,
    seen: Seen,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let parent = tempfile::tempdir().unwrap();
        fs::create_dir(parent.path().join("root")).unwrap();
        let workspace = Workspace::open(&parent.path().join("root")).unwrap();
        let project = Self { parent, workspace, seen: Seen::default() };
        files.iter().for_each(|(path, text)| project.set(path, text));
        project
    }

    fn path(&self, path: &str) -> PathBuf {
        self.parent.path().join("root").join(path)
    }

    fn set(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    fn link(&self, path: &str, target: impl AsRef<std::path::Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    fn page(&self, path: &str, offset: Option<usize>, limit: Option<usize>) -> Result<Output, Mistake> {
        self.workspace.read(&ReadArgs { path: path.into(), offset, limit }, &self.seen)
    }

    fn read(&self, path: &str) -> Result<String, Mistake> {
        self.page(path, None, None).map(|output| output.text)
    }

    fn edit(&self, edit: Edit) -> Result<String, Mistake> {
        let plan = self.workspace.plan(&edit, &self.seen)?;
        self.workspace.apply(plan, &self.seen).map(|output| output.text)
    }

    fn glob(&self, pattern: &str, directory: Option<&str>) -> Result<String, Mistake> {
        let args = GlobArgs { pattern: pattern.into(), directory: directory.map(Into::into) };
        self.workspace.glob(&args, &GO_ON).map(|output| output.text)
    }

    fn grep(&self, pattern: &str, directory: Option<&str>, include: Option<&str>) -> Result<String, Mistake> {
        let (directory, include) = (directory.map(Into::into), include.map(Into::into));
        let args = GrepArgs { pattern: pattern.into(), directory, include, ..GrepArgs::default() };
        self.workspace.grep(&args, &GO_ON).map(|output| output.text)
    }
}

fn write(path: &str, content: &str) -> Edit {
    Edit::Write(WriteArgs { path: path.into(), content: content.into() })
}

fn replace(path: &str, old: &str, new: &str) -> Edit {
    Edit::Replace(ReplaceArgs { path: path.into(), old: old.into(), new: new.into(), all: None })
}

fn replace_all(path: &str, old: &str, new: &str) -> Edit {
    Edit::Replace(ReplaceArgs { path: path.into(), old: old.into(), new: new.into(), all: Some(true) })
}

fn patch(path: &str, patch: &str) -> Edit {
    Edit::Patch(PatchArgs { path: path.into(), patch: patch.into() })
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, Mistake>, words: &str) {
    let Mistake(message) = result.unwrap_err();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[track_caller]
fn has(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}
