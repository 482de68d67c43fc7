//! `candor doctor` names each thing that is wrong, and its fix.

use super::*;

const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/src/mcp/tests/server.sh");

/// A server that is not started. Its providers have no list of models, and answer the probe that follows like this.
fn answering(setup: Setup, status: u16) -> Rig {
    let rig = setup.prepare();
    rig.model.stop_recording();
    rig.model.fallback(Http::error(status));
    rig
}

#[track_caller]
fn report(server: &Server, status: i32) -> String {
    let ran = server.cli(&["doctor"]);
    assert_eq!(ran.code, Some(status), "{ran:?}");
    assert_lacks(format!("{ran:?}"), "CANARY");
    ran.stdout
}

#[track_caller]
pub fn assert_says(report: &str, verdict: &str, subject: &str, words: &str) {
    let about = |line: &str| line.strip_prefix(verdict).is_some_and(|rest| rest.trim_start().starts_with(subject));
    assert!(report.lines().any(|line| about(line) && line.contains(words)), "no {verdict} {subject}:\n{report}");
}

#[test]
fn a_sound_setup_passes_on_both_databases() {
    for (database, engine) in [(Database::Sqlite, "SQLite"), (Database::Postgres, "PostgreSQL")] {
        let setup =
            hosted().database(database).toml(format!("mcp.notes = {{ command = 'sh', args = ['{MCP_SERVER}'] }}"));
        let rig = answering(setup, 400);
        rig.server.start();
        let report = report(&rig.server, 0);
        assert!(report.lines().all(|line| line.starts_with("ok ")), "{report}");
        assert_says(&report, "ok", "database", engine);
        assert_says(&report, "ok", "mcp notes", "1");
        assert_says(&report, "ok", "sandbox", "runs");
        assert_eq!(report.matches(" provider ").count(), PROVIDERS.len(), "only those with a table:\n{report}");
    }
}

#[test]
fn a_fallback_that_could_not_take_over_is_named() {
    for (model, subject, words) in
        [("nowhere/m", "fallback_models", "nowhere"), ("xai/m", "provider xai", "XAI_API_KEY")]
    {
        let rig = answering(Setup::new().toml(format!("fallback_models = ['{model}']")).env("XAI_API_KEY", ""), 400);
        assert_says(&report(&rig.server, 1), "FAILED", subject, words);
    }
}

#[test]
fn it_says_what_commands_can_reach() {
    for (settings, verdict, words) in [
        ("always = true", "ok", "no host"),
        ("always = true, network = true", "ok", "all that the host can"),
        ("always = true, allowed_hosts = ['A.test', '*.b.test:81']", "ok", "only a.test, *.b.test:81"),
        ("allowed_hosts = ['a.test']", "warning", "sandbox.always"),
    ] {
        let rig = answering(Setup::new().toml(format!("sandbox = {{ {settings} }}")), 400);
        assert_says(&report(&rig.server, 0), verdict, "network", words);
    }
}

#[test]
fn one_run_names_every_fault_with_its_fix_and_no_secret() {
    let nobody = Port::reserve();
    let setup = hosted()
        .database(Database::Url(format!("postgres://candor:CANARY@127.0.0.1:{}/candor", nobody.number)))
        .toml(format!("providers.claude.base_url = 'http://127.0.0.1:{}/v1'", nobody.number))
        .toml("providers.responses.api_key_env = 'UNSET_KEY'\nmodel = 'nowhere/m'\nlog.format = 'xml'")
        .toml("mcp.notes.command = '/no/server'\nsandbox.bubblewrap = '/no/bwrap'")
        .env("CANDOR_SECRET_KEY", "CANARY")
        .env("CANDOR_LISTN", "x");
    let report = report(&answering(setup, 401).server, 1);
    for (subject, fix) in [
        ("configuration", "text or json"),
        ("configuration", "openssl rand"),
        ("database", "host and port in database_url"),
        ("model", "[providers.nowhere]"),
        ("provider chat", "refused the key"),
        ("provider claude", "`base_url`"),
        ("provider responses", "Set UNSET_KEY"),
        ("mcp notes", "[mcp.notes]"),
        ("sandbox", "Install bubblewrap"),
    ] {
        assert_says(&report, "FAILED", subject, fix);
    }
    assert_says(&report, "warning", "configuration", "CANDOR_LISTN");
}

