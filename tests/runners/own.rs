//! A runner for each session, through `start` and `stop`.

use super::*;
use crate::ide::preview_app::{Link, assert_echoes};

/// Starts a runner on a free port, unless the session has one that is alive.
const START: &str = r#"
    dir=pods/$CANDOR_SESSION_ID; mkdir -p "$dir"; env > "$dir.env"; echo "start $CANDOR_TENANT" >> "$dir.calls"
    [ -e slow-start ] && { sleep 300 & echo $! > pods/sleeper; wait; }
    [ -e no-start ] && { echo "out of machines for $CANDOR_RUNNER_TOKEN" >&2; exit 1; }
    if ! curl -sf --noproxy '*' "$(grep -os 'http://.*' "$dir/log" || echo file:///none)/healthz"; then
        : > "$dir/log"
        # It ends with the test's folder.
        ("$BINARY" runner --listen 127.0.0.1:0 --data-dir "$dir/data" 2> "$dir/log" & echo $! > "$dir/pid"
         while [ -e "$PWD/$dir/pid" ] && kill -0 $!; do sleep 0.1; done; kill $!) 2> /dev/null &
        until grep -q http:// "$dir/log" && [ -s "$dir/pid" ]; do sleep 0.02; done
    fi
    echo "The pod is up."; grep -o 'http://.*' "$dir/log""#;
const STOP: &str = r#"
    dir=pods/$CANDOR_SESSION_ID; echo "stop$CANDOR_ERASE" >> "$dir.calls"
    [ -e no-stop ] && exit 1
    if [ -e "$dir/pid" ]; then rm "$dir/pid"; flock "$dir/data/runner.lock" true; fi
    [ -z "$CANDOR_ERASE" ] || rm -rf "$dir""#;

fn with_pods() -> Setup {
    let table =
        format!("runner = 'pods'\n[runners.pods]\nstart = ['bash', '-c', {START:?}]\nstop = ['bash', '-c', {STOP:?}]");
    Setup::new().on_server().toml(table).env("BINARY", BINARY)
}

fn pods(rig: &Rig) -> Folder {
    Folder(rig.folder().join("pods"))
}

fn calls(rig: &Rig, session: &Session) -> String {
    pods(rig).read(&format!("{}.calls", session.id)).replace('\n', ", ")
}

#[test]
fn each_session_has_its_own_runner_and_token_and_none_of_the_servers_secrets() {
    let rig = with_pods().database(Database::Postgres).env("CANDOR_SECRET_KEY", "CANARY-".repeat(8)).start();
    let (session, _) = remote(&rig, json!({}), script![bash("echo kept > a")]);
    let turn = session.prompt("Go.").ok();
    let there = rig.node();
    let fork = there.attach(there.attach(&session.id).post("/fork", json!({})).ok()["id"].str());
    assert_eq!(rig.server.attach(&fork.id).get("/files/content?path=a").text(), "kept\n");
    fork.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    fork.get("/files/content?path=a").refused(404);
    assert_eq!(session.get("/files/content?path=a").text(), "kept\n");

    let [one, other] = [&session, &fork].map(|session| pods(&rig).read(&format!("{}.env", session.id)));
    let token = |env: &str| env.lines().find(|line| line.starts_with("CANDOR_RUNNER_TOKEN=")).unwrap().to_owned();
    assert_ne!(token(&one), token(&other));
    assert_lacks(one, "CANARY");
    assert_eq!([calls(&rig, &session), calls(&rig, &fork)], ["start _local, "; 2]);
}

#[test]
fn a_clone_that_fails_leaves_no_runner() {
    let rig = with_pods().start();
    let url = format!("file://{}", rig.repo.display());
    assert_eq!(rig.server.post("/sessions", json!({"git": {"url": url}})).expect(422)["code"], "git_url");
    wait_until("the runner is stopped and erased", || {
        rig.sh("cd ../pods; cat *.calls; find . -mindepth 1 -type d || echo changing") == "start _local\nstop1"
    });
}

