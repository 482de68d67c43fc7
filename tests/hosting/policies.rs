//! Which models, folders and provider keys a tenant may use, and the ledger of what it used.

use std::os::unix::fs::symlink;

use super::*;

const OWN_KEY: &str = "sk-CANARY-of-the-tenant";

fn with_vault() -> Setup {
    hosted().env("CANDOR_SECRET_KEY", SECRET_KEY)
}

fn sent_key(rig: &Rig) -> String {
    rig.model.last().headers["authorization"].replace("Bearer ", "")
}

#[test]
fn a_tenant_uses_only_the_models_that_it_is_allowed() {
    let rig = hosted().start();
    assert_contains(
        rig.server.tenant("plain").post("/sessions", json!({"model": "chat/big"})).refused(403),
        "[chat/m]",
    );

    let client = tenant_with(&rig.server, "one", json!({"models": ["claude/*", "chat/m"]}));
    let session = client.create(json!({"model": "claude/any"}));
    session.prompt("Go.").ok();
    assert_contains(session.patch(json!({"model": "chat/m2"})).refused(403), "[claude/*, chat/m]");

    tenant_with(&rig.server, "one", json!({"models": ["chat/m"]}));
    session.prompt("Again.").failed("provider_rejected").with_effects("none", "safe");
    assert_eq!(rig.model.count(), 1);
    session.patch(json!({"model": "chat/m"})).ok();
    session.prompt("Again.").ok();
}

#[test]
fn a_tenant_uses_only_the_folders_that_it_is_granted() {
    let rig = hosted().start();
    rig.sh("mkdir -p exact/below many/a/below other");
    symlink(rig.repo.join("other"), rig.repo.join("many/link")).unwrap();
    let client = tenant_with(&rig.server, "one", json!({"folders": [rig.repo.join("exact"), rig.repo.join("many/*")]}));
    let open = |folder: &str| client.post("/sessions", json!({"repo_path": rig.repo.join(folder)}));
    for granted in ["exact", "many/a"] {
        open(granted).ok();
    }
    let refusal = open("missing").refused(403);
    for other in ["other", "exact/../other", "exact/below", "many", "many/a/below", "many/link"] {
        assert_eq!(open(other).refused(403), refusal, "{other}");
    }
}

#[test]
fn a_tenant_gets_the_rules_above_its_folder_only_from_a_folder_that_it_is_granted() {
    let rig = hosted().start();
    rig.sh("git init -q -b medlar; echo quince > AGENTS.md; mkdir a");
    let inner = rig.repo.join("a");
    for (name, folders, is_told) in [("one", json!([inner]), false), ("two", json!([inner, rig.repo]), true)] {
        let client = tenant_with(&rig.server, name, json!({"folders": folders}));
        client.create(json!({"repo_path": inner})).prompt("Go.").ok();
        let sent = rig.model.last().json.to_string();
        assert_eq!(["quince", "medlar"].map(|word| sent.contains(word)), [is_told; 2]);
    }
}

#[test]
fn a_workspace_that_is_swapped_for_a_symlink_is_gone() {
    let rig = hosted().start();
    rig.sh("mkdir -p acme/a/b other/b; echo CANARY | tee other/secret other/b/secret");
    let folders = ["acme", "acme/a", "acme/a/b"].map(|folder| rig.repo.join(folder));
    let client = tenant_with(&rig.server, "acme", json!({"folders": folders}));
    let [outer, inner @ ..] =
        folders.each_ref().map(|path| client.create(json!({"repo_path": path, "approval_policy": "yolo"})));
    run(&inner[0], "true");
    let tar = inner[0].get("/workspace").body;
    assert_eq!(run(&outer, "mv a old && ln -s ../other a")["exit_code"], 0);

    for (session, folder) in inner.iter().zip(&folders[1..]) {
        for route in ["/files", "/files/content?path=secret", "/workspace"] {
            assert_eq!(session.get(route).expect(409)["code"], "workspace_gone", "{route}");
        }
        assert_eq!(session.send("PUT", "/workspace", tar.clone()).expect(409)["code"], "workspace_gone");
        assert_contains(session.post("/tasks", json!({"command": "cat secret"})).text(), "workspace is gone");
        session.post("/fork", json!({})).expect(409);
        client.post("/sessions", json!({"repo_path": folder})).expect(403);
    }
    assert!(!is_stored(&rig, "CANARY"));
}

