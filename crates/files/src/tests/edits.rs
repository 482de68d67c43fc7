//! The rules that all edits share, and `file_replace`.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

#[test]
fn a_new_file_gets_its_folders() {
    let project = Project::with(&[]);
    assert_eq!(project.edit(write("a/b/c.txt", "1\n2\n")).unwrap(), "Created a/b/c.txt (+2 lines).");
    assert_eq!(project.edit(replace("a/b/c.txt", "2", "3")).unwrap(), "Edited a/b/c.txt from line 2 (+1 -1 lines).");
    project.edit(write("a/b/c.txt", "its own work\n")).unwrap();
    project.edit(write("empty", "")).unwrap();
    assert_eq!((project.text("a/b/c.txt"), project.text("empty")), ("its own work\n".into(), String::new()));
    assert_eq!(project.read("a/b").unwrap(), "c.txt\n");
}

#[test]
fn a_write_never_covers_what_was_not_seen() {
    let project = Project::with(&[("f", "a\nb\nc\n")]);
    refused(project.edit(write("f", "x")), "you have not read it");
    project.page("f", None, Some(1)).unwrap();
    project.page("f", Some(3), None).unwrap();
    refused(project.edit(write("f", "x")), "offset=2");
    project.page("f", Some(2), None).unwrap();
    project.workspace.plan(&write("f", "x"), &project.seen).unwrap();

    project.set("f", "a\nb\ntheirs\n");
    refused(project.edit(write("f", "x")), "changed since you read it");
    project.edit(replace("f", "a", "A")).unwrap();
    project.edit(patch("f", "-b\n+B")).unwrap();
    refused(project.edit(write("f", "x")), "changed since you read it");
    assert_eq!(project.text("f"), "A\nB\ntheirs\n");
    project.read("f").unwrap();
    project.edit(write("f", "x")).unwrap();
}

#[test]
fn a_write_that_can_lose_nothing_needs_no_read() {
    let project = Project::with(&[("empty", ""), ("same", "a\n")]);
    project.edit(write("empty", "a")).unwrap();
    has(&project.edit(write("same", "a\n")).unwrap(), "already has this content");
}

#[test]
fn the_memory_of_files_is_bounded() {
    let project = Project::with(&[]);
    for number in 0..=crate::seen::MAX_REMEMBERED {
        project.set(&number.to_string(), "a");
        project.read(&number.to_string()).unwrap();
    }
    refused(project.edit(write("0", "b")), "you have not read it");
    project.edit(write("1", "b")).unwrap();
}

#[test]
fn a_plan_holds_only_for_the_file_that_it_was_shown_for() {
    let project = Project::with(&[("f", "a\n"), ("twin", "a\n")]);
    project.link("link", "f");
    let plan = |edit| project.workspace.plan(&edit, &project.seen).unwrap();
    let check = |plan: Plan, meddle: &dyn Fn()| {
        assert!(project.workspace.is_current(&plan));
        meddle();
        assert!(!project.workspace.is_current(&plan));
        refused(project.workspace.apply(plan, &project.seen), "has changed");
    };
    check(plan(replace("link", "a", "b")), &|| {
        fs::remove_file(project.path("link")).unwrap();
        project.link("link", "twin");
    });
    check(plan(replace("f", "a", "b")), &|| project.set("f", "a\ntheirs\n"));
    check(plan(write("new", "mine")), &|| project.set("new", "theirs"));
    assert_eq!([project.text("f"), project.text("twin"), project.text("new")], ["a\ntheirs\n", "a\n", "theirs"]);
}

#[test]
fn a_preview_is_a_bounded_diff() {
    let project = Project::with(&[("f", "a\r\nb\r\nc")]);
    let preview = |edit| project.workspace.plan(&edit, &project.seen).unwrap().preview();
    assert_eq!(
        preview(replace("f", "b", "B")),
        "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n\\ No newline at end of file\n"
    );
    assert_eq!(preview(write("new", "x\n")), "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n");
    for content in ["é\n".repeat(50_000), "é".repeat(50_000)] {
        let long = preview(write("new", &content));
        assert!(long.len() < 64_200);
        has(&long, "The preview ends here");
    }
    assert_eq!(project.read(".").unwrap(), "f\n");
}

