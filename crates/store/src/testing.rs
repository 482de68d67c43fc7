//! A throwaway PostgreSQL server for tests. Its calls block, and panic with the reason if they fail.

use std::{
    env, fs,
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

/// Another process can take a free port before PostgreSQL binds it.
const PORT_ATTEMPTS: usize = 5;

/// Waits for its input to close, which happens however the test process ends, and then cleans up.
const WATCHDOG: &str = r#"read -r _; "$1/pg_ctl" -D "$2/data" -m immediate stop; rm -rf "$2""#;

/// A server on a loopback port. It is stopped and its files are deleted when this is dropped or the process dies.
pub struct Postgres {
    tools: Tools,
    port: u16,
    /// `on` or `off`, for syncs and for the vacuum, which would visit each of a thousand tests' databases every minute.
    upkeep: &'static str,
    databases: AtomicU32,
    watchdog: Child,
}

struct Tools {
    bin: PathBuf,
    dir: PathBuf,
    /// PostgreSQL refuses to run as root.
    as_postgres: bool,
}

impl Postgres {
    /// One server for all tests in this process. A test that stops its server must [`launch`](Self::launch) its own.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Self::launch)
    }

    /// Sets up a new server, and starts it.
    pub fn launch() -> Self {
        // Without fsync a commit still survives the server's crash, though not the machine's.
        Self::launch_with("off")
    }

    /// As [`launch`](Self::launch), but with commits that cost what they do in production.
    pub fn launch_durable() -> Self {
        Self::launch_with("on")
    }

    fn launch_with(upkeep: &'static str) -> Self {
        let bin = find_tools();
        let dir = tempfile::Builder::new().prefix("candor-postgres-").tempdir().expect("a temporary folder").keep();
        let as_postgres = fs::metadata(&dir).expect("the folder exists").uid() == 0;
        if as_postgres {
            run(Command::new("chown").arg("postgres").arg(&dir));
        }
        let tools = Tools { bin, dir, as_postgres };
        let mut watchdog = tools.command(Path::new("sh"));
        watchdog.args(["-c", WATCHDOG, "watchdog"]).args([&tools.bin, &tools.dir]);
        // A group of its own, so that Ctrl-C ends the tests and not their cleaner.
        watchdog.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = watchdog.spawn().expect("the watchdog starts");
        let mut server = Self { upkeep, tools, port: 0, databases: AtomicU32::new(0), watchdog };

        run(server.tool("initdb").args([
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]));
        for _ in 0..PORT_ATTEMPTS {
            server.port =
                TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a port").port();
            if server.try_start() {
                return server;
            }
        }
        panic!("PostgreSQL did not start:\n{}", server.log());
    }

    /// Makes an empty database, and returns its URL.
    pub fn new_database(&self) -> String {
        let (name, port) = (format!("test_{}", self.databases.fetch_add(1, Relaxed)), self.port.to_string());
        run(self.tool("createdb").args(["-h", "127.0.0.1", "-p", &port, "-U", "postgres", &name]));
        format!("postgres://postgres@127.0.0.1:{port}/{name}")
    }

    /// Stops the server as a crash would, cutting every connection.
    pub fn stop(&self) {
        run(self.tool("pg_ctl").args(["-D", "data", "-m", "immediate", "-w", "stop"]));
    }

    /// Starts a stopped server on the same port, and waits until it answers.
    pub fn start(&self) {
        assert!(self.try_start(), "PostgreSQL did not start:\n{}", self.log());
    }

    /// [`stop`](Self::stop), then [`start`](Self::start).
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    fn try_start(&self) -> bool {
        let settings = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300 \
             -c fsync={1} -c autovacuum={1}",
            self.port, self.upkeep
        );
        let output = self.tool("pg_ctl").args(["-D", "data", "-l", "log", "-o", &settings, "-w", "start"]).output();
        output.is_ok_and(|output| output.status.success())
    }

    fn tool(&self, name: &str) -> Command {
        self.tools.command(&self.tools.bin.join(name))
    }

    fn log(&self) -> String {
        fs::read_to_string(self.tools.dir.join("log")).unwrap_or_default()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input first.
        let _ = self.watchdog.wait();
    }
}

impl Tools {
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(if self.as_postgres { Path::new("runuser") } else { program });
        if self.as_postgres {
            command.args(["-u", "postgres", "--"]).arg(program);
        }
        command.current_dir(&self.dir);
        command
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

fn find_tools() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut debian: Vec<_> = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().collect();
    debian.sort_by_key(fs::DirEntry::file_name);
    env::split_paths(&path)
        .chain(debian.iter().rev().map(|version| version.path().join("bin")))
        .find_map(|dir| Some(dir.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
        .expect("these tests need PostgreSQL: install it (on Debian, `apt install postgresql`) or put initdb on PATH")
}
