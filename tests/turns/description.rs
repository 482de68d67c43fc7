//! `openapi.yaml` is current, and true of what the server sends.

use crate::harness::*;

const COMMITTED: &str = include_str!("../../openapi.yaml");

#[test]
fn the_committed_description_is_the_one_that_is_served() {
    let rig = Rig::start();
    for made in [rig.server.cli(&["openapi"]).ok(), rig.server.get("/openapi.yaml").text()] {
        assert!(made.trim() == COMMITTED.trim(), "openapi.yaml is stale. Run: candor openapi > openapi.yaml");
    }
}

#[test]
fn events_and_views_fit_their_schemas() {
    let rig = Rig::start();
    let script = script![reply![thinking("Hm."), "Hi.", bash("echo hi")], Http::error(500), Http::error(401)];
    let session = rig.session_with(json!({"approval_policy": "auto"}), script);
    let mut stream = session.start_with(json!({"prompt": "Go.", "images": [image(&png(8, 8, 0))]}));
    session.approve(&stream.until("ApprovalRequest"), true);
    let failed = stream.turn().failed("provider_auth");
    session.resume().ok();
    session.post("/compact", json!({})).ok();
    session.patch(json!({"title": "New"})).ok();

    let components = rig.server.get("/openapi.json").ok()["components"].clone();
    let check = |name: &str, values: &[Value]| {
        let schema = json!({"$ref": format!("#/components/schemas/{name}"), "components": components});
        let validator = jsonschema::validator_for(&schema).unwrap();
        assert!(!values.is_empty() && !validator.is_valid(&json!({})), "{name} proves nothing");
        for value in values {
            validator.validate(value).unwrap_or_else(|error| panic!("not a valid {name}: {error}"));
        }
    };
    check("Event", &session.journal());
    check("Session", &[session.get("").ok()]);
    check("Turn", session.get("/turns").ok()["turns"].list());
    check("Message", session.get("/messages").ok()["messages"].list());
    check("FailureRecord", &[rig.server.get(&format!("/failures/{}", failed.end["trace_id"].str())).ok()]);
    check("Problem", &[session.get("/turns/0").expect(404)]);
}
