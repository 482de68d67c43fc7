//! Children that work: side by side, within limits, and with their parent's rights.

use super::*;

#[test]
fn a_child_starts_from_its_goal_and_hands_back_its_last_reply() {
    let rig = Rig::start();
    let usage = || Part::Usage { input: 100, output: 1, cached: 0 };
    let audit = script![reply!["Looking.", bash("touch seen"), usage()], reply!["No leaks.", usage()]];
    cast(&rig, [("LEAD", script![reply![child("AUDIT"), usage()], reply!["Fine.", usage()]]), ("AUDIT", audit)]);
    let turn = rig.session_with(json!({"instructions": "Be brief."}), script![]).prompt("LEAD, a secret").ok();

    let result = turn.results()[0].assert_fits(json!({"is_error": false, "outcome": "completed"}));
    result["result"].assert_fits(json!({"status": "completed", "report": "No leaks.", "failure": null}));
    turn.all("TurnBegin")[1].assert_fits(
        json!({"agent_id": result["result"]["agent_id"], "call_id": result["call_id"], "turn_id": turn.id}),
    );
    assert_lacks(last_of(&rig, "AUDIT").text(), "secret");
    assert_contains(last_of(&rig, "AUDIT").system(), "Be brief.");
    assert_contains(last_of(&rig, "LEAD").news(), "No leaks.");
    assert_eq!(turn.text(), "Fine.");
    turn.all("TurnEnd")[0].assert_fits(json!({"usage": {"input_tokens": 200}}));
    turn.end.assert_fits(json!({"usage": {"input_tokens": 400}, "effects": {"retry": "unsafe"}}));
    assert!(rig.exists("seen"));
}

#[test]
fn children_run_side_by_side_and_the_turn_waits_for_their_reports() {
    for spawn in [child, background_child] {
        let (rig, gate) = (Rig::start(), Gate::new());
        let (east, west) = (script![reply!["sun", &gate, "rise"]], script![reply!["sun", &gate, "set"]]);
        cast(&rig, [("LEAD", script![reply![spawn("EAST"), spawn("WEST")]]), ("EAST", east), ("WEST", west)]);
        let mut stream = rig.session(script![]).start("LEAD");
        for _ in 0..2 {
            stream.until_fits(json!({"type": "StreamDelta", "content": "sun"}));
        }
        gate.open();
        stream.turn().ok().with_effects("tool_completed", "repeats_output");
        assert_contains(last_of(&rig, "LEAD").text(), "sunrise");
        assert_contains(last_of(&rig, "LEAD").text(), "sunset");
    }
}

#[test]
fn children_nest_only_so_deep() {
    let rig = Rig::start();
    let scripts = [("LEAD", "ONE"), ("ONE", "TWO"), ("TWO", "THREE")].map(|(own, next)| (own, script![child(next)]));
    cast(&rig, scripts);
    let turn = rig.session(script![]).prompt("LEAD").ok();
    assert_eq!(turn.all("TurnBegin").len(), 3);
    assert!(last_of(&rig, "ONE").tools().contains(&"subagent"));
    assert!(!last_of(&rig, "TWO").tools().contains(&"subagent"));
    assert_contains(last_of(&rig, "TWO").news(), "at most 2 deep");
}

#[test]
fn a_turn_runs_only_so_many_children() {
    let rig = Setup::new().toml("subagents.max_per_turn = 2").start();
    let lead = script![reply![child("WORK a"), child("WORK b"), child("WORK c")], "Done.", child("WORK d")];
    cast(&rig, [("LEAD", lead), ("WORK", script![])]);
    let session = rig.session(script![]);
    assert_eq!(session.prompt("LEAD").ok().all("TurnBegin").len(), 3);
    assert_contains(last_of(&rig, "LEAD").news(), "at most 2 subagents");
    assert_eq!(session.prompt("More.").ok().all("TurnBegin").len(), 2);
}

