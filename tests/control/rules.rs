//! `rules`, `read_only` and the scope `subcommand`, through the gate.

use super::*;

fn on_command(action: &str, command: &str) -> Value {
    json!({"tool": "bash_run", "command": command, "action": action})
}

/// Approves every request with `scope`, and gives them all.
fn approving(session: &Session, scope: &str) -> Vec<Value> {
    let mut stream = session.start("Go.");
    let requests = stream.by_ref().filter(|event| event["type"] == "ApprovalRequest");
    let answer = |request: &Value| json!({"request_id": request["request_id"], "approved": true, "scope": scope});
    let asked = requests.inspect(|request| drop(session.post("/approve", answer(request)).ok())).collect();
    stream.turn().ok();
    asked
}

fn commands(requests: &[Value]) -> Vec<&str> {
    requests.iter().map(|request| request["tool_call"]["arguments"]["command"].str()).collect()
}

#[test]
fn an_ask_rule_beats_yolo_and_grants_and_an_allow_rule_beats_the_policy() {
    let rig = Rig::start();
    let rules = json!([on_command("ask", "touch b"), on_command("allow", "mkdir *")]);
    let calls = || script![bash("touch a"), bash("touch b"), bash("touch b"), bash("touch c"), bash("mkdir -p d")];
    let asked = approving(&rig.session_with(json!({"rules": rules}), calls()), "session");
    assert_eq!(commands(&asked), ["touch b", "touch b"]);
    assert_eq!(asked[0]["covers"], json!({"session": null, "subcommand": null}));
    let asked = approving(&rig.session_with(json!({"rules": rules, "approval_policy": "auto"}), calls()), "session");
    assert_eq!(commands(&asked), ["touch a", "touch b", "touch b"]);
}

#[test]
fn a_subcommands_approval_says_what_it_covers_and_outlasts_a_crash() {
    let rig = Rig::start();
    let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("git status")]);
    let covers = approving(&session, "subcommand")[0]["covers"].clone();
    assert_contains(covers["session"].str(), "`git`");
    assert_contains(covers["subcommand"].str(), "`git status`");
    rig.server.crash();
    rig.model.script(script![bash("git status -s"), bash("git diff")]);
    assert_eq!(commands(&approving(&session, "once")), ["git diff"]);
}

#[test]
fn a_path_is_judged_however_it_is_spelt_here_and_on_a_runner() {
    for setup in [Setup::new().on_server(), Setup::new().runner("")] {
        let rig = setup.start();
        let rules = json!([{"tool": "file_read", "path": "keys", "action": "deny"}]);
        let session = rig.session_with(json!({"rules": rules, "repo_path": null}), script![]);
        let root = session.workspace();
        rig.sh(&format!(
            "cd {root:?}; mkdir keys src; echo plum CANARY > keys/prod.pem; echo plum > src/a; ln -s keys door
             ln -s ../keys/prod.pem src/link; echo 'ignored/' > .gitignore; mkdir -p ignored/keys; echo CANARY > ignored/keys/b"
        ));
        let read = |path: &str| call("file_read", json!({"path": path}));
        let patch =
            |body: &str| call("file_patch", json!({"patch": format!("*** Begin Patch\n{body}*** End Patch\n")}));
        let denied = vec![
            read("src/../keys/prod.pem"),
            read("door/prod.pem"),
            read("src/link"),
            read(root.join("keys/prod.pem").to_str().unwrap()),
            call("grep_search", json!({"pattern": "plum", "path": "door"})),
            call("glob_files", json!({"pattern": "../door/*", "directory": "src"})),
            call("file_replace", json!({"path": "src/link", "old": "plum CANNERY", "new": ""})),
            write("door/new"),
            patch("*** Add File: src/b\n+b\n*** Delete File: door/prod.pem\n"),
            patch("*** Update File: src/a\n*** Move to: door/a\n"),
            patch("*** Update File: keys/prod.pem\n*** Move to: src/c\n"),
        ];
        let count = denied.len();
        let looks = reply![
            call("grep_search", json!({"pattern": "plum"})),
            call("grep_search", json!({"pattern": "CANARY"})),
            call("glob_files", json!({"pattern": "**/*"})),
            read("."),
            read("keyss/prod.pen")
        ];
        rig.model.script(script![denied, looks]);
        let turn = session.prompt("Go.").ok();
        assert_eq!(outcomes(&turn)[..count], vec!["not_run"; count]);
        assert_eq!(turn.end["denied_calls"], count);
        let shown = told(&turn)[count..].join("\n");
        for wanted in ["src/a:1:plum", "keeps some paths from being searched"] {
            assert_contains(&shown, wanted);
        }
        for secret in ["CANARY", "keys/", "prod.pem"] {
            assert_lacks(&shown, secret);
        }
        assert_eq!(rig.sh(&format!("cd {root:?}; echo keys/* src/*")), "keys/prod.pem src/a src/link");
    }
}

#[test]
fn an_allowed_folder_does_not_allow_where_its_links_lead() {
    let rig = Rig::start();
    rig.sh("mkdir docs src; ln -s ../src docs/code");
    let rules = json!([{"tool": "file_*", "path": "docs/**", "action": "allow"}]);
    let calls = script![write("docs/a"), write("docs/code/a"), write("docs/../a")];
    let asked = approving(&rig.session_with(json!({"rules": rules, "approval_policy": "auto"}), calls), "once");
    let paths = asked.iter().map(|request| request["tool_call"]["arguments"]["path"].str());
    assert_eq!(Vec::from_iter(paths), ["docs/code/a", "docs/../a"]);
}

#[test]
fn a_patch_binds_a_running_turn_and_beats_a_pending_approval() {
    let rig = Rig::start();
    for patch in [json!({"rules": [on_command("deny", "touch *")]}), json!({"read_only": true})] {
        let session = rig.session_with(json!({"approval_policy": "auto"}), script![bash("touch ran")]);
        let mut stream = session.start("Go.");
        let asked = stream.until("ApprovalRequest");
        session.patch(patch.clone()).ok().assert_fits(patch);
        session.approve(&asked, true);
        assert_eq!((outcomes(&stream.turn().ok()), rig.exists("ran")), (vec!["not_run"], false));
        assert_contains(
            session.patch(json!({"rules": [{"tool": "bash", "action": "deny"}]})).refused(422),
            "rules[0].tool",
        );
        session.patch(json!({"rules": vec![on_command("deny", "a"); 129]})).refused(413);
    }
}

#[test]
fn rules_and_read_only_bind_a_child_on_a_runner_after_a_crash() {
    let rig = Setup::new().runner("").toml("cluster.on_restart = 'continue'").start();
    for mut options in [json!({"rules": [on_command("deny", "touch *")]}), json!({"read_only": true})] {
        options["repo_path"] = Value::Null;
        let replies = script![child("Touch."), reply!["Lost", &Gate::new()], bash("touch ran"), "Denied.", "Done."];
        let session = rig.session_with(options, replies);
        let lost = session.start("Go.").until("StreamDelta");
        rig.server.crash();
        let turn = session.stored_turn(lost["turn_id"].str()).ok();
        assert_eq!((turn.end["denied_calls"].int(), session.workspace().join("ran").exists()), (1, false));
    }
}
