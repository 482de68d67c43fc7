//! Managing tenants and keys, from the command line and over HTTP.

use std::{
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use super::*;

fn json_lines(server: &Server, args: &[&str]) -> Value {
    server.cli(args).ok().lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

#[track_caller]
fn complaint(server: &Server, args: &[&str]) -> String {
    let ran = server.cli(args);
    assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:?}");
    ran.stderr
}

#[test]
fn keys_are_made_listed_and_revoked_beside_a_running_server() {
    let rig = hosted().start();
    let server = &rig.server;
    let key = server.cli(&["keys", "create", "--tenant", "acme", "--label", "ci", "--expires-in", "90days"]).ok();
    server.new_key("other");
    let listed = json_lines(server, &["keys", "list", "--tenant", "acme"]);
    listed.assert_fits(json!([{"tenant": "acme", "label": "ci", "admin": false, "revoked_at": null}]));
    assert!(listed[0]["expires_at"].str() > listed[0]["created_at"].str());
    assert_lacks(server.cli(&["keys", "list"]).ok(), &key);

    let session = managed(&server.with_key(&key));
    let stream = session.events("");
    server.cli(&["keys", "revoke", listed[0]["id"].str()]).ok();
    session.get("").expect(401);
    assert!(stream.drain().is_empty());
}

#[test]
fn a_policy_is_read_from_a_file_as_an_editor_saved_it() {
    let rig = hosted().start();
    rig.write("policy.json", "\u{feff}{\r\n\"limits\": {\"sessions\": 1}\r\n}");
    rig.server.cli(&["tenants", "set", "acme", "--policy", "repo/policy.json"]).ok();
    let listed = json_lines(&rig.server, &["tenants", "list"]);
    listed.assert_fits(json!([{"name": "acme", "policy": {"network": false, "limits": {"sessions": 1}}}]));
    let client = rig.server.tenant("acme");
    managed(&client);
    client.post("/sessions", json!({})).expect(429);
}

#[test]
fn the_commands_name_a_mistake_and_change_nothing() {
    let rig = hosted().prepare();
    let server = &rig.server;
    rig.write("policy.json", r#"{"limits": {"sesions": 1}}"#);
    assert_contains(complaint(server, &["tenants", "set", "acme", "--policy", "repo/policy.json"]), "sesions");
    assert_contains(complaint(server, &["keys", "create", "--tenant", "../up"]), "ASCII letters");
    assert_contains(complaint(server, &["keys", "create", "--tenant", "_local"]), "ASCII letters");
    assert_contains(complaint(server, &["keys", "create"]), "--tenant");
    assert_contains(complaint(server, &["keys", "revoke", "nothing"]), "no such key");
    assert_contains(complaint(server, &["tenants", "erase", "nobody"]), "no such tenant");
    assert_eq!(json_lines(server, &["tenants", "list"]), json!([]));
}

#[test]
fn an_admin_manages_tenants_and_keys_over_http() {
    let rig = hosted().start();
    let admin = admin(&rig.server);
    for name in ["a", "b", "c"] {
        admin.put(&format!("/admin/tenants/{name}"), json!({"models": ["chat/*"]})).ok();
    }
    let first = admin.get("/admin/tenants?limit=2").ok();
    first.assert_fits(json!({"tenants": [{"name": "a"}, {"name": "b"}]}));
    let rest = admin.get(&format!("/admin/tenants?cursor={}", first["next_cursor"].str())).ok();
    rest.assert_fits(json!({"tenants": [{"name": "c"}], "next_cursor": null}));

    let made = admin.post("/admin/keys", json!({"tenant": "a", "label": "web"})).ok();
    admin.get("/admin/tenants/a").ok().assert_fits(json!({"policy": {"models": ["chat/*"]}}));
    rig.server.with_key(made["key"].str()).get("/sessions").ok();
    let listed = admin.get("/admin/keys?tenant=a");
    listed.ok().assert_fits(json!({"keys": [{"id": made["id"], "label": "web"}]}));
    assert_lacks(listed.text(), made["key"].str());

    assert_contains(admin.post("/admin/keys", json!({"tenant": "a", "admin": true})).refused(422), "tenant");
    assert_contains(admin.put("/admin/tenants/a", json!({"folders": ["relative"]})).refused(422), "folders");
    admin.get("/admin/tenants/nobody").expect(404);
}

#[test]
fn the_admin_routes_need_a_key_even_where_nothing_else_does() {
    Rig::start().server.post("/admin/keys", json!({"admin": true})).expect(401);
}

#[test]
fn five_hundred_tenants_each_see_their_own_session() {
    let rig = hosted().database(Database::Postgres).start();
    let admin = admin(&rig.server);
    let enrol = |number| {
        let made = admin.post("/admin/keys", json!({"tenant": format!("tenant-{number}")})).ok();
        managed(&rig.server.with_key(made["key"].str()))
    };
    let sessions: Vec<_> = (0..500).map(enrol).collect();
    for session in sessions {
        session.client.get("/sessions").ok().assert_fits(json!({"sessions": [{"id": session.id}]}));
    }
}

#[test]
fn a_policy_that_could_never_match_is_refused() {
    let rig = hosted().start();
    rig.sh("mkdir real; ln -s real link");
    let admin = admin(&rig.server);
    for (field, entries) in [
        ("models", json!(["chta/*", "m", "*/m", "chat/", "chat/*x"])),
        ("mcp_servers", json!(["nope"])),
        ("folders", json!(["/x/**", "/x/*/y", "/x/a*", "/x/../y", rig.repo.join("link"), rig.repo.join("link/*")])),
    ] {
        for entry in entries.list() {
            let policy = json!({field: [entry]});
            assert_contains(admin.put("/admin/tenants/acme", policy.clone()).refused(422), field);
            rig.write("policy.json", policy.to_string());
            assert_contains(complaint(&rig.server, &["tenants", "set", "acme", "--policy", "repo/policy.json"]), field);
        }
    }
    rig.write("policy.json", r#"{} {"network": true}"#);
    assert_contains(complaint(&rig.server, &["tenants", "set", "acme", "--policy", "repo/policy.json"]), "one JSON");
    admin.get("/admin/tenants/acme").expect(404);
    admin.put("/admin/tenants/acme", json!({"models": ["*", "chat/a-*"], "folders": ["/not/yet/*"]})).ok();
}

#[test]
fn the_commands_name_their_database_and_only_those_that_add_make_one() {
    let rig = hosted().database(Database::Sqlite).prepare();
    for args in [&["keys", "list"][..], &["keys", "revoke", "a"], &["tenants", "list"], &["tenants", "erase", "a"]] {
        assert_contains(complaint(&rig.server, args), "there is no database");
    }
    assert!(!rig.data_dir.exists());
    let made = rig.server.cli(&["keys", "create", "--admin"]);
    assert_contains(&made.stderr, &format!("{}/candor.db", rig.data_dir.display()));
    assert_eq!(made.ok().lines().count(), 1);
}

/// A socket, like another user's pipe, cannot be opened again as `/dev/stdin`.
#[test]
fn a_policy_is_read_from_any_kind_of_stdin() {
    let rig = hosted().prepare();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(br#"{"network": true}"#).unwrap();
    drop(ours);
    let set = Ran::of(rig.server.command(&["tenants", "set", "acme", "--policy", "-"]).stdin(OwnedFd::from(theirs)));
    assert_contains(set.ok(), r#""network":true"#);
}
