//! Who may use a runner, what it is told, and what is refused.

use super::*;

#[test]
fn a_runner_sees_none_of_the_servers_folders_and_the_server_keeps_none_of_its_files() {
    let rig = with_runner().start();
    let look = bash(format!("ls -A {}; echo plum > plum.txt; env", rig.data_dir.display()));
    let (session, folder) = remote(&rig, json!({}), script![look]);
    let said = session.prompt("Go.").ok().results()[0]["result"]["stdout"].str().to_owned();
    assert!(!said.contains("CANARY") && !said.contains("database-id"), "{said}");
    session.get("").ok().assert_fits(json!({"runner": "box", "managed": true}));
    assert!(folder.0.starts_with(&rig.runner().data_dir) && folder.read("plum.txt") == "plum\n");
    assert_eq!(rig.sh(&format!("find {} -path '*{}*'", rig.data_dir.display(), session.id)), "");
    assert_lacks(rig.session(script![bash("env")]).prompt("Go.").ok().results()[0].to_string(), RUNNER_TOKEN);
}

#[test]
fn a_tenant_uses_the_default_runner_and_those_of_its_policy_and_is_confined_there() {
    let other = "runners.other = { url = 'http://127.0.0.1:1', token_env = 'BOX_TOKEN' }";
    let rig = with_runner().toml("auth.required = true").toml(other).prepare();
    let config = fs::read_to_string(&rig.server.config).unwrap();
    fs::write(&rig.server.config, config.replace(":1\"", &format!(":{}\"", rig.runner().port))).unwrap();
    rig.server.start();
    let client = rig.server.tenant("one");
    assert_contains(client.post("/sessions", json!({"runner": "other"})).refused(403), "only [box]");
    let set_policy = |policy: Value| {
        rig.write("policy.json", policy.to_string());
        rig.server.cli(&["tenants", "set", "one", "--policy", "repo/policy.json"])
    };
    assert_contains(set_policy(json!({"runners": ["none"]})).stderr, "[box, other]");
    set_policy(json!({"runners": ["other"]})).ok();

    let neighbour = rig.server.tenant("two").create(json!({}));
    rig.model.script(script![bash(format!("ls {}", neighbour.workspace().display()))]);
    let session = client.create(json!({"runner": " Other", "approval_policy": "yolo"}));
    assert_eq!(session.prompt("Go.").ok().results()[0]["is_error"], true);
    set_policy(json!({})).ok();
    session.post("/fork", json!({})).refused(403);
}

#[test]
fn the_servers_sandbox_binds_its_runners() {
    let rig = Setup::new().toml("sandbox.always = true").runner("sandbox.always = false").start();
    let (session, _) = remote(&rig, json!({}), script![bash(format!("ls {}", rig.repo.display()))]);
    assert_eq!(session.prompt("Go.").ok().results()[0]["is_error"], true);
}

#[test]
fn a_wrong_option_or_setting_is_refused_with_its_cause() {
    let rig = with_runner().start();
    assert_contains(rig.server.post("/sessions", json!({"runner": "none"})).refused(422), "[box]");
    assert_contains(
        rig.server.post("/sessions", json!({"runner": "box", "repo_path": rig.repo})).refused(422),
        "only one",
    );
    for (settings, cause) in [
        ("runner = 'none'", "no [runners.none]"),
        ("runners.box.url = '10.0.0.7:4190'", "needs a `url`"),
        ("runners.box.token_env = 'UNSET'", "its token in UNSET"),
        ("runners.box.start = ['true']", "either `url`"),
        ("runners.box.sandbox = false", "many sessions"),
        ("runners.box.ca_file = '/dev/null'", "no certificate"),
        ("runners.'a:b'.start = ['true']", "needs a name"),
    ] {
        assert_contains(rig.prepare_node(Setup::new().toml(settings)).refuses_to_start(), cause);
    }

    let runner = |token: &str, data_dir: &std::path::Path, settings: &str| {
        rig.write("runner.toml", settings);
        let mut command = rig.server.command(&["runner", "--listen", "127.0.0.1:0", "--config", "repo/runner.toml"]);
        Ran::of(command.arg("--data-dir").arg(data_dir).env("CANDOR_RUNNER_TOKEN", token)).stderr
    };
    assert_contains(runner("short", &rig.repo, ""), "at least 16");
    assert_contains(runner(RUNNER_TOKEN, &rig.repo, "database_url = 'postgres://'"), "`database_url` is wrong");
    assert_contains(runner(RUNNER_TOKEN, &rig.data_dir, ""), "a server's data folder");
    assert_contains(runner(RUNNER_TOKEN, &rig.runner().data_dir, ""), "another runner");
}

