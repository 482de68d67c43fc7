//! What reaches stdout, stderr and the screen.

use super::*;

/// Sets the title, clears the screen in two spellings, and reverses the text after it.
const HOSTILE: &str = "a\x1b]0;title\x07b\x1b[2Jc\u{9b}2Jd\x08\u{202e}e";

#[track_caller]
fn assert_harmless(text: &str) {
    for raw in ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "\x08", "\u{202e}"] {
        assert_lacks(text, raw);
    }
}

fn hostile_turn() -> Vec<Reply> {
    let print = bash(r"printf '\033[31mred\033[0m \033]0;title\007 \033[2J\n'");
    script![
        reply![HOSTILE, print, write(HOSTILE, HOSTILE), call("file_read", json!({"path": format!("no{HOSTILE}")}))],
        Http::error(401)
    ]
}

#[test]
fn json_is_the_journal_line_by_line() {
    let rig = Rig::start();
    let session = rig.session(script!["Earlier.", reply!["Looking.", bash("echo hi")], "Done."]);
    session.prompt("First.").ok();
    let before = session.journal().len();
    let ran = run(&rig, &["--json", "--session", &session.id, "Go."]).exits(0);
    assert_eq!((json_lines(&ran.stdout).as_slice(), ran.stderr.as_str()), (&session.journal()[before..], ""));
}

#[test]
fn escape_sequences_are_spelt_out_wherever_they_come_from() {
    let rig = without_server(hostile_turn());
    let screen = Running::on_terminal(&rig, &format!("exec $CANDOR run {YOLO} $'title \\e[2J'")).end().exits(1).stdout;
    assert_harmless(&screen);
    assert_contains(&screen, r"a␛]0;title␇b␛[2Jc\u{9b}2Jd␈\u{202e}e");
    assert_contains(&screen, "│ red ␛]0;title");

    let listed = Ran::of(&mut candor(&rig, &["sessions", "list"])).ok();
    let id = listed.lines().last().unwrap().split(' ').next().unwrap();
    assert_harmless(&listed);
    assert_harmless(&Ran::of(&mut candor(&rig, &["sessions", "show", id])).ok());
}

#[test]
fn json_escapes_them_and_loses_nothing() {
    let rig = without_server(hostile_turn());
    let ran = run(&rig, &["--json", YOLO, "Go."]).exits(1);
    assert_harmless(&format!("{}{}", ran.stdout, ran.stderr));
    let text: String = json_lines(&ran.stdout).iter().filter_map(|event| event["content"].as_str()).collect();
    assert_eq!(text, HOSTILE);
}

#[test]
fn colour_and_progress_are_only_for_a_terminal() {
    let gate = Gate::new();
    let rig = without_server(script![reply![&gate, "Done."]]);
    let terminal = Running::on_terminal(&rig, "exec $CANDOR run Go.");
    terminal.until("Waiting for the model");
    gate.open();
    assert_contains(terminal.end().exits(0).stdout, "\x1b[32m✓");

    assert_lacks(Running::on_terminal(&rig, "NO_COLOR=1 exec $CANDOR run Go.").end().ok(), "\x1b[0m");
    assert_lacks(Running::on_terminal(&rig, "TERM=dumb exec $CANDOR run Go.").end().ok(), "\x1b");
    assert_lacks(run(&rig, &["Go."]).exits(0).stderr, "\x1b");
}

#[test]
fn a_voided_attempt_is_marked_on_a_terminal_and_never_reaches_a_pipe() {
    let gate = Gate::new();
    let rig = without_server(script![reply!["False start", &gate, CUT], "Whole."]);
    let terminal = Running::on_terminal(&rig, "exec $CANDOR run Go.");
    terminal.until("False start");
    gate.open();
    assert_contains(terminal.end().ok(), "Its text above is void");

    rig.model.script(script![reply!["False start", CUT], "Whole."]);
    assert_eq!(run(&rig, &["Go."]).says("Attempt 1 failed").ok(), "Whole.");
}

#[test]
fn a_subagents_work_goes_to_stderr_under_its_name() {
    let goal = call("subagent", json!({"goal": "Count."}));
    let rig = without_server(script![goal, bash("printf 'no newline'"), "Child's report.", "Root's answer."]);
    let ran = run(&rig, &[YOLO, "Go."]).says("● subagent Count.").says(" › bash_run").says("│ no newline\n");
    assert_eq!(ran.ok(), "Root's answer.");
}

#[test]
fn a_reader_that_leaves_does_not_stop_the_turn() {
    for flags in [&[][..], &["--json"]] {
        let rig = without_server(script![reply!["Looking.", bash("touch a")], "Done."]);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_lacks(Ran::of(candor(&rig, &["run", YOLO, "Go."]).args(flags).stdout(writer)).exits(0).stderr, "pipe");
        assert!(rig.exists("a"));
    }
}

#[test]
fn an_answer_that_cannot_be_written_is_no_success() {
    let rig = without_server(script![]);
    let full = File::options().write(true).open("/dev/full").unwrap();
    Ran::of(candor(&rig, &["run", "Go."]).stdout(full)).exits(75).says("cannot write to stdout");
}

#[test]
fn completions_work_in_bash_and_exist_for_other_shells() {
    let rig = without_server(script![]);
    let complete = "COMP_WORDS=(candor run --appr) COMP_CWORD=2; _candor candor --appr run; echo $COMPREPLY";
    assert_eq!(rig.sh(&format!("source <({BINARY} completions bash); {complete}")), "--approval-policy");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert_contains(rig.server.cli(&["completions", shell]).ok(), "approval-policy");
    }
    rig.server.cli(&["completions", "csh"]).exits(2).says("bash");
}
