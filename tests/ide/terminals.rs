//! Tasks on a terminal: typing, resizing, replay, and what the model hears of them.

use std::{thread, time::Duration};

use crate::harness::*;

/// A quiet task on a terminal.
pub(super) struct Terminal {
    pub session: Session,
    /// Below the session's path.
    pub route: String,
}

impl Terminal {
    #[track_caller]
    pub fn start(session: &Session, command: &str) -> Self {
        let task = session.post("/tasks", json!({"command": command, "tty": true, "quiet": true})).ok();
        task.assert_fits(json!({"status": "running", "tty": true}));
        Self { session: session.clone(), route: format!("/tasks/{}", task["task_id"].str()) }
    }

    /// The same terminal, through another node or with other headers.
    pub fn through(&self, client: &Client) -> Self {
        Self { session: client.attach(&self.session.id), route: self.route.clone() }
    }

    #[track_caller]
    pub fn try_attach(&self, query: &str) -> Result<Socket, u16> {
        Socket::open(&self.session, &format!("{}/attach{query}", self.route))
    }

    #[track_caller]
    pub fn attach(&self) -> Socket {
        self.try_attach("").unwrap()
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Response {
        self.session.post(&format!("{}{route}", self.route), body)
    }

    #[track_caller]
    pub fn input(&self, text: &str) -> Response {
        self.post("/input", json!({"text": text}))
    }

    #[track_caller]
    pub fn ended(&self) -> Value {
        self.session.get(&format!("{}?wait_seconds=50", self.route)).ok()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(text, || self.session.get(&self.route).ok()["stdout"].str().contains(text));
    }
}

/// No typed line holds what it is waited for by, since the echo of that would pass for the answer.
fn drive_a_shell(setup: Setup) {
    let rig = setup.start();
    let terminal = Terminal::start(&rig.session(script![]), "PS1='ready> ' bash --norc");
    let mut socket = terminal.attach();
    socket.until("ready> ");
    socket.type_keys("echo $TERM $(stty size </dev/tty) ${NO_COLOR-colour} $(tty | cut -c-8) >&2\r");
    socket.until("xterm-256color 24 80 colour /dev/pts");
    // Before a prompt, readline reads the size and sets it again, which would undo a resize in between.
    while socket.text().matches("ready> ").count() < 2 {
        socket.frame();
    }

    socket.send_text(json!({"type": "resize", "cols": 132, "rows": 43}));
    socket.type_keys("stty size\r");
    socket.until("43 132");

    socket.type_keys("sh -c 'echo job-$((1+1)); exec sleep 600'\r");
    socket.until("job-2");
    socket.type_keys("\x1a");
    socket.until("Stopped");
    // A shell does not exit while it knows of a stopped job.
    socket.type_keys("kill -KILL %1; while kill -0 %1 2>/dev/null; do sleep 0.01; done; ");
    socket.type_keys("sh -c 'echo job-$((1+2)); exec sleep 600'\r");
    socket.until("job-3");
    socket.type_keys("\x03");
    socket.until("ready> ");
    socket.type_keys("exit $?\r");
    socket.ended().assert_fits(json!({"status": "exited", "exit_code": 130, "stderr": "", "tty": true}));
    assert_lacks(socket.text(), "no job control");
}

#[test]
fn a_shell_has_a_size_job_control_and_ctrl_c() {
    drive_a_shell(Setup::new());
}

#[test]
fn so_it_has_in_the_sandbox() {
    drive_a_shell(Setup::new().toml("sandbox = { always = true, seccomp = 'strict' }"));
}

#[test]
fn plain_requests_type_and_resize() {
    let rig = Rig::start();
    let command = "trap 'stty size; exit' WINCH; read word; echo got-$word; while :; do sleep 0.05; done";
    let terminal = Terminal::start(&rig.session(script![]), command);
    terminal.input("éé\x7f\n").ok();
    terminal.wait_for("got-é\r\n");
    terminal.session.get("/tasks").ok().assert_fits(json!({"tasks": [{"status": "running", "tty": true}]}));
    terminal.post("/resize", json!({"cols": 100, "rows": 30})).ok();
    assert_contains(terminal.ended()["stdout"].str(), "30 100");
}

#[test]
fn mistakes_are_refused_by_name() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    assert_contains(session.post("/tasks", json!({"command": "cat", "cols": 80})).refused(422), "tty");
    assert_contains(session.post("/tasks", json!({"command": "cat", "tty": true, "rows": 0})).refused(422), "rows");
    assert_eq!(session.journal().len(), 0);

