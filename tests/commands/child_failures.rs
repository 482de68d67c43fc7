//! Children that fail: what the parent learns, and what ends the root turn.

use sqlx::{Connection, SqliteConnection};

use super::*;

fn resume(agent_id: &Value) -> Part {
    call("subagent", json!({"goal": "Carry on.", "resume": agent_id}))
}

#[test]
fn a_failed_child_has_effects_of_its_own_in_each_state() {
    let rig = Setup::new().toml("retry.max_attempts = 1").start();
    let (refusal, read) = (|| Http::error(401), || call("todo_read", json!({})));
    let timeout = call("bash_run", json!({"command": "sleep 300", "timeout": 1}));
    for (script, state, retry) in [
        (script![refusal()], "none", "safe"),
        (script![reply!["Looking", CUT]], "assistant_output", "repeats_output"),
        (script![reply![bash("touch never"), CUT]], "tool_call_emitted", "repeats_output"),
        (script![read(), refusal()], "tool_completed", "repeats_output"),
        (script![bash("true"), refusal()], "tool_completed", "unsafe"),
        (script![in_background("sleep 300"), refusal()], "tool_started", "unsafe"),
        (script![timeout, refusal()], "unknown", "unsafe"),
    ] {
        cast(&rig, [("LEAD", script![reply![bash("true"), child("AUDIT")]]), ("AUDIT", script)]);
        let turn = rig.session(script![]).prompt("LEAD").ok();
        let result = turn.results()[1].assert_fits(json!({"is_error": true, "outcome": "completed"}));
        let failure = &turn.one("SubagentFailed")["failure"];
        result["result"].assert_fits(json!({"status": "failed", "failure": failure}));
        failure.assert_fits(json!({
            "origin": {"agent_id": result["result"]["agent_id"]}, "effects": {"state": state, "retry": retry}
        }));
        assert_contains(last_of(&rig, "LEAD").news(), state);
        assert_contains(last_of(&rig, "LEAD").news(), retry);
        rig.server.get(&format!("/failures/{}", failure["trace_id"].str())).ok().assert_fits(failure.clone());
    }
    assert!(!rig.exists("never"));
}

