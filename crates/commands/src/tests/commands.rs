//! Starting a command, and what its ending says.

use super::*;

#[tokio::test]
async fn the_status_comes_from_the_process() {
    let session = Session::new();
    let task = session.run("echo BUILD SUCCESSFUL; sleep 0.1; echo broken >&2; exit 37").await;
    assert_eq!((task.status, task.exit_code), (TaskStatus::Exited, Some(37)));
    assert_eq!((task.stdout.as_str(), task.stderr.as_str()), ("BUILD SUCCESSFUL\n", "broken\n"));
    assert_eq!(describe(&task), "Failed with exit code 37.\n\nOutput:\nBUILD SUCCESSFUL\nbroken");
    assert!(!session.shell.has_processes());

    let killed = session.run("kill -9 $$").await;
    assert_eq!((killed.status, killed.exit_code, killed.signal), (TaskStatus::Exited, None, Some(9)));
    assert_eq!(describe(&session.run("true").await), "Exit code 0.\n\nNothing on stdout or stderr.");
    assert_eq!(session.run("if then").await.exit_code, Some(2));
}

#[tokio::test]
async fn a_shell_costs_nothing_until_its_first_command() {
    let session = Session::new();
    session.shell.stop(TaskId(1)).await;
    session.shell.close().await;
    assert_eq!(session.shell.inspect(TaskId(1)).await, None);
    assert!(!session.shell.has_processes() && !session.options.log_dir.exists());
    assert!(!may_have_survivors(&session.options.log_dir, PATIENCE).await);
}

#[tokio::test]
async fn nothing_waits_for_a_person() {
    let script =
        "cat; tty; (: < /dev/tty) 2>/dev/null || echo no terminal; $EDITOR x || echo no editor; echo $GIT_PAGER";
    assert_eq!(Session::new().run(script).await.stdout, "not a tty\nno terminal\nno editor\ncat\n");
}

#[tokio::test]
async fn the_servers_secrets_reach_neither_command_nor_supervisor() {
    let root = TempDir::new().unwrap();
    let mut server = roles::server(root.path(), "env; cat /proc/$PPID/environ");
    server.env_clear().env("PATH", "/usr/bin:/bin").env("CANDOR_DATABASE_URL", "secret-one").env("PLAIN", "kept");
    let (task, _) = roles::answer(server.envs([("PROVIDER_KEY", "secret-two"), ("COPY", "secret-two")])).await;
    assert!(task.succeeded() && task.stdout.contains("PLAIN=kept"), "{task:?}");
    assert!(!task.stdout.contains("secret") && !task.stdout.contains("CANDOR_"), "{task:?}");
}

#[tokio::test]
async fn a_script_is_not_on_its_shells_command_line() {
    let task = Session::new().run("grep -c needle /proc/$$/cmdline").await;
    assert_eq!(task.stdout, "0\n");
}