    let plain = session.post("/tasks", json!({"command": "sleep 600"})).ok();
    let plain = Terminal { session: session.clone(), route: format!("/tasks/{}", plain["task_id"].str()) };
    assert_eq!(plain.input("x").expect(409)["code"], "no_tty");
    assert_eq!(plain.try_attach("").err(), Some(409));
    session.post("/tasks/task_999/input", json!({"text": "x"})).expect(404);

    let terminal = Terminal::start(&session, "read word");
    assert_contains(terminal.post("/resize", json!({"cols": 2001, "rows": 1})).refused(422), "cols");
    assert_contains(terminal.input(&"x".repeat((256 << 10) + 1)).refused(413), "text");
    assert_contains(session.get(&format!("{}/attach?offset=1", terminal.route)).refused(422), "offset");
    session.get(&format!("{}/attach", terminal.route)).expect(426);

    let mut socket = terminal.attach();
    for frame in ["ls", r#"{"type": "paste"}"#, r#"{"type": "resize", "cols": 0, "rows": 1}"#] {
        socket.send_text(frame);
        socket.event().assert_fits(json!({"type": "error", "code": "invalid_value"}));
    }
    socket.type_keys("\n");
    socket.ended();
    assert_eq!(terminal.input("x").expect(409)["code"], "task_ended");
    assert_eq!(terminal.post("/resize", json!({"cols": 1, "rows": 1})).expect(409)["code"], "task_ended");
}

#[test]
fn clients_share_a_terminal_and_replay_its_exact_bytes() {
    let rig = Rig::start();
    let terminal = Terminal::start(&rig.session(script![]), "stty raw -echo; printf go; head -c 256");
    let (mut typist, mut watcher) = (terminal.attach(), terminal.attach());
    typist.until("go");
    let keys = Vec::from_iter(0..=u8::MAX);
    keys.iter().for_each(|key| typist.type_keys([*key]));
    let (all, mut late) = ([b"go", &keys[..]].concat(), terminal.try_attach("?offset=2").unwrap());
    for (socket, from) in [(&mut typist, 0), (&mut watcher, 0), (&mut late, 2)] {
        socket.ended();
        assert_eq!((&socket.offsets, &socket.bytes[..]), (&vec![from as u64], &all[from..]));
    }
    let mut after_the_end = terminal.try_attach("?offset=200").unwrap();
    after_the_end.ended();
    assert_eq!(after_the_end.bytes, all[200..]);
}

#[test]
fn the_first_frame_says_where_the_replay_ends() {
    let rig = Rig::start();
    let terminal = Terminal::start(&rig.session(script![]), "printf plums; cat");
    terminal.wait_for("plums");
    let first = terminal.try_attach("?offset=2").unwrap().frame();
    assert_eq!(first, Frame::Json(json!({"type": "output", "offset": 2, "printed": 5})));
}

#[test]
fn a_flood_passes_a_stalled_client_and_the_logs_cap_but_not_the_journal() {
    const PRINTED: u64 = 30_000_000;
    let rig = Setup::new().toml("commands.max_log_bytes = 262144").start();
    let command =
        format!("stty -opost -echo; read; head -c {PRINTED} /dev/zero; printf over; read word; printf -- -$word");
    let terminal = Terminal::start(&rig.session(script![]), &command);
    let mut stalled = terminal.attach();
    terminal.input("\n").ok();
    terminal.wait_for("over");

    let mut fresh = terminal.attach();
    fresh.until("over");
    assert!(fresh.offsets.len() == 1 && fresh.offsets[0] > PRINTED - 262_144, "{:?}", fresh.offsets);
    // Its output is backed up, and its input still gets through.
    stalled.type_keys("end\n");
    fresh.ended();
    stalled.ended();
    assert!(stalled.offsets.len() > 1 && stalled.text().ends_with("over-end"), "{:?}", stalled.offsets);
    assert_eq!(stalled.offset, fresh.offset);
    assert!(terminal.session.journal().iter().all(|event| event["type"] != "ToolOutputDelta"));
}

