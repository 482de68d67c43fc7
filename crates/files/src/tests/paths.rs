//! Every operation stays inside the workspace, and works on every name for a file inside it.

use std::sync::atomic::Ordering;

use rustix::fs::{CWD, FileType, Mode, RenameFlags};

use super::*;

#[test]
fn no_path_leads_outside() {
    let project = Project::with(&[("sub/a", "a"), ("../out/secret", "CANARY"), ("../root2/secret", "CANARY")]);
    project.link("relative", "../out");
    project.link("absolute", project.parent.path().join("out"));
    let [absolute, sibling] = ["out", "root2"].map(|name| project.parent.path().join(name).display().to_string());
    for folder in ["../out", "sub/../../out", "missing/../../out", "relative", "absolute", &absolute, &sibling] {
        let (secret, new) = (format!("{folder}/secret"), format!("{folder}/new"));
        refused(project.read(&secret), "outside");
        refused(project.read(&new), "outside");
        refused(project.edit(write(&new, "x")), "outside");
        refused(project.edit(replace(&secret, "CANARY", "x")), "outside");
        refused(project.glob(&format!("{folder}/*"), None), "outside");
        refused(project.grep("CANARY", Some(folder), None), "outside");
        assert!(matches!(project.workspace.list(folder, None, 9), Err(FileError::Outside)));
        assert!(matches!(project.workspace.get(&secret), Err(FileError::Outside)));
        assert!(matches!(project.workspace.put(&new, b"x", Condition::Any), Err(FileError::Outside)));
        assert!(matches!(project.workspace.remove(&secret, Condition::Any), Err(FileError::Outside)));
    }
    project.link("dangling", "../out/new");
    refused(project.edit(write("dangling", "x")), "outside");
    assert!(project.grep("CANARY", None, None).unwrap().starts_with("No matches.\n[Links are not followed"));
    assert_eq!(fs::read_dir(&absolute).unwrap().count(), 1);
}

#[test]
fn every_name_for_a_file_inside_works_and_links_stay_links() {
    let project = Project::with(&[("sub/deep/x", ""), ("sub/f", "0")]);
    project.link("relative", "sub/f");
    project.link("absolute", project.path("sub/f"));
    project.link("chain", "relative");
    project.link("folder", "sub/deep");
    let absolute = project.path("sub/f").display().to_string();
    project.read("sub/f").unwrap();
    for path in ["relative", "absolute", "chain", "folder/../f", "./sub//f", "../root/sub/f", &absolute] {
        project.edit(write(path, path)).unwrap();
        assert_eq!(project.text("sub/f"), path);
    }
    assert!(["relative", "absolute", "chain"].iter().all(|link| project.path(link).is_symlink()));

    project.link("dangling", "sub/new");
    project.edit(write("dangling", "made")).unwrap();
    assert!(project.path("dangling").is_symlink() && project.text("sub/new") == "made");
}

#[test]
fn a_root_is_not_reached_through_a_link() {
    let project = Project::with(&[("inner/f", "a")]);
    let alias = project.parent.path().join("alias");
    project.link("../alias", "root");
    assert!(Workspace::open(&alias).is_err() && Workspace::open(&alias.join("inner")).is_err());
}

#[test]
fn odd_paths_are_explained() {
    let project = Project::with(&[("f", "a"), ("src/Main.rs", "")]);
    project.link("loop", "loop");
    refused(project.read("loop"), "loop of symbolic links");
    refused(project.read("a\0b"), "NUL");
    refused(project.read(&"a/".repeat(3000)), "4096 bytes");
    refused(project.read("src\\main.rs"), "Did you mean \"src/Main.rs\"?");
    refused(project.edit(write(&"a".repeat(300), "x")), "too long");
    refused(project.edit(write(&format!("new/{}", "a".repeat(300)), "x")), "too long");
    refused(project.edit(write("f/g", "x")), "as if it were a folder");
    for folder in ["", ".", "src", "new/"] {
        refused(project.edit(write(folder, "x")), "Name a regular file");
    }
    assert_eq!(project.read("").unwrap(), "f\nloop\nsrc/\n");
    assert!(Workspace::open(&project.path("absent")).is_err() && Workspace::open(&project.path("f")).is_err());
}

#[test]
fn nothing_waits_on_a_pipe() {
    let project = Project::with(&[("f", "a")]);
    for name in ["pipe", ".gitignore", "AGENTS.md"] {
        rustix::fs::mknodat(CWD, project.path(name), FileType::Fifo, Mode::RWXU, 0).unwrap();
    }
    refused(project.read("pipe"), "pipe");
    refused(project.edit(write("pipe", "x")), "pipe");
    assert!(project.grep("a", Some("pipe"), None).is_err());
    assert!(matches!(project.workspace.put("pipe", b"x", Condition::Any), Err(FileError::NotAFile)));
    assert_eq!(project.grep("a", None, None).unwrap(), "f:1:a\n");
    has(&project.workspace.instructions(), "cannot be read");
}

#[test]
fn a_folder_that_keeps_turning_into_a_link_leaks_nothing() {
    let project = Project::with(&[("sub/f", "inside"), ("../out/f", "CANARY"), ("../out/CANARY", "")]);
    project.link("swap", "../out");
    let done = AtomicBool::new(false);
    let mut answers = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (folder, link) = (project.path("sub"), project.path("swap"));
            for _ in (0..5_000_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                rustix::fs::renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
            }
        });
        for round in 0..300 {
            answers.extend([project.read("sub/f"), project.read("sub"), project.glob("*", None)]);
            answers.extend([project.grep(".", None, None), project.edit(write(&format!("sub/{}", round % 20), "x"))]);
        }
        done.store(true, Ordering::Relaxed);
    });
    assert!(!format!("{answers:?}").contains("CANARY"));
    assert_eq!(fs::read_dir(project.path("../out")).unwrap().count(), 2);
}

#[test]
fn a_home_folder_is_not_taken_for_a_name() {
    let project = Project::with(&[]);
    for path in ["~", "~/a", "~ada/a", "$HOME/a", "${HOME}/a"] {
        refused(project.edit(write(path, "x")), "not expanded");
        refused(project.edit(patch("", &format!("*** Add File: {path}\n+x"))), "not expanded");
    }
    assert_eq!(project.read(".").unwrap(), "[Empty.]");
    for path in ["~notes.txt", "./~/a", "~/b"] {
        project.edit(write(path, "x")).unwrap();
    }
}
