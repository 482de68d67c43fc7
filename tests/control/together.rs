//! Rules, `read_only`, hooks and the scopes of an approval, each with checks, `ask_user` and `web_fetch`.

use super::{
    hooks::{answer_to, asked, hook},
    rules::approving,
    *,
};
use crate::questions::ask;

fn checks() -> Value {
    json!([{"when": "after_edit", "command": "touch edited"}, {"when": "before_end", "command": "touch ended"}])
}

fn fetch(site: &Site, path: &str) -> Part {
    call("web_fetch", json!({"url": format!("http://{}/{path}", site.host)}))
}

#[test]
fn rules_hold_the_model_back_and_not_the_owners_checks() {
    for action in ["deny", "ask"] {
        let rig = Rig::start();
        let rules = json!([{"tool": "bash_run", "action": action}]);
        let options = json!({"checks": checks(), "rules": rules, "approval_timeout_seconds": 1});
        rig.session_with(options, script![bash("touch ran"), write("a")]).prompt("Go.").ok();
        assert_eq!(rig.sh("echo *"), "a edited ended");
    }
}

#[test]
fn a_hook_can_deny_a_check_but_not_make_it_ask() {
    let start = |decision: &str| {
        let answer = answer_to("touch", json!({"decision": decision, "reason": "Hands off."}));
        let rig = Setup::new().toml(hook("before_tool", &answer)).start();
        let turn = rig.session_with(json!({"checks": checks()}), script![write("a")]).prompt("Go.");
        assert!(turn.all("ApprovalRequest").is_empty());
        (rig, turn)
    };
    let (rig, turn) = start("ask");
    turn.ok();
    assert_eq!(rig.sh("echo *"), "a edited ended");

    let (rig, turn) = start("deny");
    turn.blocked("checks_failed");
    assert_eq!(rig.sh("echo *"), "a");
    assert_contains(rig.model.last().news(), "Hands off.");
}

#[test]
fn a_read_only_turn_can_ask_but_neither_fetch_nor_need_a_check() {
    let (site, rig) = (Site::start(), Rig::start());
    let options = json!({"read_only": true, "checks": checks(), "ask_user": true, "web_fetch": true});
    let session = rig.session_with(options, script![ask(), fetch(&site, "a"), write("a")]);
    let mut stream = session.start("Plan.");
    session.post("/answers", json!({"call_id": stream.until("QuestionAsked")["call_id"], "answer": "fig"})).ok();
    assert_eq!(outcomes(&stream.turn().ok()), ["completed", "not_run", "not_run"]);
    assert_eq!((rig.sh("ls").as_str(), site.asked().len()), ("", 0));
}

#[test]
fn a_turn_that_is_made_read_only_after_a_change_runs_no_check_and_is_not_done() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let session = rig.session_with(json!({"checks": checks()}), script![bash("touch a"), reply!["Done.", &gate]]);
    let mut stream = session.start("Go.");
    stream.until("StreamDelta");
    session.patch(json!({"read_only": true})).ok();
    gate.open();
    stream.turn().blocked("checks_failed");
    assert_eq!(rig.sh("echo *"), "a");
}

#[test]
fn rules_and_hooks_bind_questions_and_fetches() {
    let deny = answer_to("secret", json!({"decision": "deny"}));
    let (site, rig) = (Site::start(), Setup::new().toml(hook("before_tool", &deny) + &hook("after_tool", ":")).start());
    let rules = json!([{"tool": "web_fetch", "action": "allow"}]);
    let options = json!({"approval_policy": "auto", "rules": rules, "ask_user": true, "web_fetch": true});
    let session = rig.session_with(options, script![fetch(&site, "secret"), fetch(&site, "page"), ask()]);
    let mut stream = session.start("Go.");
    session.post("/answers", json!({"call_id": stream.until("QuestionAsked")["call_id"], "answer": "quince"})).ok();
    assert_eq!(outcomes(&stream.turn().ok()), ["not_run", "completed", "completed"]);
    let results = Vec::from_iter(asked(&rig).into_iter().filter(|question| question["on"] == "after_tool"));
    assert_eq!(Vec::from_iter(results.iter().map(|it| it["tool_name"].str())), ["web_fetch", "ask_user"]);
    assert_contains(results[1]["result"]["display_result"].str(), "quince");

    session.patch(json!({"rules": [{"tool": "{web_fetch,ask_user}", "action": "deny"}]})).ok();
    rig.model.script(script![fetch(&site, "again"), ask()]);
    assert_eq!(outcomes(&session.prompt("Go.").ok()), ["not_run"; 2]);
    assert_eq!(site.asked(), ["/page"]);
}

#[test]
fn an_approval_of_a_fetch_covers_one_site_or_all_as_it_says() {
    let (rig, one, other) = (Rig::start(), Site::start(), Site::start());
    for (scope, says, asks) in [("subcommand", one.host.as_str(), 1), ("session", "any host", 0)] {
        let options = json!({"approval_policy": "auto", "web_fetch": true});
        let session = rig.session_with(options, script![fetch(&one, "a")]);
        assert_contains(approving(&session, scope)[0]["covers"][scope].str(), says);
        rig.server.crash();
        rig.model.script(script![fetch(&one, "b"), fetch(&other, "c")]);
        let requests = approving(&session, "once");
        assert_eq!(requests.len(), asks);
        requests.iter().for_each(|request| assert_contains(request["covers"]["subcommand"].str(), &other.host));
    }
}
