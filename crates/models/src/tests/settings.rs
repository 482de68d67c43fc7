//! Presets, and the settings laid over them.

use super::*;

#[test]
fn a_key_alone_is_enough() {
    assert_eq!(providers("", &[("OPENAI_API_KEY", " ")]).unwrap().default_model(), None);
    for preset in presets::PRESETS {
        let Some(variable) = preset.key_variable.filter(|_| preset.base_url.is_some()) else { continue };
        let providers = providers("", &[(variable, "key\n")]).unwrap();
        let model = providers.model(&providers.default_model().unwrap()).unwrap();
        assert_eq!((model.provider(), model.lacks_key()), (preset.name, false));
        assert!(model.with_key(None).lacks_key());
    }
    assert!(!offline("ollama/qwen3", "").lacks_key());
}

#[test]
fn openai_base_url_names_a_compatible_server() {
    let model = |tables, url| {
        let providers = providers(tables, &[("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", "key")]).unwrap();
        providers.model(&providers.default_model().unwrap()).unwrap().with_key(None)
    };
    let local = model("", "http://localhost:8080/v1/");
    assert_eq!(local.provider.url.as_str(), "http://localhost:8080/v1/chat/completions");
    assert_eq!((local.lacks_key(), local.limits().context_window), (false, None));
    assert_eq!(model("", "https://api.openai.com/v1/").api(), Api::OpenaiResponses);
    let configured = model("openai.base_url = 'http://a/v1/responses?version=1'", "http://b");
    assert_eq!(configured.provider.url.as_str(), "http://a/v1/responses?version=1");
}

#[test]
fn a_table_is_laid_over_its_preset() {
    let providers = providers("work = { preset = 'anthropic', api_key_env = 'WORK_KEY', context_window = 8000 }", &[]);
    let providers = providers.unwrap();
    let limits = providers.model("work/m").unwrap().limits();
    assert_eq!(
        (limits.context_window, limits.max_output_tokens, limits.max_images),
        (Some(8000), Some(2000), Some(100))
    );
    assert!(["WORK_KEY", "ANTHROPIC_API_KEY"].iter().all(|&name| providers.key_variables().contains(&name.into())));
    assert!(providers.names().contains(&"work"));
}

#[test]
fn a_wrong_setting_is_named_and_its_value_is_not() {
    let cases = [
        ("local = {}", "providers.local.base_url"),
        ("local.base_url = 'localhost:8080/CANARY'", "providers.local.base_url"),
        ("local.base_url = 'http://me:CANARY@host'", "providers.local.base_url"),
        ("local.preset = 'CANARY'", "providers.local.preset"),
        ("'a/b'.preset = 'glm'", "providers.a/b"),
        ("glm.api_key_env = 'sk-CANARY'", "providers.glm.api_key_env"),
        ("glm.models = [' ']", "providers.glm.models"),
        ("glm.context_window = 0", "providers.glm.context_window"),
        ("glm = { context_window = 8, max_output_tokens = 8 }", "providers.glm.max_output_tokens"),
        ("glm.thinking_budget = 1", "providers.glm.thinking_budget"),
        ("glm.headers.a = \"CANARY\\n\"", "providers.glm.headers"),
        ("glm.extra_body.stream = false", "providers.glm.extra_body"),
    ];
    for (tables, setting) in cases {
        let error = providers(tables, &[]).err().unwrap().to_string();
        assert!(error.starts_with(&format!("`{setting}` ")) && !error.contains("CANARY"), "{error}");
    }
    let never = RetrySettings { max_attempts: 0, ..RetrySettings::default() };
    let error = Providers::new([].into(), &never, false, &|_| None).err().unwrap();
    assert!(error.to_string().contains("retry.max_attempts"));
}

#[test]
fn an_unknown_model_names_the_fix() {
    let error = |name: &str| providers("", &[]).unwrap().model(name).unwrap_err().to_string();
    for malformed in ["gpt", "openai/", "/gpt", "openai/a\nb", &"openai/".repeat(40)] {
        assert!(error(malformed).contains("PROVIDER/NAME"));
    }
    assert!(error("local/m").contains("ollama") && error("local/m").contains("[providers.local]"));
}

#[test]
fn a_recent_preset_changes_no_default_and_no_table_that_has_its_name() {
    let env = [("MISTRAL_API_KEY", "key"), ("ZAI_API_KEY", "key"), ("AZURE_OPENAI_API_KEY", "key")];
    assert_eq!(providers("", &env).unwrap().default_model().unwrap(), "glm/glm-5.3");
    let model = |name: &str, tables: &str| providers(tables, &env).unwrap().model(name).unwrap();
    for name in ["mistral", "azure"] {
        let own = model(&format!("{name}/m"), &format!("{name}.base_url = 'http://own'"));
        assert_eq!((own.provider.url.as_str(), own.key_variable()), ("http://own/chat/completions", None));
        assert_eq!(own.provider.vendor, presets::Vendor::Compatible);
    }
    let hosted = model("mistral/m", "mistral = { base_url = 'https://api.mistral.ai/v1', api_key_env = 'OWN' }");
    assert_eq!((hosted.provider.vendor, hosted.key_variable()), (presets::Vendor::Mistral, Some("OWN")));
}

#[test]
fn azure_needs_only_its_endpoint_and_its_key() {
    let model = |url| providers("", &[("AZURE_OPENAI_ENDPOINT", url)]).unwrap().model("azure/mine");
    let azure = model("https://a.openai.azure.com/").unwrap();
    assert_eq!(azure.provider.url.as_str(), "https://a.openai.azure.com/openai/v1/responses");
    assert_eq!((azure.lacks_key(), azure.key_variable()), (true, Some("AZURE_OPENAI_API_KEY")));
    for wrong in ["", "a.openai.azure.com"] {
        assert!(model(wrong).unwrap_err().to_string().contains("AZURE_OPENAI_ENDPOINT"));
    }
}
