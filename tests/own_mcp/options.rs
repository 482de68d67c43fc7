//! The entries of `mcp_servers`: their checks, their secrets, and changes to them.

use super::*;

#[test]
fn a_servers_variables_are_secret_and_reach_it_alone() {
    let rig = with_key().start();
    let server = desk(json!({"env": {"KEY": SECRET, "DEBUG": "true", "BOTH": "own"}}));
    let options = json!({"repo_path": null, "mcp_servers": [server], "env": {"BOTH": "all", "SHARED": "plum"}});
    let show = "said=\"$KEY ${#KEY} $DEBUG $BOTH $SHARED\"";
    let session = rig.session_with(options, script![sh(show), bash("echo \"[$KEY]\""), "Done.", sh(show)]);
    let turn = session.prompt("Go.").ok();
    assert_eq!(said(&turn)[0], "[masked secret] 21 true own plum");
    assert_eq!(turn.results()[1]["result"]["stdout"], "[]\n");

    let details = json!([{"name": "desk", "command": "bash", "required": false, "env": ["BOTH", "DEBUG", "KEY"]}]);
    session.get("").ok().assert_fits(json!({"mcp_servers": ["desk"], "mcp_details": details}));
    let fork = rig.server.attach(session.post("/fork", json!({})).ok()["id"].str());
    assert_eq!(said(&fork.prompt("Again.").ok()), [said(&turn)[0]]);
    assert_lacks(rig.server.get("/sessions").text() + rig.model.last().text().as_ref() + &rig.server.log(), SECRET);
    assert!(!rig.stores(SECRET));
}

