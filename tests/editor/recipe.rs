//! The CI job of `docs/guides/ci/ci.md`, run as it is written.

use std::process::Command;

use super::*;

const PAGE: &str = include_str!("../../docs/guides/ci/ci.md");
const KEY: &str = "a-key-for-the-ci-job";
const ANSWER: &str = r#"{"summary": "Added the missing line."}"#;

/// Runs the job in a repository whose test passes if exactly one line is added to `work`.
fn run_job(script: Vec<Reply>) -> (Rig, Ran) {
    let rig = Setup::new().toml("retry.max_attempts = 1").env("CANDOR_API_KEY", KEY).start();
    rig.model.script(script);
    rig.write("check.sh", "touch litter; echo checking; test $(wc -l < work) = 2");
    rig.sh("echo one > work; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm start");
    let recipe = PAGE.split("```bash\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let mut job = Command::new("bash");
    job.args(["-c", recipe]).current_dir(&rig.repo).env_clear().envs(&rig.server.env);
    job.env("CANDOR_URL", &rig.server.url).env("TASK", "Fix \"it\" & $HOME.").env("TEST_COMMAND", "sh check.sh");
    let ran = Ran::of(&mut job);
    assert_eq!(rig.server.with_key(KEY).get("/sessions").ok()["sessions"], json!([]), "{ran:?}");
    (rig, ran)
}

fn fix() -> Part {
    bash("echo two >> work")
}

#[test]
fn the_job_prompts_again_while_that_is_safe_and_then_resumes() {
    let (rig, ran) = run_job(script![Http::error(500), fix(), Http::error(500), ANSWER]);
    for line in ["prompt 1: failed", "prompt 2: failed", "resume 3: completed", "checking"] {
        assert_contains(&ran.stderr, line);
    }
    assert_eq!(ran.ok(), "Added the missing line.");
    assert_contains(rig.model.last().opening(), "Fix \"it\" & $HOME.");
    assert_eq!(rig.sh("git apply candor.patch; cat work; ls"), "one\ntwo\ncandor.patch\ncheck.sh\nwork");
}

#[test]
fn the_job_fails_if_the_tests_do() {
    let (_rig, ran) = run_job(script![ANSWER]);
    assert_eq!(ran.code, Some(1));
    assert_contains(ran.stderr, "checking");
}

#[test]
fn the_job_gives_up_on_a_lasting_failure_and_still_has_the_patch() {
    let (rig, ran) = run_job(script![fix(), Http::error(401)]);
    assert_eq!((ran.code, rig.model.count()), (Some(1), 2));
    assert_contains(rig.read("candor.patch"), "+two");
}

#[test]
fn the_job_fails_if_the_patch_lacks_an_edit() {
    let (_rig, ran) = run_job(script![bash("echo lib > .gitignore"), write("lib/a.py", "fixed"), fix(), ANSWER]);
    assert_eq!(ran.code, Some(1));
    assert_contains(ran.stderr, "oversized paths: lib");
}
