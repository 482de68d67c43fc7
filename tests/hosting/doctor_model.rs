//! `candor doctor --model` talks to a model, and says what works and what to set.

use super::{doctor::assert_says, *};

/// Answers as a capable model would, unless `refuse` has something else to say.
fn rig(setup: Setup, refuse: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Rig {
    let rig = setup.prepare();
    rig.model.fallback(Reply::with(move |request| match refuse(request) {
        Some(refusal) => refusal,
        None if request.news().contains("word.txt") => {
            reply![thinking("Hm."), call("file_read", json!({"path": "word.txt"}))]
        }
        None if request.images().iter().any(|png| image::load_from_memory(png).is_ok()) => "Green.".into(),
        None if request.text().contains("quince") => "It is Quince.".into(),
        None => "Hello, CANARY.".into(),
    }));
    rig
}

#[track_caller]
fn report(rig: &Rig, model: &str, status: i32) -> String {
    let ran = rig.server.cli(&["doctor", "--model", model]);
    assert_eq!(ran.code, Some(status), "{ran:?}");
    assert_lacks(format!("{ran:?}"), "CANARY");
    ran.stdout
}

#[test]
fn a_capable_model_passes_on_each_api_in_five_requests() {
    let rig = rig(Setup::new(), |_| None);
    for provider in PROVIDERS {
        let report = report(&rig, &format!(" {provider}/m "), 0);
        assert!(report.lines().all(|line| line.starts_with("ok ")), "{report}");
        for subject in ["text", "usage", "call", "result", "second turn", "image"] {
            assert_says(&report, "ok", subject, "");
        }
    }
    assert_eq!(rig.model.count(), 5 * PROVIDERS.len());
    assert!(!rig.data_dir.exists(), "it stores nothing");
}

#[test]
fn what_a_turn_would_mend_is_a_warning_with_the_setting() {
    let rig = rig(Setup::new().provider("max_output_tokens = 9000"), |request| {
        let caps = ["max_tokens", "max_output_tokens"].map(|field| request.json[field].as_u64());
        let field = ["stream_options", "strict", "cache_control"]
            .into_iter()
            .find(|field| request.json.to_string().contains(&format!("\"{field}\":")));
        let message = match field {
            Some(field) => format!("Unknown field `{field}`, CANARY"),
            None if caps.contains(&Some(9000)) => "max_tokens is too large: at most 4096".to_owned(),
            None if !request.images().is_empty() => "CANARY".to_owned(),
            None => return None,
        };
        Some(Http::saying(400, &message).into())
    });
    for (provider, field) in PROVIDERS.into_iter().zip(["stream_options", "tools.strict", "cache_control"]) {
        let report = report(&rig, &format!("{provider}/m"), 0);
        assert_says(&report, "warning", "request", field);
        assert_says(&report, "warning", "request", &format!("`max_output_tokens = 4096` in [providers.{provider}]"));
        assert_says(&report, "warning", "image", "`max_images = 0`");
        assert_says(&report, "ok", "second turn", "");
    }
}

#[test]
fn what_a_turn_could_not_get_past_fails_with_its_cause() {
    let cases: [(&str, Reply, &str, &str); 5] = [
        ("hello", Http::saying(401, "CANARY").into(), "text", "key"),
        ("hello", Http::saying(503, "CANARY").into(), "text", "overloaded"),
        ("hello", reply!["Hel", Part::OutputLimit], "text", "max_output_tokens"),
        ("word.txt", "I cannot, CANARY.".into(), "call", "tool calling"),
        ("quince", Http::saying(400, "Bad 'tool_call_id', CANARY").into(), "result", "`messages.tool_call_id`"),
    ];
    for (trigger, reply, subject, words) in cases {
        let rig = rig(Setup::new(), move |request| request.news().contains(trigger).then(|| reply.clone()));
        assert_says(&report(&rig, "chat/m", 1), "FAILED", subject, words);
    }
}

#[test]
fn a_wrong_name_or_a_missing_key_costs_no_request() {
    let rig = rig(Setup::new().toml("providers.claude.api_key_env = 'UNSET_KEY'"), |_| None);
    for (model, words) in [("m", "PROVIDER/NAME"), ("nowhere/m", "no provider"), ("claude/m", "UNSET_KEY")] {
        assert_says(&report(&rig, model, 1), "FAILED", "model", words);
    }
    assert_eq!(rig.model.count(), 0);
}
