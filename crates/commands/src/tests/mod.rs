//! Tests against real shells, processes and bubblewrap.

mod commands;
mod host_limits;
mod lifetime;
mod logs;
mod network;
mod pipelines;
mod redirected;
mod roles;
mod sandbox;
mod seccomp;
mod shapes;
mod shells;
mod transcripts;
mod untrusted;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use candor_protocol::{Task, TaskId, TaskStatus};
use tempfile::TempDir;

use crate::*;

/// Only a hung test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Starts a process in a session of its own, twice forked, and waits until it has written its number to `$1`.
const DAEMON: &str =
    r#"daemon() { (setsid sh -c "echo \$\$ > $1; exec sleep 600" &); until [ -s $1 ]; do sleep 0.01; done; }"#;

struct Session {
    shell: Shell,
    options: ShellOptions,
    root: TempDir,
}

fn options(root: &Path) -> ShellOptions {
    fs::create_dir_all(root.join("work")).unwrap();
    ShellOptions {
        program: std::env::current_exe().unwrap(),
        workspace: root.join("work"),
        tenant: "acme".into(),
        log_dir: root.join("logs"),
        settings: Arc::default(),
        sandbox: None,
        hidden_variables: Arc::new(["PROVIDER_KEY".into()]),
        lease: None,
    }
}

fn command(script: &str) -> Command {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    Command { task_id: TaskId(NEXT.fetch_add(1, Ordering::Relaxed)), script: script.into(), ..Command::default() }
}

impl Session {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(change: impl FnOnce(&mut ShellOptions)) -> Self {
        let root = TempDir::new().unwrap();
        let mut options = options(root.path());
        change(&mut options);
        Self { shell: Shell::new(options.clone()), options, root }
    }

    fn with_settings(settings: CommandSettings) -> Self {
        Self::with(|options| options.settings = Arc::new(settings))
    }

    fn sandboxed(settings: SandboxSettings) -> Self {
        Self::with(|options| options.sandbox = Some(settings))
    }

    async fn start(&self, script: &str) -> (TaskId, Running) {
        let command = command(script);
        (command.task_id, self.shell.start(command).await.unwrap())
    }

    async fn run(&self, script: &str) -> Task {
        self.run_command(command(script)).await
    }

    async fn run_command(&self, command: Command) -> Task {
        finish(self.shell.start(command).await.unwrap()).await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.options.workspace.join(name)
    }

    async fn written(&self, name: &str) -> String {
        written(&self.path(name)).await
    }

    /// Looks at a running task until it shows what is wanted.
    async fn inspect_until(&self, task: TaskId, wanted: impl Fn(&Task) -> bool) -> Task {
        let began = Instant::now();
        loop {
            let view = self.shell.inspect(task).await.unwrap();
            if wanted(&view) {
                return view;
            }
            assert!(began.elapsed() < PATIENCE, "{view:?}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

async fn finish(running: Running) -> Task {
    follow(running).await.1
}

/// The pieces of live output, and the ending.
async fn follow(mut running: Running) -> (Vec<String>, Task) {
    let mut live = Vec::new();
    loop {
        match tokio::time::timeout(PATIENCE, running.next()).await.unwrap() {
            Progress::Output(_, text) => live.push(text),
            Progress::Ended(task) => return (live, task),
        }
    }
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never true: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The line in a file, once there is one.
async fn written(path: &Path) -> String {
    eventually("the file is written", || fs::read_to_string(path).is_ok_and(|text| text.ends_with('\n'))).await;
    fs::read_to_string(path).unwrap().trim().into()
}

fn alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn signal(pid: &str, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
}
