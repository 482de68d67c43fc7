//! The tails of files that output was sent to.

use super::*;

fn tails(task: &Task) -> Vec<(&str, &str)> {
    task.redirected.iter().map(|file| (file.path.as_str(), file.tail.as_str())).collect()
}

#[tokio::test]
async fn the_file_is_found_however_it_is_named() {
    let cases: [(&str, &[(&str, &str)]); _] = [
        ("sh -c 'echo a >&2; exit 1' > build.log 2>&1", &[("build.log", "a\n")]),
        ("echo a &>> 'my log'", &[("my log", "a\n")]),
        ("(echo a; exit 1) >./out; echo b >> out", &[("out", "a\nb\n")]),
        ("exec 2> err; echo a >&2", &[("err", "a\n")]),
        ("mkdir sub && cd sub && echo a > out", &[("sub/out", "a\n")]),
        ("mkdir sub; (cd sub; echo a) > out", &[("out", "a\n")]),
        (r#"export N=b; LOG="$N é.log"; echo a > "${LOG}""#, &[("b é.log", "a\n")]),
        ("echo a > $GIVEN.txt", &[("given.txt", "a\n")]),
        ("echo a | tee -a t.log >/dev/null", &[("t.log", "a\n")]),
        (r#"echo a > "${LOG:-d.log}""#, &[("d.log", "a\n")]),
        ("echo a > ${GIVEN:-d}.log", &[("given.log", "a\n")]),
        (r#"bash -c "sh -c 'echo a; exit 2' > \"n.log\" 2>&1""#, &[("n.log", "a\n")]),
        ("mkdir sub; timeout 60 /bin/sh -ec 'cd sub; echo a > out'", &[("sub/out", "a\n")]),
        ("eval 'echo a > out'", &[("out", "a\n")]),
        ("touch -d yesterday build-1.log; echo a > build-$(echo 2).log", &[("build-2.log", "a\n")]),
        (r#"L="at $(echo 2).log"; echo a > "$L""#, &[("at 2.log", "a\n")]),
        ("true > empty", &[("empty", "")]),
        (r"printf 'a\0' > data", &[("data", "[2 bytes, not text]")]),
        ("echo a > /dev/null; echo b > /dev/stdout; echo c >&2", &[]),
        ("mkfifo pipe; false && echo a > pipe", &[]),
        ("touch -d yesterday old; false && echo a > old", &[]),
        ("cat > source <<EOF\ntext\nEOF", &[]),
        ("touch input; cat < input", &[]),
    ];
    for (script, expected) in cases {
        let asked = Command { env: [("GIVEN".into(), "given".into())].into(), ..command(script) };
        assert_eq!(tails(&Session::new().run_command(asked).await), expected, "{script}");
    }
}

#[tokio::test]
async fn tails_are_bounded_and_reach_the_model() {
    let script = ": >1; : >2; : >3; : >4; sleep 0.05; { yes € | head -9999; echo ref42; } > 5";
    let task = Session::new().run(script).await;
    let tail = &task.redirected[3].tail;
    assert!(task.redirected.len() == 4 && tail.len() <= 4096 && !tail.contains('\u{FFFD}'));
    assert!(describe(&task).contains("redirected to 5, which ends:") && describe(&task).ends_with("ref42"));
}

#[tokio::test]
async fn a_running_command_shows_even_a_computed_name() {
    let session = Session::new();
    let (id, running) = session.start("(echo working; sleep 600) > $(echo computed.log)").await;
    session.inspect_until(id, |view| tails(view) == [("computed.log", "working\n")]).await;
    session.shell.stop(id).await;
    let task = finish(running).await;
    assert_eq!((tails(&task), task.redirect_not_found), (vec![("computed.log", "working\n")], false));
}

#[tokio::test]
async fn a_file_that_is_not_found_is_still_mentioned() {
    for (script, mentioned) in [
        ("(echo a; exit 2) > $(echo log)", true),
        ("mkdir sub; cd $(echo sub); (echo a; exit 2) > log", true),
        ("echo a > log; rm log", true),
        ("echo a > /dev/null 2>&1; echo b > log", false),
    ] {
        let text = describe(&Session::new().run(script).await);
        assert_eq!(text.contains("could not be determined"), mentioned, "{script}: {text}");
    }
}

#[tokio::test]
async fn what_tee_has_shown_is_not_told_twice() {
    let task = Session::new().run("echo a | tee log").await;
    assert_eq!(describe(&task), "Exit code 0.\n\nOutput:\na\n\nlog ends as the output does.");
}

#[tokio::test]
async fn work_that_outlives_the_shell_is_not_passed_off_as_done() {
    let session = Session::new();
    let (id, other) = session.start("sleep 600").await;
    for launcher in ["nohup", "setsid"] {
        let task = session.run(&format!("echo -n > o.log; {launcher} sh -c 'sleep 600; exit 2' > o.log 2>&1 &")).await;
        let text = describe(&task);
        assert!(text.contains("exit code is not theirs") && text.contains("empty when the shell exited"), "{text}");
        assert_eq!(session.run("true").await.processes, [], "they are no later command's");
    }
    session.shell.stop(id).await;
    assert_eq!(finish(other).await.processes, []);
}

#[tokio::test]
async fn what_a_file_held_before_is_not_shown() {
    const MIXED: &str = "[not shown: it may hold text that is not this command's output]";
    let cases: [(&str, &[(&str, &str)]); _] = [
        ("echo A=1 >> .env; exit 1", &[(".env", "A=1\n")]),
        ("echo A=1 | tee -a .env >/dev/null", &[(".env", "A=1\n")]),
        ("sh -c 'echo A=1 >&2' 2>> .env", &[(".env", "A=1\n")]),
        ("echo A=1 >> .e$(echo n)v", &[(".env", "A=1\n")]),
        ("ln -s .env link; echo A=1 >> link", &[("link", MIXED)]),
        ("[ -f .env ] || echo A=0 > .env; echo A=1 >> .env", &[(".env", "A=1\n")]),
        ("echo a line that is longer than the old one > .env", &[(".env", "a line that is longer than the old one\n")]),
        ("true >> .env", &[]),
        ("touch .env; true >> .env", &[]),
        ("false && echo A=1 > .env", &[]),
        ("sed -i s/KEY/OLD_KEY/ .env; echo A=1 >> .env", &[(".env", MIXED)]),
        ("command sed -i s/KEY/OLD_KEY/ .env; echo A=1 >> .env", &[(".env", MIXED)]),
        ("cp .env new; echo A=1 >> new", &[("new", MIXED)]),
        ("[ -f .env ] || echo A=0 > .env; cat >> .env <<EOF\nA=1\nEOF", &[(".env", "A=1\n")]),
        ("[ ! -f .env ] && echo A=0 > .env; touch .env", &[]),
        ("if [ ! -f .env ]; then rm -f .env; echo A=0 > .env; fi; touch .env", &[]),
        ("for f in .env; do sed -i s/KEY/K/ $f; done; grep -q K= .env || echo K=1 > .env", &[(".env", MIXED)]),
        (
            "cd . && echo a line that is longer than the old > .env || true",
            &[(".env", "a line that is longer than the old\n")],
        ),
        ("mkdir a; mv .env a; cp -r a b; echo A=1 >> b/.env", &[("b/.env", MIXED)]),
        ("mkdir sub; cp .env* sub/; echo A=1 >> sub/.env", &[("sub/.env", MIXED)]),
        ("cp .env{,.local}; echo A=1 >> .env.local", &[(".env.local", MIXED)]),
        ("/bin/cp .env new; echo A=1 >> new", &[("new", MIXED)]),
        ("mkdir sub; mv .env sub; echo A=1 >> sub/.env", &[("sub/.env", MIXED)]),
    ];
    for (script, expected) in cases {
        let session = Session::new();
        fs::write(session.path(".env"), "KEY=CANARY\n").unwrap();
        assert_eq!(tails(&session.run(script).await), expected, "{script}");
    }
}

#[tokio::test]
async fn a_log_that_is_written_again_with_the_same_text_is_shown_again() {
    for script in ["echo a > log", ": > log; echo a >> log", "rm -f log; echo a >> log", "echo a >> log"] {
        let session = Session::new();
        session.run(&format!("{script}; touch -d '1 second ago' log")).await;
        assert_eq!(tails(&session.run(script).await), [("log", "a\n")], "{script}");
    }
}

#[tokio::test]
async fn an_old_file_with_a_computed_name_is_shown_from_when_it_was_first_seen() {
    let session = Session::new();
    fs::write(session.path(".env"), "KEY=CANARY\n").unwrap();
    let script = "exec >> $(echo .env); touch ready; until [ -e go ]; do sleep 0.01; done; echo A=1";
    let (id, running) = session.start(script).await;
    eventually("it has opened the file", || session.path("ready").exists()).await;
    assert!(!format!("{:?}", session.shell.inspect(id).await.unwrap()).contains("CANARY"));
    fs::write(session.path("go"), "").unwrap();
    assert!(tails(&finish(running).await).contains(&(".env", "A=1\n")));
}

#[tokio::test]
async fn hidden_variables_are_in_no_command_line_or_redirected_file() {
    let session = Session::new();
    let env = [("A", "CANARY-one"), ("B", "CANARY-two CANARY-three"), ("N", "600")];
    let env = std::collections::BTreeMap::from(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
    // The second command line is cut in the middle of a value.
    let script =
        format!("sh -c 'sleep $N; :' \"$A\" $B \"$B\" > $A.log & sh -c 'sleep $N; :' {} $A & wait", "x".repeat(175));
    let asked = Command { env: env.clone(), hide_env: true, ..command(&script) };
    let (id, running) = (asked.task_id, session.shell.start(asked).await.unwrap());
    let sleepers = |view: &Task| view.processes.iter().filter(|process| process.command == "sleep 600").count();
    let view = session.inspect_until(id, |view| sleepers(view) == 2).await;
    let text = describe(&view);
    assert!(!text.contains("CANA") && text.contains("; : [hidden] [hidden] [hidden] [hidden]\n"), "{text}");
    assert_eq!(tails(&view), [("[hidden].log", "")]);
    session.shell.stop(id).await;
    finish(running).await;

    // The tail begins in the middle of the first value.
    let script = "printf %s%4080s%s $A '' $A > long";
    let task = session.run_command(Command { env, hide_env: true, ..command(script) }).await;
    assert_eq!(tails(&task)[0].1.trim_start(), "[hidden]");
}
