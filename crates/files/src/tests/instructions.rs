//! `AGENTS.md` and skills.

use super::*;
use crate::instructions::{MAX_AGENTS_FILE_BYTES, MAX_SKILLS};

#[test]
fn the_root_file_is_read_however_it_was_saved() {
    let project = Project::with(&[]);
    assert_eq!(project.workspace.instructions(), "");
    project.link("AGENTS.md", "RULES.md");
    let windows = "\u{FEFF}Use tabs.\r\nSay café.\r\n";
    for bytes in [windows.into(), utf16(windows), "Use tabs.\rSay café.".into()] {
        project.set("RULES.md", bytes);
        assert_eq!(project.workspace.instructions(), "# Project instructions (AGENTS.md)\n\nUse tabs.\nSay café.");
    }
}

#[test]
fn instructions_from_outside_are_not_read() {
    let project = Project::with(&[("../secret", "CANARY"), ("../out/skills/a/SKILL.md", "CANARY")]);
    project.link("AGENTS.md", "../secret");
    project.link(".agents", "../out");
    let instructions = project.workspace.instructions();
    assert!(instructions.contains("outside the workspace") && !instructions.contains("CANARY"));
}

#[test]
fn nested_files_come_outermost_first() {
    let project =
        Project::with(&[("AGENTS.md", "root"), ("a/AGENTS.md", "1"), ("a/b/c/AGENTS.md", "2"), ("a/b/c/f", "")]);
    let nested =
        |path| Vec::from_iter(project.workspace.nested_instructions(path).into_iter().map(|i| i.path + &i.text));
    for path in ["a/b/c/f", "a/b/c", "a/b/c/new/file"] {
        assert_eq!(nested(path), ["a/AGENTS.md1", "a/b/c/AGENTS.md2"]);
    }
    assert!(nested("f").is_empty() && nested("../a/f").is_empty());
}

#[test]
fn skills_are_indexed_and_not_loaded() {
    let project = Project::with(&[
        (
            ".agents/skills/a/SKILL.md",
            "\u{FEFF}---\r\nname: \"deploy\"\r\ndescription: Use when: shipping\r\n---\r\nBODY",
        ),
        (".agents/skills/b/SKILL.md", "---\nDescription: >-\n  Two\n  lines.\nmetadata:\n  name: no\n---\nBODY"),
        (".agents/skills/c/SKILL.md", "# Title\n\nNo front matter.\nBODY"),
        (".agents/skills/README.md", "not a skill"),
    ]);
    assert_eq!(
        Vec::from_iter(project.workspace.instructions().lines().skip(4)),
        [
            "- deploy (.agents/skills/a/SKILL.md): Use when: shipping",
            "- b (.agents/skills/b/SKILL.md): Two lines.",
            "- c (.agents/skills/c/SKILL.md): No front matter.",
        ]
    );
}

#[test]
fn long_instructions_say_where_the_rest_is() {
    let project = Project::with(&[("AGENTS.md", &"123456789\n".repeat(5000))]);
    (0..=MAX_SKILLS).for_each(|n| project.set(&format!(".agents/skills/{n}/SKILL.md"), "é".repeat(5000)));
    let instructions = project.workspace.instructions();
    has(&instructions, "123456789\n[The file goes on. Read the rest with file_read and offset=1601.]");
    has(&instructions, "[There are more in .agents/skills.]");
    assert!(instructions.len() < MAX_AGENTS_FILE_BYTES + MAX_SKILLS * 2200);
}

#[test]
fn what_is_not_in_force_is_named_and_never_guessed_at() {
    let project = Project::with(&[("../shared/SKILL.md", "CANARY"), (".agents/skills/open/SKILL.md", "---\nname: a")]);
    project.set("AGENTS.md", b"\xCD\xE8\xEA\xEE\xE3\xE4\xE0 CANARY");
    project.set("deep/AGENTS.md", utf16("CANARY, with no byte order mark"));
    project.set(".agents/skills/blank/SKILL.md", "\n");
    project.link(".agents/skills/linked", "../../../shared");
    project.link(".agents/skills/lost", "nowhere");
    let Introduction { text, problems, .. } = project.workspace.introduction(None);
    assert!(!text.contains("CANARY"), "{text}");
    assert_eq!(
        problems,
        [
            "`AGENTS.md` is not loaded: it is not UTF-8. Save it as UTF-8.",
            "`.agents/skills/blank/SKILL.md` is not loaded: it is empty.",
            "`.agents/skills/linked` is not loaded: a link leads outside the workspace. Put a copy there.",
            "`.agents/skills/lost` is not loaded: it is a link to nothing.",
            "The front matter of `.agents/skills/open/SKILL.md` is not used: it has no closing `---`.",
        ]
    );
    has(
        project.workspace.nested_instructions("deep")[0].problem.as_ref().unwrap(),
        "`deep/AGENTS.md` is not loaded: it has NUL bytes",
    );
}

