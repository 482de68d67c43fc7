//! Making, changing and deleting sessions.

use super::long_command;
use crate::harness::*;

#[test]
fn a_session_needs_no_options_and_gets_a_workspace_of_its_own() {
    let rig = Rig::start();
    let made = rig.server.send("POST", "/sessions", "").ok();
    made.assert_fits(json!({
        "id": made["session_id"], "model": "chat/m", "approval_policy": "auto", "max_steps": 200,
        "turn_in_progress": false, "pending_approval": false
    }));
    let session = rig.server.attach(made["id"].str());
    assert_eq!(session.get("").ok(), made);
    let workspace = session.workspace();
    assert_eq!(workspace.read_dir().unwrap().count(), 0);
    assert_ne!(workspace, rig.server.create(json!({})).workspace());
    rig.server.get("/healthz").ok().assert_fits(json!({"status": "ok", "sessions": 2}));

    session.delete("").ok();
    assert!(!workspace.exists());
}

#[test]
fn instructions_reach_the_model_and_labels_do_not() {
    let rig = Rig::start();
    let labels = json!({"title": "Quince'); --", "metadata": {"ticket": {"fruit": ["Quince", 1.5, null]}}});
    let mut options = labels.clone();
    options["instructions"] = json!("Answer in Latin.");
    let session = rig.session_with(options, script![]);
    session.prompt("Go.").ok();
    session.get("").ok().assert_fits(labels);
    assert_contains(rig.model.last().system(), "Answer in Latin.");
    assert_lacks(rig.model.last().json.to_string(), "Quince");
}

#[test]
fn options_change_between_turns_and_stay_changed() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session(script![reply![&gate, "One."], bash("true")]);
    let changes = json!({"title": "New", "approval_policy": "auto", "model": "chat/org/other"});
    let running = session.start("Go.");
    session.patch(changes.clone()).refused(409);
    gate.open();
    running.turn().ok();

    assert_contains(session.patch(json!({"title": "Lost", "model": "nonesuch/m"})).refused(422), "model");
    assert_eq!(session.get("").ok()["title"], Value::Null);
    session.patch(changes.clone()).ok().assert_fits(changes.clone());
    rig.server.crash();
    session.get("").ok().assert_fits(changes);
    session.start("Again.").until("ApprovalRequest");
    assert_eq!(rig.model.last().json["model"], "org/other");
}

#[test]
fn delete_ends_the_turn_and_its_processes_and_spares_the_repository() {
    let rig = Rig::start();
    let session = rig.session(script![long_command()]);
    let (watcher, stream) = (session.events(""), session.start("Go."));
    let pid = rig.written("pid");
    assert_eq!(session.delete("").ok(), json!({"status": "closed", "session_id": session.id}));

    let turn = stream.turn().failed("cancelled");
    assert_eq!(watcher.drain().pop().unwrap()["type"], "SessionClosed");
    assert!(!is_alive(pid) && rig.exists("count"));
    for route in ["", "/events", "/turns", "/messages"] {
        session.get(route).refused(404);
    }
    session.post("/prompt", json!({"prompt": "Go."})).refused(404);
    session.delete("").refused(404);
    rig.server.get(&format!("/failures/{}", turn.end["trace_id"].str())).refused(404);
}
