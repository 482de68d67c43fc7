//! All three APIs do the same job, and take each other's history.

use super::{on, screenshot};
use crate::harness::*;

#[test]
fn each_api_thinks_calls_tools_sees_images_and_answers() {
    let rig = Rig::start();
    for (provider, path, key_header) in [
        ("chat", "/v1/chat/completions", "authorization"),
        ("responses", "/v1/responses", "authorization"),
        ("claude", "/v1/messages", "x-api-key"),
    ] {
        let calls = reply![thinking("Hm."), "Looking. ", bash("echo $((6 * 700))"), screenshot(&rig, 1)];
        let session = rig.session_with(on(provider), script![calls, "Found."]);
        let turn = session.prompt_with(json!({"prompt": "Go.", "images": [image(&png(9, 9, 0))]})).ok();
        assert_eq!((turn.text().as_str(), turn.one("ThinkingDelta")["text"].str()), ("Looking. Found.", "Hm."));

        let request = rig.model.last();
        assert_eq!((request.path.as_str(), request.json["model"].str()), (path, "m"));
        assert_contains(&request.headers[key_header], PROVIDER_KEY);
        assert_contains(request.news(), "4200");
        assert_eq!(request.images(), [png(9, 9, 0), png(17, 16, 0)]);
    }
}

#[test]
fn usage_counts_cached_tokens_and_every_step() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let usage = |input, cached| Part::Usage { input, output: 7, cached };
        let script = script![reply![bash("true"), usage(2000, 0)], reply!["Done.", usage(2100, 1900)]];
        let turn = rig.session_with(on(provider), script).prompt("Go.").ok();
        turn.end["usage"].assert_fits(json!({"input_tokens": 4100, "output_tokens": 14, "cache_read_tokens": 1900}));
        let status = turn.all("TurnStatusDelta").pop().unwrap();
        status.assert_fits(json!({"tokens_in": 4100, "tokens_out": 14, "model_name": format!("{provider}/m")}));
    }
}

#[test]
fn a_session_changes_provider_and_reasoning_goes_back_only_to_its_maker() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let order = ["claude", "responses", "chat", "claude", "chat", "responses", "claude"];
    for (round, provider) in order.into_iter().enumerate() {
        let thought = format!("thought-of-{provider}");
        // Each turn also leaves a call that never ran and a reply that broke off.
        let step =
            reply![thinking(&thought), " ", bash(format!("echo result-{round}")), call("no such tool", json!({}))];
        rig.model.script(script![step, reply!["Half", bash("true"), &Gate::new()]]);
        session.patch(on(provider)).ok();
        let mut stream = session.start("Go.");
        stream.until_fits(json!({"content": "Half"}));
        session.cancel();
        stream.turn().failed("cancelled");

        let text = rig.model.last().text();
        (0..=round).for_each(|earlier| assert_contains(&text, &format!("result-{earlier}")));
        assert_contains(&text, &thought);
        for other in PROVIDERS.into_iter().filter(|other| *other != provider) {
            assert_lacks(&text, &format!("thought-of-{other}"));
        }
    }
}

#[test]
fn sealed_reasoning_survives_a_restart_and_is_dropped_once_refused() {
    let rig = Rig::start();
    for (provider, complaint) in [("claude", "Invalid `thinking` block."), ("responses", "invalid_encrypted_content")] {
        let session = rig.session_with(on(provider), script![reply![thinking("plum"), "One."]]);
        session.prompt("Go.").ok();
        rig.server.crash();
        rig.model.script(script![Http::saying(400, complaint)]);
        assert_eq!(session.prompt("Again.").ok().one("ContextTrimmed")["left_out"]["reasoning"], 1);
        assert_contains(rig.model.request(rig.model.count() - 2).text(), "seal-of-plum");
        assert_lacks(rig.model.last().text(), "seal-of-plum");
    }
}

#[test]
fn each_request_begins_with_the_one_before_it() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let before = rig.model.count();
        let script = script![reply![thinking("Hm."), bash("date +%N")], screenshot(&rig, 1), "One.", bash("true")];
        let session = rig.session_with(on(provider), script);
        session.prompt("Go.").ok();
        rig.server.crash();
        session.prompt("Again.").ok();
        for pair in rig.model.requests()[before..].windows(2) {
            // Cache marks move on, and are no part of the prefix.
            let [earlier, later] = [&pair[0], &pair[1]].map(|request| request.text().replace("\nephemeral", ""));
            assert!(later.starts_with(&earlier), "{provider}:\n{earlier}\n\nwas followed by\n\n{later}");
            assert_eq!((pair[0].system(), &pair[0].json["tools"]), (pair[1].system(), &pair[1].json["tools"]));
        }
    }
    assert_contains(rig.model.last().json.to_string(), "cache_control");
}

#[test]
fn the_output_limit_never_runs_half_a_call_and_blocks_half_an_answer() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let half = raw_call("file_write", r#"{"path": "half", "content": "hal"#);
        let script = script![reply![half, Part::OutputLimit], reply!["I was say", Part::OutputLimit], "ing."];
        let session = rig.session_with(on(provider), script);
        let turn = session.prompt("Go.").blocked("max_output");
        assert_eq!((turn.results()[0]["outcome"].str(), rig.exists("half")), ("not_run", false));
        assert_contains(rig.model.last().news(), "output limit");
        assert_eq!(session.resume().ok().text(), "ing.");
    }
}

#[test]
fn a_model_that_refuses_blocks_the_turn() {
    let rig = Rig::start();
    let session = rig.session(script![raw(chunk(json!({"content": "No."}), Some("content_filter")) + DONE)]);
    assert_eq!(session.prompt("Go.").blocked("refusal").text(), "No.");
    session.prompt("Something else.").ok();
}

#[test]
fn calls_as_compatible_servers_send_them() {
    let whole = |call: Value| chunk(json!({"tool_calls": [call]}), None);
    let touch = |name: &str| json!({"name": "bash_run", "arguments": format!(r#"{{"command": "touch {name}"}}"#)});
    let both_at_index_0 = ["a", "b"].map(|name| whole(json!({"index": 0, "id": name, "function": touch(name)})));
    let as_an_object = whole(json!({"id": "a", "function": {"name": "bash_run", "arguments": {"command": "touch c"}}}));
    let with_no_id = whole(json!({"index": 0, "function": touch("d")}));

    let rig = Rig::start();
    let session = rig.session(script![
        raw(both_at_index_0.concat() + &chunk(json!({}), Some("stop")) + DONE),
        raw(as_an_object + DONE),
        raw(with_no_id.replace('\n', "\r\n") + &chunk(json!({}), Some("tool_calls"))),
    ]);
    assert!(session.prompt("Go.").ok().all("ProviderRetry").is_empty());
    assert_eq!(rig.sh("echo *"), "a b c d");
}
