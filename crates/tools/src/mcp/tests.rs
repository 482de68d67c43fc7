use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::*;

mod over_http;
mod over_stdio;

fn connection(settings: ServerSettings) -> Connection {
    settings.validate("test").unwrap();
    Connection::new("test".to_owned(), Arc::new(settings))
}

async fn names(connection: &Connection) -> Vec<String> {
    let tools = connection.tools().await.unwrap();
    tools.iter().map(|tool| tool.name.clone()).collect()
}

async fn text_of(connection: &Connection, tool: &str) -> String {
    match connection.call(tool, json!({})).await {
        Outcome::Completed { text, .. } => text,
        Outcome::Unknown(cause) => panic!("{tool}: {cause}"),
    }
}

async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened that {what}");
}

#[test]
fn bad_settings_are_refused_without_quoting_values() {
    let cases = [
        ("a", "", "either `command` or `url`"),
        ("a", "command = 'x'\nurl = 'http://localhost'", "either `command` or `url`"),
        ("a", "url = 'SECRET'", "http://"),
        ("a", "url = 'http://localhost'\nargs = ['SECRET']", "`args` has no meaning"),
        ("a", "url = 'http://localhost'\nheaders = {K = \"SECRET\\n\"}", "header `K`"),
        ("a", "command = 'x'\npass_env = ['K=SECRET']", "variable's name"),
        ("a", "command = 'x'\ntimeout_seconds = 0", "`timeout_seconds`"),
        ("a", "command = 'x'\ncwd = 'SECRET'\nin_workspace = true", "either `cwd` or `in_workspace`"),
        ("a", "url = 'http://localhost'\nin_workspace = true", "`in_workspace` has no meaning"),
        ("a__b", "command = 'x'", "the name"),
    ];
    for (name, table, wanted) in cases {
        let refusal = toml::from_str::<ServerSettings>(table).unwrap().validate(name).unwrap_err();
        assert!(refusal.contains(wanted) && !refusal.contains("SECRET"), "{refusal}");
    }
}

#[test]
fn secret_variables_are_all_that_the_table_reads_but_the_ordinary() {
    let table = "pass_env = ['A', 'https_proxy', 'LC_ALL', 'PATH']\nheaders_env = {K = 'B'}\nbearer_token_env = 'C'\nenv = {D = 'd'}";
    let settings: ServerSettings = toml::from_str(table).unwrap();
    assert_eq!(settings.secret_variables(), ["A", "B", "C"]);
}
