//! What stops a run before its turn begins.

use super::*;

#[test]
fn each_mistake_is_2_names_its_cause_and_leaves_nothing() {
    let rig = Rig::start();
    rig.write("text.png", "no picture");
    let cases: [(&[&str], &str); 12] = [
        (&[], "<PROMPT>"),
        (&[" "], "the prompt is empty"),
        (&["--resume"], "--session"),
        (&["--approval-policy", "never", "Go."], "yolo, auto, interactive"),
        (&["--url", "localhost:4180", "Go."], "such as http://"),
        (&["--url", "http://me:CANARY@127.0.0.1", "Go."], "CANDOR_API_KEY"),
        (&["--session", "..", "Go."], "expected a session's id"),
        (&["--session", "nonesuch", "Go."], "nonesuch: There is no such session"),
        (&["--model", "nonesuch/m", "Go."], "model"),
        (&["--repo-path", "nonesuch", "Go."], "expected a folder that exists"),
        (&["--image", "nonesuch.png", "Go."], "cannot read nonesuch.png"),
        (&["--image", "text.png", "Go."], "images[0]"),
    ];
    for (args, cause) in cases {
        let ran = run(&rig, args).exits(2).says(cause);
        assert_eq!(ran.stdout, "");
        assert_lacks(ran.stderr, "CANARY");
    }
    assert_eq!((rig.model.count(), rig.server.get("/sessions").ok()["sessions"].list().len()), (0, 0));
}

#[test]
fn input_with_no_end_is_refused() {
    let rig = without_server(script![]);
    Ran::of(candor(&rig, &["run", "-"]).stdin(File::open("/dev/zero").unwrap())).exits(2).says("it is over");
    run(&rig, &["--image", "/dev/zero", "Go."]).exits(2).says("the images are over");
}

#[test]
fn with_no_model_it_says_how_to_name_one() {
    let rig = without_server(script![]);
    Ran::of(candor(&rig, &["run", "Go."]).env_remove("CANDOR_CONFIG")).exits(2).says("--model PROVIDER/NAME");
}

#[test]
fn a_server_that_is_down_is_75_and_one_that_is_not_candor_is_2() {
    let rig = without_server(script![]);
    run(&rig, &["--url", &rig.server.url, "Go."]).exits(75).says("cannot reach").says("refused");
    run(&rig, &["--url", &rig.model.url(), "--session", "x", "Go."]).exits(2).says("not from a Candor server");
}

#[test]
fn the_key_comes_from_the_environment() {
    let rig = Setup::new().toml("auth.required = true").start();
    let with_key = |key: &str| Ran::of(candor(&rig, &["run", "Go."]).env("CANDOR_API_KEY", key));
    run(&rig, &["Go."]).exits(2).says("CANDOR_API_KEY");
    assert_lacks(with_key("CANARY").exits(2).says("CANDOR_API_KEY").stderr, "CANARY");
    assert_eq!(with_key(&rig.server.new_key("acme")).ok(), "Done.");
}

#[test]
fn a_busy_session_is_75_and_one_with_nothing_to_resume_is_2() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "Late."]]);
    let stream = session.start("First.");
    run(&rig, &["--session", &session.id, "Second."]).exits(75).says("busy");
    gate.open();
    stream.turn().ok();
    run(&rig, &["--session", &session.id, "--resume"]).exits(2).says("neither failed nor was blocked");
}

#[test]
fn a_data_folder_that_is_in_use_is_75_and_the_ways_round_it_work() {
    let rig = Setup::new().database(Database::Sqlite).start();
    rig.server.cli(&["run", "Go."]).exits(75).says(&format!("--url {}", rig.server.url)).says("CANDOR_DATA_DIR");
    let mut beside = rig.server.command(&["run", "Go."]);
    assert_eq!(Ran::of(beside.env("CANDOR_DATA_DIR", rig.folder().join("other"))).ok(), "Done.");
}

#[test]
fn a_refused_run_leaves_the_sessions_settings_as_they_were() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "interactive"}), script![]);
    run(&rig, &["--session", &session.id, YOLO, "--resume"]).exits(2).says("neither failed");
    assert_eq!(session.get("").ok()["approval_policy"], "interactive");
}

#[test]
fn input_beside_a_prompt_gets_a_warning_and_an_idle_pipe_gets_none() {
    let (rig, gate) = (Rig::start(), Gate::new());
    rig.model.script(script![reply![&gate, "Fine."]]);
    let running = Running::start(&mut candor(&rig, &["run", "Review this."]));
    running.type_in("DIFF");
    gate.open();
    running.end().exits(0).says("stdin is not sent");
    assert_lacks(run(&rig, &["Review this."]).exits(0).stderr, "stdin");
}

#[test]
fn a_prompt_that_a_hook_refuses_says_why_and_leaves_no_session() {
    let hook = r#"hooks = [{ on = "prompt", command = ["echo", '{"decision": "deny", "reason": "No birds."}'] }]"#;
    let rig = Setup::new().toml(hook).prepare();
    run(&rig, &["A canary."]).exits(2).says("No birds.");
    rig.server.start();
    run(&rig, &["A canary."]).exits(2).says("No birds.");
    assert_eq!((rig.server.get("/sessions").ok()["sessions"].clone(), rig.model.count()), (json!([]), 0));
}
