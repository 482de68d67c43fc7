//! Servers with a `command`: where they run, and for how long.

use super::*;

#[test]
fn a_server_runs_in_the_workspace_and_keeps_its_state_between_turns() {
    let rig = Rig::start();
    let session = session(&rig, desk(json!({})), script![sh("kept=plum; said=$PWD"), bash("true"), "Done."]);
    assert!(starts(&session).is_empty());
    let turn = session.prompt("Go.").ok();
    assert_eq!(said(&turn)[0], session.workspace().to_str().unwrap());
    assert_lacks(turn.results()[1].to_string(), "small MCP server");
    assert_eq!(session.get("/tasks").ok()["tasks"], json!([]));

    rig.model.script(script![sh("said=$kept")]);
    assert_eq!(said(&session.prompt("Again.").ok()), ["plum"]);
    assert_eq!(starts(&session).len(), 1);
}

#[test]
fn a_server_is_as_confined_as_commands_are() {
    let (listed, other) = (Site::start(), Site::start());
    let rig = sandboxed(&[&listed.host]).start();
    let outside = rig.folder().join("outside");
    fs::write(&outside, "plum").unwrap();
    let script = script![
        sh(&format!("said=$USER:$CANDOR_SECRET_KEY$MODEL_KEY:$(cat {})", outside.display())),
        sh(&format!("{} >/dev/null; {} >/dev/null", listed.fetch("/listed"), other.fetch("/other"))),
    ];
    assert_eq!(said(&session(&rig, desk(json!({})), script).prompt("Go.").ok())[0], "sandbox::");
    assert_eq!(json!([listed.asked(), other.asked()]), json!([["/listed"], []]));
}

#[test]
fn a_tenant_needs_no_grant_and_its_server_follows_its_policy() {
    let site = Site::start();
    let rig = Setup::new().toml("auth.required = true\nmcp.desk.command = 'false'").start();
    let set_hosts =
        |hosts| crate::hosting::admin(&rig.server).put("/admin/tenants/acme", json!({"allowed_hosts": hosts})).ok();
    set_hosts(json!([site.host]));
    let session =
        rig.server.tenant("acme").create(json!({"approval_policy": "yolo", "mcp_servers": [desk(json!({}))]}));
    let fetch = || sh(&format!("{} >/dev/null; said=$USER", site.fetch("/a")));
    rig.model.script(script![fetch(), "Done.", fetch()]);
    assert_eq!(said(&session.prompt("Go.").ok()), ["sandbox"]);
    set_hosts(json!([]));
    assert_eq!(said(&session.prompt("Again.").ok()), ["sandbox"]);
    assert_eq!(site.asked(), ["/a"]);
}

#[test]
fn a_failure_says_that_a_server_still_runs_and_its_edits_can_be_reverted() {
    let rig = Rig::start();
    let session = session(&rig, desk(json!({})), script![sh("echo x > made"), Http::error(401)]);
    let turn = session.prompt("Go.").failed("provider_auth").with_effects("tool_completed", "unsafe");
    turn.effects.assert_fits(json!({"still_running": true, "calls": [{"kind": "external"}]}));
    assert!(session.workspace().join("made").exists());
    session.post(&format!("/turns/{}/revert", turn.id), json!({})).ok();
    assert!(!session.workspace().join("made").exists());
}

#[test]
fn a_server_that_dies_or_floods_leaves_its_call_unknown_and_is_started_anew() {
    let rig = Rig::start();
    let holds_the_pipe = "setsid sleep 300 & exit 1";
    let flood = "head -c 5000000 /dev/zero | tr '\\0' ' '";
    let script = script![sh(holds_the_pipe), sh(flood), sh("said=back")];
    let session = session(&rig, desk(json!({})), script);
    let turn = session.prompt("Go.").ok();
    let unknown = json!({"outcome": "unknown"});
    json!(turn.results()).assert_fits(json!([unknown, unknown, {"display_result": "back"}]));
    for (text, cause) in said(&turn).into_iter().zip(["was lost", "size limit"]) {
        assert_contains(text, cause);
    }
    starts(&session)[..2].iter().for_each(|pid| wait_for_death(pid));
}

#[test]
fn a_server_that_hangs_is_killed_with_what_it_started() {
    let (rig, hang) = (Rig::start(), "setsid sleep 300 & echo $! >> starts; sleep 300");
    let session = session(&rig, desk(json!({"timeout_seconds": 1})), script![sh(hang)]);
    assert_contains(said(&session.prompt("Go.").ok())[0], "in time");
    starts(&session).iter().for_each(|pid| wait_for_death(pid));
}