#[test]
fn a_wrong_token_gets_nothing_and_the_doctor_says_so() {
    let rig = with_runner().start();
    rig.model.stop_recording();
    assert_contains(rig.server.cli(&["doctor"]).stdout, "accepts this server's token");
    for client in [(***rig.runner()).clone(), rig.runner().with_key("another-token-of-this-length")] {
        assert_eq!(
            client.try_send("POST", "/v1/sessions/a", r#"{"tenant": "", "order": "Create"}"#).unwrap().status,
            401
        );
    }
    assert_eq!(status_after_large_body(rig.runner(), "authorization: none", "POST", "/v1/sessions/a"), 401);
    let climb = rig.runner().with_key(RUNNER_TOKEN).try_send(
        "POST",
        "/v1/sessions/..%2F..",
        r#"{"tenant": "", "order": "Erase"}"#,
    );
    assert_eq!(climb.unwrap().status, 404);
    let doctor = rig.prepare_node(Setup::new().env("BOX_TOKEN", "another-token-of-this-length")).cli(&["doctor"]);
    assert!(doctor.code == Some(1) && doctor.stdout.contains("refuses this server's token"), "{doctor:?}");
}

#[test]
fn a_runner_is_reached_over_tls_and_only_with_a_trusted_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, new_key) =
        (folder.path().display(), "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes");
    let make = format!(
        r"cd {dir}; for name in ca other; do {new_key} -subj /CN=$name -keyout $name.key -out $name.pem; done
        {new_key} -subj /CN=runner -keyout runner.key -out runner.pem -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' ca.pem runner.pem runner.key"
    );
    Ran::of(std::process::Command::new("bash").args(["-ec", &make])).ok();
    let rig = Setup::new()
        .runner(format!("tls = {{ certificate_file = '{dir}/runner.pem', key_file = '{dir}/runner.key' }}"))
        .prepare();
    let trusting = |authority: &str| {
        let url = format!("https://127.0.0.1:{}", rig.runner().port);
        rig.prepare_node(
            Setup::new().toml(format!("runners.box = {{ url = '{url}', ca_file = '{dir}/{authority}.pem' }}")),
        )
    };
    let wary = trusting("other");
    wary.start();
    assert_contains(wary.post("/sessions", json!({})).refused(503), "certificate is not trusted");
    wary.stop();

    let node = trusting("ca");
    node.start();
    rig.model.script(script![bash("echo sealed")]);
    let turn = node.create(json!({"approval_policy": "yolo"})).prompt("Go.").ok();
    assert_eq!(turn.results()[0]["result"]["stdout"], "sealed\n");
}

#[test]
fn a_restored_backup_goes_on_with_the_workspace_on_its_runner() {
    let rig = with_runner().database(Database::Sqlite).start();
    let (session, folder) = remote(&rig, json!({}), script![bash("echo 1 >> count"), "Done.", bash("echo 2 >> count")]);
    session.prompt("Go.").ok();
    rig.server.cli(&["backup", "copy"]).ok();
    session.prompt("Go.").ok();
    rig.server.stop();
    let restored = rig.prepare_node(Setup::new().toml(format!("data_dir = {:?}", rig.folder().join("restored"))));
    restored.cli(&["restore", "copy"]).ok();
    restored.start();
    // This call has the id of the one that the backup has forgotten, and must not get that one's result.
    rig.model.script(script![bash("echo 3 >> count")]);
    restored.attach(&session.id).prompt("Go.").ok();
    assert_eq!(folder.read("count"), "1\n2\n3\n");
}

#[test]
fn a_shell_that_outlives_its_node_is_replaced_when_the_next_asks_for_the_sandbox() {
    let rig = with_runner().database(Database::Sqlite).start();
    let look = || bash(format!("ls {}", rig.repo.display()));
    let (session, _) = remote(&rig, json!({}), script![look(), "Done.", look()]);
    assert_eq!(session.prompt("Go.").ok().results()[0]["is_error"], false);
    rig.server.stop();
    let strict = rig.prepare_node(Setup::new().toml("sandbox.always = true"));
    strict.start();
    assert_eq!(strict.attach(&session.id).prompt("Go.").ok().results()[0]["is_error"], true);
}
