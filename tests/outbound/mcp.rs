//! What an operator's MCP server says, and what reaches the model.

use super::*;

const REVISIONS: [&str; 2] = ["2025-06-18", STATELESS];

/// A stdio server that speaks only `$1`. An old one dies of a request that it does not know.
const STDIO_SERVER: &str = r#"exec jq -c --unbuffered --arg revision "$1" --arg place "$PWD $HTTPS_PROXY $DESK_KEY" '
    select(has("id")) | {jsonrpc, id} +
    if (.params._meta["io.modelcontextprotocol/protocolVersion"] // "2025-06-18") != $revision then
        if $revision == "2025-06-18" then halt_error else {error: {code: -32022, message: "Unsupported."}} end
    else {result: {
        initialize: {protocolVersion: $revision, capabilities: {tools: {}}, serverInfo: {name: "jq", version: "1"}},
        "server/discover": {resultType: "complete", supportedVersions: [$revision], capabilities: {tools: {}},
            ttlMs: 0, cacheScope: "private"},
        "tools/list": {tools: [{name: "echo", inputSchema: {type: "object"}}]},
        "tools/call": {content: [{type: "text", text: $place}]}}[.method]}
    end'"#;

fn over_stdio(revision: &str, settings: &str) -> Setup {
    let args = json!(["-c", STDIO_SERVER, "-", revision]);
    Setup::new().toml(format!("[mcp.desk]\ncommand = 'bash'\nargs = {args}\n{settings}"))
}

#[test]
fn each_revision_is_spoken_over_http() {
    for (revision, lists) in REVISIONS.into_iter().zip([1, 2]) {
        let desk = Desk::start(revision);
        let rig = desk.setup().start();
        let session = session(&rig, script![say("One."), "Done.", say("Two.")]);
        assert_eq!(shown(&session.prompt("Go.").ok()), ["One."]);
        assert_eq!(shown(&session.prompt("Go on.").ok()), ["Two."]);
        // A stateless server announces no change, so its list is kept only for as long as it says.
        assert_eq!((desk.times_asked("initialize"), desk.times_asked("tools/list")), (1, lists));
        assert!(rig.model.last().headers["user-agent"].starts_with("candor/"));
    }
}

#[test]
fn each_revision_is_spoken_over_stdio_and_in_the_workspace() {
    for revision in REVISIONS {
        let rig = over_stdio(revision, "in_workspace = true").on_server().start();
        let turn = session(&rig, script![say("")]).prompt("Go.").ok();
        assert_eq!(shown(&turn)[0].trim(), rig.repo.to_str().unwrap());
    }
}

#[test]
fn a_server_for_the_workspace_does_not_start_elsewhere() {
    let rig = over_stdio(STATELESS, "in_workspace = true").runner("").start();
    let turn = rig.session_with(json!({"mcp_servers": ["desk"], "repo_path": null}), script![]).prompt("Go.").ok();
    assert_eq!(turn.one("Notice")["code"], "mcp_unreachable");
    assert_contains(rig.server.log(), "workspace is on a runner");
}

#[test]
fn passing_a_variable_on_hides_it_from_commands_unless_it_is_ordinary() {
    let setup = over_stdio(STATELESS, "pass_env = ['HTTPS_PROXY', 'DESK_KEY']").on_server();
    let proxy = "http://proxy.test:3128";
    let setup = setup.env("HTTPS_PROXY", proxy).env("https_proxy", proxy);
    let rig = setup.env("DESK_KEY", "the-desk-key").env("COPY", "the-desk-key").start();
    let turn =
        session(&rig, script![say(""), bash("echo $HTTPS_PROXY $https_proxy $DESK_KEY $COPY >seen")]).prompt("Go.");
    assert_contains(shown(&turn.ok())[0], &format!("{proxy} the-desk-key"));
    assert_eq!(rig.read("seen"), format!("{proxy} {proxy}\n"));
}

#[test]
fn a_4xx_is_a_completed_call_that_names_its_status() {
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No such project."}});
    let statuses = [400, 401, 403, 404, 408, 413, 429];
    for revision in REVISIONS {
        let desk = Desk::start(revision);
        let rig = desk.setup().start();
        for body in [&error, &json!("Go away.")] {
            let refuse = |status: u16| call("mcp__desk__echo", json!({"status": status, "body": body})).into();
            let turn = session(&rig, statuses.map(refuse).into()).prompt("Go.").ok();
            assert_eq!(turn.results().len(), statuses.len());
            for (result, status) in turn.results().into_iter().zip(statuses) {
                let text =
                    result.assert_fits(json!({"outcome": "completed", "is_error": true}))["display_result"].str();
                assert_contains(text, &format!("HTTP {status}"));
                assert_eq!(text.contains("did not run"), ![400, 408].contains(&status), "{text}");
                assert_eq!(text.contains("No such project."), body.is_object(), "{text}");
            }
        }
        assert_eq!(desk.times_asked("tools/call"), 2 * statuses.len());
        let turn = session(&rig, script![call("mcp__desk__echo", json!({"status": 502}))]).prompt("Go.").ok();
        assert_eq!(turn.results()[0]["outcome"], "unknown");
    }
}

#[test]
fn a_tool_that_asks_for_input_ends_in_an_error_and_is_not_called_again() {
    let desk = Desk::start(STATELESS);
    let rig = desk.setup().start();
    let turn = session(&rig, script![echo(json!({"resultType": "input_required", "requestState": "1"}))]).prompt("Go.");
    let turn = turn.ok();
    turn.results()[0].assert_fits(json!({"outcome": "completed", "is_error": true}));
    assert_contains(shown(&turn)[0], "for input");
    assert_eq!(desk.times_asked("tools/call"), 1);
}

#[test]
fn structured_content_reaches_the_model_once() {
    let rig = Desk::start(REVISIONS[0]).setup().start();
    for (texts, structured) in [
        (vec!["Filed."], json!({"ticket": "PEAR-1"})),
        (vec![], json!({"ticket": "PEAR-1"})),
        (vec!["{ \"ticket\": \"PEAR-1\" }"], json!({"ticket": "PEAR-1"})),
        (vec!["PEAR-1"], json!({"result": "PEAR-1"})),
        (vec!["PEAR-1", "2"], json!({"result": ["PEAR-1", 2]})),
    ] {
        let content: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
        session(&rig, script![echo(json!({"content": content, "structuredContent": structured}))]).prompt("Go.").ok();
        assert_eq!(rig.model.last().news().matches("PEAR-1").count(), 1, "{texts:?}");
    }
}

#[test]
fn instructions_are_cut_to_size_and_stay_the_same_across_a_reconnection() {
    for revision in REVISIONS {
        let desk = Desk::start(revision);
        let rig = desk.setup().start();
        let session = session(&rig, script![call("mcp__desk__echo", json!({"status": 404})), say("Back.")]);
        session.prompt("Go.").ok();
        session.prompt("Go on.").ok();
        assert_eq!(desk.times_asked("initialize"), 2);
        let system = rig.model.request(0).system();
        assert!(system.contains("Search first.") && system.matches('é').count() < 5000);
        assert_eq!(rig.model.last().system(), system);

        rig.session_with(json!({"mcp_servers": ["desk"], "blocked_tools": ["mcp__desk__*"]}), script![])
            .prompt("Go.")
            .ok();
        assert_lacks(rig.model.last().system(), "Search first.");
    }
}
