//! The job of `docs/guides/ci/ci.md` that ends only when its tests pass, run as it is written.

use std::path::Path;

use super::*;

const PAGE: &str = include_str!("../../docs/guides/ci/ci.md");

#[test]
fn the_job_succeeds_only_once_its_tests_pass() {
    let job = PAGE.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    for (second_try, status) in [("right", 0), ("wrong again", 3)] {
        let rig = without_server(script![write("a", "wrong"), "Fixed.", write("a", second_try)]);
        rig.write("test.sh", "grep -q right a");
        let mut shell = Command::new("sh");
        shell.args(["-c", job]).current_dir(&rig.repo).env_clear();
        shell.envs(candor(&rig, &[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", &path).env("TEST_COMMAND", "sh test.sh");
        Running::start(&mut shell).end().exits(status).says("A check (before_end)");
    }
}
