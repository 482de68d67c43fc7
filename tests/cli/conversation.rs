//! A bare `candor`, on a real pseudo-terminal.

use std::cell::Cell;

use super::*;

/// The line editor turns on marked pasting each time that it begins to read.
const READING: &str = "\x1b[?2004h";
const CTRL_C: &str = "\x03";
const UP: &str = "\x1b[A";

struct Person {
    terminal: Running,
    lines: Cell<usize>,
}

impl Person {
    fn runs(rig: &Rig, flags: &str) -> Self {
        let line = format!(
            "stty cols 200 rows 50; NO_COLOR=1 XDG_STATE_HOME={}/state exec $CANDOR {flags}",
            rig.folder().display()
        );
        Self { terminal: Running::on_terminal(rig, &line), lines: Cell::new(0) }
    }

    /// Waits for the next prompt.
    #[track_caller]
    fn presses(&self, keys: &str) -> &Self {
        self.lines.set(self.lines.get() + 1);
        self.terminal.until_nth(self.lines.get(), READING).type_in(keys);
        self
    }

    #[track_caller]
    fn says(&self, line: &str) -> &Self {
        self.presses(&format!("{line}\r"))
    }

    #[track_caller]
    fn sees(&self, text: &str) -> &Self {
        self.terminal.until(text);
        self
    }

    #[track_caller]
    fn leaves(self) -> String {
        self.presses("\x04");
        self.terminal.end().exits(0).stdout
    }
}

#[test]
fn turns_follow_one_another_with_editing_approvals_and_a_cancel() {
    let rig =
        without_server(script![write("a.txt", "new\n"), "Written.", bash("echo $$ > pid; sleep 600"), "Carried on."]);
    let person = Person::runs(&rig, "");
    person.presses(&format!("never mind{CTRL_C}")).says("").says("rite it\x01W\x05.").sees("Allow file_write?");
    person.terminal.type_in("y\n");
    person.sees("Written.").says("Then \\").says("wait.").sees("Allow bash_run?");
    person.terminal.type_in("y\n");
    let pid = rig.written("pid");
    person.terminal.type_in(CTRL_C);
    person.sees("Failed (cancelled)").sees("Resume  /resume");
    assert!(!is_alive(pid));
    // The first Ctrl-C of a later turn must not count as the second of this one.
    let gate = Gate::new();
    person.says("/resume").sees("Carried on.");
    rig.model.script(script![reply!["Slowly", &gate]]);
    person.says("More.").sees("Slowly").terminal.type_in(CTRL_C);
    assert_contains(person.leaves(), "To go on later: candor");
    gate.open();
    let told = rig.model.last().text();
    assert_contains(&told, "Write it.");
    assert_contains(&told, "Then \nwait.");
    assert_lacks(told, "never mind");
}

#[test]
fn diff_undo_and_redo_pass_over_turns_that_changed_nothing() {
    let rig = without_server(script![
        write("a.txt", "one\n"),
        "A.",
        bash("echo two > b.txt; echo x > .env"),
        "B.",
        bash("ls"),
        "C."
    ]);
    rig.write(".gitignore", ".env\n");
    let person = Person::runs(&rig, YOLO);
    person.says("First.").says("Second.").says("Third.");
    person.says("/diff last").sees("+two").sees("1 file changed.").sees("in no snapshot: .env");
    person.says("/diff").sees("+one").sees("2 files changed.");
    person
        .says("/undo")
        .sees("b.txt. /redo")
        .sees("not put back: .env")
        .sees("beyond the folder's files stands: bash_run");
    person.says("/undo").sees("a.txt. /redo");
    assert_eq!(rig.sh("ls"), "");
    person.says("/undo").sees("no turn has changes").says("/redo").sees("Took back");
    assert_eq!(rig.sh("ls"), "a.txt");
    rig.write("a.txt", "by hand");
    person.says("/undo").sees("later work would be lost in: a.txt");
    person.leaves();
    assert_eq!(rig.read("a.txt"), "by hand");
}

#[test]
fn commands_set_the_model_and_the_policy_and_attach_images() {
    let rig = without_server(script![bash("touch a")]);
    rig.write("a b.png", png(8, 8, 1));
    let person = Person::runs(&rig, "");
    person.says("/model").sees("● chat/m").says("/model nonesuch/m").sees("candor: model");
    person.says("/MODEL claude/other").sees("now claude/other").says("/policy Yolo").sees("policy is yolo");
    person.says("/image nonesuch.png").sees("cannot read").says("/image 'a b.png'").sees("1 image");
    person.says("/undoo").sees("no command").says("/help").sees("/redo").says("/etc/hosts is wrong.").says("/exit");
    person.terminal.end().exits(0);
    let request = rig.model.request(0);
    assert_contains(request.news(), "/etc/hosts is wrong.");
    assert_eq!((request.json["model"].str(), request.images().len(), rig.exists("a")), ("other", 1, true));
}

#[test]
fn continue_takes_up_this_folders_last_session_and_the_history_lasts() {
    let rig = without_server(script![]);
    Person::runs(&rig, "--continue").terminal.end().exits(2);
    run(&rig, &["An older one."]).exits(0);
    let person = Person::runs(&rig, "");
    person.says("The one to take up.").says(" Off the record.");
    person.leaves();
    run(&rig, &["--repo-path", &rig.sh("mkdir other && realpath other"), "Another folder's."]).exits(0);
    Person::runs(&rig, "").leaves();

    let person = Person::runs(&rig, "--continue");
    person.sees("Off the record.").says(UP);
    person.leaves();
    assert_eq!(rig.model.last().text().matches("The one to take up.").count(), 2);
    run(&rig, &["--continue", "From a script."]).exits(0);
    assert_eq!(rig.model.last().replies(), 3);
    // The conversation in which nothing was said has left no session.
    assert_eq!(json_lines(&Ran::of(&mut candor(&rig, &["sessions", "list", "--json"])).ok()).len(), 3);
}

