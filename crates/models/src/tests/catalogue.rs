//! What is known of a model decides its limits and its request, under any provider.

use super::{render::check_options, *};

const GATEWAY: &str = "gw.base_url = 'http://127.0.0.1/v1'";
const MESSAGES_GATEWAY: &str = "gw = { api = 'anthropic', base_url = 'http://127.0.0.1/v1' }";

#[test]
fn a_model_is_known_under_every_spelling_and_no_other_is_taken_for_it() {
    let cases = [
        ("claude-opus-5-6", Some(1_000_000)),
        ("~anthropic/Claude-Opus-5.6:nitro", Some(1_000_000)),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", Some(200_000)),
        ("claude-opus-4-5@20251101", Some(200_000)),
        ("openai/gpt-4o-2024-08-06", Some(128_000)),
        ("zai-glm-5-3", Some(1_000_000)),
        ("glm-5", Some(200_000)),
        ("glm-5.9", None),
        ("gpt-4o-audio", None),
        ("claude-opus-9", None),
        ("neo3", None),
    ];
    for (id, window) in cases {
        assert_eq!(offline(&format!("gw/{id}"), GATEWAY).limits().context_window, window, "{id}");
    }
}

#[test]
fn every_listed_model_has_a_window_and_each_default_is_listed() {
    let providers = providers("", &[]).unwrap();
    let listed: Vec<_> = providers.listed_models().collect();
    assert!(listed.iter().all(|name| providers.model(name).unwrap().facts.window.is_some()));
    for preset in presets::PRESETS {
        assert!(
            preset
                .default_model
                .is_none_or(|id| { preset.name == "openrouter" || listed.contains(&format!("{}/{id}", preset.name)) })
        );
    }
}

#[test]
fn settings_beat_the_catalogue_which_beats_the_preset() {
    let cases = [
        ("anthropic/m", "", (200_000, Some(32_000), Some(100))),
        ("anthropic/claude-sonnet-5-6", "", (1_000_000, Some(64_000), Some(100))),
        ("anthropic/claude-haiku-4-5", "", (200_000, Some(64_000), Some(100))),
        ("anthropic/claude-sonnet-5-6", "anthropic.context_window = 8000", (8000, Some(2000), Some(100))),
        ("glm/glm-5.3", "", (1_000_000, None, Some(0))),
        ("glm/glm-5.3", "glm = { max_images = 3, max_output_tokens = 9 }", (1_000_000, Some(9), Some(3))),
        ("glm/glm-5.3-flash", "", (1_000_000, None, None)),
        ("ollama/gpt-oss:20b", "", (32_768, None, Some(0))),
    ];
    for (name, tables, expected) in cases {
        let limits = offline(name, tables).limits();
        assert_eq!((limits.context_window.unwrap(), limits.max_output_tokens, limits.max_images), expected, "{name}");
    }
}

#[test]
fn a_model_that_cannot_stop_thinking_thinks_little() {
    let off = |name: &str, expected| {
        check_options(name, &format!("{}.thinking = false", name.split('/').next().unwrap()), expected)
    };
    off("anthropic/claude-opus-5-6", json!({"output_config": {"effort": "low"}}));
    off("anthropic/claude-opus-5", json!({"thinking": {"type": "disabled"}, "output_config": null}));
    off("openai/gpt-6.2-sol", json!({"reasoning": {"effort": "low"}}));
    off("openai/gpt-5.5", json!({"reasoning": {"effort": "none"}}));
    off("openai/gpt-4.1", json!({"reasoning": null}));
    off("openrouter/x-ai/grok-4.7", json!({"reasoning": null}));
    off("glm/glm-5.3", json!({"reasoning_effort": "low", "thinking": {"type": "enabled", "clear_thinking": false}}));
    off("mistral/mistral-small-latest", json!({"reasoning_effort": "none", "stream_options": null}));
    off("mistral/ministral-8b-latest", json!({"reasoning_effort": null}));
}

