//! Another model takes over when one is unavailable or out of credit.

use super::{is_for_a_summary, retry_codes};
use crate::harness::*;

fn backed_up() -> Value {
    json!({"fallback_models": ["claude/m"]})
}

/// `chat/m` answers with `fault`, and any other model as `answer` says.
fn chat_fails(rig: &Rig, fault: Http, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
    let reply =
        move |request: &Request| if request.api == Api::OpenaiChat { fault.clone().into() } else { answer(request) };
    rig.model.fallback(Reply::with(reply));
}

fn done(_: &Request) -> Reply {
    "Done.".into()
}

fn switches(turn: &Turn) -> Vec<(&str, &str)> {
    turn.all("ModelSwitched").into_iter().map(|event| (event["model"].str(), event["code"].str())).collect()
}

fn requests_to_chat(rig: &Rig) -> usize {
    rig.model.requests().iter().filter(|request| request.api == Api::OpenaiChat).count()
}

#[test]
fn each_model_has_its_own_attempts_and_the_next_turn_starts_over() {
    let rig =
        Setup::new().toml("retry.max_attempts = 2\nfallback_models = ['chat/m', ' claude/m', 'chat/last']").start();
    let script = script![
        bash("echo x >> count"),
        Http::error(503),
        reply!["Voided.", CUT],
        Http::error(402),
        Http::error(500),
        "Kept."
    ];
    let session = rig.session(script);
    let turn = session.prompt("Go.").ok();
    assert_eq!(switches(&turn), [("claude/m", "cut_stream"), ("chat/last", "quota")]);
    assert_eq!((turn.text(), rig.read("count")), ("Kept.".into(), "x\n".into()));
    assert_eq!(rig.model.last().json["model"], "last");
    assert!(switches(&session.prompt("Again.").ok()).is_empty());
    assert_eq!((rig.model.last().api, rig.model.last().json["model"].str()), (Api::OpenaiChat, "m"));
}

#[test]
fn only_an_outage_or_an_empty_account_is_a_reason() {
    let rig = Rig::start();
    for (status, code) in [(401, "provider_auth"), (400, "provider_rejected")] {
        let turn = rig.session_with(backed_up(), script![Http::error(status)]).prompt("Go.").failed(code);
        assert_eq!((switches(&turn), &turn.end["transient"]), (vec![], &json!(false)));
    }
    rig.model.fallback(Http::error(503));
    let turn = rig.session_with(backed_up(), script![]).prompt("Go.").failed("provider_unavailable");
    assert_eq!((switches(&turn).len(), retry_codes(&turn).len(), &turn.end["transient"]), (1, 7, &json!(true)));
}

#[test]
fn a_fallback_that_is_of_no_use_gives_way_to_the_next() {
    let rig = Setup::new().toml("providers.claude.context_window = 4000").start();
    let options = json!({"fallback_models": ["claude/m", "chat/typo", "chat/moved", "chat/picky", "chat/last"]});
    let script = script![Http::error(402), Http::error(404), Http::error(308), Http::error(400)];
    let turn = rig.session_with(options, script).prompt(&"word ".repeat(5000)).ok();
    let switches = switches(&turn);
    assert_eq!(switches[..3], [("claude/m", "quota"), ("chat/typo", "context_overflow"), ("chat/moved", "not_found")]);
    assert_eq!(rig.model.last().json["model"], "last");
}

#[test]
fn a_limit_that_no_retry_gets_past_is_a_reason() {
    let rig = Rig::start();
    let above = Http::saying(413, "Request too large on tokens per minute (TPM): Limit 600, Requested 9000,");
    let [down, limited] = [529, 429].map(|status| Http::error(status).header("x-should-retry", false));
    for fault in [above, down, limited] {
        rig.session_with(backed_up(), script![fault]).prompt("Go.").ok().one("ModelSwitched");
    }
}

#[test]
fn history_is_not_given_up_for_a_small_fallback_that_is_down() {
    let rig = Setup::new().toml("providers.claude.context_window = 12000").start();
    let session = rig.session_with(backed_up(), script![]);
    (0..6).for_each(|_| _ = session.prompt(&"word ".repeat(2000)).ok());
    for (status, code) in [(503, "provider_unavailable"), (404, "provider_rejected")] {
        chat_fails(&rig, Http::error(402), move |_| Http::error(status).into());
        assert!(session.prompt("Go on.").failed(code).all("ContextTrimmed").is_empty());
    }
    rig.model.fallback(Reply::with(done));
    session.resume().ok();
    assert!(rig.model.last().text().matches("word").count() >= 12_000);
}

