//! A tenant reaches its own workspace and nothing else of the test's server, by command, tool or route.

use super::*;

const SECRET: &str = "CANARY-of-the-neighbour";

/// A tenant's session, and the workspace of another tenant with a file called `secret` in it.
fn beside_a_neighbour(rig: &Rig) -> (Session, String) {
    let neighbour = managed(&rig.server.tenant("one"));
    neighbour.prompt(SECRET).ok();
    fs::write(neighbour.workspace().join("secret"), SECRET).unwrap();
    (managed(&rig.server.tenant("two")), neighbour.workspace().display().to_string())
}

#[test]
fn a_command_sees_no_other_workspace_and_nothing_of_the_server() {
    let rig = hosted().env("CANDOR_SECRET_KEY", SECRET_KEY).env("OPERATORS", "CANARY").start();
    let (session, theirs) = beside_a_neighbour(&rig);
    let (data, config) = (rig.data_dir.display(), rig.server.config.display());
    let look = format!("cat {theirs}/secret {config}; grep -rah 'CANAR[Y]' {data}; env");
    rig.model.script(script![bash(look), bash("echo fine > a && cat a")]);
    let turn = session.prompt("Look.").ok();
    for hidden in ["CANARY", "data_dir", SECRET_KEY] {
        assert_lacks(turn.results()[0]["result"]["stdout"].str(), hidden);
    }
    assert_eq!(turn.results()[1]["result"]["stdout"], "fine\n");
    assert_eq!(run(&session, &format!("cat {theirs}/secret"))["exit_code"], 1);
    assert_eq!(written(&session.workspace().join("a")), "fine");
}

#[test]
fn a_command_has_a_network_only_if_it_is_granted() {
    let rig = hosted().toml("sandbox.network = true").start();
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", rig.server.port);
    assert_eq!(run(&managed(&rig.server.tenant("one")), &connect)["exit_code"], 1);
    assert_eq!(run(&managed(&tenant_with(&rig.server, "two", json!({"network": true}))), &connect)["exit_code"], 0);
}

#[test]
fn local_commands_are_confined_on_request() {
    for (always, status) in [(false, 0), (true, 1)] {
        let rig = Setup::new().toml(format!("sandbox.always = {always}")).start();
        let read = format!("cat {}", rig.server.config.display());
        assert_eq!(run(&rig.session(script![]), &read)["exit_code"], status);
    }
}

