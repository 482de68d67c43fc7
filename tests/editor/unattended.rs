//! `output_schema` and budgets.

use super::*;

fn with_schema() -> Value {
    let schema = json!({"type": "object", "required": ["fixed"], "properties": {"fixed": {"type": "integer"}}});
    json!({"prompt": "Go.", "output_schema": schema})
}

/// A reply that costs 1,000 tokens, and asks for another.
fn step(number: u32) -> Reply {
    reply![bash(format!("echo {number} >> steps")), Part::Usage { input: 900, output: 100, cached: 400 }]
}

fn steps(count: u32) -> Vec<Reply> {
    (1..=count).map(step).collect()
}

#[test]
fn a_valid_answer_is_the_turns_output() {
    let rig = Rig::start();
    let child = call("subagent", json!({"goal": "Count."}));
    let session = rig.session(script![reply!["Counting.", child], "Three, in prose.", "```json\n{\"fixed\": 3}\n```"]);
    let turn = session.prompt_with(with_schema()).ok();
    assert_contains(rig.model.request(0).text(), "\"fixed\"");
    assert_eq!(turn.end["output"], json!({"fixed": 3}));
    rig.server.crash();
    assert_eq!(session.get(&format!("/turns/{}", turn.id)).ok()["output"], json!({"fixed": 3}));
    assert_eq!(session.prompt("Now in prose.").ok().end["output"], json!(null));
}

#[test]
fn an_invalid_answer_is_sent_back_twice_and_resume_keeps_the_schema() {
    let rig = Rig::start();
    let session = rig.session(script!["Three.", r#"{"fixed": "many"}"#, "{}", "Three!", r#"{"fixed": 3}"#]);
    assert_eq!(session.prompt_with(with_schema()).blocked("invalid_output").end["output"], json!(null));
    assert_eq!(rig.model.count(), 3);
    assert_contains(rig.model.last().news(), "fixed");
    assert_eq!(session.resume().ok().end["output"], json!({"fixed": 3}));
}

#[test]
fn a_schema_or_a_budget_that_cannot_work_is_refused() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    for (field, value) in [
        ("output_schema", json!({"type": "thing"})),
        ("output_schema", json!({"$ref": rig.model.url()})),
        ("budget", json!({"tokens": 0})),
        ("budget", json!({"seconds": u64::MAX})),
        ("budget", json!({"cost": 1})),
        ("budget", json!({"dollars": 1})),
    ] {
        assert_contains(session.post("/prompt", json!({"prompt": "Go.", field: value})).refused(422), field);
    }
    assert_eq!(session.journal().len(), 0);
}

#[test]
fn a_turns_tokens_run_out_and_resume_has_them_afresh() {
    let rig = Rig::start();
    let session = rig.session(steps(5));
    session.prompt_with(json!({"prompt": "Go.", "budget": {"tokens": 2000}})).blocked("budget");
    assert_eq!(rig.read("steps"), "1\n2\n");
    session.resume().blocked("budget");
    assert_eq!(rig.read("steps"), "1\n2\n3\n4\n");
    session.post("/resume", json!({"budget": {"tokens": 1_000_000}})).stream().turn().ok();
}

#[test]
fn a_sessions_tokens_stay_spent_until_the_budget_is_raised() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"budget": {"tokens": 1500}}), steps(2));
    session.prompt("Go.").blocked("budget");
    rig.server.crash();
    let generous = json!({"prompt": "More.", "budget": {"tokens": 1_000_000}});
    session.prompt_with(generous).blocked("budget").with_effects("none", "safe");
    assert_eq!(rig.model.count(), 2);
    session.patch(json!({"budget": {"tokens": 1_000_000}})).ok();
    session.resume().ok();
}

#[test]
fn children_spend_their_parents_budget() {
    let rig = Rig::start();
    let child = reply![call("subagent", json!({"goal": "Work."})), Part::Usage { input: 1000, output: 0, cached: 0 }];
    let session = rig.session(script![child, step(1), step(2), step(3)]);
    let turn = session.prompt_with(json!({"prompt": "Go.", "budget": {"tokens": 3000}})).blocked("budget");
    turn.results()[0]["result"].assert_fits(json!({"status": "blocked", "reason": "budget"}));
    assert_eq!((rig.read("steps").as_str(), rig.model.count()), ("1\n2\n", 3));
}

#[test]
fn cost_is_counted_at_the_operators_prices() {
    let rig = Setup::new().toml("prices.'chat/m' = { input = 1000, output = 4000, cache_read = 250 }").start();
    let session = rig.session_with(json!({"budget": {"cost": 1.5}}), steps(3));
    let turn = session.prompt("Go.").blocked("budget");
    let cost = session.get(&format!("/turns/{}", turn.id)).ok()["cost"].as_f64().unwrap();
    assert!((cost - 2.0).abs() < 1e-9, "two steps of 0.5 + 0.4 + 0.1, not {cost}");
    assert_contains(session.patch(json!({"model": "chat/unpriced"})).refused(422), "price");
}

#[test]
fn when_the_seconds_run_out_whatever_runs_is_stopped() {
    let rig = Rig::start();
    let task = call("bash_run", json!({"command": "echo $$ > task; sleep 300", "run_in_background": true}));
    let script =
        script![reply![task, call("subagent", json!({"goal": "Work."}))], bash("echo $$ > command; sleep 300")];
    let session = rig.session_with(json!({"budget": {"seconds": 6}}), script);
    let turn = session.prompt("Go.").blocked("budget").with_effects("unknown", "unsafe");
    assert_eq!(turn.one("TaskEnded")["status"], "stopped");
    assert_eq!(["task", "command"].map(|name| is_alive(rig.written(name))), [false; 2]);
    session.prompt("More.").blocked("budget").with_effects("none", "safe");
}

#[test]
fn a_turns_seconds_end_a_stalled_reply() {
    let rig = Rig::start();
    let session = rig.session(script![reply!["a", &Gate::new()]]);
    session.prompt_with(json!({"prompt": "Go.", "budget": {"seconds": 1}})).blocked("budget");
}

#[test]
fn a_budget_holds_when_the_provider_reports_no_usage() {
    let rig = Rig::start();
    rig.model.fallback(reply![call("todo_read", json!({})), Part::Usage { input: 0, output: 0, cached: 0 }]);
    rig.session_with(json!({"budget": {"tokens": 100}}), script![]).prompt("Go.").blocked("budget");
    assert_eq!(rig.model.count(), 1);
}

#[test]
fn a_spent_budget_lets_a_siblings_command_finish() {
    let rig = Rig::start();
    rig.model.fallback(Reply::with(|request| match request.opening() {
        goal if goal.contains("SLOW") => reply![bash("touch began; until [ -e go ]; do sleep 0.05; done")],
        _ => reply![bash("true"), Part::Usage { input: 1000, output: 1000, cached: 0 }],
    }));
    let session = rig.session(script![reply![
        call("subagent", json!({"goal": "SLOW", "background": true})),
        bash("until [ -e began ]; do sleep 0.05; done"),
        call("subagent", json!({"goal": "DEAR"})),
        Part::Usage { input: 10, output: 10, cached: 0 }
    ]]);
    let mut stream = session.start_with(json!({"prompt": "Go.", "budget": {"tokens": 2000}}));
    stream.until_fits(json!({"type": "TurnEnd", "reason": "budget"}));
    rig.write("go", "");
    assert_eq!(stream.turn().blocked("budget").effects["state"], "tool_completed");
}
