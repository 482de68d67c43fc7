//! Where a hunk lands: under its headings, after the one before, or at the end.

use super::patches::check;
use super::*;

/// The line `x = 1` that a hunk under `headings` changes, counted from 1.
#[track_caller]
fn lands(text: &str, headings: &str, indent: &str) -> Result<usize, Mistake> {
    let project = Project::with(&[("f", text)]);
    project.edit(patch("f", &format!("{headings}\n-{indent}x = 1\n+{indent}x = 2")))?;
    Ok(project.text("f").lines().position(|line| line.trim() == "x = 2").unwrap() + 1)
}

#[test]
fn a_heading_picks_its_block_in_any_layout() {
    for (text, headings, indent, line) in [
        (
            "class A:\n def f():\n  x = 1\nclass B:\n def g():\n  x = 1\n def f():\n  x = 1\n",
            "@@ class B:\n@@  def f():",
            "  ",
            8,
        ),
        ("def get_all():\n x = 1\ndef get(key):\n x = 1\n", "@@ def get():", " ", 4),
        ("def a():\n b()\n x = 1\ndef b(\n n,\n):\n# note\n x = 1\n", "@@ b", " ", 8),
        ("pub fn a<T>()\nwhere\n T: A,\n{\n x = 1\n}\nfn b() {\n x = 1\n}\n", "@@ fn a @@", " ", 5),
        ("a() {\nx = 1\n}\nb() {\nx = 1\n}\n", "@@ a() {", "", 2),
        ("def a():\n s = \"\"\"\ntext\n\"\"\"\n x = 1\ndef b():\n x = 1\n", "@@ def a():", " ", 5),
        ("[a]\nx = 1\n[b]\nx = 1\n", "@@ [a]", "", 2),
        ("## A\n```\n# c\n```\n### Sub\nx = 1\n## B\nx = 1\n", "@@ ## A", "", 6),
        ("## A\nx = 1\n## B\nx = 1\n", "@@ A", "", 2),
        ("A\n===\nSub\n---\nx = 1\n\nB\n===\nx = 1\n", "@@ A", "", 5),
        ("A\n===\nSub\n---\nx = 1\n\nB\n===\nx = 1\n", "@@ Sub", "", 5),
        ("a:\n- k:\n  x = 1\nb:\n- k:\n  x = 1\n", "@@ a:", "  ", 3),
        ("def a():\n s = '''\ntext\n'''\n x = 1\ndef b():\n x = 1\n", "@@ def a():", " ", 5),
        ("x = 1\nexport const b = 0\nx = 1\n", "@@ b", "", 3),
        ("x = 1\nimport os\ny = 0\nx = 1\n", "@@ import os", "", 4),
        ("def a():\n x = 1\ndef b():\n x = 1\t\n", "@@ def b():", " ", 4),
        ("def a():\n x = 1\ndef b():\n x = 1\n", "@@ -2 +2 @@ def b():", " ", 4),
    ] {
        assert_eq!(lands(text, headings, indent), Ok(line), "{text}");
    }
}

#[test]
fn a_hunk_that_fits_only_outside_its_heading_is_refused() {
    let text = "def a(): pass\ndef b():\n y = 0\ndef c():\n x = 1\ndef d():\n y = 0\n";
    for headings in ["@@ def a():", "@@ def b():", "@@ def d():", "@@ -5 +5 @@ def b():", "@@ def b(): @@"] {
        refused(lands(text, headings, " "), "only outside it, at line 5");
    }
    refused(lands(text, "@@ def e():", " "), "no line of the file");
    refused(lands(text, "@@ def b():\n@@ def c():", " "), "no line under the one before");
    check(text, "@@ -5,0 +6 @@ def b():\n+ z", Err("only outside it"));
}

#[test]
fn a_line_that_only_mentions_the_heading_is_not_it() {
    for text in [
        "# def load(): is gone\ndef save():\n x = 1\n",
        "def save():\n # like def load\n x = 1\n",
        "def save(): // like def load\n x = 1\n",
        "def save():\n \"\"\"Unlike def load.\"\"\"\n x = 1\n",
    ] {
        refused(lands(text, "@@ def load():", " "), "no line of the file");
    }
    refused(lands("def save():\n y = load()\n x = 1\n", "@@ load", " "), "no line of the file");
}

#[test]
fn a_hunk_may_show_its_heading_or_have_the_one_that_git_gives_it() {
    let (text, after) = ("a:\n 1\nb:\n 2\n", Ok("a:\n 1\nb:\n 3\n"));
    check(text, "@@ b:\n  1\n b:\n- 2\n+ 3", after);
    check(text, "@@ b:\n  1\n-b:\n+c:", Ok("a:\n 1\nc:\n 2\n"));
    check(text, "@@ -3,2 +3,2 @@ a:\n b:\n- 2\n+ 3", after);
}

#[test]
fn a_hunk_may_be_unique_only_after_the_one_before() {
    check("x\na\nx\n", "@@\n-a\n+b\n@@\n-x\n+y", Ok("x\nb\ny\n"));
    check("x\na\nx\n", "@@\n a\n@@\n-x\n+y", Ok("x\na\ny\n"));
    check("a\nx\nx\n", "@@\n-a\n+b\n@@\n-x\n+y", Err("hunk 2 fits at lines 2, 3"));
}

#[test]
fn end_of_file_picks_the_end() {
    check("}\n}\n", "@@\n }\n+x\n*** End of File", Ok("}\n}\nx\n"));
    check("}\n} \n\n", "@@\n }\n+x\n*** End of File", Ok("}\n} \nx\n\n"));
    check("a\n", "@@\n+x\n*** End of File", Ok("a\nx\n"));
    check("}\n}\na\n", "@@\n }\n+x\n*** End of File", Err("fits at lines 1, 2"));
}

#[test]
fn the_model_is_shown_where_a_hunk_without_context_went() {
    let project = Project::with(&[("f", "a\n  b\n  c\n")]);
    has(&project.edit(patch("f", "@@ -2,0 +3 @@\n+x")).unwrap(), r#"after old line 2, between "  b" and "  c""#);
    refused(project.edit(patch("f", "@@ a\n+x")), "has no context");
}
