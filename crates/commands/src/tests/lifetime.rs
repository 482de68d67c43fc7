//! What lives how long: daemons, stops, timeouts, leases, and the death of the server or the supervisor.

use std::process::Stdio;

use rustix::process::Signal;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    sync::watch,
};

use super::*;

#[tokio::test]
async fn a_daemon_hides_no_exit_and_lives_on_writing() {
    let session = Session::new();
    let chatty = "until [ -e go ]; do sleep 0.01; done; head -c 3000000 /dev/zero && echo ok > wrote; exec sleep 600";
    let task = session.run(&format!("setsid sh -c 'echo $$ > pid; {chatty}' & echo done; exit 1")).await;
    assert_eq!((task.exit_code, task.stdout.as_str()), (Some(1), "done\n"));
    assert!(session.run("touch go").await.succeeded() && session.shell.has_processes());
    assert_eq!(session.written("wrote").await, "ok");

    signal(&session.written("pid").await, Signal::KILL);
    eventually("the daemon's exit is noticed", || !session.shell.has_processes()).await;
}

#[tokio::test]
async fn a_stop_kills_all_of_one_command_and_nothing_else() {
    let session = Session::new();
    session.run(&format!("{DAEMON}; daemon earlier")).await;
    let (other, _) = session.start(&format!("{DAEMON}; daemon other; sleep 600")).await;
    let stubborn = "env -i sh -c 'trap \"\" TERM; echo $$ > stubborn; exec sleep 600' &";
    let (id, running) = session.start(&format!("{DAEMON}; daemon mine; {stubborn} sleep 600; touch late")).await;
    let mut pids = Vec::new();
    for name in ["earlier", "other", "mine", "stubborn"] {
        pids.push(session.written(name).await);
    }

    session.shell.stop(id).await;
    assert_eq!(pids.iter().map(|pid| alive(pid)).collect::<Vec<_>>(), [true, true, false, false]);
    assert_eq!(finish(running).await.status, TaskStatus::Stopped);
    assert!(!session.path("late").exists());
    assert_eq!(session.shell.inspect(other).await.unwrap().status, TaskStatus::Running);
}

#[tokio::test]
async fn a_stop_lets_a_program_tidy_up_and_catches_one_that_keeps_forking() {
    let session = Session::new();
    let tidy = "sh -c 'trap \"rm lock; exit\" TERM; echo > lock; while :; do sleep 0.01; done'";
    let forking = "(trap '' TERM; for i in $(seq 200); do (setsid sleep 600 &); sleep 0.01; done)";
    let (id, running) = session.start(&format!("{forking} & {tidy}")).await;
    session.written("lock").await;
    session.shell.stop(id).await;
    assert_eq!(finish(running).await.status, TaskStatus::Stopped);
    assert!(!session.shell.has_processes() && !session.path("lock").exists());
}

#[tokio::test]
async fn a_timeout_keeps_the_output_and_ends_the_tree() {
    let session = Session::new();
    let script = format!("echo so far; {DAEMON}; daemon pid; sleep 600");
    let task = session.run_command(Command { timeout_seconds: Some(2), ..command(&script) }).await;
    assert_eq!((task.status, task.exit_code, task.stdout.as_str()), (TaskStatus::TimedOut, None, "so far\n"));
    assert!(!alive(&session.written("pid").await) && !session.shell.has_processes());
}

#[tokio::test]
async fn closing_or_dropping_the_shell_ends_everything() {
    let session = Session::new();
    session.run(&format!("{DAEMON}; daemon first")).await;
    let (_, running) = session.start("sleep 600").await;
    assert!(may_have_survivors(&session.options.log_dir, Duration::ZERO).await);
    session.shell.close().await;
    assert!(!alive(&session.written("first").await) && !session.shell.has_processes());
    assert!(!may_have_survivors(&session.options.log_dir, Duration::ZERO).await);
    assert_eq!(finish(running).await.status, TaskStatus::Stopped);

    session.run(&format!("{DAEMON}; daemon second")).await;
    let second = session.written("second").await;
    assert!(alive(&second));
    drop(session.shell);
    eventually("the daemon is gone", || !alive(&second)).await;
}