#[test]
fn the_last_output_comes_whole_though_a_daemon_holds_the_terminal() {
    let rig = Rig::start();
    let script = "trap '' HUP; sleep 600 & until grep -q ^sleep /proc/$!/cmdline; do sleep 0.01; done; seq 100000";
    let terminal = Terminal::start(&rig.session(script![]), script);
    let mut socket = terminal.attach();
    socket.ended().assert_fits(json!({"exit_code": 0, "processes": [{"command": "sleep 600"}]}));
    assert_eq!(socket.text(), String::from_iter((1..=100_000).map(|line| format!("{line}\r\n"))));
}

#[test]
fn input_is_bounded_until_the_program_reads_it() {
    let rig = Rig::start();
    let command = "stty raw -echo; printf go; until [ -e read ]; do sleep 0.05; done; head -c 900000 | tr -s a-z";
    let terminal = Terminal::start(&rig.session(script![]), command);
    terminal.wait_for("go");
    terminal.input(&"a".repeat(200_000)).ok();
    assert_eq!(terminal.input(&"x".repeat(100_000)).expect(429)["code"], "input_full");
    terminal.post("/resize", json!({"cols": 10, "rows": 10})).ok();

    rig.write("read", "");
    let mut socket = terminal.attach();
    (b'b'..=b'h').for_each(|letter| socket.type_keys([letter].repeat(100_000)));
    assert_eq!(socket.ended()["stdout"], "goabcdefgh");
}

#[test]
fn a_frame_that_is_too_large_closes_only_its_socket() {
    let rig = Rig::start();
    let terminal = Terminal::start(&rig.session(script![]), "read word; echo got-$word");
    // The second is refused long before all of it is sent.
    for bytes in [(256 << 10) + 1, 8 << 20] {
        let mut socket = terminal.attach();
        socket.frame();
        socket.type_keys(vec![b'x'; bytes]);
        assert_eq!(socket.cut_off(), ("broken_frame".into(), 1008));
    }
    terminal.input("plum\n").ok();
    assert_contains(terminal.ended()["stdout"].str(), "got-plum");
}

#[test]
fn the_model_hears_nothing_of_a_quiet_task() {
    let rig = Rig::start();
    let session = rig.session(script![]);
    let running = Terminal::start(&session, "echo HUSH; cat");
    let id = running.route.trim_start_matches("/tasks/");
    let checkpoint = session.post("/checkpoints", json!({})).ok();
    session.post("/tasks?wait_seconds=50", json!({"command": "echo HUSH", "quiet": true})).ok();
    session.post("/tasks?wait_seconds=50", json!({"command": "echo LOUD", "tty": true})).ok();

    rig.model.script(script![
        call("task_stop", json!({"task_id": id})),
        call("task_output", json!({"task_id": id})),
        "No."
    ]);
    for result in session.prompt("Look.").ok().results() {
        assert_contains(result["display_result"].str(), "no such task. The tasks that are running: []");
    }
    assert_contains(rig.model.last().text(), "LOUD");
    assert_lacks(rig.model.last().text(), "HUSH");

    // A stop leaves a call unknown, and a restore repeats every such warning.
    assert_eq!(session.delete(&running.route).ok()["status"], "stopped");
    session.post(&format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str()), json!({})).ok();
    rig.model.script(script!["Done."]);
    session.prompt("Again.").ok();
    assert_lacks(rig.model.last().text(), "HUSH");
}

#[test]
fn a_terminal_outlasts_idleness_but_not_its_timeout() {
    let rig = Setup::new().toml("commands = { idle_seconds = 1, terminal_timeout_seconds = 1 }").start();
    let session = rig.session(script![]);
    let long = session.post("/tasks", json!({"command": "read word", "tty": true, "timeout": 600})).ok();
    let long = Terminal { session: session.clone(), route: format!("/tasks/{}", long["task_id"].str()) };
    assert_eq!(Terminal::start(&session, "cat").attach().ended()["status"], "timed_out");
    // Longer than idleness and a round of upkeep take. Only a longer wait could make this fail.
    thread::sleep(Duration::from_secs(3));
    long.input("\n").ok();
    long.ended().assert_fits(json!({"status": "exited", "exit_code": 0}));
}

#[test]
fn a_log_that_cannot_be_written_is_not_passed_off_as_silence() {
    let rig = Rig::start();
    let terminal = Terminal::start(&rig.session(script![]), "cat");
    let mut socket = terminal.attach();
    socket.frame();
    std::fs::remove_dir_all(rig.workspace_data().join("sessions").join(&terminal.session.id).join("tasks")).unwrap();
    socket.type_keys("x");
    assert_eq!(socket.cut_off(), ("log_failed".into(), 1008));
}
