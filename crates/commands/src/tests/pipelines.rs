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
