//! Sessions that start from a repository.

use std::{
    fs,
    io::{self, Write},
    thread,
};

use super::{
    git_host::GitHost,
    secrets::{assert_not_stored, output, run, with_key},
};
use crate::harness::*;

const TOKEN: &str = "CANARY-git-token";

/// A server whose commands are sandboxed, and reach these hosts alone.
fn reaching(hosts: &[&GitHost]) -> Setup {
    let hosts: Vec<_> = hosts.iter().map(|host| &host.host).collect();
    with_key().toml(format!("sandbox = {{ always = true, allowed_hosts = {hosts:?} }}"))
}

fn from(host: &GitHost, mut git: Value) -> Value {
    let fields = git.as_object_mut().unwrap();
    fields.entry("url").or_insert(host.url("app").into());
    fields.entry("token").or_insert(TOKEN.into());
    json!({"git": git, "approval_policy": "yolo"})
}

fn assert_nothing_is_left(rig: &Rig) {
    assert_eq!(rig.server.get("/sessions").ok()["sessions"], json!([]));
    assert_no_folder_is_left(rig);
}

fn assert_no_folder_is_left(rig: &Rig) {
    wait_until("no folder is left", || {
        let folders = ["workspaces", "sessions"].map(|name| fs::read_dir(rig.workspace_data().join(name)));
        folders.into_iter().flatten().flatten().count() == 0
    });
}

#[test]
fn a_tenant_clones_commits_and_pushes_and_the_token_shows_nowhere() {
    let host = GitHost::start(TOKEN);
    let rig = with_key().toml("auth.required = true\nlog = { level = 'debug', provider_bodies = true }").start();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    admin.put("/admin/tenants/acme", json!({"allowed_hosts": [host.host]})).ok();
    let session = rig.server.tenant("acme").create(from(&host, json!({"depth": 1})));
    let origin = json!({"url": host.url("app"), "ref": null, "depth": 1, "has_token": true});
    assert_eq!(session.get("").ok()["git"], origin);
    assert_eq!(session.get("/tasks").ok()["tasks"], json!([]));

    rig.model.script(script![
        // This helper would write the token to a file, if it were asked to.
        bash("git config credential.helper 'store --file=kept'; echo new > a.txt; git commit -qam four && git push -q"),
        bash("git checkout -qb mine && git push -q && git status -sb && git log --format='%s %an'"),
        bash(
            "env; GIT_TRACE=1 GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch 2>&1 | grep -i -e authorization -e run_com"
        ),
    ]);
    let turn = session.prompt("Go.").ok();
    assert_eq!(host.git("log --format=%s trunk"), "four\ntwo\none");
    assert_eq!(turn.results()[1]["result"]["stdout"], "## mine...origin/mine\nfour Candor\ntwo t\n");
    let traced = turn.results()[2]["result"]["stdout"].str();
    assert_contains(traced, "CANDOR_GIT_TOKEN=[masked secret]");
    assert_contains(traced, "Authorization: Basic eC1hY2Nlc3MtdG9rZW46[masked secret]");
    for text in [json!(session.journal()).to_string(), rig.model.last().text(), rig.server.log()] {
        assert_lacks(text, "CANARY-git");
    }
    assert_not_stored(&rig, "CANARY-git", true);
}

#[test]
fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    let (first, pulled) = (host.git("rev-parse trunk~"), host.git("rev-parse refs/pull/7/head"));
    host.git("tag topic trunk~");
    let cases = [
        (json!({"ref": "topic"}), "topic three two one"),
        (json!({"ref": "refs/tags/topic"}), "one"),
        (json!({"ref": "refs/tags/v1", "depth": 1}), "one"),
        (json!({"ref": "refs/heads/topic", "depth": 2}), "topic three two"),
        (json!({"ref": "v1"}), "one"),
        (json!({"ref": first[..9]}), "one"),
        (json!({"ref": pulled, "depth": 1}), "pulled"),
        (json!({"ref": "refs/pull/7/head"}), "pulled two one"),
    ];
    for (git, wanted) in cases {
        let session = rig.server.create(from(&host, git.clone()));
        let found = output(&session, "echo $(git branch --show-current; git status -s; git log --format=%s)");
        assert_eq!(found.trim(), wanted, "{git}");
    }
}