#[test]
fn nobody_with_a_fallback_sits_out_a_long_rate_limit() {
    let rig = Rig::start();
    chat_fails(&rig, Http::error(429).header("retry-after", 600), done);
    for _ in 0..2 {
        let turn = rig.session_with(backed_up(), script![]).prompt("Go.").ok();
        assert_eq!((switches(&turn), requests_to_chat(&rig)), (vec![("claude/m", "rate_limited")], 1));
    }
}

#[test]
fn a_childs_switch_holds_for_the_whole_turn() {
    let rig = Rig::start();
    chat_fails(&rig, Http::error(402), done);
    let children = ["EAST", "WEST"].map(|goal| call("subagent", json!({"goal": goal})));
    let turn = rig.session_with(backed_up(), script![children.to_vec()]).prompt("Go.").ok();
    assert_ne!(turn.one("ModelSwitched")["agent_id"], "");
    assert!(turn.all("SubagentFailed").is_empty());
    assert!(!turn.all("ProviderRetry").iter().any(|retry| retry["agent_id"] == ""), "the parent follows unrefused");
}

#[test]
fn a_switch_outlives_a_crash() {
    let rig = Setup::new().toml("cluster.on_restart = 'continue'").start();
    let script = script![Http::error(402), reply!["Lost", &Gate::new()], "Kept."];
    let session = rig.session_with(backed_up(), script).with("idempotency-key", "once");
    session.start("Go.").until("StreamDelta");
    rig.server.crash();
    let turn = session.prompt("Go.").ok();
    assert_eq!((turn.text().as_str(), switches(&turn).len(), requests_to_chat(&rig)), ("Kept.", 1, 1));
}

#[test]
fn the_context_is_fitted_to_the_new_model_and_a_summary_can_switch_too() {
    let rig = Setup::new().toml("providers.claude.context_window = 12000").start();
    let [prompted, compacted] = [(); 2].map(|()| rig.session_with(backed_up(), script![]));
    for session in [&prompted, &compacted] {
        (0..6).for_each(|_| _ = session.prompt(&"word ".repeat(2000)).ok());
    }
    chat_fails(&rig, Http::error(402), |request| if is_for_a_summary(request) { "GIST".into() } else { done(request) });
    prompted.prompt("Go on.").ok().one("ContextTrimmed");
    assert_contains(rig.model.last().text(), "GIST");
    compacted.post("/compact", json!({})).ok();
    assert!(rig.model.last().api == Api::Anthropic && is_for_a_summary(&rig.model.last()));
    assert!(rig.model.requests().iter().all(|request| request.api == Api::OpenaiChat || request.tokens() < 12_000));
}

#[test]
fn a_model_that_takes_over_during_a_summary_gets_tools_in_its_own_form() {
    let rig = Setup::new().toml("providers.chat.context_window = 12000").start();
    let is_gemini = |request: &Request| request.json["model"] == "gemini-next";
    rig.model.fallback(Reply::with(move |request| match is_for_a_summary(request) && !is_gemini(request) {
        true => Http::error(402).into(),
        false => done(request),
    }));
    let parameters = json!({"type": "object", "properties": {"kind": {"const": "tab"}}});
    let tools = json!([{"name": "open_tab", "description": "Opens a tab.", "parameters": parameters}]);
    let session = rig.session_with(json!({"fallback_models": ["chat/ gemini-next"], "client_tools": tools}), script![]);
    assert_eq!(session.get("").ok()["fallback_models"], json!(["chat/gemini-next"]));
    assert!((0..8).any(|_| !switches(&session.prompt(&"word ".repeat(2000)).ok()).is_empty()));
    assert!(is_gemini(&rig.model.last()));
    assert_lacks(rig.model.last().json["tools"].to_string(), "\"const\"");
}

#[test]
fn what_one_model_refuses_is_not_kept_from_another() {
    let rig = Rig::start();
    let script = script![Http::saying(400, "Unknown parameter: 'stream_options'."), Http::error(402)];
    let turn = rig.session_with(json!({"fallback_models": ["chat/other"]}), script).prompt("Go.").ok();
    assert_eq!(switches(&turn), [("chat/other", "quota")]);
    assert_eq!([1, 2].map(|index| rig.model.request(index).json["stream_options"].is_object()), [false, true]);
}

