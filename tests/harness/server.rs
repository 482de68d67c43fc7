//! One process of the real binary.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    ops::Deref,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use super::{Client, Port, eventually, wait_until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_candor");

/// `candor serve`, which is killed when this is dropped. It derefs to a client with no key.
pub struct Server {
    pub port: u16,
    /// Read anew by each start.
    pub config: PathBuf,
    pub log_file: PathBuf,
    /// The whole environment of each start and each command.
    pub env: BTreeMap<String, String>,
    /// A command that is given the server's command line, and must `exec` it.
    pub wrapper: Vec<String>,
    /// What follows the binary's name.
    pub args: Vec<String>,
    client: Client,
    process: Mutex<Option<Child>>,
    is_frozen: AtomicBool,
    _reservation: Port,
    folder: Arc<TempDir>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// The trimmed output of a command that succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout.trim().to_owned()
    }
}

impl Server {
    pub(super) fn new(folder: Arc<TempDir>, reservation: Port) -> Self {
        let port = reservation.number;
        let config = folder.path().join(format!("{port}.toml"));
        Self {
            port,
            args: vec!["serve".into(), "--config".into(), config.display().to_string()],
            config,
            log_file: folder.path().join(format!("{port}.log")),
            env: BTreeMap::new(),
            wrapper: Vec::new(),
            client: Client::new(format!("http://127.0.0.1:{port}")),
            process: Mutex::default(),
            is_frozen: AtomicBool::new(false),
            _reservation: reservation,
            folder,
        }
    }

    /// Starts the process, and waits until it is ready.
    #[track_caller]
    pub fn start(&self) {
        self.spawn();
        wait_until("the server is ready", || {
            assert!(self.is_running(), "the server exited");
            self.try_send("GET", "/readyz", "").is_ok_and(|reply| reply.status == 200)
        });
    }

    /// Starts the process, and does not wait.
    pub fn spawn(&self) {
        assert!(!self.is_running(), "the server is already running");
        let log = File::options().create(true).append(true).open(&self.log_file).unwrap();
        let mut line = self.wrapper.iter().map(String::as_str).chain([BINARY]);
        let mut command = self.program(line.next().unwrap());
        command.args(line).args(&self.args).stdout(log.try_clone().unwrap()).stderr(log);
        *self.process.lock().unwrap() = Some(command.spawn().unwrap());
        self.is_frozen.store(false, Relaxed);
    }

    /// Starts a server that must refuse to run, and gives what it said.
    #[track_caller]
    pub fn refuses_to_start(&self) -> String {
        let before = self.log().len();
        self.spawn();
        assert!(!self.wait().success(), "the server exited as if all were well");
        self.log().split_off(before)
    }

    /// `kill -9`, and waits for the process to be gone.
    pub fn kill(&self) {
        if let Some(process) = self.process.lock().unwrap().as_mut() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// `kill -9`, and a new start on the same data and port.
    #[track_caller]
    pub fn crash(&self) {
        self.kill();
        self.start();
    }

    /// SIGTERM, and waits for the exit.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Restarts with a mount on `folder`, since nobody can remove a mount point. It exists only for this server.
    #[track_caller]
    pub fn restart_unable_to_remove(&mut self, folder: &Path) {
        let script = format!("mount -t tmpfs none {} && exec \"$@\"", folder.display());
        self.wrapper = ["unshare", "-Urm", "sh", "-c", &script, "sh"].map(String::from).into();
        assert!(self.stop().success());
        self.start();
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        // Until it has been waited for, the id cannot belong to another process.
        assert!(self.is_running(), "the server is not running");
        self.is_frozen.store(signal == Signal::STOP, Relaxed);
        let pid = Pid::from_raw(self.pid() as i32).unwrap();
        kill_process(pid, signal).unwrap();
        if signal == Signal::STOP {
            // Its other threads run on until one of them has taken the signal.
            waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        eventually("the server exits", || self.process.lock().unwrap().as_mut()?.try_wait().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().unwrap().as_ref().expect("the server was started").id()
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().unwrap().as_mut().is_some_and(|process| process.try_wait().unwrap().is_none())
    }

    /// All that it wrote, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_file).unwrap_or_default()).into_owned()
    }

    /// The binary with this server's environment and, through `CANDOR_CONFIG`, its settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args).env("CANDOR_CONFIG", &self.config);
        command
    }

    /// Runs [`command`](Self::command) to its end.
    pub fn cli(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn new_key(&self, tenant: &str) -> String {
        self.cli(&["keys", "create", "--tenant", tenant]).ok()
    }

    /// A client with a new key of that tenant.
    #[track_caller]
    pub fn tenant(&self, tenant: &str) -> Client {
        self.with_key(&self.new_key(tenant))
    }

    pub(super) fn can_answer(&self) -> bool {
        self.is_running() && !self.is_frozen.load(Relaxed)
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let tail = &log[log.floor_char_boundary(log.len().saturating_sub(6000))..];
            eprintln!("The end of the log of the server on port {}:\n{tail}", self.port);
        }
    }
}