#[test]
fn the_history_and_a_prompts_images_have_limits() {
    let rig = without_server(script![]);
    let history = rig.folder().join("state/candor/history");
    std::fs::create_dir_all(history.parent().unwrap()).unwrap();
    std::fs::write(&history, String::from_iter((1..=1000).map(|n| format!("Old {n}\n")))).unwrap();
    let (person, at) = (Person::runs(&rig, ""), "x".repeat(16 << 10));
    person.says(&format!("\x1b[200~{at}x\x1b[201~")).says(&format!("\x1b[200~{at}\x1b[201~"));
    person.leaves();
    let kept = std::fs::read_to_string(history).unwrap();
    let kept = Vec::from_iter(kept.lines().filter(|line| !line.starts_with('#')));
    assert_eq!((kept.len(), kept[0], kept[999]), (1000, "Old 2", at.as_str()));

    rig.write("a.png", png(8, 8, 1));
    let person = Person::runs(&rig, "");
    (0..8 + 1).for_each(|_| _ = person.says("/image a.png"));
    person.sees("a prompt can have 8 images").says("Look.");
    person.leaves();
    assert_eq!(rig.model.last().images().len(), 8);
}

#[test]
fn sigterm_at_the_prompt_leaves_the_terminal_as_it_was() {
    let rig = without_server(script![]);
    let line = "stty -g; XDG_STATE_HOME=$PWD bash -c 'echo $$ > pid; exec $CANDOR'; echo status $?; stty -g";
    let terminal = Running::on_terminal(&rig, line);
    terminal.until(READING);
    rig.sh(&format!("kill {}", rig.written("pid")));
    let screen = terminal.end().exits(0).stdout;
    assert_contains(&screen, "status 0");
    assert_eq!(screen.lines().next(), screen.lines().last());
}

#[test]
fn with_no_terminal_a_bare_candor_still_prints_its_help() {
    let rig = without_server(script![]);
    Ran::of(&mut candor(&rig, &[])).exits(2).says("Usage: candor <COMMAND>");
    Ran::of(&mut candor(&rig, &["--continue"])).exits(2).says("candor run");
    assert_contains(Ran::of(&mut candor(&rig, &["--help"])).ok(), "Commands:");
    assert_contains(Ran::of(&mut candor(&rig, &["-V"])).ok(), "candor 0.");
}

#[test]
fn the_model_asks_while_it_plans_and_works_once_that_is_lifted() {
    let rig = without_server(script![crate::questions::ask(), bash("touch early"), "A plan.", bash("touch late")]);
    let person = Person::runs(&rig, YOLO);
    person.says("/read-only on").says("Plan.").sees("2. fig").sees("Your answer").terminal.type_in("2\n");
    person.says("/read-only off").says("Do it.");
    person.leaves();
    assert_contains(rig.model.request(1).news(), "answered: fig");
    assert_eq!(rig.sh("ls"), "late");
}

#[test]
fn leaving_keeps_a_new_session_that_another_client_has_used() {
    let rig = Rig::start();
    let person = Person::runs(&rig, "");
    person.sees("/help lists");
    let session = rig.server.attach(rig.server.get("/sessions").ok()["sessions"][0]["id"].str());
    session.prompt("From the console.").ok();
    person.says("/policy").sees("policy is auto");
    assert_contains(person.leaves(), "To go on later");
    session.get("").ok();
}

#[test]
fn a_turn_that_was_left_on_a_server_can_be_followed_and_answered() {
    let rig = Rig::start();
    let options = json!({"approval_policy": "auto", "repo_path": rig.repo});
    let session = rig.session_with(options, script![write("a", ""), bash("touch b"), "Finished."]);
    let _stream = session.start("Go.");
    let pending = |tool: &str| {
        let approval = || session.get("/approvals").ok()["approvals"][0].clone();
        eventually("it asks", || Some(approval()).filter(|approval| approval["tool_call"]["tool_name"] == tool))
    };
    session.approve(&pending("file_write"), true);
    pending("bash_run");
    let person = Person::runs(&rig, "--continue");
    person.sees("A turn is running").says("Hello?").sees("busy with another turn. /follow");
    person.says("/follow").sees("Allow bash_run?").terminal.type_in("y\n");
    person.sees("Finished.").says("/follow").sees("no turn is running");
    assert_lacks(person.leaves(), "Allow file_write?");
    assert!(rig.exists("b"));
}

#[test]
fn lines_entered_during_a_turn_wait_at_the_next_prompt() {
    let wait = bash("echo $$ > pid; until [ -e go ]; do sleep 0.05; done");
    let rig = without_server(script![wait, Http::error(401)]);
    let person = Person::runs(&rig, YOLO);
    person.says("Go.");
    rig.written("pid");
    person.terminal.type_in("Now deploy.\nAnd tell me.\n").until("And tell me.");
    rig.write("go", "");
    person.says("No, wait.");
    person.leaves();
    assert_contains(rig.model.request(2).text(), "Now deploy.\nAnd tell me. No, wait.");
    assert_eq!(rig.model.count(), 3);
}

#[test]
fn an_answer_of_several_pasted_lines_is_one_answer() {
    let rig = without_server(script![crate::questions::ask()]);
    let person = Person::runs(&rig, "");
    person.says("Go.").sees("Your answer").terminal.type_in("a quince\nor two\n");
    person.leaves();
    assert_contains(rig.model.last().news(), "a quince\nor two");
    assert_eq!(rig.model.count(), 2);
}
