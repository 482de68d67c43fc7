//! Shells other than bash.

use super::*;

fn using(shell: &str) -> Session {
    Session::with_settings(CommandSettings { shell: shell.into(), ..CommandSettings::default() })
}

#[tokio::test]
async fn sh_runs_commands_and_stops_them() {
    let session = using("/bin/sh");
    let task = session.run("yes | head -1 && echo a > out; exit 3").await;
    assert_eq!((task.exit_code, task.stdout.as_str(), task.redirected[0].tail.as_str()), (Some(3), "y\n", "a\n"));
    let (id, running) = session.start(&format!("{DAEMON}; daemon pid; sleep 600")).await;
    let daemon = session.written("pid").await;
    session.shell.stop(id).await;
    assert_eq!((finish(running).await.status, alive(&daemon)), (TaskStatus::Stopped, false));
}

#[tokio::test]
async fn any_other_program_gets_the_script_after_dash_c() {
    assert_eq!(using("/bin/echo").run("a | b").await.stdout, "-c a | b\n");
}