#[test]
fn memory_file_size_and_processes_are_limited() {
    let rig = hosted().toml("sandbox = { max_memory_mb = 64, max_file_mb = 1, max_processes = 16 }").start();
    let session = managed(&rig.server.tenant("one"));
    let buffer = |megabytes| run(&session, &format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count=1"));
    assert_eq!(buffer(8)["exit_code"], 0);
    assert_contains(buffer(128)["stderr"].str(), "memory exhausted");

    assert_ne!(run(&session, "head -c 3000000 /dev/zero > big")["exit_code"], 0);
    assert_eq!(fs::metadata(session.workspace().join("big")).unwrap().len(), 1 << 20);

    // A fork fails, or under root all are killed. Either way the shell does not get to its end.
    let many = run(&session, "sh -c 'for n in $(seq 40); do sleep 40 & done; wait; echo all'");
    assert!(many["exit_code"] != 0 && many["stdout"] == "", "{many}");
    assert_eq!(run(&managed(&session.client), "true")["exit_code"], 0);
}

#[test]
fn nothing_runs_if_the_sandbox_cannot_start() {
    // One is missing, and the other stands for a host that refuses it.
    for program in ["/no/bwrap", "/bin/false"] {
        let rig = hosted().toml(format!("sandbox.bubblewrap = '{program}'")).start();
        let session = managed(&rig.server.tenant("one"));
        rig.model.script(script![bash("touch ran")]);
        assert_contains(session.prompt("Go.").failed("tool_fatal").end["error"].str(), "sandbox");
        assert_eq!(rig.model.count(), 1);
        assert_contains(session.post("/tasks?wait_seconds=50", json!({"command": "touch ran"})).text(), "sandbox");
        assert!(!session.workspace().join("ran").exists());
        session.prompt("Just talk.").ok();
    }
}

#[test]
fn links_lead_no_tool_route_or_snapshot_out_of_the_workspace() {
    let rig = hosted().start();
    let (session, theirs) = beside_a_neighbour(&rig);
    rig.model.script(script![
        bash(format!("ln -s {theirs}/secret file; ln -s {theirs} folder")),
        call("file_read", json!({"path": "file"})),
        call("file_write", json!({"path": "folder/secret", "content": "changed"})),
        call("grep_search", json!({"pattern": "CANAR."})),
        bash("echo changed > file"),
    ]);
    let turn = session.prompt("Go.").ok();
    let failed: Vec<_> = turn.results().iter().map(|result| &result["is_error"]).collect();
    assert_eq!(json!(failed), json!([false, true, true, false, true]));
    assert_lacks(rig.model.last().text(), SECRET);

    let climb = format!("../{}/secret", theirs.rsplit('/').next().unwrap());
    for path in ["file", "folder/secret", &climb, &format!("{theirs}/secret")] {
        for method in ["GET", "PUT"] {
            let reply = session.send(method, &format!("/files/content?path={path}"), "changed");
            assert!((400..500).contains(&reply.status), "{method} {path}: {}", reply.status);
        }
    }
    assert!((400..500).contains(&session.get("/files?directory=folder").status));
    let fork = session.client.attach(session.post("/fork", json!({})).ok()["id"].str());
    for (session, route) in
        [(&session, "/diff"), (&session, "/files/search?regex=true&query=CANAR."), (&fork, "/workspace")]
    {
        let reply = session.get(route);
        reply.ok();
        assert_lacks(reply.text(), SECRET);
    }
    assert_eq!(fs::read_to_string(format!("{theirs}/secret")).unwrap(), SECRET);
}

#[test]
fn project_instructions_are_not_read_through_a_link() {
    let rig = hosted().start();
    let (session, theirs) = beside_a_neighbour(&rig);
    assert_eq!(run(&session, &format!("ln -s {theirs}/secret AGENTS.md"))["exit_code"], 0);
    session.prompt("Go.").ok();
    assert_lacks(rig.model.last().json.to_string(), SECRET);
}

#[test]
fn a_restore_writes_nothing_through_a_link() {
    let rig = hosted().start();
    let (session, theirs) = beside_a_neighbour(&rig);
    run(&session, "mkdir folder; echo mine > folder/secret");
    let checkpoint = session.post("/checkpoints", json!({"files": true})).ok();
    rig.model.script(script![bash(format!("rm -r folder; ln -s {theirs} folder"))]);
    session.prompt("Go.").ok();
    session.post(&format!("/checkpoints/{}/restore", checkpoint["checkpoint_id"].str()), json!({"files": true})).ok();
    assert_eq!(written(&session.workspace().join("folder/secret")), "mine");
    assert_eq!(fs::read_to_string(format!("{theirs}/secret")).unwrap(), SECRET);
}

#[test]
fn snapshots_run_nothing_that_a_workspace_configures() {
    let rig = hosted().start();
    let (session, mark) = (managed(&rig.server.tenant("one")), rig.repo.join("ran"));
    let configure = |setting| format!("git config {setting} 'touch {}'", mark.display());
    let settings = ["core.fsmonitor", "filter.all.clean", "diff.external"].map(configure).join(" && ");
    let prepared = run(&session, &format!("git init -q && {settings} && echo '* filter=all' > .gitattributes"));
    assert_eq!(prepared["exit_code"], 0, "{prepared}");
    rig.model.script(script![bash("echo new > a")]);
    let turn = session.prompt("Go.").ok();
    session.get(&format!("/turns/{}/diff", turn.id)).ok().assert_fits(json!({"files": [{"path": "a"}]}));
    session.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    assert!(!mark.exists());
}