#[test]
fn a_symlink_that_is_swapped_in_as_the_sandbox_starts_runs_nothing() {
    let mut rig = hosted().prepare();
    let swap = format!("#!/bin/sh\ncd {}; mv mine old; ln -s other mine; exec bwrap \"$@\"\n", rig.repo.display());
    rig.write("script", swap);
    rig.sh("mkdir mine other; install script bwrap");
    rig.server.env.insert("CANDOR_SANDBOX_BUBBLEWRAP".into(), rig.repo.join("bwrap").display().to_string());
    rig.server.start();
    let client = tenant_with(&rig.server, "acme", json!({"folders": [rig.repo.join("mine")]}));
    let session = client.create(json!({"repo_path": rig.repo.join("mine")}));
    assert_contains(session.post("/tasks", json!({"command": "touch ran"})).text(), "workspace is gone");
    assert!(rig.exists("old") && !rig.exists("other/ran"));
}

#[test]
fn the_data_folder_may_lie_behind_a_symlink() {
    let rig = hosted().prepare();
    symlink(&rig.repo, &rig.data_dir).unwrap();
    rig.server.start();
    let session = managed(&rig.server.tenant("one"));
    assert_eq!(run(&session, "echo plum > a")["exit_code"], 0);
    session.send("PUT", "/workspace", session.get("/workspace").body).ok();
    let fork = session.client.attach(session.post("/fork", json!({})).ok()["id"].str());
    assert_eq!(fork.get("/files/content?path=a").text(), "plum\n");
    session.delete("").ok();
}

#[test]
fn own_keys_only_holds_for_a_provider_that_asks_for_no_key() {
    let mut rig = with_vault().toml("model = 'ollama/m'").prepare();
    rig.server.env.insert("CANDOR_PROVIDERS__OLLAMA__BASE_URL".into(), rig.model.url());
    rig.server.start();
    managed(&tenant_with(&rig.server, "strict", json!({"own_keys_only": true}))).prompt("Go.").failed("provider_auth");
    assert_eq!(rig.model.count(), 0);
    managed(&rig.server.tenant("plain")).prompt("Go.").ok();
}

#[test]
fn no_grant_opens_the_servers_own_data() {
    let rig = hosted().start();
    let neighbour = managed(&rig.server.tenant("one")).workspace();
    let folders = [rig.folder(), &rig.data_dir, &neighbour];
    let client = tenant_with(&rig.server, "two", json!({"folders": folders}));
    for folder in folders {
        client.post("/sessions", json!({"repo_path": folder})).expect(403);
    }
}

#[test]
fn a_tenant_picks_only_the_mcp_servers_that_it_is_granted() {
    let rig = hosted().toml("mcp.notes.command = 'true'").start();
    let options = json!({"mcp_servers": ["notes"]});
    assert_contains(rig.server.tenant("one").post("/sessions", options.clone()).refused(422), "mcp_servers");
    tenant_with(&rig.server, "two", options.clone()).create(options);
}

#[test]
fn a_provider_key_is_used_for_its_tenant_alone_and_cannot_be_read_back() {
    let rig = with_vault().toml("log = { level = 'trace', provider_bodies = true }").start();
    let (one, two) = (rig.server.tenant("one"), rig.server.tenant("two"));
    one.put("/provider-keys/chat", json!({"api_key": OWN_KEY})).expect(204);
    managed(&one).prompt("Go.").ok();
    assert_eq!(sent_key(&rig), OWN_KEY);
    managed(&two).prompt("Go.").ok();
    assert_eq!(sent_key(&rig), PROVIDER_KEY);

    let listed = one.get("/provider-keys");
    listed.ok().assert_fits(json!({"provider_keys": [{"provider": "chat"}]}));
    one.get("/provider-keys/chat").expect(405);
    two.delete("/provider-keys/chat").expect(404);
    assert_lacks(listed.text() + &rig.server.log(), OWN_KEY);
    assert!(!is_stored(&rig, OWN_KEY));

    one.delete("/provider-keys/chat").expect(204);
    managed(&one).prompt("Go.").ok();
    assert_eq!(sent_key(&rig), PROVIDER_KEY);
}

