//! Keys, tokens and limits.

use super::*;

fn hosted() -> Rig {
    Setup::new().toml("auth.required = true").start()
}

#[test]
fn every_route_needs_a_key() {
    let rig = hosted();
    for (route, request) in PROTOCOLS {
        rig.server.post(route, request("a", "Hi.", json!({}))).expect(401);
    }
    rig.server.get("/ai-sdk/chat/a/stream").expect(401);
    assert_eq!(rig.model.count(), 0);
}

#[test]
fn a_name_or_an_id_never_leads_to_another_tenants_session() {
    let rig = hosted();
    let (ann, bob) = (rig.server.tenant("ann"), rig.server.tenant("bob"));
    let gate = Gate::new();
    rig.model.script(script![reply![&gate, "For Ann."]]);
    let mut anns = ann.post(CHAT, chat("shared", "Ann's secret.", json!({}))).stream();
    let id = anns.until("start")["messageMetadata"]["session_id"].str().to_owned();
    rig.model.request(0);

    for name in ["shared", &id] {
        bob.get(&format!("/ai-sdk/chat/{name}/stream")).expect(204);
        for (route, request) in PROTOCOLS {
            assert_ne!(Chunks::of(bob.post(route, request(name, route, json!({})))).session_id(), id);
            assert_lacks(rig.model.last().text(), "secret");
        }
    }
    gate.open();
    assert_eq!(Chunks(anns.drain()).text(), "For Ann.");
}

#[test]
fn a_token_opens_its_own_session_and_makes_none() {
    let rig = hosted();
    let ann = rig.server.tenant("ann");
    let id = Chunks::of(ann.post(CHAT, chat("mine", "Hi.", json!({})))).session_id().to_owned();
    let other = ann.create(json!({}));
    let page = rig.server.with_key(ann.attach(&id).post("/tokens", json!({})).ok()["token"].str());

    for (route, request) in PROTOCOLS {
        for name in ["mine", &id] {
            assert_eq!(Chunks::of(page.post(route, request(name, route, json!({})))).session_id(), id);
        }
        for name in ["new", &other.id] {
            page.post(route, request(name, "Hi.", json!({}))).expect(404);
            page.get(&format!("/ai-sdk/chat/{name}/stream")).expect(404);
        }
    }
    assert_eq!(ann.get("/sessions").ok()["sessions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_tenant_at_its_stream_limit_starts_nothing() {
    let rig = hosted();
    let admin = rig.server.with_key(&rig.server.cli(&["keys", "create", "--admin"]).ok());
    let ann = rig.server.tenant("ann");
    admin.put("/admin/tenants/ann", json!({"limits": {"streams": 1}})).ok();
    let gate = Gate::new();
    rig.model.script(script![reply![&gate, "Done."]]);
    let _open = ann.post(CHAT, chat("a", "Hi.", json!({}))).stream();

    for (route, request) in PROTOCOLS {
        assert_contains(ann.post(route, request("b", "Hi.", json!({}))).refused(429), "streams");
    }
    ann.get("/ai-sdk/chat/a/stream").expect(429);
    assert_eq!(ann.get("/sessions").ok()["sessions"].as_array().unwrap().len(), 1);
    gate.open();
}