#[test]
fn only_so_many_children_run_at_once() {
    let (rig, gate) = (Setup::new().toml("subagents.max_running = 1").start(), Gate::new());
    let lead = script![background_child("WORK a"), child("WORK b")];
    cast(&rig, [("LEAD", lead), ("WORK", script![reply![&gate, "Finished."]])]);
    let mut stream = rig.session(script![]).start("LEAD");
    let refused = stream.until_fits(json!({"type": "ToolResultDelta", "is_error": true}));
    assert_contains(refused["display_result"].str(), "at once");
    gate.open();
    assert_eq!(stream.turn().ok().all("TurnBegin").len(), 2);
}

#[test]
fn an_empty_goal_or_a_strange_id_starts_nothing() {
    let rig = Rig::start();
    let calls = reply![child(" "), call("subagent", json!({"goal": "Go on.", "resume": "agent_999"}))];
    let turn = rig.session(script![calls]).prompt("Go.").ok();
    assert!(turn.results().iter().all(|result| result["is_error"] == true));
    assert_eq!((turn.results().len(), turn.all("TurnBegin").len()), (2, 1));
}

#[test]
fn a_child_has_no_more_rights_than_its_parent() {
    let rig = Rig::start();
    let write = |path| call("file_write", json!({"path": path, "content": "x"}));
    let audit = script![bash("touch blocked"), write("denied"), write("approved")];
    cast(&rig, [("LEAD", script![child("AUDIT")]), ("AUDIT", audit)]);
    let session = rig.session_with(json!({"approval_policy": "auto", "blocked_tools": ["bash_run"]}), script![]);
    let mut stream = session.start("LEAD");
    for approved in [false, true] {
        let asked = stream.until("ApprovalRequest");
        assert_ne!(asked["agent_id"], "");
        session.get("/approvals").ok().assert_fits(json!({"approvals": [{"agent_id": asked["agent_id"]}]}));
        session.approve(&asked, approved);
    }
    assert_eq!(stream.turn().ok().end["denied_calls"], 2);
    assert_eq!(rig.sh("ls"), "approved");
}

#[test]
fn two_agents_editing_one_file_lose_no_edit() {
    let rig = Rig::start();
    let lines =
        |case: fn(&str) -> String| (0..20).map(|n| case(&format!("east {n}.\nwest {n}.\n"))).collect::<String>();
    rig.write("shared", lines(str::to_lowercase));
    let edits = |side: &str| {
        let edit = |old: String| call("file_replace", json!({"path": "shared", "new": old.to_uppercase(), "old": old}));
        script![(0..20).map(|n| edit(format!("{side} {n}."))).collect::<Vec<_>>()]
    };
    let lead = script![reply![child("EAST"), child("WEST")]];
    cast(&rig, [("LEAD", lead), ("EAST", edits("east")), ("WEST", edits("west"))]);
    rig.session(script![]).prompt("LEAD").ok();
    assert_eq!(rig.read("shared"), lines(str::to_uppercase));
}

#[test]
fn an_agent_never_overwrites_what_another_wrote_since_it_read() {
    let rig = Rig::start();
    rig.write("shared", "old");
    let read = || call("file_read", json!({"path": "shared"}));
    let write = |content| call("file_write", json!({"path": "shared", "content": content}));
    cast(&rig, [("LEAD", script![read(), child("WORK"), write("parent")]), ("WORK", script![read(), write("child")])]);
    assert_eq!(rig.session(script![]).prompt("LEAD").ok().results()[2]["is_error"], true);
    assert_eq!(rig.read("shared"), "child");
}

#[test]
fn the_end_of_a_task_that_a_child_left_reaches_the_root() {
    let rig = Rig::start();
    let work = script![in_background(format!("{UNTIL_GO}; echo late$((6*7)); exit 9"))];
    cast(&rig, [("LEAD", script![child("WORK")]), ("WORK", work)]);
    let session = rig.session(script![]);
    let turn = session.prompt("LEAD").ok().with_effects("tool_started", "unsafe");
    rig.write("go", "");
    session.get(&format!("{}?wait_seconds=50", task_route(turn.all("ToolResultDelta")[0]))).ok();
    session.prompt("And?").ok();
    assert_contains(last_of(&rig, "LEAD").news(), "late42");
}
