//! A node or the database goes away, one fault at a time.

use candor_store::testing::Postgres;

use super::{cluster::Pair, *};

const LONG_COMMAND: &str = "echo x >> count; echo $$ > pid; sleep 600";

#[test]
fn a_dead_nodes_turn_is_ended_by_another_and_not_run_again() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![bash(LONG_COMMAND)]);
    let (mut watcher, _stream) = (there.events(""), here.start("Go."));
    let pid = rig.written("pid");
    rig.server.kill();
    let turn = there.stored_turn(watcher.until("Error")["turn_id"].str());
    let turn = turn.failed("interrupted").with_effects("unknown", "unsafe");
    assert!(watcher.seen == turn.events && !is_alive(pid));
    there.resume().ok();
    assert_contains(rig.model.last().news(), "unknown");
    assert_eq!(rig.read("count"), "x\n");
}

#[test]
fn a_request_for_a_dead_owner_waits_for_the_takeover() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![bash(LONG_COMMAND)]);
    let first = here.start("Go.").until("TurnBegin");
    rig.written("pid");
    rig.server.kill();
    there.prompt("Are you there?").ok();
    there.stored_turn(first["turn_id"].str()).failed("interrupted");
}

#[test]
fn a_frozen_nodes_commands_stop_while_it_is_frozen() {
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![bash(LONG_COMMAND)]);
    let (mut watcher, stream) = (there.events(""), here.start("Go."));
    let pid = rig.written("pid");
    rig.server.signal(Signal::STOP);
    let ending = watcher.until("Error");
    assert!(!is_alive(pid), "the command outlived the takeover");
    there.resume().ok();

    rig.server.signal(Signal::CONT);
    assert_eq!(stream.turn().failed("interrupted").with_effects("unknown", "unsafe").end, ending);
    wait_until("it has joined again", || rig.server.get("/readyz").status == 200);
    assert_eq!(run(here, "cat count")["stdout"], "x\n");
    assert_contains(rig.server.get("/metrics").text(), "candor_leases_lost_total");
}

#[test]
fn a_node_that_wakes_starts_nothing_of_the_turn_that_it_lost() {
    let gate = Gate::new();
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![reply!["a", &gate, bash("touch late")]]);
    let mut stream = here.start("Go.");
    let first = stream.until("StreamDelta");
    rig.server.signal(Signal::STOP);
    wait_until("the node is frozen", || {
        fs::read_to_string(format!("/proc/{}/stat", rig.server.pid())).unwrap().contains(") T ")
    });
    gate.open();
    let turn = there.stored_turn(first["turn_id"].str()).failed("interrupted");
    rig.server.signal(Signal::CONT);
    assert_eq!(stream.turn(), turn.with_effects("assistant_output", "repeats_output"));
    here.prompt("Again.").ok();
    assert!(!rig.exists("late"));
}

#[test]
fn a_node_that_drains_finishes_its_turn_and_frees_the_session() {
    let gate = Gate::new();
    let Pair { here, there, rig, .. } = &Pair::new(json!({}), script![reply!["a", &gate, "b"]]);
    let mut stream = here.start("Go.");
    stream.until("StreamDelta");
    rig.server.signal(Signal::TERM);
    wait_until("it is not ready", || rig.server.get("/readyz").status == 503);
    gate.open();
    assert_eq!(stream.turn().ok().text(), "ab");
    there.prompt("Again.").ok();
    assert!(rig.server.wait().success());
}

#[test]
fn a_turn_goes_on_through_a_restart_of_the_database() {
    let (database, gate) = (Postgres::launch(), Gate::new());
    let setup = Setup::new().database(Database::Url(database.new_database()));
    let setup = setup.toml("cluster = { lease_ms = 120000, storage_patience_ms = 120000 }");
    let Pair { here, there, rig, other } =
        &Pair::on(setup, json!({}), script![reply!["a", &gate, bash("echo x >> count")]]);
    let (mut watcher, stream) = (there.events(""), here.start("Go."));
    watcher.until("StreamDelta");

    database.stop();
    gate.open();
    other.get("/readyz").expect(503).assert_fits(json!({"checks": {"database": "failed"}}));
    other.get("/healthz").ok();
    assert_eq!(there.get("").expect(503)["code"], "storage_unavailable");
    assert!(!rig.exists("count"), "a command started before that was written down");
    database.start();

    watcher.until("TurnEnd");
    assert_eq!(watcher.seen, stream.turn().ok().events);
    assert_eq!(rig.read("count"), "x\n");
    there.prompt("Again.").ok();
}

#[test]
fn a_tenants_turn_waits_for_the_database_to_read_its_limits() {
    let database = Postgres::launch();
    let setup = hosted().database(Database::Url(database.new_database()));
    let rig = setup.toml("cluster = { lease_ms = 120000, storage_patience_ms = 120000 }").start();
    let session = managed(&tenant_with(&rig.server, "one", json!({"limits": {"tokens_per_day": 1_000_000}})));
    rig.model.script(script![bash("echo x > began; until [ -e go ]; do sleep 0.05; done; echo x > ended")]);
    let (workspace, stream) = (session.workspace(), session.start("Go."));
    written(&workspace.join("began"));

    database.stop();
    fs::write(workspace.join("go"), "").unwrap();
    written(&workspace.join("ended"));
    // Long enough for the next step to find the database gone.
    std::thread::sleep(std::time::Duration::from_millis(500));
    database.start();
    stream.turn().ok();
}

#[test]
fn an_outage_longer_than_the_lease_stops_commands_and_leaves_one_ending() {
    let database = Postgres::launch();
    let setup = Setup::new().database(Database::Url(database.new_database()));
    let Pair { here, there, rig, other } = &Pair::on(setup, json!({}), script![bash(LONG_COMMAND)]);
    let mut stream = here.start("Go.");
    let (first, pid) = (stream.until("TurnBegin"), rig.written("pid"));
    database.stop();
    wait_until("the command is stopped", || !is_alive(&pid));
    let told = stream.until("Error");
    told.assert_fits(json!({"provisional": true, "id": null, "effects": {"state": "unknown", "retry": "unsafe"}}));

    database.start();
    wait_until("both are ready", || [&rig.server, other].iter().all(|node| node.get("/readyz").status == 200));
    there.stored_turn(first["turn_id"].str()).with_effects("unknown", "unsafe");
    here.prompt("Again.").ok();
    assert_eq!(rig.read("count"), "x\n");
}
