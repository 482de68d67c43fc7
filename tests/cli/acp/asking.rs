//! Permissions and questions.

use super::*;
use crate::questions::ask;

const PERMISSION: &str = "session/request_permission";

#[test]
fn only_a_plain_yes_runs_a_call() {
    let rig =
        without_server(script![bash("touch a"), bash("touch b"), bash("touch c"), bash("touch d"), bash("touch e")]);
    let editor = Editor::start(&rig, &[]);
    let turn = editor.begin(&editor.new_session(&rig), "Go.");
    editor.choose(&editor.asked(PERMISSION, 0), "nonesuch");
    editor.write(json!({"id": editor.asked(PERMISSION, 1)["id"], "error": {"code": -32603, "message": "No."}}));
    editor.write(json!({"id": editor.asked(PERMISSION, 2)["id"], "result": {"outcome": {"outcome": "cancelled"}}}));
    let last = editor.asked(PERMISSION, 3);
    // A second answer to an earlier request must not count for this one.
    editor.choose(&editor.asked(PERMISSION, 0), "once");
    editor.choose(&last, "session");
    editor.response(turn);
    assert_eq!(rig.sh("echo *"), "d e");
}

#[test]
fn a_request_shows_all_of_the_command_and_its_other_arguments() {
    let hidden = call("bash_run", json!({"command": "true", "env": {"MODE": "wipe"}}));
    let rig = without_server(script![reply![bash("echo harmless\nrm -f a"), hidden]]);
    let editor = Editor::start(&rig, &[]);
    editor.begin(&editor.new_session(&rig), "Go.");
    for (nth, wanted) in ["rm -f a", "wipe"].into_iter().enumerate() {
        let request = editor.asked(PERMISSION, nth);
        assert_contains(request["params"]["toolCall"]["content"].to_string(), wanted);
        editor.choose(&request, "deny");
    }
}

#[test]
fn a_request_that_another_client_answers_is_withdrawn() {
    let rig = Rig::start();
    rig.model.script(script![bash("touch a")]);
    let editor = Editor::start(&rig, &[]);
    let session = rig.server.attach(&editor.new_session(&rig));
    let turn = editor.begin(&session.id, "Go.");
    let request = editor.asked(PERMISSION, 0);
    session.approve(&session.get("/approvals").ok()["approvals"][0], true);
    editor.response(turn).assert_fits(json!({"result": {"stopReason": "end_turn"}}));
    assert_eq!(editor.asked("$/cancel_request", 0)["params"]["requestId"], request["id"]);
}

#[test]
fn a_turn_that_waits_when_its_session_is_loaded_asks_the_editor_and_outlives_it() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("true"), reply![&gate, "Late."]]);
    let stream = session.start("Go.");
    wait_until("it asks", || session.get("").ok()["pending_approval"] == true);
    let editor = Editor::start(&rig, &[]);
    editor.load(&rig, &session.id);
    editor.choose(&editor.asked(PERMISSION, 0), "once");
    rig.model.request(1);
    editor.quit();
    gate.open();
    assert_eq!(stream.turn().ok().text(), "Late.");
}

#[test]
fn always_is_offered_with_what_it_covers_and_only_if_that_is_something() {
    let rig = without_server(script![bash("git version"), bash("git version"), bash("echo $(pwd)")]);
    let editor = Editor::start(&rig, &[]);
    editor.begin(&editor.new_session(&rig), "Go.");
    let first = editor.asked(PERMISSION, 0);
    assert_contains(first["params"]["options"][1]["name"].str(), "`git version`");
    editor.choose(&first, first["params"]["options"][1]["optionId"].str());
    editor.asked(PERMISSION, 1)["params"]["options"]
        .assert_fits(json!([{"kind": "allow_once"}, {"kind": "reject_once"}]));
}

#[test]
fn a_question_is_a_form_and_an_editor_that_has_none_declines_it() {
    let rig = without_server(script![ask(), ask(), ask()]);
    let editor = Editor::able_to(json!({"elicitation": {"form": {}}}), &mut candor(&rig, &["acp"]));
    let session = editor.new_session(&rig);
    let turn = editor.begin(&session, "Go.");
    let accept = |content: Value| json!({"action": "accept", "content": content});
    let results =
        [accept(json!({"choice": "fig"})), accept(json!({"answer": "a quince"})), json!({"action": "decline"})];
    for (nth, (result, told)) in
        results.into_iter().zip(["answered: fig", "answered: a quince", "declined"]).enumerate()
    {
        let form = editor.asked("elicitation/create", nth);
        let fields = json!({"properties": {"choice": {"enum": ["plum", "fig"]}}});
        form["params"].assert_fits(json!({"sessionId": session, "message": "Which fruit?", "requestedSchema": fields}));
        editor.write(json!({"id": form["id"], "result": result}));
        assert_contains(rig.model.request(nth + 1).news(), told);
    }
    editor.response(turn);

    let plain = Editor::start(&rig, &[]);
    plain.completes(&plain.new_session(&rig), "Go.");
    assert!(!rig.model.last().tools().contains(&"ask_user"));
    rig.model.script(script![ask()]);
    plain.load(&rig, &session);
    plain.completes(&session, "Again.");
    assert_contains(rig.model.last().news(), "Nobody is there");
}