#[test]
fn an_idle_runner_is_stopped_and_a_busy_one_is_not() {
    let rig = with_pods().toml("commands.idle_seconds = 1").start();
    let gate = Gate::new();
    // Neither the silent command nor the model sends the runner anything for longer than that.
    let (session, _) =
        remote(&rig, json!({}), script![bash("echo kept > a; sleep 3"), reply![pause(3000), "Done.", &gate]]);
    let mut stream = session.start("Go.");
    stream.until("ToolStarted");
    let before = calls(&rig, &session);
    stream.until("StreamDelta");
    assert_eq!(calls(&rig, &session), before);
    gate.open();
    assert_eq!(stream.turn().ok().results()[0]["is_error"], false);
    wait_until("it is stopped", || calls(&rig, &session).ends_with("stop, "));
    assert_eq!(session.get("/files/content?path=a").text(), "kept\n");
}

#[test]
fn a_preview_keeps_its_runner_up_and_starts_none() {
    let rig = with_pods().toml("commands.idle_seconds = 5\nsandbox.always = true").start();
    let watched = rig.server.create(json!({}));
    let (_, mut socket) = Link::to_daemon(&watched);
    let unwatched = rig.server.create(json!({}));
    let link = Link::to_daemon(&unwatched).0;
    wait_until("the later one is stopped", || calls(&rig, &unwatched).ends_with("stop, "));
    assert_echoes(&mut socket);
    assert_contains(link.get("/").refused(502), "nothing listens");
    assert!(calls(&rig, &unwatched).ends_with("stop, "));
    drop(socket);
    wait_until("it is stopped too", || calls(&rig, &watched).ends_with("stop, "));
}

#[test]
fn a_runner_that_has_died_is_started_again() {
    let rig = with_pods().start();
    let (session, folder) = remote(&rig, json!({}), script![bash(LONG)]);
    let turn_id = in_mid_command(&session);
    rig.sh(&format!("kill -9 {}", pods(&rig).read(&format!("{}/pid", session.id))));
    session.stored_turn(&turn_id).failed("runner_unavailable").with_effects("unknown", "unsafe");
    rig.model.script(script![bash("echo y >> count")]);
    session.resume().ok();
    assert_eq!(folder.read("count"), "x\ny\n");
}

#[test]
fn an_erasure_is_tried_until_it_succeeds_also_after_a_crash() {
    let rig = with_pods().start();
    let (session, folder) = remote(&rig, json!({}), script![]);
    fs::write(rig.folder().join("no-stop"), "").unwrap();
    assert!(session.delete("").status < 300);
    wait_until("it is tried", || calls(&rig, &session).contains("stop1"));
    rig.server.crash();
    assert!(folder.0.exists());
    fs::remove_file(rig.folder().join("no-stop")).unwrap();
    wait_until("it is erased", || !folder.0.exists());
}

#[test]
fn a_start_that_fails_leaves_no_session_and_is_cleared_away() {
    let rig = with_pods().start();
    fs::write(rig.folder().join("no-start"), "").unwrap();
    assert_contains(rig.server.post("/sessions", json!({})).refused(503), "could not be started");
    assert_eq!(rig.server.get("/sessions").ok()["sessions"], json!([]));
    wait_until("the log says why", || rig.server.log().contains("out of machines for [token]"));
    wait_until("nothing is left", || {
        fs::read_dir(&pods(&rig).0).unwrap().flatten().all(|entry| entry.path().is_file())
    });
}

#[test]
fn a_start_ends_with_its_timeout_and_with_its_node() {
    for is_killed in [false, true] {
        let rig = with_pods()
            .toml(format!("runners.pods.script_timeout_ms = {}", if is_killed { 600_000 } else { 2000 }))
            .start();
        fs::write(rig.folder().join("slow-start"), "").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| rig.server.try_send("POST", "/sessions", "{}").is_ok());
            let sleeper = pods(&rig).written("sleeper");
            if is_killed {
                rig.server.kill();
            }
            wait_until("what it started is gone", || !is_alive(&sleeper));
        });
    }
}

#[test]
fn a_start_that_fails_does_not_cut_short_the_wait_for_a_runner_that_froze() {
    let rig = with_pods().start();
    let (session, folder) = remote(&rig, json!({}), script![bash(LONG)]);
    let (turn_id, pid) = (in_mid_command(&session), pods(&rig).read(&format!("{}/pid", session.id)));
    fs::write(rig.folder().join("no-start"), "").unwrap();
    rig.sh(&format!("kill -STOP {pid}"));
    wait_until("a start has failed", || rig.server.log().contains("out of machines"));
    rig.sh(&format!("kill -CONT {pid}"));
    folder.go();
    assert_ran_whole(&session.stored_turn(&turn_id).ok(), &folder);
}
