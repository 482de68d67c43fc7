//! Keys, the single key, and session tokens.

use super::*;

#[test]
fn a_tenant_lists_only_its_own_and_may_send_its_key_in_either_header() {
    let rig = hosted().start();
    let key = rig.server.new_key("one");
    let mine = managed(&rig.server.with_key(&key));
    managed(&rig.server.tenant("two"));
    for client in [rig.server.with("x-api-key", &key), rig.server.with("authorization", format!("bearer {key}"))] {
        client.get("/sessions").ok().assert_fits(json!({"sessions": [{"id": mine.id}]}));
    }
    assert_contains(rig.server.get(&format!("/sessions?token={key}")).refused(401), "URL");
    assert!(!is_stored(&rig, &key));
}

#[test]
fn tenants_do_not_share_idempotency_keys() {
    let rig = hosted().start();
    let [one, two] = ["one", "two"].map(|name| rig.server.tenant(name).with("idempotency-key", "same"));
    assert_eq!(managed(&one).id, managed(&one).id);
    assert_ne!(managed(&one).id, managed(&two).id);
}

#[test]
fn a_key_that_expires_closes_its_streams_and_takes_its_tokens_along() {
    let rig = hosted().start();
    let (admin, session) = (admin(&rig.server), managed(&rig.server.tenant("one")));
    let (brief, token, stream) = eventually("a key is used before it expires", || {
        let made = admin.post("/admin/keys", json!({"tenant": "one", "expires_in_seconds": 2})).ok();
        let brief = rig.server.with_key(made["key"].str()).attach(&session.id);
        let (token, stream) = (brief.post("/tokens", json!({})).json(), brief.get("/events"));
        (stream.status == 200).then(|| {
            assert_eq!(token["expires_at"], made["expires_at"]);
            (brief, token, stream.stream())
        })
    });
    assert_eq!(stream.drain(), [Value::Null; 0]);
    wait_until("the key is refused", || brief.get("").status == 401);
    rig.server.with_key(token["token"].str()).attach(&session.id).get("").expect(401);
    session.get("").ok();
}

#[test]
fn revoking_a_key_closes_its_streams_on_another_node() {
    let rig = hosted().database(Database::Postgres).start();
    let (other, admin) = (rig.node(), admin(&rig.server));
    let made = admin.post("/admin/keys", json!({"tenant": "one"})).ok();
    let session = managed(&other.with_key(made["key"].str()));
    let token = session.post("/tokens", json!({})).ok();
    let by_token = other.attach(&session.id).events(&format!("?token={}", token["token"].str()));
    let (by_key, spared) = (session.events(""), other.tenant("one").attach(&session.id));
    let mut by_another_key = spared.events("");

    assert!(admin.delete(&format!("/admin/keys/{}", made["id"].str())).ok()["revoked_at"].is_string());
    session.get("").expect(401);
    other.with_key(token["token"].str()).attach(&session.id).get("").expect(401);
    assert!(by_key.drain().is_empty() && by_token.drain().is_empty());
    let turn = spared.prompt("Go.").ok();
    assert_eq!(by_another_key.until("TurnEnd"), turn.end);
}

#[test]
fn the_single_key_may_use_any_folder_and_needs_no_sandbox() {
    let rig = Setup::new().env("CANDOR_API_KEY", OWNER_KEY).toml("sandbox.bubblewrap = '/no/bwrap'").start();
    rig.server.get("/sessions").expect(401);
    let owner = rig.server.with_key(OWNER_KEY);
    let session = owner.create(json!({"repo_path": rig.repo, "model": "claude/any"}));
    let task = run(&session, "ls .. && env");
    assert_contains(task["stdout"].str(), "data\n");
    assert_lacks(task["stdout"].str(), OWNER_KEY);
    owner.get("/metrics").ok();
    owner.get("/admin/keys").expect(403);
    rig.server.tenant("one").attach(&session.id).get("").expect(404);
}

#[test]
fn a_single_key_that_could_be_guessed_is_refused() {
    let rig = Setup::new().env("CANDOR_API_KEY", "short").prepare();
    assert_contains(rig.server.refuses_to_start(), "CANDOR_API_KEY must have at least");
}

#[test]
fn a_token_works_its_own_session_and_is_never_logged() {
    let rig = hosted().toml("log.level = 'trace'").start();
    let key = rig.server.new_key("one");
    let session = managed(&rig.server.with_key(&key));
    let token = session.post("/tokens", json!({"expires_in_seconds": 600})).ok()["token"].str().to_owned();
    let mut events = rig.server.attach(&session.id).events(&format!("?token={token}"));
    let browser = rig.server.with_key(&token).attach(&session.id);
    let turn = browser.prompt("Go.").ok();
    assert_eq!(events.until("TurnEnd"), turn.end);

    for (method, route) in [("POST", "/tokens"), ("POST", "/fork"), ("PATCH", ""), ("DELETE", "")] {
        browser.send(method, route, "").expect(403);
    }
    browser.client.post("/sessions", json!({})).expect(403);
    rig.server.get(&format!("/no/such/route?token={token}")).expect(404);
    assert_contains(rig.server.log(), "/sessions/{id}/events");
    for secret in [&token, &key] {
        assert_lacks(rig.server.log(), secret);
        assert!(!is_stored(&rig, secret));
    }
}

#[test]
fn a_token_lasts_as_long_as_was_asked_and_a_day_at_most() {
    let rig = hosted().start();
    let session = managed(&rig.server.tenant("one"));
    for seconds in [0, 86_401] {
        assert_contains(
            session.post("/tokens", json!({"expires_in_seconds": seconds})).refused(422),
            "expires_in_seconds",
        );
    }
    let token = session.post("/tokens", json!({"expires_in_seconds": 1})).ok();
    let browser = rig.server.with_key(token["token"].str()).attach(&session.id);
    wait_until("the token is refused", || browser.get("").status == 401);
}

#[test]
fn tenants_keys_are_never_ignored_in_silence() {
    let mut rig = Rig::start();
    let made = rig.server.cli(&["keys", "create", "--tenant", "acme"]);
    assert_contains(&made.stderr, "auth.required = true");
    let key = made.ok();
    for client in [rig.server.with_key(&key), rig.server.with("x-api-key", &key)] {
        assert_contains(client.get("/sessions").refused(401), "auth.required = true");
    }

    assert!(rig.server.stop().success());
    assert_contains(rig.server.refuses_to_start(), "tenants have keys");
    rig.model.script(script!["Plum."]);
    assert_contains(rig.server.cli(&["run", "Go."]).ok(), "Plum.");

    rig.server.env.insert("CANDOR_AUTH_REQUIRED".into(), "false".into());
    rig.server.start();
    rig.server.get("/sessions").ok();
    rig.server.with_key(&key).get("/sessions").expect(401);
}
