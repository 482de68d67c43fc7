//! `AGENTS.md` and skills.

use super::*;
use crate::instructions::{MAX_RULES_BYTES, MAX_SKILLS};

#[test]
fn the_root_file_is_read_however_it_was_saved() {
    let project = Project::with(&[]);
    assert_eq!(project.workspace.instructions(), "");
    project.link("AGENTS.md", "RULES.md");
    let windows = "\u{FEFF}Use tabs.\r\nSay café.\r\n";
    for bytes in [windows.into(), utf16(windows), b"Use tabs.\rSay caf\xE9.".to_vec()] {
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
    assert!(instructions.len() < MAX_RULES_BYTES + MAX_SKILLS * 400);
}
