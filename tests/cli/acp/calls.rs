//! How calls and plans are shown.

use super::*;

fn replace(path: &str, old: &str, new: &str) -> Part {
    call("file_replace", json!({"path": path, "old": old, "new": new}))
}

#[test]
fn edits_have_diffs_and_none_claims_that_a_replaced_file_is_new() {
    let patch = call("file_patch", json!({"path": "a.txt", "patch": "@@ -1 +1 @@\n-two\n+three\n"}));
    let rig = without_server(script![
        write("a.txt", "one\n"),
        replace("a.txt", "one", "two"),
        patch,
        write("a.txt", "four\n"),
        replace("a.txt", "nonesuch", "five"),
    ]);
    let editor = Editor::start(&rig, &[YOLO]);
    editor.completes(&editor.new_session(&rig), "Go.");
    let path = rig.repo.join("a.txt");
    let diff = |old: Option<&str>, new: &str| json!([{"type": "diff", "path": path, "oldText": old, "newText": new}]);
    json!(editor.calls()).assert_fits(json!([
        {"title": "file_write a.txt", "kind": "edit", "status": "completed", "locations": [{"path": path}], "content": diff(None, "one\n")},
        {"status": "completed", "content": diff(Some("one"), "two")},
        {"status": "completed", "content": diff(Some("two\n"), "three\n")},
        {"status": "completed", "content": [{"type": "content"}]},
        {"status": "failed", "content": [{"type": "content"}]},
    ]));
}

#[test]
fn a_preview_becomes_a_pair_for_each_hunk_and_one_that_is_cut_stays_text() {
    let rig = without_server(script![replace("a.sql", "-- old", "++ new"), write("big.txt", &"line\n".repeat(20_000))]);
    rig.write("a.sql", "first\n-- old\nlast");
    let editor = Editor::start(&rig, &[]);
    let turn = editor.begin(&editor.new_session(&rig), "Go.");
    let first = editor.asked("session/request_permission", 0);
    let pair =
        json!([{"path": rig.repo.join("a.sql"), "oldText": "first\n-- old\nlast", "newText": "first\n++ new\nlast"}]);
    first["params"]["toolCall"]["content"].assert_fits(pair.clone());
    editor.choose(&first, "once");
    let second = editor.asked("session/request_permission", 1);
    assert_contains(second["params"]["toolCall"]["content"][0]["content"]["text"].str(), "+20000 -0 lines");
    editor.choose(&second, "deny");
    editor.response(turn);
    json!(editor.calls()).assert_fits(json!([{"status": "completed", "content": pair}, {"status": "failed"}]));
}

#[test]
fn a_command_streams_its_output_and_fails_by_its_exit_status() {
    let background =
        call("bash_run", json!({"command": "until [ -e go ]; do sleep 0.05; done; exit 4", "run_in_background": true}));
    let rig =
        without_server(script![bash("echo '```early'; until [ -e seen ]; do sleep 0.05; done; exit 3"), background]);
    let editor = Editor::start(&rig, &[YOLO]);
    let turn = editor.begin(&editor.new_session(&rig), "Go.");
    let shown = |nth: usize| editor.calls().get(nth).cloned().unwrap_or_default();
    wait_until("its output is shown", || shown(0)["content"][0]["content"]["text"] == "````text\n```early\n````");
    rig.write("seen", "");
    editor.response(turn);
    json!(editor.calls()).assert_fits(json!([{"kind": "execute", "status": "failed"}, {"status": "in_progress"}]));
    rig.write("go", "");
    wait_until("the task's end is shown, between turns", || shown(1)["status"] == "failed");
    assert_contains(shown(1)["content"].to_string(), "exit 4");
}

#[test]
fn the_list_of_tasks_is_the_plan() {
    let tasks = json!([{"title": "Read", "status": "completed"}, {"title": "Write [it]", "status": "in_progress"}]);
    let rig = without_server(script![call("todo_write", json!({"tasks": tasks}))]);
    let editor = Editor::start(&rig, &[]);
    editor.completes(&editor.new_session(&rig), "Go.");
    let entries =
        json!([{"content": "Read", "status": "completed"}, {"content": "Write [it]", "status": "in_progress"}]);
    json!(editor.updates("plan")).assert_fits(json!([{"entries": entries}]));
}

#[test]
fn a_childs_calls_are_shown_and_its_text_is_no_message() {
    let rig = without_server(script![call("subagent", json!({"goal": "Look."})), bash("true"), "Report.", "Mine."]);
    let editor = Editor::start(&rig, &[YOLO]);
    editor.completes(&editor.new_session(&rig), "Go.");
    let calls = editor.calls();
    assert_contains(calls[0]["content"].to_string(), "Report.");
    assert_contains(calls[1]["title"].str(), " › true");
    assert_eq!(editor.text("agent_message_chunk"), "Mine.");
}

#[test]
fn undo_and_redo_are_commands_that_the_model_never_reads() {
    let rig = without_server(script![write("a.txt", "new")]);
    let editor = Editor::start(&rig, &[YOLO]);
    let session = editor.new_session(&rig);
    editor.completes(&session, "Go.");
    editor.completes(&session, "/undo");
    assert!(!rig.exists("a.txt"));
    assert_contains(editor.prompt(&session, "/undo")["error"]["message"].str(), "no turn has changes");
    editor.completes(&session, "/redo ");
    assert_eq!((rig.read("a.txt").as_str(), rig.model.count()), ("new", 2));
}

#[test]
fn a_replay_says_that_a_turn_was_undone_and_what_was_not() {
    let rig = without_server(script![bash("echo a > a.txt; echo x > .env")]);
    rig.write(".gitignore", ".env\n");
    let editor = Editor::start(&rig, &[YOLO]);
    let session = editor.new_session(&rig);
    for prompt in ["Go.", "/undo", "Next."] {
        editor.completes(&session, prompt);
    }
    assert_eq!(editor.notices(), "[]", "the reply to /undo has said it");
    editor.load(&rig, &session);
    assert_eq!(editor.notices(), "[]", "a notice is no history");
    assert_contains(editor.text("agent_thought_chunk"), "Only some files were put back as before turn_");
    assert_contains(editor.text("agent_thought_chunk"), "not put back: .env");
}

#[test]
fn live_output_has_no_colours_and_the_last_state_of_a_progress_bar() {
    let rig = without_server(script![bash(r"printf '10%%\r\033[32m90%%\033[0m\n'; sleep 600")]);
    let editor = Editor::start(&rig, &[YOLO]);
    editor.begin(&editor.new_session(&rig), "Go.");
    editor.agent.until(r"```text\n90%\n```");
    editor.quit();
}
