//! What a sandboxed command can and cannot do. Needs bubblewrap.

use super::*;

fn sandboxed() -> Session {
    Session::sandboxed(SandboxSettings::default())
}

#[tokio::test]
async fn commands_share_a_workspace_a_home_and_a_tmp() {
    let session = sandboxed();
    let first = session.run("echo fine > a; echo b > /tmp/b; echo c > ~/c; sleep 600 & echo $! > pid").await;
    assert!(first.succeeded() && session.shell.has_processes(), "{first:?}");
    let second = session.run("cat a /tmp/b ~sandbox/c; whoami; kill $(cat pid); awk 'BEGIN { print 1 }'").await;
    assert_eq!(second.stdout, "fine\nb\nc\nsandbox\n1\n");
    assert_eq!(session.written("a").await, "fine");
    eventually("the daemon's exit is noticed", || !session.shell.has_processes()).await;
}

#[tokio::test]
async fn the_host_is_out_of_sight() {
    let session = sandboxed();
    let secret = session.root.path().join("secret");
    fs::write(&secret, "CANARY").unwrap();
    session.run("echo logged").await;
    let (secret, logs) = (secret.display(), session.options.log_dir.display());
    let script = format!(
        "for path in {secret} {logs} /etc/shadow /etc/ssh /root /var/lib /sys; do [ -e $path ] && echo sees $path; done
         for path in / /usr /etc /dev /run; do touch $path/candor-test 2>/dev/null && echo writes $path; done
         readlink /proc/1/fd/0; grep ^CapEff /proc/self/status | grep -v 0000000000000000; env | grep CARGO
         unshare --user true 2>/dev/null && echo nests
         ln -s {secret} link; ln -s /proc/self/environ own; false && : > link > own > {secret}; ls /proc/self/fd"
    );
    let task = session.run(&script).await;
    // 231 is the pipe on which a pipeline's stages report, and 3 is the listing itself.
    assert_eq!(task.stdout, "0\n1\n2\n231\n3\n");
    assert!(task.redirected.iter().all(|file| file.tail.is_empty()), "{task:?}");
}

#[tokio::test]
async fn hidden_paths_stay_hidden_inside_shown_ones() {
    let session = Session::with(|options| {
        let root = options.log_dir.parent().unwrap().to_owned();
        options.workspace = root.join("data/mine");
        for file in ["tool", "candor.toml", "data/journal", "data/mine/own", "data/mine/inner.toml", "data/theirs/a"] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), format!("text of {file}\n")).unwrap();
        }
        let hidden_paths = ["candor.toml", "data", "data/theirs", "data/mine/inner.toml", "absent"];
        let hidden_paths = hidden_paths.map(|path| root.join(path)).into();
        options.sandbox = Some(SandboxSettings { read_only_paths: vec![root], hidden_paths, ..Default::default() });
    });
    session.run("echo text of a log").await;
    let task = session.run("grep -rhs 'text of' ../.. | sort; touch new && ! touch ../../tool ../new").await;
    assert_eq!((task.exit_code, task.stdout.as_str()), (Some(0), "text of data/mine/own\ntext of tool\n"));
}

#[tokio::test]
async fn the_network_and_variables_are_there_only_when_granted() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!("(exec 3<>/dev/tcp/127.0.0.1/{port}) && echo reached; echo $CARGO_PKG_NAME");
    assert_eq!(sandboxed().run(&script).await.stdout, "\n");
    let granted = Session::with(|options| {
        options.sandbox = Some(SandboxSettings { network: true, ..SandboxSettings::default() });
        Arc::make_mut(&mut options.settings).pass_variables = vec!["CARGO_PKG_NAME".into()];
    });
    assert_eq!(granted.run(&script).await.stdout, "reached\ncandor-commands\n");
}