#[test]
fn a_server_ends_with_its_session_its_entry_or_its_idle_time() {
    let rig = Rig::start();
    let [deleted, patched] = [(); 2].map(|()| session(&rig, desk(json!({})), script![]));
    let [of_deleted, of_patched] = [&deleted, &patched].map(|session| {
        session.prompt("Go.").ok();
        starts(session).remove(0)
    });
    deleted.delete("").ok();
    assert!(!is_alive(of_deleted) && is_alive(&of_patched));
    patched.patch(json!({"mcp_servers": []})).ok();
    wait_for_death(&of_patched);

    let rig = Setup::new().toml("commands.idle_seconds = 1").start();
    let idle = session(&rig, desk(json!({})), script!["Done.", sh("said=back")]);
    idle.prompt("Go.").ok();
    wait_for_death(&starts(&idle)[0]);
    assert_eq!(said(&idle.prompt("Again.").ok()), ["back"]);
}

#[test]
fn a_crash_ends_the_server_and_a_continued_turn_starts_it_again() {
    let (rig, gate) = (Setup::new().toml("cluster.on_restart = 'continue'").start(), Gate::new());
    let session = session(&rig, desk(json!({})), script![reply!["a", &gate], sh("said=back")]);
    let turn_id = session.start("Go.").until("StreamDelta")["turn_id"].clone();
    rig.server.crash();
    gate.open();
    session.get(&format!("/turns/{}?wait_seconds=50", turn_id.str())).ok().assert_fits(json!({"status": "completed"}));
    assert_contains(rig.model.last().news(), "back");
    wait_for_death(&starts(&session)[0]);
}

#[test]
fn on_a_runner_only_the_sessions_owner_has_a_server() {
    let rig = Setup::new().runner("").database(Database::Postgres).start();
    let here = session(&rig, desk(json!({})), script!["Done.", sh("said=there"), "Done.", sh("said=here")]);
    let other = rig.node();
    here.prompt("Go.").ok();
    assert_eq!(said(&other.attach(&here.id).prompt("Again.").ok()), ["there"]);
    wait_for_death(&starts(&here)[0]);
    assert_eq!(said(&here.prompt("Again.").ok()), ["here"]);
    wait_for_death(&starts(&here)[1]);
}

#[test]
fn a_notice_says_why_a_server_is_missing() {
    let rig = Rig::start();
    let cases = [
        (json!({"command": "no-such-program"}), "was not found"),
        (json!({"command": "/etc/passwd"}), "executable"),
        (json!({"args": ["-c", "echo CANARY >&2"]}), "ended before the handshake"),
        (json!({"args": ["-c", "sleep 300"], "connect_timeout_seconds": 1}), "did not answer"),
        (json!({"args": ["-c", "cat /dev/zero"]}), "size limit"),
    ];
    for (fields, cause) in cases {
        let turn = session(&rig, desk(fields), script![]).prompt("Go.").ok();
        assert_contains(notice(&turn), cause);
        assert_lacks(json!(turn.events).to_string() + &rig.server.log(), "CANARY");
        assert_contains(rig.model.last().text(), "their tools are missing: desk");
    }
}

#[test]
fn a_required_server_fails_the_turn_until_it_is_mended() {
    let rig = Setup::new().toml("mcp.broken.command = 'false'").start();
    let session = session(&rig, json!({"name": "broken", "required": true}), script![sh("said=mended")]);
    let turn = session.prompt("Go.").failed("tool_fatal").with_effects("none", "safe");
    assert_eq!((turn.end["origin"]["stage"].str(), rig.model.count()), ("load_state", 0));
    assert_contains(turn.end["error"].str(), "`broken` is unreachable: its program ended");

    session.patch(json!({"mcp_servers": [desk(json!({"required": true}))]})).ok();
    assert_eq!(said(&session.resume().ok()), ["mended"]);
}

#[test]
fn a_required_server_that_does_not_come_back_fails_this_turn_and_the_next() {
    let rig = Rig::start();
    let once = format!("[ -e starts ] && exit\n{}", include_str!("server.sh"));
    let session = session(&rig, desk(json!({"required": true, "args": ["-c", once]})), script![sh("exit"), sh("")]);
    let turn = session.prompt("Go.").failed("tool_fatal").with_effects("unknown", "unsafe");
    json!(turn.results()).assert_fits(json!([{"outcome": "unknown"}, {"outcome": "not_run"}]));
    assert_eq!(session.prompt("Again.").failed("tool_fatal").end["origin"]["stage"], "load_state");
}
