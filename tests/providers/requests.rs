//! A request is valid for its model the first time.

use candor_models::preset_violation;

use super::*;

/// A rig whose default provider has this preset, and still leads to the scripted model.
fn with_preset(preset: &str) -> Rig {
    Setup::new().toml(format!("providers.chat.preset = '{preset}'")).start()
}

#[test]
fn a_schema_is_reshaped_for_each_api_and_checked_as_it_was_written() {
    let rig = Rig::start();
    let either =
        ["id", "url"].map(|name| json!({"properties": {name: {"type": ["string", "null"]}}, "required": [name]}));
    let tools = json!([{"name": "open_tab", "description": "Opens a tab.", "parameters": {"oneOf": either}}]);
    for model in ["chat/m", "responses/m", "claude/m", "chat/google/gemini-3.8-flash"] {
        let both = call("open_tab", json!({"id": "a", "url": "b"}));
        let turn = rig.session_with(json!({"model": model, "client_tools": tools}), script![both]).prompt("Go.").ok();
        assert_eq!(turn.results()[0]["outcome"], "not_run");
        assert_contains(rig.model.last().json["tools"].to_string(), "(id), (url)");
    }
}

#[test]
fn mistral_takes_the_images_of_a_result_the_first_time() {
    let rig = with_preset("mistral");
    rig.session(script![screenshot(&rig, 0)]).prompt("Look.").ok();
    assert_eq!((rig.model.count(), rig.model.last().images().len()), (2, 1));
    assert_eq!(preset_violation("mistral", Api::OpenaiChat, &rig.model.last().json), None);
}

#[test]
fn an_unknown_server_with_mistrals_order_of_roles_refuses_it_once() {
    let rig = Rig::start();
    strict(&rig, vec![screenshot(&rig, 0)], |request| {
        let is_wrong = request.messages().windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
        is_wrong.then(|| Http::saying(400, "Unexpected role 'user' after role 'tool'").into())
    });
    let session = rig.session(script![]);
    assert_eq!(retry_codes(&session.prompt("Look.").ok()), ["role_order"]);
    rig.server.crash();
    assert!(retry_codes(&session.prompt("Again.").ok()).is_empty());
}

#[test]
fn a_model_that_is_known_to_be_blind_is_sent_no_image() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"model": "chat/z-ai/glm-5.3"}), script![]);
    session.prompt_with(json!({"prompt": "Look.", "images": [image(&png(8, 8, 0))]})).ok();
    assert_eq!((rig.model.count(), rig.model.last().images().len()), (1, 0));
}

#[test]
fn blanks_around_a_models_name_are_dropped_wherever_it_is_given() {
    let rig = Setup::new().toml("model = 'chat/m '").start();
    let sent_for = |session: &Session| (session.prompt("Go.").ok(), rig.model.last().json["model"].clone()).1;
    assert_eq!(sent_for(&rig.session(script![])), "m");
    let session = rig.session_with(json!({"model": " chat/ a\r\n"}), script![]);
    assert_eq!(sent_for(&session), "a");
    assert_contains(session.patch(json!({"model": "chat/b\t"})).ok().to_string(), "\"chat/b\"");
    assert_eq!(sent_for(&session), "b");
}