#[test]
fn the_list_is_checked_and_can_be_patched_between_turns() {
    let rig = Setup::new().env("CANDOR_FALLBACK_MODELS", "['claude/m']").start();
    let session = rig.session(script![]);
    session.get("").ok().assert_fits(backed_up());
    let with = |models: Value| json!({"fallback_models": models});
    assert_contains(session.patch(with(json!(["chat/m", "nowhere/m"]))).refused(422), "fallback_models[1]");
    assert_contains(rig.server.post("/sessions", with(json!(vec!["chat/m"; 9]))).refused(413), "fallback_models");
    assert_eq!(session.patch(with(json!([]))).ok()["fallback_models"], json!([]));
    let gate = Gate::new();
    rig.model.script(script![reply!["Wait.", &gate, bash("true")], Http::error(402)]);
    let mut stream = session.start("Go.");
    stream.until("StreamDelta");
    session.patch(backed_up()).refused(409);
    gate.open();
    stream.turn().failed("provider_quota");

    let wrong = Setup::new().toml("fallback_models = ['nowhere/m']").prepare();
    assert_contains(wrong.server.refuses_to_start(), "`fallback_models`");
}

#[test]
fn a_fallback_is_charged_at_its_own_price_and_needs_one_under_a_budget() {
    let prices = "prices = { 'chat/m' = { input = 1, output = 1 }, 'claude/m' = { input = 1000, output = 0 } }";
    let rig = Setup::new().toml(prices).start();
    let usage = Part::Usage { input: 2000, output: 10, cached: 0 };
    let options = json!({"fallback_models": ["chat/free", "claude/m"]});
    let session = rig.session_with(options, script![Http::error(402), reply![bash("true"), usage]]);
    let turn = session.prompt_with(json!({"prompt": "Go.", "budget": {"cost": 1.5}})).blocked("budget");
    assert_eq!(switches(&turn), [("claude/m", "quota")]);
    assert_contains(turn.one("Notice")["message"].str(), "`chat/free` cannot take over: it has no price");
    let unpriced = json!({"fallback_models": ["chat/free"], "budget": {"cost": 1}});
    assert_contains(rig.server.post("/sessions", unpriced).refused(422), "no price");
}

#[test]
fn a_tenant_falls_back_only_to_what_it_may_use_and_pay_for() {
    let setup = Setup::new().toml("auth.required = true\nfallback_models = ['claude/m']");
    let rig = setup.env("CANDOR_SECRET_KEY", "s".repeat(32)).start();
    chat_fails(&rig, Http::error(402), done);
    let admin = crate::hosting::admin(&rig.server);
    admin.put("/admin/tenants/narrow", json!({"models": ["chat/*"]})).ok();
    admin.put("/admin/tenants/wide", json!({"models": ["chat/*", "claude/*"]})).ok();
    let (narrow, wide) = (rig.server.tenant("narrow"), rig.server.tenant("wide"));
    assert_contains(narrow.post("/sessions", backed_up()).refused(403), "fallback_models[0]");
    assert!(narrow.create(json!({})).prompt("Go.").failed("provider_quota").all("Notice").is_empty());

    let session = wide.create(backed_up());
    wide.put("/provider-keys/chat", json!({"api_key": "own-for-chat"})).expect(204);
    assert_eq!(session.prompt("Go.").failed("provider_quota").one("Notice")["code"], "fallback_unusable");
    wide.put("/provider-keys/claude", json!({"api_key": "own-for-claude"})).expect(204);
    session.resume().ok();
    assert_eq!(rig.model.last().headers["x-api-key"], "own-for-claude");
}

#[test]
fn the_command_line_names_a_fallback_and_shows_the_switch() {
    let rig = Setup::new().prepare();
    rig.model.script(script![Http::error(402)]);
    let ran = Ran::of(rig.server.command(&["run", "--fallback-model", "claude/m", "Go."]).current_dir(&rig.repo));
    assert_contains(&ran.stderr, "claude/m takes over for this turn (quota)");
    assert_eq!(ran.ok(), "Done.");
}
