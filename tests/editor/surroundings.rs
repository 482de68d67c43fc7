//! What a model is told of where and when it works, and of what lies around its workspace.

use super::*;

#[test]
fn the_branch_is_told_when_it_changes_and_the_system_prompt_stays() {
    let rig = Rig::start();
    rig.sh("git init -q -b quince");
    let session = rig.session(script![]);
    session.prompt("Go.").ok();
    let first = rig.model.last();
    assert_contains(first.news(), "The git branch is quince.");
    assert_contains(first.system(), "Commands run in bash, on Linux");
    assert_contains(first.system(), "Today is 20");
    assert!(first.tokens() < 2000, "{}", first.tokens());

    rig.server.crash();
    session.prompt("Again.").ok();
    assert_lacks(rig.model.last().news(), "branch");

    rig.sh("git checkout -q -b medlar");
    rig.model.script(script![call("subagent", json!({"goal": "Look."}))]);
    session.prompt("Once more.").ok();
    assert_contains(rig.model.request(2).news(), "The git branch is medlar.");
    assert_contains(rig.model.request(3).opening(), "The git branch is medlar.");
    assert_eq!(rig.model.last().system(), first.system());
}

#[test]
fn instructions_that_are_not_in_force_are_named_in_a_notice() {
    let rig = Rig::start();
    rig.write("AGENTS.md", b"Caf\xE9.");
    rig.write("a/AGENTS.md", b"Th\xE9.");
    let turn = rig.session(script![read("a")]).prompt("Go.").ok();
    let notices = turn.all("Notice");
    assert_eq!(notices.len(), 2);
    for (notice, path) in notices.into_iter().zip(["AGENTS.md", "a/AGENTS.md"]) {
        let message = format!("`{path}` is not loaded: it is not UTF-8. Save it as UTF-8.");
        notice.assert_fits(json!({"code": "instructions_unusable", "message": message}));
    }
}

#[test]
fn a_session_in_a_subfolder_gets_the_repositorys_rules() {
    let rig = Setup::new().on_server().start();
    let inner = rig.sh("git init -q; echo quince > AGENTS.md; mkdir a; cd a; pwd");
    rig.session_with(json!({"repo_path": inner.trim()}), script![read("../AGENTS.md")]).prompt("Go.").ok();
    assert_contains(rig.model.last().system(), "(../AGENTS.md)\n\nquince");
    assert_contains(rig.model.last().news(), "A command can read it");
}

#[test]
fn a_model_that_has_no_commands_is_not_sent_to_one() {
    let rig = Rig::start();
    for options in [json!({"blocked_tools": ["bash_*"]}), json!({"read_only": true})] {
        rig.session_with(options, script![read("/usr/bin/env")]).prompt("Go.").ok();
        assert_contains(rig.model.last().news(), "outside the workspace");
        assert_lacks(rig.model.last().news(), "bash_run");
    }
}