#[test]
fn a_file_that_cannot_be_loaded_is_the_only_finding() {
    let report = report(&Setup::new().toml("retry.atempts = 3").prepare().server, 1);
    assert_says(&report, "FAILED", "configuration", "atempts");
    assert_eq!(report.lines().count(), 1);
}

#[test]
fn what_only_tenants_need_is_a_warning_elsewhere() {
    let broken = Setup::new().toml("sandbox.bubblewrap = '/bin/false'");
    assert_says(&report(&answering(broken.clone(), 400).server, 0), "warning", "sandbox", "user namespaces");
    let always = broken.toml("sandbox.always = true");
    assert_says(&report(&answering(always, 400).server, 1), "FAILED", "sandbox", "seccomp=unconfined");

    let keyless = hosted().env("CANDOR_SECRET_KEY", SECRET_KEY).provider("api_key_env = 'UNSET_KEY'");
    assert_says(&report(&keyless.prepare().server, 0), "warning", "provider chat", "their own key");
}

#[test]
fn a_data_folder_that_is_unusable_or_not_the_shared_one_fails() {
    let rig = answering(Setup::new().database(Database::Postgres), 400);
    rig.server.start();
    rig.write("file", "");
    for (folder, fix) in [("file/below", "Set data_dir"), ("elsewhere", "Mount the same volume")] {
        let node = rig.prepare_node(Setup::new().env("CANDOR_DATA_DIR", rig.repo.join(folder).display()));
        assert_says(&report(&node, 1), "FAILED", "data folder", fix);
    }
}

#[test]
fn a_shell_that_is_missing_or_outside_the_sandbox_fails() {
    let missing = answering(Setup::new().toml("commands.shell = '/no/shell'"), 400);
    assert_says(&report(&missing.server, 1), "FAILED", "shell", "`commands.shell`");

    let mut rig = answering(hosted(), 400);
    rig.sh("cp /bin/bash .");
    rig.server.env.insert("CANDOR_COMMANDS_SHELL".into(), rig.repo.join("bash").display().to_string());
    assert_says(&report(&rig.server, 1), "FAILED", "shell", "sandbox shows");
}

#[test]
fn a_secret_key_that_opens_no_stored_key_fails() {
    let mut rig = answering(hosted().env("CANDOR_SECRET_KEY", SECRET_KEY), 400);
    rig.server.start();
    rig.server.tenant("one").put("/provider-keys/chat", json!({"api_key": "sk-CANARY"})).expect(204);
    report(&rig.server, 0);
    for secret in [SECRET_KEY.repeat(2), String::new()] {
        rig.server.env.insert("CANDOR_SECRET_KEY".into(), secret);
        assert_says(&report(&rig.server, 1), "FAILED", "keys", "CANDOR_SECRET_KEY");
    }
}

#[test]
fn tenants_keys_with_auth_off_fail() {
    let rig = answering(Setup::new(), 400);
    rig.server.new_key("acme");
    assert_says(&report(&rig.server, 1), "FAILED", "keys", "auth.required = true");
}

#[test]
fn each_limit_is_in_force_or_off_or_has_a_reason() {
    let plain = report(&answering(hosted(), 400).server, 0);
    assert_says(&plain, "ok", "cpu limit", "off");
    assert_says(&plain, "ok", "disk limit", "off");
    assert_says(&plain, "ok", "seccomp", "in force");

    // No volume is as large as this limit.
    let setup = hosted()
        .toml("commands = { max_cpu_percent = 50, cgroup = '/no/cgroup' }")
        .toml("sandbox = { max_tenant_disk_mb = 1099511627776, seccomp = 'off' }");
    let rig = answering(setup, 400);
    let wanting = report(&rig.server, 1);
    assert_says(&wanting, "FAILED", "cpu limit", "/no/cgroup is no cgroup v2 folder");
    assert_says(&wanting, "FAILED", "disk limit", "Not in force");
    assert_says(&wanting, "ok", "seccomp", "off");

    rig.server.start();
    let session = rig.server.tenant("acme").create(json!({}));
    assert_eq!(session.post("/tasks?wait_seconds=50", json!({"command": "true"})).ok()["exit_code"], 0);
    wait_until("the log names both", || {
        ["no cgroup v2", "no limit on disk"].iter().all(|words| rig.server.log().contains(words))
    });
}
