//! Patches as models write them.

use fastrand::Rng;

use super::*;

#[track_caller]
pub(super) fn check(before: &str, diff: &str, after: Result<&str, &str>) {
    let project = Project::with(&[("f", before)]);
    let result = project.edit(patch("f", diff));
    match after {
        Ok(_) => drop(result.unwrap()),
        Err(words) => refused(result, words),
    }
    assert_eq!(project.text("f"), after.unwrap_or(before), "{diff:?}");
}

#[test]
fn the_wrapping_does_not_matter() {
    for diff in [
        "diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n one\n \n-two\n+2\n three\n",
        "--- original\t2024-01-01\n+++ modified\t2024-01-02\n@@ -70,1 +70,9 @@\n one\n\n-two\n+2\n\n\n",
        "@@ ... @@\r\n-two\r\n+2\r\n",
        "@@\none\n\n-two\n+2\nthree",
        "-two\n+2",
        "--- a/f\n+++ b/f\n-two\n+2",
        "+++ f\n@@ -3 +3 @@\n-two\n+2\n three\n \n",
        "Here is the fix:\n\n```diff\n--- a/f\n+++ b/f\n@@ -3 +3 @@\n-two\n+2\n```\n\n- It uses a digit now.",
        "```\n-two\n+2\n```",
        "*** Begin Patch\n*** Update File: f\n@@ one\n-two\n+2\n*** End Patch",
        "@@\n-two  \n+2\n three\t",
    ] {
        check("one\n\ntwo\nthree\n", diff, Ok("one\n\n2\nthree\n"));
    }
}

#[test]
fn content_that_looks_like_syntax_is_content() {
    check("-- a\nb\n", "@@\n--- a\n+++ c\n b", Ok("++ c\nb\n"));
    check("-- a\nb\n", "--- a\n+x\n b", Ok("x\nb\n"));
    check("```sh\nls\n```\n", "```diff\n@@\n ```sh\n-ls\n+pwd\n ```\n```", Ok("```sh\npwd\n```\n"));
    check("index 1\nb\n", "@@\nindex 1\n-b\n+c", Ok("index 1\nc\n"));
}

#[test]
fn hunks_may_come_in_any_order_and_share_context() {
    check("a\nb\nc\n", "@@\n b\n-c\n+C\n@@\n-a\n+A\n b", Ok("A\nb\nC\n"));
    check("a\nb\n", "@@\n-a\n+1\n@@\n-a\n+2", Err("two hunks change the same line"));
}

#[test]
fn the_final_newline_changes_only_when_the_patch_says_so() {
    const MARK: &str = "\\ No newline at end of file";
    check("a\nb", "-b\n+c", Ok("a\nc"));
    check("a\nb", " b\n+c", Ok("a\nb\nc"));
    check("a\nb", " a\n-b", Ok("a"));
    check("a\nb\n", "-a\n-b", Ok(""));
    check("a\nb", &format!("-b\n{MARK}\n+b"), Ok("a\nb\n"));
    check("a\nb", &format!(" a\n-b\n{MARK}"), Ok("a\n"));
    check("a\nb\n", &format!("-b\n+b\n{MARK}"), Ok("a\nb"));
}

#[test]
fn an_ambiguous_place_is_never_guessed() {
    let twice = "def a():\n    pass\ndef b():\n    pass\n";
    let second = Ok("def a():\n    pass\ndef b():\n    go()\n");
    check(twice, "@@\n-    pass\n+    go()", Err("fits at lines 2, 4"));
    check(twice, "@@ -3 +3 @@\n-    pass\n+    go()", Err("fits at lines 2, 4"));
    check(twice, "@@ -9 +9 @@\n-def a():\n+def c():\n@@ -4 +4 @@\n-    pass\n+    go()", Err("hunk 2 fits at"));
    check(twice, "@@ def\n-    pass\n+    go()", Err("fits at"));
    check(twice, "@@ -4 +4 @@\n-    pass\n+    go()", second);
    check(twice, "@@ def b():\n-    pass\n+    go()", second);
}