#[test]
fn a_failed_clone_says_which_part_is_wrong_and_leaves_nothing() {
    let (host, unlisted, closed) = (GitHost::start(TOKEN), GitHost::start(TOKEN), Port::reserve());
    let closed = format!("127.0.0.1:{}", closed.number);
    let rig = reaching(&[]).toml(format!("sandbox.allowed_hosts = {:?}", [&host.host, &closed])).start();
    let cases = [
        (json!({"url": host.url("absent")}), "git_url", "git.url: there is no repository"),
        (json!({"url": format!("http://{closed}/app.git")}), "git_url", "git.url: the host cannot be reached"),
        (json!({"url": unlisted.url("app")}), "git_host", "allowed_hosts"),
        (json!({"ref": "absent"}), "git_ref", "git.ref: "),
        (json!({"ref": "refs/heads/v1"}), "git_ref", "git.ref: "),
        (json!({"ref": "0".repeat(39) + "1"}), "git_ref", "git.ref: "),
        (json!({"ref": "$(exit)'\""}), "git_ref", "git.ref: "),
        (json!({"token": "CANARY-wrong"}), "git_token", "git.token: the host refused it"),
        (json!({"token": null, "ref": "trunk"}), "git_token", "git.token: the host asks for one"),
        (json!({"url": "ext::sh -c true"}), "invalid_value", "git.url: "),
        (json!({"url": format!("http://me:{TOKEN}@{}/app.git", host.host)}), "invalid_value", "`git.token`"),
        (json!({"ref": "--upload-pack=true"}), "invalid_value", "git.ref: "),
        (json!({"token": "CANARY\nhost=other"}), "invalid_value", "git.token: "),
        (json!({"depth": 0}), "invalid_value", "git.depth: "),
    ];
    for (git, code, wanted) in cases {
        let problem = rig.server.post("/sessions", from(&host, git.clone())).expect(422);
        assert_eq!(problem["code"], code, "{git}: {problem}");
        assert_contains(problem["detail"].str(), wanted);
        assert_lacks(problem.to_string(), "CANARY");
    }
    let both = json!({"repo_path": rig.repo, "git": {"url": host.url("app")}});
    assert_contains(rig.server.post("/sessions", both).refused(422), "repo_path");
    assert_eq!(unlisted.asked(), 0);
    assert_nothing_is_left(&rig);
}

#[test]
fn a_default_branch_must_exist_unless_the_repository_is_new() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    host.git("symbolic-ref HEAD refs/heads/absent");
    for git in [json!({}), json!({"depth": 1})] {
        assert_contains(rig.server.post("/sessions", from(&host, git)).refused(422), "default branch does not exist");
    }
    assert_nothing_is_left(&rig);

    host.git("init -q --bare -b first ../new.git");
    let session = rig.server.create(from(&host, json!({"url": host.url("new")})));
    output(&session, "git commit -q --allow-empty -m one && git push");
    assert_eq!(host.git("-C ../new.git log --format=%s first"), "one");
}

#[test]
fn a_token_works_and_is_masked_in_each_form_that_hosts_ask_for() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    let forms = [
        (" CANARY-git\r\n", "x-access-token:CANARY-git", "x-access-token [masked secret]"),
        ("me: CANARY-git\n", "me:CANARY-git", "me [masked secret]"),
        (":CANARY-git", "x-access-token:CANARY-git", "x-access-token [masked secret]"),
        ("CANARY-git:x-oauth-basic", "CANARY-git:x-oauth-basic", "[masked secret] x-oauth-basic"),
    ];
    for (token, sent, shown) in forms {
        host.accept(sent);
        let session = rig.server.create(from(&host, json!({"token": token})));
        assert_eq!(output(&session, "echo $CANDOR_GIT_USER $CANDOR_GIT_TOKEN").trim(), shown);
    }
    assert_not_stored(&rig, "CANARY-git", true);
}

#[test]
fn clones_that_hang_hold_up_neither_another_tenant_nor_a_stop() {
    let (host, stuck) = (GitHost::start(TOKEN), GitHost::start(TOKEN));
    let rig = with_key().toml("auth.required = true").start();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    let [acme, other] = ["acme", "other"].map(|name| {
        admin.put(&format!("/admin/tenants/{name}"), json!({"allowed_hosts": [host.host, stuck.host]})).ok();
        rig.server.new_key(name)
    });
    let body = from(&stuck, json!({"url": stuck.url("slow")})).to_string();
    // The server has each request in hand before the next is sent, those that wait for a share too.
    let requests = [(); 6].map(|()| {
        let mut socket = stall_before_body(&rig.server, &format!("x-api-key: {acme}"), "POST", "/sessions", body.len());
        socket.write_all(body.as_bytes()).unwrap();
        socket
    });
    wait_until("the tenant's share is in use", || stuck.asked() >= 4);
    rig.server.with_key(&other).create(from(&host, json!({}))).delete("").ok();
    assert_eq!(stuck.asked(), 4);

    assert!(rig.server.stop().success());
    for reply in requests.map(|socket| io::read_to_string(socket).unwrap()) {
        assert!(reply.starts_with("HTTP/1.1 503") && reply.contains(r#""code":"draining""#), "{reply}");
    }
    assert_no_folder_is_left(&rig);
}

#[test]
fn a_restored_backup_has_the_repository_and_the_secrets_but_shows_none() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).database(Database::Sqlite).start();
    let mut options = from(&host, json!({}));
    options["secrets"] = json!({"KEY": "CANARY-key"});
    let session = rig.server.create(options);
    rig.server.cli(&["backup", "repo/backup"]).ok();
    rig.server.stop();
    assert_eq!(rig.sh("grep -rlaF CANARY- backup || echo none"), "none");

    let mut restored = rig.prepare_node(Setup::new());
    restored.env.insert("CANDOR_DATA_DIR".into(), rig.folder().join("restored").display().to_string());
    restored.cli(&["restore", "repo/backup"]).ok();
    restored.start();
    let command = "git commit -q --allow-empty -m four && git push -q && echo $KEY ${#KEY}";
    assert_eq!(output(&restored.attach(&session.id), command), "[masked secret] 10\n");
}

