//! All three APIs do the same job, and take each other's history.

use crate::harness::*;

#[test]
fn each_api_thinks_calls_a_tool_and_answers() {
    let rig = Rig::start();
    for provider in PROVIDERS {
        let script = script![reply![thinking("Hm."), "Looking. ", bash("echo $((6 * 7))")], Http::error(500), "Found."];
        let session = rig.session_with(json!({"model": format!("{provider}/m")}), script);
        let turn = session.prompt("Go.").ok().with_effects("tool_completed", "unsafe");
        assert_eq!(turn.text(), "Looking. Found.");
        assert_eq!(turn.one("ThinkingDelta")["text"], "Hm.");
        assert_contains(rig.model.last().news(), "42");
        assert_contains(rig.model.last().opening(), "Go.");
    }
}
