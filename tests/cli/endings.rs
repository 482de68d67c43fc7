//! Each ending, and its exit status.

use super::*;

#[test]
fn in_process_it_works_on_the_current_folder_with_only_the_answer_on_stdout() {
    let rig = without_server(script![reply!["Looking.", write("a.txt", "one\n"), bash("cat a.txt")], "All done."]);
    let ran = run(&rig, &[YOLO, "Go."]).exits(0);
    assert_eq!((ran.stdout.as_str(), rig.read("a.txt").as_str()), ("Looking.\nAll done.\n", "one\n"));
    assert_lacks(&ran.stderr, "INFO");
    ran.says("● file_write a.txt\n").says("● bash_run cat a.txt\n  │ one\n  ✓ exit 0").says("✓ Completed");
}

#[test]
fn by_url_it_works_in_a_folder_of_the_servers_unless_one_is_named() {
    let rig = Rig::start();
    rig.model.script(script![write("a.txt", "one"), "Done.", write("b.txt", "two")]);
    Ran::of(&mut rig.server.command(&["run", "--url", &format!("{}/", rig.server.url), YOLO, "Go."])).exits(0);
    run(&rig, &[YOLO, "--repo-path", ".", "Go."]).exits(0);
    assert_eq!((rig.exists("a.txt"), rig.exists("b.txt")), (false, true));
}

#[test]
fn a_failure_after_nothing_but_reads_is_75() {
    let rig = without_server(script![Http::error(401), call("glob_files", json!({"pattern": "*"})), Http::error(401)]);
    let ran = run(&rig, &["Go."]).exits(75).says("Failed (provider_auth)").says("safe: nothing ran");
    assert_eq!(ran.stdout, "");
    run(&rig, &["Go."]).exits(75).says("completed      glob_files *").says("nothing but reads ran");
}

#[test]
fn a_failure_after_a_command_is_1_and_the_printed_command_resumes_it() {
    let rig = without_server(script![bash("echo ran >> marks"), Http::error(401), "Carried on."]);
    let config = rig.folder().join("it's mine.toml");
    std::fs::copy(&rig.server.config, &config).unwrap();
    let ran = run(&rig, &[YOLO, "--config", config.to_str().unwrap(), "Go."]).exits(1);
    let ran = ran.says("completed      bash_run echo ran >> marks").says("unsafe");

    let resume = ran.stderr.lines().find_map(|line| line.trim().strip_prefix("Resume  candor")).unwrap();
    assert_eq!(rig.sh(&format!("{BINARY}{resume}")), "Carried on.");
    assert_eq!(rig.read("marks"), "ran\n");
}

#[test]
fn a_blocked_turn_is_3() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"max_steps": 1}), script![bash("true")]);
    let resume = format!("candor run --url {} --session {} --resume", rig.server.url, session.id);
    run(&rig, &["--session", &session.id, "Go."]).exits(3).says("Blocked (max_steps)").says(&resume);
}

#[test]
fn a_session_goes_on_with_its_history_and_a_new_model_and_policy() {
    let rig = Rig::start();
    let session = rig.session(script!["First answer.", "Second answer."]);
    session.prompt("First.").ok();
    let args = ["--session", &session.id, "--model", "claude/other", "--approval-policy", "Interactive", "Second."];
    assert_eq!(run(&rig, &args).ok(), "Second answer.");
    assert_contains(rig.model.last().text(), "First answer.");
    session.get("").ok().assert_fits(json!({"model": "claude/other", "approval_policy": "interactive"}));
}

#[test]
fn the_prompt_can_come_from_stdin_with_images() {
    let rig = without_server(script![]);
    rig.write("prompt.txt", "\u{feff}Two\nlines, é.");
    rig.write("shot.png", png(8, 8, 9));
    let prompt = File::open(rig.repo.join("prompt.txt")).unwrap();
    Ran::of(candor(&rig, &["run", "--image", "shot.png", "-"]).stdin(prompt)).exits(0);
    assert_contains(rig.model.last().text(), "lines, é.");
    assert_eq!(rig.model.last().images().len(), 1);
}

#[test]
fn the_demo_needs_no_settings_and_leaves_nothing_behind() {
    let rig = without_server(script![]);
    let mut demo = candor(&rig, &["run", "--demo", YOLO, "crash"]);
    let ran = Ran::of(demo.env_remove("CANDOR_CONFIG").env("TMPDIR", &rig.repo)).exits(1).says("demo/scripted");
    assert_lacks(ran.stderr, "--resume");
    assert_eq!(rig.sh("ls -A"), "");
}

#[test]
fn in_process_a_daemon_ends_with_the_command() {
    let rig = without_server(script![bash("setsid sleep 600 >/dev/null 2>&1 & echo $! > daemon")]);
    run(&rig, &[YOLO, "Go."]).exits(0).says("processes stop now");
    wait_until("the daemon is gone", || !is_alive(rig.written("daemon")));
}
