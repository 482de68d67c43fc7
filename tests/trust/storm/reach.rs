//! The storm in a sandbox with one listed host. What that host really saw is held against each call's `reach`.

use std::{
    collections::{BTreeMap, HashSet},
    sync::mpsc,
    thread,
};

use candor_protocol::OnRestart;
use fastrand::Rng;

use super::{
    audit::assert_none_is_lost,
    marks::{mark_of, new_mark},
    setting,
    weather::Weather,
};
use crate::harness::*;

/// The prompt of the session whose commands never ask for the listed host.
const STAY: &str = "Stay inside.";
const PROMPTS: [&str; 3] = ["Go out.", "Go out too.", STAY];
/// In a command that exits without waiting for the proxy.
const HASTY: &str = "# hasty";
/// The proxy's port, as bash opens it.
const PROXY: &str = "/dev/tcp/127.0.0.1/${http_proxy##*:}";
/// The rest of a request after its target, for `echo -e`.
const END: &str = r"HTTP/1.0\r\n\r\n";

#[test]
fn no_kill_hides_a_connection_that_left() {
    storm(false);
}

#[test]
fn no_kill_or_cut_hides_a_connection_that_left_a_runner() {
    storm(true);
}

fn storm(has_runner: bool) {
    let (kills, mut rng) = (setting("STORM_KILLS", 8), Rng::with_seed(setting("STORM_SEED", 1)));
    let (listed, other) = (Site::start(), Site::start());
    let setup = Setup::new().toml(format!("sandbox = {{ always = true, allowed_hosts = ['{}'] }}", listed.host));
    let (rig, mut weather) = Weather::start(setup, has_runner, rng.fork());
    let (hosts, choices) = ([listed.host.clone(), other.host.clone()], std::sync::Mutex::new(rng.fork()));
    rig.model.stop_recording();
    rig.model.fallback(Reply::with(move |request| reply(request, &hosts, &mut choices.lock().unwrap())));

    let mut tally = BTreeMap::new();
    for _ in 0..kills {
        let sessions = PROMPTS.map(|prompt| {
            let on_restart = rng.choice([OnRestart::Fail, OnRestart::Continue]);
            (rig.server.create(json!({"approval_policy": "yolo", "on_restart": on_restart})), prompt)
        });
        let (announce, events) = mpsc::channel();
        let mut shown = PROMPTS.map(|_| Vec::new());
        thread::scope(|scope| {
            for ((session, prompt), shown) in sessions.iter().zip(&mut shown) {
                let (stream, announce) = (session.start(prompt), announce.clone());
                let stream = stream.inspect(move |event| _ = announce.send(event["type"].str().to_owned()));
                scope.spawn(|| shown.extend(stream));
            }
            // The kill of a runner may end every turn, and then no event is waited for.
            drop(announce);
            weather.strike(&rig, &events);
        });
        weather.clear(&rig);
        cancel_those_that_continue(sessions.iter().map(|(session, _)| session).collect());
        for ((session, prompt), shown) in sessions.iter().zip(&shown) {
            let journal = eventually("the turn has ended", || Some(session.journal()).filter(|it| has_ended(it)));
            assert_none_is_lost(shown, &journal);
            audit(&journal, &listed.asked(), *prompt == STAY, &mut tally);
            // On a runner, its sandbox would stay.
            session.delete("").ok();
        }
    }
    println!("Calls by state and reach: {tally:#?}");
    weather.report();
    assert_eq!(other.asked(), [""; 0]);
    let mut marks = HashSet::new();
    for path in listed.asked().into_iter().filter(|path| path.starts_with("/mark")) {
        assert!(marks.insert(path.clone()), "{path} was sent twice");
    }
    let has = |reach: &str| tally.keys().any(|kind| kind.ends_with(reach));
    assert!(has("outside") && has("workspace") && !listed.asked().is_empty(), "the storm proves nothing: {tally:?}");
}

/// Each first gets as far as a new call, so the call that the kill hit has been settled by then.
fn cancel_those_that_continue(mut sessions: Vec<&Session>) {
    wait_until("each turn has ended or goes on", || {
        sessions.retain(|session| {
            let journal = session.journal();
            let mut since = journal.iter().skip_while(|event| event["type"] != "TurnContinued");
            let goes_on = since.any(|event| event["type"] == "ToolStarted");
            if goes_on {
                session.cancel();
            }
            !goes_on && !has_ended(&journal)
        });
        sessions.is_empty()
    });
}

fn has_ended(journal: &[Value]) -> bool {
    journal.iter().any(is_ending)
}

/// The model never ends its turn.
fn reply(request: &Request, [listed, other]: &[String; 2], rng: &mut Rng) -> Reply {
    let mark = new_mark();
    let fetch = |host: &str, path: &str| format!("curl -s http://{host}/{path}");
    let parts = match rng.u8(..if request.opening().contains(STAY) { 3 } else { 8 }) {
        0 => vec![bash(format!("echo {mark}"))],
        1 => vec![bash(format!("echo {mark}; sleep 0.05"))],
        2 => vec![bash(format!("{}; echo {mark}", fetch(other, &mark)))],
        3 => vec![bash(fetch(listed, &mark))],
        4 => vec![bash(format!("{} --proxytunnel; sleep 0.05", fetch(listed, &mark)))],
        5 => vec![call("bash_run", json!({"command": fetch(listed, &mark), "run_in_background": true}))],
        6 => vec![bash(format!("echo -ne 'GET http://{listed}/{mark} {END}' > {PROXY}; echo $$ {HASTY}"))],
        // An earlier call's daemon connects for this one. It takes the mark only once it has been let through, so a
        // mark that arrives proves that the command still ran then, even if a cancel stopped it a moment later.
        _ => {
            let [wake, marks] = ["/tmp/wake", "/tmp/marks"].map(|pipe| mark.replace("mark-", pipe));
            let connect = format!("exec 3<> {PROXY}; echo -ne 'CONNECT {listed} {END}' >&3; read -u 3");
            let send = format!("echo -ne \"GET /$(<{marks}) {END}\" >&3; cat <&3");
            let daemon = format!("mkfifo {wake} {marks}; (read < {wake}; {connect}; {send}; echo > {wake})");
            let command = format!("echo > {wake}; echo {mark} > {marks}; read < {wake}");
            vec![bash(format!("{daemon} &> /dev/null &")), bash(command)]
        }
    };
    parts.into()
}

fn audit(journal: &[Value], seen: &[String], stays: bool, tally: &mut BTreeMap<String, u64>) {
    let ending = journal.iter().find(|event| is_ending(event)).unwrap();
    for effect in ending["effects"]["calls"].list().iter().filter(|effect| effect["reach"].is_string()) {
        let made = json!({"type": "ToolCallDelta", "call_id": effect["call_id"]});
        let call = journal.iter().find(|event| event.fits(&made)).unwrap();
        let (command, reach) = (call["arguments"]["command"].str(), effect["reach"].str());
        if mark_of(call).is_some_and(|mark| seen.contains(&format!("/{mark}"))) {
            // A task that still ran at the turn's ending may have connected since.
            let may_be_unknown = command.contains(HASTY) || effect["state"] == "started";
            assert!(reach == "outside" || (reach == "unknown" && may_be_unknown), "{command} left: {effect}");
        }
        if stays {
            let was_cut_off = effect["state"] == "unknown";
            assert!(reach == "workspace" || (reach == "unknown" && was_cut_off), "{command} stayed: {effect}");
        }
        *tally.entry(format!("{}, {reach}", effect["state"].str())).or_default() += 1;
    }
}