#[test]
fn writers_of_one_file_lose_no_update() {
    let project = Project::with(&[("f", "end\n")]);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let root = project.path("");
            scope.spawn(move || {
                let (workspace, seen) = (Workspace::open(&root).unwrap(), Seen::default());
                let by_tool = || {
                    let plan = workspace.plan(&replace("f", "end", "x\nend"), &seen).unwrap();
                    workspace.apply(plan, &seen).is_ok()
                };
                let by_editor = || {
                    let Content { bytes, etag } = workspace.get("f").unwrap();
                    workspace.put("f", &[b"x\n", &bytes[..]].concat(), Condition::Matches(vec![etag])).is_ok()
                };
                for _ in 0..15 {
                    assert!((0..1000).any(|_| if writer == 0 { by_editor() } else { by_tool() }));
                }
            });
        }
    });
    assert_eq!(project.text("f"), "x\n".repeat(60) + "end\n");
    assert_eq!(project.read(".").unwrap(), "f\n");
}

#[test]
fn mode_owner_and_attributes_are_kept() {
    let project = Project::with(&[("f", "a")]);
    let path = project.path("f");
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&path, Some(1234), Some(5678)).unwrap();
    }
    fs::set_permissions(&path, fs::Permissions::from_mode(0o2750)).unwrap();
    let tagged = rustix::fs::setxattr(&path, "user.tag", b"blue", rustix::fs::XattrFlags::empty());
    assert!(matches!(tagged, Ok(()) | Err(rustix::io::Errno::NOTSUP)));
    let describe = || {
        let (metadata, mut tag) = (fs::metadata(&path).unwrap(), [0; 4]);
        (metadata.mode(), metadata.uid(), metadata.gid(), rustix::fs::getxattr(&path, "user.tag", &mut tag), tag)
    };
    let before = describe();
    project.edit(replace("f", "a", "b")).unwrap();
    assert_eq!((project.text("f"), describe()), ("b".into(), before));
}

#[test]
fn read_only_and_hard_linked_files_are_refused() {
    let project = Project::with(&[("locked", "a"), ("linked", "a")]);
    fs::set_permissions(project.path("locked"), fs::Permissions::from_mode(0o444)).unwrap();
    fs::hard_link(project.path("linked"), project.path("../store")).unwrap();
    for (path, words) in [("locked", "chmod"), ("linked", "hard links")] {
        refused(project.edit(replace(path, "a", "b")), words);
        assert!(matches!(project.workspace.put(path, b"b", Condition::Any), Err(FileError::Protected(_))));
        assert_eq!(project.text(path), "a");
    }
}

#[test]
fn replace_wants_one_match_or_all() {
    let project = Project::with(&[("f", "x = 1\naaa\nx = 1\n")]);
    refused(project.edit(replace("f", "x = 1", "x = 2")), "2 places, at lines 1, 3");
    refused(project.edit(replace("f", "aa", "b")), "2 places");
    refused(project.edit(replace("f", "", "b")), "`old` is empty");
    refused(project.edit(replace("f", "aaa", "aaa")), "the same");
    refused(project.edit(replace("g", "a", "b")), "no such file");
    project.edit(replace_all("f", "x = 1", "x = 2")).unwrap();
    assert_eq!(project.text("f"), "x = 2\naaa\nx = 2\n");
}

#[test]
fn a_miss_shows_the_nearest_text() {
    let project = Project::with(&[("f", "def main():\n\ttotal = add(1, 2)\n\tprint(\"cafe\u{301} ouvert\")\n")]);
    let miss = |old| project.edit(replace("f", old, "x"));
    refused(miss("main():\n    total = add(1, 2)"), r#"Line 2 is "\ttotal = add(1, 2)", but you sent "    total"#);
    refused(miss("total = add(1,2)"), "at line 2:\n\ttotal = add(1, 2)\n");
    refused(miss("print(\"café ouvert\")"), r"cafe\u{301}");
    refused(miss("something else entirely"), "Nothing in it is similar");
}

#[test]
fn edits_past_a_limit_are_refused() {
    let project = Project::with(&[("many", &"a".repeat(10_001)), ("some", &"a".repeat(10_000))]);
    refused(project.edit(replace_all("many", "a", "b")), "more than 10000 matches");
    refused(project.edit(replace_all("some", "a", &"b".repeat(1 << 20))), "16 MiB");
    refused(project.edit(write("new", &"\n".repeat(500_001))), "more than 500000 lines");
    refused(project.edit(patch("new", &"+a\n".repeat(400_000))), "1 MiB");
    assert_eq!(project.read(".").unwrap(), "many\nsome\n");
}
