//! A pipeline's status.

use super::*;

#[tokio::test]
async fn a_failure_counts_and_a_reader_that_has_had_enough_does_not() {
    let session = Session::new();
    let cases = [
        ("false | tail", 1, ""),
        ("(echo broken; exit 4) | tail -n 5", 4, "broken\n"),
        ("(exit 4) | head -1", 4, ""),
        ("false | cat && echo ran", 1, ""),
        ("yes | (head -1; exit 3)", 3, "y\n"),
        ("yes | head -1", 0, "y\n"),
        ("yes | cat | head -1 && echo next", 0, "y\nnext\n"),
        ("if yes | grep -q y; then echo found; fi", 0, "found\n"),
        ("set -e; x=$(yes | head -1); echo $x", 0, "y\n"),
        ("while :; do echo y; done | head -1", 0, "y\n"),
        ("f() { yes; }; f | head -1", 0, "y\n"),
        ("cd / && yes é 2>&1 | head -1 && pwd", 0, "é\n/\n"),
        ("exit 141", 141, ""),
    ];
    for (script, code, stdout) in cases {
        let task = session.run(script).await;
        assert_eq!((task.exit_code, task.stdout.as_str()), (Some(code), stdout), "{script}: {task:?}");
    }
}

#[tokio::test]
async fn a_test_decides_its_pipeline_and_an_empty_search_is_no_failure() {
    let session = Session::new();
    let cases = [
        ("red | grep -q RED", 0),
        ("red | grep -q GREEN", 1),
        ("red 2>&1 | tee log | LC_ALL=C /bin/grep -Eiq 'red|blue'", 0),
        ("cd . && red 2>&1 | cat 2>&1 | grep RED --quiet && true", 0),
        ("red |& grep -q RED", 0),
        ("red | # why\n grep -q RED", 0),
        ("red | (grep -q RED)", 0),
        ("red | grep RED > /dev/null", 0),
        ("red | grep -c RED | xargs test 1 -eq", 0),
        ("red | [ -n \"$(cat)\" ]", 0),
        ("red | cmp -s - <(echo RED)", 0),
        ("time red | grep -q RED", 0),
        ("red <<EOF | grep -q RED && exit 7\ninput\nEOF", 7),
        ("cd . && red <<'EOF' 2>&1 | grep -q RED\ninput\nEOF", 0),
        ("grep x <<EOF 2>/dev/null | wc -l\ninput\nEOF", 0),
        ("red <<EOF | cat\ninput\nEOF", 3),
        ("set -e; red | grep -q RED && exit 7", 7),
        ("if red | grep RED; then exit 7; fi", 7),
        ("! red | grep RED", 1),
        ("if red | grep -v noise; then exit 7; fi", 0),
        ("if true; then red | grep RED; fi", 3),
        ("red | grep RED && exit 7 || exit 8", 7),
        ("red 2>&1 | grep -c RED 2>&1 || exit 8", 0),
        ("red | grep GREEN || exit 8", 8),
        ("red | grep -v noise || exit 8", 8),
        ("red | grep RED && exit 7", 3),
        ("false || red | grep RED", 3),
        ("red | timeout 60 grep -q RED", 0),
        ("red | grep RED", 3),
        ("red | grep -eq -e RED", 3),
        ("red | grep -q RED | cat", 3),
        ("red | tee log && exit 7", 3),
        ("grep x /dev/null | wc -l", 0),
        ("set -e; echo a | grep x | sort | wc -l; exit 7", 7),
        ("echo /dev/null | xargs -r grep x | wc -l", 0),
        ("echo /dev/null | timeout 60 xargs grep x | wc -l", 0),
        ("find /dev/null -exec grep -l x {} + | wc -l", 0),
        ("find missing -name grep | wc -l", 1),
        ("git init -q sub && git -C sub grep x | wc -l", 0),
        ("grep x missing | wc -l", 2),
        ("red | grep x | wc -l", 3),
        ("echo a | grep x", 1),
    ];
    for (script, code) in cases {
        let task = session.run(&format!("red() {{ echo RED; return 3; }}; {script}")).await;
        assert_eq!(task.exit_code, Some(code), "{script}: {task:?}");
    }
}