#[test]
fn a_failed_child_keeps_its_work_and_goes_on_after_a_restart() {
    let rig = Rig::start();
    let audit = script![reply!["Found a leak in pool.rs.", bash("echo x >> count")], Http::error(401)];
    cast(&rig, [("LEAD", script![child("AUDIT")]), ("AUDIT", audit)]);
    let session = rig.session(script![]);
    let first = session.prompt("LEAD").ok().results()[0]["result"].clone();
    first.assert_fits(json!({"calls": [{"tool_name": "bash_run", "state": "completed"}]}));
    for fact in ["Found a leak in pool.rs.", "echo x >> count"] {
        assert_contains(first["report"].str(), fact);
        assert_contains(last_of(&rig, "LEAD").news(), fact);
        assert_lacks(first["failure"].to_string() + &rig.server.log(), fact);
    }

    rig.server.crash();
    let lead = script![resume(&first["agent_id"]), resume(&first["agent_id"])];
    cast(&rig, [("LEAD", lead), ("AUDIT", script![Http::error(401), "All fixed."])]);
    let turn = session.prompt("Go on.").ok();
    let results = turn.results();
    assert_eq!(results[0]["result"]["failure"]["effects"]["retry"], "unsafe", "the first run still counts");
    results[1]["result"].assert_fits(json!({"agent_id": first["agent_id"], "report": "All fixed."}));
    assert_contains(last_of(&rig, "AUDIT").text(), "pool.rs");
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_child_past_its_timeout_is_stopped_and_told_what_is_unknown() {
    let rig = Rig::start();
    let lead = script![call("subagent", json!({"goal": "AUDIT", "timeout": 5}))];
    cast(&rig, [("LEAD", lead), ("AUDIT", script![reply!["Half done.", bash("echo $$ > pid; sleep 300")]])]);
    let session = rig.session(script![]);
    let result = session.prompt("LEAD").ok().with_effects("unknown", "unsafe").results()[0]["result"].clone();
    result["failure"].assert_fits(json!({"code": "timed_out", "effects": {"state": "unknown"}}));
    assert_contains(result["report"].str(), "Half done.");
    assert!(!is_alive(rig.written("pid")));

    cast(&rig, [("LEAD", script![resume(&result["agent_id"])]), ("AUDIT", script![])]);
    session.prompt("Go on.").ok();
    assert_contains(last_of(&rig, "AUDIT").news(), "unknown");
}

#[test]
fn a_child_out_of_steps_is_blocked_and_its_parent_goes_on() {
    let rig = Rig::start();
    cast(&rig, [("LEAD", script![child("AUDIT")]), ("AUDIT", script![reply!["So far.", bash("true")], bash(":")])]);
    let turn = rig.session_with(json!({"max_steps": 2}), script![]).prompt("LEAD").ok();
    turn.results()[0]["result"].assert_fits(json!({"status": "blocked", "reason": "max_steps", "failure": null}));
    assert_contains(last_of(&rig, "LEAD").news(), "So far.");
}

#[test]
fn a_background_childs_failure_reaches_its_parent_by_itself() {
    let rig = Rig::start();
    let audit = script![reply!["Found a leak.", bash("true")], Http::error(401)];
    cast(&rig, [("LEAD", script![background_child("AUDIT")]), ("AUDIT", audit)]);
    rig.session(script![]).prompt("LEAD").ok().results()[0].assert_fits(json!({"outcome": "running"}));
    for fact in ["Found a leak.", "provider_auth", "unsafe"] {
        assert_contains(last_of(&rig, "LEAD").text(), fact);
    }
}

#[test]
fn a_fatal_failure_at_depth_two_ends_the_turn_as_itself() {
    let rig = Rig::start();
    let deploy = reply!["Deploying.", bash("until [ -s pid ]; do sleep 0.05; done; echo CANARY; exit 1")];
    cast(
        &rig,
        [
            ("LEAD", script![reply![child("ONE"), child("SIBLING")]]),
            ("ONE", script![reply!["Delegating.", child("TWO")]]),
            ("TWO", script![deploy]),
            ("SIBLING", script![bash("echo $$ > pid; sleep 300")]),
        ],
    );
    let session = rig.session_with(json!({"fatal_tools": ["bash_run"]}), script![]);
    let turn = session.prompt("LEAD").failed("tool_fatal").with_effects("unknown", "unsafe");
    let deepest = turn.events.iter().find(|event| event["prompt"] == "TWO").unwrap();
    turn.end["origin"].assert_fits(json!({"agent_id": deepest["agent_id"], "tool_name": "bash_run"}));
    let codes: Vec<_> = turn.all("SubagentFailed").iter().map(|event| event["failure"]["code"].str()).collect();
    assert_eq!(codes, ["tool_fatal"; 3]);
    assert_eq!((turn.text().as_str(), turn.all("TurnEnd").len(), rig.model.count()), ("", 0, 4));
    assert_lacks(turn.end.to_string() + &rig.server.log(), "CANARY");
    assert!(!is_alive(rig.written("pid")));

    session.prompt("What happened?").ok();
    assert_contains(last_of(&rig, "LEAD").text(), "Delegating.");
}

#[test]
fn with_subagent_in_fatal_tools_any_childs_failure_is_fatal() {
    let rig = Rig::start();
    for spawn in [child, background_child] {
        cast(&rig, [("LEAD", script![spawn("AUDIT")]), ("AUDIT", script![Http::error(401)])]);
        let turn = rig.session_with(json!({"fatal_tools": ["subagent"]}), script![]).prompt("LEAD");
        assert_eq!(turn.failed("tool_fatal").end["origin"]["tool_name"], "subagent");
    }
}

#[test]
fn a_parents_failure_stops_its_background_child() {
    let (rig, gate) = (Rig::start(), Gate::new());
    let held = gate.clone();
    let refusal = Reply::with(move |_| Http::error(if held.wait() { 401 } else { 400 }));
    let audit = script![reply!["Half done.", bash("echo $$ > pid; sleep 300")]];
    cast(&rig, [("LEAD", script![background_child("AUDIT"), refusal]), ("AUDIT", audit)]);
    let session = rig.session(script![]);
    let stream = session.start("LEAD");
    let pid = rig.written("pid");
    gate.open();
    let turn = stream.turn().failed("provider_auth").with_effects("unknown", "unsafe");
    assert_eq!(turn.one("SubagentFailed")["failure"]["code"], "cancelled");
    assert!(!is_alive(pid));
    session.resume().ok();
    assert_contains(last_of(&rig, "LEAD").news(), "Half done.");
}

#[test]
fn a_cancel_or_a_crash_ends_every_child_and_keeps_what_each_wrote() {
    for code in ["cancelled", "interrupted"] {
        let rig = Rig::start();
        cast(
            &rig,
            [
                ("LEAD", script![reply![background_child("EAST"), child("WEST")]]),
                ("EAST", script![reply!["Half a thought", &Gate::new()]]),
                ("WEST", script![reply!["Migrating.", child("DEEP")]]),
                ("DEEP", script![bash("echo $$ >> pid; sleep 300")]),
            ],
        );
        let session = rig.session(script![]);
        let turn_id = session.start("LEAD").until_fits(json!({"content": "Half a thought"}))["turn_id"].clone();
        let pid = rig.written("pid");
        match code {
            "cancelled" => drop(session.cancel()),
            _ => rig.server.crash(),
        }
        let turn = session.stored_turn(turn_id.str()).failed(code).with_effects("unknown", "unsafe");
        let codes: Vec<_> = turn.all("SubagentFailed").iter().map(|event| event["failure"]["code"].str()).collect();
        assert_eq!(codes, [code; 3]);
        wait_for_death(&pid);

        session.resume().ok();
        for fact in ["Half a thought", "Migrating.", "unknown: bash_run"] {
            assert_contains(last_of(&rig, "LEAD").news(), fact);
        }
        assert_eq!(rig.written("pid"), pid, "the command ran once");
    }
}

#[test]
fn a_report_that_the_journal_refuses_ends_the_root_turn() {
    let rig = Setup::new().database(Database::Sqlite).toml("cluster.storage_patience_ms = 200").start();
    let execute = |sql: &'static str| {
        let url = format!("sqlite://{}", rig.data_dir.join("candor.db").display());
        block_on(async { sqlx::raw_sql(sql).execute(&mut SqliteConnection::connect(&url).await?).await }).unwrap();
    };
    execute(
        "CREATE TRIGGER refuse BEFORE INSERT ON records WHEN NEW.body LIKE '%Its report:%'
         BEGIN SELECT RAISE(ABORT, 'refused'); END",
    );
    let audit = script![
        in_background("echo $$ > pid; sleep 300"),
        reply!["Found a leak.", bash("until [ -s pid ]; do sleep 0.05; done")],
        "All fixed."
    ];
    cast(&rig, [("LEAD", script![child("AUDIT")]), ("AUDIT", audit)]);
    let session = rig.session(script![]);
    let events = session.start("LEAD").drain();
    let endings: Vec<_> = events.iter().filter(|event| is_ending(event)).collect();
    let effects = json!({"state": "unknown", "retry": "unsafe"});
    json!(endings).assert_fits(json!([{"code": "storage_unavailable", "effects": effects}]));
    wait_for_death(&rig.written("pid"));
    assert_eq!(rig.model.count(), 4, "the parent's model never read the report");

    execute("DROP TRIGGER refuse");
    session.stored_turn(events[0]["turn_id"].str()).failed("storage_unavailable").with_effects("unknown", "unsafe");
    session.prompt("What happened?").ok();
    assert_contains(last_of(&rig, "LEAD").news(), "Subagent");
}
