//! The tails of files that output was sent to.

use super::*;

fn tails(task: &Task) -> Vec<(&str, &str)> {
    task.redirected.iter().map(|file| (file.path.as_str(), file.tail.as_str())).collect()
}

#[tokio::test]
async fn the_file_is_found_however_it_is_named() {
    let cases: [(&str, &[(&str, &str)]); 15] = [
        ("sh -c 'echo a >&2; exit 1' > build.log 2>&1", &[("build.log", "a\n")]),
        ("echo a &>> 'my log'", &[("my log", "a\n")]),
        ("(echo a; exit 1) >./out; echo b >> out", &[("out", "a\nb\n")]),
        ("exec 2> err; echo a >&2", &[("err", "a\n")]),
        ("mkdir sub && cd sub && echo a > out", &[("sub/out", "a\n")]),
        ("mkdir sub; (cd sub; echo a) > out", &[("out", "a\n")]),
        (r#"export N=b; LOG="$N é.log"; echo a > "${LOG}""#, &[("b é.log", "a\n")]),
        ("echo a > $GIVEN.txt", &[("given.txt", "a\n")]),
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
    let (id, running) = session.start("(echo working; sleep 600) > $(echo computed).log").await;
    session.inspect_until(id, |view| tails(view) == [("computed.log", "working\n")]).await;
    session.shell.stop(id).await;
    assert_eq!(tails(&finish(running).await), [("computed.log", "working\n")]);
}
