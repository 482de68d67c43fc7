//! The test executable's other roles: the supervisor, a server that can be killed, and a container's first process.

use std::{env, process::ExitCode};

use super::*;

const SERVER_ARG: &str = "__server";
pub const INIT_ARG: &str = "__init";

/// The harness owns `main`, so the role is chosen before that runs.
#[used]
#[expect(unsafe_code, reason = "the loader calls the functions in this section")]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn choose_role() {
        let arguments: Vec<String> = env::args().skip(1).collect();
        let status = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [SUPERVISOR_ARG] => supervise(),
            [SERVER_ARG, root, script] => serve(Path::new(root), script),
            [INIT_ARG, script] => reap_as_init().unwrap_or_else(|| become_shell(script)),
            _ => return,
        };
        std::process::exit((0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap().into());
    }
    choose_role
};

/// A process that runs one command as task 1, and prints its ending with how far its own memory grew, in KiB.
pub fn server(root: &Path, script: &str) -> tokio::process::Command {
    let mut server = tokio::process::Command::new(env::current_exe().unwrap());
    server.arg(SERVER_ARG).arg(root).arg(script).kill_on_drop(true);
    server
}

pub async fn answer(server: &mut tokio::process::Command) -> (Task, u64) {
    serde_json::from_slice(&server.output().await.unwrap().stdout).unwrap()
}

fn serve(root: &Path, script: &str) -> ExitCode {
    let peak = || -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (shell, before) = (Shell::new(options(root)), peak());
        let task = finish(shell.start(Command { task_id: TaskId(1), ..command(script) }).await.unwrap()).await;
        println!("{}", serde_json::json!([task, peak() - before]));
    });
    ExitCode::SUCCESS
}

fn become_shell(script: &str) -> ExitCode {
    let error = std::os::unix::process::CommandExt::exec(std::process::Command::new("bash").args(["-c", script]));
    panic!("{error}")
}
