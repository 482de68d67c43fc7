use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::*;

fn settings(folder: &Path) -> ServerSettings {
    ServerSettings {
        command: Some("sh".to_owned()),
        args: vec!["-c".to_owned(), include_str!("server.sh").to_owned()],
        cwd: Some(folder.to_owned()),
        ..ServerSettings::default()
    }
}

fn start() -> (TempDir, Connection) {
    let folder = TempDir::new().unwrap();
    let connection = connection(settings(folder.path()));
    (folder, connection)
}

fn times_heard(folder: &TempDir, text: &str) -> usize {
    let heard = fs::read_to_string(folder.path().join("heard"));
    heard.unwrap_or_default().matches(text).count()
}

/// How many of the processes that the server noted are alive. A zombie is not.
fn alive(folder: &TempDir) -> usize {
    let pids = fs::read_to_string(folder.path().join("pids")).unwrap_or_default();
    let states = pids.lines().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/stat")).ok());
    states.filter(|state| !state.contains(") Z ")).count()
}

#[tokio::test]
async fn the_list_is_kept_until_it_changes() {
    let (folder, server) = start();
    assert_eq!(alive(&folder), 0);
    assert_eq!(names(&server).await, ["mcp__test__first"]);
    assert_eq!(names(&server).await, ["mcp__test__first"]);
    assert_eq!(times_heard(&folder, "tools/list"), 1);
    text_of(&server, "change").await;
    until("the list changed", async || names(&server).await == ["mcp__test__second"]).await;
}

#[tokio::test]
async fn the_environment_is_clean() {
    let folder = TempDir::new().unwrap();
    let server = connection(ServerSettings {
        env: [("GIVEN".to_owned(), "1".to_owned())].into(),
        pass_env: vec!["CARGO_PKG_NAME".to_owned()],
        ..settings(folder.path())
    });
    let text = text_of(&server, "env").await;
    let from_the_shell = ["PWD", "OLDPWD", "SHLVL", "_", "HOME"];
    let mut seen: Vec<_> = text.split_whitespace().filter(|name| !from_the_shell.contains(name)).collect();
    seen.sort_unstable();
    assert_eq!(seen, ["CANDOR_MCP_PROCESS", "CARGO_PKG_NAME", "GIVEN", "PATH"]);
}

#[tokio::test]
async fn a_death_in_mid_call_is_unknown_and_the_next_call_reconnects() {
    let (folder, server) = start();
    let (listed, first) = (names(&server).await, text_of(&server, "pid").await);
    // These children hold the server's pipe open after it has died.
    text_of(&server, "spawn").await;
    assert!(matches!(server.call("die", json!({})).await, Outcome::Unknown(cause) if cause.contains("lost")));
    assert_eq!(names(&server).await, listed);
    until("the children died", async || alive(&folder) == 0).await;
    server.connect().await.unwrap();
    assert_ne!(text_of(&server, "pid").await, first);
    assert_eq!(times_heard(&folder, "\"die\""), 1);
}

#[tokio::test]
async fn a_timeout_is_unknown_and_stops_the_server() {
    let folder = TempDir::new().unwrap();
    let server = connection(ServerSettings { timeout_seconds: 1, ..settings(folder.path()) });
    assert!(matches!(server.call("hang", json!({})).await, Outcome::Unknown(cause) if cause.contains("in time")));
    until("the server died", async || alive(&folder) == 0).await;
    assert_eq!(times_heard(&folder, "\"hang\""), 1);
}

#[tokio::test]
async fn dropping_a_call_cancels_it() {
    let (folder, server) = start();
    tokio::select! {
        outcome = server.call("hang", json!({})) => panic!("{outcome:?}"),
        () = until("the call arrived", async || times_heard(&folder, "\"hang\"") == 1) => {}
    }
    until("it was cancelled", async || times_heard(&folder, "notifications/cancelled") == 1).await;
}

#[tokio::test]
async fn an_oversized_answer_is_unknown() {
    let (_folder, server) = start();
    assert!(matches!(server.call("flood", json!({})).await, Outcome::Unknown(cause) if cause.contains("size limit")));
}

#[tokio::test]
async fn no_process_outlives_a_close_or_a_drop() {
    let (folder, server) = start();
    for _ in 0..2 {
        text_of(&server, "spawn").await;
        assert_eq!(alive(&folder), 3);
        server.close().await;
        until("all died", async || alive(&folder) == 0).await;
    }
    text_of(&server, "spawn").await;
    drop(server);
    until("all died", async || alive(&folder) == 0).await;
}

/// Runs itself again as the process that gets killed.
#[tokio::test]
async fn no_process_outlives_a_killed_parent() {
    const FOLDER: &str = "CANDOR_TEST_MCP_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let server = connection(settings(folder.as_ref()));
        text_of(&server, "spawn").await;
        panic!("not killed: {:?}", server.call("hang", json!({})).await);
    }
    let folder = TempDir::new().unwrap();
    let mut parent = tokio::process::Command::new(std::env::current_exe().unwrap())
        .arg("no_process_outlives_a_killed_parent")
        .env(FOLDER, folder.path())
        .stdout(std::process::Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    until("all started", async || alive(&folder) == 3).await;
    parent.kill().await.unwrap();
    until("all died", async || alive(&folder) == 0).await;
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    for (table, wanted) in [
        ("command = '/absent/SECRET'", "did not start"),
        ("command = 'false'\nargs = ['SECRET']", "ended before the handshake"),
        ("command = 'sleep'\nargs = ['600']\nconnect_timeout_seconds = 1", "did not answer"),
        ("command = 'sh'\npass_env = ['CANDOR_TEST_UNSET']", "CANDOR_TEST_UNSET is not set"),
    ] {
        let told = connection(toml::from_str(table).unwrap()).connect().await.unwrap_err().to_string();
        assert!(told.contains(wanted) && !told.contains("SECRET"), "{told}");
    }
}