#[test]
fn a_sandbox_with_no_hosts_says_so() {
    let (host, rig) = (GitHost::start(TOKEN), reaching(&[]).start());
    assert_eq!(rig.server.post("/sessions", from(&host, json!({}))).expect(422)["code"], "git_host");
    assert_eq!(host.asked(), 0);
}

#[test]
fn a_clone_that_hangs_times_out() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).toml("commands.clone_timeout_seconds = 1").start();
    let problem = rig.server.post("/sessions", from(&host, json!({"url": host.url("slow")}))).expect(422);
    assert_eq!(problem["code"], "git_timeout");
    assert_nothing_is_left(&rig);
}

#[test]
fn a_crash_during_a_clone_leaves_nothing() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    let (client, body) = (Client::clone(&rig.server), from(&host, json!({"url": host.url("slow")})).to_string());
    let request = thread::spawn(move || client.try_send("POST", "/sessions", body).is_err());
    wait_until("the clone has begun", || host.asked() > 0);
    rig.server.crash();
    assert!(request.join().unwrap());
    assert_nothing_is_left(&rig);
}

#[test]
fn the_token_goes_to_no_other_host() {
    let (host, other) = (GitHost::start(TOKEN), GitHost::start(TOKEN));
    host.move_to(&other);
    let rig = reaching(&[&host, &other]).start();
    assert_contains(
        rig.server.post("/sessions", from(&host, json!({"url": host.url("moved")}))).refused(422),
        "redirect",
    );

    let session = rig.server.create(from(&host, json!({})));
    for command in [format!("git submodule add {}", other.url("app")), format!("git fetch {}", host.url("moved"))] {
        assert_eq!(run(&session, &command)["exit_code"], 128, "{command}");
    }
    assert!(other.asked() > 0);
    assert_eq!(other.credentials(), [""; 0]);
}

#[test]
fn a_token_can_be_replaced_and_a_users_own_settings_win() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    let mut options = from(&host, json!({}));
    options["env"] = json!({"GIT_AUTHOR_NAME": "Ada",
        "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.email", "GIT_CONFIG_VALUE_0": "ada@example.invalid"});
    let session = rig.server.create(options);
    output(&session, "git config user.name Grace; git commit -q --allow-empty -m four");

    host.accept("me:CANARY-next");
    assert_eq!(run(&session, "git push")["exit_code"], 128);
    session.patch(json!({"git": {"token": "me:CANARY-next"}})).ok();
    output(&session, "git push");
    assert_eq!(host.git("log -1 --format='%an %cn %ae'"), "Ada Grace ada@example.invalid");
    session.patch(json!({"git": {}})).refused(422);
    assert_eq!(session.patch(json!({"git": {"token": null}})).ok()["git"]["has_token"], false);
    assert_eq!(run(&session, "git fetch")["exit_code"], 128);
    rig.server.create(json!({})).patch(json!({"git": {"token": TOKEN}})).refused(422);
}

#[test]
fn a_fork_keeps_the_repository_the_variables_and_the_secrets() {
    let host = GitHost::start(TOKEN);
    let rig = reaching(&[&host]).start();
    let mut options = from(&host, json!({"ref": "topic"}));
    (options["env"], options["secrets"]) = (json!({"TEAM": "plum"}), json!({"KEY": "CANARY-key"}));
    let session = rig.server.create(options);
    output(&session, "git commit -q --allow-empty -m four; echo dirty > a.txt; touch .git/index.lock");
    let fork = rig.server.attach(session.post("/fork", json!({})).ok()["id"].str());
    session.delete("").ok();

    assert_eq!(output(&fork, "git status -s; echo $TEAM $KEY"), " M a.txt\nplum [masked secret]\n");
    output(&fork, "git commit -qam five && git push && rm -rf .git");
    assert_eq!(host.git("log -3 --format=%s topic"), "five\nfour\nthree");
    fork.post("/fork", json!({})).ok();
}

#[test]
fn a_folder_is_cloned_only_if_it_is_granted_and_the_sandbox_shows_it() {
    let (shown, hidden) = (GitHost::start(TOKEN), GitHost::start(TOKEN));
    let settings = format!("auth.required = true\nsandbox.read_only_paths = [{:?}]", shown.repository());
    let rig = Setup::new().toml(settings).start();
    let (admin, acme) =
        (rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok()), rig.server.tenant("acme"));
    let clone = |host: &GitHost| {
        acme.post("/sessions", json!({"git": {"url": format!("file://{}", host.repository().display())}}))
    };
    assert_contains(clone(&shown).refused(403), "git.url: ");
    admin.put("/admin/tenants/acme", json!({"folders": [shown.repository(), hidden.repository()]})).ok();
    assert_eq!(clone(&hidden).expect(422)["code"], "git_url");
    assert_eq!(output(&acme.attach(clone(&shown).ok()["id"].str()), "cat a.txt"), "two\n");
}
