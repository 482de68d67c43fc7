//! `wake_on_task_end`, through the real binary. The session crate tests when a turn is due.

use super::*;

fn waking() -> Value {
    json!({"wake_on_task_end": true})
}

fn woken_turn(session: &Session) -> Value {
    eventually("a woken turn has completed", || {
        let turns = session.get("/turns").ok();
        let is_woken = |turn: &&Value| turn["woken_by"].is_string() && turn["status"] == "completed";
        turns["turns"].as_array().unwrap().iter().find(is_woken).cloned()
    })
}

#[test]
fn a_tasks_end_starts_a_turn_that_reads_it() {
    let rig = Rig::start();
    let script = script![in_background(format!("{UNTIL_GO}; echo ref$((6*7))")), "Started.", "It passed."];
    let session = rig.session_with(waking(), script);
    let first = session.prompt("Go.").ok();
    let task = &first.results()[0]["result"]["task_id"];
    assert_eq!(first.end["running_tasks"], json!([task]));
    rig.write("go", "");
    woken_turn(&session).assert_fits(json!({"woken_by": task, "prompt": "", "final_text": "It passed."}));
    assert_contains(rig.model.last().news(), "ref42");
    assert_eq!(session.get("").ok()["wake_on_task_end"], true);
}

#[test]
fn the_model_is_woken_after_a_crash_and_after_a_stop() {
    let rig = Rig::start();
    for crashes in [true, false] {
        rig.sh("rm -f go");
        let session = rig.session_with(waking(), script![in_background(UNTIL_GO)]);
        session.prompt("Go.").ok();
        if crashes {
            rig.server.crash();
        } else {
            rig.server.stop();
            rig.server.start();
        }
        // On a runner the task has run on.
        rig.write("go", "");
        eventually("the model is told, with no request to the server", || {
            (rig.model.count() == if crashes { 3 } else { 6 }).then_some(())
        });
        woken_turn(&session);
        assert_contains(rig.model.last().news(), "has ended");
    }
}
