//! `AGENTS.md` and skills.

use super::*;

#[test]
fn the_root_file_is_read_afresh_for_each_turn() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for rule in ["Indent with quince.", "Indent with medlar."] {
        rig.write("AGENTS.md", format!("\u{feff}{rule}\r\n"));
        session.prompt("Go.").ok();
        assert_contains(rig.model.last().system(), rule);
    }
    assert_lacks(rig.model.last().system(), "quince");
}

#[test]
fn a_nested_file_arrives_once_when_a_tool_first_works_under_it() {
    let rig = Rig::start();
    for (path, text) in
        [("a/AGENTS.md", "quince"), ("a/b/AGENTS.md", "medlar"), ("z/AGENTS.md", "sloe"), ("a/b/c", "x")]
    {
        rig.write(path, text);
    }
    let session = rig.session(script![read("a/b/c"), write("a/b/d", "y"), "Done.", read("a/b/d")]);
    session.prompt("Go.").ok();
    assert_lacks(rig.model.request(0).json.to_string(), "quince");
    assert_contains(rig.model.request(1).news(), "quince");
    rig.server.crash();
    session.prompt("Again.").ok();
    let sent = rig.model.last().json.to_string();
    assert_eq!(["quince", "medlar", "sloe"].map(|word| sent.matches(word).count()), [1, 1, 0]);
}

#[test]
fn a_skill_is_listed_and_its_body_is_read_on_demand() {
    let rig = Rig::start();
    let path = ".agents/skills/release/SKILL.md";
    rig.write(path, "---\nname: release\ndescription: Cut a release.\n---\nTag it with quince.\n");
    rig.session(script![read(path)]).prompt("Go.").ok();
    let system = rig.model.request(0).system();
    assert_contains(&system, "Cut a release.");
    assert_contains(&system, path);
    assert_lacks(&system, "quince");
    assert_contains(rig.model.last().news(), "quince");
}

#[test]
fn instructions_that_lie_outside_never_end_or_are_huge_do_no_harm() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for making in ["echo quince > ../outside; ln -s ../outside AGENTS.md", "mkfifo AGENTS.md", "seq 999999 > AGENTS.md"]
    {
        rig.sh(&format!("rm -f AGENTS.md; {making}"));
        session.prompt("Go.").ok();
        let system = rig.model.last().system();
        assert!(system.len() < 25_000 && !system.contains("quince"), "{making}");
    }
}
