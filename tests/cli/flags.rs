//! The flags of `run` that bound a turn or shape its answer.

use super::*;

#[test]
fn a_budget_blocks_the_turn_and_a_resume_takes_a_new_one() {
    let rig = without_server(script![bash("echo ran >> marks"), "Finished.", bash("sleep 600")]);
    run(&rig, &[YOLO, "--budget-tokens", "1", "Go."]).exits(3).says("Blocked (budget)");
    assert_eq!(run(&rig, &["--continue", "--resume", "--budget-tokens", "1000000"]).ok(), "Finished.");
    assert_eq!(rig.read("marks"), "ran\n");
    run(&rig, &[YOLO, "--budget-time", "500ms", "Go."]).exits(3).says("Blocked (budget)");
    run(&rig, &["--budget-cost", "inf", "Go."]).exits(2).says("expected a number");
    run(&rig, &["--budget-cost", "1", "Go."]).exits(2).says("price");
}

#[test]
fn with_a_schema_stdout_has_only_the_answer_that_fits() {
    let rig = without_server(script![reply!["Looking.", bash("true")], r#"{"count": "two"}"#, r#"{"count": 2}"#]);
    rig.write("schema.json", "\u{feff}{\"type\": \"object\",\r\n\"properties\": {\"count\": {\"type\": \"integer\"}}}");
    assert_eq!(run(&rig, &[YOLO, "--output-schema", "schema.json", "Go."]).ok(), r#"{"count":2}"#);
    assert_eq!(run(&rig, &["--output-schema", "schema.json", "Go."]).exits(3).says("invalid_output").stdout, "");
    for (content, cause) in [("{oops", "it is not JSON"), ("null", "must be a JSON object")] {
        rig.write("schema.json", content);
        run(&rig, &["--output-schema", "schema.json", "Go."]).exits(2).says(cause);
    }
}

#[test]
fn the_summary_names_each_call_that_nobody_could_be_asked_about() {
    let rig = without_server(script![bash("touch a"), write("b.txt", ""), "Done.", bash("touch c"), Http::error(401)]);
    let said = run(&rig, &["Go."]).exits(0).stderr;
    assert_contains(
        said.split_once("✓ Completed").unwrap().1,
        "Denied  bash_run touch a\n          file_write b.txt\n",
    );
    run(&rig, &["--json", "Go."]).exits(75).says("Denied  bash_run touch c");
}

#[test]
fn rules_decide_with_no_terminal_and_a_later_run_adds_to_them() {
    let tries = || script![bash("touch a"), bash("touch secret"), write("src/b", ""), write("c", "")];
    let rig = without_server(tries());
    let rules = ["--allow", "bash_run:touch *", "--deny", " bash_run: touch secret", "--allow", "file_*:src/**"];
    run(&rig, &[&rules[..], &["Go."]].concat()).exits(0).says("Denied  file_write c");
    assert_eq!(rig.sh("echo * src/*"), "a src src/b");
    rig.sh("rm a");
    rig.model.script(tries());
    run(&rig, &["--continue", YOLO, "--ask", "bash_run:touch a", "Again."]).exits(0).says("Denied  bash_run touch a");
    assert_eq!(rig.sh("echo *"), "c src");
    run(&rig, &["--deny", "bash_rn", "Go."]).exits(2).says("rules");
}

#[test]
fn read_only_lasts_until_it_is_lifted() {
    let rig = without_server(script![]);
    for (flags, runs) in [(&[YOLO, "--read-only"][..], false), (&["-c"], false), (&["-c", "--read-only=false"], true)] {
        rig.model.script(script![bash("touch a")]);
        run(&rig, &[flags, &["Go."]].concat()).exits(0);
        assert_eq!(rig.exists("a"), runs);
    }
}

#[test]
fn checks_run_after_an_edit_and_before_the_end() {
    let rig = without_server(script![write("a", "1")]);
    run(&rig, &[YOLO, "--check-after-edit", "echo edit >> log", "--check", "echo end >> log", "Go."]).exits(0);
    assert_eq!(rig.read("log"), "edit\nend\n");
}
