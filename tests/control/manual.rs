//! The examples of `docs/guides/ci/rules.md` and `docs/guides/hosting/hooks.md`, run as they are written.

use super::*;

fn first_block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split(&format!("```{language}\n")).nth(1).and_then(|rest| rest.split("```").next()).unwrap()
}

#[test]
fn a_plan_is_made_read_only_and_then_carried_out() {
    let rig = Setup::new().on_server().start();
    rig.model.script(script![write("early"), "The plan.", reply![write("late"), bash("git push")], "Done."]);
    let example = first_block(include_str!("../../docs/guides/ci/rules.md"), "sh");
    assert_eq!(rig.sh(&example.replace("localhost:4180", &rig.server.url)), "The plan.\nDone.");
    assert_eq!(rig.sh("ls"), "late");
    assert_contains(rig.model.request(0).text(), "read-only");
    assert_contains(rig.model.last().news(), "denies the call");
}

#[test]
fn a_hook_refuses_a_push() {
    let rig = Setup::new().toml(first_block(include_str!("../../docs/guides/hosting/hooks.md"), "toml")).start();
    let calls = script![bash("touch a && git -C . push origin"), bash("git init -q && touch b")];
    let turn = rig.session(calls).prompt("Go.").ok();
    assert_eq!((outcomes(&turn), rig.sh("ls").as_str()), (vec!["not_run", "completed"], "b"));
    assert_contains(rig.model.request(1).news(), "Leave the commits");
}
