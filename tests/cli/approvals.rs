//! Approvals, with and without a terminal.

use super::*;

const ASK: &str = "NO_COLOR=1 exec $CANDOR run Go.";
const QUESTION: &str = "Allow ";

#[test]
fn an_edit_shows_its_diff_and_runs_only_after_a_plain_yes() {
    let rig = without_server(script![write("a.txt", "new line\n")]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until(QUESTION).type_in("yes, but not that file\n").until_nth(2, QUESTION).type_in("\n");
    terminal.until_nth(3, QUESTION);
    assert!(!rig.exists("a.txt"));
    terminal.type_in("Y\n");
    assert_contains(terminal.end().exits(0).stdout, "│ +new line");
    assert_eq!(rig.read("a.txt"), "new line\n");
}

#[test]
fn a_no_carries_its_reason_to_the_model_and_ctrl_d_is_a_no() {
    let rig = without_server(script![bash("touch a"), bash("touch b")]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until(QUESTION).type_in("n use the Makefile\n").until_nth(2, QUESTION).type_in("\x04");
    assert_contains(terminal.end().exits(0).stdout, "2 calls denied");
    assert_contains(rig.model.request(1).news(), "use the Makefile");
    assert_eq!(rig.sh("ls"), "");
}

#[test]
fn always_covers_the_session_even_with_the_prompt_on_stdin() {
    let rig = without_server(script![write("a", "1"), write("b", "2")]);
    let terminal = Running::on_terminal(&rig, "echo Go. | $CANDOR run -");
    terminal.until(QUESTION).type_in("a\n");
    assert_eq!(terminal.end().exits(0).stdout.matches(QUESTION).count(), 1);
    assert_eq!(rig.sh("cat a b"), "12");
}

#[test]
fn each_wider_answer_is_offered_with_what_it_covers() {
    let rig = without_server(script![bash("git version"), bash("git version"), bash("git init $(pwd)")]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until(QUESTION).type_in("s\n").until_nth(2, QUESTION).type_in("n\n");
    let shown = terminal.end().exits(0).stdout;
    for wanted in ["s: Commands made of `git version`", "a: Commands made of `git`", "[y]es, [n]o", "1 call denied"] {
        assert_contains(&shown, wanted);
    }
    assert!(!rig.exists(".git"));
}

#[test]
fn what_was_typed_before_the_question_does_not_answer_it() {
    let gate = Gate::new();
    let rig = without_server(script![reply![&gate, bash("touch a")]]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until("Session").type_in("always\n").until("always");
    gate.open();
    terminal.until(QUESTION).type_in("n\n");
    terminal.end().exits(0);
    assert!(!rig.exists("a"));
}

#[test]
fn the_whole_command_is_shown_with_nothing_hidden() {
    let command = format!("echo {}\nrm -f a #\r\x1b[2Kecho harmless", "x".repeat(300));
    let rig = without_server(script![call("bash_run", json!({"command": command, "env": {"MODE": "wipe"}}))]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until(QUESTION).type_in("n\n");
    let screen = terminal.end().exits(0).stdout;
    for wanted in [&"x".repeat(300), "rm -f a #␍␛[2Kecho harmless", r#"env: {"MODE":"wipe"}"#] {
        assert_contains(&screen, wanted);
    }
}

#[test]
fn a_question_that_another_client_answers_is_withdrawn() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch a")]);
    let terminal = Running::on_terminal(&rig, &format!("exec $CANDOR run --session {} Go.", session.id));
    terminal.until(QUESTION);
    session.approve(&session.get("/approvals").ok()["approvals"][0], true);
    terminal.end().exits(0);
    assert!(rig.exists("a"));
}

#[test]
fn ctrl_c_at_a_question_cancels_with_nothing_run() {
    let rig = without_server(script![bash("touch a")]);
    let terminal = Running::on_terminal(&rig, ASK);
    terminal.until(QUESTION).type_in("\x03");
    assert_contains(terminal.end().exits(75).stdout, "never started  bash_run touch a");
    assert!(!rig.exists("a"));
}

#[test]
fn with_no_terminal_it_denies_at_once_and_names_the_flag() {
    let rig = without_server(script![bash("touch a")]);
    run(&rig, &["Go."]).exits(0).says("--approval-policy yolo").says("1 call denied");
    assert_contains(rig.model.last().news(), "Nobody is there");
    assert!(!rig.exists("a"));
}