#[test]
fn an_insertion_needs_context_or_an_exact_position() {
    check("a\nb\n", "@@ -1,0 +2 @@\n+x", Ok("a\nx\nb\n"));
    for header in ["", "@@\n", "@@ -0,0 +1 @@\n", "@@ -9,0 +9 @@\n", "@@ -2,1 +2,2 @@\n"] {
        check("a\nb\n", &format!("{header}+x"), Err("has no context"));
    }
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let text = "first\nif x:\n\treturn total\n";
    check(text, "@@\n-first\n+1\n@@\n if x:\n-    return total\n+    return 0", Err(r#"Line 3 is "\treturn total""#));
    check(
        text,
        "--- a/f\n+++ b/f\n@@\n-first\n+1\n--- a/g\n+++ b/g\n@@\n-if x:\n+2",
        Err("No file was changed. g: no such file"),
    );
    check(text, "--- a/f\n+++ /dev/null\n@@\n-first", Err("holds more than the patch removes"));
    check(text, "diff --git a/f b/f\nold mode 100644\nnew mode 100755", Err("use a command"));
    check(text, "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x", Err("this one exists"));
    check(text, "just the new content", Err("Write a unified diff"));
}

#[test]
fn a_patch_for_another_file_is_refused() {
    let project = Project::with(&[]);
    let apply = |header: &str| {
        project.set("src/f.py", "a\n");
        project.edit(patch("./src/f.py", &format!("{header}\n@@\n-a\n+b")))
    };
    for name in ["b/other.py", "b.py", "b/tests/f.py", "Makefile"] {
        for lead in ["--- a\n+++", "+++", "*** Update File:"] {
            refused(apply(&format!("{lead} {name}")), "another file");
        }
    }
    for name in
        ["b", "new", "f.py", "new/f.py", "/repo/src/f.py", "./src/f.py.orig", "\"b/src/f.py\"", "f.py 2024-01-01"]
    {
        apply(&format!("--- a\n+++ {name}")).unwrap();
    }
}

#[test]
fn a_patch_can_make_a_file() {
    let project = Project::with(&[]);
    for (path, diff) in [
        (
            "a/git",
            "diff --git a/git b/git\nnew file mode 100644\n--- /dev/null\n+++ b/git\n@@ -0,0 +1,3 @@\n+a\n+\n+b\n",
        ),
        ("bare", "+a\n\n+b\n\n"),
        ("starred", "*** Begin Patch\n*** Add File: starred\n+a\n+\n+b\n*** End Patch"),
    ] {
        project.edit(patch(path, diff)).unwrap();
        assert_eq!(project.text(path), "a\n\nb\n");
    }
    refused(project.edit(patch("absent", "-a\n+b")), "no such file");
}

/// Few kinds of line make for many places that look alike.
#[test]
fn every_preview_applies_as_a_patch() {
    let project = Project::with(&[]);
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let line = |rng: &mut Rng| rng.choice(["a\n", "b\n", "\n", " \n", "-- c\n", "+\n", "@@\n", "```\n"]).unwrap();
        let mut lines = Vec::from_iter((0..rng.usize(4..30)).map(|_| line(&mut rng)));
        let before = lines.concat() + rng.choice(["", "end"]).unwrap();
        for _ in 0..3 {
            let at = rng.usize(..lines.len());
            lines.splice(at..at + rng.usize(..2), Vec::from_iter((0..rng.usize(..3)).map(|_| line(&mut rng))));
        }
        let after = lines.concat() + rng.choice(["new\n", "new"]).unwrap();
        project.set("f", &before);
        project.read("f").unwrap();
        let diff = project.workspace.plan(&write("f", &after), &project.seen).unwrap().preview();
        project.edit(patch("f", &diff)).unwrap_or_else(|mistake| panic!("seed {seed}: {diff}\n{mistake:?}"));
        assert_eq!(project.text("f"), after, "seed {seed}: {diff}");
    }
}

/// The patch is made by another program, and then written in each of the ways that models have.
#[test]
fn a_patch_between_any_two_texts_gives_the_second_or_a_refusal() {
    const LINES: [&str; 16] = [
        "def a():",
        "def b():",
        "class C:",
        "    x",
        "    x ",
        "    y",
        "        x",
        "}",
        "",
        " ",
        "# A",
        "[a]",
        "-- c",
        "++ d",
        "@@",
        "*** End of File",
    ];
    let project = Project::with(&[]);
    let mut applied = [0; 4];
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let (style, kinds) = (rng.usize(..4), rng.usize(3..=LINES.len()));
        let line = |rng: &mut Rng| format!("{}\n", LINES[rng.usize(..kinds)]);
        let old = Vec::from_iter((0..rng.usize(..25)).map(|_| line(&mut rng)));
        let mut new = old.clone();
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..=new.len());
            let added = Vec::from_iter((0..rng.usize(..3)).map(|_| line(&mut rng)));
            new.splice(at..new.len().min(at + rng.usize(..3)), added);
        }
        let [before, after] = [&old, &new].map(|lines| {
            let mut text = lines.concat();
            // Only a unified diff can say that the last line has no newline.
            text.truncate(text.len().saturating_sub(usize::from(style < 2 && rng.u8(..5) == 0)));
            text
        });
        let diff = similar::TextDiff::from_lines(&before, &after);
        let mut sent = String::new();
        for hunk in diff.unified_diff().context_radius(rng.usize(..4)).iter_hunks() {
            let (text, ops) = (hunk.to_string(), hunk.ops());
            let (numbers, body) = text.split_once('\n').unwrap();
            let (start, end) = (ops[0].old_range().start, ops[ops.len() - 1].old_range().end);
            let as_git = old[..start].iter().rfind(|line| line.starts_with(char::is_alphabetic));
            let is_last = end == before.lines().count();
            let end_mark = if is_last { "*** End of File\n" } else { "" };
            sent += &match style {
                0 => text.clone(),
                1 => format!("{numbers} {}\n{body}", as_git.map_or("", |line| line.trim())),
                2 => format!("@@\n{body}"),
                _ => format!("@@\n{body}{end_mark}"),
            };
        }
        project.set("f", &before);
        if let Ok(plan) = project.workspace.plan(&patch("f", &sent), &project.seen) {
            let meant = crate::seen::Version::of(after.as_bytes()).etag();
            assert_eq!(plan.changes()[0].after, Some(meant), "seed {seed}: {before:?}\n{sent}\n{}", plan.preview());
            applied[style] += 1;
        }
    }
    assert!(applied.iter().all(|&count| count > 600), "{applied:?}");
}

#[test]
fn no_patch_panics_or_touches_a_line_that_it_does_not_name() {
    let pieces = [
        "@@",
        "@@ -1,0 +1 @@",
        "@@ -2 +2 @@ a",
        "@@ -18446744073709551615,0",
        "--- a",
        "+++ b",
        "```",
        "",
        " ",
        "-",
        "+",
        " a",
        "-a",
        "+é",
        "é",
        "-é",
        "\\ No newline at end of file",
        "*** Add File: f",
        "*** End Patch",
        "*** End of File",
        "@@ keep",
    ];
    let project = Project::with(&[]);
    let mut planned = 0;
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        project.set("f", rng.choice(["keep", "keep\na", "a\nkeep\né\n", "keep\n\n\na\n\n"]).unwrap());
        let diff = Vec::from_iter((0..rng.usize(..7)).map(|_| rng.choice(pieces).unwrap())).join("\n");
        if let Ok(plan) = project.workspace.plan(&patch("f", &diff), &project.seen) {
            planned += 1;
            let preview = plan.preview();
            assert!(!preview.contains("-keep") || preview.contains("+keep\n"), "seed {seed}: {diff:?}: {preview}");
        }
    }
    assert!(planned > 100);
}
