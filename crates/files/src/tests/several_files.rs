//! Patches that add, delete and move files: all of them, or none.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;
use crate::seen::Version;
use crate::transaction::{Change, write_log};

const FILES: [(&str, &str); 3] = [("a", "1\n"), ("b/c", "2\n"), ("d", "3\n")];
const BEFORE: &str = "a=1 b/ b/c=2 d=3";

/// All that is in the workspace, drafts and empty folders too.
fn tree(project: &Project) -> String {
    fn list(project: &Project, folder: &str) -> Vec<String> {
        let names = fs::read_dir(project.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        let paths = names.map(|name| format!("{folder}{}", name.display()));
        let describe = |path: String| match project.path(&path).is_dir() {
            true => [vec![format!("{path}/")], list(project, &format!("{path}/"))].concat(),
            false => vec![format!("{path}={}", project.text(&path).trim())],
        };
        paths.flat_map(describe).collect()
    }
    let mut all = list(project, "");
    all.sort();
    all.join(" ")
}

#[test]
fn each_format_adds_deletes_and_moves() {
    for diff in [
        "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: b/c\n@@\n-2\n+4\n*** Delete File: d\n\n\
         *** Update File: a\n*** Move to: e/f\n*** Add File: g\n*** Add File: h\n+5\n*** End Patch\nEOF",
        "diff --git a/b/c b/b/c\nindex 1..2 100644\n--- a/b/c\n+++ b/b/c\n@@ -1 +1 @@\n-2\n+4\n\
         diff --git a/d b/d\ndeleted file mode 100644\n--- a/d\n+++ /dev/null\n@@ -1 +0,0 @@\n-3\n\
         diff --git a/a b/e/f\nsimilarity index 100%\nrename from a\nrename to e/f\n\
         diff --git a/g b/g\nnew file mode 100644\nindex 0..e\n\
         diff --git a/h b/h\nnew file mode 100644\n--- /dev/null\n+++ b/h\n@@ -0,0 +1 @@\n+5\n",
    ] {
        for path in ["", ".", "d"] {
            let project = Project::with(&FILES);
            let told = project.edit(patch(path, diff)).unwrap();
            assert_eq!(tree(&project), "b/ b/c=4 e/ e/f=1 g= h=5");
            has(&told, "Edited b/c from line 1 (+1 -1 lines).\nDeleted d.\nMoved a to e/f (+0 -0 lines).\nCreated g");
        }
    }
}

#[test]
fn each_part_finds_the_files_as_the_parts_before_left_them() {
    for (diff, after) in [
        ("--- b/c\n+++ b/c\n@@\n-2\n+4\ndiff -u a a\n--- a\n+++ a\n@@\n-1\n+5", "a=5 b/ b/c=4 d=3"),
        ("*** Delete File: a\n*** Add File: a\n+4", "a=4 b/ b/c=2 d=3"),
        ("*** Delete File: d\n*** Update File: a\n*** Move to: d\n@@\n-1\n+4", "b/ b/c=2 d=4"),
        ("*** Update File: a\n*** Move to: e\n*** Add File: a\n+4", "a=4 b/ b/c=2 d=3 e=1"),
        ("*** Update File: a\n-1\n+4\n*** Update File: ./a\n-4\n+5", "a=5 b/ b/c=2 d=3"),
        ("*** Delete File: a", "b/ b/c=2 d=3"),
    ] {
        let project = Project::with(&FILES);
        project.edit(patch("", diff)).unwrap();
        assert_eq!(tree(&project), after, "{diff}");
    }
}

#[test]
fn one_bad_part_changes_no_file() {
    let many = String::from_iter((0..100).map(|number| format!("*** Add File: {number}\n")));
    for (rest, words) in [
        ("*** Update File: d\n-9\n+8", "d: no hunk was applied"),
        ("*** Delete File: absent", "no such file"),
        ("*** Delete File: b", "Name a regular file"),
        ("*** Add File: d\n+9", "this one exists"),
        ("*** Add File: e\nno plus", "must start with `+`"),
        ("*** Update File: d\n*** Move to: b/c", "the file exists"),
        ("*** Update File: d\n*** Move to: ../out", "outside"),
        // This one shows only once the other files have been replaced.
        ("*** Delete File: d\n*** Add File: e\n+9\n*** Add File: e/f\n+9", "No file was changed"),
        (&many, "more than 100 files"),
    ] {
        let project = Project::with(&FILES);
        refused(project.edit(patch("", &format!("*** Update File: a\n-1\n+4\n{rest}"))), words);
        assert_eq!(tree(&project), BEFORE, "{rest}");
    }
    let project = Project::with(&FILES);
    project.link("link", "a");
    refused(project.edit(patch("", "*** Delete File: link")), "symbolic link");
    refused(project.edit(patch("b/c", "*** Delete File: c")), "another file");
    refused(project.edit(patch("", "@@\n-1\n+2")), "names no file");
}

#[test]
fn a_move_keeps_the_bytes_and_the_mode_and_is_no_read() {
    let project = Project::with(&[("run", "a\r\nb\r\n"), ("blob", "\0\0\x01")]);
    fs::set_permissions(project.path("run"), fs::Permissions::from_mode(0o750)).unwrap();
    let diff = "*** Update File: run\n*** Move to: bin/run\n-b\n+c\n*** Update File: blob\n*** Move to: data";
    let plan = project.workspace.plan(&patch("", diff), &project.seen).unwrap();
    assert_eq!(plan.preview(), "--- a/run\n+++ b/bin/run\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n--- a/blob\n+++ b/data\n");
    assert_eq!(Vec::from_iter(plan.changes().into_iter().map(|file| file.path)), ["run", "bin/run", "blob", "data"]);
    project.workspace.apply(plan, &project.seen).unwrap();
    assert_eq!([project.text("bin/run"), project.text("data")], ["a\r\nc\r\n", "\0\0\x01"]);
    assert_eq!(fs::metadata(project.path("bin/run")).unwrap().permissions().mode() & 0o777, 0o750);
    refused(project.edit(write("bin/run", "x")), "you have not read it");
}

#[test]
fn a_crash_at_any_step_leaves_all_or_nothing() {
    let change = |path, before: Option<&str>, after: Option<&'static str>| Change {
        path: Path::new(path),
        before: before.map(|text| Version::of(text.as_bytes())),
        bytes: after.map(str::as_bytes),
        origin: None,
    };
    let changes =
        [change("a", Some("1\n"), Some("4")), change("e/f/g", None, Some("5")), change("d", Some("3\n"), None)];
    for done in 0..=2 * changes.len() {
        let project = Project::with(&FILES);
        let (workspace, log) = (&project.workspace, project.parent.path().join("log"));
        let steps = changes.each_ref().map(|change| workspace.step(change));
        let lock = write_log(&log, &steps).unwrap();
        changes.iter().zip(&steps).take(done).for_each(|(change, step)| workspace.stage(change, step).unwrap());
        steps.iter().take(done.saturating_sub(changes.len())).for_each(|step| workspace.publish(step).unwrap());
        workspace.recover(&log).expect_err("its writer is alive");
        lock.unlock().unwrap();

        workspace.recover(&log).unwrap();
        let is_whole = done == 2 * changes.len();
        assert_eq!(tree(&project), if is_whole { "a=4 b/ b/c=2 e/ e/f/ e/f/g=5" } else { BEFORE }, "{done}");
        assert!(!log.exists());
    }
}
