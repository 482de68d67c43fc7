//! What an approval for the session covers.

use super::*;

fn covers(approved: &str, later: &str) -> bool {
    let approved = shape(approved).unwrap_or_else(|| panic!("not understood: {approved}"));
    approved.covers(&shape(later).unwrap_or_else(|| panic!("not understood: {later}")))
}

#[test]
fn the_same_programs_are_covered() {
    for (approved, later) in [
        ("cargo test", "cargo build --release -p 'é b' \"$NAME\" src/*.rs"),
        ("cargo test 2>&1 | tail -5", "cargo build 2>&1; tail x && (cargo fmt || ! 'cargo' fix) &"),
        ("make > out.log", "make \\\n  all >out.log"),
        ("cd a && make", "cd b && make"),
        ("RUST_LOG=debug cargo test", "cargo test"),
        ("timeout 60 cargo test", "timeout 60 cargo test"),
        ("python3 -m pytest", "python3 -m pytest -x"),
        ("find . -name '*.rs'", "find src -type f"),
        ("echo a", "echo \"status $?\" '$(not run)'"),
    ] {
        assert!(covers(approved, later), "{approved} / {later}");
    }
}

#[test]
fn anything_new_is_not() {
    for (approved, later) in [
        ("ls", "ls; rm x"),
        ("ls", "ls\nrm x"),
        ("ls", "ls | wc"),
        ("ls", "./ls"),
        ("ls", "ls > x"),
        ("ls", "> x ls"),
        ("ls", "{ ls; } > x"),
        ("ls > x", "ls > y"),
        ("ls >> x", "ls > x"),
        ("ls < x", "ls > x"),
        ("ls", "PATH=. ls"),
        ("ls", "PATH=.; ls"),
        ("A=1 ls", "A=2 ls"),
        ("cd a && ls > x", "cd b && ls > x"),
        ("cd a && ./build", "cd b && ./build"),
        ("timeout 60 cargo test", "timeout 60 rm x"),
        ("env A=1 ls", "env A=1 rm x"),
        ("time ls", "time rm x"),
        ("find . -type f", "find . -exec rm x ';'"),
        ("git status", "git -c alias.x='!rm x' x"),
        ("python3 test.py", "python3 -c 'print(1)'"),
        ("printf a", "printf -v PATH ."),
        ("awk '{ print }' a", "awk 'BEGIN { system(\"rm x\") }'"),
    ] {
        assert!(!covers(approved, later), "{approved} / {later}");
    }
}

#[test]
fn what_is_not_fully_understood_has_no_shape() {
    let long = "ls; ".repeat(3000);
    let deep = format!("{}ls{}", "( ".repeat(1000), " )".repeat(1000));
    for script in [
        "",
        "ls 'open",
        "ls $(rm x)",
        "ls \"`rm x`\"",
        "ls <(rm x)",
        "ls ${a:=b}",
        "ls $((a))",
        "((a)); ls",
        "$program x",
        "l? x",
        "ls > $file",
        "ls > x -l",
        "ls\n\\rm x",
        "ls\\\nblk",
        "ls\rrm",
        "ls # note",
        "A=$(rm x) ls",
        "PATH+=:. ls",
        "export PATH=.; ls",
        "ls() { rm x; }; ls",
        "for PATH in .; do ls; done",
        "cat <<EOF\n$(rm x)\nEOF",
        "sh -c ls",
        "/bin/bash script",
        "ls | xargs rm",
        "ls | python3",
        "eval ls",
        "sudo ls",
        "env sh",
        "env $program",
        "find . $action",
        "cd $place && ls",
        &long,
        &("ls|".repeat(257) + "ls"),
        &deep,
    ] {
        assert_eq!(shape(script), None, "{script}");
    }
}

#[test]
fn a_calls_cwd_and_env_count_and_a_shape_survives_storage() {
    let plain = shape("./build").unwrap();
    let elsewhere = plain.clone().with_context(Some("sub"), &[].into());
    let other_path = plain.clone().with_context(None, &[("PATH".into(), ".".into())].into());
    assert!(!plain.covers(&elsewhere) && !plain.covers(&other_path));
    assert_eq!(serde_json::from_value::<Shape>(serde_json::json!(other_path)).unwrap(), other_path);
}

/// Bash is the judge: nothing that an approval of `echo` covers may run another program or write a file.
#[tokio::test]
async fn nothing_covered_does_more_than_was_approved() {
    let tokens = [
        " ", " ", " ", "echo", "echo ", "other", ";", "\n", "&", "|", "'", "\"", "\\", "`", "$", "(", ")", "{", "}",
        "#", ">", "<", "=", "!", "é", "~", "\t", "[", "]", "-", "$a", "\\\n",
    ];
    let (approved, session) = (shape("echo").unwrap(), Session::new());
    let mut random = fastrand::Rng::with_seed(11);
    let scripts = (0..30_000).map(|_| {
        let length = random.usize(2..8);
        format!("echo {}", (0..length).filter_map(|_| random.choice(tokens)).collect::<String>())
    });
    let risky = |script: &String| script.contains("other") || script.contains('>');
    let covered: Vec<_> = scripts.filter(risky).filter(|s| shape(s).is_some_and(|s| approved.covers(&s))).collect();
    assert!(covered.len() > 100);
    fs::write(session.root.path().join("scripts"), covered.join("\0") + "\0").unwrap();
    let judge = r#"command_not_found_handle() { printf '%q\n' "$script" >&3; }
        while IFS= read -rd '' script; do (eval "$script"; wait) </dev/null 3>&1 &>/dev/null; done < ../scripts; ls -A"#;
    assert_eq!(session.run(judge).await.stdout, "");
}