#[test]
fn a_known_model_is_asked_for_nothing_that_it_lacks() {
    check_options("openai/gpt-4.1", "openai.reasoning_effort = 'high'", json!({"reasoning": null}));
    check_options("gw/gpt-4.1", &format!("{GATEWAY}\ngw.reasoning_effort = 'high'"), json!({"reasoning_effort": null}));
    let model = offline("gw/gpt-4o", GATEWAY);
    let cap = |max_output_tokens| body(&model, &Request { max_output_tokens, ..request(vec![]) })["max_tokens"].clone();
    assert_eq!([None, Some(9), Some(24_000)].map(cap), [json!(null), json!(9), json!(16_384)]);
}

#[test]
fn claude_thinks_in_the_form_that_it_takes() {
    let form = |name: &str, tables: &str| body(&offline(name, tables), &request(vec![]))["thinking"]["type"].clone();
    assert_eq!(form("anthropic/claude-haiku-4-5", "anthropic.thinking = true"), "enabled");
    assert_eq!(form("anthropic/claude-opus-4-6", "anthropic.thinking_budget = 2000"), "enabled");
    assert_eq!(form("anthropic/claude-opus-4-7", "anthropic.thinking_budget = 2000"), "adaptive");
}

#[test]
fn every_name_that_leads_to_claude_asks_for_its_cache() {
    let asked = json!({"cache_control": {"type": "ephemeral"}, "session_id": "session"});
    for id in ["openrouter/auto", "~anthropic/claude-sonnet-latest", "@preset/mine"] {
        check_options(&format!("openrouter/{id}"), "", asked.clone());
        check_options(&format!("openrouter/{id}"), "openrouter.api = 'openai-responses'", asked.clone());
    }
    let own = json!({"cache_control": null, "session_id": "own"});
    check_options("openrouter/z-ai/glm-5", "openrouter.extra_body.session_id = 'own'", own);

    let said = || Message::Assistant { text: "Yes.", thinking: "", calls: vec![], native: None };
    let marks = |id: &str| -> Vec<_> {
        let sent = body(&offline(id, GATEWAY), &request(vec![user("1"), said(), user("2"), said(), user("3")]));
        sent["messages"].as_array().unwrap().iter().map(|message| message["cache_control"].is_object()).collect()
    };
    assert_eq!(marks("gw/bedrock/claude-next"), [true, false, false, true, false, true]);
    assert_eq!(marks("gw/m"), [false; 6]);
}

#[test]
fn arguments_are_streamed_where_the_server_takes_the_field() {
    let tools = [tool("f")];
    for (id, asked) in
        [("claude-opus-5-6", json!(true)), ("us.anthropic.claude-opus-5-6", json!(null)), ("m", json!(null))]
    {
        let sent = body(&offline(&format!("gw/{id}"), MESSAGES_GATEWAY), &Request { tools: &tools, ..request(vec![]) });
        assert_eq!(sent["tools"][0]["eager_input_streaming"], asked, "{id}");
    }
}

#[test]
fn a_found_tool_is_listed_once_its_search_has_left_the_history() {
    let tools = [ToolSpec { loading: Loading::FoundBy(CallId(1)), ..tool("found") }];
    let sent = body(&offline("anthropic/m", ""), &Request { tools: &tools, ..request(vec![user("A summary.")]) });
    assert_eq!((&sent["tools"][0]["name"], &sent["tools"][0]["defer_loading"]), (&json!("found"), &Value::Null));
}

#[test]
fn mistral_gets_its_reasoning_back_in_its_own_form() {
    let model = offline("mistral/mistral-medium-latest", "");
    let content =
        json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]);
    let heard = hear_all(&model, &sse(&[delta(json!({"content": content})), finish("stop"), json!("[DONE]")]));
    let sent = body(&model, &request(vec![user("Go."), heard.message(), user("More.")]));
    assert_eq!((&sent["messages"][2]["content"], preset_violation("mistral", model.api(), &sent)), (&content, None));
}
