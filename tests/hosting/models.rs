//! `GET /models`: the models that a caller may use.

use super::*;

fn ids(client: &Client) -> Vec<String> {
    let listed = client.get("/models").ok();
    listed["models"].as_array().unwrap().iter().map(|model| model["id"].str().to_owned()).collect()
}

#[test]
fn the_owner_sees_the_models_of_each_provider_that_has_a_key() {
    let setup = Setup::new().toml("providers.claude.models = ['claude-haiku-4-5']").env("GROQ_API_KEY", "unused");
    setup.start().server.get("/models").ok()["models"].assert_fits(json!([
        {"id": "chat/m", "provider": "chat", "default": true, "context_window": null, "images": null},
        {"id": "claude/claude-haiku-4-5", "default": false, "context_window": 200_000, "max_output_tokens": 64_000, "images": true},
        {"id": "groq/openai/gpt-oss-120b", "context_window": 131_072, "images": false},
        {"id": "groq/openai/gpt-oss-20b"},
    ]));
}

#[test]
fn the_servers_fallbacks_are_listed() {
    assert_eq!(
        ids(&Setup::new().toml("fallback_models = ['claude/spare']").start().server),
        ["chat/m", "claude/spare"]
    );
}

#[test]
fn a_tenant_sees_what_it_is_allowed_and_has_a_key_for() {
    let rig = hosted().env("CANDOR_SECRET_KEY", SECRET_KEY).toml("providers.claude.models = ['a', 'b']").start();
    assert_eq!(ids(&rig.server.tenant("plain")), ["chat/m"]);

    let client = tenant_with(&rig.server, "one", json!({"models": ["claude/*", "chat/big", "deepseek/*"]}));
    assert_eq!(ids(&client), ["chat/big", "claude/a", "claude/b"]);
    client.put("/provider-keys/deepseek", json!({"api_key": "unused"})).expect(204);
    assert_eq!(ids(&client), ["deepseek/deepseek-flash", "deepseek/deepseek-v4-pro"]);

    assert!(ids(&tenant_with(&rig.server, "two", json!({"models": ["*"], "own_keys_only": true}))).is_empty());
}
