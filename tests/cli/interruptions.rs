//! Ctrl-C, lost connections and lost servers.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use super::*;

const SLEEP: &str = "echo $$ > pid; echo begun''-now; sleep 600";
const BEGUN: &str = "begun-now";

/// Runs [`SLEEP`] in `repo`, and returns once it is under way.
fn in_a_command(rig: &Rig, flags: &[&str]) -> Running {
    rig.model.script(script![bash(SLEEP)]);
    let running = Running::start(candor(rig, &["run", YOLO, "--repo-path", ".", "Go."]).args(flags));
    running.until(BEGUN);
    running
}

/// A proxy to the rig's server. It hangs up in place of the first `cuts` pieces of replies that hold `marker`.
fn faulty_proxy(rig: &Rig, marker: &'static str, cuts: usize) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), rig.server.port);
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let relay = move |mut client: TcpStream| -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        let (mut from, mut to, seen) = (client.try_clone()?, server.try_clone()?, seen.clone());
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = server.read(&mut buffer) {
                if String::from_utf8_lossy(&buffer[..length]).contains(marker) && seen.fetch_add(1, SeqCst) < cuts {
                    break;
                }
                client.write_all(&buffer[..length])?;
            }
            client.shutdown(Shutdown::Both)
        });
        Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().try_for_each(relay));
    url
}

#[test]
fn ctrl_c_cancels_the_turn_and_stops_its_command() {
    let rig = without_server(script![bash(SLEEP)]);
    let terminal = Running::on_terminal(&rig, &format!("NO_COLOR=1 exec $CANDOR run {YOLO} Go."));
    terminal.until(BEGUN).type_in("\x03");
    let screen = terminal.end().exits(1).stdout;
    assert_contains(&screen, "Failed (cancelled)");
    assert_contains(&screen, "unknown        bash_run");
    assert!(!is_alive(rig.written("pid")));
}

#[test]
fn sigterm_cancels_too() {
    let rig = Rig::start();
    let running = in_a_command(&rig, &[]);
    running.signal(Signal::TERM);
    running.end().exits(1).says("Failed (cancelled)");
}

#[test]
fn a_second_ctrl_c_leaves_though_the_server_does_not_answer() {
    let rig = Rig::start();
    let running = in_a_command(&rig, &[]);
    rig.server.signal(Signal::STOP);
    running.signal(Signal::INT).until("Cancelling").signal(Signal::INT);
    running.end().exits(1).says("ending is unknown").says("candor sessions show --url");
}

#[test]
fn it_reconnects_across_a_restart_and_misses_and_repeats_nothing() {
    let rig = Rig::start();
    let running = in_a_command(&rig, &["--json"]);
    rig.written("pid");
    rig.server.kill();
    running.until("Trying again");
    rig.server.start();
    let events = json_lines(&running.end().exits(1).says("Failed (interrupted)").stdout);
    assert_eq!(events, rig.server.attach(events[0]["session_id"].str()).journal());
    assert_eq!(rig.model.count(), 1);
}

#[test]
fn a_server_that_stays_away_leaves_the_ending_unknown() {
    let rig = Rig::start();
    let gate = Gate::new();
    rig.model.script(script![reply![&gate, "Late."]]);
    let running = Running::start(&mut candor(&rig, &["run", "--reconnect-for", "300ms", "Go."]));
    running.until("Session");
    rig.server.kill();
    running.end().exits(1).says("ending is unknown").says("unsafe");
    gate.open();
}

#[test]
fn a_prompt_whose_reply_is_lost_is_sent_again_and_runs_once() {
    let rig = Rig::start();
    let session = rig.session(script![bash("echo ran >> marks"), "Once."]);
    let url = faulty_proxy(&rig, "202 Accepted", 2);
    assert_eq!(run(&rig, &["--url", &url, "--session", &session.id, "Go."]).says("Trying again").ok(), "Once.");
    assert_eq!((rig.read("marks").as_str(), session.get("/turns").ok()["turns"].list().len()), ("ran\n", 1));
}

#[test]
fn a_prompt_that_may_have_arrived_is_never_called_safe_to_repeat() {
    let rig = Rig::start();
    let url = faulty_proxy(&rig, "202 Accepted", usize::MAX);
    run(&rig, &["--url", &url, "--reconnect-for", "300ms", "Go."]).exits(1).says("ending is unknown");
}

#[test]
fn a_stream_that_is_cut_goes_on_where_it_was() {
    let rig = Rig::start();
    rig.model.script(script![reply!["Before.", bash("true")], "After."]);
    let url = faulty_proxy(&rig, "ToolResultDelta", 1);
    assert_eq!(run(&rig, &["--url", &url, YOLO, "Go."]).says("Trying again").ok(), "Before.\nAfter.");
}

#[test]
fn deleting_the_session_ends_the_run() {
    let rig = Rig::start();
    let running = in_a_command(&rig, &[]);
    let id = json_lines(&Ran::of(&mut candor(&rig, &["sessions", "list", "--json"])).ok())[0]["id"].clone();
    Ran::of(&mut candor(&rig, &["sessions", "delete", id.str()])).exits(0);
    running.end().exits(1).says("Failed (cancelled)");
}

#[test]
fn ctrl_c_between_attempts_at_a_prompt_stops_them() {
    let rig = Rig::start();
    let url = faulty_proxy(&rig, "202 Accepted", usize::MAX);
    let running = Running::start(&mut candor(&rig, &["run", "--url", &url, "--reconnect-for", "1h", "Go."]));
    running.until("Trying again").signal(Signal::INT);
    running.end().exits(1).says("ending is unknown");
}

#[test]
fn ctrl_c_before_the_prompt_is_sent_is_75() {
    let rig = Rig::start();
    let typing = Running::on_terminal(&rig, "exec $CANDOR run -");
    typing.until("Type the prompt").type_in("Half a\x03");
    assert_contains(typing.end().exits(75).stdout, "Nothing ran");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let running = Running::start(&mut candor(&rig, &["run", "--url", &url, "Go."]));
    let _asking_for_a_session = silent.accept().unwrap();
    running.signal(Signal::INT);
    running.end().exits(75).says("Nothing ran");
}