#[tokio::test]
async fn the_supervisor_keeps_its_deadlines_whatever_it_is_sent() {
    let session = sandboxed();
    let script = "[ $PPID = 1 ] && kill -STOP $PPID && kill -KILL $PPID; setsid sleep 600 & sleep 600";
    let task = session.run_command(Command { timeout_seconds: Some(1), ..command(script) }).await;
    assert_eq!(task.status, TaskStatus::TimedOut);
    assert!(!session.shell.has_processes());
}

#[tokio::test]
async fn closing_empties_the_sandbox() {
    let session = sandboxed();
    session.run("setsid flock held sh -c 'echo > ready; exec sleep 600' &").await;
    session.written("ready").await;
    let held = fs::File::open(session.path("held")).unwrap();
    assert!(held.try_lock().is_err());
    session.shell.close().await;
    assert!(held.try_lock().is_ok() && !session.shell.has_processes());
    assert!(!may_have_survivors(&session.options.log_dir, Duration::ZERO).await);
}

#[tokio::test]
async fn limits_hold() {
    let small = SandboxSettings { max_memory_mb: 64, max_file_mb: 2, max_tmp_mb: 1, ..SandboxSettings::default() };
    let session = Session::sandboxed(SandboxSettings { max_processes: 20, ..small });
    assert!(describe(&session.run("head -c 3000000 /dev/zero > big").await).contains("size limit"));
    assert_eq!(fs::metadata(session.path("big")).unwrap().len(), 2 << 20);
    assert!(session.run("head -c 1500000 /dev/zero > /tmp/big").await.stderr.contains("No space left"));
    assert!(session.run("dd if=/dev/zero of=/dev/null bs=100M count=1").await.stderr.contains("memory exhausted"));

    // Each stays under the limit, and holds its buffer while nobody reads.
    let hog = "dd if=/dev/zero bs=40M count=1 > pipe";
    let (id, running) = session.start(&format!("mkfifo pipe; exec 3<> pipe; {hog} & {hog} & sleep 600")).await;
    session.inspect_until(id, |view| view.stderr.contains("limit of 64 MB")).await;
    session.shell.stop(id).await;
    finish(running).await;

    // The kernel refuses the fork, unless the server is root: then the supervisor steps in.
    let task = session.run("sh -c 'for i in $(seq 40); do sleep 600 & done; wait'").await;
    assert!(task.stderr.contains("fork") || task.stderr.contains("limit of 20 processes"), "{task:?}");
    assert!(!task.succeeded());
}

#[tokio::test]
async fn if_it_cannot_start_nothing_runs_and_the_fix_is_named() {
    let program = std::env::current_exe().unwrap();
    assert_eq!(check_sandbox(&program, &SandboxSettings::default()).await, Ok(()));

    let folder = TempDir::new().unwrap();
    let refusing = folder.path().join("bwrap");
    let writer = Session::new();
    let script = "printf '#!/bin/sh\\necho bwrap: No permissions to create new namespace >&2; exit 1'";
    assert!(writer.run(&format!("{script} > {0}; chmod +x {0}", refusing.display())).await.succeeded());
    let cases = [
        (SandboxSettings { bubblewrap: "no-such-bwrap".into(), ..Default::default() }, "Install bubblewrap"),
        (SandboxSettings { bubblewrap: refusing, ..Default::default() }, "user namespaces"),
        (SandboxSettings { read_only_paths: vec!["/no/such".into()], ..Default::default() }, "read_only_paths"),
    ];
    for (settings, fix) in cases {
        assert!(check_sandbox(&program, &settings).await.unwrap_err().contains(fix));
        let session = Session::sandboxed(settings);
        let error = session.shell.start(command("touch ran")).await.unwrap_err();
        assert!(matches!(error, StartError::Sandbox(advice) if advice.contains(fix)), "{error:?}");
        assert!(!session.path("ran").exists() && !session.shell.has_processes());
    }
    let starved = SandboxSettings { max_memory_mb: 0, max_file_mb: 0, ..SandboxSettings::default() };
    assert!(check_sandbox(&program, &starved).await.unwrap_err().contains("max_memory_mb"));
}