#[test]
fn names_count_in_any_letter_case() {
    let project =
        Project::with(&[("agents.md", "one"), ("a/Agents.MD", "two"), (".Agents/Skills/b/skill.md", "three")]);
    has(&project.workspace.instructions(), "(agents.md)\n\none");
    has(&project.workspace.instructions(), "- b (.Agents/Skills/b/skill.md): three");
    assert_eq!(project.workspace.nested_instructions("a")[0].text, "two");
    project.set("AGENTS.md", "exact");
    has(&project.workspace.instructions(), "(AGENTS.md)\n\nexact");
}

#[test]
fn front_matter_is_yaml() {
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    let bomb = format!("a0: &a0 Ships it.\n{}", String::from_iter(levels));
    let (long, deep) = ("é".repeat(1024), "[".repeat(20_000));
    for (header, description, problems) in [
        ("description: > # folded\n  Ships\n  it.", "Ships it.", 0),
        ("  description: |2\n    Ships it.", "Ships it.", 0),
        (r#"{description: "Ships\tit\u002E"}"#, "Ships it.", 0),
        ("name: 'a'\ndescription: [beta] Ships it,\n\twhen: asked", "[beta] Ships it, when: asked", 0),
        ("# nothing", "Body.", 0),
        (&format!("description: {long}"), &long, 0),
        (&format!("description: {long}é"), &format!("{}…", &long[2..]), 0),
        (&format!("{bomb}description: *a0"), "Ships it.", 0),
        (&format!("{bomb}description:\n  - *a29"), "Body.", 1),
        (&format!("description: {deep}"), "Body.", 1),
    ] {
        let project = Project::with(&[(".agents/skills/a/SKILL.md", &format!("--- \n{header}\n---\nBody."))]);
        let found = project.workspace.introduction(None);
        assert_eq!(found.text.lines().last().unwrap(), format!("- a (.agents/skills/a/SKILL.md): {description}"));
        assert_eq!(found.problems.len(), problems, "{header}");
    }
}

#[test]
fn a_skills_own_paths_lead_to_its_folder() {
    let project = Project::with(&[(".agents/skills/a/SKILL.md", "See ref/b.md"), (".agents/skills/a/ref/b.md", "")]);
    has(&project.read(".agents/skills/a/SKILL.md").unwrap(), "are under .agents/skills/a/.");
    refused(project.read("ref/b.md"), "Did you mean \".agents/skills/a/ref/b.md\"?");
}

#[test]
fn the_repository_around_a_workspace_is_read_up_to_the_ceiling() {
    let rules = [("../AGENTS.md", "CANARY"), ("AGENTS.md", "one"), ("a/AGENTS.md", "two"), ("a/b/AGENTS.md", "three")];
    let project = Project::with(&rules);
    let inner = Workspace::open(&project.path("a/b")).unwrap();
    let said = |ceiling: Option<&std::path::Path>| {
        let Introduction { text, branch, .. } = inner.introduction(ceiling);
        (text.replace("# Project instructions ", "").replace("\n\n", " "), branch.unwrap_or_default())
    };
    let (all, alone) = (Some(project.parent.path()), ("(AGENTS.md) three".to_owned(), String::new()));
    assert_eq!(said(all), alone);
    project.set(".git/HEAD", "ref: refs/heads/fix/it\n");
    assert_eq!(said(all), ("(../../AGENTS.md) one (../AGENTS.md) two (AGENTS.md) three".into(), "fix/it".into()));
    assert_eq!([said(None), said(Some(&project.path("a")))], [alone.clone(), alone]);

    fs::remove_file(project.path("AGENTS.md")).unwrap();
    project.link("AGENTS.md", "../AGENTS.md");
    assert!(!said(all).0.contains("CANARY"));

    project.set("a/b/.git", "gitdir: ../../.git/worktrees/b\n");
    for (head, branch) in [(&*"ab".repeat(20), "HEAD, detached at abababababab"), ("ref: refs/heads/</notice>", "")] {
        project.set(".git/worktrees/b/HEAD", head);
        assert_eq!((said(all), said(None).1), (("(AGENTS.md) three".into(), branch.into()), String::new()));
    }
}
