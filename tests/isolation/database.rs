//! Locks, long copies and long reads in the database.

use std::thread;

use super::*;

#[test]
fn a_locked_row_stalls_only_its_session_which_then_goes_on() {
    let rig = hosted().database(Database::Postgres).toml("cluster.storage_patience_ms = 120000").start();
    let (client, gate) = (rig.server.tenant("one"), Gate::new());
    let (locked, bystander) = (managed(&client), managed(&client));
    rig.model.script(script![reply!["Early.", &gate, "Late."]]);
    let mut stream = locked.start("Go.");
    stream.until("StreamDelta");
    let mut outsider = Outsider::of(&rig);
    outsider
        .run(&format!("BEGIN; SELECT FROM sessions JOIN heads USING (session) WHERE id = '{}' FOR UPDATE", locked.id));
    outsider.run("SELECT FROM counters FOR UPDATE");
    gate.open();

    (0..5).for_each(|_| drop(bystander.prompt("Go.").ok()));
    managed(&client).delete("").ok();
    assert_eq!(locked.get("").ok()["turn_in_progress"], true);

    outsider.run("COMMIT");
    assert_eq!(stream.turn().ok().text(), "Early.Late.");
}

#[test]
fn forks_that_stall_in_the_database_hold_up_nobody_and_are_not_seen() {
    let rig = hosted().database(Database::Postgres).start();
    let (busy, quiet) = (rig.server.tenant("busy"), rig.server.tenant("quiet"));
    let source = managed(&busy);
    source.prompt("A long history.").ok();
    let mut outsider = Outsider::of(&rig);
    outsider.run(
        "CREATE TABLE gate AS SELECT 1;
         CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NEW; END';
         CREATE TRIGGER stall BEFORE INSERT ON records FOR EACH ROW WHEN (NEW.body LIKE '%A long history.%')
         EXECUTE FUNCTION wait_at_gate()",
    );
    let listed = || busy.get("/sessions").ok()["sessions"].list().len();

    let made = thread::scope(|scope| {
        let forks: Vec<_> = (0..24).map(|_| scope.spawn(|| source.post("/fork", json!({})).status)).collect();
        wait_until("a copy stalls", || outsider.count("pg_stat_activity WHERE wait_event = 'PgSleep'") > 0);
        let bystander = managed(&quiet);
        bystander.prompt("Go.").ok();
        bystander.post("/fork", json!({})).ok();
        assert_eq!(listed(), 1);
        outsider.run("DELETE FROM gate");
        forks.into_iter().map(|fork| fork.join().unwrap()).filter(|status| *status == 200).count()
    });
    // On a very slow machine the first ones may have timed out at the gate.
    assert!(made > 12, "{made}");
    assert_eq!(listed(), 1 + made);
}

#[test]
fn deletes_during_a_long_read_of_sqlite_stall_nobody_and_are_scrubbed_after_it() {
    let rig = hosted().database(Database::Sqlite).start();
    let (busy, bystander) = (rig.server.tenant("busy"), managed(&rig.server.tenant("quiet")));
    let doomed: Vec<_> = (0..8).map(|_| managed(&busy)).collect();
    doomed.iter().for_each(|session| drop(session.prompt("DOOMED").ok()));
    let mut reader = Outsider::of(&rig);
    reader.run("BEGIN; SELECT COUNT(*) FROM records");

    thread::scope(|scope| {
        doomed.iter().for_each(|session| drop(scope.spawn(|| session.delete("").ok())));
        bystander.prompt("Go.").ok();
    });
    assert_eq!(Outsider::of(&rig).count("erasures"), 8, "the reader still needs the log");

    reader.run("COMMIT");
    wait_until("upkeep empties the log", || reader.count("erasures") == 0);
    assert_eq!(rig.sh("grep -c DOOMED ../data/candor.db-wal || true"), "0");
}

#[test]
fn a_large_prompt_is_committed_whole_and_in_order_beside_small_ones() {
    let rig = hosted().provider("context_window = 1000000").start();
    let (large, small) = (managed(&rig.server.tenant("busy")), managed(&rig.server.tenant("quiet")));
    let text = "log line ".repeat(50_000);
    thread::scope(|scope| {
        scope.spawn(|| (0..3).for_each(|_| drop(large.prompt(&text).ok())));
        (0..10).for_each(|_| drop(small.prompt("Go.").ok()));
    });
    let before = large.journal();
    rig.server.crash();
    assert_eq!(large.journal(), before);
    large.prompt("Again.").ok();
    assert_eq!(rig.model.last().text().matches(&text).count(), 3);
}

#[test]
fn folds_of_long_sessions_hold_up_no_other_tenant() {
    let rig = hosted().start();
    let (key, bystander) = (rig.server.new_key("busy"), managed(&rig.server.tenant("quiet")));
    let sessions: Vec<_> = (0..8).map(|_| managed(&rig.server.with_key(&key))).collect();
    let mut outsider = Outsider::of(&rig);
    // Each ends in a record that cannot be read, so a fold is over once its request is answered with an error.
    outsider.run(
        r#"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40000)
           INSERT INTO records SELECT session * 4294967296 + i, CASE i WHEN 40000 THEN '?' ELSE '[1,0,"some words of a long reply, "]' END
           FROM sessions, n WHERE tenant = 'busy';
           UPDATE heads SET head = 40000 WHERE session IN (SELECT session FROM sessions WHERE tenant = 'busy')"#,
    );
    let fold = |session: &Session| begin(&rig.server, &key, "GET", &session.path("/turns"), 0);
    let mut folds: Vec<_> = sessions.iter().map(fold).collect();

    bystander.prompt("Go.").ok();
    let is_unanswered = |socket: &TcpStream| {
        socket.set_nonblocking(true).unwrap();
        let has_reply = socket.peek(&mut [0]).is_ok();
        socket.set_nonblocking(false).unwrap();
        !has_reply
    };
    assert!(folds.iter().any(is_unanswered), "the bystander waited for 320,000 records");
    assert!(folds.iter_mut().all(|fold| status(fold) == 500));
}

#[test]
fn a_days_limit_counts_a_hundred_thousand_requests_from_a_few_totals() {
    let rig = hosted().start();
    let session = managed(&rig.server.tenant("one"));
    session.prompt("Go.").ok();
    let mut outsider = Outsider::of(&rig);
    outsider.run(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
         INSERT INTO ledger SELECT tenant, at - i * 800, place, ordinal, session_id, turn, agent, model, purpose,
         succeeded, 9000, 1000, 0, 0, 0 FROM (SELECT * FROM ledger LIMIT 1) AS first, n",
    );
    assert!(outsider.count("token_totals") < 1500);

    let limit = |tokens: u64| {
        rig.write("policy.json", json!({"limits": {"tokens_per_day": tokens}}).to_string());
        rig.server.cli(&["tenants", "set", "one", "--policy", "repo/policy.json"]).ok();
    };
    limit(1_001_000_000);
    session.prompt("Go.").ok();
    limit(1_000_000_000);
    assert_contains(session.post("/prompt", json!({"prompt": "Go."})).refused(429), "tokens_per_day");
}