#[test]
fn the_operators_key_is_no_fallback() {
    let mut rig = with_vault().start();
    let strict = tenant_with(&rig.server, "strict", json!({"own_keys_only": true}));
    managed(&strict).prompt("With no key stored.").failed("provider_auth");

    let client = tenant_with(&rig.server, "one", json!({"models": ["chat/*", "claude/*"]}));
    client.put("/provider-keys/chat", json!({"api_key": OWN_KEY})).expect(204);
    client.create(json!({"model": "claude/m"})).prompt("With a key for another provider.").failed("provider_auth");
    rig.model.script(script![Http::error(401)]);
    managed(&client).prompt("With a key that is refused.").failed("provider_auth");

    rig.server.env.insert("CANDOR_SECRET_KEY".into(), SECRET_KEY.repeat(2));
    rig.server.crash();
    managed(&client).prompt("With a key that cannot be decrypted.").failed("provider_auth");
    assert_contains(rig.server.log(), "stored under another secret");
    rig.server.env.remove("CANDOR_SECRET_KEY");
    rig.server.crash();
    managed(&client).prompt("With nothing to decrypt it.").failed("provider_auth");
    assert_eq!((rig.model.count(), sent_key(&rig).as_str()), (1, OWN_KEY));
    assert_contains(client.put("/provider-keys/chat", json!({"api_key": OWN_KEY})).refused(409), "CANDOR_SECRET_KEY");
}

#[test]
fn a_provider_key_that_cannot_be_a_header_is_refused() {
    let rig = with_vault().start();
    let client = rig.server.tenant("one");
    for key in ["", "a\r\nb: c", &"k".repeat(4097)] {
        assert_contains(client.put("/provider-keys/chat", json!({"api_key": key})).refused(422), "api_key");
    }
    client.put("/provider-keys/unheard-of", json!({"api_key": OWN_KEY})).expect(404);
    client.get("/provider-keys").ok().assert_fits(json!({"provider_keys": []}));
}

#[test]
fn the_ledger_has_a_row_per_attempt_and_outlives_the_session() {
    let rig = hosted().start();
    let client = rig.server.tenant("one");
    let (session, later) = (managed(&client), managed(&client));
    rig.model.script(script![
        Http::error(500),
        reply!["CANARY", Part::Usage { input: 100, output: 7, cached: 40 }],
        reply!["CANARY", Part::Usage { input: 50, output: 1, cached: 0 }],
    ]);
    let turn = session.prompt("CANARY").ok();
    later.prompt("CANARY").ok();
    session.delete("").ok();

    let report = client.get("/usage").ok();
    let step = json!({"session_id": session.id, "turn_id": turn.id, "model": "chat/m", "usage": turn.end["usage"]});
    report.assert_fits(json!({
        "attempts": [{"succeeded": false}, step, {"session_id": later.id, "purpose": "step", "succeeded": true}],
        "total": {"input_tokens": 150, "output_tokens": 8, "cache_read_tokens": 40},
    }));
    assert_lacks(report.to_string(), "CANARY");
    assert_eq!(admin(&rig.server).get("/admin/tenants/one/usage").ok(), report);
    rig.server.tenant("two").get("/usage").ok().assert_fits(json!({"attempts": []}));

    let first = client.get(&format!("/usage?session_id={}&limit=1", session.id)).ok();
    first.assert_fits(json!({"attempts": [{"succeeded": false}], "total": {"input_tokens": 100}}));
    let rest = client.get(&format!("/usage?session_id={}&cursor={}", session.id, first["next_cursor"].str())).ok();
    rest.assert_fits(json!({"attempts": [step], "next_cursor": null}));
    client.get("/usage?to=2020-01-01T00:00:00Z").ok().assert_fits(json!({"attempts": []}));
}
