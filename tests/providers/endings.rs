//! `completed` means that the model finished: a reply that lost its call, or stopped for no known reason, is not one.

use super::{on, retry_codes};
use crate::harness::*;

const PRINTED: &str = r#"<tool_call>{"name": "bash_run", "arguments": {"command": "touch printed"}}</tool_call>"#;

fn ending_in(reason: &str) -> Reply {
    reply!["Half of a", raw(chunk(json!({}), Some(reason)) + DONE)]
}

#[test]
fn a_printed_call_is_asked_for_again_and_never_run() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let session = rig.session_with(on(provider), script![PRINTED, bash(format!("touch {provider}"))]);
        let turn = session.prompt("Go.").ok();
        assert_eq!((turn.text().as_str(), retry_codes(&turn)), ("Done.", vec!["lost_call"]));
        assert_contains(rig.model.request(rig.model.count() - 2).news(), "nothing was run");
        assert!(rig.exists(provider) && !rig.exists("printed"));
    }
    let quoted = format!("Qwen writes:\n```\n{PRINTED}\n```");
    assert_eq!(rig.session(script![quoted.clone()]).prompt("How?").ok().text(), quoted);
}

#[test]
fn unusable_replies_are_retried_three_times_and_then_block_the_turn() {
    let rig = Rig::start();
    let checked = Http::new(400, json!({"error": {"code": "tool_use_failed"}}));
    let cases = [
        (PRINTED.into(), "lost_call"),
        (ending_in("tool_calls"), "lost_call"),
        (checked.into(), "lost_call"),
        (ending_in("from_the_future"), "unknown_stop"),
    ];
    for (reply, code) in cases {
        let session = rig.session([script![Http::error(503)], vec![reply; 4]].concat());
        let turn = session.prompt("Go.").blocked("invalid_output");
        assert_eq!(retry_codes(&turn), ["overloaded", code, code, code]);
        assert_eq!(turn.one("Notice")["code"], code);
        session.resume().ok();
    }
}

#[test]
fn thinking_in_tags_is_not_the_answer() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let session = rig.session_with(on(provider), script![reply!["<thi", "nk>Two and two.</think>\n", "Four."]]);
        let turn = session.prompt("Add.").ok();
        assert_eq!((turn.one("ThinkingDelta")["text"].str(), turn.text().as_str()), ("Two and two.", "Four."));
        session.prompt("Again.").ok();
    }
}

#[test]
fn the_arguments_of_a_failed_attempt_count_in_a_budget() {
    let rig = Rig::start();
    let long = call("file_write", json!({"path": "a", "content": "x".repeat(200_000)}));
    for provider in PROVIDERS {
        let options = json!({"model": format!("{provider}/m"), "budget": {"tokens": 30_000}});
        rig.session_with(options, script![reply![long.clone(), CUT]]).prompt("Go.").blocked("budget");
    }
}
