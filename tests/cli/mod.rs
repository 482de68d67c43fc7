//! The command line, as a person at a terminal, a script and an editor use it.

mod acp;
mod approvals;
mod checks;
mod conversation;
mod endings;
mod flags;
mod interruptions;
mod limits;
mod mistakes;
mod output;
mod questions;
mod restarts;
mod sessions;
mod side_by_side;

use std::{
    fs::File,
    io::Write,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

use crate::harness::*;

const YOLO: &str = "--approval-policy=yolo";

/// The binary in `repo`. It goes through the rig's server if that is running, and otherwise works in its own process.
fn candor(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.server.command(args);
    command.current_dir(&rig.repo);
    if rig.server.is_running() {
        command.env("CANDOR_URL", &rig.server.url);
    }
    command
}

#[track_caller]
fn run(rig: &Rig, args: &[&str]) -> Ran {
    Running::start(candor(rig, &["run"]).args(args)).end()
}

/// A rig whose server is not running, with these replies in its model's script.
fn without_server(replies: Vec<Reply>) -> Rig {
    let rig = Setup::new().prepare();
    rig.model.script(replies);
    rig
}

fn write(path: &str, content: &str) -> Part {
    call("file_write", json!({"path": path, "content": content}))
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

impl Ran {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    #[track_caller]
    fn says(self, wanted: &str) -> Self {
        assert_contains(&self.stderr, wanted);
        self
    }
}

/// A command that a test watches and types at. It is killed when this is dropped.
struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Runs a shell line, in which `$CANDOR` is the binary, on a real pseudo-terminal. `stdout` is then the screen.
    fn on_terminal(rig: &Rig, line: &str) -> Self {
        let usual = candor(rig, &[]);
        let mut script = Command::new("script");
        script.args(["-qefc", line, "/dev/null"]).current_dir(&rig.repo).env_clear();
        script.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self::start(script.env("CANDOR", BINARY).env("SHELL", "/bin/bash").env("TERM", "xterm"))
    }

    fn read(file: &NamedTempFile) -> String {
        String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
    }

    #[track_caller]
    fn until(&self, text: &str) -> &Self {
        self.until_nth(1, text)
    }

    #[track_caller]
    fn until_nth(&self, times: usize, text: &str) -> &Self {
        let output = || Self::read(&self.stdout) + &Self::read(&self.stderr);
        wait_until(&format!("it has shown {text:?}"), || output().matches(text).count() >= times);
        self
    }

    fn type_in(&self, keys: &str) -> &Self {
        self.child.stdin.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    fn signal(&self, signal: Signal) -> &Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    #[track_caller]
    fn end(mut self) -> Ran {
        let status = eventually("the command exits", || self.child.try_wait().unwrap());
        Ran { code: status.code(), stdout: Self::read(&self.stdout), stderr: Self::read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("stdout:\n{}\nstderr:\n{}", Self::read(&self.stdout), Self::read(&self.stderr));
        }
    }
}