#[tokio::test]
async fn cwd_and_env_are_taken_as_text() {
    let session = Session::new();
    fs::create_dir(session.path("a $(b)")).unwrap();
    let env = [("WORD".into(), "$(touch x) 'é".into())].into();
    let asked = Command { cwd: Some("a $(b)".into()), env, ..command(r#"echo "${PWD##*/}" "$WORD" $#"#) };
    assert_eq!(session.run_command(asked).await.stdout, "a $(b) $(touch x) 'é 0\n");
}

#[tokio::test]
async fn a_mistake_names_its_field_and_runs_nothing() {
    let session = Session::new();
    std::os::unix::fs::symlink(session.root.path(), session.path("out")).unwrap();
    let touch = || command(&format!("touch {}", session.path("ran").display()));
    let within = |cwd: &str| Command { cwd: Some(cwd.into()), ..touch() };
    let setting = |name: &str, value: &str| Command { env: [(name.into(), value.into())].into(), ..touch() };
    let cases = [
        (within("missing"), "`cwd` is not a folder"),
        (within("a\0b"), "`cwd` is not a folder"),
        (within(".."), "`cwd` is outside"),
        (within("out"), "`cwd` is outside"),
        (within(&"a/".repeat(3000)), "`cwd` is longer"),
        (setting("A=B", ""), "`env` has the name"),
        (setting("", ""), "`env` has the name"),
        (setting("A", "\0"), "`env` has a NUL"),
        (setting("A", &"x".repeat(70_000)), "`env` is larger"),
        (Command { timeout_seconds: Some(0), ..touch() }, "`timeout`"),
        (command(" \n"), "`command` is empty"),
        (command("echo \0"), "`command` holds a NUL"),
        (command(&"#".repeat(100_001)), "`command` is longer"),
    ];
    for (command, expected) in cases {
        let error = session.shell.start(command).await.unwrap_err();
        assert!(matches!(&error, StartError::Mistake(text) if text.starts_with(expected)), "{error:?}");
    }
    assert!(!session.path("ran").exists() && !session.shell.has_processes());
    let at_the_limits = Command { timeout_seconds: Some(u64::MAX), ..command(&"#".repeat(100_000)) };
    assert!(session.run_command(at_the_limits).await.succeeded());
}

#[tokio::test]
async fn the_number_of_tasks_is_limited() {
    let session = Session::with_settings(CommandSettings { max_tasks: 1, ..CommandSettings::default() });
    let (first, _) = session.start("sleep 600").await;
    assert!(matches!(session.shell.start(command("true")).await, Err(StartError::Mistake(_))));
    session.shell.stop(first).await;
    assert!(session.run("true").await.succeeded());
}

#[tokio::test]
async fn each_cause_of_failure_has_its_own_error_and_wedges_nothing() {
    for session in [Session::new(), Session::sandboxed(SandboxSettings::default())] {
        assert!(session.run("true").await.succeeded());
        fs::remove_dir(&session.options.workspace).unwrap();
        assert_eq!(session.shell.start(command("true")).await.unwrap_err(), StartError::WorkspaceGone);
        fs::create_dir(&session.options.workspace).unwrap();
        assert!(session.run("touch back").await.succeeded() && session.path("back").exists());
    }
    let no_shell = Session::with_settings(CommandSettings { shell: "/missing".into(), ..CommandSettings::default() });
    let no_program = Session::with(|options| options.program = "/missing".into());
    let wrong_program = Session::with(|options| options.program = "/bin/false".into());
    for session in [no_shell, no_program, wrong_program] {
        assert_eq!(session.shell.start(command("true")).await.unwrap_err(), StartError::Supervisor);
        assert!(!session.shell.has_processes());
        session.shell.close().await;
        assert!(!may_have_survivors(&session.options.log_dir, PATIENCE).await);
    }
}

#[tokio::test]
async fn a_running_task_shows_its_output_silence_and_processes() {
    let session = Session::new();
    let (id, mut running) = session.start("echo listening; sleep 600").await;
    assert_eq!(running.next().await, Progress::Output(candor_protocol::OutputStream::Stdout, "listening\n".into()));
    let sleeping = |view: &Task| view.processes.iter().map(|process| &process.command).eq(["sleep 600"]);
    let view = session.inspect_until(id, |view| sleeping(view) && view.silent_ms > Some(20)).await;
    assert_eq!((view.status, view.stdout.as_str()), (TaskStatus::Running, "listening\n"));
    for fact in ["still running", "silent for", "sleep 600", "task_output"] {
        assert!(describe(&view).contains(fact), "{fact}");
    }
}

#[test]
fn settings_have_defaults_and_refuse_unknown_keys() {
    let settings: CommandSettings = toml::from_str("timeout_seconds = 5\nmax_timeout_seconds = 60").unwrap();
    let seconds = [(None, false), (None, true), (Some(30), true)].map(|(asked, back)| settings.timeout(asked, back));
    assert_eq!(seconds, [5, 60, 30].map(Duration::from_secs));
    assert!(toml::from_str::<SandboxSettings>("netwrok = true").unwrap_err().to_string().contains("netwrok"));
}
