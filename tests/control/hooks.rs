//! The operator's `[[hooks]]`.

use std::fs;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

/// A hook that adds each question to the file `asked` in the server's folder, and then runs `script` with it as `$q`.
pub fn hook(on: &str, script: &str) -> String {
    let script = format!("read -r q; printf '%s\\n' \"$q\" >> asked; {script}");
    format!("[[hooks]]\non = '{on}'\ntimeout_seconds = 120\ncommand = {}\n", json!(["sh", "-c", script]))
}

pub fn answer_to(word: &str, answer: Value) -> String {
    format!("case $q in *{word}*) echo '{answer}';; esac")
}

pub fn asked(rig: &Rig) -> Vec<Value> {
    let lines = fs::read_to_string(rig.folder().join("asked")).unwrap_or_default();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_prompt_is_refused_before_it_is_stored_or_gets_context_and_so_does_a_childs() {
    let deny = answer_to("CANARY", json!({"decision": "deny", "reason": "No birds."}));
    let rig = Setup::new().toml(hook("prompt", &deny) + &hook("prompt", r#"echo '{"context": "Be brief."}'"#)).start();
    let session = rig.session(script![child("Find a CANARY.")]);
    assert_contains(session.post("/prompt", json!({"prompt": "A CANARY."})).refused(403), "No birds.");
    assert!(!rig.stores("CANARY"));
    asked(&rig)[0].assert_fits(json!({"on": "prompt", "session_id": session.id, "prompt": "A CANARY."}));

    let turn = session.prompt("Go.").ok();
    assert_contains(rig.model.request(0).text(), "Be brief.");
    assert_eq!((outcomes(&turn), rig.model.count()), (vec!["not_run"], 2));
    assert_contains(told(&turn)[0], "No birds.");
}

#[test]
fn a_call_that_a_hook_has_heard_of_outlasts_a_crash() {
    let rig = Setup::new().toml(hook("before_tool", "kill -9 $(cat server.pid)")).start();
    fs::write(rig.folder().join("server.pid"), rig.server.pid().to_string()).unwrap();
    let session = rig.session(script![bash("true")]);
    // The server may die before it has answered.
    let _reply = rig.server.try_send("POST", &session.path("/prompt"), r#"{"prompt": "Go."}"#);
    wait_until("the hook has killed the server", || !rig.server.is_running());
    rig.server.crash();
    let call = json!({"type": "ToolCallDelta", "call_id": asked(&rig)[0]["call_id"]});
    assert!(session.journal().iter().any(|event| event.fits(&call)));
}

#[test]
fn ask_beats_yolo_and_its_words_outlast_a_crash() {
    let ask = answer_to("touch", json!({"decision": "ask", "context": "Mind the cat."}));
    let rig = Setup::new().runner("").toml("cluster.on_restart = 'continue'").toml(hook("before_tool", &ask)).start();
    let session = rig.session_with(json!({"repo_path": null}), script![child("Go on."), bash("touch ran")]);
    let request = session.start("Go.").until("ApprovalRequest");
    rig.server.crash();
    session.approve(&request, true);
    session.stored_turn(request["turn_id"].str()).ok();
    assert!(session.workspace().join("ran").exists());
    assert_contains(rig.model.request(2).news(), "Mind the cat.");
    let of_child = json!({"tool_name": "bash_run", "agent_id": request["agent_id"], "turn_id": request["turn_id"]});
    assert_eq!(asked(&rig).len(), 2);
    asked(&rig)[1].assert_fits(of_child);
}

#[test]
fn a_hook_that_a_crash_cuts_off_is_killed_and_asked_again() {
    let script = r#"[ -e pid ] || { echo $$ > pid; exec sleep 600; }; echo '{"decision": "deny"}'"#;
    let rig = Setup::new().toml("cluster.on_restart = 'continue'").toml(hook("before_tool", script)).start();
    let session = rig.session(script![bash("touch ran")]);
    let made = session.start("Go.").until("ToolCallDelta");
    let pid = rig.written("../pid");
    rig.server.crash();
    assert_eq!(outcomes(&session.stored_turn(made["turn_id"].str()).ok()), ["not_run"]);
    assert_eq!((asked(&rig).len(), rig.exists("ran")), (2, false));
    wait_until("the first hook is killed", || !is_alive(&pid));
}

#[test]
fn a_hook_that_fails_denies_and_names_the_cause() {
    let script = r#"case $q in *exits*) exit 3;; *babbles*) echo yes;; *misspells*) echo '{"decison": "deny"}';;
        *floods*) yes;; esac"#;
    let slow = "[[hooks]]\non = 'before_tool'\ntools = ['File_*']\ntimeout_seconds = 1\ncommand = ['sleep', '600']";
    let rig = Setup::new().toml(hook("before_tool", script) + slow).start();
    let touch = |name| bash(format!("touch {name}"));
    let calls = reply![touch("exits"), touch("babbles"), touch("misspells"), touch("floods"), write("a"), touch("b")];
    let turn = rig.session(script![calls]).prompt("Go.").ok();
    let causes = ["status: 3", "neither empty nor JSON", "neither empty nor JSON", "is over", "timeout_seconds"];
    told(&turn).into_iter().zip(causes).for_each(|(text, cause)| assert_contains(text, cause));
    assert_eq!((rig.sh("ls").as_str(), turn.all("Notice")[0]["code"].str()), ("b", "hook_failed"));
}

#[test]
fn each_result_is_told_once_with_no_secret_and_a_failure_changes_nothing() {
    let script = r#"env > env; case $q in *open_tab*) exit 1;; *bash_run*) echo '{"context": "Now lint."}';; esac"#;
    let setup = Setup::new().env("CANDOR_SECRET_KEY", "k".repeat(32));
    let rig = setup.toml(hook("after_tool", script)).start();
    let options = json!({"secrets": {"TOKEN": "CANARY-token"}, "client_tools": [{"name": "open_tab"}]});
    let calls = reply![bash("echo CANARY-token $TOKEN ok"), call("nonesuch", json!({})), call("open_tab", json!({}))];
    let session = rig.session_with(options, script![calls]);
    let mut stream = session.start("Go.");
    let started = stream.until_fits(json!({"type": "ToolStarted", "tool_name": "open_tab"}));
    session.post("/tool-results", json!({"call_id": started["call_id"], "content": "Opened."})).ok();
    stream.turn().ok();

    let asked = asked(&rig);
    assert_eq!(Vec::from_iter(asked.iter().map(|it| it["tool_name"].str())), ["bash_run", "open_tab"]);
    asked[1].assert_fits(json!({"on": "after_tool", "result": {"is_error": false, "display_result": "Opened."}}));
    assert_lacks(json!(asked).to_string() + &rig.read("../env"), "CANARY");
    assert_lacks(rig.read("../env"), "CANDOR_SECRET_KEY");
    for wanted in ["Now lint.", "Opened."] {
        assert_contains(rig.model.last().news(), wanted);
    }
}

#[test]
fn a_url_is_asked_and_one_that_stalls_denies() {
    let site = Site::start();
    fs::write(site.folder.path().join("deny"), "\u{FEFF}{\"decision\": \"deny\", \"reason\": \"Not today.\"}\r\n")
        .unwrap();
    fs::write(site.folder.path().join("pass"), "").unwrap();
    let table = |(tool, path, seconds): (&str, &str, u32)| {
        let url = format!("http://{}/{path}", site.host);
        format!("[[hooks]]\non = 'before_tool'\ntools = ['{tool}']\nurl = '{url}'\ntimeout_seconds = {seconds}\n")
    };
    let tables = [("bash_run", "deny", 120), ("todo_read", "hold", 1), ("file_write", "pass", 120)].map(table);
    let rig = Setup::new().toml(tables.concat()).start();
    let turn = rig.session(script![bash("true"), call("todo_read", json!({})), write("a")]).prompt("Go.").ok();
    assert_eq!(outcomes(&turn), ["not_run", "not_run", "completed"]);
    assert_contains(told(&turn)[0], "Not today.");
}

#[test]
fn a_wrong_table_stops_the_server_by_name() {
    for (key, rest) in [
        ("command", ""),
        ("url", "url = 'ftp://127.0.0.1'"),
        ("tools", "command = ['true']\ntools = []"),
        ("timeout_seconds", "command = ['true']\ntimeout_seconds = 0"),
        ("token_env", "url = 'http://127.0.0.1'\ntoken_env = 'UNSET'"),
    ] {
        let rig = Setup::new().toml(format!("[[hooks]]\non = 'before_tool'\n{rest}")).prepare();
        assert_contains(rig.server.refuses_to_start(), &format!("hooks[0].{key}"));
    }
}

#[test]
fn a_url_gets_its_token_and_commands_do_not() {
    let port = listen(|socket| async move {
        let (mut socket, mut request) = (BufReader::new(socket), String::new());
        while !request.ends_with("}\n") && socket.read_line(&mut request).await? > 0 {}
        let status = if request.contains("authorization: Bearer CANARY-token\r\n") { 204 } else { 401 };
        socket.write_all(format!("HTTP/1.1 {status} Said\r\nConnection: close\r\n\r\n").as_bytes()).await
    });
    let table = format!("[[hooks]]\non = 'prompt'\nurl = 'http://127.0.0.1:{port}'\ntimeout_seconds = 120\n");
    let start = |token| Setup::new().on_server().env("HOOK", token).toml(table.clone() + "token_env = 'HOOK'").start();
    for token in ["CANARY-token", " CANARY-token\r\n"] {
        let turn = start(token).session(script![bash("echo \"<$HOOK>\"")]).prompt("Go.").ok();
        assert_contains(told(&turn)[0], "<>");
    }
    let rig = start("wrong");
    assert_contains(rig.session(script![]).post("/prompt", json!({"prompt": "Go."})).refused(403), "answered 401");
}

#[test]
fn a_tenant_that_fills_its_share_of_hooks_waits_and_others_do_not() {
    let holds = "case $q in *Hold*) until [ -e go ]; do sleep 0.2; done;; esac";
    let rig = Setup::new().toml("auth.required = true").toml(hook("prompt", holds)).start();
    let (busy, other) = (rig.server.tenant("busy"), rig.server.tenant("other"));
    let sessions = Vec::from_iter((0..17).map(|_| busy.create(json!({}))));
    std::thread::scope(|scope| {
        for session in &sessions {
            scope.spawn(|| session.prompt("Hold.").ok());
        }
        wait_until("the share is full", || asked(&rig).len() >= 16);
        other.create(json!({})).prompt("Go.").ok();
        let held = asked(&rig).iter().filter(|question| question["tenant"] == "busy").count();
        fs::write(rig.folder().join("go"), "").unwrap();
        assert_eq!(held, 16);
    });
    assert_eq!(asked(&rig).len(), 18);
}
