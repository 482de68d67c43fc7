//! The main job, with a real model. The prompts are simple enough for a very small one.
//!
//! ```text
//! CANDOR_TEST_MODEL_URL=http://127.0.0.1:8080/v1 CANDOR_TEST_MODEL=granite CANDOR_TEST_MODEL_API=openai-chat \
//!     cargo test -p candor --test e2e -- --ignored --nocapture real_model
//! ```
//!
//! `CANDOR_TEST_MODEL_KEY` holds the key, if the endpoint needs one.

use std::env;

use crate::harness::*;

/// A model on a small machine can be silent for longer than the harness waits, so the turn is polled.
const MAX_POLLS: usize = 20;

#[test]
#[ignore = "needs CANDOR_TEST_MODEL_URL to name a real endpoint, with CANDOR_TEST_MODEL and CANDOR_TEST_MODEL_API"]
fn a_real_model_reads_and_changes_a_file_and_runs_a_command() {
    let url = env::var("CANDOR_TEST_MODEL_URL").expect("CANDOR_TEST_MODEL_URL");
    let name = env::var("CANDOR_TEST_MODEL").unwrap_or("default".to_owned());
    let api = env::var("CANDOR_TEST_MODEL_API").unwrap_or("openai-chat".to_owned());
    let mut setup = Setup::new()
        .toml(format!("model = 'real/{name}'"))
        .toml(format!("providers.real = {{ api = '{api}', base_url = '{url}', max_output_tokens = 1024 }}"));
    if let Ok(key) = env::var("CANDOR_TEST_MODEL_KEY") {
        setup = setup.env("REAL_KEY", key).toml("providers.real.api_key_env = 'REAL_KEY'");
    } else {
        // Local servers take it, and a small model needs it. Some hosted models refuse it.
        setup = setup.toml("providers.real.extra_body.temperature = 0");
    }
    let rig = setup.start();
    rig.write("greeting.txt", "hello world\n");
    rig.sh("git init -q && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Greet");
    let session = rig.session_with(json!({"max_steps": 6}), script![]);

    let read = step(&session, "file_read", r#"Call file_read with path "greeting.txt"."#);
    assert_contains(read, "hello world");
    step(&session, "file_replace", r#"Call file_replace with path "greeting.txt", old "hello" and new "goodbye"."#);
    assert_eq!(rig.read("greeting.txt"), "goodbye world\n");
    let status = step(&session, "bash_run", r#"Call bash_run with command "git status --short"."#);
    assert_contains(status, "M greeting.txt");
}

/// Runs one prompt, prints its events, and gives what the model read from `tool`.
fn step(session: &Session, tool: &str, prompt: &str) -> String {
    let accepted = session.with("prefer", "respond-async").post("/prompt", json!({"prompt": prompt})).expect(202);
    let turn_id = accepted["turn_id"].str();
    let has_ended = |_| session.get(&format!("/turns/{turn_id}?wait_seconds=30")).ok()["status"] != "running";
    assert!((0..MAX_POLLS).any(has_ended), "the model is too slow");
    let turn = session.stored_turn(turn_id);
    turn.events.iter().for_each(|event| println!("{event}"));
    let turn = turn.ok();
    assert!(!turn.text().trim().is_empty(), "the model gave no answer");
    let result = turn.results().into_iter().find(|result| result.fits(&json!({"tool_name": tool, "is_error": false})));
    result.unwrap_or_else(|| panic!("no call of {tool} succeeded"))["display_result"].str().to_owned()
}
