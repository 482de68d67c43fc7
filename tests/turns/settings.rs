//! The config file, `CANDOR_*` variables and flags.

use std::fs;

use super::as_people_save_it;
use crate::harness::*;

/// A server with no config file, which is given its port and data folder by variables.
fn without_a_file(variables: &[(&str, &str)]) -> Rig {
    let mut rig = Setup::new().database(Database::Sqlite).prepare();
    rig.server.args = vec!["serve".to_owned()];
    rig.server.env.insert("CANDOR_LISTEN".to_owned(), format!("127.0.0.1:{}", rig.server.port));
    let url = rig.model.url();
    rig.server.env.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), value.replace("URL", &url))));
    rig
}

#[test]
fn toml_is_read_as_people_save_it() {
    let rig =
        Setup::new().toml("providers.chat.api = 'OpenAI-Chat'\nlog = { level = 'INFO', format = 'Text' }").prepare();
    let text = format!("# Café\n{}", fs::read_to_string(&rig.server.config).unwrap());
    for file in as_people_save_it(&text) {
        fs::write(&rig.server.config, file).unwrap();
        rig.server.crash();
        rig.session(script![]).prompt("Go.").ok();
    }
}

#[test]
fn a_wrong_setting_is_refused_by_name() {
    for (setting, named) in [
        ("lisen = '127.0.0.1:1'", "lisen"),
        ("listen = 'nowhere'", "listen"),
        ("model = 'nonesuch/m'", "model"),
        ("retry.max_atempts = 3", "max_atempts"),
        ("retry.max_attempts = 0", "retry.max_attempts"),
        ("retry.base_delay_ms = 'soon'", "retry.base_delay_ms"),
        ("providers.chat.api = 'grpc'", "providers.chat.api"),
        ("providers.chat.base_url = 'not a url'", "base_url"),
        ("http.cors_origins = ['*']", "cors_origins"),
    ] {
        assert_contains(
            Setup::new().database(Database::Sqlite).toml(setting).prepare().server.refuses_to_start(),
            named,
        );
    }
}

#[test]
fn a_broken_or_missing_file_is_named_but_not_quoted() {
    let rig = Setup::new().prepare();
    fs::write(&rig.server.config, "model = 'chat/m'\ndatabase_url = postgres://me:CANARY@localhost\n").unwrap();
    let said = rig.server.refuses_to_start();
    assert_contains(&said, "line 2");
    assert_lacks(&said, "CANARY");
    fs::remove_file(&rig.server.config).unwrap();
    assert_contains(rig.server.refuses_to_start(), rig.server.config.to_str().unwrap());
}

#[test]
fn a_variable_wins_over_the_file_and_a_flag_over_both() {
    let setup = Setup::new().env("CANDOR_MODEL", "claude/m").env("CANDOR_RETRY_MAX_ATTEMPTS", 2);
    let mut rig = setup.env("CANDOR_PROVIDERS__CLAUDE__MAX_OUTPUT_TOKENS", 777).env("CANDOR_PORT", "stray").start();
    rig.model.fallback(Http::error(500));
    assert_eq!(rig.session(script![]).prompt("Go.").end["provider"]["attempts"], 2);
    assert_eq!(rig.model.last().json["max_tokens"], 777);
    assert_contains(rig.server.log(), "CANDOR_PORT");

    rig.server.args.extend(["--model", "responses/m"].map(String::from));
    rig.server.crash();
    assert_eq!(rig.session(script![]).get("").ok()["model"], "responses/m");
}

#[test]
fn a_wrong_variable_is_refused_by_name() {
    for (name, value) in [("CANDOR_RETRY_MAX_ATTEMPTS", "many"), ("CANDOR_RETRY_MAX_ATEMPTS", "3")] {
        assert_contains(Setup::new().env(name, value).prepare().server.refuses_to_start(), name);
    }
}

#[test]
fn a_key_and_a_url_are_enough() {
    let rig = without_a_file(&[("OPENAI_API_KEY", "sk-plum"), ("OPENAI_BASE_URL", "URL")]);
    rig.server.start();
    let turn = rig.session(script![bash("env")]).prompt("Go.").ok();
    assert_eq!(rig.model.last().headers["authorization"], "Bearer sk-plum");
    assert_lacks(turn.results()[0].to_string(), "sk-plum");
    assert!(rig.folder().join(".local/share/candor").is_dir());
}

#[test]
fn variables_alone_can_define_a_provider() {
    let rig = without_a_file(&[("CANDOR_MODEL", "local/m"), ("CANDOR_PROVIDERS__LOCAL__BASE_URL", "URL")]);
    rig.server.start();
    rig.session(script![]).prompt("Go.").ok();
    assert!(!rig.model.last().headers.contains_key("authorization"));
}

#[test]
fn with_no_model_the_server_says_how_to_name_one() {
    let said = without_a_file(&[]).server.refuses_to_start();
    for way in ["ANTHROPIC_API_KEY", "--model", "--demo"] {
        assert_contains(&said, way);
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let rig = Rig::start();
    let address = format!("127.0.0.1:{}", rig.server.port);
    assert_contains(Setup::new().env("CANDOR_LISTEN", &address).prepare().server.refuses_to_start(), &address);
}