#[tokio::test]
async fn each_failed_stage_is_named_once() {
    let session = Session::new();
    /// A stage, its status, and whether it may only have lost its reader.
    type Stage = (&'static str, i32, bool);
    let cases: [(&str, &[Stage]); 7] = [
        ("(exit 4) 2>&1 | cat | sh -c 'exit 5' > log; true", &[("(exit 4)", 4, false), ("sh -c 'exit 5'", 5, false)]),
        ("for i in 1 2 3; do false | cat; done 2> /dev/null", &[("false", 1, false)]),
        ("false | grep -q x || true", &[("false", 1, true)]),
        ("trap '' PIPE; yes | head -1", &[("yes", 1, true)]),
        ("yes | head -1", &[]),
        ("echo a | grep x | grep y", &[]),
        ("false", &[]),
    ];
    for (script, meant) in cases {
        let task = session.run(script).await;
        let named = task.failed_stages.iter().map(|it| (it.command.as_str(), it.exit_code, it.may_have_lost_reader));
        assert_eq!(named.collect::<Vec<_>>(), meant, "{script}");
    }
    let text = describe(&session.run("false | head -1; true").await);
    assert!(text.starts_with("Exit code 0.\nIn a pipeline, `false` failed with exit code 1, perhaps only"), "{text}");
    assert_eq!(session.run(&"false | cat; ".repeat(20)).await.failed_stages.len(), 8);
}

#[tokio::test]
async fn wrapping_changes_nothing_else() {
    let pieces = [
        "echo a",
        "echo 'a | b' \"c | $v\"",
        "false | :; echo $? ${PIPESTATUS[*]} $v $LINENO | cat",
        "(exit 3)",
        "false",
        "v=1",
        "v=2 printenv v | cat",
        "cd /",
        "pwd 2>&1 | cat",
        "! false | cat",
        "time echo t | cat",
        "time { echo t; } | cat",
        "echo e >&2 |& cat",
        "echo a \\\n  b |\n  cat",
        "echo a | # note\n cat",
        "echo `echo b | cat` \"$(echo c | cat)\"",
        "cat <<EOF | cat\nx | y $(echo z | cat)\nEOF\n:",
        "cat <<'EOF'\nx | y\nEOF\n:",
        "sh <<'EOF' 2>&1 | cat\necho '<<a 2>&1 | b' >&2\nEOF\n:",
        "cat <<< here | cat",
        "(set -e; false; echo late) | cat",
        "f() { set -e; false; echo late; }; f | cat",
        "for i in 1 2; do echo $i | cat; done | cat",
        "case a in a|b) echo c | cat;; esac",
        "[[ a =~ a|b ]] | cat",
        "((1 | 2)) | cat",
        "echo $((1 | 2)) | cat",
        "cat <(echo p | cat) | cat",
        "echo a\n\\echo b | cat",
        "echo a > /dev/null b | cat",
        "{ echo g; } 2>&1 | cat | cat",
        "echo a | cat > /dev/null - && echo b | cat 2>&- -",
        "echo a | cat - /dev/fd/3 3<<EOF\nb\nEOF\n:",
        "true | while read -r l; do echo $l; done < /dev/null",
        "echo a | cat 0<&0 1>&1 && seq 3 | head -n2>&1 && echo b | cat {fd}>/dev/null",
        "echo a | cat - /dev/fd/3 3<<EOF | cat 2>&1 | cat > /dev/null\nb\nEOF\n:",
        "echo \"$(cat <<EOF | cat\nb\nEOF\n)\"",
        "set -- p q; echo $2 | cat | sed s/q/$1/",
        "echo \"`false | cat`\" | (cat; exit 2)",
        "(shopt -s lastpipe; echo z | read v; echo $v)",
        "(true | sh -c 'echo $$ > p' & wait; [ $! = $(cat p) ])",
    ];
    let session = Session::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut scripts: Vec<String> = pieces.map(String::from).into();
    scripts.extend((0..200).map(|_| {
        let joined = (0..3).flat_map(|_| [random.choice(pieces), random.choice(["; ", "\n", " && ", " || "])]);
        joined.flatten().chain(["echo $? $v $PWD"]).collect::<String>()
    }));
    for script in scripts {
        let mut plain = std::process::Command::new("bash");
        let plain = plain.args(["-o", "pipefail", "-c", &script]).current_dir(session.path("")).output().unwrap();
        let task = session.run(&script).await;
        assert_eq!((task.exit_code, task.stdout), (plain.status.code(), text::lossy(&plain.stdout)), "{script}");
    }
}

#[tokio::test]
async fn a_pipeline_that_waits_only_on_a_daemon_shows_as_that() {
    let session = Session::new();
    let (id, _) = session.start("sh -c 'setsid sleep 600 & echo failed; exit 1' | tail -n 5").await;
    let commands = |view: &Task| view.processes.iter().map(|process| process.command.clone()).collect::<Vec<_>>();
    let view = session.inspect_until(id, |view| commands(view) == ["tail -n 5", "[daemon] sleep 600"]).await;
    assert!(describe(&view).contains("the pipeline waits for a daemon"));

    let (id, _) = session.start("sh -c 'setsid sleep 600 & exec sleep 601' | tail -n 5").await;
    let view = session.inspect_until(id, |view| commands(view).contains(&"[daemon] sleep 600".into())).await;
    assert!(!describe(&view).contains("waits for a daemon"));
}

#[tokio::test]
async fn scripts_that_strain_the_parser_still_run() {
    let session = Session::new();
    let heredocs = format!("cat {} | cat\n{}echo ok", "<<ABC ".repeat(10), "ABC\n".repeat(10));
    let long_delimiter = |length| format!("cat <<{0} | cat\n{0}\necho ok", "E".repeat(length));
    let deep = format!("{}echo ok | cat", "true && ".repeat(3000));
    let doubling = format!("a=xxxxxxxx; if false; then {} fi; echo ok | cat", "a=$a$a; ".repeat(60));
    let wide = "echo {\u{30840} > /dev/null; echo ok".to_owned();
    for script in [heredocs, deep, doubling, wide].into_iter().chain((1005..1025).map(long_delimiter)) {
        assert_eq!(session.run(&script).await.stdout, "ok\n");
    }
}