#[tokio::test]
async fn a_killed_server_leaves_its_logs_and_no_process() {
    let root = TempDir::new().unwrap();
    let logs = root.path().join("logs");
    let script = format!("echo listening; {DAEMON}; daemon pid; yes >&2");
    let mut server = roles::server(root.path(), &script).spawn().unwrap();
    let daemon = written(&root.path().join("work/pid")).await;
    let logged = |name| fs::metadata(logs.join(name)).map_or(0, |log| log.len());
    eventually("both streams are logged", || logged("task_1.stdout") > 0 && logged("task_1.stderr") > 500_000).await;
    server.kill().await.unwrap();

    assert!(!may_have_survivors(&logs, PATIENCE).await);
    assert!(!alive(&daemon));
    let task = recover(&logs, TaskId(1)).await;
    assert_eq!((task.status, task.stdout.as_str()), (TaskStatus::Lost, "listening\n"));
    assert!(task.stderr.starts_with("y\ny\n") && describe(&task).contains("unknown"));
}

#[tokio::test]
async fn a_killed_supervisor_loses_its_tasks_and_vouches_for_nothing() {
    let session = Session::new();
    let (_, running) =
        session.start(&format!("{DAEMON}; daemon pid; echo $PPID > supervisor; while :; do sleep 0.05; done")).await;
    signal(&session.written("supervisor").await, Signal::KILL);
    assert_eq!(finish(running).await.status, TaskStatus::Lost);
    assert!(session.run("true").await.succeeded());
    session.shell.close().await;
    let claims = (session.shell.has_processes(), may_have_survivors(&session.options.log_dir, PATIENCE).await);
    signal(&session.written("pid").await, Signal::KILL);
    assert_eq!(claims, (true, true));
}

#[tokio::test]
async fn a_supervisor_outlasts_signals_from_its_commands() {
    let session = Session::new();
    assert!(session.run("kill -TERM $PPID; kill -HUP $PPID; kill -INT $PPID").await.succeeded());
    let frozen = Command { timeout_seconds: Some(1), ..command("kill -STOP $PPID; sleep 600") };
    assert_eq!(session.run_command(frozen).await.status, TaskStatus::TimedOut);
}

#[tokio::test]
async fn past_its_lease_a_frozen_server_runs_nothing() {
    let far = || Instant::now() + 10 * PATIENCE;
    let (lease, deadline) = watch::channel(far());
    let session = Session::with(|options| options.lease = Some(deadline));
    let (id, running) = session.start(&format!("{DAEMON}; daemon pid; yes")).await;
    let daemon = session.written("pid").await;
    lease.send(Instant::now() + Duration::from_secs(1)).unwrap();
    // Queues the deadline behind a start, and waits for the answer, so that the supervisor has heard of it.
    let _ = session.shell.start(command("true")).await;

    // Blocking this runtime's one thread freezes the server, with output piling up.
    let began = Instant::now();
    while alive(&daemon) {
        assert!(began.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    let task = finish(running).await;
    assert_eq!((task.task_id, task.status), (id, TaskStatus::Lost));
    assert_eq!(session.shell.start(command("touch late")).await.unwrap_err(), StartError::LeaseLost);
    assert!(!may_have_survivors(&session.options.log_dir, PATIENCE).await && !session.path("late").exists());

    lease.send(far()).unwrap();
    // A node closes its shells before it rejoins. Here one start can still meet the old supervisor's farewell.
    let first = session.shell.start(command("true")).await;
    assert!(matches!(first, Ok(_) | Err(StartError::Supervisor)));
    assert!(session.run("true").await.succeeded());
}

#[tokio::test]
async fn a_renewed_lease_keeps_commands_running() {
    let first_deadline = Instant::now() + Duration::from_secs(3);
    let (lease, deadline) = watch::channel(first_deadline);
    let session = Session::with(|options| options.lease = Some(deadline));
    let (_, running) = session.start("until [ -e go ]; do sleep 0.05; done").await;
    lease.send(first_deadline + PATIENCE).unwrap();
    tokio::time::sleep_until((first_deadline + Duration::from_millis(200)).into()).await;
    fs::write(session.path("go"), "").unwrap();
    assert!(finish(running).await.succeeded());
}

#[tokio::test]
async fn as_process_1_it_reaps_orphans_and_forwards_signals() {
    let script = "trap 'exit 7' TERM; orphan=$(sleep 0.05 >/dev/null & echo $!); \
        while [ -e /proc/$orphan ]; do sleep 0.01; done; echo reaped by $PPID; kill -TERM $PPID; \
        for i in $(seq 6000); do sleep 0.01; done";
    let mut bwrap = tokio::process::Command::new("bwrap");
    bwrap.args(["--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--ro-bind", "/", "/"]);
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]).arg(std::env::current_exe().unwrap());
    let mut init = bwrap.args([roles::INIT_ARG, script]).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(init.stdout.take().unwrap()).lines();
    assert_eq!(tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap(), "reaped by 1");
    assert_eq!(init.wait().await.unwrap().code(), Some(7));
}
