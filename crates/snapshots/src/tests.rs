use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use tempfile::TempDir;

use super::*;

mod archives;
mod expiring;
mod format1;
mod nothing_lost;
mod reverting;
mod round_trip;
mod taking;
mod undoing;

/// A workspace, with its store and a folder named `outside` beside it.
struct Fixture {
    root: TempDir,
    workspace: PathBuf,
    snapshots: Snapshots,
}

struct Reverted {
    /// What the revert itself did.
    span: Span,
    skipped: Vec<String>,
    /// Each as `CHANGE PATH`.
    left_out: Vec<String>,
}

impl Fixture {
    fn new(script: &str) -> Self {
        Self::with(SnapshotSettings::default(), script)
    }

    fn with(settings: SnapshotSettings, script: &str) -> Self {
        let root = TempDir::new().unwrap();
        let workspace = root.path().join("workspace");
        fs::create_dir(&workspace).unwrap();
        let snapshots = Snapshots::new(root.path().join("data/store"), workspace.clone(), settings);
        let fixture = Self { root, workspace, snapshots };
        fixture.sh("mkdir ../outside; echo SECRET > ../outside/file");
        fixture.sh(script);
        fixture
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.workspace)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CEILING_DIRECTORIES", self.root.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", display(&output.stderr));
        display(&output.stdout)
    }

    fn take(&self) -> SnapshotId {
        self.snapshots.take().unwrap()
    }

    /// The snapshots before and after `script`.
    fn turn(&self, script: &str) -> (SnapshotId, SnapshotId) {
        let before = self.take();
        self.sh(script);
        (before, self.take())
    }

    /// As [`Self::turn`], with its times.
    fn span(&self, script: &str) -> Span {
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        let began_ms = now();
        // A real turn asks its model first. On a busy host, the clock that stamps files lags by several ticks.
        std::thread::sleep(std::time::Duration::from_millis(30));
        let (from, to) = self.turn(script);
        Span { from, to, turn: Some(TurnTimes { began_ms, ended_ms: now() }) }
    }

    /// Plans and carries out an undo, which must have no conflicts.
    fn undo(&self, request: UndoRequest) -> Reverted {
        match self.snapshots.plan_undo(&request).unwrap() {
            UndoPlan::Ready { from, to, skipped, left_out } => {
                assert_eq!(self.apply(&from, &to), [""; 0]);
                let left_out = left_out.iter().map(|it| format!("{:?} {}", it.change.unwrap(), it.path)).collect();
                Reverted { span: Span { from, to, turn: None }, skipped, left_out }
            }
            conflicts => panic!("{conflicts:?}"),
        }
    }

    fn revert(&self, span: &Span) -> Reverted {
        self.undo(UndoRequest { spans: vec![span.clone()], ..Default::default() })
    }

    fn store_bytes(&self) -> u64 {
        self.sh("cat ../data/store/*.objects | wc -c").trim().parse().unwrap()
    }

    fn changes(&self, from: &SnapshotId, to: &SnapshotId) -> Vec<String> {
        let changes = self.snapshots.changes(from, to).unwrap();
        changes.iter().map(|file| format!("{:?} {}", file.change, file.path)).collect()
    }

    fn patch(&self, from: &SnapshotId, to: &SnapshotId) -> String {
        let mut text = String::new();
        self.snapshots.patch(from, to).unwrap().read_to_string(&mut text).unwrap();
        text
    }

    /// Applies, and checks that the conflicts were foreseen.
    fn apply(&self, from: &SnapshotId, to: &SnapshotId) -> Vec<String> {
        let foreseen = self.snapshots.conflicts(from, to).unwrap();
        assert_eq!(self.snapshots.apply(from, to).unwrap(), foreseen);
        foreseen
    }

    fn tree(&self) -> BTreeMap<PathBuf, String> {
        let mut tree = BTreeMap::new();
        let mut folders = vec![self.workspace.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                let status = path.symlink_metadata().unwrap();
                let content = if status.is_symlink() {
                    format!("link {:?}", fs::read_link(&path).unwrap())
                } else if status.is_file() {
                    format!("{:o} {}", status.permissions().mode(), fs::read(&path).unwrap().escape_ascii())
                } else {
                    folders.extend(status.is_dir().then(|| path.clone()));
                    format!("folder {:o}", status.permissions().mode())
                };
                tree.insert(path.strip_prefix(&self.workspace).unwrap().to_owned(), content);
            }
        }
        tree
    }

    fn assert_outside_untouched(&self) {
        assert_eq!(self.sh("ls -A ../outside; cat ../outside/file"), "file\nSECRET\n");
    }
}
