//! Several commands on one SQLite data folder, each with its server inside it.

use super::*;

fn on_sqlite() -> Rig {
    Setup::new().database(Database::Sqlite).prepare()
}

fn sessions(rig: &Rig) -> Vec<Value> {
    json_lines(&Ran::of(&mut candor(rig, &["sessions", "list", "--json"])).ok())
}

/// A run that has asked the model, as its `nth` request.
fn waiting(rig: &Rig, nth: usize) -> Running {
    let running = Running::start(&mut candor(rig, &["run", YOLO, "Go."]));
    rig.model.request(nth);
    running
}

#[test]
fn each_run_has_its_own_environment_and_outlives_the_one_that_began_first() {
    let (rig, first_gate, second_gate) = (on_sqlite(), Gate::new(), Gate::new());
    rig.model.script(script![
        reply![&first_gate, "First."],
        reply![&second_gate, bash("echo $MINE > mine")],
        "Third.",
        "Second."
    ]);
    let first = waiting(&rig, 0);
    let second = Running::start(candor(&rig, &["run", YOLO, "Go."]).env("MINE", "second"));
    rig.model.request(1);
    assert_eq!(run(&rig, &["Go."]).ok(), "Third.");
    first_gate.open();
    assert_eq!(first.end().ok(), "First.");
    second_gate.open();
    assert_eq!((second.end().ok().as_str(), rig.read("mine").as_str()), ("Second.", "second\n"));
    assert_eq!(sessions(&rig).len(), 3);
}

#[test]
fn runs_that_start_together_on_a_new_folder_all_complete() {
    let rig = on_sqlite();
    let runs: Vec<_> = (0..6).map(|_| Running::start(&mut candor(&rig, &["run", "Go."]))).collect();
    runs.into_iter().for_each(|running| assert_eq!(running.end().ok(), "Done."));
    assert_eq!(sessions(&rig).len(), 6);
}

#[test]
fn a_session_is_one_runs_at_a_time_and_a_killed_run_harms_no_other() {
    let (rig, gate) = (on_sqlite(), Gate::new());
    rig.model.script(script![reply![&gate, "Lost."], reply![&gate, "Kept."]]);
    let doomed = waiting(&rig, 0);
    let id = sessions(&rig)[0]["id"].str().to_owned();
    let bystander = waiting(&rig, 1);
    run(&rig, &["--session", &id, "Too."]).exits(75).says("Another candor command");
    Ran::of(&mut candor(&rig, &["sessions", "delete", &id])).exits(1).says("Another candor command");
    doomed.signal(Signal::KILL);
    doomed.end();
    assert_contains(Ran::of(&mut candor(&rig, &["sessions", "show", &id])).ok(), "Failed (interrupted)");
    run(&rig, &["--session", &id, "--resume"]).exits(0);
    gate.open();
    assert_eq!(bystander.end().ok(), "Kept.");
}

#[test]
fn a_server_waits_for_no_run_that_is_dead_and_joins_none_that_is_alive() {
    let (rig, gate) = (on_sqlite(), Gate::new());
    rig.model.script(script![reply![&gate, "Lost."]]);
    let running = waiting(&rig, 0);
    rig.server.cli(&["serve"]).exits(1).says("is using").says("`candor run`");
    running.signal(Signal::KILL);
    running.end();
    rig.server.start();
    rig.server.get("/sessions").ok()["sessions"].assert_fits(json!([{"turn_in_progress": false}]));
    gate.open();
}

#[test]
fn a_vacuum_and_a_backup_leave_a_live_turn_alone() {
    let (rig, gate) = (on_sqlite(), Gate::new());
    rig.model.script(script![reply![&gate, "Kept."]]);
    let running = waiting(&rig, 0);
    rig.server.cli(&["vacuum"]).exits(0);
    assert_contains(rig.server.cli(&["backup", &rig.repo.join("backup").to_string_lossy()]).ok(), "Sessions: 1.");
    gate.open();
    assert_eq!(running.end().ok(), "Kept.");
}