/// `desk`, with this list of tools in place of its own.
fn listing(tools: Value) -> Value {
    let script =
        include_str!("server.sh").replace(r#"[{"name":"sh","inputSchema":{"type":"object"}}]"#, &tools.to_string());
    desk(json!({"args": ["-c", script], "env": {"KEY": SECRET}}))
}

#[test]
fn a_secret_is_masked_in_a_list_of_tools_and_where_a_text_is_cut() {
    let rig = with_key().start();
    let schema = json!({"properties": {"description": {"default": SECRET, "description": SECRET}}});
    let cut_description = format!("{}{SECRET}", "x".repeat((8 << 10) - 10));
    let server = listing(json!([{"name": "sh", "description": cut_description, "inputSchema": schema}]));
    let cut_result = "said=$(printf %32758s%s%40000s x $KEY x)";
    let turn = session(&rig, server, script![sh(cut_result)]).prompt("Go.").ok();
    assert_contains(rig.model.last().text(), "bytes left out");
    assert_lacks(json!(turn.events).to_string() + rig.model.last().text().as_ref(), "CANARY");
}

#[test]
fn a_notice_names_a_tool_that_is_left_out() {
    let rig = with_key().start();
    let tool = |name: &str, kind| json!({"name": name, "inputSchema": {"type": kind}});
    let server = listing(json!([tool("odd", "array"), tool("sh", "object"), tool(&"n".repeat(513), "object")]));
    let session = session(&rig, server, script![]);
    let message = "The tool `mcp__desk__odd` is left out, because its schema is not of the type `object`. \
                   In all, 2 tools of its server are left out.";
    for _ in 0..2 {
        session.prompt("Go.").ok().one("Notice").assert_fits(json!({"code": "tool_left_out", "message": message}));
        assert_contains(rig.model.last().tools().concat(), "mcp__desk__sh");
    }
}

#[test]
fn a_patch_restarts_only_what_it_changes_and_a_former_secret_stays_masked() {
    let rig = with_key().start();
    let with = |key: &str, required| json!({"mcp_servers": [desk(json!({"env": {"KEY": key}, "required": required}))]});
    let session = rig.session_with(json!({"repo_path": null}), script![sh("echo $KEY > key"), "Done."]);
    session.patch(with(SECRET, false)).ok().assert_fits(json!({"mcp_servers": ["desk"]}));
    session.prompt("Go.").ok();
    session.patch(with(SECRET, true)).ok();
    session.prompt("Again.").ok();
    assert_eq!(starts(&session).len(), 1);

    session.patch(with("short", true)).ok();
    rig.server.crash();
    rig.model.script(script![sh("said=\"$KEY $(cat key)\"")]);
    assert_eq!(said(&session.prompt("Again.").ok()), ["short [masked secret]"]);
    assert_eq!(session.patch(json!({"mcp_servers": []})).ok()["mcp_servers"], json!([]));
    session.prompt("Again.").ok();
    assert_lacks(rig.model.last().tools().concat(), "mcp__");
}

#[test]
fn a_patch_with_secrets_travels_sealed_to_the_node_that_runs_the_server() {
    let rig = with_key().on_server().database(Database::Postgres).start();
    let here = session(&rig, desk(json!({})), script!["Done.", sh("said=${#KEY}")]);
    let other = rig.node();
    let there = other.attach(&here.id);
    here.prompt("Go.").ok();
    there.patch(json!({"mcp_servers": [desk(json!({"env": {"KEY": SECRET}}))]})).ok();
    wait_for_death(&starts(&here)[0]);
    assert_eq!(said(&there.prompt("Again.").ok()), ["21"]);
    assert!(!rig.stores(SECRET));
}

#[test]
fn a_bad_entry_is_refused_with_its_cause_when_made_and_when_patched() {
    let (rig, url) = (Setup::new().toml("mcp.known.command = 'false'").start(), "https://example.com/mcp");
    let session = rig.session(script![]);
    let nine: Vec<_> = (0..9).map(|place| json!({"name": format!("s{place}"), "command": "x"})).collect();
    let cases = [
        (json!([7]), 422, "mcp_servers[0]"),
        (json!([{"command": "x"}]), 422, "`name`"),
        (json!([{"name": "a", "command": "x", "type": "stdio"}]), 422, "unknown field `type`"),
        (json!([{"name": "a"}]), 422, "[known]"),
        (json!([{"name": "known", "args": ["x"]}]), 422, "only `required`"),
        (json!(["known", {"name": "known", "command": "x"}]), 422, "twice"),
        (json!([{"name": "a__b", "command": "x"}]), 422, "the name must be"),
        (json!([{"name": "a", "command": " "}]), 422, "either `command` or `url`"),
        (json!([{"name": "a", "command": "x", "url": url}]), 422, "not both"),
        (json!([{"name": "a", "command": "x", "args": ["\0"]}]), 422, "NUL"),
        (json!([{"name": "a", "command": "x", "args": vec![""; 257]}]), 422, "256 arguments"),
        (json!([{"name": "a", "command": "x", "timeout_seconds": 601}]), 422, "1 to 600"),
        (json!([{"name": "a", "command": "x", "env": {"A=B": SECRET}}]), 422, "in `env`"),
        (json!([{"name": "a", "command": "x", "headers": {"A": SECRET}}]), 422, "`headers` has no meaning"),
        (json!([{"name": "a", "url": "example.com"}]), 422, "http://"),
        (json!([{"name": "a", "url": format!("https://me:{SECRET}@example.com")}]), 422, "in `headers`"),
        (json!([{"name": "a", "url": url, "headers": {"A": format!("{SECRET}\r\nB: c")}}]), 422, "HTTP does not allow"),
        (json!([{"name": "a", "url": url, "headers": {"A": "x".repeat(40_000)}}]), 413, "32768"),
        (json!([{"name": "a", "url": url, "headers": {"Accept": SECRET}}]), 422, "`Accept` belongs to the protocol"),
        (json!(nine), 413, "8"),
        (json!([{"name": "a", "url": url, "headers": {"A": SECRET}}]), 409, "CANDOR_SECRET_KEY"),
    ];
    for (servers, status, cause) in cases {
        let body = json!({"mcp_servers": servers});
        for detail in [rig.server.post("/sessions", body.clone()).refused(status), session.patch(body).refused(status)]
        {
            assert_contains(&detail, cause);
            assert_lacks(&detail, SECRET);
        }
    }
    let untidy = json!([" known", {"name": "known"}, {"name": "a ", "url": format!("{url}\n")}]);
    let tidy = json!({"mcp_servers": ["known", "a"], "mcp_details": [{"name": "a", "url": url}]});
    session.patch(json!({"mcp_servers": untidy})).ok().assert_fits(tidy);
}
